"""What staging.py runs on a node: making shards, and measuring the limits. Each limit prints bytes a second."""

import hashlib
import json
import mmap
import os
import socket
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BLOCK = 4 << 20
STREAMS = 8
PORT = 26390


def _block() -> mmap.mmap:
    """As the transfer's own, so that the limits are measured no worse than it is."""
    block = mmap.mmap(-1, BLOCK, mmap.MAP_PRIVATE)
    block.madvise(mmap.MADV_HUGEPAGE)
    return block


def make(folder: str, count: str, size: str) -> None:
    Path(folder).mkdir(parents=True)
    Path(folder, "config.json").write_text("{}")
    noise, length = os.urandom(BLOCK), int(size)
    for number in range(1, int(count) + 1):
        header = json.dumps({f"t{number}": {"dtype": "U8", "shape": [length], "data_offsets": [0, length]}}).encode()
        with open(f"{folder}/model-{number:05}-of-{int(count):05}.safetensors", "wb") as shard:
            shard.write(len(header).to_bytes(8, "little") + header)
            for offset in range(0, length, BLOCK):
                shard.write(noise[: length - offset])
    os.sync()


def uncache(folder: str) -> None:
    os.sync()
    for path in Path(folder).iterdir():
        with path.open("rb") as stream:
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _rate(threads: int, size: str, work: Callable[[int, int], None]) -> None:
    blocks, started = int(size) // BLOCK // threads, time.monotonic()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, range(threads), [blocks] * threads))
    print(threads * blocks * BLOCK / (time.monotonic() - started))


def disk(folder: str, size: str) -> None:
    block = _block()
    block.write(os.urandom(BLOCK))

    def work(number: int, blocks: int) -> None:
        descriptor = os.open(f"{folder}/{number}", os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
        for _ in range(blocks):
            os.write(descriptor, block)
        os.fsync(descriptor)

    os.makedirs(folder)
    _rate(STREAMS, size, work)


def through(source: str, folder: str) -> None:
    """Reads and writes at once, with no network and no hash."""

    def work(path: Path) -> int:
        block, count = _block(), 0
        given = os.open(path, os.O_RDONLY | os.O_DIRECT)
        made = os.open(f"{folder}/{path.name}", os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
        while os.readv(given, [block]) == BLOCK:
            count += os.write(made, block)
        os.fsync(made)
        return count

    os.makedirs(folder)
    started = time.monotonic()
    with ThreadPoolExecutor(STREAMS) as pool:
        print(sum(pool.map(work, Path(source).iterdir())) / (time.monotonic() - started))


def sha256(size: str) -> None:
    block = os.urandom(BLOCK)

    def work(_: int, blocks: int) -> None:
        digest = hashlib.sha256()
        for _ in range(blocks):
            digest.update(block)

    _rate(os.cpu_count() or 1, size, work)


def sink(address: str) -> None:
    def drain(connection: socket.socket) -> None:
        buffer = bytearray(BLOCK)
        while connection.recv_into(buffer):
            pass

    with socket.create_server((address, PORT)) as server, ThreadPoolExecutor(STREAMS) as pool:
        print("listening", flush=True)
        for _ in range(STREAMS):
            pool.submit(drain, server.accept()[0])


def link(address: str, size: str) -> None:
    block = bytes(BLOCK)

    def work(_: int, blocks: int) -> None:
        with socket.create_connection((address, PORT)) as connection:
            for _ in range(blocks):
                connection.sendall(block)

    _rate(STREAMS, size, work)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
