"""Runs on the lab's head for measuring.py. The two clients take turns pass by pass, since the lab's speed drifts.

`vllm bench serve` is called by its own entry point, because importing vLLM takes longer than a pass.
"""

import json
import secrets
import sys
import tempfile
from contextlib import redirect_stdout
from typing import Any

from vllm.entrypoints.cli.main import main

from sublet_node import client, layout
from sublet_node.bench import passes, stream
from sublet_node.serving import server


def theirs(streams: int, tokens: int) -> Any:
    """A new seed for each pass keeps the prefix cache out."""
    with tempfile.NamedTemporaryFile() as file, redirect_stdout(None):
        sys.argv = (
            f"vllm bench serve --tokenizer {layout.MODEL} --dataset-name random --seed {secrets.randbits(31)}"
            f" --random-input-len {passes.PROMPT_TOKENS} --random-output-len {tokens} --num-prompts {streams}"
            f" --ignore-eos --temperature 0 --disable-tqdm --save-result --result-filename {file.name}"
        ).split()
        main()
        return json.load(file)


if __name__ == "__main__":
    served, (count, tokens) = server.endpoint(), map(int, sys.argv[1:])
    target = stream.Target(client.address(served["host"], served["port"]), served["model"])
    for _ in range(count):
        for streams in (1, 4):
            vllms = theirs(streams, tokens)
            print(json.dumps([passes.run(target, streams, passes.PROMPT_TOKENS, tokens), vllms]), flush=True)
