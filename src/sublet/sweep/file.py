"""The sweep file: variants of a trial, and the load under which all of them are measured."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, field_validator

from sublet import paths, yaml_file
from sublet.measure import protocol
from sublet.trial import Duration, Flags, Location, Section, Split, Trial
from sublet_node.findings import Finding, Refusal, refusal

BASELINE = "baseline"


class Variant(Section):
    """Only what a restart of the server can change."""

    serve: Flags = {}
    layer_split: Split | None = None
    moe_configs: Location | None = None

    def applied_to(self, trial: Trial) -> dict[str, Any]:
        """The keys of a trial file. It has no smoke run, which was sized for other flags."""
        keys = trial.model_dump(mode="json", exclude_unset=True, exclude={"smoke"})
        merged = (trial.serve | self.serve).items()
        keys["serve"] = {name: value for name, value in merged if value is not None or name not in self.serve}
        if len(trial.layer_split or []) != keys["serve"].get("pipeline-parallel-size", 1):
            keys.pop("layer_split", None)
        return keys | self.model_dump(mode="json", exclude_unset=True, exclude={"serve"})


class Bench(protocol.Protocol):
    passes: Annotated[protocol.Count, Field(ge=2, le=1000)] = 3  # One pass has no spread.


class Sweep(Section):
    format: Literal[1] = 1
    bench: Bench = Bench()
    rank_by: Literal["total", "stream", "first_token"] = "total"
    margin: Duration = "10m"
    variants: Annotated[dict[str, Variant], Field(min_length=1)]

    @field_validator("variants", mode="before")
    @classmethod
    def _named(cls, variants: Any) -> Any:
        if not isinstance(variants, dict):
            raise ValueError("give each a name, as in offload-48: {serve: {cpu-offload-gb: 48}}")
        for name, changes in variants.items():
            if not re.fullmatch(r"\w[\w.=+-]{0,59}", str(name)):
                raise ValueError(f"{name!r} names a folder, so use up to 60 letters, digits and any of ._=+-")
            if name == BASELINE or not changes:
                raise ValueError(f"leave {name} out: the unchanged trial is always measured, as {BASELINE}")
        return {str(name): changes for name, changes in variants.items()}


def find(name_or_path: str) -> Path:
    folders = [root / "trials" / "sweeps" for root in (paths.site(), paths.home())]
    named = (folder / f"{name_or_path}{suffix}" for folder in folders for suffix in (".yml", ".yaml", ""))
    if found := next(filter(os.path.isfile, (Path(os.path.expanduser(name_or_path)), *named)), None):
        return found.resolve()
    known = ", ".join(sorted({file.stem for folder in folders for file in folder.glob("*.y*ml")}))
    raise refusal(
        "bad-argument", f"There is no sweep {name_or_path!r}", f"Pass --sweep with a path, or one of: {known}."
    )


def unusable(path: Path, *problems: str) -> Refusal:
    fix = f"Correct {path}; docs/sweeps.md lists the keys."
    return Refusal(*(Finding("bad-trial", f"{path.name}{problem}", fix) for problem in problems))


def load(path: Path) -> Sweep:
    try:
        if not isinstance(data := yaml_file.build(yaml_file.parse(path)), dict):
            raise unusable(path, " must hold the key variants")
        return Sweep.model_validate(data, context={"folder": path.parent})
    except yaml_file.Unusable as error:
        raise unusable(path, str(error)) from error
    except ValidationError as error:
        raise unusable(path, *(f": {each}" for each in protocol.problems(error))) from error
