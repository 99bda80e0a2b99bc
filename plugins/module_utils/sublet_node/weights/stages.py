"""Which bytes of a checkpoint some stages of a pipeline load."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from .. import reading
from . import safetensors, structure

_LAYER = re.compile(r"^(?!.*vis(?:ion|ual)).*?\blayers\.(\d+)\.")

Span = tuple[str, int, int]  # a file, and from which byte to which


def even_split(layers: int, stages: int) -> tuple[int, ...]:
    """vLLM's own: spare layers go to the last stage but one, and backwards from there."""
    each, spare = divmod(layers, stages)
    return tuple(each + (stages - 1 - spare <= stage < stages - 1) for stage in range(stages))


def layers_of_others(folder: str, own: Collection[int], count: int, split: Sequence[int] | None) -> set[int]:
    """Those that only other stages load. Empty if the configuration does not say how many layers there are."""
    with suppress(AttributeError, LookupError, OSError, TypeError, ValueError):
        if not split:
            with reading.opened(f"{folder}/config.json") as stream:
                config = structure.load_json("config.json", stream)
            split = even_split(int(config.get("text_config", config)["num_hidden_layers"]), count)
        stages = [stage for stage, layers in enumerate(split) for _ in range(layers)]
        return {layer for layer, stage in enumerate(stages) if stage not in own}
    return set()


def spans(path: str, without: Collection[int] = ()) -> Iterator[Span]:
    """All of a file, but for the tensors of those layers."""
    with suppress(OSError, safetensors.Damaged):
        size, start = os.path.getsize(path), 0
        if without and path.endswith(".safetensors"):
            with reading.opened(path) as stream:
                tensors, data = safetensors.read_header(stream, size), stream.tell()
            layers = ((_LAYER.match(name), tensor["data_offsets"]) for name, tensor in tensors.items())
            for first, last in sorted(offsets for layer, offsets in layers if layer and int(layer[1]) in without):
                if data + first > start:
                    yield path, start, data + first
                start = data + last
        if start < size:
            yield path, start, size
