"""What the server's log says went wrong, and on which node. The endpoint's file lists the lines to look for."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ..findings import Finding
from . import logs

Served = dict[str, Any]

# Ray gives the address in a remote worker's prefix, and in its own errors.
_ADDRESS = re.compile(r"\b(?:ip=|ip: |IP: )(\d+(?:\.\d+){3})")
_LOCAL_WORKER = re.compile(r"\(\w*Worker\w* pid=\d+\)")
_CHATTER = re.compile(r"\b(DEBUG|INFO|WARNING) \d")
NEARBY_LINES = 80


def of_death(lines: Sequence[str], served: Served, process: dict[str, Any] | None = None) -> Finding:
    """`process` is the one that wrote these lines; by default the first."""
    is_first = process is None or process == (served.get("processes") or [process])[0]
    died, home, which = "The server died", "", ""
    if process and not is_first:
        died, home = f"{process['title'][0].upper()}{process['title'][1:]}, died", process["node"]
        which = f" --node {home} --unit {process['name']}"
    for cause in served["known_causes"]:
        if said := [index for index, line in enumerate(lines) if cause["line"] in line]:
            message = f"{died}: {_quoted([lines[index] for index in said], cause['line'])}"
            if cause["id"] == "gpu-short" and of_offload(lines, served):
                message += ". No worker had logged any offload, so vLLM may have ignored the flag"
            node = "" if cause.get("of_trial") else _node(lines, said[0], served) or home
            return Finding(cause["id"], message, cause["fix"], node)
    index, _ = logs.first_exception(lines) or (None, None)
    node = "" if index is None else _node(lines, index, served)
    return Finding("server-failed", f"{died}: {logs.cause(lines)}", f"Read invoke trial.logs{which}.", node or home)


def of_offload(lines: Sequence[str], served: Served) -> Finding | None:
    evidence = served.get("offload_evidence")
    if not evidence or any(each in line for line in lines for each in evidence):
        return None
    fix = (
        "Check cpu-offload-params against invoke trial.plan. With vLLM 0.27 or earlier, "
        'set VLLM_USE_V2_MODEL_RUNNER: "0" in sublet_env.'
    )
    return Finding("offload-missing", "The trial asks for offload, and no worker logged that it offloaded any", fix)


def remarks(lines: Sequence[str], served: Served) -> Iterator[Finding]:
    for remark in served.get("remarks", []):
        by_node = {_node(lines, index, served): line for index, line in enumerate(lines) if remark["line"] in line}
        for node, line in by_node.items():
            yield Finding(remark["id"], f"vLLM says: {line[line.index(remark['line']) :][:600]}", remark["fix"], node)


def _quoted(lines: Sequence[str], known: str) -> str:
    """As an exception if it is one, and otherwise without the log's own prefix."""
    found = logs.first_exception(lines)
    return found[1] if found and known in found[1] else re.sub(r"^.*?\[\w+\.py:\d+\] ", "", lines[0])[:600]


def _node(lines: Sequence[str], index: int, served: Served) -> str:
    """Empty for the head. An error that the driver relays names its node a few lines away."""
    nearby = range(max(0, index - NEARBY_LINES), min(len(lines), index + NEARBY_LINES))
    for at in sorted(nearby, key=lambda each: abs(each - index)):
        if at == index or not _CHATTER.search(lines[at]):
            if address := _ADDRESS.search(lines[at]):
                return str(served.get("nodes", {}).get(address[1], ""))
            if _LOCAL_WORKER.search(lines[at]):
                break
    return ""
