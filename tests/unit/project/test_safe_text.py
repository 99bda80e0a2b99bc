"""Text stays text, the hub's client says nothing about us, and the docs have our ports."""

import json
import os
import re
import sys

import mock_hub
import pytest
from cli import ROOT, run

from sublet import console
from sublet.launch import environment
from sublet.loan import status
from sublet.playing import runner
from sublet_node import layout, system
from sublet_node.findings import Finding

SAID = "Run invoke trial.teardown."


@pytest.mark.parametrize("program", ["invoke", "sublet"])
def test_advice_names_the_operators_command_and_no_other_text_changes(monkeypatch, capsys, program):
    from_node = Finding("wrong-answer", SAID, SAID).to_json()
    monkeypatch.setattr(sys, "argv", [f"/usr/bin/{program}"])
    fix = f"Run {program} trial.teardown."

    finding = Finding.from_json(from_node)
    assert (finding.to_json()["message"], finding.to_json()["fix"]) == (SAID, fix)
    console.show(None, [SAID], as_json=False)
    console.say(SAID)
    console.advise(SAID)
    assert capsys.readouterr() == (f"{SAID}\n", f"{SAID}\n{fix}\n")

    facts = {"loan": None, "last_loan": None, "ray": "inactive", "endpoint": None}
    failed = runner.Run({"a": {"sublet_facts": facts, "sublet_server": {"state": "failed", "cause": from_node}}})
    assert status.summarise(failed)["server"]["cause"]["fix"] == fix


@pytest.mark.parametrize("option", ["", "--expand-environment"])
def test_a_systemd_that_can_expand_a_residents_command_is_told_not_to(program, tmp_path, option):
    program("systemd-run", f'[ "$1" = --help ] && echo {option} || printf "%s\\n" "$@" > {tmp_path}/words')
    system.launch(None, ["start", "${HOME}"], 5)
    words = (tmp_path / "words").read_text().splitlines()
    assert (words[0], words[-2:]) == (f"{option}=no" if option else "--quiet", ["start", "${HOME}"])


def test_the_hub_is_asked_about_the_model_alone_and_told_of_no_tool(monkeypatch):
    for name in [each for each in os.environ if each.endswith(("DISABLE_TELEMETRY", "DO_NOT_TRACK"))]:
        monkeypatch.delenv(name)
    heard, answer = [], mock_hub.Handler.do_GET
    monkeypatch.setattr(
        mock_hub.Handler, "do_GET", lambda self: heard.append((self.path, dict(self.headers))) or answer(self)
    )
    listing = "from sublet.checkpoint import hub; hub.listing('org/tiny', 'main', bool)"
    with mock_hub.serving({"config.json": b"{}"}) as hub:
        run(sys.executable, "-c", listing, HF_ENDPOINT=hub.url, no_proxy="127.0.0.1", AI_AGENT="some-tool")
    assert {"org/tiny" in path for path, _ in heard} == {True}
    assert "agent/" not in json.dumps(heard)
    assert "torch/" not in json.dumps(heard)


def test_the_docs_list_every_port_that_is_fixed_in_the_code():
    rows = re.findall(r"^\| (\d+)(?: to (\d+))? \|", (ROOT / "docs/reference/security.md").read_text(), re.M)
    listed = {port for first, last in rows for port in range(int(first), int(last or first) + 1)}
    rays = {port for flag, port in environment.ray_ports(26379).items() if flag != "dashboard-agent-listen-port"}
    ours = {26379 + offset for name, offset in vars(layout).items() if name.endswith("_PORT_OFFSET")}
    assert rays | ours <= listed
