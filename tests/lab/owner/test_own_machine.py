"""One workstation, with sublet installed on it and no SSH."""

import json
import shlex
import subprocess
import sys

import pytest
import yaml
from cli import ROOT, lab_trial, run
from lab_nodes import RESIDENTS, running_residents
from rig import put

from sublet import lab

pytestmark = [pytest.mark.lab, pytest.mark.full, pytest.mark.on("node-a")]
HOME = "/data/own"


@pytest.fixture
def there(prepared, node_a, tmp_path):
    """Runs a line as the node's operator, in a site. The node has no route out, so the wheels are brought to it."""
    wheels = tmp_path / "wheels"
    run("uv", "build", "--system-certs", "--wheel", "--out-dir", wheels, ROOT)
    download = [sys.executable, "-m", "pip", "download", "--python-version=3.11", "--only-binary=:all:", "-d", wheels]
    run(*download, *wheels.glob("*.whl"), "pip")
    packed = subprocess.run(["tar", "-cC", tmp_path, "wheels"], capture_output=True, check=True).stdout
    user = node_a.check_output("echo $SUDO_USER")
    unpack = f"mkdir -p {HOME}/site && tar -xC {HOME} && chown -R {user} {HOME}"
    subprocess.run(lab.ssh_command("node-a", unpack), input=packed, check=True)

    def there(line):
        inside = f"cd {HOME}/site && HOME={HOME} PATH={HOME}/env/bin:/usr/local/bin:/usr/bin:/bin && {line}"
        done = node_a.run("runuser -u %s -- sh -c %s", user, inside)
        assert done.succeeded, done.stderr
        return done.stdout

    try:
        pip = f"{HOME}/env/bin/python ../wheels/pip-*.whl/pip".replace("pip-*.whl", next(wheels.glob("pip-*")).name)
        there(f"python3 -m venv --without-pip ../env && {pip} install --no-index --find-links ../wheels sublet")
        yield there
    finally:
        node_a.check_output(f"rm -r {HOME}")


def test_a_whole_trial(there, rig, node_a, tmp_path):
    lent = rig(["node-a"], real=True)
    there("sublet site.init --hosts localhost && sublet site.discover")
    variables = yaml.safe_load((ROOT / "inventory/lab/group_vars/all.yml").read_text())
    variables = {name: value for name, value in variables.items() if not name.startswith(("ansible_", "lab_"))}
    variables |= {"sublet_environment": "/opt/vllm", "sublet_user": "vllm"}  # It could fetch no packages.
    put(node_a, f"{HOME}/site/inventory/site/group_vars/all.yml", yaml.safe_dump(variables))
    [model] = node_a.check_output("ls -d /data/sublet/checkpoints/*SmolLM2*/").split()
    trial = yaml.safe_load(lab_trial(tmp_path, sample="lab-no-ray", serve={"pipeline-parallel-size": 2}).read_text())
    trial |= {"model": {"source": model}, "runtime": trial["runtime"] | {"lock": "lock.json"}}
    put(node_a, f"{HOME}/site/trials/lab.yml", yaml.safe_dump(trial))
    put(node_a, f"{HOME}/site/trials/lock.json", (ROOT / "trials/locks/lab-no-ray.json").read_text())

    logins = "journalctl -u ssh | grep -c Accepted"
    before = node_a.check_output(logins)
    assert "Paris" in json.loads(there("sublet trial.bringup --yes --json"))["answer"]
    assert "stt" not in running_residents(node_a)
    assert "/v1/completions" in there("sublet trial.logs")
    assert there("sublet trial.tunnel").startswith("http://127.0.0.1:8000/v1 serves")
    assert "SmolLM2" in there("sublet trial.run --command " + shlex.quote('curl -s "$OPENAI_BASE_URL/models"'))
    there("sublet trial.bench --prompt-tokens 16 --output-tokens 4 --passes 1")
    there("sublet trial.teardown --weights delete --yes")
    assert running_residents(node_a) == RESIDENTS["node-a"]
    assert "given back" in there("sublet trial.report && sublet trial.runs")
    assert node_a.check_output(logins) == before
    lent.assert_as_found()
