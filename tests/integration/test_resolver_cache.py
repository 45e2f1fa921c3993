"""The cache: lifetimes, stale answers, its size, shared exchanges and reloads."""

import itertools
import threading

import dns.message
import dns.rcode
import dns.rrset
import pytest

from plain_dns import A_TEST, Client, resolver, statistics, upstream
from rig import Clock, addresses, wait_until

STALE_TTL = 30
DAY = 86400


@pytest.fixture(scope="module")
def clock(tmp_path_factory):
    return Clock(tmp_path_factory.mktemp("clock"))


@pytest.fixture
def server(lab):
    return lab.dns_server("a.test. 1000 A 192.0.2.1")


@pytest.fixture
def start(lab, server, clock):
    return lambda *settings: lab.docd(upstream(server) + resolver(*settings), env=clock.env)


def ttl(docd, name="a.test"):
    reply = docd.query(name)
    return (reply.answer or reply.authority)[0].ttl


def test_an_answer_ages_and_expires(start, server, clock):
    docd = start()
    assert ttl(docd) == 1000
    clock.suspend(400)
    assert 500 < ttl(docd) <= 600
    assert len(server.queries) == 1
    clock.suspend(600)
    server.add("a.test. 1000 A 192.0.2.2")
    assert addresses(docd.query("a.test")) == ["192.0.2.2"]


def test_denials_are_cached_for_the_soa_minimum(start, server, clock):
    def handler(query):
        reply = server.answer(query)
        soa = dns.rrset.from_text("test.", 5000, "IN", "SOA", "ns.test. h.test. 1 1 1 1 300")
        reply.authority = [] if query.name == "no-soa.test" else [soa]
        return reply

    def ask_all():
        assert docd.query("gone.test").rcode() == dns.rcode.NXDOMAIN
        assert docd.query("a.test", "MX").rcode() == dns.rcode.NOERROR
        assert docd.query("no-soa.test").rcode() == dns.rcode.NXDOMAIN
        return [len(server.asked(name)) for name in ("gone.test", "a.test", "no-soa.test")]

    server.handler = handler
    docd = start()
    assert ttl(docd, "gone.test") == 300
    assert ask_all() == [1, 1, 1]
    assert ask_all() == [1, 1, 2]
    clock.suspend(300)
    assert ask_all() == [2, 2, 3]


def test_ttls_are_capped(start, server):
    server.add(f"a.test. {100 * DAY} A 192.0.2.1")
    assert ttl(start()) == 7 * DAY


def test_ttl_0_is_not_cached_and_leaves_nothing_stale(start, server, clock):
    docd = start()
    docd.query("a.test")
    clock.suspend(1000)
    server.add("a.test. 0 A 192.0.2.2")
    assert ttl(docd) == 0
    server.rcode = dns.rcode.SERVFAIL
    assert docd.query("a.test").rcode() == dns.rcode.SERVFAIL


def test_min_ttl_keeps_an_answer_for_local_clients_alone(lab, server, clock):
    server.add("a.test. 0 A 192.0.2.1")
    gateway = lab.gateway("oscore", server, resolver="MinTTL=500", env=clock.env)
    assert ttl(gateway.docd) == 500
    clock.suspend(100)
    assert 300 < ttl(gateway.docd) <= 400
    assert len(server.queries) == 1
    assert ttl(lab.docd(gateway.upstream())) == 0
    assert len(server.queries) == 2


def test_an_expired_answer_is_revalidated_with_the_upstream_that_gave_it(lab, server, clock):
    gateways = [lab.gateway("oscore", server) for _ in range(2)]
    config = "".join(gateway.upstream() for gateway in gateways) + resolver("ServeStale=0")
    stub = lab.docd(config, env=clock.env)
    stub.query("a.test")
    for revalidations in (1, 1):  # the second time, the other gateway answers
        clock.suspend(1000)
        assert addresses(stub.query("a.test")) == ["192.0.2.1"]
        assert statistics(stub)["cache"]["revalidations"] == revalidations
        gateways.pop(0).docd.stop()


def test_stale_answers_stand_in_for_errors_for_a_while(start, server, clock):
    docd = start("ServeStale=1h")
    docd.query("a.test")
    docd.query("a.test", "AAAA")
    docd.query("gone.test")
    server.rcode = dns.rcode.SERVFAIL
    clock.suspend(1000)
    assert ttl(docd) == STALE_TTL
    assert docd.query("a.test", "AAAA").rcode() == dns.rcode.NOERROR
    assert docd.query("gone.test").rcode() == dns.rcode.SERVFAIL  # never "no such name"
    clock.suspend(3600)
    assert docd.query("a.test").rcode() == dns.rcode.SERVFAIL


def test_serve_stale_can_be_turned_off(start, server, clock):
    docd = start("ServeStale=0")
    docd.query("a.test")
    server.rcode = dns.rcode.SERVFAIL
    clock.suspend(1000)
    assert docd.query("a.test").rcode() == dns.rcode.SERVFAIL


def test_stale_answers_through_an_outage(lab, start, server, clock):
    server.add("b.test. 1000 A 192.0.2.2")
    docd = start("Timeout=120s")
    docd.query("a.test")
    docd.query("b.test")
    server.silent = True
    clock.suspend(1000)
    assert ttl(docd) == STALE_TTL
    docd.wait_for_log("no answer within")

    # Now that the outage is known, a stale answer overtakes a later local one.
    client = Client(lab, docd)
    client.send("b.test", id=1)
    client.send("localhost", id=2)
    assert [client.receive().id for _ in range(2)] == [1, 2]

    wait_until(lambda: len(server.asked("b.test")) > 1, "a refresh behind the stale answer")
    server.add("b.test. 1000 A 192.0.2.3")
    server.silent = False
    wait_until(lambda: addresses(docd.query("b.test")) == ["192.0.2.3"])


def test_a_full_cache_drops_the_least_recently_used(start, server):
    docd = start("CacheSize=4K")
    for n in range(60):
        docd.query("a.test")
        docd.query(f"n{n}.test")
    docd.query("n0.test")
    docd.query("n59.test")
    assert [len(server.asked(f"{name}.test")) for name in ("a", "n0", "n59")] == [1, 2, 1]


def test_equal_questions_share_one_exchange(lab, start, server):
    docd = start()
    server.silent = True
    client = Client(lab, docd)
    for n in range(40):
        client.send("A.test" if n % 3 else "a.test", "A" if n % 2 else "AAAA", id=n)
    docd.query("localhost")
    server.silent = False
    replies = [client.receive() for _ in range(40)]
    assert {reply.id: len(reply.answer) for reply in replies} == {n: n % 2 for n in range(40)}
    assert statistics(docd)["upstreams"][0]["queries"] == 2


def test_a_greedy_client_leaves_room_for_others(lab, start, server):
    docd = start("Timeout=120s")
    server.silent = True

    def fill(client):
        """Asks until docd refuses, and returns how many questions that took."""
        for count in itertools.count(100, 100):
            for number in range(count, count + 100):
                client.send_wire(number.to_bytes(2) + question[2:])
            client.send("localhost", id=1)
            if (reply := client.receive()).id != 1:
                assert reply.rcode() == dns.rcode.SERVFAIL
                return count

    question = dns.message.make_query("slow.test", "A", id=0).to_wire()
    assert fill(Client(lab, docd)) == 1400
    server.handler = lambda query: server.answer(query) if query.name != "slow.test" else None
    server.silent = False

    def is_served(source):
        client = Client(lab, docd, source=source)
        client.send(f"{client.socket.getsockname()[1]}.test")
        return client.receive().rcode() == dns.rcode.NXDOMAIN

    # Two tries, since one newcomer in a thousand hashes to the greedy one's allowance.
    assert is_served("127.0.0.1") or is_served("127.0.0.1")
    while fill(Client(lab, docd)) > 100:
        pass
    assert is_served("127.0.0.2") or is_served("127.0.0.3")


def test_a_reload_drops_only_what_goes_elsewhere_now(lab, start, server):
    server.add("db.corp.test. 1000 A 192.0.2.2")
    corp = lab.dns_server("db.corp.test. 1000 A 10.0.0.2")
    docd = start()
    docd.query("a.test")
    docd.query("db.corp.test")
    docd.reload(upstream(corp, "Domains=corp.test") + upstream(server))
    assert addresses(docd.query("db.corp.test")) == ["10.0.0.2"]
    assert addresses(docd.query("a.test")) == ["192.0.2.1"]
    assert len(server.queries) == 2


def test_an_open_lookup_survives_a_reload(lab, start, server):
    docd = start("Timeout=120s")
    client = Client(lab, docd)
    server.silent = True
    client.send("a.test")
    wait_until(lambda: server.queries)
    docd.reload()
    server.silent = False
    assert addresses(client.receive()) == ["192.0.2.1"]


def test_a_reload_to_protection_forgets_what_came_without(lab, start, server):
    docd = start("Timeout=120s")
    docd.query("a.test")
    client = Client(lab, docd)
    server.silent = True
    client.send("open.test")
    wait_until(lambda: server.asked("open.test"))
    protected = lab.dns_server("a.test. 60 A 192.0.2.2\nopen.test. 60 A 192.0.2.3")
    docd.reload(lab.gateway("oscore", protected).upstream())
    assert addresses(client.receive()) == ["192.0.2.3"]
    assert addresses(docd.query("a.test")) == ["192.0.2.2"]


@pytest.mark.parametrize("mode", ["oscore", "psk", "certificate", "edhoc", "group"])
def test_a_reload_forgets_what_came_under_a_withdrawn_key(lab, server, mode):
    old, new = lab.gateway(mode, server), lab.gateway(mode, server, start=False)
    docd = lab.docd(old.upstream())
    assert addresses(docd.query("a.test")) == ["192.0.2.1"]
    docd.reload()
    assert "a.test" in docd.docctl("show-cache").stdout
    docd.reload(new.upstream(old.port))
    assert "reload failed" not in docd.log
    assert "a.test" not in docd.docctl("show-cache").stdout


def test_reloads_under_load_lose_no_lookup(lab):
    servers = [lab.dns_server(A_TEST.replace(" 60 ", " 0 ")) for _ in range(2)]
    for server in servers:
        server.delay = 0.02
    configs = [upstream(servers[0]), upstream(servers[1]) + upstream(servers[0])]
    docd = lab.docd(configs[0])

    def reload_often():
        for n in range(30):
            docd.reload(configs[n // 2 % 2])

    reloader = threading.Thread(target=reload_often)
    clients = [Client(lab, docd), Client(lab, docd, tcp=True)]
    numbers = itertools.count()
    reloader.start()
    while reloader.is_alive():
        for client in clients:
            for name in ("a.test", *(f"n{next(numbers)}.test" for _ in range(9))):
                client.send(name)
        for client in clients:
            rcodes = sorted(client.receive().rcode() for _ in range(10))
            assert rcodes == [dns.rcode.NOERROR] + [dns.rcode.NXDOMAIN] * 9
    assert docd.notifications.count("READY=1") == 31
