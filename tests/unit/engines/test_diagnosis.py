"""The logs are our own, written around the lines in vLLM's and Ray's source. None is from a GPU."""

import pytest

from sublet.engines.vllm import ENGINE, log_lines
from sublet_node.serving import diagnosis

SERVED = {
    **ENGINE.log_guide(),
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
        ("RuntimeError: Error 803: system has unsupported display driver / cuda driver", "driver-old", "Reboot"),
        ("RuntimeError: Error 804: forward compatibility was attempted on non supported HW", "driver-old", "compat"),
        ("RuntimeError: CUDA error: no kernel image is available for execution", "server-failed", "compute capability"),
        ("ImportError: _C.abi3.so: undefined symbol: _ZN3c104cuda9SetDeviceEi", "server-failed", "another torch"),
        ("ValueError: Model architectures ['New'] are not supported for now.", "server-failed", "later vLLM"),
        ("OSError: We couldn't connect to 'https://huggingface.co' to load the files", "server-failed", "tokenizer"),
        ("KeyError: 'invalid tool call parser: glm99 (chose from { glm45 })'", "server-failed", "parsers"),
        ("ValueError: max_num_seqs (1024) exceeds available Mamba cache blocks (856).", "gpu-short", "max-num-seqs"),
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


API, OTHER = "(APIServer pid=1) ", "(Worker_TP1 pid=71) ERROR 02-08 08:39:04 [multiproc_executor.py:852] "
WORKER = OTHER.replace("TP1 pid=71", "TP0 pid=70")
TRACEBACK = "Traceback (most recent call last):"
INVALID = f"{API}pydantic_core._pydantic_core.ValidationError: 1 validation error for ModelConfig"
TOO_LONG = "Value error, User-specified max_model_len (8192) is greater than the derived max_model_len"
SAMPLER = "RuntimeError: CUDA out of memory occurred when warming up sampler with 1024 dummy requests."
LOST = "ERROR 04-29 [core.py:1] Worker unexpectedly exits with a connection error code 2. End of file."
ACTOR = "ERROR 04-29 [core.py:1] ray.exceptions.ActorDiedError: The actor died unexpectedly."
NCCL = f"{REMOTE}INFO 04-29 09:00:00 [pynccl.py:112] vLLM is using nccl==2.27.5"
READY = f"{API}INFO:     Application startup complete."
MISLEADING = {
    "pydantic": ([INVALID, f"{API}  {TOO_LONG} [type=value_error, input_value=1]"], TOO_LONG, "max-model-len"),
    "pydantic-unknown": ([INVALID, f"{API}  Value error, Odd [type=value_error]"], "Value error, Odd", "trial.logs"),
    "pydantic-field": (
        [INVALID, f"{API}max_num_seqs", f"{API}  Input should be positive [type=greater_than]"],
        "max_num_seqs: Input should be positive",
        "trial.logs",
    ),
    "sampler": ([OUT_OF_MEMORY, WORKER + SAMPLER, GENERIC], SAMPLER, "Lower max-num-seqs"),
    "crash": ([f"{REMOTE}*** SIGSEGV received at time=1 on cpu 3 ***", ACTOR, LOST], "*** SIGSEGV received", "crashed"),
    "killed": ([ACTOR, LOST, GENERIC], LOST.partition("] ")[2], "journalctl -k"),
    "crash-on-the-way-out": (["KeyError: 'rope'", "Segmentation fault"], "KeyError: 'rope'", "trial.logs"),
    "known-assertion": (
        [f"{WORKER}    assert num_cache_lines >= batch", f"{WORKER}    ^^^^^^", f"{WORKER}AssertionError", GENERIC],
        "assert num_cache_lines >= batch",
        "max-num-seqs",
    ),
    "interleaved-assertion": (
        [f"{WORKER}    assert a == b", f"{OTHER}  File x", f"{WORKER}  ^^^", f"{WORKER}AssertionError", GENERIC],
        "AssertionError at assert a == b",
        "trial.logs",
    ),
    "survived-warning": (
        ["WARNING 04-29 [a.py:1] RuntimeError: Ninja build failed", "KeyError: 'rope'", GENERIC],
        "KeyError: 'rope'",
        "trial.logs",
    ),
    "survived-error": (
        ["ERROR 04-29 [a.py:1] Failed to import kernels. Error: no module", TRACEBACK, "KeyError: 'rope'"],
        "KeyError: 'rope'",
        "trial.logs",
    ),
    "survived-start": ([OUT_OF_MEMORY, READY, "KeyError: 'rope'"], "KeyError: 'rope'", "trial.logs"),
    "one-replica": (["KeyError: 'rope'", "INFO GPU KV cache size: 9", GENERIC], "KeyError: 'rope'", "trial.logs"),
    "wrapper-first": ([GENERIC, f"{WORKER}KeyError: 'rope'"], "KeyError: 'rope'", "trial.logs"),
    "peer-first": (["KeyError: 'rope'", "RuntimeError: NCCL error: unhandled"], "KeyError: 'rope'", "trial.logs"),
    "wrapper-alone": (["INFO loading", GENERIC, "bye"], GENERIC, "trial.logs"),
    "placement": (
        ["INFO 04-29 [ray_utils.py:1] Waiting for creating a placement group of specs for 70 seconds."],
        "Waiting for creating a placement group of specs for 70 seconds.",
        "trial.ray",
    ),
    "ranks": (
        ["KeyError: 'model.layers.24.self_attn.attn'"],
        "KeyError: 'model.layers.24.self_attn.attn'",
        "ray-worker-ranks",
    ),
    "silence": ([NCCL], "it got no further than 'vLLM is using nccl==2.27.5'", "NCCL_P2P_DISABLE"),
}


@pytest.mark.parametrize(("lines", "cause", "fix"), MISLEADING.values(), ids=list(MISLEADING))
def test_the_first_real_cause_is_found_past_wrappers_and_warnings(lines, cause, fix):
    found = diagnosis.of_death(lines, SERVED)
    assert found.message == f"The server died: {cause}"
    assert fix in found.fix


@pytest.mark.parametrize(
    "lines",
    [
        [NCCL, "INFO rank 0 in world size 2 is assigned as DP rank 0"],
        ["INFO Waiting for creating a placement group of specs", "ERROR [a.py:1] OSError: retrying", NCCL, READY],
        ["    except OSError:", "WARNING 04-29 [a.py:1] Could not find nvcc"],
    ],
)
def test_a_log_of_a_server_that_is_well_shows_no_failure(lines):
    assert diagnosis.of_log(lines, SERVED) is None
