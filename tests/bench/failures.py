"""What a slow name, a dead name, a missing route and a forgetful NAT cost one lookup."""

import math
import time

from harness import duration, experiment, side_by_side, stubs, table
from rig import Lab, namespaces

ROUND_TRIP_S, SLOW_S, QUIET_S = 0.1, 1, 5
NAT_ROUND_TRIP_S, NAT_LOOKUPS = 1, 6
FAR = "192.0.2.53"
ZONE = "\n".join(f"n{n}.test. 60 A 192.0.2.1\nn{n}.test. 60 AAAA 2001:db8::1" for n in range(10))


def datagrams(path, name, *, found):
    """Of one getaddrinfo, until the link has been quiet for QUIET_S."""
    path.settle(0.2)
    path.relay.captured.clear()
    assert len(stubs.getaddrinfo(path, name)[1]) == found
    deadline = time.monotonic() + 60
    while time.monotonic() < min(deadline, path.relay.captured[-1].time + QUIET_S):
        time.sleep(0.1)
    return len(path.relay.captured)


def names(path):
    path.relay.delay = ROUND_TRIP_S / 2
    for number in range(10):
        stubs.getaddrinfo(path, f"warm{number}.test")
    path.dns.delay = SLOW_S
    slow = datagrams(path, "n0.test", found=2)
    path.dns.delay = 0
    path.warm_up(20)
    path.ignore("dead.test")
    return slow, datagrams(path, "dead.test", found=0)


def forgetful_nat(path):
    """The slowest lookup."""
    path.relay.delay = NAT_ROUND_TRIP_S / 2
    for number in range(4):
        stubs.getaddrinfo(path, f"warm{number}.test")
    times = []
    for number in range(NAT_LOOKUPS):
        path.settle()
        path.relay.change_source_port()
        seconds, found = stubs.getaddrinfo(path, f"n{number}.test")
        times.append(seconds if len(found) == 2 else math.inf)
    return duration(max(times))


def no_route(lab):
    namespaces.ip(f"address add {FAR}/32 dev lo")
    paths = [stubs.path_of(lab, label, ZONE, host=FAR) for label in stubs.LABELS]
    for path in paths:
        path.warm_up()
    namespaces.ip(f"address del {FAR}/32 dev lo")
    return [duration(stubs.getaddrinfo(path, "n0.test")[0]) for path in paths]


def main():
    with Lab() as lab:
        unrouted = no_route(lab)
        counted, repaired = (
            side_by_side(measure, [stubs.path_of(lab, label, ZONE) for label in stubs.LABELS])
            for measure in (names, forgetful_nat)
        )
    columns = zip(stubs.LABELS, counted, unrouted, repaired, strict=True)
    header = ["Stub", "Slow name: datagrams", "Dead name: datagrams", "No route", "After the NAT"]
    return table(header, [[label, *counts, *times] for label, counts, *times in columns])


if __name__ == "__main__":
    experiment(main)
