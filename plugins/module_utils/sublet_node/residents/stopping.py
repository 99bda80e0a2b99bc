"""Carries out a plan from `quiet`, under the ledger's lock. What is seen of each resident goes into its entry."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from .. import clock, files, system
from ..findings import Refusal, refusal
from ..ledger import kinds, ledger
from ..records import Entry
from . import bystanders, containers, obstacles, reloading, remaking, scripts, units

Stop = dict[str, Any]


def has_work(drop_ins: Sequence[dict[str, Any]], stops: Sequence[Stop]) -> bool:
    return bool(stops) or not all(os.path.exists(each["path"]) for each in drop_ins)


def carry_out(drop_ins: Sequence[dict[str, Any]], stops: Sequence[Stop]) -> None:
    book = ledger.held()
    _hold_down(book, drop_ins, stops)
    for stop in stops:
        _refuse_if_its_file_has_changed(stop)
    try:
        for stop in stops:
            _stop(book, stop)
    finally:
        if stops and bystanders.adopt(book, just_stopped=True):
            book.save_progress()


def _hold_down(book: ledger.Ledger, drop_ins: Sequence[dict[str, Any]], stops: Sequence[Stop]) -> None:
    for drop_in in drop_ins:
        os.makedirs(os.path.dirname(drop_in["path"]), 0o755, exist_ok=True)
        files.replace(files.resolved(drop_in["path"]), drop_in["text"].encode(), 0o644)
    reloads = {each["user"]: each["reload"] for each in drop_ins}
    # These lose their GPUs now, and must be restarted even if the stops do not get as far as them.
    harmed = reloading.harms() if None in reloads and any(each.get("engine") for each in stops) else []
    for stop in (each for each in stops if each.get("engine") == "docker" and each["name"] in harmed):
        _note_container(book, stop)
    for user, reload in reloads.items():
        done = system.run_as(user, reload)
        if done.returncode and not user:
            raise refusal("task-failed", f"systemd did not reload: {system.complaint(done)}", "See that /run has room.")


def _refuse_if_its_file_has_changed(stop: Stop) -> None:
    """An edit that systemd had not read before our reload may have broken it."""
    for name in stop.get("edited", []):
        unit = system.unit(name, *units.PROPERTIES, user=stop["user"])
        if findings := list(obstacles.of_unit(unit, stop["user"])):
            raise Refusal(*findings)


def _entry_of(book: ledger.Ledger, stop: Stop) -> Entry:
    """One that is not ours to start again has none, and what is seen of it is not kept."""
    wanted = kinds.key(stop["entry"] | {"phase": "residents"})
    found = (each for each in book.pending() if kinds.starts_resident(each) and kinds.key(each) == wanted)
    entry = next(found, Entry())
    entry.update(stop["entry"] | entry)  # An earlier release recorded less.
    return entry


def _just_before(**seen: Any) -> dict[str, Any]:
    return {"asked": clock.steady(), "boot_id": system.boot_id(), **seen}


def _note_container(book: ledger.Ledger, stop: Stop) -> Entry:
    entry = _entry_of(book, stop)
    for container in containers.inspect(stop["engine"], stop["user"], [stop["name"]]):
        if entry.get("status") and container.running:
            entry["seen"] = _just_before(started=container.started)
            entry["remake"] = remaking.keep(book.loan["id"], stop["engine"], stop["user"], container)
            book.save_progress()
    return entry


def _stop(book: ledger.Ledger, stop: Stop) -> None:
    try:
        problem = _stop_script(book, stop) if "alive" in stop else _stop_managed(book, stop)
    except OSError as error:
        problem = str(error)
    if problem:
        raise refusal("task-failed", f"{stop['name']} did not stop: {problem}", "Try to stop it by hand on the node.")


def _stop_managed(book: ledger.Ledger, stop: Stop) -> str | None:
    if stop.get("engine"):
        _note_container(book, stop)
    done = system.run_as(stop["user"], stop["argv"], max(kinds.STOP_SECONDS, stop.get("seconds", 0)))
    return system.complaint(done) if done.returncode else None


def _stop_script(book: ledger.Ledger, stop: Stop, waits: bool = True) -> str | None:
    """Its command's exit status says little: `pkill -f` may kill the script that it is in."""
    entry = _entry_of(book, stop)
    if "running" in stop["alive"] and not scripts.is_running(entry):
        return None  # The timer has stopped it since it was recorded.
    entry.pop("launched", None)
    entry["seen"] = _just_before(**scripts.look(entry))
    book.save_progress()
    done = system.run_as(stop["user"], stop["argv"], max(kinds.STOP_SECONDS, stop["seconds"]))
    entry["seen"]["status"] = done.returncode
    patience = min(stop["seconds"], kinds.START_SECONDS) if done.returncode > 0 else stop["seconds"]
    has_ended = scripts.await_end(entry, patience if waits and done.returncode not in (126, 127) else 0)
    book.save_progress()
    if has_ended:
        return None
    return system.complaint(done) if done.returncode else f"it still runs {patience:.0f} s after its stop command"


def stop_again(book: ledger.Ledger, stops: Sequence[Stop]) -> bool:
    """For the timer, which does not wait for a script to end. Whether any of these had been started."""
    started = False
    for stop in stops:
        with suppress(OSError, Refusal):
            if "alive" not in stop:
                started = True
                _stop(book, stop)
            elif _has_been_started(book, _entry_of(book, stop)):
                started = True
                _stop_script(book, stop, waits=False)
    return started


def _has_been_started(book: ledger.Ledger, entry: Entry) -> bool:
    """One that is on its way out is not told twice."""
    seen = entry.get("seen")
    if seen and not seen.get("down"):
        if scripts.await_end(entry, 0):
            book.save_progress()
        if seen.get("down") or scripts.is_leaving(entry):
            return False
    return scripts.is_up(entry)
