"""Counts the bytes that a job moves, and holds it to its rate limit."""

from __future__ import annotations

import math
import threading
import time


class OverBudget(Exception):
    """There is too much to read for the caller to wait for it."""


class Meter:
    def __init__(self, limit: int | None = None, budget: float = math.inf) -> None:
        """`limit` is in bytes a second, for all threads together."""
        self.limit, self.budget = limit, budget
        self.done = self.total = 0
        self._lock = threading.Lock()
        self._free_at = time.monotonic()

    def expect(self, count: int) -> None:
        with self._lock:
            self.total += count
        if self.total > self.budget:
            raise OverBudget

    def advance(self, count: int) -> None:
        with self._lock:
            self.done += count
        self.pace(count)

    def pace(self, count: int) -> None:
        """For bytes that count against the limit, and are no progress of this job's own."""
        if self.limit:
            with self._lock:
                now = time.monotonic()
                turn = count / self.limit
                # The bytes have just taken some of their turn, but a long pause earns no burst.
                self._free_at = max(self._free_at, now - turn) + turn
                pause = self._free_at - now
            time.sleep(max(pause, 0))
