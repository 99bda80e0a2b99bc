"""What the roles know of the trial on one node: `sublet_trial`."""

import getpass
import hashlib
import json
import os
import re
import secrets
import socket
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sublet import trial as trials
from sublet.checkpoint import contents
from sublet.engines.vllm import running
from sublet.launch import companions, environment, launches, preflight, prerequisites, proofs, serving, warm_up
from sublet.launch.fleet import Fleet, Node
from sublet.loan import lease
from sublet.trial import Trial
from sublet_node import client, durations, layout
from sublet_node.findings import Finding, conclude, refusal, standing
from sublet_node.lease import terms
from sublet_node.serving import hunks

# Given an address and a port, it accepts connections, and reads and says nothing.
_BEACON = """
import contextlib, socket, sys
beacon = socket.create_server((sys.argv[1], int(sys.argv[2])))
while True:
    with contextlib.suppress(ConnectionError):
        beacon.accept()[0].close()
"""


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
    runtime_key, checkpoint_key = trial.runtime.key, contents.key(trial.model)
    placed, variables = launches.placements(trial, fleet), launches.environments(trial, fleet)
    serve = serving.describe(trial, fleet, smoke=False)
    is_current = serving.is_current(serve["endpoint"], fleet)

    findings = [*fleet.shape_findings(trial), *fleet.machine_findings(), *_key_findings(trial)]
    findings += _source_findings(trial, fleet)
    if request.borrowing:
        settings = serve["endpoint"]["settings" if is_current else "fingerprint"]  # The second matches no server.
        findings += fleet.loan_findings(path.stem, operator(), settings, trial.engine)
        for each in fleet:
            refused = terms.findings(each.facts.get("terms", {}), placed[each.name].gpus)
            findings += (replace(finding, node=each.name) for finding in refused)
    missing = prerequisites.missing(fleet, trial, request.needs)
    if "lease" in request.needs:
        missing = fleet.switch_findings(path, operator()) or missing
    if not request.check_mode:
        findings += missing
    if request.strict and fleet.absent:
        message = f"This step needs every node, and lacks {', '.join(fleet.absent)}"
        findings.append(Finding("step-missing", message, "Fix what failed there, and do not use --limit."))
    waive = [*trial.waive, *node.host["waive"]]
    if request.strict:
        conclude(standing(findings, waive))

    ray_ports = environment.ray_ports(node.host["ray_port"])
    smoke = trial.smoke and serving.describe(trial, fleet, smoke=True)
    runs = [serve, *([smoke] if smoke else [])]
    share = max(run["gpu_share"] for run in runs)
    own_ports = {port for run in runs for each in run["processes"] if each["node"] == name for port in each["ports"]}
    has_fabric = bool(trial.runtime.ray) or len(fleet.nodes) + len(fleet.absent) > 1
    ports = {
        "ray": [[ray_ports["port"], ray_ports["max-worker-port"]]] * has_fabric,
        "server": [[port, port] for port in sorted(own_ports)],
    }
    # What listens on each node from step 6 on.
    listening = ray_ports["node-manager-port"] if trial.runtime.ray else ray_ports["port"] + layout.BEACON_PORT_OFFSET
    open_ports = {each: listening for each in placed if placed[each].needs_runtime and has_fabric}
    prefix, spans = node.facts["runtimes"].get(runtime_key, {}).get("path"), launches.spans_nodes(trial, fleet)
    cluster = launches.of(trial, fleet).cluster
    commands = [companions.checkable(each["argv"]) for run in runs for each in run["processes"]]
    diffs = trial.own_diffs()
    term = request.lease or trial.lease
    has_source = name == trial.model.node or (trial.model.shared and placed[name].needs_weights)
    known = (each.facts["checkpoints"].get(checkpoint_key) for each in fleet)
    return {
        "name": path.stem,
        "file": str(path),
        "settings": trial.model_dump(mode="json"),
        "problems": [each.to_json() for each in findings if each.node in (name, "")],
        "unverified": "; ".join(dict.fromkeys(each.message for each in missing)),
        # Preflight changes nothing, and the steps that only fill the store rely on no lease.
        "rearm": request.strict and request.borrowing and _needs_arming(node),
        "waive": waive,
        "placement": asdict(placed[name]),
        "takes_part": placed[name].needs_runtime,
        "gpus": placed[name].gpus,
        "cluster": cluster and asdict(cluster),
        "beacon_program": _BEACON,
        "beacon": None if cluster else open_ports.get(name),
        "loan": {**_loan(path, fleet, request), "engine": trial.engine},
        "lease_seconds": lease.seconds_left(term) if request.borrowing and not node.facts["loan"] else None,
        "lease_is_clock_time": lease.is_clock_time(term),
        "runtime_key": runtime_key,
        "runtime": node.facts["runtimes"].get(runtime_key),
        "checkpoint_key": checkpoint_key,
        "checkpoint": node.facts["checkpoints"].get(checkpoint_key),
        "source_folder": trial.model.folder if has_source else None,
        "known_checkpoint": next(filter(None, known), None),
        "companions": [_companion(each, node, fleet) for each in companions.of_trial(trial)],
        "environment": variables[name],
        "variables": node.variables(trial),
        "container": _container(trial, node),
        "is_adoptable": trial.runtime.is_adoptable,
        "cache": environment.cache_folder(node),
        "ray_ports": ray_ports,
        "preflight": {
            **preflight.wanted(trial, node, ports, share, prefix),
            "takes_part": placed[name].needs_runtime,
            "gpus": placed[name].gpus,
            "has_fabric": has_fabric,
            "is_fenced": any(each["node"] == name and each["peers"] for run in runs for each in run["processes"]),
            "borrowing": request.borrowing,
        },
        "members": {
            each.name: {
                "address": each.facts["address"],
                "gpus": len(placed[each.name].gpus),
                "port": open_ports.get(each.name) if spans else None,
                "fabric": environment.fabric(each.host),
                "interface": each.host["fabric_interface"],
            }
            for each in fleet
        },
        "peers": _peers(node, fleet, open_ports, bool(cluster)),
        "node_local_variables": sorted({chosen.api_key_variable}.union(*variables.values())),
        "patches": [_patch(chosen.patches[patch], diffs, bool(trial.runtime.image)) for patch in trial.our_patches()],
        "diffs": hunks.packed(diffs),
        "moe_configs": [source for path, source in serve["files"].items() if path.startswith(layout.MOE_CONFIGS)],
        "gpu_share": share,
        # A smoke run comes first, and an automatic offload is decided once the GPUs are free.
        "early_imports": [] if trial.runtime.image or smoke or serve["auto"] else list(chosen.early_imports),
        "stages": warm_up.stages(trial, fleet, name),
        "proofs": proofs.wanted(trial, fleet),
        "server_running": fleet.server_running,
        "server_is_current": is_current,
        "start_seconds": durations.seconds(trial.start_timeout),
        "serve": serve,
        "smoke": smoke,
        "engine": {
            "title": chosen.title,
            "uses_ray": bool(cluster),  # for playbooks written against the first release
            "node_local_variables_file": running.NODE_LOCAL_VARIABLES_FILE,
            "api_key_variable": chosen.api_key_variable,
            "flag_check": chosen.flag_check,
            "describe_image": chosen.describe_image,
            "flag_help": chosen.flag_help,
            "commands": commands,
            "digest": hashlib.sha256(json.dumps([*commands, *diffs]).encode()).hexdigest(),
            "packages": trial.runtime.decisive(),
        },
    }


def _companion(companion: companions.Companion, node: Node, fleet: Fleet) -> dict[str, Any]:
    known = next(filter(None, (each.facts["checkpoints"].get(companion.key) for each in fleet)), None)
    own = node.facts["checkpoints"].get(companion.key, {})
    return {"model": companion.model.model_dump(), "holds": companion.holds, "known": known, "path": own.get("path")}


def _container(trial: Trial, node: Node) -> dict[str, Any] | None:
    """As sublet_node.serving.container takes it, once the node has the trial's image."""
    if not (image := node.runtime(trial).get("image")):
        return None
    keys = [contents.key(trial.model), *(each.key for each in companions.of_trial(trial))]
    return {
        "image": image,
        **{key: node.host.get(key) for key in ("user", "gpus", "infiniband")},
        "cache": environment.cache_folder(node),
        "weights": [record["path"] for key in keys if (record := node.facts["checkpoints"].get(key))],
    }


def _patch(patch: Mapping[str, str], diffs: list[dict[str, Any]], has_image: bool) -> dict[str, Any]:
    """The ledger keeps one change for a file, so one that a diff changes too gets this patch by the hook."""
    touched = {name for diff in diffs for file in diff["files"] for name in (file["from"], file["to"])}
    return {**patch, **({"by_hook": True} if has_image or f"{patch['module'].replace('.', '/')}.py" in touched else {})}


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


def _peers(node: Node, fleet: Fleet, ports: dict[str, int], on_ray: bool) -> dict[str, Any]:
    """How this node sees that the others are still on loan. One that is only held looks at the head alone."""
    where = {each.name: {"tcp": f"{each.address}:{ports[each.name]}"} for each in fleet if each.name in ports}
    if on_ray:
        return {f"Ray on {name}": check for name, check in (where | {node.name: {"unit": layout.RAY_UNIT}}).items()}
    head = fleet.head and fleet.head.name
    watched = (name for name in where if name != node.name and (node.name in ports or name == head))
    return {"the head" if name == head else name: where[name] for name in watched}
