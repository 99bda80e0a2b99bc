"""Runs a recording or a comparison on the loan's server, and puts the result into words."""

from collections.abc import Callable
from pathlib import Path

from sublet.playing import results
from sublet.playing.session import Session
from sublet.quality import records, scoring
from sublet.quality.cases import KINDS
from sublet.quality.settings import Settings
from sublet_node.findings import Finding
from sublet_node.records import Json

_MEANINGS = {
    scoring.SAME: "It is the same as the reference, to within the noise",
    scoring.CLOSE: "It is close to the reference",
    scoring.DIFFERENT: "It is different from the reference",
}


def run(session: Session, wanted: Settings | Path, label: str = "", cancelled: Callable[[], bool] = bool) -> Json:
    """Records with those settings, or compares with the recording at that path."""
    asked: Json = {"against": str(wanted)} if isinstance(wanted, Path) else {"quality": wanted.model_dump(mode="json")}
    [file] = results.qualities(session.play("quality", cancelled=cancelled, label=label, **asked).checked()).values()
    return records.summary(Path(file))


def table(found: Json) -> list[list[str]]:
    rows = [["Positions", "Count", "KL divergence", "95% interval", "Top-1"]]
    for title, each in [*((KINDS[kind], each) for kind, each in found["kinds"].items()), ("All", found)]:
        interval = " to ".join(f"{kl:.4f}" for kl in each["kl_range"])
        rows.append([title, str(each["positions"]), f"{each['kl']:.4f}", interval, f"{each['top1']:.1%}"])
    return rows


def sentences(found: Json) -> list[str]:
    if "against" not in found:
        doubt = " That is too much for a reference." * (found["verdict"] != scoring.SAME)
        return [f"Against itself, the server differs by {found['noise']:.4f}. That is its noise.{doubt}"]
    said = [f"{_MEANINGS[found['verdict']]}: {found['kl']:.4f}, where the reference's noise is {found['noise']:.4f}."]
    if found["verdict"] != scoring.SAME and found.get("same_precision"):
        said.append("Both have the same weights, engine and number formats, so quantization does not explain it.")
    worst = max(found["kinds"], key=lambda kind: found["kinds"][kind]["kl"])
    if found["verdict"] != scoring.SAME and found["kinds"][worst]["kl"] > 2 * found["kl"]:
        said.append(f"It differs most {KINDS[worst].lower()}.")
    if found["sure"]:
        said.append("The whole of the interval has that verdict.")
    else:
        said.append("The interval reaches into another verdict. To be sure, record with more positions.")
    if found["left_out"]:
        said.append(f"{found['left_out']} of the requests were left out, being longer than this server's context.")
    return said


def findings(found: Json) -> list[Finding]:
    if found["verdict"] != scoring.DIFFERENT:
        return []
    of_whom = "the reference's" if "against" in found else "its own"
    message = (
        f"The server's probabilities are not {of_whom}: KL divergence {found['kl']:.3f}, top-1 {found['top1']:.0%}"
    )
    return [Finding("quality-differs", message, "Use more bits, or undo the last change to the trial.")]
