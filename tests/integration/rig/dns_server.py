"""A DNS server that does what the test says."""

import contextlib
import functools
import socket
import time
from dataclasses import dataclass

import dns.flags
import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset
import dns.zonefile

from .ports import endpoint, family_of, free_port
from .worker import Worker

SOA = dns.rrset.from_text(".", 60, "IN", "SOA", "ns.invalid. hostmaster.invalid. 1 1 1 1 60")


def addresses(message):
    """The A and AAAA values in the answer section of a dnspython message, sorted."""
    kinds = (dns.rdatatype.A, dns.rdatatype.AAAA)
    return sorted(r.address for rrset in message.answer if rrset.rdtype in kinds for r in rrset)


@dataclass
class Query:
    message: dns.message.Message
    wire: bytes
    tcp: bool
    time: float  # time.monotonic()

    @property
    def name(self):
        """In lower case, without the last dot."""
        return self.message.question[0].name.to_text(omit_final_dot=True).lower()

    @property
    def type(self):
        return dns.rdatatype.to_text(self.message.question[0].rdtype)


class DnsServer:
    """Made by Lab.dns_server(). Answers on UDP and TCP at `uri` like a recursive resolver: it
    follows CNAMEs, adds a SOA to negative answers, signatures when DO is set, and truncates.

    Change these at any time:
        delay    seconds before each reply
        silent   no replies
        rcode    such as dns.rcode.SERVFAIL, for every query
        handler  function(Query) returning a message, raw bytes, None for silence, or a list of
                 replies; it may start from self.answer(query)
    `queries` records every Query but docd's pings, which go to `pings` and past the handler.
    """

    def __init__(self, records="", host="127.0.0.1", port=None):
        self.host, self.port = host, port or free_port()
        self.uri = f"dns://{endpoint(host, self.port)}"
        self.delay, self.silent, self.rcode, self.handler = 0, False, None, self.answer
        self.queries, self.pings = [], []
        self._names = {}
        self._streams = {}
        self.add(records)
        self._udp = socket.socket(family_of(host), socket.SOCK_DGRAM)
        self._udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        self._udp.bind((host, self.port))
        self._tcp = socket.create_server((host, self.port), family=family_of(host))
        self._worker = Worker()
        self._worker.watch(self._udp, self._on_datagram)
        self._worker.watch(self._tcp, self._on_connection)

    def add(self, records):
        """Sets records from lines such as "a.test. 60 A 192.0.2.1", replacing equal RRsets."""
        text = "\n".join(line.strip() for line in records.splitlines())
        for rrset in dns.zonefile.read_rrsets(text, rdclass=None, default_ttl=300):
            self._names.setdefault(rrset.name, {})[rrset.rdtype, rrset.covers] = rrset

    def asked(self, name=None, rdtype=None):
        """The recorded queries for a name ("a.test") and a type ("AAAA")."""
        return [q for q in self.queries if name in (None, q.name) and rdtype in (None, q.type)]

    def answer(self, query):
        """The ordinary reply to a Query."""
        reply = dns.message.make_response(query.message, recursion_available=True)
        if self.rcode is not None:
            reply.set_rcode(self.rcode)
            return reply
        name, rdtype = query.message.question[0].name, query.message.question[0].rdtype
        seen = set()
        while name not in seen:
            seen.add(name)
            rrsets = self._names.get(name, {})
            rrset = rrsets.get((rdtype, 0)) or rrsets.get((dns.rdatatype.CNAME, 0))
            if not rrset:
                reply.authority.append(SOA)
                reply.set_rcode(dns.rcode.NOERROR if rrsets else dns.rcode.NXDOMAIN)
                break
            reply.answer.append(rrset)
            signatures = rrsets.get((dns.rdatatype.RRSIG, rrset.rdtype))
            if signatures and query.message.ednsflags & dns.flags.DO:
                reply.answer.append(signatures)
            if rrset.rdtype != rdtype:
                name = rrset[0].target
        return reply

    def hang_up(self):
        """Ends every TCP connection. For a handler to call."""
        for stream in self._streams:
            stream.shutdown(socket.SHUT_RDWR)

    def _serve(self, wire, tcp, send):
        query = Query(dns.message.from_wire(wire), wire, tcp, time.monotonic())
        is_ping = query.name == "localhost" and query.message.edns < 0
        (self.pings if is_ping else self.queries).append(query)
        replies = None if self.silent else (self.answer if is_ping else self.handler)(query)
        if replies is None:
            return
        limit = 65535 if tcp else max(512, query.message.payload)
        for reply in replies if isinstance(replies, list) else [replies]:
            if isinstance(reply, dns.message.Message):
                reply = reply.to_wire(max_size=limit, prefer_truncation=True, want_shuffle=False)
            self._worker.loop.call_later(self.delay, send, reply)

    def _on_datagram(self, udp):
        wire, peer = udp.recvfrom(65535)
        self._serve(wire, False, lambda reply: udp.sendto(reply, peer))

    def _on_connection(self, listener):
        stream, _ = listener.accept()
        self._streams[stream] = bytearray()
        self._worker.watch(stream, self._on_stream)
        stream.setblocking(True)

    def _on_stream(self, stream):
        data = b""
        with contextlib.suppress(ConnectionError):
            data = stream.recv(65535)
        if not data:
            del self._streams[stream]
            self._worker.discard(stream)
            return
        pending = self._streams[stream]
        pending += data
        while len(pending) >= (end := 2 + int.from_bytes(pending[:2])):
            self._serve(bytes(pending[2:end]), True, functools.partial(self._send_framed, stream))
            del pending[:end]

    @staticmethod
    def _send_framed(stream, reply):
        with contextlib.suppress(OSError):  # the client may have left
            stream.sendall(len(reply).to_bytes(2) + reply)

    def close(self):
        try:
            self._worker.close()
        finally:
            for sock in (self._udp, self._tcp, *self._streams):
                sock.close()
