from lab_nodes import RESIDENTS, running_residents


def test_exactly_those_that_were_running_are_back(gpu_node):
    try:
        assert running_residents(gpu_node) == [name for name in RESIDENTS[gpu_node.name] if name != "tts-2"]
    finally:
        gpu_node.run("systemctl start tts-2")
