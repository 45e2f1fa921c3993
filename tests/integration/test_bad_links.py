"""Slow names and bad links, on each transport that they can befall."""

import dns.rcode
import pytest

import sloppy
from harness import side_by_side
from paths import ENCRYPTED, EVERY, Path, error_codes
from plain_dns import A_TEST, statistics
from rig import addresses, free_port, namespaces, wait_until

WWW, MOVED = "www.test. 1 A 192.0.2.1", "www.test. 1 A 192.0.2.2"
LARGE = "\n".join(f"large.test. 60 TXT {n} {'x' * 245}" for n in range(12))
NETWORK_ERROR = 23


def traffic(path):
    return path.report("statistics")["upstreams"][0]["traffic"]


def assert_is_healthy(path):
    """The stub sees a change at once."""
    path.dns.add(MOVED)
    assert path.report("status")["upstreams"][0]["state"] == "up"
    reply = path.ask("www.test")
    assert (addresses(reply), error_codes(reply)) == (["192.0.2.2"], [])


def datagrams_for_a_dead_name(lab, transport):
    path = Path(lab, transport, WWW, clock=True)
    path.relay.delay = 0.01
    path.warm_up()
    assert path.report("query", "www.test")["outcome"] == "found"
    path.ignore("dead.test")
    path.settle(0.1)
    path.relay.captured.clear()
    handshakes, client = traffic(path)["handshakes"], path.client()
    for rdtype in ("A", "AAAA"):
        client.send("dead.test", rdtype)
    lookups = []
    for _ in range(15):
        path.settle()
        lookups.append(statistics(path.gateway or path.stub)["cache"]["misses"])
        path.pass_time(1)
    assert [client.receive().rcode() for _ in range(2)] == [dns.rcode.SERVFAIL] * 2
    count = len(path.relay.captured)
    assert traffic(path)["handshakes"] == handshakes
    assert lookups[4] == lookups[-1], "later retries have taken slots at the gateway"
    assert_is_healthy(path)
    return count


@pytest.mark.parametrize("transport", EVERY)
def test_a_name_that_is_never_answered_costs_little_and_harms_no_other(lab, transport):
    """A stall of the machine looks like a loss, and adds datagrams, so the least count is taken."""
    assert any(datagrams_for_a_dead_name(lab, transport) <= 12 for _ in range(4))


@pytest.mark.parametrize("transport", EVERY)
def test_nothing_follows_an_answer(lab, transport):
    path = Path(lab, transport, clock=True)
    path.warm_up()
    path.settle(0.1)
    path.relay.captured.clear()
    for _ in range(5):
        path.pass_time(2)
        path.settle()
    assert path.relay.captured == []


@pytest.mark.parametrize("transport", EVERY)
def test_a_garbled_or_oversized_answer_harms_no_other_name(lab, transport):
    path = Path(lab, transport, f"{WWW}\n{LARGE}", clock=True)
    path.ask("www.test")
    path.dns.handler = lambda query: (
        sloppy.reply(query, [sloppy.address()[:-2]], additional=[])
        if query.name == "garbled.test"
        else path.dns.answer(query)
    )
    assert path.ask("garbled.test").rcode() == dns.rcode.SERVFAIL
    if transport == "dtls-psk":
        assert path.report("query", "-t", "TXT", "large.test")["code"] == "too_large"
    path.settle()
    path.pass_time(2)
    assert_is_healthy(path)


@pytest.mark.namespaces
def test_without_a_route_lookups_fail_at_once_and_the_first_one_with_it_works(lab):
    namespaces.ip("address add 192.0.2.53/32 dev lo")
    paths = [Path(lab, t, A_TEST, resolver="Timeout=600s", host="192.0.2.53") for t in EVERY]
    for _ in ("never reached", "reached before"):
        namespaces.ip("address del 192.0.2.53/32 dev lo")
        for transport, path in zip(EVERY, paths, strict=True):
            path.stub.docctl("flush-caches", check=True)
            assert error_codes(path.ask("a.test")) == [NETWORK_ERROR], transport
            answer = path.report("query", "a.test")
            assert answer["code"] == "no_route", transport
            assert "Network is unreachable" in answer["reason"], transport
        namespaces.ip("address add 192.0.2.53/32 dev lo")
        for transport, path in zip(EVERY, paths, strict=True):
            assert addresses(path.ask("a.test")) == ["192.0.2.1"], transport


@pytest.mark.parametrize("transport", EVERY)
def test_an_hour_of_stale_answers_is_quiet_and_ends_with_the_next_miss(lab, transport):
    path = Path(lab, transport, f"{WWW}\n{A_TEST}", clock=True)
    path.warm_up()
    path.ask("www.test")
    path.settle()
    client = path.client()
    with path.relay.silent():
        path.relay.captured.clear()
        for _ in range(120):
            for _ in range(5):
                path.pass_time(5)
            client.send("www.test")
            path.wake()
            path.pass_time(5)
            assert addresses(client.receive()) == ["192.0.2.1"]
        path.settle()
    assert sum(map(len, path.relay.up)) < (160_000 if "quic" in transport else 16_000)
    assert addresses(path.ask("a.test")) == ["192.0.2.1"]


def test_a_slow_link_whose_nat_forgets_still_answers(lab):
    def look_up(path):
        path.relay.delay = 0.5
        path.warm_up(2)
        path.relay.change_source_port()
        return addresses(path.ask("a.test"))

    paths = [Path(lab, transport, A_TEST) for transport in ENCRYPTED]
    assert side_by_side(look_up, paths) == [["192.0.2.1"]] * len(paths)


@pytest.mark.parametrize("transport", ["psk", "dtls-psk", "quic-datagrams"])
def test_an_icmp_error_does_not_end_a_session(lab, transport):
    path = Path(lab, transport, A_TEST, clock=True)
    path.relay.delay = 0.1
    path.warm_up(1)
    path.settle()
    client = path.client()
    with path.relay.closed():
        client.send("a.test")
        path.wake()
    assert addresses(client.receive()) == ["192.0.2.1"]
    assert len({datagram.client for datagram in path.relay.captured}) == 1
    assert traffic(path)["handshakes"] == 1


def test_of_two_slow_servers_the_first_answer_counts(lab):
    def two_servers(records, delay):
        port = free_port()
        servers = [lab.dns_server(records, host=f"127.0.0.{n}", port=port) for n in (1, 2)]
        for server in servers:
            server.delay = delay
        return port

    port = two_servers(A_TEST, 2)
    by_address = lab.docd(f"[Upstream]\nURI=dns://ns.test:{port}\nAddress=127.0.0.1 127.0.0.2")
    gateway = lab.gateway("oscore", lab.dns_server(A_TEST))
    port = two_servers("doc.test. 60 A 127.0.0.1", 3.5)
    bootstrap = f"Bootstrap=127.0.0.1:{port} 127.0.0.2:{port}"
    by_bootstrap = lab.docd(gateway.upstream(host="doc.test") + bootstrap)
    replies = side_by_side(lambda docd: docd.query("a.test"), [by_address, by_bootstrap])
    assert [addresses(reply) for reply in replies] == [["192.0.2.1"]] * 2


def test_a_round_trip_above_the_timeout_is_named_and_late_answers_fill_the_cache(lab):
    def look_up(path):
        path.relay.delay = 0.4
        assert path.ask("a.test").rcode() == dns.rcode.SERVFAIL
        wait_until(lambda: path.report("statistics")["cache"]["entries"])
        assert addresses(path.ask("a.test")) == ["192.0.2.1"]
        return path.report("query", "b.test")

    paths = [Path(lab, transport, A_TEST, resolver="Timeout=300ms") for transport in EVERY]
    for transport, answer in zip(EVERY, side_by_side(look_up, paths), strict=True):
        assert (answer["failure"], answer["code"]) == ("timeout", "slow_link"), transport
        assert "raise Timeout=" in answer["reason"]


@pytest.mark.parametrize("transport", ["oscore", "edhoc", "psk", "dns"])
def test_large_answers_cross_a_path_that_drops_large_datagrams(lab, transport):
    path = Path(lab, transport, "\n".join(LARGE.splitlines()[:3]))
    path.warm_up()
    path.relay.tamper = lambda datagram: datagram.data if len(datagram.data) <= 548 else None
    if transport == "dns":  # the relay has no TCP
        path.stub.reload(f"[Upstream]\nURI={path.dns.uri}")
        path.dns.handler = lambda query: (
            path.dns.answer(query) if query.tcp or query.message.payload <= 548 else None
        )
    assert len(path.ask("large.test", "TXT").answer[0]) == 3
    assert sum(len(datagram.data) for datagram in path.relay.captured if datagram.lost) < 8000


@pytest.mark.parametrize("transport", ENCRYPTED)
def test_a_reload_with_the_same_file_sends_nothing(lab, transport):
    path = Path(lab, transport, A_TEST)
    path.warm_up(1)
    path.settle(0.1)
    before, handshakes = len(path.relay.captured), traffic(path)["handshakes"]
    path.stub.reload()
    path.settle()
    assert len(path.relay.captured) == before
    assert addresses(path.ask("a.test")) == ["192.0.2.1"]
    assert traffic(path)["handshakes"] == handshakes
    assert len({datagram.client for datagram in path.relay.captured}) == 1
