"""Notes what passes on a node: command lines, the ports of sublet's units, lookups, and requests for cloud metadata.

The nodes list no name server, so lookups come to loopback, where this one refuses them. Link-local addresses, which
have no route in the lab, are made to end here too.
"""

import json
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

seen = set()


def note(*what):
    if what not in seen:
        seen.add(what)
        sys.stdout.write(json.dumps(what, ensure_ascii=False) + "\n")
        sys.stdout.flush()


def refuse_lookups():
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 53))
        while True:
            query, asker = server.recvfrom(4096)
            labels, rest = [], query[12:]
            while rest[0]:
                labels, rest = [*labels, rest[1 : rest[0] + 1].decode()], rest[rest[0] + 1 :]
            note("lookup", ".".join(labels), Path("/run/sublet/ray.sh").exists())
            server.sendto(query[:2] + b"\x81\x85" + query[4:], asker)


def hang_up_on_requests():
    with socket.create_server(("", 80)) as server:
        while True:
            with server.accept()[0] as request:
                note("request", request.getsockname()[0])


def listeners(*more):
    return subprocess.run(["ss", "-Hltun", *more], capture_output=True, text=True, check=False).stdout


for decoy in (refuse_lookups, hang_up_on_requests):
    threading.Thread(target=decoy, daemon=True).start()
known = None
while True:
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            note("command", file.read_text(errors="replace"))
    if known != (known := listeners()):
        for line in listeners("-p").splitlines():
            for name, pid in re.findall(r'"([^"]*)",pid=(\d+)', line):
                with suppress(OSError):
                    if unit := re.search(r"/(sublet-\w+)", Path(f"/proc/{pid}/cgroup").read_text()):
                        note("port", line.split()[0], line.split()[4], name, unit[1])
    time.sleep(0.5)
