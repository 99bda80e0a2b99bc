"""The kinds of value that a trial or a sweep holds, and a section that knows its keys."""

import difflib
import os
import re
from datetime import date
from pathlib import Path
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote

from packaging.requirements import Requirement
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictInt,
    ValidationInfo,
    model_validator,
)

from sublet.loan import lease
from sublet.trial import builds
from sublet_node.durations import seconds

HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")


def _release(value: Any) -> Any:
    if not isinstance(value, str) or not re.fullmatch(r"\d+\.\d+\.\d+\S*", value):
        raise ValueError(f'give the exact release in quotes, like "3.12.3", not {value!r}')
    return value


def _day(value: Any) -> Any:
    if not re.fullmatch(r"\d{4}-\d\d-\d\d", str(value)):
        raise ValueError(f"write the date as YYYY-MM-DD, not {value}")
    return value


def _duration(value: Any) -> str:
    seconds(value)
    return str(value)


def _lease(value: Any) -> str:
    if value is None:
        raise ValueError("give a duration such as 24h, or none to serve until teardown")
    if type(value) is int and 60 <= value < 24 * 60:  # YAML reads 18:30 in base 60.
        raise ValueError(
            f'write a duration like "{value}m", or a clock time in quotes, like "{value // 60}:{value % 60:02}"'
        )
    lease.parse(value)
    return str(value)


def _wheel(value: str, info: ValidationInfo) -> str:
    """A build, with a relative path taken from the trial file's folder."""
    if "file://" in value:
        value = unquote(value.replace("file://", "", 1))
    build = builds.parse(value)
    if build.is_url:
        return value
    return value.removesuffix(build.location) + str(beside_trial(Path(build.location), info))


def _requirement(value: str, info: ValidationInfo) -> str:
    if builds.is_build(value):
        return _wheel(value, info)
    Requirement(value)
    return value


def release_or_wheel(value: Any, info: ValidationInfo, form: tuple[str, str] | None = None) -> Any:
    """`form` is for releases that are not Python's: a pattern whose group is the release, and an example."""
    if form:
        if not (parts := re.fullmatch(form[0], str(value))):
            raise ValueError(f'give the exact release, like "{form[1]}", not {value!r}')
        return parts[1]
    return _wheel(value, info) if isinstance(value, str) and builds.is_build(value) else _release(value)


def beside_trial(value: Path, info: ValidationInfo) -> Path:
    expanded = os.path.expanduser(value)
    if expanded.startswith("~"):
        raise ValueError(f"{value} names the home of a user who does not exist; did you mean ~/?")
    return Path(os.path.realpath(os.path.join((info.context or {}).get("folder", "."), expanded)))


Release = Annotated[str, BeforeValidator(_release)]
ReleaseOrWheel = Annotated[str, BeforeValidator(lambda value, info: release_or_wheel(value, info))]
Index = Annotated[str, AfterValidator(builds.checked_url)]
Duration = Annotated[str, BeforeValidator(_duration)]
Text = Annotated[str, Field(min_length=1)]
Day = Annotated[date, BeforeValidator(_day)]
Wheel = Annotated[str, AfterValidator(_requirement)]
Patterns = Annotated[list[Text], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Location = Annotated[Path, AfterValidator(beside_trial)]
Split = Annotated[list[Annotated[StrictInt, Field(ge=1)]], Field(min_length=1)]
Lease = Annotated[str, BeforeValidator(_lease)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @classmethod
    def key_names(cls) -> list[str]:
        return list(cls.model_fields)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = {}
        for key, value in data.items():
            if (name := str(key).replace("-", "_")) not in cls.key_names():
                close = difflib.get_close_matches(name, cls.key_names(), n=1)
                hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(cls.key_names())}"
                raise ValueError(f"unknown key {key!r}; {hint}")
            if name in known:
                raise ValueError(f"{name} is given twice")
            known[name] = value
        return known


S = TypeVar("S", bound=Section)
