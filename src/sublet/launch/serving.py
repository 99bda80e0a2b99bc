"""One run of the server, as the model_server role needs it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sublet.engines import serve_flags
from sublet.engines.vllm import patching, running
from sublet.launch.fleet import Fleet
from sublet.trial import Trial
from sublet_node import files, layout, reading
from sublet_node.findings import refusal

MOST_TUNING_BYTES = 1 << 20


def describe(
    trial: Trial, fleet: Fleet, smoke: bool, offload_gb: float | None = None, split: Sequence[int] | None = None
) -> dict[str, Any]:
    """`endpoint` is kept on the head, so that status, ask and tunnel need no trial file.

    The plan gives the last two for auto. Until then the command offloads nothing, so that vLLM's parser takes it.
    """
    chosen = trial.runtime.engine
    asked, auto = trial.flags(smoke), serve_flags.wants_auto_offload(trial.flags(smoke))
    flags = {**asked, serve_flags.OFFLOAD_FLAG: offload_gb or 0} if auto else asked
    tuned = {file.name: file.read_text() for file in moe_configs(trial)}
    decisive = trial.model_dump(mode="json", include={"model", "patches", "object_store"})
    decisive["model"] = {name: value for name, value in decisive["model"].items() if value}
    settings = [decisive, trial.runtime.wanted(), asked, bool(trial.api_key_file)]
    waived = {*trial.waive, *(fleet.head.host["waive"] if fleet.head else [])}
    return {
        "name": "smoke" if smoke else "serve",
        "auto": auto,
        "command": chosen.command(flags, bool(trial.api_key_file)),
        "environment": {
            **patching.driver_environment(trial.patches),
            **running.split_environment(split or trial.split(smoke)),
            **({running.MOE_CONFIGS_VARIABLE: layout.MOE_CONFIGS} if tuned else {}),
        },
        "gpu_share": chosen.gpu_share(flags),
        "endpoint": {
            **serve_flags.endpoint(flags),
            "settings": files.fingerprint(settings + [each for each in (trial.split(smoke), tuned) if each]),
            "has_key": bool(trial.api_key_file),
            "known_answer": trial.known_answer.model_dump(),
            "nodes": {node.facts["address"]: node.name for node in fleet},
            "fatal_lines": list(chosen.fatal_lines),
            "known_causes": list(chosen.known_causes),
            "memory_lines": list(chosen.memory_lines),
            "offload_evidence": [] if "offload-missing" in waived else list(chosen.offload_evidence(flags)),
            "remarks": [each for each in chosen.remarks if each["id"] not in waived],
        },
    }


def moe_configs(trial: Trial) -> list[Path]:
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
