"""What the release stored opens whole. Its ledgers are in test_released_ledger.py."""

import json

import pytest
from as_released import FIXTURES, as_read, assert_keeps, unpack
from cli import invoke_json

from sublet import checkpoint, trial
from sublet.runtime import lock
from sublet.sweep import file as sweep_file
from sublet_node import files, store
from sublet_node.weights import holdings, manifests
from sublet_node.weights.memo import Memo
from sublet_node.weights.meter import Meter
from sublet_node.weights.shelf import Shelf

KEY, WEIGHTS = "7d1409a58c96", "tiny-93cdb1145bd2"
SHELVES = {"store": "store/checkpoints", "archive": "archive"}


def written(path):
    return json.loads(path.read_text())


@pytest.mark.parametrize("name", ["lab", "qwen3.5-397b", "qwen3.5-397b-kt"])
def test_a_trial_has_the_same_values_and_finds_the_same_records_in_a_store(name):
    found, released = trial.load(FIXTURES / f"trials/{name}.yml"), as_read(f"trials/{name}.yml")
    assert_keeps(found.model_dump(mode="json"), released["values"])
    assert files.fingerprint(found.runtime.wanted()) == released["runtime_key"]
    assert checkpoint.key(found.model) == released["checkpoint_key"]


def test_a_sweep_file_has_the_same_values():
    name = "trials/sweeps/qwen3.5-397b.yml"
    assert_keeps(sweep_file.load(FIXTURES / name).model_dump(mode="json"), as_read(name))


def test_a_lock_still_serves_its_trial_with_every_package():
    found = lock.obtain(trial.load(FIXTURES / "trials/lab.yml").runtime, "x86_64")
    assert_keeps(found.model_dump(), written(FIXTURES / "trials/locks/lab.json"))
    assert [each.name for each in found.for_node(gpu=False)] == [
        "micromamba",
        "python",
        "ca-certificates",
        "zipp",
        "ray",
    ]


def test_a_trace_gives_the_same_curves_and_verdict():
    assert_keeps(invoke_json("experts.locality", "--trace", FIXTURES / "trace.json"), as_read("trace.json"))


@pytest.fixture
def node(tmp_path):
    for name in SHELVES:
        unpack(name, tmp_path)
    return tmp_path


def test_the_store_and_the_archive_are_listed_whole_and_as_ours(node):
    record = written(node / f"store/checkpoints/{KEY}.json")
    assert checkpoint.key(trial.Model(source=record["source"])) == KEY
    del record["path"]
    shared = {"name": WEIGHTS, "keys": [KEY], "whole": True, "size": 436, "manifest": record}
    expected = [{**shared, "place": place, "path": f"{node}/{root}/{WEIGHTS}"} for place, root in SHELVES.items()]
    assert_keeps(holdings.survey(f"{node}/store", f"{node}/archive")["copies"], expected)
    assert store.examine(f"{node}/store")[1] == []


@pytest.mark.parametrize("root", SHELVES.values())
def test_a_copy_is_sound_and_damage_to_it_is_still_seen(node, root):
    shelf = Shelf(f"{node}/{root}", manifests.of_record(store.record(f"{node}/{root}/{KEY}.json")))
    assert shelf.faults(Meter()) == {}
    (node / root / WEIGHTS / "config.json").write_text("[]")
    assert list(shelf.faults(Meter(), deep=True)) == ["config.json"]


def test_the_hashes_of_the_last_check_are_trusted_while_their_files_are_unchanged(node):
    """A stamp holds the inode, which no fixture can keep."""
    folder, stamp = node / "store/checkpoints" / WEIGHTS, written(FIXTURES / f"store/checkpoints/{WEIGHTS}.checked")
    for name, entry in stamp.items():
        status = (folder / name).stat()
        entry[2:] = status.st_ino, status.st_mtime_ns, status.st_ctime_ns
    folder.with_suffix(".checked").write_text(json.dumps(stamp))
    memo = Memo(str(folder), f"{folder}.checked")
    assert (memo.hashes(list(stamp), Meter()), memo.read) == ({name: each[0] for name, each in stamp.items()}, [])


def test_an_archived_checkpoint_is_verified_against_the_list_beside_it(node):
    found = invoke_json("checkpoint.verify", "--path", node / "archive" / WEIGHTS)
    listed = sorted(written(node / f"archive/{KEY}.json")["files"], key=lambda each: each["name"])
    assert_keeps(found["files"], [{**each, "compared": True} for each in listed])


def test_the_releases_weights_are_deleted_with_all_that_is_beside_them(node):
    [removed] = holdings.delete(f"{node}/store", WEIGHTS, dry_run=False)
    assert (removed["size"], list((node / "store/checkpoints").iterdir())) == (436, [])
