"""One run of the server, as the model_server role needs it."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sublet.checkpoint import contents
from sublet.engines import serve_flags
from sublet.launch import companions, launches
from sublet.launch.fleet import Fleet
from sublet.launch.launch import Launch
from sublet.trial import Trial, is_loopback
from sublet_node import client, durations, files, layout


def describe(
    trial: Trial, fleet: Fleet, smoke: bool, offload_gb: float | None = None, split: Sequence[int] | None = None
) -> dict[str, Any]:
    """`endpoint` is kept on the head, so that status, ask and tunnel need no trial file.

    The plan gives the last two for auto. Until then the command offloads nothing, so that vLLM's parser takes it.
    """
    chosen, launch = trial.runtime.engine, launches.of(trial, fleet, smoke, offload_gb, split)
    flags, server = trial.as_run(smoke, offload_gb).flags(), launch.processes[0]
    shipment = companions.of_run(trial.as_run(smoke))
    waived = {*trial.waive, *(fleet.head.host["waive"] if fleet.head else [])}
    return {
        "name": server.name,
        "auto": serve_flags.wants_auto_offload(trial.flags(smoke)),
        "command": server.argv,
        "environment": server.env,
        "processes": [{**asdict(each), "script": f"{layout.RUN}/{each.name}.sh"} for each in launch.processes],
        "watches": {
            node: {each.title: each.watches[node] for each in launch.processes if node in each.watches}
            for node in fleet.nodes
        },
        "files": {path: str(source) for path, source in launch.files.items()},
        "links": {each.link: key for key, each in shipment.companions.items()},
        "unstaged": shipment.unstaged,
        "basis": files.fingerprint(
            [
                launch.fingerprint,
                server.argv,
                server.env,
                trial.known_answer.model_dump(),
                launches.footing(trial, fleet),
            ]
        ),
        "gpu_share": chosen.gpu_share(flags, trial.runtime.release),
        "endpoint": {
            **serve_flags.endpoint(flags),
            "settings": _settings(trial, launch, smoke),
            "fingerprint": launch.fingerprint,
            "precision": _precision(trial, flags),
            "shared_at": _shared_at(flags, fleet),
            "idle": trial.idle and durations.seconds(trial.idle),
            "has_key": bool(trial.api_key_file),
            "known_answer": trial.known_answer.model_dump(),
            "nodes": {node.facts["address"]: node.name for node in fleet},
            "processes": [
                {"node": each.node, "name": each.name, "title": each.title, "unit": each.unit}
                | {"seen": each.watches[server.node]}
                for each in launch.processes
            ],
            **chosen.log_guide(),
            "memory_lines": list(chosen.memory_lines),
            "offload_evidence": [] if "offload-missing" in waived else list(chosen.offload_evidence(flags)),
            "remarks": [each for each in chosen.remarks if each["id"] not in waived],
        },
    }


def _precision(trial: Trial, flags: serve_flags.Flags) -> str:
    """Of all by which a server can give up accuracy on purpose: its weights, its engine and its number formats."""
    formats = {name: value for name, value in flags.items() if re.search("dtype|quant|cache-type|^ct[kv]$|^kt-", name)}
    return files.fingerprint([trial.engine, contents.key(trial.model), formats])


def _shared_at(flags: serve_flags.Flags, fleet: Fleet) -> str | None:
    """The URL for a colleague, of a server that listens beyond loopback."""
    if is_loopback(host := flags["host"]) or not fleet.head:
        return None
    named = fleet.head.facts.get("name_on_network", fleet.head.name) if host in ("0.0.0.0", "::") else host
    return f"{client.address(named, flags['port'])}/v1"


def is_current(wanted: dict[str, Any], fleet: Fleet) -> bool:
    """Whether the running server has that endpoint's fingerprint.

    One that the first release started has only `settings`, which says nothing of its key.
    """
    if not (fleet.server_running and fleet.head and (served := fleet.head.facts["endpoint"])):
        return False
    if "fingerprint" in served:
        return bool(served["fingerprint"] == wanted["fingerprint"])
    return served["settings"] == wanted["settings"] and not wanted["has_key"]


def _settings(trial: Trial, launch: Launch, smoke: bool) -> str:
    """The first release's fingerprint, which is of the trial file alone."""
    tuned = {Path(path).name: source.read_text(errors="replace") for path, source in launch.files.items()}
    decisive = trial.model_dump(mode="json", include={"model", "patches", "object_store"})
    decisive["model"] = {name: value for name, value in decisive["model"].items() if value}
    settings = [decisive, trial.runtime.wanted(), trial.flags(smoke), bool(trial.api_key_file)]
    return files.fingerprint(settings + [each for each in (trial.split(smoke), tuned, trial.env) if each])
