"""The dns:// listener as clients see it."""

import os
import random
import resource
import socket
from pathlib import Path

import dns.flags
import dns.message
import dns.opcode
import dns.query
import dns.rcode
import pytest

from plain_dns import A_TEST, Client, upstream
from rig import Clock, addresses, free_port, namespaces, require_program, run, wait_until

BIG = "\n".join(f"big.test. 60 A 192.0.2.{n}" for n in range(55))  # 906 bytes
HUGE = "\n".join(f"huge.test. 60 AAAA 2001:db8::{n:x}" for n in range(1500))


@pytest.fixture
def server(lab):
    return lab.dns_server(f"{A_TEST}\n{BIG}")


@pytest.fixture
def docd(lab, server):
    return lab.docd(upstream(server))


def query_wire(name="a.test", rdtype="A", **options):
    return dns.message.make_query(name, rdtype, id=7, **options).to_wire()


def test_dig(docd):
    dig = [require_program("dig"), "-r", "@127.0.0.1", "-p", docd.dns_port, "+time=30"]
    for transport in ("+notcp", "+tcp"):
        output = run(*dig, transport, "a.test", check=True).stdout
        assert "status: NOERROR" in output and "\t192.0.2.1\n" in output
        assert "WARNING" not in output
    assert len(run(*dig, "+short", "+noedns", "big.test", check=True).stdout.split()) == 55
    assert "BADVERS" in run(*dig, "+edns=1", "+noednsnegotiation", "a.test").stdout


def test_each_reply_has_its_own_spelling_and_id(docd, server):
    for name, query_id in (("A.tEsT.", 0x1234), ("a.test.", 7)):
        reply = docd.query(name, id=query_id)
        assert (reply.id, str(reply.question[0].name)) == (query_id, name)
        assert str(reply.answer[0].name) == name
    assert [str(query.message.question[0].name) for query in server.queries] == ["a.test."]


def test_rd_and_cd_are_echoed(docd):
    for flags in (0, dns.flags.RD, dns.flags.CD):
        assert docd.query("a.test", flags=flags).flags == flags | dns.flags.QR | dns.flags.RA


def test_an_answer_is_truncated_to_what_the_client_takes(lab, docd):
    client = Client(lab, docd)
    for options, limit in (({}, 512), ({"payload": 100}, 512), ({"payload": 700}, 700)):
        client.send("big.test", **options)
        wire = client.receive_wire()
        reply = dns.message.from_wire(wire)
        assert limit - 16 < len(wire) <= limit
        assert reply.flags & dns.flags.TC
        assert (reply.edns == 0) == bool(options)
    for options in ({"payload": 1232}, {"tcp": True}):
        reply = docd.query("big.test", **options)
        assert len(addresses(reply)) == 55 and not reply.flags & dns.flags.TC


def test_a_huge_answer_comes_over_tcp_on_both_sides(docd, server):
    server.add(HUGE)
    assert docd.query("huge.test", "AAAA", payload=65000).flags & dns.flags.TC
    assert len(addresses(docd.query("huge.test", "AAAA", tcp=True))) == 1500
    assert [query.tcp for query in server.queries][-1]


def test_what_is_not_an_ordinary_query_is_turned_down(lab, docd, server):
    good = query_wire()
    cases = {
        "zone transfer": (query_wire(rdtype="AXFR"), dns.rcode.REFUSED),
        "incremental transfer": (query_wire(rdtype="IXFR"), dns.rcode.REFUSED),
        "class CH": (query_wire("version.bind", "TXT", rdclass="CH"), dns.rcode.REFUSED),
        "type MAILB": (query_wire(rdtype="MAILB"), dns.rcode.NOTIMP),
        "type OPT": (query_wire(rdtype="OPT"), dns.rcode.FORMERR),
        "NOTIFY": (query_wire(flags=dns.opcode.to_flags(dns.opcode.NOTIFY)), dns.rcode.NOTIMP),
        "EDNS 1": (query_wire(use_edns=1), dns.rcode.BADVERS),
        "no question": (good[:4] + bytes(8), dns.rcode.FORMERR),
        "two questions": (good[:5] + b"\2" + good[6:] + good[12:], dns.rcode.FORMERR),
        "cut short": (good[:-1], dns.rcode.FORMERR),
        "bytes left over": (good + b"x", dns.rcode.FORMERR),
        "pointer loop": (good[:12] + b"\xc0\x0c\0\1\0\1", dns.rcode.FORMERR),
    }
    for client in (Client(lab, docd), Client(lab, docd, tcp=True)):
        for name, (wire, rcode) in cases.items():
            client.send_wire(wire)
            reply = client.receive_wire()
            assert len(reply) <= len(wire), name
            assert (reply[:2], dns.message.from_wire(reply).rcode()) == (wire[:2], rcode), name
    assert server.queries == []


def test_responses_and_scraps_get_no_reply(lab, docd):
    client = Client(lab, docd)
    for wire in (b"", bytes(11), query_wire(flags=dns.flags.QR), query_wire() + bytes(5000)):
        client.send_wire(wire)
    client.send("localhost", id=99)
    assert client.receive().id == 99


def test_mutated_queries_do_no_harm(lab):
    docd = lab.docd()
    client = Client(lab, docd)
    rng = random.Random(1)
    for _ in range(40):
        for _ in range(50):
            wire = bytearray(query_wire("x.localhost", want_dnssec=True))
            for _ in range(rng.randint(1, 3)):
                wire[rng.randrange(2, len(wire))] = rng.choice([0, 1, 0xC0, rng.randrange(256)])
            client.send_wire(wire[: rng.choice([None, None, rng.randrange(len(wire))])])
        client.send("localhost", id=99)
        while (reply := client.receive_wire())[:2] != (99).to_bytes(2):
            assert reply[2] & 0x80
    assert addresses(docd.query("localhost")) == ["127.0.0.1"]


def test_allow(lab, server):
    port = free_port()
    listen = f"[Listen]\nURI=dns://127.0.0.1:{port}\nAllow=127.0.0.2\n"
    docd = lab.docd(upstream(server) + listen, dns_listener=False)
    docd.dns_port = port
    assert docd.query("a.test").rcode() == dns.rcode.REFUSED
    assert Client(lab, docd, tcp=True).is_closed()
    assert server.queries == []
    for tcp in (False, True):
        client = Client(lab, docd, tcp=tcp, source="127.0.0.2")
        client.send("a.test")
        assert addresses(client.receive()) == ["192.0.2.1"]


@pytest.mark.namespaces
def test_a_wildcard_listener_answers_from_the_address_that_was_asked(lab):
    namespaces.ip("address add fd00::53/128 dev lo nodad")
    lab.docd("[Listen]\nURI=dns://0.0.0.0:53\n[Listen]\nURI=dns://[::]:54\n")
    query = dns.message.make_query("localhost", "A")
    for source, address, port in (
        ("127.0.0.1", "127.0.0.77", 53),
        ("127.0.0.1", "127.0.0.78", 54),
        ("::1", "fd00::53", 54),
    ):
        # dnspython turns down a reply from any other address.
        assert dns.query.udp(query, address, port=port, source=source, timeout=30).answer


def test_a_slow_question_does_not_hold_up_the_next_on_its_connection(lab, docd, server):
    server.silent = True
    client = Client(lab, docd, tcp=True)
    client.send("a.test", id=1)
    client.send("localhost", id=2)
    assert client.receive().id == 2
    server.silent = False
    assert addresses(client.receive()) == ["192.0.2.1"]


def test_a_long_pipeline_is_answered_after_the_client_stops_sending(lab, docd):
    client = Client(lab, docd, tcp=True)
    queries = [dns.message.make_query(f"n{n}.test", "A", id=n).to_wire() for n in range(200)]
    client.socket.sendall(b"".join(client.frame(query) for query in queries))
    client.socket.shutdown(socket.SHUT_WR)
    assert sorted(client.receive().id for _ in queries) == list(range(200))
    assert client.is_closed()


def test_a_query_may_arrive_byte_by_byte(lab, docd):
    client = Client(lab, docd, tcp=True)
    client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for byte in client.frame(query_wire()):
        client.socket.send(bytes([byte]))
        docd.query("localhost")  # by now docd has read that byte
    assert addresses(client.receive()) == ["192.0.2.1"]


def test_a_connection_that_is_not_dns_is_closed(lab, docd):
    for data in (b"GET / HTTP/1.1\r\n\r\n", b"\0\0", b"\0\3abc"):
        client = Client(lab, docd, tcp=True)
        client.socket.sendall(data)
        assert client.is_closed()


def test_a_client_that_reads_late_loses_nothing_and_blocks_nobody(lab, docd, server):
    server.add(HUGE)
    size = len(docd.query("huge.test", "AAAA", tcp=True).to_wire())
    client = Client(lab, docd, tcp=True)
    client.socket.sendall(client.frame(query_wire("huge.test", "AAAA")) * 150)
    assert addresses(docd.query("a.test", tcp=True)) == ["192.0.2.1"]
    assert [len(client.receive_wire()) for _ in range(150)] == [size] * 150


def test_idle_connections_make_room_but_waiting_ones_stay(lab, docd, server):
    server.silent = True
    waiting = Client(lab, docd, tcp=True)
    waiting.send("a.test")
    wait_until(lambda: server.queries)
    other_peer = Client(lab, docd, tcp=True, source="127.0.0.2")
    idle = [Client(lab, docd, tcp=True) for _ in range(70)]
    assert docd.query("localhost", tcp=True).answer
    assert idle[0].is_closed()
    other_peer.send("localhost")
    assert other_peer.receive().answer
    server.silent = False
    assert addresses(waiting.receive()) == ["192.0.2.1"]


def test_a_connection_without_a_whole_message_times_out(lab):
    clock = Clock(lab.dir)
    docd = lab.docd(env=clock.env)
    client = Client(lab, docd, tcp=True)
    client.send("localhost")
    assert client.receive().answer
    clock.suspend(11)
    client.socket.send(b"\0")
    assert client.is_closed()


def wake_ups(pid):
    """A loop that spins never sleeps, so this stands still; a loop that waits counts up."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("\nvoluntary_ctxt_switches:")[1].split()[0])


def test_without_descriptors_the_daemon_waits_and_recovers(lab, docd):
    assert docd.query("localhost").answer
    limits = resource.prlimit(docd.pid, resource.RLIMIT_NOFILE)
    taken = {int(name) for name in os.listdir(f"/proc/{docd.pid}/fd")}
    first_free = min(set(range(len(taken) + 1)) - taken)
    resource.prlimit(docd.pid, resource.RLIMIT_NOFILE, (first_free, limits[1]))

    client = Client(lab, docd, tcp=True)
    client.send("a.test")
    docd.wait_for_log("cannot accept a connection: Too many open files")
    before = wake_ups(docd.pid)
    wait_until(lambda: wake_ups(docd.pid) >= before + 2, "docd to sleep between tries")
    assert docd.query("a.test").rcode() == dns.rcode.SERVFAIL

    resource.prlimit(docd.pid, resource.RLIMIT_NOFILE, limits)
    assert addresses(client.receive()) == ["192.0.2.1"]
