"""The controller: loads a trial, runs the playbooks and reports what they found."""

import os
import sys

from sublet import old_names
from sublet.paths import home

sys.meta_path.append(old_names.Finder())

# Node code lives where Ansible looks for it. The controller shares it as `sublet_node`.
_NODE_CODE = str(home() / "plugins" / "module_utils")
if _NODE_CODE not in sys.path:
    sys.path.append(_NODE_CODE)

# Or the hub's client would tell the hub which tools are at work here. It reads this as it is imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
