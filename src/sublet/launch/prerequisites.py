"""Whether the steps that a step relies on have run, for this trial."""

from collections.abc import Callable

from sublet.checkpoint import contents
from sublet.launch import companions, launches
from sublet.launch.fleet import Fleet, Node
from sublet.trial import Trial
from sublet_node import files
from sublet_node.findings import Finding
from sublet_node.serving import hunks, patching


def missing(fleet: Fleet, trial: Trial, needs: list[str]) -> list[Finding]:
    """The first of `needs` that has not. They are steps, or `environment`: the ray step, with today's variables."""
    placed, on_ray = launches.placements(trial, fleet), bool(trial.runtime.ray)
    variables = launches.environments(trial, fleet) if "environment" in needs else {}

    def recorded(step: str, node: Node) -> bool:
        return step in (node.facts["loan"] or {}).get("steps", [])

    def staged(node: Node) -> bool:
        keys = [contents.key(trial.model), *(each.key for each in companions.of_trial(trial))]
        records = map(node.facts["checkpoints"].get, keys)
        return not placed[node.name].needs_weights or all(each and not each.get("partial") for each in records)

    def leased(node: Node) -> bool:
        return recorded("lease", node) and None not in (node.facts["user"], node.facts["loan_gid"])

    def is_ready(node: Node) -> bool:
        """Without Ray, that step stops ours and makes the serving user's folders."""
        if not placed[node.name].needs_runtime:
            return True
        is_stale = variables and node.facts["environment"] != files.fingerprint(variables[node.name])
        return (node.facts["ray"] == "active") == on_ray and (on_ray or recorded("ray", node)) and not is_stale

    def has_its_diffs(node: Node) -> bool:
        diffs = hunks.packed(trial.own_diffs())
        wanted = [patching.mark_of(diffs, node.runtime(trial).get("path", ""))] if diffs else []
        return not placed[node.name].gpus or node.facts.get("diffs", []) == wanted

    has_run: dict[str, Callable[[Node], bool]] = {
        "runtime": lambda node: trial.runtime.key in node.facts["runtimes"] or not placed[node.name].needs_runtime,
        "stage": staged,
        "lease": leased,
        "ray": is_ready,
        "fabric": lambda node: recorded("fabric", node) or not (node.host["is_head"] and on_ray),
        "patch": has_its_diffs,
    }
    for step, check in has_run.items():
        if lacking := [node for node in fleet if step in needs and not check(node)]:
            has_other = step == "ray" and all(node.facts.get("environment") for node in lacking) and variables
            message = f"trial.{step} has not run on {', '.join(node.name for node in lacking)}"
            message += " with this trial's runtime and the inventory's variables" * bool(has_other)
            message += " with this trial's diffs" * (step == "patch")
            return [Finding("step-missing", message, f"Run invoke trial.{step} first, or invoke trial.bringup.")]
    return []
