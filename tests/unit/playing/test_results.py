"""Real Ansible, on playbooks that run no module: no result is lost in silence, and no wait is endless."""

import pytest
import yaml
from stand_ins import ids

from sublet import paths
from sublet.playing import runner

ACTION = """
import time
from ansible.plugins.action import ActionBase

class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        if task_vars["inventory_hostname"] == "two":
            return {"found": "x"}
        time.sleep(self._task.args.get("seconds", 0))
        return {"found": "x" * self._task.args.get("size", 1)}
"""


@pytest.fixture
def play(tmp_path, monkeypatch):
    def play(**arguments):
        tasks = [{"sublet_sample": None}, {"sublet_sample": arguments}, {"debug": {"msg": "hi"}, "when": False}]
        (tmp_path / "playbooks/status.yml").write_text(yaml.safe_dump([{"hosts": "all", "tasks": tasks}]))
        return runner.play(["status"], tmp_path / "hosts", runner.Listener())

    for folder in ("playbooks", "plugins/action"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "plugins/action/sublet_sample.py").write_text(ACTION)
    (tmp_path / "hosts").write_text("one\ntwo\n")
    (tmp_path / "ansible.cfg").touch()
    monkeypatch.setattr(paths, "home", lambda: tmp_path)
    monkeypatch.setenv("ANSIBLE_TRANSPORT", "local")
    monkeypatch.chdir(tmp_path)
    return play


def test_a_large_result_arrives_whatever_the_environment_says(play, monkeypatch):
    monkeypatch.setenv("MAX_EVENT_RES", "10")
    monkeypatch.setenv("RUNNER_OMIT_EVENTS", "true")
    assert len(play(size=5_000_000).checked().of("sublet_sample")["one"]["found"]) == 5_000_000


def test_a_result_past_the_limit_is_a_finding_and_no_earlier_one_stands_for_it(play, monkeypatch):
    monkeypatch.setattr(runner, "MOST_RESULT_BYTES", 1000)
    run = play(size=2000)
    assert [(each.id, each.node) for each in run.findings] == [("result-lost", "one")]
    assert list(run.of("sublet_sample")) == ["two"]


@pytest.mark.parametrize(("lost", "nodes"), [("runner_on_ok", ["one", "two"]), ("playbook_on_stats", [""])])
def test_an_event_that_never_arrives_is_a_finding(play, monkeypatch, lost, nodes):
    import ansible_runner

    def init_runner(event_handler, **options):
        return real(event_handler=lambda event: event.get("event") != lost and event_handler(event), **options)

    real = ansible_runner.interface.init_runner
    monkeypatch.setattr(ansible_runner.interface, "init_runner", init_runner)
    assert sorted((each.id, each.node) for each in play().findings) == [("result-lost", node) for node in nodes]


def test_a_node_that_hangs_is_given_up_and_the_others_go_on(play, monkeypatch):
    monkeypatch.setitem(runner.PATIENCE, "status", 3)
    run = play(seconds=120)
    assert [(each.id, each.node) for each in run.findings] == [("unreachable", "one")]
    assert "within 3 s" in run.findings[0].message and "two" in run.results


def test_an_inventory_script_that_hangs_is_given_up(play, monkeypatch, tmp_path):
    (tmp_path / "hosts").write_text("#!/bin/sh\nexec sleep 120\n")
    (tmp_path / "hosts").chmod(0o755)
    monkeypatch.setattr(runner, "BRIEF", 2)
    run = play()
    assert ids(run.findings) == ["bad-inventory"] and "in time" in run.findings[0].message


def test_no_way_of_running_a_task_looks_like_a_lost_result(play, tmp_path):
    sample = {"sublet_sample": None}
    tasks = [
        {**sample, "run_once": True},
        {**sample, "delegate_to": "two"},
        {**sample, "loop": [1, 2]},
        {**sample, "loop": []},
        {**sample, "no_log": True},
        {**sample, "register": "got", "until": "got.attempts | default(0) > 1", "retries": 3, "delay": 0},
        {**sample, "changed_when": True, "notify": "handle"},
        {"include_tasks": "more.yml", "loop": [1, 2]},
        {"include_role": {"name": "part"}},
        {"set_fact": {"a": 1}},
        {"meta": "flush_handlers"},
        {"meta": "end_host", "when": "inventory_hostname == 'one'"},
        sample,
    ]
    (tmp_path / "roles/part/tasks").mkdir(parents=True)
    for name in ("playbooks/more.yml", "roles/part/tasks/main.yml"):
        (tmp_path / name).write_text(yaml.safe_dump([sample]))
    book = [{"hosts": "all", "tasks": tasks, "handlers": [{"name": "handle", **sample}]}]
    (tmp_path / "playbooks/status.yml").write_text(yaml.safe_dump(book))
    assert runner.play(["status", "status"], tmp_path / "hosts", runner.Listener()).findings == []
