"""Events are fed by hand: no playbook runs here."""

import json
import stat
import time
from pathlib import Path

import ansible_runner
import pytest
from stand_ins import ids, refused

from sublet import console
from sublet.playing import runner
from sublet_node.findings import Finding, Refusal, refusal


def event(kind, node="node-a", task="role : part | Do it", action="ansible.builtin.command", **result):
    return {"event": kind, "event_data": {"host": node, "task": task, "task_action": action, "res": result}}


def ok(**fields):
    return event("runner_on_ok", **fields)


def failed(**fields):
    return event("runner_on_failed", **fields)


def line(text):
    return {"event": "verbose", "stdout": text}


@pytest.fixture
def play(monkeypatch, tmp_path):
    def play(*events, rc=0, listener=None, inspect=lambda _: None, **variables):
        def run(self):
            inspect(self.config)
            assert not any(map(self.event_handler, events)), "the runner would keep a copy"
            self.rc = rc

        monkeypatch.setattr(ansible_runner.Runner, "run", run)
        return runner.play(["inventory"], tmp_path, listener or runner.Listener(), **variables)

    return play


def test_results_are_kept_by_node_and_action(play):
    run = play(ok(action="sublet_facts", ray="old"), ok(action="sublet_facts", ray="new"), ok(node="node-b"))
    assert (run.of("sublet_facts"), list(run.of("command"))) == ({"node-a": {"ray": "new"}}, ["node-b"])
    assert not run.checked().changed


def test_listener_hears_tasks_notes_and_each_playbooks_outcome(play):
    doing, notes, finished = [], [], []
    run = play(
        event("playbook_on_task_start"),
        event("runner_retry", progress="Loading 40%"),
        ok(action="ansible.builtin.debug", msg="patched", changed=True),
        line("\x1b[0msublet: hashing"),
        event("playbook_on_stats"),
        event("playbook_on_stats"),
        failed(msg="no"),
        event("playbook_on_stats"),
        listener=runner.Listener(doing.append, notes.append, finished.append),
    )
    assert (doing, notes, finished) == (["Do it", "Loading 40%"], ["node-a: patched", "hashing"], [True, False])
    assert run.changed


def test_a_log_names_a_task_that_lasts_and_not_one_that_is_skipped(monkeypatch, tmp_path, capsys):
    now = [time.monotonic()]

    def run(self):
        for task, seconds in (("Wait", 30), ("Forget every check", 0.1), ("Load", 30), ("Clear up", 0.1)):
            self.event_handler(event("playbook_on_task_start", task=task))
            now[0] += seconds
            self.cancel_callback()
        self.event_handler(event("playbook_on_stats"))
        now[0] += 30
        self.cancel_callback()
        self.rc = 0

    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(ansible_runner.Runner, "run", run)
    with console.progress(lambda: "serve") as listener:
        runner.play(["inventory"], tmp_path, listener)
    assert [each.strip() for each in capsys.readouterr().err.splitlines()] == ["serve: Wait", "serve: Load"]


def test_a_warning_names_a_page_that_opens_from_the_operators_folder(play, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    slow, notes = Finding("fabric-slow", "It is off", "Look.", stops=False), []
    play(ok(findings=[slow.to_json()]), listener=runner.Listener(note=notes.append))
    assert Path(notes[0].rpartition("See: ")[2]).is_file()


def test_a_warning_is_shown_once_whether_or_not_its_task_fails_and_is_never_a_failure(play):
    slow, skewed = (Finding(id, "It is off", "Look.", "node-a", stops=False) for id in ("fabric-slow", "clock-skew"))
    busy, notes = Finding("gpu-busy", "It is busy", "Wait.", "node-a"), []
    # What a task that passes finds is for its role to refuse with, or not.
    passing = ok(action="sublet_guard", findings=[slow.to_json(), Finding("residue", "Left", "Look.").to_json()])
    run = play(passing, failed(**Refusal(busy, slow, skewed).result()), listener=runner.Listener(note=notes.append))
    assert (run.findings, run.warnings, len(notes)) == ([busy], [slow, skewed], 2)


def test_refusal_arrives_once_with_its_node(play):
    result = refusal("gpu-busy", "It is busy", "Wait.").result()
    run = play(failed(**result), failed(results=[{"failed": False}, result]), rc=2)
    assert run.findings == [Finding("gpu-busy", "It is busy", "Wait.", "node-a")]
    with refused("gpu-busy"):
        run.checked()


@pytest.mark.parametrize(
    ("result", "said"),
    [
        ({"msg": "non-zero return code", "rc": 1, "stderr": "disk full"}, "disk full"),
        ({"rc": 1, "stdout": "no solver", "stderr": "Shared connection closed."}, "no solver"),
        ({"censored": "hidden by no_log"}, "its output is hidden"),
    ],
)
def test_unforeseen_failure_names_its_task_and_cause(play, result, said):
    [finding] = play(failed(**result), rc=2).findings
    assert finding.id == "task-failed"
    assert finding.message.endswith(f"Do it: {said}")


def test_unreachable_node(play):
    lost = event("runner_on_unreachable", node="node-b", msg="Failed to connect to the host via ssh: No route")
    [finding] = play(ok(), lost, rc=4).findings
    assert (finding.id, finding.node, finding.message) == ("unreachable", "node-b", "SSH failed: No route")


def test_run_that_reached_no_node_or_ended_unexplained_is_no_success(play):
    assert ids(play().findings) == ["bad-inventory"]
    [finding] = play(ok(), line("A worker was found dead"), rc=1).findings
    assert (finding.id, finding.message) == ("task-failed", "Ansible stopped: A worker was found dead")


@pytest.mark.parametrize("name", ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"])
def test_hub_token_travels_in_a_private_file_that_goes_with_the_run(play, monkeypatch, name):
    monkeypatch.setenv(name, "hunter2")
    seen = []

    def inspect(config):
        assert "hunter2" not in json.dumps([config.env, config.command])
        seen.append(Path(config.env["HF_TOKEN_PATH"]))
        assert (seen[0].read_text(), stat.S_IMODE(seen[0].stat().st_mode)) == ("hunter2", 0o600)

    play(ok(), inspect=inspect)
    assert not seen[0].exists()


def test_text_variables_are_marked_so_that_ansible_never_templates_them(play):
    passed = {}

    def inspect(config):
        passed.update(json.loads(Path(config.command[config.command.index("--extra-vars") + 1][1:]).read_text()))

    play(ok(), inspect=inspect, prompt="{{ 6 * 7 }}", max_tokens=8)
    assert passed == {"prompt": {"__ansible_unsafe": "{{ 6 * 7 }}"}, "max_tokens": 8}


def test_default_inventory_is_the_sites_own(tmp_path, monkeypatch):
    (tmp_path / "ansible.cfg").write_text("[defaults]\ninventory = fleet ; ours\n")
    (tmp_path / "fleet").mkdir()
    monkeypatch.chdir(tmp_path / "fleet")
    assert runner.find_inventory(None) == (tmp_path / "fleet").resolve()


@pytest.mark.parametrize("given", ["absent", "~fleets/mine"])
def test_missing_inventory_is_refused(given):
    with refused("bad-inventory", "--inventory"):
        runner.find_inventory(given)
