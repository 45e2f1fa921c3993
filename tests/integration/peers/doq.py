"""DNS over QUIC on aioquic: a server in a thread, and a client that runs only while it is asked."""

import asyncio
import contextlib
import functools
import socket
import time
from dataclasses import dataclass

import dns.message
from aioquic.asyncio import QuicConnectionProtocol
from aioquic.asyncio.server import QuicServer
from aioquic.quic import events
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.connection import QuicConnection

from rig import BUILD, free_port, require
from rig.dns_server import Query
from rig.support import PATIENCE_S
from rig.worker import Worker

NAME = "doq.test"
NO_ERROR, INTERNAL_ERROR, PROTOCOL_ERROR, REQUEST_CANCELLED, EXCESSIVE_LOAD = range(5)


def require_module():
    require((BUILD / "lib/docd/quic.so").exists(), "built without QUIC")


def framed(wire):
    return len(wire).to_bytes(2) + wire


def query(name, rdtype="A", *, id=0, **options):
    return dns.message.make_query(name, rdtype, id=id, **options).to_wire()


@dataclass
class Question:
    wire: bytes
    stream: int | None  # None for a datagram
    early: bool  # it came before the handshake was over

    @property
    def message(self):
        return dns.message.from_wire(self.wire)


class _Protocol(QuicConnectionProtocol):
    def __init__(self, server, *arguments, **options):
        super().__init__(*arguments, **options)
        self._server, self._streams, self._established = server, {}, False

    def quic_event_received(self, event):
        server = self._server
        server.events.append(event)
        if isinstance(event, events.HandshakeCompleted):
            self._established = True
        elif isinstance(event, events.DatagramFrameReceived):
            server.questions.append(Question(event.data, None, not self._established))
            server.on_datagram(self._quic, event.data)
        elif isinstance(event, events.StreamDataReceived):
            data = self._streams.pop(event.stream_id, b"") + event.data
            if not event.end_stream:
                self._streams[event.stream_id] = data
                return
            assert data == framed(data[2:])
            server.questions.append(Question(data[2:], event.stream_id, not self._established))
            server.on_stream(self._quic, event.stream_id, data[2:])


class Server:
    """Answers from the records of a rig.DnsServer. Replace on_stream or on_datagram at any time."""

    def __init__(self, lab, records, credentials, *, datagrams=False, retry=False, **options):
        self.port, self.records, self.questions, self.events = free_port(), records, [], []
        self._retry = retry
        self._configuration = QuicConfiguration(
            is_client=False,
            max_datagram_frame_size=65535 if datagrams else None,
            **{"alpn_protocols": ["doq"]} | options,
        )
        self._configuration.load_cert_chain(credentials.certificate, credentials.private_key)
        self.worker = Worker()
        lab.callback(self.worker.close)
        self.start()
        lab.callback(self.kill)

    def start(self):
        tickets = {}
        make_server = functools.partial(
            QuicServer,
            configuration=self._configuration,
            create_protocol=functools.partial(_Protocol, self),
            session_ticket_fetcher=lambda label: tickets.pop(label, None),
            session_ticket_handler=lambda ticket: tickets.update({ticket.ticket: ticket}),
            retry=self._retry,
        )
        loop = self.worker.loop
        opening = loop.create_datagram_endpoint(make_server, ("127.0.0.1", self.port))
        self._transport, _ = asyncio.run_coroutine_threadsafe(opening, loop).result()

    def kill(self):
        """Forgets all connections and tickets without a word."""

        def kill():
            self._transport.sendto = lambda *_: None
            self._transport.abort()

        self.worker.call(kill)
        self.worker.call(lambda: None)  # the socket is closed in the loop's next turn

    def answer(self, wire):
        reply = self.records.answer(Query(dns.message.from_wire(wire), wire, True, 0))
        return reply.to_wire(max_size=65535)

    def on_stream(self, quic, stream, wire):
        quic.send_stream_data(stream, framed(self.answer(wire)), end_stream=True)

    def on_datagram(self, quic, wire):
        quic.send_datagram_frame(self.answer(wire))

    def seen(self, kind):
        return [event for event in self.events if isinstance(event, kind)]


class Client:
    """`options` go to QuicConfiguration. Nothing is sent before the first wait."""

    def __init__(self, lab, port, authority, *, source="127.0.0.1", credentials=None, **options):
        defaults = {"alpn_protocols": ["doq"], "max_datagram_frame_size": 65535}
        configuration = QuicConfiguration(server_name=NAME, **defaults | options)
        configuration.load_verify_locations(str(authority.path))
        if credentials:
            configuration.load_cert_chain(credentials.certificate, credentials.private_key)
        self.tickets, self.tokens, self.events, self.received = [], [], [], []
        self.quic = QuicConnection(
            configuration=configuration,
            session_ticket_handler=self.tickets.append,
            token_handler=self.tokens.append,
        )
        self._lab, self.server = lab, ("::1" if ":" in source else "127.0.0.1", port)
        self.move_to(source)
        self.quic.connect(self.server, time.monotonic())

    def move_to(self, source):
        family = socket.AF_INET6 if ":" in source else socket.AF_INET
        self.socket = self._lab.enter_context(socket.socket(family, socket.SOCK_DGRAM))
        self.socket.bind((source, 0))

    def send(self):
        datagrams = [data for data, _ in self.quic.datagrams_to_send(time.monotonic())]
        for data in datagrams:
            self.socket.sendto(data, self.server)
        return datagrams

    def receive_raw(self, timeout=PATIENCE_S):
        """The next UDP datagram, which aioquic does not get to see."""
        self.socket.settimeout(timeout)
        while True:
            data, source = self.socket.recvfrom(65535)
            if source[1] == self.server[1]:  # and not another test's, to a port used again
                return data

    def _step(self):
        self.send()
        timer = self.quic.get_timer() or time.monotonic() + 1
        with contextlib.suppress(TimeoutError):
            self.received.append(self.receive_raw(min(max(timer - time.monotonic(), 1e-4), 1)))
            self.quic.receive_datagram(self.received[-1], self.server, time.monotonic())
        if (timer := self.quic.get_timer()) and timer <= time.monotonic():
            self.quic.handle_timer(time.monotonic())
        self.events += iter(self.quic.next_event, None)

    def wait(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not (value := condition()):
            assert time.monotonic() < deadline, f"waited in vain after {self.events[-5:]}"
            self._step()
        return value

    def seen(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def take(self, kind):
        """Waits for an event, and removes it from `events`."""
        event = self.wait(lambda: self.seen(kind))[0]
        self.events.remove(event)
        return event

    def connect(self):
        self.handshake = self.take(events.HandshakeCompleted)
        self.send()
        return self

    def open_stream(self, data, *, end=True):
        stream = self.quic.get_next_available_stream_id()
        self.quic.send_stream_data(stream, data, end_stream=end)
        return stream

    def read_stream(self, stream):
        def parts():
            return [e for e in self.seen(events.StreamDataReceived) if e.stream_id == stream]

        self.wait(lambda: any(part.end_stream for part in parts()))
        data = b"".join(part.data for part in parts())
        self.events = [e for e in self.events if getattr(e, "stream_id", None) != stream]
        assert data == framed(data[2:])
        return dns.message.from_wire(data[2:])

    def ask(self, wire):
        return self.read_stream(self.open_stream(framed(wire)))

    def ask_in_datagram(self, data):
        self.quic.send_datagram_frame(data)
        return dns.message.from_wire(self.take(events.DatagramFrameReceived).data)

    def closing_code(self):
        """aioquic's own event would come only after the draining period."""
        return self.wait(lambda: self.quic._close_event).error_code
