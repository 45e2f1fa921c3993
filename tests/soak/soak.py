"""Many lookups over a lossy link to a gateway that keeps restarting. Run by scripts/soak."""

import argparse
import os
import struct
import subprocess
import sys
import time
from collections import Counter
from itertools import product
from pathlib import Path
from statistics import median
from types import SimpleNamespace

from encrypted_dns import TRANSPORTS, serve
from harness import peers
from peers import Peer, is_bound
from rig import Authority, Lab, free_port, namespaces, plugin_env, run
from rig.programs import environment

BY_DNSDIST = ("tls", "https")
MODES = ("oscore", "edhoc", "psk", "dtls-psk", "quic-datagrams", "quic-streams", "dns", *BY_DNSDIST)
WAYS = ("UDP", "TCP", "varlink", "NSS")
OUTCOMES = ("right", "failed", "unanswered", "wrong")
CELLS = list(product(MODES, WAYS, OUTCOMES))
TALLY = struct.Struct(f"{1 + len(CELLS)}I")  # as in clients.c
LOSS_PERCENT = 10
RESTART_EVERY_S = 5
OUTAGE_S, RESTARTS_PER_OUTAGE = 3, 3
READINGS = 50
FAILED_SHARE_MAX = 0.01
GROWTH_MAX = 1.1


def spawn(lab, source, *arguments, env=None):
    program = lab.dir / source
    if not program.exists():
        path = Path(__file__).with_name(f"{source}.c")
        run("cc", "-O2", "-D_GNU_SOURCE", "-pthread", "-o", program, path, "-lresolv", check=True)
    command = [program, *map(str, arguments)]
    process = lab.enter_context(subprocess.Popen(command, env=environment(env)))
    lab.callback(process.kill)
    return process


def lose_packets(ports, percent, table):
    rules = [
        f"{protocol} {end} {port} numgen random mod 100 <= {percent - 1} counter drop"
        for protocol, end, port in product(("udp", "tcp"), ("sport", "dport"), ports)
    ]
    chain = "\n".join(["chain loss {", "type filter hook input priority 0", *rules, "}"])
    run("nft", "-f", "-", input=f"table inet {table} {{\n{chain}\n}}\n", check=True)


def cause_outage(ports):
    lose_packets(ports, 100, "outage")
    time.sleep(OUTAGE_S)
    run("nft", "delete table inet outage", check=True)


def read_tally(file):
    """Counts by (mode, way, outcome)."""
    return Counter(dict(zip(CELLS, TALLY.unpack(file.read_bytes())[1:], strict=True)))


def total(counts, *labels):
    return sum(count for cell, count in counts.items() if set(labels) <= set(cell))


def usage(docd):
    """Resident memory in KiB, and descriptors."""
    pages = int(Path(f"/proc/{docd.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE") // 1024, len(os.listdir(f"/proc/{docd.pid}/fd"))


def watch(daemons, samples):
    """Waits for the next restart. The fewest descriptors count, as open questions hold some."""
    readings = {name: [] for name in daemons}
    for _ in range(READINGS):
        time.sleep(RESTART_EVERY_S / READINGS)
        for name, docd in daemons.items():
            readings[name].append(usage(docd))
    for name in daemons:
        kib, fds = zip(*readings[name], strict=True)
        samples[name].append((kib[-1], min(fds[READINGS // 2 :])))


def is_flat(name, samples):
    """Compares the second quarter of the run, when the caches are full, with the last."""
    quarter = len(samples) // 4
    parts = samples[quarter : 2 * quarter], samples[-quarter:]
    (early_kib, early_fds), (late_kib, late_fds) = (
        [median(column) for column in zip(*part, strict=True)] for part in parts
    )
    print(f"{name}: {early_kib:.0f} to {late_kib:.0f} KiB, {early_fds} to {late_fds} descriptors")
    return late_kib <= GROWTH_MAX * early_kib and late_fds <= GROWTH_MAX * early_fds + 4


def start_dnsdist(lab, scheme, dns):
    backend = lab.docd(f"[Upstream]\nURI={dns.uri}")  # dnsdist may ask over TCP, which `dns` lacks
    port, authority = free_port(), Authority(lab.dir / scheme)
    issued, config = authority.issue("dns.test"), lab.dir / f"{scheme}.conf"
    listen = f'"127.0.0.1:{port}", "{issued.certificate}", "{issued.private_key}"'
    tls, https = f"addTLSLocal({listen}, {{maxInFlight=1000}})", f"addDOHLocal({listen})"
    listener = tls if scheme == "tls" else https
    config.write_text(f"""
        setSecurityPollSuffix("")
        setLocal("127.0.0.1:{free_port()}")
        {listener}
        newServer({{address="127.0.0.1:{backend.dns_port}", maxInFlight=1000}}):setUp()
    """)
    command = [peers.FOLDER / "usr/bin/dnsdist", "--supervised", "--disable-syslog", "-C", config]
    peer = Peer(lab, command, lambda: is_bound(port, "tcp"), peers.environment())
    uri = f"{scheme}://dns.test:{port}{'/dns-query' * (scheme == 'https')}"
    return peer, port, f"[Upstream]\nURI={uri}\nAddress=127.0.0.1\nCA={authority.path}"


def start_gateway(lab, mode, dns):
    """The process, its port, and a stub's section for it."""
    if mode in BY_DNSDIST:
        return start_dnsdist(lab, mode, dns)
    if mode == "dns":
        docd = lab.docd(f"[Upstream]\nURI={dns.uri}")
        return docd, docd.dns_port, f"[Upstream]\nURI=dns://127.0.0.1:{docd.dns_port}"
    link = serve(lab, mode, dns=dns) if mode in TRANSPORTS else lab.gateway(mode, dns)
    return link.docd, link.port, link.upstream()


def soak(lab, modes, count, seconds):
    """Returns the names of the checks that failed."""
    port, tally = free_port(), lab.dir / "tally"
    tally.write_bytes(bytes(TALLY.size))
    spawn(lab, "server", port)
    dns = SimpleNamespace(uri=f"dns://127.0.0.1:{port}", port=port)
    gateways, ports, daemons, clients = [], [], {}, []
    for mode in modes:
        gateway, gateway_port, upstream = start_gateway(lab, mode, dns)
        ports.append(gateway_port)
        stub = daemons[f"{mode} stub"] = lab.docd(upstream, name="stub")
        gateways.append(gateway)
        if mode not in BY_DNSDIST:
            daemons[f"{mode} gateway"] = gateway
        env, row = plugin_env(stub.runtime_dir), MODES.index(mode)
        clients.append(spawn(lab, "clients", stub.dns_port, tally, count, row, env=env))

    lose_packets(ports, LOSS_PERCENT, "loss")
    samples = {name: [] for name in daemons}
    start, restarts = time.monotonic(), 0
    while time.monotonic() < start + seconds:
        watch(daemons, samples)
        if all(client.poll() is not None for client in clients):
            break
        for gateway in gateways:
            (gateway.kill if restarts % 2 or isinstance(gateway, Peer) else gateway.stop)()
            gateway.start()
        restarts += 1
        if restarts % RESTARTS_PER_OUTAGE == 0:
            time.sleep(1)
            cause_outage(ports)
        if restarts % 6 == 0:
            print(f"{read_tally(tally).total():,} lookups", flush=True)

    counts = read_tally(tally)
    print(f"{time.monotonic() - start:.0f} s, {restarts} restarts of each gateway")
    print(f"{'':15}", *(f"{outcome:>10}" for outcome in OUTCOMES))
    for label in (*modes, *WAYS):
        print(f"{label:15}", *(f"{total(counts, label, outcome):10}" for outcome in OUTCOMES))
    checks = {
        "finished in time": counts.total() == count,
        "no wrong answer": not total(counts, "wrong"),
        "every lookup ended": not total(counts, "unanswered"),
    }
    for mode in modes:
        most = FAILED_SHARE_MAX * total(counts, mode)
        checks[f"few failures over {mode}"] = total(counts, mode, "failed") <= most
    if restarts >= 8:
        checks |= {f"{name} is flat": is_flat(name, samples[name]) for name in daemons}
    else:
        print("too short to judge memory and descriptors")
    return [check for check, passed in checks.items() if not passed]


def main():
    parser = argparse.ArgumentParser(prog="scripts/soak lookups", description=__doc__)
    parser.add_argument("--count", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=int, default=1800, help="when to give up")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    arguments = parser.parse_args()
    if not namespaces.inside():
        peers.unpack()
        namespaces.enter()
    with Lab() as lab:
        failed = soak(lab, arguments.modes, arguments.count, arguments.seconds)
    sys.exit(f"soak: failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
