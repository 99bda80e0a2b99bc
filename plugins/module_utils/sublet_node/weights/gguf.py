"""The header of a GGUF file, set against the file's length; and the files of a split set, against each other."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Iterator, Mapping
from typing import IO, Any, NamedTuple

from .safetensors import Damaged, Tensors

SUFFIX = ".gguf"
SHARD = re.compile(r"(.*)-(\d{5})-of-(\d{5})\.gguf", re.DOTALL)
# Each is many times what the largest published models have.
MOST_TENSORS, MOST_KEYS, MOST_ITEMS, MOST_BYTES = 1 << 17, 1 << 14, 1 << 22, 256 << 20
# Longer values, such as the vocabulary, are passed over.
_KEPT_ITEMS, _KEPT_BYTES = 1024, 256
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
# By number: its name, the values in a block, and a block's bytes.
TYPES = {
    int(number): (name, int(values), int(size))
    for number, name, values, size in re.findall(
        r"(\d+) (\w+) (\d+)/(\d+)",
        """0 F32 1/4, 1 F16 1/2, 2 Q4_0 32/18, 3 Q4_1 32/20, 6 Q5_0 32/22, 7 Q5_1 32/24, 8 Q8_0 32/34, 10 Q2_K 256/84,
        11 Q3_K 256/110, 12 Q4_K 256/144, 13 Q5_K 256/176, 14 Q6_K 256/210, 15 Q8_K 256/292, 16 IQ2_XXS 256/66,
        17 IQ2_XS 256/74, 18 IQ3_XXS 256/98, 19 IQ1_S 256/50, 20 IQ4_NL 32/18, 21 IQ3_S 256/110, 22 IQ2_S 256/82,
        23 IQ4_XS 256/136, 24 I8 1/1, 25 I16 1/2, 26 I32 1/4, 27 I64 1/8, 28 F64 1/8, 29 IQ1_M 256/56, 30 BF16 1/2,
        34 TQ1_0 256/54, 35 TQ2_0 256/66, 39 MXFP4 32/17, 40 NVFP4 64/36, 41 Q1_0 128/18""",
    )
}


class Header(NamedTuple):
    metadata: dict[str, Any]  # An array that is passed over leaves its length, under KEY.count.
    tensors: Tensors  # each one's dtype, shape and bytes
    lengths: range | None  # that the file may have; None if its last tensor is of a type that is newer than our list


class _Reader:
    def __init__(self, stream: IO[bytes], size: int) -> None:
        self.stream, self.size, self.at, self.items = stream, size, 0, 0

    def take(self, count: int) -> bytes:
        if self.at + count > MOST_BYTES:
            raise Damaged("altered", f"has an absurd header: it would be over {MOST_BYTES >> 20} MiB long")
        if self.at + count > self.size or len(content := self.stream.read(count)) < count:
            raise Damaged("cut", f"is cut short: it has {self.size:,} bytes, and ends within its header")
        self.at += count
        return content

    def number(self, kind: str) -> Any:
        return struct.unpack(f"<{kind}", self.take(struct.calcsize(kind)))[0]

    def count(self, most: int, what: str, kind: str = "Q") -> int:
        if (count := int(self.number(kind))) > most:
            raise Damaged("altered", f"has an absurd header: it lists {count:,} {what}, and the most is {most:,}")
        return count

    def text(self) -> bytes:
        return self.take(int.from_bytes(self.take(8), "little"))

    def entry(self) -> dict[str, Any]:
        key, kind = self.text()[:_KEPT_BYTES].decode(errors="replace"), self.number("I")
        if kind != _ARRAY:
            return {key: self._values(kind, 1)[0]}
        kind, count = self.number("I"), self.count(MOST_ITEMS - self.items, f"more items in {key}")
        self.items += count
        if count <= _KEPT_ITEMS:
            return {key: self._values(kind, count)}
        for _ in range(count if kind == _STRING else 0):
            self.text()
        self.take(0 if kind == _STRING else count * struct.calcsize(self._format(kind)))
        return {f"{key}.count": count}

    def _values(self, kind: int, count: int) -> list[Any]:
        if kind == _STRING:
            return [self.text()[:_KEPT_BYTES].decode(errors="replace") for _ in range(count)]
        return [each if math.isfinite(each := self.number(self._format(kind))) else None for _ in range(count)]

    def _format(self, kind: int) -> str:
        if kind not in _NUMBERS:
            raise Damaged("altered", f"has a damaged header: a value at byte {self.at:,} is of no known type")
        return _NUMBERS[kind]


def read(stream: IO[bytes], size: int) -> Header:
    """The file may end after its header."""
    reader = _Reader(stream, size)
    if reader.take(4) != b"GGUF":
        raise Damaged("wrong-kind", "is not a GGUF file: it does not begin with GGUF")
    if (version := reader.number("I")) not in (2, 3):
        raise Damaged("wrong-kind", f"is not a little-endian GGUF file of version 2 or 3: it says {version}")
    count, keys = reader.count(MOST_TENSORS, "tensors"), reader.count(MOST_KEYS, "keys")
    metadata = {key: value for _ in range(keys) for key, value in reader.entry().items()}
    alignment = metadata.get("general.alignment", 32)
    if type(alignment) is not int or alignment < 1 or alignment & (alignment - 1):
        raise Damaged("altered", f"has a damaged header: its alignment is {alignment!r}")
    listed = []
    for _ in range(count):
        name = reader.text()[:_KEPT_BYTES].decode(errors="replace")
        shape = [reader.number("Q") for _ in range(reader.count(4, f"dimensions of {name}", "I"))]
        listed.append((name, shape, reader.number("I"), reader.number("Q")))
    tensors, end = _laid_out(listed, alignment)
    start = _padded(reader.at, alignment)
    least = start + (end or 0) if listed else reader.at
    return Header(metadata, tensors, None if end is None else range(least, _padded(least, alignment) + 1))


def _padded(size: int, alignment: int) -> int:
    return size + -size % alignment


def _laid_out(listed: list[tuple[str, list[int], int, int]], alignment: int) -> tuple[Tensors, int | None]:
    """And where the last one ends. One of an unknown type reaches to the next."""
    tensors: Tensors = {}
    end: int | None = 0
    for (name, shape, kind, offset), following in zip(listed, [*(each[3] for each in listed[1:]), None]):
        dtype, values, block = TYPES.get(kind, (str(kind), 1, 0))
        if name in tensors or (shape and shape[0] % values) or (end is not None and offset != _padded(end, alignment)):
            raise Damaged("altered", f"has a damaged header: {name} does not fit its type, or the tensor before it")
        size = math.prod(shape) // values * block if block else max(0, (following or 0) - offset)
        tensors[name], end = {"dtype": dtype, "shape": shape, "bytes": size}, offset + size if block else None
    return tensors, end


def read_whole(stream: IO[bytes], size: int) -> Header:
    header = read(stream, size)
    if header.lengths and size not in header.lengths:
        kind, what = ("cut", "is cut short") if size < header.lengths[0] else ("altered", "is too long")
        raise Damaged(kind, f"{what}: it has {size:,} bytes, and its header describes {header.lengths[0]:,}")
    return header


def is_first(name: str) -> bool:
    """Whether it is the file by which llama.cpp is given a model."""
    shard = SHARD.fullmatch(name)
    is_projector = "mmproj" in name.rpartition("/")[2].lower()
    return name.endswith(SUFFIX) and not is_projector and (not shard or int(shard[2]) == 1)


def mismatches(headers: Mapping[str, Header]) -> Iterator[tuple[str, str, str]]:
    """Each with a file's name, a kind of damage and its cause. A file that is missing by its name is not among them."""
    sets: dict[tuple[str, int], dict[str, Header]] = {}
    for name, header in sorted(headers.items()):
        shard = SHARD.fullmatch(name)
        number, count = (int(shard[2]), int(shard[3])) if shard else (1, 1)
        said = header.metadata.get("split.no", 0), header.metadata.get("split.count") or 1
        if said != (number - 1, count):
            place = f"part {said[0] + 1 if type(said[0]) is int else '?'} of {said[1]}"
            yield name, "altered" if shard else "missing", f"is {place} by its header, which its name does not say"
        elif shard:
            sets.setdefault((shard[1], count), {})[name] = header
    for (_, count), parts in sets.items():
        (first, leader), seen = next(iter(parts.items())), set[str]()
        wanted = leader.metadata.get("split.tensors.count")
        for name, header in parts.items():
            if header.metadata.get("split.tensors.count") != wanted or seen & set(header.tensors):
                yield name, "altered", f"belongs to another set than {first}"
                break
            seen |= set(header.tensors)
        else:
            if len(parts) == count and wanted not in (None, len(seen)):
                yield first, "altered", f"says that its set has {wanted} tensors, and the files have {len(seen)}"
