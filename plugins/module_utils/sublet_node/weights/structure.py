"""Whether a checkpoint's files fit together. This reads no weights, and finds damage that is older than the hashes."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any, NamedTuple

from .. import reading
from . import gguf, safetensors

WEIGHTS = (".safetensors", ".bin", ".pt", ".gguf")
CONFIGURATIONS = ("config.json", "params.json")
READERS = 8
MOST_CONFIG_BYTES, MOST_JSON_BYTES = 32 << 20, 128 << 20
_INDEX = ".index.json"
_READ_BY_THE_ENGINE = re.compile(
    r"(\w*config|params|tokenizer|vocab|special_tokens_map|added_tokens|chat_template|.*\.index)\.json|tokenizer\.model"
)
_SHARD = re.compile(r"(.*-)(\d+)(-of-(\d{1,5})\.\w+)")
_IMPOSTORS = (
    (rb"version https://git-lfs", "is a Git LFS pointer, not the file itself; run git lfs pull"),
    (rb"(\.\./|/annex/)\S*annex|/annex/objects", "is a git-annex pointer, not the file itself; run git annex get"),
    (rb"(?i)\s*<(!doctype html|html|\?xml)", "is a web page, probably an error from its download"),
    (rb'\{\s*"error"|Entry not found|Access to model', "is an error message from its download"),
)

Opener = Callable[[str], IO[bytes]]


class Damage(NamedTuple):
    name: str
    kind: str  # missing, cut, altered, wrong-kind, unreadable or no-checkpoint
    cause: str  # words that follow the name


def of_checkpoint(names: Collection[str], opener: Opener) -> list[Damage]:
    """One finding at most for each file."""
    with ThreadPoolExecutor(READERS) as pool:
        read = dict(zip(names, pool.map(lambda name: _of_file(name, opener), names)))
    found = {name: each for name, each in read.items() if isinstance(each, Damage)}
    held = {name: None if name in found else each for name, each in read.items()}
    indices = [name for name in names if name.endswith(_INDEX) and name not in found]
    split = (Damage(*each) for each in gguf.mismatches({n: e for n, e in held.items() if isinstance(e, gguf.Header)}))
    for damage in [*(each for index in indices for each in _against_index(index, held)), *split, *_absences(names)]:
        found.setdefault(damage.name, damage)
    return sorted(found.values())


def most_bytes(name: str) -> int | None:
    """For a file that an engine reads whole."""
    if not _READ_BY_THE_ENGINE.fullmatch(os.path.basename(name)):
        return None
    return MOST_CONFIG_BYTES if os.path.basename(name) in CONFIGURATIONS else MOST_JSON_BYTES


def load_json(name: str, stream: IO[bytes]) -> Any:
    """Raises Damaged, before reading it, if it is past its limit."""
    _check_size(name, size := stream.seek(0, os.SEEK_END))
    stream.seek(0)
    return json.loads(stream.read(size))


def _check_size(name: str, size: int) -> None:
    if (most := most_bytes(name)) and size > most:
        raise safetensors.Damaged("altered", f"{reading.too_large(name, most).why}: it has {size:,} bytes")


def _of_file(name: str, opener: Opener) -> Any:
    """What is wrong with it; or else a shard's tensors, a GGUF's header, an index's content, or None."""
    is_needed = name.endswith(WEIGHTS) or most_bytes(name)
    if not is_needed and not name.endswith(".json"):
        return None
    try:
        with opener(name) as stream:
            size = stream.seek(0, os.SEEK_END)  # First, or a stream from the hub would fetch its start twice.
            stream.seek(0)
            start = stream.read(64)
            stream.seek(0)
            _check_size(name, size)
            if start and not any(start) and not name.endswith(WEIGHTS):
                return Damage(name, "altered", "begins with zeros, as a file does that was never written")
            if not is_needed:  # Such as a training log, which may be empty, huge, or JSON on each line.
                return None
            if not size:
                return Damage(name, "cut", "is empty")
            for pattern, cause in _IMPOSTORS:
                if re.match(pattern, start):
                    return Damage(name, "wrong-kind", cause)
            if name.endswith(".safetensors"):
                return set(safetensors.read_header(stream, size))
            if name.endswith(gguf.SUFFIX):
                return gguf.read_whole(stream, size)
            content = json.loads(stream.read(size)) if name.endswith(".json") else None
            return content if name.endswith(_INDEX) else None  # A tokenizer is too large to keep.
    except OSError as error:
        return Damage(name, "unreadable", f"cannot be read: {error.strerror or error}")
    except safetensors.Damaged as error:
        return Damage(name, error.kind, str(error))
    except (RecursionError, ValueError) as error:
        return Damage(name, "altered", f"is not valid JSON: {error}")


def _against_index(index: str, held: dict[str, Any]) -> Iterator[Damage]:
    # The index of another weight format is often left behind when only the safetensors are fetched.
    formats = {os.path.splitext(name)[1] for name in held if name.endswith(WEIGHTS)}
    if formats and os.path.splitext(index.removesuffix(_INDEX))[1] not in formats:
        return
    expected: dict[str, list[str]] = {}
    try:
        for tensor, shard in held[index]["weight_map"].items():
            expected.setdefault(os.path.normpath(os.path.join(os.path.dirname(index), shard)), []).append(tensor)
    except (AttributeError, LookupError, TypeError, ValueError):
        yield Damage(index, "altered", "has no weight_map from tensors to files")
        return
    for shard, wanted in expected.items():
        if shard.startswith(("/", "../")):
            yield Damage(index, "altered", f"names {shard}, which is outside the checkpoint")
        elif shard not in held:
            yield Damage(shard, "missing", f"is missing, and {index} names it")
        elif held[shard] is not None and (lacking := [each for each in wanted if each not in held[shard]]):
            more = f" and {len(lacking) - 1} more" * (len(lacking) > 1)
            yield Damage(shard, "altered", f"lacks {lacking[0]}{more}, which {index} places in it")


def missing_shards(names: Collection[str]) -> Iterator[Damage]:
    series = {
        (shard[1], len(shard[2]), shard[3], int(shard[4]))
        for shard in map(_SHARD.fullmatch, names)
        if shard and shard[0].endswith(WEIGHTS)
    }
    for start, digits, end, count in series:
        # Most series count from 1. Some count from 0, up to either the count or one less.
        first, last = (0, count - 1) if f"{start}{0:0{digits}}{end}" in names else (1, count)
        for name in (f"{start}{number:0{digits}}{end}" for number in range(first, last + 1)):
            if name not in names:
                yield Damage(name, "missing", f"is missing from a series of {count}")


def _absences(names: Collection[str]) -> Iterator[Damage]:
    """From the names alone."""
    yield from missing_shards(names)
    if not set(CONFIGURATIONS) & set(names) and not any(name.endswith(gguf.SUFFIX) for name in names):
        yield Damage(CONFIGURATIONS[0], "no-checkpoint", "is missing, so this is not a checkpoint")
    if not any(name.endswith(WEIGHTS) for name in names):
        yield Damage("*.safetensors", "no-checkpoint", "is missing: there are no weights, so this is not a checkpoint")
