"""A model's files, and moving them. Teardown uses this, so it imports nothing beyond ansible-core."""

from sublet import old_names

__getattr__ = old_names.forwarding(__name__)
