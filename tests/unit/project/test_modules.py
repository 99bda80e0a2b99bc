"""A module's arguments are those of its job's signature, and its documentation says the same."""

import importlib
import json
import pkgutil
import runpy
import sys

import pytest
import yaml
from ansible.module_utils import basic
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from cli import ROOT, run

import sublet_node
from sublet_node import system
from sublet_node.machine import shm
from sublet_node.residents import restoring
from sublet_node.weights import shelf

FOLDER = ROOT / "plugins/modules"
NAMES = sorted(each.stem for each in FOLDER.glob("*.py"))
WAITS = {name: getattr(restoring, name) for name in ("SETTLE_SECONDS", "BOOT_WAIT_SECONDS")}


class Ended(BaseException):
    pass


@pytest.fixture
def task(monkeypatch):
    """Runs a module's file on the test's own node. Gives its result; or with no arguments, its argument spec."""
    for name in ["sublet_node", *(each.name for each in pkgutil.walk_packages(sublet_node.__path__, "sublet_node."))]:
        monkeypatch.setitem(sys.modules, f"ansible.module_utils.{name}", importlib.import_module(name))
    monkeypatch.setattr("os.umask", lambda _: 0)

    def task(name, **given):
        class Module:
            check_mode = False

            def __init__(self, spec, supports_check_mode=False):
                if not given:
                    raise Ended(spec)
                checked = ArgumentSpecValidator(spec).validate(given)
                assert checked.error_messages == []
                self.params = checked.validated_parameters

            def exit_json(self, **result):
                raise Ended(result)

            fail_json = exit_json

        monkeypatch.setattr(basic, "AnsibleModule", Module)
        with pytest.raises(Ended) as ended:
            runpy.run_path(str(FOLDER / f"{name}.py"), run_name="__main__")
        return ended.value.args[0]

    return task


@pytest.mark.parametrize("name", NAMES)
def test_the_documentation_has_the_real_arguments(task, monkeypatch, name):
    for wait, seconds in WAITS.items():
        monkeypatch.setattr(restoring, wait, seconds)
    spec, written = task(name), yaml.safe_load(runpy.run_path(str(FOLDER / f"{name}.py"))["DOCUMENTATION"])
    options = written.get("options", {})
    assert written["module"] == name
    assert all(each.pop("description").endswith(".") for each in options.values())
    assert options == {
        argument: {key: value for key, value in each.items() if key != "no_log" and value is not None}
        for argument, each in json.loads(json.dumps(spec)).items()
    }


def test_ansible_doc_shows_every_module():
    shown = run("ansible-doc", "-M", FOLDER, *NAMES).stdout
    assert [name for name in NAMES if f"({FOLDER / name}.py)" not in shown] == []


@pytest.mark.parametrize(
    ("name", "hidden"),
    [("sublet_job", {"job", "program"}), ("sublet_loan", {"command", "notify"}), ("sublet_put", {"content"})],
)
def test_secrets_stay_out_of_the_journal(task, name, hidden):
    assert {argument for argument, each in task(name).items() if each.get("no_log")} == hidden


def failures(result):
    return [each["id"] for each in result["findings"]] if result.get("failed") else []


@pytest.mark.parametrize(
    ("status", "waive", "ids", "passed"),
    [(0, [], [], True), (1, ["gpu-busy"], [], False), (1, ["ram-short"], ["gpu-busy"], None)],
)
def test_a_check_fails_its_task_unless_it_passes_or_is_waived(task, status, waive, ids, passed):
    check = {"command": f"exit {status}"}
    result = task("sublet_check", check=check, within=0, id="gpu-busy", fix="Wait.", waive=waive)
    assert (failures(result), result.get("passed")) == (ids, passed)


def test_shared_memory_that_cannot_grow_is_refused_or_if_waived_left_alone(task, systemd, monkeypatch):
    monkeypatch.setattr(system, "space", lambda _: (1 << 20, 1 << 20))
    monkeypatch.setattr(system, "available_ram", lambda: 1 << 40)
    monkeypatch.setattr(shm, "can_grow", lambda: False)
    assert failures(task("sublet_shm", object_store=1 << 30)) == ["shm-unusable"]
    assert task("sublet_shm", object_store=1 << 30, waive=["shm-unusable"])["wanted"] == 1 << 20


def test_weights_that_seem_unreadable_are_refused_unless_that_is_waived(task, tmp_path, monkeypatch):
    (tmp_path / "config.json").touch()
    monkeypatch.setattr(shelf, "unreadable_by", lambda *_: str(tmp_path / "config.json"))
    asked = {"record": str(tmp_path / "none.json"), "path": str(tmp_path), "user": "root"}
    assert failures(task("sublet_readable", **asked)) == ["serving-user"]
    assert failures(task("sublet_readable", **asked, waive=["serving-user"])) == []
