"""llama.cpp's flags, runtime, log and plan. tests/lab/engines/test_llama_cpp.py runs it."""

import sys

import ggufs
import launched
import pytest
import yaml
from cli import invoke, invoke_json
from stand_ins import refused

from sublet import trial as trials
from sublet.checkpoint import contents
from sublet.engines.llama_cpp import ENGINE
from sublet.launch import launches
from sublet.plan import report
from sublet.plan.gguf import text
from sublet.plan.machines import Gpu, Machine
from sublet.plan.planner import Planner
from sublet.plan.settings import GIB
from sublet.runtime import lock, suitability
from sublet_node import system
from sublet_node.serving import diagnosis, probe

EXAMPLE = ("--inventory", "inventory/example", "--trial")


@pytest.fixture
def write(tmp_path):
    def written(serve=None, **keys):
        usual = {"engine": "llama-cpp", "model": {"source": "./tiny.gguf"}, "runtime": {"llama_cpp": 9222}}
        (path := tmp_path / "mine.yml").write_text(
            yaml.safe_dump(usual | {"serve": serve or {}} | keys, sort_keys=False)
        )
        return path

    return written


def test_flags_are_written_as_its_parser_takes_them(write):
    flags = {"ngl": 30, "fa": True, "mmap": False, "mlock": False, "ts": [3, 1], "seed": -1, "metrics": None}
    flags |= {"chat-template-kwargs": {"a": False}, "served-model-name": "m"}
    command = ENGINE.command(trials.load(write(flags)).flags(), False)
    assert " ".join(command) == (
        "llama-server --alias m --host 127.0.0.1 --port 8000 --n-gpu-layers 30 --flash-attn on --no-mmap "
        '--tensor-split 3,1 --seed -1 --chat-template-kwargs {"a": false}'
    )


def test_it_is_given_the_first_file_of_what_was_staged_and_runs_on_the_head_alone(write):
    trial = trials.load(path := write(model={"source": "org/repo:Q4_0"}))
    fleet = launched.prepared(path)
    staged = ["Q4_0/m-Q4_0-00001-of-00002.gguf", "Q4_0/m-Q4_0-00002-of-00002.gguf"]
    fleet.head.facts["checkpoints"][contents.key(trial.model)]["files"] = [{"name": each} for each in staged]
    launch = launches.of(trial, fleet)
    assert launch.processes[0].argv[2].endswith(f"/model/{staged[0]}")
    assert [name for name, each in launch.placements.items() if each.residents_in_the_way] == ["node-a"]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"serve": {"rpc": "b:50052"}}, "rpc is not supported: it has no authentication"),
        ({"serve": {"n-cpu-moe": "all"}}, "n-cpu-moe must be auto, or a number"),
        ({"serve": {"cpu-offload-gb": "auto"}}, "cpu-offload-gb cannot be auto"),
        ({"runtime": {"llama_cpp": "latest"}}, 'llama_cpp: give the exact release, like "9222"'),
        ({"runtime": {"llama_cpp": "9222", "ray": "2.52.1"}}, "takes the releases python, llama_cpp"),
        ({"engine": "vllm", "runtime": {"python": "3.12.3", "vllm": "0.19.1"}}, "set engine: llama-cpp"),
    ],
)
def test_a_trial_that_cannot_work_is_refused(write, keys, said):
    with refused("bad-trial", said):
        trials.load(write(**keys))


def test_an_image_is_that_engines_and_a_release_may_have_its_b(write):
    assert trials.load(write(runtime={"image": "org/llama:server"})).as_run().runtime.engine is ENGINE
    assert trials.load(write(runtime={"llama-cpp": "b9222"})).runtime.release == "9222"


def test_a_cpu_build_is_a_warning_unless_it_was_asked_for():
    asked = lock.obtain(trials.load(trials.find("lab-gguf")).runtime, "x86_64")
    assert not list(suitability.findings(asked, True, "2.36"))
    [warning] = suitability.findings(asked.model_copy(update={"wanted": {}}), True, "2.36")
    assert (warning.id, warning.stops) == ("slow-build", False)


def test_its_own_parser_judges_the_flags_with_no_python(tmp_path, monkeypatch):
    monkeypatch.setattr(system, "as_user", lambda _: dict.fromkeys(("user", "group")))
    monkeypatch.setattr(probe.os, "chown", lambda *_: None)
    monkeypatch.setattr(system, "SEARCH_PATH", "/usr/bin:/bin")
    (program := tmp_path / "prefix/bin/llama-server").parent.mkdir(parents=True)
    place = probe.Place("sublet", str(tmp_path / "prefix"))
    with pytest.raises(OSError, match="There is no llama-server"):
        probe.run(ENGINE.flag_check, [], place)
    program.write_text(
        f"#!{sys.executable}\nimport sys\nsys.exit(f'error: {{sys.argv[2]}}' if '--bad' in sys.argv else 0)"
    )
    program.chmod(0o755)
    odd = f'"a\\b" $(touch {tmp_path}/ran) \''
    found = probe.run(ENGINE.flag_check, [["llama-server", "--good", odd], ["llama-server", "--bad", odd]], place)
    assert found == {"errors": [f"error: {odd}"]} and not (tmp_path / "ran").exists()


OUT_OF_MEMORY = [
    "ggml_backend_cuda_buffer_type_alloc_buffer: allocating 9000.00 MiB on device 0: cudaMalloc failed: out of memory",
    "llama_model_load: error loading model: unable to allocate CUDA0 buffer",
    "main: exiting due to model loading error",
]


def test_its_log_is_diagnosed(tmp_path):
    (log := tmp_path / "log").write_text("\n".join(OUT_OF_MEMORY))
    [finding] = invoke_json("trial.diagnose", "--log", log, expect=1)["findings"]
    assert (finding["id"], "n-cpu-moe" in finding["fix"]) == ("gpu-short", True)
    assert diagnosis.of_log(["main: server is listening on http://127.0.0.1:8000"], ENGINE.log_guide()) is None


def big(layers=60, recurrent=False):
    """3.5 GiB of experts in each layer, of which a token uses a fiftieth."""
    sizes = {"block_count": layers, "embedding_length": 4096, "context_length": 8192, "attention.head_count": 32}
    sizes |= {"attention.head_count_kv": 2, "expert_count": 500, "expert_used_count": 10}
    sizes |= {"ssm.inner_size": 8192, "ssm.state_size": 128, "ssm.conv_kernel": 4, "ssm.group_count": 16}
    tensors = {"token_embd.weight": GIB, "output.weight": GIB}
    for layer in range(layers):
        mixer = "ssm_out" if recurrent and layer % 4 != 3 else "attn_k"
        tensors |= {f"blk.{layer}.ffn_up_exps.weight": 7 * GIB // 2, f"blk.{layer}.{mixer}.weight": GIB // 10}
    metadata = {"general.architecture": "x", **{f"x.{key}": value for key, value in sizes.items()}}
    return {"gguf": metadata, "tensors": {name: {"bytes": size} for name, size in tensors.items()}}


@pytest.fixture
def plan(write):
    def planned(summary=None, cards=1, ram=512, **serve):
        head = Machine("a", tuple(Gpu("a", index, 95 * GIB) for index in range(cards)), ram * GIB, is_head=True)
        return report.of(Planner(trials.load(write(serve)), summary or big(), [head]))

    return planned


def test_auto_keeps_the_fewest_layers_in_ram_that_leave_room(plan):
    run = plan(n_cpu_moe="auto", c=16384)["serve"]
    assert (run["n_cpu_moe"], run["least_n_cpu_moe"], run["verdict"]) == (37, 36, "fits")
    assert run["nodes"]["a"]["offloaded"] == 37 * 7 * GIB // 2
    assert run["from_ram"]["bytes_per_token"] == pytest.approx(37 * 3.5 * GIB / 50)
    assert [plan(n_cpu_moe=count, c=16384)["verdict"] for count in (35, 36)] == ["does not fit", "may not fit"]
    assert plan(cpu_moe=True)["serve"]["n_cpu_moe"] == 60


def test_what_does_not_fit_is_named_with_its_fix(plan):
    [gpu], [ram] = plan()["findings"], plan(ram=128, n_cpu_moe="auto")["findings"]
    assert [(each["id"], each["node"]) for each in (gpu, ram)] == [("gpu-short", "a"), ("ram-short", "a")]
    assert gpu["fix"] == "Set n-cpu-moe to auto."
    shown = text.lines(plan(n_cpu_moe="auto"))
    assert shown[0] == "It fits." and max(map(len, shown)) <= 100 and "12 channels" in " ".join(shown)


def test_layers_are_shared_among_gpus_and_the_cache_follows_their_kind(plan):
    def stages(key, *args, **flags):
        return [each[key] for each in plan(*args, **flags)["serve"]["stages"]]

    assert stages("layers", cards=2) == [31, 29] and stages("layers", cards=2, ts="3,1") == [46, 14]
    assert stages("layers", cards=2, sm="none") == [60] and stages("layers", ngl=11) == [10]
    assert stages("cache") == [60 * 8192 * 2 * 256 * 2]
    assert stages("cache", c=4096, ctk="q8_0", ctv="q8_0") == [60 * 4096 * 2 * 256 * 34 // 32]
    state = 4 * (3 * (8192 + 2 * 16 * 128) + 128 * 8192)
    assert stages("cache", big(recurrent=True), np=2) == [15 * 8192 * 2 * 256 * 2 + 45 * 2 * state]


def test_the_command_plans_a_real_file_and_refuses_other_weights(write, tmp_path):
    ggufs.write(tmp_path / "tiny.gguf")
    assert invoke("trial.plan", *EXAMPLE, write({"ncmoe": "auto"})).stdout.startswith("It fits.")
    assert "--n-cpu-moe 0" in invoke("trial.command", *EXAMPLE, tmp_path / "mine.yml").stdout
    with refused("bad-trial", "serves GGUF"):
        Planner(trials.load(write()), {"tensors": {}}, []).decide(False)
