import errno
import json
import os
import subprocess
from contextlib import closing

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sublet.experts import direct, shards
from sublet.experts.store import BUFFERS, Store
from sublet_node.findings import Refusal

LAYERS, EXPERTS = 3, 6
PARTS = ("gate_proj", "up_proj", "down_proj")


def weight(key, part):
    """Larger in each layer, and never a whole number of blocks."""
    return torch.arange(701.0 * (1 + key // EXPERTS))[None] + 10_000 * (3 * key + PARTS.index(part))


def write(folder):
    """By hand, for a header of odd length: no tensor is then aligned even to its own type."""
    header, data = {}, b""
    for key in range(LAYERS * EXPERTS):
        for part in PARTS:
            raw = weight(key, part).numpy().tobytes()
            entry = {"dtype": "F32", "shape": [1, len(raw) // 4], "data_offsets": [len(data), len(data + raw)]}
            header[f"model.layers.{key // EXPERTS}.mlp.experts.{key % EXPERTS}.{part}.weight"] = entry
            data += raw
    text = json.dumps(header).encode()
    text += b" " * (1 - len(text) % 2)
    with open(folder / "model.safetensors", "wb") as stream:
        stream.write(len(text).to_bytes(8, "little") + text + data)
        stream.flush()
        os.fsync(stream.fileno())
    (folder / "config.json").write_text(json.dumps({"model_type": "olmoe", "num_experts": EXPERTS}))
    return shards.index(folder)


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return write(tmp_path_factory.mktemp("shards"))


def fetch(store, keys, guess=()):
    seen = []
    for key, expert in store.fetch(keys, guess):
        assert all(torch.equal(expert[part], weight(key, part)) for part in PARTS)
        assert store.held_bytes <= store.budget + BUFFERS * max(store.shards.sizes)
        seen.append(key)
    assert sorted(seen) == sorted(keys)
    assert store.held_bytes <= store.budget
    return seen


KEYS = st.lists(st.integers(0, LAYERS * EXPERTS - 1), unique=True, max_size=8)


@given(st.integers(0, 200_000), st.booleans(), st.lists(st.tuples(KEYS.filter(bool), KEYS), min_size=1, max_size=12))
def test_any_batches_and_guesses_give_the_right_bytes_within_the_budget(found, budget, staged, batches):
    with closing(Store(found, budget, staged=staged)) as store:
        for keys, guess in batches:
            fetch(store, keys, guess)
        assert store.counts.lookups == sum(len(keys) for keys, _ in batches)


def test_the_least_recently_used_goes_and_hits_come_first(found):
    with closing(Store(found, 3 * found.sizes[0])) as store:
        for keys in ([0, 1, 2], [0], [3]):
            fetch(store, keys)
        assert fetch(store, [1, 2, 0]) == [2, 0, 1]
        assert (store.counts.faults, store.counts.bytes_read) == (5, 5 * found.sizes[0])


def test_a_right_guess_is_no_fault_and_a_wrong_one_costs_a_read(found):
    with closing(Store(found, 4 * found.sizes[0])) as store:
        fetch(store, [0], guess=[1, 2])
        fetch(store, [1, 3])
        assert (store.counts.faults, store.counts.prefetched, store.counts.bytes_read) == (2, 2, 4 * found.sizes[0])


@pytest.mark.parametrize("refused", [False, True], ids=["direct", "fallback"])
def test_reads_leave_the_page_cache_empty(tmp_path, monkeypatch, refused):
    found = write(tmp_path)
    file = tmp_path / "model.safetensors"

    def cached():
        return int(subprocess.check_output(["fincore", "--bytes", "--noheadings", "--output=RES", file]))

    def refuse(_):
        raise OSError(errno.EINVAL, "Invalid argument")

    subprocess.run(["dd", f"if={file}", "iflag=nocache", "count=0", "status=none"], check=True)
    if cached():
        pytest.skip("the temporary folder is in memory")
    if refused:
        monkeypatch.setattr(direct, "_open_direct", refuse)
    with closing(Store(found, 0)) as store:
        fetch(store, range(0, LAYERS * EXPERTS, 2))
        assert store.reader.direct != refused
    assert cached() == 0


def test_a_shard_that_shrinks_while_in_use_is_reported(tmp_path):
    with closing(Store(write(tmp_path), 0)) as store:
        os.truncate(tmp_path / "model.safetensors", 20_001)
        with pytest.raises(Refusal, match=r"model\.safetensors was cut short while in use"):
            fetch(store, [1, LAYERS * EXPERTS - 1])
