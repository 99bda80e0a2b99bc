"""trial.init, on sources written for these tests in the manner of the public ones."""

import shlex
from dataclasses import dataclass

import pytest
import yaml
from cli import invoke, invoke_json
from stand_ins import refused

from sublet import trial
from sublet.engines import serve_flags
from sublet.recipes import writing
from sublet.runtime import lock

SPARKRUN = """\
recipe_version: "2"
model: org/big
model_revision: 1234567
runtime: vllm
container: ghcr.io/org/vllm-nightly:latest
mods: [mods/fix-parser]
pre_exec: ["touch /tmp/ran"]
defaults: {host: 0.0.0.0, tensor_parallel: 2, n: 3, served_model_name: big, draft: {method: mtp}}
env: {VLLM_FAST: 01, HF_HOME: /cache}
overrides: [{when: {nodes: 1}, defaults: {max_num_seqs: 1}}]
command: |
  vllm serve {model} --host {host} -tp {tensor_parallel} \\\x20
    --speculative-config '{draft}' --distributed-executor-backend ray \\
    --hf-overrides '{"a":{"n":{n}}}' --reasoning-parser-plugin parser.py --max-num-seqs {unset}
"""
RECIPE = """\
model:
  model_id: org/big
  min_vllm_version: 0.10
  base_args: [--trust-remote-code, --max-model-len, 8192, "--kv-cache-dtype auto"]
  base_env: {VLLM_USE_DEEP_GEMM: "0"}
dependencies: [{command: uv pip install kernels}]
features:
  tools: {args: [--enable-auto-tool-choice, --tool-call-parser, hermes]}
  spec_decoding:
    modes: {mtp: {args: [--speculative-config, '{"method":"mtp"}']}}
opt_in_features: [spec_decoding]
variants:
  default: {precision: bf16}
  fp4: {model_id: org/big-fp4, extra_args: [--kv-cache-dtype, fp8], default_modes: {spec_decoding: mtp}}
hardware_overrides: {amd: {extra_args: [--block-size, 1]}}
strategy_overrides: {single_node_tp: {tp: 2}}
"""


@dataclass
class Made:
    trial: trial.Trial
    dropped: str
    text: str

    @property
    def flags(self):
        return shlex.join(serve_flags.arguments(self.trial.serve))


@pytest.fixture
def init(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def init(source, file=None, **options):
        if file:
            (tmp_path / file).parent.mkdir(exist_ok=True)
            (tmp_path / file).write_bytes(source if isinstance(source, bytes) else source.encode())
        (out := tmp_path / "trials/new.yml").unlink(missing_ok=True)
        dropped = writing.create(file or source, out, **options)
        return Made(trial.load(out), "\n".join(dropped), out.read_text())

    return init


@pytest.mark.parametrize(
    "source", ["org/big", " org/big\n", "https://huggingface.co/org/big/tree/main", "vllm serve org/big"]
)
def test_a_hub_id_gets_the_shipped_runtime(init, source):
    made = init(source)
    assert (made.trial.model.source, made.flags, made.dropped) == ("org/big", "", "")
    assert made.trial.runtime.wanted() == lock.default().wanted


@pytest.mark.parametrize(
    "line",
    [
        "vllm serve org/big -tp 2 --enforce-eager",
        "$ vllm serve org/big \\  \r\n  --tensor_parallel_size=2 \\ # two GPUs\r\n  --enforce-eager > log 2>&1 &",
        "```bash\nvllm serve org/big\n  -tp\N{NO-BREAK SPACE}2\n  # and\n  \N{EM DASH}enforce-eager\n```",
        "python3 -m vllm.entrypoints.openai.api_server -tp 2 --model org/big --enforce-eager",
        "uv run vllm serve -tp 2 --enforce-eager org/big",
        'M=org/big; sudo /opt/env/bin/vllm serve "$M" -tp ${TP:-2} `# why` --enforce-eager',
        "bash -c 'vllm serve org/big -tp 2 --enforce-eager'",
    ],
)
def test_a_line_as_people_paste_it_reads_like_a_clean_one(init, line):
    made = init(line)
    assert (made.trial.model.source, made.flags) == ("org/big", "--tensor-parallel-size 2 --enforce-eager")
    assert made.dropped == ""


def test_values_keep_their_meaning(init):
    made = init("""vllm serve a/b --served-model-name 1.10 no --max-model-len -1 --no-async-scheduling -O3
        -cc.fuse=true -cc.ops+ a -cc.ops+ b --limit-mm-per-prompt {"image": 0} --revision 0123""")
    assert made.flags == (
        "--served-model-name 1.10 no --max-model-len -1 --no-async-scheduling --optimization-level 3 "
        """--compilation-config.fuse true --compilation-config.ops+ a,b --limit-mm-per-prompt '{"image": 0}'"""
    )
    assert made.trial.model.revision == "0123"


def test_what_cannot_be_carried_is_explained_and_no_secret_is_repeated(init):
    made = init("""export HF_TOKEN=hf_hush VLLM_FAST=1
        hf auth login --token hf_hush
        CUDA_VISIBLE_DEVICES=0,1 vllm serve a/b --api-key sk-hush --host 0.0.0.0 --nnodes 2 -tp $GPUS --port 8001""")
    assert (made.flags, made.trial.env) == ("--port 8001", {"VLLM_FAST": "1"})
    for each in ("HF_TOKEN", "hf auth", "CUDA_VISIBLE_DEVICES", "--api-key", "--host 0.0.0.0", "--nnodes", "-tp $GPUS"):
        assert each in made.dropped
        assert each in made.text
    assert "hush" not in made.dropped + made.text


def test_a_docker_line_gives_its_image_its_variables_and_the_files_behind_its_mounts(init, tmp_path):
    (tmp_path / "tools.jinja").write_text("{{ messages }}")
    made = init("""docker run -d --gpus all -p8000:8000 -v /data/models:/models -v "$PWD":/work --ipc=host -e A=1
        --env "HF_TOKEN=$HF_TOKEN" vllm/vllm-openai:v0.36.0 --model /models/big --chat-template /work/tools.jinja""")
    assert (made.trial.runtime.image, made.trial.model.source) == ("vllm/vllm-openai:v0.36.0", "/data/models/big")
    assert (made.trial.env, made.trial.serve) == ({"A": "1"}, {"chat-template": str(tmp_path / "tools.jinja")})
    assert "-p 8000:8000" in made.dropped


def test_a_config_lies_under_the_lines_flags_and_a_compose_file_is_its_docker_line(init):
    config = "model: org/big\nmax_model_len: 4096\nport: 8001\n".replace("\n", "\r\n").encode("utf-8-sig")
    assert init(config, "config.yaml").flags == "--max-model-len 4096 --port 8001"
    assert init("vllm serve --config config.yaml --port 8002").flags == "--max-model-len 4096 --port 8002"
    services = {
        "ui": {"image": "org/ui"},
        "llm": {"image": "vllm/vllm-openai", "command": "org/big -tp 2", "environment": ["A=1"]},
    }
    made = init(yaml.safe_dump({"services": services}), "compose.yml")
    assert (made.trial.runtime.image, made.flags, made.trial.env) == (
        "vllm/vllm-openai",
        "--tensor-parallel-size 2",
        {"A": "1"},
    )


def test_a_sparkrun_recipe(init):
    made = init(SPARKRUN, "recipe.yaml")
    assert (made.trial.model.revision, made.trial.runtime.image) == ("1234567", "ghcr.io/org/vllm-nightly:latest")
    assert made.trial.env == {"VLLM_FAST": "01"}
    assert made.trial.serve == {
        "tensor-parallel-size": 2,
        "speculative-config": {"method": "mtp"},
        "hf-overrides": {"a": {"n": 3}},
        "served-model-name": "big",
    }
    left = (
        "mods/fix-parser",
        "touch /tmp/ran",
        "HF_HOME",
        "max_num_seqs",
        "--host",
        "-backend ray",
        "parser.py",
        "{unset}",
    )
    assert [each for each in left if each not in made.dropped] == []


def test_sparkruns_first_version_its_includes_its_recipes_with_no_command_and_its_other_engines(init):
    first = init(
        """{model: a/b, container: node, defaults: {n: 2}, command: 'vllm serve /m -sc ''{{"a":{{"n":{n}}}}}'''}""",
        "one.yaml",
    )
    assert (first.trial.serve, first.trial.runtime.image) == ({"speculative-config": {"a": {"n": 2}}}, None)
    assert (first.trial.model.source, "the container node" in first.dropped) == ("a/b", True)
    init("{model: a/b, runtime: vllm, defaults: {tensor_parallel: 2, enforce_eager: true, port: 1}}", "base.yaml")
    assert init("{include: base, defaults: {port: null, dtype: half}}", "more.yaml").flags == (
        "--tensor-parallel-size 2 --enforce-eager --dtype half"
    )
    other = init(
        "{model: a/b, runtime: sglang, defaults: {tensor_parallel: 2}, command: sglang serve --mem-fraction 1}",
        "s.yaml",
    )
    assert (other.flags, "--mem-fraction" in other.dropped) == ("--tensor-parallel-size 2", True)


def test_a_vllm_recipe_and_its_variant(init):
    made = init(RECIPE, "recipe.yaml")
    assert made.flags == (
        "--trust-remote-code --max-model-len 8192 --kv-cache-dtype auto --tensor-parallel-size 2 "
        "--enable-auto-tool-choice --tool-call-parser hermes"
    )
    assert made.trial.env == {"VLLM_USE_DEEP_GEMM": "0"}
    assert all(
        each in made.dropped for each in ("--speculative-config", "--variant fp4", "--block-size", "pip install")
    )
    other = init(RECIPE.replace("0.10", "9.0.0"), "recipe.yaml", variant="fp4")
    assert (other.trial.model.source, other.trial.serve["kv-cache-dtype"]) == ("org/big-fp4", "fp8")
    assert (other.trial.serve["speculative-config"], "vLLM 9.0.0" in other.dropped) == ({"method": "mtp"}, True)


def test_a_recipes_text_stays_text_and_names_no_file_outside_its_folder(init, tmp_path):
    (tmp_path / "secret").write_text("hush")
    (tmp_path / "recipes").mkdir()
    (tmp_path / "recipes/link.py").symlink_to("../secret")
    (tmp_path / "recipes/own.json").write_text("{}")
    named = ["--chat-template", "../secret", "--tool-parser-plugin", "link.py", "--tokenizer", str(tmp_path)]
    named += [
        "--log-config-file",
        "own.json",
        "--served-model-name",
        "$(touch ran) {{ 7 * 7 }}",
        "--host",
        "x\nlease: none",
    ]
    made = init(yaml.safe_dump({"model": {"model_id": "a/b", "base_args": named}}), "recipes/r.yaml")
    assert made.trial.serve == {"log-config-file": str(tmp_path / "recipes/own.json"), "served-model-name": named[9]}
    assert (made.dropped.count("outside the recipe's folder"), made.trial.lease) == (3, "2h")
    assert "$(touch ran)" in init("vllm serve a/b --dtype $(touch ran)").dropped
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("source", "file", "cause"),
    [
        ("recipe.yaml", None, "There is no file"),
        ("ollama run big", None, "no vllm serve command"),
        ("vllm serve --port 1", None, "names no model"),
        ("vllm serve $MODEL", None, "only a shell could say"),
        ("vllm serve a/b --x 'open", None, "never closed"),
        ("docker run Vllm/Open --model a/b", None, "not an image's name"),
        ("model: [", "r.yaml", "line 2"),
        ("- a", "r.yaml", "holds no keys"),
        ("{model: ../../etc, runtime: vllm}", "r.yaml", "not a hub id"),
        ("{model: a/b, defaults: [1]}", "r.yaml", "defaults must be a mapping"),
        ("{include: ../r}", "r.yaml", "no file beside it"),
        ("{include: r}", "r.yaml", "leads back to it"),
        ("model: {source: a/b}", "r.yaml", "a trial already"),
        (
            yaml.safe_dump(
                {"model": "a/b", "command": "{k0}", "defaults": {f"k{n}": f"{{k{n + 1}}}" * 50 for n in range(8)}}
            ),
            "r.yaml",
            "expand past the limit",
        ),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_broken_source_is_refused_and_nothing_is_written(init, tmp_path, source, file, cause):
    with refused("bad-argument", cause):
        init(source, file)
    assert not (tmp_path / "trials").exists()


def test_the_task_never_replaces_a_file_and_can_take_another_trials_runtime(tmp_path):
    asked = ("trial.init", "--from", "vllm serve a/b --host ::", "--out", tmp_path / "new.yml")
    made = invoke_json(*asked, "--runtime", "lab-no-ray")
    assert (made["file"], [each.partition(": ")[0] for each in made["dropped"]]) == (str(asked[-1]), ["--host ::"])
    assert "exists already" in invoke(*asked, expect=2).stderr
    assert trial.load(asked[-1]).runtime == trial.load(trial.find("lab-no-ray")).runtime
