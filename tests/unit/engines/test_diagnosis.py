"""The logs are our own, written around the lines in vLLM's and Ray's source. None is from a GPU."""

import pytest

from sublet.engines.vllm import log_lines
from sublet_node.serving import diagnosis

SERVED = {
    "known_causes": log_lines.KNOWN_CAUSES,
    "remarks": log_lines.REMARKS,
    "nodes": {"10.0.0.11": "head", "10.0.0.12": "worker"},
}
OFFLOADING = SERVED | {"offload_evidence": log_lines.OFFLOAD_EVIDENCE}
GENERIC = "RuntimeError: Engine core initialization failed. See root cause above."
REMOTE = "(EngineCore pid=7) (RayWorkerWrapper pid=9, ip=10.0.0.12) "
LOCAL = "(EngineCore pid=7) (RayWorkerWrapper pid=8) "
OUT_OF_MEMORY = "ERROR 04-29 [ray_utils.py:74] torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 4.00 GiB"


@pytest.mark.parametrize(
    ("line", "id", "fix"),
    [
        ("ValueError: Free memory is less than desired GPU memory utilization", "gpu-busy", "trial.quiet"),
        (OUT_OF_MEMORY, "gpu-short", "cpu-offload-gb"),
        ("ValueError: No available memory for the cache blocks.", "gpu-short", "max-model-len"),
        ("torch.AcceleratorError: CUDA error: out of memory", "ram-short", "pinned"),
        ("OutOfMemoryError: Task was killed due to the node running low on memory.", "ram-short", "Offload less"),
        ("RuntimeError: Could not find nvcc and default cuda_home", "compiler-missing", "TRITON_ATTN"),
        ("RuntimeError: Failed to find C compiler.", "compiler-missing", "gcc"),
        ("RuntimeError: The NVIDIA driver on your system is too old", "driver-old", "upgraded"),
        ("RuntimeError: NCCL error: unhandled system error", "fabric-collective", "NCCL_P2P_DISABLE"),
        ("RuntimeError: Gloo connectFullMesh failed with Connection refused", "fabric-collective", "every port"),
        ("KeyError: 'rope'", "server-failed", "trial.logs"),
    ],
)
def test_the_cause_its_node_and_its_fix_are_given_and_not_the_generic_line(line, id, fix):
    found = diagnosis.of_death([f"{LOCAL}INFO 04-29 Loading", REMOTE + line, GENERIC], SERVED)
    assert (found.id, found.node) == (id, "worker")
    assert found.message.endswith(line.rpartition("] ")[2])
    assert fix in found.fix


def test_a_local_workers_error_is_not_blamed_on_a_neighbouring_line():
    assert diagnosis.of_death([f"{REMOTE}INFO 04-29 Loading", LOCAL + OUT_OF_MEMORY, GENERIC], SERVED).node == ""


def test_an_error_that_the_driver_relays_names_its_node():
    lines = ["RayTaskError: ray::RayWorkerWrapper.execute_method() (pid=9, ip=10.0.0.12)", "  File x", OUT_OF_MEMORY]
    assert diagnosis.of_death(lines, SERVED).node == "worker"


def test_the_cause_is_preferred_to_the_peers_failure_that_follows_from_it():
    found = diagnosis.of_death(
        [f"{LOCAL}RuntimeError: NCCL error: remote process exited", REMOTE + OUT_OF_MEMORY], SERVED
    )
    assert (found.id, found.node) == ("gpu-short", "worker")


def test_the_offload_assertion_is_the_trials_fault_and_no_nodes():
    found = diagnosis.of_death([f"{REMOTE}AssertionError: Cannot re-initialize the input batch"], SERVED)
    assert (found.id, found.node) == ("offload-assertion", "")


def test_offload_that_was_asked_for_needs_evidence():
    logged = [f"{REMOTE}INFO 04-29 Total CPU offloaded parameters: 64.01"]
    assert diagnosis.of_offload([GENERIC], OFFLOADING).id == "offload-missing"
    assert diagnosis.of_offload(logged, OFFLOADING) is diagnosis.of_offload([GENERIC], SERVED) is None
    assert "ignored the flag" in diagnosis.of_death([OUT_OF_MEMORY], OFFLOADING).message
    assert "ignored the flag" not in diagnosis.of_death([*logged, OUT_OF_MEMORY], OFFLOADING).message


def test_a_missing_moe_configuration_is_noted_once_a_node_with_its_file():
    line = "WARNING 04-29 Using default MoE config. Config file not found at /x/E=512,N=1024,device_name={}.json"
    lines = [LOCAL + line.format("Full"), LOCAL + line.format("Full"), REMOTE + line.format("Max-Q")]
    notes = {each.node: each.message.rpartition("=")[2] for each in diagnosis.remarks(lines, SERVED)}
    assert notes == {"": "Full.json", "worker": "Max-Q.json"}
