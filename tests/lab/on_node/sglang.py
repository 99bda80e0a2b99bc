"""A stand-in for SGLang that starts at once: it holds its GPUs itself, logs its flags, and says Paris."""

import os
import subprocess
import sys
import types

import ray
import vllm

guarded = {}
app = None


def add_api_key_middleware(app, api_key, admin_api_key):
    guarded["Authorization"] = f"Bearer {api_key}"


class ServerArgs:
    @staticmethod
    def add_cli_args(parser):
        parser.parse_args = lambda words: words


class Handler(vllm.Handler):
    def do_POST(self):
        if any(self.headers[name] != value for name, value in guarded.items()):
            self.send_error(401)
        else:
            super().do_POST()


def main():
    print(f"server_args={sys.argv}", flush=True)
    flags = dict(zip(sys.argv, sys.argv[1:]))  # noqa: B905
    for gpu in os.environ["CUDA_VISIBLE_DEVICES"].split(",")[: int(flags["--tensor-parallel-size"])]:
        subprocess.Popen([sys.executable, "-Sc", ray.WORKER, gpu, ""], stdout=subprocess.PIPE).stdout.readline()
    server = vllm.Server(int(flags["--port"]))
    server.RequestHandlerClass = Handler
    server.serve_forever()


for name in ("srt", "srt.server_args", "srt.entrypoints", "srt.entrypoints.http_server", "srt.utils", "srt.utils.auth"):
    sys.modules[f"sglang.{name}"] = types.SimpleNamespace(**globals())
