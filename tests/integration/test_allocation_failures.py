"""Allocations fail in turn. docd may refuse or lose a lookup, but it neither crashes, leaks nor
lies, and it works again afterwards.

The everyday run takes a seeded sample. `scripts/soak allocations` takes every allocation but
OpenSSL's and GnuTLS's, and a larger sample of those.
"""

import contextlib
import itertools
import os
import random
import re
import signal
import warnings

import dns.exception
import dns.rcode
import pytest

from control_support import Connection
from encrypted_dns import TRANSPORTS, serve
from plain_dns import Client
from rig import addresses, wait_until
from rig.allocations import Allocations, build_shim
from rig.support import PATIENCE_S

EXHAUSTIVE = "DOCD_TEST_EXHAUSTIVE" in os.environ
CRYPTO_SAMPLE = 20
LIBRARIES = re.compile(
    r"/(lib(?:crypto|ssl|coap|cares|cbor|json-c|systemd|gnutls|tasn1|gmp|ngtcp2))\W"
)
ADDRESSES = [f"192.0.2.{i}" for i in range(1, 7)]
BRIEF_S = 1  # a lookup that takes longer goes on with no more failures


@pytest.fixture(scope="session")
def shim(tmp_path_factory):
    return build_shim(tmp_path_factory.mktemp("shim"))


class Trial:
    """A stub and its gateway, one of which is the victim. The steps return whether they worked."""

    def __init__(self, lab, shim, role, mode, step, crypto):
        self.dns = lab.dns_server()
        if mode in TRANSPORTS:
            link, more = serve(lab, mode, dns=self.dns, start=False), ""
        else:
            link, more = lab.gateway(mode, self.dns, start=False), "Format=cbor\nBlockSize=64"
        self.stub = lab.docd(link.upstream() + more, start=False)
        self.victim = self.stub if role == "stub" else link.docd
        self.victim.hosts_file.write_text("192.0.2.9 printer printer.lan\n")
        self.victim.resolv_conf.write_text("search test\n")
        self.allocations = Allocations(lab.dir, shim, crypto=crypto)
        self.victim.env |= self.allocations.env
        if step in ("varlink", "control"):
            # json-c loses a parsed value, or its copy of a key, that it cannot add to an object.
            (lab.dir / "leaks").write_text(
                "leak:json_tokener_parse_ex\nleak:json_object_object_add\n"
            )
            self.victim.env["LSAN_OPTIONS"] = (
                f"suppressions={lab.dir}/leaks:fast_unwind_on_malloc=0"
            )
        # OpenSSL sets itself up once. What fails then leaks, and stays missing until a restart.
        self._sets_up_crypto = crypto and step == "start"
        if self._sets_up_crypto:
            self.victim.env["ASAN_OPTIONS"] += ":detect_leaks=0"
        self._numbers, self._wait_s = itertools.count(), BRIEF_S
        link.docd.start()
        self.stub.start()

    def _new_name(self):
        name = f"n{next(self._numbers):05}.longer-than-the-first-buffer-of-json-c.test"
        self.dns.add(f"{name}. 60 CNAME host.test.")
        self.dns.add("\n".join(f"host.test. 60 A {address}" for address in ADDRESSES))
        return name

    def udp(self, **options):
        try:
            reply = self.stub.query(self._new_name(), timeout=self._wait_s, **options)
        except (dns.exception.Timeout, EOFError, ConnectionError):
            return False
        assert reply.rcode() == dns.rcode.SERVFAIL or addresses(reply) == ADDRESSES, reply
        return reply.rcode() == dns.rcode.NOERROR

    def tcp(self):
        return self.udp(tcp=True)

    def _call(self, method, parameters=None):
        with contextlib.suppress(OSError), Connection(self.stub.varlink_path) as connection:
            connection.socket.settimeout(self._wait_s)
            return connection.call(method, parameters)

    def varlink(self):
        reply = self._call("io.systemd.Resolve.ResolveHostname", {"name": self._new_name()})
        if not reply or "error" in reply:
            assert not re.search("NoSuchResourceRecord|'rcode': 3", str(reply))
            return False
        found = [".".join(map(str, a["address"])) for a in reply["parameters"]["addresses"]]
        assert sorted(found) == ADDRESSES
        return True

    def nss(self):
        found = self.stub.getent("ahosts", self._new_name()).addresses
        assert found in ([], ADDRESSES)
        return bool(found)

    def control(self):
        return all(
            [
                self._call("io.docd.Query", {"name": self._new_name(), "trace": True}),
                self._call("io.docd.GetStatus"),
                self._call("io.docd.GetStatistics"),
            ]
        )

    def reload(self):
        """With the lookup after it, which opens sockets and shakes hands."""
        self.victim.notifications.clear()  # docd would block on a full socket
        old = len(self.victim.log)  # READY=1 may be lost, but not the line in the log
        self.victim.process.send_signal(signal.SIGHUP)
        with contextlib.suppress(AssertionError):
            wait_until(lambda: "listeners open" in self.victim.log[old:], timeout=self._wait_s)
        return self._look_up_afresh()

    def start(self):
        return self.victim.try_start() and self._look_up_afresh()

    def _look_up_afresh(self):
        if self.victim is not self.stub:
            self.stub.reload()
        return self.udp()

    def attempt(self, step, number=None, lasting=False):
        """Takes a step while an allocation fails. Returns how many allocations there were."""
        if step == "start":
            self.victim.stop()
        self.allocations.allow_all()
        if number:
            self.allocations.fail(number, lasting=lasting)
        self._wait_s = BRIEF_S if number else PATIENCE_S
        worked = getattr(self, step)()
        self._wait_s = BRIEF_S
        counted = self.allocations.counted
        self.allocations.allow_all()
        if self._sets_up_crypto and not worked and self.victim.process:
            self.victim.stop()
        if not self.victim.process:
            self.start()
        wait_until(lambda: self.victim.process.poll() is not None or self.udp(), "recovery")
        assert self.victim.process.poll() is None, "docd has ended"
        return counted if worked or number else 0


def library_at_fault(docd):
    """The library that crashed over an allocation which it made itself, if one did."""
    log = docd.log
    if docd.process and docd.process.returncode == 255 and "(coap_new_client_session+" in log:
        return "libcoap"  # its hash table calls exit(-1)
    if re.search("CHECK failed.*pthread_getattr_np", log):
        return "ASan"
    crash = re.search(r"ERROR: AddressSanitizer: (SEGV|ABRT).*", log, re.DOTALL)
    frames = re.findall(r"^ +#\d+ .*", crash[0], re.MULTILINE) if crash else []
    frames = [
        f for f in frames if not re.search(r"libc\.so|libasan|libsanitizer|sysdeps|nptl|stdlib/", f)
    ]
    library = LIBRARIES.search(frames[0]) if frames else None
    return library[1] if library and f"/{library[1]}" in log[: crash.start()] else None


def sweep(trial, step, sample, lasting):
    wait_until(trial.udp, "the first answer")
    count = wait_until(lambda: trial.attempt(step), "a step without failures")
    numbers = range(1, count + 1)
    if EXHAUSTIVE:
        sample = CRYPTO_SAMPLE if trial.allocations.crypto else count
    chosen = sorted(random.Random(step).sample(numbers, min(sample, count)))
    problems, pending, since_start = [], chosen[::-1], []
    while pending:
        number = pending.pop()
        trial.victim.clear_log()
        try:
            trial.attempt(step, number, lasting)
            assert "Sanitizer" not in trial.victim.log
            since_start.append(number)
        except (AssertionError, OSError, ValueError) as error:
            if library := library_at_fault(trial.victim):
                warnings.warn(f"{library} crashed at allocation {number}", stacklevel=1)
            else:
                problems.append(f"allocation {number}: {error}\n{trial.victim.log}")
            trial.allocations.allow_all()
            trial.victim.abandon()
            trial.victim.start()
            if step != "start":
                pending[:0] = since_start  # their leaks show only at a clean exit
            since_start = []
    print(f"{step}: {len(chosen)} of {count} allocations failed in turn")
    assert not problems, "\n\n".join(problems)


# Role, mode, step, whether the crypto libraries' allocations are meant, and the everyday sample.
CASES = [
    ("stub", "oscore", "start", False, 2),
    ("stub", "oscore", "udp", False, 6),
    ("stub", "oscore", "tcp", False, 0),
    ("stub", "oscore", "varlink", False, 0),
    ("stub", "oscore", "nss", False, 0),
    ("stub", "oscore", "control", False, 0),
    ("stub", "oscore+dtls", "reload", False, 0),
    ("gateway", "oscore+dtls", "start", False, 0),
    ("gateway", "oscore", "udp", False, 6),
    ("gateway", "oscore+dtls", "reload", False, 4),
    ("stub", "certificate", "reload", False, 0),
    ("stub", "certificate", "start", True, 0),
    ("stub", "oscore+dtls", "reload", True, 0),
    ("gateway", "oscore+dtls", "reload", True, 0),
    ("gateway", "certificate", "reload", True, 0),
    ("stub", "certificate", "reload", True, 0),
    *(
        (role, mode, "reload", crypto, 0)
        for role in ("stub", "gateway")
        for mode in ("edhoc", "dtls-certificate", "quic-streams")
        for crypto in (False, True)
    ),
    ("stub", "quic-datagrams", "udp", False, 3),
    ("gateway", "quic-datagrams", "udp", False, 3),
]


@pytest.mark.parametrize(
    "lasting",
    [False, True] if EXHAUSTIVE else [False],
    ids=lambda lasting: "lasting" if lasting else "once",
)
@pytest.mark.parametrize(
    ("role", "mode", "step", "crypto", "sample"), [c for c in CASES if EXHAUSTIVE or c[-1]]
)
def test_allocations_fail_in_turn(lab, shim, role, mode, step, crypto, sample, lasting):
    sweep(Trial(lab, shim, role, mode, step, crypto), step, sample, lasting)


def test_the_event_loop_waits_for_memory(lab, shim):
    allocations = Allocations(lab.dir, shim)
    docd = lab.docd(env=allocations.env)
    clients = [Client(lab, docd, tcp=True) for _ in range(50)]
    assert docd.query("localhost", tcp=True).answer
    docd.process.send_signal(signal.SIGSTOP)
    os.waitpid(docd.pid, os.WUNTRACED)
    for client in clients:  # so many events at once make its queue grow
        client.socket.sendall(b"\0")
    allocations.fail(1, lasting=True)
    docd.process.send_signal(signal.SIGCONT)
    docd.wait_for_log("the event loop is out of memory")
    allocations.allow_all()
    assert docd.query("localhost").answer


def test_a_reply_is_whole_or_an_error(lab, shim):
    allocations = Allocations(lab.dir, shim)
    docd = lab.docd(env=allocations.env)
    connection = lab.enter_context(Connection(docd.varlink_path))
    for _ in range(2):
        allocations.allow_all()
        whole = connection.call("org.varlink.service.GetInfo")
    count = allocations.counted
    for number in (count - 1, count):  # the last ones make room for its text
        allocations.fail(number)
        assert connection.call("org.varlink.service.GetInfo")["error"] == "io.docd.OutOfMemory"
    allocations.allow_all()
    assert connection.call("org.varlink.service.GetInfo") == whole


def test_a_start_that_lacks_memory_does_not_go_on_without_its_port(lab, shim):
    allocations = Allocations(lab.dir, shim)
    docd = lab.docd(start=False, env=allocations.env)
    docd.start().stop()
    refused = 0
    for number in range(1, allocations.counted, 5):  # the listener takes six in a row
        allocations.fail(number)
        if not docd.try_start():
            refused += 1
            continue
        allocations.allow_all()
        assert "without plain DNS" not in docd.log
        docd.stop()
    assert refused
