"""Asks the trial's engine for its launch, and adds what is the same for every engine."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from sublet.checkpoint import contents
from sublet.launch import companions, environment
from sublet.launch.launch import Launch, Placement, Process
from sublet.trial import Trial, is_loopback
from sublet_node import client, durations, files, layout

if TYPE_CHECKING:
    from sublet.launch.fleet import Fleet, Node


def of(
    trial: Trial,
    fleet: "Fleet",
    smoke: bool = False,
    offload_gb: float | None = None,
    split: Sequence[int] | None = None,
) -> Launch:
    """The plan gives the last two, for a run whose offload is auto."""
    run = trial.as_run(smoke, offload_gb, split)
    launch = _asked(run, fleet)
    if launch.trusts_its_ports:
        others = [fleet.nodes[name].address for name in _working(trial, fleet)] if spans_nodes(trial, fleet) else []
        launch = replace(launch, peers=["localhost", *others])
    processes = [trial.runtime.wrap(each) for each in _named(launch, run, fleet, "smoke" if smoke else "serve")]
    return replace(launch, processes=processes, fingerprint=_fingerprint(trial, fleet, smoke))


def placements(trial: Trial, fleet: "Fleet") -> dict[str, Placement]:
    """For the smoke run and the full one together."""
    runs = [_asked(trial.as_run(smoke), fleet).placements for smoke in {False, trial.smoke is not None}]
    return {
        name: Placement(
            [gpu for gpu in node.host["gpus"] if any(gpu in run[name].gpus for run in runs)],
            any(run[name].needs_runtime for run in runs),
            any(run[name].needs_weights for run in runs),
            any(run[name].residents_in_the_way for run in runs),
        )
        for name, node in fleet.nodes.items()
    }


def spans_nodes(trial: Trial, fleet: "Fleet") -> bool:
    """Whether it uses the fabric. Ray does even on one node."""
    return bool(trial.runtime.ray) or len(_working(trial, fleet)) > 1


def is_exposed(run: Trial, fleet: "Fleet") -> bool:
    """Whether a server that trusts its ports has clients beyond the head, whose addresses nobody has given."""
    has_strangers = not (is_loopback(run.flags()["host"]) or fleet.with_head().head_node.host.get("allow"))
    return has_strangers and _asked(run, fleet).trusts_its_ports


def environments(trial: Trial, fleet: "Fleet") -> dict[str, dict[str, str]]:
    """By node: the variables that all of our units there begin with."""
    spans, head = spans_nodes(trial, fleet), fleet.with_head().head_node.address

    def of_node(node: "Node") -> dict[str, str]:
        record = node.runtime(trial)
        made = environment.of(node, record.get("path", ""), head, trial.runtime.engine, bool(trial.runtime.ray), spans)
        if not trial.runtime.image:
            return made
        visible = visible_devices(trial, node, node.host["gpus"])
        return environment.in_image(made, node.host, record.get("variables", {})) | {"CUDA_VISIBLE_DEVICES": visible}

    return {node.name: of_node(node) for node in fleet.for_trial(trial)}


def footing(trial: Trial, fleet: "Fleet") -> list[object]:
    """What any check of the trial's processes rests on. A new driver, card or kernel comes with a new boot."""
    boots = {node.name: (node.facts.get("loan") or {}).get("boot_id") for node in fleet}
    return [boots, environments(trial, fleet), {node.name: node.runtime(trial) for node in fleet}]


def visible_devices(trial: Trial, node: "Node", gpus: Sequence[int]) -> str:
    """Those GPUs, as a process of the trial numbers them. A container has only the lent ones, and counts from 0."""
    lent = sorted(node.host["gpus"])
    return ",".join(str(lent.index(gpu) if trial.runtime.image else gpu) for gpu in gpus)


def _asked(run: Trial, fleet: "Fleet") -> Launch:
    shipment = companions.of_run(run)
    on_nodes = run.model_copy(update={"serve": shipment.flags})
    launch = run.runtime.engine.launch(on_nodes, fleet.for_trial(run).with_head())
    return replace(launch, files={**launch.files, **shipment.files})


def _working(trial: Trial, fleet: "Fleet") -> list[str]:
    return [name for name, placement in placements(trial, fleet).items() if placement.needs_runtime]


def _named(launch: Launch, run: Trial, fleet: "Fleet", run_name: str) -> Iterator[Process]:
    """The first process on each node has the plain names, and the next are numbered from 2."""
    counts, hosts = Counter[str](), list(dict.fromkeys(each.node for each in launch.processes))
    for rank, process in enumerate(launch.processes):
        node = fleet.with_head().nodes[process.node]
        counts[node.name] += 1
        number = f"-{counts[node.name]}" * (counts[node.name] > 1)
        unit = layout.SERVER_UNIT.replace(".", f"{number}.")
        beacon = node.host["ray_port"] + layout.PROCESS_PORT_OFFSET + counts[node.name] - 1 if hosts[1:] else None
        seen = {name: {"unit": unit} if name == node.name else {"tcp": f"{node.address}:{beacon}"} for name in hosts}
        is_open = launch.peers is None or (not rank and is_exposed(run, fleet))
        visible = {} if process.gpus is None else {"CUDA_VISIBLE_DEVICES": visible_devices(run, node, process.gpus)}
        # It is no part of the fingerprint, so a new start_timeout restarts nothing.
        patience = run.runtime.engine.patience(durations.seconds(run.start_timeout)) if not rank else {}
        unset = {name: value for name, value in patience.items() if name not in node.variables(run)}
        yield replace(
            process,
            env={**unset, **visible, **process.env},
            ports=[*process.ports, *[run.flags()["port"]] * (not rank)],
            name=run_name + number,
            title=f"rank {rank} of the server, on {node.name}" if rank else "the server",
            unit=unit,
            beacon=beacon,
            watches=seen,
            peers=None if is_open else [*(launch.peers or ()), *node.host.get("allow", [])],
        )


def _fingerprint(trial: Trial, fleet: "Fleet", smoke: bool) -> str:
    """Of the run as it was asked for: a plan that comes out otherwise while the server runs is no reason to restart."""
    launch, variables, key = _asked(trial.as_run(smoke), fleet), environments(trial, fleet), None
    with suppress(OSError):  # Every step reports a key that cannot be read.
        key = trial.api_key_file and client.read_key(str(trial.api_key_file))

    def of_node(node: "Node") -> list[object]:
        placement, weights = launch.placements[node.name], node.facts.get("checkpoints", {})
        keys = [contents.key(trial.model), *companions.of_run(trial.as_run(smoke)).companions]
        records = [weights.get(each, {}) for each in keys if placement.needs_weights]
        staged = [(each.get("path"), each.get("files")) for each in records]
        image = node.runtime(trial).get("image", {}).get("id")
        return [placement.gpus, variables[node.name], node.host.get("allow"), staged, image]

    return files.fingerprint(
        [
            trial.flags(smoke),
            trial.runtime.wanted(),
            trial.object_store,
            [(each.node, each.argv, each.env, each.gpus) for each in launch.processes],
            [trial.runtime.engine.patches[name] for name in trial.our_patches()],
            [each["files"] for each in trial.own_diffs()],
            {path: files.sha256(source.read_bytes()) for path, source in launch.files.items()},
            {node.name: of_node(node) for node in fleet if launch.placements[node.name].needs_runtime},
            key,
        ]
    )
