"""Modules that a release had, and where their names are now. Programs that import them keep working."""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType
from typing import Any

# All are under `sublet`.
MOVED: dict[str, list[str]] = {
    "action": ["playing.action"],
    "checkpoint": ["checkpoint.contents"],
    "context": ["launch.context"],
    "disposal": ["checkpoint.disposal"],
    "engine": ["engines.serve_flags", "engines.vllm.running", "engines.vllm.patching"],
    "engine_log": ["engines.vllm.log_lines"],
    "environment": ["launch.environment"],
    "fleet": ["launch.fleet"],
    "inventory_files": ["playing.inventory_files"],
    "lease": ["loan.lease"],
    "loan": ["loan.bringup"],
    "node_command": ["loan.node_command"],
    "passwords": ["playing.passwords"],
    "plan.memory": ["plan.cache", "plan.working"],
    "preflight": ["launch.preflight"],
    "proofs": ["launch.proofs"],
    "renewal": ["loan.renewal"],
    "runner": ["playing.runner"],
    "serving": ["launch.serving", "engines.vllm.tuning"],
    "session": ["playing.session", "loan.consent"],
    "settings_page": ["trial.settings_page"],
    "ssh": ["playing.ssh"],
    "status": ["loan.status"],
    "steps": ["loan.steps"],
    "tasks.files": ["tasks.trial_file"],
    "tasks.using": ["tasks.server"],
    "teardown": ["loan.teardown"],
    "trial": ["trial.schema", "trial.model", "trial.runtime", "trial.values", "trial.flags", "trial.loading"],
    "weights": [],
    "weights.jobs": ["checkpoint.jobs"],
    "weights.routes": ["checkpoint.routes"],
    "weights.work": ["checkpoint.work"],
}


def forward(old: str) -> None:
    """For a package that has taken a module's name."""

    def find(name: str) -> Any:
        if not name.startswith("_"):
            if importlib.util.find_spec(f"{old}.{name}"):
                return importlib.import_module(f"{old}.{name}")
            for new in MOVED[old.removeprefix("sublet.")]:
                if hasattr(module := importlib.import_module(f"sublet.{new}"), name):
                    return getattr(module, name)
        raise AttributeError(f"module {old!r} has no attribute {name!r}")

    vars(sys.modules[old])["__getattr__"] = find


class Finder:
    """Python asks this last, so only for a name that has no file."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        is_ours = name.startswith("sublet.") and name.removeprefix("sublet.") in MOVED
        is_package = any(f"sublet.{each}".startswith(f"{name}.") for each in MOVED)
        return ModuleSpec(name, self, is_package=is_package) if is_ours else None  # type: ignore[arg-type]

    def get_code(self, name: str) -> CodeType:
        """For python -m."""
        new = f"sublet.{MOVED[name.removeprefix('sublet.')][0]}"
        return compile(f"import runpy; runpy.run_module({new!r}, run_name='__main__')", name, "exec")

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        moved = [importlib.import_module(f"sublet.{new}") for new in MOVED[module.__name__.removeprefix("sublet.")]]
        if len(moved) == 1:  # The very module, so that a setting changed through either name holds for both.
            sys.modules[module.__name__] = moved[0]
            return
        for each in moved:
            vars(module).update({name: value for name, value in vars(each).items() if not name.startswith("_")})
