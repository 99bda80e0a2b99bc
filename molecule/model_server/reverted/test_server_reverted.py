from lab_nodes import is_active


def test_the_endpoint_is_dead_and_the_gpus_are_free_while_ray_stays(gpu_node):
    assert gpu_node.check_output("ss -Hltn sport = 8000") == ""
    assert gpu_node.check_output("nvidia-smi --query-compute-apps=pid") == ""
    assert not gpu_node.file("/run/sublet/api-key").exists
    assert is_active(gpu_node, "sublet-ray")
