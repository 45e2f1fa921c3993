"""QUIC streams and datagrams as Saif and Matrawy compared them, and beside DTLS and CoAP."""

import functools
import math
import statistics
import struct
import time
from dataclasses import astuple, dataclass
from pathlib import Path

from harness import duration, experiment, percentile, side_by_side, table

# isort: split
from encrypted_dns import serve
from peers import doq
from rig import Authority, Lab, addresses, run

NAMES = [f"host{number:03}.example.org" for number in range(101)]
ZONE = "\n".join(f"{name}. 3600 A 192.0.2.{number}" for number, name in enumerate(NAMES))
REPEATS, SEEDS = 3, (1, 2, 3)
PAUSE_S, DELAY_S, LOSS = 0.05, 0.05, 0.1

# A transport of encrypted_dns.serve() with more lines for the stub, or a mode of Lab.gateway().
TRANSPORTS = {
    "QUIC streams": ("quic-streams", ""),
    "QUIC streams, no padding": ("quic-streams", "Padding=no"),
    "QUIC datagrams, no padding": ("quic-datagrams", "Padding=no"),
    "DTLS, certificate": ("dtls-certificate", ""),
    "DTLS, PSK": ("dtls-psk", ""),
    "CoAPS, PSK": ("psk", None),
    "OSCORE": ("oscore", None),
}


@dataclass
class Cost:
    bytes: float
    packets: float
    client_cpu_s: float
    server_cpu_s: float
    allocations: float
    allocated: float

    def __sub__(self, other):
        return Cost(*(a - b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def per(self, count):
        return Cost(*(value / count for value in astuple(self)))


def median_of(costs):
    return Cost(*map(statistics.median, zip(*map(astuple, costs), strict=True)))


def cpu_s(docd):
    return int(Path(f"/proc/{docd.pid}/schedstat").read_text().split()[0]) / 1e9


def traffic(relay):
    return sum(len(datagram.data) for datagram in relay.captured), len(relay.captured)


class Bench:
    """What all runs share."""

    def __init__(self, lab):
        self.dns = lab.dns_server(ZONE)
        self.counter = lab.dir / "counter.so"
        source = Path(__file__).with_name("allocation_counter.c")
        run("cc", "-O2", "-shared", "-fPIC", "-o", self.counter, source, check=True)
        self.authority = Authority(lab.dir / "aioquic")
        self.aioquic = doq.Server(lab, self.dns, self.authority.issue(doq.NAME), datagrams=True)


def start_server(lab, dns, kind, lines):
    """A docd with every answer in its cache, and what makes a stub's section for it."""
    if lines is None:
        server = lab.gateway(kind, dns)
        section = server.upstream
    else:
        server = serve(lab, kind, dns=dns)
        section = functools.partial(server.upstream, lines)
    for name in NAMES:
        server.docd.query(name)
    return server, section


class DocdPair:
    """A stub, a relay and a server, all with fresh keys."""

    def __init__(self, lab, bench, label, *, seed=1):
        server, section = start_server(lab, bench.dns, *TRANSPORTS[label])
        self.server, self.relay = server.docd, lab.relay(server.port, seed=seed)
        self._counts = lab.dir / f"counts-{self.relay.port}"
        self._counts.write_bytes(bytes(16))
        env = {"LD_PRELOAD": bench.counter, "ALLOCATION_COUNTS": self._counts}
        self.stub = lab.docd(section(port=self.relay.port), env=env)

    def ask(self, name):
        return self.stub.query(name)

    def cost(self):
        time.sleep(2 * PAUSE_S)  # for the last acknowledgement
        allocations = struct.unpack("QQ", self._counts.read_bytes())
        cpu = cpu_s(self.stub), cpu_s(self.server)
        return Cost(*traffic(self.relay), *cpu, *allocations)


class AioquicPair:
    """aioquic at both ends, with the same messages on streams."""

    def __init__(self, lab, bench):
        self.server, self.relay = bench.aioquic, lab.relay(bench.aioquic.port)
        self._client = doq.Client(lab, self.relay.port, bench.authority)

    def ask(self, name):
        return self._client.ask(doq.query(name))

    def cost(self):
        if self.relay.captured:
            time.sleep(PAUSE_S)
            self._client.send()
        time.sleep(PAUSE_S)
        cpu = time.thread_time(), self.server.worker.call(time.thread_time)
        return Cost(*traffic(self.relay), *cpu, math.nan, math.nan)


def timed_lookup(pair, name):
    started = time.monotonic()
    found = addresses(pair.ask(name))
    return time.monotonic() - started if found else math.inf


def cost_of(pair, names, pause_s=0):
    before = pair.cost()
    for name in names:
        assert timed_lookup(pair, name) < math.inf
        time.sleep(pause_s)
    return pair.cost() - before


def in_a_row(make_pair):
    def once():
        with Lab() as lab:
            return cost_of(make_pair(lab), NAMES[:100])

    return median_of([once() for _ in range(REPEATS)])


def number(value, digits=0):
    return "-" if math.isnan(value) else f"{value:,.{digits}f}"


def paper_row(label, cost):
    sizes = map(number, (cost.bytes, cost.packets))
    cpu = (f"{seconds * 1000:.1f} ms" for seconds in (cost.client_cpu_s, cost.server_cpu_s))
    return [label, *sizes, *cpu, number(cost.allocations), number(cost.allocated / 1000)]


def paper(bench):
    pairs = {
        f"docd {way}": functools.partial(DocdPair, bench=bench, label=f"QUIC {way}, no padding")
        for way in ("datagrams", "streams")
    }
    pairs["aioquic streams"] = functools.partial(AioquicPair, bench=bench)
    header = ["100 lookups", "Bytes", "Packets", "Client CPU", "Server CPU", "Allocations", "kB"]
    return table(header, [paper_row(label, in_a_row(make)) for label, make in pairs.items()])


def spaced_row(bench, label):
    with Lab() as lab:
        pair = DocdPair(lab, bench, label)
        first = cost_of(pair, NAMES[:1])
        later = cost_of(pair, NAMES[1:51], PAUSE_S).per(50)
    sizes = (f"{number(cost.bytes)} ({number(cost.packets)})" for cost in (first, later))
    return [label, *sizes, f"{later.client_cpu_s * 1e6:.0f} µs"]


def over_a_bad_link(bench, label):
    """The 95th percentile of the lookups' times, and the bytes for each, on an open session."""

    def once(pair):
        pair.relay.delay = DELAY_S
        before = cost_of(pair, NAMES[:1]).bytes
        pair.relay.loss = LOSS
        times = [timed_lookup(pair, name) for name in NAMES[1:]]
        return times, (pair.cost().bytes - before) / len(times)

    with Lab() as lab:
        runs = side_by_side(once, [DocdPair(lab, bench, label, seed=seed) for seed in SEEDS])
    times = [seconds for run_times, _ in runs for seconds in run_times]
    mean_bytes = statistics.mean(size for _, size in runs)
    return [duration(percentile(times, 95)), number(mean_bytes)]


def all_transports(bench):
    header = ["Transport", "First lookup", "Later", "Stub CPU", "Lossy: 95th percentile", "Bytes"]
    clean = [spaced_row(bench, label) for label in TRANSPORTS]
    lossy = side_by_side(functools.partial(over_a_bad_link, bench), TRANSPORTS)
    return table(header, [a + b for a, b in zip(clean, lossy, strict=True)])


def main():
    with Lab() as lab:
        bench = Bench(lab)
        return f"{all_transports(bench)}\n{paper(bench)}"


if __name__ == "__main__":
    experiment(main)
