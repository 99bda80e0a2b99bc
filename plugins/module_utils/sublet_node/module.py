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
    for caution in result.get("cautions", []):  # Findings that stop nothing; `warnings` is Ansible's own key.
        module.warn(str(Finding.from_json(caution)))
    module.exit_json(**{"changed": False, **result})
