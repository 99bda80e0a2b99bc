"""Why a running resident could not be brought back, found before it is stopped."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress

from .. import system
from ..findings import Finding
from ..records import Entry
from . import containers, scripts, supervisors, units


def _finding(what: str, way_round: str) -> Finding:
    fix = f"Ask its owner to {way_round}, or to stop it."
    return Finding("resident-transient", f"{what}, and could not be brought back", fix)


def of_unit(unit: units.Unit, user: str | None) -> Iterator[Finding]:
    for why, way_round in units.why_it_could_not_return(unit, user):
        yield _finding(f"{unit['Id']} would have to stop, but it {why}", way_round)


def of_container(container: containers.Container, user: str | None) -> Iterator[Finding]:
    it = f"Container {container.name}"
    if manager := supervisors.orchestrator_of(container):
        fix = "Declare it with stop and start commands that scale its service to zero and back, or drain the node."
        yield Finding("resident-transient", f"{it} is run by {manager}, which would replace it", fix)
    elif unit := supervisors.unit_of(container, user):
        message = f"{it} is run by {unit.name}, which would remove it or start it again"
        owner = f" and user: {unit.user}" if unit.user else ""
        yield Finding("resident-transient", message, f"Declare it with unit: {unit.name}{owner} instead.")
    elif container.removed_on_stop:
        yield _finding(f"{it} was run with --rm", "run it without --rm")
    elif container.status == "paused":
        yield _finding(f"{it} is paused", "unpause it")
    for path in filter(system.is_missing, container.bound_paths):
        yield _finding(f"{it} mounts {path}, which is missing", "put that back")


def of_script(entry: Entry) -> Iterator[Finding]:
    for role, argv in (("start", entry["argv"]), ("stop", entry["stop"])):
        if problem := _why_it_would_not_run(argv):
            message = f"The {role} command of {entry['name']} {problem}, so it could not be brought back"
            yield Finding("resident-transient", message, "Correct it in sublet_residents.")


def of_its_test(entry: Entry) -> Iterator[Finding]:
    if scripts.cannot_be_known(entry):
        message = (
            f"The running command of {entry['name']} succeeds whether or not it runs, and no process of it is seen"
        )
        fix = "Give it a running command that fails when it is stopped, such as pgrep -f NAME, or a check."
        yield Finding("resident-transient", message, fix)


def _why_it_would_not_run(argv: list[str]) -> str | None:
    """Only the first program is looked at, and only if it is plainly named."""
    words = argv
    if system.is_shell_line(argv):
        if (parsed := system.run([argv[0], "-nc", argv[2], "line"])).returncode:
            return f"is not valid shell ({system.complaint(parsed)})"
        with suppress(ValueError):
            words = [word for word in shlex.split(argv[2]) if word not in ("exec", "nohup", "setsid")]
    program, script, *_ = (*(word.rstrip(";&") for word in words), "", "")
    if program == "cd" or re.fullmatch(r"(.*/)?((ba)?sh|python[\d.]*)", program):
        return f"needs {script}, which is missing" if _is_plain_path(script) and system.is_missing(script) else None
    if _is_plain_path(program) and system.is_missing(program):
        return f"runs {program}, which is missing"
    if _is_plain_path(program) and os.path.exists(program) and not os.stat(program).st_mode & 0o111:
        return f"runs {program}, which is not executable"
    if words is argv and "/" not in program and not shutil.which(program, path=system.SEARCH_PATH):
        return f"runs {program}, which is not on the path"
    return None


def _is_plain_path(word: str) -> bool:
    return bool(re.fullmatch(r"/[\w ./@+-]+", word))
