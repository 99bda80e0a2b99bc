"""What the lab's layer of stores spares the other tests."""

import pytest

pytestmark = [pytest.mark.lab, pytest.mark.full, pytest.mark.on("node-b")]
STORE = "/data/building-test"


def test_a_gpu_nodes_whole_environment_is_built_in_an_empty_store(rig, node_b):
    lent = rig(["node-b"], real=True)
    variables = lent.inventory / "host_vars/node-b.yml"
    variables.write_text(variables.read_text().replace("/data/trials", STORE))
    try:
        lent.invoke("trial.runtime", "--trial", lent.trial)
        show = "import platform, ray, torch, vllm; print(platform.python_version(), ray.__version__, vllm.__version__)"
        said = node_b.check_output(f"{STORE}/environments/*/bin/python -B -c %s", show)
        assert said.splitlines()[-1] == "3.12.3 2.52.1 0.19.1"
        lent.assert_as_found()
    finally:
        node_b.check_output(f"rm -rf {STORE}")
