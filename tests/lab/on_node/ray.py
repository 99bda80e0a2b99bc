"""A stand-in for Ray that starts at once: the ports, the membership, and workers that live in its unit."""

import argparse
import json
import os
import signal
import socket
import socketserver
import subprocess
import sys
import threading
import time
import types
from contextlib import suppress
from pathlib import Path

sys.modules["ray.scripts"] = sys.modules["ray.scripts.scripts"] = sys.modules[__name__]
exceptions = types.SimpleNamespace(RayError=OSError, OutOfMemoryError=MemoryError)

WORKER = """
import os, signal, sys, time
gpu, stubborn = sys.argv[1:]
if stubborn and os.fork() == 0:
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
open(f"/run/lab-gpu/{os.getpid()}", "w").write(f"{gpu} {45000 if stubborn else 90000}")
print(flush=True)
time.sleep(1e6)
"""
members = []


def call(address, **request):
    host, _, port = address.partition(":")
    link = socket.create_connection((host, int(port))).makefile("rw")
    print(json.dumps(request), file=link, flush=True)
    return link


def init(**_):
    pass


def nodes():
    return json.loads(call(os.environ["RAY_ADDRESS"], do="list").readline())


def remote(_function):
    def options(resources, **_):
        [node] = [each for each in nodes() if f"node:{each['NodeManagerAddress']}" in resources]
        return types.SimpleNamespace(remote=lambda names: call(node["at"], do="environment", names=names))

    return types.SimpleNamespace(options=options)


def wait(links, timeout):
    return links[:1], links[1:]


def get(link):
    if isinstance(link, list):
        return list(map(get, link))
    link.answer = getattr(link, "answer", None) or json.loads(link.readline())
    return link.answer


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        if line := self.rfile.readline():
            request = json.loads(line)
            with suppress(OSError):
                getattr(self, f"do_{request.pop('do')}")(**request)

    def reply(self, data):
        self.wfile.write(json.dumps(data).encode() + b"\n")

    def do_list(self):
        self.reply(members)

    def do_environment(self, names):
        self.reply({name: os.environ.get(name) for name in names})

    def do_join(self, node):
        members.append(node)
        try:
            self.rfile.read()
        finally:
            node["Alive"] = False

    def do_work(self, gpu):
        """The worker and the server's connection end together."""
        stubborn = "yes" * Path("/run/stand-in/stubborn").exists()
        worker = subprocess.Popen([sys.executable, "-Sc", WORKER, str(gpu), stubborn], stdout=subprocess.PIPE)
        worker.stdout.readline()
        self.reply("ready")
        threading.Thread(target=lambda: (self.connection.recv(1), worker.kill()), daemon=True).start()
        worker.wait()


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for flag in ("port", "node-manager-port", "num-gpus"):
        parser.add_argument(f"--{flag}", type=int)
    parser.add_argument("--node-ip-address")
    options, _ = parser.parse_known_args()
    socketserver.ThreadingTCPServer.allow_reuse_address = socketserver.ThreadingTCPServer.daemon_threads = True
    for port in filter(None, (options.port, options.node_manager_port)):
        threading.Thread(target=socketserver.ThreadingTCPServer(("", port), Handler).serve_forever).start()
    address = options.node_ip_address
    node = {"NodeManagerAddress": address, "Alive": True, "Resources": {"GPU": options.num_gpus}}
    while True:
        with suppress(OSError):
            membership = call(
                os.environ["RAY_ADDRESS"], do="join", node={**node, "at": f"{address}:{options.node_manager_port}"}
            )
            break
        time.sleep(0.2)
    with membership:
        signal.pause()
