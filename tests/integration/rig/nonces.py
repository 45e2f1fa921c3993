"""Finds the nonce of every captured OSCORE message by decrypting it (RFC 8613 section 5)."""

from collections import defaultdict

import aiocoap
import cbor2
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESCCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

AES_CCM_16_64_128 = 10


def _partial_iv(message):
    option = message.opt.oscore
    return option[1 : 1 + (option[0] & 7)] if option else b""


class _Context:
    def __init__(self, pair):
        self._pair = pair
        self._common_iv = int.from_bytes(self._derive(b"", "IV", 13))
        self._ciphers = {
            sender: AESCCM(self._derive(sender, "Key", 16), tag_length=8)
            for sender in (pair.device_id, pair.gateway_id)
        }

    def _derive(self, identifier, kind, length):
        info = cbor2.dumps([identifier, None, AES_CCM_16_64_128, kind, length])
        return HKDF(SHA256(), length, self._pair.salt, info).derive(self._pair.secret)

    def nonce(self, owner, partial_iv):
        padded = bytes([len(owner)]) + owner.rjust(7, b"\0") + partial_iv.rjust(5, b"\0")
        return (int.from_bytes(padded) ^ self._common_iv).to_bytes(13)

    def opens(self, sender, nonce, request_iv, ciphertext):
        external = cbor2.dumps([1, [AES_CCM_16_64_128], self._pair.device_id, request_iv, b""])
        try:
            self._ciphers[sender].decrypt(
                nonce, ciphertext, cbor2.dumps(["Encrypt0", b"", external])
            )
        except InvalidTag:
            return False
        return True


def ciphertexts_by_nonce(captured, pair):
    """Maps (sender ID, nonce) to the different ciphertexts that a Relay saw under it.

    More than one is a reused nonce; a retransmission repeats the same ciphertext. A protected
    message that no nonce decrypts is an error, so none goes uncounted.
    """
    context = _Context(pair)
    request_ivs = defaultdict(list)  # tokens are short, and come round again
    found = defaultdict(set)
    for datagram in captured:
        message = aiocoap.Message.decode(datagram.data)
        if message.opt.oscore is None:
            continue
        sender = pair.device_id if datagram.up else pair.gateway_id
        own_iv = _partial_iv(message)
        candidates = request_ivs[message.token]  # a response may follow its device to a new port
        if datagram.up:
            candidates.append(own_iv)
        for request_iv in reversed(candidates):
            nonce = context.nonce(sender if own_iv else pair.device_id, own_iv or request_iv)
            if context.opens(sender, nonce, request_iv, message.payload):
                found[sender, nonce].add(message.payload)
                break
        else:
            raise AssertionError(f"cannot decrypt {datagram}")
    return found
