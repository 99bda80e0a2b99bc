"""What the unit tests put in place of systemd and web servers, and their shorthand for the ledger."""

import fnmatch
import json
import pwd
import re
import shutil
import subprocess
import time
from collections import namedtuple
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from sublet_node import layout, system
from sublet_node.findings import Refusal
from sublet_node.lease import lease, notice, timer
from sublet_node.ledger import ledger
from sublet_node.residents import quiet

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


def _loan(id, residents, **more):
    baseline = {"residents": list(residents)}
    return {"id": id, "trial": "demo", "operator": "ada@desk", "baseline": baseline, **more}


def _empty_survey():
    return {"at_ns": 0, "things": {}}


def open_loan(id=LOAN, seconds=3600, residents=(), node=_empty_survey, **more):
    """A ledger with no timer, and so no entries."""
    deadline = None if seconds is None else round(time.time()) + seconds
    ledger.make_folder()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(timer, "entries", list)
        patch.setattr(notice, "entries", list)
        ledger.create(_loan(id, residents, deadline=deadline, **more), node(), arm=lambda: None)
    return id


def arm():
    return timer.arm(b"the command", "the service", "the timer")


def take(id=LOAN, seconds=3600, floating=False, residents=(), arm=arm, **more):
    """As the lease role does. Needs the `systemd` fixture."""
    return lease.take(_loan(id, residents, **more), seconds, floating, _empty_survey, arm)


def move_deadline(how, *arguments):
    with ledger.required() as book:
        return lease.change(book, lambda loan: how(loan, *arguments), dry_run=False)


def pause(*declared, step="quiet", only_ray=False, **waits):
    """As the residents role does."""
    plan = quiet.plan(declared, only_ray, **waits)
    assert plan.findings == []
    record(*plan.entries, step=step)
    with ledger.covering(plan.entries):
        quiet.carry_out(plan.drop_ins, plan.stops)
    return plan


def reboot(monkeypatch):
    """Empties /run. What systemd starts at boot is up to the test."""
    boot = f"after {system.boot_id()}"
    monkeypatch.setattr(system, "boot_id", lambda: boot)
    shutil.rmtree(Path(layout.LEDGER_COPY).parent)
    Path(layout.VOLATILE_UNITS, "system").mkdir(parents=True)


def ledger_path():
    return Path(layout.LEDGER, "open/ledger.json")


def events():
    return [each["event"] for each in (ledger.read() or ledger.last_closed()).events]


def timer_files():
    return [entry["name"] for entry in timer.entries() if entry["kind"] == "path" and Path(entry["name"]).exists()]


def record(*entries, step="test", dry_run=False):
    with ledger.required() as book:
        return book.record(step, entries, dry_run)


def path_entry(path, phase="files", **more):
    return {"kind": "path", "phase": phase, "name": str(path), **more}


def command_entry(name, line, phase):
    return {"kind": "command", "phase": phase, "name": name, "argv": ["sh", "-c", line]}


def ids(findings):
    return [finding.id for finding in findings]


class Clock:
    START = 1_800_000_000

    def __init__(self):
        self.now, self.steady = self.START, 1000

    def advance(self, seconds):
        self.now += seconds
        self.steady += seconds

    def step(self, seconds):
        """Someone sets the time of day."""
        self.now += seconds


class Systemd:
    """A user's unit goes by USER/NAME. Starting heeds Wants, and the drop-ins' assertions as of the last reload."""

    def __init__(self):
        self.units, self.aliases, self.actions = {}, {}, []
        self.broken, self.logged_out = set(), set()
        self.drop_ins, self.calls = {}, []

    def add(self, name, state="active", **properties):
        self.units[name] = {"Id": name.rpartition("/")[2], "LoadState": "loaded", "ActiveState": state, **properties}

    def state(self, name):
        return self.units[name]["ActiveState"]

    def start(self, name):
        """Whether it started."""
        user, _, bare = name.rpartition("/")
        unit = self.units.get(name)
        if unit is None or name in self.broken or self._is_held(user or None, bare):
            return False
        if bare.endswith(".socket") and self.units.get(unit.get("Triggers"), {}).get("ActiveState") == "active":
            return False
        unit["ActiveState"] = "active"
        for wanted in unit.get("Wants", "").split():
            self.start(wanted)
        return True

    def _is_held(self, user, name):
        uid = str(pwd.getpwnam(user).pw_uid) if user else "0"
        texts = [text for folder, text in self.drop_ins.get(user, []) if folder == f"{name}.d"]
        asserted = re.findall(r"^AssertPathExists=!(.*)", "\n".join(texts), re.MULTILINE)
        return any(Path(path.replace("%U", uid)).exists() for path in asserted)

    def _stop(self, name):
        if stops := name in self.units and name not in self.broken:
            self.units[name]["ActiveState"] = "inactive"
        return stops

    def systemctl(self, argv, user=None):
        self.calls.append(argv)
        verb, *names = (word for word in argv[1:] if not word.startswith("--"))
        prefix = f"{user}/" if user else ""
        names = [prefix + self.aliases.get(name, name) for name in names]
        names = [each for name in names for each in (fnmatch.filter(self.units, name) if "*" in name else [name])]
        if user in self.logged_out or verb in self.broken:
            return subprocess.CompletedProcess(argv, 1, "", "Failed to connect to bus")
        shown, failed = "", []
        if verb == "show":
            absent = {"Id": argv[-1], "LoadState": "not-found", "ActiveState": "inactive"}
            unit = self.units.get(names[0], absent)
            wanted = next(word for word in argv if word.startswith("--property=")).partition("=")[2].split(",")
            shown = "".join(f"{key}={unit[key]}\n" for key in wanted if key in unit)
        elif verb in ("start", "stop"):
            self.actions += [f"{verb} {name}" for name in names]
            failed = [name for name in names if not (self.start if verb == "start" else self._stop)(name)]
        elif verb == "reset-failed" and self.units.get(names[0], {}).get("ActiveState") == "failed":
            self.units[names[0]]["ActiveState"] = "inactive"
        elif verb == "daemon-reload":
            found = Path(layout.VOLATILE_UNITS, "user" if user else "system").glob("*.d/*.conf")
            self.drop_ins[user] = [(path.parent.name, path.read_text()) for path in found]
        elif verb == "enable":
            link = Path(layout.LASTING_UNITS, "timers.target.wants", names[0])
            link.parent.mkdir(exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(Path(layout.LASTING_UNITS, names[0]))
            self.add(names[0])
        elif verb == "list-jobs":
            shown = f"7 {names[0]} {self.units[names[0]]['JobType']} running\n"
        elif verb == "list-units":
            own = (unit for name, unit in self.units.items() if name == prefix + unit["Id"])
            shown = "".join(f"{unit['Id']} loaded {unit['ActiveState']} sub Its description\n" for unit in own)
        complaints = "".join(f"Job for {name} failed." for name in failed)
        return subprocess.CompletedProcess(argv, int(bool(failed)), shown, complaints)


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
        self.send_header("Content-Type", "text/html" if self.path.endswith("/") else "application/octet-stream")
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_):
        pass
