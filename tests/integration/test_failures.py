"""Extended DNS Errors (RFC 8914), cached failures (RFC 9520) and stale answers, end to end."""

import json
import time

import dns.edns
import dns.flags
import dns.message
import dns.rcode
import pytest

import coap_client
from encrypted_dns import serve
from paths import EVERY, Path, error_codes, extended_errors
from plain_dns import A_TEST, Client, resolver, statistics, upstream
from rig import addresses, release, require_program, run, wait_until

OTHER, STALE, BOGUS, CACHED, NOT_READY, BLOCKED = 0, 3, 6, 13, 14, 15
PROHIBITED, NOT_AUTHORITATIVE, NOT_SUPPORTED, NO_AUTHORITY = 18, 20, 21, 22
SHORTEST_HOLD_S, LONGEST_HOLD_S = 2, 30


def with_error(server, code, text=None):
    def handler(query):
        reply = server.answer(query)
        reply.use_edns(0, options=[dns.edns.EDEOption(code, text)])
        return reply

    server.handler = handler


def ask(docd, name, rdtype="A", **options):
    return docd.query(name, rdtype, use_edns=0, **options)


def query_json(docd, *arguments):
    return json.loads(docd.docctl("query", "--json", *arguments).stdout)


def test_our_own_failures_and_refusals_say_why(lab):
    server = lab.dns_server()
    server.silent = True
    docd = lab.docd()
    assert extended_errors(ask(docd, "a.test")) == [(NOT_READY, "no upstream is configured")]
    docd.reload(upstream(server, "Domains=test") + resolver("Timeout=50ms"))
    assert error_codes(ask(docd, "a.example")) == [NOT_AUTHORITATIVE]
    for tcp in (False, True):
        assert error_codes(ask(docd, "a.test", tcp=tcp)) == [NO_AUTHORITY]
    plain = docd.query("a.test")
    assert (plain.rcode(), plain.edns, plain.additional) == (dns.rcode.SERVFAIL, -1, [])

    answer = query_json(docd, "a.test")
    assert (answer["failure"], answer["code"]) == ("timeout", "timeout")
    assert answer["extendedError"]["name"] == "No Reachable Authority"
    counts = statistics(docd)["failures"]
    assert (counts["no_upstream"], counts["no_domain"], counts["timeout"]) == (1, 1, 5)


@pytest.mark.parametrize(
    ("allow", "rdtype", "code"),
    [("192.0.2.0/24", "A", PROHIBITED), ("127.0.0.1", "AXFR", NOT_SUPPORTED)],
)
def test_a_refusal_has_its_code_only_where_that_amplifies_nothing(lab, allow, rdtype, code):
    docd = lab.docd(start=False)
    docd.config_file.write_text(f"{docd.config_file.read_text()}Allow={allow}\n")
    docd.start()
    cookie = dns.edns.GenericOption(dns.edns.COOKIE, bytes(8))
    assert error_codes(ask(docd, "a.test", rdtype, options=[cookie])) == [code]
    assert error_codes(ask(docd, "a.test", rdtype)) == []


def test_kdig_reads_the_error_over_quic(lab):
    server = serve(lab, "quic-streams")
    server.dns.rcode = dns.rcode.SERVFAIL
    with_error(server.dns, BOGUS, "no valid signature")
    where = ["@127.0.0.1", "-p", server.port]
    result = run(require_program("kdig"), "+quic", "+timeout=20", *where, "n1.test", check=True)
    assert "EDE: 6 (DNSSEC Bogus): 'upstream: no valid signature'" in result.stdout


@pytest.mark.parametrize("transport", EVERY)
def test_an_upstreams_error_is_passed_on_and_fifty_equal_questions_cross_once(lab, transport):
    path = Path(lab, transport)
    path.dns.rcode = dns.rcode.SERVFAIL
    with_error(path.dns, BOGUS)
    started = time.monotonic()
    replies = [path.ask("a.test") for _ in range(50)]
    expired_holds = (time.monotonic() - started) // SHORTEST_HOLD_S
    assert {(r.rcode(), error_codes(r)[0]) for r in replies} == {(dns.rcode.SERVFAIL, BOGUS)}
    assert sum(error_codes(reply) == [BOGUS, CACHED] for reply in replies) >= 49 - expired_holds
    assert 1 <= path.report("statistics")["upstreams"][0]["queries"] <= 1 + expired_holds


def test_an_error_is_text_however_it_is_written_and_docctl_shows_it(lab):
    server = lab.dns_server()
    server.rcode = dns.rcode.SERVFAIL
    with_error(server, BOGUS, "\x1b[2J" + "é" * 300)
    docd = lab.docd(upstream(server))
    [(_, text)] = extended_errors(ask(docd, "a.test"))
    assert text.startswith(r"upstream: \027[2J\195\169") and len(text) < 100
    result = docd.docctl("query", "b.test")
    assert r"SERVFAIL (EDE 6 DNSSEC Bogus, upstream: \027[2J" in result.stderr
    assert query_json(docd, "c.test")["code"] == "server_error"


def test_a_denial_keeps_its_code_in_both_caches(lab):
    path = Path(lab, "oscore", upstream="Format=cbor")
    with_error(path.dns, BLOCKED)
    for _ in range(2):
        for _ in range(2):
            reply = path.ask("ads.test")
            assert (reply.rcode(), error_codes(reply)) == (dns.rcode.NXDOMAIN, [BLOCKED])
        path.stub.docctl("flush-caches", check=True)
    assert len(path.dns.queries) == 1


def test_the_error_gives_way_to_the_records(lab):
    server = lab.dns_server(f"a.test. 60 TXT {'x' * 230} {'x' * 226}")
    with_error(server, BLOCKED, "x" * 50)
    server.add(f"b.test. 60 TXT {'x' * 230} {'x' * 232}")
    docd = lab.docd(upstream(server))
    short, none = (ask(docd, name, "TXT", payload=512) for name in ("a.test", "b.test"))
    assert (extended_errors(short), extended_errors(none)) == ([(BLOCKED, "")], [])
    assert short.answer and none.answer and not (short.flags | none.flags) & dns.flags.TC


def test_a_failure_is_held_ever_longer_until_a_flush_or_an_answer(lab):
    path = Path(lab, "dns", A_TEST, clock=True)
    path.dns.rcode = dns.rcode.REFUSED
    for hold_s in (2, 4, 8, 16):
        assert error_codes(path.ask("a.test")) == [OTHER]
        path.pass_time(hold_s)
    assert error_codes(path.ask("a.test")) == [OTHER]
    path.dns.rcode = None
    path.pass_time(16)
    held = path.ask("a.test")
    assert (held.rcode(), error_codes(held)) == (dns.rcode.REFUSED, [OTHER, CACHED])
    assert path.ask("a.test", "AAAA").rcode() == dns.rcode.NOERROR
    path.stub.docctl("flush-caches", check=True)
    assert addresses(path.ask("a.test")) == ["192.0.2.1"]


def test_the_failure_of_a_dead_path_is_not_cached(lab):
    path = Path(lab, "dns", A_TEST, resolver="Timeout=100ms")
    with path.relay.silent():
        for _ in range(3):
            assert error_codes(path.ask("a.test")) == [NO_AUTHORITY]
    wait_until(lambda: addresses(path.ask("a.test")))
    assert path.report("statistics")["events"]["failureCacheHits"] == 0


@pytest.mark.parametrize(
    ("transport", "upstream_lines"),
    [("oscore", ""), ("oscore", "Format=cbor"), ("dtls-psk", ""), ("quic-datagrams", "")],
)
def test_a_stale_answer_from_the_gateway_is_not_fresh(lab, transport, upstream_lines):
    path = Path(lab, transport, A_TEST, upstream=upstream_lines, resolver="MinTTL=2min", clock=True)
    assert error_codes(path.ask("a.test")) == []
    path.dns.rcode = dns.rcode.SERVFAIL
    path.pass_time(121)
    for _ in range(2):
        reply = path.ask("a.test")
        assert (addresses(reply), reply.answer[0].ttl) == (["192.0.2.1"], 30)
        assert error_codes(reply) == [STALE]
    assert path.report("query", "-4", "a.test")["source"] == "stale"
    assert path.report("show-cache")["stale"]

    path.dns.add("a.test. 60 A 192.0.2.2")
    path.dns.rcode = None
    path.pass_time(LONGEST_HOLD_S - 1)
    wait_until(lambda: addresses(path.ask("a.test")) == ["192.0.2.2"])
    assert error_codes(path.ask("a.test")) == []


def stale_gateway(lab):
    server = lab.dns_server("a.test. 1 A 192.0.2.1")
    gateway = lab.gateway("unprotected", server)
    gateway.docd.query("a.test")
    server.rcode = dns.rcode.SERVFAIL
    wait_until(lambda: error_codes(ask(gateway.docd, "a.test")) == [STALE])
    return gateway


def test_other_devices_get_a_stale_answer_as_before(lab):
    gateway = stale_gateway(lab)
    client = coap_client.Client(lab, gateway.port)

    def fetch(**options):
        return client.ask(coap_client.fetch(None, payload=coap_client.query("a.test", **options)))

    plain, stub, with_edns = fetch(), fetch(flags=dns.flags.RD | dns.flags.AD), fetch(use_edns=0)
    assert {response.opt.max_age for response in (plain, stub, with_edns)} == {30}
    assert plain.payload[10:12] == b"\0\0"
    assert stub.payload[len(plain.payload) :] == bytes.fromhex("00 ff0f 0001 00000000 0002 0003")
    assert error_codes(coap_client.answer(with_edns)) == [STALE]

    for lines in ("", "Format=cbor"):
        old = lab.docd(gateway.upstream() + lines, build=release.build())
        reply = old.query("a.test")
        assert (addresses(reply), reply.answer[0].ttl, reply.additional) == (["192.0.2.1"], 30, [])


@pytest.mark.parametrize("transport", ["oscore", "dtls-psk", "quic-streams"])
def test_the_gateway_gives_up_before_the_device_and_a_late_answer_is_kept(lab, transport):
    settings = "Timeout=400s"
    path = Path(lab, transport, A_TEST, resolver=settings, gateway=settings, clock=True)
    path.ask("first.test")
    path.ignore("a.test")
    client = path.client()
    client.send("a.test", use_edns=0)
    wait_until(lambda: path.dns.asked("a.test"))
    path.pass_time(321)
    reply = client.receive()
    assert reply.rcode() == dns.rcode.SERVFAIL
    assert extended_errors(reply)[0][0] == NO_AUTHORITY
    assert "upstream" in extended_errors(reply)[0][1]
    assert path.report("statistics")["failures"]["server_error"] == 1
    assert statistics(path.gateway)["queries"]["inFlight"] == 1


def test_an_answer_that_comes_after_the_timeout_fills_the_cache(lab):
    path = Path(lab, "dns", A_TEST, resolver="Timeout=100ms")
    path.relay.delay = 0.2
    assert path.ask("a.test").rcode() == dns.rcode.SERVFAIL
    wait_until(lambda: path.report("statistics")["cache"]["entries"] == 1)
    assert addresses(path.ask("a.test")) == ["192.0.2.1"]


def test_a_repeated_query_takes_no_slot_and_is_answered_once(lab):
    server = lab.dns_server(A_TEST)
    server.silent = True
    docd = lab.docd(upstream(server) + resolver("Timeout=120s"))
    client, neighbour = Client(lab, docd), Client(lab, docd)
    for _ in range(20):
        client.send("a.test", id=7)
    client.send("a.test", id=8)
    client.send("A.test", id=7)
    client.send("a.test", "AAAA", id=7)
    neighbour.send("a.test", id=7)
    wait_until(lambda: statistics(docd)["queries"]["total"] == 5)
    server.silent = False
    replies = sorted((r.id, r.question[0].to_text()) for r in (client.receive() for _ in range(4)))
    assert replies == [
        (7, "A.test. IN A"),
        (7, "a.test. IN A"),
        (7, "a.test. IN AAAA"),
        (8, "a.test. IN A"),
    ]
    assert addresses(neighbour.receive()) == ["192.0.2.1"]
    client.send("a.test", id=7)
    client.send("localhost", id=9)
    assert [client.receive().id for _ in range(2)] == [7, 9]
    assert statistics(docd)["events"]["repeatedQueries"] == 19
