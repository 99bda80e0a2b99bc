"""Listing a checkpoint on a hub that the test serves."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants
from shards import SHARDS, sharded

from sublet.checkpoint import hub

COMMIT = "c" * 40


def described(name, content):
    entry = {"type": "file", "path": name, "size": len(content)}
    if name.endswith(".json"):
        return {**entry, "oid": hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()}
    lfs = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content), "pointerSize": 1}
    return {**entry, "oid": "0" * 40, "lfs": lfs}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        files, status = self.server.files, 200
        if "/tree/" in self.path:
            body = json.dumps([described(*each) for each in files.items()]).encode()
        elif self.path.startswith("/api/"):
            body = json.dumps({"id": "org/tiny", "sha": COMMIT}).encode()
        else:
            body = files[self.path.rpartition("/")[2]]
            if self.server.ranges and (asked := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))):
                status, body = 206, body[int(asked[1]) : int(asked[2]) + 1]
        self.send_response(status)
        for header in (
            ("Content-Length", len(body)),
            ("X-Repo-Commit", COMMIT),
            ("ETag", hashlib.sha1(body).hexdigest()),
        ):
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.server.sent += len(body)
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.ranges, server.sent = sharded(size=1 << 16), True, 0
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(hub, "RANGE_BYTES", 100)
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        yield server
        server.shutdown()


def listing():
    return hub.listing("org/tiny", "main", lambda _: True)


def test_the_files_are_listed_and_checked_without_their_weights(server):
    server.files["pytorch_model.bin"] = b"the same weights again"
    commit, listed, damage = listing()
    assert (commit, damage) == (COMMIT, [])
    assert {each["name"]: each["sha256"] for each in listed} == {
        name: hashlib.sha256(content).hexdigest() for name, content in sharded(size=1 << 16).items()
    }
    assert server.sent < 1 << 13


@pytest.mark.parametrize("ranges", [True, False])
def test_a_shard_that_was_cut_before_the_publisher_hashed_it_is_found(server, ranges):
    server.files[SHARDS[1]], server.ranges = server.files[SHARDS[1]][:-1], ranges
    assert [each[:2] for each in listing()[2]] == [(SHARDS[1], "cut")]
