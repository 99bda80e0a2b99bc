"""Starts this node's part in a copy. Each node works out the same routes, so none starts unless all can."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible import constants

from sublet.checkpoint import routes
from sublet.checkpoint.jobs import JobAction, hub_of
from sublet.playing.action import plain
from sublet_node import layout


class ActionModule(JobAction):
    def act(self, task_vars: Any, work: Any, checked: Any) -> dict[str, Any]:
        work, checked = plain(work), plain(checked)
        manifest, hosts = work["manifest"], self.of_each(task_vars, "sublet_host")
        parties = {}
        for name, place in work["places"].items():
            target, facts = checked[name]["target"], self.variables_of(task_vars, name)["sublet_facts"]
            copies = {**({place["source"]: {}} if place["source"] else {}), **checked[name]["copies"]}
            may_fetch = target and (target["hub"] == "open" or (target["hub"] == "token" and _hub_token()))
            hub = hub_of(hosts[name], manifest) if may_fetch else None
            port = hosts[name]["ray_port"] + layout.TRANSFER_PORT_OFFSET
            parties[name] = routes.Party(
                name, facts["address"], port, copies, target, hub, waive=place.get("waive", ())
            )
        routes.plan(manifest, list(parties.values()), work.get("has_origin", False))

        party = parties[task_vars["inventory_hostname"]]
        routes.tell(party, manifest, self.say)
        if self._task.check_mode or not (party.wanted or party.offered):
            return {"changed": bool(party.wanted), "uploads": [], "fetching": False, "serving": False}
        # The token goes only to the node that downloads, and only if the hub has asked for one.
        gated = party.target and party.target["hub"] == "token" and any("hub" in r[0] for _, r in party.wanted)
        settings = {
            "manifest": manifest,
            "keys": work["keys"],
            **party.settings(),
            "unhashed": work["places"][party.name].get("unhashed"),
            "token": _token_of_this_run(),
            "hub_token": _hub_token() if gated else None,
        }
        return {
            "id": self.start(task_vars, self.job(task_vars, work["what"], "copy", settings)),
            "uploads": [name for name, choices in party.wanted if "upload" in choices[0]],
            "fetching": bool(party.wanted),
            "serving": bool(party.offered),
        }


def _hub_token() -> str | None:
    from huggingface_hub import get_token  # slow to import

    return get_token()


def _token_of_this_run() -> str:
    """Shared through Ansible's private folder for the run, since a result or a variable could be shown."""
    shared, own = (Path(constants.DEFAULT_LOCAL_TMP, f"sublet-token{each}") for each in ("", os.getpid()))
    own.write_text(secrets.token_hex(32))
    with suppress(FileExistsError):
        os.link(own, shared)
    return shared.read_text()
