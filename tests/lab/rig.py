"""The lab with stand-ins for Ray and vLLM, and the means to do it harm."""

import base64
import json
import os
import shutil
import signal
import time
from contextlib import suppress
from pathlib import Path

import yaml
from as_found import fleet_state
from cli import invoke, invoke_json, lab_trial, run, start
from lab_nodes import NODES, host, is_active

from sublet import lab

ON_NODE = Path(__file__).parent / "on_node"
SWITCHES = "/run/stand-in"
TOLD = "/var/tmp/told"
LOAN_STEPS = ("lease", "shm", "ray", "fabric", "patch", "quiet", "serve")
SHORT_WAITS = {"sublet_settle": "1s", "sublet_boot_wait": "1s"}
AS_RELEASED = dict.fromkeys(SHORT_WAITS)  # The release would refuse them.
GPUS = {"node-a": 2, "node-b": 1, "node-c": 0}


def at(port):
    return {"http": f"http://127.0.0.1:{port}/"}


ZOO = [
    {"name": "model-server", "check": at(8000)},
    {"name": "wakes", "check": at(8201)},
    {"name": "every-second"},
    {"name": "inbox", "unit": "inbox.path"},
    {"name": "wanted"},
    {"name": "wanting", "check": at(8204)},
    {"name": "notebook", "user": "ada", "check": at(8205)},
    {
        "name": "daemon",
        "start": "/etc/zoo/daemon start",
        "stop": ["/etc/zoo/daemon", "stop"],
        "check": at(8206),
        "running": "pgrep -f 'port 820[6]'",
    },
    {"name": "echo", "unit": "echo.socket"},
    {"name": "web", "container": "web", "needs": ["shop"], "check": at(8207)},
    {"name": "spare", "container": "spare", "engine": "podman"},
    {"name": "shop", "compose": "shop", "check": at(8210)},
]


def put(node, path, content):
    """A file that is right already is left alone, for another lane may be reading it."""
    encoded = base64.b64encode(os.fsencode(content)).decode()
    write = 'mkdir -p "${2%/*}/" && { echo "$1" | base64 -d | cmp -s - "$2" || echo "$1" | base64 -d > "$2"; }'
    node.check_output("sh -c %s - %s %s", write, encoded, path)


def install_stand_ins():
    for node in map(host, NODES):
        for name in ("ray.py", "vllm.py"):
            put(node, f"/opt/stand-in/{name}", (ON_NODE / name).read_text())
        put(node, "/usr/lib/python3/dist-packages/saboteur.py", (ON_NODE / "saboteur.py").read_text())
        put(node, "/usr/lib/python3/dist-packages/saboteur.pth", "import saboteur\n")


def zoo(action):
    host("node-b").check_output("sh -c %s - %s", (ON_NODE / "zoo.sh").read_text(), action)


def eventually(condition, seconds=150):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.5)


def on_loan(node):
    """Or still removing its timer."""
    return node.run("ls -d /var/lib/sublet/ledger/open /var/lib/sublet/sublet-node").stdout != ""


def kill_tree(pid):
    """As a power cut would: frozen first, so that no process sees another die."""
    doomed = [pid]
    for each in doomed:
        with suppress(OSError):
            os.kill(each, signal.SIGSTOP)
            for children in Path(f"/proc/{each}/task").glob("*/children"):
                doomed += map(int, children.read_text().split())
    for each in doomed:
        with suppress(OSError):
            os.kill(each, signal.SIGKILL)


class Rig:
    """An inventory and a trial for some of the lab's nodes; the first is the head."""

    def __init__(self, folder, names=NODES, real=False, residents=None, sample="lab", **variables):
        self.folder, self.names, self.nodes = folder, names, list(map(host, names))
        self.inventory = shutil.copytree(lab.inventory(), folder / "inventory")
        groups = {"head": {"hosts": dict.fromkeys(names[:1])}, "workers": {"hosts": dict.fromkeys(names[1:])}}
        (self.inventory / "hosts.yml").write_text(yaml.safe_dump(groups))
        shared = yaml.safe_load((self.inventory / "group_vars/all.yml").read_text())
        shared |= {"lab_state": str(lab.state()), "sublet_notify": f'echo "$SUBLET_EVENT" >> {TOLD}'}
        shared |= {name: value for name, value in (SHORT_WAITS | variables).items() if value is not None}
        if names[0] == "node-b":
            shared["sublet_waive"] += ["port-in-use"]  # Its resident has the server's port until it is paused.
        if not real:
            shared["sublet_env"] = {"PYTHONPATH": "/opt/stand-in"} | variables.get("sublet_env", {})
            shared["sublet_waive"] += ["placement-failed", "fabric-collective", "fabric-slow"]  # It has no actors.
        (self.inventory / "group_vars/all.yml").write_text(yaml.safe_dump(shared))
        for name, declared in (residents or {}).items():
            self.declare(name, declared)
        self.sample = sample
        self.stages = sum(GPUS[name] for name in names)
        self.trial = self.write_trial()
        for node in self.nodes:
            node.check_output(f"rm -rf {SWITCHES} {TOLD} && mkdir {SWITCHES}")
        self.before = fleet_state(self.names)

    def declare(self, name, residents):
        file = self.inventory / f"host_vars/{name}.yml"
        file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | {"sublet_residents": residents}))

    def write_trial(self, name="lab", **serve):
        return lab_trial(self.folder, name, self.sample, serve={"pipeline-parallel-size": self.stages, **serve})

    def invoke(self, task, *more, **options):
        return invoke(task, "--inventory", self.inventory, *more, **options)

    def json(self, task, *more, **options):
        return invoke_json(task, "--inventory", self.inventory, *more, **options)

    def bringup(self, *more, **options):
        return self.json("trial.bringup", "--yes", "--trial", self.trial, *more, **options)

    def start_bringup(self, *more):
        return start("invoke", "trial.bringup", "--inventory", self.inventory, "--yes", "--trial", self.trial, *more)

    def playbooks(self, *names):
        files = [f"playbooks/{name}.yml" for name in names]
        return ["ansible-playbook", "-i", self.inventory, "-e", f"trial={self.trial}", *files]

    def play(self, *names, **options):
        return run(*self.playbooks(*names), **options)

    def serve(self):
        """The store is full, so the steps that fill it are left out."""
        self.play(*LOAN_STEPS)

    def switch(self, name, value="", nodes=None):
        for node in nodes or self.nodes:
            node.check_output(f"echo %s > {SWITCHES}/{name}", str(value))

    def lines(self, node, path):
        return node.run("cat %s", path if path.startswith("/") else f"{SWITCHES}/{path}").stdout.splitlines()

    def told(self, but=("began", "extended", "ended")):
        return {node.name: [each for each in self.lines(node, TOLD) if each not in but] for node in self.nodes}

    def is_loading(self, **options):
        """The server's unit is active sooner: it makes its imports while the residents still run."""
        if not is_active(self.nodes[0], "sublet-server"):
            return False
        return "Loading" in self.invoke("trial.logs", expect=None, **options).stdout

    def tick(self, node):
        """Saves waiting for the timer, and only where there is one to wait for."""
        if is_active(node, "sublet-lease.timer"):
            node.run("systemctl start sublet-lease.service")

    def wait_until_given_back(self, nodes=None):
        for node in nodes or self.nodes:
            eventually(lambda node=node: self.tick(node) or not on_loan(node))

    def expire(self, seconds=86400):
        """The nodes' clocks jump ahead, and no controller does anything."""
        self.switch("skew", seconds)
        self.wait_until_given_back()

    def recover(self, how):
        self.expire() if how == "expiry" else self.invoke("trial.teardown")

    def assert_as_found(self):
        """A step that was under way on a node when its controller died may take a moment more."""
        with suppress(AssertionError):
            eventually(lambda: fleet_state(self.names) == self.before, 10)
            return
        now = fleet_state(self.names)
        assert now == self.before, f"gone: {sorted(self.before - now)}\nnew: {sorted(now - self.before)}"

    def last_ledger(self, node):
        return json.loads(node.check_output('cat "$(ls -dt /var/lib/sublet/ledger/2* | head -n 1)/ledger.json"'))
