"""Processor time for a cached answer over UDP, under dnsperf."""

import re

from harness import cost, experiment, peers, table
from rig import Lab, run

NAMES, PASSES = 1000, 20


def busy_cost(server, names_file):
    command = [peers.FOLDER / "usr/bin/dnsperf", "-s", server.host, "-d", names_file, "-n", PASSES]
    cost.set_apart(server.pid)
    before = cost.cpu_seconds(server.pid)
    report = run(*command, "-q", cost.BUSY, env=peers.environment(), check=True).stdout
    answered = int(re.search(r"NOERROR (\d+) \(100", report)[1])
    return (cost.cpu_seconds(server.pid) - before) / answered


def main():
    queries = [cost.query(i) for i in range(NAMES)]
    with Lab() as lab:
        origin, host = cost.Origin(lab), cost.new_host()
        others = {
            "unbound": peers.unbound(lab, cost.new_host(), origin.plain),
            "dnsdist": peers.dnsdist(lab, cost.new_host(), origin.plain),
            "dnsmasq": peers.dnsmasq(lab, cost.new_host(), origin.plain, more="cache-size=10000"),
            "systemd-resolved": peers.resolved(lab, origin.plain),
        }
        servers = {"docd": origin.stub(), **others}
        for server in servers.values():
            cost.lookup_cost(server, queries, 10)
        servers["A bare UDP echo"] = peers.listening(lab, host, cost.driver(), "echo", host)
        names_file = lab.dir / "names"
        names_file.write_text("".join(f"{cost.name(i)} A\n" for i in range(NAMES)))
        busy = cost.medians(lambda s: busy_cost(s, names_file), servers)
        calm = cost.medians(
            lambda s: cost.timed_exchange(s.pid, s.host, 53, queries[:300], 1)[0], servers
        )
    rows = [[label, *(cost.microseconds(c[label]) for c in (busy, calm))] for label in servers]
    best = min(others, key=busy.get)
    return (
        f"{table(['Server', f'{cost.BUSY} in flight', 'One at a time'], rows)}\n"
        + cost.ratio_line(f"Against the best peer, {best}", busy["docd"] / busy[best])
        + cost.ratio_line("Against the echo", busy["docd"] / busy["A bare UDP echo"])
    )


if __name__ == "__main__":
    experiment(main)
