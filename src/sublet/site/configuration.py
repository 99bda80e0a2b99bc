"""What makes a folder a site: Ansible, run there, reaches its machines and sublet's roles."""

import configparser
import io
import os
from pathlib import Path

from sublet import paths
from sublet.site.writing import comment, create, inline

RESTORE = "playbooks/restore_services.yml"


def write(site: Path, inventory: Path) -> list[Path]:
    """Those of its files that it lacks."""
    files = {site / "ansible.cfg": _settings(site, inventory), site / RESTORE: _restore()}
    missing = [path for path in files if not os.path.lexists(path)]
    for path in missing:
        create(path, files[path])
    return missing


def _settings(site: Path, inventory: Path) -> list[str]:
    settings, text = configparser.ConfigParser(interpolation=None), io.StringIO()
    settings.read(paths.home() / "ansible.cfg")
    defaults = settings["defaults"]
    for key in ("roles_path", "library", "module_utils", "action_plugins", "inventory_plugins"):
        defaults[key] = str(paths.home() / defaults[key])
    defaults["roles_path"] += ":roles"
    defaults["inventory"] = str(inventory.relative_to(site) if inventory.is_relative_to(site) else inventory)
    settings.write(text)
    moved = f"If sublet moves, delete this file and {RESTORE}, and run site.init --inventory with this inventory."
    return [*comment(moved), *text.getvalue().strip().splitlines()]


def _restore() -> list[str]:
    shipped = inline(str(paths.home() / RESTORE))
    return ["- name: Bring the residents back", f"  ansible.builtin.import_playbook: {shipped}"]
