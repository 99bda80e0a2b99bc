"""Talks to the trial's model server: its state, a wait until it listens or gives the known answer, or a prompt."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.findings import conclude, refusal
from ansible.module_utils.sublet_node.module import serve
from ansible.module_utils.sublet_node.serving import server


def job(
    action: str,
    seconds: int,
    limit: int,
    prompt: str,
    max_tokens: int,
    chat: bool,
    served: dict[str, Any],
    node: str,
    dry_run: bool,
) -> dict[str, Any]:
    if action == "state":
        return dict(server.state())
    if action == "deaths":
        return dict(conclude(server.deaths(served, node)))
    if action == "listen":
        return dict(server.listen(server.endpoint(), seconds, limit))
    if action == "wait":
        return dict(server.wait(server.endpoint(), seconds, limit))
    try:
        return {"answer": server.ask(server.endpoint(), prompt, max_tokens, chat, seconds)}
    except OSError as error:
        fix = "Run invoke trial.status. If the model has no chat template, ask with --raw."
        raise refusal("server-failed", str(error), fix) from error


if __name__ == "__main__":
    arguments = {
        "action": {"type": "str", "required": True, "choices": ["state", "listen", "wait", "ask", "deaths"]},
        "seconds": {"type": "int", "default": 600},
        "limit": {"type": "int", "default": 3600},
        "prompt": {"type": "str"},
        "max_tokens": {"type": "int", "default": 256},
        "served": {"type": "dict"},
        "node": {"type": "str"},
        "chat": {"type": "bool", "default": True},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
