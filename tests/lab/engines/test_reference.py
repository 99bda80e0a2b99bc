"""The reference trial's command line, read by the real vLLM parser on node-a."""

import json

import pytest
from cli import ids, invoke_json

from sublet.engines.vllm import running

pytestmark = pytest.mark.lab


@pytest.mark.on("node-a")
def test_vllms_own_parser_accepts_the_reference_command_line(node_a):
    example = ("trial.command", "--inventory", "inventory/example", "--trial", "qwen3.5-397b")
    commands = [invoke_json(*example)["command"], invoke_json(*example, "--smoke")["command"]]
    misspelt = [*commands[0], "--cpu-ofload-gb", "1"]
    python = "cd /tmp && runuser -u nobody -- env HOME=/tmp PYTHONPATH=/opt/lab/kernels /opt/vllm/bin/python -B"
    said = node_a.check_output(f"{python} -c %s %s", running.FLAG_CHECK, json.dumps([*commands, misspelt]))
    assert json.loads(said.splitlines()[-1])["errors"] == ["unrecognized arguments: --cpu-ofload-gb 1"]


@pytest.mark.on("node-a")
def test_a_misspelt_flag_is_bad_input_before_any_loan(rig):
    lent = rig(["node-a"], real=True)
    refused = lent.json("trial.runtime", "--trial", lent.write_trial(**{"max-num-sequences": 4}), expect=2)
    assert ids(refused) == [("node-a", "bad-flags")]
    assert "--max-num-sequences" in refused["findings"][0]["message"]
