"""A stub and the way to its DNS server, over any transport that has datagrams."""

import itertools
import json
import time

import dns.edns
import dns.message
import dns.rcode

from encrypted_dns import TRANSPORTS, serve
from peers import tls_dns
from plain_dns import Client, upstream
from rig import Clock

# One of each way in which a request is repeated and a session repaired.
ENCRYPTED = ("oscore", "edhoc", "psk", "dtls-psk", "quic-datagrams", "quic-streams")
EVERY = (*ENCRYPTED, "dns")
LOCALHOST = dns.message.make_query("localhost", "A").to_wire()
_numbers = itertools.count()


def extended_errors(reply):
    return [(o.code, o.text or "") for o in reply.options if isinstance(o, dns.edns.EDEOption)]


def error_codes(reply):
    return [code for code, _ in extended_errors(reply)]


def section_for(lab, transport, records):
    """An [Upstream] for a new server on 127.0.0.1, and its port. It may be TLS or HTTPS too."""
    if transport == "dns":
        return upstream(records), records.port
    if transport in ("tls", "https"):
        server = tls_dns.Server(lab, transport, records)
    elif transport in TRANSPORTS:
        server = serve(lab, transport, dns=records)
    else:
        server = lab.gateway(transport, records)
    return server.upstream() + "\n", server.port


def own_clock(lab):
    folder = lab.dir / f"clock{next(_numbers)}"
    folder.mkdir()
    return Clock(folder)


class Path:
    """stub -> relay -> gateway -> dns. For "dns" there is no gateway.

    `upstream` and `resolver` are more lines for the stub, `gateway` for the gateway's [Resolver].
    With `clock`, both run on one that pass_time() moves. The stub sends to `host`.
    """

    def __init__(
        self,
        lab,
        transport,
        records="",
        *,
        upstream="",
        resolver="",
        gateway="",
        clock=False,
        host="127.0.0.1",
    ):
        self.lab, self.dns = lab, lab.dns_server(records)
        self.clock = own_clock(lab) if clock else None
        env = self.clock.env if clock else None
        if transport == "dns":
            self.gateway, self.relay = None, lab.relay(self.dns.port, host=host)
            section = f"[Upstream]\nURI=dns://127.0.0.1:{self.relay.port}"
        else:
            if transport in TRANSPORTS:
                link = serve(lab, transport, f"[Resolver]\n{gateway}", dns=self.dns, env=env)
            else:
                link = lab.gateway(transport, self.dns, resolver=gateway, env=env)
            self.gateway, self.relay = link.docd, lab.relay(link.port, host=host)
            section = link.upstream(port=self.relay.port)
        section = section.replace("127.0.0.1", host)
        self.config = f"{section}\n{upstream}\n[Resolver]\n{resolver}"
        self.stub = lab.docd(self.config, name="stub", env=env)
        self._local = [Client(lab, docd) for docd in (self.gateway, self.stub) if docd]

    def warm_up(self, lookups=4):
        """Opens the session, and lets the stub learn the round trip."""
        for _ in range(lookups):
            assert self.ask(f"warm{next(_numbers)}.test").rcode() == dns.rcode.NXDOMAIN

    def ask(self, name, rdtype="A"):
        return self.stub.query(name, rdtype, use_edns=0)

    def client(self):
        return Client(self.lab, self.stub)

    def ignore(self, name):
        """The DNS server never answers for that name."""
        self.dns.handler = lambda query: None if query.name == name else self.dns.answer(query)

    def wake(self):
        """Both ends have done what is due by the time this returns."""
        for client in 2 * self._local:
            client.send_wire(LOCALHOST)
            client.receive_wire()

    def settle(self, quiet_s=0.02):
        """Returns once nothing has crossed the relay for a moment."""
        seen = None
        while seen != (seen := len(self.relay.captured)):
            self.wake()
            time.sleep(quiet_s + 2 * self.relay.delay)

    def pass_time(self, seconds):
        self.clock.advance(seconds)
        self.wake()

    def report(self, *arguments):
        """What docctl says of the stub."""
        return json.loads(self.stub.docctl(*arguments, "--json").stdout)
