"""OpenSSL's DTLS client, and records made by hand."""

import os
import select
import subprocess

import aiocoap

from coap_client import Client, fetch
from rig import free_port, require_program
from rig.support import PATIENCE_S


class Tunnel:
    """`openssl s_client` as the socket of a Client."""

    def __init__(self, lab, port, *options):
        command = [require_program("openssl"), "s_client", "-dtls1_2", "-quiet", "-nocommands"]
        command += ["-connect", f"127.0.0.1:{port}", *map(str, options)]
        pipe = subprocess.PIPE
        self.process = lab.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe))
        lab.callback(self.process.kill)

    def send(self, datagram):
        os.write(self.process.stdin.fileno(), datagram)

    def recv(self, size):
        assert select.select([self.process.stdout], [], [], PATIENCE_S)[0]
        return os.read(self.process.stdout.fileno(), size)

    def has_ended(self):
        return self.recv(100) == b""


def ccm8(psk):
    cipher = "PSK-AES128-CCM8:@SECLEVEL=0"
    return ["-cipher", cipher, "-psk_identity", psk.identity, "-psk", psk.key.hex()]


def resolves(lab, tunnel, context=None):
    client = Client(lab, free_port(), context)
    client.socket = tunnel
    if context:
        client.recover()
    return client.ask(fetch("localhost"), mtype=aiocoap.NON).code.dotted == "2.05"


def record(kind, epoch, number, body, version=b"\xfe\xfd"):
    head = bytes([kind]) + version + epoch.to_bytes(2) + number.to_bytes(6)
    return head + len(body).to_bytes(2) + body


def hiding_short_record():
    """Datagrams in which a header that OpenSSL refuses covers a record with no room for a tag."""
    short = record(23, 1, 48, b"\0")
    return [
        record(23, 0, 48, short, version=b"\3\3"),
        short[:11] + b"\xff\xff" + short,
        record(23, 1, 48, short + bytes(1000)),  # too long under max_fragment_length
    ]
