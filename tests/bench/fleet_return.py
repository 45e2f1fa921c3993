"""A whole fleet returns after its gateway has restarted."""

import math

from harness import cost, duration, experiment, percentile, table
from harness.crowd import Crowd
from rig import Lab

# The kind of key; the devices; within how many seconds they start; round trip; time for a lookup.
CASES = {
    "OSCORE": ("oscore", 10_000, 10, 0.1, 10),
    "EDHOC": ("edhoc", 10_000, 10, 0.1, 10),
    "DTLS with PSKs": ("psk", 5_000, 0, 1, 30),
}


def row(label, kind, count, within, round_trip, timeout):
    with Lab() as lab:
        crowd = Crowd(lab, cost.Origin(lab), kind, count)
        if kind == "oscore":  # so that there is state to replace
            crowd.look_up(within=2, round_trip=0, timeout=timeout)
            crowd.gateway.restart()
        pid = crowd.gateway.pid
        cpu, memory = cost.cpu_seconds(pid), cost.private_bytes(pid)
        times = crowd.look_up(within=within, round_trip=round_trip, timeout=timeout)
        cpu, memory = cost.cpu_seconds(pid) - cpu, cost.private_bytes(pid) - memory
    return [
        label,
        f"{count:,} {f'within {within} s' if within else 'at once'}",
        duration(round_trip),
        str(times.count(math.inf)),
        duration(percentile(times, 50)),
        duration(max(times)),
        f"{cpu:.1f} s",
        f"{memory / 2**20:.0f} MiB",
    ]


def main():
    head = ["Keys", "Devices", "Round trip", "Failed", "Median", "Slowest", "CPU", "More memory"]
    return table(head, [row(label, *case) for label, case in CASES.items()])


if __name__ == "__main__":
    experiment(main)
