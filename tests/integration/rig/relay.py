"""A UDP link that can be watched and made bad, the same way for the same seed."""

import contextlib
import functools
import random
import socket
import time
from dataclasses import dataclass

from .ports import family_of, free_port
from .worker import Worker


@dataclass
class Datagram:
    data: bytes
    up: bool  # from a client to the server
    client: tuple  # the client's address
    time: float  # time.monotonic()
    lost: bool = False


class Relay:
    """Made by Lab.relay(). Clients send to `port`; each gets its own source port, as behind a NAT.

    Change these at any time; each applies to both directions:
        loss    the share of datagrams that are dropped, 0 to 1
        delay   seconds, one way
        rate    bytes a second, or None; datagrams queue
        tamper  function(Datagram) returning the bytes to pass on, None to drop, or a list of bytes
    `captured` records every Datagram as it arrived.
    """

    def __init__(self, server_port, *, host="127.0.0.1", server_host="127.0.0.1", seed=1):
        self.host, self.port = host, free_port()
        self.server = (server_host, server_port)
        self.loss, self.delay, self.rate, self.tamper = 0, 0, None, lambda d: d.data
        self.captured = []
        self._random = {up: random.Random(f"{seed}{up}") for up in (True, False)}
        self._busy_until = {True: 0, False: 0}
        self._outer = {}  # a socket towards the server for each client
        self._source = server_host
        self._worker = Worker()
        self._inner = self._open(host, self.port, self._on_client)

    @property
    def up(self):
        """The payloads that clients sent."""
        return [d.data for d in self.captured if d.up]

    @property
    def down(self):
        """The payloads that the server sent."""
        return [d.data for d in self.captured if not d.up]

    def change_source_port(self, host=None):
        """Forgets all mappings, as a NAT does. Replies to the old ports are lost.

        `host` is a new source address as well.
        """

        def forget():
            self._source = host or self._source
            while self._outer:
                self._worker.discard(self._outer.popitem()[1])

        self._worker.call(forget)

    @contextlib.contextmanager
    def silent(self):
        self.loss = 1
        yield
        self.loss = 0

    @contextlib.contextmanager
    def closed(self):
        """Meanwhile clients get ICMP errors, as from a server that does not run."""

        def reopen():
            self._inner = self._open(self.host, self.port, self._on_client)

        self._worker.call(self._worker.discard, self._inner)
        yield
        self._worker.call(reopen)

    def inject(self, data, *, up, client=None):
        """Sends a datagram as if `client` (by default the latest) or its server had."""
        self._worker.call(self._send, data, up, client or self.captured[-1].client)

    def _open(self, host, port, on_readable):
        sock = socket.socket(family_of(host), socket.SOCK_DGRAM)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        sock.bind((host, port))
        self._worker.watch(sock, on_readable)
        return sock

    def _on_client(self, sock):
        data, client = sock.recvfrom(65535)
        self._carry(Datagram(data, True, client, time.monotonic()))

    def _on_server(self, client, sock):
        data, source = sock.recvfrom(65535)
        # Another test may still be replying to whoever had this port before.
        if source[1] == self.server[1]:
            self._carry(Datagram(data, False, client, time.monotonic()))

    def _carry(self, datagram):
        up = datagram.up
        datagram.lost = self._random[up].random() < self.loss
        self.captured.append(datagram)
        passed = None if datagram.lost else self.tamper(datagram)
        if passed is None:
            datagram.lost = True
            return
        for data in passed if isinstance(passed, list) else [passed]:
            start = max(time.monotonic(), self._busy_until[up])
            self._busy_until[up] = start + (len(data) / self.rate if self.rate else 0)
            due = self._busy_until[up] + self.delay
            self._worker.loop.call_at(due, self._send, data, up, datagram.client)

    def _send(self, data, up, client):
        if up and client not in self._outer:
            on_readable = functools.partial(self._on_server, client)
            self._outer[client] = self._open(self._source, 0, on_readable)
        sock, to = (self._outer[client], self.server) if up else (self._inner, client)
        with contextlib.suppress(OSError):  # an unreachable peer is just more loss
            sock.sendto(data, to)

    def close(self):
        try:
            self._worker.close()
        finally:
            for sock in (self._inner, *self._outer.values()):
                sock.close()
