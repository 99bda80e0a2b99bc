"""What the roles are given for a trial on the example inventory, and the scripts that their templates make of it."""

import json
import shlex
from pathlib import Path

import jinja2
from cli import ROOT

from sublet import trial as trials
from sublet.checkpoint import contents
from sublet.launch import context
from sublet.launch.fleet import Fleet, Node
from sublet_node import files, layout

GOLDEN = Path(__file__).parent / "fixtures/golden"
PLACES = {name: value for name, value in vars(layout).items() if name.isupper()}  # before a sandbox moves them
LOAN = {"id": "20270101-000000-golden-0000", "operator": "ada@desk", "steps": [], "deadline": None}


def prepared(path, gpus=None):
    """The example's nodes, on loan and with full stores. `gpus` names other nodes, the head first."""
    trial, nodes = trials.load(path), {}
    hosts = json.loads((GOLDEN / "hosts.json").read_text())
    if gpus:
        like, head = hosts["node-a"], next(iter(gpus))
        hosts = {name: like | {"gpus": lent, "is_head": name == head, "head": head} for name, lent in gpus.items()}
    for number, (name, host) in enumerate(hosts.items()):
        facts = {
            "machine": "x86_64",
            "python": "/usr/bin/python3",
            "cpus": 32,
            "address": f"192.0.2.{number + 1}",
            "user": {"uid": 990, "gid": 990, "ours": True},
            "loan_gid": 991,
            "device_groups": [44],
            "loan": LOAN | {"trial": path.stem, "trial_file": str(path)},
            "ray": "inactive",
            "server": "inactive",
            "endpoint": None,
            "runtimes": {files.fingerprint(trial.runtime.wanted()): {"path": "/store/environment"}},
            "checkpoints": {contents.key(trial.model): {"path": "/store/weights", "files": []}},
        }
        nodes[name] = Node(name, host | {"layout": {key.lower(): value for key, value in PLACES.items()}}, facts)
    return Fleet(nodes)


def given(path, fleet, name, needs=()):
    """The variable sublet_trial."""
    request = context.Request(str(path), "", "", list(needs), borrowing=False, strict=True, check_mode=False)
    return json.loads(json.dumps(context.for_node(name, fleet, request)))


def render(template, **variables):
    templates = jinja2.Environment(trim_blocks=True, undefined=jinja2.StrictUndefined)
    templates.filters["quote"] = lambda value: shlex.quote(str(value))
    return templates.from_string((ROOT / "roles" / template).read_text()).render(**variables)


def scripts(loaded, node):
    """By name, as they are in /run/sublet on that node."""
    known = {"sublet_trial": loaded, "sublet_host": node.host, "sublet_facts": node.facts}
    found = {}
    if loaded["takes_part"]:
        found["env.sh"] = render("ray_cluster/templates/env.sh.j2", **known)
    if loaded["cluster"]:
        found["ray.sh"] = render("ray_cluster/templates/ray.sh.j2", **known, ray_cluster_max_cpus=8)
    for run in filter(None, (loaded["serve"], loaded["smoke"])):
        for process in (each for each in run["processes"] if each["node"] == node.name):
            own = {"__model_server_run": run, "__model_server_process": process}
            found[Path(process["script"]).name] = render("model_server/templates/serve.sh.j2", **known, **own)
    return found
