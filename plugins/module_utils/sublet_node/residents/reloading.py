"""The containers that lose their GPUs when systemd reloads.

NVIDIA's hook opens the devices behind the back of systemd, which closes them again at each daemon-reload. That holds
only under Docker's systemd cgroup driver, and not for devices that were named with --device or through CDI.
"""

from __future__ import annotations

from contextlib import suppress

from .. import system
from . import containers


def harms() -> list[str]:
    """The names of those that are running now."""
    with suppress(OSError):
        running = containers.running("docker", None) if "docker" in containers.in_use() else []
        hooked = [each.name for each in running if each.has_gpus_by_hook]
        if hooked and system.run(["docker", "info", "--format={{.CgroupDriver}}"]).stdout.strip() == "systemd":
            return hooked
    return []


def may_harm() -> bool:
    """Whether any container runs, for a reload that is only tidy: there may be ways to a GPU that we do not know."""
    with suppress(OSError):
        return any(containers.names(engine, None) for engine in containers.in_use())
    return True
