"""A trial's runs, sized and judged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from sublet.engines import serve_flags
from sublet.plan import choice, learning, past, shapes, sizing, verdict
from sublet.plan import model as models
from sublet.plan.gguf import sizing as gguf_sizing
from sublet.plan.machines import Machine
from sublet.plan.settings import Settings
from sublet.plan.sizing import Sizing
from sublet.trial import Trial
from sublet_node.findings import Finding, refusal
from sublet_node.records import Json


@dataclass(frozen=True)
class Run:
    name: str
    asked: Mapping[str, Any]  # the serve flags
    settings: Settings
    sized: Sizing | None  # None for a shape that cannot work
    findings: list[Finding]
    warnings: list[str] = field(default_factory=list)
    rough: list[str] = field(default_factory=list)
    foregone: list[Finding] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # why it may not fit; each is among the warnings too

    @property
    def verdict(self) -> str:
        return verdict.DOES_NOT_FIT if self.findings else verdict.MAY_NOT_FIT if self.doubts else verdict.FITS

    @property
    def fits(self) -> bool:
        """By the best estimate."""
        return bool(self.sized and self.sized.fits and not (self.findings or self.sized.lacks_blocks()))

    @property
    def flags(self) -> dict[str, Any]:
        """As vLLM is to get them, with a number for auto."""
        decided = self.sized and serve_flags.wants_auto_offload(self.asked) and self.sized.settings
        return {**self.asked, **({serve_flags.OFFLOAD_FLAG: decided.offload_gb} if decided else {})}

    @property
    def layer_split(self) -> tuple[int, ...] | None:
        return self.sized.settings.layer_split if self.sized else None

    @property
    def decision(self) -> str:
        split = f", with stages of {', '.join(map(str, self.layer_split))} layers" if self.layer_split else ""
        return f"The {self.name} offloads {self.flags.get(serve_flags.OFFLOAD_FLAG) or 0} GiB from each GPU{split}."


class Decision(NamedTuple):
    """What a run's flag that is auto comes to."""

    value: float | None
    layer_split: tuple[int, ...] | None
    findings: list[Finding]
    said: str


@dataclass(frozen=True)
class Planner:
    trial: Trial
    summary: Mapping[str, Any]  # from sublet_node.weights.tensors
    machines: Sequence[Machine]
    starts: Sequence[past.Start] = ()  # earlier ones, from which it learns

    def _settings(self, flags: serve_flags.Flags, split: Sequence[int] | None = None) -> Settings:
        settings = Settings.of(flags, split, self.trial.runtime.release)
        return replace(settings, lesson=learning.lesson(self.starts, settings, self.summary, self.machines))

    @cached_property
    def of_gguf(self) -> Json:
        """The whole plan, for an engine that reads GGUF. All else here is for vLLM."""
        return gguf_sizing.plan(self.trial, self.summary, self.machines)

    def decide(self, smoke: bool) -> Decision:
        if self.trial.runtime.engine.reads_gguf:
            layers = self.of_gguf["smoke" if smoke and self.trial.smoke else "serve"]["n_cpu_moe"]
            said = f"The experts of {layers} layers stay in RAM."
            return Decision(layers, None, list(map(Finding.from_json, self.of_gguf["findings"])), said)
        run = self.run(smoke)
        return Decision(
            run.sized.settings.offload_gb if run.sized else None, run.layer_split, run.findings, run.decision
        )

    def runs(self) -> list[Run]:
        """The full run, then the smoke run if there is one."""
        return [self.run(smoke) for smoke in ([False, True] if self.trial.smoke else [False])]

    def run(self, smoke: bool = False, **changed_flags: Any) -> Run:
        require_planned(self.trial)
        if "gguf" in self.summary:
            raise refusal("bad-trial", f"{self.trial.model.source} is GGUF", "Set engine: llama-cpp.")
        name = "smoke run" if smoke else "trial"
        flags = {**self.trial.flags(smoke), **changed_flags}
        settings = self._settings(flags, self.trial.split(smoke))
        model = models.load(self.summary, settings)
        gpus = sum(len(machine.gpus) for machine in self.machines)
        if obstacles := list(shapes.obstacles(model.config, settings, gpus)):
            message = f"The {name} cannot run with TP={settings.tp}, PP={settings.pp}: {'; '.join(obstacles)}"
            return Run(name, flags, settings, None, [Finding("bad-shape", message, self._advice(smoke))])
        sized = sizing.size(model, settings, self.machines, self.trial.object_store)
        advice = "" if sized.fits else self._advice(smoke)
        doubts = list(verdict.doubts(sized, name))
        return Run(
            name,
            flags,
            settings,
            sized,
            findings=list(verdict.findings(sized, name, advice)),
            warnings=[*doubts, *verdict.warnings(sized)],
            rough=list(verdict.rough(sized, self.trial, self.machines)),
            foregone=list(verdict.foregone(sized, self.trial)),
            doubts=doubts,
        )

    @cached_property
    def shapes(self) -> dict[tuple[int, int], Sizing | str]:
        settings = self._settings(self.trial.flags())
        return choice.every_shape(self.summary, settings, self.machines, self.trial.object_store)

    @cached_property
    def recommended(self) -> Sizing | None:
        return choice.best(self.shapes)

    @cached_property
    def recommended_smoke(self) -> Sizing | None:
        """On the head alone, which proves the model and the offload apart from the fabric."""
        head = [machine for machine in self.machines if machine.is_head]
        settings = self._settings(self.trial.flags(smoke=True))
        found = choice.every_shape(self.summary, settings, head, self.trial.object_store)
        # With the full run's TP, its kernels have the same shapes.
        alike = {
            shape: each
            for shape, each in found.items()
            if self.recommended and shape[0] == self.recommended.settings.tp
        }
        return choice.best(alike) or choice.best(found)

    def _advice(self, smoke: bool) -> str:
        if not (sized := self.recommended_smoke if smoke else self.recommended):
            if smoke and self.recommended:
                return "Remove the smoke run: the head cannot hold this model alone."
            return "No TP and PP fit these GPUs. Lend more GPUs or RAM, lower max-model-len, or use a smaller model."
        listed = ", ".join(f"{name}: {value}".replace("'", "") for name, value in flags_of(sized).items())
        split = f", and beside it layer_split: {list(split)}" if (split := sized.settings.layer_split) else ""
        return f"Under {'smoke.' * smoke}serve, set {listed}{split}."


def require_planned(trial: Trial) -> None:
    if not (trial.runtime.engine.is_planned or trial.runtime.engine.reads_gguf):
        message = f"The plan knows how vLLM and llama.cpp place a model, and this trial's engine is {trial.engine}"
        raise refusal("bad-argument", message, "Size it by hand, as in runbooks/fallback.md.")


def flags_of(sized: Sizing) -> dict[str, Any]:
    """The serve flags that the plan decides."""
    settings = sized.settings
    flags = dict(zip(serve_flags.GPU_COUNT_FLAGS, (settings.tp, settings.pp), strict=False))
    names = {"cpu-offload-params": list(settings.offload_names)} if settings.offload_gb else {}
    return {**flags, serve_flags.OFFLOAD_FLAG: settings.offload_gb, **names}
