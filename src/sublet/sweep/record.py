"""What a sweep is to try, and what has come of it. It is saved after each variant, so that the sweep can resume."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import yaml
from pydantic import ValidationError

from sublet.engines.vllm import tuning
from sublet.launch import companions
from sublet.launch.fleet import Fleet
from sublet.measure import bench, protocol, runs
from sublet.plan.planner import Planner
from sublet.sweep import file, ranking
from sublet.sweep.file import BASELINE, Variant
from sublet.trial import Trial
from sublet_node import files
from sublet_node.findings import Refusal, refusal, standing
from sublet_node.records import Json

FORMAT = 1
_UNTRIED: Json = {"outcome": "untried", "reason": "", "notes": [], "passes": [], "benches": [], "seconds": None}
_KEPT = (*_UNTRIED, "served", "quality")


class Record:
    def __init__(
        self,
        path: Path,
        trial_name: str,
        planner: Planner,
        fleet: Fleet,
        trial_path: str = "",
        planner_of: Callable[[str], Planner] | None = None,
    ) -> None:
        """`planner_of` is for the variants that are other trials, by their paths."""
        self.sweep, self.trial_name = file.load(path), trial_name
        self.folder, self.share_flag = Path(), planner.trial.runtime.engine.share_flag
        self.trials: dict[str, Json] = {}
        self.variants: list[Json] = []
        for name, variant in {BASELINE: Variant(), **self.sweep.variants}.items():
            try:
                own = planner_of(variant.trial) if variant.trial and planner_of else planner
                self.trials[name] = variant.applied_to(own.trial)
                self.variants.append(self._planned(name, variant, own, fleet))
            except ValidationError as error:
                raise file.unusable(path, *(f": {name}: {each}" for each in protocol.problems(error))) from error
            except Refusal as error:
                raise file.unusable(path, *(f": {name}: {each.message}" for each in error.findings)) from error
        self.state: Json = {
            "format": FORMAT,
            "sweep": path.stem,
            "trial": trial_name,
            "trial_file": trial_path,
            "bench": self.sweep.bench.model_dump(),
            "rank_by": self.sweep.rank_by,
            "accept": self.sweep.quality and self.sweep.quality.accept,
            "variants": self.variants,
        }

    def _planned(self, name: str, variant: Variant, planner: Planner, fleet: Fleet) -> Json:
        trial = Trial.model_validate(self.trials[name])
        load = self.sweep.bench
        reasons = list(self._obstacles(replace(planner, trial=trial), fleet))
        tuned = [each.read_text() for each in tuning.moe_configs(trial)]
        decisive = trial.model_dump(mode="json", include={"model", "patches", "serve", "layer_split", "known_answer"})
        decisive |= {"env": trial.env} if trial.env else {}
        tuned += map(files.fingerprint, trial.own_diffs())
        tuned += (files.sha256(each.read_bytes()) for each in companions.of_run(trial).files.values())
        changes = variant.model_dump(mode="json", exclude_unset=True)
        return {
            "name": name,
            "changes": changes.pop("serve", {}) | changes,
            "fingerprint": files.fingerprint([decisive, trial.runtime.wanted(), tuned, load.model_dump()]),
            **_UNTRIED,
            # The baseline has been served, whatever the plan says of it.
            **({"outcome": "skipped", "reason": reasons[0]} if reasons and name != BASELINE else {}),
        }

    def _obstacles(self, planner: Planner, fleet: Fleet) -> Iterator[str]:
        """With an engine that has no plan, each variant is simply tried."""
        waivers = {node.name: [*planner.trial.waive, *node.host["waive"]] for node in fleet}
        heads = waivers[fleet.head.name] if fleet.head else planner.trial.waive
        if planner.trial.runtime.engine.reads_gguf:
            yield from (each.message for each in standing(planner.decide(False).findings, heads, waivers))
        if not planner.trial.runtime.engine.is_planned:
            return
        run = planner.run()
        yield from (each.message for each in standing([*run.findings, *run.foregone], heads, waivers))
        load, context = self.sweep.bench, run.settings.context
        if context and load.prompt_tokens + load.output_tokens > context:
            yield f"A context of {context} is too short for the benchmark's requests"

    def take_up(self, run: Path, earlier: Path | None, retry: bool) -> None:
        """Keeps each result whose settings and load are still the same."""
        self.folder = self._folder_in(run)
        sources = [self.folder / "sweep.json"]
        if earlier:
            places = (self._folder_in(earlier), earlier / "sweeps" / self.state["sweep"])
            if not (found_there := [each / "sweep.json" for each in places if (each / "sweep.json").exists()]):
                message = f"{earlier} has no sweep {self.state['sweep']}"
                raise refusal("bad-argument", message, "Correct --resume or --sweep.")
            sources.insert(0, found_there[0])
        final = ("measured",) if retry else ("measured", "failed")
        for source in sources:
            with runs.reading(source):
                done = (each for each in runs.read_json(source).get("variants", []) if each["outcome"] in final)
                by_settings = {(each["name"], each["fingerprint"]): each for each in done}
            for variant in self.variants:
                found = by_settings.get((variant["name"], variant["fingerprint"]), {})
                variant.update({key: found[key] for key in _KEPT if key in found})
        self._forget_other_references()
        self.save()

    def _forget_other_references(self) -> None:
        """A variant's quality holds only against the recording that the baseline still has."""
        baseline, *others = self.variants
        if (recording := baseline.get("quality", {}).get("file")) and not Path(recording).is_file():
            baseline.pop("quality", None)
        for variant in others:
            if variant.get("quality", {}).get("against", self.reference()) != self.reference():
                variant.update(_UNTRIED)
                del variant["quality"]

    def reference(self) -> str | None:
        """The baseline's recording."""
        file: str | None = self.variants[0].get("quality", {}).get("file")
        return file

    def other_trial(self, variant: Json) -> bool:
        return bool(variant["changes"].get("trial"))

    def _name_of(self, name: str) -> str:
        """Like the trial that it changes, since the serve step alone admits no other."""
        other = name != BASELINE and self.sweep.variants[name].trial
        return Path(other).stem if other else self.trial_name

    def _folder_in(self, run: Path) -> Path:
        """One sweep file may be run over several trials of a loan, and each keeps its results."""
        plain: Path = run / "sweeps" / self.state["sweep"]
        ours, there = {key: self.state[key] for key in ("trial", "trial_file")}, runs.read_json(plain / "sweep.json")
        if all(there.get(key, value) == value for key, value in ours.items()):
            return plain
        return plain.with_name(f"{plain.name}-{self.trial_name}-{files.fingerprint(ours)[:6]}")

    def add(self, variant: Json, found: runs.Measurement) -> None:
        """The baseline is measured more than once, and keeps all its passes."""
        variant["benches"] = [*variant["benches"], found.bench["bench"]]
        passes = found.phases.get("load", {}).get("passes", [])
        if problems := bench.findings(found):
            raise Refusal(*problems)
        if not all(each["total"] for each in passes):
            raise refusal("bench-failed", "The server did not report its token counts", "Use the engine's own server.")
        variant.update(
            outcome="measured",
            reason="",
            notes=bench.cautions(found, of_cold=False),
            passes=variant["passes"] + [{key: each[key] for key in ranking.MEASURES} for each in passes],
            served={key: found.trial[key] for key in ("serve", "layer_split")},
        )

    def trial_file(self, name: str) -> Path:
        text = yaml.safe_dump(self.trials[name], sort_keys=False)
        return self._write(f"variants/{name}/{self._name_of(name)}.yml", text)

    def save(self) -> None:
        ranking.rank(self.state)
        self.state["winner_file"] = None
        if name := self.state["winner"]:
            served = next(each["served"] for each in self.variants if each["name"] == name)
            # With what `auto` came to, since that is what was measured.
            keys = {key: value for key, value in (self.trials[name] | served).items() if value is not None}
            header = f"# The winner of sweep {self.folder.name}: {name}. It has no smoke run.\n"
            written = self._write(f"winner/{self._name_of(name)}.yml", header + yaml.safe_dump(keys, sort_keys=False))
            self.state["winner_file"] = str(written)
        self._write("sweep.json", json.dumps(self.state, indent=2))

    def _write(self, name: str, text: str) -> Path:
        path = self.folder / name
        try:
            self.folder.parents[1].mkdir(mode=0o700, parents=True, exist_ok=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            (draft := path.with_suffix(".part")).write_text(text)
            return draft.replace(path)
        except OSError as error:
            raise refusal("disk-space", f"The sweep cannot be saved: {error}", "Make room there.") from error
