"""invoke's entry point. `invoke --list` shows the tasks."""

from sublet.tasks.program import namespace

__all__ = ["namespace"]
