from lab_nodes import is_active


def test_our_ray_is_gone_with_its_files(node):
    assert node.check_output("systemctl list-units --all --no-legend 'sublet-ray*'") == ""
    assert node.run("pgrep -f '[/]var/lib/sublet/work'").stdout == ""
    assert not node.file("/run/sublet/ray-token").exists
    assert not node.file("/var/lib/sublet/work").exists


def test_the_owners_rays_still_work(node_a, node_c):
    """And then end, so that the lab is as other tests expect it."""
    job = "import ray; ray.init(logging_level='ERROR'); print(ray.get(ray.remote(num_cpus=0)(lambda: 42).remote()))"
    owner = "runuser -u vllm -- env HOME=/run/owner-ray RAY_TMPDIR=/run/owner-ray RAY_ADDRESS=10.77.0.11:6379"
    try:
        assert node_a.check_output(f"cd / && {owner} /opt/vllm/bin/python -Bc %s", job) == "42"
        assert is_active(node_c, "owner-ray")
    finally:
        for node in (node_a, node_c):
            node.run("systemctl stop owner-ray; systemctl reset-failed; rm /run/systemd/system/owner-ray.service")
