import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from shards import SHARDS, packed, shard, sharded

from sublet_node.weights import structure

FIRST, SECOND = SHARDS
INDEX = "model.safetensors.index.json"


def damage(changes=None):
    content = {name: each for name, each in (sharded() | (changes or {})).items() if each is not None}
    return structure.of_checkpoint(content, lambda name: io.BytesIO(content[name]))


def tensor(offsets, shape=(4,), dtype="U8"):
    return {"dtype": dtype, "shape": list(shape), "data_offsets": list(offsets)}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"pytorch_model.bin.index.json": b'{"weight_map": {"a": "pytorch_model-1.bin"}}'},
        {"notes.json": b"", "README.md": b"<html>"},
        {SECOND: packed({"c": tensor((0, 2), dtype="F4"), "empty": tensor((2, 2), shape=(0, 9))}, b"ab")},
        {f"extra-0000{n}-of-00001.safetensors": shard("x") for n in (0, 1)},
    ],
    ids=["plain", "index-of-another-format", "files-the-engine-ignores", "new-type", "counted-from-zero"],
)
def test_sound_checkpoints_pass(changes):
    assert damage(changes) == []


@pytest.mark.parametrize(
    ("changes", "name", "kind", "cause"),
    [
        ({SECOND: None}, SECOND, "missing", "index.json names it"),
        ({FIRST: None, INDEX: None}, FIRST, "missing", "series of 2"),
        ({"config.json": None}, "config.json", "no-checkpoint", "not a checkpoint"),
        ({SECOND: b""}, SECOND, "cut", "empty"),
        ({SECOND: shard("c") + b"x"}, SECOND, "altered", "too long"),
        ({SECOND: shard("z")}, SECOND, "altered", "lacks c"),
        ({SECOND: packed({"c": tensor((0, 4)), "d": tensor((2, 6))}, b"123456")}, SECOND, "altered", "does not begin"),
        ({SECOND: packed({"c": tensor((0, 4), shape=(5,))}, b"1234")}, SECOND, "altered", "shape"),
        ({SECOND: packed([], b"")}, SECOND, "altered", "damaged header"),
        ({SECOND: b"version https://git-lfs.github.com/spec/v1\n"}, SECOND, "wrong-kind", "git lfs pull"),
        ({SECOND: b"\n<!DOCTYPE html><html>"}, SECOND, "wrong-kind", "web page"),
        ({SECOND: b"PK\3\4" + bytes(range(60))}, SECOND, "wrong-kind", "not a safetensors"),
        ({"tokenizer.json": b'{"error": "Invalid credentials"}'}, "tokenizer.json", "wrong-kind", "error message"),
        ({"config.json": b'{"model_ty'}, "config.json", "altered", "not valid JSON"),
        ({INDEX: b"[]"}, INDEX, "altered", "weight_map"),
        ({INDEX: json.dumps({"weight_map": {"a": "../x.safetensors"}}).encode()}, INDEX, "altered", "outside"),
    ],
)
def test_each_damage_is_named_once_with_its_cause(changes, name, kind, cause):
    [found] = damage(changes)
    assert (found.name, found.kind) == (name, kind)
    assert cause in found.cause


def test_a_shard_cut_anywhere_is_found():
    whole = sharded()[FIRST]
    assert {damage({FIRST: whole[:length]})[0][:2] for length in range(len(whole))} == {(FIRST, "cut")}


@given(st.data())
def test_no_altered_byte_raises_or_blames_another_file(data):
    content = bytearray(sharded()[FIRST])
    content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    assert {each.name for each in damage({FIRST: bytes(content)})} <= {FIRST}
