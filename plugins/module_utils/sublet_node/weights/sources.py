"""Where a file's bytes come from: a folder on this node, a peer, or the hub."""

from __future__ import annotations

import http.client
import os
import re
import ssl
import threading
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from . import hashing

TIMEOUT = 60
PROBE_SECONDS = 8
# The most that one request asks of the hub, whose storage refuses to send a very large file at once.
SPAN_BYTES = 2 << 30
# The variables that say how a node reaches the hub.
SETTINGS = re.compile(r"(?i)(https?|no)_proxy|SSL_CERT_(FILE|DIR)")
NETWORK_ERRORS = (OSError, http.client.HTTPException)


class Unavailable(Exception):
    """Asking this source again will not help."""


class Busy(Exception):
    def __init__(self, why: str, seconds: float = 0) -> None:
        super().__init__(why)
        self.seconds = seconds


class NotYet(Exception):
    """The peer is well, and still fetching the file itself."""


class Source:
    name: str
    patience: float = 0  # seconds for which it is asked again while no byte comes
    fix: str

    def open(self, name: str, offset: int) -> Any:
        """A context that gives a stream, from that offset on. It may end early, and is then opened again."""
        raise NotImplementedError


class Folder(Source):
    fix = "Run this command again with --deep, which reads every copy back and uses only good ones."

    def __init__(self, path: str) -> None:
        self.name = path

    @contextmanager
    def open(self, name: str, offset: int) -> Iterator[Any]:
        with hashing.Uncached(f"{self.name}/{name}") as stream:
            stream.seek(offset)
            yield stream


class Peer(Source):
    patience = 45

    def __init__(self, node: str, address: str, port: int, own_address: str, token: str) -> None:
        self.name, self.address, self.port = f"{node} ({address}:{port})", address, port
        self.own_address, self.token = own_address, token
        self.fix = f"See what failed on {node}, or let this node reach that port. Then run this command again."

    @contextmanager
    def open(self, name: str, offset: int) -> Iterator[Any]:
        with self._ask("GET", name, {"Range": f"bytes={offset}-"}) as response:
            if response.status == 202:
                raise NotYet
            if response.status != 206:
                raise Unavailable(response.read(500).decode(errors="replace"))
            yield response

    def say_goodbye(self) -> None:
        with suppress(*NETWORK_ERRORS), self._ask("POST", "", {}):
            pass

    @contextmanager
    def _ask(self, method: str, name: str, headers: dict[str, str]) -> Iterator[http.client.HTTPResponse]:
        with closing(http.client.HTTPConnection(self.address, self.port, 5, (self.own_address, 0))) as connection:
            connection.connect()
            connection.sock.settimeout(TIMEOUT)
            path = "/" + urllib.parse.quote(os.fsencode(name))
            connection.request(method, path, headers={"Authorization": f"Bearer {self.token}", **headers})
            with connection.getresponse() as response:
                yield response


class Hub(Source):
    patience = 900
    fix = "Run this command again. To fetch through the controller instead, set sublet_downloads to false."

    def __init__(self, base: str, token: str | None = None) -> None:
        """`base` ends with the commit."""
        self.base, self.token = base, token
        self.name = f"the hub ({urllib.parse.urlsplit(base).hostname})"

    @contextmanager
    def open(self, name: str, offset: int) -> Iterator[Any]:
        try:
            response = self._get(name, f"{offset}-{offset + SPAN_BYTES - 1}", TIMEOUT)
        except urllib.error.HTTPError as error:
            said = f"it answered {error.code} {error.headers.get('X-Error-Message') or error.reason}"
            if error.code not in (408, 429) and error.code < 500:
                raise Unavailable(said) from error
            asked = re.search(r"^\d+$", error.headers.get("Retry-After", "")) or re.search(
                r"(?<=\bt=)\d+", error.headers.get("RateLimit", "")
            )
            raise Busy(said, int(asked[0]) if asked else 0) from error
        except urllib.error.URLError as error:
            if isinstance(error.reason, ssl.SSLCertVerificationError):
                raise Unavailable(str(error.reason)) from error
            raise
        with response:
            # A mirror that ignores ranges sends the whole file.
            unwanted = 0 if response.status == 206 else offset
            while unwanted and (skipped := response.read(min(unwanted, 1 << 20))):
                unwanted -= len(skipped)
            yield response

    def probe(self, name: str, size: int) -> str | None:
        """`open`, `token` if it wants one, or None if this node cannot fetch from it."""
        found: list[str] = []

        def ask() -> None:
            try:
                with self._get(name, "0-0", PROBE_SECONDS) as response:
                    said = response.headers.get("Content-Range") or response.headers.get("Content-Length", "")
                    found.extend(["open"] * (said.rpartition("/")[2] == str(size)))
            except urllib.error.HTTPError as error:
                found.extend(["token"] * (error.code in (401, 403)) + ["open"] * (error.code in (429, 503)))
            except NETWORK_ERRORS:
                pass

        # Looking a name up has no timeout.
        asking = threading.Thread(target=ask, daemon=True)
        asking.start()
        asking.join(PROBE_SECONDS)
        return found[0] if found else None

    def _get(self, name: str, span: str, timeout: float) -> Any:
        headers = {"Range": f"bytes={span}", "Accept-Encoding": "identity", "User-Agent": "sublet"}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        request = urllib.request.Request(f"{self.base}/{urllib.parse.quote(name)}", headers=headers)
        return urllib.request.build_opener(_Redirects).open(request, timeout=timeout)


class _Redirects(urllib.request.HTTPRedirectHandler):
    """The hub redirects to its storage, which must not see the token."""

    def redirect_request(self, request: urllib.request.Request, *rest: Any) -> urllib.request.Request | None:
        redirected = super().redirect_request(request, *rest)
        if redirected and urllib.parse.urlsplit(redirected.full_url)[:2] != urllib.parse.urlsplit(request.full_url)[:2]:
            redirected.remove_header("Authorization")
        return redirected
