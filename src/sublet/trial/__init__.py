"""The trial file: one model, one runtime and one set of serve flags."""

import difflib
import ipaddress
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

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

from sublet import engines, paths, yaml_file
from sublet.engines import Engine, serve_flags
from sublet.launch.launch import Process
from sublet.loan import lease
from sublet_node import files, layout
from sublet_node.durations import seconds
from sublet_node.findings import WAIVABLE, Finding, Refusal, refusal

HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
ON_NODE = re.compile(r"(\w[\w.-]*):(/(?!/).*)", re.DOTALL)
_RELEASE_KEYS = {each.release_key: each for each in engines.known().values()}
_PATCHES = [name for each in engines.known().values() for name in each.patches]
_SHARE_FLAGS = [each.share_flag for each in engines.known().values()]
_NUMERIC_FLAGS = (*serve_flags.GPU_COUNT_FLAGS, "port", *_SHARE_FLAGS)
_TEXT_KEYS = (*(f"runtime.{key}" for key in ("python", "ray", *_RELEASE_KEYS)), "model.revision", "known_answer.expect")
_SHORT_FLAGS = dict(zip(("tp", "pp", "tp-size", "pp-size"), 2 * serve_flags.GPU_COUNT_FLAGS[:2], strict=True))
_SHORT_FLAGS["dp-size"] = serve_flags.GPU_COUNT_FLAGS[2]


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
    """Spell flags one way, whichever of the engine's spellings was pasted in."""
    if not isinstance(value, dict):
        return value
    flags: dict[str, Any] = {}
    for key, setting in value.items():
        head, dot, rest = str(key).lstrip("-").partition(".")
        name = head.replace("_", "-") + dot + rest
        name = _SHORT_FLAGS.get(name, name)
        if not re.fullmatch(r"[a-z][\w.-]*", name):
            raise ValueError(f"{key!r} is not a flag name")
        if name in flags:
            raise ValueError(f"{name} is given twice")
        if name in serve_flags.SECRET_FLAGS:
            raise ValueError(f"{name} would show in the process list; {serve_flags.SECRET_FLAGS[name]}")
        if name in _NUMERIC_FLAGS and isinstance(setting, str) and re.fullmatch(r"[0-9]+|[0-9]*\.[0-9]+", setting):
            setting = float(setting) if "." in setting else int(setting)
        if name == serve_flags.OFFLOAD_FLAG and (size := re.fullmatch(r"(?i)(\d+(\.\d+)?)( ?G(i?B)?)?", str(setting))):
            setting = float(size[1]) if size[2] else int(size[1])  # vLLM's gb are GiB.
        flags[name] = setting
    return flags


def _flags_we_rely_on(flags: dict[str, Any]) -> dict[str, Any]:
    """The engine's parser owns these flags. Only those that sublet itself reads are checked here."""
    for name, most in (*((name, 4096) for name in serve_flags.GPU_COUNT_FLAGS), ("port", 65535)):
        if type(flags.get(name, 1)) is not int or not 1 <= flags.get(name, 1) <= most:
            raise ValueError(f"{name} must be a whole number from 1 to {most}, not {flags[name]!r}")
    for name in _SHARE_FLAGS:
        if type(share := flags.get(name, 1)) not in (int, float) or not 0 < share <= 1:
            raise ValueError(f"{name} must be above 0 and at most 1, not {share!r}")
    for name, kinds in (("host", (str,)), ("served-model-name", (str, int, float, list))):
        if name in flags and not (flags[name] and type(flags[name]) in kinds):
            raise ValueError(f"{name} needs a name, not {flags[name]!r}")
    for name in ("config", "uds", "ssl-certfile"):
        if name in flags:
            raise ValueError(f"{name} is not supported; give flags here, and use trial.tunnel for access")
    return flags


def _one_of(name: str, known: list[str]) -> str:
    if name not in known:
        close = difflib.get_close_matches(name, known, n=1)
        raise ValueError(
            f"{name!r} is not one of {', '.join(known)}" + (f"; did you mean {close[0]}?" if close else "")
        )
    return name


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


Release = Annotated[str, BeforeValidator(_release)]
Duration = Annotated[str, BeforeValidator(_duration)]
Text = Annotated[str, Field(min_length=1)]
Day = Annotated[date, BeforeValidator(_day)]
Wheel = Annotated[str, AfterValidator(_requirement)]
Patterns = Annotated[list[Text], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Location = Annotated[Path, AfterValidator(_beside_trial)]
Split = Annotated[list[Annotated[StrictInt, Field(ge=1)]], Field(min_length=1)]
Flags = Annotated[dict[str, JsonValue], BeforeValidator(_flags), AfterValidator(_flags_we_rely_on)]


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


class Model(Section):
    # Before source, whose validator reads it.
    shared: bool = Field(
        default=False, description="Whether every GPU node mounts the source. It is then verified, and not copied."
    )
    source: Text = Field(description="A hub id, a folder on the controller, or `NODE:/folder`.")
    revision: Text = Field(
        default="main",
        description="A branch, tag or commit. It is resolved once and kept; to move on, give the new commit.",
    )
    include: Patterns = Field(
        default=[], description="Patterns for the files to stage, such as `*.json`; with none, all are staged."
    )
    exclude: Patterns = Field(default=[], description="Patterns for the files to leave out, such as `original/`.")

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


def _add_release_keys(schema: dict[str, Any]) -> None:
    for key, each in _RELEASE_KEYS.items():
        said = f"The exact release of {each.name}, required with that engine."
        schema["properties"].setdefault(key, {"type": "string", "description": said})
    schema["additionalProperties"] = False


class Runtime(Section):
    # Each engine brings the key for its release.
    model_config = ConfigDict(extra="allow", json_schema_extra=_add_release_keys)
    __pydantic_extra__: dict[str, Release] = Field(init=False)

    python: Release = Field(description="The exact release of Python, in quotes.")
    ray: Release | None = Field(default=None, description="The exact release of Ray. With none, vLLM runs without it.")
    vllm: Release | None = Field(default=None, description="The exact release of vLLM, required with that engine.")
    as_of: Day | None = Field(
        default=None,
        description="The last day whose packages may be used. An old vLLM with today's dependencies may not work.",
    )
    packages: list[Wheel] = Field(default=[], description="More requirements for GPU nodes.")
    conda: list[Text] = Field(default=[], description="More conda-forge packages for GPU nodes.")
    without: list[Text] = Field(default=[], description="Wheels to leave out, with whatever only they need.")
    lock: Location | None = Field(
        default=None, description="The file that holds the resolved packages; by default one in the controller's cache."
    )

    @classmethod
    def key_names(cls) -> list[str]:
        return list(dict.fromkeys([*cls.model_fields, *_RELEASE_KEYS]))

    def releases(self) -> dict[str, str]:
        return {key: given for key in ("python", "ray", *_RELEASE_KEYS) if (given := getattr(self, key, None))}

    @property
    def engine(self) -> Engine:
        """A trial's runtime has the release of its own engine, and of no other."""
        return next(each for key, each in _RELEASE_KEYS.items() if key in self.releases())

    @property
    def release(self) -> str:
        return self.releases()[self.engine.release_key]

    def wanted(self) -> dict[str, Any]:
        """What a lock answers."""
        return self.model_dump(mode="json", exclude={"lock"}, exclude_defaults=True)

    @property
    def key(self) -> str:
        """Of its record in each node's store."""
        return files.fingerprint(self.wanted())

    def wrap(self, process: Process) -> Process:
        """That process, run in this runtime."""
        return replace(process, source=layout.ENVIRONMENT)

    def loaders(self) -> list[str]:
        named = {Requirement(each).name.lower() for each in self.packages}
        return [name for name in serve_flags.DIRECT_LOADERS if name in named]

    def decisive(self) -> list[str]:
        """An existing environment is adopted only if these are the locked releases."""
        return [*self.engine.packages, *self.loaders()]


class KnownAnswer(Section):
    prompt: Text = Field(default="The capital of France is", description="The text that the server is to complete.")
    expect: Text = Field(default="Paris", description="What the first 16 tokens of its completion must hold.")


class Smoke(Section):
    serve: Flags = Field(default={}, description="Flags laid over the trial's own; `null` removes one.")
    layer_split: Split | None = Field(
        default=None, description="By default the trial's, if the smoke run has as many stages."
    )


class Trial(Section):
    format: Literal[1] = Field(default=1, description="The version of this format.")
    engine: str = Field(
        default=engines.DEFAULT,
        description="The program that serves the model.",
        json_schema_extra={"enum": [*engines.known()]},
    )
    model: Model = Field(description="The checkpoint to serve.")
    patches: list[str] = Field(
        default=[], description="`offload-hybrid-kv` lets vLLM 0.17.0 to 0.19.1 offload a model with a hybrid KV cache."
    )
    serve: Flags = Field(default={}, description="The engine's own flags, without their dashes.")
    layer_split: Split | None = Field(
        default=None,
        description="The layers of each pipeline stage, such as `[21, 21, 18]`; by default vLLM's even split.",
    )
    moe_configs: Location | None = Field(
        default=None, description="A tuned MoE configuration to ship to the GPU nodes, or a folder of them."
    )
    smoke: Smoke | None = Field(
        default=None, description="A short run that comes before the full one; by default there is none."
    )
    # After engine, serve and smoke, which its validator reads.
    runtime: Runtime = Field(description="The releases and packages that the nodes run.")
    known_answer: KnownAnswer = Field(
        default=KnownAnswer(), description="The question that shows the server to be ready."
    )
    object_store: Annotated[ByteSize, Field(ge=80 << 20)] = Field(
        default=ByteSize(4 << 30),
        description="The room in `/dev/shm` for Ray's object store, which holds no weights, or for other queues.",
    )
    api_key_file: Location | None = Field(
        default=None, description="A file on the controller that holds the server's API key."
    )
    start_timeout: Duration = Field(default="60m", description="How long the server may take to load and answer.")
    lease: Annotated[str, BeforeValidator(_lease)] = Field(
        default="24h", description="When the nodes give themselves back: a duration, a clock time in quotes, or `none`."
    )
    waive: list[str] = Field(default=[], description="Ids of findings that should not stop this trial.")

    @field_validator("engine")
    @classmethod
    def _known_engine(cls, name: str) -> str:
        return _one_of(name, list(engines.known()))

    @field_validator("runtime")
    @classmethod
    def _for_the_engine(cls, runtime: Runtime, info: ValidationInfo) -> Runtime:
        if chosen := engines.known().get(info.data.get("engine", "")):
            needed = ["python", *["ray"] * (chosen.uses_ray and bool(runtime.ray)), chosen.release_key]
            if (given := list(runtime.releases())) != needed:
                raise ValueError(f"engine {chosen.name} takes the releases {', '.join(needed)}, not {', '.join(given)}")
        runs = (info.data.get("serve", {}), (info.data.get("smoke") or Smoke()).serve)
        named = {str(flags.get("load-format")).lower() for flags in runs} - set(runtime.loaders())
        loaders = [name for name in serve_flags.DIRECT_LOADERS if name in named]
        return runtime.model_copy(update={"packages": [*runtime.packages, *loaders]})

    @field_validator("patches", "waive")
    @classmethod
    def _known_names(cls, names: list[str], info: ValidationInfo) -> list[str]:
        known = _PATCHES if info.field_name == "patches" else WAIVABLE
        return list(dict.fromkeys(_one_of(name, list(known)) for name in names))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for flags in (self.serve, self.smoke.serve if self.smoke else {}):
            for name, ours in (("model", self.model.source), ("revision", self.model.revision)):
                if flags.get(name, ours) != ours:
                    raise ValueError(f"serve.{name} is {flags[name]!r} but model gives {ours!r}; remove it")
            if not is_loopback(str(flags.get("host", "localhost"))) and not self.api_key_file:
                raise ValueError("serve.host is beyond loopback, so api_key_file is required")
        if said := "; ".join(dict.fromkeys(self._engine_problems())):
            raise ValueError(f"with engine {self.engine}, {said}")
        for smoke in (False, True):
            stages = self.flags(smoke).get("pipeline-parallel-size", 1)
            if (split := self.split(smoke)) and len(split) != stages:
                raise ValueError(f"{'smoke.' * smoke}layer_split needs a number of layers for each of {stages} stages")
        return self

    def _engine_problems(self) -> Iterator[str]:
        chosen = self.runtime.engine
        for key in (key for each in engines.known().values() for key in each.own_keys if key not in chosen.own_keys):
            if getattr(self, key) or getattr(self.smoke, key, None):
                yield f"{key} has no meaning"
        for flags in (self.flags(), self.flags(smoke=True)):
            if serve_flags.wants_auto_offload(flags) and not chosen.is_planned:
                yield f"{serve_flags.OFFLOAD_FLAG} cannot be auto, since trial.plan cannot size it"
            yield from chosen.conflicts(flags, self.runtime.releases())
            yield from chosen.problems(flags, bool(self.api_key_file))

    def as_run(self, smoke: bool = False, offload_gb: float | None = None, split: Sequence[int] | None = None) -> Self:
        """One of its two runs, as a trial of its own. An offload of auto becomes `offload_gb`."""
        flags = self.flags(smoke)
        if serve_flags.wants_auto_offload(flags):
            flags[serve_flags.OFFLOAD_FLAG] = offload_gb or 0
        return self.model_copy(update={"serve": flags, "layer_split": split or self.split(smoke), "smoke": None})

    def split(self, smoke: bool = False) -> list[int] | None:
        """The smoke run takes the full run's only if it has as many stages."""
        if not (smoke and self.smoke):
            return self.layer_split
        alike = len(self.layer_split or []) == self.flags(smoke).get("pipeline-parallel-size", 1)
        return self.smoke.layer_split or (self.layer_split if alike else None)

    def flags(self, smoke: bool = False) -> dict[str, Any]:
        """The trial's flags over our defaults; for the smoke run, its own over those."""
        name = Path(self.model.source).name if self.model.is_folder else self.model.source
        flags = {"served-model-name": name, **self.runtime.engine.defaults(self.runtime.releases()), **self.serve}
        if smoke and self.smoke:
            flags.update(self.smoke.serve)
        return {key: value for key, value in flags.items() if key not in ("model", "revision")}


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
    return load_as(Trial, path, "docs/settings.md", "keys such as model and runtime", _TEXT_KEYS)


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
    said = (": ".join(filter(None, [".".join(map(str, each["loc"])), each["msg"]])) for each in error.errors())
    return [each.replace("Value error, ", "") for each in said]
