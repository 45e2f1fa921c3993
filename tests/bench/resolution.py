"""The paper's resolution times: 50 lookups at 5 a second, on a radio that loses frames."""

import math
import time

from harness import duration, experiment, paper, percentile, plot, side_by_side, table
from harness.links import Radio
from harness.load import paced_lookups
from rig import Lab

LOOKUPS, INTERVAL_S, RUNS, TIMEOUT_S = 50, 0.2, 4, 45
FRAME_LOSS, DELAY_S = 0.15, 0.02
NAMES = [paper.name(i) for i in range(LOOKUPS + 1)]
ZONE = "\n".join(f"{name}. 300 AAAA 2001:db8::1" for name in NAMES)

# The rig's mode, the stub's settings, and the paper's name for the transport.
CASES = {
    "Plain DNS": (None, "", "udp"),
    "CoAP": ("unprotected", "", "coap"),
    "CoAP over DTLS": ("psk", "", "coaps"),
    "OSCORE": ("oscore", "", "oscore"),
    "OSCORE, CBOR": ("oscore", "Format=cbor", None),
    "OSCORE, standard timers": ("oscore", "Confirmable=yes", None),
}


def one_run(mode, settings, seed):
    """The time of each lookup, and the number of frames."""
    time.sleep((seed - 1) * LOOKUPS * INTERVAL_S)  # in turn, without waiting for stragglers
    with Lab() as lab:
        dns = lab.dns_server(ZONE)
        server = lab.gateway(mode, dns) if mode else dns
        radio = Radio(lab, server.port, delay=DELAY_S, seed=seed)
        plain = f"[Upstream]\nURI=dns://127.0.0.1:{radio.port}\n"
        upstream = server.upstream(radio.port) if mode else plain
        stub = lab.docd(f"{upstream}{settings}\n[Resolver]\nTimeout={TIMEOUT_S}s")
        stub.query(NAMES[0], "AAAA")  # any handshake is over before the clock starts
        radio.captured.clear()
        radio.loss = FRAME_LOSS
        times = paced_lookups(stub, NAMES[1:], interval=INTERVAL_S, timeout=TIMEOUT_S + 1)
        return times, len(radio.frames)


def measure(case):
    runs = side_by_side(lambda seed: one_run(*case[:2], seed), range(1, RUNS + 1))
    return [t for times, _ in runs for t in times], sum(frames for _, frames in runs)


def row(label, times, frames):
    published = paper.RESOLUTION_TIMES.get(CASES[label][2])
    return [
        label,
        f"{sum(t != math.inf for t in times) / len(times):.1%}",
        *(duration(percentile(times, percent)) for percent in (50, 90)),
        f"{frames / len(times):.1f}",
        *(map(duration, published) if published else ("", "")),
    ]


def main():
    results = dict(zip(CASES, side_by_side(measure, CASES.values()), strict=True))
    header = ["Transport", "Answered", "Median", "90th", "Frames a lookup"]
    rows = [row(label, *result) for label, result in results.items()]
    series = {label: times for label, (times, _) in results.items()}
    curves = plot.distribution("resolution", "Lookups that had been answered, by time", series)
    return f"{table([*header, 'Paper: median', 'Paper: 90th'], rows)}\n{curves}"


if __name__ == "__main__":
    experiment(main)
