"""Ansible's INI inventory, which would take a byte-order mark for part of a host's name."""

from typing import Any

from ansible.plugins.inventory import ini


class InventoryModule(ini.InventoryModule):
    def _parse(self, *arguments: Any) -> None:
        *others, lines = arguments  # Before ansible-core 2.19, the path came first.
        super()._parse(*others, [line.removeprefix("\ufeff") for line in lines])
