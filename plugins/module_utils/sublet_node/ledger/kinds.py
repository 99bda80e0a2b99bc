"""The kinds of ledger entry: what each remembers, and how each is undone.

Every undo can be repeated, and is harmless if the change was recorded but never made.
"""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Callable
from typing import Any

from .. import files, system
from ..audit import belongings
from ..records import Entry
from ..residents import containers, remaking, scripts, succession, units
from . import checks

# A resident that takes longer goes on starting while the next ones are started; its check waits for it.
START_SECONDS = 30
STOP_SECONDS = 180
LINGERING = "/var/lib/systemd/linger"


class LeftAlone(Exception):
    """Undoing this would mean forcing something, or overwriting another's work."""


class Edited(LeftAlone):
    """Someone else has changed a file that still holds our change."""


class Superseded(LeftAlone):
    """Someone has replaced our change with their own, so nothing of ours is left."""


def normalised(entry: Entry) -> Entry:
    if entry.get("kind") not in _UNDO:
        raise ValueError(f"{entry} needs a kind, one of {list(_UNDO)}")
    # `as_named` is for a path that the serving user could have given a link since it was resolved.
    follows_links = entry["kind"] == "path" and not entry.get("as_named")
    return {**entry, "name": files.resolved(entry["name"])} if follows_links else entry


def key(entry: Entry) -> tuple[str, str, str]:
    engine = entry.get("engine") or entry.get("check", {}).get("engine")
    return entry["phase"], entry["kind"], f"{engine}:{label(entry)}" if engine else label(entry)


def starts_resident(entry: Entry) -> bool:
    return bool(
        entry["phase"] == "residents" and entry["kind"] not in ("path", "check") and not entry.get("after_reboot")
    )


def is_superseded_by(known: Entry, entry: Entry) -> bool:
    """Patching now gives another file, so the one that we saved has been upgraded."""
    return bool(known.get("sha256") != entry.get("sha256") and "sha256" in known and "sha256" in entry)


def label(entry: Entry) -> str:
    """Two users may have units or containers of one name."""
    return f"{entry['user']}/{entry['name']}" if entry.get("user") else str(entry["name"])


def capture(entry: Entry, backups: str, number: int) -> Any:
    """The state to return to."""
    if entry["kind"] == "mount":
        return {"size": system.space(entry["name"])[0]}
    if entry["kind"] != "path" or "owner" in entry or not os.path.lexists(entry["name"]):
        return None
    if not stat.S_ISREG(os.lstat(entry["name"]).st_mode):
        return {"backup": None}  # A folder or a link that we did not make is never removed.
    content, attributes = files.read(entry["name"])
    backup = f"{number}-{os.path.basename(entry['name'])}"
    files.replace(files.resolved(f"{backups}/{backup}"), content, 0o600)
    return {"backup": backup, "sha256": files.sha256(content), "attributes": attributes}


def undo(entry: Entry, backups: str) -> None:
    """Raises LeftAlone for a residue, and OSError for what is worth trying again."""
    (belongings.undo_of(entry) or _UNDO[entry["kind"]])(entry, backups)


def _undo_path(entry: Entry, backups: str) -> None:
    try:
        files.remove(files.temporary_of(entry["name"]))
        if not entry["before"]:
            _remove(entry)
        elif entry["before"]["backup"]:
            _restore(entry, f"{backups}/{entry['before']['backup']}")
    except OSError as error:
        if isinstance(error, files.NotAFile) or error.errno in (errno.ELOOP, errno.ENOTDIR):
            raise LeftAlone("it, or a folder above it, is now a link or another kind of file") from error
        if isinstance(error, PermissionError) and error.errno is None:
            raise LeftAlone(str(error)) from error
        raise  # A filesystem that is read-only now may be writable later.


def _remove(entry: Entry) -> None:
    path = entry["name"]
    if entry.get("if_empty") and os.path.isdir(path) and os.listdir(path):
        raise Superseded("someone else has put files in it")
    if "owner" not in entry:
        files.remove(path)
        return
    # The folder itself is root's between its making and its handing over.
    top = os.lstat(path).st_ino if os.path.lexists(path) else None
    files.remove(path, spare=lambda status: status.st_uid != entry["owner"] and status.st_ino != top)
    if os.path.lexists(path):
        raise LeftAlone("it holds files of another owner")


def _restore(entry: Entry, backup: str) -> None:
    path, before = entry["name"], entry["before"]
    try:
        content, attributes = files.read(path)
        found = files.sha256(content)
    except FileNotFoundError:
        content, found, attributes = b"", None, {}
    if (found, attributes) == (before["sha256"], before["attributes"]):
        return
    if "sha256" in entry and found not in (entry["sha256"], before["sha256"]):
        ours_is_gone = "mark" in entry and entry["mark"].encode() not in content
        verdict = Superseded if ours_is_gone else Edited
        raise verdict(f"someone else has changed it; the original is backups/{before['backup']}")
    if not os.path.isdir(os.path.dirname(path)):
        return
    original, _ = files.read(files.resolved(backup))
    if files.sha256(original) != before["sha256"]:
        raise LeftAlone(f"its backup, {before['backup']}, is damaged")
    files.replace(path, original, **before["attributes"])


def _undo_unit(entry: Entry, _backups: str) -> None:
    name, user = entry["name"], entry.get("user")
    if user:
        _wake_manager_of(user)
    if entry["state"] != "stopped":
        _start_unit(entry, name, user)
    elif system.unit(name, user=user)["ActiveState"] != "inactive":
        patience = max(STOP_SECONDS, entry.get("stop_seconds", 0))
        done = system.systemctl("stop", "--", name, user=user, timeout=patience)
        system.systemctl("reset-failed", "--", name, user=user)
        if system.unit(name, user=user)["ActiveState"] != "inactive":
            raise OSError(system.complaint(done))


def _start_unit(entry: Entry, name: str, user: str | None) -> None:
    state = system.unit(name, "Job", "UnitFileState", user=user)
    if state["ActiveState"] == "active" and not state.get("Job"):  # The job may be our stop, still in the queue.
        return
    if state["LoadState"] in ("not-found", "masked"):
        raise LeftAlone(f"the unit is now {state['LoadState']}")
    if state["ActiveState"] == "deactivating":
        units.await_stopped(name, user, entry.get("stop_seconds", STOP_SECONDS))
    elif state["ActiveState"] not in system.RUNNING:
        if entry.get("enabled") and state.get("UnitFileState") == "disabled":
            raise LeftAlone("it was disabled during the loan, and so was not started")
        _refuse_if_its_port_is_taken(entry)
    system.systemctl("reset-failed", "--", name, user=user)
    options = ["--no-block"] if entry.get("job") else []
    done = system.systemctl("start", *options, "--", name, user=user, timeout=START_SECONDS)
    if done.returncode not in (0, system.TIMED_OUT):
        raise OSError(system.complaint(done))


def _refuse_if_its_port_is_taken(entry: Entry) -> None:
    if found := succession.taken(entry.get("ports", []), entry["name"]):
        who, is_lasting = found
        raise LeftAlone(f"{who}, so it was not started") if is_lasting else OSError(who)


def _wake_manager_of(user: str) -> None:
    account = system.account(user)
    if account is None:
        raise LeftAlone(f"there is no longer a user {user}")
    manager = f"user@{account.pw_uid}.service"
    if system.unit(manager)["ActiveState"] != "active":
        if not os.path.exists(f"{LINGERING}/{user}"):
            raise Superseded(f"{user} has logged out, which ends their units")
        system.systemctl("start", manager, timeout=START_SECONDS)


def _undo_mount(entry: Entry, _backups: str) -> None:
    (size, free), before = system.space(entry["name"]), entry["before"]["size"]
    if size == before:
        return
    if size > entry["size"]:
        raise LeftAlone(f"someone else has resized it to {system.amount(size)}")
    remount = ["mount", "-o", f"remount,size={before}", entry["name"]]
    if size - free > before:
        held = f"it holds {system.amount(size - free)}, more than its old size"
        raise LeftAlone(f"{held}; when that is freed, run: {' '.join(remount)}")
    if (done := system.run(remount)).returncode:
        raise OSError(system.complaint(done))


def _undo_command(entry: Entry, _backups: str) -> None:
    if entry.get("launches") and "unless" in entry:
        _start_script(entry)
        return
    if "unless" in entry and not checks.problem(entry["unless"]):
        return
    if entry.get("launches"):
        system.launch(entry.get("user"), entry["argv"], START_SECONDS)
        return
    done = system.run_as(entry.get("user"), entry["argv"], STOP_SECONDS)
    if done.returncode not in entry.get("succeeds_with", [0]):
        raise OSError(system.complaint(done))


def _start_script(entry: Entry) -> None:
    if not scripts.finish_stopping(entry):
        raise LeftAlone("its test has never said no, so whether it runs is unknown. If not, run its start command")
    if not scripts.is_up(entry) and not scripts.is_starting(entry):
        _refuse_if_its_port_is_taken(entry)
        scripts.launch(entry)


def _undo_container(entry: Entry, _backups: str) -> None:
    engine, user, name = entry["engine"], entry.get("user"), entry["name"]
    if entry.get("state") == "removed":
        # Its processes ended with its unit, and a Docker that is down removes it on starting. Asking would start that.
        if engine != "docker" or engine in containers.in_use():
            containers.remove_ours(engine, name)
        return
    found = next(iter(containers.inspect(engine, user, [name])), None)
    if not found and entry.get("state") != "stopped":
        raise LeftAlone(f"the container has been removed{remaking.advice(entry)}")
    # The instance that we told to stop is on its way out, however well it looks.
    is_leaving = found and found.started == entry.get("seen", {}).get("started")
    if found and found.running and (is_leaving or entry.get("state") == "stopped"):
        done = system.run_as(user, [engine, "stop", "--", name], max(STOP_SECONDS, found.stop_seconds))
        if done.returncode:
            raise OSError(system.complaint(done))
    if not found or entry.get("state") == "stopped":
        return
    if is_leaving or not found.running:
        if entry.get("enabled") and found.restart_policy == "no":
            raise LeftAlone("its restart policy was turned off during the loan, and so it was not started")
        _refuse_if_its_port_is_taken(entry)
        system.launch(user, [engine, "start", "--", name], START_SECONDS)
    if "remake" in entry:
        files.remove(files.resolved(entry["remake"]))


def _undo_check(entry: Entry, _backups: str) -> None:
    if problem := checks.problem(entry["check"], 0 if entry.get("excused") else entry["timeout"]):
        raise OSError(problem)


_UNDO: dict[str, Callable[[Entry, str], None]] = {
    "path": _undo_path,
    "unit": _undo_unit,
    "mount": _undo_mount,
    "command": _undo_command,
    "container": _undo_container,
    "check": _undo_check,
    belongings.KIND: belongings.clear_shared_memory,
    "watch": lambda *_: None,  # The timer heeds it for as long as it is open.
}


def was_edited(entry: Entry) -> bool:
    """Whether its undo met `Edited`. An earlier release recorded only the words."""
    words = f"someone else has changed it; the original is backups/{entry['before']['backup']}"
    return bool(entry.get("edited", entry.get("detail") == words))
