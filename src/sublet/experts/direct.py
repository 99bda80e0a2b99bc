"""Reads tensors from shards without filling the page cache."""

import errno
import mmap
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import torch

from sublet.experts.shards import SCALE, Extent, Parts, damaged

# O_DIRECT wants the offset, the length and the address to be multiples of the device's block. This covers all usual.
BLOCK = 4096
DTYPES = {
    "F32": torch.float32,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "F8_E4M3": torch.float8_e4m3fn,
    "F8_E5M2": torch.float8_e5m2,
}
Tensors = dict[str, torch.Tensor]


class Reader:
    """With O_DIRECT. Where a file system refuses that, with plain reads whose pages are then dropped."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._descriptors: dict[Path, int] = {}
        self._buffered: set[Path] = set()
        for file in set(files):
            try:
                self._descriptors[file] = _open_direct(file)
            except OSError as error:
                if error.errno != errno.EINVAL:
                    raise
                self._descriptors[file] = os.open(file, os.O_RDONLY)
                self._buffered.add(file)
                _advise(self._descriptors[file], 0, 0, "RANDOM")  # no read-ahead

    @property
    def direct(self) -> bool:
        return not self._buffered

    def read(self, parts: Parts, buffer: torch.Tensor) -> None:
        """Into a buffer of `room(parts)` bytes. Several threads may read at once."""
        memory = memoryview(buffer.numpy())
        for _, extent, place, length in _layout(parts):
            descriptor, first = self._descriptors[extent.file], extent.offset - extent.offset % BLOCK
            done = 0
            while first + done < extent.offset + extent.size:  # One call reads 2 GiB at most.
                try:
                    count = os.preadv(descriptor, [memory[place + done : place + length]], first + done)
                except OSError as error:
                    raise damaged(extent.file.parent, f"{extent.file.name} cannot be read: {error.strerror}") from error
                if not count:
                    raise damaged(extent.file.parent, f"{extent.file.name} was cut short while in use")
                done += count
            if extent.file in self._buffered:
                _advise(descriptor, first, length, "DONTNEED")

    def load(self, parts: Parts) -> Tensors:
        buffer = allocate(room(parts))
        self.read(parts, buffer)
        return tensors_in(buffer, parts)

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])


def _open_direct(file: Path) -> int:
    if not hasattr(os, "O_DIRECT"):
        raise OSError(errno.EINVAL, "this system has no O_DIRECT")
    descriptor = os.open(file, os.O_RDONLY | os.O_DIRECT)
    try:
        os.preadv(descriptor, [mmap.mmap(-1, BLOCK)], 0)  # Some file systems refuse only now.
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _advise(descriptor: int, offset: int, length: int, advice: str) -> None:
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, offset, length, getattr(os, f"POSIX_FADV_{advice}"))


def _layout(parts: Parts) -> Iterator[tuple[str, Extent, int, int]]:
    """Each tensor's whole blocks: their place in a buffer, and their length."""
    place = 0
    for name, extent in parts.items():
        length = -(-(extent.offset % BLOCK + extent.size) // BLOCK) * BLOCK
        yield name, extent, place, length
        place += length


def room(parts: Parts) -> int:
    """Wherever the tensors begin, so that experts of one shape can reuse each other's buffers."""
    return sum((extent.size // BLOCK + 2) * BLOCK for extent in parts.values())


def allocate(size: int, pinned: bool = False) -> torch.Tensor:
    if pinned:
        loose = torch.empty(size + BLOCK, dtype=torch.uint8, pin_memory=True)
        return loose[-loose.data_ptr() % BLOCK :][:size]
    # Unlike malloc's memory, a mapping is aligned and goes back to the system when freed.
    mapping = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):
        mapping.madvise(mmap.MADV_HUGEPAGE)
    return torch.frombuffer(mapping, dtype=torch.uint8)


def tensors_in(buffer: torch.Tensor, parts: Parts) -> Tensors:
    tensors = {}
    for name, extent, place, _ in _layout(parts):
        dtype, start = DTYPES[extent.dtype], place + extent.offset % BLOCK
        raw = buffer[start : start + extent.size]
        if start % dtype.itemsize:  # The format does not oblige a writer to align its tensors.
            raw = raw.clone()
        tensors[name] = raw.view(dtype).view(extent.shape)
    return tensors


def convert(tensors: Tensors, name: str, block: list[int], out: torch.Tensor) -> torch.Tensor:
    """A stored weight in the type of `out`, with its FP8 scales applied."""
    out.copy_(tensors[name])
    if (scales := tensors.get(name + SCALE)) is not None:
        by_column = scales.float().repeat_interleave(block[1], 1)[:, : out.shape[1]]
        whole = len(out) // block[0]
        out[: whole * block[0]].view(whole, block[0], out.shape[1]).mul_(by_column[:whole, None])
        out[whole * block[0] :].mul_(by_column[-1])
    return out
