"""A trial's variables, its dotted and short flags, and the files and models that its flags name."""

import json
import shlex

import launched
import pytest
from shards import sharded
from stand_ins import refused

from sublet import trial
from sublet.checkpoint import contents
from sublet.engines import serve_flags
from sublet.launch import companions
from sublet_node import layout
from sublet_node.serving import patching

BASE = 'model: {source: org/big}\nruntime: {python: "3.12.3", vllm: "0.36.0"}\n'


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "mine.yml").write_text(BASE + text)
        return tmp_path / "mine.yml"

    return write


def given(path, name="node-a"):
    return launched.given(path, launched.prepared(path), name)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("attention-config.use_fp4: true, a.b: false", "--attention-config.use_fp4 true --a.b false"),
        (
            "cc.sizes: [1, 2], cc.none: [], cc.ops+: [a, b]",
            "--compilation-config.sizes '[1, 2]' --compilation-config.none [] --compilation-config.ops+ a,b",
        ),
        (
            "dp: 4, ep: true, q: awq, O3: true",
            "--data-parallel-size 4 --enable-expert-parallel --quantization awq --optimization-level 3",
        ),
        ("tensor-parallel: 2, ep: 4", "--tensor-parallel-size 2 --ep 4"),
        ("max-model-len: -1, a: -1.5, z: --help", "--max-model-len -1 --a=-1.5 --z=--help"),
    ],
)
def test_dotted_and_short_flags_mean_what_they_do_to_vllm(write, flags, words):
    assert serve_flags.arguments(trial.load(write(f"serve: {{{flags}}}")).serve) == shlex.split(words)


def test_short_sizes_count_as_gpus(write):
    assert serve_flags.gpus_needed(trial.load(write("serve: {dp: 4, pcp: 2}")).flags()) == 8


def test_variables_stay_text_and_win_over_the_nodes(write):
    fleet = launched.prepared(path := write("env: {A: 010, B: true, C: 1.10, D: '$(id) {{ 1 }}', NCCL_DEBUG: INFO}"))
    fleet.head_node.host["env"] = {"NCCL_DEBUG": "WARN", "OWN": "kept"}
    script = launched.scripts(launched.given(path, fleet, "node-a"), fleet.head_node)["env.sh"]
    assert {"A=010", "B=true", "C=1.10", "D=$(id) {{ 1 }}", "NCCL_DEBUG=INFO", "OWN=kept"} <= {
        *shlex.split(script, True)
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("env: {HF_TOKEN: x}", "is a secret"),
        ("env: {CUDA_VISIBLE_DEVICES: 0}", "sublet_gpus"),
        ("env: {'A B': 1}", "not a variable's name"),
        ("env: {A: [1]}", "needs one value"),
        ("serve: {chat-template: ./tools.jinja}", "there is no file"),
        ("serve: {reasoning-parser-plugin: mine.py}", "there is no file"),
        ("serve: {lora-modules: [sql=./sql]}", "there is no folder"),
    ],
)
def test_a_bad_variable_or_a_missing_file_is_refused(write, text, cause):
    with refused("bad-trial", cause):
        trial.load(write(text))


def test_files_and_models_get_the_nodes_paths(write, tmp_path):
    (tmp_path / "tools.jinja").write_text("{{ messages }}")
    (tmp_path / "sql").mkdir()
    loaded = given(
        write("""serve:
          chat-template: tools.jinja
          tokenizer: org/words
          tokenizer-revision: v2
          speculative-config: '{"method": "eagle3", "model": "org/eagle3-draft"}'
          lora-modules: [sql=./sql, {name: chat, path: org/chat}]
        """)
    )
    command, links = loaded["serve"]["command"], list(loaded["serve"]["links"])
    staged = [(each["model"]["source"], each["model"]["revision"], each["holds"]) for each in loaded["companions"]]
    assert staged == [
        ("org/words", "v2", "settings"),
        ("org/eagle3-draft", "main", "checkpoint"),
        (str(tmp_path / "sql"), "main", "adapter"),
        ("org/chat", "main", "adapter"),
    ]
    assert loaded["serve"]["files"] == {command[command.index("--chat-template") + 1]: str(tmp_path / "tools.jinja")}
    in_json = [{"method": "eagle3", "model": links[1]}, {"name": "chat", "path": links[3]}]
    assert {links[0], f"sql={links[2]}", *map(json.dumps, in_json)} <= set(command)
    assert links[1].startswith(f"{layout.COMPANIONS}/eagle3-draft")


@pytest.mark.parametrize(
    "flag",
    [
        "chat-template: '{{ messages }} a/b'",
        "chat-template: /only/on/the/nodes.jinja",
        "generation-config: vllm",
        "speculative-config: {model: ngram}",
    ],
)
def test_what_names_nothing_of_the_controllers_stays_as_it_is(write, flag):
    loaded = trial.load(write(f"serve: {{{flag}}}"))
    assert companions.of_run(loaded) == companions.Shipment(loaded.flags())


def test_the_model_itself_is_not_staged_twice(write):
    shipment = companions.of_run(trial.load(write("serve: {speculative-config.model: org/big}")))
    assert (shipment.flags["speculative-config.model"], shipment.companions) == (layout.MODEL, {})


def test_a_changed_template_or_variable_makes_the_server_stale(write, tmp_path):
    seen = set()
    for template, value in (("one", 1), ("two", 1), ("two", 2)):
        (tmp_path / "t.jinja").write_text(template)
        seen.add(
            given(write(f"env: {{A: {value}}}\nserve: {{chat-template: ./t.jinja}}"))["serve"]["endpoint"][
                "fingerprint"
            ]
        )
    assert len(seen) == 3


def test_a_tokenizer_is_staged_without_its_weights_and_a_lora_must_be_one(write, tmp_path):
    (tmp_path / "other").mkdir()
    for name, content in sharded().items():
        (tmp_path / "other" / name).write_bytes(content)
    words, lora = companions.of_trial(trial.load(write("serve: {tokenizer: ./other, lora-modules: a=./other}")))
    assert [each["name"] for each in contents.manifest(words.model, None, print, holds=words.holds)["files"]] == [
        "config.json"
    ]
    with refused("checkpoint-source", "this is not a LoRA"):
        contents.manifest(lora.model, None, print, holds=lora.holds)


def test_a_server_is_not_started_with_other_diffs_than_its_trials(write, tmp_path):
    (tmp_path / "fix.patch").write_text("--- a/vllm/a.py\n+++ b/vllm/a.py\n@@ -1 +1 @@\n-a\n+b\n")
    fleet = launched.prepared(path := write("patches: [fix.patch]"))
    fleet.head_node.facts["diffs"] = [patching.mark_of(given(path)["diffs"], "/store/environment")]
    assert launched.given(path, fleet, "node-a", ["patch"])["unverified"] == ""
    with refused("step-missing", "trial.patch has not run on node-a with this trial's diffs"):
        launched.given(write("patches: []"), fleet, "node-a", ["patch"])
