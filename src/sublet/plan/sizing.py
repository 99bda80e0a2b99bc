"""One run on one fleet: what each stage holds, how much must be offloaded, and what that asks of each node's RAM."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sublet.engines.vllm import releases
from sublet.plan import cache, doubt, offload, pages, shapes, working
from sublet.plan import machines as fleets
from sublet.plan.machines import Gpu, Machine
from sublet.plan.model import Model, Parameter
from sublet.plan.settings import GIB, Settings

# Of a GPU's budget: spared by the recommended offload, because working memory is rough.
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
    doubt: int = 0  # how far the need may be out, either way
    state_block: int = 0  # of the cache, for each sequence that vLLM must be able to run
    is_measured: bool = False  # by an earlier start with these very settings
    loading: int = 0  # host RAM beside the pinned weights, at the height of the load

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
        excess = self.weights + self.working + max(self.cache, self.least_cache + self.doubt) - self.budget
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
        """By the best estimate."""
        return self.spare >= 0

    @property
    def spare(self) -> int:
        """With one request's cache."""
        return self.headroom - self.working - self.least_cache

    @property
    def is_safe(self) -> bool:
        return self.spare >= self.doubt


@dataclass(frozen=True)
class Ram:
    machine: Machine
    offloaded: int
    pinned: int
    gpu_budget: int  # of unified GPUs
    object_store: int
    processes: int
    loading: int = 0

    @property
    def limit(self) -> int:
        return int(self.machine.ram * self.machine.ram_share)

    @property
    def needed(self) -> int:
        return self.pinned + self.gpu_budget + self.object_store + self.machine.ram_of_others

    @property
    def fits(self) -> bool:
        return self.needed <= self.limit

    @property
    def peak(self) -> int:
        """Rough, so it never refuses a run."""
        return self.needed + self.loading + self.processes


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
    def is_safe(self) -> bool:
        """Even at the worse end of every rough figure."""
        return all(stage.is_safe for stage in self.stages) and all(node.peak <= node.limit for node in self.nodes)

    def state_blocks(self, luck: int = 0) -> float:
        """How many sequences the cache has blocks for. `luck` is 1 at the better end of the doubt, -1 at the worse."""
        rooms = ((each.headroom - each.working + luck * each.doubt, each.state_block) for each in self.stages)
        return min((max(0, room) // block for room, block in rooms if block), default=math.inf)

    def lacks_blocks(self, luck: int = 0) -> bool:
        return self.state_blocks(luck) < self.settings.batch.sequences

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
    first = fleets.by_rank(machines, 1)[0]
    settings = replace(settings, gpu_memory=first.memory, gpu_name=first.name, unified=first.unified)

    def at(split: tuple[int, ...] | None, gibibytes: float) -> Sizing:
        decided = replace(settings, layer_split=split, offload_gb=gibibytes)
        stages = _stages(model, decided, machines)
        return Sizing(model, decided, stages, _ram(stages, decided, machines, object_store))

    if settings.offload_gb is not None:
        return at(settings.layer_split, settings.offload_gb)
    bare = [at(settings.layer_split, 0)]
    if not settings.layer_split and settings.pp > 1:
        per_layer = [
            offload.size(layer) + cache.cache_per_request(model, settings, n) for n, layer in enumerate(model.layers)
        ]
        rooms = [
            each.budget - each.working - model.outside_layers(n, settings.pp) for n, each in enumerate(bare[0].stages)
        ]
        bare.append(at(shapes.balanced_split(per_layer, rooms), 0))
    best = min(bare, key=lambda each: (each.least_gb is None, each.recommended_gb))
    # Where RAM is short the margin goes first, a GiB at a time.
    least = best.recommended_gb if best.least_gb is None else best.least_gb
    tried = []
    for gibibytes in range(max(least, best.recommended_gb), least - 1, -1):
        tried.append(at(best.settings.layer_split, gibibytes))
        if tried[-1].is_safe:
            return tried[-1]
    # None is safe in all, so take the least that is safe for the GPUs.
    return next((each for each in reversed(tried) if each.fits and all(s.is_safe for s in each.stages)), tried[-1])


def _stages(model: Model, settings: Settings, machines: Sequence[Machine]) -> list[Stage]:
    ranks = fleets.by_rank(machines, settings.tp * settings.pp * settings.dp)
    counts_blocks = releases.counts_state_blocks(settings.release) and not (settings.eager or settings.cache_bytes)
    stages, start = [], 0
    for number, count in enumerate(settings.layer_split or shapes.even_split(len(model.layers), settings.pp)):
        indices, start = range(start, start + count), start + count
        layers = [model.layers[index] for index in indices]
        # Data-parallel replicas hold the same stages, one whole pipeline after another.
        gpus = tuple(gpu for rank, gpu in enumerate(ranks) if rank // settings.tp % settings.pp == number)
        experts = sum(parameter.size for layer in layers for parameter in layer if parameter.is_expert)
        other = sum(map(offload.size, layers)) - experts + model.outside_layers(number, settings.pp)
        # With kv-cache-memory-bytes, vLLM no longer keeps to its share of the GPU.
        share = 1 if settings.cache_bytes or settings.takes_what_is_free else settings.gpu_share
        budget, pool = int(min(gpu.memory for gpu in gpus) * share), pages.of(model, settings, indices)
        one, requests = pool.per_request, settings.sequences or cache.USUAL_SEQUENCES
        wanted = min(one * requests, max(one, int(MOST_CACHE * budget)))
        needs = working.working(model, settings, indices)
        moved = offload.chosen(layers, settings, settings.offload_gb or 0)
        stages.append(
            Stage(
                gpus=gpus,
                layers=indices,
                experts=experts,
                other=other,
                budget=budget,
                working=needs + offload.buffers(layers, settings),
                cache_per_token=pool.per_token,
                least_cache=settings.cache_bytes or one,
                cache=settings.cache_bytes or wanted,
                eligible=() if any(gpu.unified for gpu in gpus) else tuple(offload.eligible(layers, settings)),
                moved=tuple(moved),
                doubt=doubt.of(model, settings, experts + other - offload.size(moved), needs, one),
                state_block=pool.state_block * counts_blocks,
                loading=offload.while_loading(layers, moved, settings, bool(model.config.quantization)),
            )
        )
    return [_corrected(each, settings) for each in stages]


def _corrected(stage: Stage, settings: Settings) -> Stage:
    if not (lesson := settings.lesson) or lesson.tp != settings.tp:
        return stage
    scale = lesson.cache_scale if lesson.cache_scale and not settings.cache_bytes else 1
    is_measured = lesson.is_exact and stage.layers in lesson.measured
    return replace(
        stage,
        other=stage.other + lesson.weights.get(stage.layers, int(lesson.weights_share * stage.weights)),
        working=stage.working + lesson.measured.get(stage.layers, lesson.working),
        cache_per_token=int(stage.cache_per_token * scale),
        least_cache=int(stage.least_cache * scale),
        cache=int(stage.cache * scale),
        doubt=min(stage.doubt, doubt.once_measured(stage.least_cache, lesson)) if is_measured else stage.doubt,
        is_measured=is_measured,
    )


def _ram(stages: Sequence[Stage], settings: Settings, machines: Sequence[Machine], object_store: int) -> list[Ram]:
    nodes = []
    for machine in machines:
        if workers := [(gpu, stage) for stage in stages for gpu in stage.gpus if gpu.node == machine.name]:
            offloaded = sum(stage.offloaded for _, stage in workers)
            pinned = sum(offload.pinned(stage.moved) for _, stage in workers) if machine.rounds_pinned else offloaded
            shared = sum(int(gpu.memory * settings.gpu_share) for gpu, _ in workers if gpu.unified)
            processes = PROCESS_RAM * (len(workers) + machine.is_head)
            loading = sum(stage.loading for _, stage in workers)
            nodes.append(Ram(machine, offloaded, pinned, shared, object_store, processes, loading))
    return nodes
