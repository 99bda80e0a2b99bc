"""The expert store: experts are read on demand into a cache with a byte budget, and stay there as they are on disk."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from queue import SimpleQueue
from typing import NamedTuple

import torch

from sublet.experts import direct
from sublet.experts.lru import Lru
from sublet.experts.shards import Shards

# One expert is read while another is used or copied to the device.
BUFFERS = 2


@dataclass
class Counts:
    lookups: int = 0
    faults: int = 0  # reads that a look-up had to start
    prefetched: int = 0
    bytes_read: int = 0


class _Slot(NamedTuple):
    buffer: torch.Tensor
    tensors: Future[direct.Tensors]


class Store:
    """Holds at most the budget, and BUFFERS more experts while a batch is too large for it."""

    def __init__(self, shards: Shards, budget: int, device: str = "cpu", staged: bool | None = None) -> None:
        """`staged` reads through host buffers that are not the cache's, as any device but the CPU needs."""
        self.shards, self.budget, self.device = shards, budget, torch.device(device)
        self.reader = direct.Reader(part.file for parts in (shards.dense, *shards.experts) for part in parts.values())
        self.counts = Counts()
        self.held_bytes = 0
        self._lru = Lru(shards.sizes, budget)
        self._limit = budget + BUFFERS * max(shards.sizes)
        self._slots: dict[int, _Slot] = {}
        self._spare: list[torch.Tensor] = []  # Fresh memory costs more in page faults than the read that fills it.
        self._threads = ThreadPoolExecutor(BUFFERS)
        self._staged = self.device.type != "cpu" if staged is None else staged
        self._staging: SimpleQueue[torch.Tensor] = SimpleQueue()
        for _ in range(BUFFERS if self._staged else 0):
            self._staging.put(direct.allocate(max(map(direct.room, shards.experts)), self.device.type == "cuda"))

    def fetch(self, keys: Sequence[int], guess: Sequence[int] = ()) -> Iterator[tuple[int, direct.Tensors]]:
        """Each of these distinct experts, hits first, valid until the next is asked for. Take them all.

        `guess` names the next batch's experts, which are read behind these if the budget holds both.
        """
        self.counts.lookups += len(keys)
        missing, evicted = self._lru.request(keys)
        self.counts.faults += len(missing)
        guessed: list[int] = []
        if guess and sum(self.shards.sizes[key] for key in (*keys, *guess)) <= self.budget:
            # What was evicted just now goes first, in case the guess names it.
            self._release(evicted)
            guessed, evicted = self._lru.request(guess)
            self.counts.prefetched += len(guessed)
        passing = set(evicted).intersection(keys)
        self._release([key for key in evicted if key not in passing])

        hits, waiting = [key for key in keys if key in self._slots], deque(missing + guessed)
        for key in hits + missing:
            while waiting and self.held_bytes + self.shards.sizes[waiting[0]] <= self._limit:
                self._start(waiting.popleft())
            yield key, self._slots[key].tensors.result()
            if key in passing:
                self._release([key])

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        self.reader.close()
        self._slots.clear()
        self._spare.clear()

    def _start(self, key: int) -> None:
        size = direct.room(self.shards.experts[key])
        while self._spare and len(self._spare[-1]) != size:
            self._spare.pop()
        if self._spare:
            buffer = self._spare.pop()
        else:
            buffer = torch.empty(size, dtype=torch.uint8, device=self.device) if self._staged else direct.allocate(size)
        self._slots[key] = _Slot(buffer, self._threads.submit(self._read, key, buffer))
        self.held_bytes += self.shards.sizes[key]
        self.counts.bytes_read += self.shards.sizes[key]

    @torch.inference_mode()  # which is set per thread, and the buffer may have been made under it
    def _read(self, key: int, buffer: torch.Tensor) -> direct.Tensors:
        parts = self.shards.experts[key]
        if self._staged:
            staging = self._staging.get()
            try:
                self.reader.read(parts, staging)
                # Blocking, and on the stream that computes: so it follows the kernels that used this buffer last.
                buffer.copy_(staging[: len(buffer)])
            finally:
                self._staging.put(staging)
        else:
            self.reader.read(parts, buffer)
        return direct.tensors_in(buffer, parts)

    def _release(self, keys: Sequence[int]) -> None:
        for key in keys:
            slot = self._slots.pop(key)
            slot.tensors.exception()  # Waits: a wrong guess may still be on its way into this buffer.
            self._spare.append(slot.buffer)
            self.held_bytes -= self.shards.sizes[key]
