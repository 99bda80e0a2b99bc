"""A recipe of sparkrun, or of spark-vllm-docker, whose format is its version 1."""

import re
from pathlib import Path
from typing import Any

from sublet.recipes import command_line, serve_line, shapes, shell
from sublet.recipes.draft import Draft, unusable
from sublet.recipes.shapes import items, mapping, text

Json = dict[str, Any]

KEYS = {"recipe_version", "container", "containers", "runtime", "defaults", "command", "include", "mods"}
MOST_DEPTH = 8  # of includes, and of placeholders
_SIZES = {f"{kind}_parallel": f"{kind}_parallel_size" for kind in ("tensor", "pipeline", "data")}
# What means the same to vLLM, in a recipe for another engine.
_PORTABLE = {*_SIZES, "max_model_len", "served_model_name", "port"}
_HOOKS = ("mods", "pre_exec", "post_exec", "post_commands")
_PLACEHOLDER = re.compile(r"(?<!\$)\{(?:config\.)?([A-Za-z_][\w.-]*)\}|\{\{|\}\}")


def read(given: Json, path: Path, draft: Draft) -> None:
    recipe = _flattened(given, path, 0)
    draft.model, draft.revision = text(recipe.get("model") or ""), recipe.get("model_revision")
    defaults = mapping(recipe, "defaults")
    known = {name: text(value) for name, value in defaults.items() if value is not None} | {"model": draft.model}
    draft.env |= {name: _filled(value, known) for name, value in shapes.variables(recipe, "env").items()}
    runtime, command = text(recipe.get("runtime") or "vllm"), _filled(text(recipe.get("command") or ""), known)
    is_vllm = "vllm" in runtime.lower() and (not command or command_line.read(command, draft))
    if is_vllm:
        if draft.model.startswith("/") and known["model"]:  # The command has the place where its container finds it.
            draft.model = known["model"]
        _container(text(recipe.get("container") or ""), draft)
    else:
        why = "it is for another engine, and the trial serves the same model with vLLM"
        draft.drop(f"the command, with {command_line.flags_in(shell.split(command))}", why)
        for what in [*filter(None, [recipe.get("container")]), *draft.env]:
            draft.drop(text(what), why)
        draft.env.clear()
    for name, value in defaults.items():
        said = f"--{_SIZES.get(name, name)}".replace("_", "-")
        if is_vllm and command:  # sparkrun adds the name to a command that has none.
            is_due = name == "served_model_name" and said[2:] not in draft.flags
        elif not (is_due := is_vllm or name in _PORTABLE):
            draft.drop(f"defaults.{name}", "it is for another engine")
        if is_due and isinstance(value, str):
            serve_line.read([draft.model, f"{said}={_filled(value, known)}"], draft)
        elif is_due and value is not None:
            serve_line.add(draft, said, value)
    _leave_the_rest(recipe, draft)


def _container(image: str, draft: Draft) -> None:
    if "/" in image:
        draft.image = image
    elif image:
        draft.drop(
            f"the container {image}", "it is built locally; push it to a registry, and give that as runtime.image"
        )


def _leave_the_rest(recipe: Json, draft: Draft) -> None:
    for key in _HOOKS:
        for each in items(recipe, key):
            draft.drop(f"{key} {text(each)[:100]}", command_line.NOT_RUN)
    if built := items(recipe, "build_args"):
        draft.drop(
            f"build_args {' '.join(map(text, built))}",
            "sublet builds no image; give a pull request's diff under patches",
        )
    for each in items(recipe, "overrides"):
        draft.drop(f"the override {text(each)[:300]}", "it depends on the hardware; add it if that is yours")
    for key in ("containers", "executor_config", "layout"):
        if recipe.get(key):
            draft.drop(key, "sublet places and sets up the containers itself")


def _filled(template: str, known: dict[str, str]) -> str:
    """A value may hold placeholders too. Doubled braces are escapes only in a template that opens one."""
    room = shell.MOST_EXPANSION

    def fill(part: str, within: tuple[str, ...]) -> str:
        def one(found: re.Match[str]) -> str:
            nonlocal room
            if not found[1]:
                return found[0][0] if "{{" in part else found[0]
            if found[1] not in known or found[1] in within or len(within) > MOST_DEPTH:
                return found[0]
            if (room := room - len(known[found[1]]) - 1) < 0:
                raise unusable(f"The recipe's placeholders expand past the limit of {shell.MOST_EXPANSION >> 20} MiB")
            return fill(known[found[1]], (*within, found[1]))

        return _PLACEHOLDER.sub(one, part)

    return fill(template, ())


def _flattened(recipe: Json, path: Path, depth: int) -> Json:
    if not (named := text(recipe.get("include") or "")):
        return recipe
    folder = path.resolve().parent
    beside = (folder / f"{named}{suffix}" for suffix in ("", ".yaml", ".yml") if re.fullmatch(r"\w[\w.+-]*", named))
    if not (base := next((each for each in beside if each.is_file() and each.resolve().parent == folder), None)):
        raise unusable(
            f"{path} includes {named!r}, which is no file beside it", "sparkrun export recipe makes one whole file."
        )
    if depth >= MOST_DEPTH or not isinstance(included := shapes.load(base), dict):
        raise unusable(f"{path} includes {named!r}, which is no recipe, or leads back to it")
    merged = _flattened(included, base, depth + 1)
    for key, value in recipe.items():
        if key in ("defaults", "env") and isinstance(value, dict):
            value = {name: each for name, each in (mapping(merged, key) | value).items() if each is not None}
        merged[key] = [*items(merged, key), *items(recipe, key)] if key == "overrides" else value
    return merged
