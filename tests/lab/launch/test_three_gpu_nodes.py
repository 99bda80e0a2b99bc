"""The real vLLM 0.19.1 on Ray, with GPUs on three nodes."""

import pytest
from cli import ids, lab_trial

pytestmark = [pytest.mark.lab, pytest.mark.full]


def test_it_is_refused_until_the_trial_has_the_patch_and_then_serves(rig, node_c):
    stored = "ls -d /data/sublet/environments/* /data/sublet/checkpoints/* 2> /dev/null"
    before = set(node_c.run(stored).stdout.split())
    node_c.check_output("echo 1 > /etc/lab-gpus && cp -a /data/sublet/runtimes /var/tmp/runtimes")
    try:
        lent = rig(["node-b", "node-a", "node-c"], real=True)
        (lent.inventory / "host_vars/node-c.yml").write_text("sublet_gpus: [0]\n")
        serve = {"pipeline-parallel-size": 4}
        lab_trial(lent.folder, serve=serve)
        assert [id for _, id in ids(lent.bringup(expect=1))] == ["ray-ranks"]
        lab_trial(lent.folder, serve=serve, patches=["offload-hybrid-kv", "ray-worker-ranks"])
        assert "Paris" in lent.bringup(timeout=1800)["answer"]
        lent.invoke("trial.teardown")
        lent.assert_as_found()
    finally:
        added = " ".join(set(node_c.run(stored).stdout.split()) - before)
        node_c.check_output(f"rm -r /etc/lab-gpus /data/sublet/runtimes {added} && mv /var/tmp/runtimes /data/sublet")
