"""A gateway and its devices. aiocoap would take minutes to protect this many requests."""

import itertools
import random

import cbor2
from cryptography.hazmat.primitives.ciphers.aead import AESCCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from rig import free_port, namespaces, oscore_pair, run

from . import cost

ALGORITHM = 10  # AES-CCM-16-64-128
FETCH_DNS = b"\x05\xc2\x02\x29"  # the code, and Content-Format 553
ECHO = b"\xd8\xe3"  # the head of an 8-byte option 252 after option 12
CONTENT, UNAUTHORIZED = 0x45, 0x81
NAMES = 1000


class Device:
    """RFC 8613 for one kind of request, with a four-byte token."""

    def __init__(self, pair):
        def derive(identifier, kind, length):
            info = cbor2.dumps([identifier, None, ALGORITHM, kind, length])
            return HKDF(SHA256(), length, pair.salt, info).derive(pair.secret)

        self._id, self._numbers = pair.device_id, itertools.count()
        self._common_iv = int.from_bytes(derive(b"", "IV", 13))
        self._sender = AESCCM(derive(self._id, "Key", 16), 8)
        self._recipient = AESCCM(derive(b"", "Key", 16), 8)

    def _nonce(self, owner, piv):
        padded = bytes([len(owner)]) + owner.rjust(7, b"\0") + piv.rjust(5, b"\0")
        return (int.from_bytes(padded) ^ self._common_iv).to_bytes(13)

    def request(self, token, query, echo=b""):
        """The datagram, and a function that gives the plaintext of its reply."""
        number = next(self._numbers)
        piv = number.to_bytes(max(1, (number.bit_length() + 7) // 8))
        aad = cbor2.dumps(["Encrypt0", b"", cbor2.dumps([1, [ALGORITHM], self._id, piv, b""])])
        nonce, option = self._nonce(self._id, piv), bytes([8 | len(piv)]) + piv + self._id
        inner = FETCH_DNS + (echo and ECHO + echo) + b"\xff" + query
        outer = b"\x54\x02" + token[2:] + token + bytes([0x90 | len(option)]) + option

        def read(reply):
            marker = 9 + (reply[8] & 15)
            own_piv = reply[10:marker]
            used = self._nonce(b"", own_piv) if own_piv else nonce
            return self._recipient.decrypt(used, reply[marker + 1 :], aad)

        return outer + b"\xff" + self._sender.encrypt(nonce, inner, aad), read


class Fleet:
    """After it is made, the gateway knows every device's replay window and has NAMES cached.
    `settings` are more lines for its [Listen].
    """

    def __init__(self, lab, origin, size, settings=""):
        self.port = free_port()
        folder = lab.dir / f"fleet{self.port}"
        keys, state = folder / "keys", folder / "state"
        folder.mkdir()
        namespaces.empty_folder(folder)  # on a disk, each device's first request waits for a write
        lab.callback(run, "umount", "--lazy", folder)
        state.mkdir(mode=0o700)
        pairs = [oscore_pair(keys, f"d{i}", (i + 1).to_bytes(2)) for i in range(size)]
        for pair in pairs:
            pair.device.unlink()
        self.devices = [Device(pair) for pair in pairs]
        self._queries = [cost.query(i, identifier=0) for i in range(NAMES)]
        self._tokens, self._random = itertools.count(), random.Random(1)
        listen = f"[Listen]\nURI=coap://127.0.0.1:{self.port}/\nOSCORE={keys}/\n"
        rest = f"[Upstream]\nURI={origin.uri}\n[Resolver]\nStateDirectory={state}"
        self.gateway = lab.docd(listen + rest)

        first = [(device, self._queries[0]) for device in self.devices]
        _, challenges = self._ask(first, UNAUTHORIZED)
        self._ask([(*ask, c[-8:]) for ask, c in zip(first, challenges, strict=True)], CONTENT)
        self._ask([(self.devices[0], query) for query in self._queries], CONTENT)
        if settings:
            self.gateway.reload(f"{listen}{settings}\n{rest}")

    def _ask(self, asks, code, window=cost.BUSY):
        tokens = [next(self._tokens).to_bytes(4) for _ in asks]
        requests = [d.request(token, *rest) for token, (d, *rest) in zip(tokens, asks, strict=True)]
        datagrams, readers = zip(*requests, strict=True)
        seconds, replies = cost.timed_exchange(
            self.gateway.pid, "127.0.0.1", self.port, datagrams, window
        )
        replies.sort(key=lambda reply: reply[4:8])
        plaintexts = [read(reply) for read, reply in zip(readers, replies, strict=True)]
        assert {plaintext[0] for plaintext in plaintexts} == {code}
        return seconds, plaintexts

    def hit_cost(self, count, window=cost.BUSY):
        """The gateway's processor time for a cached answer to a device chosen at random."""
        choice = self._random.choice
        asks = [(choice(self.devices), choice(self._queries)) for _ in range(count)]
        return self._ask(asks, CONTENT, window)[0]
