from __future__ import annotations

from typing import Literal

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node import files, layout
from ansible.module_utils.sublet_node.module import Json, serve
from ansible.module_utils.sublet_node.serving import startup

DOCUMENTATION = """
module: sublet_held
short_description: Waits until a held server has made its imports, or lets it go on
description: A process that has died, or is too slow, is left for the wait for the server to report.
options:
  state: {type: str, default: ready, choices: [ready, released], description: What is wanted.}
  processes: {type: list, elements: dict, default: [], description: "This node's, each with its `unit` and `name`."}
  logs: {type: str, default: "", description: The folder of their logs.}
  within: {type: int, default: 120, description: The most seconds to wait for each.}
"""


def job(
    state: Literal["ready", "released"] = "ready", processes: list[Json] = [], logs: str = "", within: int = 120
) -> Json:
    if state == "released":
        return {"changed": files.remove(layout.HOLD)}
    for each in processes:
        startup.await_line(each["unit"], f"{logs}/{each['name']}.log", layout.HELD_MARK, within)
    return {"held": True}


if __name__ == "__main__":
    serve(AnsibleModule, job, check_mode=False)
