"""Fills a shelf with the files that it lacks, several at once, each from the first source that gives it whole."""

from __future__ import annotations

import errno
import os
import random
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from .. import system
from ..findings import Finding, Refusal, refusal
from . import hashing, sources
from .manifests import File
from .memo import STREAMS
from .meter import Meter
from .part import DiskError, Part
from .shelf import Shelf, part_of
from .sources import Source

LONGEST_PAUSE = 60
FREE_SOME_SPACE = "Free some space, then run this command again; it resumes. sublet_reserve sets the reserve."


class Upload(Source):
    """The controller writes the part itself, and this side only hashes it."""

    name = "the controller"
    patience = 600
    fix = "If the controller has a cached copy of it, delete that. Run this command again; it resumes."


class _Abandoned(Exception):
    """Another file has failed in a way that this one would too."""


class _WrongHash(sources.Unavailable):
    pass


class Fetch:
    def __init__(self, shelf: Shelf, meter: Meter, reserve: int, read_back: bool) -> None:
        self.shelf, self.meter, self.reserve, self.read_back = shelf, meter, reserve, read_back
        self._abandoned = threading.Event()

    def run(self, wanted: Sequence[tuple[File, Sequence[Source]]], settled: Callable[[str, bool], None]) -> None:
        self.meter.expect(sum(file["size"] for file, _ in wanted) * (1 + self.read_back))
        findings: list[Finding] = []

        def one(each: tuple[File, Sequence[Source]]) -> None:
            arrived = False
            try:
                self._fetch(*each)
                arrived = True
            except _Abandoned:
                pass
            except (OSError, Refusal) as error:
                finding = error.findings[0] if isinstance(error, Refusal) else self._of_disk(error)
                if not self._abandoned.is_set():
                    findings.append(finding)
                if finding.id != "checksum-mismatch":
                    self._abandoned.set()
            finally:
                settled(each[0]["name"], arrived)

        try:
            with ThreadPoolExecutor(STREAMS) as pool:
                list(pool.map(one, wanted))
        finally:
            self.shelf.memo.save()
        if findings:
            raise Refusal(*findings)

    def _of_disk(self, error: OSError) -> Finding:
        message = f"{self.shelf.folder} cannot be written: {error.strerror}"
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return Finding("disk-space", message, FREE_SOME_SPACE)
        return Finding("transfer-failed", message, "Check that disk, then run this command again; it resumes.")

    def _fetch(self, file: File, choices: Sequence[Source]) -> None:
        complaints, only_wrong_hashes = [], True
        for source in choices:
            try:
                return self.shelf.accept(file, self._land(file, source))
            except sources.Unavailable as error:
                complaints.append(f"{source.name}: {error}")
                only_wrong_hashes &= isinstance(error, _WrongHash)
        message = f"{file['name']} did not come from {'; nor from '.join(complaints)}"
        if only_wrong_hashes:
            fix = sources.Folder.fix if isinstance(source, sources.Peer) else source.fix
            raise refusal("checksum-mismatch", message, fix)
        raise refusal("transfer-failed", message, source.fix)

    def _land(self, file: File, source: Source) -> str:
        self._advance(0)
        path, resumed = part_of(self.shelf.folder, file), self.shelf.arrived(file)
        with Part(path, file["size"], self._advance) as part:
            if isinstance(source, Upload):
                self._follow(part, source)
            else:
                part.catch_up(whole_blocks=True)
                self._pull(part, file["name"], source)
            sha256 = part.finish()
        if file["sha256"] not in (None, sha256):
            os.unlink(path)
            self.meter.expect(file["size"])
            if resumed and not isinstance(source, Upload):  # What was kept may be the bad part.
                return self._land(file, source)
            raise _WrongHash("what arrived does not have the manifest's SHA-256")
        if self.read_back and hashing.sha256(path, True, self._advance) != sha256:
            os.unlink(path)
            message = f"{file['name']} does not read back from {self.shelf.root} as it was written"
            raise refusal("checksum-mismatch", message, "Check that disk before you trust it with weights.")
        return sha256

    def _pull(self, part: Part, name: str, source: Source) -> None:
        pause, since = 0.0, time.monotonic()
        while (before := part.offset) < part.size:
            complaint, asked = f"it ended after {before:,} of {part.size:,} bytes", 0.0
            try:
                with source.open(name, before) as stream:
                    part.fill(stream)
            except sources.NotYet:
                self._advance(0)
                since = time.monotonic()
                continue
            except DiskError:
                raise
            except (sources.Busy, *sources.NETWORK_ERRORS) as error:
                complaint, asked = str(error) or type(error).__name__, getattr(error, "seconds", 0)
            if part.offset > before:
                pause, since = 0.0, time.monotonic()
            elif time.monotonic() - since >= source.patience:
                raise sources.Unavailable(complaint)
            else:
                pause = min(max(2 * pause, source.patience / 900), source.patience / 15, LONGEST_PAUSE)
                self._abandoned.wait(max(min(asked, source.patience), pause * random.uniform(1, 1.25)))
                self._advance(0)

    def _follow(self, part: Part, source: Source) -> None:
        done, since = self.meter.done, time.monotonic()
        while True:
            part.catch_up(whole_blocks=False)
            if part.offset == part.size:
                return
            if self.meter.done != done:  # Files come in turn, so any of them shows that the controller lives.
                done, since = self.meter.done, time.monotonic()
            elif time.monotonic() - since >= source.patience:
                raise sources.Unavailable("it has stopped sending")
            time.sleep(0.02)
            self._advance(0)

    def _advance(self, count: int) -> None:
        if self._abandoned.is_set():
            raise _Abandoned
        if (free := system.space(self.shelf.folder)[1]) < self.reserve:
            message = (
                f"The disk of {self.shelf.folder} has filled up: {system.amount(free)} is free, "
                f"and {system.amount(self.reserve)} is reserved for its owner"
            )
            raise refusal("disk-space", message, FREE_SOME_SPACE)
        self.meter.advance(count)
