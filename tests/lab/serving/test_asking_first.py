"""What the real vLLM would refuse only as it starts is refused with every resident up."""

import json

import pytest
from cli import ids, lab_trial
from lab_nodes import RESIDENTS

pytestmark = [pytest.mark.lab, pytest.mark.on("node-a")]


def refusals(lent, **serve):
    """The residents are the same processes afterwards, and no loan was opened."""
    [node] = lent.nodes
    look = f"systemctl show -p InvocationID -p ActiveState {' '.join(RESIDENTS['node-a'])}; ls /var/lib/sublet/ledger"
    before = node.run(look).stdout
    lent.trial = lab_trial(lent.folder, serve={"pipeline-parallel-size": 2, **serve})
    result = lent.bringup(expect=1)
    assert set(ids(result)) == {("node-a", "engine-refused")}
    assert "ActiveState=active" in before
    assert node.run(look).stdout == before
    lent.assert_as_found()
    return [f"{each['message']} {each['fix']}" for each in result["findings"]]


def test_an_unknown_tool_parser_and_a_context_that_is_too_long(rig):
    flags = {"tool-call-parser": "glm99", "enable-auto-tool-choice": True, "max-model-len": 100_000}
    parser, context = refusals(rig(["node-a"], real=True), **flags)
    assert "tool-call-parser: glm99 not found. Available parsers: " in parser
    assert "max_model_len (100000) is greater than the derived max_model_len" in context
    assert context.endswith("Lower max-model-len under serve to the model's own limit.")


def test_a_missing_lora(rig):
    [said] = refusals(rig(["node-a"]), **{"enable-lora": True, "lora-modules": ["mine=/data/no-such-adapter"]})
    assert said.startswith("lora-modules names /data/no-such-adapter")


@pytest.mark.full
def test_a_broken_template_and_a_lora_of_too_high_a_rank(rig, node_a, tmp_path):
    (tmp_path / "tools.jinja").write_text("{% for each in messages %}\n{{ each.content }\n{% endfor %}")
    adapter = json.dumps({"r": 64, "lora_alpha": 16, "target_modules": ["q_proj"]})
    node_a.check_output("mkdir /data/adapter && echo %s > /data/adapter/adapter_config.json", adapter)
    try:
        flags = {"chat-template": "./tools.jinja", "enable-lora": True, "lora-modules": ["mine=/data/adapter"]}
        template, rank = refusals(rig(["node-a"], real=True), **flags)
    finally:
        node_a.check_output("rm -r /data/adapter")
    assert "chat-template: line 2: unexpected '}'" in template
    assert "the LoRA mine: ValueError: LoRA rank 64 is greater than max_lora_rank 16" in rank
