"""A port on the controller's loopback that leads to the server, and outlives a lost SSH connection."""

import socketserver
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import paramiko

from sublet import console
from sublet.playing import ssh
from sublet.playing.results import Access
from sublet_node import client
from sublet_node.findings import Refusal

# How long a client's connection waits for SSH to come back.
PATIENCE = 120
_OPEN_SECONDS, _PAUSE = 15, 2


class Tunnel:
    def __init__(self, node: str, access: Access, target: tuple[str, int]) -> None:
        self.node, self.access, self.target = node, access, target
        self.lock, self.stack, self.is_closed = threading.Lock(), ExitStack(), False
        self.transport = self._connect()

    def _connect(self) -> paramiko.Transport:
        self.stack.close()
        return self.stack.enter_context(ssh.connect(self.node, self.access["options"], self.access["destination"]))

    def channel(self, origin: tuple[str, int]) -> paramiko.Channel:
        """A connection that has died in silence shows only now, by not answering."""
        until = time.monotonic() + PATIENCE
        while True:
            transport = self.transport
            try:
                return transport.open_channel("direct-tcpip", self.target, origin, timeout=_OPEN_SECONDS)
            except (EOFError, OSError, paramiko.SSHException) as error:
                is_refused = isinstance(error, paramiko.ChannelException)  # by the server, and not by SSH
                if is_refused or self.is_closed or time.monotonic() > until:
                    raise
            self._renew(transport)

    def _renew(self, dead: paramiko.Transport) -> None:
        with self.lock:
            if self.transport is dead and not self.is_closed:
                try:
                    self.transport = self._connect()
                    console.say(f"The SSH connection to {self.node} was lost, and is back.")
                except Refusal:
                    time.sleep(_PAUSE)

    def close(self) -> None:
        self.is_closed = True
        self.stack.close()


@contextmanager
def opened(node: str, access: Access, target: tuple[str, int], *ports: int) -> Iterator[str]:
    """Gives the server's URL from here, on the first free one of these ports; 0 is any. The head needs no tunnel."""
    if access.get("is_local"):
        yield client.address(*target)
        return

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with suppress(EOFError, OSError, paramiko.SSHException), tunnel.channel(self.client_address) as channel:
                ssh.pump(self.request, channel)

    with ssh.listening(ports, Relay) as server, ExitStack() as stack:
        stack.callback((tunnel := Tunnel(node, access, target)).close)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        stack.callback(server.shutdown)
        yield client.address("127.0.0.1", server.server_address[1])
