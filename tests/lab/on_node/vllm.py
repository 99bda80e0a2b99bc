"""A stand-in for vLLM that starts at once: it takes each GPU through the stand-in for Ray, and says Paris."""

import argparse
import json
import os
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import ray

for name in (
    "entrypoints",
    "entrypoints.cli",
    "entrypoints.cli.main",
    "entrypoints.cli.serve",
    "utils",
    "utils.argparse_utils",
):
    sys.modules[f"vllm.{name}"] = sys.modules[__name__]


class FlexibleArgumentParser(argparse.ArgumentParser):
    def parse_args(self, words):
        return words


class ServeSubcommand:
    subparser_init = validate = lambda *_: None


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"text": " Paris."}]}).encode())

    do_POST = do_GET


def die_with(worker):
    with suppress(OSError):
        worker.read()
    print("EngineDeadError: a worker has died", flush=True)
    os._exit(1)


def main():
    for node in ray.nodes():
        for gpu in range(node["Resources"]["GPU"]):
            worker = ray.call(node["at"], do="work", gpu=gpu)
            worker.readline()
            threading.Thread(target=die_with, args=(worker,)).start()
    while Path("/run/stand-in/loading").exists():
        print("Loading", flush=True)
        time.sleep(1)
    ThreadingHTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
