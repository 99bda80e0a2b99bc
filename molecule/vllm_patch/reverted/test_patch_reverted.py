from lab_nodes import RUNNER


def test_the_file_and_its_bytecode_are_as_they_were_installed(node_a, node_b):
    """node-b's /opt/shared is the layer from which node-a's /opt/vllm started."""
    folder = RUNNER.removesuffix("/gpu_model_runner.py")
    describe = (
        "stat -c '%n %a %u %g %y' gpu_model_runner.py */gpu_model_runner.* && sha256sum *.py */gpu_model_runner.*"
    )
    assert node_a.check_output(f"cd /opt/vllm/{folder} && {describe}") == node_b.check_output(
        f"cd /opt/shared/{folder} && {describe}"
    )


def test_the_hook_is_gone(node_b):
    assert not node_b.file("/run/sublet/hook").exists
