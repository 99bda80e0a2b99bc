"""Which processes, temporary files and accounts are a loan's, and the removal of those that are.

A number proves nothing by itself: a container can run under any, named here or not.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from .. import files, layout, system
from ..ledger import ledger_file
from ..machine import owners, shm
from ..records import Entry
from . import identity

KIND = "shared-memory"
UNITS = {"sublet-lease.service", *(unit for name, unit in vars(layout).items() if name.endswith("_UNIT"))}
_USER_IS_BUSY = 8


class Belongings:
    def __init__(self, entries: Sequence[Entry], start: dict[str, Any] | None, opened: float = 0) -> None:
        recorded = next((each for each in entries if each["kind"] == KIND), None)
        work = next((each for each in entries if "owner" in each and "group" in each), Entry())
        self.uid: int | None = recorded["uid"] if recorded else work.get("owner")
        self.gid: int | None = recorded["gid"] if recorded else work.get("group")
        self.units = UNITS | {e["name"] for e in entries if e["kind"] == "unit" and e["name"].startswith("sublet-")}
        self.there_before = set((start["things"].get("shared-memory") if start else None) or ())
        # An earlier release took the group's number without looking, so older files may have it too.
        self.not_before = 0 if self.gid in identity.GROUPS else start["at_ns"] if start else opened * 10**9

    def has_process(self, pid: int) -> bool:
        """One cannot leave its unit without being root, and all of ours are started in units."""
        with suppress(OSError):
            owner = owners.of_cgroup(Path(owners.PROC, str(pid), "cgroup").read_text(errors="replace"))
            return owner.name in self.units and not owner.user
        return self.gid is not None and system.group_of_process(pid) == self.gid

    @cached_property
    def _others(self) -> list[int]:
        return [pid for pid, owner in owners.of_every_process().items() if owner.name not in self.units]

    @cached_property
    def _namesake(self) -> int | None:
        """Someone else's process whose new files would look just like ours."""
        numbers = ((pid, identity.of_process(pid)) for pid in self._others)
        return next((pid for pid, of in numbers if of and self.uid in of["Uid"] and self.gid in of["Gid"]), None)

    def files_in(self, folder: str) -> tuple[list[str], dict[str, str]]:
        """What is wholly ours; and what has our numbers but may be another's, with the reason."""
        found = dict(files.walk(folder, lambda path, _: path in self.there_before))
        alike = {
            path: status
            for path, status in found.items()
            if (status.st_uid, status.st_gid) == (self.uid, self.gid)
            and path != folder
            and path not in self.there_before
            and status.st_dev == found[folder].st_dev
            and min(status.st_mtime_ns, status.st_ctime_ns) >= self.not_before
        }
        if alike and self._namesake:
            reason = f"process {self._namesake}, which is not ours, has the same user and group as the trial"
            return [], dict.fromkeys(_topmost(alike), reason)
        doubted = {path: f"process {pid}, which is not ours, has it open" for path, pid in self._holders(alike).items()}
        ours = alike.keys() - doubted.keys()
        mixed = {str(above) for path in found.keys() - ours for above in Path(path).parents} if ours else set()
        return _topmost(ours - mixed), doubted

    def _holders(self, wanted: dict[str, os.stat_result]) -> dict[str, int]:
        """By name and inode, since a container may see the folder at another path."""
        known = {(os.path.basename(path), status.st_ino): path for path, status in wanted.items()}
        names, held = {name for name, _ in known}, {}
        for pid in self._others if wanted else ():
            process, seen = Path(owners.PROC, str(pid)), []
            with suppress(OSError):
                rows = (line.split(maxsplit=5) for line in os.fsdecode((process / "maps").read_bytes()).split("\n"))
                seen += [(os.path.basename(row[5]), int(row[4])) for row in rows if len(row) > 5]
                for link in (process / "cwd", *(process / "fd").iterdir()):
                    with suppress(OSError):
                        if (name := os.path.basename(os.readlink(link))) in names:
                            seen.append((name, link.stat().st_ino))
            held.update({known[each]: pid for each in seen if each in known})
        return held


def _topmost(paths: Iterable[str]) -> list[str]:
    listed = set(paths)
    return sorted(path for path in listed if os.path.dirname(path) not in listed)


def undo_of(entry: Entry) -> Callable[[Entry, str], None] | None:
    """For the commands that remove by a number or a name alone. Ledgers of format 1 and 2 clear /dev/shm so."""
    argv: list[str] = entry.get("argv", []) if (entry["kind"], entry["phase"]) == ("command", "cleanup") else []
    if argv[:1] == ["find"] and argv[-3::2] == ["-gid", "-delete"]:
        return clear_shared_memory
    return _remove_user if argv[:1] == ["userdel"] else None


def clear_shared_memory(entry: Entry, backups: str) -> None:
    folder, start, entries, opened = os.path.dirname(backups), None, [entry], 0
    with suppress(OSError, LookupError, TypeError, ValueError):
        start = files.read_json(f"{folder}/start.json")["node"]
    if entry["kind"] != KIND:  # It has only the group's number, and the user's is in another entry.
        recorded = ledger_file.decode(files.content(f"{folder}/ledger.json") or b"")
        entries, opened = list(recorded.entries.values()), (recorded.loan or {}).get("opened", 0)
    for path in Belongings(entries, start, opened).files_in(shm.PATH)[0]:
        files.remove(files.resolved(path))


def _remove_user(entry: Entry, _backups: str) -> None:
    """userdel refuses while any process has the user's number, and someone else's would hold the node for good."""
    account = system.account(name := entry["argv"][-1])
    if not account or account.pw_gecos != layout.USER_COMMENT:
        return
    done = system.run(["userdel", name])
    if done.returncode == _USER_IS_BUSY:
        ours = (pid for pid, owner in owners.of_every_process().items() if owner.name in UNITS)
        if not any(account.pw_uid in identity.of_process(pid).get("Uid", []) for pid in ours):
            done = system.run(["userdel", "--force", name])
    if done.returncode not in entry.get("succeeds_with", [0]):
        raise OSError(system.complaint(done))
