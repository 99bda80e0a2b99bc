"""The controller: loads a trial, runs the playbooks and reports what they found."""

import sys

from sublet.paths import home

# Node code lives where Ansible looks for it. The controller shares it as `sublet_node`.
_NODE_CODE = str(home() / "plugins" / "module_utils")
if _NODE_CODE not in sys.path:
    sys.path.append(_NODE_CODE)
