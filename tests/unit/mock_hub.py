"""A hub on loopback, with the faults that a test asks for."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c" * 40


def described(name, content):
    entry = {"type": "file", "path": name, "size": len(content)}
    if name.endswith(".json"):
        return {**entry, "oid": hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()}
    lfs = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content), "pointerSize": 1}
    return {**entry, "oid": "0" * 40, "lfs": lfs}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, span = self.server, self.headers.get("Range", "")
        hub.asked.append((self.path.rpartition("/")[2], span, self.headers.get("Authorization")))
        if hub.token and self.headers.get("Authorization") != f"Bearer {hub.token}":
            return self.answer(401)
        if "/tree/" in self.path and COMMIT not in self.path:
            return self.answer(404)
        if "/tree/" in self.path:
            return self.answer(200, json.dumps([described(*each) for each in hub.files.items()]).encode())
        if self.path.startswith("/api/"):
            return self.answer(200, json.dumps({"id": "org/tiny", "sha": hub.names}).encode())
        if hub.storage:
            return self.answer(302, Location=hub.storage.url + self.path)
        fault = hub.faults.pop(0) if hub.faults and span != "bytes=0-0" else None
        if isinstance(fault, tuple):
            return self.answer(fault[0], **fault[1])
        body = hub.files[re.sub(f".*/({COMMIT}|main)/", "", self.path)]
        bounded = re.fullmatch(r"bytes=(\d+)-(\d+)", span)
        if hub.most and (int(bounded[2]) - int(bounded[1]) + 1 if bounded else len(body)) > hub.most:
            return self.answer(400)
        if hub.ranges and (asked := re.fullmatch(r"bytes=(\d+)-(\d*)", span)):
            first, last = int(asked[1]), min(int(asked[2] or len(body)), len(body) - 1)
            return self.answer(
                206, body[first : last + 1], fault, **{"Content-Range": f"bytes {first}-{last}/{len(body)}"}
            )
        return self.answer(200, body, fault)

    do_HEAD = do_GET

    def answer(self, status, body=b"", break_after=None, **more):
        self.send_response(status)
        usual = {"Content-Length": len(body), "X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(body).hexdigest()}
        for header in (usual | more).items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.server.sent += len(body[:break_after])
            with suppress(ConnectionError):
                self.wfile.write(body[:break_after])

    def log_message(self, *_):
        pass


@contextmanager
def serving(files, address=("127.0.0.1", 0)):
    """Each of `faults` meets one download: a status with its headers, or the bytes after which it breaks.

    `names` is the commit that its API gives for a branch. `most` is the most bytes that a request may ask for.
    """
    with ThreadingHTTPServer(address, Handler) as hub:
        hub.files, hub.ranges, hub.token, hub.storage, hub.faults = files, True, None, None, []
        hub.sent, hub.asked, hub.url = 0, [], f"http://{address[0]}:{hub.server_port}"
        hub.names, hub.most = COMMIT, None
        hub.base = f"{hub.url}/org/tiny/resolve/{COMMIT}"
        threading.Thread(target=hub.serve_forever, args=(0.005,)).start()
        try:
            yield hub
        finally:
            hub.shutdown()
