"""Staging, archiving and deleting, with small generated checkpoints in stores of their own."""

import json
import re
from pathlib import Path

import mock_hub
import pytest
import yaml
from cli import ids, lab_trial, start
from lab_nodes import NODES, host, is_active
from rig import Rig, eventually, kill_tree, put
from shards import SHARDS, sharded
from transfers import write

pytestmark = pytest.mark.lab
full = pytest.mark.full

ROOM = "/data/weights-test"
STORE, SOURCE, ARCHIVE = f"{ROOM}/store", f"{ROOM}/source", f"{ROOM}/archive"
UNIT = "sublet-transfer"
FILES = sorted(sharded())
UNIT_TESTS = Path(mock_hub.__file__).parent
MAKE = """
import os, sys
from shards import sharded
folder, size, as_snapshot = sys.argv[1], int(sys.argv[2]), sys.argv[3] == "True"
for made in (folder, folder + "-blobs"):
    os.makedirs(made)
for number, (name, content) in enumerate(sharded(size).items()):
    with open(f"{folder}-blobs/{number}" if as_snapshot else f"{folder}/{name}", "wb") as file:
        file.write(content)
    if as_snapshot:
        os.symlink(f"../source-blobs/{number}", f"{folder}/{name}")
"""
HUB = """
import sys, time, mock_hub, shards
with mock_hub.serving(shards.sharded(1 << 20), ("10.77.0.13", 8900)) as hub:
    hub.token, hub.faults = sys.stdin.readline().strip(), [(429, {"Retry-After": "1"}), (503, {}), 5000]
    while True:
        open("sent", "w").write(str(hub.sent))
        time.sleep(0.2)
"""


class Yard(Rig):
    """Every node lends a GPU, so that each needs the weights."""

    def __init__(self, folder, names=NODES, source=f"node-a:{SOURCE}", **variables):
        super().__init__(folder, names, **variables)
        for node in self.nodes:
            self.set(node.name, sublet_store=STORE, sublet_gpus=[0])
        self.use(source=source)

    def set(self, name, **variables):
        file = self.inventory / f"host_vars/{name}.yml"
        file.write_text(yaml.safe_dump((yaml.safe_load(file.read_text()) if file.exists() else {}) | variables))

    def use(self, **model):
        self.trial = lab_trial(self.folder, model=model, serve={"pipeline-parallel-size": 1})

    def stage(self, *more, **options):
        return self.json("trial.stage", "--trial", self.trial, *more, **options)

    def copied(self, *more, **options):
        return {node: sorted(each["files"]) for node, each in self.stage(*more, **options)["copied"].items()}

    def start(self, task):
        return start("invoke", task, "--inventory", self.inventory, "--trial", self.trial)


@pytest.fixture
def yard(allowed, tmp_path):
    for node in map(host, allowed):
        for name in ("shards.py", "mock_hub.py"):
            put(node, f"{ROOM}/{name}", (UNIT_TESTS / name).read_text())
    yield lambda *names, **options: Yard(tmp_path, names or NODES, **options)
    for node in map(host, allowed):
        node.run(f"systemctl stop {UNIT} weights-test-hub; umount {STORE}; rm -rf {ROOM} /run/{UNIT}")


def make_source(node, tensor_bytes=1 << 20, as_snapshot=False):
    """Its shards hold two tensors and one."""
    node.check_output(f"cd {ROOM} && python3 -B -c %s {SOURCE} {tensor_bytes} {as_snapshot}", MAKE)


def is_whole(node, root=f"{STORE}/checkpoints"):
    return node.run(
        f'cd {root} && list=$(ls "$PWD"/*.sha256) && cd "${{list%.sha256}}" && sha256sum -c "$list"'
    ).succeeded


def on_its_way(node, root=f"{STORE}/checkpoints"):
    return sum(map(int, node.run(f"find {root}/*.incoming -type f -size +1M -printf '%s '").stdout.split()))


def test_a_snapshots_links_are_followed_and_a_flipped_byte_is_replaced_alone(yard, node_a, node_c):
    make_source(node_a, as_snapshot=True)
    node_a.check_output(f"chmod 700 {SOURCE}")  # The serving user cannot read it in place.
    nodes = yard()
    assert nodes.copied() == dict.fromkeys(NODES, FILES)
    for node in nodes.nodes:
        assert is_whole(node)
        assert node.check_output(f"find {STORE} -type l") == ""

    shard = node_c.check_output(f"ls {STORE}/checkpoints/*/{SHARDS[1]}")
    flip = f"printf x | dd of={shard} bs=1 seek=5000 conv=notrunc"
    node_c.check_output(f"touch -r {shard} {ROOM}/then && {flip} && touch -r {ROOM}/then {shard}")
    assert nodes.copied() == {"node-c": [SHARDS[1]]}
    assert is_whole(node_c)
    nodes.assert_as_found()


@pytest.mark.on("node-a", "node-c")
def test_teardown_archives_and_the_next_staging_needs_no_download(rig, yard, node_a, node_c, tmp_path):
    lent = rig(NODES[::2])
    (lent.inventory / "host_vars/node-c.yml").write_text(f"sublet_archive: {ARCHIVE}")
    node_c.check_output(f"mkdir {ARCHIVE}")
    lent.play("lease")
    assert ids(lent.json("checkpoint.delete", "--yes", "--trial", lent.trial, expect=1)) == [
        ("node-a", "weights-in-use")
    ]

    outcome = lent.json("trial.teardown")
    assert (outcome["archived"]["node"], outcome["nodes"]["node-a"]["weights"]) == ("node-c", [])
    assert node_a.check_output("ls /data/sublet/checkpoints") == ""
    assert is_whole(node_c, ARCHIVE)

    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    assert "MiB from node-c" in lent.invoke("trial.stage", "--trial", lent.trial, **offline).stderr
    assert is_whole(node_a, "/data/sublet/checkpoints")
    lent.assert_as_found()


def test_a_large_new_source_is_hashed_as_it_is_sent(yard, node_a, node_b):
    make_source(node_a, 32 << 20)
    nodes = yard(*NODES[:2])
    said = nodes.invoke("trial.stage", "--trial", nodes.trial).stderr
    assert said.count("MiB from node-a") == 1
    assert is_whole(node_b)
    sums = node_a.check_output(f"cd {SOURCE} && sha256sum *")
    assert node_b.check_output(f"cat {STORE}/checkpoints/*.sha256") == sums
    assert len(node_b.check_output(f"ls -d {STORE}/checkpoints/*/").split()) == 1
    nodes.assert_as_found()


@full
def test_a_copy_carries_on_when_the_controller_is_killed_and_leaves_nothing_listening(yard, node_a, node_b):
    make_source(node_a, 32 << 20)
    nodes = yard(*NODES[:2], sublet_rate_limit="8MB")
    staging = nodes.start("trial.stage")
    eventually(lambda: on_its_way(node_b))
    kill_tree(staging.pid)
    assert not is_whole(node_b)
    assert node_a.check_output("ss -Hltn sport = 26389 | awk '{print $4}'") == "10.78.0.11:26389"
    assert node_b.check_output(f"ps -o ni= -p $(systemctl show --value -p MainPID {UNIT})").strip() == "19"
    eventually(lambda: not any(is_active(node, UNIT) for node in nodes.nodes))
    assert is_whole(node_b)
    assert node_a.check_output("ss -Hltn sport = 26389") == ""
    assert nodes.copied() == {}
    nodes.assert_as_found()


@full
@pytest.mark.parametrize("source", ["a node", "the controller"])
def test_a_copy_that_is_killed_resumes_within_its_files(yard, node_a, node_b, tmp_path, source):
    nodes = yard(*NODES[:2], sublet_rate_limit="4MB")
    if source == "a node":
        make_source(node_a, 32 << 20)
    else:
        nodes.use(source=str(write(tmp_path / "source", sharded(32 << 20))))
    victim = node_b if source == "a node" else node_a
    staging = nodes.start("trial.stage")
    eventually(lambda: on_its_way(victim) >= 16 << 20)
    victim.check_output(f"systemctl kill --signal=KILL {UNIT}")
    assert "[transfer-failed]" in staging.communicate(timeout=120)[0]
    assert staging.returncode == 1
    nodes.assert_as_found()

    for name in nodes.names:
        nodes.set(name, sublet_rate_limit=None)
    said = nodes.invoke("trial.stage", "--trial", nodes.trial).stderr
    assert int(re.search(rf"{victim.name}: \d files?, (\d+) MiB from .*, resuming", said)[1]) <= 96 - 16
    assert is_whole(node_b)


@full
def test_an_archiving_that_is_killed_deletes_nothing(yard, node_a, node_b, node_c):
    make_source(node_a, 32 << 20)
    nodes = yard()
    nodes.set("node-c", sublet_gpus=[], sublet_archive=ARCHIVE, sublet_rate_limit="4MB")
    nodes.stage()
    assert ids(nodes.json("checkpoint.archive", "--trial", nodes.trial, expect=1)) == [("node-c", "archive-unusable")]
    node_c.check_output(f"mkdir {ARCHIVE}")

    archiving = nodes.start("checkpoint.archive")
    eventually(lambda: on_its_way(node_c, ARCHIVE))
    node_c.check_output(f"systemctl kill --signal=KILL {UNIT}")
    assert "No weights were deleted" in archiving.communicate(timeout=120)[0]
    assert is_whole(node_b)

    archiving = nodes.start("checkpoint.archive")
    eventually(lambda: is_active(node_c, UNIT))
    kill_tree(archiving.pid)
    listed = nodes.json("checkpoint.list")["nodes"]
    assert [(c["place"], c["whole"]) for node in NODES for c in listed[node]["checkpoints"]] == [
        ("in place", True),
        ("store", True),
        ("archive", False),
    ]
    assert listed["node-c"]["transfer"]["what"].startswith("archiving")

    nodes.set("node-c", sublet_rate_limit=None)
    assert [each["node"] for each in nodes.json("checkpoint.archive", "--trial", nodes.trial)["deleted"]] == ["node-b"]
    assert is_whole(node_c, ARCHIVE)
    assert node_a.check_output(f"ls {SOURCE}").split() == FILES
    nodes.assert_as_found()


@full
def test_a_shard_that_is_cut_at_the_source_is_named_before_anything_is_copied(yard, node_a, node_b):
    make_source(node_a)
    node_a.check_output(f"truncate --size=-1 {SOURCE}/{SHARDS[0]}")
    [finding] = yard(*NODES[:2]).stage(expect=1)["findings"]
    assert (finding["node"], finding["id"]) == ("node-a", "checkpoint-damaged")
    assert f"{SHARDS[0]} is cut short" in finding["message"]
    assert not node_b.file(STORE).exists


@full
def test_a_small_disk_is_refused_and_one_that_fills_in_mid_copy_keeps_its_reserve(yard, node_a, node_b):
    make_source(node_a, 32 << 20)
    node_b.check_output(f"mkdir {STORE} && mount -t tmpfs -o size=200m,mode=755 tmpfs {STORE}")
    nodes = yard(*NODES[:2])
    assert ids(nodes.stage(expect=1)) == [("node-b", "disk-space")]
    assert node_b.check_output(f"ls {STORE}") == ""

    nodes.set("node-b", sublet_reserve="64MiB", sublet_rate_limit="8MB")
    staging = nodes.start("trial.stage")
    eventually(lambda: on_its_way(node_b))
    node_b.check_output(f"fallocate --length 100M {STORE}/owners")
    assert "has filled up" in staging.communicate(timeout=120)[0]
    assert int(node_b.check_output(f"df --output=avail -m {STORE} | tail -n 1")) >= 40

    node_b.check_output(f"rm {STORE}/owners")
    nodes.set("node-b", sublet_rate_limit=None)
    assert "resuming" in nodes.invoke("trial.stage", "--trial", nodes.trial).stderr
    assert is_whole(node_b)


@full
def test_shared_storage_is_verified_on_every_node_as_the_serving_user_and_not_copied(yard, node_a, node_b):
    make_source(node_a)
    nodes = yard(*NODES[:2])
    nodes.use(source=SOURCE, shared=True)
    assert ids(nodes.stage(expect=1)) == [("node-b", "checkpoint-source")]
    make_source(node_b)
    node_b.check_output(f"chmod 600 {SOURCE}/config.json")
    assert ids(nodes.stage(expect=1)) == [("node-b", "serving-user")]
    node_b.check_output(f"chmod 644 {SOURCE}/config.json")
    assert nodes.copied() == {}
    assert json.loads(node_b.check_output(f"cat {STORE}/checkpoints/*.json"))["path"] == SOURCE
    assert nodes.json("checkpoint.delete", "--yes", "--trial", nodes.trial)["deleted"] == []
    assert node_b.check_output(f"ls {SOURCE}").split() == FILES


@full
def test_a_server_is_not_started_while_a_worker_lacks_a_file(rig, node_b):
    lent = rig(NODES[:2])
    lent.play("lease", "shm", "ray", "fabric", "patch", "quiet")
    weights = node_b.check_output("ls /data/trials/checkpoints/*/model.safetensors")
    node_b.check_output(f"mv {weights} /data/aside")
    try:
        [finding] = lent.json("trial.serve", "--trial", lent.trial, expect=1)["findings"]
    finally:
        node_b.check_output(f"mv /data/aside {weights}")
    assert (finding["node"], finding["message"]) == ("node-b", "/run/sublet/model/model.safetensors is missing")


@full
def test_a_node_with_a_route_fetches_a_gated_model_once_and_keeps_no_token(yard, node_c, tmp_path):
    token, contents = "hf_" + "s3cret" * 4, sharded(1 << 20)
    put(node_c, f"{ROOM}/token", token)
    unit = f"--unit=weights-test-hub --working-directory={ROOM} -p StandardInput=file:{ROOM}/token"
    node_c.check_output(f"systemd-run --collect {unit} python3 -B -c %s", HUB)
    nodes = yard(*NODES[:2], source="org/tiny")
    nodes.set("node-b", sublet_env={"HF_ENDPOINT": "http://10.77.0.13:8900"})
    with mock_hub.serving(contents) as hub:
        hub.token = token
        variables = {"HF_ENDPOINT": hub.url, "HF_TOKEN": token, "HF_HOME": str(tmp_path), "no_proxy": "127.0.0.1"}
        said = nodes.invoke("trial.stage", "--trial", nodes.trial, **variables).stderr
    assert re.search("node-b: 4 files, 3 MiB from the hub", said)
    assert re.search("node-a: 4 files, 3 MiB from node-b", said)
    assert hub.sent < 1 << 20
    eventually(lambda: node_c.check_output(f"cat {ROOM}/sent") == str(sum(map(len, contents.values()))), 10)
    for node in nodes.nodes:
        assert is_whole(node)
        kept = node.run(
            f"journalctl --no-pager; find /run /tmp /var/tmp /home {STORE} -type f -size -1000k | xargs cat"
        )
        assert token.encode() not in kept.stdout_bytes
