"""testinfra hosts for the lab's nodes, as root. They reach a node without any of the product's code."""

import json
import shlex

import pytest
import testinfra

from sublet import lab

NODES = lab.NODES
RESIDENTS = {
    "node-a": ["stt", "tts-1", "tts-2", "tts-3", "image", "image-ui", "consumer"],
    "node-b": ["model-server"],
    "node-c": [],
}
RUNNER = "lib/python3.12/site-packages/vllm/v1/worker/gpu_model_runner.py"


def host(name):
    options = {"ssh_config": str(lab.state() / "ssh_config"), "controlpath": str(lab.state() / f"test-{name}")}
    found = testinfra.get_host(f"ssh://{name}", sudo=True, **options)
    found.name = name
    return found


def ledger(node):
    return json.loads(node.file("/var/lib/sublet/ledger/open/ledger.json").content_string)


def is_active(node, unit):
    return node.run("systemctl is-active %s", unit).stdout.strip() == "active"


def running_residents(node):
    names = RESIDENTS[node.name]
    states = node.run(f"systemctl is-active {shlex.join(names)}").stdout.split() if names else []
    return [name for name, state in zip(names, states, strict=True) if state == "active"]


def shm_mib(node):
    return int(node.check_output("df --output=size -m /dev/shm | tail -n 1"))


def as_server(node, command):
    """Runs a shell line as the user of our Ray unit, in its environment."""
    user = node.check_output("systemctl show --property=User --value sublet-ray")
    return node.run("runuser -u %s -- sh -c %s", user, f"cd / && . /run/sublet/env.sh && {command}")


@pytest.fixture(params=lab.NODES)
def node(request):
    return host(request.param)


@pytest.fixture(params=lab.NODES[:2])
def gpu_node(request):
    return host(request.param)


@pytest.fixture
def node_a():
    return host("node-a")


@pytest.fixture
def node_b():
    return host("node-b")


@pytest.fixture
def node_c():
    return host("node-c")
