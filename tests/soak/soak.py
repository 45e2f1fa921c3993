"""Many lookups over a lossy link to a gateway that keeps restarting. Run by scripts/soak."""

import argparse
import os
import struct
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from types import SimpleNamespace

from rig import Lab, free_port, namespaces, plugin_env, run
from rig.programs import environment

MODES = ("oscore", "psk")
WAYS = ("UDP", "TCP", "varlink", "NSS")
OUTCOMES = ("right", "failed", "unanswered", "wrong")
TALLY = struct.Struct(f"{1 + len(WAYS) * len(OUTCOMES)}I")  # as in clients.c
LOSS_PERCENT = 10
RESTART_EVERY_S = 5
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


def lose_datagrams(port):
    rules = [
        f"udp {end} {port} numgen random mod 100 < {LOSS_PERCENT} counter drop"
        for end in ("sport", "dport")
    ]
    chain = "\n".join(["chain loss {", "type filter hook input priority 0", *rules, "}"])
    run("nft", "-f", "-", input=f"table inet soak {{\n{chain}\n}}\n", check=True)


def read_tally(file):
    """{outcome: [count for each way]}"""
    counts = TALLY.unpack(file.read_bytes())[1:]
    return {outcome: counts[i :: len(OUTCOMES)] for i, outcome in enumerate(OUTCOMES)}


def usage(docd):
    """Resident memory in KiB, and descriptors."""
    pages = int(Path(f"/proc/{docd.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE") // 1024, len(os.listdir(f"/proc/{docd.pid}/fd"))


def is_flat(name, samples):
    """Compares the second quarter of the run, when the caches are full, with the last."""
    quarter = len(samples) // 4
    parts = samples[quarter : 2 * quarter], samples[-quarter:]
    (early_kib, early_fds), (late_kib, late_fds) = (
        [median(column) for column in zip(*part, strict=True)] for part in parts
    )
    print(f"{name}: {early_kib:.0f} to {late_kib:.0f} KiB, {early_fds} to {late_fds} descriptors")
    return late_kib <= GROWTH_MAX * early_kib and late_fds <= GROWTH_MAX * early_fds + 4


def soak(lab, count, seconds):
    """Returns the names of the checks that failed."""
    port, tally = free_port(), lab.dir / "tally"
    tally.write_bytes(bytes(TALLY.size))
    spawn(lab, "server", port)
    gateways, daemons, clients = [], {}, []
    for mode in MODES:
        link = lab.gateway(mode, SimpleNamespace(uri=f"dns://127.0.0.1:{port}"))
        lose_datagrams(link.port)
        stub = lab.docd(link.upstream(), name="stub")
        gateways.append(link.docd)
        daemons |= {f"{mode} stub": stub, f"{mode} gateway": link.docd}
        env = plugin_env(stub.runtime_dir)
        clients.append(spawn(lab, "clients", stub.dns_port, tally, count, env=env))

    samples = {name: [] for name in daemons}
    start, restarts = time.monotonic(), 0
    while time.monotonic() < start + seconds:
        time.sleep(RESTART_EVERY_S)
        if all(client.poll() is not None for client in clients):
            break
        for name, docd in daemons.items():
            samples[name].append(usage(docd))
        for gateway in gateways:
            (gateway.kill if restarts % 2 else gateway.stop)()
            gateway.start()
        restarts += 1
        if restarts % 6 == 0:
            print(f"{sum(map(sum, read_tally(tally).values())):,} lookups", flush=True)

    outcomes = read_tally(tally)
    print(f"{time.monotonic() - start:.0f} s, {restarts} restarts of each gateway")
    print(f"{'':12}", *(f"{way:>8}" for way in WAYS))
    for outcome, counts in outcomes.items():
        print(f"{outcome:12}", *(f"{n:8}" for n in counts))
    checks = {
        "finished in time": sum(map(sum, outcomes.values())) == count,
        "no wrong answer": not any(outcomes["wrong"]),
        "every lookup ended": not any(outcomes["unanswered"]),
        "few failures": sum(outcomes["failed"]) <= FAILED_SHARE_MAX * count,
    }
    if restarts >= 8:
        checks |= {f"{name} is flat": is_flat(name, samples[name]) for name in daemons}
    else:
        print("too short to judge memory and descriptors")
    return [check for check, passed in checks.items() if not passed]


def main():
    parser = argparse.ArgumentParser(prog="scripts/soak lookups", description=__doc__)
    parser.add_argument("--count", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=int, default=1800, help="when to give up")
    arguments = parser.parse_args()
    if not namespaces.inside():
        namespaces.enter()
    with Lab() as lab:
        failed = soak(lab, arguments.count, arguments.seconds)
    sys.exit(f"soak: failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
