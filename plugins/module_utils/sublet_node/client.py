"""A small client for HTTP and the OpenAI API."""

from __future__ import annotations

import http.client
import json
import re
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# Made once: loading its certificates would count towards a request's time.
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def read_key(path: str) -> str:
    """Never quotes the content. To vLLM an empty key means that none is needed."""
    key = Path(path).read_bytes().strip()
    if not re.fullmatch(rb"[!-~]+", key):
        raise OSError(f"{path} must hold one key, in plain ASCII with no spaces")
    return key.decode()


def address(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def fetch(url: str, body: Any = None, key_file: str | None = None, timeout: float = 10) -> bytes:
    with opened(url, body, key_file, timeout) as response:
        return response.read()


@contextmanager
def opened(url: str, body: Any, key_file: str | None, timeout: float) -> Iterator[http.client.HTTPResponse]:
    """Raises OSError for every kind of failure, also while the response is read."""
    headers = {"Content-Type": "application/json"}
    if key_file:
        headers["Authorization"] = f"Bearer {read_key(key_file)}"
    try:
        request = urllib.request.Request(url, None if body is None else json.dumps(body).encode(), headers)
        with _DIRECT.open(request, timeout=timeout) as response:
            yield response
    except urllib.error.HTTPError as error:
        said = error.read(300).decode(errors="replace").strip()
        raise OSError(f"{url} answered {error.code} {said}".strip()) from error
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise OSError(f"{url}: {getattr(error, 'reason', error)}") from error


def complete(
    base: str,
    prompt: str,
    max_tokens: int,
    model: str | None = None,
    key_file: str | None = None,
    chat: bool = False,
    timeout: float = 60,
) -> str:
    api = base.rstrip("/").removesuffix("/v1") + "/v1"
    try:
        model = model or json.loads(fetch(f"{api}/models", key_file=key_file))["data"][0]["id"]
        body: dict[str, Any] = {"model": model, "max_tokens": max_tokens, "temperature": 0}
        body.update({"messages": [{"role": "user", "content": prompt}]} if chat else {"prompt": prompt})
        reply = fetch(f"{api}/chat/completions" if chat else f"{api}/completions", body, key_file, timeout)
        choice = json.loads(reply)["choices"][0]
        return str((choice["message"]["content"] if chat else choice["text"]) or "")
    except (LookupError, TypeError, ValueError) as error:
        raise OSError(f"{api} did not answer with a completion") from error
