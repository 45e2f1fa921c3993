"""The choice of upstream, the dns:// transport, Bootstrap= and Observe=."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor

import dns.flags
import dns.message
import dns.rcode
import pytest

from plain_dns import A_TEST, Client, resolver, statistics, upstream
from rig import Clock, addresses, docctl, free_port, namespaces, wait_until


@pytest.fixture
def first(lab):
    return lab.dns_server("a.test. 0 A 192.0.2.1")


@pytest.fixture
def second(lab):
    return lab.dns_server("a.test. 0 A 192.0.2.2")


def answerer(docd):
    """1 or 2, for the first server or the second."""
    return int(addresses(docd.query("a.test"))[0][-1])


def test_failover_and_return(lab, first, second):
    docd = lab.docd(upstream(first) + upstream(second))
    assert answerer(docd) == 1 and second.queries == []
    first.silent = True
    assert answerer(docd) == 2
    docd.wait_for_log(f"{first.uri}: no answer within")
    first.silent = False
    assert answerer(docd) == 2  # nobody waits for the first while it counts as down
    wait_until(lambda: answerer(docd) == 1, "the return to the first upstream")
    docd.wait_for_log("answers again")


def test_an_upstream_that_is_down_is_left_alone_while_nobody_asks(lab, second):
    clock = Clock(lab.dir)
    down = f"[Upstream]\nURI=dns://127.0.0.1:{free_port()}\n"
    docd = lab.docd(down + upstream(second), env=clock.env)

    def tries():
        return statistics(docd)["upstreams"][0]["queries"]

    assert answerer(docd) == 2
    clock.suspend(3600)
    docd.query("localhost")
    assert tries() == 1
    assert answerer(docd) == 2
    assert tries() == 2


def test_failover_leaves_the_first_request_open(lab, first, second):
    first.handler = lambda query: first.answer(query) if second.queries else None
    second.silent = True
    assert answerer(lab.docd(upstream(first) + upstream(second))) == 1


def test_an_error_moves_on_to_the_next_upstream(lab, first, second):
    docd = lab.docd(f"[Upstream]\nURI=dns://127.0.0.1:{free_port()}\n" + upstream(first))
    assert answerer(docd) == 1
    docd.wait_for_log("Connection refused")

    docd.reload(upstream(first) + upstream(second))
    first.rcode = dns.rcode.SERVFAIL
    assert answerer(docd) == 2
    first.rcode = dns.rcode.NXDOMAIN
    assert docd.query("a.test").rcode() == dns.rcode.NXDOMAIN
    assert len(second.queries) == 1


def test_the_longest_domain_wins_and_never_falls_back(lab, first, second):
    default = lab.dns_server()
    docd = lab.docd(
        upstream(default)
        + upstream(first, "Domains=corp.test other.test")
        + upstream(second, "Domains=lab.corp.test")
    )
    second.rcode = dns.rcode.SERVFAIL
    for name in ("corp.test", "x.OTHER.test", "x.lab.corp.test", "notcorp.test"):
        docd.query(name)
    assert [[query.name for query in server.queries] for server in (default, first, second)] == [
        ["notcorp.test"],
        ["corp.test", "x.other.test"],
        ["x.lab.corp.test"],
    ]


def test_silence_ends_in_servfail_and_few_log_lines(lab, first):
    first.silent = True
    docd = lab.docd(upstream(first) + resolver("Timeout=100ms"))
    client = Client(lab, docd, tcp=True)
    for n in range(300):
        client.send(f"n{n}.test")
    assert {client.receive().rcode() for _ in range(300)} == {dns.rcode.SERVFAIL}
    docd.wait_for_log(first.uri)
    assert 1 <= docd.log.count(first.uri) <= 5


def test_ids_and_ports_vary_and_queries_are_minimal(lab, first):
    relay = lab.relay(first.port)
    docd = lab.docd(f"[Upstream]\nURI=dns://127.0.0.1:{relay.port}\n")
    for _ in range(20):
        docd.query("a.test", flags=0)
    assert len({query.message.id for query in first.queries}) > 15
    assert len({datagram.client for datagram in relay.captured}) > 15
    for query in first.queries:
        assert query.message.flags == dns.flags.RD | dns.flags.AD
        assert (query.message.payload, query.message.ednsflags) == (1232, 0)


def test_a_query_over_coap_has_an_opt_record_only_for_do(lab, first):
    chain = lab.chain("unprotected", first)
    question = b"\1a\4test\0\0\1\0\1"
    chain.stub.query("A.TEST", payload=1232)
    assert chain.relay.up[-1].endswith(bytes.fromhex("ff 0000 0120 0001 0000 0000 0000") + question)
    chain.stub.query("A.TEST", want_dnssec=True)
    assert chain.relay.up[-1].endswith(question + bytes.fromhex("00 0029 04d0 0000 8000 0000"))


def test_a_server_without_edns_is_asked_without(lab, first):
    def handler(query):
        reply = first.answer(query)
        if query.message.edns >= 0:
            reply.answer.clear()
            reply.use_edns(False)
            reply.set_rcode(dns.rcode.FORMERR)
        return reply

    first.handler = handler
    assert answerer(lab.docd(upstream(first))) == 1


def test_a_name_may_hold_any_byte(lab, first):
    name = r"Hall\032printer\.\255._ipp._tcp.test."
    first.add(f'{name} 60 TXT "\\000" ""')
    first.add("\n".join(f"{name} 60 AAAA 2001:db8::{n}" for n in range(100)))  # needs TCP
    docd = lab.docd(upstream(first))
    assert docd.query(name, "TXT").answer[0][0].strings == (b"\0", b"")
    assert len(addresses(docd.query(name, "AAAA", tcp=True))) == 100
    assert {str(query.message.question[0].name) for query in first.queries} == {name.lower()}


def test_a_late_answer_to_the_first_try_counts(lab, first):
    def answer_the_first_try_only(query):
        first.silent = True
        return first.answer(query)

    first.handler, first.delay = answer_the_first_try_only, 1.3
    assert answerer(lab.docd(upstream(first))) == 1


def test_many_slow_answers_at_once(lab, first):
    first.delay = 1.3
    docd = lab.docd(upstream(first) + resolver("Timeout=30s"))
    client = Client(lab, docd)
    for n in range(150):
        client.send(f"n{n}.test")
    assert {client.receive().rcode() for _ in range(150)} == {dns.rcode.NXDOMAIN}

    def counted_all():
        traffic = statistics(docd)["upstreams"][0]["traffic"]
        queries = first.queries + first.pings
        return len(queries) == traffic["datagramsSent"] and (traffic, queries)

    traffic, queries = wait_until(counted_all)
    assert traffic["bytesSent"] == sum(len(query.wire) for query in queries)
    assert traffic["retransmissions"] == len(queries) - 150  # a ping counts as one


def test_many_large_answers_at_once(lab, first):
    data = "\n".join(f"big.test. 60 AAAA 2001:db8::{n}" for n in range(50))
    first.add(data + "".join(f"\nn{n}.test. 60 CNAME big.test." for n in range(60)))
    client = Client(lab, lab.docd(upstream(first)), tcp=True)
    client.socket.sendall(
        b"".join(
            client.frame(dns.message.make_query(f"n{n}.test", "AAAA").to_wire()) for n in range(60)
        )
    )
    assert [len(addresses(client.receive())) for _ in range(60)] == [50] * 60


def test_junk_over_tcp_is_not_asked_for_without_end(lab, first):
    def truncate_or_babble(query):
        if query.tcp:
            asyncio.get_running_loop().call_later(0.05, first.hang_up)
            return bytes(20)
        reply = dns.message.make_response(query.message)
        reply.flags |= dns.flags.TC
        return reply

    first.handler = truncate_or_babble
    assert lab.docd(upstream(first)).query("a.test").rcode() == dns.rcode.SERVFAIL
    assert sum(query.tcp for query in first.queries) == 3


def test_a_trace_shows_each_datagram(first):
    result = docctl("query", f"@{first.uri}", "a.test", "-t", "A", "--trace", check=True)
    assert result.stdout.count("DNS query") == len(first.queries)
    assert "DNS response" in result.stdout


@pytest.mark.namespaces
def test_a_link_local_server_and_never_resolv_conf(lab):
    namespaces.ip("address add fe80::53/64 dev lo nodad")
    namespaces.replace_file("/etc/resolv.conf", "nameserver 127.0.0.1\noptions use-vc\n")
    system = lab.dns_server(A_TEST, port=53)
    server = lab.enter_context(socket.socket(socket.AF_INET6, socket.SOCK_DGRAM))
    server.bind(("fe80::53", 53, 0, socket.if_nametoindex("lo")))
    server.settimeout(30)
    client = Client(lab, lab.docd("[Upstream]\nURI=dns://[fe80::53%25lo]\n"))
    client.send("a.test")
    wire, peer = server.recvfrom(512)
    server.sendto(dns.message.make_response(dns.message.from_wire(wire)).to_wire(), peer)
    assert client.receive().rcode() == dns.rcode.NOERROR
    assert system.queries == []


@pytest.mark.parametrize("silent", [False, True], ids=["refusing", "silent"])
def test_the_next_address_is_tried(lab, first, silent):
    if silent:
        lab.dns_server(host="127.0.0.2", port=first.port).silent = True
    docd = lab.docd(f"[Upstream]\nURI=dns://ns.test:{first.port}\nAddress=127.0.0.2 127.0.0.1\n")
    assert answerer(docd) == 1


def bootstrapped(server, *bootstrap_ports):
    bootstrap = " ".join(f"127.0.0.1:{port}" for port in bootstrap_ports)
    return f"[Upstream]\nURI=dns://ns.test:{server.port}\nBootstrap={bootstrap}\n"


def test_bootstrap_finds_the_server_and_follows_it_when_it_moves(lab, first):
    bootstrap = lab.dns_server("ns.test. 300 CNAME real.test.\nreal.test. 300 A 127.0.0.1")
    docd = lab.docd(bootstrapped(first, free_port(), bootstrap.port))
    assert bootstrap.queries == []
    assert answerer(docd) == answerer(docd) == 1
    assert sorted((query.name, query.type) for query in bootstrap.queries) == [
        ("ns.test", "A"),
        ("ns.test", "AAAA"),
    ]
    lab.dns_server("a.test. 0 A 192.0.2.2", host="127.0.0.2", port=first.port)
    bootstrap.add("real.test. 300 A 127.0.0.2")
    first.silent = True
    assert answerer(docd) == 2


def test_a_failed_bootstrap_says_why_and_is_tried_again(lab, first):
    bootstrap = lab.dns_server()
    docd = lab.docd(bootstrapped(first, bootstrap.port))
    assert docd.query("a.test").rcode() == dns.rcode.SERVFAIL
    docd.wait_for_log(f"cannot look up ns.test at 127.0.0.1:{bootstrap.port}: .* no address")
    bootstrap.add("ns.test. 300 A 127.0.0.1")
    wait_until(lambda: docd.query("a.test").answer)


@pytest.mark.parametrize("record", ["A 224.0.0.1", "A 0.0.0.0", "AAAA ff02::1"])
def test_bootstrap_takes_only_unicast_addresses(lab, first, record):
    """libcoap would send to a group past Interface=, and a blocked name is often 0.0.0.0."""
    docd = lab.docd(bootstrapped(first, lab.dns_server(f"ns.test. 300 {record}").port))
    assert docd.query("a.test").rcode() == dns.rcode.SERVFAIL
    docd.wait_for_log("cannot look up ns.test .* no address")


def test_a_coap_upstream_is_found_by_bootstrap(lab, first):
    bootstrap = lab.dns_server("doc.test. 300 A 127.0.0.1")
    config = lab.gateway("oscore", first).upstream(host="doc.test")
    assert answerer(lab.docd(f"{config}Bootstrap=127.0.0.1:{bootstrap.port}\n")) == 1


def test_an_open_coap_lookup_tries_a_failed_bootstrap_again(lab, first):
    bootstrap = lab.dns_server()
    config = lab.gateway("oscore", first).upstream(host="doc.test")
    docd = lab.docd(f"{config}Bootstrap=127.0.0.1:{bootstrap.port}\n[Resolver]\nTimeout=20s")
    with ThreadPoolExecutor() as pool:
        lookup = pool.submit(answerer, docd)
        docd.wait_for_log("cannot look up doc.test")
        bootstrap.add("doc.test. 300 A 127.0.0.1")
        assert lookup.result() == 1


def test_an_observed_name_is_kept_fresh_without_a_client(lab):
    server = lab.dns_server("a.test. 2 A 192.0.2.1")
    chain = lab.chain("oscore", server, upstream="Observe=a.test", resolver="MinTTL=1h")
    wait_until(lambda: server.asked("a.test", "A") and server.asked("a.test", "AAAA"))
    assert chain.stub.getent("ahostsv4", "a.test").addresses == ["192.0.2.1"]
    # With MinTTL= no lookup goes upstream, so only news can change the cache and the shared table.
    server.add("a.test. 2 A 192.0.2.2")
    wait_until(lambda: answerer(chain.stub) == 2)
    assert chain.stub.getent("ahostsv4", "a.test").addresses == ["192.0.2.2"]
