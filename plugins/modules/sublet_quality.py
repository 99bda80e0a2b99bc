from __future__ import annotations

import json
from typing import Literal

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.bench import probabilities, recording, tokenizer
from ansible.module_utils.sublet_node.findings import refusal
from ansible.module_utils.sublet_node.module import HIDDEN, Json, serve
from ansible.module_utils.sublet_node.serving import server

DOCUMENTATION = """
module: sublet_quality
short_description: Asks the server on the head for token probabilities
description: Gives what was `found`. The action of this name calls it, and takes other arguments.
options:
  action: {type: str, required: true, choices: [encode, decode, record, follow],
    description: "Turn texts into tokens or back, generate from prompts, or follow another server's outputs."}
  packed: {type: str, required: true, description: "The texts, tokens or cases, as JSON."}
  streams: {type: int, default: 1, description: How many cases are followed at once.}
"""


def job(action: Literal["encode", "decode", "record", "follow"], packed: str, streams: int = 1) -> Json:
    served, items = server.endpoint(), json.loads(packed)
    target = recording.target_of(served)
    try:
        with recording.alone(served):
            if action == "encode":
                found = [tokenizer.encode(target, text, with_start)[0] for text, with_start in items]
                about = {"launch": recording.this_launch(served), "precision": served.get("precision")}
                return {"found": found, "context": tokenizer.context(target), **about}
            if action == "decode":
                return {"found": tokenizer.decode(target, items)}
            if action == "record":
                return {"found": [probabilities.record(target, each["prompt"], each["count"]) for each in items]}
            return {"found": probabilities.follow_all(target, items, streams)}
    except OSError as error:
        fix = "Run invoke trial.status. With vLLM, max-logprobs must be 20 or more."
        raise refusal("quality-unknown", f"The server's probabilities cannot be read: {error}", fix) from error


if __name__ == "__main__":
    serve(AnsibleModule, job, check_mode=False, packed=HIDDEN)
