"""The runbooks, playbooks, tasks and docs say the same things."""

import re
import runpy
import shlex

import pytest
import yaml
from cli import ROOT

from sublet import engine, trial
from sublet.steps import STEPS

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("runbooks/**/*.md")])
TASKS = runpy.run_path(str(ROOT / "tasks.py"))["namespace"]
SOURCES = [
    file
    for pattern in ("src/**/*.py", "plugins/**/*.py", "roles/**/*.yml", "roles/**/*.py")
    for file in ROOT.glob(pattern)
]


def test_the_runbook_the_playbook_and_the_task_have_the_same_steps():
    runbook = (ROOT / "runbooks/bringup.md").read_text()
    imports = [
        play["ansible.builtin.import_playbook"] for play in yaml.safe_load((ROOT / "playbooks/bringup.yml").read_text())
    ]
    assert re.findall(r"^## (\d+)\. (\w+)$", runbook, re.M) == [(str(n), step) for n, step in enumerate(STEPS, 1)]
    assert imports == [f"{step}.yml" for step in STEPS]
    for step, section in zip(STEPS, runbook.split("\n## ")[1:], strict=True):
        assert re.findall(r"^\*\*([\w ]+)", section, re.M) == ["Why", "Task", "By hand", "Verify", "Undo"]
        assert f"`invoke trial.{step}" in section


def test_the_runbook_serves_by_hand_with_the_reference_trials_flags():
    by_hand = re.search(r'serve "\$MODEL"(.*?)```', (ROOT / "runbooks/bringup.md").read_text(), re.S)[1]
    assert shlex.split(by_hand.replace("\\\n", "")) == engine.arguments(trial.load(trial.find("qwen3.5-397b")).flags())


def test_every_finding_has_a_page_and_every_page_a_finding():
    named = re.compile(r'(?:refusal\(|Finding\(|"id": |id = |RESIDUE = )\s*"([a-z-]+)"|[ {]id: ([a-z]+-[a-z-]+)[,\n]')
    raised = {python or role for file in SOURCES for python, role in named.findall(file.read_text())}
    assert raised == {page.stem for page in ROOT.glob("runbooks/failures/*.md")}


def test_every_task_and_flag_that_is_mentioned_exists():
    mentions = re.compile(r"invoke ((?:trial|checkpoint|experts|site|lab)\.\w+)((?: +[\w/.\"-]+)*)")
    for file in PAGES + SOURCES:
        for name, words in mentions.findall(file.read_text()):
            flags = {argument.names[0].replace("_", "-") for argument in TASKS[name].get_arguments()}
            assert set(re.findall(r" --([\w-]+)", words)) <= flags, (file, name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
        assert (page.parent / target).exists(), target
        if anchor:
            assert f"## {anchor.replace('-', ' ')}\n" in (page.parent / target).read_text().lower()


def test_host_variables_agree_between_spec_defaults_and_docs():
    spec = yaml.safe_load((ROOT / "roles/sublet/meta/argument_specs.yml").read_text())["argument_specs"]["host"]
    defaults = yaml.safe_load((ROOT / "roles/sublet/defaults/main.yml").read_text())
    assert {name: option.get("default") for name, option in spec["options"].items()} == defaults
    assert re.findall(r"^\| `(sublet_\w+)`", (ROOT / "docs/inventory.md").read_text(), re.M) == list(defaults)


def test_the_docs_list_every_key_of_a_trial_file_and_their_example_loads(tmp_path):
    page = (ROOT / "docs/trial-file.md").read_text()
    assert set(trial.Trial.model_fields) <= set(re.findall(r"^\| `(\w+)", page, re.M))
    (tmp_path / "example.yml").write_text(re.search(r"```yaml\n(.*?)```", page, re.S)[1])
    assert trial.load(tmp_path / "example.yml").flags()["cpu-offload-gb"] == 64
