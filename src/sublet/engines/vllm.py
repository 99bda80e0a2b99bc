"""vLLM, on Ray. sublet.engine has the details that the plan and the patch need too."""

from collections.abc import Mapping, Sequence

from packaging.version import Version

from sublet import engine, engine_log
from sublet.engines import Engine, Flags


class Vllm(Engine):
    name = "vllm"
    title = "vLLM"
    packages = engine.DECISIVE_PACKAGES
    default_flags = engine.DEFAULT_FLAGS
    share_flag = "gpu-memory-utilization"
    sequences_flag = "max-num-seqs"
    flag_check = engine.FLAG_CHECK
    flag_help = "vllm serve --help=all"
    api_key_variable = engine.API_KEY_VARIABLE
    unguarded = "/invocations, which runs inference, /tokenize and /metrics"
    nvcc_fix = engine_log.NVCC_FIX

    uses_ray = True
    is_planned = True
    own_keys = ("patches", "layer_split", "moe_configs")

    fatal_lines = engine_log.FATAL_LINES
    known_causes = engine_log.KNOWN_CAUSES
    remarks = engine_log.REMARKS
    memory_lines = ("Model loading took", "Total CPU offloaded parameters", "KV cache memory:", "KV cache size:")

    def requirements(self, releases: Mapping[str, str]) -> list[str]:
        # 0.33 removed the executor that needs Ray's compiled graphs.
        extras = "default,cgraph" if Version(releases["vllm"]).release < (0, 33) else "default"
        return [f"ray[{extras}]=={releases['ray']}", f"vllm=={releases['vllm']}"]

    def command(self, flags: Flags, has_key: bool) -> list[str]:
        return engine.command(flags)

    def environment(self, address: str, cache: str) -> dict[str, str]:
        return engine.node_environment(address, cache)

    def cuda_major(self, release: str) -> int:
        return engine.cuda_major(release)

    def needs_nvcc(self, flags: Flags, capability: int) -> bool:
        return engine.needs_nvcc(flags, capability)

    def offload_evidence(self, flags: Flags) -> Sequence[str]:
        return engine_log.OFFLOAD_EVIDENCE if engine.offloads(flags) else []


ENGINE = Vllm()
