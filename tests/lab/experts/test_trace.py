"""experts.trace on a node: a tiny model of the reference architecture, in the trial's own environment."""

import json
import signal

import pytest
from cli import ids, lab_trial, start
from rig import eventually

from sublet.experts.job import Job

pytestmark = [pytest.mark.lab, pytest.mark.full, pytest.mark.on("node-a", "node-c")]
PROMPT = "Why is {{ the_ocean }} 'salty'?"


def test_a_node_traces_its_staged_checkpoint_and_is_left_as_found(rig, node_a, tmp_path):
    import tiny

    from sublet.experts import tracer

    folder = tiny.quantise(tiny.save("qwen3_5_moe", tmp_path / "plain"), tmp_path / "tiny-moe")
    lent = rig(["node-a", "node-c"], real=True)
    unserved = {"waive": ["engine-refused"]}  # vLLM needs torchvision for this architecture, and the lab has none.
    lent.trial = lab_trial(tmp_path, model={"source": str(folder)}, serve={"pipeline-parallel-size": 2}, **unserved)
    flags = ["--trial", lent.trial, "--prompt", PROMPT, "--out", tmp_path / "trace.json"]

    def tracers():
        return node_a.run("pgrep --full 'bin/python -B -c.*on_node[.]main'").stdout.split()

    def refused(*more, expect):
        return ids(lent.json("experts.trace", *flags, *more, expect=expect))

    assert {id for _, id in refused("--node", "node-a", expect=1)} == {"step-missing"}
    try:
        lent.play("stage")
        assert refused("--node", "node-c", expect=2) == [("node-c", "bad-argument")]
        assert refused("--node", "node-a", "--device", "cuda", expect=2) == [("node-a", "bad-argument")]
        flags += ["--node", "node-a"]
        lent.invoke("experts.trace", *flags, "--max-tokens", 8)
        with start("invoke", "experts.trace", "--inventory", lent.inventory, *flags, "--max-tokens", 10**8) as endless:
            try:
                eventually(lambda: any(node_a.run(f"ls /dev/shm/__KMP_*_{pid}_*").succeeded for pid in tracers()))
            finally:
                endless.send_signal(signal.SIGINT)
            assert "Interrupted" in endless.communicate()[0]
        eventually(lambda: not tracers())
    finally:
        node_a.run(f"kill {' '.join(tracers())}")
        node_a.check_output("cd /data/sublet/checkpoints && rm -rf $(grep -l tiny-moe *.json) tiny-moe-*")

    here = tracer.record(folder, "", Job([PROMPT], 8, device="cpu"))
    assert json.loads((tmp_path / "trace.json").read_text())["requests"] == here["requests"]
    assert not node_a.run("journalctl --quiet --grep 'the_oc[e]an'").stdout  # sudo logs this command too
    assert not node_a.check_output("find /tmp -name sublet.zip")
    lent.assert_as_found()
