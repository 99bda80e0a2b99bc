"""Small GGUF files, written by the format's own package."""

import gguf
import numpy as np

Q8_0 = gguf.GGMLQuantizationType.Q8_0
LAYERS, HIDDEN, EXPERTS, VOCABULARY = 4, 64, 8, 2000


def write(path, parts=0, layers=LAYERS):
    """A mixture of experts. With `parts`, a split set of that many. Gives its files."""
    shapes = {"token_embd": (VOCABULARY, HIDDEN), "output": (VOCABULARY, HIDDEN)}
    for layer in range(layers):
        shapes |= {f"blk.{layer}.attn_{each}": (HIDDEN, HIDDEN) for each in "qkv"}
        shapes |= {f"blk.{layer}.ffn_{each}_exps": (EXPERTS, 96, HIDDEN) for each in ("up", "down")}
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(path, "granitemoe", split_max_tensors=parts and -(-len(shapes) // parts))
    writer.add_block_count(layers)
    writer.add_context_length(4096)
    writer.add_embedding_length(HIDDEN)
    writer.add_head_count(4)
    writer.add_head_count_kv(2)
    writer.add_expert_count(EXPERTS)
    writer.add_expert_used_count(2)
    writer.add_token_list([f"token {number}" for number in range(VOCABULARY)])
    for name, shape in shapes.items():
        writer.add_tensor(f"{name}.weight", gguf.quantize(np.ones(shape, np.float32), Q8_0), raw_dtype=Q8_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return sorted(path.parent.glob(f"{path.stem}-0*-of-*.gguf")) if parts else [path]
