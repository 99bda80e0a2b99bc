from importlib.util import find_spec

import pytest

# scripts/test installs the extra. Without it, the replay's tests still run.
collect_ignore = [] if find_spec("transformers") else ["test_granite.py", "test_store.py", "test_tracer.py"]


@pytest.fixture
def sandbox():
    """No node code runs here, and a model that has been downloaded is used again."""
