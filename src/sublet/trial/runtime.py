"""A trial's `runtime`: releases and packages, or a container image."""

import re
from dataclasses import replace
from typing import Any, Self

from pydantic import ConfigDict, Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from sublet import engines
from sublet.engines import Engine, serve_flags
from sublet.launch.launch import Process
from sublet.trial import builds, image_name
from sublet.trial.values import Day, Index, Location, Release, ReleaseOrWheel, Section, Text, Wheel, release_or_wheel
from sublet_node import files, layout

RELEASE_KEYS = {each.release_key: each for each in engines.known().values()}


def _add_release_keys(schema: dict[str, Any]) -> None:
    for key, each in RELEASE_KEYS.items():
        said = f"The exact release of {each.name}, required with that engine."
        schema["properties"].setdefault(key, {"type": "string", "description": said})
    schema["additionalProperties"] = False


class Runtime(Section):
    # Each engine brings the key for its release.
    model_config = ConfigDict(extra="allow", json_schema_extra=_add_release_keys)
    __pydantic_extra__: dict[str, str] = Field(init=False)
    _of_image: str = PrivateAttr(engines.DEFAULT)  # the engine, which no release names

    image: str | None = Field(
        default=None,
        description="A container image that has vLLM or llama.cpp, in place of every other key but `lock`.",
    )
    python: Release | None = Field(default=None, description="The exact release of Python, in quotes.")
    ray: Release | None = Field(default=None, description="The exact release of Ray. With none, vLLM runs without it.")
    vllm: ReleaseOrWheel | None = Field(
        default=None, description="The exact release of vLLM, or a wheel's path or URL."
    )
    as_of: Day | None = Field(
        default=None,
        description="The last day whose packages may be used. An old vLLM with today's dependencies may not work.",
    )
    packages: list[Wheel] = Field(default=[], description="More requirements for GPU nodes, or wheels' paths or URLs.")
    indexes: list[Index] = Field(default=[], description="Python indexes to search before the usual one.")
    conda: list[Text] = Field(default=[], description="More conda-forge packages for GPU nodes.")
    without: list[Text] = Field(default=[], description="Wheels to leave out, with whatever only they need.")
    lock: Location | None = Field(
        default=None, description="The file that holds the resolved packages; by default one in the controller's cache."
    )

    @classmethod
    def key_names(cls) -> list[str]:
        return list(dict.fromkeys([*cls.model_fields, *RELEASE_KEYS]))

    @model_validator(mode="before")
    @classmethod
    def _with_its_engines_release(cls, data: Any, info: ValidationInfo) -> Any:
        """Each engine says how its releases are written. One that is no Python package needs no `python`."""
        if not isinstance(data, dict):
            return data
        data = dict(data)
        for key in (key for key in list(data) if str(key).replace("-", "_") in RELEASE_KEYS.keys() - cls.model_fields):
            engine = RELEASE_KEYS[key.replace("-", "_")]
            try:
                data[key] = release_or_wheel(data[key], info, engine.release_form)
            except ValueError as error:
                raise ValueError(f"{engine.release_key}: {error}") from error
            if engine.usual_python and not data.get("image"):
                data.setdefault("python", engine.usual_python)
        return data

    @field_validator("image")
    @classmethod
    def _is_a_name(cls, image: str | None) -> str | None:
        if image is not None:
            image_name.parse(image)
        return image

    @model_validator(mode="after")
    def _of_one_kind(self) -> Self:
        if self.image and (others := [key for key in self.wanted() if key != "image"]):
            raise ValueError(f"an image brings its own packages and runs without Ray; remove {', '.join(others)}")
        if not (self.image or self.python):
            raise ValueError('give python, like "3.12.3", with the engine\'s release; or give image')
        for key in RELEASE_KEYS:
            given = getattr(self, key, None) or ""
            if builds.is_build(given) and builds.name_of(given) != key.replace("_", "-"):
                raise ValueError(f"{key} is a wheel of {builds.name_of(given)}; list that under packages")
        names = [each.name for each in self.wheels()]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"{twice} is given as two wheels")
        return self

    def releases(self) -> dict[str, str]:
        given = {key: each for key in ("python", "ray", *RELEASE_KEYS) if (each := getattr(self, key, None))}
        return {key: builds.parse(each).version if builds.is_build(each) else each for key, each in given.items()}

    def wheels(self) -> list[builds.Build]:
        """Those that are given by path or URL."""
        given = [*(getattr(self, key, None) or "" for key in RELEASE_KEYS), *self.packages]
        return [builds.parse(each) for each in given if builds.is_build(each)]

    @property
    def engine(self) -> Engine:
        """A trial's runtime has the release of its own engine, and of no other."""
        if self.image:
            return engines.known()[self._of_image]
        return next(each for key, each in RELEASE_KEYS.items() if key in self.releases())

    def running(self, engine: str) -> Self:
        """This image, as that engine's."""
        (copy := self.model_copy())._of_image = engine
        return copy

    @property
    def release(self) -> str:
        """Of the engine. Empty for an image whose name does not say."""
        if self.image:
            named = re.search(r"vllm[\w-]*:v(0\.\d+\.\d+)", self.image)
            return named[1] if named else ""
        return self.releases()[self.engine.release_key]

    def asked(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"lock"}, exclude_defaults=True)

    def wanted(self) -> dict[str, Any]:
        """What a lock answers."""
        wanted = self.asked()
        wanted |= {key: builds.portable(wanted[key]) for key in RELEASE_KEYS if key in wanted}
        return wanted | ({"packages": list(map(builds.portable, self.packages))} if self.packages else {})

    @property
    def key(self) -> str:
        """Of its record in each node's store."""
        return files.fingerprint(self.asked())

    @property
    def is_adoptable(self) -> bool:
        """Whether releases alone tell if an existing environment is this one."""
        return not (self.image or self.indexes or self.wheels() or self.engine.usual_python)

    def wrap(self, process: Process) -> Process:
        """That process, run in this runtime."""
        return replace(process, source=layout.ENVIRONMENT)

    def loaders(self) -> list[str]:
        named = set(map(builds.name_of, self.packages))
        return [name for name in serve_flags.DIRECT_LOADERS if name in named]

    def decisive(self) -> list[str]:
        """An existing environment is adopted only if these are the locked releases."""
        return [*self.engine.packages, *self.loaders()]
