"""Slow checks that have passed, each under a fingerprint of all that it depends on. Losing one costs only time."""

from __future__ import annotations

import time
from contextlib import suppress

from .. import files

MOST_KEPT = 100


def _path(store: str) -> str:
    return f"{store}/runtimes/proofs.checked"


def _kept(store: str) -> dict[str, int]:
    with suppress(OSError, TypeError, ValueError):
        return {key: int(at) for key, at in dict(files.read_json(_path(store))).items()}
    return {}


def passed_at(store: str, key: str, within: int | None = None) -> int | None:
    at = _kept(store).get(key)
    return at if at and (within is None or 0 <= time.time() - at < within) else None


def forget_all(store: str) -> None:
    with suppress(OSError):
        files.remove(_path(store))


def keep(store: str, key: str, passed: bool = True) -> None:
    """Only root may read them, since a server's fingerprint covers its API key."""
    kept = _kept(store)
    kept.pop(key, None)
    if passed:
        kept[key] = int(time.time())
    newest = sorted(kept.items(), key=lambda each: each[1])[-MOST_KEPT:]
    with suppress(OSError):
        files.write_json(_path(store), dict(newest), 0o600)
