"""What each security mode costs, and what a proxy without keys gains on a lossy path."""

import itertools
import math
import random
import time

import dns.exception
import dns.message
import dns.query

from harness import duration, experiment, percentile, side_by_side, table
from rig import Lab, addresses, free_port, keygen

TITLES = {
    "unprotected": "Unprotected",
    "oscore": "OSCORE",
    "edhoc": "EDHOC",
    "group": "Cacheable OSCORE",
    "psk": "DTLS, PSK",
    "oscore+dtls": "OSCORE in DTLS, PSK",
    "certificate": "DTLS, certificate",
}
NAMES = [f"device-{i:05}.example.org" for i in range(12)]
ZONE = "\n".join(f"{name}. 3600 AAAA 2001:db8::1" for name in NAMES)
REPEATS, STUBS, HOP_DELAY_S, LOSS = 3, 10, 0.02, 0.2
PATHS = [
    ("psk", False),
    *((mode, proxy) for mode in ("oscore", "edhoc", "group") for proxy in (False, True)),
]


def lookup_time(stub, name):
    query, started = dns.message.make_query(name, "AAAA"), time.monotonic()
    try:  # our port may have been a stub's, to which a relay still delivers
        reply = dns.query.udp(query, "127.0.0.1", 12, stub.dns_port, ignore_unexpected=True)
    except dns.exception.Timeout:
        return math.inf
    return time.monotonic() - started if addresses(reply) else math.inf


def cost_of_lookup(chain, name):
    """Datagrams, bytes and round trips."""
    chain.relay.captured.clear()
    assert lookup_time(chain.stub, name) < math.inf
    seen = list(chain.relay.captured)
    flights = sum(up for up, _ in itertools.groupby(datagram.up for datagram in seen))
    return len(seen), sum(len(datagram.data) for datagram in seen), flights


def costs(mode):
    with Lab() as lab:
        chain = lab.chain(mode, lab.dns_server(ZONE))
        chain.relay.delay = 0.05
        cold, warm = cost_of_lookup(chain, NAMES[0]), cost_of_lookup(chain, NAMES[1])
        chain.stub.kill()
        chain.stub.start()
        return cold, cost_of_lookup(chain, NAMES[2]), warm


def cost_row(mode):
    """The least of a few runs, since a busy machine can cause a needless retry."""
    cold, restarted, warm = map(min, zip(*(costs(mode) for _ in range(REPEATS)), strict=True))
    return [TITLES[mode], *cold, *restarted[:2], *warm[:2]]


def lossy_path(lab, mode, has_proxy):
    """The stubs, and the hop that ends at the gateway."""

    def hop(port, seed):
        relay = lab.relay(port, seed=seed)
        relay.loss, relay.delay = LOSS, HOP_DELAY_S
        return relay

    folder, port = lab.dir / "keys", free_port()
    count = 1 if mode == "group" else STUBS
    keys = [keygen(mode, folder, f"device{i}") for i in range(count)] * (STUBS // count)
    uri = f"{'coaps' if mode == 'psk' else 'coap'}://127.0.0.1"
    dns_uri = lab.dns_server(ZONE).uri
    lab.docd(f"[Listen]\nURI={uri}:{port}/\n{mode}={folder}\n[Upstream]\nURI={dns_uri}")
    last = hop(port, 3)
    middle = hop(last.port, 2)
    if has_proxy:
        first = hop(lab.proxy(middle.port).port, 1)
        way = f"URI={uri}:{middle.port}/\nProxy={uri}:{first.port}"
    else:
        way = f"URI={uri}:{hop(middle.port, 1).port}/"
    return [lab.docd(f"[Upstream]\n{way}\n{mode}={key.device}", name="stub") for key in keys], last


def path_row(mode, has_proxy):
    def ask_all(numbered):
        names = random.Random(numbered[0]).sample(NAMES, len(NAMES))
        return [lookup_time(numbered[1], name) for name in names]

    with Lab() as lab:
        stubs, last = lossy_path(lab, mode, has_proxy)
        times = list(itertools.chain(*side_by_side(ask_all, enumerate(stubs))))
        datagrams = len(last.captured)
    return [
        TITLES[mode],
        "yes" if has_proxy else "no",
        f"{sum(t < math.inf for t in times) / len(times):.1%}",
        *(duration(percentile(times, percent)) for percent in (50, 90)),
        f"{datagrams / len(times):.2f}",
    ]


def main():
    cost_header = ["Mode", "Cold: datagrams", "bytes", "round trips"]
    cost_header += ["Device restarted: datagrams", "bytes", "Warm: datagrams", "bytes"]
    path_header = ["Mode", "Proxy", "Answered", "Median", "90th percentile"]
    path_header += ["Last hop: datagrams a lookup"]
    cost_rows = side_by_side(cost_row, TITLES)
    path_rows = side_by_side(lambda path: path_row(*path), PATHS)
    return f"{table(cost_header, cost_rows)}\n{table(path_header, path_rows)}"


if __name__ == "__main__":
    experiment(main)
