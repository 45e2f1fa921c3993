"""A hosts file of a million lines: its memory, and the wait while it is read again."""

import re
import signal
import time
from pathlib import Path

import dns.message
import dns.query

from harness import cost, experiment, peers, table
from rig import Lab, addresses

LINES = 1_000_000


def write(path, last_address):
    lines = (f"0.0.0.0 {cost.name(i)}\n" for i in range(LINES - 1))
    path.write_text(f"{''.join(lines)}{last_address} last.test\n")


def longest_wait(host, address):
    """Asks without a pause until the last line has that address."""
    longest = 0
    while True:
        started = time.monotonic()
        reply = dns.query.udp(dns.message.make_query("last.test", "A"), host, timeout=120)
        longest = max(longest, time.monotonic() - started)
        if addresses(reply) == [address]:
            return longest


def mebibytes(pid, field):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"^{field}:\s*(\d+)", status, re.MULTILINE)[1]) / 1024


def row(label, server, path, read_again):
    longest_wait(server.host, "192.0.2.1")
    resident = mebibytes(server.pid, "VmRSS")
    write(path, "192.0.2.2")
    read_again()
    wait = longest_wait(server.host, "192.0.2.2")
    peak = mebibytes(server.pid, "VmHWM")
    return [label, f"{resident:.0f} MiB", f"{peak:.0f} MiB", f"{wait * 1000:,.0f} ms"]


def main():
    with Lab() as lab:
        origin, path = cost.Origin(lab), lab.dir / "hosts"
        write(path, "192.0.2.1")
        stub = origin.stub(f"HostsFile={path}")
        rows = [row("docd", stub, path, lambda: None)]
        stub.stop()
        write(path, "192.0.2.1")
        peer = peers.dnsmasq(lab, cost.new_host(), origin.plain, more=f"addn-hosts={path}")
        rows.append(row("dnsmasq", peer, path, lambda: peer.process.send_signal(signal.SIGHUP)))
    return table(["Resolver", "Resident", "Peak, after a change", "Longest lookup meanwhile"], rows)


if __name__ == "__main__":
    experiment(main)
