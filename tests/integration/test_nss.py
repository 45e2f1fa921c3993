"""The plugin's manners, through real glibc."""

import contextlib
import fcntl
import os
import re
import select
import shutil
import socket
import socketserver
import termios
import threading
from pathlib import Path
from socket import AF_INET, AF_INET6, EAI_AGAIN, EAI_NODATA, EAI_NONAME

import dns.rcode
import pytest

import nss_probe
from nss_probe import SHORT_BUFFER, SUCCESS, TRY_AGAIN, UNAVAILABLE, Probe, frozen, stub
from rig import namespaces, programs, require, run, wait_until

RECORDS = """
a.test. 60 CNAME b.test.
b.test. 60 A 192.0.2.1
b.test. 60 AAAA 2001:db8::1
zero.test. 0 A 192.0.2.9
text.test. 60 TXT "only"
"""
BOTH = ["192.0.2.1", "2001:db8::1"]
FALLBACK = "doc [!UNAVAIL=return] files dns"


def connect(lab, docd):
    client = lab.enter_context(socket.socket(socket.AF_UNIX))
    client.connect(str(docd.runtime_dir / "nss"))
    client.settimeout(30)
    return client


def test_links_libc_alone_and_exports_only_its_entry_points():
    needed = re.findall(r"NEEDED\s+(\S+)", run("objdump", "-p", programs.PLUGIN).stdout)
    assert [name for name in needed if not re.match(r"lib(a|ub)san|ld-", name)] == ["libc.so.6"]
    symbols = run("nm", "-D", "--defined-only", "-j", programs.PLUGIN).stdout.split()
    entries = ["addr2", "addr", "name2", "name3", "name4", "name"]
    assert sorted(symbols) == [f"_nss_doc_gethostby{entry}_r" for entry in entries]


def test_large_answer_with_ttl_0_is_fetched_once(lab):
    ipv4 = [f"192.0.2.{i}" for i in range(1, 101)]
    ipv6 = [f"2001:db8::{i}" for i in range(1, 101)]
    records = [f"big.test. 0 {'AAAA' if ':' in a else 'A'} {a}" for a in ipv4 + ipv6]
    server, _, probe = stub(lab, "\n".join(records))

    assert probe("tuples", "big.test", 1024)["status"] == SHORT_BUFFER
    server.queries.clear()
    assert probe.resolve("big.test") == sorted(ipv4 + ipv6)
    # Answers this large come over TCP, where nothing is retransmitted.
    assert sorted(query.type for query in server.queries if query.tcp) == ["A", "AAAA"]

    # The kept answer serves the retry alone.
    server.add("big.test. 0 A 192.0.2.200\nbig.test. 0 AAAA 2001:db8::200")
    assert probe.resolve("big.test") == ["192.0.2.200", "2001:db8::200"]


@pytest.mark.parametrize("as_hostent", [False, True])
def test_every_buffer_size_is_respected(lab, as_hostent):
    _, _, probe = stub(lab, RECORDS)
    result = probe("sizes", "a.test", as_hostent)
    assert (result["status"], result["overruns"]) == (1, 0)
    assert result["len"] > 32


def test_errors(lab):
    server, _, probe = stub(lab, RECORDS, "Timeout=2s")
    assert probe.resolve("missing.test") == EAI_NONAME
    assert probe.resolve("text.test") == EAI_NODATA
    assert probe.resolve("x" * 300) == EAI_NONAME
    server.rcode = dns.rcode.SERVFAIL
    assert probe.resolve("failing.test") == EAI_AGAIN
    server.silent = True
    assert probe.resolve("silent.test") == EAI_AGAIN


def test_every_entry_point(lab):
    _, _, probe = stub(lab, RECORDS)
    for _ in "from the socket", "from the table":
        for family, addresses in (0, BOTH), (AF_INET, BOTH[:1]), (AF_INET6, BOTH[1:]):
            result = probe("addrinfo", "A.test", family)
            assert (result["name"], sorted(result["addresses"])) == ("b.test", addresses)
            assert probe("hostent", "a.test", family) == {
                "error": 0,
                "names": ["b.test", "a.test"],
                "addresses": addresses[:1],
            }
        for command in "tuples", "supplied":
            result = probe(command, "a.test", 1024)
            assert (result["status"], result["addresses"], result["scopes"]) == (SUCCESS, BOTH, 0)
            assert result["supplied"] == (command == "supplied")
            assert 0 < result["ttl"] <= 60


@pytest.mark.namespaces
def test_a_name_goes_to_the_next_module_only_without_daemon_or_upstream(lab):
    plain = lab.dns_server("plain.test. 60 A 192.0.2.53", port=53)
    namespaces.replace_file("/etc/resolv.conf", "nameserver 127.0.0.1\n")
    namespaces.replace_file("/etc/hosts", "192.0.2.7 only+files\n")
    server, docd, _ = stub(lab, resolver="Timeout=1s")
    probe = Probe(lab, docd.runtime_dir, FALLBACK)

    server.silent = True
    assert probe.resolve("plain.test") == EAI_AGAIN
    with frozen(docd):
        assert probe.resolve("plain.test") == EAI_AGAIN
    assert plain.queries == []

    docd.reload("")
    assert probe.resolve("plain.test") == ["192.0.2.53"]
    docd.stop()
    assert probe.resolve("plain.test") == ["192.0.2.53"]
    assert probe.resolve("only+files") == ["192.0.2.7"]


@pytest.mark.namespaces
def test_local_names_without_the_daemon(lab):
    hosts = "\ufeff192.0.2.7 Pump.lab pump\r\nnonsense\r\n2001:db8::7 pump # comment"
    namespaces.replace_file("/etc/hosts", hosts)
    probe = Probe(lab, programs.NO_DAEMON)

    assert probe.resolve("a.test") == EAI_AGAIN
    assert probe.status("a.test") == UNAVAILABLE
    for name in "localhost", "LOCALHOST.", "x.localhost":
        assert probe.resolve(name) == ["127.0.0.1", "::1"]
    if socket.gethostname() != "localhost":
        assert probe.resolve(socket.gethostname()) == ["127.0.0.2", "::1"]
    assert probe.resolve("PUMP") == ["192.0.2.7", "2001:db8::7"]
    assert probe("reverse", "192.0.2.7")["names"] == ["Pump.lab", "pump"]
    assert probe("reverse", "::1")["names"] == ["localhost"]


@pytest.mark.parametrize("name", ["a.test", "zero.test"])
def test_descriptors_stay_as_they_were(lab, name):
    _, _, probe = stub(lab, RECORDS)
    before = probe("descriptors")
    assert probe.status(name) == SUCCESS
    assert probe("forked", name) == {"status": 0}
    assert probe("threads", name, 63) == {"found": 16 * 63}
    assert probe("descriptors") == before


def test_signals_cancellation_and_a_small_stack(lab):
    server, _, probe = stub(lab, RECORDS)
    before = probe("descriptors")
    server.delay = 0.1
    assert probe("small_stack", "zero.test") == {"found": 1}
    assert probe("signals", "zero.test", 2000) == {"found": 1}
    assert probe("cancelled", "zero.test") == {"found": 1, "cancelled": 1}
    assert probe("descriptors") == before


def test_death_of_the_daemon_in_mid_lookup_is_an_outage(lab):
    server, docd, probe = stub(lab)
    server.silent = True
    probe.send("tuples", "a.test", 1024)
    wait_until(server.asked)
    docd.kill()
    assert probe.receive()["status"] == TRY_AGAIN


def test_lookup_waits_for_a_socket_activated_daemon(lab):
    listener = lab.enter_context(socket.socket(socket.AF_UNIX))
    activate = ["bash", "-c", 'LISTEN_FDS=1 LISTEN_PID=$$ exec "$@" 3<&"$FD"', "-"]
    _, docd, probe = stub(lab, RECORDS, start=False, prefix=activate)
    docd.pass_fds, docd.env["FD"] = [listener.fileno()], listener.fileno()
    listener.bind(str(docd.runtime_dir / "nss"))
    listener.listen()

    probe.send("tuples", "a.test", 1024)
    assert select.select([listener], [], [], 30)[0]
    docd.start()
    assert probe.receive()["addresses"] == BOTH


def test_a_user_with_too_many_open_lookups_is_refused(lab):
    server, docd, probe = stub(lab, RECORDS, "Timeout=60s")
    server.silent = True
    clients = [connect(lab, docd) for _ in range(256)]
    for client in clients:
        client.sendall(b"\1\0\4\6s.test")
    # Until docd has read its request, a connection is idle and would make room.
    wait_until(lambda: all(fcntl.ioctl(c, termios.TIOCOUTQ, bytes(4)) == bytes(4) for c in clients))
    assert probe.status("a.test") == TRY_AGAIN
    assert probe.resolve("x.localhost") == ["127.0.0.1", "::1"]

    server.silent = False
    clients[0].close()
    wait_until(lambda: probe.resolve("a.test") == BOTH)


def test_more_addresses_than_a_record_holds(lab):
    records = [f"big.test. 60 A 10.0.{i // 256}.{i % 256}" for i in range(1100)]
    _, _, probe = stub(lab, "\n".join([*records, "big.test. 60 AAAA 2001:db8::1"]))
    addresses = probe.resolve("big.test")
    assert (len(set(addresses)), addresses[-1]) == (1024 + 1, "2001:db8::1")


def test_runtime_directory_may_change_between_lookups(lab):
    _, first, probe = stub(lab, "a.test. 60 A 192.0.2.1")
    _, second, _ = stub(lab, "a.test. 60 A 192.0.2.2")
    for docd, address in (first, "192.0.2.1"), (second, "192.0.2.2"), (first, "192.0.2.1"):
        probe("move", docd.runtime_dir)
        assert probe.resolve("a.test") == [address]


@pytest.mark.namespaces
def test_setuid_program_ignores_the_runtime_directory(lab):
    require("4294967295" in Path("/proc/self/uid_map").read_text(), "needs real root")
    require("NoNewPrivs:\t0" in Path("/proc/self/status").read_text(), "setuid is turned off")
    namespaces.empty_folder("/run")
    Path("/run/docd").mkdir()
    stub(lab, "a.test. 60 A 192.0.2.1", "RuntimeDirectory=/run/docd")
    _, other, ordinary = stub(lab, "a.test. 60 A 192.0.2.66")
    program = shutil.copy(nss_probe.executable(), "/run")
    os.chmod(program, 0o4755)

    assert ordinary.resolve("a.test") == ["192.0.2.66"]
    setuid = Probe(lab, other.runtime_dir, program=program, user=65534)
    assert setuid.resolve("a.test") == ["192.0.2.1"]


def framed(record):
    return len(record).to_bytes(2) + record


HEAD, NAME, ADDRESS = b"\0\0\0\0\x3c", b"\0a.test\0", b"\4\xc0\0\2\1"
GOOD = framed(HEAD + NAME + ADDRESS)


def test_damaged_replies_are_an_outage(lab):
    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(ConnectionError):
                if self.server.reply:  # otherwise the plugin's send may meet a closed socket
                    self.request.recv(512)
                for byte in self.server.reply:
                    self.request.send(bytes([byte]))

    server = lab.enter_context(socketserver.UnixStreamServer(str(lab.dir / "nss"), Handler))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    lab.callback(server.shutdown)
    probe = Probe(lab, lab.dir)

    for server.reply in (
        b"",
        GOOD[:1],
        GOOD[:-1],
        framed(b""),
        framed(HEAD + NAME),
        framed(HEAD + ADDRESS),
        framed(b"\x09" + GOOD[3:]),
        framed(HEAD + b"\0a\nb\0" + ADDRESS),
    ):
        assert probe.status("a.test") == TRY_AGAIN, server.reply
    server.reply = GOOD
    assert probe.resolve("a.test") == ["192.0.2.1"]
    assert probe.resolve("a.test", AF_INET6) == EAI_AGAIN


def test_bad_requests_cost_only_their_own_connection(lab):
    _, docd, probe = stub(lab, RECORDS)
    for request in b"\2\0\0\1a", b"\1\7\0\1a", b"\1\0\5\1a", b"\1\1\0\3abc", b"\1\0\0\3a\0b":
        client = connect(lab, docd)
        client.sendall(request)
        assert client.recv(16) == b""
    for _ in range(300):  # more than one user may hold
        with contextlib.suppress(BrokenPipeError):
            connect(lab, docd).sendall(b"\1\0")
    assert probe.resolve("a.test") == BOTH
