"""The server as a child of the test, with no SSH. The lab's tests cover the connection that leads to it."""

import base64
import io
import subprocess
import sys
import time
import zipfile

import pytest

from sublet_node import fork_server


@pytest.fixture
def server():
    """Without memfd_create, as conda-forge builds Python 3.15."""
    start = f"import os; vars(os).pop('memfd_create', None); exec(open({fork_server.__file__!r}).read())"
    command = [sys.executable, "-I", "-S", "-c", start]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == fork_server.READY
        yield process


def run(server, program):
    fork_server.send(server.stdin, program.encode())
    status, output, errors = (fork_server.receive(server.stdout).decode() for _ in range(3))
    return int(status), output, errors


def packed(folder, name, files, program):
    """As Ansible packs a module: an archive that is put first on the path, and deleted afterwards."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packing:
        for file, source in {"__init__.py": "", "module_utils/__init__.py": "", **files}.items():
            packing.writestr(f"ansible/{file}", source)
    return (
        f"import base64, os, sys\nsys.path.insert(0, {str(folder / name)!r})\n"
        f"with open(sys.path[0], 'wb') as file: file.write(base64.b64decode({base64.b64encode(archive.getvalue())}))\n"
        f"{program}\nos.unlink(sys.path[0])"
    )


@pytest.mark.parametrize(
    ("program", "status", "output", "errors"),
    [
        ("print(__name__)", 0, "__main__\n", ""),
        ("import sys; print('x' * 300000); sys.exit('no')", 1, "x" * 300000 + "\n", "no\n"),
        ("import os; os.kill(os.getpid(), 9)", 137, "", ""),
        ("import sys; print(repr(sys.stdin.read()))", 0, "''\n", ""),
        ("import os; os.execv('/bin/sh', ['sh', '-c', 'exit 3'])", 3, "", ""),
    ],
    ids=range(5),
)
def test_a_program_ends_as_it_would_alone_and_the_next_one_runs(server, program, status, output, errors):
    assert run(server, program) == (status, output, errors)
    assert run(server, "print(1)") == (0, "1\n", "")


def test_nothing_that_a_program_changes_reaches_the_next(server):
    run(server, "import json, os; json.left = os.environ['LEFT'] = '1'; os.chdir('/')")
    said = run(server, "import json, os; print(hasattr(json, 'left'), 'LEFT' in os.environ, os.getcwd() == '/')")
    assert said[1] == "False False False\n"


def test_ansibles_helpers_stay_loaded_and_ours_come_from_each_module(server, tmp_path):
    basic = {"module_utils/basic.py": "import os; loaded_by = os.getpid()"}
    program = (
        "from ansible.module_utils import basic, sublet_node\nprint(basic.loaded_by == os.getppid(), sublet_node.n)"
    )
    said = [
        run(server, packed(tmp_path, f"{n}.zip", {**basic, "module_utils/sublet_node.py": f"n = {n}"}, program))
        for n in range(3)
    ]
    assert said == [(0, "False 0\n", ""), (0, "True 1\n", ""), (0, "True 2\n", "")]


def test_a_helper_that_only_a_later_module_has_is_imported_beside_the_loaded_ones(server, tmp_path):
    first = {"module_utils/common/__init__.py": "", "module_utils/common/text.py": "from .. import common"}
    assert run(server, packed(tmp_path, "1.zip", first, "import ansible.module_utils.common.text")) == (0, "", "")
    later = {**first, "module_utils/common/file.py": "from . import text; print(text.common.__name__)"}
    said = run(server, packed(tmp_path, "2.zip", later, "import ansible.module_utils.common.file"))
    assert said == (0, "ansible.module_utils.common\n", "")


def test_when_the_controller_goes_the_server_ends_and_the_module_finishes(server, tmp_path):
    waits_for_no_reader = "import select; output = select.poll(); output.register(1, 0); output.poll()"
    fork_server.send(server.stdin, f"{waits_for_no_reader}; open({str(tmp_path / 'done')!r}, 'w')".encode())
    server.stdin.close()
    assert server.wait(30) == 0
    deadline = time.monotonic() + 30
    while not (tmp_path / "done").exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)
