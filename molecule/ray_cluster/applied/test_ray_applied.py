import json

from lab_nodes import as_server, is_active

NODES = "import json, ray; ray.init(logging_level='ERROR'); print(json.dumps(ray.nodes()))"


def test_three_live_nodes_offer_three_gpus_on_the_fabric(node_a):
    nodes = json.loads(as_server(node_a, f'python -c "{NODES}"').stdout)
    found = {each["NodeManagerAddress"]: (each["Alive"], each["Resources"].get("GPU", 0)) for each in nodes}
    assert found == {"10.78.0.11": (True, 2), "10.78.0.12": (True, 1), "10.78.0.13": (True, 0)}


def test_a_client_with_another_token_is_refused(node_a):
    refused = as_server(node_a, f'RAY_AUTH_TOKEN={"0" * 64} timeout 60 python -c "{NODES}"')
    assert refused.rc == 1
    assert "Authentication" in refused.stderr


def test_ray_runs_as_a_system_user_with_its_token_in_a_private_file(node):
    pid = node.check_output("systemctl show --property=MainPID --value sublet-ray")
    assert 0 < node.file(f"/proc/{pid}").uid < 1000
    token = node.file("/run/sublet/ray-token")
    assert (token.mode, token.uid) == (0o600, node.file(f"/proc/{pid}").uid)
    leaks = "grep -lsaFf /run/sublet/ray-token /proc/[0-9]*/cmdline /run/sublet/*.sh /var/lib/sublet/logs/*/*"
    assert node.run(leaks).stdout == ""
    assert "RAY_USAGE_STATS_ENABLED=0" in node.file(f"/proc/{pid}/environ").content_string


def test_an_owners_ray_is_unharmed_and_a_declared_one_is_paused(node_a, node_c):
    assert is_active(node_a, "owner-ray")
    assert not is_active(node_c, "owner-ray")
