"""The runbooks, playbooks, tasks and docs say the same things."""

import importlib
import re
import runpy
import shlex
import sys

import pytest
import yaml
from cli import ROOT, run

from sublet import trial, wording
from sublet.engines import serve_flags
from sublet.loan.steps import STEPS
from sublet.runtime import lock
from sublet.trial import settings_page

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("runbooks/**/*.md")])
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
        assert f"`sublet trial.{step}" in section


def test_the_python_api_that_the_docs_list_exists():
    rows = re.findall(r"^\| `(sublet[\w.]+)` \| (.*) \|$", (ROOT / "docs/architecture.md").read_text(), re.M)
    assert len(rows) > 10
    for module, names in rows:
        assert set(re.findall(r"`(\w+)`", names)) <= set(dir(importlib.import_module(module))), module


def test_the_runbook_serves_by_hand_with_the_reference_trials_flags():
    by_hand = re.search(r'serve "\$MODEL"(.*?)```', (ROOT / "runbooks/bringup.md").read_text(), re.S)[1]
    assert shlex.split(by_hand.replace("\\\n", "")) == serve_flags.arguments(
        trial.load(trial.find("qwen3.5-397b")).flags()
    )


def test_every_finding_has_a_page_and_every_page_a_finding():
    named = re.compile(
        r'(?:refusal\(|Finding\(|"id": |id = |RESIDUE = |ID = )\s*"([a-z-]+)"|[ {]id: ([a-z]+-[a-z-]+)[,\n]'
    )
    raised = {python or role for file in SOURCES for python, role in named.findall(file.read_text())}
    assert raised == {page.stem for page in ROOT.glob("runbooks/failures/*.md")}


def test_every_task_and_flag_that_is_mentioned_exists():
    mentions = re.compile(r"(?:invoke|sublet) ((?:trial|checkpoint|experts|site|lab)\.\w+)((?: +[\w/.\"-]+)*)")
    for file in PAGES + SOURCES:
        for name, words in mentions.findall(file.read_text()):
            flags = {argument.names[0].replace("_", "-") for argument in TASKS[name].get_arguments()}
            assert set(re.findall(r" --([\w-]+)", words)) <= flags, (file, name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], target


def test_the_settings_page_is_not_stale():
    stale = "Run: python -m sublet.settings_page > docs/reference/settings.md"
    fresh = run(sys.executable, "-m", "sublet.settings_page").stdout
    assert (ROOT / "docs/reference/settings.md").read_text() == fresh, stale


def test_the_settings_page_has_nested_keys_bounds_and_sizes():
    page = settings_page.page()
    for row in (
        "`model.source` | text | required",
        "`runtime.sglang_kt` | text",
        "`object_store` | size | `4GiB`",
        "`--concurrency` | 1 to 512 | `4`",
        "`bench.passes` | 2 to 1000 | `3`",
        "`variants.NAME.serve` | mapping",
        "`sublet_residents[].check.tcp` | text",
    ):
        assert f"| {row} |" in page


@pytest.mark.parametrize("file", sorted(ROOT.glob("roles/*/meta/argument_specs.yml")), ids=lambda file: file.parts[-3])
def test_a_roles_spec_and_defaults_agree(file):
    [spec] = yaml.safe_load(file.read_text())["argument_specs"].values()
    defaults = yaml.safe_load((file.parents[1] / "defaults/main.yml").read_text())
    assert {name: option.get("default") for name, option in spec["options"].items()} == defaults


def test_the_example_trial_file_loads(tmp_path):
    page = (ROOT / "docs/how-to/write-a-trial.md").read_text()
    (tmp_path / "example.yml").write_text(re.search(r"```yaml\n(.*?)```", page, re.S)[1])
    assert trial.load(tmp_path / "example.yml").flags()["cpu-offload-gb"] == 64


def test_the_first_trial_gets_the_shipped_runtime(tmp_path):
    line = re.search(r"^sublet trial.init .*", (ROOT / "docs/first-trial.md").read_text().replace("\\\n", ""), re.M)[0]
    run(*shlex.split(line), cwd=tmp_path)
    assert trial.load(tmp_path / "trials/first.yml").runtime.wanted() == lock.default().wanted


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(([^)#]+)\)", (ROOT / "README.md").read_text().partition("## Documentation")[2]))
    pages = (*ROOT.glob("docs/**/*.md"), *ROOT.glob("runbooks/*.md"))
    assert {str(page.relative_to(ROOT)) for page in pages} <= listed


def test_every_page_that_the_source_names_can_be_opened_from_a_site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file in SOURCES:
        for page in re.findall(r"\b(?:docs|runbooks)/[\w/-]+\.md", file.read_text()):
            assert (tmp_path / wording.usable(page)).exists(), (file, page)
