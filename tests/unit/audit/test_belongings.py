"""A number alone makes nothing ours."""

import os
import pwd
import subprocess
from pathlib import Path

import pytest
from stand_ins import open_loan, path_entry, record

from sublet_node import layout, system
from sublet_node.audit import belongings, identity
from sublet_node.ledger import undo
from sublet_node.machine import mounts, owners, shm

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="gives files to other owners")
UID, GID, OLD_GID = 779, identity.GROUPS[0], 997
CONTAINER = f"/system.slice/docker-{'a' * 64}.scope"


@pytest.fixture(autouse=True)
def process(tmp_path, monkeypatch):
    """The node has no process but those that a test makes."""
    (proc := tmp_path / "proc").mkdir()
    monkeypatch.setattr(owners, "PROC", str(proc))

    def make(pid, uid=0, gid=0, cgroup=CONTAINER, groups="", opened=None, mapped=None):
        (proc / f"{pid}/fd").mkdir(parents=True)
        (proc / f"{pid}/cgroup").write_text(f"0::{cgroup}\n")
        (proc / f"{pid}/status").write_text(f"Name:\tx\nUid:\t{uid}\t{uid}\nGid:\t{gid}\t{gid}\nGroups:\t{groups}\n")
        maps = f"0-1 rw-s 0 00:19 {mapped.stat().st_ino}   /elsewhere/{mapped.name}\n" if mapped else ""
        (proc / f"{pid}/maps").write_text(maps)
        if opened:
            (proc / f"{pid}/fd/3").symlink_to(opened)

    return make


def put(name, uid=UID, gid=GID, folder=False):
    path = Path(shm.PATH, name)
    path.mkdir() if folder else path.touch()
    os.chown(path, uid, gid)
    return path


def left():
    return {str(each.relative_to(shm.PATH)) for each in Path(shm.PATH).rglob("*")}


def lend(gid=GID, at_ns=0):
    """With a low number, as the first release recorded it."""
    there = {str(each): {"state": "there"} for each in Path(shm.PATH).iterdir()}
    open_loan(node=lambda: {"at_ns": at_ns, "things": {"shared-memory": there}})
    find = ["find", "/dev/shm", "-xdev", "-mindepth", "1", "-gid", str(gid), "-delete"]
    how = {"kind": "command", "argv": find} if gid == OLD_GID else {"kind": belongings.KIND, "uid": UID, "gid": gid}
    record({"phase": "cleanup", "name": "ours", **how}, path_entry(layout.WORK, "cleanup", owner=UID, group=gid))


@pytest.mark.parametrize("gid", [GID, OLD_GID])
def test_only_what_is_proved_ours_leaves_shared_memory(gid, process):
    put("PostgreSQL.123", gid=gid)
    put("old", gid=gid, folder=True)
    put("old/inner", gid=gid)
    lend(gid)
    for name in ("ours", "mixed"):
        put(name, gid=gid, folder=True)
        put(f"{name}/segment", gid=gid)
    put("mixed/theirs", 0, 0)
    put("group-alone", 70, gid)
    put("user-alone", UID, 70)
    process(10, opened=put("open", gid=gid), mapped=put("mapped", gid=gid))
    process(11, UID, gid, f"/system.slice/{layout.RAY_UNIT}", opened=put("open-in-ours", gid=gid))
    assert undo.undo().released
    kept = "PostgreSQL.123 old old/inner mixed mixed/theirs group-alone user-alone open mapped"
    assert left() == set(kept.split())


def test_nothing_is_removed_while_a_container_has_both_of_our_numbers(process):
    lend(OLD_GID)
    process(10, UID, OLD_GID)
    put("new", gid=OLD_GID)
    assert undo.undo().released
    assert left() == {"new"}


def test_an_older_file_under_a_new_name_outlives_a_loan_whose_number_was_not_checked():
    before = put("before", gid=OLD_GID)
    lend(OLD_GID, before.stat().st_mtime_ns + 1)
    before.rename(before.with_name("after"))
    undo.undo()
    assert left() == {"after"}


def test_our_files_go_even_if_the_clock_stepped_back():
    lend(at_ns=2**62)
    put("ours")
    undo.undo()
    assert left() == set()


@pytest.mark.parametrize(
    ("comment", "cgroup", "calls", "released"),
    [
        (layout.USER_COMMENT, CONTAINER, [["sublet"], ["--force", "sublet"]], True),
        (layout.USER_COMMENT, f"/system.slice/{layout.RAY_UNIT}", [["sublet"]], False),
        ("the owner's own", CONTAINER, [], True),
    ],
    ids=["anothers-process", "our-process", "anothers-user"],
)
def test_removing_the_user(comment, cgroup, calls, released, process, monkeypatch):
    called = []

    def userdel(argv, *_, **__):
        called.extend([argv[1:]] * (argv[0] == "userdel"))
        return subprocess.CompletedProcess(argv, 0 if "--force" in argv else 8, "", "in use")

    open_loan()
    record({"kind": "command", "phase": "cleanup", "name": "the user", "argv": ["userdel", "sublet"]})
    process(10, UID, 70, cgroup)
    monkeypatch.setattr(system, "account", lambda name: pwd.struct_passwd((name, "x", UID, UID, comment, "/", "")))
    monkeypatch.setattr(system, "run", userdel)
    assert (undo.undo().released, called) == (released, calls)


def test_the_loan_takes_numbers_that_nothing_uses(process, tmp_path, monkeypatch):
    (store := tmp_path / "data/store").mkdir(parents=True)
    (volume := tmp_path / "data/volumes/db").mkdir(parents=True)
    (tmp_path / "subgid").write_text(f"ada:{GID - 11}:10\n")
    monkeypatch.setattr(identity, "PLACES", (shm.PATH, str(tmp_path / "data")))
    monkeypatch.setattr(identity, "TABLES", (str(tmp_path / "subgid"),))
    monkeypatch.setattr(mounts, "mounted", list)
    monkeypatch.setattr(identity, "_has_name", lambda number: number == UID - 4)
    put("segment")
    os.chown(volume, UID - 1, 0)
    process(10, UID - 2, groups=f"4 {GID - 1}")
    Path(owners.PROC, "sysvipc").mkdir()
    Path(owners.PROC, "sysvipc/shm").write_text(f"key uid gid\n1 {UID - 3} 0\n")
    (store / "cache").mkdir()
    os.chown(store / "cache", UID - 5, 0)
    assert identity.choose(str(store)) == {"uid": UID - 5, "gid": GID - 12}


@pytest.mark.parametrize(("is_scratch", "has_cache", "chosen"), [(1, 1, UID), (0, 1, UID - 1), (1, 0, UID - 1)])
def test_litter_of_an_earlier_loan_does_not_cost_its_compile_cache(
    process, tmp_path, monkeypatch, is_scratch, has_cache, chosen
):
    (place := tmp_path / "place").mkdir()
    (tmp_path / "store/cache" / str(UID if has_cache else 1)).mkdir(parents=True)
    (place / "left").touch()
    os.chown(place / "left", UID, UID)
    monkeypatch.setattr(identity, "PLACES", (str(place),))
    monkeypatch.setattr(identity, "SCRATCH", (str(place),) * is_scratch)
    monkeypatch.setattr(identity, "TABLES", ())
    monkeypatch.setattr(identity, "_has_name", lambda _: False)
    monkeypatch.setattr(mounts, "mounted", list)
    process(10, 0)
    assert identity.choose(str(tmp_path / "store"))["uid"] == chosen
