"""A small client for HTTP and the OpenAI API. Each request has a limit on its whole time, and on its bytes."""

from __future__ import annotations

import http.client
import io
import json
import re
import socket
import string
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

from . import reading

MOST_BYTES = 16 << 20
MOST_KEY_BYTES = 16 << 10
MOST_REDIRECTS = 10
_CONNECTIONS = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}


def read_key(path: str) -> str:
    """Never quotes the content. To vLLM an empty key means that none is needed."""
    key = reading.whole(path, MOST_KEY_BYTES).strip()
    if not re.fullmatch(rb"[!-~]+", key):
        raise OSError(f"{path} must hold one key, in plain ASCII with no spaces")
    return key.decode()


def address(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def answers(url: str, key_file: str | None = None, timeout: float = 10) -> None:
    """Needs only a good status and headers: the body may be a camera's, and never end."""
    with opened(url, None, key_file, timeout):
        pass


def fetch(url: str, body: Any = None, key_file: str | None = None, timeout: float = 10) -> bytes:
    with opened(url, body, key_file, timeout) as response:
        content = response.read(MOST_BYTES)  # With no size, it would allocate whatever Content-Length says.
        if response.length:
            raise OSError("the answer broke off")
        return content


@contextmanager
def opened(
    url: str, body: Any, key_file: str | None, timeout: float, in_all: float = 0, most_bytes: int = MOST_BYTES
) -> Iterator[http.client.HTTPResponse]:
    """Raises OSError for every kind of failure, also while the response is read.

    `timeout` limits the whole request, unless `in_all` does; then it limits each silence.
    """
    key, budget = key_file and read_key(key_file), _Budget(timeout, in_all or timeout, most_bytes)
    try:
        with _followed(url, body, key, budget) as response:
            if 200 <= response.status < 300:
                yield response
                return
            failure = f"{url} answered {response.status} {_complaint(response, budget)}".strip()
    except (OSError, ValueError, OverflowError, http.client.HTTPException) as error:
        raise OSError(f"{url}: {str(error)[:300]}") from error
    raise OSError(failure)


class _Budget:
    """What a request may still spend, with all its redirects."""

    def __init__(self, silence: float, seconds: float, most_bytes: int) -> None:
        self.silence, self.deadline = silence, time.monotonic() + seconds
        self.most_bytes, self.spent = most_bytes, 0

    def wait(self) -> float:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise TimeoutError("timed out")
        return min(left, self.silence)

    def spend(self, count: int) -> None:
        self.spent += count
        if self.spent > self.most_bytes:
            raise reading.too_large("the answer", self.most_bytes)


class _Metered(io.RawIOBase):
    """Stands for the socket to http.client, whose own timeout starts afresh with every byte."""

    def __init__(self, link: socket.socket, budget: _Budget) -> None:
        self.link, self.budget = link, budget

    def makefile(self, _mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.link.settimeout(self.budget.wait())
        count = self.link.recv_into(buffer)
        self.budget.spend(count)
        return count


@contextmanager
def _followed(url: str, body: Any, key: str | None, budget: _Budget) -> Iterator[http.client.HTTPResponse]:
    host = urlsplit(url).hostname
    for _ in range(MOST_REDIRECTS + 1):
        with _asked(url, body, key if urlsplit(url).hostname == host else None, budget) as response:
            if response.status not in (301, 302, 303, 307, 308) or not (moved := response.getheader("Location")):
                yield response
                return
            url = urljoin(url, quote(moved, string.punctuation, "latin-1"))
            body = body if response.status >= 307 else None
    raise OSError(f"it redirected more than {MOST_REDIRECTS} times")


@contextmanager
def _asked(url: str, body: Any, key: str | None, budget: _Budget) -> Iterator[http.client.HTTPResponse]:
    parts, method = urlsplit(url), "GET" if body is None else "POST"
    if parts.scheme not in _CONNECTIONS or not parts.hostname:
        raise OSError(f"{url} is not an http or https address")
    headers = {"Content-Type": "application/json", "User-Agent": "sublet", "Connection": "close"}
    if key:
        headers["Authorization"] = f"Bearer {key}"
    target = (parts.path or "/") + f"?{parts.query}" * bool(parts.query)
    with closing(_CONNECTIONS[parts.scheme](parts.netloc, timeout=budget.wait())) as connection:
        connection.request(method, target, None if body is None else json.dumps(body).encode(), headers)
        metered: Any = _Metered(connection.sock, budget)
        with http.client.HTTPResponse(metered, method=method) as response:
            response.begin()
            yield response


def _complaint(response: http.client.HTTPResponse, budget: _Budget) -> str:
    """The status is the news, so its explanation is not waited for long."""
    said, budget.deadline = b"", min(budget.deadline, time.monotonic() + 1)
    with suppress(OSError, ValueError, http.client.HTTPException):
        while len(said) < 300 and (more := response.read1(300 - len(said))):
            said += more
    return said.decode(errors="replace").strip()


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
    except (LookupError, RecursionError, TypeError, ValueError) as error:
        raise OSError(f"{api} did not answer with a completion") from error
