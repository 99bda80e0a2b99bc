"""Describes this node's processes of the running server; given every node's, records them on the head."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.bench import recording
from ansible.module_utils.sublet_node.module import serve
from ansible.module_utils.sublet_node.serving import server


def job(loan: str, marks: list[str], by_node: dict[str, Any] | None, dry_run: bool) -> dict[str, Any]:
    if by_node is None:
        return {"launchers": recording.launchers(loan, marks)}
    recording.note_launchers(server.endpoint(), by_node)
    return {}


if __name__ == "__main__":
    arguments = {"loan": {"type": "str"}, "marks": {"type": "list"}, "by_node": {"type": "dict"}}
    serve(AnsibleModule(arguments), job)
