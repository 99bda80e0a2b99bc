"""Tiny random checkpoints, as transformers itself writes them."""

import json
import shutil

import torch
import torch._dynamo  # Now, before any other test imports Ansible.
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

EXPERTS, TOP_K = 8, 2
BLOCK = (16, 8)  # Not square, and no divisor of an expert's 24 rows.
_COMMON = {
    "vocab_size": 256,
    "hidden_size": 32,
    "intermediate_size": 24,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_experts_per_tok": TOP_K,
    "initializer_range": 0.3,  # With the usual 0.02, the experts hardly affect the tokens.
    "eos_token_id": None,
    "pad_token_id": None,
}
_QWEN = {**_COMMON, "num_experts": EXPERTS, "moe_intermediate_size": 24, "head_dim": 8}


def build(kind):
    torch.manual_seed(0)
    if kind == "qwen3_5_moe":
        text = {
            **_QWEN,
            "shared_expert_intermediate_size": 24,
            "layer_types": ["linear_attention", "linear_attention", "full_attention"],
            "linear_num_key_heads": 2,
            "linear_num_value_heads": 4,
            "linear_key_head_dim": 8,
            "linear_value_head_dim": 8,
            "head_dim": 32,
            "rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]},
        }
        vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
        config = transformers.Qwen3_5MoeConfig(text_config=text, vision_config=vision)
        return transformers.Qwen3_5MoeForConditionalGeneration(config)
    settings = {
        "granitemoe": {**_COMMON, "num_local_experts": EXPERTS, "tie_word_embeddings": True},
        "olmoe": {**_COMMON, "num_experts": EXPERTS},
        "qwen3_moe": {**_QWEN, "mlp_only_layers": [1], "norm_topk_prob": True},
        "llama": {name: value for name, value in _COMMON.items() if "experts" not in name},
    }
    return transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(kind, **settings[kind]))


def save(kind, folder, dtype=torch.bfloat16, **options):
    build(kind).to(dtype).save_pretrained(folder, **options)
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: number for number, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    return folder


def rewrite(folder, change):
    tensors = load_file(folder / "model.safetensors")
    save_file(change({name: each.clone() for name, each in tensors.items()}), folder / "model.safetensors")


def configure(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def quantise(folder, into):
    """Writes a block-scaled FP8 copy, and leaves in `folder` the plain weights that the copy stands for."""
    shutil.copytree(folder, into)
    plain, packed = load_file(folder / "model.safetensors"), {}
    for name, weight in list(plain.items()):
        packed[name] = weight.clone()
        if "_proj" in name and "linear_attn" not in name:
            grid = [-(-length // block) for length, block in zip(weight.shape[-2:], BLOCK, strict=True)]
            scales = (0.002 + 0.01 * torch.rand(*weight.shape[:-2], *grid)).bfloat16()
            spread = torch.kron(scales.float(), torch.ones(BLOCK))[..., : weight.shape[-2], : weight.shape[-1]]
            packed[name] = (weight / spread).clamp(-448, 448).to(torch.float8_e4m3fn)
            packed[f"{name}_scale_inv"] = scales
            plain[name] = packed[name].float() * spread
    rewrite(folder, lambda _: {name: each.float().clone() for name, each in plain.items()})
    rewrite(into, lambda _: packed)
    configure(into, quantization_config={"quant_method": "fp8", "weight_block_size": BLOCK})
    return into
