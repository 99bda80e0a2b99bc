"""No server can hold a request for ever, or fill our memory."""

import itertools
import os
import socketserver
import threading
import time
from concurrent.futures import Future
from contextlib import suppress

import pytest

from sublet_node import client
from sublet_node.bench import stream

OK = b"HTTP/1.1 200 OK\r\n"


def dripped(start, drop):
    yield start
    while True:
        yield drop
        time.sleep(0.02)


def poured(start, block):
    return itertools.chain([start], itertools.repeat(block))


def moved(to, more=b""):
    return b"HTTP/1.1 302 Found\r\nLocation: " + to + b"\r\n" + more + b"\r\n"


ANSWERS = {
    "/fine": lambda: [OK + b"Content-Length: 4\r\n\r\nfine"],
    "/chunked": lambda: [OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nfi\r\n2\r\nne\r\n0\r\n\r\n"],
    "/short": lambda: [OK + b"Content-Length: 40\r\n\r\nfine"],
    "/camera": lambda: dripped(OK + b"\r\n", b"x"),
    "/flood": lambda: poured(OK + b"\r\n", bytes(1 << 16)),
    "/vast": lambda: poured(OK + b"Content-Length: 1000000000000000\r\n\r\n", bytes(1 << 16)),
    "/vast-chunk": lambda: poured(OK + b"Transfer-Encoding: chunked\r\n\r\nffffffffffff\r\n", bytes(1 << 16)),
    "/headers": lambda: dripped(OK + b"X: ", b"x"),
    "/continue": lambda: dripped(b"", b"HTTP/1.1 100 Continue\r\n\r\n"),
    "/error": lambda: dripped(b"HTTP/1.1 503 No\r\n\r\nbusy", b" "),
    "/circle": lambda: [moved(b"/circle")],
    "/moved": lambda: dripped(moved(b"/fine", b"Content-Length: 1000000000000000\r\n"), b"x"),
    "/to-file": lambda: [moved(b"file:///nothing")],
    "/idling/v1/completions": lambda: dripped(OK + b"\r\n", b": still here\n\n"),
    "/babbling/v1/completions": lambda: poured(OK + b"\r\n", b'data: {"choices": [{"text": "a"}]}\n\n' * 100),
}


@pytest.fixture(scope="module")
def url():
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(OSError):
                for block in ANSWERS[self.request.recv(1 << 16).split()[1].decode()]():
                    self.wfile.write(block)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield client.address(*server.server_address)
        server.shutdown()


def ended(function, *arguments, **options):
    """A hang fails the test, and not the whole run."""
    result = Future()

    def call():
        try:
            result.set_result(function(*arguments, **options))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    if not isinstance(result.exception(60), OSError | None):
        pytest.fail(repr(result.exception()))
    return result.result()


@pytest.mark.parametrize("path", ["/fine", "/chunked", "/moved"])
def test_an_ordinary_answer_arrives_whole(url, path):
    assert ended(client.fetch, url + path) == b"fine"


@pytest.mark.parametrize("path", ["/camera", "/flood", "/vast", "/moved"])
def test_a_good_status_is_an_answer_whatever_follows(url, path):
    assert ended(client.answers, url + path, timeout=600) is None


@pytest.mark.parametrize("ask", [client.fetch, client.answers])
@pytest.mark.parametrize(
    ("path", "timeout", "said"),
    [
        ("/headers", 0.3, "/headers: timed out"),
        ("/continue", 0.3, "/continue: timed out"),
        ("/error", 600, "answered 503 busy"),
        ("/circle", 600, "redirected more than 10 times"),
        ("/to-file", 600, "not an http or https address"),
    ],
)
def test_a_bad_answer_that_never_ends_fails(url, ask, path, timeout, said):
    with pytest.raises(OSError, match=said):
        ended(ask, url + path, timeout=timeout)


@pytest.mark.parametrize(
    ("path", "timeout", "said"),
    [
        ("/camera", 0.3, "/camera: timed out"),
        ("/flood", 600, "limit of 16 MiB"),
        ("/vast", 600, "limit of 16 MiB"),
        ("/vast-chunk", 600, "limit of 16 MiB"),
        ("/short", 600, "broke off"),
    ],
)
def test_a_body_is_fetched_whole_or_not_at_all(url, path, timeout, said):
    with pytest.raises(OSError, match=said):
        ended(client.fetch, url + path, timeout=timeout)


@pytest.mark.parametrize(("path", "patience", "said"), [("/idling", 0.3, "timed out"), ("/babbling", 600, "limit of")])
def test_a_benchmarks_stream_ends(url, path, patience, said):
    assert said in ended(stream.request, stream.Target(url + path, "tiny", patience=patience), "Hello", 4)["error"]


def test_a_key_file_is_small_and_not_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(tmp_path / "huge", "wb") as huge:
        huge.truncate(3 << 30)
    with pytest.raises(OSError, match="not a regular file"):
        ended(client.read_key, str(tmp_path / "pipe"))
    with pytest.raises(OSError, match="limit of 16 KiB"):
        client.read_key(str(tmp_path / "huge"))
