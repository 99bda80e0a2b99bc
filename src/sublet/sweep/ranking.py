"""A sweep's record, ranked and put into words. Its first variant is the baseline."""

import json
from statistics import fmean

from sublet.measure import figures
from sublet.measure.figures import number
from sublet.quality.scoring import VERDICTS
from sublet.sweep.file import BASELINE
from sublet_node.records import Json

MEASURES = {"total": "Total tokens/s", "stream": "Per stream", "first_token": "First token, s"}


def rank(state: Json) -> None:
    """Sets each measured variant's `score`, `spread_pct` and `rank`, and the `winner`.

    A variant ties with the best of its rank if they differ by no more than the spread of either, or of the baseline,
    whose passes span two starts of the server.
    """
    measured = [each for each in state["variants"] if each["outcome"] == "measured"]
    for each in measured:
        values = [one[state["rank_by"]] for one in each["passes"]]
        each.update(score=fmean(values), spread_pct=figures.spread(values))
        each.pop("rank", None)
    measured = [each for each in measured if passes(state, each)]
    measured.sort(key=lambda each: each["score"], reverse=state["rank_by"] != "first_token")
    drift = state["variants"][0].get("spread_pct")
    leader: Json = {}
    for place, each in enumerate(measured, 1):
        if leader and figures.is_tie(each["score"], leader["score"], each["spread_pct"], leader["spread_pct"], drift):
            each["rank"] = leader["rank"]
        else:
            each["rank"], leader = place, each
    best = _best(state)
    state["winner"] = BASELINE if BASELINE in best else next(iter(best), None)


def passes(state: Json, variant: Json) -> bool:
    """One that was to be compared and could not be does not."""
    if not (accept := state.get("accept")) or "quality" not in variant or variant["name"] == BASELINE:
        return True
    return variant["quality"].get("verdict") in VERDICTS[: VERDICTS.index(accept) + 1]


def _quality(variant: Json) -> str:
    found = variant.get("quality") or {}
    if "kl" not in found:
        return "unknown" * bool(found)
    verdict = "reference" if variant["name"] == BASELINE else found["verdict"] + "?" * (not found["sure"])
    return f"{verdict}, {found['kl']:.4f}"


def _in_order(state: Json) -> list[Json]:
    sign = 1 if state["rank_by"] == "first_token" else -1
    return sorted(state["variants"], key=lambda each: (not each.get("rank"), sign * each.get("score", 0)))


def _best(state: Json) -> list[str]:
    return [each["name"] for each in _in_order(state) if each.get("rank") == 1]


def changes(variant: Json) -> str:
    return ", ".join(f"{name}: {json.dumps(value)}".replace('"', "") for name, value in variant["changes"].items())


def table(state: Json) -> list[list[str]]:
    ranks, baseline = [each.get("rank") for each in state["variants"]], state["variants"][0].get("score")
    measures = sorted(MEASURES, key=lambda measure: measure != state["rank_by"])
    rows = [["Rank", "Variant", "Outcome", MEASURES[measures[0]], "Spread", "Against baseline"]]
    rows[0] += [MEASURES[measure] for measure in measures[1:]]
    for each in _in_order(state):
        row = ["", each["name"], each["outcome"], *[""] * 5]
        if each["outcome"] == "measured":
            chief, *rest = (number(fmean(one[measure] for one in each["passes"])) for measure in measures)
            against = f"{each['score'] / baseline - 1:+.1%}" if baseline and each["name"] != BASELINE else ""
            rank = each.get("rank")
            row[0] = f"{rank}" + " (tie)" * (ranks.count(rank) > 1) if rank else ""
            row[3:] = [chief, number(each["spread_pct"], "%", 1), against, *rest]
        rows.append(row)
    if any(qualities := list(map(_quality, _in_order(state)))):
        return [[*row, said] for row, said in zip(rows, ["Quality, KL", *qualities], strict=True)]
    return rows


def verdict(state: Json) -> str:
    if not (winner := state["winner"]):
        return "No variant has been measured."
    tied = ", ".join(name for name in _best(state) if name != winner)
    so_far = " so far" * any(each["outcome"] == "untried" for each in state["variants"])
    barred = [each["name"] for each in state["variants"] if each["outcome"] == "measured" and not each.get("rank")]
    why_not = f" Not ranked, for their quality: {', '.join(barred)}." * bool(barred)
    if winner == BASELINE:
        return f"No variant{so_far} beats the baseline by more than the noise.{why_not}"
    return f"The winner{so_far} is {winner}" + f", in a tie with {tied}" * bool(tied) + f".{why_not}"


def remarks(state: Json) -> list[str]:
    said = []
    for each in state["variants"]:
        told = [changes(each), each["reason"], *each["notes"], _of_quality(each.get("quality") or {})]
        if any(told):
            said.append(f"{each['name']}: {'. '.join(part.rstrip('.') for part in told if part)}.")
    return said


def _of_quality(found: Json) -> str:
    if "unknown" in found:
        return f"Its quality is unknown: {found['unknown']}"
    return "Its quality is near a limit, so more positions may change the verdict" * (found.get("sure") is False)


def describe(state: Json) -> list[str]:
    if "winner_file" not in state:  # a preview
        rows = (
            [e["name"], {"skipped": "would be skipped", "failed": "would fail"}.get(e["outcome"], "would be tried")]
            for e in state["variants"]
        )
        return [*figures.aligned(list(rows), left=2), "", *remarks(state)]
    written = [f"Trial file: {state['winner_file']}"] * bool(state["winner"])
    return [*figures.aligned(table(state), left=3), "", *remarks(state), "", verdict(state), *written]
