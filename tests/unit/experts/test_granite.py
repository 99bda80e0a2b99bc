"""A real model from the hub (2.7 GB), which transformers also loads whole (5.3 GB in float32)."""

import pytest
import torch
import transformers
from cli import invoke_json

MODEL = "ibm-granite/granite-3.1-1b-a400m-instruct"
PROMPT, TOKENS = "Explain why the sea is salty.", 24
EXPERTS_MIB = 2304

pytestmark = pytest.mark.full


def test_granite_with_some_of_its_experts_resident(tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    prompt = tokenizer.apply_chat_template(
        [{"role": "user", "content": PROMPT}], add_generation_prompt=True, return_tensors="pt"
    )
    whole = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    expected = whole.generate(**prompt, max_new_tokens=TOKENS, do_sample=False)[0, prompt.input_ids.shape[1] :]
    del whole

    peaks = {}
    for share in (0.25, 0.5, 1):
        flags = ["--prompt", PROMPT, "--max-tokens", TOKENS, "--resident", share, "--device", "cpu"]
        real = invoke_json("experts.trace", "--model", MODEL, *flags, SUBLET_RUNS=str(tmp_path))
        assert real["requests"][0]["tokens"] == expected.tolist()

        flags = ["--trace", real["trace"], "--budget-mib", share * EXPERTS_MIB]
        curves = invoke_json("experts.locality", *flags, SUBLET_RUNS=str(tmp_path))["curves"]
        assert [row["faults"] for row in curves if row["policy"] == "lru"] == [real["faults"]]
        # With room for all, only the experts that were used take any.
        peaks[min(share * EXPERTS_MIB, real["bytes_read"] >> 20)] = real["peak_memory_mib"]
        print(f"{share}: {real['faults']} faults, {real['peak_memory_mib']} MiB at the peak")

    overheads = [peak - held for held, peak in peaks.items()]
    assert max(overheads) - min(overheads) < 0.05 * EXPERTS_MIB
