"""Ansible's ssh connection, except that a node's modules share one SSH session and are forked from one Python.

The same ssh and sudo commands make the session. All else, and whatever needs a password, goes the usual way.
"""

import copy
import hashlib
import os
import re
import shlex
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.connection import ssh
from ansible.plugins.connection.ssh import DOCUMENTATION  # noqa: F401  (It declares the options.)

import sublet  # noqa: F401  (It puts the node code on the path.)
from sublet_node import fork_server

SERVER = Path(fork_server.__file__).read_bytes()
PYTHON = re.compile(r"(\w+=\S* )*\S*python[\d.]*")
SSH_FAILED = 255
SMALL_FILE = 1 << 18
# Ansible loads this before it forks its workers, so the pipe closes when the last of them has ended, however that is.
_LIFELINE, _ = os.pipe()

Result = tuple[int, bytes, bytes]  # exit status, output and errors


class Connection(ssh.Connection):
    def exec_command(self, cmd: str, in_data: bytes | None = None, sudoable: bool = True) -> Result:
        result = None
        if in_data and (found := self._interpreter_of(cmd)):
            result = self._forked(in_data, *found)
        elif not in_data and not sudoable:  # Making and removing Ansible's temporary folder.
            result = self._forked(f"import os; os.execv('/bin/sh', ['sh', '-c', {str(cmd)!a}])".encode())
        return result or super().exec_command(cmd, in_data, sudoable)

    def put_file(self, in_path: str, out_path: str) -> Result:
        if os.path.isfile(in_path) and os.path.getsize(in_path) <= SMALL_FILE:
            program = f"with open({str(out_path)!a}, 'wb') as file: file.write({Path(in_path).read_bytes()!r})"
            if (result := self._forked(program.encode())) and result[0] == 0:
                return result
        return super().put_file(in_path, out_path)  # type: ignore[no-any-return]

    def _forked(self, program: bytes, python: str = "python3", becomes: bool = False) -> Result | None:
        if self.get_option("password") or self.get_option("pkcs11_provider") or self._play_context.password:
            return None
        self.host = self.get_option("host") or self._play_context.remote_addr
        login = self._build_command(self.get_option("ssh_executable"), "ssh", self.host)
        identity = [login, python, becomes and self.become.get_option("become_user")]
        idle = Path(constants.DEFAULT_LOCAL_TMP, hashlib.sha256(repr(identity).encode()).hexdigest())
        # Each task has a new worker. It takes the session's folder, and puts it back only after a whole exchange.
        session = Path(tempfile.mkdtemp(dir=idle.parent))
        if not (_resume(idle, session) or _start(session, [*login, self._server_command(python, becomes)])):
            return None
        result = _exchange(session, program)
        with suppress(OSError):
            session.rename(idle)
        return result

    def _interpreter_of(self, command: str) -> tuple[str, bool] | None:
        """If all that the command does is start Python: how, and whether as another user."""
        line = shlex.split(command)[-1].removesuffix(" && sleep 0")
        if becomes := bool(self.become and self.become.success and self.become.success in line):
            if self.become.name != "sudo" or self.become.prompt:
                return None
            line = shlex.split(line)[-1].partition(f"{self.become.success} ; ")[2]
        return (line, becomes) if PYTHON.fullmatch(line) else None

    def _server_command(self, python: str, becomes: bool) -> bytes:
        line = f"{python} -I -c 'import sys; exec(sys.stdin.buffer.read({len(SERVER)}))'"
        if becomes:  # On a copy, since the plugin remembers its last command.
            line = copy.copy(self.become).build_become_command(line, self._shell)
        return os.fsencode(f"/bin/sh -c {shlex.quote(line)}")


def _resume(idle: Path, session: Path) -> bool:
    with suppress(OSError):
        idle.rename(session)
        os.close(os.open(session / "in", os.O_WRONLY | os.O_NONBLOCK))  # This fails if ssh has ended.
        return True
    return False


def _start(session: Path, command: list[bytes]) -> bool:
    """False if SSH works and the rest does not, which Ansible's own way explains better."""
    for name in ("in", "out"):
        (session / name).unlink(missing_ok=True)
        os.mkfifo(session / name)
    with open(session / "out", "rb", opener=_without_waiting) as answers:
        with (
            open(session / "in", "rb", opener=_without_waiting) as stdin,
            open(session / "in", "wb", 0) as requests,
            open(session / "out", "wb") as stdout,
            open(session / "errors", "wb") as stderr,
        ):
            # cat holds our ends of both pipes open between tasks.
            apart: dict[str, Any] = {"stderr": stderr, "start_new_session": True}
            subprocess.Popen(["cat"], stdin=_LIFELINE, stdout=requests, pass_fds=[answers.fileno()], **apart)
            process = subprocess.Popen(command, stdin=stdin, stdout=stdout, **apart)
            requests.write(SERVER)
        if any(line.endswith(fork_server.READY) for line in answers):
            return True
    if process.wait() == SSH_FAILED:
        raise _failure(session)
    return False


def _exchange(session: Path, program: bytes) -> Result:
    try:
        with (
            open(session / "out", "rb", opener=_without_waiting) as answers,
            open(session / "in", "wb", opener=_without_waiting) as requests,
        ):
            fork_server.send(requests, program)
            status, output, errors = (fork_server.receive(answers) for _ in range(3))
    except (EOFError, OSError) as error:
        raise _failure(session) from error
    return int(status), output, errors


def _without_waiting(path: str, flags: int) -> int:
    """Opening a named pipe would wait for its other end, which may have gone."""
    os.set_blocking(descriptor := os.open(path, flags | os.O_NONBLOCK), True)
    return descriptor


def _failure(session: Path) -> AnsibleConnectionFailure:
    said = (session / "errors").read_text(errors="replace")
    return AnsibleConnectionFailure(f"Failed to connect to the host via ssh: {said}")
