"""A device's day: three aliased names asked every minute, and ten reboots, on a simulated clock.

stub ─ link ─ gateway, for docd ─ unbound, whose TTLs count down ─ DNS
"""

import functools
import socket

import dns.message

from harness import experiment, peers, table
from harness.iot import Zone
from rig import Clock, Lab, addresses, keygen

MINUTES, REBOOTS, TTLS_S, ALIAS_TTL_S = 24 * 60, 10, (30, 45, 60), 3600
IP_UDP_HEADERS = 28
RESOLVER, RIVAL = "127.0.2.1", "dnsmasq, plain DNS"
SETUPS = {
    "docd, OSCORE": ("", ""),
    "with `Format=cbor`": ("Format=cbor", ""),
    "and `MinTTL=15min`": ("Format=cbor", "MinTTL=15min"),
}


def choose_hosts():
    """Three aliases of the IoT names, spread evenly over the list. Returns them and their zone."""
    zone = Zone()
    aliases = [name for name in zone.names if len(zone.chain(name)) > 1]
    hosts = {name: zone.addresses(name) for name in aliases[len(aliases) // 6 :: len(aliases) // 3]}
    lines = []
    for name, ttl_s in zip(hosts, TTLS_S, strict=True):
        *links, end = zone.chain(name)
        lines += [zone.lines(link, ALIAS_TTL_S) for link in links] + [zone.lines(end, ttl_s)]
    return hosts, "\n".join(lines)


class Device:
    def __init__(self, lab, relay, server, reboot):
        self.relay, self.reboot = relay, reboot
        self._socket = lab.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self._socket.connect(server)
        self._socket.settimeout(30)

    def look_up(self, name):
        """Both families at once, as the C library asks."""
        for wire in [dns.message.make_query(name, kind).to_wire() for kind in ("A", "AAAA")]:
            self._socket.send(wire)
        replies = [dns.message.from_wire(self._socket.recv(4096)) for _ in range(2)]
        return sorted(address for reply in replies for address in addresses(reply))

    @property
    def ip_bytes(self):
        return sum(len(datagram.data) + IP_UDP_HEADERS for datagram in self.relay.captured)


def dnsmasq(lab, clock):
    relay, host = lab.relay(53, server_host=RESOLVER), "127.0.1.2"
    start = functools.partial(peers.dnsmasq, lab, host, (relay.host, relay.port), env=clock.env)
    running = [start()]

    def reboot():
        running[-1].process.kill()
        running[-1].process.wait()
        running.append(start())

    return Device(lab, relay, (host, 53), reboot)


def docd(lab, clock, number, upstream, resolver):
    keys, port = keygen("oscore", lab.dir / f"keys{number}"), 5683 + number
    lab.docd(
        f"[Listen]\nURI=coap://127.0.0.1:{port}/\nOSCORE={keys.gateway}\n"
        f"[Upstream]\nURI=dns://{RESOLVER}",
        env=clock.env,
    )
    relay = lab.relay(port)
    stub = lab.docd(
        f"[Upstream]\nURI=coap://127.0.0.1:{relay.port}/\nOSCORE={keys.device}\n{upstream}\n"
        f"[Resolver]\n{resolver}",
        env=clock.env,
    )
    return Device(lab, relay, ("127.0.0.1", stub.dns_port), stub.restart)


def row(label, device, rival):
    share = device.ip_bytes / rival.ip_bytes
    return [
        label,
        f"{device.ip_bytes / 1e3:,.0f}",
        f"{share:.2f}",
        f"{len(device.relay.captured):,}",
    ]


def main():
    hosts, zone = choose_hosts()
    with Lab() as lab:
        clock, origin = Clock(lab.dir), lab.dns_server(zone)
        peers.unbound(lab, RESOLVER, (origin.host, origin.port), env=clock.env)
        devices = {RIVAL: dnsmasq(lab, clock)}
        for number, (label, lines) in enumerate(SETUPS.items()):
            devices[label] = docd(lab, clock, number, *lines)
        for minute in range(MINUTES):
            for device in devices.values():
                if minute % (MINUTES // REBOOTS) == MINUTES // REBOOTS // 2:
                    device.reboot()
                assert {name: device.look_up(name) for name in hosts} == hosts
            clock.advance(60)
    rows = [row(label, device, devices[RIVAL]) for label, device in devices.items()]
    return table(["Stub", "kB a day", "Against dnsmasq", "Datagrams"], rows)


if __name__ == "__main__":
    experiment(main)
