"""Choosing, archiving and deleting kept weights."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from cli import run
from stand_ins import open_loan, refused
from transfers import Nodes, read, write

from sublet.checkpoint import work
from sublet_node import files, layout, system
from sublet_node.lease import claim
from sublet_node.machine import mounts, store
from sublet_node.weights import archive, hashing, holdings, shelf

CONTENTS = {"config.json": b"{}", "shards/model.safetensors": b"weights" * 1000}
NAME = "tiny-0123456789ab"


@pytest.fixture(autouse=True)
def mount(sandbox, monkeypatch):
    """The node has one disk, whatever holds this machine's temporary folders."""
    monkeypatch.setattr(mounts, "TABLE", str(table := sandbox / "mountinfo"))
    monkeypatch.setattr(mounts, "FSTAB", str(sandbox / "etc/fstab"))

    def add(point, kind="ext4", device="8:2", root="/"):
        with open(table, "a") as lines:
            print(1, 1, device, root, str(point).replace(" ", r"\040"), "rw -", kind, "disk rw", file=lines)

    add("/", device="8:1")
    return add


@pytest.fixture
def stores(tmp_path):
    nodes = Nodes(tmp_path, CONTENTS)
    nodes.stage(source=write(tmp_path / "source", CONTENTS))
    return nodes


@pytest.fixture
def archiving(stores):
    nodes = Nodes(stores.root, CONTENTS, "abc", archive="c")
    nodes.shelf_root("c").mkdir(parents=True)
    return nodes


def survey(nodes, name):
    return holdings.survey(str(nodes.root / name / "store"), str(nodes.shelf_root(name)) if name == "c" else None)


def delete(nodes, name="a"):
    return holdings.delete(str(nodes.root / name / "store"), NAME, dry_run=False)


def choose(nodes, disposal, name="", key=""):
    hosts = {each: {"store": str(nodes.root / each / "store"), "archive": None, "reserve": 0} for each in nodes.names}
    if "c" in hosts:
        hosts["c"]["archive"] = str(nodes.shelf_root("c"))
    return work.putting_away(disposal, name, key, hosts, {each: survey(nodes, each) for each in nodes.names})


def lend(record):
    write(Path(layout.LOGS, open_loan()), {"settings.json": json.dumps({"checkpoint": record}).encode()})


def test_the_archive_is_read_back_and_can_be_moved(archiving, monkeypatch):
    from_disk, sha256 = [], hashing.sha256
    monkeypatch.setattr(
        hashing, "sha256", lambda path, deep, *rest: from_disk.append(deep) or sha256(path, deep, *rest)
    )
    assert archiving.stage()["c"] == sorted(CONTENTS)
    assert from_disk == [True, True]
    assert archiving.stage() == {}
    assert from_disk == [True] * 4
    moved = shutil.move(archiving.shelf_root("c"), archiving.root / "moved")
    [copy] = holdings.survey("/absent", str(moved))["copies"]
    assert (copy["place"], copy["keys"], copy["whole"], read(copy["path"])) == ("archive", ["key"], True, CONTENTS)


def test_a_disk_that_does_not_give_back_what_it_took_fails_the_archive(archiving, monkeypatch):
    monkeypatch.setattr(hashing, "sha256", lambda *_: "0" * 64)
    assert "does not read back" in str(archiving.stage()["c"])
    assert archiving.record("c")["partial"]


def test_stores_that_are_each_damaged_make_a_whole_archive(archiving):
    (archiving.folder("a") / "config.json").unlink()
    (archiving.folder("b") / "shards/model.safetensors").write_bytes(b"WEIGHTS" * 1000)
    archiving.stage()
    assert read(archiving.folder("c")) == CONTENTS


def test_an_archive_that_is_not_mounted_is_not_made(archiving):
    archiving.shelf_root("c").rmdir()
    with refused("archive-unusable", "is not a folder"):
        archiving.stage()


def test_an_archive_that_is_really_the_store_is_not_deleted(archiving):
    archiving.shelf_root("c").rmdir()
    archiving.shelf_root("c").symlink_to(archiving.shelf_root("a"))
    archiving.stage()
    with refused("archive-unusable", "the archive's own copy"):
        delete(archiving)
    assert read(archiving.folder("a")) == CONTENTS


def test_deleting_leaves_nothing_of_ours_and_all_of_anyone_elses(stores):
    assert delete(stores) == [{"path": str(stores.folder("a")), "size": 7002, "left": False}]
    assert os.listdir(stores.shelf_root("a")) == []
    theirs = {"shards/notes.txt": b"mine", "adapter/model.safetensors": b"also mine"}
    write(stores.folder("b"), theirs)
    assert delete(stores, "b")[0]["left"]
    assert read(stores.shelf_root("b")) == {f"{NAME}/{name}": content for name, content in theirs.items()}


def test_a_deletion_that_was_cut_short_is_finished_by_the_next(stores, monkeypatch):
    def dies_at_the_folder(path, remove=files.remove, **options):
        return remove(path) if path.endswith(".json") else 1 / 0

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(files, "remove", dies_at_the_folder)
        delete(stores)
    assert store.records(str(stores.shelf_root("a"))) == {}
    delete(stores)
    assert os.listdir(stores.shelf_root("a")) == []


def test_weights_that_are_used_in_place_are_never_deleted(tmp_path):
    nodes = Nodes(tmp_path, CONTENTS, "a")
    source = write(tmp_path / "theirs" / NAME, CONTENTS)
    record = {**nodes.manifest, "path": str(source), "in_place": True}
    shelf.write_record(str(nodes.shelf_root("a")), "key", record, dry_run=False)
    assert choose(nodes, "delete", key="key") == {
        "name": "",
        "archive": None,
        "notes": [f"a: {source} was not put there by sublet, and stays"],
    }
    assert (delete(nodes), read(source)) == ([], CONTENTS)


def test_weights_that_a_changed_source_has_replaced_can_still_be_archived(archiving):
    newer = Nodes(archiving.root, {"config.json": b"{ }"})
    newer.manifest["folder"] = "tiny-ba9876543210"
    newer.stage(source=write(archiving.root / "newer", newer.contents))
    assert choose(archiving, "archive", key="key")["name"] == "tiny-ba9876543210"
    assert choose(archiving, "archive", NAME)["manifest"] == archiving.manifest
    with refused("bad-argument", f"That could be {NAME} or tiny-ba9876543210"):
        choose(archiving, "archive", "org/tiny")


def test_with_no_name_only_the_last_loans_weights_are_chosen(stores):
    assert choose(stores, "delete")["name"] == ""
    lend({"path": "/elsewhere", "folder": NAME})
    assert choose(stores, "delete")["nodes"] == ["a", "b"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("remove", NAME), "weights is 'remove'"),
        (("archive", NAME), "No node has an archive"),
        (("delete", "x"), "has x"),
    ],
)
def test_a_bad_choice_is_refused(stores, arguments, words):
    with refused("bad-argument", words):
        choose(stores, *arguments)


@pytest.mark.parametrize("user", ["loan", "bringup", "process"])
def test_weights_in_use_are_refused_by_the_controller_and_again_by_the_node(stores, user):
    if user == "loan":
        lend(stores.record("b"))
    elif user == "bringup":
        claim.make({"id": "1", "operator": "ada@desk", "trial": "tiny"})
    with open(stores.folder("b") / "config.json" if user == "process" else os.devnull):
        with refused("weights-in-use", user):
            choose(stores, "delete", NAME)
        with refused("weights-in-use", user):
            delete(stores, "b")
    assert read(stores.folder("b")) == CONTENTS


def test_teardowns_actions_import_nothing_that_ansible_core_does_not_bring():
    script = """
import runpy, sys
import ansible.plugins.action
before = set(sys.modules)
for action in ("choose", "verify", "copy", "upload", "await"):
    runpy.run_path(f"plugins/action/sublet_{action}.py")
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names - {"ansible"})
"""
    assert sorted(run(sys.executable, "-c", script).stdout.split()) == ["sublet", "sublet_node"]


@pytest.mark.parametrize("named", ["the disk", "the disk/below", "link"])
@pytest.mark.parametrize("promise", ["fstab", "unit", "automount"])
def test_an_archive_whose_disk_is_not_mounted_is_refused(stores, tmp_path, mount, monkeypatch, promise, named):
    disk = tmp_path.resolve() / "the disk"
    (disk / "below").mkdir(parents=True)
    (tmp_path / "link").symlink_to(disk / "below")
    if promise == "fstab":
        Path(mounts.FSTAB).write_text("# none\nUUID=1 " + str(disk).replace(" ", r"\040") + "/ ext4 nofail 0 2\n")
    elif promise == "unit":
        monkeypatch.setattr(system, "unit", lambda name, *_: {"FragmentPath": "/disk.mount" * (name == str(disk))})
    else:
        mount(disk, "autofs")
    with refused("archive-unusable", f"belongs on {disk}", "nothing is mounted"):
        archive.require_usable(str(tmp_path / named), stores.manifest, None)
    mount(disk)
    archive.require_usable(str(tmp_path / named), stores.manifest, None)


def test_nothing_is_written_under_a_missing_mount_or_into_memory(archiving, mount):
    Path(mounts.FSTAB).write_text(f"/dev/sdb {archiving.shelf_root('c')} ext4 defaults\n")
    with refused("archive-unusable", "nothing is mounted"):
        archiving.stage()
    mount(archiving.shelf_root("c"), "tmpfs")
    with refused("archive-unusable", "in memory"):
        archiving.stage()
    assert os.listdir(archiving.shelf_root("c")) == []


@pytest.mark.parametrize("how", ["link", "bind mount", "link to the weights", "link to their shards"])
def test_an_archive_inside_the_store_is_refused(stores, tmp_path, mount, how):
    root, store_path = tmp_path.resolve() / "archive", stores.shelf_root("a").parent.resolve()
    if how == "link":
        root.symlink_to(store_path / "checkpoints")
    elif how == "bind mount":
        root.mkdir()
        mount(root, device="8:1", root=store_path / "old")
    else:
        inner = NAME if how == "link to the weights" else f"{NAME}/shards"
        (root / inner).parent.mkdir(parents=True)
        (root / inner).symlink_to(stores.shelf_root("a") / inner)
    with refused("archive-unusable", "inside the store"):
        archive.require_usable(str(root), stores.manifest, str(store_path))


def test_a_store_that_holds_another_nodes_archive_is_not_deleted_from(stores):
    write(stores.shelf_root("a").parent, {f"exported/{NAME}.archived": b""})
    with refused("archive-unusable", "is in the store"):
        delete(stores)


def test_anothers_hard_link_to_our_weights_stays(stores):
    os.link(stores.folder("a") / "config.json", stores.folder("a") / "mine.json")
    delete(stores)
    assert read(stores.folder("a")) == {"mine.json": b"{}"}
