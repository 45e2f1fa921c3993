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
PAUSE_S, DELAY_S, LOSSES = 0.05, 0.05, (0, 0.1)

# A transport of encrypted_dns.serve() with more lines for the stub, or a mode of Lab.gateway().
TRANSPORTS = {
    "QUIC streams": ("quic-streams", ""),
    "QUIC datagrams": ("quic-datagrams", ""),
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
    time_s: float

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
        self._counts, self.time_s = lab.dir / f"counts-{self.relay.port}", 0
        self._counts.write_bytes(bytes(16))
        env = {"LD_PRELOAD": bench.counter, "ALLOCATION_COUNTS": self._counts}
        self.stub = lab.docd(section(port=self.relay.port), env=env)

    def ask(self, name):
        return self.stub.query(name)

    def cost(self):
        time.sleep(2 * PAUSE_S)  # for the last acknowledgement
        allocations = struct.unpack("QQ", self._counts.read_bytes())
        cpu = cpu_s(self.stub), cpu_s(self.server)
        return Cost(*traffic(self.relay), *cpu, *allocations, self.time_s)


class AioquicPair:
    """aioquic at both ends, with the same messages on streams."""

    def __init__(self, lab, bench, *, padded):
        self.server, self.relay, self.time_s = bench.aioquic, lab.relay(bench.aioquic.port), 0
        self._client = doq.Client(lab, self.relay.port, bench.authority)
        self._options = {"use_edns": 0, "pad": 128} if padded else {}

    def ask(self, name):
        return self._client.ask(doq.query(name, **self._options))

    def cost(self):
        if self.time_s:
            time.sleep(PAUSE_S)
            self._client.send()
        time.sleep(PAUSE_S)
        cpu = time.thread_time(), self.server.worker.call(time.thread_time)
        return Cost(*traffic(self.relay), *cpu, math.nan, math.nan, self.time_s)


def timed_lookup(pair, name):
    started = time.monotonic()
    found = addresses(pair.ask(name))
    pair.time_s += (elapsed := time.monotonic() - started)
    return elapsed if found else math.inf


def cost_of(pair, names, pause_s=0):
    before = pair.cost()
    for name in names:
        assert timed_lookup(pair, name) < math.inf
        time.sleep(pause_s)
    return pair.cost() - before


def in_a_row(make_pair, count):
    def once():
        with Lab() as lab:
            return cost_of(make_pair(lab), NAMES[:count])

    return median_of([once() for _ in range(REPEATS)])


def number(value, digits=0):
    return "-" if math.isnan(value) else f"{value:,.{digits}f}"


def paper_row(label, count, cost):
    sizes = map(number, (cost.bytes, cost.packets))
    cpu = (f"{seconds * 1000:.1f} ms" for seconds in (cost.client_cpu_s, cost.server_cpu_s))
    heap = number(cost.allocations), number(cost.allocated / 1000)
    return [label, count, *sizes, *cpu, *heap, duration(cost.time_s)]


def paper(bench):
    rows, gaps = [], []
    for padded, suffix in ((False, ", no padding"), (True, "")):
        pairs = {
            f"docd {way}": functools.partial(DocdPair, bench=bench, label=f"QUIC {way}{suffix}")
            for way in ("datagrams", "streams")
        }
        pairs["aioquic streams"] = functools.partial(AioquicPair, bench=bench, padded=padded)
        for count in (100,) if padded else (50, 100):
            costs = {label: in_a_row(make, count) for label, make in pairs.items()}
            tail = ", padded" if padded else ""
            rows += [paper_row(label + tail, count, cost) for label, cost in costs.items()]
            datagrams, streams, aioquic = costs.values()
            own, other = (streams - datagrams).per(count), (aioquic - streams).per(count)
            figures = own.bytes, own.allocations, own.allocated, other.bytes
            gaps.append([f"{count} lookups{tail}", *(number(value, 1) for value in figures)])
    header = ["Client and server", "Lookups", "Bytes", "Packets", "Client CPU", "Server CPU"]
    saved = ["Bytes that datagrams save", "Allocations", "Allocated bytes"]
    return [
        "Lookups in a row on one connection, with its handshake:\n",
        table([*header, "Allocations", "Allocated kB", "Time"], rows),
        "The gaps, for each lookup:\n",
        table(["", *saved, "Bytes that docd's streams save on aioquic's"], gaps),
    ]


def spaced_row(bench, label):
    with Lab() as lab:
        pair = DocdPair(lab, bench, label)
        first = cost_of(pair, NAMES[:1])
        later = cost_of(pair, NAMES[1:51], PAUSE_S).per(50)
    cpu = (f"{seconds * 1e6:.0f} µs" for seconds in (later.client_cpu_s, later.server_cpu_s))
    sizes = number(first.bytes), first.packets, number(later.bytes), number(later.packets, 1)
    return [label, *sizes, *cpu, number(later.allocations, 1)]


def over_a_bad_link(bench, label, loss):
    """Each lookup's time, and the bytes for each, on a session that is open."""

    def once(pair):
        pair.relay.delay = DELAY_S
        before = cost_of(pair, NAMES[:1]).bytes
        pair.relay.loss = loss
        times = [timed_lookup(pair, name) for name in NAMES[1:]]
        return times, (pair.cost().bytes - before) / len(times)

    with Lab() as lab:
        seeds = SEEDS if loss else SEEDS[:1]
        runs = side_by_side(once, [DocdPair(lab, bench, label, seed=seed) for seed in seeds])
    times = [seconds for run_times, _ in runs for seconds in run_times]
    mean_bytes = statistics.mean(size for _, size in runs)
    return [duration(percentile(times, 50)), duration(percentile(times, 95)), number(mean_bytes)]


def all_transports(bench):
    header = ["Transport", "First lookup: bytes", "Packets", "Later: bytes", "Packets"]
    header += ["Stub CPU", "Server CPU", "Stub allocations"]
    spaced = table(header, [spaced_row(bench, label) for label in TRANSPORTS])
    header, rows = ["Transport"], [[label] for label in TRANSPORTS]
    for loss in LOSSES:
        header += [f"{loss:.0%} loss: median", "95th percentile", "Bytes"]
        measure = functools.partial(over_a_bad_link, bench, loss=loss)
        for row, cells in zip(rows, side_by_side(measure, TRANSPORTS), strict=True):
            row += cells
    return [
        f"Each transport, for one lookup, with {duration(PAUSE_S)} between lookups:\n",
        spaced,
        f"Lookups in a row on an open session, with a round trip of {duration(2 * DELAY_S)}:\n",
        table(header, rows),
    ]


def main():
    with Lab() as lab:
        bench = Bench(lab)
        return "\n".join([*paper(bench), *all_transports(bench)])


if __name__ == "__main__":
    experiment(main)
