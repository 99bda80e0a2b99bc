"""A model's files, and moving them. Teardown uses this, so it imports nothing beyond ansible-core."""

from sublet import old_names

old_names.forward(__name__)
