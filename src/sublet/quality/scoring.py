"""How far one server's probabilities are from another's, and what to call that."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from sublet.quality.cases import KINDS
from sublet_node.records import Json

Top = Sequence[Sequence[float]]  # tokens with their log probabilities, the likeliest first

SAME, CLOSE, DIFFERENT = VERDICTS = ("same", "close", "different")
# In nats a token. Published measurements of 4-bit checkpoints call 0.05 good, and over 0.1 significant.
LEAST_NOISE, MOST_NOISE, MOST_CLOSE = 0.002, 0.02, 0.1
NOISE_FACTOR, FAULT_FACTOR = 3, 10
# One kind has few positions, so by itself it must be this much further out.
KIND_FACTOR = 2.5
_TINY, _RESAMPLES = 1e-9, 2000


def divergence(reference: Top, other: Top) -> float:
    """KL divergence over the reference's tokens, with the rest of the mass in one bucket.

    A token that the other does not list gets the most that it could have had, so the figure errs on the low side.
    """
    ours, theirs = ({int(token): math.exp(value) for token, value in top} for top in (reference, other))
    if not theirs:
        return -math.log(_TINY)
    unlisted = sum(p for token, p in ours.items() if token not in theirs) + max(0, 1 - sum(ours.values()))
    scale, least = max(0, 1 - sum(theirs.values())) / max(unlisted, _TINY), min(theirs.values())
    pairs = [(p, theirs.get(token, min(least, p * scale))) for token, p in ours.items()]
    # The log probabilities are rounded, so a rest that small is not known.
    rest = tuple(max(1e-4, 1 - sum(side)) for side in zip(*pairs, strict=True)) or (1, 1)
    return max(0, sum(p * math.log(p / max(q, _TINY)) for p, q in [*pairs, rest] if p))


def _agrees(reference: Top, other: Top) -> bool:
    """Tokens that tie for first are all first."""
    best = [{token for token, value in top if value == top[0][1]} for top in (reference, other)]
    return bool(best[0] & best[1])


def score(cases: Sequence[Json], followed: Sequence[Sequence[Top | None]]) -> Json:
    """Over all positions, and for each kind. `followed` has the other server's tokens for each case."""
    rows = [
        (case["kind"], case["group"], divergence(ours, theirs), _agrees(ours, theirs))
        for case, tops in zip(cases, followed, strict=True)
        for ours, theirs in zip(case["top"], tops, strict=False)
        if theirs is not None and ours
    ]
    kinds = {kind: _summed(own) for kind in KINDS if (own := [each for each in rows if each[0] == kind])}
    return {**_summed(rows), "kinds": kinds} if rows else {"positions": 0}


def _summed(rows: Sequence[tuple[str, int, float, bool]]) -> Json:
    """The interval resamples whole texts, since the positions of one are alike; with few texts, single positions."""
    by_text = defaultdict(list)
    for _, group, kl, _ in rows:
        by_text[group].append(kl)
    groups = list(by_text.values()) if len(by_text) >= 8 else [[each[2]] for each in rows]
    sums, counts = np.array(list(map(sum, groups))), np.array(list(map(len, groups)))
    draws = np.random.default_rng(0).integers(
        len(groups), size=(max(200, _RESAMPLES * 100 // max(100, len(groups))), len(groups))
    )
    low, high = np.percentile(sums[draws].sum(1) / counts[draws].sum(1), [2.5, 97.5])
    kl, top1 = fmean(each[2] for each in rows), fmean(each[3] for each in rows)
    return {"kl": kl, "kl_range": [float(low), float(high)], "top1": top1, "positions": len(rows)}


def judged(scored: Json, noise: float, same_precision: bool = False) -> Json:
    """`noise` is the reference's divergence from itself. `sure` says that the whole interval has the same verdict.

    A server with the `same_precision` has no quantization to explain a divergence, so less of one is a fault.
    """
    most_close = min(MOST_CLOSE, max(MOST_NOISE, FAULT_FACTOR * noise)) if same_precision else MOST_CLOSE
    most_same = min(MOST_NOISE, max(LEAST_NOISE, NOISE_FACTOR * noise))

    def level(kl: float) -> int:
        return (kl > most_same) + (kl > most_close)

    worst = max(level(each["kl"] / KIND_FACTOR) for each in scored["kinds"].values())
    low, best, high = (max(worst, level(kl)) for kl in (scored["kl_range"][0], scored["kl"], scored["kl_range"][1]))
    return {"verdict": VERDICTS[best], "sure": low == high}
