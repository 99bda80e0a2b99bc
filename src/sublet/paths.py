"""Where things are on the controller."""

import os
from pathlib import Path


def home() -> Path:
    """The shipped roles, playbooks, plugins, runbooks, lab and samples. Nothing writes here."""
    package = Path(__file__).resolve().parent
    return package / "home" if (package / "home").is_dir() else package.parents[1]


def site() -> Path:
    """The operator's project: the nearest folder with an ansible.cfg, else the current one."""
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if (folder / "ansible.cfg").is_file()), here)


def runs() -> Path:
    return Path(os.environ.get("SUBLET_RUNS") or site() / "runs").absolute()


def cache(*parts: str) -> Path:
    """A folder for what can be fetched or built again. The lab's inventory names the same root."""
    folder = Path(os.environ.get("SUBLET_CACHE") or Path.home() / ".cache" / "sublet", *parts).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder
