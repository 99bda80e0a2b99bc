"""Finds and reads a trial file, or any file of sections."""

import os
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from sublet import paths, wording, yaml_file
from sublet.trial.runtime import RELEASE_KEYS
from sublet.trial.schema import Trial
from sublet.trial.values import S
from sublet_node.findings import Finding, Refusal, refusal

_RELEASES = [f"runtime.{key}" for key in ("python", "ray", *RELEASE_KEYS)]
_TEXT_KEYS = (*_RELEASES, "model.revision", "known_answer.expect", "env.*")


def find(name_or_path: str) -> Path:
    """A trial by path, else by name in the site's trials/, else among the samples."""
    return find_in("trials", name_or_path, Finding("bad-trial", "There is no trial", "Give a path"))


def find_in(folder: str, name_or_path: str, missing: Finding) -> Path:
    """`missing` is completed with the name, and with the names that there are."""
    folders = [paths.site() / folder, paths.home() / folder]
    named = (each / f"{name_or_path}{suffix}" for each in folders for suffix in (".yml", ".yaml", ""))
    if found := next(filter(os.path.isfile, (Path(os.path.expanduser(name_or_path)), *named)), None):
        return found.resolve()
    known = ", ".join(sorted({file.stem for each in folders for file in each.glob("*.y*ml")}))
    raise refusal(missing.id, f"{missing.message} {name_or_path!r}", f"{missing.fix}, or one of: {known}.")


def load(path: Path) -> Trial:
    return load_as(Trial, path, "docs/reference/settings.md", "keys such as model and runtime", _TEXT_KEYS)


def load_as(kind: type[S], path: Path, page: str, content: str, text_keys: Sequence[str] = ()) -> S:
    """`page` documents this kind of file, and `content` says what one holds."""
    try:
        root = yaml_file.parse(path)
        for keys in text_keys:
            yaml_file.keep_as_text(root, *keys.split("."))
        if not isinstance(data := yaml_file.build(root), dict):
            raise unusable(path, page, f" must hold {content}")
        return kind.model_validate(data, context={"folder": path.parent})
    except yaml_file.Unusable as error:
        raise unusable(path, page, str(error)) from error
    except ValidationError as error:
        raise unusable(path, page, *(f": {each}" for each in problems(error))) from error


def unusable(path: Path, page: str, *said: str) -> Refusal:
    fix = f"Correct {path}; {page} lists the keys."
    return Refusal(*(Finding("bad-trial", f"{path.name}{each}", fix) for each in said))


def problems(error: ValidationError) -> list[str]:
    return list(map(wording.problem, error.errors()))
