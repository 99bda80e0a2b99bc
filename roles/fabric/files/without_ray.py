"""The way to reach workers without Ray. way.pyi says what each public function is for.

On each node the script runs as a host, which forks a worker for each connection that begins with this run's token.
Then a line of JSON asks, and a line answers. The host ends with its workers as soon as the driver has hung up.
"""

import hmac
import json
import os
import select
import shutil
import signal
import socket
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from cluster import COMPILER_FOLDERS, Failed, fail, head, members, report, request

# A node that has been silent for this long is cut off. Its kernel answers, however busy its workers are.
SILENT_SECONDS = 10
# The peers of a worker that has died may be the first to complain.
BLAME_SECONDS = 1
CHUNK = 1 << 20
# Linux's number. conda-forge builds Python against headers too old to name it.
TCP_USER_TIMEOUT = 18

token = os.environ.pop("SUBLET_TOKEN").encode()
here = SimpleNamespace()  # In a worker: its `stream` to the driver, and its `gpu`.
started: list["Worker"] = []  # In the driver.


class Lost(Exception):
    """The worker has died."""


class CutOff(Lost):
    """Its node does not answer."""


def run(main: Callable[[], None], kind: type) -> None:
    if "host_of" in request:
        _host(kind)
        return
    try:
        with suppress(Failed):
            main()
    finally:
        # Until the hosts have hung up too, their workers may hold GPUs.
        futures.wait([worker.dismiss() for worker in started], SILENT_SECONDS)
        for worker in started:
            with suppress(OSError):
                worker.link.shutdown(socket.SHUT_RDWR)
    print(json.dumps({**report, "without_ray": True}))


def _notice_silence(link: socket.socket) -> None:
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 2)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 1)
    link.setsockopt(socket.IPPROTO_TCP, TCP_USER_TIMEOUT, SILENT_SECONDS * 1000)


def _line(**message: Any) -> bytes:
    return json.dumps(message).encode() + b"\n"


# In the driver.


class Worker:
    """Its calls are made in turn, from a thread of its own."""

    def __init__(self, node: str, seat: int | None = None) -> None:
        self.node, self.link, self.thread = node, socket.socket(), futures.ThreadPoolExecutor(1)
        self.answers = self.link.makefile("rb")
        self.last: futures.Future[Any] = self.thread.submit(self._open, seat)
        started.append(self)

    def __getattr__(self, method: str) -> Any:
        return SimpleNamespace(remote=partial(self.ask, method))

    def ask(self, method: str, *arguments: Any) -> "futures.Future[Any]":
        self.last = self.thread.submit(self._call, self.last, _line(method=method, arguments=arguments))
        return self.last

    def dismiss(self) -> "futures.Future[bytes]":
        with suppress(OSError):
            self.link.shutdown(socket.SHUT_WR)
        return self.thread.submit(self.answers.read)

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            there = f"{members[self.node]['address']}:{request['port']}"
            if isinstance(error, (BrokenPipeError, ConnectionResetError)):
                raise Lost(f"its workers at {there} have gone") from error
            raise CutOff(f"{head} cannot reach its workers at {there}: {error.strerror or error}") from error

    def _open(self, seat: int | None) -> None:
        with self._talking():
            _notice_silence(self.link)
            self.link.bind((members[head]["address"], 0))
            self.link.connect((members[self.node]["address"], request["port"]))
            self.link.sendall(token + _line(seat=seat))

    def _call(self, earlier: "futures.Future[Any]", question: bytes) -> Any:
        if isinstance(error := earlier.exception(), Lost):
            raise error
        with self._talking():
            self.link.sendall(question)
            while "send" in (answer := json.loads(self.answers.readline() or _line(lost="its workers have gone"))):
                zeros = memoryview(bytes(CHUNK))
                for left in range(answer["send"], 0, -CHUNK):
                    self.link.sendall(zeros[:left])
        if "result" not in answer:
            raise Lost(answer["lost"]) if "lost" in answer else RuntimeError(answer["error"])
        return answer["result"]


def connect() -> None:
    """Each worker has a connection of its own."""


def mark() -> Path:
    return Path(f"{request['mark']}-{request['device']}")


def gather(stage: str, what: str, asked: list[tuple[str, Any]], seconds: int = 0) -> list[Any]:
    nodes, seconds = {answer: node for node, answer in asked}, seconds or request["deadline"]
    done, waiting = futures.wait(nodes, seconds, futures.FIRST_EXCEPTION)
    if first := [answer for answer in nodes if answer in done and answer.exception()]:
        done, _ = futures.wait(nodes, BLAME_SECONDS)
        lost = [answer for answer in nodes if answer in done and isinstance(answer.exception(), Lost)]
        for node, error in {nodes[answer]: answer.exception() for answer in lost or first[:1]}.items():
            said = " ".join(str(error).split())[:500]
            fail("reach" if isinstance(error, CutOff) and node != head else stage, node, f"{what}: {said}")
        raise Failed
    for node in dict.fromkeys(node for answer, node in nodes.items() if answer in waiting):
        fail(stage, node, f"{what} did not finish within {seconds} s")
    if waiting:
        raise Failed
    return [answer.result() for answer in nodes]


def ask_variables(node: str, names: list[str]) -> Any:
    return Worker(node).ask("variables", names)


def worker_on(node: str, kind: type, *arguments: Any) -> Any:
    (worker := Worker(node)).ask("become", *arguments)
    return worker


@contextmanager
def workers_on_gpus(kind: type) -> Iterator[list[tuple[str, Any]]]:
    workers = [(seat["node"], Worker(seat["node"], number)) for number, seat in enumerate(request["seats"])]
    for _, worker in workers:
        worker.ask("become")
    yield workers


def parcel(size: int) -> Any:
    return size


# In a worker.


def whereabouts() -> tuple[str, str]:
    return members[request["host_of"]]["address"], here.gpu


def receive(sent: Any) -> None:
    here.stream.write(_line(send=sent))
    here.stream.flush()
    space = memoryview(bytearray(CHUNK))
    while sent:
        if not (count := here.stream.readinto(space[:sent])):
            raise EOFError
        sent -= count


def _work(kind: type, link: socket.socket) -> None:
    here.stream, actor = link.makefile("rwb"), None
    if (number := json.loads(here.stream.readline())["seat"]) is not None:
        here.gpu = str(request["seats"][number]["gpu"])
        os.environ["CUDA_VISIBLE_DEVICES"] = request["seats"][number]["sees"]
    for question in map(json.loads, here.stream):
        method, arguments = question["method"], question["arguments"]
        answer = _line(result=None)
        if method == "variables":
            answer = _line(result={name: os.environ.get(name) for name in arguments[0]})
        elif method == "become":
            actor = kind(*arguments)
        else:
            try:
                answer = _line(result=getattr(actor, method)(*arguments))
            except Exception as error:
                answer = _line(error=str(error) or type(error).__name__)
        here.stream.write(answer)
        here.stream.flush()


# In a host.


def _host(kind: type) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    workers: dict[int, socket.socket] = {}  # by pid
    # The server makes its own folders later. Until then, the unit's working folder is on the same filesystem.
    parent = os.environ["TMPDIR"] if os.path.isdir(os.environ["TMPDIR"]) else os.getcwd()
    with tempfile.TemporaryDirectory(dir=parent, prefix="proof-") as scratch:
        os.environ["TMPDIR"] = scratch
        if not os.path.isdir(os.environ["HOME"]):
            os.environ["HOME"] = scratch
        try:
            _admit(kind, workers)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            _end(list(workers))
    for link in workers.values():
        link.close()


def _admit(kind: type, workers: dict[int, socket.socket]) -> None:
    """Until the driver has hung up, or if it never comes."""
    with socket.create_server((members[request["host_of"]]["address"], request["port"])) as listener:
        if notify := os.environ.pop("NOTIFY_SOCKET", None):  # A container has none.
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
                systemd.sendto(b"READY=1", notify.replace("@", "\0", 1))
        until, watched, mourned = time.monotonic() + request["deadline"], select.poll(), set[int]()
        callers: dict[int, socket.socket] = {}
        watched.register(listener, select.POLLIN)
        while workers or time.monotonic() < until:
            for descriptor, _ in watched.poll(100):
                if descriptor == listener.fileno():
                    with suppress(ConnectionError):
                        link, _ = listener.accept()
                        callers[link.fileno()] = link
                        watched.register(link, select.POLLIN)
                elif descriptor not in callers:
                    return
                elif _has_token(link := callers.pop(descriptor)):
                    _notice_silence(link)
                    watched.modify(link, select.POLLRDHUP)
                    workers[_fork(kind, link, [listener, *callers.values(), *workers.values()])] = link
                else:
                    watched.unregister(link)
                    link.close()
            for pid in workers.keys() - mourned:
                # It is reaped only at the end, so that its pid still names its process group.
                if ended := os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                    mourned.add(pid)
                    how = "exited with status" if ended.si_code == os.CLD_EXITED else "was killed by signal"
                    with suppress(OSError):
                        workers[pid].sendall(_line(lost=f"its worker {how} {ended.si_status}"))


def _has_token(link: socket.socket) -> bool:
    with suppress(OSError):
        return hmac.compare_digest(link.recv(len(token)), token)
    return False


def _fork(kind: type, link: socket.socket, not_its_own: list[socket.socket]) -> int:
    if pid := os.fork():
        os.setpgid(pid, pid)
        return pid
    try:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for each in not_its_own:
            each.close()
        _work(kind, link)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)


def _signal(groups: list[int], number: int) -> None:
    for group in groups:
        with suppress(ProcessLookupError):
            os.killpg(group, number)


def _end(pids: list[int]) -> None:
    """With what a killed process cannot remove: a compiler's folder, and a file of the OpenMP that torch may load."""
    # A worker's compiler loads torch too, and only while it lives does its group say whose it is.
    _signal(pids, signal.SIGSTOP)
    for file in Path("/dev/shm").glob(f"__KMP_REGISTERED_LIB_*_{os.getuid()}"):
        with suppress(OSError, ValueError):
            if os.getpgid(int(file.name.split("_")[-2])) in pids:
                file.unlink()
    _signal(pids, signal.SIGKILL)
    for pid in pids:
        os.waitpid(pid, 0)
        for folder in Path(os.environ["TRITON_CACHE_DIR"]).glob(f"{COMPILER_FOLDERS.format(pid)}*"):
            shutil.rmtree(folder, ignore_errors=True)
