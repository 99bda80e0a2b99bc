"""The trial's lock, resolved if it names none; and, with `fetch`, the files that one node installs.

With `glibc`, the node's release, it refuses a lock that would not work there.
"""

from typing import Any

from sublet.playing.action import ControllerAction
from sublet.runtime import lock, suitability
from sublet.trial import Runtime
from sublet_node import files, system


class ActionModule(ControllerAction):
    _requires_connection = False

    def act(
        self, task_vars: Any, runtime: Any, machine: str, gpu: bool, fetch: bool = False, glibc: str = ""
    ) -> dict[str, Any]:
        wanted = Runtime.model_validate(runtime)
        locked = lock.obtain(wanted, str(machine))
        if wanted.image:
            from sublet.runtime import images  # slow to import

            return {"image": images.described(locked), "versions": {}, "cuda": False}
        packages = locked.for_node(gpu)
        if glibc:
            return self.judge(task_vars, list(suitability.findings(locked, gpu, str(glibc))))
        if fetch:
            from sublet.runtime.fetch import bundle  # slow to import, and needed once

            self.say(f"fetching {len(packages)} packages, {system.amount(sum(each.size for each in packages))}")
            return {"files": bundle(locked, gpu, wanted)}
        decisive = ("python", *wanted.decisive())
        # conda-forge calls torch pytorch.
        versions = {each.name.replace("pytorch", "torch"): each.version for each in packages}
        return {
            "versions": {name: versions[name].partition("+")[0] for name in decisive if name in versions},
            "cuda": gpu and suitability.wants_cuda(locked),
            "folder": f"py{versions['python']}-{files.fingerprint([each.sha256 for each in packages])}",
        }
