from lab_nodes import running_residents


def test_they_are_stopped_and_the_gpus_are_free(gpu_node):
    assert running_residents(gpu_node) == []
    assert gpu_node.check_output("nvidia-smi --query-compute-apps=pid") == ""


def test_each_stopped_before_what_it_needs(node_a):
    def stopped_at(unit):
        return int(node_a.check_output("systemctl show --property=InactiveEnterTimestampMonotonic --value %s", unit))

    assert 0 < stopped_at("consumer") < stopped_at("stt")
    assert 0 < stopped_at("image-ui") < stopped_at("image")
