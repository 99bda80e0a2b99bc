"""What a node's own tools and its residents' own log say of a loan. Each function yields the faults that it sees."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from fleets.generator import SCRIPT, STARTERS
from fleets.installer import HOME, STATE

LOOK = f"ps -ww -eo pid=,ppid=,args= | grep ' {HOME}/residen[t] '; echo ==; ss -Hltn; echo ==; cat {STATE}/log"
ENDS = ("stopped", "died", "crashed", "orphaned")


class Event(NamedTuple):
    at: float
    name: str
    instance: str
    what: str
    details: tuple = ()


@dataclass
class Look:
    """A node at one moment."""

    copies: dict  # the process ids of each name
    ports: set
    log: list

    @classmethod
    def read(cls, output):
        processes, sockets, log = re.split(r"^==$", output, flags=re.M)
        found = re.findall(rf"^ *(\d+) +(\d+) /bin/busybox sh {HOME}/resident (\S+)$", processes, re.M)
        copies = defaultdict(set)
        for pid, parent, name in found:
            if parent not in {each[0] for each in found}:  # A shell's child looks like it until it runs something.
                copies[name].add(pid)
        lines = map(str.split, log.strip().splitlines())
        events = [Event(float(at), name, instance, what, tuple(more)) for at, name, instance, what, *more in lines]
        return cls(copies, {int(port) for port in re.findall(r"127\.0\.0\.1:(\d+)", sockets)}, events)

    def since(self, earlier):
        return self.log[len(earlier.log) :]


def named(fleet, text):
    return [each for each in fleet.residents if each.name in text]


def refusal(fleet, said):
    """It must be for a reason that some resident really gives."""
    blamed = named(fleet, said)
    if not blamed:
        yield f"the fleet was not lent, and no resident was named: {said}"
    yield from (f"{each} was refused, though it can be brought back: {said}" for each in blamed if not each.refusable)


def untouched(fleet, before, after):
    for resident, name in _members(fleet.residents):
        if before.copies[name] != after.copies[name]:
            yield f"{resident}: {name} was disturbed by a preflight"


def quiet(fleet, before, during):
    """Each is down, was left its own time to stop, and outlived those that need it."""
    events = during.since(before)
    for resident, name in _members(fleet.residents):
        if during.copies[name]:
            yield f"{resident}: {name} ran during the loan"
        elif before.copies[name] and not _of(events, name, *ENDS):
            yield f"{resident}: {name} was killed before it had finished stopping"
        backend = resident.members[name][1]
        gone, left = _of(events, name, "stopped"), _of(events, backend, "stopping")
        if resident.has("needs") and gone and left and events.index(left[0]) < events.index(gone[0]):
            yield f"{resident}: {backend} was stopped while {name} still needed it"


def running(residents, now, later):
    """What ran has exactly one copy, which listens and is still there a little later. What did not has none."""
    for resident, name in _members(residents):
        copies = now.copies[name]
        if resident.has("stopped"):
            if copies or later.copies[name]:
                yield f"{resident}: {name} was stopped before the loan, and runs"
        elif not copies:
            yield f"{resident}: {name} is down"
        elif (most := max(len(copies), len(later.copies[name]))) > 1:
            yield f"{resident}: {name} runs {most} times"
        elif later.copies[name] != copies:
            yield f"{resident}: {name} did not stay up"
        elif resident.check and resident.members[name][0] not in now.ports:
            yield f"{resident}: {name} was not yet listening"


def history(fleet, during, after):
    """How each came back: anew, once, after what it needs, and as its owner would have started it."""
    events, rebooted = after.since(during), fleet.ending == "reboot"
    for resident, name in _members(fleet.residents):
        starts = _of(events, name, "started")
        ended = {event.instance for event in _of(events, name, *ENDS)}
        alive = [event for event in starts if event.instance not in ended]
        if len(alive) > len(after.copies[name]):
            yield f"{resident}: {name} was killed after it was started again"
        if resident.has("stopped"):
            if starts and not (rebooted and resident.has(*STARTERS)):
                yield f"{resident}: {name} was stopped before the loan, and was started"
            continue
        if after.copies[name] and not starts:
            yield f"{resident}: {name} is not a new instance"
        if _of(events, name, "orphaned"):
            yield f"{resident}: {name} was started before {resident.members[name][1]} was ready"
        elif len(starts) > 1 + len(_of(events, name, "died")) and not resident.has("dies always"):
            yield f"{resident}: {name} was started {len(starts)} times"
        if resident.kind == SCRIPT and any("LC_ALL=C" in event.details for event in starts):
            yield f"{resident}: {name} was started with LC_ALL=C"
        if rebooted and resident.has("cron") and any("by=cron" not in event.details for event in alive):
            yield f"{resident}: a copy of {name} runs that is not its owner's"


def _members(residents):
    return [(resident, name) for resident in residents for name in resident.members]


def _of(events, name, *whats):
    return [event for event in events if event.name == name and event.what in whats]
