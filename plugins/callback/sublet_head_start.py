"""Does once what Ansible would otherwise do again in each worker, or in each run. It changes no result."""

import atexit
import gc
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import ansible
from ansible import constants, release
from ansible.plugins import loader
from ansible.plugins.callback import CallbackBase

from sublet import paths
from sublet_node.files import fingerprint

# A worker is forked for each task on each node, and forgets what it loads.
PLUGINS = {
    loader.filter_loader: ("ansible.builtin.quote", "ansible.builtin.unique", "default", "length", "hash"),
    loader.test_loader: ("ansible.builtin.failed", "defined", "none"),
    loader.lookup_loader: ("env", "ansible.builtin.file", "ansible.builtin.template"),
    loader.action_loader: ("ansible.legacy.normal", "ansible.legacy.copy", "ansible.builtin.normal"),
    loader.module_loader: ("ansible.legacy.stat", "ansible.legacy.file", "ansible.legacy.copy"),
}


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "sublet_head_start"

    def __init__(self) -> None:
        super().__init__()
        if constants.DEFAULT_TRANSPORT != "sublet_warm":
            return
        for kind, names in PLUGINS.items():
            for name in names:
                kind.find_plugin(name) if kind is loader.module_loader else kind.get(name, class_only=True)
        # Or the collector would make each worker copy all of the memory that it shares.
        os.register_at_fork(before=gc.freeze)
        with suppress(OSError):
            _keep_packed_modules(Path(constants.DEFAULT_LOCAL_TMP, "ansiballz_cache"))


def _keep_packed_modules(packed: Path) -> None:
    """Ansible takes a third of a second to pack each module with its helpers, and discards them as it ends."""
    sources = [each for name in ("modules", "module_utils") for each in (paths.home() / "plugins" / name).rglob("*.py")]
    version = fingerprint([sys.version, release.__version__, *(each.read_text() for each in sorted(sources))])
    kept = paths.cache("modules", fingerprint([ansible.__file__, str(paths.home())]), version)
    shutil.copytree(kept, packed, dirs_exist_ok=True, ignore=shutil.ignore_patterns("tmp*"))

    def keep() -> None:
        with suppress(OSError):
            for module in packed.iterdir():
                if not (module.name.endswith((".lock", "part", ".tmp")) or (kept / module.name).exists()):
                    with tempfile.NamedTemporaryFile(dir=kept, delete=False) as copy:
                        copy.write(module.read_bytes())
                    os.rename(copy.name, kept / module.name)
            for outdated in set(kept.parent.iterdir()) - {kept}:
                shutil.rmtree(outdated)

    atexit.register(keep)
