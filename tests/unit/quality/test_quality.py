"""Recording and comparing, against a made-up model that answers in each engine's shape."""

import json
import math
import random
import threading
import time
import zlib
from pathlib import Path

import launched
import made_run
import pytest
from cli import invoke, lab_trial
from stand_ins import refused

from sublet import paths
from sublet.quality import checking, measuring, records, scoring, settings
from sublet.report import writing
from sublet_node.bench import probabilities
from sublet_node.bench.stream import Target

VOCABULARY = 256


def logits(tokens, fault):
    """They follow from the last three tokens. `fault` says how far they are shaken."""
    own, shaken = (random.Random(zlib.crc32(bytes([*tokens[-3:], salt]))) for salt in (0, 1))
    values = [own.gauss(0, 4) + fault * shaken.gauss(0, 1) for _ in range(VOCABULARY)]
    total = math.log(sum(map(math.exp, values)))
    return [each - total for each in values]


class Model:
    """`fault` is given the tokens so far, whether the next is decoded, and how many requests are under way."""

    def __init__(self, monkeypatch, shape="vllm", fault=lambda *_: 0, context=1024, shift=0, bits=None):
        self.shape, self.fault, self.context, self.shift, self.threads = shape, fault, context, shift, set()
        self.generated, self.bits = 0, bits
        monkeypatch.setattr(probabilities.client, "fetch", self.complete)
        self.server = measuring.Server(self.ask, lambda _: None)

    def complete(self, url, body, *_):
        self.threads.add(threading.get_ident())
        time.sleep(0.002)
        tokens, found = list(body["prompt"]), []
        for number in range(body["max_tokens"]):
            values = logits(tokens, self.fault(tokens, number > 0, len(self.threads)))
            top = sorted(enumerate(values), key=lambda each: -each[1])[: body["logprobs"]]
            tokens.append(top[0][0])
            found.append(top)
        self.threads.discard(threading.get_ident())
        self.generated += len(found)
        if self.shape == "vllm":
            tops = [{f"token_id:{token}": value for token, value in top} for top in found]
            logprobs = {"tokens": [next(iter(top)) for top in tops], "top_logprobs": tops}
        else:  # It leaves out a token that is half a character.
            whole = (top for top in found if self.shape != "halves" or top[0][0] < 240)
            logprobs = {
                "content": [{"id": t[0][0], "top_logprobs": [{"id": i, "logprob": v} for i, v in t]} for t in whole]
            }
        return json.dumps({"choices": [{"logprobs": logprobs}], "usage": {"completion_tokens": len(found)}})

    def ask(self, action, items, streams=1):
        target = Target("http://nowhere", "m")
        if action == "encode":
            found = [[1] * start + [(each + self.shift) % 256 for each in text.encode()] for text, start in items]
        elif action == "decode":
            found = bytes((each - self.shift) % 256 for each in items).decode(errors="replace")
        elif action == "record":
            found = [probabilities.record(target, each["prompt"], each["count"]) for each in items]
        else:
            found = probabilities.follow_all(target, items, streams)
        return json.loads(json.dumps({"found": found, "context": self.context, "precision": self.bits}))


@pytest.fixture
def compare(monkeypatch):
    recorded = measuring.record(Model(monkeypatch, bits=16).server, settings.Settings())
    path = records.write(paths.runs() / "20270101-first", {**recorded, "name": "first", "label": ""})
    return lambda **options: measuring.compare(Model(monkeypatch, **options).server, path)


def test_a_recording_covers_every_kind_within_a_few_hundred_tokens(monkeypatch):
    found = measuring.record((model := Model(monkeypatch)).server, settings.Settings())
    assert {kind: each["positions"] for kind, each in found["kinds"].items()} == {
        "prompt": 48,
        "generation": 128,
        "concurrent": 176,
        "long": 48,
    }
    assert (found["noise"], found["verdict"], model.generated) == (0, "same", 800)
    assert all(each["prompt"][0] == 1 for each in found["cases"])
    assert 900 < max(len(each["prompt"]) + each["count"] for each in found["cases"]) < 1024


def test_another_engine_is_the_same_and_more_harm_is_further_off(compare):
    found = [compare(shape="llama", fault=lambda *_, harm=harm: harm) for harm in (0, 0.25, 1.5)]
    assert [(each["verdict"], each["sure"], each["positions"]) for each in found] == [
        (verdict, True, 400) for verdict in scoring.VERDICTS
    ]
    assert found[0]["top1"] == 1 > found[1]["top1"] > found[2]["top1"]
    assert [len(checking.findings(each)) for each in found] == [0, 0, 1]


def test_what_fewer_bits_would_explain_is_a_fault_with_the_same_bits(compare):
    same, fewer = (compare(fault=lambda *_: 0.4, bits=bits) for bits in (16, 4))
    assert (same["verdict"], fewer["verdict"]) == ("different", "close")
    assert "quantization does not explain it" in " ".join(checking.sentences(same))


def test_only_the_weights_the_engine_and_number_formats_change_a_servers_precision(tmp_path):
    def precision(**keys):
        fleet = launched.prepared(path := lab_trial(tmp_path, **keys))
        return launched.given(path, fleet, "node-a")["serve"]["endpoint"]["precision"]

    assert precision() == precision(serve={"max-num-seqs": 1, "hf-overrides": None}, layer_split=[8, 8, 14])
    others = [{"serve": {"kv-cache-dtype": "fp8"}}, {"serve": {"quantization": "fp8"}}, {"model": {"source": "a/b"}}]
    assert len({precision(), *(precision(**each) for each in others)}) == 4


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        ("long", lambda tokens, *_: 1.2 * (len(tokens) > 512)),
        ("concurrent", lambda _, __, together: 1.5 * (together > 1)),
        ("generation", lambda _, is_decoded, together: 2 * is_decoded * (together == 1)),
    ],
)
def test_a_fault_on_one_path_alone_is_different(compare, kind, fault):
    found = compare(fault=fault)
    assert found["verdict"] == "different"
    assert found["kinds"][kind]["kl"] > 0.25 > 100 * found["kinds"]["prompt"]["kl"]


def test_a_shorter_context_and_half_characters_leave_out_only_their_own_positions(compare):
    short, halves = compare(context=512), compare(shape="halves")
    assert (short["verdict"], short["left_out"], short["positions"]) == ("same", 2, 352)
    assert halves["kl"] == 0 and 350 < halves["positions"] < 400


def test_another_tokenizer_is_refused(compare):
    with refused("tokenizer-differs", "is not that of first"):
        compare(shift=1)


def test_the_divergence_is_never_above_the_true_one_and_sees_a_wholly_other_top():
    for seed in range(50):
        ours, theirs = (logits([seed], fault) for fault in (0, seed / 10))
        true = sum(math.exp(p) * (p - q) for p, q in zip(ours, theirs, strict=True))
        tops = (sorted(enumerate(each), key=lambda pair: -pair[1])[:20] for each in (ours, theirs))
        assert 0.4 * true - 1e-3 <= scoring.divergence(*tops) <= true + 1e-3
    assert scoring.divergence([[1, -0.001]], [[2, -0.001]]) > 6
    assert scoring.divergence([[1, -0.001]], []) > 6


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("p.txt", b"\xef\xbb\xbfOne two\r\n\r\n  three \r\n", ["One two", "three"]),
        ("p.JSONL", b'{"prompt": "a\\nb"}\n\n{"prompt": "c", "id": 2}', ["a\nb", "c"]),
        ("p.jsonl", b'{"prompt": "a"}\n{"text": "b"}', "Line 2"),
        ("p.txt", "abc".encode("utf-16"), "cannot be read"),
        ("p.txt", b" \n", "has no prompt"),
    ],
)
def test_a_file_of_prompts(tmp_path, name, content, texts):
    (tmp_path / name).write_bytes(content)
    if isinstance(texts, list):
        assert settings.checked({"prompts": str(tmp_path / name)}).texts() == texts
    else:
        with refused("bad-argument", texts):
            settings.checked({"prompts": str(tmp_path / name)})


def test_one_short_prompt_is_enough(monkeypatch, tmp_path):
    (tmp_path / "p.txt").write_text("Hi")
    found = measuring.record(Model(monkeypatch).server, settings.Settings(prompts=tmp_path / "p.txt", positions=32))
    assert (len(found["kinds"]), found["verdict"]) == (4, "same")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--against", "nothing"], "is no recording"),
        (["--against", "x", "--positions", "99"], "is for recording"),
        (["--positions", "3"], "32"),
    ],
)
def test_bad_arguments_touch_no_node(flags, said):
    assert said in invoke("trial.quality", *flags, expect=2).stderr


def test_the_report_shows_a_comparison(compare):
    folder = made_run.write(paths.runs() / "20270102-second")
    records.write(folder, {**compare(fault=lambda *_: 0.25), "name": "big", "label": ""})
    text = Path(writing.write([folder], folder)[0]["markdown"]).read_text()
    assert "Quality of trial big" in text and "It is close to the reference" in text
    assert records.find("20270101-first").name == "0001-recording.json"
    with refused("bad-argument", "no run that has one"):
        records.find(str(folder))
