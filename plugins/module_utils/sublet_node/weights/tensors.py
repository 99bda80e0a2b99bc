"""A checkpoint in brief: its configuration, and the size of each tensor. Reads headers, and no weights."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from .. import reading
from ..findings import refusal
from . import gguf, safetensors, structure

FORMAT = 1
_INDEX = "model.safetensors.index.json"


def of_folder(folder: str, is_wanted: Callable[[str], bool] = lambda _: True) -> dict[str, Any]:
    try:
        names = list(filter(is_wanted, os.listdir(folder)))
        if not any(name.endswith(structure.WEIGHTS) for name in names) and is_wanted("any/"):
            names += filter(is_wanted, (str(each.relative_to(folder)) for each in Path(folder).glob("*/*.gguf")))
    except OSError as error:
        fix = "Correct model.source. A relative folder is taken from the trial file's."
        raise refusal("checkpoint-source", f"{folder} cannot be read: {error.strerror}", fix) from error
    return summary(folder, names, lambda name: reading.opened(Path(folder, name)), readers=1)


def summary(source: str, names: Collection[str], opener: structure.Opener, readers: int) -> dict[str, Any]:
    """A layer's experts count as one tensor, named `experts.*.`, which keeps the result small."""

    @contextmanager
    def opened(name: str) -> Iterator[IO[bytes]]:
        fix = "Fetch that file again, or use another revision."
        if name not in names:
            raise refusal("checkpoint-source", f"{source} has no {name}", "Check the source, include and exclude.")
        try:
            with opener(name) as stream:
                yield stream
        except OSError as error:
            raise refusal("checkpoint-source", f"{source}: {name} cannot be read: {error.strerror}", fix) from error
        except safetensors.Damaged as error:
            raise refusal("checkpoint-damaged", f"{source}: {name} {error}", fix) from error
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise refusal("checkpoint-damaged", f"{source}: {name} is damaged: {error!r}", fix) from error

    def header(name: str) -> safetensors.Tensors:
        with opened(name) as stream:
            size = stream.seek(0, os.SEEK_END)
            stream.seek(0)
            return _folded(json.loads(stream.read(safetensors.header_length(stream, size))))

    def gguf_header(name: str) -> gguf.Header:
        with opened(name) as stream:
            size = stream.seek(0, os.SEEK_END)
            stream.seek(0)
            return gguf.read(stream, size)

    if any(each.endswith(gguf.SUFFIX) for each in names) and not any(each.endswith(".safetensors") for each in names):
        with ThreadPoolExecutor(readers) as pool:
            parts = list(pool.map(gguf_header, _one_gguf(source, names)))
        every = {name: tensor for part in parts for name, tensor in part.tensors.items()}
        return {"format": FORMAT, "config": {}, "gguf": parts[0].metadata, "tensors": every}
    if not names:
        fix = "Check model.source, and any include or exclude."
        raise refusal("checkpoint-source", f"{source} has no config.json, and no GGUF file that was asked for", fix)
    described = next((name for name in structure.CONFIGURATIONS if name in names), structure.CONFIGURATIONS[0])
    with opened(described) as stream:
        config = dict(structure.load_json(described, stream).items())
    shards = [name for name in names if name.endswith(".safetensors") and "/" not in name]
    # As in vLLM, the index leaves out a second copy such as consolidated.safetensors.
    if shards and _INDEX in names and not _is_one_series(shards):
        with opened(_INDEX) as stream:
            shards = list(set(map(str, structure.load_json(_INDEX, stream)["weight_map"].values())))
    if not shards:
        fix = "Only safetensors have headers to plan from. Use such a checkpoint, or set cpu-offload-gb by hand."
        raise refusal("checkpoint-source", f"{source} has no *.safetensors", fix)
    if absent := next(structure.missing_shards(shards), None):
        raise refusal("checkpoint-damaged", f"{source}: {absent.name} {absent.cause}", "Fetch that file again.")
    tensors: safetensors.Tensors = {}
    with ThreadPoolExecutor(readers) as pool:
        for held in pool.map(header, sorted(shards)):
            for name, tensor in held.items():
                earlier = tensors[name]["bytes"] if name in tensors and ".*." in name else 0
                tensors[name] = {**tensor, "bytes": earlier + tensor["bytes"]}
    return {"format": FORMAT, "config": config, "tensors": tensors}


def _one_gguf(source: str, names: Collection[str]) -> list[str]:
    """Its files, the first one first."""
    if absent := next(structure.missing_shards(names), None):
        raise refusal("checkpoint-damaged", f"{source}: {absent.name} {absent.cause}", "Fetch that file again.")
    if len(models := sorted(filter(gguf.is_first, names))) != 1:
        fix = "Name one file or quantization in model.source, or leave the others out with model.exclude."
        raise refusal("bad-trial", f"{source} holds {len(models)} GGUF models: {', '.join(models[:8])}", fix)
    shard = gguf.SHARD.fullmatch(models[0])
    return [f"{shard[1]}-{n:05}-of-{shard[3]}.gguf" for n in range(1, int(shard[3]) + 1)] if shard else models


def _is_one_series(shards: Collection[str]) -> bool:
    """Then the index, which can run to tens of megabytes, has nothing to add."""
    series = {re.sub(r"\d+(?=-of-)", "", name) for name in shards}
    return len(series) == 1 and bool(re.search(rf"-of-0*{len(shards)}\.safetensors$", series.pop()))


def _folded(header: safetensors.Tensors) -> safetensors.Tensors:
    """This runs for each of some 200,000 tensors. Checking them is left to staging."""
    header.pop("__metadata__", None)
    folded: safetensors.Tensors = {}
    for name, tensor in header.items():
        layer, experts, rest = name.partition(".experts.")
        if experts and rest[:1].isdecimal():
            name = f"{layer}.experts.*.{rest.partition('.')[2]}"
        if name not in folded:
            folded[name] = {"dtype": str(tensor["dtype"]), "shape": list(tensor["shape"]), "bytes": 0}
        first, last = tensor["data_offsets"]
        folded[name]["bytes"] += last - first
    return folded
