"""vLLM, on Ray or without it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from packaging.version import Version

from sublet.engines import Engine, Flags, serve_flags
from sublet.engines.vllm import launchers, log_lines, patching, running, tuning
from sublet.engines.vllm.releases import keeps_ranks_on_ray, measures_the_cache, samples_with_flashinfer, usual_share
from sublet.launch.launch import Launch, Process
from sublet_node import layout
from sublet_node.findings import Finding

if TYPE_CHECKING:
    from sublet.launch.fleet import Fleet
    from sublet.trial import Trial


def _script(name: str) -> str:
    return Path(__file__).with_name("scripts").joinpath(name).read_text(encoding="utf-8")


class Vllm(Engine):
    name = "vllm"
    title = "vLLM"
    packages = running.DECISIVE_PACKAGES
    default_flags = running.DEFAULT_FLAGS
    share_flag = "gpu-memory-utilization"
    sequences_flag = "max-num-seqs"
    flag_check = running.FLAG_CHECK
    validator = _script("validate.py")
    warm_up = validator + _script("warm_up.py")
    flag_help = "vllm serve --help=all"
    api_key_variable = running.API_KEY_VARIABLE
    unguarded = "/invocations, which runs inference, /tokenize and /metrics"
    nvcc_fix = log_lines.NVCC_FIX

    early_imports = ("vllm.entrypoints.cli.main", "vllm.entrypoints.cli.serve")
    uses_ray = True
    is_planned = True
    auto_flag = serve_flags.OFFLOAD_FLAG
    is_rehearsed = True
    patches = patching.PATCHES
    own_keys = ("patches", "layer_split", "moe_configs")

    fatal_lines = log_lines.FATAL_LINES
    known_causes = log_lines.KNOWN_CAUSES
    echoes = log_lines.ECHOES
    milestones = log_lines.MILESTONES
    stalls = log_lines.STALLS
    remarks = log_lines.REMARKS
    memory_lines = log_lines.MEMORY_LINES

    def gpu_share(self, flags: Flags, release: str = "") -> float:
        if self.share_flag in flags or measures_the_cache(release):
            return super().gpu_share(flags)
        return usual_share(release)

    def requirements(self, releases: Mapping[str, str]) -> list[str]:
        if "ray" not in releases:
            return [f"vllm=={releases['vllm']}"]
        # 0.33 removed the executor that needs Ray's compiled graphs.
        extras = "default,cgraph" if Version(releases["vllm"]).release < (0, 33) else "default"
        return [f"ray[{extras}]=={releases['ray']}", f"vllm=={releases['vllm']}"]

    def defaults(self, releases: Mapping[str, str]) -> Flags:
        unused = None if "ray" in releases else launchers.BACKEND_FLAG
        return {name: value for name, value in self.default_flags.items() if name != unused}

    def conflicts(self, flags: Flags, releases: Mapping[str, str]) -> Iterable[str]:
        return launchers.conflicts(flags, "ray" in releases)

    def launch(self, trial: "Trial", fleet: "Fleet") -> Launch:
        tuned = {f"{layout.MOE_CONFIGS}/{file.name}": file for file in tuning.moe_configs(trial)}
        own = running.split_environment(trial.split())
        own |= {running.MOE_CONFIGS_VARIABLE: layout.MOE_CONFIGS} if tuned else {}
        if trial.runtime.ray:
            diffs = [each for each in trial.patches if each not in self.patches]  # Ours matter only to workers.
            variables = patching.driver_environment(trial.patches) | own
            variables |= patching.environment(diffs, fleet.head_node.host["env"])
            server = Process(fleet.head_node.name, running.command(trial.flags()), variables)
            return replace(Launch.on_ray(fleet, server, trial.runtime.ray), files=tuned)
        processes = [  # No launcher passes variables on to another.
            replace(each, env=patching.environment(trial.patches, fleet.nodes[each.node].host["env"]) | own)
            for each in launchers.processes(trial.flags(), fleet)
        ]
        return replace(Launch.of(fleet, processes, trusts_its_ports=True), files=tuned)  # Its queues carry pickle.

    def command(self, flags: Flags, has_key: bool) -> list[str]:
        return running.command(flags)

    def environment(self, address: str, cache: str) -> dict[str, str]:
        return running.node_environment(address, cache)

    def cuda_major(self, release: str) -> int:
        return running.cuda_major(release)

    def needs_nvcc(self, flags: Flags, capability: int) -> bool:
        return running.needs_nvcc(flags, capability)

    def ptx_driver(self, release: str) -> int | None:
        return running.ptx_driver(release)

    def sampler_fix(self, release: str, variables: Mapping[str, Any]) -> str | None:
        is_used = str(variables.get(running.SAMPLER_VARIABLE, int(samples_with_flashinfer(release)))) != "0"
        return log_lines.SAMPLER_FIX if is_used else None

    def patience(self, seconds: int) -> Mapping[str, str]:
        return dict.fromkeys(running.TIMEOUT_VARIABLES, str(seconds)) if seconds > running.USUAL_TIMEOUT else {}

    def hazards(self, trial: "Trial", gpu_nodes: int) -> Iterable[Finding]:
        release, flags = trial.runtime.release, trial.flags()
        is_old = str(trial.env.get(running.V2_EXECUTOR, int(keeps_ranks_on_ray(release)))) == "0"
        has_stages = flags.get("pipeline-parallel-size", 1) > 1
        if trial.runtime.ray and is_old and has_stages and gpu_nodes > 2 and patching.RANKS not in trial.patches:
            message = f"With GPUs on {gpu_nodes} nodes, vLLM {release} can mix up its stages and die after loading them"
            yield Finding("ray-ranks", message, log_lines.RANKS_FIX)

    def offload_evidence(self, flags: Flags) -> Sequence[str]:
        return log_lines.OFFLOAD_EVIDENCE if serve_flags.offloads(flags) else []


ENGINE = Vllm()
