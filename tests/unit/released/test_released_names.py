"""What is released keeps its names: add, and never rename or remove."""

import json
import sys
from itertools import takewhile
from pathlib import Path

import pytest
from cli import run

HERE = Path(__file__).parents[1]
RELEASED = json.loads((HERE / "fixtures/released/names.json").read_text())


@pytest.fixture(scope="module")
def today():
    """In a process of its own: torch cannot be imported after Ansible."""
    return json.loads(run(sys.executable, HERE / "public_names.py").stdout)


def takes_every_call(old, new):
    def bare(words):
        return [word.removesuffix("=") for word in words]

    def positional(words):
        return bare(takewhile(lambda word: not word.startswith("*"), words))

    def stars(words):
        return {word.count("*") for word in words if word.startswith("*") and word != "*"}

    named, required = ([word for word in words if not word.startswith("*")] for words in (old, new))
    required = {word for word in required if not word.endswith("=")}
    # One more before *rest would take the first of the rest.
    order = positional(new) if 1 in stars(old) else positional(new)[: len(positional(old))]
    kept = set(bare(named)) <= set(bare(new)) and stars(old) <= stars(new)
    return kept and order == positional(old) and required <= set(named)


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ("a b=", "a b= c= * d=", True),
        ("a * b", "a b=", True),
        ("a b", "b a", False),
        ("a b", "a c", False),
        ("a b=", "a b", False),
        ("a", "a b", False),
        ("a b", "a * b", False),
        ("a * b=", "a", False),
        ("a *rest", "a b= *rest", False),
        ("a **more", "a", False),
    ],
)
def test_a_signature_may_only_grow(old, new, verdict):
    assert takes_every_call(old.split(), new.split()) == verdict


@pytest.mark.parametrize("kind", ["task", "playbook", "role", "variable", "plugin", "waiver", "python"])
def test_every_released_name_remains(today, kind):
    names = [name for name in RELEASED if name.startswith(f"{kind} ")]
    assert names
    needs_torch = {name.replace("unchecked", "python") for name in today if name.startswith("unchecked ")}
    assert [name for name in names if name not in today and name.partition(":")[0] not in needs_torch] == []


def test_every_released_function_and_class_takes_the_calls_that_it_took(today):
    pairs = {name: (old, today[name]) for name, old in RELEASED.items() if old is not None and name in today}
    assert {
        name: (old, new) for name, (old, new) in pairs.items() if new is None or not takes_every_call(old, new)
    } == {}
