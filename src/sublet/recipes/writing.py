"""Writes a trial file, with comments for the person who will change it."""

import textwrap
from pathlib import Path
from typing import Any

import yaml

from sublet import trial as trials
from sublet import wording
from sublet.recipes import carrying, sources
from sublet.recipes.draft import Draft, unusable
from sublet.runtime import lock

_MODEL = "A hub id, a folder on this machine, or NODE:/folder."
_SHIPPED = "The runtime that sublet ships a lock for. For another, give other releases, a wheel or an image."
_IMAGE = "The nodes need Docker or Podman. The name is locked to a digest when it is first used."
_CHOSEN = "The runtime of the trial that --runtime named."
_SERVE = "vLLM's own flags, without their dashes. trial.plan says which parallel sizes and offload fit your GPUs."
_LEASE = "The nodes give themselves back this long after the first answer."


def create(source: str, out: Path, runtime_of: str | None = None, variant: str | None = None) -> list[str]:
    """Gives what could not be carried over. It never replaces a file."""
    draft, folder = sources.read(source, variant), out.resolve().parent
    runtime = _runtime_of(runtime_of) if runtime_of else lock.default().wanted
    trial = carrying.trial_of(draft, runtime, bool(runtime_of), folder)
    about_runtime = _CHOSEN if runtime_of else _IMAGE if "image" in trial["runtime"] else _SHIPPED
    sections = [
        _comment(f"A trial made from {draft.origin}.")
        + _comment(wording.usable("The page docs/reference/settings.md describes every key."))
        + _left_out(draft),
        _comment(_MODEL) + _yaml(model=trial["model"]),
        _comment(about_runtime) + _yaml(runtime=trial["runtime"]),
        *[_yaml(env=trial["env"])] * bool(trial["env"]),
        _comment(_SERVE) + _yaml(serve=trial["serve"]),
        _comment(_LEASE) + _yaml(lease="2h"),
    ]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        content = "\n".join(sections).encode()
        with out.open("xb") as stream:
            stream.write(content)
    except FileExistsError as error:
        raise unusable(
            f"{out} exists already, and was left as it is", "Give --out another name, or remove it."
        ) from error
    except OSError as error:
        raise unusable(
            f"{out} cannot be written: {error.strerror}", "Give --out a file in a folder of yours."
        ) from error
    return draft.dropped


def _runtime_of(trial: str) -> dict[str, Any]:
    return trials.load(trials.find(trial)).runtime.model_dump(mode="json", exclude_defaults=True)


def _left_out(draft: Draft) -> str:
    listed = (
        textwrap.fill(each, 118, initial_indent="# - ", subsequent_indent="#   ", break_on_hyphens=False)
        for each in draft.dropped
    )
    return "\n".join(["#", "# Not carried over:", *listed, ""]) if draft.dropped else ""


def _comment(text: str) -> str:
    return f"# {text}\n"


def _yaml(**keys: Any) -> str:
    return yaml.safe_dump(keys, sort_keys=False, width=1 << 20)
