import ast
import json
import os
import signal
import subprocess
import sys

import pytest
from cli import ROOT
from stand_ins import command_entry, events, open_loan, path_entry, record

from sublet.loan import node_command
from sublet_node import cli
from sublet_node.ledger import ledger

NODE_CODE = sorted((ROOT / "plugins/module_utils/sublet_node").rglob("*.py"))


def test_command_runs_with_no_site_packages(tmp_path):
    (command := tmp_path / "sublet-node").write_bytes(node_command.build())
    done = subprocess.run([sys.executable, "-I", "-S", command, "--help"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "give-back" in done.stdout


@pytest.mark.parametrize("found", [None, "exit 1", "exit 0"], ids=["removed", "broken", "no-python"])
def test_command_outlives_the_python_that_ansible_found(tmp_path, found):
    (command := tmp_path / "sublet-node").write_bytes(node_command.build())
    command.chmod(0o755)
    (tmp_path / "python3").symlink_to(sys.executable)
    if found:
        (tmp_path / "found").write_text(f"#!/bin/sh\n{found}\n")
        (tmp_path / "found").chmod(0o755)
    environment = {"PATH": str(tmp_path), "SUBLET_PYTHON": str(tmp_path / "found")}
    done = subprocess.run([command, "--help"], capture_output=True, text=True, env=environment)
    assert (done.returncode, "give-back" in done.stdout) == (0, True), done.stderr


def test_same_source_gives_the_same_bytes(clock):
    first = node_command.build()
    clock.advance(86400)
    assert node_command.build() == first


@pytest.mark.parametrize("path", NODE_CODE, ids=lambda path: path.name)
def test_node_code_is_python_3_9_with_the_standard_library_alone(path):
    imported = set()
    for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 9))):
        if isinstance(node, ast.Import):
            imported.update(alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            imported.add(node.module.partition(".")[0])
    assert imported <= sys.stdlib_module_names - {"tomllib"}
    # Python 3.9 cannot evaluate `X | None` in an annotation.
    assert "__future__" in imported or path.name == "__init__.py"


@pytest.fixture
def main(monkeypatch):
    def run(action, uid=0):
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as ended:
            patch.setattr(sys, "argv", ["sublet-node", action])
            patch.setattr(os, "geteuid", lambda: uid)
            patch.setattr(signal, "signal", lambda *_: None)
            cli.main()
        return ended.value.code

    return run


def test_only_root_may_run_it(main):
    assert main("give-back", uid=1000) == "Run this as root."


@pytest.mark.parametrize(
    ("action", "seconds", "ends"), [("tick", 3600, False), ("tick", -5, True), ("give-back", 3600, True)]
)
def test_tick_ends_only_an_overdue_loan_and_the_owner_any(main, action, seconds, ends):
    open_loan(seconds=seconds)
    assert main(action) == 0
    assert (ledger.read() is None) == ends


def test_unfinished_give_back_says_so(main, loan, capsys):
    record(command_entry("stuck", "exit 1", "cleanup"))
    assert main("give-back") == 1
    assert "is not yet given back" in capsys.readouterr().out


def test_owner_is_named_as_the_cause(main, loan, capsys):
    assert main("give-back") == 0
    assert capsys.readouterr().out == f"Loan {loan} was given back by the node's owner.\n"
    assert events()[-1] == "given back by the node's owner"


def test_residue_alone_gives_status_3(main, loan, tmp_path):
    (tmp_path / "file").write_text("first")
    record(path_entry(tmp_path / "file", sha256="ours"))
    (tmp_path / "file").write_text("theirs")
    assert main("give-back") == 3


def test_status_is_json_with_or_without_a_loan(main, capsys):
    assert (main("status"), json.loads(capsys.readouterr().out)) == (0, None)
    open_loan()
    assert (main("status"), json.loads(capsys.readouterr().out)["operator"]) == (0, "ada@desk")
