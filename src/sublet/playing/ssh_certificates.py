"""Judges a host certificate, which paramiko passes on unchecked."""

import base64
import fnmatch
import time
from collections.abc import Sequence

import paramiko
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as formats

SUFFIX = "-cert-v01@openssh.com"


def vouch_for(authorities: Sequence[paramiko.PKey], key: paramiko.PKey, name: str) -> bool:
    """Whether the key came with a certificate for that host, valid now and signed by one of them."""
    if not (given := key.public_blob):
        return False
    try:
        certificate = formats.load_ssh_public_identity(
            b"%b %b" % (given.key_type.encode(), base64.b64encode(given.key_blob))
        )
        if not isinstance(certificate, formats.SSHCertificate):
            return False
        certificate.verify_cert_signature()
    except (InvalidSignature, UnsupportedAlgorithm, ValueError):
        return False
    signer = certificate.signature_key().public_bytes(formats.Encoding.OpenSSH, formats.PublicFormat.OpenSSH)
    return (
        signer.decode().split()[1] in [each.get_base64() for each in authorities]
        and certificate.type == formats.SSHCertificateType.HOST
        and any(fnmatch.fnmatchcase(name, each.decode(errors="replace")) for each in certificate.valid_principals)
        and certificate.valid_after <= time.time() < certificate.valid_before
        and not certificate.critical_options
    )
