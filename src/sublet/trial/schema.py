"""What a trial file holds: one model, one runtime and one set of serve flags."""

import difflib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    ByteSize,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from sublet import engines
from sublet.engines import serve_flags
from sublet.trial import diffs
from sublet.trial.flags import Flags, is_loopback
from sublet.trial.model import Model
from sublet.trial.runtime import Runtime
from sublet.trial.values import Duration, Lease, Location, Section, Split, Text, beside_trial
from sublet.trial.variables import Variables
from sublet_node.findings import WAIVABLE

_PATCHES = [name for each in engines.known().values() for name in each.patches]


def _one_of(name: str, known: list[str]) -> str:
    if name not in known:
        close = difflib.get_close_matches(name, known, n=1)
        raise ValueError(
            f"{name!r} is not one of {', '.join(known)}" + (f"; did you mean {close[0]}?" if close else "")
        )
    return name


class KnownAnswer(Section):
    prompt: Text = Field(default="The capital of France is", description="The text that the server is to complete.")
    expect: Text = Field(default="Paris", description="What the first 16 tokens of its completion must hold.")


class Smoke(Section):
    serve: Flags = Field(default={}, description="Flags laid over the trial's own; `null` removes one.")
    layer_split: Split | None = Field(
        default=None, description="By default the trial's, if the smoke run has as many stages."
    )


class Trial(Section):
    format: Literal[1] = Field(default=1, description="The version of this format.")
    engine: str = Field(
        default=engines.DEFAULT,
        description="The program that serves the model.",
        json_schema_extra={"enum": [*engines.known()]},
    )
    model: Model = Field(description="The checkpoint to serve.")
    patches: list[str] = Field(
        default=[],
        description="Paths of unified diffs; `offload-hybrid-kv`, which lets vLLM 0.17.0 to 0.19.1 offload a model "
        "with a hybrid KV cache; or `ray-worker-ranks`, which vLLM before 0.21 needs on Ray with three GPU nodes.",
    )
    env: Variables = Field(
        default={}, description="Environment variables for the engine, over each node's `sublet_env`."
    )
    serve: Flags = Field(default={}, description="The engine's own flags, without their dashes.")
    layer_split: Split | None = Field(
        default=None,
        description="The layers of each pipeline stage, such as `[21, 21, 18]`; by default vLLM's even split.",
    )
    moe_configs: Location | None = Field(
        default=None, description="A tuned MoE configuration to ship to the GPU nodes, or a folder of them."
    )
    smoke: Smoke | None = Field(
        default=None, description="A short run that comes before the full one; by default there is none."
    )
    # After engine, serve and smoke, which its validator reads.
    runtime: Runtime = Field(description="The releases and packages that the nodes run.")
    known_answer: KnownAnswer = Field(
        default=KnownAnswer(), description="The question that shows the server to be ready."
    )
    object_store: Annotated[ByteSize, Field(ge=80 << 20)] = Field(
        default=ByteSize(4 << 30),
        description="The room in `/dev/shm` for Ray's object store, which holds no weights, or for other queues.",
    )
    api_key_file: Location | None = Field(
        default=None, description="A file on the controller that holds the server's API key."
    )
    start_timeout: Duration = Field(default="60m", description="How long the server may take to load and answer.")
    lease: Lease = Field(
        default="24h", description="When the nodes give themselves back: a duration, a clock time in quotes, or `none`."
    )
    idle: Duration | None = Field(
        default=None, description="Give the nodes back once nobody has used the server for this long, such as `30m`."
    )
    waive: list[str] = Field(default=[], description="Ids of findings that should not stop this trial.")

    @field_validator("engine")
    @classmethod
    def _known_engine(cls, name: str) -> str:
        return _one_of(name, list(engines.known()))

    @field_validator("runtime")
    @classmethod
    def _for_the_engine(cls, runtime: Runtime, info: ValidationInfo) -> Runtime:
        if runtime.image:
            able = [name for name, each in engines.known().items() if name == engines.DEFAULT or each.describe_image]
            if (name := info.data.get("engine", engines.DEFAULT)) not in able:
                raise ValueError(f"an image can run {' or '.join(sorted(able, reverse=True))}, but not {name}")
            return runtime.running(name)
        if chosen := engines.known().get(info.data.get("engine", "")):
            needed = ["python", *["ray"] * (chosen.uses_ray and bool(runtime.ray)), chosen.release_key]
            if (given := list(runtime.releases())) != needed:
                raise ValueError(f"engine {chosen.name} takes the releases {', '.join(needed)}, not {', '.join(given)}")
        runs = (info.data.get("serve", {}), (info.data.get("smoke") or Smoke()).serve)
        named = {str(flags.get("load-format")).lower() for flags in runs} - set(runtime.loaders())
        loaders = [name for name in serve_flags.DIRECT_LOADERS if name in named]
        return runtime.model_copy(update={"packages": [*runtime.packages, *loaders]})

    @field_validator("patches")
    @classmethod
    def _known_or_readable(cls, patches: list[str], info: ValidationInfo) -> list[str]:
        def checked(patch: str) -> str:
            if "://" in patch:
                raise ValueError("a diff at a URL may change; download it, and give its path")
            if not diffs.is_diff(patch):
                return _one_of(patch, _PATCHES)
            diffs.read(path := beside_trial(Path(patch), info))
            return str(path)

        return list(dict.fromkeys(map(checked, patches)))

    @field_validator("waive")
    @classmethod
    def _waivable(cls, names: list[str]) -> list[str]:
        return list(dict.fromkeys(_one_of(name, list(WAIVABLE)) for name in names))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for flags in (self.serve, self.smoke.serve if self.smoke else {}):
            for name, ours in (("model", self.model.source), ("revision", self.model.revision)):
                if flags.get(name, ours) != ours:
                    raise ValueError(f"serve.{name} is {flags[name]!r} but model gives {ours!r}; remove it")
            if not is_loopback(str(flags.get("host", "localhost"))) and not self.api_key_file:
                raise ValueError("serve.host is beyond loopback, so api_key_file is required")
        if said := "; ".join(dict.fromkeys(self._engine_problems())):
            raise ValueError(f"with engine {self.engine}, {said}")
        for smoke in (False, True):
            stages = self.flags(smoke).get("pipeline-parallel-size", 1)
            if (split := self.split(smoke)) and len(split) != stages:
                raise ValueError(f"{'smoke.' * smoke}layer_split needs a number of layers for each of {stages} stages")
        return self

    def _engine_problems(self) -> Iterator[str]:
        chosen = self.runtime.engine
        for key in (key for each in engines.known().values() for key in each.own_keys if key not in chosen.own_keys):
            if getattr(self, key) or getattr(self.smoke, key, None):
                yield f"{key} has no meaning"
        if self.model.choice and not chosen.reads_gguf:
            yield "model.source cannot be GGUF; set engine: llama-cpp"
        for flags in (self.flags(), self.flags(smoke=True)):
            if (flag := serve_flags.auto_flag(flags)) and flag != chosen.auto_flag:
                yield f"{flag} cannot be auto, since trial.plan cannot size it"
            if self.idle and not chosen.counts_requests(flags):
                yield "idle needs the server's metrics, which these flags switch off"
            yield from chosen.conflicts(flags, self.runtime.releases())
            yield from chosen.problems(flags, bool(self.api_key_file))

    def our_patches(self) -> list[str]:
        return [each for each in self.patches if not diffs.is_diff(each)]

    def own_diffs(self) -> list[diffs.Diff]:
        return [diffs.read(Path(each)) for each in self.patches if diffs.is_diff(each)]

    def as_run(self, smoke: bool = False, offload_gb: float | None = None, split: Sequence[int] | None = None) -> Self:
        """One of its two runs, as a trial of its own. Its flag that is auto becomes `offload_gb`."""
        flags = self.flags(smoke)
        if flag := serve_flags.auto_flag(flags):
            flags[flag] = offload_gb or 0
        return self.model_copy(update={"serve": flags, "layer_split": split or self.split(smoke), "smoke": None})

    def split(self, smoke: bool = False) -> list[int] | None:
        """The smoke run takes the full run's only if it has as many stages."""
        if not (smoke and self.smoke):
            return self.layer_split
        alike = len(self.layer_split or []) == self.flags(smoke).get("pipeline-parallel-size", 1)
        return self.smoke.layer_split or (self.layer_split if alike else None)

    def flags(self, smoke: bool = False) -> dict[str, Any]:
        """The trial's flags over our defaults; for the smoke run, its own over those."""
        defaults = self.runtime.engine.defaults(self.runtime.releases())
        flags = {"served-model-name": self.model.name, **defaults, **self.serve}
        if smoke and self.smoke:
            flags.update(self.smoke.serve)
        return {key: value for key, value in flags.items() if key not in ("model", "revision")}
