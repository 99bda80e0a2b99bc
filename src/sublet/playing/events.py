"""Gathers results, findings and progress from the events of one run of Ansible."""

import os
import signal
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from sublet import wording
from sublet_node.findings import Finding, Refusal
from sublet_node.serving.logs import COLOUR

_TASK_ENDS = ("runner_on_ok", "runner_on_failed", "runner_on_skipped", "runner_on_unreachable")


@dataclass
class Run:
    # By node, then by module or action: its latest result.
    results: dict[str, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))
    findings: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    changed: bool = False

    def of(self, action: str) -> dict[str, Any]:
        return {node: done[action] for node, done in sorted(self.results.items()) if action in done}

    def checked(self) -> "Run":
        if self.findings:
            raise Refusal(*self.findings, warnings=self.warnings)
        return self

    def outcome(self) -> dict[str, Any]:
        """The JSON keys of any step."""
        return {"changed": self.changed, "warnings": [each.to_json() for each in self.warnings]}


@dataclass(frozen=True)
class Listener:
    doing: Callable[[str], None] = lambda _: None  # passing: the task under way
    note: Callable[[str], None] = lambda _: None  # worth keeping on the screen
    finished: Callable[[bool], None] = lambda _: None  # a playbook has passed; whether it changed anything
    after: float = 0  # `doing` hears of a task once it has lasted this many seconds


class Events:
    def __init__(self, listener: Listener, seconds_to_start: float) -> None:
        self.listener, self.run = listener, Run()
        self.must_start_by, self.never_started = time.monotonic() + seconds_to_start, False
        self.awaited: dict[tuple[str, str], str] = {}  # what has begun and not ended, by node and task
        self.lost: dict[str, str] = {}  # by node
        self.output: list[str] = []
        self.pid: int | None = None
        self.unsaid: tuple[str, float] | None = None  # what is under way, and when to say so
        self.stopped = self.playbook_changed = False

    def stop(self, *_: Any) -> None:
        """Ansible passes SIGTERM on to its workers. The runner's own way, SIGKILL, would leave them running."""
        self.stopped = True
        if self.pid:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGTERM)

    def _doing(self, what: str, after: float = 0) -> None:
        self.unsaid = (what, time.monotonic() + after)
        self.say_if_due()

    def say_if_due(self) -> None:
        if self.unsaid and time.monotonic() >= self.unsaid[1]:
            self.listener.doing(self.unsaid[0])
            self.unsaid = None

    def must_be_killed(self, cancelled: bool) -> bool:
        if cancelled and not self.stopped:
            self.stop()
        # An inventory script can hang, and no task's limit applies to it.
        self.never_started = self.pid is None and time.monotonic() > self.must_start_by
        return (self.stopped and self.pid is None) or self.never_started

    def account(self, finished: bool) -> None:
        """A node with a result missing has none, like one that was not reached: nothing is made of half of them."""
        if self.never_started:
            self.output.append("it did not finish reading the inventory in time")
        if finished:  # Else Ansible's failure is reported, and may be why a task has no end.
            self.lost |= {node: task for (node, _), task in self.awaited.items()}
        for node, task in self.lost.items():
            self.run.results.pop(node, None)
            message = f"{task}: its result did not reach this command, so what was done or found is unknown"
            fix = f"Make room in {tempfile.gettempdir()} if it is full, and run this command again."
            self._add(Finding("result-lost", message, fix, node))

    def _track(self, kind: str | None, node: str, data: dict[str, Any]) -> None:
        """The runner passes each event through a file, and goes on if that fails."""
        key = (node, data.get("task_uuid", "")) if node else ("", "")
        if kind in ("runner_on_start", "playbook_on_start"):
            self.awaited[key] = data.get("task", "The playbook")
        elif kind in (*_TASK_ENDS, "playbook_on_stats"):
            self.awaited.pop(key, None)
        action = data.get("task_action", "").rpartition(".")[2]
        if kind == "runner_on_ok" and not data.get("res") and action.startswith(("sublet_", "set_fact")):
            self.lost[node] = data["task"]

    def handle(self, event: dict[str, Any]) -> bool:
        kind, data = event.get("event"), event.get("event_data", {})
        node, result = data.get("host", ""), data.get("res") or {}
        self._track(kind, node, data)
        if kind == "playbook_on_start":
            self.pid = event.get("pid")
            if self.stopped:
                self.stop()
        elif kind == "playbook_on_stats" and not self.run.findings:
            self.unsaid = None
            self.listener.finished(self.playbook_changed)
            self.playbook_changed = False
        elif kind == "playbook_on_task_start":
            self._doing(data["task"].rpartition(" | ")[2].rpartition(" : ")[2], self.listener.after)
        elif kind == "runner_retry" and result.get("progress"):
            self._doing(result["progress"])
        elif kind == "runner_on_ok":
            self._succeeded(node, data["task_action"].rpartition(".")[2], result)
        elif kind == "runner_on_failed":
            self._failed(node, data["task"], result)
        elif kind == "runner_on_unreachable":
            said = str(result.get("msg", "")).rpartition("via ssh:")[2].strip() or "the connection was closed"
            fix = "See that ssh reaches it without a prompt, then run this command again."
            self._add(Finding("unreachable", f"SSH failed: {said}", fix, node))
        elif kind in ("verbose", "error", "warning") and (line := COLOUR.sub("", event["stdout"]).strip()):
            if line.startswith("sublet: "):
                self.listener.note(line.removeprefix("sublet: "))
            elif line.startswith("sublet> "):
                self._doing(line.removeprefix("sublet> "))
            else:
                self.output.append(line)
        return False  # The runner then keeps no copy of the event.

    def _succeeded(self, node: str, action: str, result: dict[str, Any]) -> None:
        self.run.results[node][action] = result
        if result.get("changed"):
            self.run.changed = self.playbook_changed = True
        self._warned(node, result)
        if action == "debug" and (said := result.get("msg")):
            for line in said if isinstance(said, list) else [said]:
                self.listener.note(f"{node}: {line}")

    def _failed(self, node: str, task: str, result: dict[str, Any]) -> None:
        self._warned(node, result)
        for failure in [each for each in result.get("results", []) if each.get("failed")] or [result]:
            if waited := failure.get("timedout"):
                message = f"{task}: the node gave no result within {waited['period']} s, and may still be at work"
                fix = "Look at the node, then run this command again. ANSIBLE_TASK_TIMEOUT sets the seconds to wait."
                self._add(Finding("unreachable", message, fix, node))
                continue
            said = str(failure.get("stderr") or failure.get("msg") or "its output is hidden").strip()[-1500:]
            if failure.get("rc") and failure.get("stdout"):  # a script run through a terminal has no stderr
                said = str(failure["stdout"]).strip()[-1500:]
            unforeseen = Finding("task-failed", f"{task}: {said}", "Remove the cause and run this command again.")
            for finding in failure.get("findings") or [unforeseen.to_json()]:
                if (found := Finding.from_json(finding, node)).stops:
                    self._add(found)

    def _warned(self, node: str, result: dict[str, Any]) -> None:
        for warning in (Finding.from_json(each, node) for each in result.get("findings", [])):
            if not warning.stops and warning not in self.run.warnings:
                self.run.warnings.append(warning)
                self.listener.note(f"Warning: {wording.finding(warning)}".replace("\n", "\n      "))

    def _add(self, finding: Finding) -> None:
        if finding not in self.run.findings:
            self.run.findings.append(finding)
