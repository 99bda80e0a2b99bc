"""How many recipes of vLLM's collection become a trial whose command has each flag, or lists it as dropped.

Give it the collection's `models` folder. The commands in the recipes' guides are tried too, as pasted text.
"""

import argparse
import json
import re
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from sublet import trial
from sublet.engines import serve_flags
from sublet.recipes import writing
from sublet.trial.flags import spelt_out
from sublet_node.findings import Refusal


def flags_of(words: list[str]) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    values: list[Any] = []
    for word in words:
        if re.match(r"--?[A-Za-z]", word):
            name, _, word = word.partition("=")
            found[name] = values = []
        if word.strip():
            values.append(word)
            with suppress(ValueError):
                values[-1] = json.loads(word)
    return found


def asked_by(recipe: dict[str, Any]) -> list[str]:
    features = (recipe.get("features") or {}).items()
    on = [each.get("args") for name, each in features if name not in (recipe.get("opt_in_features") or [])]
    parts = [recipe["model"].get("base_args"), recipe["variants"].get("default", {}).get("extra_args"), *on]
    return [str(word) for part in parts for word in part or []]


def pasted_in(recipe: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    """Each code block that serves, with the words of its first server."""
    for block in re.findall(r"(?ms)^ *```\w*\n(.*?)^ *```", recipe.get("guide") or ""):
        if line := re.search(r"(?m)^[^#\n]*vllm serve (.*)", block.replace("\\\n", " ")):
            with suppress(ValueError):
                yield block, shlex.split(re.split(r" (?:&|\||>)", line[1])[0], comments=True)


def fault(source: str, words: list[str]) -> str | None:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            dropped = writing.create(source, out := Path(scratch, "trial.yml"))
        except Refusal as refused:
            return refused.findings[0].message
        loaded = trial.load(out)
    command = flags_of(serve_flags.arguments({**loaded.serve, "revision": loaded.model.revision}))
    for said, values in flags_of(words).items():
        name, level = spelt_out(said, True)
        is_listed = any(re.match(rf"{re.escape(said)}[ :]", each) for each in dropped)
        is_there = f"--{name}" in command and "$" in str(values)  # The block may have set that variable.
        if not (
            is_listed
            or is_there
            or name == "model"
            or command.get(f"--{name}") == (values if level is True else [level])
        ):
            return f"{said} {values} became {command.get(f'--{name}')}"
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    faults: dict[str, list[str | None]] = {"recipes": [], "pasted commands": []}
    for file in sorted(parser.parse_args().folder.rglob("*.yaml")):
        recipe = yaml.safe_load(file.read_bytes())
        if "text" in recipe["meta"]["tasks"]:
            cases = [("recipes", str(file), asked_by(recipe)), *(("pasted commands", *e) for e in pasted_in(recipe))]
            for kind, source, words in cases:
                faults[kind].append(found := fault(source, words))
                if found:
                    print(f"{file.name}, {kind}: {found}")
    for kind, results in faults.items():
        print(f"{results.count(None)} of {len(results)} {kind}")


if __name__ == "__main__":
    main()
