"""Where each tensor lies in a checkpoint's safetensors shards, and which of them make up each expert."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from sublet_node import reading
from sublet_node.findings import Refusal, refusal
from sublet_node.weights import safetensors, structure

ARCHITECTURES = ("granitemoe", "olmoe", "qwen3_moe", "qwen3_5_moe", "qwen3_5_moe_text")
SCALE = "_scale_inv"
_EXPERT = re.compile(
    r"model\.layers\.(?P<layer>\d+)\.\w+\.(?:experts\.(?:(?P<expert>\d+)\.)?)?"
    r"(?P<part>(?:(?<=experts\.)|(?<=\d\.))(?:gate|up|gate_up|down)_proj|input_linear|output_linear)"
    r"(?:\.weight)?(?P<scale>_scale_inv)?"
)
_GRANITE = {"input_linear": "gate_up_proj", "output_linear": "down_proj"}
_WHOLE = ({"gate_proj", "up_proj", "down_proj"}, {"gate_up_proj", "down_proj"})


class Extent(NamedTuple):
    file: Path
    offset: int
    size: int
    dtype: str
    shape: tuple[int, ...]

    def rows(self) -> list["Extent"]:
        """A fused tensor's experts."""
        size = self.size // self.shape[0]
        starts = range(self.offset, self.offset + self.size, size)
        return [self._replace(offset=start, size=size, shape=self.shape[1:]) for start in starts]


Parts = dict[str, Extent]


@dataclass(frozen=True)
class Shards:
    folder: Path
    config: dict[str, Any]
    dense: Parts
    layers: list[int]  # those that have experts
    experts: list[Parts]  # by key: the place in `layers` * experts per layer + expert

    @property
    def per_layer(self) -> int:
        return len(self.experts) // len(self.layers)

    @cached_property
    def sizes(self) -> list[int]:
        return [sum(part.size for part in parts.values()) for parts in self.experts]

    @property
    def block(self) -> list[int]:
        """The rows and columns that share one FP8 scale."""
        return list((self.config.get("quantization_config") or {}).get("weight_block_size") or (128, 128))


def damaged(folder: Path, cause: str) -> Refusal:
    return refusal("checkpoint-damaged", f"{folder}: {cause}", f"Run invoke checkpoint.verify --path {folder}")


def check_config(name: str, file: Path) -> dict[str, Any]:
    try:
        config: dict[str, Any] = json.loads(reading.whole(file, structure.MOST_CONFIG_BYTES))
        kind, text = config.get("model_type"), config.get("text_config") or config
        has_experts = any("experts" in key and value for key, value in text.items())
        quantised = dict(config.get("quantization_config") or {})
    except (AttributeError, OSError, RecursionError, TypeError, ValueError) as error:
        message = f"{name} has no readable config.json: {error}"
        raise refusal("bad-argument", message, "Give --model a checkpoint's folder or a hub id.") from error
    fix = f"Give a model of one of these types, in a float type or block-scaled FP8: {', '.join(ARCHITECTURES)}."
    if kind not in ARCHITECTURES:
        cause = "which cannot be traced" if has_experts else "which is dense: it has no experts to cache"
        raise refusal("bad-argument", f"{name} is of type {kind}, {cause}", fix)
    if quantised and not (quantised.get("quant_method") == "fp8" and quantised.get("weight_block_size")):
        raise refusal("bad-argument", f"{name} is quantised with {quantised.get('quant_method')}, not block FP8", fix)
    return config


def index(folder: Path) -> Shards:
    """Reads the headers alone."""
    config = check_config(str(folder), folder / "config.json")
    dense: Parts = {}
    found: dict[tuple[int, int], Parts] = defaultdict(dict)
    for name, extent in _tensors(folder).items():
        if match := _EXPERT.fullmatch(name):
            part = _GRANITE.get(match["part"], match["part"]) + (match["scale"] or "")
            for expert, each in [(int(match["expert"]), extent)] if match["expert"] else enumerate(extent.rows()):
                found[int(match["layer"]), expert][part] = each
        elif not name.startswith(("mtp.", "model.visual.")):  # Neither runs for plain text.
            dense[name] = extent
    if not found:
        raise damaged(folder, "no safetensors file holds an expert")
    layers, count = sorted({layer for layer, _ in found}), max(expert for _, expert in found) + 1
    keys = [(layer, expert) for layer in layers for expert in range(count)]
    for layer, expert in keys:
        if {part for part in found[layer, expert] if not part.endswith(SCALE)} not in _WHOLE:
            raise damaged(folder, f"expert {expert} of layer {layer} lacks a tensor")
    indexed = Shards(folder, config, dense, layers, [found[key] for key in keys])
    _check_scales(indexed)
    return indexed


def _check_scales(shards: Shards) -> None:
    """Scales for another size of block would still multiply, and give a plausible trace of a wrong model."""
    block = shards.block
    for parts in (shards.dense, *shards.experts):
        for name, extent in parts.items():
            if scales := parts.get(name + SCALE):
                if scales.shape != tuple(-(-length // each) for length, each in zip(extent.shape, block, strict=False)):
                    raise damaged(shards.folder, f"the scales of {name} do not fit a weight_block_size of {block}")
            elif extent.dtype.startswith("F8"):
                raise damaged(shards.folder, f"{extent.file.name} has an FP8 tensor {name} with no {name}{SCALE}")


def _tensors(folder: Path) -> Parts:
    tensors: Parts = {}
    for file in sorted(folder.glob("[!.]*.safetensors")):
        try:
            with reading.opened(file) as stream:
                header, start = safetensors.read_header(stream, file.stat().st_size), stream.tell()
        except OSError as error:
            raise damaged(folder, f"{file.name} cannot be read: {error.strerror}") from error
        except safetensors.Damaged as error:
            raise damaged(folder, f"{file.name} {error}") from error
        for name, tensor in header.items():
            first, end = tensor["data_offsets"]
            extent = Extent(file, start + first, end - first, tensor["dtype"], tuple(tensor["shape"]))
            if (other := tensors.setdefault(name.replace("model.language_model.", "model."), extent)) != extent:
                raise damaged(folder, f"both {other.file.name} and {file.name} hold {name}")
    return tensors
