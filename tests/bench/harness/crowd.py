"""A gateway with thousands of keys, and the devices of crowd.c that hold them."""

import functools
import secrets
import subprocess
from pathlib import Path

import cbor2
from cryptography.hazmat.primitives.asymmetric import ec

from rig import BUILD, ROOT, free_port, oscore_pair, psk_file, run

from . import cost

_HERE = Path(__file__).parent


@functools.cache
def _program():
    path, core = BUILD / "bench-crowd", BUILD / "src/libdoc_core.a"
    options = ["-O2", "-D_GNU_SOURCE", f"-I{ROOT}/include", "-o", path]
    run("cc", *options, _HERE / "crowd.c", core, "-lssl", "-lcrypto", check=True)
    return path


@functools.cache
def _slow_disk():
    path = BUILD / "bench-slow-disk.so"
    run("cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-o", path, _HERE / "slow_disk.c", check=True)
    return path


def _oscore_keys(folder, count):
    for number in range(count):
        pair = oscore_pair(folder, f"d{number}", (number + 1).to_bytes(2))
        pair.device.unlink()
        yield pair.secret, pair.salt, pair.device_id


def _curve_key(key_id):
    """A private key, and its credential as a CWT Claims Set."""
    numbers = ec.generate_private_key(ec.SECP256R1()).private_numbers()
    x, y = numbers.public_numbers.x.to_bytes(32), numbers.public_numbers.y.to_bytes(32)
    credential = cbor2.dumps({8: {1: {1: 2, 2: key_id, -1: 1, -2: x, -3: y}}})
    return numbers.private_value.to_bytes(32), credential


def _edhoc_keys(folder, count):
    gateway_key, gateway_credential = _curve_key(b"\x01")
    for number in range(count):
        key, credential = _curve_key(number.to_bytes(4))
        path = folder / f"d{number}.gateway.edhoc"
        path.touch(mode=0o600)
        path.write_text(
            f'version,integer,1\ndevice_credential,hex,"{credential.hex()}"\n'
            f'gateway_credential,hex,"{gateway_credential.hex()}"\n'
            f'gateway_private_key,hex,"{gateway_key.hex()}"\n'
        )
        yield key, credential, gateway_credential


def _psks(folder, count):
    for number in range(count):
        psk = psk_file(folder, f"d{number}", secrets.token_bytes(16))
        yield psk.identity.encode(), psk.key


_KINDS = {"oscore": _oscore_keys, "edhoc": _edhoc_keys, "psk": _psks}


class Crowd:
    """`kind` is "oscore", "edhoc" or "psk". Each wait for the gateway's disk takes 5 ms more."""

    def __init__(self, lab, origin, kind, count):
        folder = lab.dir / f"crowd-{kind}"
        folder.mkdir()
        keys = _KINDS[kind](folder, count)
        self._keys = "".join(" ".join(field.hex() for field in key) + "\n" for key in keys)
        self._kind, self._port = kind, free_port()
        uri = f"{'coaps' if kind == 'psk' else 'coap'}://127.0.0.1:{self._port}/"
        config = f"[Listen]\nURI={uri}\n{kind.upper()}={folder}/\n[Upstream]\nURI={origin.uri}"
        self.gateway = lab.docd(config, env={"LD_PRELOAD": _slow_disk()})

    def look_up(self, *, within, round_trip, timeout):
        """The seconds that each device's lookup takes, or math.inf. All start anew."""
        times = (str(int(1000 * seconds)) for seconds in (within, round_trip, timeout))
        command = [_program(), self._kind, str(self._port), cost.name(0), *times]
        cost.set_apart(self.gateway.pid)
        result = subprocess.run(
            command, input=self._keys, stdout=subprocess.PIPE, text=True, check=True
        )
        return [float(line) / 1000 for line in result.stdout.split()]
