"""Runs sublet's launcher on the real SGLang's HTTP server, with no model behind it, and prints what it lets in."""

import importlib.machinery
import json
import os
import sys
import threading
import time
import types
import urllib.error
import urllib.request
from pathlib import Path
from unittest import mock

import torch

KEY, PORT = "a-key-for-this-test", 8765


class NoKernels:
    def find_spec(self, name, *_):
        if name.partition(".")[0] == "sgl_kernel":
            return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec):
        module = types.ModuleType(spec.name)
        module.__getattr__ = mock.MagicMock().__getattr__
        return module

    def exec_module(self, module):
        pass


def status(path, key=None, body=None):
    headers = {"Content-Type": "application/json", **({"Authorization": f"Bearer {key}"} if key else {})}
    try:
        return urllib.request.urlopen(urllib.request.Request(f"http://127.0.0.1:{PORT}{path}", body, headers)).status
    except urllib.error.HTTPError as error:
        return error.code


def visit():
    while True:
        try:
            found = {"health": status("/health")}
            break
        except OSError:
            time.sleep(0.2)
    for name, key in (("no key", None), ("wrong key", "other"), ("key", KEY)):
        found[name] = status("/v1/completions", key, b"{}")  # An empty request is refused, but only past the guard.
    found["told the key"] = KEY in repr(started.call_args) or KEY in os.environ.values()
    print(json.dumps(found), flush=True)
    # OpenMP removes this only on a clean exit, and a later test would take it for part of the node.
    Path(f"/dev/shm/__KMP_REGISTERED_LIB_{os.getpid()}_{os.getuid()}").unlink(missing_ok=True)
    os._exit(0)


sys.meta_path.append(NoKernels())
torch.cuda.get_device_capability = lambda *_: (12, 0)
from sglang.srt.entrypoints import http_server  # noqa: E402

manager = mock.MagicMock(gracefully_exit=False)
started = http_server._launch_subprocesses = mock.Mock(return_value=(manager, mock.MagicMock(), [{}], None))
http_server.app.router.lifespan_context = http_server.FastAPI().router.lifespan_context
os.environ.update(SUBLET_API_KEY=KEY, SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION="0")
launcher, sys.argv = sys.argv[1], ["-c", "--model-path", "dummy", "--port", str(PORT), "--skip-server-warmup"]
threading.Thread(target=visit, daemon=True).start()
exec(launcher, {"__name__": "__main__"})
