"""Which processes run where, and what makes a running server stale."""

import math
import shlex

import launched
import pytest
from cli import ROOT, lab_trial
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from stand_ins import ids, refused

from sublet import trial as trials
from sublet.launch import launches, preflight, serving
from sublet.launch.fleet import Fleet
from sublet_node import files, layout

SAMPLE = ROOT / "trials/lab-no-ray.yml"


@pytest.fixture
def write(tmp_path):
    return lambda **changes: lab_trial(tmp_path, "mine", "lab-no-ray", **changes)


def launch_of(path, gpus=None):
    return launches.of(trials.load(path), launched.prepared(path, gpus))


def flag(process, name):
    return process.argv[process.argv.index(name) + 1] if name in process.argv else None


def test_two_gpus_and_one_are_three_launchers_and_the_third_node_is_only_held():
    launch = launch_of(SAMPLE)
    assert [(each.node, each.unit, each.env["CUDA_VISIBLE_DEVICES"]) for each in launch.processes] == [
        ("node-a", "sublet-server.service", "0"),
        ("node-a", "sublet-server-2.service", "1"),
        ("node-b", "sublet-server.service", "0"),
    ]
    together = ["--distributed-executor-backend", "mp", "--nnodes", "3", "--node-rank", "2"]
    assert launch.processes[2].argv[-11:] == [
        *together,
        "--master-addr",
        "192.0.2.1",
        "--master-port",
        "26392",
        "--headless",
    ]
    assert "--headless" not in launch.processes[0].argv
    assert launch.cluster is None
    assert [each.residents_in_the_way for each in launch.placements.values()] == [True, True, False]
    assert launch.peers == ["localhost", "192.0.2.1", "192.0.2.2"]
    assert launch.processes[1].watches == {
        "node-a": {"unit": "sublet-server-2.service"},
        "node-b": {"tcp": "192.0.2.1:26401"},
    }


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None, max_examples=25, derandomize=True)
@given(counts=st.lists(st.integers(1, 4), min_size=1, max_size=4), share=st.floats(0.01, 1))
def test_launchers_share_the_gpus_equally_and_none_twice(write, counts, share):
    needed = math.ceil(share * sum(counts))
    lent = {f"n{number}": list(range(2, 2 + count)) for number, count in enumerate(counts)}
    processes = launch_of(write(serve={"pipeline-parallel-size": needed}), lent).processes
    used = [(each.node, gpu) for each in processes for gpu in each.gpus]
    assert len(used) == len(set(used)) == needed
    assert all(gpu in lent[node] for node, gpu in used)
    assert (processes[0].node, len({len(each.gpus) for each in processes})) == ("n0", 1)
    assert len({(each.node, each.unit) for each in processes}) == len(processes)
    ranks = [flag(each, "--node-rank") for each in processes]
    assert ranks == ([None] if needed <= counts[0] else list(map(str, range(len(processes)))))


def test_on_one_machine_everything_is_on_loopback(write):
    path = write(serve={"pipeline-parallel-size": 2})
    fleet = launched.prepared(path)
    [process] = launches.of(trials.load(path), fleet).processes
    assert (process.peers, process.beacon, flag(process, "--nnodes")) == (["localhost"], None, None)
    variables = launched.given(path, fleet, "node-a")["environment"]
    assert (variables["VLLM_HOST_IP"], variables["GLOO_SOCKET_IFNAME"]) == ("127.0.0.1", "lo")
    assert not [name for name in variables if name.startswith("RAY_")]
    assert launched.given(path, fleet, "node-b")["takes_part"] is False


def test_a_smoke_run_that_needs_more_nodes_has_them_prepared(write):
    path = write(serve={"pipeline-parallel-size": 1}, smoke={"serve": {"pipeline-parallel-size": 3}})
    placed = launches.placements(trials.load(path), launched.prepared(path))
    assert {name: each.gpus for name, each in placed.items()} == {"node-a": [0, 1], "node-b": [0], "node-c": []}


def test_each_launcher_has_the_patch_and_the_split_and_only_the_first_has_the_key(write, tmp_path):
    (tmp_path / "key").write_text("secret")
    path = write(layer_split=[11, 11, 8], api_key_file="key")
    fleet = launched.prepared(path)
    fleet.nodes["node-b"].host["env"]["PYTHONPATH"] = "/it's/theirs"
    a, b = (launched.scripts(launched.given(path, fleet, name), fleet.nodes[name]) for name in ("node-a", "node-b"))
    scripts = [shlex.split(text, comments=True) for text in (a["serve.sh"], a["serve-2.sh"], b["serve.sh"])]
    for words in scripts:
        assert {"SUBLET_ALLOW_HYBRID_OFFLOAD=1", "VLLM_PP_LAYER_PARTITION=11,11,8"} <= set(words)
    assert f"PYTHONPATH={layout.HOOK}:/it's/theirs" in scripts[2]
    assert ["VLLM_API_KEY" in words for words in scripts] == [True, False, False]


@pytest.mark.parametrize(("allow", "warnings"), [([], ["unguarded-ports"]), (["10.0.0.0/8"], [])])
def test_a_server_beyond_loopback_is_fenced_once_its_clients_are_named(write, tmp_path, allow, warnings):
    (tmp_path / "key").write_text("secret")
    path = write(serve={"host": "0.0.0.0"}, api_key_file="key")
    trial, fleet = trials.load(path), launched.prepared(path)
    fleet.head.host["allow"] = allow
    first, _, last = launches.of(trial, fleet).processes
    assert (first.peers, last.peers) == (
        [*last.peers, *allow] if allow else None,
        ["localhost", "192.0.2.1", "192.0.2.2"],
    )
    assert ids(preflight._unfenced(trial, fleet)) == warnings


@pytest.mark.parametrize(
    ("sample", "serve", "said"),
    [
        ("lab-no-ray", {"distributed-executor-backend": "ray"}, "give runtime.ray"),
        ("lab-no-ray", {"nnodes": 2}, "remove nnodes"),
        ("lab-no-ray", {"master-addr": "10.0.0.1"}, "remove master-addr"),
        ("lab", {"distributed-executor-backend": "mp"}, "remove runtime.ray"),
    ],
)
def test_flags_that_contradict_the_launch_are_refused(tmp_path, sample, serve, said):
    with refused("bad-trial", said):
        trials.load(lab_trial(tmp_path, sample=sample, serve=serve))


def running(path):
    fleet = launched.prepared(path)
    endpoint = serving.describe(trials.load(path), fleet, smoke=False)["endpoint"]
    fleet.head.facts.update(server="active", endpoint=endpoint)
    return fleet


def restage(fleet):
    [record] = fleet.nodes["node-b"].facts["checkpoints"].values()
    record["files"] = [{"name": "config.json", "size": 2, "sha256": "other"}]


def rebuild(fleet):
    [record] = fleet.nodes["node-b"].facts["runtimes"].values()
    record["path"] = "/store/another"


@pytest.mark.parametrize("sample", ["lab", "lab-no-ray"])
@pytest.mark.parametrize(
    ("change", "is_current"),
    [
        (lambda fleet, folder: None, True),
        (lambda fleet, folder: (folder / "key").write_text("first"), True),
        (lambda fleet, folder: (folder / "key").write_text("second"), False),
        (lambda fleet, folder: (folder / "E=1,N=2.json").write_text('{"1": {}}'), False),
        (lambda fleet, folder: restage(fleet), False),
        (lambda fleet, folder: rebuild(fleet), False),
        (lambda fleet, folder: fleet.nodes["node-b"].host["env"].update(NCCL_DEBUG="WARN"), False),
        (lambda fleet, folder: fleet.nodes["node-b"].host.update(gpus=[1]), False),
    ],
    ids=["nothing", "key-saved-again", "key", "tuning", "weights", "environment", "variable", "gpu"],
)
def test_what_makes_a_server_stale(tmp_path, sample, change, is_current):
    (tmp_path / "key").write_text("first\n")
    (tmp_path / "E=1,N=2.json").write_text("{}")
    path = lab_trial(tmp_path, sample=sample, api_key_file="key", moe_configs="E=1,N=2.json")
    fleet = running(path)
    change(fleet, tmp_path)
    assert launched.given(path, fleet, "node-a")["server_is_current"] == is_current


@pytest.mark.parametrize("has_key", [False, True])
def test_a_server_of_the_first_release_is_kept_unless_its_key_is_unknown(tmp_path, has_key):
    (tmp_path / "key").write_text("first\n")
    path = lab_trial(tmp_path, **({"api_key_file": "key"} if has_key else {}))
    fleet = running(path)
    del fleet.head.facts["endpoint"]["fingerprint"]
    assert launched.given(path, fleet, "node-a")["server_is_current"] != has_key


def test_serving_needs_the_variables_that_the_nodes_were_given():
    fleet = launched.prepared(SAMPLE)
    for node in fleet:
        variables = launched.given(SAMPLE, fleet, node.name)["environment"]
        node.facts.update(environment=files.fingerprint(variables), loan=launched.LOAN | {"steps": ["ray"]})
    assert launched.given(SAMPLE, fleet, "node-a", ["ray", "environment"])["unverified"] == ""
    fleet.nodes["node-b"].host["env"]["NCCL_DEBUG"] = "WARN"
    with refused("step-missing", "trial.ray has not run on node-b with this trial's"):
        launched.given(SAMPLE, fleet, "node-a", ["ray", "environment"])


def test_a_launch_is_made_when_the_head_has_failed():
    fleet = Fleet({"node-b": launched.prepared(SAMPLE).nodes["node-b"]}, absent=["node-a"])
    assert serving.describe(trials.load(SAMPLE), fleet, smoke=False)["endpoint"]["port"] == 8000
