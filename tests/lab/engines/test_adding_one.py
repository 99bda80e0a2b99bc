"""An engine is one new file."""

import json
import os
import shutil
from pathlib import Path

import pytest
import yaml
from cli import ROOT

from sublet import trial
from sublet.runtime import lock
from sublet_node import files

pytestmark = [pytest.mark.lab, pytest.mark.full, pytest.mark.on("node-a", "node-c")]
RUNTIME = {"python": "3.12.3", "pair": "1.0.0"}


def test_an_engine_of_two_processes_serves_with_no_other_change(rig, tmp_path, node_a, node_c):
    copy = tmp_path / "copy"
    for folder in ("src", "plugins", "roles", "playbooks"):
        shutil.copytree(ROOT / folder, copy / folder)
    for file in ("tasks.py", "ansible.cfg"):
        shutil.copy(ROOT / file, copy)
    shutil.copy(Path(__file__).with_name("pair.py"), copy / "src/sublet/engines")
    there = {"cwd": copy, "PYTHONPATH": os.pathsep.join([f"{copy}/src", f"{copy}/plugins/module_utils"])}

    lab = trial.load(trial.find("lab"))
    python = [each for each in lock.obtain(lab.runtime, "x86_64").for_node(gpu=False) if each.kind != "wheel"]
    lock.Lock(wanted=RUNTIME, machine="x86_64", packages=python).write(tmp_path / "python.json")
    keys = {"engine": "pair", "model": {"source": lab.model.source}, "runtime": RUNTIME | {"lock": "python.json"}}
    lent = rig(["node-a", "node-c"], model_server_cold_tokens=0)
    lent.trial.write_text(yaml.safe_dump(keys | {"object_store": "256MiB"}))
    record = f"/data/sublet/runtimes/{files.fingerprint(RUNTIME)}.json"
    try:
        assert lent.bringup(**there)["answer"] == " Paris, says node-c"
        node_c.check_output("systemctl kill --signal=KILL sublet-server")
        failed = lent.json("trial.status", expect=1, **there)
        assert (failed["state"], failed["server"]["cause"]["node"]) == ("failed", "node-c")
        lent.invoke("trial.teardown", **there)
    finally:
        if node_c.file(record).exists:
            node_c.check_output("rm -r %s %s", json.loads(node_c.file(record).content_string)["path"], record)
        node_a.check_output("rm -f %s", record)
    lent.assert_as_found()
