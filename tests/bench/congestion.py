"""Devices that ask for up to one and a half times what their shared link can carry."""

import math
import time

from harness import duration, experiment, paper, percentile, side_by_side, table
from harness.links import Radio
from harness.load import paced_lookups
from rig import Lab

DEVICES, SECONDS, RATE, DELAY_S, TIMEOUT_S = 8, 15, 8000, 0.025, 10
LOADS, QUEUES_S = (0.9, 1.5), (0.05, 1)


def measure(case):
    load, queue = case
    with Lab() as lab:
        dns = lab.dns_server()
        gateway = lab.gateway("unprotected", dns)
        radio = Radio(lab, gateway.port, delay=DELAY_S, rate=RATE, queue=queue)
        config = f"{gateway.upstream(radio.port)}[Resolver]\nTimeout={TIMEOUT_S}s"
        stubs = [lab.docd(config) for _ in range(DEVICES)]
        dns.add("\n".join(f"{paper.name(i)}. 300 AAAA 2001:db8::1" for i in range(100)))
        for stub in stubs:
            stub.query(paper.name(0), "AAAA")
        capacity = RATE / (sum(radio.frames) / len(radio.down))  # lookups a second
        interval = DEVICES / (load * capacity)
        names = [paper.name(i + 1) for i in range(round(SECONDS / interval))]
        radio.captured.clear()

        def device(number):
            time.sleep(interval * number / DEVICES)
            return paced_lookups(stubs[number], names, interval=interval, timeout=TIMEOUT_S + 1)

        times = [t for some in side_by_side(device, range(DEVICES)) for t in some]
    answered = sum(t != math.inf for t in times) / len(times)
    figures = [duration(percentile(times, 50)), f"{len(radio.up) / len(times):.1f}"]
    return [f"{load:.0%}", duration(queue), f"{answered:.0%}", *figures]


def main():
    rows = []
    for load in LOADS:
        rows += side_by_side(measure, [(load, queue) for queue in QUEUES_S])
    return table(["Load", "Queue", "Answered", "Median", "Tries a lookup"], rows)


if __name__ == "__main__":
    experiment(main)
