"""What vLLM logged on real GPUs, beside the plan. It prints the table in docs/figures.md, which has the credits."""

from typing import NamedTuple

from unit.plan import published

from sublet.plan import report
from sublet.plan.machines import Gpu, Machine
from sublet.plan.planner import Planner
from sublet.plan.settings import GIB
from sublet.trial import Trial

H100, H200, PRO_6000 = 79.19, 139.8, 94.97


def planner(summary, card, release="0.19.1", ram=2048, **serve):
    """On one node, with as many cards of that many GiB as the flags ask for."""
    gpus = tuple(Gpu("a", index, int(card * GIB)) for index in range(serve.get("tp", 1) * serve.get("pp", 1)))
    keys = {"model": {"source": "org/model"}, "runtime": {"python": "3.12.3", "vllm": release}, "serve": serve}
    return Planner(Trial.model_validate(keys), summary, [Machine("a", gpus, ram * GIB, is_head=True)])


def plan(model, card, release="0.19.1", **serve):
    return report.of(planner(published.summary(model), card, release, **serve))


class Run(NamedTuple):
    """Sizes are GiB on a GPU, for each stage from the first; `per_token` is bytes."""

    name: str
    model: object
    card: float
    flags: dict
    weights: tuple = ()
    working: tuple = ()
    per_token: tuple = ()
    per_request: tuple = ()
    release: str = "0.19.1"
    started: bool = True

    def plan(self):
        return plan(self.model, self.card, self.release, **self.flags)

    def figures(self):
        """Of each: its kind, the real value and the plan's."""
        stages = self.plan()["serve"]["stages"]
        for kind, key, unit, values in (
            ("weights", "weights", GIB, self.weights),
            ("cache", "cache_per_token", 1, self.per_token),
            ("cache", "least_cache", GIB, self.per_request),
            ("working", "working", GIB, self.working),
        ):
            yield from ((kind, real, stage[key] / unit) for real, stage in zip(values, stages, strict=False))


def agrees(kind, real, ours):
    return abs(ours - real) <= (1 if kind == "working" else 0.03 * real)


SHORT = {"max_model_len": 8192, "gpu_memory_utilization": 0.95, "enable_prefix_caching": False}
FP8 = {"kv_cache_dtype": "fp8"}
GLM = {**FP8, "tp": 8, "gpu_memory_utilization": 0.865, "max_num_batched_tokens": 8192, "max_num_seqs": 64}
QWEN_35B = {**FP8, "max_model_len": 131072, "max_num_seqs": 1, "max_num_batched_tokens": 8192}
V4_LONG = {"tp": 2, "kv_cache_dtype": "nvfp4_ds_mla", "max_num_seqs": 6, "gpu_memory_utilization": 0.835}
# This one was run through the LLM class, whose batch is twice the server's.
V4_FAILED = {**FP8, "tp": 2, "max_model_len": 30000, "enable_expert_parallel": True, "gpu_memory_utilization": 0.95}
V4_FAILED["max_num_batched_tokens"] = 16384
RUNS = [
    Run("Llama 3.1 8B", published.llama_8b, H100, SHORT, (14.99,), (2.14,), (131078,)),
    Run("Llama 3.1 8B, TP 4", published.llama_8b, H100, {**SHORT, "tp": 4}, (3.77,), (4.02,), (32769,)),
    Run(
        "Llama 3.1 8B, PP 4",
        published.llama_8b,
        H100,
        {**SHORT, "pp": 4},
        (4.26, 3.28, 3.28, 4.26),
        (1.17, 1.12, 1.12, 2.08),
    ),
    Run(
        "Llama 3.1 8B, to FP8", published.llama_8b, H100, {**SHORT, "quantization": "fp8"}, (8.49,), (2.14,), (131081,)
    ),
    Run("Qwen2.5 72B, TP 2", published.qwen_72b, H100, {**SHORT, "tp": 2}, (67.8,), (4.38,), (163864,)),
    Run("Llama 4 Scout, TP 4", published.scout, H100, {**SHORT, "tp": 4}, (53.12,), (5.36,), (49144,)),
    Run("Gemma 3 4B", published.gemma3_4b, H100, SHORT, (8.58,), (4.14,), (143374,)),
    Run("gpt-oss-120b", published.gpt_oss_120b, H100, {}, (64.38,)),
    Run("DeepSeek R1, TP 8", published.deepseek_r1, H200, {"tp": 8, "max_model_len": 8192}, (79.74,), (), (70271,)),
    Run("GLM-5.1 NVFP4, TP 8", published.glm_51, PRO_6000, GLM, (55.67,), (6.93,), (61468,)),
    Run(
        "GLM-5.1 NVFP4, TP 8, DCP 8",
        published.glm_51,
        PRO_6000,
        {**GLM, "decode_context_parallel_size": 8},
        (55.67,),
        (7.01,),
        (7684,),
    ),
    Run(
        "Qwen3.5 27B, to FP8",
        published.qwen_27b,
        179,
        {"quantization": "fp8", "enforce_eager": True},
        (28.0,),
        per_request=(16.173,),
    ),
    Run("Qwen3.6 35B NVFP4", published.qwen_35b, 31.84, QWEN_35B, per_request=(1.38,), release="0.24.0"),
    Run("Nemotron Nano 9B", published.nemotron_9b, 44.4, {"max_model_len": 8192}, (16.56,)),
    Run(
        "DeepSeek V4 Flash, TP 2",
        published.deepseek_v4_flash,
        H200,
        {**FP8, "tp": 2, "max_model_len": 8192},
        (74.08,),
        release="0.35.0",
    ),
    Run(
        "DeepSeek V4 Flash, 1M tokens", published.deepseek_v4_flash, 121, V4_LONG, per_request=(7.6,), release="0.35.0"
    ),
    Run(
        "DeepSeek V4 Flash, 30,000 tokens",
        published.deepseek_v4_flash,
        95,
        V4_FAILED,
        per_request=(6.66,),
        release="0.22.0",
        started=False,
    ),
]


def row(run):
    cells = {"weights": [], "cache": [], "working": []}
    for kind, real, ours in run.figures():
        places = 0 if real > 1000 else 2
        cells[kind].append(f"{real:,.{places}f} / {ours:,.{places}f}{'' if agrees(kind, real, ours) else ' (miss)'}")
    return f"| {run.name} | {' | '.join('; '.join(each) for each in cells.values())} | {run.plan()['verdict']} |"


if __name__ == "__main__":
    print(*map(row, RUNS), sep="\n")
