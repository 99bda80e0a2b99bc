"""Reads an image from its registry, so that the controller needs no container engine."""

import base64
import hashlib
import json
import os
import re
import ssl
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any
from urllib.request import parse_http_list, parse_keqv_list

import httpx
from pydantic import BaseModel, Field, ValidationError

from sublet.trial import image_name, is_loopback
from sublet.trial.image_name import DOCKER_HUB, ImageName
from sublet_node.findings import Refusal, refusal

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
MOST_BYTES = 4 << 20  # of a manifest or a configuration, as registries allow
_MANIFESTS = ["oci.image.index.v1", "oci.image.manifest.v1"]
_MANIFESTS += ["docker.distribution.manifest.list.v2", "docker.distribution.manifest.v2"]
_ACCEPT = {"Accept": ", ".join(f"application/vnd.{each}+json" for each in _MANIFESTS)}


class Blob(BaseModel):
    digest: Annotated[str, Field(pattern=f"^{image_name.DIGEST}$")]
    size: Annotated[int, Field(ge=0)]
    media_type: str = Field(default="", alias="mediaType")
    platform: dict[str, Any] = {}


class Manifest(BaseModel):
    """An image's, or with `manifests`, a list of images for several platforms."""

    config: Blob | None = None
    layers: list[Blob] = []
    manifests: list[Blob] = []


class _Login(httpx.Auth):
    """Answers the registry's challenge, with what `docker login` or `podman login` has stored, if anything."""

    def __init__(self, name: ImageName) -> None:
        self.name, self.header = name, ""

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        request.headers.update({"Authorization": self.header} if self.header else {})
        response = yield request
        if response.status_code != 401 or response.history:  # A redirect leads to a host that must not get the login.
            return
        scheme, _, terms = response.headers.get("WWW-Authenticate", "").partition(" ")
        self.header = _stored_login(self.name.registry)
        if scheme.lower() == "bearer":
            asked = parse_keqv_list(parse_http_list(terms)) | {"scope": f"repository:{self.name.repository}:pull"}
            realm, login = asked.pop("realm"), {"Authorization": self.header} if self.header else {}
            asked.pop("error", None)
            given = httpx.get(realm, params=asked, headers=login, verify=ssl.create_default_context(), timeout=60)
            answer = given.raise_for_status().json()
            self.header = f"Bearer {answer.get('token') or answer['access_token']}"
        if self.header:
            request.headers["Authorization"] = self.header
            yield request


def _stored_login(registry: str) -> str:
    docker = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker", "config.json")
    podman = Path(os.environ.get("XDG_RUNTIME_DIR", "/run"), "containers/auth.json")
    names = (registry, f"https://{registry}", *[f"https://index.{DOCKER_HUB}/v1/"] * (registry == DOCKER_HUB))
    for file, name in ((file, name) for file in (docker, podman) for name in names):
        with suppress(OSError, LookupError, TypeError, ValueError):
            login = json.loads(file.read_bytes())["auths"][name]["auth"]
            if base64.b64decode(login, validate=True):
                return f"Basic {login}"
    return ""


def client(name: ImageName) -> httpx.Client:
    """For the paths manifests/NAME and blobs/DIGEST. As with Docker, a registry on this machine needs no TLS."""
    host = f"registry-1.{DOCKER_HUB}" if name.registry == DOCKER_HUB else name.registry
    is_local = is_loopback(host.partition(":")[0])
    return httpx.Client(
        base_url=f"{'http' if is_local else 'https'}://{host}/v2/{name.repository}/",
        auth=_Login(name),
        follow_redirects=True,
        timeout=180,
        verify=ssl.create_default_context(),
        trust_env=not is_local,
    )


def resolve(image: str, machine: str) -> tuple[str, list[Blob]]:
    """The digest that the name stands for now; and for that machine, the configuration followed by the layers."""
    name, platform = image_name.parse(image), {"os": "linux", "architecture": ARCHITECTURES[machine]}
    try:
        with client(name) as registry:
            digest, content = _read(registry, "manifests", name.digest or name.tag)
            manifest = Manifest.model_validate_json(content)
            offered = [each.platform for each in manifest.manifests]
            if own := next((e for e in manifest.manifests if platform.items() <= e.platform.items()), None):
                manifest = Manifest.model_validate_json(_read(registry, "manifests", own.digest)[1])
            if manifest.config:
                offered = [json.loads(_read(registry, "blobs", manifest.config.digest)[1])]
    except httpx.HTTPStatusError as error:
        meanings = {404: "it has no such image or tag", 401: "there is no such image, or it needs a login"}
        status = error.response.status_code
        raise _unavailable(image, meanings.get(status, f"it answered {status}"), status in meanings) from error
    except (httpx.HTTPError, httpx.InvalidURL, LookupError, ValueError) as error:
        said = "its answer is not an image's manifest" if isinstance(error, ValidationError) else str(error)
        raise _unavailable(image, said or type(error).__name__) from error
    if not (manifest.config and manifest.layers and platform.items() <= offered[0].items()):
        found = sorted({str(each.get("architecture")) for each in offered} - {"unknown"})
        raise _unavailable(image, f"it is for {' and '.join(found) or 'nothing'}, and the nodes are {machine}", True)
    return digest, [manifest.config, *manifest.layers]


def _read(registry: httpx.Client, kind: str, name: str) -> tuple[str, bytes]:
    content = b""
    with registry.stream("GET", f"{kind}/{name}", headers=_ACCEPT) as response:
        for block in response.raise_for_status().iter_bytes():
            if len(content := content + block) > MOST_BYTES:
                raise ValueError(f"{name} is larger than the limit of {MOST_BYTES >> 20} MiB")
    digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
    if re.fullmatch(image_name.DIGEST, name) and digest != name:
        raise ValueError(f"what it gave for {name} has another digest")
    return digest, content


def _unavailable(image: str, why: str, is_the_names_fault: bool = False) -> Refusal:
    fix = "Check runtime.image, and that the controller reaches its registry. For a private one, run docker login here."
    return refusal(
        "bad-trial" if is_the_names_fault else "runtime-failed", f"The registry did not give {image}: {why}", fix
    )
