"""Every role's molecule scenario. Those that need a loan share one, in the order of the runbook."""

import re

import pytest
from cli import ROOT, invoke, run

pytestmark = pytest.mark.lab

# Each scenario, with the steps that must run before it and have not yet.
IN_A_LOAN = {
    "residents": ["runtime", "stage", "lease"],
    "telemetry": [],
    "vllm_patch": [],
    "shared_memory": [],
    "ray_cluster": ["shm"],
    "fabric": ["ray"],
    "model_server": ["fabric", "patch", "quiet"],
}
ALONE = ["preflight", "python_runtime", "checkpoint", "lease"]


def molecule(scenario, *options):
    output = run("molecule", *options, "test", "--scenario-name", scenario)
    said = output.stdout + output.stderr
    # molecule passes a verify that finds no tests.
    assert len(re.findall(r"\b\d+ passed\b", said)) == (1 if scenario == "preflight" else 2), said


@pytest.fixture(scope="module")
def loan():
    yield
    invoke("trial.teardown")


def test_every_role_has_a_scenario():
    roles = {role.name for role in (ROOT / "roles").iterdir()} - {"sublet"}
    assert roles == {*ALONE, *IN_A_LOAN}


@pytest.mark.full
@pytest.mark.parametrize("scenario", ALONE)
def test_scenario(scenario):
    molecule(scenario)


@pytest.mark.full
@pytest.mark.parametrize("scenario", IN_A_LOAN)
def test_scenario_in_a_loan(scenario, loan):
    if steps := IN_A_LOAN[scenario]:
        run("ansible-playbook", *(f"playbooks/{step}.yml" for step in steps))
    configs = (".config/molecule/config.yml", "tests/lab/in_shared_loan.yml")
    molecule(scenario, *(f"--base-config={ROOT / config}" for config in configs))
