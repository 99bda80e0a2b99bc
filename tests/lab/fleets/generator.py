"""Makes a fleet from a seed: one node's residents, each with a kind and habits, and how its loan ends."""

import random
from dataclasses import dataclass, replace

ENDINGS = ("teardown", "expiry", "reboot", "rollback")
KINDS = UNIT, USER_UNIT, SOCKET, CONTAINER, COMPOSE, SCRIPT = (
    "unit",
    "user unit",
    "socket",
    "container",
    "compose",
    "script",
)
UNITS = (UNIT, USER_UNIT)

# Each habit, with the kinds that can have it. A resident has at most one from each table.
FATES = {
    "stopped": KINDS,  # before the loan; a socket still listens
    "dies once": KINDS,  # soon after it is started again
    "dies always": KINDS,  # until it is cured
    "mid-restart": UNITS,  # still stopping, for a restart, as quiet begins
    "awaits restart": UNITS,  # has just crashed, and systemd will start it again
}
TIES = {
    "needs": KINDS,  # declared. Every dependent exits if its backend is not listening.
    "Requires": UNITS,  # These four are not declared at all: they fall with their backend.
    "BindsTo": UNITS,
    "PartOf": UNITS,
    "StopPropagatedFrom": UNITS,
}
LIES = {
    "matches itself": (SCRIPT,),  # pgrep -f NAME
    "says yes": (SCRIPT,),  # but its check has a port
    "stale pid file": (SCRIPT,),
}
STARTERS = {
    "enabled": (*UNITS, SOCKET),
    "restarts": (*UNITS, CONTAINER),  # Restart=always, or --restart always
    "cron": (SCRIPT,),  # @reboot, after a delay
}
MANNERS = {
    "wraps a container": (UNIT,),  # ExecStart=docker run
    "not root's": (SCRIPT,),
    "stays in the foreground": (SCRIPT,),
    "has no test": (SCRIPT,),  # only a check
}
# What may be refused. Such a resident has no other habit.
OBSTACLES = {
    "masked": UNITS,
    "RefuseManualStart": UNITS,
    "file is gone": UNITS,
    "transient": (UNIT,),
    "removed on stop": (CONTAINER,),
    "run by a unit": (CONTAINER,),
    "cannot say no": (SCRIPT,),  # and nothing else shows its processes
}
HABITS = {"slow to start", "slow to stop", *FATES, *TIES, *LIES, *STARTERS, *MANNERS, *OBSTACLES}


@dataclass(frozen=True)
class Resident:
    number: int
    kind: str
    habits: frozenset = frozenset()
    check: str | None = None
    backend: int | None = None  # the number of the resident that it depends on
    start_seconds: int = 0
    stop_seconds: int = 0

    @property
    def name(self):
        return name_of(self.number)

    @property
    def port(self):
        return port_of(self.number)

    @property
    def members(self):
        """Its processes, by name: the port of each, and the one that it needs. A Compose project has two."""
        backend = None if self.backend is None else name_of(self.backend)
        if self.kind != COMPOSE:
            return {self.name: (self.port, backend)}
        return {f"{self.name}-db": (self.port + 1, backend), self.name: (self.port, f"{self.name}-db")}

    @property
    def declared(self):
        return self.backend is None or self.has("needs")

    @property
    def refusable(self):
        """A stopped script whose test says that it runs has no process to be known by."""
        return self.has(*OBSTACLES) or (self.has("stopped") and self.has(*LIES))

    def has(self, *habits):
        return not self.habits.isdisjoint(habits)

    def __str__(self):
        on = [] if self.backend is None else [f"on {name_of(self.backend)}"]
        check = f"{self.check or 'no'} check"
        return f"{self.name} ({', '.join([self.kind, *sorted(self.habits), *on, check])})"


@dataclass(frozen=True)
class Fleet:
    seed: int
    node: str
    ending: str
    residents: tuple

    @property
    def engine(self):
        return "docker" if self.node == "node-b" else "podman"

    def having(self, *habits):
        return [each for each in self.residents if each.has(*habits)]

    def without(self, residents):
        return replace(self, residents=tuple(each for each in self.residents if each not in residents))

    def __str__(self):
        return f"seed-{self.seed}-{self.node}-{self.ending}"


def name_of(number):
    """No name is part of another, so a message or a pgrep can mean only one."""
    return f"tenant{number:02}"


def port_of(number):
    return 8300 + 2 * number


def generate(seed, size=25):
    """Any twelve seeds in a row have each ending once on node-a, and twice on node-b."""
    dice = random.Random(seed)
    fleet = Fleet(seed, "node-a" if seed % 3 == 0 else "node-b", ENDINGS[seed % 4], ())
    # These change the course of the whole loan, so a third of the fleets have the one, and a third the other.
    unwanted = [{*OBSTACLES, "dies always"}, {"dies always"}, {*OBSTACLES}][seed // 4 % 3]
    if fleet.ending == "rollback":
        unwanted |= {"mid-restart", "awaits restart"}  # Nobody can time them within a bringup.
    if fleet.engine == "podman":
        unwanted |= {"wraps a container", "run by a unit"}
    for number in range(size):
        fleet = replace(fleet, residents=(*fleet.residents, _resident(dice, number, fleet, unwanted)))
    return fleet


def _resident(dice, number, fleet, unwanted):
    kind = dice.choices(KINDS, (6, 3, 2, 4, 2 if fleet.engine == "docker" else 0, 7))[0]

    def draw(table, chance, *unfit):
        fitting = [habit for habit, kinds in table.items() if kind in kinds and habit not in {*unwanted, *unfit}]
        return {dice.choice(fitting)} if fitting and dice.random() < chance else set()

    if obstacle := draw(OBSTACLES, 0.22):
        return Resident(number, kind, frozenset(obstacle))

    habits, backend = draw(FATES, 0.35), None
    restarting = habits & {"mid-restart", "awaits restart"}
    tie = set() if restarting or "stopped" in habits else draw(TIES, 0.6 if kind in UNITS else 0.25)
    backends = [each for each in fleet.residents if _steady(each) and (tie == {"needs"} or each.kind == kind)]
    if tie and backends:
        habits, backend = habits | tie, dice.choice(backends).number
    elif not restarting:  # What starts a dependent at boot would not wait for its backend.
        habits |= draw(STARTERS, 0.4, *(["cron"] if habits else []))
    if not ("stopped" in habits and "cannot say no" in unwanted):
        habits |= draw(LIES, 0.5)
    habits |= draw(MANNERS, 0.4 if kind == SCRIPT else 0.12, *(["has no test"] if habits & {*LIES} else []))

    # One that dies does so within the time that sublet gives it to settle.
    start = 0 if habits & {"dies once", "dies always"} or dice.random() < 0.65 else dice.randint(2, 4)
    stop = 0 if dice.random() < 0.75 else dice.choice((2, 2, 2, 2, 3, 3, 12))
    stop = stop if kind in (CONTAINER, COMPOSE) else min(stop, 6)  # 12 outlasts an engine's default of 10.
    habits |= {habit for habit, seconds in (("slow to start", start), ("slow to stop", stop)) if seconds}
    check = dice.choice(("http", "tcp") if habits & {"says yes", "has no test"} else ("http", "tcp", "command", None))
    return Resident(
        number, kind, frozenset(habits), check if tie <= {"needs"} or backend is None else None, backend, start, stop
    )


def _steady(resident):
    """Whether others may depend on it: it stays up, and sublet can tell when it is ready."""
    return resident.check and not resident.has(*FATES)


# Among these, every habit turns up at least twice.
FULL = [generate(seed) for seed in range(456, 468)]
SMALL = [generate(1644, size=7), generate(2921, size=7)]
