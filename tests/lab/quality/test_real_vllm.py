"""trial.quality on the real vLLM."""

import pytest
from cli import ids, lab_trial

pytestmark = [pytest.mark.lab, pytest.mark.full, pytest.mark.on("node-a")]


def test_another_layer_split_is_the_same_and_a_fault_that_still_says_paris_is_different(rig, tmp_path):
    lent = rig(["node-a"], real=True, sample="lab-no-ray")

    def serve(overrides=None, **keys):
        flags = {"pipeline-parallel-size": 2, "max-model-len": 1024, "hf-overrides": overrides}
        lent.trial = lab_trial(tmp_path, "lab", "lab-no-ray", serve=flags, **keys)
        return lent.bringup(timeout=900)

    loan = serve()["loan"]
    assert lent.json("trial.quality", "--positions", 96, timeout=900)["verdict"] == "same"
    serve(layer_split=[8, 22])
    same = lent.json("trial.quality", "--against", loan, timeout=900)
    assert (same["verdict"], same["sure"], same["top1"], len(same["kinds"])) == ("same", True, 1, 4)
    assert "Paris" in serve({"rope_parameters": {"rope_type": "default", "rope_theta": 10_000}})["answer"]
    wrong = lent.json("trial.quality", "--against", loan, expect=1, timeout=900)
    assert (wrong["verdict"], ids(wrong)) == ("different", [("", "quality-differs")])
    lent.invoke("trial.teardown")
    lent.assert_as_found()
