"""Key files and certificates. All but those of keygen() are made without docd's own code."""

import ipaddress
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from .programs import docctl


def _write_secret(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode=0o600)
    path.write_text(text)
    return path


@dataclass
class OscorePair:
    device: Path
    gateway: Path
    secret: bytes
    salt: bytes
    device_id: bytes
    gateway_id: bytes


def oscore_pair(folder, name="sensor", device_id=b"\x01", gateway_id=b""):
    """Writes NAME.device.oscore and NAME.gateway.oscore, with a fresh secret."""
    secret, salt = secrets.token_bytes(16), secrets.token_bytes(8)

    def write(role, sender, recipient):
        fields = {
            "master_secret": secret,
            "master_salt": salt,
            "sender_id": sender,
            "recipient_id": recipient,
        }
        text = "".join(f'{key},hex,"{value.hex()}"\n' for key, value in fields.items())
        return _write_secret(folder / f"{name}.{role}.oscore", text)

    device = write("device", device_id, gateway_id)
    gateway = write("gateway", gateway_id, device_id)
    return OscorePair(device, gateway, secret, salt, device_id, gateway_id)


@dataclass
class KeyPair:
    device: Path
    gateway: Path


def keygen(kind, folder, name="sensor", *options):
    """The files of `docctl keygen KIND FOLDER/NAME`."""
    folder.mkdir(parents=True, exist_ok=True)
    docctl("keygen", kind, folder / name, *options, check=True)
    return KeyPair(folder / f"{name}.device.{kind}", folder / f"{name}.gateway.{kind}")


@dataclass
class Psk:
    path: Path
    identity: str
    key: bytes


def psk_file(folder, identity="sensor", key=None):
    """Writes IDENTITY.psk, for both ends. A fresh key is printable, for `coap-client -k`."""
    key = key or secrets.token_hex(8).encode()
    return Psk(
        _write_secret(folder / f"{identity}.psk", f"{identity}:{key.hex()}\n"), identity, key
    )


@dataclass
class Credentials:
    certificate: Path
    private_key: Path

    @property
    def settings(self):
        return f"Certificate={self.certificate}\nPrivateKey={self.private_key}\n"


def _subject(name):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])


def _alternative_name(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


class Authority:
    """A CA with P-256 keys. `path` is its certificate, for CA=."""

    def __init__(self, folder, name="ca"):
        self._folder, self._name = folder, name
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.path = self._sign(name, self._key, x509.BasicConstraints(True, None), (-1, 365))

    def issue(self, *names, days=(-1, 30)):
        """Credentials for host names or addresses, valid between two offsets from today."""
        key = ec.generate_private_key(ec.SECP256R1())
        alternatives = x509.SubjectAlternativeName([_alternative_name(name) for name in names])
        certificate = self._sign(names[0], key, alternatives, days)
        pem = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        return Credentials(
            certificate, _write_secret(certificate.with_suffix(".key"), pem.decode())
        )

    def _sign(self, name, key, extension, days):
        now, serial = datetime.now(UTC), x509.random_serial_number()
        certificate = (
            x509.CertificateBuilder()
            .subject_name(_subject(name))
            .issuer_name(_subject(self._name))
            .public_key(key.public_key())
            .serial_number(serial)
            .not_valid_before(now + timedelta(days=days[0]))
            .not_valid_after(now + timedelta(days=days[1]))
            .add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
            .sign(self._key, hashes.SHA256())
        )
        pem = certificate.public_bytes(serialization.Encoding.PEM).decode()
        return _write_secret(self._folder / f"{name}-{serial % 2**32:08x}.crt", pem)
