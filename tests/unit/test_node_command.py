import ast
import os
import signal
import subprocess
import sys

import pytest
from cli import ROOT
from stand_ins import command_entry, open_loan, record

from sublet import node_command
from sublet_node import cli, ledger

NODE_CODE = sorted((ROOT / "plugins/module_utils/sublet_node").glob("*.py"))


def test_command_runs_with_no_site_packages():
    done = subprocess.run([sys.executable, "-I", "-S", node_command.build(), "--help"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "give-back" in done.stdout


def test_same_source_gives_the_same_bytes():
    path = node_command.build()
    first = path.read_bytes()
    path.unlink()
    assert node_command.build().read_bytes() == first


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
