def test_what_was_built_is_gone(node):
    assert node.check_output("find /data/molecule -mindepth 2") == ""


def test_the_adopted_environment_is_not(node_a):
    assert node_a.check_output("/opt/vllm/bin/python --version") == "Python 3.12.3"
