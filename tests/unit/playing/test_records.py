"""mypy cannot see what Ansible passes, so these hold the types and the readers to their sources."""

import yaml
from cli import ROOT

from sublet.playing import results
from sublet_node.records import Host


def test_a_host_has_every_variable_of_the_inventory():
    spec = yaml.safe_load((ROOT / "roles/sublet/meta/argument_specs.yml").read_text())["argument_specs"]["host"]
    declared = {name.removeprefix("sublet_") for name in spec["options"]}
    assert set(Host.__annotations__) == declared | {"head", "is_head", "layout"}


def test_every_reader_names_a_module_or_an_action():
    ours = {file.stem for kind in ("action", "modules") for file in (ROOT / "plugins" / kind).glob("*.py")}
    read = {each.action for each in vars(results).values() if isinstance(each, results.Reader)}
    assert read - ours == {"set_fact"}
