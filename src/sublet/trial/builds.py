"""A package that a trial gives as a wheel file or a wheel's URL, in place of a release."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qs, unquote, urlsplit

from packaging.requirements import Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

_NAMED = re.compile(r"(?:[\w.-]+\s*(\[[\w\s,.-]*\])?\s*@\s*(?=\w[\w+]*://|[./~]))?(.+)", re.DOTALL)


@dataclass(frozen=True)
class Build:
    name: str
    version: str
    file: str
    location: str
    extras: str = ""  # with their brackets

    @property
    def is_url(self) -> bool:
        return "://" in self.location

    @property
    def sha256(self) -> str | None:
        """The one that its URL ends with, as an index's links do."""
        return parse_qs(urlsplit(self.location).fragment).get("sha256", [None])[0] if self.is_url else None


def is_build(text: str) -> bool:
    return "/" in text or text.endswith((".whl", ".tar.gz", ".zip"))


def checked_url(url: str) -> str:
    parts = urlsplit(url)
    if "@" in parts.netloc:
        raise ValueError("a URL may not hold a user or a password, since locks and reports would show it")
    if parts.scheme not in ("http", "https") or not parts.hostname or re.search(r"\s", url):
        raise ValueError(f"{url!r} is not a URL that begins with https:// or http://")
    return url


def parse(text: str) -> Build:
    """From a path or a URL, alone or after `NAME @`."""
    given = _NAMED.fullmatch(text)
    assert given
    location = given[2]
    file = (unquote(urlsplit(location).path) if "://" in location else location).rpartition("/")[2]
    if not file.endswith(".whl"):
        raise ValueError(f"{file or location!r} is not a wheel, and nodes compile nothing; make one with pip wheel")
    try:
        name, version, _, _ = parse_wheel_filename(file)
    except InvalidWheelFilename as error:
        message = f"{file!r} is not a wheel's whole name, such as vllm-0.36.0-cp311-abi3-linux_x86_64.whl"
        raise ValueError(message) from error
    return Build(name, str(version), file, checked_url(location) if "://" in location else location, given[1] or "")


def name_of(requirement: str) -> str:
    return parse(requirement).name if is_build(requirement) else canonicalize_name(Requirement(requirement).name)


def portable(text: str) -> str:
    """Without a wheel file's folder, so that a lock holds on another controller."""
    if not is_build(text) or (build := parse(text)).is_url:
        return text
    return text.removesuffix(build.location) + f"./{build.file}"
