"""One run on one fleet: what each stage holds, how much must be offloaded, and what that asks of each node's RAM."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sublet.plan import machines as fleets
from sublet.plan import memory, offload, shapes
from sublet.plan.machines import Gpu, Machine
from sublet.plan.model import Model, Parameter
from sublet.plan.settings import GIB, Settings

# Of a GPU's budget: spared by the recommended offload, because working memory is a guess.
MARGIN = 0.05
# Of a GPU's budget: the most KV cache that is worth offloading weights for.
MOST_CACHE = 0.25
# The RAM of a worker, or of the server, beside offloaded weights. A guess, so it never decides a fit.
PROCESS_RAM = 3 * GIB


@dataclass(frozen=True)
class Stage:
    """Sizes are bytes on each of its GPUs."""

    gpus: tuple[Gpu, ...]
    layers: range
    experts: int
    other: int
    budget: int
    working: int
    cache_per_token: int
    least_cache: int  # for one request, without which vLLM does not start
    cache: int
    eligible: tuple[Parameter, ...]
    moved: tuple[Parameter, ...] = ()

    @property
    def weights(self) -> int:
        return self.experts + self.other

    @property
    def offloaded(self) -> int:
        return offload.size(self.moved)

    @property
    def offloadable(self) -> int:
        return offload.size(self.eligible)

    @property
    def least_offload(self) -> int:
        return max(0, self.weights + self.working + self.least_cache - self.budget)

    @property
    def recommended_offload(self) -> int:
        """Offloading is slow, so the margin alone is no reason to begin."""
        excess = self.weights + self.working + self.cache - self.budget
        return min(self.offloadable, excess + int(MARGIN * self.budget)) if excess > 0 else 0

    @property
    def relief(self) -> int:
        """Unified memory is the RAM that offloading would move the weights to."""
        return 0 if any(gpu.unified for gpu in self.gpus) else self.offloaded

    @property
    def headroom(self) -> int:
        """What the weights leave for the cache and working memory."""
        return self.budget - self.weights + self.relief

    @property
    def fits(self) -> bool:
        return self.relief >= self.least_offload


@dataclass(frozen=True)
class Ram:
    machine: Machine
    offloaded: int
    pinned: int
    gpu_budget: int  # of unified GPUs
    object_store: int
    processes: int

    @property
    def limit(self) -> int:
        return int(self.machine.ram * self.machine.ram_share)

    @property
    def needed(self) -> int:
        return self.pinned + self.gpu_budget + self.object_store + self.machine.ram_of_others

    @property
    def fits(self) -> bool:
        return self.needed <= self.limit


@dataclass(frozen=True)
class Sizing:
    model: Model
    settings: Settings  # with the offload decided, and a split if it is not vLLM's own
    stages: list[Stage]
    nodes: list[Ram]

    @property
    def fits(self) -> bool:
        return all(stage.fits for stage in self.stages) and all(node.fits for node in self.nodes)

    @property
    def least_gb(self) -> int | None:
        """One flag serves every stage. None if no value of it is enough."""
        if any(stage.least_offload > stage.offloadable for stage in self.stages):
            return None
        return max(offload.least_flag(stage.eligible, stage.least_offload) for stage in self.stages)

    @property
    def recommended_gb(self) -> int:
        return math.ceil(max(stage.recommended_offload for stage in self.stages) / GIB)


def size(model: Model, settings: Settings, machines: Sequence[Machine], object_store: int) -> Sizing:
    """For a shape that has no `shapes.obstacles`. With auto, it also chooses the offload, and the split if open."""

    def at(split: tuple[int, ...] | None, gibibytes: float) -> Sizing:
        decided = replace(settings, layer_split=split, offload_gb=gibibytes)
        stages = _stages(model, decided, machines)
        return Sizing(model, decided, stages, _ram(stages, decided, machines, object_store))

    if settings.offload_gb is not None:
        return at(settings.layer_split, settings.offload_gb)
    bare = [at(settings.layer_split, 0)]
    if not settings.layer_split and settings.pp > 1:
        per_layer = [
            offload.size(layer) + memory.cache_per_request(model, settings, n) for n, layer in enumerate(model.layers)
        ]
        rooms = [stage.budget - model.outside_layers(n, settings.pp) for n, stage in enumerate(bare[0].stages)]
        bare.append(at(shapes.balanced_split(per_layer, rooms), 0))
    best = min(bare, key=lambda each: (each.least_gb is None, each.recommended_gb))
    # Where RAM is short the margin goes first, a GiB at a time.
    least = best.recommended_gb if best.least_gb is None else best.least_gb
    for gibibytes in range(best.recommended_gb, least, -1):
        if (sized := at(best.settings.layer_split, gibibytes)).fits:
            return sized
    return at(best.settings.layer_split, least)


def _stages(model: Model, settings: Settings, machines: Sequence[Machine]) -> list[Stage]:
    ranks = fleets.by_rank(machines, settings.tp * settings.pp * settings.dp)
    stages, start = [], 0
    for number, count in enumerate(settings.layer_split or shapes.even_split(len(model.layers), settings.pp)):
        indices, start = range(start, start + count), start + count
        layers = [model.layers[index] for index in indices]
        # Data-parallel replicas hold the same stages, one whole pipeline after another.
        gpus = tuple(gpu for rank, gpu in enumerate(ranks) if rank // settings.tp % settings.pp == number)
        experts = sum(parameter.size for layer in layers for parameter in layer if parameter.is_expert)
        # With kv-cache-memory-bytes, vLLM no longer keeps to its share of the GPU.
        budget = int(min(gpu.memory for gpu in gpus) * (1 if settings.cache_bytes else settings.gpu_share))
        one = sum(memory.cache_per_request(model, settings, index) for index in indices)
        wanted = min(one * (settings.sequences or memory.USUAL_SEQUENCES), max(one, int(MOST_CACHE * budget)))
        stages.append(
            Stage(
                gpus=gpus,
                layers=indices,
                experts=experts,
                other=sum(map(offload.size, layers)) - experts + model.outside_layers(number, settings.pp),
                budget=budget,
                working=memory.working(model, settings) + offload.buffers(layers, settings),
                cache_per_token=sum(memory.cache_per_token(model, settings, index) for index in indices),
                least_cache=settings.cache_bytes or one,
                cache=settings.cache_bytes or wanted,
                eligible=() if any(gpu.unified for gpu in gpus) else tuple(offload.eligible(layers, settings)),
                moved=tuple(offload.chosen(layers, settings, settings.offload_gb or 0)),
            )
        )
    return stages


def _ram(stages: Sequence[Stage], settings: Settings, machines: Sequence[Machine], object_store: int) -> list[Ram]:
    nodes = []
    for machine in machines:
        if workers := [(gpu, stage) for stage in stages for gpu in stage.gpus if gpu.node == machine.name]:
            offloaded = sum(stage.offloaded for _, stage in workers)
            pinned = sum(offload.pinned(stage.moved) for _, stage in workers) if machine.rounds_pinned else offloaded
            shared = sum(int(gpu.memory * settings.gpu_share) for gpu, _ in workers if gpu.unified)
            processes = PROCESS_RAM * (len(workers) + machine.is_head)
            nodes.append(Ram(machine, offloaded, pinned, shared, object_store, processes))
    return nodes
