"""The tuned MoE configurations that a trial ships to its GPU nodes."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from sublet_node import reading
from sublet_node.findings import refusal

if TYPE_CHECKING:
    from sublet.trial import Trial

MOST_TUNING_BYTES = 1 << 20


def moe_configs(trial: "Trial") -> list[Path]:
    """vLLM finds each by its name, and would meet a damaged one only after the weights had loaded."""
    if not (given := trial.moe_configs):
        return []
    fix = "Name a file that benchmark_moe.py --tune wrote, or a folder of them, and keep their names."
    found = sorted(given.glob("*.json")) if given.is_dir() else [given]
    for file in found:
        try:
            content = file.name.startswith("E=") and json.loads(reading.whole(file, MOST_TUNING_BYTES).decode())
            if not isinstance(content, dict):
                raise ValueError("it is not a JSON object in a file named like E=512,N=1024,device_name=NAME.json")
        except (OSError, RecursionError, ValueError) as error:
            raise refusal("bad-trial", f"moe_configs: {file}: {error}", fix) from error
    if not found:
        raise refusal("bad-trial", f"moe_configs: {given} holds no JSON file", fix)
    return found
