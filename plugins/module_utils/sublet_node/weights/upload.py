"""Writes what the controller sends into the parts that a running job follows. It starts often, so it imports little.

The input is a series of pieces: a line of JSON with a path, an offset and a length, and then that many bytes.
"""

from __future__ import annotations

import json
import os
import sys
from typing import IO

from .. import layout


def piece(path: str, offset: int, length: int) -> bytes:
    return json.dumps([path, offset, length]).encode() + b"\n"


def receive(id: str, stream: IO[bytes]) -> int:
    while line := stream.readline():
        with open(f"{layout.TRANSFER}/status.json", encoding="utf-8") as file:
            status = json.load(file)
        if status["id"] != id or "result" in status:
            return 1
        path, offset, length = json.loads(line)
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        # At an offset, so that the end of a connection that was thought dead does no harm.
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600), "wb") as part:
            part.seek(offset)
            while length and (block := stream.read(min(length, 1 << 20))):
                length -= part.write(block)
    return 0


if __name__ == "__main__":
    os.umask(0o022)
    os.nice(19)  # The I/O priority follows it.
    sys.exit(receive(sys.argv[1], sys.stdin.buffer))
