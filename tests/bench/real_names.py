"""What getaddrinfo costs on the link, over the names that IoT devices ask for."""

import json
import sys

from harness import caller, experiment, peers, plot, side_by_side, table
from harness.iot import Zone
from harness.links import Tunnel, frames
from rig import Lab, free_port, keygen, plugin_env, run

EVERY = int(sys.argv[1]) if sys.argv[1:] else 4
IP_UDP_HEADERS = 28
PLAIN = "glibc, plain DNS"
SETUPS = {
    "docd, OSCORE": ("", ""),
    "with `Format=cbor`": ("Format=cbor", ""),
    "and `Flatten=yes`": ("Format=cbor", "Flatten=yes"),
    "and `Padding=yes`": ("Format=cbor\nPadding=yes", "Flatten=yes"),
}


def plain(lab, zone):
    link = Tunnel(lab, 53)
    lab.dns_server(zone.text, host=link.near, port=53)
    return link, "dns", link.far, None


def docd(lab, dns, upstream, listen):
    link = Tunnel(lab, free_port())
    keys = keygen("oscore", lab.dir / f"keys{link.server_port}")
    lab.docd(
        f"[Listen]\nURI=coap://{link.near}:{link.server_port}/\nOSCORE={keys.gateway}\n{listen}\n"
        f"[Upstream]\nURI={dns.uri}"
    )
    stub = lab.docd(
        f"[Upstream]\nURI=coap://{link.far}:{link.server_port}/\nOSCORE={keys.device}\n{upstream}"
    )
    return link, "doc", "127.0.0.1", plugin_env(stub.runtime_dir)


def stubby(lab, dns):
    link = Tunnel(lab, free_port())
    peers.stubby_to_unbound(lab, "127.0.1.3", link, dns)
    return link, "dns", "127.0.1.3", None


def look_up(stub, zone, names):
    """One call after another, each of which must give the zone's addresses."""
    _, service, name_server, env = stub
    command = [sys.executable, caller.__file__, service, name_server, "in-turn", *names]
    result = run("unshare", "--mount", *command, env=env, check=True, timeout=600)
    for name, (_, found) in zip(names, json.loads(result.stdout), strict=True):
        assert found == zone.addresses(name), (service, name, found)


def measure(stub, zone, names):
    """The IP packets of all lookups but the first, which pays for any handshake."""
    link = stub[0]
    look_up(stub, zone, names[:1])
    before = len(link.sizes)
    look_up(stub, zone, names[1:])
    return link.sizes[before:]


def single_frame_share(sizes):
    """Of the exchanges. Lookups go in turn, so those are neighbouring packets."""
    exchanges = list(zip(sizes[::2], sizes[1::2], strict=False))
    return sum(len(frames(max(pair) - IP_UDP_HEADERS)) == 1 for pair in exchanges) / len(exchanges)


def row(label, sizes, count, plain_sizes):
    frame_counts = [len(frames(size - IP_UDP_HEADERS)) for size in sizes]
    return [
        label,
        f"{sum(sizes) / count:.0f}",
        f"{sum(sizes) / sum(plain_sizes):.2f}",
        f"{len(sizes) / count:.2f}",
        f"{sum(frame_counts) / count:.2f}",
        f"{single_frame_share(sizes):.0%}" if label in SETUPS else "",
    ]


def main():
    zone = Zone()
    names = zone.names[::EVERY]
    with Lab() as lab:
        dns = lab.dns_server(zone.text)
        stubs = {PLAIN: plain(lab, zone), "stubby, DNS over TLS": stubby(lab, dns)}
        stubs |= {label: docd(lab, dns, *lines) for label, lines in SETUPS.items()}
        sizes = side_by_side(lambda stub: measure(stub, zone, names), stubs.values())
    header = ["Stub", "IP bytes", "Against plain DNS", "Packets", "Frames", "One frame each way"]
    count = len(names) - 1
    results = dict(zip(stubs, sizes, strict=True))
    bars = {label.replace("`", ""): [sum(each) / count] for label, each in results.items()}
    return (
        table(header, [row(label, each, count, sizes[0]) for label, each in results.items()])
        + "\n"
        + plot.bars("real_names", "One getaddrinfo call, over real IoT names", bars, ["IP bytes"])
    )


if __name__ == "__main__":
    experiment(main)
