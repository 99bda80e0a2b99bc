"""The header of a safetensors file, set against the file's length."""

from __future__ import annotations

import json
import math
from typing import IO, Any

# The format's own limit.
LONGEST_HEADER = 100_000_000
_BITS = {
    **dict.fromkeys(("BOOL", "U8", "I8", "F8_E4M3", "F8_E5M2", "F8_E8M0"), 8),
    **dict.fromkeys(("I16", "U16", "F16", "BF16"), 16),
    **dict.fromkeys(("I32", "U32", "F32"), 32),
    **dict.fromkeys(("I64", "U64", "F64", "C64"), 64),
}

Tensors = dict[str, dict[str, Any]]


class Damaged(ValueError):
    """In words that follow the file's name."""

    def __init__(self, kind: str, cause: str) -> None:
        super().__init__(cause)
        self.kind = kind


def header_length(stream: IO[bytes], size: int) -> int:
    """Leaves the stream at the start of the header's JSON."""
    length = int.from_bytes(stream.read(8), "little")
    if size < 8:
        raise Damaged("cut", f"is cut short: it has {size} bytes, too few for a header")
    if not 2 <= length <= LONGEST_HEADER:
        raise Damaged("wrong-kind", "is not a safetensors file: it does not begin with the length of a header")
    if 8 + length > size:
        raise Damaged("cut", f"is cut short: it has {size:,} bytes, and its header alone needs {8 + length:,}")
    return length


def read_header(stream: IO[bytes], size: int) -> Tensors:
    """Each tensor's dtype, shape and data_offsets."""
    length = header_length(stream, size)
    try:
        tensors: Tensors = dict(json.loads(stream.read(length)).items())
        tensors.pop("__metadata__", None)
        end = _end_of_data(tensors)
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise Damaged("altered", f"has a damaged header: {error}") from error
    if size != (wanted := 8 + length + end):
        kind, what = ("cut", "is cut short") if size < wanted else ("altered", "is too long")
        raise Damaged(kind, f"{what}: it has {size:,} bytes, and its header describes {wanted:,}")
    return tensors


def _end_of_data(tensors: Tensors) -> int:
    end = 0
    for name, tensor in sorted(tensors.items(), key=lambda item: item[1]["data_offsets"]):
        first, last = tensor["data_offsets"]
        if not all(type(number) is int and number >= 0 for number in (first, last, *tensor["shape"])):
            raise ValueError(f"{name} has a shape or offsets that are not whole numbers")
        if first != end or last < first:
            raise ValueError(f"{name} does not begin where the tensor before it ends")
        # A type that is newer than this list is taken at its word.
        if (bits := _BITS.get(tensor["dtype"])) and math.prod(tensor["shape"]) * bits != (last - first) * 8:
            raise ValueError(f"{name} has {last - first} bytes, which is not its shape's worth of {tensor['dtype']}")
        end = last
    return end
