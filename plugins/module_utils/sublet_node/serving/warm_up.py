"""Does while the residents still run what a server's start would do once they are down.

It fills the engine's caches, and reads the runtime's files and this node's share of the weights into RAM that is free.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from .. import files, reading, system
from ..records import Json
from ..weights import stages
from ..weights.meter import Meter
from . import probe, validation

# Left free, since the kernel begins to reclaim the residents' pages before none is.
SPARE_SHARE, SPARE_BYTES = 0.05, 1 << 30
# Several times what importing an engine takes.
IMPORT_BYTES = 4 << 30
BLOCK = 32 << 20
STREAMS = 4


def run(wanted: Json, store: str, place: probe.Place, seconds: float, limit: int | None) -> Json:
    """`wanted` is as for a validation, with the `weights`' records, the node's `stages` and the engine's `cache`."""
    deadline = time.monotonic() + seconds
    reader = Reader(deadline, limit)
    if wanted["script"]:
        reader.read(span for path in _runtime_files(wanted, store, place, seconds) for span in stages.spans(path))
    reader.read(_weights(wanted))
    return {"read": reader.meter.done, "cut_short": reader.cut_short, "may_import": _may_import()}


def _may_import() -> bool:
    return system.available_ram() > IMPORT_BYTES


def _room() -> float:
    return system.free_ram() - max(SPARE_BYTES, SPARE_SHARE * system.total_ram())


def _runtime_files(wanted: Json, store: str, place: probe.Place, seconds: float) -> list[str]:
    """Those that the engine opens as it starts. Its script, which lists them and fills its cache, is run once."""
    # Not the flags: a change in those would run the script again, for the same list and the same cache.
    basis = [wanted.get(name) for name in ("script", "versions", "diffs", "weights")]
    kept = f"{store}/runtimes/{files.fingerprint([basis, place.prefix, place.env])}.checked"
    with suppress(OSError, TypeError, ValueError):
        if os.listdir(wanted["cache"]):
            return list(files.read_json(kept))
    with suppress(OSError, LookupError):  # The start itself reports what is wrong with the engine.
        if os.path.isdir(wanted["cache"]) and _may_import():
            links = {path: record["path"] for path, record in wanted["weights"].items()}
            opened = validation.run(wanted, links, place, int(seconds))["files"]
            # The serving user wrote that list, and root reads by it.
            inside = (f"{place.prefix}/", f"{os.path.realpath(str(place.prefix))}/")
            ours = [path for path in opened if os.path.normpath(path).startswith(inside)]
            files.write_json(kept, ours, 0o644)
            return ours
    return []


def _weights(wanted: Json) -> Iterator[stages.Span]:
    """The model comes first, and only it is split."""
    for number, record in enumerate(wanted["weights"].values()):
        others = set() if number else stages.layers_of_others(record["path"], **wanted["stages"])
        for name in record["names"]:
            yield from stages.spans(f"{record['path']}/{name}", others)


class Reader:
    """It looks at the free RAM before each block. Pages that are cached already take none."""

    def __init__(self, deadline: float, limit: int | None) -> None:
        self.deadline, self.meter, self.cut_short = deadline, Meter(limit), ""

    def read(self, spans: Iterable[stages.Span]) -> None:
        every = list(spans)
        with ThreadPoolExecutor(STREAMS) as pool, open(os.devnull, "wb") as nowhere:
            shares = (every[each::STREAMS] for each in range(STREAMS))
            list(pool.map(lambda share: self._read(share, nowhere.fileno()), shares))

    def _read(self, spans: list[stages.Span], nowhere: int) -> None:
        unchecked = BLOCK
        for path, offset, end in spans:
            with suppress(OSError), reading.opened(path) as stream:
                while offset < end:
                    if unchecked >= BLOCK and self._must_stop():
                        return
                    count = os.sendfile(nowhere, stream.fileno(), offset, min(BLOCK, end - offset))
                    unchecked = count + (unchecked if unchecked < BLOCK else 0)
                    offset = offset + count if count else end
                    self.meter.advance(count)

    def _must_stop(self) -> bool:
        if time.monotonic() >= self.deadline:
            self.cut_short = "residents_read_ahead allows no more time"
        elif _room() < 2 * STREAMS * BLOCK:
            self.cut_short = "no more RAM is free"
        return bool(self.cut_short)
