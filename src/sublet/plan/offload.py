"""Which parameters vLLM moves to host RAM, and what pinning them costs."""

from collections.abc import Sequence
from functools import cache

from sublet.engines.vllm import releases
from sublet.plan.model import Parameter
from sublet.plan.settings import GIB, Settings

Layers = Sequence[Sequence[Parameter]]


@cache
def matches(parameter: str, names: tuple[str, ...]) -> bool:
    """By whole segments, so experts does not match shared_experts."""
    return any(f".{name}." in f"{parameter}." for name in names)


def eligible(layers: Layers, settings: Settings) -> list[Parameter]:
    names = settings.offload_names
    return [parameter for layer in layers for parameter in layer if not names or matches(parameter.name, names)]


def chosen(layers: Layers, settings: Settings, gibibytes: float) -> list[Parameter]:
    """Whole parameters, from a stage's first layer on, until the budget is spent: the last may overshoot it."""
    if settings.prefetch:
        group, last, _ = settings.prefetch
        return eligible([layer for number, layer in enumerate(layers) if number % group >= group - last], settings)
    moved, spent = [], 0
    for parameter in eligible(layers, settings):
        if spent >= gibibytes * GIB:
            break
        moved.append(parameter)
        spent += parameter.size
    return moved


def least_flag(parameters: Sequence[Parameter], needed: int) -> int:
    """In whole GiB. It need only reach into the last parameter that must move."""
    before = 0
    for parameter in parameters:
        if before + parameter.size >= needed:
            break
        before += parameter.size
    return before // GIB + 1 if needed else 0


def buffers(layers: Layers, settings: Settings) -> int:
    """The GPU memory into which the prefetch backend copies layers ahead of their use."""
    if not settings.prefetch:
        return 0
    return settings.prefetch[2] * max(size(eligible([layer], settings)) for layer in layers)


def while_loading(layers: Layers, moved: Sequence[Parameter], settings: Settings, is_quantized: bool) -> int:
    """Host RAM beyond what stays pinned."""
    if settings.prefetch:  # It loads into pageable memory, and pins copies afterwards.
        return size(moved)
    largest = max((parameter.size for parameter in moved), default=0)  # passes through pageable memory
    if not (moved and is_quantized) or releases.spares_second_pinning(settings.release):
        return largest
    # Quantized tensors are prepared on the GPU and pinned anew, and PyTorch keeps one layer's old pages.
    return largest + min(pinned(moved), max(pinned(eligible([layer], settings)) for layer in layers))


def size(parameters: Sequence[Parameter]) -> int:
    return sum(parameter.size for parameter in parameters)


def pinned(parameters: Sequence[Parameter]) -> int:
    """PyTorch rounds each pinned allocation up to a power of two."""
    return sum(1 << (parameter.size - 1).bit_length() for parameter in parameters if parameter.size)
