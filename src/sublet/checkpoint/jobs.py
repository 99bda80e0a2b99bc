"""The base of the actions that give a node a job, and follow it."""

import base64
import json
import os
import re
from typing import Any
from urllib.parse import urlsplit

from sublet.loan import node_command
from sublet.playing.action import ControllerAction
from sublet_node import durations, system
from sublet_node.findings import Finding, Refusal
from sublet_node.records import Host
from sublet_node.weights.manifests import Manifest
from sublet_node.weights.sources import SETTINGS

POLL_SECONDS = 10


class JobAction(ControllerAction):
    def call(self, task_vars: Any, state: str, **arguments: Any) -> dict[str, Any]:
        result: dict[str, Any] = self._execute_module("sublet_job", {"state": state, **arguments}, task_vars=task_vars)
        return _checked(result)

    def job(self, task_vars: Any, what: str, kind: str, settings: Any) -> str:
        host = task_vars["sublet_host"]
        environment = {name: str(value) for name, value in host["env"].items() if SETTINGS.fullmatch(name)}
        limit = host["rate_limit"]
        return json.dumps(
            {"what": what, "kind": kind, "settings": settings, "limit": limit, "environment": environment}
        )

    def start(self, task_vars: Any, job: str) -> str:
        return str(
            self.call(task_vars, "started", job=job, program=base64.b64encode(node_command.build()).decode())["id"]
        )

    def follow(self, task_vars: Any, id: str) -> dict[str, Any]:
        while "result" not in (status := self.call(task_vars, "awaited", id=id, seconds=POLL_SECONDS)):
            self.show(f"{task_vars['inventory_hostname']}: {progress(status)}")
        return _checked(status["result"])


def _checked(result: dict[str, Any]) -> dict[str, Any]:
    if result.get("failed"):
        said = result.get("module_stderr") or result.get("msg")
        unforeseen = Finding("task-failed", str(said), "Remove the cause and run this command again.")
        raise Refusal(*map(Finding.from_json, result.get("findings") or [unforeseen.to_json()]))
    return result


def progress(status: dict[str, Any]) -> str:
    done, total, rate = min(status["done"], status["total"]), status["total"], status["rate"]
    if not total:
        return "supplying its peers" if status["serving"] else "reading headers"
    said = f"{'copied' if status['kind'] == 'copy' else 'verified'} {system.amount(done)} of {system.amount(total)}"
    return said + (f", {system.amount(rate)}/s, {durations.text((total - done) / rate)} left" if rate else ", waiting")


def hub_of(host: Host, manifest: Manifest) -> str | None:
    """Where this node would fetch the files from, if it may."""
    offline = os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE")
    if not manifest["commit"] or not host["downloads"] or offline:
        return None
    endpoint = host["env"].get("HF_ENDPOINT")
    if not endpoint:
        endpoint = os.environ.get("HF_ENDPOINT") or "https://huggingface.co"
        # The controller's own loopback is not the node's, and a password in the address stays here.
        if "@" in urlsplit(endpoint).netloc or re.fullmatch(
            r"localhost|127\..*|::1", urlsplit(endpoint).hostname or ""
        ):
            return None
    return f"{str(endpoint).rstrip('/')}/{manifest['source']}/resolve/{manifest['commit']}"
