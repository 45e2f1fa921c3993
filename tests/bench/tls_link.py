"""What DNS over TLS costs a device that asks once a minute, and one whose uplink changes."""

import time

import dns.exception
import dns.message
import dns.query

from harness import cost, duration, experiment, peers, side_by_side, table
from harness.links import Tunnel
from rig import Authority, Lab, free_port, namespaces

ROUND_TRIP_S, INTERVAL_S, LOOKUPS, GIVE_UP_S = 0.1, 60, 3, 30


def docd(lab, host, upstream, *, name, authority):
    keys = f"Address={upstream[0]}\nCA={authority.path}"
    config = f"[Upstream]\nURI=tls://{name}:{upstream[1]}\n{keys}"
    lab.docd(f"{config}\n[Listen]\nURI=dns://{host}", dns_listener=False)


def unbound(lab, host, upstream, *, name, authority):
    server = f'tls-cert-bundle: "{authority.path}"\npad-queries: yes'
    target = (upstream[0], f"{upstream[1]}#{name}")
    peers.unbound(lab, host, target, server=server, forward="forward-tls-upstream: yes")


class Device:
    """A stub with two uplinks, of which the route picks one, and an unbound beyond them."""

    def __init__(self, lab, number, start):
        port, self._address, self._host = free_port(), f"203.0.113.{number + 1}", cost.new_host()
        self.links = [Tunnel(lab, port, delay=ROUND_TRIP_S / 2) for _ in range(2)]
        authority = Authority(lab.dir / f"tls{number}")
        issued = authority.issue(cost.TLS_NAME)
        server = f"""
            interface: {self.links[0].near}@{port}
            interface: {self.links[1].near}@{port}
            access-control: {self._address}/32 allow
            tls-port: {port}
            tls-service-pem: "{issued.certificate}"
            tls-service-key: "{issued.private_key}"
            local-zone: "bench.test." redirect
            local-data: "bench.test. 3600 A 192.0.2.1"
        """
        peers.unbound(lab, cost.new_host(), ("127.0.0.1", free_port()), server=server)
        self.route_by(self.links[0])
        start(lab, self._host, (self._address, port), name=cost.TLS_NAME, authority=authority)

    def route_by(self, link):
        namespaces.ip(f"route replace {self._address} dev {link.device} src {link.near}")

    def resolve(self, number):
        """The seconds that it takes a client that asks again every 5 s, as glibc does."""
        query, started = dns.message.make_query(cost.name(number), "A"), time.monotonic()
        while (waited := time.monotonic() - started) < GIVE_UP_S:
            try:
                if dns.query.udp(query, self._host, timeout=5).answer:
                    return time.monotonic() - started
                time.sleep(max(0, 5 - (time.monotonic() - started - waited)))
            except dns.exception.Timeout:
                pass
        return float("inf")


def measure(device):
    old, new = device.links
    sizes = []
    for number in range(1 + LOOKUPS):
        time.sleep(INTERVAL_S - device.resolve(number))
        sizes.append(sum(old.sizes))
    device.resolve(100)
    time.sleep(1)
    device.route_by(new)
    namespaces.ip(f"address flush dev {old.device}")
    time.sleep(0.1)
    return [sizes[0], round((sizes[-1] - sizes[0]) / LOOKUPS), duration(device.resolve(101))]


def main():
    stubs = {"docd": docd, "stubby": peers.stubby, "smartdns": peers.smartdns, "unbound": unbound}
    with Lab() as lab:
        devices = [Device(lab, number, start) for number, start in enumerate(stubs.values())]
        rows = zip(stubs, side_by_side(measure, devices), strict=True)
    header = ["Stub", "IP bytes, first minute", "Each later minute", "After the uplink changes"]
    return table(header, [[label, *row] for label, row in rows])


if __name__ == "__main__":
    experiment(main)
