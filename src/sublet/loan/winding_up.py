"""A teardown's flags. A mistake in one never keeps the nodes, and never deletes anything."""

from dataclasses import dataclass, replace
from typing import Any

from sublet import console
from sublet.checkpoint.work import DISPOSALS
from sublet.loan import teardown
from sublet.playing import results
from sublet.playing.session import Session
from sublet_node.findings import RESIDUE, Finding, Refusal

Outcome = dict[str, Any]
NOTHING_DELETED = "Nothing was purged, archived or deleted."


@dataclass(frozen=True)
class Wishes:
    trial: str | None = None
    weights: str | None = None
    purge: bool = False
    yes: bool = False


def give_back(session: Session, wishes: Wishes) -> tuple[Outcome, list[Finding], list[Finding]]:
    """The outcome, its findings, and what is wrong with the flags, which is judged once the residents are back."""
    is_plain = wishes.trial is None and wishes.weights in (None, "keep", "delete")
    outcome, findings = teardown.tear_down(session, purge=wishes.purge and is_plain)
    if is_plain:
        return outcome, findings, []
    objections = _objections(session, wishes, outcome)
    if wishes.purge and not objections and outcome["nodes"]:
        findings = _purge(session, outcome, findings)
    return outcome, findings, objections


def _objections(session: Session, wishes: Wishes, outcome: Outcome) -> list[Finding]:
    """Notes in `outcome` the weights that --trial names, if they are not the last trial's."""
    from sublet.checkpoint import disposal  # slow to import, and the residents would wait for it

    chosen = wishes.weights or ("archive" if outcome["has_archive"] else "keep")
    try:
        if wishes.weights not in DISPOSALS or not outcome["has_archive"]:
            disposal.check_choice(session, wishes.weights)
        if wishes.trial is not None:
            held = results.holdings(session.play("holdings")) if outcome["nodes"] else {}
            if len(held) < len(outcome["nodes"]) and (chosen != "keep" or wishes.purge):
                message = "--trial could not be compared with every node's loan"
                return [Finding("step-missing", message, "Run this command again once every node answers.")]
            if name := disposal.of_earlier_trial(held, wishes.trial):
                outcome["named_weights"] = name
                return []
            disposal.check_trial(held, wishes.trial, for_weights=chosen != "keep" and bool(held))
    except disposal.OtherTrial as refusal:
        if chosen != "keep" or wishes.purge:
            return refusal.findings
        console.say(f"{refusal.findings[0].message}.")
    except Refusal as refusal:
        return refusal.findings
    return []


def _purge(session: Session, outcome: Outcome, findings: list[Finding]) -> list[Finding]:
    """It audits again, so its residues take the place of the teardown's."""
    run = session.play("audit", purge_store=True)
    audited = results.audits(run).keys() & outcome["nodes"].keys()
    for node in audited:
        outcome["nodes"][node].update(teardown.audited(run.results[node]))
    still = [each for each in findings if each.id != RESIDUE or each.node not in audited]
    findings = list(dict.fromkeys([*still, *run.findings]))
    outcome.update(changed=outcome["changed"] or run.changed, findings=[each.to_json() for each in findings])
    return findings


def see_to_weights(
    session: Session, wishes: Wishes, outcome: Outcome, findings: list[Finding], objections: list[Finding]
) -> tuple[list[str], list[Finding]]:
    """Brings `outcome` up to date."""
    if not objections and wishes.weights == "delete" and outcome["nodes"] and console.exit_status(findings) in (0, 3):
        objections = _ask(session, wishes.yes, outcome.get("named_weights", ""))
    if objections:
        wishes = replace(wishes, weights="keep")
        outcome["findings"] += [each.to_json() for each in objections]
    lines, problems = teardown.dispose_of_weights(session, outcome, findings, wishes.weights)
    if objections:
        purged = any(node["purged"] for node in outcome["nodes"].values())
        lines.append("No weights were deleted." if purged else NOTHING_DELETED)
    return lines, objections + problems


def _ask(session: Session, yes: bool, name: str) -> list[Finding]:
    from sublet.checkpoint import disposal

    try:
        if disposal.is_agreed(session, yes, name):
            return []
    except Refusal as refusal:
        return refusal.findings
    return [Finding("bad-argument", "You did not agree to delete the weights", "invoke checkpoint.delete asks again.")]
