"""What every Ansible module of ours does around its one job."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from .findings import Finding, Refusal


def serve(module: Any, job: Callable[..., dict[str, Any]]) -> None:
    """Calls `job` with the module's parameters and `dry_run`, and turns a refusal into a failed task."""
    os.umask(0o022)
    try:
        result = job(dry_run=module.check_mode, **module.params)
    except Refusal as refusal:
        module.fail_json(**refusal.result())
    for finding in map(Finding.from_json, result.get("findings", [])):
        if not finding.stops:  # The others are for the role to refuse with, once it has done all that it can.
            module.warn(str(finding))
    module.exit_json(**{"changed": False, **result})
