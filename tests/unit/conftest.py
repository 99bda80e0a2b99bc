"""Every test gets a node and a controller made of temporary folders."""

import shutil
import threading

import pytest
from stand_ins import Systemd, Web, open_loan

from sublet_node import layout, system

HARMLESS_PROGRAMS = ("sh", "test", "sleep")


@pytest.fixture(autouse=True)
def sandbox(tmp_path_factory, monkeypatch):
    """Node code finds no real systemctl, mount or nvidia-smi, and no real ledger."""
    root = tmp_path_factory.mktemp("sandbox").resolve()
    for name, value in list(vars(layout).items()):
        if name.isupper() and str(value).startswith("/"):
            monkeypatch.setattr(layout, name, f"{root}{value}")
    (root / "bin").mkdir()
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
def systemd(monkeypatch):
    fake, run = Systemd(), system.run
    monkeypatch.setattr(
        system, "run", lambda argv, *a, **k: fake.systemctl(argv) if argv[0] == "systemctl" else run(argv, *a, **k)
    )
    return fake


@pytest.fixture
def loan():
    return open_loan()


@pytest.fixture
def web(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Web() as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.005,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()
