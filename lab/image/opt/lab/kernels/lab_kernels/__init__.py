"""A vLLM platform plugin that runs the official CUDA wheels of 0.19.1 and 0.36.0 on CPUs.

The lab's inventory puts it on PYTHONPATH. Scheduling, the model runner, pipeline stages and the
Ray executor stay vLLM's own; only its compiled kernels are replaced.
"""

import os
import time
from importlib.metadata import version
from pathlib import Path


def _lower_priority() -> None:
    """Of this unit as a whole. The kernel takes one such change in 100 ms."""
    for _ in range(20):
        try:
            Path("/proc/self/autogroup").write_text("12")
        except BlockingIOError:
            time.sleep(0.1)
        except OSError:
            return
        else:
            return


def platform() -> str:
    # Idle workers spin a core each, so our units give way to Ansible. The server's and Ray's must do so
    # alike: the server spins too as it waits, and would starve workers of a lower priority.
    if "INVOCATION_ID" in os.environ or "LAB_IMAGE" in os.environ:
        _lower_priority()
    return f"lab_kernels.platform.{'Lab' if version('vllm').startswith('0.19.') else 'Current'}Platform"
