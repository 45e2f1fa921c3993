"""What a peer without a key can do to a DTLS listener with records of its own making."""

import os
import socket

import pytest

from dtls_support import Tunnel, ccm8, hiding_short_record, record, resolves
from rig.support import PATIENCE_S

ALERT, HANDSHAKE = 21, 22
CLIENT_HELLO, CLIENT_KEY_EXCHANGE = 1, 16


def fragment(kind, sequence, body, length=None):
    head = bytes([kind]) + (length or len(body)).to_bytes(3) + sequence.to_bytes(2)
    return head + bytes(3) + len(body).to_bytes(3) + body


def open_handshake(lab, gateway):
    """A socket that has returned its cookie."""
    peer = lab.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
    peer.connect(("127.0.0.1", gateway.port))
    peer.settimeout(PATIENCE_S)
    random, cookie = os.urandom(32), b""
    for number in range(2):
        hello = b"\xfe\xfd" + random + bytes([0, len(cookie)]) + cookie + b"\0\2\xc0\xa8\1\0"
        peer.send(record(HANDSHAKE, 0, number, fragment(CLIENT_HELLO, number, hello)))
        cookie = peer.recv(2000)[28:]
    return peer


@pytest.mark.parametrize("suite", ["AES128-CCM8", "AES128-GCM-SHA256", "CHACHA20-POLY1305"])
def test_session_outlives_a_short_record_behind_a_bad_header(lab, suite):
    gateway = lab.gateway("psk", lab.dns_server())
    relay = lab.relay(gateway.port)
    options = ["-cipher", f"PSK-{suite}:@SECLEVEL=0", "-maxfraglen", 512]
    tunnel = Tunnel(lab, relay.port, *ccm8(gateway.psk), *options)
    assert resolves(lab, tunnel)
    for datagram in hiding_short_record():
        relay.inject(datagram, up=True)
    assert resolves(lab, tunnel)
    assert not any(datagram[0] == ALERT for datagram in relay.down)


def test_handshake_ends_that_announces_a_huge_message(lab):
    gateway = lab.gateway("psk", lab.dns_server())
    peer = open_handshake(lab, gateway)
    peer.send(record(HANDSHAKE, 0, 2, fragment(CLIENT_KEY_EXCHANGE, 3, b"x", length=20000)))
    gateway.docd.wait_for_log("handshake failed")


def test_handshake_ends_that_piles_up_records(lab):
    gateway = lab.gateway("psk", lab.dns_server())
    peer = open_handshake(lab, gateway)
    for number in range(17):
        early = record(HANDSHAKE, 1, number, bytes(32))
        # OpenSSL reads the body of a record of another version as further records.
        peer.send(record(HANDSHAKE, 0, 2, early, version=b"\3\3") if number % 2 else early)
    gateway.docd.wait_for_log("too many records")
