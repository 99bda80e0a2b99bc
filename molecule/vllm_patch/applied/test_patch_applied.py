from lab_nodes import RUNNER

FLAG = "SUBLET_ALLOW_HYBRID_OFFLOAD"


def test_a_file_that_the_serving_user_can_write_is_edited(node_a):
    file = node_a.file(f"/opt/vllm/{RUNNER}")
    assert file.content_string.count(FLAG) == 1
    assert (file.user, file.mode) == ("vllm", 0o644)
    assert node_a.check_output("find /opt/vllm -name 'gpu_model_runner.*.pyc'") == ""
    assert not node_a.file("/run/sublet/hook").exists


def test_another_is_left_alone_and_gets_the_hook(node_b):
    assert node_b.run(f"grep {FLAG} /data/trials/environments/*/{RUNNER}").rc == 1
    assert sorted(node_b.file("/run/sublet/hook").listdir()) == ["offload-hybrid-kv.json", "sitecustomize.py"]
