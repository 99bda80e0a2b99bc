"""The name of a container image, read as Docker reads it."""

import re
from dataclasses import dataclass

DIGEST = r"sha256:[0-9a-f]{64}"
DOCKER_HUB = "docker.io"
_PART = r"[a-z0-9]+(?:(?:\.|_{1,2}|-+)[a-z0-9]+)*"
_HOST = r"localhost(?::\d{1,5})?|[A-Za-z0-9][A-Za-z0-9-]*(?:(?:\.[A-Za-z0-9-]+)+(?::\d{1,5})?|:\d{1,5})"
_NAME = re.compile(rf"(?:({_HOST})/)?({_PART}(?:/{_PART})*)(?::(\w[\w.-]{{0,127}}))?(?:@({DIGEST}))?", re.ASCII)
MOST_CHARACTERS = 500


@dataclass(frozen=True)
class ImageName:
    registry: str
    repository: str
    tag: str
    digest: str | None

    def at(self, digest: str) -> str:
        return f"{self.registry}/{self.repository}@{digest}"


def parse(text: str) -> ImageName:
    if len(text) > MOST_CHARACTERS or not (found := _NAME.fullmatch(text)):
        raise ValueError(f"{text[:100]!r} is not an image's name, such as vllm/vllm-openai:v0.36.0")
    registry, repository, tag, digest = found.groups()
    if registry in (None, DOCKER_HUB, f"index.{DOCKER_HUB}"):
        registry, repository = DOCKER_HUB, repository if "/" in repository else f"library/{repository}"
    return ImageName(registry, repository, tag or "latest", digest)
