"""Memory, wake-ups when idle, and the time from a start to the first answer."""

import socket
import time

from harness import cost, experiment, peers, table
from rig import Lab

NAMES, IDLE_S, STARTS = 10_000, 60, 9


def first_answer(host):
    """Asks until the port is open, and waits for the answer."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as client:
        client.connect((host, 53))
        client.settimeout(10)
        for _ in range(50_000):
            try:
                client.send(cost.query(0))
                assert cost.has_answer(reply := client.recv(512)), (host, reply)
                return
            except ConnectionRefusedError:
                time.sleep(0.0002)
    raise TimeoutError(f"nothing listens on {host}")


def start_time(lab, host, command):
    started = time.perf_counter()
    process = peers.spawn(lab, *command)
    cost.set_apart(process.pid)
    first_answer(host)
    seconds = time.perf_counter() - started
    process.kill()
    process.wait()
    return seconds


def start_times(lab, origin):
    stubs = {"docd": origin.stub(), **origin.tls_stubs()}
    commands = {label: (stub.host, stub.process.args) for label, stub in stubs.items()}
    first_answer(stubs["docd"].host)  # its gateway is one that has been running
    stubs.pop("docd").stop()
    for peer in stubs.values():
        peer.process.kill()
        peer.process.wait()
    return cost.medians(lambda command: start_time(lab, *command), commands, STARTS)


def full_sizes(lab, origin):
    queries = [cost.query(i, rdtype) for rdtype in (cost.A, cost.AAAA) for i in range(NAMES)]
    room = "msg-cache-size: 32m\nrrset-cache-size: 32m"
    caches = {
        "docd": origin.stub("CacheSize=2M"),
        "unbound": origin.tls_unbound(room),
        "smartdns": peers.smartdns(lab, cost.new_host(), origin.tls, **origin.trust),
        "dnsmasq": peers.dnsmasq(
            lab, cost.new_host(), origin.plain, more=f"cache-size={len(queries)}"
        ),
    }
    for cache in caches.values():
        cost.lookup_cost(cache, queries, 20)
    sizes = {label: cost.private_bytes(cache.pid) for label, cache in caches.items()}
    listing = caches["docd"].docctl("show-cache").stdout
    assert listing.count("bench.test") >= len(queries), "docd has dropped answers"
    return sizes


def main():
    with Lab() as lab:
        origin = cost.Origin(lab)
        stubs = {"docd": origin.stub(), "docd, TLS": origin.tls_docd(), **origin.tls_stubs()}
        stubs["dnsmasq"] = peers.dnsmasq(lab, cost.new_host(), origin.plain)
        stubs["systemd-resolved"] = peers.resolved(lab, origin.plain)
        for stub in stubs.values():
            first_answer(stub.host)
        time.sleep(3)  # until the namespace has its link-local addresses, which are news to docd
        before = {label: cost.wake_ups(stub.pid) for label, stub in stubs.items()}
        end = time.monotonic() + IDLE_S
        starts, full = start_times(lab, origin), full_sizes(lab, origin)
        time.sleep(max(0, end - time.monotonic()))
        woken = {label: cost.wake_ups(stub.pid) - before[label] for label, stub in stubs.items()}
        idle = {label: cost.private_bytes(stub.pid) for label, stub in stubs.items()}
    rows = [
        [
            label,
            *(f"{size[label] / 2**20:.2f} MiB" if label in size else "" for size in (idle, full)),
            woken[label],
            f"{starts[label] * 1000:.1f} ms" if label in starts else "",
        ]
        for label in stubs
    ]
    header = ["Stub", "Memory, idle", "With 10,000 names", "Wake-ups a minute", "First answer"]
    return table(header, rows)


if __name__ == "__main__":
    experiment(main)
