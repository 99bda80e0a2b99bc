"""Listing, archiving and deleting the weights that nodes keep: what came of it, as data and as text."""

import os
import sys
import time
from pathlib import Path
from typing import Any

from sublet import console
from sublet import trial as trials
from sublet.checkpoint import contents, jobs, work
from sublet.launch import context
from sublet.playing import results, runner
from sublet.playing.session import CARRIES_ON, Session, checked_trial
from sublet_node import system
from sublet_node.findings import Finding, Refusal, refusal


class OtherTrial(Refusal):
    """A good trial, but not the last loan's."""


def check_choice(session: Session, disposal: str | None) -> None:
    if disposal not in (None, *work.DISPOSALS):
        raise refusal("bad-argument", f"--weights is {disposal!r}", f"Use one of {', '.join(work.DISPOSALS)}.")
    if disposal == "archive":
        work.archive_node(results.hosts(session.play("inventory").checked()))


def check_trial(held: work.ByNode, trial: str, for_weights: bool) -> None:
    """Refuses a teardown's --trial that is not the last loan's. `for_weights`: only its model has to be."""
    loans = [found["loan"] for found in held.values() if found["loan"]]
    is_named = bool(loans) and all(
        trial == loan["trial"] or os.path.realpath(os.path.expanduser(trial)) == loan["trial_file"] for loan in loans
    )
    try:
        path = Path(checked_trial(trial))
    except Refusal:
        if is_named:  # Its file has since been removed or spoilt.
            return
        raise
    served = {found["last_loan"]["weights"] for found in held.values() if found["last_loan"]}
    key = contents.key(trials.load(path).model)
    copies = [copy for found in held.values() for copy in found["copies"]]
    wanted = {copy["name"] for copy in copies if key in copy["keys"]}
    is_named |= bool(loans) and all(path.stem == loan["trial"] for loan in loans)
    # The file may have been given another model since, so its name counts only if no weights say otherwise.
    has_weights = wanted or any(copy["name"] in served for copy in copies)
    if (served and served <= wanted) or (is_named and not (for_weights and has_weights)) or not (loans or for_weights):
        return
    were = " and ".join(sorted({str(loan["trial"]) for loan in loans}))
    if before := sorted({str(each["trial"]) for found in held.values() for each in found.get("earlier", [])}):
        were += f", after {' and '.join(before)},"
    last = f"the last loan was for {were} and served {' and '.join(sorted(served)) or 'no weights'}"
    has = f"whose weights are {' and '.join(sorted(wanted))}" if wanted else "whose weights no node has"
    message = f"--trial names {path.stem}, {has}, but {last if loans else 'these nodes have never been lent'}"
    fix = "Leave --trial out to act on that loan, or use invoke checkpoint.delete or invoke checkpoint.archive."
    raise OtherTrial(Finding("bad-argument", message, fix))


def of_earlier_trial(held: work.ByNode, trial: str) -> str | None:
    """The weights of a trial that the last loan switched away from, if a teardown's --trial names one."""
    file = os.path.realpath(os.path.expanduser(trial))
    earlier = [each for found in held.values() for each in found.get("earlier", []) if each["weights"]]
    latest = [found["loan"] for found in held.values() if found["loan"]]
    try:
        path = Path(checked_trial(trial))
    except Refusal:  # Its file may since have been removed or spoilt.
        named = [each for each in (*latest, *earlier) if trial == each["trial"] or file == each["trial_file"]]
        names = {each.get("weights") for each in named}
    else:
        key = contents.key(trials.load(path).model)
        wanted = {copy["name"] for found in held.values() for copy in found["copies"] if key in copy["keys"]}
        names = wanted & {each["weights"] for each in earlier}
    return names.pop() if len(names) == 1 else None


def is_agreed(session: Session, yes: bool, name: str = "") -> bool:
    """Whether a teardown may delete those weights, or the last trial's. With no terminal, its flag has said so."""
    if yes or session.on_lab or not (sys.stdin and sys.stdin.isatty()):
        return True
    run = session.play("holdings").checked()
    if not _show_copies(run, name, ""):
        return True
    console.say("Delete them? [y/N]")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def selection(session: Session, name: str | None, trial: str | None) -> dict[str, str]:
    """As the playbook's variables."""
    if name is not None and (trial is not None or not name):
        raise refusal("bad-argument", "Give --name or --trial, and not both", "invoke checkpoint.list shows the names.")
    if trial == "":  # An unset shell variable must not stand for the default trial's weights.
        raise refusal("bad-argument", "--trial is empty", "Give a trial's name or path.")
    if name:
        return {"checkpoint_name": name}
    path = trials.find(checked_trial(trial)) if trial else context.choose_trial("", session.inspect())
    return {"checkpoint_key": contents.key(trials.load(path).model)}


def confirm_deletion(session: Session, chosen: dict[str, str], yes: bool) -> dict[str, str]:
    """Gives the selection by name, so that what is deleted is what was shown."""
    run = session.play("holdings").checked()
    if not (name := _show_copies(run, chosen.get("checkpoint_name", ""), chosen.get("checkpoint_key", ""))):
        return chosen
    if not yes and not session.on_lab:
        console.confirm("Delete them?")
    return {"checkpoint_name": name}


def _show_copies(run: runner.Run, name: str, key: str) -> str:
    """Gives the name of the weights that would be deleted, if any."""
    held = results.holdings(run)
    if name := work.putting_away("delete", name, key, results.hosts(run), held)["name"]:
        copies = [(node, copy) for node in held for copy in held[node]["copies"] if copy["name"] == name]
        for node, copy in copies:
            console.say(f"  {'delete' if copy['place'] == 'store' else 'keep  '} {node}:{copy['path']}")
        if not any(copy["place"] != "store" and copy["whole"] for _, copy in copies):
            console.say("No node will have these weights afterwards.")
    return name


def put_away(session: Session, disposal: str, **chosen: str) -> tuple[dict[str, Any], list[Finding]]:
    started = time.monotonic()
    try:
        run = session.play("weights", weights=disposal, **chosen)
    except KeyboardInterrupt:
        console.say(CARRIES_ON)
        raise
    console.timed("", disposal, "FAILED" if run.findings else "changed" if run.changed else "ok", started)
    plan = next(iter(results.disposals(run).values()), {})
    keeper = plan.get("archive", "")
    archive = keeper in results.variables_set(run) and f"{results.hosts(run)[keeper]['archive']}/{plan['name']}"
    return {
        "changed": run.changed,
        "archived": {"node": keeper, "path": archive} if archive else None,
        "deleted": [{"node": node, **each} for node, removed in results.deleted(run).items() for each in removed],
        "notes": plan.get("notes", []),
    }, run.findings


def describe(outcome: dict[str, Any], failed: bool) -> list[str]:
    lines = list(outcome["notes"])
    if archived := outcome["archived"]:
        lines.append(f"{archived['node']}: archived and read back at {archived['path']}")
    for each in outcome["deleted"]:
        left = "; what someone else put there stays" * each["left"]
        lines.append(f"{each['node']}: deleted {each['path']} ({system.amount(each['size'])}){left}")
    if not outcome["deleted"]:
        lines.append("No weights were deleted." if failed else "No store has those weights; nothing was deleted.")
    return lines


def holdings(run: runner.Run) -> tuple[dict[str, Any], list[str]]:
    nodes, lines = {}, []
    for node, held in results.holdings(run).items():
        copies = [_listed(copy) for copy in held["copies"]]
        transfer = held["transfer"] and {key: held["transfer"][key] for key in ("what", "done", "total", "rate")}
        nodes[node] = {"checkpoints": copies, "transfer": transfer}
        lines.append(f"{node}:" if copies or transfer else f"{node}: none")
        for copy in copies:
            origin = f"{copy['source']}{'@' + copy['commit'][:10] if copy['commit'] else ''}" if copy["source"] else ""
            state = [
                copy["place"],
                "INCOMPLETE" * (not copy["whole"]),
                copy["in_use"] and f"in use by {copy['in_use']}",
            ]
            lines.append(f"  {copy['name']}  {system.amount(copy['size'])}  {', '.join(filter(None, state))}")
            lines.append(f"    {copy['path']}" + f", from {origin}" * (bool(origin) and copy["place"] != "in place"))
        if transfer:
            lines.append(f"  {transfer['what']}: {jobs.progress(held['transfer'])}")
    return nodes, lines


def _listed(copy: dict[str, Any]) -> dict[str, Any]:
    origin = {key: (copy["manifest"] or {}).get(key) for key in ("source", "commit")}
    return {**{key: copy[key] for key in ("name", "place", "path", "size", "whole", "in_use")}, **origin}
