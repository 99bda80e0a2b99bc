"""Takes sublet off the nodes, after asking."""

import sys

from sublet import console
from sublet.playing import results
from sublet.playing.session import Session
from sublet_node.findings import Finding, refusal
from sublet_node.records import Json
from sublet_node.system import amount


def remove(session: Session, weights: str | None, yes: bool, check: bool) -> tuple[Json, list[str], list[Finding]]:
    """By node, as lines, and the findings. Weights go only by the flag, or in answer to their own question."""
    if weights not in (None, "keep", "delete"):
        raise refusal("bad-argument", f"--weights is {weights!r}", "Use keep or delete.")
    run = session.play("remove", plan=True, weights=weights or "keep")
    found = results.removals(run)
    if not check and any(each["removed"] or each["weights"] for each in found.values()):
        if not yes:
            for line in _lines(found, "would remove"):
                console.say(line)
            console.confirm("Remove that?")
        if weights is None and not yes and any(each["weights"] for each in found.values()):
            print("Delete those weights too? [y/N] ", end="", file=sys.stderr, flush=True)
            weights = "delete" if sys.stdin.readline().strip().lower() in ("y", "yes") else "keep"
    if not check and found:
        found = results.removals(run := session.play("remove", weights=weights or "keep"))
    nodes = {name: {key: each[key] for key in ("removed", "weights")} for name, each in found.items()}
    lines = _lines(nodes, "would remove" if check else "removed")
    lines += ["To delete the weights too, pass --weights delete."] * any(each["weights"] for each in nodes.values())
    return nodes, lines, run.findings


def _lines(nodes: Json, verb: str) -> list[str]:
    lines = []
    for name, found in nodes.items():
        lines.append(f"{name}:" + " nothing of sublet's is here" * (not found["removed"] and not found["weights"]))
        for title, key in ((verb, "removed"), ("weights that stay:", "weights")):
            lines += (f"  {title} {each['path']} ({amount(each['size'])})" for each in found[key])
    return lines
