"""Rates and percentiles from requests' records. Tokens are the server's own count; without it there is no rate."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from statistics import fmean

import numpy as np

from sublet_node.records import Json

MISSING = "n/a"
PHASES = ("cold", "unproven", "warm", "load")
# A few passes can agree by chance, so a smaller difference is always a tie.
LEAST_NOISE_PCT = 2.0
# Passes that differ by more than this measured something else.
MOST_SPREAD_PCT = 50.0


def mean(values: Iterable[float | None]) -> float | None:
    known = [each for each in values if each is not None]
    return fmean(known) if known else None


def spread(values: Iterable[float | None]) -> float | None:
    """How far the highest is above the lowest, in percent."""
    known = list(filter(None, values))
    return 100 * (max(known) / min(known) - 1) if len(known) > 1 else None


def is_tie(one: float, other: float, *spreads: float | None) -> bool:
    return (spread([one, other]) or 0) <= max(LEAST_NOISE_PCT, *(each or 0 for each in spreads))


def percentiles(values: Sequence[float]) -> dict[str, float | None]:
    return {f"p{rank}": float(np.percentile(values, rank)) if values else None for rank in (50, 90, 99)}


def _rate(request: Json) -> float | None:
    return None if request["error"] or not request["output_tokens"] else request["output_tokens"] / request["seconds"]


def _decode_rate(request: Json) -> float | None:
    if not _rate(request) or not (seconds := request["seconds"] - request["first_token"]):
        return None
    return float((request["output_tokens"] - 1) / seconds)


def span(requests: Sequence[Json]) -> tuple[float, float]:
    return min(each["at"] for each in requests), max(each["at"] + each["seconds"] for each in requests)


def passes(requests: Iterable[Json]) -> list[list[Json]]:
    def name(request: Json) -> tuple[int, int]:
        return PHASES.index(request["phase"]), request["number"]

    return [list(group) for _, group in groupby(sorted(requests, key=name), name)]


def of_pass(requests: Sequence[Json]) -> Json:
    """A pass that lost a stream has no total: the rest had the server to themselves."""
    rates, (start, end) = list(map(_rate, requests)), span(requests)
    return {
        "seconds": end - start,
        "total": sum(each["output_tokens"] for each in requests) / (end - start) if all(rates) else None,
        "stream": mean(rates),
        "streams": rates,
        "first_token": percentiles([each["first_token"] for each in requests if not each["error"]])["p50"],
        "shared": any(each.get("shared") for each in requests),
    }


def of_phase(requests: Sequence[Json]) -> Json:
    whole, each_pass = [each for each in requests if not each["error"]], list(map(of_pass, passes(requests)))
    return {
        "streams": len(each_pass[0]["streams"]),
        "prompt_tokens": mean(each["prompt_tokens"] for each in whole),
        "output_tokens": mean(each["output_tokens"] for each in whole),
        "total": mean(each["total"] for each in each_pass),
        "spread_pct": spread(each["total"] for each in each_pass),
        "stream": mean(map(_rate, requests)),
        "decode": mean(map(_decode_rate, requests)),
        "first_token": percentiles([each["first_token"] for each in whole]),
        "gap": percentiles([gap for each in whole for gap in each["gaps"]]),
        "passes": each_pass,
        "requests": len(requests),
        "errors": [each["error"] for each in requests if each["error"]],
    }


def of(requests: Sequence[Json]) -> dict[str, Json]:
    """By phase, for those that have requests."""
    found = {phase: [each for each in requests if each["phase"] == phase] for phase in PHASES}
    return {phase: of_phase(own) for phase, own in found.items() if own}


def number(value: float | None, unit: str = "", digits: int = 2) -> str:
    return MISSING if value is None else f"{value:,.{digits}f}{unit}"


def title(phase: str, found: Json) -> str:
    words = {"cold": "cold", "unproven": "not proved cold", "warm": "warm"}
    return f"One stream, {words[phase]}" if phase in words else f"{found['streams']} at once"


def progress(requests: Sequence[Json]) -> str:
    first, found = requests[0], of_phase(requests)
    name = title(first["phase"], found) + f", pass {first['number']}" * (first["phase"] == "load")
    if found["errors"]:
        return f"{name}: {len(found['errors'])} of {len(requests)} failed"
    return f"{name}: {number(found['total'])} tokens/s, first token after {number(found['first_token']['p50'], ' s')}"


def table(phases: dict[str, Json]) -> list[list[str]]:
    """With its header."""
    header = "Requests|Tokens in + out|Total tokens/s|Spread|Per stream|First token|Token gap|Errors"
    return [header.split("|")] + [
        [
            title(phase, found) + f", {len(found['passes'])} passes" * (len(found["passes"]) > 1),
            " + ".join(number(found[key], digits=0) for key in ("prompt_tokens", "output_tokens")),
            number(found["total"]),
            number(found["spread_pct"], "%", 1),
            number(found["stream"]),
            number(found["first_token"]["p50"], " s", 3),
            milliseconds(found["gap"]["p50"]),
            str(len(found["errors"])),
        ]
        for phase, found in phases.items()
    ]


def milliseconds(seconds: float | None) -> str:
    return number(seconds and 1000 * seconds, " ms", 1)


def aligned(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """A table for the terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    cells = ([(cell.ljust if n < left else cell.rjust)(widths[n]) for n, cell in enumerate(row)] for row in rows)
    return ["  ".join(row).rstrip() for row in cells]
