"""Times the first lookup after an outage, on the real clock. Run by scripts/soak."""

import contextlib
import io
import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import dns.rcode

from encrypted_dns import TRANSPORTS, serve
from plain_dns import Client
from rig import Lab

MODES = ("oscore", "edhoc", "psk", "dtls-psk", "quic-datagrams", "dns")
FAULTS = ("closed port", "silence")
OUTAGES_S = (31, 37, 43, 49)  # so that they end at different points of the back-off
ASKS_EVERY_S = 5  # as the C library repeats a question
ONE_WAY_S = 0.05


def first_lookups_ms(mode, fault):
    with Lab() as lab:
        records = lab.dns_server()
        link = serve(lab, mode, dns=records) if mode in TRANSPORTS else None
        if mode == "dns":
            relay = lab.relay(records.port)
            stub = lab.docd(f"[Upstream]\nURI=dns://127.0.0.1:{relay.port}")
        else:
            link = link or lab.gateway(mode, records)
            relay = lab.relay(link.port)
            stub = lab.docd(link.upstream(port=relay.port))
        relay.delay, client, times_ms = ONE_WAY_S, Client(lab, stub), []
        for outage_s in OUTAGES_S:
            for number in range(10):
                stub.query(f"before{number}.n{outage_s}.test")
            with relay.closed() if fault == "closed port" else relay.silent():
                for _ in range(outage_s // ASKS_EVERY_S):
                    client.send(f"n{outage_s}.test")
                    time.sleep(ASKS_EVERY_S)
                time.sleep(outage_s % ASKS_EVERY_S)
            start = time.monotonic()
            assert stub.query(f"n{outage_s}.test").rcode() == dns.rcode.NXDOMAIN
            times_ms.append(1000 * (time.monotonic() - start))
        return times_ms


def main():
    cases = list(itertools.product(MODES, FAULTS))
    with ThreadPoolExecutor(len(cases)) as pool, contextlib.redirect_stdout(io.StringIO()):
        results = list(pool.map(lambda case: first_lookups_ms(*case), cases))
    for (mode, fault), times_ms in zip(cases, results, strict=True):
        print(f"{mode:15}{fault:12}", *(f"{ms:6.0f}" for ms in times_ms), "ms")


if __name__ == "__main__":
    main()
