"""Watches the trial's model server from the head node."""

from __future__ import annotations

import os
import time
from functools import partial
from typing import Any

from .. import client, files, layout, system
from ..bench import tokenizer
from ..bench.stream import Target
from ..findings import Finding, Refusal, conclude, refusal
from ..ledger import checks
from ..machine import proofs
from ..records import Json
from . import diagnosis, logs, progress, soundness, use

# The first request builds the pipeline's graph; vLLM allows it 300 s unless told otherwise.
ANSWER_SECONDS = 330
# For a process that has only just started to open its port.
BEACON_SECONDS = 5


def endpoint() -> dict[str, Any]:
    found: dict[str, Any] | None = files.read_json(layout.ENDPOINT)
    if not found:
        raise refusal("step-missing", "No server has been started", "Run invoke trial.bringup.")
    return found


def _url(served: dict[str, Any]) -> str:
    host = f"[{served['host']}]" if ":" in served["host"] else served["host"]
    return f"http://{host}:{served['port']}"


def ask(served: dict[str, Any], prompt: str, max_tokens: int, chat: bool, timeout: float) -> str:
    key_file = layout.API_KEY if served["has_key"] else None
    return client.complete(_url(served), prompt, max_tokens, served["model"], key_file, chat, timeout)


def known_answer(served: dict[str, Any], timeout: float = ANSWER_SECONDS) -> str:
    question = served["known_answer"]
    for tokens in (2, 16):  # An offloaded model may take a second for each.
        answer = ask(served, question["prompt"], tokens, False, timeout)
        if question["expect"].casefold() in answer.casefold():
            return answer
    message = f"Asked {question['prompt']!r}, the server said {answer!r} and not {question['expect']!r}"
    raise refusal("wrong-answer", message, "Do not trust this configuration; read invoke trial.logs.")


def _is_listening(served: dict[str, Any]) -> bool:
    try:
        client.answers(f"{_url(served)}/health", timeout=5)
    except OSError:
        return False
    return True


def deaths(served: dict[str, Any], node: str) -> list[Finding]:
    """Why the server's processes on this node have died. `node` is its name."""
    found = []
    for process in _processes(served):
        if process["node"] != node:
            continue
        beside = os.path.join(os.path.dirname(served["log"]), f"{process['name']}.log")
        log = beside if process["name"] else served["log"]
        running, lines = system.is_running(process["unit"]), logs.since_start(log)
        if not running or any(fatal in line for line in lines for fatal in served["fatal_lines"]):
            if running:
                time.sleep(1)  # The cause follows the line that announces the failure.
            found.append(diagnosis.of_death(logs.since_start(log), served, process))
    return found


def _processes(served: dict[str, Any]) -> list[dict[str, Any]]:
    """The first release did not list its one."""
    listed: list[dict[str, Any]] = served.get("processes", [])
    return listed or [{"node": "", "name": "", "title": "the server", "unit": layout.SERVER_UNIT}]


def _raise_if_dead(served: dict[str, Any]) -> list[str]:
    """vLLM neither notices that another launcher has gone, nor stops waiting for it."""
    first, *others = _processes(served)
    found = deaths(served, first["node"])
    for each in (each for each in others if each["node"] != first["node"]):
        if problem := checks.problem(each["seen"], BEACON_SECONDS):
            fix = f"Read invoke trial.logs --node {each['node']} --unit {each['name']}."
            found.append(Finding("server-failed", f"The head has lost {each['title']} ({problem})", fix, each["node"]))
    if found:
        raise Refusal(*sorted(found, key=lambda each: each.id == "server-failed"))  # A known cause leads.
    return logs.since_start(served["log"])


def listen(served: dict[str, Any], seconds: float, limit: float) -> dict[str, Any]:
    """Sends no completion. If the server is still loading after `seconds`, says how far it has come."""
    deadline = time.monotonic() + seconds
    while not _is_listening(served):
        lines = _raise_if_dead(served)
        if system.seconds_active(layout.SERVER_UNIT) > limit:
            fix = "Read invoke trial.logs; a large model needs a longer start_timeout."
            why = diagnosis.of_stall(lines, served) or Finding("server-failed", logs.cause(lines[-1:]), fix)
            raise refusal(why.id, f"The server did not listen within {limit:.0f} s: {why.message}", why.fix, why.node)
        if time.monotonic() >= deadline:
            return {"listening": False, "progress": progress.of(lines)}
        time.sleep(0.5)
    if missing := diagnosis.of_offload(logs.from_start(served["log"]), served):
        raise Refusal(missing)
    return {"listening": True, "progress": "listening"}


def wait(served: dict[str, Any], seconds: float, limit: float, long: bool = True) -> dict[str, Any]:
    """The known answer, once the server has proved sound, with a `long` prompt or without; or else its progress."""
    if not (heard := listen(served, seconds, limit))["listening"]:
        return {"answer": None, "progress": heard["progress"]}
    patience = max(ANSWER_SECONDS, limit - system.seconds_active(layout.SERVER_UNIT))
    try:
        answer = known_answer(served, patience)
        context = tokenizer.context(
            Target(_url(served), served["model"], layout.API_KEY if served["has_key"] else None)
        )
        asking = partial(ask, served, chat=False, timeout=patience)
        soundness.check(asking, served["known_answer"], answer, context, long)
    except OSError as error:
        _raise_if_dead(served)
        message = f"The server listens but does not answer: {error}"
        raise refusal("server-failed", message, "Read invoke trial.logs.") from error
    remarks = [each.as_warning() for each in diagnosis.remarks(logs.from_start(served["log"]), served)]
    return {"answer": answer, "health": f"{_url(served)}/health", **conclude(remarks)}


def wait_once(served: Json, seconds: float, limit: float, proof: Json | None, deep: bool) -> Json:
    """As `wait`, but a launch that has been right with the long prompt, which can take minutes, is spared it."""
    if not proof:
        return wait(served, seconds, limit)
    long = deep or not proofs.passed_at(**proof)
    found = wait(served, seconds, limit, long)
    if long and found["answer"]:
        proofs.keep(**proof)
    return found


def state() -> dict[str, Any]:
    """`serving` takes a real completion: /health goes on saying 200 after a worker is lost."""
    served = files.read_json(layout.ENDPOINT)
    if not served:
        return {"state": "starting" if system.is_running(layout.SERVER_UNIT) else "stopped"}
    try:
        _raise_if_dead(served)
        if not _is_listening(served):
            return {"state": "starting"}
        with use.not_counted(served):
            return {"state": "serving", "answer": known_answer(served, timeout=60), "health": f"{_url(served)}/health"}
    except Refusal as failure:
        finding = failure.findings[0]
        return {"state": "failed", "problem": finding.message, "cause": finding.to_json()}
    except OSError as error:
        return {"state": "failed", "problem": str(error)}
