"""Holding the nodes and giving them back. Teardown uses this, so it imports nothing beyond ansible-core."""

from sublet import old_names

old_names.forward(__name__)
