"""A stub and the way to its DNS server, over any transport that has datagrams."""

import json

import dns.edns

from encrypted_dns import TRANSPORTS, serve
from plain_dns import Client
from rig import Clock

# One of each way in which a request is repeated and a session repaired.
ENCRYPTED = ("oscore", "edhoc", "psk", "dtls-psk", "quic-datagrams", "quic-streams")
EVERY = (*ENCRYPTED, "dns")


def extended_errors(reply):
    return [(o.code, o.text or "") for o in reply.options if isinstance(o, dns.edns.EDEOption)]


def error_codes(reply):
    return [code for code, _ in extended_errors(reply)]


class Path:
    """stub -> relay -> gateway -> dns. For "dns" there is no gateway.

    `upstream` and `resolver` are more lines for the stub, `gateway` for the gateway's [Resolver].
    With `clock`, both run on one that pass_time() moves.
    """

    def __init__(
        self, lab, transport, records="", *, upstream="", resolver="", gateway="", clock=False
    ):
        self.lab, self.dns = lab, lab.dns_server(records)
        self.clock = Clock(lab.dir) if clock else None
        env = self.clock.env if clock else None
        if transport == "dns":
            self.gateway, self.relay = None, lab.relay(self.dns.port)
            section = f"[Upstream]\nURI=dns://127.0.0.1:{self.relay.port}"
        else:
            if transport in TRANSPORTS:
                link = serve(lab, transport, f"[Resolver]\n{gateway}", dns=self.dns, env=env)
            else:
                link = lab.gateway(transport, self.dns, resolver=gateway, env=env)
            self.gateway, self.relay = link.docd, lab.relay(link.port)
            section = link.upstream(port=self.relay.port)
        self.config = f"{section}\n{upstream}\n[Resolver]\n{resolver}"
        self.stub = lab.docd(self.config, name="stub", env=env)

    def ask(self, name, rdtype="A"):
        return self.stub.query(name, rdtype, use_edns=0)

    def client(self):
        return Client(self.lab, self.stub)

    def ignore(self, name):
        """The DNS server never answers for that name."""
        self.dns.handler = lambda query: None if query.name == name else self.dns.answer(query)

    def pass_time(self, seconds):
        """Both ends have done what fell due by the time this returns."""
        self.clock.suspend(seconds)
        for docd in filter(None, (self.gateway, self.stub)):
            for _ in range(2):
                docd.query("localhost")

    def report(self, *arguments):
        """What docctl says of the stub."""
        return json.loads(self.stub.docctl(*arguments, "--json").stdout)
