"""A vLLM platform plugin that runs the official CUDA wheel of 0.19.1 on CPUs.

The lab's inventory puts it on PYTHONPATH. Scheduling, the model runner, pipeline stages and the
Ray executor stay vLLM's own; only its compiled kernels are replaced.
"""


def platform() -> str:
    return "lab_kernels.platform.LabPlatform"
