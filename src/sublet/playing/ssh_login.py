"""Logs paramiko in with what OpenSSH would offer: nothing at first, then certificates and keys."""

import copy
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.pkey import PublicBlob, UnknownKeyType

# A TypeError is a key with a passphrase, which only an agent can offer.
_UNUSABLE = (OSError, TypeError, ValueError, paramiko.SSHException, UnknownKeyType, UnsupportedAlgorithm)


class _HeldKey(paramiko.AgentKey):
    def asbytes(self) -> bytes:
        """As the agent lists it. paramiko would offer a certificate's bare key under the certificate's type."""
        return self.blob


@dataclass(frozen=True)
class Login:
    """What paramiko calls an auth strategy."""

    user: str
    agent: str  # its socket; empty for none
    key_files: Sequence[str]
    certificate_files: Sequence[str]
    only_named: bool  # IdentitiesOnly

    def authenticate(self, transport: paramiko.Transport) -> None:
        # Tailscale knows who is calling, and takes no key.
        with suppress(paramiko.AuthenticationException):
            transport.auth_none(self.user)
        if transport.is_authenticated():
            return
        with closing(_agent_at(self.agent)) as agent:
            offers = list(self._offers([_HeldKey(agent, each.blob) for each in agent.get_keys()]))
            for key in offers:
                with suppress(paramiko.SSHException):  # An agent may decline to sign.
                    transport.auth_publickey(self.user, key)
                if transport.is_authenticated():
                    return
        tried = f"it took none of {len(offers)} keys and certificates" if offers else "there is no key to offer"
        raise paramiko.AuthenticationException(f"{self.user} cannot log in: {tried}")

    def _offers(self, held: Sequence[paramiko.PKey]) -> Iterator[paramiko.PKey]:
        """Those that the settings name come first, since a node hangs up after a few wrong ones."""
        stems = [file.removesuffix(".pub") for file in self.key_files]
        on_disk = list(_private_keys(self.key_files))
        named = [each.key_blob for each in _public([f"{stem}.pub" for stem in stems])]
        named += [each.asbytes() for each in on_disk]
        signers = {each.asbytes(): each for each in (*on_disk, *held)}
        for certificate in _public(self.certificate_files or [f"{stem}-cert.pub" for stem in stems]):
            for signer in (key for blob, key in signers.items() if _is_for(certificate.key_blob, blob)):
                certified = _HeldKey(signer.agent, signer.blob) if isinstance(signer, _HeldKey) else copy.copy(signer)
                certified.public_blob = certificate
                yield certified
        first = [blob for blob in signers if any(_is_for(blob, each) for each in named)]
        yield from map(signers.__getitem__, first if self.only_named else dict.fromkeys([*first, *signers]))


def _agent_at(socket: str) -> paramiko.Agent:
    """paramiko takes the socket from this variable alone."""
    before, os.environ["SSH_AUTH_SOCK"] = os.environ.get("SSH_AUTH_SOCK"), socket
    try:
        return paramiko.Agent()
    finally:
        del os.environ["SSH_AUTH_SOCK"]
        os.environ.update({} if before is None else {"SSH_AUTH_SOCK": before})


def _private_keys(files: Sequence[str]) -> Iterator[paramiko.PKey]:
    for file in files:
        with suppress(*_UNUSABLE):
            key = paramiko.PKey.from_path(file)
            key.public_blob = None  # It loads the certificate beside it, which may have expired while the key works.
            yield key


def _public(files: Sequence[str]) -> Iterator[PublicBlob]:
    for file in files:
        with suppress(*_UNUSABLE):
            yield PublicBlob.from_file(file)


def _is_for(public: bytes, key: bytes) -> bool:
    """Whether `public` is that key, or a certificate for it, which has the key's fields after its type and a nonce."""
    outer, inner = paramiko.Message(public), paramiko.Message(key)
    if outer.get_text().endswith("-cert-v01@openssh.com"):
        outer.get_binary()
    inner.get_text()
    return outer.get_remainder().startswith(inner.get_remainder())
