"""The model of the sample lab-gguf: Granite's small mixture of experts, converted at 8 bits and at 4."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from sublet import paths, trial
from sublet.checkpoint import hub
from sublet_node.weights import safetensors

SOURCE = "ibm-granite/granite-3.1-1b-a400m-instruct"
_TYPES = gguf.GGMLQuantizationType
_FILE_TYPES = {_TYPES.Q8_0: gguf.LlamaFileType.MOSTLY_Q8_0, _TYPES.Q4_0: gguf.LlamaFileType.MOSTLY_Q4_0}
_ARCHITECTURE = gguf.MODEL_ARCH.GRANITE_MOE


def build(say: Callable[[str], None]) -> list[Path]:
    """Where the sample looks for it. A file that is there already is kept."""
    eight_bits = Path(trial.load(paths.home() / "trials" / "lab-gguf.yml").model.source)
    wanted = {kind: eight_bits.with_name(eight_bits.name.replace("Q8_0", kind.name)) for kind in _FILE_TYPES}
    if lacking := {kind: path for kind, path in wanted.items() if not path.exists()}:
        say(f"Fetching {SOURCE}, 2.7 GB")
        commit, _ = hub.tree(SOURCE, "main")
        names = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
        *described, weights = (hub.download(SOURCE, commit, name) for name in names)
        config, tokenizer, settings = (json.loads(each.read_bytes()) for each in described)
        eight_bits.parent.mkdir(parents=True, exist_ok=True)
    for kind, path in lacking.items():
        say(f"Converting it to {kind.name}")
        writer = gguf.GGUFWriter(draft := path.with_name(f".{path.name}.part"), gguf.MODEL_ARCH_NAMES[_ARCHITECTURE])
        _describe(writer, config, kind)
        _add_tokenizer(writer, tokenizer, settings, config)
        for name, values in _tensors(weights, config):
            is_exact = values.ndim == 1 or "ffn_gate_inp" in name
            own = _TYPES.F32 if is_exact else _TYPES.Q8_0 if name.startswith("token_embd") else kind
            writer.add_tensor(name, gguf.quantize(values, own), raw_dtype=own)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        draft.replace(path)
    return list(wanted.values())


def _describe(writer: gguf.GGUFWriter, config: dict[str, Any], kind: gguf.GGMLQuantizationType) -> None:
    writer.add_name(SOURCE)
    writer.add_file_type(_FILE_TYPES[kind])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    for add, key in (
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_rope_freq_base, "rope_theta"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_expert_count, "num_local_experts"),
        (writer.add_expert_used_count, "num_experts_per_tok"),
        (writer.add_vocab_size, "vocab_size"),
        (writer.add_attention_scale, "attention_multiplier"),
        (writer.add_embedding_scale, "embedding_multiplier"),
        (writer.add_residual_scale, "residual_multiplier"),
        (writer.add_logit_scale, "logits_scaling"),
    ):
        add(config[key])


def _add_tokenizer(
    writer: gguf.GGUFWriter, tokenizer: dict[str, Any], settings: dict[str, Any], config: dict[str, Any]
) -> None:
    special = {each["content"]: each["id"] for each in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | special
    tokens = sorted(ids, key=ids.__getitem__)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("refact")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in tokens])
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(settings["chat_template"])


def _tensors(path: Path, config: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """By llama.cpp's names, in float32."""
    names = gguf.get_tensor_name_map(_ARCHITECTURE, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    with path.open("rb") as stream:
        for name, tensor in safetensors.read_header(stream, path.stat().st_size).items():
            first, last = tensor["data_offsets"]
            stored = np.fromfile(path, np.uint8, last - first, offset=stream.tell() + first)
            values = gguf.dequantize(stored, _TYPES.BF16).reshape(tensor["shape"])
            layer, module = name.split(".")[2], name.split(".")[-2]
            if module == "input_linear":  # It holds two of an expert's three matrices.
                yield from zip(
                    (f"blk.{layer}.ffn_{e}_exps.weight" for e in ("gate", "up")), np.split(values, 2, 1), strict=True
                )
                continue
            if count := heads.get(module):  # llama.cpp rotates neighbouring values, and not a head's two halves.
                values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
            yield str(names.get_name(name, try_suffixes=(".weight",))), values
