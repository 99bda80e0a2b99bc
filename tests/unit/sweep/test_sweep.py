"""Sweeps: the file, what the plan rules out, the ranking, resuming and the lease. tests/lab runs them on nodes."""

import json
import time
from dataclasses import replace
from pathlib import Path

import headers
import made_run
import pytest
import yaml
from cli import invoke_json, lab_trial
from stand_ins import refused
from unit.plan.test_plan_command import EXAMPLE, trial

from sublet import paths
from sublet import trial as trials
from sublet.launch.fleet import Fleet, Node
from sublet.measure import bench, runs
from sublet.plan import machines
from sublet.plan.planner import Planner
from sublet.playing import runner
from sublet.quality import checking, scoring
from sublet.report import writing
from sublet.runtime import lock
from sublet.sweep import file, ranking, sweeping
from sublet.sweep.record import Record
from sublet_node.findings import Finding, refusal

VARIANTS = {name: {"serve": {"max-num-seqs": number}} for name, number in (("one", 1), ("two", 2), ("eight", 8))}
HOST = {"is_head": True, "gpus": [0, 1, 2], "waive": [], "env": {}}


def test_the_reference_sweep_against_the_plan(tmp_path):
    shown = invoke_json(
        "trial.sweep", "--check", "--sweep", "qwen3.5-397b", *EXAMPLE, trial(tmp_path, headers.qwen_files())
    )
    baseline, first, *_ = shown["variants"]
    assert (baseline["name"], first["changes"]) == ("baseline", {"cpu-offload-gb": 48})
    skipped = {each["name"]: each["reason"] for each in shown["variants"] if each["outcome"] == "skipped"}
    assert list(skipped) == ["tp-3"]
    assert "32 attention heads cannot be divided among 3 GPUs" in skipped["tp-3"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "must hold the key variants"),
        ("variants: {a: {trial: }}", "the trial of a is empty"),
        ("variants: [a]", "give each a name"),
        ("variants: {a: {serve: {port: 1}}, a: {}}", "a is given twice"),
        ("variants: {../a: {serve: {port: 1}}}", "names a folder"),
        ("variants: {baseline: {serve: {port: 1}}}", "always measured"),
        ("variants: {a: {cpu-offload-gb: 48}}", "unknown key 'cpu-offload-gb'"),
        ("variants: {a: {serve: {port: 1}}}\nbench: {passes: 1}", "bench.passes"),
    ],
)
def test_a_bad_sweep_file(tmp_path, text, said):
    (tmp_path / "bad.yml").write_text(text)
    with refused("bad-trial", said):
        file.load(tmp_path / "bad.yml")


def test_a_variant_removes_flags_and_a_split_that_no_longer_fits():
    base = trials.load(trials.find("qwen3.5-397b")).model_copy(update={"layer_split": [21, 21, 18]})
    varied = trials.Trial.model_validate(file.Variant(serve={"pp": 2, "kv_cache_dtype": None}).applied_to(base))
    assert (varied.serve["pipeline-parallel-size"], varied.layer_split, varied.smoke) == (2, None, None)
    assert "kv-cache-dtype" not in varied.serve
    assert trials.Trial.model_validate(file.Variant().applied_to(base)) == base.model_copy(update={"smoke": None})


@pytest.mark.parametrize(
    ("passes", "ranks", "verdict"),
    [
        ({"baseline": [10, 10], "a": [12, 12], "b": [11, 11]}, [3, 1, 2], "The winner is a."),
        ({"baseline": [10, 10], "a": [12, 13], "b": [12, 12]}, [3, 1, 1], "The winner is a, in a tie with b."),
        ({"baseline": [10, 10], "a": [10.1, 10.1]}, [1, 1], "No variant beats the baseline"),
        ({"baseline": [9, 11], "a": [11.5, 11.5], "b": [5, 5]}, [1, 1, 3], "No variant beats the baseline"),
    ],
)
def test_a_difference_within_the_noise_is_a_tie(passes, ranks, verdict):
    for measure, scored in (("total", float), ("first_token", lambda value: 1 / value)):
        variants = [
            {"name": name, "outcome": "measured", "passes": [{measure: scored(each)} for each in values]}
            for name, values in passes.items()
        ]
        ranking.rank(state := {"rank_by": measure, "variants": variants})
        assert [each["rank"] for each in variants] == ranks
        assert ranking.verdict(state).startswith(verdict)


class Loan:
    """Stands in for the nodes and the clock. A start takes 600 s, and more sequences are faster."""

    def __init__(self, name, tmp_path, monkeypatch, lease=86400, trouble=()):
        self.name, self.lease, self.trouble, self.now, self.starts = name, lease, dict(trouble), 0, []
        self.file, self.folder = tmp_path / "mine.yml", made_run.write(paths.runs() / name, sent=[])
        self.sequences = 4
        monkeypatch.setattr(sweeping.time, "monotonic", lambda: self.now)
        self.played, self.verdicts = [], {}
        monkeypatch.setattr(bench, "run", self.bench)
        monkeypatch.setattr(checking, "run", self.quality)

    def quality(self, _, wanted, *__):
        """`verdicts` has one for a number of sequences, or the id of a refusal."""
        if (verdict := self.verdicts.get(self.sequences, "same")) not in scoring.VERDICTS:
            raise refusal(verdict, "It cannot be compared", "")
        (recording := self.folder / "recording.json").touch()
        whose = {"against": str(wanted)} if isinstance(wanted, Path) else {"file": str(recording)}
        kl = [0, 0.05, 0.7][scoring.VERDICTS.index(verdict)]
        return {"verdict": verdict, "sure": True, "kl": kl, "kl_range": [kl / 2, kl * 2], **whose}

    def play(self, *playbooks, trial=None, cancelled=None, **_):
        run = runner.Run()
        self.played += [(Path(trial).stem, "quiet" in playbooks)] if trial else []
        if playbooks == ("clocks",):
            loan = {"id": self.name, "deadline": 0, "ends": time.time() + 7200 + self.lease - self.now}
            run.results["a"] = {"sublet_facts": {"loan": loan}, "sublet_clock": {"clock": {"ahead": 7200}}}
        elif (wanted := trials.load(Path(trial)).serve["max-num-seqs"]) != self.sequences:
            self.starts.append(wanted)
            self.sequences, trouble = wanted, self.trouble.get(wanted)
            for _ in range(1000 if trouble == "hangs" else 10):
                self.now += 60
                if cancelled():
                    raise KeyboardInterrupt
            run.findings = [Finding(trouble, "It went wrong", "")] if trouble else []
        return run

    def bench(self, *_):
        served = made_run.TRIAL | {"serve": {"max-num-seqs": self.sequences}}
        launch = {"script": "", "trial": served, "seconds_since_start": 600}
        return runs.Measurement(runs.Run(self.folder), launch, made_run.bench(), made_run.requests(80 / self.sequences))

    def sweep(self, variants=VARIANTS, earlier=None, retry=False, trial="lab", **keys):
        self.file.write_text(yaml.safe_dump({"variants": variants, **keys}, sort_keys=False))
        fleet = Fleet({"a": Node("a", HOST | {"hardware": {"gpu_memory": "96GiB", "ram": "512GiB"}})})
        base = trials.load(trials.find("lab")).model_copy(update={"serve": {"max-num-seqs": 4}})
        planner = Planner(base, headers.summary(headers.files(*headers.dense())), machines.of_fleet(fleet, {}))
        own = str(lab_trial(self.file.parent, trial, serve=base.serve))
        record = Record(
            self.file, trial, planner, fleet, own, lambda path: replace(planner, trial=trials.load(Path(path)))
        )
        record.take_up(self.folder, earlier, retry)
        self.starts.clear()
        self.findings = sweeping.Sweeper(self, record, self.name, {}).sweep()
        self.state = json.loads((self.folder / "sweeps/mine/sweep.json").read_text())
        return [each["outcome"] for each in self.state["variants"]]


@pytest.fixture
def loan(tmp_path, monkeypatch):
    return lambda name="2027-first", **options: Loan(name, tmp_path, monkeypatch, **options)


def test_a_failed_variant_is_survived_and_only_what_is_new_is_tried_again(loan):
    held = loan(trouble={2: "wrong-answer"})
    ruled_out = {"short": {"serve": {"max-model-len": 100}}, "wide": {"serve": {"tp": 4}}}
    assert held.sweep(VARIANTS | ruled_out) == ["measured", "measured", "failed", "measured", "skipped", "skipped"]
    assert (held.starts, held.findings) == ([1, 2, 8, 4], [])
    assert len(held.state["variants"][0]["passes"]) == 4  # before the others, and after them
    assert trials.load(Path(held.state["winner_file"])).serve == {"max-num-seqs": 8}
    held.sweep()
    assert held.starts == []
    held.sweep(VARIANTS | {"one": {"serve": {"max-num-seqs": 3}}}, retry=True)
    assert held.starts == [3, 2, 4]


def test_it_stops_in_time_for_the_lease_and_resumes_in_another_loan(loan):
    short = loan(lease=2400)
    assert short.sweep() == ["measured", "measured", "untried", "untried"]
    assert (short.starts, [each.id for each in short.findings]) == ([1, 4], ["sweep-unfinished"])
    later = loan("2027-second")
    assert later.sweep(earlier=short.folder) == ["measured"] * 4
    assert later.starts == [2, 8, 4]


def test_a_sweep_over_a_second_trial_of_the_loan_keeps_the_firsts_results(loan):
    held = loan()
    held.sweep()
    first = held.state
    held.sweep(trial="other")
    assert (held.state, held.starts) == (first, [1, 2, 8, 4])
    assert sorted(each["trial"] for each in runs.Run(held.folder).sweeps) == ["lab", "other"]


def test_a_variant_that_hangs_is_cut_short_so_that_the_margin_is_kept(loan):
    held = loan(lease=7200, trouble={1: "hangs"})
    assert held.sweep() == ["measured", "untried", "untried", "untried"]
    assert held.starts == [1, 4]
    assert held.now <= 7200 - 600


@pytest.mark.parametrize("trouble", ["unreachable", "gpu-busy"])
def test_trouble_with_a_node_is_not_blamed_on_a_variant(loan, trouble):
    held = loan(trouble={2: trouble})
    with refused(trouble, "It went wrong"):
        held.sweep()
    held.trouble.clear()
    assert held.sweep() == ["measured"] * 4
    assert 1 not in held.starts


def test_a_variant_that_makes_no_trial_is_refused_before_any_is_tried(loan):
    held = loan()
    with refused("bad-trial", "mine.yml: odd: layer_split needs a number of layers for each of 1 stages"):
        held.sweep(VARIANTS | {"odd": {"layer_split": [16, 16]}})
    assert held.starts == []


@pytest.mark.parametrize(
    ("verdicts", "keys", "winner"),
    [
        ({8: "close"}, {}, "eight"),
        ({8: "close"}, {"quality": {"accept": "same"}}, "baseline"),
        ({8: "different"}, {}, "baseline"),
        ({8: "different"}, {"quality": False}, "eight"),
        ({8: "tokenizer-differs"}, {}, "baseline"),
        ({4: "quality-unknown", 8: "different"}, {}, "eight"),
    ],
)
def test_the_fastest_wins_only_if_its_quality_passes(loan, verdicts, keys, winner):
    (held := loan()).verdicts = verdicts
    assert held.sweep({"eight": {"serve": {"max-num-seqs": 8}}}, **keys) == ["measured"] * 2
    assert held.state["winner"] == winner
    assert ("Not ranked, for their quality: eight." in "".join(ranking.describe(held.state))) == (winner == "baseline")


def test_a_sweep_that_had_no_quality_check_records_the_baseline_before_it_goes_on(loan):
    (held := loan()).verdicts = {8: "different"}
    held.sweep({"two": {"serve": {"max-num-seqs": 2}}}, quality=False)
    held.sweep({"two": {"serve": {"max-num-seqs": 2}}, "eight": {"serve": {"max-num-seqs": 8}}})
    assert (held.starts, held.state["winner"]) == ([8, 4], "baseline")
    text = Path(writing.write([held.folder], held.folder)[0]["markdown"]).read_text()
    assert "different, 0.7000" in text and "speed against its quality" in text


def test_another_trial_takes_every_step_and_so_does_the_way_back(loan, tmp_path):
    lab_trial(tmp_path, "other", serve={"pipeline-parallel-size": 1, "cpu-offload-gb": 0, "max-num-seqs": 8})
    variants = {"whole": {"trial": "./other.yml"}, "two": {"serve": {"max-num-seqs": 2}}}
    held = loan()
    assert held.sweep(variants) == ["measured"] * 3
    switches = [name for name, is_switch in held.played if is_switch]
    assert (switches, Path(held.state["winner_file"]).name) == (["other", "lab"], "other.yml")
    with refused("bad-trial", "There is no trial 'absent'"):
        held.sweep({"whole": {"trial": "absent"}})


def test_the_sweep_for_the_reference_fleet_names_trials_that_load():
    variants = file.load(file.find("qwen3.5-397b-fastest")).variants.values()
    loaded = [trials.load(Path(each.trial)) for each in variants]
    assert [each.engine for each in loaded] == ["vllm", "vllm", "llama-cpp"]
    assert len({lock.obtain(each.runtime, "x86_64").model_dump_json() for each in loaded[:2]}) == 1
