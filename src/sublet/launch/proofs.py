"""What the fabric role's scripts are asked, and what their answers mean."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from sublet import paths
from sublet.checkpoint import contents
from sublet.engines import serve_flags
from sublet.engines.vllm import log_lines
from sublet.launch import launches, preflight
from sublet.launch.fleet import Fleet
from sublet.trial import Trial
from sublet_node import files, layout
from sublet_node.findings import Finding

Json = dict[str, Any]

# One TCP stream does not fill a link much faster than this, whatever its state.
ONE_STREAM_MBIT = 25_000
SLOW_SHARE = 0.25
# Below this share of a transfer's bytes on the fabric's interface, it went another way.
FABRIC_SHARE = 0.9

# By the stage at which a script failed: the finding, and the way round.
_FAILURES = {
    "memory": {"id": "ram-short", "fix": log_lines.RAM_FIX},
    "settings": {"id": "fabric-mismatch", "fix": "Run invoke trial.ray, which restarts a cluster that has changed."},
    "collective": {"id": "fabric-collective", "fix": log_lines.GLOO_FIX},
    "transfer": {"id": "fabric-unreachable", "fix": "Open our Ray's ports both ways, and give the fabric one MTU."},
    "placement": {"id": "placement-failed", "fix": "Run invoke trial.stop, then invoke trial.ray and trial.fabric."},
    "cuda": {
        "id": "rehearsal-failed",
        "fix": "Run nvidia-smi as the serving user. If that works, the driver may be too old for the trial's torch.",
    },
    "triton": {"id": "rehearsal-failed", "fix": f"{log_lines.C_COMPILER_FIX} The store must not be mounted noexec."},
    "nvcc": {"id": "rehearsal-failed", "fix": log_lines.NVCC_FIX},
    "sampler": {"id": "rehearsal-failed", "fix": log_lines.SAMPLER_FIX},
    "nccl": {"id": "rehearsal-failed", "fix": log_lines.NCCL_FIX},
}
_OPEN_THE_FABRIC = {
    "id": "fabric-unreachable",
    "fix": "Check its cable, let the GPU nodes reach each other on every port of the fabric, and give that one MTU.",
}
JOURNAL_FIX = f"journalctl -u {layout.PROOF_UNIT} on the node may say why."
_WITHOUT_RAY = {
    **_FAILURES,
    "reach": _OPEN_THE_FABRIC,
    "transfer": _OPEN_THE_FABRIC,
    "settings": {"id": "fabric-mismatch", "fix": "Run invoke trial.bringup, which writes each node's settings anew."},
    "placement": {"id": "rehearsal-failed", "fix": JOURNAL_FIX},
}


def wanted(trial: Trial, fleet: Fleet) -> Json:
    """A test is left out if the trial, or the head, waives all that it could find."""
    if not (trial.runtime.ray or trial.runtime.engine.is_rehearsed):
        return {"fabric": None, "rehearsal": None}
    head: Mapping[str, Any] = fleet.head.host if fleet.head else {"waive": [], "ray_port": 0}
    waived = {*trial.waive, *head["waive"]}
    gpus = max(serve_flags.gpus_needed(trial.flags(smoke)) for smoke in (False, True))
    tests = {"placement": "placement-failed", "collective": "fabric-collective", "speed": "fabric-slow"}
    if not trial.runtime.ray:
        del tests["placement"]
    fabric = {
        "tests": [test for test, id in tests.items() if id not in waived],
        "gpus": gpus,
        "object_bytes": min(trial.object_store // 4, 1 << 30),
        "iperf_port": head["ray_port"] + layout.IPERF_PORT_OFFSET,
    }
    samplers = (trial.runtime.engine.sampler_fix(trial.runtime.release, node.variables(trial)) for node in fleet)
    rehearsal = {"gpus": gpus, "nvcc_on": preflight.nvcc_on(trial), "sampler": any(samplers)}
    if not trial.runtime.ray:
        hosts = _hosts(trial, fleet, head["ray_port"] + layout.PROOF_PORT_OFFSET)
        variables = launches.environments(trial, fleet)
        images = [trial.runtime.key, *(node.runtime(trial).get("image") for node in fleet)]
        kernels = [contents.key(trial.model), *map(trial.flags().get, ("dtype", "kv-cache-dtype"))]
        proved = [rehearsal, hosts, images, kernels, [variables.get(name) for name in hosts["addresses"]]]
        fabric |= hosts
        rehearsal |= {**hosts, "mark": f"{layout.WORK}/rehearsed-{files.fingerprint(proved)}"}
    return {
        "basis": files.fingerprint([fabric, sorted(waived), launches.footing(trial, fleet)]),
        "fabric": fabric if launches.spans_nodes(trial, fleet) else None,
        "rehearsal": None if "rehearsal-failed" in waived else rehearsal,
    }


def _hosts(trial: Trial, fleet: Fleet, port: int) -> Json:
    """Where the workers are without Ray. Each GPU has a seat, from which it sees what its launcher will."""
    runs = [launches.of(trial, fleet, smoke) for smoke in (False, True)[: 1 + (trial.smoke is not None)]]
    seats: dict[tuple[str, int], Json] = {}
    for process in (each for run in runs for each in run.processes if each.node in fleet.nodes):
        node = fleet.nodes[process.node]
        seen = node.host["gpus"] if process.gpus is None else process.gpus
        for gpu in seen:
            own, sees = (launches.visible_devices(trial, node, each) for each in ([gpu], seen))
            seats.setdefault((node.name, gpu), {"node": node.name, "gpu": int(own), "sees": sees})
    spans = launches.spans_nodes(trial, fleet)
    addresses = {name: fleet.nodes[name].address if spans else "127.0.0.1" for name, _ in seats}
    return {"addresses": addresses, "port": port, "peers": list(runs[0].peers or []), "seats": list(seats.values())}


def among(request: Json, members: Json, head: str) -> Json:
    """With its nodes: all of them with Ray, and otherwise those that it gives an address."""
    if addresses := request.get("addresses"):
        members = {name: {**members[name], "address": address} for name, address in addresses.items()}
    builder = {"builder": _source("flashinfer_build.py")} if "nvcc_on" in request else {}
    return {**request, **builder, "members": members, "head": head}


def _source(name: str) -> str:
    return (paths.home() / "roles/fabric/files" / name).read_text(encoding="utf-8")


def script(name: str, with_ray: bool) -> str:
    """Three files as one program, in which each has the others' names already."""
    names = ("cluster.py", "with_ray.py" if with_ray else "without_ray.py", name)
    source = "\n".join(map(_source, names))
    return re.sub(r"^from (cluster|way) import .*", "", source, flags=re.MULTILINE)


def most_seconds(request: Json) -> int:
    """Each stage has its own deadline. This one is for a driver that hangs."""
    stages = int(request["deadline"]) * 9 + 2 * int(request.get("build_seconds", 0))
    return stages + 10 * len(request["members"]) + 5 * int(request["gpus"]) ** 2


def read(found: Json) -> tuple[list[Finding], list[Finding], list[str]]:
    """Findings, warnings, and lines to show."""
    meanings, sent = (_WITHOUT_RAY, "a stream") if found.get("without_ray") else (_FAILURES, "a Ray object")
    findings = [Finding.from_json({**each, **meanings[each["stage"]]}) for each in found["failures"]]
    links = found.get("measured", {}).get("links", {})
    findings += (finding for node, link in links.items() for finding in _detour(node, link))
    warnings = [warning for node, link in links.items() for warning in _slowness(node, link, sent)]
    return findings, warnings, [*found["said"], *(f"{node}: {_speeds(link, sent)}" for node, link in links.items())]


def _speeds(link: Json, sent: str) -> str:
    iperf = f"iperf3 {link['iperf3_mbit'] / 1000:.1f} Gbit/s, " if link["iperf3_mbit"] else ""
    nominal = f", on a link of {link['link_mbit'] / 1000:g}" if link["link_mbit"] else ""
    return f"{iperf}{sent} from the head at {link['object_mbit'] / 1000:.1f} Gbit/s{nominal}"


def _detour(node: str, link: Json) -> Iterator[Finding]:
    if link["fabric_bytes"] < FABRIC_SHARE * link["object_bytes"]:
        message = f"Of an object's {link['object_bytes']:,} bytes, {link['fabric_bytes']:,} came over the fabric"
        fix = "Give the fabric a subnet of its own: on a shared one, Linux answers ARP on any interface."
        yield Finding("fabric-route", message, fix, node)


def _slowness(node: str, link: Json, sent: str) -> Iterator[Finding]:
    best = max(link["iperf3_mbit"] or 0, link["object_mbit"])
    if link["link_mbit"] and best < SLOW_SHARE * min(link["link_mbit"], ONE_STREAM_MBIT):
        fix = "Check the cable, the MTU, the card's PCIe width, and what else loads the link or the CPUs."
        yield Finding("fabric-slow", f"The fabric is far below its speed: {_speeds(link, sent)}", fix, node)
