"""Small checkpoints."""

import json

SHARDS = ("model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors")


def packed(header, data):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def shard(*tensors, size=8):
    header = {
        name: {"dtype": "BF16", "shape": [size // 2], "data_offsets": [size * n, size * (n + 1)]}
        for n, name in enumerate(tensors)
    }
    return packed({"__metadata__": {"format": "pt"}, **header}, b"\7" * size * len(tensors))


def sharded(size=8):
    """Each file's name and content."""
    index = {"weight_map": {"a": SHARDS[0], "b": SHARDS[0], "c": SHARDS[1]}}
    return {
        "config.json": b"{}",
        "model.safetensors.index.json": json.dumps(index).encode(),
        SHARDS[0]: shard("a", "b", size=size),
        SHARDS[1]: shard("c", size=size),
    }
