"""Engines other than the reference trial's. tests/lab/engines/test_engines.py has their real parsers, and a switch."""

import pytest
import yaml
from cli import ROOT, invoke, invoke_json
from stand_ins import refused
from unit.launch.test_fleet import fleet, node, where
from unit.tasks.test_trial_command import no_node_is_touched  # noqa: F401

from sublet import trial
from sublet.checkpoint import contents
from sublet.launch import environment, preflight, proofs, serving
from sublet.launch.fleet import Fleet, Node
from sublet.plan.planner import Planner
from sublet.runtime import lock
from sublet.sweep.record import Record
from sublet_node import files, layout
from sublet_node.serving import diagnosis

FALLBACK = "qwen3.5-397b-kt"
EXAMPLE = ("--inventory", "inventory/example", "--trial")
GIB = 1 << 30
PATIENCE = {"RAY_CGRAPH_get_timeout": "3600", "VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS": "3600"}


@pytest.fixture
def load(tmp_path):
    def load(name=FALLBACK, serve=(), **changes):
        keys = yaml.safe_load((ROOT / f"trials/{name}.yml").read_text())
        (tmp_path / "mine.yml").write_text(yaml.safe_dump(keys | {"serve": keys["serve"] | dict(serve)} | changes))
        return trial.load(tmp_path / "mine.yml")

    return load


def served(loaded):
    return serving.describe(loaded, Fleet({}), smoke=False)


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("lab", ("8190b0576241", "0242d475c2b6", "f421b3ae2603")),
        ("qwen3.5-397b", ("2d11f18eedde", "51175efc8775", "8561a4321d22")),
    ],
)
def test_stores_and_servers_from_before_engines_are_still_recognised(load, name, keys):
    for loaded in (load(name), load(name, engine="vllm")):
        settings = served(loaded)["endpoint"]["settings"]
        assert (files.fingerprint(loaded.runtime.wanted()), contents.key(loaded.model), settings) == keys


@pytest.mark.parametrize(
    ("name", "held", "absent"),
    [
        (FALLBACK, {"sglang-kt": "0.7.2", "kt-kernel": "0.7.2", "ktransformers": "0.7.2"}, {"ray", "vllm"}),
        ("qwen3.5-397b-current", {"vllm": "0.35.0", "ray": "2.52.1"}, {"cupy-cuda12x"}),
    ],
)
def test_samples_are_locked_and_use_the_reference_trials_weights(name, held, absent):
    loaded = trial.load(trial.find(name))
    found = {each.name: each.version for each in lock.obtain(loaded.runtime, "x86_64").packages}
    assert held.items() <= found.items() and not absent & set(found)
    assert "/" not in loaded.runtime.lock.read_text()
    assert (loaded.patches, served(loaded)["environment"]) == ([], PATIENCE if loaded.runtime.vllm else {})
    assert contents.key(loaded.model) == contents.key(trial.load(trial.find("qwen3.5-397b")).model)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"engine": "sglang"}, "did you mean sglang-kt?"),
        ({"engine": "vllm"}, "engine vllm takes the releases python, vllm, not python, sglang_kt"),
        ({"runtime": {"python": "3.12.3"}}, "takes the releases python, sglang_kt, not python"),
        ({"runtime": {"python": "3.12.3", "ray": "2.52.1", "sglang-kt": "0.7.2"}}, "not python, ray, sglang_kt"),
        ({"runtime": {"python": "3.12.3", "sglang": "0.7.2"}}, "did you mean sglang_kt?"),
        ({"runtime": {"python": "3.12.3", "sglang-kt": 0.7}}, "runtime: sglang_kt: give the exact release"),
        ({"patches": ["offload-hybrid-kv"]}, "patches has no meaning"),
        ({"smoke": {"layer_split": [60]}}, "layer_split has no meaning"),
        ({"serve": {"cpu-offload-gb": "auto"}}, "cannot be auto"),
        ({"serve": {"mem-fraction-static": 90}}, "at most 1"),
        ({"serve": {"nnodes": 2}}, "head alone"),
        ({"serve": {"tp-size": 1}}, "tensor-parallel-size is given twice"),
        ({"serve": {"api-key": "k"}}, "process list"),
        ({"smoke": {"serve": {"admin-api-key": "k"}}}, "process list"),
        ({"serve": {"host": "0.0.0.0"}}, "api_key_file is required"),
        ({"serve": {"tokenizer-worker-num": 2}, "api_key_file": "key"}, "would not ask for the key"),
        ({"serve": {"skip-server-warmup": False}, "api_key_file": "key"}, "warm-up request has no key"),
    ],
)
def test_what_the_fallback_cannot_do_is_refused_by_name(load, changes, said):
    with refused("bad-trial", said):
        load(**changes)


def test_the_command_has_sglangs_spelling_and_never_a_key(load):
    words = served(load(serve={"enable-metrics": False}))["command"]
    assert words[:5] == ["python", "-m", "sglang.launch_server", "--model-path", layout.MODEL]
    assert words[words.index("--kt-weight-path") + 1] == "/run/sublet/model"
    assert not [each for each in words if "metrics" in each or "executor" in each]
    keyed = served(load(serve={"enable-metrics": False}, api_key_file="key"))["command"]
    assert (keyed[1], keyed[3:]) == ("-c", words[3:])


def test_the_fallback_has_no_ray_and_needs_no_fabric(load):
    host = {"env": {}, "cuda_home": "/cuda", "user": "u", "gpus": [0, 1], "store": "/s"}
    found = environment.of(Node("a", host, {"address": None, "user": None}), "/env", "", load().runtime.engine)
    assert not [name for name in found if name.startswith(("RAY_", "VLLM_"))]
    assert (found["GLOO_SOCKET_IFNAME"], found["CUDA_VISIBLE_DEVICES"]) == ("lo", "0,1")
    assert proofs.wanted(load(), Fleet({})) == {"fabric": None, "rehearsal": None}


def test_only_the_heads_gpus_count(load):
    nodes = fleet(node("a", [0, 1]), node("b", [0, 1]))
    assert [each.gpus(load()) for each in nodes] == [[0, 1], []]
    [finding] = nodes.shape_findings(load(serve={"tensor-parallel-size": 4}))
    assert "needs 4 GPUs; it runs on the head alone, which lends 2" in finding.message


def judged(loaded, weights=None, name="all"):
    host = {"is_head": True, "gpus": [0], "fabric_interface": "fab0", "env": {}, "reserve": 0}
    hardware = {
        "ram": 256 * GIB,
        "ram_of_others": 6 * GIB,
        "gpus": [{"index": 0, "total_mib": 51200, "unified": False}],
    }
    checked = {"a": {"networks": [], "clock_ahead": 0, "has_weights": True, "hardware": hardware}}
    read = {"a": {"summary": {"tensors": {name: {"bytes": weights}}}}} if weights else {}
    return preflight.of_fleet(fleet(Node("a", host, {"address": "a", "checkpoints": {}})), loaded, checked, read)


@pytest.mark.parametrize(("name", "route"), [("lab", "/invocations"), (FALLBACK, "/health_generate")])
def test_an_endpoint_beyond_loopback_is_a_warning_even_with_a_key(load, name, route):
    assert judged(load(name, api_key_file="key")) == ([], [])
    findings, [warning] = judged(load(name, {"host": "0.0.0.0"}, api_key_file="key"))
    assert (findings, warning.id, route in warning.message) == ([], "unguarded-routes", True)


def test_a_ray_with_no_token_is_a_warning(load):
    runtime = {"python": "3.12.3", "ray": "2.51.2", "vllm": "0.19.1"}
    [warning] = judged(load("lab", runtime=runtime))[1]
    assert (warning.id, "no token" in warning.message) == ("unguarded-routes", True)


@pytest.mark.parametrize(("gib", "found"), [(300, []), (301, [("ram-short", "")])])
def test_preflight_refuses_weights_that_the_head_cannot_hold(load, gib, found):
    assert where(judged(load(), gib * GIB)[0]) == found


@pytest.mark.parametrize(("gib", "found"), [(250, []), (251, [("ram-short", "")])])
def test_kt_kernel_needs_ram_for_every_expert_whatever_the_gpus_hold(load, gib, found):
    assert where(judged(load(), gib * GIB, "model.layers.0.mlp.experts.0.up_proj.weight")[0]) == found


def test_the_first_request_may_take_as_long_as_the_start_and_that_restarts_nothing(load):
    usual, short = (served(load("lab", start_timeout=each)) for each in ("1h", "2m"))
    assert PATIENCE.items() <= usual["environment"].items() and not PATIENCE.keys() & short["environment"].keys()
    assert usual["endpoint"]["fingerprint"] == short["endpoint"]["fingerprint"]
    assert "RAY_CGRAPH_get_timeout" not in served(load("lab", env={"RAY_CGRAPH_get_timeout": "5"}))["environment"]


@pytest.mark.parametrize(
    ("nodes", "change", "found"),
    [
        (3, {}, ["ray-ranks"]),
        (2, {}, []),
        (3, {"patches": ["ray-worker-ranks"]}, []),
        (3, {"runtime": {"python": "3.12.3", "ray": "2.52.1", "vllm": "0.21.0"}}, []),
        (3, {"runtime": {"python": "3.12.3", "vllm": "0.19.1"}}, []),
    ],
)
def test_three_gpu_nodes_need_the_patch_for_rays_ranks(load, nodes, change, found):
    loaded = load("lab", **change)
    assert [each.id for each in loaded.runtime.engine.hazards(loaded, nodes)] == found


def test_a_death_is_explained_in_sglangs_terms(load):
    log = ["[TP0] Scheduler hit an exception: Traceback", "RuntimeError: Not enough memory. Please try to increase"]
    finding = diagnosis.of_death(log, served(load())["endpoint"])
    assert (finding.id, "kt-num-gpu-experts" in finding.fix) == ("gpu-short", True)


def test_a_sweep_tries_every_variant_since_there_is_no_plan(load, tmp_path):
    (tmp_path / "sweep.yml").write_text("variants: {more: {serve: {kt-num-gpu-experts: 200}}}")
    record = Record(tmp_path / "sweep.yml", "mine", Planner(load(), {}, []), Fleet({}))
    assert [each["outcome"] for each in record.variants] == ["untried"] * 2
    assert "200" in served(trial.Trial.model_validate(record.trials["more"]))["command"]


def test_the_command_is_shown_and_the_plan_refused():
    assert invoke_json("trial.command", *EXAMPLE, FALLBACK)["command"][2] == "sglang.launch_server"
    assert "runbooks/fallback.md" in invoke("trial.plan", *EXAMPLE, FALLBACK, expect=2).stderr


def test_every_key_of_a_trial_is_described():
    schema = trial.Trial.model_json_schema()
    keys = {
        name: key for each in (schema, *schema["$defs"].values()) for name, key in each.get("properties", {}).items()
    }
    assert "sglang_kt" in keys
    assert [name for name, key in keys.items() if not key.get("description")] == []
