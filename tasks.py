"""invoke's entry point. `invoke --list` shows the tasks."""

from sublet.tasks.program import begin, namespace

__all__ = ["namespace"]

begin()
