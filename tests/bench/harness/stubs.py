"""docd on each transport, dnsmasq and unbound: each behind a relay, with one interface."""

import itertools
import json
import sys
from types import SimpleNamespace

from paths import Path, own_clock
from plain_dns import Client
from rig import plugin_env, run

from . import caller, peers

TRANSPORTS = {
    "docd, OSCORE": "oscore",
    "docd, EDHOC": "edhoc",
    "docd, `coaps://`": "psk",
    "docd, `dtls://`": "dtls-psk",
    "docd, `quic://`": "quic-datagrams",
    "docd, `dns://`": "dns",
}
PEERS = ("dnsmasq", "unbound")
LABELS = (*TRANSPORTS, *PEERS)
_hosts = (f"127.0.3.{number}" for number in itertools.count(1))


def forwarder(lab, label, upstream, *, serve_stale=False, env=None):
    """Starts one of PEERS, and returns its address."""
    host = next(_hosts)
    if label == "unbound":
        server = f"serve-expired: {'yes' if serve_stale else 'no'}"
        peers.unbound(lab, host, upstream, server=server, env=env)
    else:
        more = "address=/localhost/127.0.0.1\n" + "use-stale-cache" * serve_stale
        peers.dnsmasq(lab, host, upstream, more=more, env=env)
    return host


class PeerPath(Path):
    """peer -> relay -> dns."""

    def __init__(self, lab, label, records="", *, clock=False, host="127.0.0.1"):
        self.lab, self.dns, self.gateway, self.stub = lab, lab.dns_server(records), None, None
        self.clock = own_clock(lab) if clock else None
        self.relay = lab.relay(self.dns.port, host=host)
        env = self.clock.env if clock else None
        self.host = forwarder(lab, label, (host, self.relay.port), serve_stale=clock, env=env)
        self._local = [self.client()]

    def client(self):
        return Client(self.lab, SimpleNamespace(dns_port=53), host=self.host)

    def ask(self, name, rdtype="A"):
        client = self.client()
        client.send(name, rdtype)
        return client.receive()


def path_of(lab, label, records="", **options):
    if label in PEERS:
        return PeerPath(lab, label, records, **options)
    return Path(lab, TRANSPORTS[label], records, **options)


def getaddrinfo(path, name):
    """Seconds and addresses. glibc reaches docd through the plugin, and the others on port 53."""
    source = ("doc", "127.0.0.1") if path.stub else ("dns", path.host)
    env = plugin_env(path.stub.runtime_dir) if path.stub else None
    command = [sys.executable, caller.__file__, *source, 0, name]
    return json.loads(run("unshare", "--mount", *command, env=env, check=True).stdout)[0]
