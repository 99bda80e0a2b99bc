"""What the operator is told, and asked, before a loan stops anybody's service."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sublet import console
from sublet.launch import launches
from sublet.launch.fleet import Fleet, Node
from sublet.loan import lease as leases
from sublet.playing import results
from sublet.trial import Trial
from sublet_node import durations, system
from sublet_node.lease.lease import until
from sublet_node.records import Loan
from sublet_node.residents import residents

if TYPE_CHECKING:
    from sublet.playing.session import Session

PRUNING = (
    "Warning: `docker container prune` and `docker system prune`, also under Podman, delete stopped containers.\n"
    "Ask the owners to run neither during the loan. If one does, teardown prints how to make each container again."
)


def term_lines(fleet: Fleet, term: str) -> list[str]:
    """Until when the nodes will be held, with the time left, since 09:50 means tomorrow at 09:53."""
    if loan := fleet.loan:
        return [f"The nodes are held {until(loan.get('ends', loan.get('deadline')))}."]
    asked, is_counted = leases.seconds_left(term), not leases.is_clock_time(term)
    limits = [
        (terms["seconds"], node.name, terms["why"])
        for node in fleet
        if (terms := node.facts.get("terms", {})).get("why")
    ]
    left, name, why = min(limits, default=(None, "", ""))
    if left is not None and left <= 0:  # Preflight says why not.
        return []
    if left is not None and (asked is None or left < asked):
        return [
            f"The nodes will be held {_until(left)}. That is less than the lease, because the owner of {name} {why}."
        ]
    if asked is None:
        return ["The nodes will be held until teardown."]
    if is_counted:
        span = f"for {durations.text(asked)} from the server's first answer"
        return [f"The nodes will be held {span}, so at least {_until(asked, False)}."]
    return [f"The nodes will be held {_until(asked)}."]


def _until(seconds: int, with_span: bool = True) -> str:
    return f"until {system.clock(time.time() + seconds)}" + f", which is {durations.text(seconds)} from now" * with_span


def ask(
    session: "Session", fleet: Fleet, trials: Sequence[Trial], steps: Sequence[str], yes: bool, term: str = ""
) -> None:
    """The trials after the first follow unasked. Only for a question are the nodes asked what else would fall."""
    placed = [launches.placements(each, fleet) for each in trials]
    in_the_way = {
        node.name: sorted({gpu for each in placed for gpu in each[node.name].gpus})
        for node in fleet
        if any(each[node.name].residents_in_the_way for each in placed)
    }
    asked_about = {} if session.on_lab else in_the_way
    stopping = {name: due for name, gpus in asked_about.items() if (due := _due(fleet.nodes[name], gpus, steps))}
    if stopping:
        falling = {} if yes else _falling(session, {name: in_the_way[name] for name in stopping}, "quiet" not in steps)
        console.say("These residents, and any unit that requires one, will be stopped if they are running:")
        for name, due in stopping.items():
            more = f"; and with them {', '.join(others)}" if (others := falling.get(name)) else ""
            console.say(f"  {name}: {', '.join(each['name'] for each in due)}{more}")
        if any(each.get("container") or each.get("compose") for due in stopping.values() for each in due):
            console.say(PRUNING)
    for line in term_lines(fleet, term or trials[0].lease) if stopping or "lease" in steps else []:
        console.say(line)
    if stopping and not yes:
        console.confirm("Stop them?")


def _due(node: Node, gpus: list[int], steps: Sequence[str]) -> list[residents.Resident]:
    """The residents that these steps would stop, and that are not down already."""
    declared, down = node.host["residents"], _down(node.facts.get("loan"))
    if "quiet" in steps:
        chosen = residents.in_the_way(declared, gpus)  # An owner's Ray is always among them.
    else:
        chosen = [each for each in declared if each["ray"] and "ray" in steps]
    return [each for each in chosen if each["name"] not in down]


def _falling(session: "Session", in_the_way: dict[str, list[int]], only_ray: bool) -> dict[str, list[str]]:
    """What is wrong with a resident is preflight's to say."""
    return results.dependents(session.play("falling", in_the_way=in_the_way, only_ray=only_ray))


def _down(loan: Loan | None) -> set[str]:
    """The residents that the loan has stopped, or found stopped when it stopped the others."""
    if not loan:
        return set()
    found = loan["baseline"].get("residents", []) if "quiet" in loan["steps"] else []
    paused = {each["resident"] for each in loan["pauses"] if each["status"] == "open"}
    return paused | {each["name"] for each in found if each.get("state") == "stopped"}
