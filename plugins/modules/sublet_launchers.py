from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.bench import recording
from ansible.module_utils.sublet_node.module import Json, serve
from ansible.module_utils.sublet_node.serving import server

DOCUMENTATION = """
module: sublet_launchers
short_description: Describes this node's processes of the running server, or records every node's on the head
description: The report shows each one's script, and what it logged of its memory.
options:
  loan: {type: str, default: "", description: The loan's id.}
  marks: {type: list, elements: str, description: The words by which a line about memory is known.}
  by_node: {type: dict, description: "What this module gave on each node, to be recorded."}
"""


def job(loan: str = "", marks: list[str] | None = None, by_node: Json | None = None) -> Json:
    if by_node is None:
        return {"launchers": recording.launchers(loan, marks or [])}
    recording.note_launchers(server.endpoint(), by_node)
    return {}


if __name__ == "__main__":
    serve(AnsibleModule, job, check_mode=False)
