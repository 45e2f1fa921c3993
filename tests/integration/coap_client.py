"""A CoAP client that sends exactly what a test says. The codec and OSCORE are aiocoap's."""

import itertools
import socket

import dns.message
from aiocoap import ACK, CON, EMPTY, FETCH, UNAUTHORIZED, Message, oscore
from aiocoap.message import Direction

from rig.support import PATIENCE_S

DNS, CBOR = 553, 53


class Context(oscore.CanProtect, oscore.CanUnprotect, oscore.SecurityContextUtils):
    """The device's side of a rig.oscore_pair, in memory."""

    alg_aead = oscore.algorithms["AES-CCM-16-64-128"]
    hashfun = oscore.hashfunctions["sha256"]
    echo_recovery = None

    def __init__(self, pair, id_context=None):
        self.sender_id, self.recipient_id = pair.device_id, pair.gateway_id
        self.id_context = id_context
        self.derive_keys(pair.salt, pair.secret)
        self.sender_sequence_number = 0
        self.recipient_replay_window = oscore.ReplayWindow(32, lambda: None)
        self.recipient_replay_window.initialize_empty()

    def post_seqnoincrease(self):
        pass


def query(name, rdtype="A", **options):
    return dns.message.make_query(name, rdtype, id=0, **options).to_wire()


def fetch(name, rdtype="A", **options):
    """A DoC request. `options` are those of aiocoap's Message."""
    usual = {"code": FETCH, "content_format": DNS, "payload": query(name or ".", rdtype)}
    return Message(**usual | options)


def answer(response):
    assert response.code.dotted == "2.05", response
    return dns.message.from_wire(response.payload)


def own_piv(response):
    """The server's Partial IV in a protected response, or None."""
    option = response.outer.opt.oscore
    return int.from_bytes(option[1 : 1 + (option[0] & 7)]) if option else None


def many_records(name, count, first=0):
    return "\n".join(f"{name}. 300 AAAA 2001:db8::{first + i:x}" for i in range(count))


class Client:
    """Responses come decrypted, with the datagram as `wire` and the outer message as `outer`."""

    def __init__(self, lab, port, context=None, source="127.0.0.1"):
        self.context = context
        self.socket = lab.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        self.socket.bind((source, 0))
        self.socket.connect(("127.0.0.1", port))
        self.socket.settimeout(PATIENCE_S)
        self._ids = itertools.count(1)
        self._bindings = {}

    def encode(self, request, mtype=CON, token=None, outer=None, **protection):
        mid = next(self._ids)
        token = token or mid.to_bytes(2)
        if self.context:
            request, self._bindings[token] = self.context.protect(request, **protection)
        request = request.copy(**outer or {})
        request.mtype, request.mid, request.token = mtype, mid, token
        return request.encode()

    def send(self, request, **options):
        """Takes a message or a datagram, and returns the datagram."""
        wire = request if isinstance(request, bytes) else self.encode(request, **options)
        self.socket.send(wire)
        return wire

    def receive(self):
        wire = self.socket.recv(65535)
        response = outer = Message.decode(wire)
        outer.direction = Direction.INCOMING
        if self.context and outer.opt.oscore is not None:
            context = self.context.context_from_response(oscore.verify_start(outer))
            response, _ = context.unprotect(outer, self._bindings[outer.token])
        response.wire, response.outer = wire, outer
        return response

    def reply(self, response, mtype=ACK):
        self.send(bytes([0x40 | mtype << 4, 0]) + response.outer.mid.to_bytes(2))

    def ask(self, request, **options):
        """One request and its response, which on a busy machine may be a separate one."""
        self.send(request, **options)
        response = self.receive()
        if response.code == EMPTY and response.outer.mtype == ACK:
            response = self.receive()
            self.reply(response)
        return response

    def recover(self):
        """Lets the server learn the replay window; returns the Echo value."""
        challenge = self.ask(fetch("localhost"))
        assert challenge.code == UNAUTHORIZED
        answer(self.ask(fetch("localhost", echo=challenge.opt.echo)))
        return challenge.opt.echo

    def drain(self):
        """All that the server sends before it answers a ping."""
        self.send(b"\x40\x00\xff\xff")
        responses = []
        while (response := self.receive()).wire != b"\x70\x00\xff\xff":
            responses.append(response)
        return responses
