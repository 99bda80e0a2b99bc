"""A resident with stop and start commands: whether it runs, when it has ended, and whether it is back.

Its owner's test is believed once it has said no. Until then the processes that were seen before the stop decide.
These functions take the script's entry in the ledger, and keep what they see in it under `seen`.
"""

from __future__ import annotations

import secrets
import time
from typing import Any

from .. import clock, system
from ..ledger import checks
from ..machine import processes
from ..records import Entry
from . import liveness, traces

# How long what is left of a script is waited for, when it may be no part of it at all.
DOUBT_SECONDS = 10
# After this long, a process that was told to stop is taken to have ignored that.
LONGEST_EXIT = 600
# A start command that takes longer may be the resident itself.
LAUNCH_SECONDS = 2
# How long a shell that is about to start the script after a boot is left to do so.
LONGEST_BOOT_DELAY = 900
# The kernel rounds a process's start down to this.
_TICK_SECONDS = 0.01


def is_running(entry: Entry) -> bool:
    """By its test, unless that cannot say no, or says yes for a pid file whose process has ended."""
    alive, user = entry["unless"], entry.get("user")
    if checks.problem(alive):
        return False
    if not (test := alive.get("running")):
        return True
    named = traces.in_pid_files(liveness.line_of(test), user)
    is_stale = bool(named) and not any(named.values())
    if not (is_stale or liveness.cannot_say_no(test)) or liveness.ask(test, user)[1]:
        return True
    if any((named := named or _pid_files(entry)).values()):
        return True
    if entry.get("witness"):
        return not checks.problem(entry["witness"])
    return not named and bool(traces.named_by(_commands(entry), user, traces.candidates(processes.table())))


def cannot_be_known(entry: Entry) -> bool:
    """Its test always says yes, and nothing else shows which process it is."""
    test = entry["unless"].get("running")
    if not test or not liveness.cannot_say_no(test) or entry.get("witness") or _pid_files(entry):
        return False
    return not is_running(entry) and not checks.problem(entry["unless"])


def _commands(entry: Entry) -> list[Any]:
    return [each for each in (entry["unless"].get("running"), entry.get("stop"), entry["argv"]) if each]


def _pid_files(entry: Entry) -> dict[str, int | None]:
    """Not those of its start, which may look for what it needs. A script that names several serves several."""
    commands = filter(None, (entry["unless"].get("running"), entry.get("stop")))
    line, user = " ".join(map(liveness.line_of, commands)), entry.get("user")
    if named := traces.in_pid_files(line, user):
        return named
    named = traces.in_pid_files(traces.scripts_in(line, user), user)
    return named if len(named) == 1 else {}


def _serving(entry: Entry) -> set[int]:
    return traces.serving(entry.get("witness") or entry["unless"])


def look(entry: Entry) -> dict[str, Any]:
    """Before a stop. `main` are in its pid file or listed by its test; one of `maybe` is its own if the stop ends it.

    Each is noted with its start, its program, and the topmost process above it, of which it is then a helper.
    `words` counts, for the program of each `maybe`, the words that it shares with the script's commands.
    """
    everyone, user, test = processes.table(), entry.get("user"), entry["unless"].get("running")
    possible = traces.candidates(everyone)
    listed = liveness.ask(test, user)[1] if test else set()
    listed = listed & set(possible) or listed  # The tmux that started it may name it too.
    filed = {pid for pid in _pid_files(entry).values() if pid in everyone}
    if listed:
        filed &= listed.union(*(processes.ancestors(pid, everyone) for pid in listed))
    main, serving = traces.topmost(filed or listed, everyone), _serving(entry) & set(possible)
    maybe: set[int] = set()
    words = {}
    if not main:
        named = traces.named_by(_commands(entry), user, possible)
        maybe = traces.topmost(set(named) | (traces.on_gpus() & set(possible)), everyone) | serving
        words = {everyone[pid].program: named.get(pid, 0) for pid in maybe}
    helpers = processes.descendants(main | maybe, everyone) & set(possible)

    def noted(pid: int) -> list[Any]:
        top = min(traces.topmost(processes.ancestors(pid, everyone) & (main | maybe), everyone), default=pid)
        return [pid, everyone[pid].started, everyone[pid].program, top]

    found = {"main": main, "helpers": helpers, "serving": serving, "maybe": maybe}
    lists = {key: list(map(noted, sorted(pids))) for key, pids in found.items()}
    return {**lists, "words": words, "is_sure": bool(filed)}


def _left(seen: dict[str, Any], key: str) -> set[int]:
    return {pid for pid, started, *_ in seen[key] if processes.is_alive(pid, started)}


def _orphans(seen: dict[str, Any]) -> set[int]:
    """Helpers that have outlived the process above them, as a program may outlive its shell."""
    tops = _left(seen, "main") | _left(seen, "maybe")
    return _left(seen, "helpers") & {pid for pid, *_, top in seen["helpers"] if top not in tops}


def _ended_programs(seen: dict[str, Any], *keys: str) -> list[str]:
    """Another's process may have ended by chance, so of `maybe` only the likeliest count."""
    every = (each for key in keys for each in seen[key])
    ended = {pid: program for pid, started, program, _ in every if not processes.is_alive(pid, started)}
    if seen["main"]:
        return sorted(set(ended.values()))
    on_its_port = {each for pid, *_, top in seen["serving"] if pid in ended for each in (pid, top)}
    most = max((seen["words"][program] for program in ended.values()), default=0)
    likeliest = on_its_port or {pid for pid, program in ended.items() if seen["words"][program] == most}
    return sorted({program for pid, program in ended.items() if pid in likeliest})


def _is_a_guess(seen: dict[str, Any], ended: list[str]) -> bool:
    """Only words or a GPU tie what has ended to the script."""
    return bool(ended and not seen["main"]) and not any(program in ended for _, _, program, _ in seen["serving"])


def _likelier(seen: dict[str, Any], ended: list[str]) -> set[int]:
    """Those that look more like it than what has ended. They were alive then; a second look could lose them."""
    if not _is_a_guess(seen, ended):
        return set()
    most = max(seen["words"][program] for program in ended)
    return {pid for pid, _, program, _ in seen["maybe"] if seen["words"][program] > most}


def _instances(seen: dict[str, Any], programs: list[str], since: float = 0) -> bool:
    """Whether one of these programs has been started since then, or else since the stop."""
    since = since or (seen["asked"] if seen["boot_id"] == system.boot_id() else 0)
    return bool(programs) and any(
        each.program in programs and each.started >= since for each in processes.table().values()
    )


def await_end(entry: Entry, seconds: float) -> bool:
    """Whether it has ended within that time."""
    seen, began, ended_at = entry["seen"], time.monotonic(), None
    while True:
        says_no, now = bool(checks.problem(entry["unless"])), time.monotonic()
        main, orphans, ended = _left(seen, "main"), _orphans(seen), _ended_programs(seen, "main", "maybe")
        # A proxy goes on listening. A process that has closed its port is on its way out.
        is_closing = (serving := _left(seen, "serving")) and serving - _serving(entry)
        is_gone = ended and not (orphans or (main and seen["is_sure"]) or _instances(seen, ended))
        if ((says_no and not main) or is_gone) and not is_closing:
            ended_at, likelier = ended_at or now, _likelier(seen, ended)
            doubt = _doubt(seen, says_no, main if says_no else main | likelier, orphans)
            if now - ended_at >= doubt or now - began >= seconds:
                programs = ended + [program for pid, _, program, _ in seen["maybe"] if pid in likelier]
                is_unclear = _is_a_guess(seen, ended) and len(programs) > 1
                seen.update(down=True, said_no=says_no, programs=programs, is_unclear=is_unclear)
                return True
        elif now - began >= seconds:
            return False
        time.sleep(0.25)


def _doubt(seen: dict[str, Any], says_no: bool, main: set[int], orphans: set[int]) -> float:
    """How much longer to wait, now that it seems to have ended."""
    if (main or orphans) and (main | orphans) & traces.on_gpus():
        return float("inf")
    if main or orphans or not (says_no or seen["main"]):
        return DOUBT_SECONDS * (3 if main else 1)
    return 0 if says_no else 1


def finish_stopping(entry: Entry) -> bool:
    """Before a start: one that is still on its way out would pass its test. False if its state cannot be known."""
    seen = entry.get("seen")
    if not seen or seen.get("down") or seen["boot_id"] != system.boot_id():
        return True
    if "status" not in seen and is_running(entry):  # We were cut short, perhaps before the command ran.
        seen["status"] = system.run_as(entry.get("user"), entry["stop"], entry["stop_seconds"]).returncode
    left = seen["asked"] + max(LONGEST_EXIT, 2 * entry["stop_seconds"]) - clock.steady()
    is_first_wait, seen["awaited"] = not seen.get("awaited"), True
    if seen.get("status") in (126, 127) or await_end(entry, max(0, min(left, entry["stop_seconds"])) * is_first_wait):
        return True
    if left > 0:
        raise OSError("it was told to stop and still runs; it is started again as soon as it has ended")
    if ended := _ended_programs(seen, "main", "maybe", *["helpers"] * bool(seen["main"])):
        seen.update(down=True, said_no=False, programs=ended)  # What is left only looks like it.
    return bool(ended or _left(seen, "main") or _left(seen, "serving"))


def await_other_starters(entry: Entry, boot_wait: float) -> None:
    """After a boot, cron or rc.local may be about to start it, and would not notice our copy."""
    latest = max(boot_wait, LONGEST_BOOT_DELAY)
    while (uptime := processes.uptime()) < latest and not is_up(entry):
        if traces.is_about_to_start(entry["argv"], entry.get("user")):
            boot_wait = max(boot_wait, uptime + DOUBT_SECONDS)  # It needs a moment once it wakes.
        elif uptime >= boot_wait:
            return
        time.sleep(0.5)


def launch(entry: Entry) -> None:
    scope = f"run-r{secrets.token_hex(16)}.scope"
    entry["launched"] = {"scope": scope, "at": clock.steady()}
    system.launch(entry.get("user"), entry["argv"], LAUNCH_SECONDS, scope)


def _is_recognised(entry: Entry) -> bool:
    seen = entry.get("seen", {})
    if seen.get("is_unclear"):  # One of the programs may be another's, whose return says nothing.
        if "launched" in entry:
            return _instances(seen, seen["programs"], entry["launched"]["at"] - _TICK_SECONDS)
        return all(_instances(seen, [program]) for program in seen["programs"])
    return bool(seen) and _instances(seen, seen.get("programs") or [program for _, _, program, _ in seen["main"]])


def _launch_lives(entry: Entry) -> bool:
    return "launched" in entry and system.is_running(entry["launched"]["scope"])


def is_up(entry: Entry) -> bool:
    seen, launched = entry.get("seen", {}), entry.get("launched", {})
    if seen.get("said_no", True):
        found = is_running(entry)
    else:  # Once its program has been seen again, a helper that outlives it does not count.
        found = _is_recognised(entry) or any(_pid_files(entry).values())
        if not found and not launched.get("was_up"):
            return _launch_lives(entry)
    if found:
        launched["was_up"] = True
    return found


def is_starting(entry: Entry) -> bool:
    """It does not pass its test, but a second start would make two of it."""
    return not entry.get("launched", {}).get("was_up") and (_launch_lives(entry) or _is_recognised(entry))


def has_died(entry: Entry, is_overdue: bool = False) -> bool:
    """A start command may hand it to tmux or a supervisor, so not seeing it yet is no proof until it is overdue."""
    launched, test = entry.get("launched"), entry["unless"].get("running")
    if is_up(entry) or is_starting(entry) or (not test and (_launch_lives(entry) or _is_recognised(entry))):
        return False
    if is_overdue or not launched or launched.get("was_up"):
        return True
    shows_at_once = (
        test and liveness.looks_at_processes(test) and not traces.hands_over(entry["argv"], entry.get("user"))
    )
    return bool(shows_at_once and clock.steady() - launched["at"] > DOUBT_SECONDS)


def is_leaving(entry: Entry) -> bool:
    """Whether a process that was told to stop is still there, and may yet end."""
    seen = entry["seen"]
    remains = _left(seen, "main") or _left(seen, "serving") or _orphans(seen)
    return bool(remains and clock.steady() < seen["asked"] + entry["stop_seconds"])
