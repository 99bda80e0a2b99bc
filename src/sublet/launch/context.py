"""What the roles know of the trial on one node: `sublet_trial`."""

import getpass
import os
import re
import secrets
import socket
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sublet import trial as trials
from sublet.checkpoint import contents
from sublet.engines.vllm import patching, running
from sublet.launch import environment, preflight, proofs, serving
from sublet.launch.fleet import Fleet, Node
from sublet.loan import lease
from sublet.trial import Trial
from sublet_node import client, durations, files, layout
from sublet_node.findings import Finding, Refusal, refusal


@dataclass(frozen=True)
class Request:
    trial: str  # a name or a path; empty for the running trial, else the inventory's default
    loan: str  # the id for a new loan; empty to make one up
    lease: str  # empty for the trial's own
    needs: list[str]  # the steps that must have run
    borrowing: bool  # false while only the store is filled, which another's loan does not hinder
    strict: bool  # false for preflight, which reports these findings beside its own
    check_mode: bool


def choose_trial(given: str, fleet: Fleet) -> Path:
    default = next((node.host["default_trial"] for node in fleet if node.host["default_trial"]), None)
    if not given and (loan := fleet.loan):
        # On another controller the file may be elsewhere.
        given = loan["trial_file"] if os.path.isfile(loan["trial_file"]) else loan["trial"]
    if not (given or default):
        fix = "Pass --trial, or set sublet_default_trial in the inventory."
        raise refusal("bad-argument", "No trial is named", fix)
    return trials.find(given or str(default))


def new_loan_id(trial_name: str) -> str:
    label = re.sub(r"[^\w.-]+", "-", trial_name, flags=re.ASCII)[:60]
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{label}-{secrets.token_hex(2)}"


def operator() -> str:
    return f"{getpass.getuser()}@{socket.gethostname()}"


def for_node(name: str, fleet: Fleet, request: Request) -> dict[str, Any]:
    path = choose_trial(request.trial, fleet)
    trial, node = trials.load(path), fleet.nodes[name]
    chosen = trial.runtime.engine
    runtime_key, checkpoint_key = files.fingerprint(trial.runtime.wanted()), contents.key(trial.model)
    serve = serving.describe(trial, fleet, smoke=False)

    findings = [*fleet.shape_findings(trial), *fleet.machine_findings(), *_key_findings(trial)]
    findings += _source_findings(trial, fleet)
    if request.borrowing:
        findings += fleet.loan_findings(path.stem, operator(), serve["endpoint"]["settings"], trial.engine)
    missing = _missing_steps(fleet, trial, request.needs, runtime_key, checkpoint_key)
    if not request.check_mode:
        findings += missing
    if request.strict and fleet.absent:
        message = f"This step needs every node, and lacks {', '.join(fleet.absent)}"
        findings.append(Finding("step-missing", message, "Mend what failed there, and do not use --limit."))
    if request.strict and findings:
        raise Refusal(*findings)

    def environment_of(each: Node) -> dict[str, str]:
        prefix = each.facts["runtimes"].get(runtime_key, {}).get("path", "")
        return environment.of(each, prefix, fleet.head.facts["address"] if fleet.head else "", chosen)

    ray_ports = environment.ray_ports(node.host["ray_port"])
    smoke = trial.smoke and serving.describe(trial, fleet, smoke=True)
    runs = [serve, *([smoke] if smoke else [])]
    share = max(run["gpu_share"] for run in runs)
    ports = {
        "ray": [[ray_ports["port"], ray_ports["max-worker-port"]]],
        "server": [[port, port] for port in {run["endpoint"]["port"] for run in runs} if node.host["is_head"]],
    }
    term = request.lease or trial.lease
    has_source = name == trial.model.node or (trial.model.shared and node.gpus(trial))
    known = (each.facts["checkpoints"].get(checkpoint_key) for each in fleet)
    return {
        "name": path.stem,
        "file": str(path),
        "settings": trial.model_dump(mode="json"),
        "problems": [each.to_json() for each in findings if each.node in (name, "")],
        "unverified": "; ".join(dict.fromkeys(each.message for each in missing)),
        # Preflight changes nothing, and the steps that only fill the store rely on no lease.
        "rearm": request.strict and request.borrowing and _needs_arming(node),
        "waive": [*trial.waive, *node.host["waive"]],
        "takes_part": node.takes_part(trial),
        "gpus": node.gpus(trial),
        "loan": {**_loan(path, fleet, request), "engine": trial.engine},
        "lease_seconds": lease.seconds_left(term) if request.borrowing and not node.facts["loan"] else None,
        "lease_is_clock_time": lease.is_clock_time(term),
        "runtime_key": runtime_key,
        "runtime": node.facts["runtimes"].get(runtime_key),
        "checkpoint_key": checkpoint_key,
        "checkpoint": node.facts["checkpoints"].get(checkpoint_key),
        "source_folder": trial.model.folder if has_source else None,
        "known_checkpoint": next(filter(None, known), None),
        "environment": environment_of(node),
        "cache": environment.cache_folder(node),
        "ray_ports": ray_ports,
        "preflight": {
            **preflight.wanted(trial, node, ports, share, node.facts["runtimes"].get(runtime_key, {}).get("path")),
            "borrowing": request.borrowing,
        },
        "members": {
            each.name: {
                "address": each.facts["address"],
                "gpus": len(each.host["gpus"]),
                "fabric": environment.fabric(each.host),
                "interface": each.host["fabric_interface"],
            }
            for each in fleet
        },
        "peers": {
            f"Ray on {each.name}": {"unit": layout.RAY_UNIT}
            if each is node
            else {"tcp": f"{each.facts['address']}:{ray_ports['node-manager-port']}"}
            for each in fleet
        },
        "node_local_variables": sorted({chosen.api_key_variable}.union(*map(environment_of, fleet))),
        "patches": [patching.PATCHES[patch] for patch in trial.patches],
        "moe_configs": list(map(str, serving.moe_configs(trial))),
        "gpu_share": share,
        "proofs": proofs.wanted(trial, fleet),
        "server_running": fleet.server_running,
        "server_is_current": fleet.server_settings == serve["endpoint"]["settings"],
        "start_seconds": durations.seconds(trial.start_timeout),
        "serve": serve,
        "smoke": smoke,
        "engine": {
            "title": chosen.title,
            "uses_ray": chosen.uses_ray,
            "node_local_variables_file": running.NODE_LOCAL_VARIABLES_FILE,
            "api_key_variable": chosen.api_key_variable,
            "flag_check": chosen.flag_check,
            "flag_help": chosen.flag_help,
            "commands": [run["command"] for run in runs],
            "packages": trial.runtime.decisive(),
        },
    }


def _needs_arming(node: Node) -> bool:
    return bool(node.facts.get("guard", {}).get("needs_arming"))


def _source_findings(trial: Trial, fleet: Fleet) -> Iterator[Finding]:
    names = [*fleet.nodes, *fleet.absent]
    if trial.model.node and trial.model.node not in names:
        message = f"model.source is on {trial.model.node}, which the inventory does not have"
        yield Finding("bad-trial", message, f"Name one of {', '.join(names)}.")


def _key_findings(trial: Trial) -> Iterator[Finding]:
    try:
        if trial.api_key_file:
            client.read_key(str(trial.api_key_file))
    except OSError as error:
        yield Finding("bad-trial", f"api_key_file: {error}", "Make a key with openssl rand -hex 32.")


def _loan(path: Path, fleet: Fleet, request: Request) -> dict[str, Any]:
    """The loan under way, or a new one. If invoke has chosen an id, it never joins another's loan."""
    loan_id = request.loan or (fleet.loan or {}).get("id") or new_loan_id(path.stem)
    if not re.fullmatch(r"\d[\w.-]*", loan_id, re.ASCII):
        raise refusal("bad-argument", f"{loan_id!r} is not a loan id", "Leave `loan` unset.")
    members = {node.name: node.facts.get("identity") for node in fleet}
    return {"id": loan_id, "trial": path.stem, "trial_file": str(path), "operator": operator(), "members": members}


def _missing_steps(
    fleet: Fleet, trial: Trial, needs: list[str], runtime_key: str, checkpoint_key: str
) -> list[Finding]:
    def recorded(step: str, node: Node) -> bool:
        return step in (node.facts["loan"] or {}).get("steps", [])

    def staged(node: Node) -> bool:
        record = node.facts["checkpoints"].get(checkpoint_key)
        return not node.gpus(trial) or bool(record and not record.get("partial"))

    def leased(node: Node) -> bool:
        return recorded("lease", node) and None not in (node.facts["user"], node.facts["loan_gid"])

    def ray_is_ready(node: Node) -> bool:
        """For an engine without Ray, that step stops ours and makes the serving user's folders."""
        if trial.runtime.engine.uses_ray:
            return bool(node.facts["ray"] == "active")
        return node.facts["ray"] != "active" and recorded("ray", node) if node.host["is_head"] else True

    has_run: dict[str, Callable[[Node], bool]] = {
        "runtime": lambda node: runtime_key in node.facts["runtimes"] or not node.takes_part(trial),
        "stage": staged,
        "lease": leased,
        "ray": ray_is_ready,
        "fabric": lambda node: recorded("fabric", node) or not (node.host["is_head"] and trial.runtime.engine.uses_ray),
    }
    for step, check in has_run.items():
        if lacking := [node.name for node in fleet if step in needs and not check(node)]:
            message = f"trial.{step} has not run on {', '.join(lacking)}"
            return [Finding("step-missing", message, f"Run invoke trial.{step} first, or invoke trial.bringup.")]
    return []
