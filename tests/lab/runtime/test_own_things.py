"""Real vLLM with a wheel file, a diff, a chat template and a tokenizer from the hub."""

import json
from pathlib import Path

import own_diff
import pytest
import yaml
from cli import lab_trial
from lab_nodes import RESIDENTS, running_residents
from wheels import wheel

pytestmark = [pytest.mark.lab, pytest.mark.full, pytest.mark.on("node-a")]
INSTALLED = f"/opt/vllm/lib/python3.12/site-packages/{own_diff.FILE}"
PLUGIN = {
    "greeting/__init__.py": "import os\ndef greet():\n    print('greeting:', os.environ['GREETING'], flush=True)\n",
    "INFO/entry_points.txt": "[vllm.general_plugins]\ngreeting = greeting:greet\n",
}
# The model's own tokenizer ends a text with <|im_end|>. This one, of its base model, has the same words.
TOKENIZER, ITS_END = "HuggingFaceTB/SmolLM2-135M", "<|endoftext|>"


def asked(head, route, **body):
    curl = "curl --silent --header Content-Type:application/json --data %s http://127.0.0.1:8000/%s"
    return json.loads(head.check_output(curl, json.dumps(body), route))


def test_each_takes_effect_and_a_dropped_diff_is_reverted(rig, tmp_path, node_a):
    lent = rig(["node-a"], real=True, sample="lab-no-ray")
    one_stage = {"pipeline-parallel-size": 1}

    wrong = Path(own_diff.write(tmp_path, "wrong"))
    wrong.write_text(wrong.read_text().replace(" try:", " while True:"))
    refused = lab_trial(tmp_path, "wrong", "lab-no-ray", serve=one_stage, patches=["offload-hybrid-kv", wrong.name])
    assert f"hunk 1 of {own_diff.FILE}" in lent.invoke("trial.prepare", "--trial", refused, expect=1).stderr
    assert running_residents(node_a) == RESIDENTS["node-a"]

    patches = ["offload-hybrid-kv", own_diff.write(tmp_path, "first")]
    lent.trial = lab_trial(tmp_path, "first", "lab-no-ray", serve=one_stage, patches=patches)
    lent.play("runtime", "lease", "patch")
    assert "+first" in node_a.file(INSTALLED).content_string

    (tmp_path / "tools.jinja").write_text("{{ messages[0].content | upper }}{{ eos_token }}")
    runtime = yaml.safe_load(lent.trial.read_text())["runtime"] | {"lock": None}
    lent.trial = lab_trial(
        tmp_path,
        "second",
        "lab-no-ray",
        runtime=runtime | {"packages": [f"./{wheel(tmp_path, 'greeting', '1.0', PLUGIN).name}"]},
        env={"GREETING": "$(id) {{ 1 }}"},
        patches=["offload-hybrid-kv", own_diff.write(tmp_path, "second")],
        serve={**one_stage, "chat-template": "./tools.jinja", "tokenizer": TOKENIZER},
    )
    assert lent.bringup()["answer"].startswith(" Paris.")
    assert "+first" not in node_a.file(INSTALLED).content_string
    assert "0.19.1+second" in own_diff.seen_on(node_a)
    assert "greeting: $(id) {{ 1 }}" in lent.invoke("trial.logs", "--lines", 2000).stdout
    tokens = asked(node_a, "tokenize", messages=[{"role": "user", "content": "hello"}])["tokens"]
    assert asked(node_a, "detokenize", tokens=tokens)["prompt"] == f"HELLO{ITS_END}"
    assert "in use by loan" in lent.invoke("checkpoint.delete", "--name", TOKENIZER, "--yes", expect=1).stderr
    lent.invoke("trial.teardown")
    lent.assert_as_found()
    lent.invoke("checkpoint.delete", "--name", TOKENIZER, "--yes")
