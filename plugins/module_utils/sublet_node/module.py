"""What every Ansible module of ours does around its one job."""

from __future__ import annotations

import ast
import inspect
import os
from collections.abc import Callable
from typing import Any

from .findings import Finding, Refusal
from .records import Json

Job = Callable[..., Json]

HIDDEN = {"no_log": True}  # for an argument that is secret, or too long for the journal
_TYPES = {"Json": "dict", "Any": "raw"}


def argument_spec(job: Job, /, **more: Json) -> dict[str, Json]:
    """From the job's signature. Its annotations are read as text, since Python 3.9 cannot evaluate `str | None`."""
    spec = {}
    for name, parameter in inspect.signature(job).parameters.items():
        kind, _, inner = parameter.annotation.removesuffix(" | None").removesuffix("]").partition("[")
        option: Json = {"required": True} if parameter.default is parameter.empty else {"default": parameter.default}
        if kind == "Literal":
            kind, option = "str", {**option, "choices": ast.literal_eval(f"[{inner}]")}
        elif kind == "list":
            option["elements"] = _TYPES.get(inner, inner)
        if name != "dry_run":
            spec[name] = {"type": _TYPES.get(kind, kind), **option, **more.get(name, {})}
    return spec


def serve(module_class: Any, job: Job, /, check_mode: bool = True, **more: Json) -> None:
    """Calls `job` with the task's arguments, and `dry_run` if it takes that. A refusal becomes a failed task.

    `more` adds to an argument's spec what a signature cannot say.
    """
    os.umask(0o022)
    module = module_class(argument_spec(job, **more), supports_check_mode=check_mode)
    mode = {"dry_run": module.check_mode} if "dry_run" in inspect.signature(job).parameters else {}
    try:
        result = job(**mode, **module.params)
    except Refusal as refusal:
        module.fail_json(**refusal.result())
    for finding in map(Finding.from_json, result.get("findings", [])):
        if not finding.stops:  # The others are for the role to refuse with, once it has done all that it can.
            module.warn(str(finding))
    module.exit_json(**{"changed": False, **result})
