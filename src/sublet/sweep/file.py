"""The sweep file: variants of a trial, and the load under which all of them are measured."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from sublet.measure import protocol
from sublet.quality.settings import Settings
from sublet.trial import Trial, loading
from sublet.trial.flags import Flags
from sublet.trial.values import Duration, Location, Section, Split, Text, beside_trial
from sublet_node.findings import Finding, Refusal

BASELINE = "baseline"
_PAGE = "docs/reference/settings.md"


class Variant(Section):
    """Another whole trial, or what a restart of the server can change, or both."""

    trial: Text | None = Field(
        default=None,
        description="Another trial, by name or path, with its own model and engine. The other keys change that one.",
    )
    serve: Flags = Field(
        default={}, description="Flags laid over the trial's. `null` removes one, and `cpu-offload-gb` may be `auto`."
    )
    layer_split: Split | None = Field(
        default=None, description="By default the trial's, unless the number of stages changes."
    )
    moe_configs: Location | None = Field(default=None, description="By default the trial's.")

    @field_validator("trial")
    @classmethod
    def _found(cls, name: str | None, info: ValidationInfo) -> str | None:
        try:
            beside = name and beside_trial(Path(name), info)
            return name and str(beside if beside and beside.is_file() else loading.find(name))
        except Refusal as error:
            raise ValueError(f"{error.findings[0].message}. {error.findings[0].fix.rstrip('.')}") from error

    def applied_to(self, trial: Trial) -> dict[str, Any]:
        """The keys of a trial file. It has no smoke run, which was sized for other flags."""
        keys = trial.model_dump(mode="json", exclude_unset=True, exclude={"smoke"})
        merged = (trial.serve | self.serve).items()
        keys["serve"] = {name: value for name, value in merged if value is not None or name not in self.serve}
        if len(trial.layer_split or []) != keys["serve"].get("pipeline-parallel-size", 1):
            keys.pop("layer_split", None)
        return keys | self.model_dump(mode="json", exclude_unset=True, exclude={"serve", "trial"})


class Bench(protocol.Protocol):
    passes: Annotated[protocol.Count, Field(ge=2, le=1000)] = Field(
        default=3, description="How often the streams are sent. One pass would have no spread."
    )


class Quality(Settings):
    accept: Literal["same", "close", "different"] = Field(
        default="close", description="The worst verdict with which a variant is still ranked."
    )


class Sweep(Section):
    format: Literal[1] = Field(default=1, description="The version of this format.")
    bench: Bench = Field(default=Bench(), description="The load, the same for every variant.")
    rank_by: Literal["total", "stream", "first_token"] = Field(
        default="total",
        description="Total tokens/s under load, the rate of each stream, or the wait for a first token.",
    )
    quality: Quality | None = Field(
        default=Quality(), description="How each variant is compared with the baseline. With `false`, none is."
    )
    margin: Duration = Field(default="10m", description="How much of the lease to leave unused.")
    variants: Annotated[dict[str, Variant], Field(min_length=1)] = Field(
        description="By name, in the order in which they are tried. Each changes the trial, not the variant before it."
    )

    @field_validator("quality", mode="before")
    @classmethod
    def _switched(cls, given: Any) -> Any:
        return {} if given is True else None if given is False else given

    @field_validator("variants", mode="before")
    @classmethod
    def _named(cls, variants: Any) -> Any:
        if not isinstance(variants, dict):
            raise ValueError("give each a name, as in offload-48: {serve: {cpu-offload-gb: 48}}")
        for name, changes in variants.items():
            if not re.fullmatch(r"\w[\w.=+-]{0,59}", str(name)):
                raise ValueError(f"{name!r} names a folder, so use up to 60 letters, digits and any of ._=+-")
            if isinstance(changes, dict) and changes.get("trial", name) in (None, ""):
                raise ValueError(f"the trial of {name} is empty: give it a name or a path, or remove the key")
            if name == BASELINE or not changes:
                raise ValueError(f"leave {name} out: the unchanged trial is always measured, as {BASELINE}")
        return {str(name): changes for name, changes in variants.items()}


def find(name_or_path: str) -> Path:
    missing = Finding("bad-argument", "There is no sweep", "Pass --sweep with a path")
    return loading.find_in("trials/sweeps", name_or_path, missing)


def unusable(path: Path, *problems: str) -> Refusal:
    return loading.unusable(path, _PAGE, *problems)


def load(path: Path) -> Sweep:
    sweep = loading.load_as(Sweep, path, _PAGE, "the key variants")
    if sweep.quality:
        sweep.quality.texts()  # Unreadable prompts are refused now, and not after the first start.
    return sweep
