"""What the release stored opens whole. Its ledgers are in test_released_ledger.py."""

import json
from pathlib import Path

import headers
import pytest
import yaml
from as_released import FIXTURES, as_read, assert_keeps, rooted, unpack
from cli import ROOT, invoke, invoke_json, run

from sublet import trial
from sublet.checkpoint import contents
from sublet.launch.fleet import Fleet, Node
from sublet.measure import runs
from sublet.plan import machines
from sublet.plan.planner import Planner
from sublet.runtime import lock
from sublet.sweep import file as sweep_file
from sublet.sweep.record import Record
from sublet_node import files
from sublet_node.machine import store
from sublet_node.weights import holdings, manifests
from sublet_node.weights.memo import Memo
from sublet_node.weights.meter import Meter
from sublet_node.weights.shelf import Shelf

KEY, WEIGHTS = "7d1409a58c96", "tiny-93cdb1145bd2"
RUN = FIXTURES / "runs/20261227-122035-lab-e9e3"
SHELVES = {"store": "store/checkpoints", "archive": "archive"}


def written(path):
    return json.loads(path.read_text())


@pytest.mark.parametrize("name", ["lab", "qwen3.5-397b", "qwen3.5-397b-kt"])
def test_a_trial_has_the_same_values_and_finds_the_same_records_in_a_store(name):
    found, released = trial.load(FIXTURES / f"trials/{name}.yml"), as_read(f"trials/{name}.yml")
    assert_keeps(found.model_dump(mode="json"), released["values"])
    assert files.fingerprint(found.runtime.wanted()) == released["runtime_key"]
    assert contents.key(found.model) == released["checkpoint_key"]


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
    assert contents.key(trial.Model(source=record["source"])) == KEY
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


def test_the_record_of_an_environment_is_found_by_its_trial(node):
    key = as_read("trials/lab.yml")["runtime_key"]
    file = node / f"store/runtimes/{key}.json"
    file.write_text(file.read_text().replace("/opt/vllm", str(node)))
    assert_keeps(store.records(f"{node}/store/runtimes"), {key: written(file)})


def test_a_run_directory_opens_with_every_record():
    found = runs.Run(RUN)
    for name, read in {"settings": found.settings, "loan": found.loans, "audit": found.audits}.items():
        assert_keeps(read["node-a"], written(RUN / f"node-a/{name}.json"))
    assert_keeps(found.sweeps, [written(RUN / "sweeps/mine/sweep.json")])
    for name in ("benches", "launches", "requests", "telemetry"):
        lines = (RUN / f"node-a/{name}.jsonl").read_text().splitlines()
        assert_keeps(found.lines("node-a", f"{name}.jsonl"), list(map(json.loads, lines)))
    assert found.damaged == []


def test_its_report_has_the_same_figures_and_the_sweeps_winner(tmp_path):
    found = invoke_json("trial.report", "--run", RUN, "--out", tmp_path)
    assert_keeps(found, as_read("runs"))
    for text in (Path(found[kind]).read_text() for kind in ("markdown", "html")):
        for words in ("The winner is wider.", "34.07", "no FP8 cache", "17.73", "88.5 GiB", "image-ui", "vllm serve"):
            assert words in text


def test_a_sweep_resumes_with_every_result_that_the_release_recorded(tmp_path):
    baseline = trial.load(RUN / "sweeps/mine/variants/baseline/lab.yml")
    host = written(RUN / "node-a/settings.json")["host"] | {"hardware": {"gpu_memory": "96GiB", "ram": "512GiB"}}
    fleet = Fleet({"node-a": Node("node-a", host)})
    planner = Planner(baseline, headers.summary(headers.files(*headers.dense())), machines.of_fleet(fleet, {}))
    Record(FIXTURES / "trials/sweeps/mine.yml", "lab", planner, fleet).take_up(tmp_path / "run", RUN, retry=False)
    then, now = (written(each / "sweeps/mine/sweep.json") for each in (RUN, tmp_path / "run"))
    del then["winner_file"], then["variants"][2]["reason"]  # A path, and the plan's words for a variant that it skips.
    assert_keeps(now, then)
    assert trial.load(Path(now["winner_file"])) == trial.load(RUN / "sweeps/mine/winner/lab.yml")


@pytest.fixture
def site(tmp_path):
    """Sublet has been upgraded where it stood."""
    (tmp_path / "sublet").symlink_to(ROOT)
    folder = unpack("site", tmp_path)
    for name in ("ansible.cfg", "playbooks/restore_services.yml"):
        (folder / name).write_text(rooted(f"site/{name}", tmp_path))
    return folder


def test_a_sites_configuration_finds_its_inventory_and_every_role_and_module(site):
    declared = yaml.safe_load((site / "inventory/site/host_vars/node-a.yml").read_text())
    assert_keeps(json.loads(run("ansible-inventory", "--host", "node-a", cwd=site).stdout), declared)
    run(
        "ansible-playbook", "--syntax-check", "playbooks/restore_services.yml", ROOT / "playbooks/bringup.yml", cwd=site
    )
    validated = run("ansible-playbook", "--verbose", ROOT / "playbooks/inventory.yml", cwd=site).stdout
    assert all(each["check"]["http"] in validated for each in declared["sublet_residents"])


def test_a_sites_inventory_still_gives_a_trial_its_command(site):
    file = RUN / "sweeps/mine/winner/lab.yml"
    said = invoke("--search-root", ROOT, "trial.command", "--trial", file, cwd=site).stdout
    assert "--pipeline-parallel-size 2" in said
    assert "--max-num-seqs 4" in said
