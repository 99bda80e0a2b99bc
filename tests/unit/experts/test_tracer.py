"""A model through the store, against the same model loaded whole by transformers."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import closing

import pytest
import tiny
import torch
import transformers
from cli import invoke, invoke_json
from safetensors.torch import load_file

from sublet.experts import MIB, formats, model, on_node, replay, shards, tracer
from sublet.experts.job import Job
from sublet.experts.store import Store
from sublet_node.findings import Refusal

KINDS = ("granitemoe", "olmoe", "qwen3_moe", "qwen3_5_moe")
JOB = Job(["Why is the sea salty?", "{{ 1 + 1 }} é"], max_tokens=10, device="cpu")
PROMPT = torch.arange(5, 100, 7)[None]


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    torch.set_num_threads(1)


@pytest.fixture(scope="module")
def olmoe(tmp_path_factory):
    return tiny.save("olmoe", tmp_path_factory.mktemp("olmoe"))


@torch.inference_mode()
def logits(folder, share, prefetch=False, dtype=torch.float32, **options):
    """Of a prompt, then of the same tokens fed one at a time behind it."""
    found = shards.index(folder)
    with closing(Store(found, int(share * sum(found.sizes)), **options)) as store:
        streamed, _ = model.load(store, dtype, prefetch)
        prompt, past = PROMPT.to(store.device), transformers.DynamicCache(config=streamed.config)
        steps = [streamed(tokens, None, None, past, use_cache=True) for tokens in (prompt, *prompt.split(1, 1))]
    return torch.cat([step.logits for step in steps], 1).cpu()


def whole(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).float()


def assert_computes_as(folder, reference):
    with torch.inference_mode():
        expected = whole(reference)(PROMPT.repeat(1, 2)).logits
    torch.testing.assert_close(logits(folder, 0.25), expected, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_tokens_and_routing_are_transformers_own_and_faults_are_the_replays(kind, tmp_path):
    folder = tiny.save(kind, tmp_path / "model", max_shard_size="40KB")
    trace = tracer.record(folder, kind, JOB._replace(resident=0.4))
    reference, tokenizer = whole(folder), transformers.AutoTokenizer.from_pretrained(folder)
    for request in trace["requests"]:
        prompt = tokenizer(request["prompt"], return_tensors="pt").input_ids
        tokens = reference.generate(prompt, max_new_tokens=JOB.max_tokens, do_sample=False)
        assert request["tokens"] == tokens[0, prompt.shape[1] :].tolist()

    chosen = []
    for name, module in reference.named_modules():
        if name.endswith(".experts"):
            module.register_forward_pre_hook(lambda _, arguments: chosen.append(arguments[1]))
    reference(tokens[:, :-1])
    assert trace["requests"][-1]["routes"] == torch.stack(chosen, 1).tolist()

    (tmp_path / "trace.json").write_text(json.dumps(trace))
    real = trace["measured"]
    done = replay.replay(formats.read(tmp_path / "trace.json"), replay.lru, round(real["budget_mib"] * MIB))
    assert 0 < real["faults"] < real["lookups"]
    for name in ("lookups", "faults", "bytes_read", "decode_faults"):
        assert real[name] == getattr(done, name)


@pytest.mark.parametrize("fused", [False, True], ids=["as-published", "as-in-memory"])
@pytest.mark.parametrize("kind", KINDS)
def test_logits_are_transformers_own_in_either_layout(kind, fused, tmp_path):
    tiny.save(kind, tmp_path, save_original_format=not fused)
    assert_computes_as(tmp_path, tmp_path)


@pytest.mark.parametrize("fused", [False, True], ids=["per-expert", "fused"])
@pytest.mark.parametrize("kind", ["qwen3_moe", "qwen3_5_moe"])
def test_block_scaled_fp8_computes_as_the_weights_that_it_stands_for(kind, fused, tmp_path):
    plain = tiny.save(kind, tmp_path / "plain", save_original_format=not fused)
    packed = tiny.quantise(plain, tmp_path / "fp8")
    names = " ".join(load_file(packed / "model.safetensors"))
    assert ("experts.gate_up_proj_scale_inv" if fused else "experts.0.up_proj.weight_scale_inv") in names
    assert_computes_as(packed, plain)


def test_scales_for_another_size_of_block_are_refused(tmp_path):
    packed = tiny.quantise(tiny.save("qwen3_moe", tmp_path / "plain"), tmp_path / "fp8")
    tiny.configure(packed, quantization_config={"quant_method": "fp8", "weight_block_size": [16, 16]})
    with pytest.raises(Refusal, match=re.escape("do not fit a weight_block_size of [16, 16]")):
        shards.index(packed)


def test_a_draft_heads_experts_are_not_the_models(olmoe, tmp_path):
    folder = shutil.copytree(olmoe, tmp_path / "model")
    tiny.rewrite(folder, lambda tensors: tensors | {"mtp.layers.0.mlp.experts.9.up_proj.weight": torch.ones(2, 2)})
    (folder / "._model.safetensors").write_text("What macOS leaves beside a file.")
    assert shards.index(folder).sizes == shards.index(olmoe).sizes
    assert shards.index(folder).dense.keys() == shards.index(olmoe).dense.keys()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_no_budget_guess_or_staging_changes_a_bit_of_the_result(olmoe, dtype):
    expected = logits(olmoe, 1, dtype=dtype)
    for share in (0, 0.1, 0.2, 0.5):
        for prefetch, staged in ((False, False), (True, False), (True, True)):
            assert torch.equal(logits(olmoe, share, prefetch, dtype, staged=staged), expected)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_computes_as_the_cpu(tmp_path):
    folder = tiny.quantise(tiny.save("qwen3_moe", tmp_path / "plain"), tmp_path / "fp8")
    on_device = logits(folder, 0.25, prefetch=True, device="cuda")
    torch.testing.assert_close(on_device, logits(folder, 1), atol=1e-2, rtol=1e-2)
    assert torch.equal(on_device, logits(folder, 1, device="cuda"))


def test_prefetch_saves_faults_when_the_budget_is_below_one_tokens_experts(olmoe):
    job = JOB._replace(resident=0.2)
    plain, guessing = (tracer.record(olmoe, "", job._replace(prefetch=each))["measured"] for each in (False, True))
    assert guessing["faults"] < plain["faults"]
    assert guessing["bytes_read"] > plain["bytes_read"]


def test_an_answer_stops_at_an_end_token_and_a_chat_template_is_applied(olmoe, tmp_path):
    folder = shutil.copytree(olmoe, tmp_path / "model")
    (folder / "chat_template.jinja").write_text("Q: {{ messages[0].content }} A:")
    job = JOB._replace(prompts=["Why?"])
    [request] = tracer.record(folder, "", job)["requests"]
    assert request["prompt_tokens"] == len("Q: Why? A:")
    end = request["tokens"][3]
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [end]}))
    [cut] = tracer.record(folder, "", job)["requests"]
    assert cut["tokens"] == request["tokens"][: request["tokens"].index(end) + 1]


def without(name):
    return lambda folder: tiny.rewrite(folder, lambda tensors: {n: t for n, t in tensors.items() if name not in n})


def changed(change, name="model.layers.0.mlp.experts.1.up_proj.weight"):
    return lambda folder: tiny.rewrite(folder, lambda tensors: tensors | {name: change(tensors[name]).contiguous()})


def retyped(dtype):
    return changed(lambda weight: weight.to(dtype))


def copied(name):
    return lambda folder: shutil.copy(folder / "model.safetensors", folder / name)


@pytest.mark.parametrize(
    ("harm", "id", "cause"),
    [
        (lambda folder: (folder / "config.json").unlink(), "bad-argument", "no readable config.json"),
        (lambda folder: tiny.configure(folder, model_type="mixtral"), "bad-argument", "mixtral, which cannot be"),
        (lambda folder: tiny.configure(folder, quantization_config={"quant_method": "awq"}), "bad-argument", "awq"),
        (retyped(torch.int8), "bad-argument", "of type I8"),
        (retyped(torch.float8_e4m3fn), "checkpoint-damaged", "with no up_proj_scale_inv"),
        (without("layers.1.mlp.experts.3.down"), "checkpoint-damaged", "expert 3 of layer 1 lacks a tensor"),
        (changed(torch.t), "checkpoint-damaged", "up_proj is (32, 24), and config.json has (24, 32)"),
        (changed(lambda weight: weight * torch.inf, "model.norm.weight"), "trace-failed", "is not finite"),
        (copied("old.safetensors"), "checkpoint-damaged", "both model.safetensors and old.safetensors hold"),
        (lambda folder: tiny.configure(folder, hidden_act="nope"), "trace-failed", "KeyError: 'nope'"),
        (lambda folder: (folder / "chat_template.jinja").write_text("{% if"), "trace-failed", "TemplateSyntaxError"),
        (without("experts.7."), "checkpoint-damaged", "7 experts in a layer, and config.json describes 8"),
        (without("layers.1.mlp.experts"), "checkpoint-damaged", "no shard has model.layers.1.mlp.experts"),
        (without("model.norm"), "checkpoint-damaged", "no shard has model.norm.weight"),
        (lambda folder: tiny.configure(folder, num_hidden_layers=2), "checkpoint-damaged", "experts in layer 2"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"\x40" + bytes(9)), "checkpoint-damaged", "cut"),
        (lambda folder: (folder / "model.safetensors").unlink(), "checkpoint-damaged", "no safetensors file"),
        (lambda folder: [file.unlink() for file in folder.glob("tokenizer*")], "checkpoint-damaged", "tokenizer"),
    ],
)
def test_a_checkpoint_that_cannot_be_traced_is_refused_with_the_cause(olmoe, tmp_path, harm, id, cause):
    harm(folder := shutil.copytree(olmoe, tmp_path / "model"))
    with pytest.raises(Refusal, match=re.escape(cause)) as refused:
        tracer.record(folder, "", JOB)
    assert refused.value.findings[0].id == id


def test_a_budget_beyond_the_free_memory_is_refused(olmoe, monkeypatch):
    monkeypatch.setattr(tracer, "_proc", lambda *_: 100_000)
    with pytest.raises(Refusal, match="exceed 90% of the 98 KiB"):
        tracer.record(olmoe, "", JOB)


def test_a_dense_model_is_refused(tmp_path):
    done = invoke("experts.trace", "--model", tiny.save("llama", tmp_path), "--out", tmp_path / "out", expect=2)
    assert "is dense: it has no experts" in done.stderr
    assert not (tmp_path / "out").exists()


def test_the_task_records_a_trace_that_the_other_task_replays(olmoe, tmp_path):
    """From the hub's cache, offline."""
    cached = tmp_path / "hub/models--tiny--olmoe"
    shutil.copytree(olmoe, cached / "snapshots" / ("0" * 40))
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text("0" * 40)
    offline = {"HF_HUB_CACHE": str(cached.parent), "HF_HUB_OFFLINE": "1", "SUBLET_RUNS": str(tmp_path)}
    assert "Check --model" in invoke("experts.trace", "--model", "tiny/absent", expect=1, **offline).stderr
    (tmp_path / "prompts.txt").write_text("\ufeffOne\r\n\r\nTwo\r\n")
    flags = ["--prompts", tmp_path / "prompts.txt", "--max-tokens", 6, "--budget-mib", 0.05]
    real = invoke_json("experts.trace", "--model", "tiny/olmoe", *flags, **offline)
    assert [(each["prompt"], len(each["tokens"])) for each in real["requests"]] == [("One", 6), ("Two", 6)]
    report = invoke_json("experts.locality", "--trace", real["trace"], "--budget-mib", 0.05, SUBLET_RUNS=str(tmp_path))
    assert [row["faults"] for row in report["curves"] if row["policy"] == "lru"] == [real["faults"]]


def test_the_script_for_a_node_carries_all_of_our_code_that_it_needs(olmoe, tmp_path):
    # -S keeps the checkout's own editable install out of reach.
    argument = json.dumps({"folder": str(olmoe), "name": "tiny", "job": json.dumps(JOB._asdict())})
    environment = {"HOME": str(tmp_path), "PYTHONPATH": torch.__path__[0].removesuffix("torch")}
    script = on_node.script()
    output = subprocess.check_output([sys.executable, "-S", "-c", script, argument], env=environment, cwd=tmp_path)
    assert json.loads(json.loads(output)["trace"])["requests"] == tracer.record(olmoe, "tiny", JOB)["requests"]
    assert len(script) < on_node.LONGEST_JOB
