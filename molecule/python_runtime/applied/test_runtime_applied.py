import json


def record(node):
    return json.loads(node.check_output("cat /data/molecule/runtimes/*.json"))


def test_every_node_runs_the_same_python_and_ray(node):
    said = node.check_output(
        "%s/bin/python -Bc %s", record(node)["path"], "import sys, ray; print(sys.version[:7], ray.__version__)"
    )
    assert said.split() == ["3.12.3", "2.52.1"]


def test_a_matching_environment_is_adopted(node_a):
    assert (record(node_a)["path"], record(node_a)["adopted"]) == ("/opt/vllm", True)
    assert not node_a.file("/data/molecule/environments").exists


def test_a_new_environment_is_built_beside_one_that_differs(node_b):
    assert record(node_b)["path"].startswith("/data/molecule/environments/")
    assert node_b.check_output("/opt/vllm/bin/python --version") == "Python 3.12.13"


def test_a_node_without_gpus_gets_no_vllm_and_only_root_can_change_what_it_gets(node_c):
    assert "vllm" not in record(node_c)["packages"]
    assert node_c.check_output("find %s ! -user root -o ! -type l -perm /022", record(node_c)["path"]) == ""
