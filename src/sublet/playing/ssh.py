"""Long-lived connections through paramiko, made as Ansible's ssh would make them."""

import getpass
import hashlib
import logging
import os
import re
import select
import shlex
import socket
import socketserver
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import paramiko
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey

from sublet.playing import ssh_certificates
from sublet.playing.ssh_login import Login
from sublet_node.findings import refusal

Settings = dict[str, list[str]]
BLOCK = 1 << 16

# Failures are reported as findings; paramiko would also print them, with tracebacks.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


def settings_of(options: Sequence[str], destination: str) -> Settings:
    """OpenSSH itself merges Ansible's arguments with the user's ssh_config."""
    shown = subprocess.run(
        ["ssh", "-G", *options, "--", destination], capture_output=True, text=True, check=True, timeout=60
    )
    settings: Settings = defaultdict(list)
    for line in shown.stdout.splitlines():
        name, _, value = line.partition(" ")
        settings[name].append(value)
    return settings


def proxy_command(settings: Settings, options: Sequence[str], destination: str) -> str | None:
    host, port = settings["hostname"][0], settings["port"][0]
    if settings["proxyjump"]:
        *earlier, last = settings["proxyjump"][0].split(",")
        own_file = ["-F", options[list(options).index("-F") + 1]] if "-F" in options else []
        hops = ["-J", ",".join(earlier)] if earlier else []
        return shlex.join(["ssh", *own_file, *hops, "-W", f"[{host}]:{port}", f"ssh://{last}"])
    return _filled(settings["proxycommand"][0], settings, destination) if settings["proxycommand"] else None


def _filled(text: str, settings: Settings, destination: str) -> str:
    """With ssh_config's tokens replaced."""
    tokens = {"h": settings["hostname"][0], "p": settings["port"][0], "r": settings["user"][0], "n": destination}
    tokens |= {"d": os.path.expanduser("~"), "u": getpass.getuser(), "i": str(os.getuid()), "%": "%"}
    tokens |= {"l": socket.gethostname(), "L": socket.gethostname().partition(".")[0]}
    tokens |= {"k": (settings["hostkeyalias"] or [destination])[0], "j": "".join(settings["proxyjump"])}
    tokens["C"] = hashlib.sha1("".join(tokens[each] for each in "lhprj").encode()).hexdigest()
    return re.sub("%(.)", lambda found: tokens.get(found[1], found[0]), text)


def _login(settings: Settings, destination: str) -> Login:
    def paths(name: str) -> list[str]:
        return [os.path.expanduser(os.path.expandvars(_filled(each, settings, destination))) for each in settings[name]]

    [agent] = paths("identityagent") or ["SSH_AUTH_SOCK"]
    agent = {"none": "", "SSH_AUTH_SOCK": os.environ.get("SSH_AUTH_SOCK", "")}.get(agent, agent)
    only_named = settings["identitiesonly"] == ["yes"]
    return Login(settings["user"][0], agent, paths("identityfile"), paths("certificatefile"), only_named)


def _listed(settings: Settings, name: str) -> Iterator[tuple[str, paramiko.PKey]]:
    """Each key with its marker. Through ssh-keygen, which reads the hashed names and wildcards that paramiko cannot."""
    for listed in settings["userknownhostsfile"] + settings["globalknownhostsfile"]:
        for file in map(os.path.expanduser, {listed, *listed.split()}):
            found = subprocess.run(
                ["ssh-keygen", "-F", name, "-f", file], capture_output=True, text=True, check=False, timeout=60
            )
            for marker, line in re.findall(r"^(?!#)(@\S+)?\s*(.+)", found.stdout, re.MULTILINE):
                with suppress(InvalidHostKey):
                    if entry := HostKeyEntry.from_line(" ".join(line.split())):
                        yield marker, entry.key


class _KnownKeys(paramiko.MissingHostKeyPolicy):
    """As OpenSSH judges them. paramiko's own list holds one key of each type, and knows of no revoking."""

    def __init__(self, settings: Settings) -> None:
        host, port = settings["hostname"][0], settings["port"][0]
        names = settings["hostkeyalias"] or [f"[{host}]:{port}"] * (port != "22") + [host]
        found = [list(_listed(settings, name)) for name in names]
        self.revoked = revoked = [key for each in found for marker, key in each if marker == "@revoked"]
        plain = ([key for marker, key in each if not marker] for each in found)
        self.keys = [key for key in next(filter(None, plain), []) if key not in revoked]
        marked = (key for each in found for marker, key in each if marker == "@cert-authority")
        self.authorities, self.name = [key for key in marked if key not in revoked], names[-1]

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        is_certified = key not in self.revoked and ssh_certificates.vouch_for(self.authorities, key, self.name)
        if key not in self.keys and not is_certified:
            raise paramiko.SSHException(f"its host key, {key.fingerprint}, is not a known one")

    def transport(self, *arguments: Any, **options: Any) -> paramiko.Transport:
        """One that asks the node for a type of key that we know."""
        made, known = paramiko.Transport(*arguments, **options), {key.get_name() for key in self.keys}
        choice = made.get_security_options()
        choice.key_types = sorted(choice.key_types, key=lambda name: re.sub("^rsa-.*", "ssh-rsa", name) not in known)
        if self.authorities:
            choice.key_types = [*(name + ssh_certificates.SUFFIX for name in choice.key_types), *choice.key_types]
        return made


@contextmanager
def connect(node: str, options: Sequence[str], destination: str) -> Iterator[paramiko.Transport]:
    settings = settings_of(options, destination)
    with ExitStack() as stack:
        client = stack.enter_context(paramiko.SSHClient())
        client.set_missing_host_key_policy(known := _KnownKeys(settings))
        login: Any = _login(settings, destination)
        try:
            if proxy := proxy_command(settings, options, destination):
                link, far_end = socket.socketpair()
                with far_end:
                    relay = subprocess.Popen(
                        f"exec {proxy}", shell=True, stdin=far_end.fileno(), stdout=far_end.fileno()
                    )
                stack.callback(relay.wait)
                stack.callback(relay.terminate)
            else:
                link = socket.create_connection((settings["hostname"][0], int(settings["port"][0])), timeout=30)
            client.connect(node, sock=link, transport_factory=known.transport, auth_strategy=login)
        except (EOFError, OSError, paramiko.SSHException) as error:
            fix = "See that ssh reaches it with a key, and that its host key is known."
            raise refusal("unreachable", f"SSH failed: {error}", fix, node) from error
        stack.callback(client.close)  # before the relay goes
        transport = client.get_transport()
        assert transport is not None
        transport.set_keepalive(15)
        yield transport


def stream(transport: paramiko.Transport, argv: Sequence[str]) -> int:
    """Copies a command's output to ours. Its terminal ends it on the node when the connection goes."""
    channel = transport.open_session()
    channel.get_pty()
    channel.exec_command(shlex.join(argv))
    while block := channel.recv(BLOCK):
        sys.stdout.buffer.write(block.replace(b"\r", b""))
        sys.stdout.buffer.flush()
    return channel.recv_exit_status()


class Listener(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size, timeout = 512, 1


def forward(transport: paramiko.Transport, port: int, target: tuple[str, int], ready: Callable[[int], None]) -> None:
    """Listens on the controller's loopback until this one connection is lost. The tunnel module reconnects."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            failures = suppress(OSError, paramiko.SSHException)
            with failures, transport.open_channel("direct-tcpip", target, self.client_address) as channel:
                pump(self.request, channel)

    with listening([port], Relay) as server:
        ready(server.server_address[1])
        while transport.is_active():
            server.handle_request()


def listening(ports: Sequence[int], relay: type[socketserver.BaseRequestHandler]) -> Listener:
    """On the first of these that is free; 0 is any."""
    for port in ports:
        try:
            return Listener(("127.0.0.1", port), relay)
        except (OSError, OverflowError) as error:
            why = f"Port {port} cannot be used here: {error}"
    raise refusal("bad-argument", why, "Pass another --port.")


def pump(client: socket.socket, channel: paramiko.Channel) -> None:
    sources: list[Any] = [client, channel]
    while True:
        for source in select.select(sources, [], [])[0]:
            if block := source.recv(BLOCK):
                (channel if source is client else client).sendall(block)
            elif source is channel:
                return
            else:
                channel.shutdown_write()
                sources.remove(client)
