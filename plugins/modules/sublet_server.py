from __future__ import annotations

from typing import Literal

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.findings import conclude, refusal
from ansible.module_utils.sublet_node.module import Json, serve
from ansible.module_utils.sublet_node.serving import server

DOCUMENTATION = """
module: sublet_server
short_description: Talks to the trial's model server
description: Gives its state or an answer, or its progress if it is not ready yet.
options:
  action: {type: str, required: true, choices: [state, listen, wait, ask, deaths],
    description: "`listen` waits until it listens, `wait` for the known answer, and `deaths` says why processes died."}
  seconds: {type: int, default: 600, description: How long this call waits.}
  limit: {type: int, default: 3600, description: The seconds that the server may take to start.}
  prompt: {type: str, description: What to ask.}
  max_tokens: {type: int, default: 256, description: The longest answer.}
  chat: {type: bool, default: true, description: Use the model's chat template.}
  served: {type: dict, description: "For `deaths`, the server's description."}
  node: {type: str, description: "For `deaths`, this node's name."}
  proof: {type: dict, description: "For `wait`: a `store`, and a `key` there that spares a start the long prompt."}
  deep: {type: bool, default: false, description: Send the long prompt even so.}
"""


def job(
    action: Literal["state", "listen", "wait", "ask", "deaths"],
    seconds: int = 600,
    limit: int = 3600,
    prompt: str | None = None,
    max_tokens: int = 256,
    chat: bool = True,
    served: Json | None = None,
    node: str | None = None,
    proof: Json | None = None,
    deep: bool = False,
) -> Json:
    if action == "state":
        return server.state()
    if action == "deaths":
        return conclude(server.deaths(served, node))
    if action == "listen":
        return server.listen(server.endpoint(), seconds, limit)
    if action == "wait":
        return server.wait_once(server.endpoint(), seconds, limit, proof, deep)
    try:
        return {"answer": server.ask(server.endpoint(), prompt, max_tokens, chat, seconds)}
    except OSError as error:
        fix = "Run invoke trial.status. If the model has no chat template, ask with --raw."
        raise refusal("server-failed", str(error), fix) from error


if __name__ == "__main__":
    serve(AnsibleModule, job)
