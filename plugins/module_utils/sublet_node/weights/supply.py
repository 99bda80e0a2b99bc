"""Serves the listed files, on the fabric address alone, to the listed peers that know this transfer's token."""

from __future__ import annotations

import hmac
import os
import re
import socketserver
import threading
import time
import urllib.parse
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any

from . import hashing
from .memo import InPassing, Memo
from .meter import Meter

# Peers say when they are done. This is for one that died.
IDLE_SECONDS = 120
HOLD_SECONDS = 20
WINDOW = 16 << 20


class Supply(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(self, offer: dict[str, Any], address: str, token: str, meter: Meter, memo: Memo | None = None) -> None:
        """The files that are in the folder of `memo` are hashed as they are sent."""
        self.folders: dict[str, str] = offer["files"]
        self.hashing = {name: InPassing(memo, name) for name, at in self.folders.items() if memo and at == memo.folder}
        super().__init__((address, offer["port"]), _Handler)
        self.peers, self.remaining = frozenset(offer["peers"]), set(offer["peers"])
        self.coming, self.token, self.meter = set(offer["coming"]), token, meter  # coming: still being fetched here
        self.failed: set[str] = set()
        self.change, self.heard_at = threading.Condition(), time.monotonic()
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def verify_request(self, _: Any, address: Any) -> bool:
        return address[0] in self.peers

    def settle(self, name: str, arrived: bool) -> None:
        with self.change:
            self.coming.discard(name)
            self.failed.update([] if arrived else [name])
            self.heard_at = time.monotonic()
            self.change.notify_all()

    def wait_for_peers(self) -> None:
        with self.change:
            while self.remaining and (left := self.heard_at + IDLE_SECONDS - time.monotonic()) > 0:
                self.change.wait(left)

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Supply
    timeout = 600  # A peer with a low rate limit reads slowly.

    def do_POST(self) -> None:
        if self._is_trusted():
            self._answer(200, "")
            with self.server.change:
                self.server.remaining.discard(self.client_address[0])
                self.server.change.notify_all()

    def do_GET(self) -> None:
        if not self._is_trusted():
            return
        supply, name = self.server, os.fsdecode(urllib.parse.unquote_to_bytes(self.path[1:]))
        asked = re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
        if name not in supply.folders or not asked:
            return self._answer(404, "it does not offer that file")
        with supply.change:
            supply.heard_at = time.monotonic()
            ready = supply.change.wait_for(lambda: name not in supply.coming, HOLD_SECONDS)
        if not ready:
            return self._answer(202, "")
        if name in supply.failed:
            return self._answer(410, "it did not get the file itself")
        try:
            descriptor = os.open(f"{supply.folders[name]}/{name}", os.O_RDONLY)
        except OSError as error:
            return self._answer(410, f"it cannot read its copy: {error.strerror}")
        try:
            with suppress(OSError):  # The peer asks again from where it got to.
                self._send(descriptor, int(asked[1]), supply.hashing.get(name))
        finally:
            hashing.drop(descriptor)
            os.close(descriptor)

    def _send(self, descriptor: int, offset: int, passing: InPassing | None) -> None:
        size = os.fstat(descriptor).st_size
        self.send_response(206)
        self.send_header("Content-Length", str(max(size - offset, 0)))
        self.end_headers()
        window = min(WINDOW, self.server.meter.limit or WINDOW)
        with open(descriptor, "rb", buffering=0, closefd=False) as stream:
            while offset < size:
                if passing:
                    passing.read(descriptor, offset, window)
                if not (count := self.connection.sendfile(stream, offset, window)):
                    break
                offset += count
                hashing.drop(descriptor, offset)
                self.server.heard_at = time.monotonic()
                self.server.meter.pace(count)
        # Pages that are still in the socket cannot be dropped, so wait until the peer has them and hangs up.
        self.connection.recv(1)

    def _is_trusted(self) -> bool:
        given = self.headers.get("Authorization", "").encode(errors="replace")
        trusted = hmac.compare_digest(given, f"Bearer {self.server.token}".encode())
        if not trusted:
            self._answer(403, "it belongs to another transfer")
        return trusted

    def _answer(self, status: int, text: str) -> None:
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *_: Any) -> None:
        pass
