"""Makes a recording of a server, or has a server follow one."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from sublet.quality import cases as casing
from sublet.quality import records, scoring
from sublet.quality.settings import Settings
from sublet_node.findings import Refusal, refusal
from sublet_node.records import Json

# Between two calls of the node, progress is shown and an interrupt is heeded.
CASES_AT_ONCE = 12
MOST_PROBE_CHARACTERS = 6000


@dataclass(frozen=True)
class Server:
    ask: Callable[..., Json]  # with an action of the sublet_quality module, its items and perhaps its streams
    show: Callable[[str], None]


def record(server: Server, wanted: Settings) -> Json:
    """It generates alone, and then follows its own tokens as another server would. The difference is its noise."""
    began, texts = time.monotonic(), wanted.texts()[: wanted.positions]
    probe = " ".join(Settings().texts())[:MOST_PROBE_CHARACTERS]
    said = server.ask("encode", [["a", True], ["a", False], [probe, False], *([text, False] for text in texts)])
    started, bare, probed, *encoded = said["found"]
    if said["context"] < 128:
        raise refusal("quality-unknown", f"A context of {said['context']} tokens is too short", "Serve 128 or more.")
    start = started[: started.index(bare[0])] if bare and bare[0] in started else []
    cases = list(casing.of(start, [each for each in encoded if each], said["context"], wanted.positions))
    for batch in _batches(server, "recording", cases):
        for case, found in zip(batch, server.ask("record", batch)["found"], strict=True):
            case |= found
    if not (noise := scoring.score(cases, _followed(server, "following itself", cases)))["positions"]:
        raise refusal("quality-unknown", "The server gave no log probabilities", "Use vLLM or llama.cpp.")
    about = {"tokenizer": {"text": probe, "tokens": probed}, "cases": cases, "precision": said.get("precision")}
    return {**noise, **scoring.judged(noise, noise["kl"]), "noise": noise["kl"], **_setting(said, began), **about}


def compare(server: Server, path: Path) -> Json:
    began, reference = time.monotonic(), records.read(path)
    probe = reference["tokenizer"]
    said = server.ask("encode", [[probe["text"], False]])
    if said["found"][0] != probe["tokens"] and not _reads_alike(server, probe):
        message = f"The server's tokenizer is not that of {reference['name']}, so their tokens cannot be compared"
        raise refusal("tokenizer-differs", message, "Compare only checkpoints of one model, or of one family.")
    cases = [each for each in reference["cases"] if len(each["prompt"]) + len(each["output"]) < said["context"]]
    if not (scored := scoring.score(cases, _followed(server, "following the recording", cases)))["positions"]:
        message = f"Nothing could be compared within the server's context of {said['context']} tokens"
        raise refusal("quality-unknown", message, "Serve a longer one.")
    against = {"against": str(path), "noise": reference["noise"], "left_out": len(reference["cases"]) - len(cases)}
    against["same_precision"] = alike = bool(said.get("precision")) and said["precision"] == reference.get("precision")
    return {**scored, **scoring.judged(scored, reference["noise"], alike), **against, **_setting(said, began)}


def _reads_alike(server: Server, probe: Json) -> bool:
    """Engines may cut a text otherwise. Since they are sent tokens, it is enough that each token means the same."""
    try:
        return "".join(server.ask("decode", probe["tokens"])["found"].split()) == "".join(probe["text"].split())
    except Refusal:  # A token is beyond its vocabulary.
        return False


def _setting(said: Json, began: float) -> Json:
    return {"launch": (said.get("launch") or {}).get("launch"), "seconds": round(time.monotonic() - began)}


def _followed(server: Server, doing: str, cases: Sequence[Json]) -> list[Any]:
    found = []
    for batch in _batches(server, doing, cases):
        streams = casing.STREAMS if batch[0]["kind"] == "concurrent" else 1
        found += server.ask("follow", [{key: e[key] for key in ("prompt", "output")} for e in batch], streams)["found"]
    return found


def _batches(server: Server, doing: str, cases: Sequence[Json]) -> Iterator[list[Json]]:
    """Each is of one kind."""
    done = 0
    for _, group in groupby(cases, lambda each: each["kind"]):
        own = list(group)
        for first in range(0, len(own), CASES_AT_ONCE):
            server.show(f"{doing}, request {done + 1} of {len(cases)}")
            done += len(batch := own[first : first + CASES_AT_ONCE])
            yield batch
