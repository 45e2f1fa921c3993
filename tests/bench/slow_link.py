"""A clean link with a 12 s round trip, where every repeated request is needless."""

import math
import time

from harness import duration, experiment, paper, percentile, side_by_side, table
from harness.load import paced_lookups, timed_lookup
from rig import Lab

ROUND_TRIP_S, LOOKUPS, INTERVAL_S, TIMEOUT_S = 12, 30, 1, 120
NAMES = [paper.name(i) for i in range(LOOKUPS + 1)]
MODES = {"OSCORE": "oscore", "DTLS, pre-shared key": "psk"}


def measure(mode):
    with Lab() as lab:
        dns = lab.dns_server("\n".join(f"{name}. 300 AAAA 2001:db8::1" for name in NAMES))
        chain = lab.chain(mode, dns, resolver=f"Timeout={TIMEOUT_S}s")
        chain.relay.delay = ROUND_TRIP_S / 2
        first = timed_lookup(chain.stub, NAMES[0], TIMEOUT_S)
        time.sleep(ROUND_TRIP_S)  # the first lookup's other tries are still under way
        settling = len(chain.relay.up)
        times = paced_lookups(chain.stub, NAMES[1:], interval=INTERVAL_S, timeout=TIMEOUT_S)
        time.sleep(ROUND_TRIP_S / 2)  # for whatever else the stub may send
        later = len(chain.relay.up) - settling
    answered = sum(t != math.inf for t in times)
    return [duration(first), settling, answered, duration(percentile(times, 100)), later - LOOKUPS]


def main():
    header = ["Protection", "First lookup", "Datagrams sent for it", f"Answered of {LOOKUPS} more"]
    results = zip(MODES, side_by_side(measure, MODES.values()), strict=True)
    return table([*header, "Slowest", "Needless datagrams"], [[label, *r] for label, r in results])


if __name__ == "__main__":
    experiment(main)
