"""The tests of what is released mean nothing if they run today's code by mistake."""

import json
from pathlib import Path

import released

WHERE = """
import json, sublet, sublet_node, sys
from sublet import paths, runner
loaded = [each.__file__ for name, each in sys.modules.items() if name.startswith("sublet")]
print(json.dumps([*loaded, str(paths.home()), str(runner.configuration())]))
"""


def test_python_imports_the_release_and_not_this_checkout():
    found = json.loads(released.run("python", "-c", WHERE).stdout)
    assert len(found) > 4
    assert [each for each in found if not Path(each).is_relative_to(released.root().resolve())] == []


def test_invoke_and_the_ansible_that_it_starts_import_the_release(tmp_path):
    """Every Python on the way notes, as it ends, where its sublet came from."""
    (tmp_path / "sitecustomize.py").write_text(
        "import atexit, sys\n"
        "@atexit.register\n"
        "def note():\n"
        f"    with open({str(tmp_path / 'loaded')!r}, 'a') as file:\n"
        "        for name in {'sublet', 'sublet_node'} & set(sys.modules):\n"
        "            print(sys.argv[0].rpartition('/')[2], name, sys.modules[name].__file__, file=file)\n"
    )
    search = f"{released.variables()['PYTHONPATH']}:{tmp_path}"
    released.invoke("trial.command", "--inventory", "inventory/example", "--trial", "qwen3.5-397b", PYTHONPATH=search)
    loaded = [line.split(" ", 2) for line in (tmp_path / "loaded").read_text().splitlines()]
    assert {(program, name) for program, name, _ in loaded} >= {
        (program, name) for program in ("invoke", "ansible-playbook") for name in ("sublet", "sublet_node")
    }
    assert [each for each in loaded if not Path(each[2]).is_relative_to(released.root())] == []
