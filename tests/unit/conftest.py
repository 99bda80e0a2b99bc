"""Every test gets a node and a controller made of temporary folders."""

import os
import shutil
import threading
import time

import pytest
from stand_ins import Clock, Systemd, Web, open_loan, take

from sublet_node import layout, system
from sublet_node.audit import audit, survey
from sublet_node.lease import notify
from sublet_node.ledger import kinds, ledger
from sublet_node.machine import shm
from sublet_node.residents import restoring

HARMLESS_PROGRAMS = ("sh", "test", "sleep")


@pytest.fixture(autouse=True)
def sandbox(tmp_path_factory, monkeypatch):
    """Node code finds no real systemctl, mount or nvidia-smi, and no real ledger."""
    root = tmp_path_factory.mktemp("sandbox").resolve()
    for name, value in list(vars(layout).items()):
        if name.isupper() and str(value).startswith("/"):
            monkeypatch.setattr(layout, name, f"{root}{value}")
    for folder in ("bin", "dev/shm", "etc/systemd/system", "run/systemd/system", "tmp"):
        (root / folder).mkdir(parents=True)
    monkeypatch.setattr(shm, "PATH", f"{root}/dev/shm")
    monkeypatch.setattr(audit, "_SCRATCH", (shm.PATH, f"{root}/tmp"))
    monkeypatch.setattr(kinds, "LINGERING", f"{root}{kinds.LINGERING}")
    monkeypatch.setattr(survey, "_accounts", lambda path, read=survey._accounts: read(f"{root}{path}"))
    monkeypatch.setattr(notify, "PAUSES", (0, 0, 0))
    monkeypatch.setattr(restoring, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(restoring, "BOOT_WAIT_SECONDS", 0)
    monkeypatch.setattr(ledger, "RESERVE_BYTES", 64)
    monkeypatch.setattr(os, "fsync", lambda _: None)  # for speed; faults.Disk keeps track of what is durable
    for name in HARMLESS_PROGRAMS:
        (root / "bin" / name).symlink_to(shutil.which(name))
    monkeypatch.setattr(system, "SEARCH_PATH", str(root / "bin"))
    monkeypatch.setattr(system, "boot_id", lambda: "first-boot")
    for name in ("SUBLET_CACHE", "SUBLET_RUNS", "ANSIBLE_HOME", "HF_HOME"):
        monkeypatch.setenv(name, str(root / name.lower()))
    for name in ("ANSIBLE_CONFIG", "ANSIBLE_INVENTORY", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    return root


@pytest.fixture
def program(sandbox):
    """Installs a shell script on the node's search path."""

    def install(name, body):
        path = sandbox / "bin" / name
        path.unlink(missing_ok=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path

    return install


@pytest.fixture
def tools(sandbox):
    """Puts some of this machine's own programs on the node's search path."""

    def install(*names):
        for name in names:
            (sandbox / "bin" / name).symlink_to(shutil.which(name))

    return install


@pytest.fixture
def systemd(monkeypatch):
    fake, run = Systemd(), system.run

    def run_or_answer(argv, *more, **options):
        if argv[0] != "systemctl":
            return run(argv, *more, **options)
        return fake.systemctl(argv, options["env"]["USER"] if "--user" in argv else None)

    monkeypatch.setattr(system, "run", run_or_answer)
    return fake


@pytest.fixture
def loan():
    return open_loan()


@pytest.fixture
def armed(systemd, clock):
    """An hour's loan with its timer."""
    take()


@pytest.fixture
def afresh(sandbox, systemd):
    """Wipes the node, for the next example of a property."""

    def wipe():
        for folder in ("etc/systemd/system", "run", "tmp", "var"):
            shutil.rmtree(sandbox / folder, ignore_errors=True)
        for folder in ("etc/systemd/system", "run/systemd/system", "tmp"):
            (sandbox / folder).mkdir(parents=True)
        systemd.__init__()
        return sandbox / "tmp"

    return wipe


@pytest.fixture
def clock(monkeypatch):
    fake = Clock()
    monkeypatch.setattr(time, "time", lambda: fake.now)
    monkeypatch.setattr("sublet_node.clock.steady", lambda: fake.steady)
    return fake


@pytest.fixture
def launcher(program):
    """Start commands run as they are, with no scope and no journal."""
    program("systemd-run", 'shift 5; exec "$@"')


@pytest.fixture
def web(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Web() as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.005,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()
