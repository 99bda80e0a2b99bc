"""What vLLM's and Ray's log lines mean. The head's endpoint file carries these, so node code knows no engine."""

from sublet.engines.vllm import patching

_NO_PLACEMENT = "Waiting for creating a placement group"
# vLLM says so after 10, 30, 70 and 150 s, and would wait 30 minutes. A busy cluster may need the first two.
_LONG_UNPLACED = [f"{_NO_PLACEMENT} of specs for {tens}" for tens in (7, 15)]
# The engine can be dead for a while before the server's process ends.
FATAL_LINES = ["EngineCore failed to start", "Engine core initialization failed", "EngineDeadError", *_LONG_UNPLACED]
ECHOES = [
    "Engine core initialization failed",
    "WorkerProc initialization failed",
    "EngineDeadError",
    "ActorDiedError",
    "RayActorError",
    "RuntimeError: cancelled",
    "BrokenPipeError",
    "Connection closed by peer",
    "remote process exited",
]
MILESTONES = ["KV cache size:", "Application startup complete"]
MEMORY_LINES = [
    "Model loading took",
    "Total CPU offloaded parameters",
    "KV cache memory:",
    "KV cache size:",
    "Maximum concurrency for",
]
OFFLOAD_EVIDENCE = ["Total CPU offloaded parameters:", "[PrefetchOffloader] Initialized"]

NVCC_FIX = "Install the CUDA toolkit at sublet_cuda_home, or avoid it with attention-backend: TRITON_ATTN under serve."
SAMPLER_FIX = 'Install a current CUDA toolkit at sublet_cuda_home, or set VLLM_USE_FLASHINFER_SAMPLER: "0" under env.'
RANKS_FIX = f"Add {patching.RANKS} to the trial's patches, or use vLLM 0.21 or later."
C_COMPILER_FIX = "Install gcc and g++ on the node, and Python's headers if the environment is adopted."
NCCL_FIX = (
    'Within one node, set NCCL_P2P_DISABLE: "1" in sublet_env. Between nodes, set sublet_infiniband to false, '
    "and open the fabric in the firewall. NCCL_DEBUG: INFO says more."
)
GLOO_FIX = "Let the GPU nodes reach each other on every port of the fabric, and check sublet_fabric_interface."
RAM_FIX = "Offload less, lower object_store, or have memory freed on the node. invoke trial.plan counts pinned RAM."
_MORE_ROOM = "Raise cpu-offload-gb or set it to auto, or lower max-model-len. invoke trial.plan says what fits."
_UNPLACED = {"id": "placement-failed", "fix": "Run invoke trial.stop, then invoke trial.ray and invoke trial.fabric."}
_KILLED = f"If journalctl -k on the node shows that the kernel killed it: {RAM_FIX}"
_CRASHED = (
    'Native code crashed. Try enforce-eager: true under serve; PYTHONFAULTHANDLER: "1" in sublet_env shows where.'
)


def _failed(fix: str) -> dict[str, str]:
    return {"id": "server-failed", "fix": fix}


# The first that the log has is the cause, so those that lead to others come first.
_CAUSES: list[tuple[dict[str, str], list[str]]] = [
    (
        {"id": "gpu-busy", "fix": "Run invoke trial.quiet, or lower gpu-memory-utilization."},
        ["less than desired GPU memory utilization"],
    ),
    (
        {"id": "ram-short", "fix": RAM_FIX},
        ["node running low on memory", "due to memory pressure (OOM)", "DefaultCPUAllocator: can't allocate memory"],
    ),
    # These need memory outside vLLM's budget, so offloading would only give more of it to the cache.
    (
        {"id": "gpu-short", "fix": "Lower max-num-seqs or gpu-memory-utilization under serve."},
        ["out of memory occurred when warming up"],
    ),
    (
        {"id": "gpu-short", "fix": "Lower max-num-seqs under serve: each request needs a block of recurrent state."},
        ["exceeds available Mamba cache", "assert num_cache_lines >= batch"],
    ),
    (
        {"id": "gpu-short", "fix": _MORE_ROOM},
        [
            "not enough GPU memory",
            "CUDA out of memory",
            "No available memory for the cache blocks",
            "To serve at least one request",
        ],
    ),
    # cudaHostAlloc, which pins the offloaded weights, fails in these words.
    ({"id": "ram-short", "fix": RAM_FIX}, ["CUDA error: out of memory"]),
    (
        {"id": "driver-old", "fix": "Have the NVIDIA driver upgraded, or use an earlier vLLM."},
        ["NVIDIA driver on your system is too old", "CUDA driver version is insufficient", "unsupported toolchain"],
    ),
    (
        {
            "id": "driver-old",
            "fix": "The CUDA library and the kernel's driver differ. Reboot if the driver was upgraded; "
            "otherwise take CUDA's compat folder off LD_LIBRARY_PATH, or have the driver upgraded.",
        },
        ["Error 803: system has unsupported display driver", "Error 804: forward compatibility was attempted"],
    ),
    (
        _failed("This build has no kernels for the GPU. Use a vLLM that was built for its compute capability."),
        ["no kernel image is available"],
    ),
    (
        _failed("This GPU cannot run that quantization. Use a checkpoint in another format."),
        ["is not supported for the current GPU"],
    ),
    (
        _failed("A library was built for another torch or CUDA. Use a build of vLLM with the packages that it pins."),
        ["undefined symbol"],
    ),
    (
        _failed("Use a later vLLM, or a nightly, that knows this architecture."),
        ["are not supported for now", "Transformers does not recognize this architecture"],
    ),
    (
        _failed("The checkpoint has code of its own. If you trust it, set trust-remote-code: true under serve."),
        ["`--trust-remote-code` flag", "contains custom code which must be executed"],
    ),
    (_failed("Lower max-model-len under serve to the model's own limit."), ["User-specified max_model_len"]),
    (
        _failed("Name one of the parsers that it lists, or use a later vLLM."),
        ["invalid tool call parser", "not found. Available parsers"],
    ),
    (
        _failed("Use tensor parallelism alone. If a drafter is the cause, leave out speculative-config."),
        ["Pipeline parallelism is not supported"],
    ),
    (
        _failed("It wants a file from the hub. Give that repository as tokenizer under serve, and sublet stages it."),
        ["couldn't connect to 'https://huggingface.co'", "offline mode is enabled", "LocalEntryNotFoundError"],
    ),
    (
        {"id": "compiler-missing", "fix": NVCC_FIX},
        ["Could not find nvcc", "nvcc: not found", "Ninja build failed", "No such file or directory: 'ninja'"],
    ),
    ({"id": "compiler-missing", "fix": C_COMPILER_FIX}, ["Failed to find C compiler", "Python.h: No such file"]),
    (
        _UNPLACED,
        ["Cannot provide a placement group", "Current node has no GPU available"],
    ),
    (
        {"id": "fabric-collective", "fix": GLOO_FIX},
        ["Gloo connectFullMesh failed", "Every node should have a unique IP", "Unable to find address for"],
    ),
    (
        {"id": "port-in-use", "fix": "Set another port under serve, or move sublet's ports with sublet_ray_port."},
        ["EADDRINUSE", "Address already in use"],
    ),
    (
        {"id": "fabric-unreachable", "fix": GLOO_FIX},
        ["The client socket has timed out", "seconds waiting for clients"],
    ),
]
# These also follow from other failures, so each is the cause only if none came before it.
_SYMPTOMS: list[tuple[dict[str, str], list[str]]] = [
    (_failed(_CRASHED), ["SIGSEGV received", "SIGABRT received", "Segfault encountered", "Segmentation fault"]),
    (_failed("See whether /dev/shm is full on the node, and raise object_store."), ["SIGBUS received", "Bus error"]),
    (
        {"id": "ram-short", "fix": _KILLED},
        ["connection error code 2. End of file", "died unexpectedly (exit code: -9)"],
    ),
    ({"id": "fabric-collective", "fix": NCCL_FIX}, ["NCCL error"]),
    (
        _failed("A stage is stuck, or is compiling for longer than start_timeout. Read every node's log."),
        ["RayChannelTimeoutError", "TimeoutError: RPC call to"],
    ),
    (_UNPLACED, _LONG_UNPLACED),
    # A KeyError on the name of another stage's layer.
    ({"id": "ray-ranks", "fix": f"On Ray with three GPU nodes: {RANKS_FIX}"}, [".self_attn.attn'", ".linear_attn'"]),
]
KNOWN_CAUSES = [
    {
        "line": patching.PATCHES["offload-hybrid-kv"]["obstacle"],
        "id": "offload-assertion",
        "fix": "Add offload-hybrid-kv to the trial's patches, then run invoke trial.patch and trial.serve.",
        "of_trial": True,  # Every worker meets it, so no node is to blame.
    },
    *({"line": line, **cause} for cause, lines in _CAUSES for line in lines),
    *({"line": line, "follows": True, **cause} for cause, lines in _SYMPTOMS for line in lines),
]
STALLS = [
    {
        "line": "vLLM is using nccl",
        "until": ["is assigned as", "Starting to load model", "Loading safetensors"],
        "id": "fabric-collective",
        "fix": NCCL_FIX,
    },
    {"line": _NO_PLACEMENT, "until": ["non_carry_over_env_vars", "world_size=", "vLLM is using nccl"], **_UNPLACED},
]
REMARKS = [
    {
        "line": "Using default MoE config",
        "id": "moe-untuned",
        "fix": "It serves all the same. Make that file with vLLM's benchmark_moe.py --tune; name it in moe_configs.",
    }
]
