"""A newcomer with no clone: pip install from git, then a loan from an empty folder."""

import json

import pytest
import yaml
from cli import ROOT, installed, run
from lab_nodes import running_residents

from sublet import lab

pytestmark = [pytest.mark.lab, pytest.mark.full, pytest.mark.on("node-b")]


def test_from_an_empty_folder_to_a_loan_and_back(rig, node_b, tmp_path):
    lent = rig(["node-b"])
    programs = installed(tmp_path, f"git+{ROOT.as_uri()}")
    (site := tmp_path / "my sïte").mkdir()

    def there(program, *words):
        return run(programs / program, *words, cwd=site, PATH=f"{programs}:/usr/bin:/bin", PYTHONPATH="").stdout

    there("sublet", "site.init", "--hosts", "node-b", "--ssh-config", lab.state() / "ssh_config")
    there("sublet", "site.discover")
    of_the_lab = yaml.safe_load((lent.inventory / "group_vars/all.yml").read_text())
    with (site / "inventory/site/group_vars/all.yml").open("a") as shared:
        yaml.safe_dump({key: of_the_lab[key] for key in ("sublet_env", "sublet_waive")}, shared)
        shared.write("sublet_store: /data/trials\n")

    assert "Paris" in json.loads(there("sublet", "trial.bringup", "--yes", "--json", "--trial", lent.trial))["answer"]
    assert running_residents(node_b) == []
    there("ansible-playbook", "playbooks/restore_services.yml")
    assert running_residents(node_b) == ["model-server"]
    there("sublet", "trial.teardown")
    lent.assert_as_found()
