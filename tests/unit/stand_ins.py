"""What the unit tests put in place of systemd and web servers, and their shorthand for the ledger."""

import json
import subprocess
from collections import namedtuple
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sublet_node import ledger
from sublet_node.findings import Refusal

LOAN = "20260101-000000-demo-0001"
Request = namedtuple("Request", "path headers body")


@contextmanager
def refused(id, *words):
    """Expects a refusal whose findings all have this id, and whose text has these words."""
    with pytest.raises(Refusal) as caught:
        yield caught
    assert {finding.id for finding in caught.value.findings} == {id}
    for word in words:
        assert word in str(caught.value)


def open_loan(id=LOAN, seconds=3600, residents=()):
    ledger.take({"id": id, "trial": "demo", "operator": "ada@desk"}, seconds, {"residents": list(residents)})
    return id


def record(*entries, step="test", dry_run=False):
    with ledger.required() as book:
        return book.record(step, entries, dry_run)


def path_entry(path, phase="files", **more):
    return {"kind": "path", "phase": phase, "name": str(path), **more}


def command_entry(name, line, phase):
    return {"kind": "command", "phase": phase, "name": name, "argv": ["sh", "-c", line]}


def ids(findings):
    return [finding.id for finding in findings]


class Systemd:
    def __init__(self):
        self.units, self.aliases, self.actions = {}, {}, []
        self.broken = set()

    def add(self, name, state="active", **properties):
        self.units[name] = {"Id": name, "LoadState": "loaded", "ActiveState": state, **properties}

    def state(self, name):
        return self.units[name]["ActiveState"]

    def systemctl(self, argv):
        verb, name = argv[1], self.aliases.get(argv[-1], argv[-1])
        unit = self.units.get(name, {"Id": name, "LoadState": "not-found", "ActiveState": "inactive"})
        shown = ""
        if verb == "show":
            wanted = argv[2].removeprefix("--property=").split(",")
            shown = "".join(f"{key}={unit[key]}\n" for key in wanted if key in unit)
        elif verb in ("start", "stop"):
            self.actions.append(f"{verb} {name}")
            if name in self.broken or name not in self.units:
                return subprocess.CompletedProcess(argv, 1, "", f"Job for {name} failed.")
            unit["ActiveState"] = "active" if verb == "start" else "inactive"
        elif verb == "reset-failed" and unit["ActiveState"] == "failed":
            unit["ActiveState"] = "inactive"
        return subprocess.CompletedProcess(argv, 0, shown, "")


class Web(ThreadingHTTPServer):
    """`pages` maps a path to bytes, JSON data, or an error status."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pages, self.requests = {}, []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def serve_model(self, text):
        self.pages["/health"] = b""
        self.pages["/v1/models"] = {"data": [{"id": "tiny"}]}
        self.pages["/v1/completions"] = {"choices": [{"text": text}]}
        self.pages["/v1/chat/completions"] = {"choices": [{"message": {"content": text}}]}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(Request(self.path, self.headers, json.loads(body) if body else None))
        page = self.server.pages.get(self.path, 404)
        content = page if isinstance(page, bytes) else json.dumps(page).encode()
        self.send_response(page if isinstance(page, int) else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_):
        pass
