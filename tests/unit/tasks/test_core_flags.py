"""No flag that invoke offers is ignored. Nothing here reaches a node."""

import re
import sys

import invoke
import pytest
from cli import ROOT, run
from stand_ins import refused

from sublet.playing import session
from sublet.tasks import core_flags, program
from sublet.tasks.base import command
from sublet_node import streams


@pytest.fixture
def line(monkeypatch, tmp_path):
    """Runs a command line over tasks that only note their calls. Gives its status, and the calls."""
    calls = []

    @command()
    def step(_, check=False):
        calls.append("checked" if check else "real")
        sys.exit(0)

    @command()
    def extend(_, lease):
        calls.append(lease)

    def line(words):
        monkeypatch.setattr(sys, "argv", ["invoke", *words.split()])
        try:
            program.begin()
            invoke.Program(namespace=program.namespace).run()
        except SystemExit as end:
            return end.code, calls
        return 0, calls

    monkeypatch.setattr(program, "namespace", invoke.Collection(step, extend))
    monkeypatch.setattr(streams, "guard", lambda: None)
    monkeypatch.setattr(sys, "dont_write_bytecode", sys.dont_write_bytecode)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dry.yaml").write_text("run: {dry: true}")
    (tmp_path / "echo.yaml").write_text("run: {echo: true}")
    return line


@pytest.mark.parametrize("words", ["--dry {}", "-R {}", "{} --dry", "{} -R", "-f dry.yaml {}", "{} --config dry.yaml"])
def test_dry_is_check_or_is_refused(line, words):
    assert line(words.format("extend --lease 2h")) == (2, [])
    assert line(words.format("step")) == (0, ["checked"])


@pytest.mark.parametrize(("name", "value"), [("INVOKE_RUN_DRY", "1"), ("INVOKE_RUNTIME_CONFIG", "dry.yaml")])
def test_dry_by_a_variable(line, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert line("extend 2h") == (2, [])
    assert line("step") == (0, ["checked"])


@pytest.mark.parametrize("flag", ["--dry", "-R", "--echo"])
def test_a_flag_is_not_swallowed_as_a_required_value(line, flag):
    assert line(f"extend {flag} --lease 2h") == (2, [])


@pytest.mark.parametrize(
    "flag",
    [
        "--echo",
        "-ep",
        "--pty",
        "--hide both",
        "-w",
        "-T 5",
        "--prompt-for-sudo-password",
        "-D 1",
        "-F json",
        "-f no.yaml",
        "-f echo.yaml",
    ],
)
@pytest.mark.parametrize("words", ["{} step", "step {}"])
def test_a_flag_that_would_do_nothing_is_refused(line, words, flag):
    assert line(words.format(flag)) == (2, [])


@pytest.mark.parametrize("words", ["step -V", "step --print-completion-script bash", "step -d", "step -- --check"])
def test_words_that_invoke_would_drop_are_refused(line, words):
    assert line(words) == (2, [])


@pytest.mark.parametrize("name", ["RUN_ECHO", "RUN_PTY", "RUN_HIDE", "RUN_WARN", "TIMEOUTS_COMMAND", "SUDO_PASSWORD"])
def test_a_variable_that_would_do_nothing_is_refused_by_name(line, monkeypatch, capsys, name):
    monkeypatch.setenv(f"INVOKE_{name}", "hunter2")
    assert line("step") == (2, [])
    said = capsys.readouterr().err
    assert f"INVOKE_{name}" in said and "hunter2" not in said


def test_an_accounts_own_settings_stop_nothing_but_its_dry_holds(line, tmp_path, capsys):
    (tmp_path / ".invoke.yaml").write_text("run: {echo: true, dry: true}")
    assert line("step") == (0, ["checked"])
    assert "run.echo" in capsys.readouterr().err


def test_a_task_that_succeeds_does_not_end_the_line(line):
    assert line("step extend 2h") == (0, ["real", "2h"])


def test_every_flag_that_the_help_offers_is_one_that_we_have_judged():
    offered = set(re.findall(r"^  (?:-\w[^,\n]*, )?--([\w-]+)", run("sublet", "--help").stdout, re.MULTILINE))
    listing = {"complete", "print-completion-script", "help", "list", "list-depth", "list-format", "version"}
    assert offered == {*listing, "config", "debug", "dry", "write-pyc"}


@pytest.mark.parametrize("name", ["invoke", "sublet"])
@pytest.mark.parametrize("flag", ["--dry", "--warn-only"])
def test_both_commands_refuse_with_nothing_written(name, flag, tmp_path):
    where = ["--search-root", ROOT] * (name == "invoke")
    done = run(name, *where, flag, "site.init", "--hosts", "gpu1", "--json", cwd=tmp_path, expect=2)
    assert "bad-argument" in done.stdout and not list(tmp_path.iterdir())


def test_ordinary_lines_pass():
    for words in ("trial.logs --lines=200", "trial.report --run a --run a", "lab.ssh node-a --command -x", "-l -D 1"):
        assert core_flags.check_line(words.split(), program.namespace) is None


class TestOutsideAnySite:
    @pytest.fixture(autouse=True)
    def nowhere(self, monkeypatch, tmp_path):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("SUBLET_CACHE", str(tmp_path / "cache"))  # in which no lab is up
        for name in ("ANSIBLE_INVENTORY", "ANSIBLE_CONFIG"):
            monkeypatch.delenv(name, raising=False)

    @pytest.mark.parametrize(
        "task", ["trial.teardown", "trial.status", "trial.audit", "trial.extend --lease 1h", "checkpoint.list"]
    )
    def test_no_inventory_is_not_an_idle_fleet(self, task, tmp_path):
        said = run("sublet", *task.split(), cwd=tmp_path, expect=2).stderr
        assert "No inventory was named" in said and "--inventory" in said and "lab is down" not in said

    def test_the_lab_serves_if_it_is_named_or_up_or_the_sites_own(self, monkeypatch):
        assert session.Session(str(ROOT / "inventory/lab")).lab_is_down
        with monkeypatch.context() as patch:
            patch.setattr(session.lab, "is_up", lambda: True)
            assert not session.Session(None).lab_is_down
        monkeypatch.chdir(ROOT / "docs")
        assert session.Session(None).lab_is_down

    def test_an_empty_inventory_flag_is_not_the_default(self):
        with refused("bad-inventory", "empty"):
            session.Session("")


def test_the_help_leads_with_a_first_trial_and_has_every_task():
    named = re.findall(r"\b[a-z]+\.[a-z]+\b", run("sublet", "--help").stdout.partition("Options")[0])
    assert named[:2] == ["site.init", "site.discover"]
    assert sorted(named) == sorted(program.namespace.task_names)


@pytest.mark.parametrize(
    ("word", "meant"),
    [("status", "trial.status"), ("trial.statsu", "trial.status"), ("init", "trial.init or site.init"), ("tear", None)],
)
def test_an_unknown_task_is_bad_input_with_a_suggestion(word, meant):
    assert (f"Did you mean {meant}?" if meant else "Fix: ") in run("sublet", word, expect=2).stderr


def test_outside_a_clone_an_error_names_a_page_that_is_there(tmp_path):
    (tmp_path / "bad.yml").write_text("model: org/name\n")
    said = run("sublet", "trial.command", "--trial", "bad.yml", cwd=tmp_path, expect=2).stderr
    pages = re.findall(r"\S+\.md", said)
    assert len(pages) > 1 and all((tmp_path / each).is_file() for each in pages)
