"""Prints the names that users can rely on, of whichever sublet this Python imports, as JSON.

A function has its parameters, as in ["a", "b=", "*", "c=", "**more"]; `=` marks a default. Any other name has null.
With --own, what a module or a class only imports or inherits is left out. That is how a release's list is made.
"""

import ast
import importlib
import inspect
import json
import pkgutil
import re
import sys
from collections import defaultdict
from pathlib import Path

import yaml

import sublet
from sublet import paths
from sublet.tasks.program import namespace
from sublet_node import findings

EXTRAS = ("torch", "transformers")


def parameters(function):
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    listed = []
    for each in found:
        if each.kind is each.KEYWORD_ONLY and not any(word.startswith("*") for word in listed):
            listed.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        listed.append(stars + each.name + "=" * (each.default is not each.empty))
    return listed


def defined_in(module):
    for statement in ast.parse(Path(module.__file__).read_text()).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            yield statement.name
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            for target in getattr(statement, "targets", None) or [statement.target]:
                yield from (each.id for each in ast.walk(target) if isinstance(each, ast.Name))


def public(names):
    return sorted(name for name in set(names) if not name.startswith("_"))


def of_module(known_as, own, asked):
    module = importlib.import_module(known_as)
    yield f"python {known_as}", None
    forwarded = [name for name in asked.get(known_as, ()) if hasattr(module, name)]
    for name in public(defined_in(module) if own else [*dir(module), *forwarded]):
        value, full = getattr(module, name), f"python {known_as}:{name}"
        is_ours = str(getattr(value, "__module__", "")).startswith("sublet")
        yield full, parameters(value) if is_ours and inspect.isroutine(value) | inspect.isclass(value) else None
        if is_ours and inspect.isclass(value):
            for member in public(set(vars(value)) - {"model_config"} if own else dir(value)):
                is_method = inspect.isroutine(inspect.getattr_static(value, member, None))
                yield f"{full}.{member}", parameters(getattr(value, member)) if is_method else None


def of_python(own):
    """Of node code, only two modules are public. A name that has moved shows in no listing, so each is asked for."""
    inner = [each.name for each in pkgutil.walk_packages(sublet.__path__, "sublet.")]
    asked = defaultdict(list)
    for released in [] if own else json.loads((Path(__file__).parent / "fixtures/released/names.json").read_text()):
        if named := re.fullmatch(r"python (sublet\.[\w.]+):?(\w*)", released):
            asked[named[1]].append(named[2])
    for name in dict.fromkeys(["sublet", *inner, "sublet_node.findings", "sublet_node.layout", *asked]):
        try:
            yield from of_module(name, own, asked)
        except ModuleNotFoundError as error:
            if error.name not in EXTRAS:
                raise
            yield f"unchecked {name}", None


def of_tasks():
    for context in namespace.to_contexts():
        yield f"task {context.name}", None
        for name, argument in context.flags.items():
            value = " VALUE" * argument.takes_value
            for flag in (name, *context.flags.aliases_of(name)):
                yield f"task {context.name} {flag}{value}", None


def options_in(spec, above=""):
    for name, each in (spec.get("options") or {}).items():
        yield above + name
        yield from options_in(each, f"{above}{name}.")


def of_ansible():
    home = paths.home()
    yield from (f"playbook {file.name}" for file in home.glob("playbooks/*.yml"))
    yield from (f"role {file.parents[1].name} {file.name}" for file in home.glob("roles/*/tasks/*.yml"))
    for file in home.glob("roles/*/meta/argument_specs.yml"):
        for spec in yaml.safe_load(file.read_text())["argument_specs"].values():
            yield from (f"variable {name}" for name in options_in(spec))
    for kind in ("action", "callback", "connection", "inventory", "modules"):
        yield from (f"plugin {kind}/{file.stem}" for file in home.glob(f"plugins/{kind}/*.py"))
    yield from (f"waiver {id}" for id in findings.WAIVABLE)


if __name__ == "__main__":
    names = dict([*of_python("--own" in sys.argv), *of_tasks()]) | dict.fromkeys(of_ansible())
    print("{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(names[name])}" for name in sorted(names)) + "\n}")
