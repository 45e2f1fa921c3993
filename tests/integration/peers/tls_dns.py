"""A server for tls:// and https:// that a test can script. Its HTTP/2 is the h2 package's."""

import asyncio
import ssl
import threading
import time
from dataclasses import dataclass

import dns.message
import h2.config
import h2.connection
import h2.events

from rig import Authority, free_port
from rig.dns_server import Query

NAME = "dns.test"
MEDIA_TYPE = "application/dns-message"


@dataclass
class Question:
    connection: "Connection"
    wire: bytes
    stream: int = None
    headers: dict = None

    @property
    def message(self):
        return dns.message.from_wire(self.wire)

    @property
    def name(self):
        return self.message.question[0].name.to_text(omit_final_dot=True)

    @property
    def answer(self):
        query = Query(self.message, self.wire, True, time.monotonic())
        return self.connection.server.dns.answer(query).to_wire(max_size=65535)

    def reply(self, body=None, status=200, **headers):
        self.connection.reply(self, self.answer if body is None else body, status, headers)

    def go_away(self):
        """Says that this stream is the last. h2 would send nothing after a GOAWAY of its own."""
        frame = bytes.fromhex("000008 07 00 00000000") + self.stream.to_bytes(4) + bytes(4)
        self.connection.transport.write(frame)


class Connection(asyncio.Protocol):
    def __init__(self, server):
        self.server, self.is_deaf = server, False
        self._input, self._streams, self._unsent = b"", {}, {}

    def connection_made(self, transport):
        self.transport = transport
        self.is_resumed = transport.get_extra_info("ssl_object").session_reused
        self.server.connections.append(self)
        if self.server.scheme == "https":
            options = h2.config.H2Configuration(client_side=False, header_encoding="ascii")
            self.http = h2.connection.H2Connection(options)
            self.http.initiate_connection()
            self.flush()

    def data_received(self, data):
        if not self.is_deaf:
            (self._read_http if self.server.scheme == "https" else self._read_frames)(data)

    def _read_frames(self, data):
        self._input += data
        while len(self._input) >= (end := 2 + int.from_bytes(self._input[:2])):
            question, self._input = Question(self, self._input[2:end]), self._input[end:]
            (Question.reply if question.name == "localhost" else self._ask)(question)

    def _read_http(self, data):
        for event in self.http.receive_data(data):
            if isinstance(event, h2.events.RequestReceived):
                stream = event.stream_id
                self._streams[stream] = Question(self, b"", stream, dict(event.headers))
            elif isinstance(event, h2.events.DataReceived):
                self._streams[event.stream_id].wire += event.data
                self.http.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            elif isinstance(event, h2.events.StreamEnded):
                self._ask(self._streams.pop(event.stream_id))
            elif isinstance(event, h2.events.StreamReset):
                self.server.resets.append(event.error_code)
            elif isinstance(event, h2.events.PingReceived):
                self.server.on_ping(self)
        self.flush()

    def _ask(self, question):
        self.server.questions.append(question)
        self.server.on_question(question)

    def reply(self, question, body, status, headers):
        if self.server.scheme == "tls":
            self.transport.write(len(body).to_bytes(2) + body)
            return
        headers = {"content_type": MEDIA_TYPE} | headers
        fields = [(name.replace("_", "-"), str(value)) for name, value in headers.items()]
        self.http.send_headers(question.stream, [(":status", str(status)), *fields])
        self._unsent[question.stream] = body
        self.flush()

    def flush(self):
        for stream, body in list(self._unsent.items()):
            while body and (room := min(self.http.local_flow_control_window(stream), 16384)):
                self.http.send_data(stream, body[:room])
                body = self._unsent[stream] = body[room:]
            if not body:
                self.http.end_stream(stream)
                del self._unsent[stream]
        self.transport.write(self.http.data_to_send())


class Server:
    """Answers from a rig.DnsServer's records, unless `on_question` is replaced."""

    def __init__(self, lab, scheme, dns, *, names=(NAME,), days=(-1, 30), alpn=None):
        self.scheme, self.dns, self.port = scheme, dns, free_port()
        self.on_question, self.on_ping = Question.reply, lambda _: None
        self.questions, self.connections, self.resets = [], [], []
        self.authority = Authority(lab.dir / f"keys-{self.port}")
        issued = self.authority.issue(*names, days=days)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(issued.certificate, issued.private_key)
        context.set_alpn_protocols(alpn or ["h2", "dot"])
        self._loop = asyncio.new_event_loop()
        start = self._loop.create_server(
            lambda: Connection(self), "127.0.0.1", self.port, ssl=context
        )
        listener = self._loop.run_until_complete(start)
        thread = threading.Thread(target=self._loop.run_forever)
        thread.start()
        lab.callback(listener.close)
        lab.callback(thread.join)
        lab.callback(self.call, self._loop.stop)

    def call(self, function, *arguments):
        self._loop.call_soon_threadsafe(function, *arguments)

    @property
    def uri(self):
        return f"{self.scheme}://{NAME}:{self.port}{'/dns-query' * (self.scheme == 'https')}"

    def upstream(self, *lines):
        own = [f"URI={self.uri}", "Address=127.0.0.1", f"CA={self.authority.path}"]
        return "\n".join(["[Upstream]", *own, *lines])
