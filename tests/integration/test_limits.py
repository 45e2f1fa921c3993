"""Limits of docs/limits.md that no listener's own tests reach, and fairness between clients."""

import contextlib
import os
import struct
from pathlib import Path

import dns.edns
import dns.message
import dns.rcode
import pytest

from control_support import Connection
from plain_dns import A_TEST, Client, resolver, upstream
from rig import addresses, require, wait_until

MONITOR = "io.docd.Monitor"
HUGE = "\n".join(f"huge.test. 60 AAAA 2001:db8::{i:x}" for i in range(1000))


@pytest.fixture
def server(lab):
    return lab.dns_server(A_TEST)


@pytest.fixture
def docd(lab, server):
    return lab.docd(upstream(server) + resolver("Timeout=120s"))


def descriptors(docd):
    return len(os.listdir(f"/proc/{docd.pid}/fd"))


def test_busy_tcp_connections_are_bounded_for_each_address_and_in_all(lab, docd, server):
    server.silent = True

    def is_admitted(source):
        client = Client(lab, docd, tcp=True, source=source)
        with contextlib.suppress(ConnectionError):
            client.send("a.test")
            client.send("localhost")
        return not client.is_closed()

    assert [is_admitted("127.0.0.1") for _ in range(65)] == [True] * 64 + [False]
    assert all(is_admitted("127.0.0.2") for _ in range(64))
    assert not is_admitted("127.0.0.3")
    assert docd.query("localhost").answer


def test_a_connection_has_64_open_questions(lab, docd, server):
    server.silent = True
    client = Client(lab, docd, tcp=True)
    for number in range(63):
        client.send("a.test", id=number)
    client.send("localhost", id=100)
    assert client.receive().id == 100
    client.send("a.test", id=63)
    client.send("localhost", id=101)
    assert docd.query("localhost", tcp=True).answer
    server.silent = False
    assert client.receive().id < 64


def test_a_query_has_4096_bytes(lab, docd):
    def padded(size):
        bare = dns.message.make_query("localhost", "A", use_edns=0, id=size).to_wire()
        zeros = size - len(bare) - 4
        return bare[:-2] + struct.pack("!3H", zeros + 4, dns.edns.PADDING, zeros) + bytes(zeros)

    udp, tcp = Client(lab, docd), Client(lab, docd, tcp=True)
    udp.send_wire(padded(4097))
    for client in (udp, tcp):
        client.send_wire(padded(4096))
        assert client.receive().id == 4096
    tcp.send_wire(padded(4097))
    assert tcp.is_closed()


@pytest.mark.namespaces
def test_unread_tcp_replies_end_only_their_own_connection(lab, docd, server):
    Path("/proc/sys/net/ipv4/tcp_wmem").write_text("4096 65536 65536")  # or it takes megabytes
    server.add(HUGE)
    server.handler = lambda query: None if query.name == "huge.test" else server.answer(query)
    client = Client(lab, docd, tcp=True)
    for _ in range(63):
        client.send("huge.test", "AAAA")
    client.send("localhost")
    assert client.receive().answer
    server.handler = server.answer
    assert len(docd.query("huge.test", "AAAA", tcp=True).answer[0]) == 1000
    docd.wait_for_log("closed a connection: its client does not read")
    with pytest.raises(AssertionError, match="docd closed the connection"):
        for _ in range(63):
            client.receive_wire()
    assert addresses(docd.query("a.test", tcp=True)) == ["192.0.2.1"]


def test_a_monitor_that_does_not_read_is_closed(lab, docd, server):
    server.add("huge.test. 60 TXT " + " ".join(["\\001" * 255] * 100))
    watcher = lab.enter_context(Connection(docd.varlink_path))
    assert watcher.call(MONITOR, more=True)["continues"]
    client = Client(lab, docd, tcp=True)
    for _ in range(30):
        client.send("huge.test", "TXT")
        assert len(client.receive_wire()) > 25000
    assert sum(1 for _ in iter(watcher.receive, None)) < 30


def test_idle_varlink_connections_of_all_users_are_bounded(lab, docd):
    require(os.geteuid() == 0, "changing the user needs root")

    def connect(uid):
        os.seteuid(uid)
        try:
            connection = lab.enter_context(Connection(docd.varlink_path))
        finally:
            os.seteuid(0)
        assert "parameters" in connection.call("org.varlink.service.GetInfo")
        return connection

    docd.query("localhost")  # READY=1 comes before its socket is closed
    before = descriptors(docd)
    connections = [connect(60000 + number % 5) for number in range(257)]
    assert connections[0].receive() is None
    assert connections[1].call("org.varlink.service.GetInfo")
    assert descriptors(docd) == before + 256


def test_a_greedy_client_does_not_take_the_link_from_others(lab):
    chain = lab.chain("oscore", resolver="Timeout=120s")
    chain.relay.rate = 5000
    assert chain.stub.query("first.test").rcode() == dns.rcode.NXDOMAIN
    greedy = Client(lab, chain.stub)
    for number in range(600):
        greedy.send(f"n{number}.test")
        if number % 100 == 99:  # or the socket's buffer would overflow
            assert chain.stub.query("localhost").answer
    # Three, since one in 256 shares the greedy one's turns.
    for number in range(3):
        Client(lab, chain.stub).send(f"modest{number}.test")

    def names():
        return [query.name for query in chain.dns.queries]

    before = len(set(names()))
    wait_until(lambda: any(name.startswith("modest") for name in names()))
    assert len(set(names())) - before < 200
