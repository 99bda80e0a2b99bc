"""Ledgers that the release wrote open whole, and are undone."""

import json
import os
import shutil
from pathlib import Path

import pytest
from as_released import FIXTURES, assert_keeps, fingerprint, rooted
from stand_ins import take

from sublet_node import layout, system
from sublet_node.lease import tick
from sublet_node.ledger import ledger, undo

UNITS = ["captions.service", "stt.service", "wakes.service", "wakes.socket", "nightly.timer", "ill.service"]
UNITS += ["nobody/notebook.service"]
CONTAINERS = {"docker": ["web", "shop-app-1", "shop-db-1"], "podman": ["box", "spare"]}
# Each container's file holds its status.
ENGINE = """
for word; do case $word in start|stop|inspect|ps) verb=$word; break;; esac; done
for name; do
  [ -f "$0.d/$name" ] || continue
  case $verb in
    start) echo running > "$0.d/$name"; echo "$name" >> "$0.started" ;;
    stop) echo exited > "$0.d/$name" ;;
    inspect)
      read -r status < "$0.d/$name"
      state='"State": {"Status": "'$status'", "StartedAt": "2027-02-01T00:00:00Z"}'
      shown=$shown${shown:+,}'{"Name": "/'$name'", '$state', "HostConfig": {}, "Config": {}}' ;;
  esac
done
[ "$verb" != inspect ] || echo "[$shown]"
"""


def unsealed(entries):
    return [{key: value for key, value in entry.items() if key != "sum"} for entry in entries]


@pytest.mark.parametrize("name", ["ledger-every-kind", "ledger-of-a-lab-node"])
def test_a_ledger_opens_with_every_value_that_was_written(name):
    folder = shutil.copytree(FIXTURES / name, Path(layout.LEDGER, "open"))
    written, book = json.loads((folder / "ledger.json").read_text()), ledger.read()
    assert (written["format"], book.needs_mending) == (2, False)
    assert_keeps(book.loan, written["loan"])
    assert_keeps(book.entries, unsealed(written["entries"]))
    assert_keeps(book.events, written["events"])
    assert_keeps(book.start(), json.loads((folder / "start.json").read_text())["node"])


@pytest.fixture
def lent(sandbox, systemd, clock, program, launcher, monkeypatch):
    """The node as the release left it. The ledger is sealed again, since its paths are now this sandbox's."""
    folder = shutil.copytree(FIXTURES / "ledger-every-kind", Path(layout.LEDGER, "open"))
    book = json.loads(rooted("ledger-every-kind/ledger.json", sandbox))
    entries = unsealed(book["entries"])
    entries[6]["before"]["attributes"]["owner"] = [os.geteuid(), os.getegid()]
    book["entries"] = [entry | {"sum": fingerprint(entry)} for entry in entries]
    book["sum"] = fingerprint([book[key] for key in ("format", "serial", "loan", "events")])
    (folder / "ledger.json").write_text(json.dumps(book))
    (folder / "start.json").write_text(rooted("ledger-every-kind/start.json", sandbox))

    for file in (Path(entry["name"]) for entry in entries if entry["kind"] == "path" and not entry.get("if_empty")):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("x = 2  # sublet\n" if file.name == "runner.py" else "")
    for name in (*UNITS, "idle.service", "nightly.service"):
        systemd.add(name, "inactive")
    systemd.units["wakes.socket"]["Triggers"] = "wakes.service"
    for name in ("sublet-server.service", "sublet-lease.timer", "user@65534.service"):
        systemd.add(name)
    for engine, names in CONTAINERS.items():
        (statuses := program(engine, ENGINE).with_suffix(".d")).mkdir()
        for name in names:
            (statuses / name).write_text("exited\n")
    program("mount", f'echo "$@" > {sandbox}/srv/mounted')
    monkeypatch.setattr(system, "space", lambda _: (1 << 30, 1 << 30))
    return book["loan"]


@pytest.mark.parametrize("carried_on", [False, True])
@pytest.mark.parametrize("end", ["teardown", "expiry"])
def test_residents_of_every_kind_are_given_back(lent, sandbox, systemd, clock, end, carried_on):
    if carried_on:
        take(lent["id"])
        assert ledger.read().data["format"] == ledger.FORMAT
    assert ledger.read().summary()["paused"] == ["daemon", *UNITS, "web", "shop-app-1", "shop-db-1", "box", "worker"]
    systemd.actions.clear()
    if end == "expiry":
        clock.advance(2 * 3600)
    outcome = tick.tick() if end == "expiry" else undo.undo()

    assert (outcome.findings, outcome.released) == ([], True)
    started = [action.removeprefix("start ") for action in systemd.actions if action.startswith("start ")]
    assert (systemd.actions[0], sorted(started)) == ("stop sublet-server.service", sorted(UNITS))
    assert started.index("stt.service") < started.index("captions.service")
    assert {systemd.state(name) for name in UNITS} == {"active"}
    assert (sandbox / "bin/docker.started").read_text().split() == ["shop-db-1", "shop-app-1", "web"]
    assert (sandbox / "bin/podman.started").read_text().split() == ["box"]
    assert [(sandbox / "srv" / name).read_text() for name in ("daemon", "worker")] == ["up\n", "up\n"]
    patched = sandbox / "srv/runner.py"
    assert (patched.read_text(), patched.stat().st_mode, patched.stat().st_mtime) == ("x = 1\n", 0o100640, 1.5e9)
    assert (sandbox / "srv/mounted").read_text() == f"-o remount,size=67108864 {sandbox}/dev/shm\n"
    assert [str(each) for top in ("run", "etc") for each in (sandbox / top).rglob("*sublet*")] == []
    assert ledger.last_closed().pending() == []
