"""Tells which kind of source has been given, and reads it."""

import os
import re
from pathlib import Path
from typing import Any

from sublet import yaml_file
from sublet.recipes import command_line, serve_line, shapes, shell, sparkrun, vllm_recipe
from sublet.recipes.draft import Draft, unusable
from sublet.trial.values import HUB_ID
from sublet_node import reading

_YAML = (".yml", ".yaml", ".json")
_HUB_PAGE = re.compile(
    r"(?:https?://)?(?:www\.)?(?:huggingface\.co|hf\.co)/([^/?#]+/[^/?#]+)(?:/tree/([^/?#]+))?/?(?:\?.*)?"
)


def read(source: str, variant: str | None = None) -> Draft:
    source, here = source.strip(), Path.cwd()
    if len(source) > yaml_file.MOST_BYTES:
        raise unusable(f"The source is longer than the limit of {yaml_file.MOST_BYTES >> 20} MiB")
    path = Path(os.path.expanduser(source))
    if os.path.isfile(path):
        draft = _of_file(path, variant)
    elif page := _HUB_PAGE.fullmatch(source):
        draft = Draft("a hub id", here, model=page[1], revision=page[2])
    elif source and os.path.isdir(path):
        draft = Draft("a checkpoint's folder", here, model=source)
    elif re.search(r"\s", source):
        draft = _of_commands(source, Draft("a command line", here))
    elif HUB_ID.fullmatch(source) and not source.endswith((*_YAML, ".sh", ".txt")):
        draft = Draft("a hub id", here, model=source)
    else:
        fix = "Give a hub id, a whole command in quotes, or a file on this machine."
        raise unusable(f"There is no file {source[:200]!r}, and that is no hub id or command", fix)
    if variant and draft.origin != "a vLLM recipe":
        raise unusable(f"Only a vLLM recipe has variants, and this is {draft.origin}", "Leave --variant out.")
    if config := draft.flags.pop("config", None):
        _under_the_flags(str(config.value), draft)
    return draft


def _of_commands(text: str, draft: Draft) -> Draft:
    if not command_line.read(text, draft):
        raise unusable("The source has no vllm serve command, and no docker run of a vLLM image")
    return draft


def _of_file(path: Path, variant: str | None) -> Draft:
    folder = path.resolve().parent
    if path.suffix.lower() not in _YAML:
        try:
            text = reading.whole(path, yaml_file.MOST_BYTES).decode("utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise unusable(
                f"{path} cannot be read: {getattr(error, 'strerror', None) or 'it is not UTF-8 text'}"
            ) from error
        if not re.search(r"(?m)^(model|services|include):", text):
            return _of_commands(text, Draft("a script", folder))
    if not isinstance(content := shapes.load(path), dict):
        raise unusable(f"{path} holds no keys, so it is no recipe and no vLLM config")
    if isinstance(model := content.get("model"), dict):
        if "model_id" not in model:
            raise unusable(f"{path} is a trial already" if "source" in model else f"{path} has no model.model_id")
        vllm_recipe.read(content, draft := Draft("a vLLM recipe", folder, is_own=False), variant)
    elif "services" in content:
        _compose(shapes.mapping(content, "services"), draft := Draft("a Compose file", folder))
    elif sparkrun.KEYS & set(content):
        sparkrun.read(content, path, draft := Draft("a sparkrun recipe", folder, is_own=False))
    else:
        _config(content, draft := Draft("a vLLM config", folder))
    return draft


def _config(content: dict[Any, Any], draft: Draft) -> None:
    for key, value in content.items():
        if key == "model":
            draft.model = draft.model or shapes.text(value or "")
        else:
            serve_line.add(draft, f"--{key}", value)


def _under_the_flags(named: str, draft: Draft) -> None:
    path = (draft.folder / os.path.expanduser(named)).resolve()
    if not path.is_file() or not (draft.is_own or path.is_relative_to(draft.folder)):
        draft.drop(f"--config {named}", "that file is not here; put its flags under serve")
    elif not isinstance(content := shapes.load(path), dict):
        raise unusable(f"{path} holds no keys, so it is no vLLM config")
    else:
        over, draft.flags = draft.flags, {}
        _config(content, draft)
        draft.flags |= over


def _compose(services: dict[str, Any], draft: Draft) -> None:
    for name in services:
        service = shapes.mapping(services, name)
        given = (service.get(key) or [] for key in ("entrypoint", "command"))
        words = [
            word
            for each in given
            for word in (map(shapes.text, each) if isinstance(each, list) else shell.split(str(each)))
        ]
        if draft.image or not command_line.in_container(shapes.text(service.get("image") or ""), words, draft):
            draft.drop(f"the service {name}", "a trial runs one server")
            continue
        for variable, value in shapes.variables(service, "environment").items():
            draft.env[variable] = shell.Unexpanded(value) if "$" in value else value
        for key, option in (("volumes", "--volume"), ("ports", "--publish"), ("env_file", "--env-file")):
            for each in shapes.items(service, key):
                command_line.container_option(option, shapes.text(each), draft)
    if draft.image is None:
        raise unusable("No service of the Compose file runs vLLM")
