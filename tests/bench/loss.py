"""getaddrinfo over a link that loses 30% of its packets each way: docd and three other stubs."""

import json
import math
import sys
from dataclasses import dataclass

from harness import caller, duration, experiment, peers, percentile, plot, side_by_side, table
from harness.links import Tunnel
from rig import Lab, free_port, oscore_pair, plugin_env, psk_file, run

CALLS, LOSS, ROUND_TRIP_S, INTERVAL_S = 300, 0.3, 0.05, 0.25
SEED = int(sys.argv[1]) if sys.argv[1:] else 1
HOSTS = {
    f"{i:05}.id.experiment.test": [f"198.51.100.{i % 250 + 1}", f"2001:db8::{i + 1:x}"]
    for i in range(CALLS)
}
ZONE = "\n".join(f"{n}. 300 A {a}\n{n}. 300 AAAA {aaaa}" for n, (a, aaaa) in HOSTS.items())


@dataclass
class Stub:
    link: Tunnel
    service: str = "dns"
    name_server: str = "127.0.0.1"
    env: dict = None


def lossy_link(lab):
    return Tunnel(lab, free_port(), loss=LOSS, delay=ROUND_TRIP_S / 2, seed=SEED)


def docd(lab, scheme, gateway_key, device_key):
    link, dns = lossy_link(lab), lab.dns_server(ZONE)
    lab.docd(
        f"[Listen]\nURI={scheme}://{link.near}:{link.server_port}/\n{gateway_key}\n"
        f"[Upstream]\nURI={dns.uri}"
    )
    stub = lab.docd(f"[Upstream]\nURI={scheme}://{link.far}:{link.server_port}/\n{device_key}")
    return Stub(link, "doc", env=plugin_env(stub.runtime_dir))


def forwarder(lab, start, host):
    link = lossy_link(lab)
    lab.dns_server(ZONE, host=link.near, port=link.server_port)
    start(lab, host, (link.far, link.server_port))
    return Stub(link, name_server=host)


def over_tls(lab, host):
    link = lossy_link(lab)
    peers.stubby_to_unbound(lab, host, link, lab.dns_server(ZONE))
    return Stub(link, name_server=host)


def call_all(stub):
    """Seconds for each call; math.inf unless it returned the right address of both families."""
    command = [sys.executable, caller.__file__, stub.service, stub.name_server, INTERVAL_S, *HOSTS]
    result = run("unshare", "--mount", *command, env=stub.env, check=True, timeout=600)
    calls = zip(json.loads(result.stdout), HOSTS.values(), strict=True)
    return [seconds if found == wanted else math.inf for (seconds, found), wanted in calls]


def successes(times):
    return sum(t != math.inf for t in times) / len(times)


def row(label, times, link):
    figures = [duration(percentile(times, percent)) for percent in (50, 90, 99)]
    cost = [f"{len(link.sizes) / CALLS:.1f}", f"{sum(link.sizes) / CALLS:.0f}"]
    return [label, f"{successes(times):.1%}", *figures, *cost]


def main():
    with Lab() as lab:
        pair, psk = oscore_pair(lab.dir / "keys"), f"PSK={psk_file(lab.dir / 'keys').path}"
        stubs = {
            "docd, OSCORE": docd(lab, "coap", f"OSCORE={pair.gateway}", f"OSCORE={pair.device}"),
            "docd, DTLS": docd(lab, "coaps", psk, psk),
            "unbound, plain UDP": forwarder(lab, peers.unbound, "127.0.1.1"),
            "dnsmasq, plain UDP": forwarder(lab, peers.dnsmasq, "127.0.1.2"),
            "stubby, DNS over TLS": over_tls(lab, "127.0.1.3"),
        }
        times = dict(zip(stubs, side_by_side(call_all, stubs.values()), strict=True))
    header = [
        "Stub",
        "Both families",
        "Median",
        "90th",
        "99th",
        "Packets a call",
        "IP bytes a call",
    ]
    return "\n".join(
        [
            table(header, [row(label, times[label], stubs[label].link) for label in stubs]),
            plot.distribution("loss", "Calls that had returned both families, by time", times),
        ]
    )


if __name__ == "__main__":
    experiment(main)
