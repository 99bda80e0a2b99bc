"""The shipped runtime, with its CUDA packages, over the lab's kernels."""

import own_diff
import pytest
from cli import invoke

from sublet.runtime import lock

pytestmark = [pytest.mark.lab, pytest.mark.full, pytest.mark.on("node-a")]


def test_from_a_pasted_line_to_an_answer_takes_init_and_bringup(rig, tmp_path, node_a):
    lent = rig(["node-a"], real=True)
    lent.trial = tmp_path / "pasted.yml"
    line = "vllm serve HuggingFaceTB/SmolLM2-135M-Instruct -pp 2 --max-model-len 2048 --host 0.0.0.0"
    made = invoke("trial.init", "--from", line, "--out", lent.trial)
    assert "--host 0.0.0.0" in made.stdout
    assert lent.bringup(timeout=1800)["answer"].startswith(" Paris.")
    assert lock.default().wanted["vllm"] in own_diff.seen_on(node_a)
    assert lent.json("trial.bench", "--output-tokens", 4, "--passes", 1)["results"]["load"]["requests"] == 4
    lent.invoke("trial.teardown")
    lent.assert_as_found()
