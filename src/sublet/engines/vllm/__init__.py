"""vLLM, on Ray. sublet.engine has the details that the plan and the patch need too."""

from collections.abc import Mapping, Sequence

from packaging.version import Version

from sublet.engines import Engine, Flags, serve_flags
from sublet.engines.vllm import log_lines, running


class Vllm(Engine):
    name = "vllm"
    title = "vLLM"
    packages = running.DECISIVE_PACKAGES
    default_flags = running.DEFAULT_FLAGS
    share_flag = "gpu-memory-utilization"
    sequences_flag = "max-num-seqs"
    flag_check = running.FLAG_CHECK
    flag_help = "vllm serve --help=all"
    api_key_variable = running.API_KEY_VARIABLE
    unguarded = "/invocations, which runs inference, /tokenize and /metrics"
    nvcc_fix = log_lines.NVCC_FIX

    uses_ray = True
    is_planned = True
    own_keys = ("patches", "layer_split", "moe_configs")

    fatal_lines = log_lines.FATAL_LINES
    known_causes = log_lines.KNOWN_CAUSES
    remarks = log_lines.REMARKS
    memory_lines = ("Model loading took", "Total CPU offloaded parameters", "KV cache memory:", "KV cache size:")

    def requirements(self, releases: Mapping[str, str]) -> list[str]:
        # 0.33 removed the executor that needs Ray's compiled graphs.
        extras = "default,cgraph" if Version(releases["vllm"]).release < (0, 33) else "default"
        return [f"ray[{extras}]=={releases['ray']}", f"vllm=={releases['vllm']}"]

    def command(self, flags: Flags, has_key: bool) -> list[str]:
        return running.command(flags)

    def environment(self, address: str, cache: str) -> dict[str, str]:
        return running.node_environment(address, cache)

    def cuda_major(self, release: str) -> int:
        return running.cuda_major(release)

    def needs_nvcc(self, flags: Flags, capability: int) -> bool:
        return running.needs_nvcc(flags, capability)

    def offload_evidence(self, flags: Flags) -> Sequence[str]:
        return log_lines.OFFLOAD_EVIDENCE if serve_flags.offloads(flags) else []


ENGINE = Vllm()
