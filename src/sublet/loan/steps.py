"""The steps of bringup. Each is one section of the runbook, one playbook and one task."""

STEPS = {
    "preflight": "Read-only checks of every node, all findings at once.",
    "runtime": "The same Python patch release and Ray everywhere, vLLM on GPU nodes.",
    "stage": "The checkpoint on every GPU node, checksummed.",
    "lease": "Take the nodes, record the starting state, start the timer that gives them back.",
    "shm": "Grow /dev/shm to fit the object store.",
    "ray": "A Ray cluster on the fabric: sublet's own is kept if it is healthy, and replaced if it is stale.",
    "fabric": "Pin each node's NCCL and Gloo settings, test the network, and rehearse on the GPUs.",
    "patch": "The vLLM patch, where the installed source needs it.",
    "quiet": "Do what the start can do ahead, stop the residents, and wait for GPU memory.",
    "smoke": "The optional short run; skipped while serving.",
    "serve": "The full run; ends with a known answer.",
}

# These fill the store, and need no loan.
PREPARE = ("preflight", "runtime", "stage")
