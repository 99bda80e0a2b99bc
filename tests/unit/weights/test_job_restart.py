"""A transfer whose unit is restarted. The test plays systemd's store of descriptors."""

import os
import socket

import mock_hub
import pytest
from transfers import TOKEN, Nodes, read

from sublet_node import files, layout
from sublet_node.weights import job, work

CONTENTS = {"one": b"1" * 5000, "two": b"2" * 5000}


@pytest.fixture
def restarted(tmp_path, monkeypatch):
    """A copy from the hub that was killed before it did anything, and the descriptor that it left with systemd."""
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NOTIFY_SOCKET", "notify")
    with mock_hub.serving(CONTENTS) as hub, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("notify")
        manager.settimeout(10)
        nodes = Nodes(tmp_path, CONTENTS, "a")
        [party] = nodes.plan(hub=hub.base)
        settings = {**party.settings(), "manifest": nodes.manifest, "keys": ["key"], "token": TOKEN, "hub_token": None}
        given = {"id": "1", "what": "copying", "kind": "copy", "limit": None, "environment": {}, "settings": settings}
        os.mkdir(layout.TRANSFER)
        files.write_json(job.path("job.json"), given, 0o600)
        files.write_json(job.path("status.json"), {"id": "1", "kind": "copy"}, 0o600)
        with monkeypatch.context() as patch:
            patch.setattr(work, "copy", lambda *_: None)
            job.main()
        said, [kept], *_ = socket.recv_fds(manager, 100, 1)
        assert (said, os.listdir(layout.TRANSFER)) == (b"FDSTORE=1", ["status.json"])
        monkeypatch.setattr(job, "KEPT_DESCRIPTOR", kept)
        yield nodes


@pytest.mark.parametrize(("there", "sent"), [([], ["one", "two"]), (["one"], ["two"]), (["one", "two"], ["two"])])
def test_it_goes_on_with_what_is_lacking(restarted, monkeypatch, there, sent):
    restarted.folder("a").mkdir(parents=True)
    for name in there:
        (restarted.folder("a") / name).write_bytes(CONTENTS[name])
    monkeypatch.setenv("LISTEN_FDS", "1")
    job.main()
    assert sorted(job.wait("1", 0)["result"]["sent"]) == sent
    assert (read(restarted.folder("a")), restarted.record("a").get("partial")) == (CONTENTS, None)


def test_it_says_so_if_systemd_kept_nothing(restarted):
    job.main()
    [finding] = job.wait("1", 0)["result"]["findings"]
    assert (finding["id"], "was restarted" in finding["message"]) == ("transfer-failed", True)


def test_a_result_is_not_overwritten(restarted, monkeypatch):
    files.write_json(job.path("status.json"), done := {"id": "1", "kind": "copy", "result": {"failed": True}}, 0o600)
    monkeypatch.setenv("LISTEN_FDS", "1")
    job.main()
    assert job.status() == done
