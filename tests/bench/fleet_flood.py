"""One device floods a gateway with new names, while the others go on looking names up."""

import itertools
import math
import multiprocessing
import socket
import time
from types import SimpleNamespace

from harness import cost, duration, experiment, percentile, table
from harness.fleet import CONTENT, Fleet
from rig import Lab

OTHERS, LOOKUPS, FLOOD_PER_S, FLOOD_S = 20, 100, 5000, 12
LINK_DELAY, DNS_DELAY, DNS_RATE = 0.01, 0.005, 125_000  # seconds one way; bytes a second
LIMIT = "RateLimit=100/1min"
_numbers = itertools.count(10_000)


def request(device):
    number = next(_numbers)
    return device.request(number.to_bytes(4), cost.query(number, identifier=0))


def flood(port, datagrams):
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        started = time.monotonic()
        for number, datagram in enumerate(datagrams):
            if number % 10 == 0:
                time.sleep(max(0, started + number / FLOOD_PER_S - time.monotonic()))
            sock.sendto(datagram, ("127.0.0.1", port))


def timed_lookup(device, port):
    datagram, read = request(device)
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.settimeout(1)
        started = time.monotonic()
        sock.sendto(datagram, ("127.0.0.1", port))
        try:
            plaintext = read(sock.recv(2048))
        except TimeoutError:
            return math.inf
    is_answer = plaintext[0] == CONTENT and plaintext.endswith(bytes([192, 0, 2, 1]))
    return time.monotonic() - started if is_answer else math.inf


def measure(settings, floods):
    """The others' lookups, and how many questions went to the DNS meanwhile."""
    with Lab() as lab:
        host, port = cost.Origin(lab).plain
        uplink = lab.relay(port, server_host=host)
        dns = SimpleNamespace(uri=f"dns://127.0.0.1:{uplink.port}")
        fleet = Fleet(lab, dns, 1 + OTHERS, settings)
        (flooder, *others), link = fleet.devices, lab.relay(fleet.port)
        link.delay, uplink.delay, uplink.rate = LINK_DELAY, DNS_DELAY, DNS_RATE
        datagrams = [request(flooder)[0] for _ in range(floods * FLOOD_PER_S * FLOOD_S)]
        process = multiprocessing.Process(target=flood, args=(fleet.port, datagrams))
        asked, ends = len(uplink.up), time.monotonic() + FLOOD_S - 1
        process.start()
        time.sleep(1)
        times = []
        while len(times) < LOOKUPS and time.monotonic() < ends:
            times.append(timed_lookup(others[len(times) % OTHERS], link.port))
        process.terminate()
        process.join()
        return times, len(uplink.up) - asked


def main():
    results = {
        "Nobody floods": measure(LIMIT, False),
        "A flood, and no limit": measure("", True),
        f"A flood, and `{LIMIT}`": measure(LIMIT, True),
    }
    rows = [
        [
            label,
            *(duration(percentile(times, percent)) for percent in (50, 95)),
            f"{times.count(math.inf)} of {len(times)}",
            f"{asked:,}",
        ]
        for label, (times, asked) in results.items()
    ]
    calm, _, limited = (percentile(times, 50) for times, _ in results.values())
    head = ["", "Median", "95th percentile", "Failed", "Questions to the DNS"]
    ratio = f"Under the limit the median is {limited / calm:.2f} times the calm one."
    return f"{table(head, rows)}\n{ratio}"


if __name__ == "__main__":
    experiment(main)
