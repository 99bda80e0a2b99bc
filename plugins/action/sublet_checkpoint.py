"""Lists a checkpoint's files with their hashes, and says where they are to go."""

from typing import Any

from sublet.checkpoint import contents, on_nodes, work
from sublet.playing.action import ControllerAction, plain
from sublet.trial import Model


class ActionModule(ControllerAction):
    _requires_connection = False

    def act(
        self, task_vars: Any, model: Any, known: Any, held: Any, sources: Any, deep: bool, holds: str = "checkpoint"
    ) -> dict[str, Any]:
        model, hosts = Model.model_construct(**plain(model)), self.of_each(task_vars, "sublet_host")
        for node, host in hosts.items():  # Only the nodes whose GPUs the engine uses need the weights.
            host["gpus"] = list(self.variables_of(task_vars, node)["sublet_trial"]["gpus"])
        key, waived = contents.key(model), list(task_vars["sublet_trial"]["settings"]["waive"])
        archived = (c["manifest"] for each in plain(held).values() for c in each.get("copies", []) if key in c["keys"])
        known = plain(known) or next(archived, None)
        found = {node: each for node, each in plain(sources).items() if not each.get("skipped")}
        if found:
            manifest, in_place, source = on_nodes.manifest(model, known, found, hosts, waived, self.say)
        else:
            manifest, in_place, source = contents.manifest(model, known, self.say, deep, holds), {}, {}
        staging = work.staging(manifest, key, hosts, in_place, source, waived)
        if any(each.get("unhashed") for each in found.values()):
            stored = [
                e for facts in self.of_each(task_vars, "sublet_facts").values() for e in facts["checkpoints"].values()
            ]
            copies = [c["manifest"] for each in plain(held).values() for c in each.get("copies", []) if c["manifest"]]
            staging = work.ahead(staging, hosts, [*stored, *copies])
        return {"manifest": manifest, "work": {**staging, "has_origin": contents.is_in_reach(model)}}
