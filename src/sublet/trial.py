"""The trial file: one model, one runtime and one set of serve flags."""

import difflib
import ipaddress
import os
import re
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from packaging.requirements import Requirement
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    JsonValue,
    StrictInt,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from sublet import engine, lease, paths, yaml_file
from sublet_node.durations import seconds
from sublet_node.findings import WAIVABLE, Finding, Refusal, refusal

HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
ON_NODE = re.compile(r"(\w[\w.-]*):(/(?!/).*)", re.DOTALL)
_NUMERIC_FLAGS = (*engine.GPU_COUNT_FLAGS, "port", "gpu-memory-utilization")
_TEXT_KEYS = ("runtime.python", "runtime.ray", "runtime.vllm", "model.revision", "known_answer.expect")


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


def _requirement(value: str) -> str:
    if Requirement(value).url:
        raise ValueError("packages come from the index; a URL cannot be locked")
    return value


def _beside_trial(value: Path, info: ValidationInfo) -> Path:
    expanded = os.path.expanduser(value)
    if expanded.startswith("~"):
        raise ValueError(f"{value} names the home of a user who does not exist; did you mean ~/?")
    return Path(os.path.realpath(os.path.join((info.context or {}).get("folder", "."), expanded)))


def _flags(value: Any) -> Any:
    """Spell flags one way, whichever of vLLM's spellings was pasted in."""
    if not isinstance(value, dict):
        return value
    flags: dict[str, Any] = {}
    for key, setting in value.items():
        head, dot, rest = str(key).lstrip("-").partition(".")
        name = head.replace("_", "-") + dot + rest
        name = {"tp": engine.GPU_COUNT_FLAGS[0], "pp": engine.GPU_COUNT_FLAGS[1]}.get(name, name)
        if not re.fullmatch(r"[a-z][\w.-]*", name):
            raise ValueError(f"{key!r} is not a flag name")
        if name in flags:
            raise ValueError(f"{name} is given twice")
        if name in engine.SECRET_FLAGS:
            raise ValueError(f"{name} would show in the process list; {engine.SECRET_FLAGS[name]}")
        if name in _NUMERIC_FLAGS and isinstance(setting, str) and re.fullmatch(r"[0-9]+|[0-9]*\.[0-9]+", setting):
            setting = float(setting) if "." in setting else int(setting)
        if name == engine.OFFLOAD_FLAG and (size := re.fullmatch(r"(?i)(\d+(\.\d+)?)( ?G(i?B)?)?", str(setting))):
            setting = float(size[1]) if size[2] else int(size[1])  # vLLM's gb are GiB.
        flags[name] = setting
    return flags


def _flags_we_rely_on(flags: dict[str, Any]) -> dict[str, Any]:
    """vLLM's parser owns these flags. Only those that sublet itself reads are checked here."""
    for name, most in (*((name, 4096) for name in engine.GPU_COUNT_FLAGS), ("port", 65535)):
        if type(flags.get(name, 1)) is not int or not 1 <= flags.get(name, 1) <= most:
            raise ValueError(f"{name} must be a whole number from 1 to {most}, not {flags[name]!r}")
    share = flags.get("gpu-memory-utilization", 1)
    if type(share) not in (int, float) or not 0 < share <= 1:
        raise ValueError(f"gpu-memory-utilization must be above 0 and at most 1, not {share!r}")
    if flags.get("distributed-executor-backend", "ray") != "ray":
        raise ValueError("distributed-executor-backend must be ray")
    for name, kinds in (("host", (str,)), ("served-model-name", (str, int, float, list))):
        if name in flags and not (flags[name] and type(flags[name]) in kinds):
            raise ValueError(f"{name} needs a name, not {flags[name]!r}")
    for name in ("config", "uds", "ssl-certfile"):
        if name in flags:
            raise ValueError(f"{name} is not supported; give flags here, and use trial.tunnel for access")
    return flags


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


Release = Annotated[str, BeforeValidator(_release)]
Duration = Annotated[str, BeforeValidator(_duration)]
Text = Annotated[str, Field(min_length=1)]
Patterns = Annotated[list[Text], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Location = Annotated[Path, AfterValidator(_beside_trial)]
Split = Annotated[list[Annotated[StrictInt, Field(ge=1)]], Field(min_length=1)]
Flags = Annotated[dict[str, JsonValue], BeforeValidator(_flags), AfterValidator(_flags_we_rely_on)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = {}
        for key, value in data.items():
            if (name := str(key).replace("-", "_")) not in cls.model_fields:
                close = difflib.get_close_matches(name, cls.model_fields, n=1)
                hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown key {key!r}; {hint}")
            if name in known:
                raise ValueError(f"{name} is given twice")
            known[name] = value
        return known


class Model(Section):
    shared: bool = False  # before source, whose validator reads it
    source: Text
    revision: Text = "main"
    include: Patterns = []
    exclude: Patterns = []

    @field_validator("source")
    @classmethod
    def _folder_or_hub_id(cls, source: str, info: ValidationInfo) -> str:
        if info.data.get("shared"):
            if not source.startswith("/"):
                raise ValueError("with shared, give the absolute path at which the GPU nodes mount it")
            return os.path.normpath(source)
        if on_node := ON_NODE.fullmatch(source):
            return f"{on_node[1]}:{os.path.normpath(on_node[2])}"
        folder = _beside_trial(Path(source), info)
        if source.startswith(("/", ".", "~")) or os.path.isdir(folder):
            return str(folder)
        if not HUB_ID.fullmatch(source):
            raise ValueError(
                f"{source!r} is neither a folder nor a hub id; write ./folder, NODE:/folder or Qwen/Qwen3-8B"
            )
        return source

    @property
    def is_folder(self) -> bool:
        return self.folder.startswith("/")

    @property
    def node(self) -> str | None:
        """The one node that has the folder."""
        on_node = ON_NODE.fullmatch(self.source)
        return on_node[1] if on_node else None

    @property
    def folder(self) -> str:
        return self.source.partition(":")[2] if self.node else self.source

    @property
    def is_on_nodes(self) -> bool:
        return self.shared or self.node is not None


class Runtime(Section):
    python: Release
    ray: Release
    vllm: Release
    as_of: Annotated[date, BeforeValidator(_day)] | None = None
    packages: list[Annotated[str, AfterValidator(_requirement)]] = []
    conda: list[Text] = []
    without: list[Text] = []
    lock: Location | None = None

    def wanted(self) -> dict[str, Any]:
        """What a lock answers."""
        return self.model_dump(mode="json", exclude={"lock"}, exclude_defaults=True)

    def loaders(self) -> list[str]:
        named = {Requirement(each).name.lower() for each in self.packages}
        return [name for name in engine.DIRECT_LOADERS if name in named]

    def decisive(self) -> list[str]:
        """An existing environment is adopted only if these are the locked releases."""
        return [*engine.DECISIVE_PACKAGES, *self.loaders()]


class KnownAnswer(Section):
    prompt: Text = "The capital of France is"
    expect: Text = "Paris"


class Smoke(Section):
    serve: Flags = {}
    layer_split: Split | None = None


class Trial(Section):
    format: Literal[1] = 1
    model: Model
    patches: list[str] = []
    serve: Flags = {}
    layer_split: Split | None = None
    moe_configs: Location | None = None
    smoke: Smoke | None = None
    runtime: Runtime  # after serve and smoke, which its validator reads
    known_answer: KnownAnswer = KnownAnswer()
    object_store: Annotated[ByteSize, Field(ge=80 << 20)] = ByteSize(4 << 30)
    api_key_file: Location | None = None
    start_timeout: Duration = "60m"
    lease: Annotated[str, BeforeValidator(_lease)] = "24h"
    waive: list[str] = []

    @field_validator("runtime")
    @classmethod
    def _with_loaders(cls, runtime: Runtime, info: ValidationInfo) -> Runtime:
        runs = (info.data.get("serve", {}), (info.data.get("smoke") or Smoke()).serve)
        chosen = {str(flags.get("load-format")).lower() for flags in runs} - set(runtime.loaders())
        loaders = [name for name in engine.DIRECT_LOADERS if name in chosen]
        return runtime.model_copy(update={"packages": [*runtime.packages, *loaders]})

    @field_validator("patches", "waive")
    @classmethod
    def _known_names(cls, names: list[str], info: ValidationInfo) -> list[str]:
        known = engine.PATCHES if info.field_name == "patches" else WAIVABLE
        for name in names:
            if name not in known:
                close = difflib.get_close_matches(name, known, n=1)
                hint = f"; did you mean {close[0]}?" if close else ""
                raise ValueError(f"{name!r} is not one of {', '.join(known)}{hint}")
        return list(dict.fromkeys(names))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for flags in (self.serve, self.smoke.serve if self.smoke else {}):
            for name, ours in (("model", self.model.source), ("revision", self.model.revision)):
                if flags.get(name, ours) != ours:
                    raise ValueError(f"serve.{name} is {flags[name]!r} but model gives {ours!r}; remove it")
            if not _is_loopback(str(flags.get("host", "localhost"))) and not self.api_key_file:
                raise ValueError("serve.host is beyond loopback, so api_key_file is required")
        for smoke in (False, True):
            stages = self.flags(smoke).get("pipeline-parallel-size", 1)
            if (split := self.split(smoke)) and len(split) != stages:
                raise ValueError(f"{'smoke.' * smoke}layer_split needs a number of layers for each of {stages} stages")
        return self

    def split(self, smoke: bool = False) -> list[int] | None:
        """The smoke run takes the full run's only if it has as many stages."""
        if not (smoke and self.smoke):
            return self.layer_split
        alike = len(self.layer_split or []) == self.flags(smoke).get("pipeline-parallel-size", 1)
        return self.smoke.layer_split or (self.layer_split if alike else None)

    def flags(self, smoke: bool = False) -> dict[str, Any]:
        """The trial's flags over our defaults; for the smoke run, its own over those."""
        name = Path(self.model.source).name if self.model.is_folder else self.model.source
        flags = {"served-model-name": name, **engine.DEFAULT_FLAGS, **self.serve}
        if smoke and self.smoke:
            flags.update(self.smoke.serve)
        return {key: value for key, value in flags.items() if key not in ("model", "revision")}


def find(name_or_path: str) -> Path:
    """A trial by path, else by name in the site's trials/, else among the samples."""
    given = Path(os.path.expanduser(name_or_path))
    folders = [paths.site() / "trials", paths.home() / "trials"]
    named = (folder / f"{name_or_path}{suffix}" for folder in folders for suffix in (".yml", ".yaml", ""))
    for candidate in (given, *named):
        if os.path.isfile(candidate):
            return candidate.resolve()
    known = sorted({file.stem for folder in folders for file in folder.glob("*.y*ml")})
    raise refusal("bad-trial", f"There is no trial {name_or_path!r}", f"Give a path, or one of: {', '.join(known)}.")


def load(path: Path) -> Trial:
    fix = f"Correct {path}; docs/trial-file.md lists the keys."
    try:
        root = yaml_file.parse(path)
        for keys in _TEXT_KEYS:
            yaml_file.keep_as_text(root, *keys.split("."))
        data = yaml_file.build(root)
    except yaml_file.Unusable as error:
        raise refusal("bad-trial", f"{path.name}{error}", fix) from error
    if not isinstance(data, dict):
        raise refusal("bad-trial", f"{path.name} must hold keys such as model and runtime", fix)
    try:
        return Trial.model_validate(data, context={"folder": path.parent})
    except ValidationError as error:
        problems = [
            ": ".join(filter(None, [path.name, ".".join(map(str, each["loc"])), each["msg"]]))
            for each in error.errors()
        ]
        findings = (Finding("bad-trial", problem.replace("Value error, ", ""), fix) for problem in problems)
        raise Refusal(*findings) from error
