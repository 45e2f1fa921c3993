"""A fleet waits for a name whose DNS is silent, and meanwhile asks for healthy names."""

import math
import time

from harness import duration, experiment, percentile, side_by_side, stubs, table
from harness.load import timed_lookup
from plain_dns import Client
from rig import Lab, free_port, oscore_pair

DEVICES, HEALTHY, ROUND_TRIP_S, SPREAD_S = 300, 100, 0.1, 7
OURS = "docd, OSCORE"
ZONE = "\n".join(f"n{n}.test. 60 AAAA 2001:db8::1" for n in range(DEVICES + HEALTHY))


def serve(lab, label, dns):
    """The relay in front of the server, and an [Upstream] section for each device."""
    if label != OURS:
        host = stubs.forwarder(lab, label, (dns.host, dns.port))
        relay = lab.relay(53, server_host=host)
        return relay, [f"[Upstream]\nURI=dns://127.0.0.1:{relay.port}"] * DEVICES
    keys, port = lab.dir / "keys", free_port()
    pairs = [oscore_pair(keys, f"d{n}", (n + 1).to_bytes(2)) for n in range(DEVICES)]
    lab.docd(f"[Listen]\nURI=coap://127.0.0.1:{port}/\nOSCORE={keys}\n[Upstream]\nURI={dns.uri}")
    relay = lab.relay(port)
    return relay, [
        f"[Upstream]\nURI=coap://127.0.0.1:{relay.port}/\nOSCORE={p.device}" for p in pairs
    ]


def measure(label):
    with Lab() as lab:
        dns = lab.dns_server(ZONE)
        dns.handler = lambda query: None if query.name == "dead.test" else dns.answer(query)
        relay, sections = serve(lab, label, dns)
        relay.delay = ROUND_TRIP_S / 2
        devices = [lab.docd(section) for section in sections]
        for first in range(0, DEVICES, 20):
            side_by_side(lambda n: devices[n].query(f"n{n}.test", "AAAA"), range(first, first + 20))
        for device in devices:
            client = Client(lab, device)
            for rdtype in ("A", "AAAA"):
                client.send("dead.test", rdtype)

        def look_up(number):
            time.sleep(1 + SPREAD_S * number / HEALTHY)
            return timed_lookup(devices[number], f"n{DEVICES + number}.test", 11)

        times = side_by_side(look_up, range(HEALTHY))
    return [label, times.count(math.inf), *(duration(percentile(times, p)) for p in (50, 100))]


def main():
    header = ["Server", f"Failed of {HEALTHY}", "Median", "Slowest"]
    return table(header, [measure(label) for label in (OURS, *stubs.PEERS)])


if __name__ == "__main__":
    experiment(main)
