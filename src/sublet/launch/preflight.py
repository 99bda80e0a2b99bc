"""The part of preflight that takes the whole fleet, or the trial, to judge. Each node checks the rest itself."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from packaging.version import Version

from sublet.checkpoint import contents
from sublet.engines import serve_flags
from sublet.engines.vllm import log_lines, running
from sublet.launch import launches
from sublet.launch.fleet import Fleet, Node
from sublet.plan import gather
from sublet.runtime import lock, suitability
from sublet.site import network
from sublet.trial import Trial, is_loopback
from sublet_node import durations
from sublet_node.findings import Finding, Refusal
from sublet_node.records import Json
from sublet_node.system import amount

ByNode = Mapping[str, Mapping[str, Any]]

MOST_SKEW = 5
SLOW_MBIT = 10_000
CAPABILITIES = range(7, 16)


def wanted(trial: Trial, node: Node, ports: Any, share: float, prefix: str | None) -> dict[str, Any]:
    """What the node is to check itself against."""
    search = [f"{prefix or node.host['environment']}/bin", str(node.host["env"].get("PATH", ""))]
    chosen = trial.runtime.engine
    return {
        "takes_part": node.takes_part(trial),
        "engine": chosen.title,
        "has_ray": bool(trial.runtime.ray),
        "ports": ports,
        "object_store": trial.object_store,
        "gpu_share": share,
        "versions": {} if prefix or not trial.runtime.is_adoptable else trial.runtime.releases(),
        "has_image": bool(trial.runtime.image),
        "env": node.variables(trial),
        "cuda": None if trial.runtime.image else chosen.cuda_major(trial.runtime.release),
        "path": search if prefix or node.host["environment"] else search[1:],
        "nvcc_on": nvcc_on(trial),
        "ptx_driver": None if trial.runtime.image else chosen.ptx_driver(trial.runtime.release),
        "sampler_fix": chosen.sampler_fix(trial.runtime.release, node.variables(trial)),
        "compiles": chosen.compiles,
        "nvcc_fix": chosen.nvcc_fix,
        "c_fix": log_lines.C_COMPILER_FIX,
    }


def nvcc_on(trial: Trial) -> list[int]:
    runs = (trial.flags(), trial.flags(smoke=True))
    return [major for major in CAPABILITIES if any(trial.runtime.engine.needs_nvcc(each, major) for each in runs)]


def of_fleet(fleet: Fleet, trial: Trial, checked: ByNode, read: ByNode) -> tuple[list[Finding], list[Finding]]:
    """Findings, which stop the trial, and warnings."""
    findings, warnings = [*_runtimes(fleet, trial, checked)], [*_clocks(checked), *_open_routes(trial)]
    warnings += _unfenced(trial, fleet)
    findings += trial.runtime.engine.hazards(trial, sum(bool(node.host["gpus"]) for node in _working(trial, fleet)))
    if launches.spans_nodes(trial, fleet):
        findings += _addresses(fleet)
        warnings += _links(_working(trial, fleet), checked)
    headers = next((each for each in read.values() if "summary" in each or "unread" in each), None)
    # The stage step says what is wrong with a source, and may not need it at all.
    if headers and "unread" in headers:
        if trial.runtime.engine.reads_gguf:  # Several models in one source would all be staged.
            findings += (Finding.from_json(each) for each in headers.get("why", []) if each["id"] == "bad-trial")
        fix = "Run invoke trial.plan once the weights are staged."
        warnings.append(Finding("plan-doubt", f"No plan was made: {headers['unread']}", fix))
    elif headers:
        size = sum(each["bytes"] for each in headers["summary"]["tensors"].values())
        findings += _disks(fleet, trial, checked, size)
        if "gguf" in headers["summary"] and not trial.runtime.engine.reads_gguf:
            message = f"{trial.model.source} is GGUF, which {trial.runtime.engine.title} does not serve"
            findings.append(Finding("bad-trial", message, "Set engine: llama-cpp."))
        elif not (trial.runtime.engine.is_planned or trial.runtime.engine.reads_gguf):
            findings += _too_large(fleet, trial, checked, headers["summary"]["tensors"])
        # A plan for some of the nodes would mislead, and too few GPUs have been reported.
        elif not fleet.absent and not any(fleet.shape_findings(trial)):
            # A node that is only held has not been measured.
            _plan(
                Fleet({name: fleet.nodes[name] for name in _working(trial, fleet).nodes}),
                checked,
                read,
                findings,
                warnings,
            )
    return findings, warnings


def _working(trial: Trial, fleet: Fleet) -> Fleet:
    """The nodes that take part, each with only the GPUs that it uses."""
    placed = launches.placements(trial, fleet)
    working = (each for each in fleet if placed[each.name].needs_runtime)
    return Fleet({each.name: replace(each, host={**each.host, "gpus": [*placed[each.name].gpus]}) for each in working})


def _unfenced(trial: Trial, fleet: Fleet) -> Iterator[Finding]:
    if any(launches.is_exposed(trial.as_run(smoke), fleet) for smoke in (False, True)):
        message = (
            "The server listens beyond loopback, so its traffic cannot be kept to the trial's nodes, "
            "and whoever reaches its other ports can run code as the serving user"
        )
        fix = "List its clients in the head's sublet_allow, or remove host and use invoke trial.tunnel."
        yield Finding("unguarded-ports", message, fix)


def _runtimes(fleet: Fleet, trial: Trial, checked: ByNode) -> Iterator[Finding]:
    """Where the lock is sure to be installed. The runtime step judges the rest, and says what is wrong with a lock."""
    for node in _working(trial, fleet):
        if not (found := checked[node.name]).get("glibc"):
            continue
        machine = node.facts["machine"]
        is_built = trial.runtime.key in node.facts["runtimes"]
        ids = {each["id"] for each in found["unjudged_findings"]}
        may_adopt = trial.runtime.is_adoptable and node.host["environment"] and "version-mismatch" not in ids
        is_known = lock.location(trial.runtime, machine).exists()
        if is_known and not (is_built or may_adopt or trial.runtime.image):
            with suppress(Refusal):
                unfit = suitability.findings(
                    lock.obtain(trial.runtime, machine), bool(node.host["gpus"]), found["glibc"]
                )
                yield from (replace(each, node=node.name) for each in unfit)


def _open_routes(trial: Trial) -> Iterator[Finding]:
    chosen = trial.runtime.engine
    for host in sorted({trial.flags(smoke)["host"] for smoke in (False, True)}):
        if not is_loopback(host):
            message = f"The server will listen on {host}, and {chosen.title} asks no key for {chosen.unguarded}"
            fix = "Remove host and use invoke trial.tunnel, or let a firewall admit only those whom you trust."
            yield Finding("unguarded-routes", message, fix)
    if (ray := trial.runtime.ray) and Version(ray).release < (2, 52):
        message = f"Ray {ray} has no token, so whoever reaches its ports can run code as the serving user"
        yield Finding("unguarded-routes", message, "Use Ray 2.52 or later.")


def _too_large(fleet: Fleet, trial: Trial, checked: ByNode, tensors: ByNode) -> Iterator[Finding]:
    """All that can be said with no plan: the weights must fit in the RAM and the GPUs together."""
    ram = on_gpus = 0
    for node in (each for each in _working(trial, fleet) if each.host["gpus"]):
        found = checked[node.name]["hardware"]
        gpus = [gpu for gpu in found["gpus"] if gpu["index"] in node.host["gpus"] and not gpu["unified"]]
        ram += found["ram"] - found["ram_of_others"]
        on_gpus += sum(int(gpu["total_mib"] or 0) << 20 for gpu in gpus)
    size = sum(each["bytes"] for each in tensors.values())
    experts = sum(each["bytes"] for name, each in tensors.items() if "experts" in name.split("."))
    fix = "Make the node with the most RAM the head, or use a smaller checkpoint."
    if 0 < ram + on_gpus < size:
        held = f"the free RAM and the GPUs that it would use hold {amount(ram + on_gpus)}"
        yield Finding("ram-short", f"The weights are {amount(size)}; {held}", fix)
    elif trial.runtime.engine.keeps_experts_in_ram and 0 < ram < experts:
        kept = f"{trial.runtime.engine.title} copies them all into RAM, where {amount(ram)} is free"
        yield Finding("ram-short", f"The experts are {amount(experts)}; {kept}", fix)


def _plan(fleet: Fleet, checked: ByNode, read: ByNode, findings: list[Finding], warnings: list[Finding]) -> None:
    try:
        planner = gather.from_results(fleet, checked, read)
        if planner.trial.runtime.engine.reads_gguf:
            return _gguf_plan(planner.of_gguf, findings, warnings)
        runs = planner.runs()
    except Refusal as refused:
        for each in refused.findings:
            doubt = Finding("plan-doubt", f"No plan was made: {each.message}", each.fix, each.node)
            findings.append(each) if each.id.startswith("bad-") else warnings.append(doubt)
        return
    findings += dict.fromkeys(finding for run in runs for finding in (*run.findings, *run.foregone))
    if any(serve_flags.offloads(run.flags) for run in runs):
        findings += _ignored_offload(fleet, planner.trial)
    for said in dict.fromkeys(warning for run in runs for warning in run.warnings):
        warnings.append(Finding("plan-doubt", said.rstrip("."), "invoke trial.plan shows the figures."))


def _gguf_plan(plan: Json, findings: list[Finding], warnings: list[Finding]) -> None:
    findings += map(Finding.from_json, plan["findings"])
    for said in (said for run in (plan["serve"], plan["smoke"]) if run for said in run["warnings"]):
        warnings.append(Finding("plan-doubt", said.rstrip("."), "invoke trial.plan shows the figures."))


def _ignored_offload(fleet: Fleet, trial: Trial) -> Iterator[Finding]:
    for node in fleet:
        if node.host["gpus"] and running.ignores_offload(trial.runtime.release, node.variables(trial)):
            where = "env" if running.V2_RUNNER in trial.env else "sublet_env"
            message = (
                f"{where} sets {running.V2_RUNNER}, and in vLLM {trial.runtime.release} that runner never offloads"
            )
            yield Finding("offload-missing", message, "Remove it, or use vLLM 0.28 or later.", node.name)


def _disks(fleet: Fleet, trial: Trial, checked: ByNode, size: int) -> Iterator[Finding]:
    """Only where a whole copy is sure to be needed. The stage step counts exactly."""
    for node in _working(trial, fleet):
        has_some = contents.key(trial.model) in node.facts["checkpoints"] or checked[node.name]["has_weights"]
        needs_all = node.host["gpus"] and not (has_some or trial.model.shared or trial.model.node == node.name)
        if needs_all and (free := checked[node.name]["free"]) < size + node.host["reserve"]:
            message = (
                f"The weights need {amount(size)}, beside a reserve of {amount(node.host['reserve'])}; "
                f"{node.host['store']} has {amount(free)} free"
            )
            yield Finding("disk-space", message, "Free some space, or set sublet_store to a larger disk.", node.name)


def _addresses(fleet: Fleet) -> Iterator[Finding]:
    for node in fleet:
        given, address = node.host["env"].get(running.ADDRESS_VARIABLE), node.facts["address"]
        if address and given not in (None, address):
            message = (
                f"sublet_env sets {running.ADDRESS_VARIABLE} to {given}, but others will know the node as {address}, "
                "so its workers could not be placed or reached"
            )
            yield Finding("fabric-mismatch", message, "Remove it. Both come from sublet_fabric_interface.", node.name)


def _clocks(checked: ByNode) -> Iterator[Finding]:
    for name, found in checked.items():
        if abs(ahead := found["clock_ahead"]) > MOST_SKEW:
            message = (
                f"Its clock is {durations.text(abs(ahead))} {'ahead of' if ahead > 0 else 'behind'} this machine's"
            )
            fix = "Have both set by NTP before the loan: a correction during it would move the deadline."
            yield Finding("clock-skew", message, fix, name)


def _links(fleet: Fleet, checked: ByNode) -> Iterator[Finding]:
    networks = {node.name: checked[node.name]["networks"] for node in fleet if node.host["gpus"]}
    links = {
        name: link
        for name, found in networks.items()
        for link in found
        if link["interface"] == fleet.nodes[name].host["fabric_interface"]
    }
    if len(links) < 2:
        return
    largest, fastest = (max(link[key] or 0 for link in links.values()) for key in ("mtu", "mbit"))
    best = network.fastest_shared(networks) or links
    for name, link in links.items():
        if link["mtu"] < largest:
            message = f"{link['interface']} has an MTU of {link['mtu']}, and another node's has {largest}"
            yield Finding("fabric-mtu", message, "Give the whole fabric one MTU, its switch included.", name)
        if link["mbit"] and link["mbit"] < max(fastest, SLOW_MBIT, best[name]["mbit"] or 0):
            if (best[name]["mbit"] or 0) > link["mbit"]:
                fix = f"Every GPU node is also on the network of {best[name]['interface']}, which is faster."
            else:
                fix = "Check its cable and its port. invoke trial.plan estimates what the link costs."
            yield Finding("fabric-slow", f"{link['interface']} runs at {link['mbit'] / 1000:g} Gbit/s", fix, name)
