"""What vLLM's and Ray's log lines mean. The head's endpoint file carries these, so node code knows no engine."""

from sublet.engines.vllm import patching

_NO_PLACEMENT = "Waiting for creating a placement group"
# The engine can be dead for a while before the server's process ends, and would wait 30 minutes for a placement.
FATAL_LINES = ["EngineCore failed to start", "Engine core initialization failed", "EngineDeadError", _NO_PLACEMENT]
OFFLOAD_EVIDENCE = ["Total CPU offloaded parameters:", "[PrefetchOffloader] Initialized"]

NVCC_FIX = "Install the CUDA toolkit at sublet_cuda_home, or avoid it with attention-backend: TRITON_ATTN under serve."
C_COMPILER_FIX = "Install gcc and g++ on the node, and Python's headers if the environment is adopted."
NCCL_FIX = (
    'Within one node, set NCCL_P2P_DISABLE: "1" in sublet_env. Between nodes, set sublet_infiniband to false, '
    "and open the fabric in the firewall. NCCL_DEBUG: INFO says more."
)
GLOO_FIX = "Let the GPU nodes reach each other on every port of the fabric, and check sublet_fabric_interface."
RAM_FIX = "Offload less, lower object_store, or have memory freed on the node. invoke trial.plan counts pinned RAM."
_MORE_ROOM = "Raise cpu-offload-gb or set it to auto, or lower max-model-len. invoke trial.plan says what fits."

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
        {"id": "compiler-missing", "fix": NVCC_FIX},
        ["Could not find nvcc", "nvcc: not found", "Ninja build failed", "No such file or directory: 'ninja'"],
    ),
    ({"id": "compiler-missing", "fix": C_COMPILER_FIX}, ["Failed to find C compiler", "Python.h: No such file"]),
    (
        {"id": "placement-failed", "fix": "Run invoke trial.stop, then invoke trial.ray and invoke trial.fabric."},
        [_NO_PLACEMENT, "Cannot provide a placement group", "Current node has no GPU available"],
    ),
    (
        {"id": "fabric-collective", "fix": GLOO_FIX},
        ["Gloo connectFullMesh failed", "Every node should have a unique IP", "Unable to find address for"],
    ),
    (
        {"id": "ram-short", "fix": f"If journalctl -k on the node shows that the kernel killed it: {RAM_FIX}"},
        ["connection error code 2. End of file"],
    ),
    (
        {"id": "port-in-use", "fix": "Set another port under serve, or move sublet's ports with sublet_ray_port."},
        ["EADDRINUSE", "Address already in use"],
    ),
    (
        {"id": "fabric-unreachable", "fix": GLOO_FIX},
        ["The client socket has timed out", "seconds waiting for clients"],
    ),
    ({"id": "fabric-collective", "fix": NCCL_FIX}, ["NCCL error"]),
    (
        {"id": "server-failed", "fix": "A stage is slow or stuck. Try RAY_CGRAPH_get_timeout: 900 in sublet_env."},
        ["RayChannelTimeoutError"],
    ),
]
KNOWN_CAUSES = [
    {
        "line": patching.PATCHES["offload-hybrid-kv"]["obstacle"],
        "id": "offload-assertion",
        "fix": "Add offload-hybrid-kv to the trial's patches, then run invoke trial.patch and trial.serve.",
        "of_trial": True,  # Every worker meets it, so no node is to blame.
    },
    *({"line": line, **cause} for cause, lines in _CAUSES for line in lines),
]
REMARKS = [
    {
        "line": "Using default MoE config",
        "id": "moe-untuned",
        "fix": "It serves all the same. Make that file with vLLM's benchmark_moe.py --tune; name it in moe_configs.",
    }
]
