"""Ways of logging in, against a server on loopback that runs nothing. OpenSSH's client must agree with each."""

import os
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import nullcontext, suppress
from pathlib import Path

import paramiko
import pytest
from stand_ins import refused

from sublet.playing import ssh

KEYS = {"host": "ed25519", "ca": "ed25519", "ed": "ed25519", "ec": "ecdsa", "rsa": "rsa", "locked": "ed25519"}
STRANGERS = [f"stranger{number}" for number in range(4)]
MOST_TRIES = 3


def blob(path):
    return paramiko.pkey.PublicBlob.from_file(str(path)).key_blob


class Visit(paramiko.ServerInterface):
    def __init__(self, wanted):
        self.wanted, self.wrong = wanted, 0

    def get_allowed_auths(self, username):
        return "publickey" if self.wanted else "none"

    def check_auth_none(self, username):
        return paramiko.AUTH_FAILED if self.wanted else paramiko.AUTH_SUCCESSFUL

    def check_auth_publickey(self, username, key):
        if (key.public_blob.key_blob if key.public_blob else key.asbytes()) == self.wanted and self.wrong < MOST_TRIES:
            return paramiko.AUTH_SUCCESSFUL
        self.wrong += 1
        return paramiko.AUTH_FAILED


class Certified:
    """A host key that paramiko's server presents as its certificate."""

    def __init__(self, key, certificate):
        self.sign_ssh_data, self.asbytes = key.sign_ssh_data, lambda: certificate.key_blob


@pytest.fixture(scope="module")
def keys():
    with tempfile.TemporaryDirectory() as short:  # A socket's path is limited.
        for name, kind in (KEYS | dict.fromkeys(STRANGERS, "ed25519")).items():
            phrase = "secret" * (name == "locked")
            size = ["-b", "2048"] * (kind == "rsa")
            subprocess.run(["ssh-keygen", "-q", "-t", kind, *size, "-N", phrase, "-f", name], cwd=short, check=True)
        for name in ("ed", "ec", "rsa"):
            subprocess.run(["ssh-keygen", "-q", "-s", "ca", "-I", name, "-n", "ada", name], cwd=short, check=True)
            Path(short, f"{name}-cert.pub").rename(Path(short, f"{name}.crt"))
        for name, source in {"pair": "ed", "pair-cert.pub": "ed.crt", "rsapair": "rsa"}.items():
            os.link(Path(short, source), Path(short, name))
        os.link(Path(short, "rsa.crt"), Path(short, "rsapair-cert.pub"))
        yield Path(short)


@pytest.fixture
def agent(keys, monkeypatch):
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    with subprocess.Popen(["ssh-agent", "-D", "-a", keys / "ada.sock"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        variables = {**os.environ, "SSH_AUTH_SOCK": str(keys / "ada.sock")}
        yield lambda *words: subprocess.run(["ssh-add", "-q", *words], cwd=keys, env=variables, check=True)
        process.terminate()


@pytest.fixture
def door(keys, tmp_path):
    listener = socket.create_server(("127.0.0.1", 0))

    def serve(wanted, certificate):
        with suppress(OSError):
            while True:
                transport = paramiko.Transport(listener.accept()[0])
                transport.add_server_key(key := paramiko.PKey.from_path(keys / "host"))
                if certificate:
                    transport.server_key_dict = {certificate.key_type: Certified(key, certificate)}
                    transport.get_security_options().key_types = [certificate.key_type]
                transport.start_server(threading.Event(), Visit(wanted))

    def opened(wanted, settings, certificate=None):
        threading.Thread(target=serve, args=[wanted and blob(keys / wanted), certificate], daemon=True).start()
        (tmp_path / "known").write_text(f"* {(keys / 'host.pub').read_text()}")
        (tmp_path / "config").write_text(
            settings.replace("@", f"{keys}/").replace("; ", "\n")
            + f"\nHostName 127.0.0.1\nPort {listener.getsockname()[1]}\nUser ada\nIdentityFile {keys}/absent\n"
            f"UserKnownHostsFile {tmp_path}/known\nGlobalKnownHostsFile /dev/null\nBatchMode yes\n"
        )
        return ["-F", str(tmp_path / "config")]

    with listener:
        yield opened
        listener.shutdown(socket.SHUT_RDWR)


def openssh_gets_in(options):
    return "Authenticated to" in subprocess.run(["ssh", "-v", *options, "node"], capture_output=True, text=True).stderr


AGENT = "IdentityAgent @%r.sock"
WAYS = {
    "none": (None, "", []),
    "an agent by tokens": ("ed.pub", AGENT, ["ed"]),
    "an agent by a variable": ("ed.pub", "IdentityAgent $OWN_AGENT", ["ed"]),
    "an agent under a variable": ("rsa.pub", "IdentityAgent ${KEYS}/ada.sock", ["rsa"]),
    "a key under a variable": ("ed.pub", "IdentityFile ${KEYS}/ed", []),
    "a certificate": ("ed.crt", "IdentityFile @ec; IdentityFile @ed; CertificateFile @ed.crt", []),
    "an ECDSA certificate": ("ec.crt", "IdentityFile @ec; CertificateFile @ed.crt; CertificateFile @ec.crt", []),
    "an RSA certificate": ("rsa.crt", "IdentityFile @rsa; CertificateFile @rsa.crt", []),
    "a certificate beside its key": ("ed.crt", "IdentityFile @pair", []),
    "a key whose certificate is refused": ("ed.pub", "IdentityFile @pair", []),
    "a certificate for the agent's key": ("ed.crt", f"{AGENT}; CertificateFile @ed.crt", ["ed"]),
    "a certificate in the agent": ("ed.crt", AGENT, ["pair"]),
    "an RSA certificate in the agent": ("rsa.crt", AGENT, ["rsapair"]),
    "one of a crowded agent's": ("ed.pub", f"{AGENT}; IdentityFile @ed.pub; IdentitiesOnly yes", [*STRANGERS, "ed"]),
    "a key after one with a passphrase": ("ed.pub", "IdentityFile @locked; IdentityFile @ed", []),
}


@pytest.mark.parametrize(("wanted", "settings", "held"), WAYS.values(), ids=WAYS)
def test_we_log_in_where_openssh_does(door, agent, keys, monkeypatch, wanted, settings, held):
    monkeypatch.setenv("OWN_AGENT", str(keys / "ada.sock"))
    monkeypatch.setenv("KEYS", str(keys))
    if held:
        agent(*held)
    options = door(wanted, settings)
    assert openssh_gets_in(options)
    with ssh.connect("node", options, "node") as transport:
        assert transport.is_authenticated()
    assert "SSH_AUTH_SOCK" not in os.environ


@pytest.mark.parametrize("settings", ["IdentityAgent none", "IdentitiesOnly yes; IdentityFile @ec"])
def test_a_key_that_the_settings_withhold_is_not_offered(door, agent, keys, monkeypatch, settings):
    agent("ed")
    monkeypatch.setenv("SSH_AUTH_SOCK", str(keys / "ada.sock"))
    options = door("ed.pub", settings)
    assert not openssh_gets_in(options)
    with refused("unreachable", "ada cannot log in"), ssh.connect("node", options, "node"):
        pass


@pytest.mark.parametrize(
    ("signing", "revoked", "is_good"),
    [
        ("-s ca -h -n 127.0.0.1", None, True),
        ("-s ec -h -n 127.0.0.1", None, False),
        ("-s ca -h -n elsewhere", None, False),
        ("-s ca -n 127.0.0.1", None, False),
        ("-s ca -h -n 127.0.0.1 -V -2d:-1d", None, False),
        ("-s ca -h -n 127.0.0.1", "ca", False),
        ("-s ca -h -n 127.0.0.1", "host", False),
    ],
    ids=["good", "another's", "for another host", "a user's", "expired", "revoked authority", "revoked key"],
)
def test_a_host_certificate_is_judged_as_openssh_judges_it(door, keys, tmp_path, signing, revoked, is_good):
    public = shutil.copy(keys / "host.pub", tmp_path)
    subprocess.run(["ssh-keygen", "-q", "-I", "node", *signing.split(), public], cwd=keys, check=True)
    options = door(None, "", paramiko.pkey.PublicBlob.from_file(str(tmp_path / "host-cert.pub")))
    marked = {"@cert-authority": "ca", "@revoked": revoked}
    lines = (f"{marker} * {(keys / f'{name}.pub').read_text()}" for marker, name in marked.items() if name)
    (tmp_path / "known").write_text("".join(lines))
    assert openssh_gets_in(options) == is_good
    with (
        nullcontext() if is_good else refused("unreachable", "host key"),
        ssh.connect("n", options, "node") as transport,
    ):
        assert transport.is_authenticated()
