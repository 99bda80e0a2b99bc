"""Node code runs on whichever Python a node has. scripts/newest runs this on one that lacks some of the usual names."""

import ast
import importlib
import sys

import pytest
from cli import ROOT

# Python has these only if the C library that it was built against has them, and portable builds use an old one.
OPTIONAL = {
    "os": {"memfd_create", "copy_file_range", "eventfd", "getrandom", "pidfd_open", "RWF_NOWAIT", "P_PIDFD"},
    "signal": {"pidfd_send_signal"},
}


def names_used():
    """Each module.name of the standard library, with where it stands."""
    for folder in ("plugins/module_utils", "plugins/modules", "roles"):
        for file in sorted((ROOT / folder).rglob("*.py")):
            nodes = list(ast.walk(ast.parse(file.read_text())))
            imported = {each.name for node in nodes if isinstance(node, ast.Import) for each in node.names}
            for node in nodes:
                if isinstance(node, ast.ImportFrom) and not node.level:
                    used = [(node.module, each.name) for each in node.names]
                elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in imported:
                    used = [(node.value.id, node.attr)]
                else:
                    continue
                for module, name in used:
                    if module.partition(".")[0] in sys.stdlib_module_names:
                        yield module, name, f"{file.relative_to(ROOT)}:{node.lineno}"


def exists(module, name):
    found = importlib.import_module(module)
    return hasattr(found, name) or bool(hasattr(found, "__path__") and importlib.util.find_spec(f"{module}.{name}"))


@pytest.mark.skipif(sys.platform != "linux", reason="Nodes run Linux.")
def test_node_code_uses_only_what_every_build_of_python_has():
    used = list(names_used())
    assert ("os", "fork") in {each[:2] for each in used}
    assert [each for each in used if each[1] in OPTIONAL.get(each[0], ()) or not exists(*each[:2])] == []
