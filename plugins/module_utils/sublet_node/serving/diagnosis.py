"""What the server's log says went wrong, and on which node. The endpoint's file lists the lines to look for."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ..findings import Finding
from . import failures, logs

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
    found = of_log(lines, served) or Finding("server-failed", logs.cause(lines[-1:]), "")
    message = f"{died}: {found.message}"
    if found.id == "gpu-short" and of_offload(lines, served):
        message += ". No worker had logged any offload, so vLLM may have ignored the flag"
    is_of_trial = any(each.get("of_trial") and each["id"] == found.id for each in served["known_causes"])
    return Finding(
        found.id, message, found.fix or f"Read invoke trial.logs{which}.", "" if is_of_trial else found.node or home
    )


def of_log(lines: Sequence[str], served: Served) -> Finding | None:
    """The first real cause, in the log's own words. It has no fix unless it is a known one."""
    passed = (n for n, line in enumerate(lines) if any(each in line for each in served.get("milestones", [])))
    latest = lines[max(passed, default=0) :]
    if found := _cause(latest, served):
        return found
    if echo := logs.first_exception(latest):  # One replica may pass a milestone after another has died.
        return _cause(lines, served) or Finding("server-failed", echo[1], "", _node(latest, echo[0], served))
    return of_stall(latest, served)


def _cause(lines: Sequence[str], served: Served) -> Finding | None:
    """A cause that `follows` is often what the death of another process looks like, so an earlier failure wins."""
    causes, echoes = served["known_causes"], served.get("echoes", [])
    if found := _known(lines, [each for each in causes if not each.get("follows")], served):
        return found
    for index, words in failures.found_in(lines):
        if not any(echo in words for echo in echoes):
            known = next((each for each in causes if each["line"] in words), {"id": "server-failed", "fix": ""})
            return Finding(known["id"], words, known["fix"], _node(lines, index, served))
    return _known(lines, [each for each in causes if each.get("follows")], served)


def _known(lines: Sequence[str], causes: Sequence[dict[str, Any]], served: Served) -> Finding | None:
    for cause in causes:
        words, is_fatal = cause["line"], cause["line"] in served.get("fatal_lines", [])
        said = [n for n, line in enumerate(lines) if words in line]
        if said := [n for n in said if is_fatal or not failures.is_harmless(lines[n], lines[n].find(words))]:
            quoted = _quoted([lines[n] for n in said], words)
            return Finding(cause["id"], quoted, cause["fix"], _node(lines, said[0], served))
    return None


def of_stall(lines: Sequence[str], served: Served) -> Finding | None:
    """The log says that something began, and none of the lines that follow its end."""
    for stall in served.get("stalls", []):
        began = max((n for n, line in enumerate(lines) if stall["line"] in line), default=None)
        if began is not None and not any(each in line for line in lines[began:] for each in stall["until"]):
            message = f"it got no further than {failures.without_prefix(lines[began])[: failures.LONGEST]!r}"
            return Finding(stall["id"], message, stall["fix"], _node(lines, began, served))
    return None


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
            said = line[line.index(remark["line"]) :][:600]
            yield Finding(remark["id"], f"{remark.get('who', 'vLLM')} says: {said}", remark["fix"], node)


def _quoted(lines: Sequence[str], known: str) -> str:
    """As an exception if it is one, and otherwise without the log's own prefix."""
    plain = failures.without_prefix(lines[0])
    quoted = next(
        (words for _, words in failures.found_in(lines) if known in words), plain if known in plain else lines[0]
    )
    return quoted.partition(" [type=")[0][: failures.LONGEST]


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
