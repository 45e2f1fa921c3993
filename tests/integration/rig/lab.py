"""Puts the pieces together, and takes them down again."""

import contextlib
import itertools
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .dns_server import DnsServer
from .docd import Docd
from .keys import Authority, KeyPair, OscorePair, Psk, keygen, oscore_pair, psk_file
from .nsd import Nsd
from .ports import endpoint, free_port
from .relay import Relay

MODES = ("oscore", "psk", "certificate", "oscore+dtls", "edhoc", "group")
GATEWAY_NAME = "doc.test"


@dataclass
class Gateway:
    """A DoC listener, and what a client needs to reach it. Keys that its mode lacks are None."""

    scheme: str
    port: int
    docd: Docd = None
    oscore: OscorePair = None
    psk: Psk = None
    authority: Authority = None
    edhoc: KeyPair = None
    group: KeyPair = None

    @property
    def uri(self):
        return f"{self.scheme}://127.0.0.1:{self.port}/"

    def upstream(self, port=None, host="127.0.0.1"):
        """A stub's [Upstream] section for this gateway, or for a relay in front of it."""
        name = GATEWAY_NAME if self.authority else host
        lines = ["[Upstream]", f"URI={self.scheme}://{endpoint(name, port or self.port)}/"]
        if self.oscore:
            lines.append(f"OSCORE={self.oscore.device}")
        if self.edhoc:
            lines.append(f"EDHOC={self.edhoc.device}")
        if self.group:
            lines.append(f"Group={self.group.device}")
        if self.psk:
            lines.append(f"PSK={self.psk.path}")
        if self.authority:
            lines += [f"Address={host}", f"CA={self.authority.path}"]
        if not (self.oscore or self.edhoc or self.group or self.psk or self.authority):
            lines.append("Unprotected=yes")
        return "\n".join(lines) + "\n"


@dataclass
class Chain:
    """stub -> relay -> gateway -> dns. `link` has the gateway's port and keys."""

    stub: Docd
    relay: Relay
    gateway: Docd
    dns: DnsServer
    link: Gateway


class Lab(contextlib.ExitStack):
    """The `lab` fixture, or `with Lab() as lab:` for a wider scope.

    `dir` is a temporary folder whose path is short enough for Unix sockets. At the end everything
    is closed, last first; a sanitizer report or an unclean exit of a docd fails the test.
    """

    def __init__(self):
        super().__init__()
        self.dir = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="docd-")))
        self.dir.chmod(0o755)
        self._numbers = itertools.count(1)

    def _folder(self, name):
        return self.dir / f"{name}{next(self._numbers)}"

    def _own(self, thing):
        self.callback(thing.close)
        return thing

    def docd(self, config="", *, start=True, name="docd", **options):
        """A Docd, ready unless start=False."""
        docd = self._own(Docd(self._folder(name), config, **options))
        return docd.start() if start else docd

    def dns_server(self, records="", **options):
        return self._own(DnsServer(records, **options))

    def nsd(self, records, origin="."):
        return self._own(Nsd(self._folder("nsd"), records, origin))

    def relay(self, server_port, **options):
        return self._own(Relay(server_port, **options))

    def gateway(self, mode, dns, *, listen="", resolver="", **options):
        """A Gateway in front of `dns`, in one of MODES or "unprotected".

        `listen` and `resolver` are more lines for those sections; `options` go to Docd.
        """
        assert mode in (*MODES, "unprotected")
        keys = self._folder("keys")
        gateway = Gateway(
            "coaps" if mode in ("psk", "certificate", "oscore+dtls") else "coap", free_port()
        )
        lines = ["[Listen]", f"URI={gateway.uri}"]
        if mode in ("oscore", "oscore+dtls"):
            gateway.oscore = oscore_pair(keys)
            lines.append(f"OSCORE={gateway.oscore.gateway}")
        if mode == "edhoc":
            gateway.edhoc = keygen(mode, keys)
            lines.append(f"EDHOC={keys}")
        if mode == "group":
            gateway.group = keygen(mode, keys)
            lines.append(f"Group={keys}")
        if mode in ("psk", "oscore+dtls"):
            gateway.psk = psk_file(keys)
            lines.append(f"PSK={gateway.psk.path}")
        if mode == "certificate":
            gateway.authority = Authority(keys)
            lines.append(gateway.authority.issue(GATEWAY_NAME, "127.0.0.1").settings)
        if mode == "unprotected":
            lines.append("Unprotected=yes")
        lines += [listen, "[Upstream]", f"URI={dns.uri}", "[Resolver]", resolver]
        gateway.docd = self.docd("\n".join(lines), name="gateway", **options)
        return gateway

    def proxy(self, origin_port):
        """A docd without keys that forwards to that port. It listens on its attribute `port`."""
        port = free_port()
        config = f"[Listen]\nURI=coap://127.0.0.1:{port}/\nProxyTo=coap://127.0.0.1:{origin_port}"
        proxy = self.docd(config, name="proxy")
        proxy.port = port
        return proxy

    def chain(self, mode, dns=None, *, upstream="", resolver="", listen="", **options):
        """A Chain; `dns` is by default an empty DnsServer.

        `upstream` and `resolver` are more lines for the stub, and `options` go to its Docd;
        `listen` is for the gateway.
        """
        dns = dns or self.dns_server()
        link = self.gateway(mode, dns, listen=listen)
        relay = self.relay(link.port)
        config = f"{link.upstream(relay.port)}{upstream}\n[Resolver]\n{resolver}"
        return Chain(self.docd(config, name="stub", **options), relay, link.docd, dns, link)
