"""Puts servers under load, and reads what that costs them from the kernel."""

import contextlib
import functools
import itertools
import os
import re
import statistics
import struct
import subprocess
import tempfile
import time
from pathlib import Path

from rig import BUILD, Authority, run

from . import peers

ROUNDS = 5
BUSY = 100  # queries in flight, as dnsperf has by default
A, AAAA = 1, 28
TLS_NAME = "dot.test"

_CORES = sorted(os.sched_getaffinity(0))
_hosts = (f"127.0.1.{i}" for i in itertools.count(1))
_unasked = itertools.count(1_000_000)


def new_host():
    return next(_hosts)


def name(number):
    """24 characters, in the zone that an Origin answers for."""
    return f"h{number:07}.iot1.bench.test"


def query(number, rdtype=A, identifier=None):
    labels = b"".join(bytes([len(label)]) + label for label in name(number).encode().split(b"."))
    header = struct.pack(
        "!6H", number % 2**16 if identifier is None else identifier, 256, 1, 0, 0, 0
    )
    return header + labels + struct.pack("!BHH", 0, rdtype, 1)


def has_answer(reply):
    return reply[3] & 15 == 0 and reply[6:8] == b"\0\1"


class Origin:
    """Answers for every name(): in plain DNS at `plain`, over TLS at `tls`, and through a docd."""

    def __init__(self, lab):
        os.sched_setaffinity(0, _CORES[:1])  # for all that starts from now on; see set_apart()
        self._lab, host = lab, new_host()
        self.plain, self.tls, self.uri = (host, 53), (host, 853), f"dns://{host}"
        self.trust = {"name": TLS_NAME, "authority": Authority(lab.dir)}
        credentials = self.trust["authority"].issue(TLS_NAME)
        server = f"""
            interface: {host}@853
            interface: {host}@443
            tls-service-pem: "{credentials.certificate}"
            tls-service-key: "{credentials.private_key}"
            so-rcvbuf: 1m
            local-zone: "bench.test." redirect
            local-data: "bench.test. 3600 A 192.0.2.1"
            local-data: "bench.test. 3600 AAAA 2001:db8::1"
        """
        peers.unbound(lab, host, ("127.0.0.1", lab.dns_server().port), server=server)

    def _docd(self, config):
        host = new_host()
        docd = self._lab.docd(f"{config}\n[Listen]\nURI=dns://{host}", dns_listener=False)
        docd.host = host
        return docd

    def stub(self, resolver=""):
        """A docd that asks over OSCORE, through a gateway of its own, and listens as peers do."""
        return self._docd(f"{self._lab.gateway('oscore', self).upstream()}[Resolver]\n{resolver}")

    def tls_docd(self, uri=f"tls://{TLS_NAME}"):
        authority = self.trust["authority"].path
        return self._docd(f"[Upstream]\nURI={uri}\nAddress={self.tls[0]}\nCA={authority}")

    def tls_unbound(self, server=""):
        server += f'\ntls-cert-bundle: "{self.trust["authority"].path}"'
        upstream, forward = (self.tls[0], f"{self.tls[1]}#{TLS_NAME}"), "forward-tls-upstream: yes"
        return peers.unbound(self._lab, new_host(), upstream, server=server, forward=forward)

    def tls_stubs(self):
        """The peers that ask over TLS, by name."""
        return {
            "unbound": self.tls_unbound(),
            "smartdns": peers.smartdns(self._lab, new_host(), self.tls, **self.trust),
            "stubby": peers.stubby(self._lab, new_host(), self.tls, **self.trust),
        }


@functools.cache
def driver():
    path = BUILD / f"bench-driver-{os.getpid()}"  # another experiment may be running its own
    run("cc", "-O2", "-o", path, Path(__file__).with_name("driver.c"), check=True)
    return path.replace(BUILD / "bench-driver")


def exchange(host, port, datagrams, window=BUSY):
    """One reply for each datagram, in the order in which they came."""
    with tempfile.TemporaryFile() as sent, tempfile.TemporaryFile() as received:
        sent.writelines(struct.pack("H", len(datagram)) + datagram for datagram in datagrams)
        sent.seek(0)
        command = [driver(), "ask", host, str(port), str(window)]
        subprocess.run(command, stdin=sent, stdout=received, check=True)
        received.seek(0)
        return [received.read(*struct.unpack("H", received.read(2))) for _ in datagrams]


def set_apart(pid):
    """Gives a server the other core. To wake a process there costs more than on one's own."""
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), _CORES[-1:])


def cpu_seconds(pid):
    """User and system time of all threads, from the clock that clock_getcpuclockid() names."""
    return time.clock_gettime(~pid << 3 | 2)


def timed_exchange(pid, host, port, datagrams, window):
    """The server's processor time for one datagram, and the replies."""
    set_apart(pid)
    before = cpu_seconds(pid)
    replies = exchange(host, port, datagrams, window)
    return (cpu_seconds(pid) - before) / len(datagrams), replies


def lookup_cost(server, queries, window=BUSY):
    """The server's processor time for one query. Each must get its answer."""
    seconds, replies = timed_exchange(server.pid, server.host, 53, queries, window)
    assert all(map(has_answer, replies)), f"{server.process.args} failed a lookup"
    return seconds


def miss_cost(server, count, window):
    """The same for names that nobody has asked for yet."""
    return lookup_cost(server, [query(next(_unasked)) for _ in range(count)], window)


def private_bytes(pid):
    """Resident memory that no file backs: heap, stacks, and the pages that linking wrote to."""
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return 1024 * int(re.search(r"^Anonymous: *(\d+)", rollup, re.MULTILINE)[1])


def wake_ups(pid):
    """How often the threads of a process have gone to sleep."""
    text = "".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status"))
    return sum(map(int, re.findall(r"^voluntary_ctxt_switches:\s*(\d+)", text, re.MULTILINE)))


def medians(measure, subjects, rounds=ROUNDS):
    """The median of measure(subject) by label. Subjects take turns, so noise hits all alike."""
    results = [{label: measure(s) for label, s in subjects.items()} for _ in range(rounds)]
    return {label: statistics.median(result[label] for result in results) for label in subjects}


def microseconds(seconds):
    return f"{seconds * 1e6:.1f} µs"


def ratio_line(what, ratio):
    return f"- {what}: {ratio:.2f}x\n"
