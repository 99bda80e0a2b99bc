"""testinfra hosts for the lab's nodes, as root."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from lab_nodes import gpu_node, node, node_a, node_b, node_c  # noqa: F401
