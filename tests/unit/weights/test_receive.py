import os
import pwd
import time
from pathlib import Path

import pytest
from stand_ins import refused

from sublet_node import files, system
from sublet_node.machine import receive
from sublet_node.weights import hashing
from sublet_node.weights.shelf import part_of

CONTENT = {"config.json": b"{}", "shards/one.safetensors": b"weights", "empty": b""}
WANTED = [{"name": name, "size": len(data), "sha256": files.sha256(data)} for name, data in CONTENT.items()]
SHARD = WANTED[1]
ME = pwd.getpwuid(os.geteuid()).pw_name


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(system, "space", lambda _: (8 << 30, 4 << 30))
    return str(tmp_path / "store" / "model")


def upload(folder, due, content=CONTENT):
    receive.make_room(folder, sum(file["size"] for file in due), ME)
    for file in due:
        Path(part_of(folder, file)).write_bytes(content[file["name"]])


@pytest.fixture
def filled(folder):
    upload(folder, WANTED)
    assert receive.settle(folder, WANTED) == ([], True)
    return folder


def test_uploads_land_under_their_names_with_a_list_of_sums(filled):
    assert {name: Path(filled, name).read_bytes() for name in CONTENT} == CONTENT
    assert Path(f"{filled}.sha256").read_text() == "".join(f"{each['sha256']}  {each['name']}\n" for each in WANTED)
    assert not Path(f"{filled}.incoming").exists()


def test_unchanged_files_are_not_hashed_again(filled, monkeypatch):
    monkeypatch.setattr(hashing, "sha256", lambda path: pytest.fail(f"{path} was hashed"))
    assert receive.settle(filled, WANTED) == ([], False)


def test_damaged_file_is_replaced_alone(filled):
    untouched = files.stamp(f"{filled}/config.json")
    Path(filled, SHARD["name"]).write_bytes(b"wei")
    assert receive.settle(filled, WANTED) == ([SHARD], False)
    upload(filled, [SHARD])
    assert receive.settle(filled, WANTED) == ([], True)
    assert files.stamp(f"{filled}/config.json") == untouched


def test_flipped_byte_is_found_despite_the_same_size_and_mtime(filled):
    path = Path(filled, SHARD["name"])
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # The filesystem's clock is coarse.
        time.sleep(0.001)
        path.write_bytes(b"weighto")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert receive.settle(filled, WANTED) == ([SHARD], False)


def test_upload_damaged_on_the_way_never_lands_but_the_others_do(folder):
    upload(folder, WANTED, CONTENT | {SHARD["name"]: b"weighto"})
    assert receive.settle(folder, WANTED) == ([SHARD], True)
    assert not Path(folder, SHARD["name"]).exists()


def test_link_is_not_an_upload(folder, tmp_path):
    (tmp_path / "other").write_bytes(b"weights")
    upload(folder, [])
    os.symlink(tmp_path / "other", part_of(folder, SHARD))
    assert receive.settle(folder, [SHARD]) == ([SHARD], False)


@pytest.mark.parametrize("name", ["../x", "a/../../x", "/x", "", "a//b", "."])
def test_name_that_leaves_the_folder_is_refused(folder, name):
    with refused("checkpoint-source", "would leave its folder"):
        receive.settle(folder, [SHARD | {"name": name}], dry_run=True)


def test_owners_reserve_of_disk_is_kept(folder):
    with refused("disk-space", "4.0 GiB is free", "sublet_store"):
        receive.make_room(folder, (4 << 30) - receive.RESERVE + 1, ME)
    assert not os.path.exists(folder)


def test_a_waiver_lets_the_packages_in(folder):
    receive.make_room(folder, 8 << 30, ME, waive=["disk-space"])
    assert os.path.isdir(f"{folder}.incoming")


def test_dry_run_writes_nothing(folder, tmp_path):
    assert receive.settle(folder, WANTED, dry_run=True) == (WANTED, False)
    receive.make_room(folder, 1, ME, dry_run=True)
    assert list(tmp_path.iterdir()) == []
