"""What the tests of quic:// and dtls:// share."""

import json
from dataclasses import dataclass

from peers.doq import NAME, require_module
from rig import Authority, DnsServer, Docd, addresses, free_port, psk_file

# The scheme, and more lines for the client.
TRANSPORTS = {
    "quic-datagrams": ("quic", ""),
    "quic-streams": ("quic", "Datagrams=no"),
    "dtls-certificate": ("dtls", ""),
    "dtls-psk": ("dtls", ""),
}


def zone():
    """n0.test to n299.test, and TXT answers of about 800, 3,000 and 60,000 bytes."""
    lines = [f"n{n}.test. 60 A {address_of(n)}" for n in range(300)]
    for name, count, strings in (("medium", 3, 1), ("large", 12, 1), ("huge", 12, 20)):
        text = " ".join(["x" * 245] * strings)
        lines += [f"{name}.test. 60 TXT {n} {text}" for n in range(count)]
    return "\n".join(lines)


def address_of(number):
    return f"10.0.{number // 256}.{number % 256}"


def assert_resolves(stub, number):
    assert addresses(stub.query(f"n{number}.test")) == [address_of(number)]


def upstream_section(scheme, port, *lines):
    return "\n".join(["[Upstream]", f"URI={scheme}://{NAME}:{port}", "Address=127.0.0.1", *lines])


def report(docd, verb, part):
    """The first upstream or listener in `docctl status` or `docctl statistics`."""
    return json.loads(docd.docctl(verb, "--json", check=True).stdout)[part][0]


def upstream_counter(docd, name):
    return report(docd, "statistics", "upstreams")["traffic"][name]


@dataclass
class Server:
    """A docd that listens on quic:// or dtls://, in front of `dns`."""

    scheme: str
    port: int
    authority: Authority
    dns: DnsServer
    own_keys: str
    client_lines: str
    docd: Docd = None

    def config(self, listen=""):
        return (
            f"[Listen]\nURI={self.scheme}://127.0.0.1:{self.port}\n{self.own_keys}\n{listen}\n"
            f"[Upstream]\nURI={self.dns.uri}\n"
        )

    def upstream(self, *lines, port=None):
        return upstream_section(self.scheme, port or self.port, self.client_lines, *lines)


def serve(lab, transport, listen="", *, names=(NAME,), days=(-1, 30), dns=None, **options):
    scheme, lines = TRANSPORTS[transport]
    if scheme == "quic":
        require_module()
    port = free_port()
    authority = Authority(lab.dir / f"keys-{port}")
    own, client = authority.issue(*names, days=days).settings, f"CA={authority.path}"
    if transport == "dtls-psk":
        own = client = f"PSK={psk_file(lab.dir / f'keys-{port}').path}"
    dns = dns or lab.dns_server(zone())
    server = Server(scheme, port, authority, dns, own, f"{client}\n{lines}")
    server.docd = lab.docd(server.config(listen), name="server", **options)
    return server
