"""A stand-in for vLLM that starts at once: it takes each GPU and says Paris.

Its workers live in the stand-in for Ray, or else in each launcher. As with vLLM, no launcher notices another's end.
With /run/stand-in/dies, a launcher above rank 0 logs that file and ends. Its parser refuses only --misspelt.

It streams at a known pace: /run/stand-in/pace holds the seconds to the first token, and between tokens.
As vLLM on a CPU does, it heeds --max-num-seqs and dies of an FP8 cache. With --quantization it talks nonsense.
It echoes a prompt that has the word Repeat.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

CONTEXT = 2048

MODULES = """entrypoints entrypoints.cli entrypoints.cli.main entrypoints.cli.serve utils utils.argparse_utils
engine engine.arg_utils usage usage.usage_lib renderers"""

for name in MODULES.split():
    if __name__ == "vllm":  # Unit tests load only the server, under another name.
        sys.modules[f"vllm.{name}"] = sys.modules[__name__]


class Blank(int):
    """Stands for any configuration, in which nothing is set."""

    __getattr__ = __call__ = lambda self, *_: self


AsyncEngineArgs = UsageContext = renderer_from_config = Blank()


class FlexibleArgumentParser(argparse.ArgumentParser):
    def parse_args(self, words):
        return self.error("unrecognized arguments: --misspelt") if "--misspelt" in words else Blank()


class ServeSubcommand:
    subparser_init = validate = lambda *_: None


class Server(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, port, pace=(0, 0), sequences=256, answer=" Paris."):
        super().__init__(("127.0.0.1", port), Handler)
        self.pace, self.sequences, self.answer, self.prompts = pace, threading.Semaphore(sequences), answer, []
        self.streams = set()


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_GET(self):
        asked = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        prompt = asked.get("prompt", "")
        tokens = prompt if isinstance(prompt, list) else [hash(word) % 50_000 for word in prompt.split()]
        self.send_response(200)
        self.end_headers()
        if self.path == "/tokenize":
            self.wfile.write(json.dumps({"tokens": tokens, "max_model_len": CONTEXT}).encode())
        elif self.path == "/metrics":
            self.wfile.write(b'vllm:prompt_tokens_total{engine="0"} %d\n' % sum(map(len, self.server.prompts)))
            self.wfile.write(b'vllm:num_requests_running{engine="0"} %d\n' % len(self.server.streams))
        else:
            self.server.prompts.append(tokens)
            if asked.get("stream"):
                self.server.streams.add(self)
                try:
                    with self.server.sequences:
                        self.stream(len(tokens), asked["max_tokens"])
                finally:
                    self.server.streams.remove(self)
            else:
                answer = prompt if "Repeat " in str(prompt) else self.server.answer
                self.wfile.write(json.dumps({"choices": [{"text": answer}]}).encode())

    do_POST = do_GET

    def stream(self, prompt_tokens, count):
        started, (first, gap) = time.monotonic(), self.server.pace
        for number in range(count):
            time.sleep(max(0, started + first + number * gap - time.monotonic()))
            self.wfile.write(b"data: %s\n\n" % json.dumps({"choices": [{"text": self.server.answer}]}).encode())
        usage = {"choices": [], "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": count}}
        self.wfile.write(b"data: %s\n\ndata: [DONE]\n\n" % json.dumps(usage).encode())


def die_with(worker):
    with suppress(OSError):
        worker.read()
    print("EngineDeadError: a worker has died", flush=True)
    os._exit(1)


def work_in_ray(ray):
    for node in ray.nodes():
        for gpu in range(node["Resources"]["GPU"]):
            worker = ray.call(node["at"], do="work", gpu=gpu)
            worker.readline()
            threading.Thread(target=die_with, args=(worker,)).start()


def work_here(ray, flags):
    """Returns only in the first launcher, once all the others have joined it."""
    rank, master = int(flags.get("--node-rank", 0)), (flags.get("--master-addr"), int(flags.get("--master-port", 0)))
    if rank and Path("/run/stand-in/dies").exists():
        sys.exit(Path("/run/stand-in/dies").read_text())
    for gpu in os.environ["CUDA_VISIBLE_DEVICES"].split(","):
        worker = subprocess.Popen([sys.executable, "-Sc", ray.WORKER, gpu, ""], stdout=subprocess.PIPE)
        worker.stdout.readline()
        if not rank:
            threading.Thread(target=die_with, args=(worker.stdout,)).start()
    while rank:
        with suppress(OSError), socket.create_connection(master, 2):
            worker.wait()
            sys.exit(0)
        time.sleep(0.2)
    if master[0]:
        work_here.store = socket.create_server(("", master[1]))
        work_here.joined = [work_here.store.accept() for _ in range(int(flags["--nnodes"]) - 1)]


def main():
    import ray

    flags = dict(zip(sys.argv, sys.argv[1:]))  # noqa: B905
    if flags.get("--kv-cache-dtype") == "fp8":
        sys.exit("NotImplementedError: there is no FP8 cache on a CPU")
    work_in_ray(ray) if flags.get("--distributed-executor-backend") == "ray" else work_here(ray, flags)
    while Path("/run/stand-in/loading").exists():
        print("Loading", flush=True)
        time.sleep(1)
    paced = Path("/run/stand-in/pace")
    pace = tuple(map(float, paced.read_text().split())) if paced.exists() else (0, 0)
    answer = "!!!!" if "--quantization" in flags else " Paris."
    Server(int(flags["--port"]), pace, int(flags.get("--max-num-seqs", 256)), answer).serve_forever()
