import json


def test_each_raylet_has_its_own_interface_and_no_infiniband(node):
    interface = "ens7f0" if node.name == "node-b" else "fab0"
    environment = node.check_output("tr '\\0' '\\n' < /proc/$(pgrep -x raylet)/environ").splitlines()
    assert {f"NCCL_SOCKET_IFNAME=={interface}", f"GLOO_SOCKET_IFNAME={interface}", "NCCL_IB_DISABLE=1"} <= set(
        environment
    )


def test_the_server_will_not_copy_them_from_the_head(node_a):
    kept = json.loads(node_a.file("/run/sublet/engine/ray_non_carry_over_env_vars.json").content_string)
    assert {"NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME", "NCCL_IB_DISABLE", "VLLM_API_KEY"} <= set(kept)
