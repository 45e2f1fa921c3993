"""What glibc, unbound and dnsmasq all get an address from, docd gets one from."""

import itertools
from unittest import mock

import dns.edns
import dns.flags
import dns.message
import dns.query
import dns.rcode
import pytest

import sloppy
from encrypted_dns import upstream_section
from harness import peers, side_by_side
from paths import Path
from peers import doq, is_bound
from plain_dns import A_TEST, Client, resolver, upstream
from rig import Authority, Clock, addresses, packages, run, wait_until
from sloppy import NO_ANSWERS, RIGHT, SLOPPY

PEERS = ("glibc", "unbound", "dnsmasq")
UNBOUND, DNSMASQ = "127.0.0.2", "127.0.0.3"
# No peer's patience is tested here, and none must hold up the test.
RESOLV_CONF = "nameserver {}\nsearch .\noptions timeout:2 attempts:1\n"
WITH_RESOLV_CONF = 'mount --bind "$1" /etc/resolv.conf && getent -A -s hosts:dns ahosts "$2"'
NOT_REQUIRED = {"EDNS: REFUSED", "TC over TCP too"}  # unbound fails too


def through_glibc(lab, name_server, name):
    file = lab.dir / f"{name}-{name_server}"
    file.write_text(RESOLV_CONF.format(name_server))
    return RIGHT in run("unshare", "--mount", "sh", "-c", WITH_RESOLV_CONF, "-", file, name).stdout


def test_docd_gets_an_address_where_its_peers_do(lab, request, monkeypatch):
    if not (root := packages.in_namespaces(request, "unbound", "dnsmasq-base", complete=True)):
        return
    monkeypatch.setattr(peers, "FOLDER", root)
    hosts = {case: f"127.0.1.{n + 1}" for n, case in enumerate(SLOPPY)}
    zones = {case: f"z{n}.test" for n, case in enumerate(SLOPPY)}
    for case, handler in SLOPPY.items():
        lab.dns_server(host=hosts[case], port=53).handler = handler
    nowhere = ("127.0.2.1", 53)
    forward = "".join(
        f"\nforward-zone:\nname: {zones[c]}\nforward-addr: {hosts[c]}" for c in SLOPPY
    )
    peers.unbound(lab, UNBOUND, nowhere, forward=forward)
    servers = "\n".join(f"server=/{zones[case]}/{hosts[case]}" for case in SLOPPY)
    peers.dnsmasq(lab, DNSMASQ, nowhere, more=servers)
    docds = {case: lab.docd(f"[Upstream]\nURI=dns://{hosts[case]}") for case in SLOPPY}

    def resolves(trial):
        case, who = trial
        name = f"www.{zones[case]}"
        if who == "docd":
            return docds[case].getent("ahosts", name).addresses == [RIGHT]
        name_server = {"glibc": hosts[case], "unbound": UNBOUND, "dnsmasq": DNSMASQ}[who]
        return through_glibc(lab, name_server, name)

    trials = list(itertools.product(SLOPPY, (*PEERS, "docd")))
    got = dict(zip(trials, side_by_side(resolves, trials), strict=True))
    for case in SLOPPY:
        print(
            f"{case:40}", *(who if got[case, who] else "-" * len(who) for who in (*PEERS, "docd"))
        )
    by_all_peers = {case for case in SLOPPY if all(got[case, peer] for peer in PEERS)}
    assert len(by_all_peers) >= 10, "the peers hardly work, so this compares nothing"
    assert {case for case in SLOPPY if not got[case, "docd"]} <= NOT_REQUIRED - by_all_peers


def test_only_the_answer_to_the_question_counts(lab):
    server = lab.dns_server()
    docd = lab.docd(upstream(server))
    for number, (case, handler) in enumerate(NO_ANSWERS.items()):
        server.handler = lambda query, handler=handler: [handler(query), sloppy.reply(query)]
        assert addresses(docd.query(f"n{number}.test")) == [RIGHT], case


def test_sixty_lookups_at_once_get_past_a_server_without_edns_and_that_is_remembered(lab):
    server = lab.dns_server()
    server.handler = SLOPPY["EDNS: a 12-byte FORMERR"]
    client = Client(lab, docd := lab.docd(upstream(server)))
    for number in range(60):
        client.send(f"n{number}.test")
    assert [addresses(client.receive()) for _ in range(60)] == [[RIGHT]] * 60
    assert addresses(docd.query("later.test")) == [RIGHT]
    assert {query.message.edns for query in server.asked("later.test")} == {-1}


def test_one_name_cannot_turn_off_edns_for_a_server_that_has_it(lab):
    """A forwarder may pass on the FORMERR of anybody's zone."""
    server = lab.dns_server()
    refusing = SLOPPY["EDNS: FORMERR with the query's OPT"]
    server.handler = lambda query: (refusing if query.name == "bad.test" else sloppy.reply)(query)
    docd = lab.docd(upstream(server))
    for name in ("first.test", "bad.test", "later.test"):
        assert addresses(docd.query(name, want_dnssec=True)) == [RIGHT]
    assert all(query.message.ednsflags & dns.flags.DO for query in server.asked("later.test"))


def test_a_server_that_has_lost_edns_is_remembered_too(lab):
    server = lab.dns_server()
    server.handler = sloppy.reply
    docd = lab.docd(upstream(server))
    assert addresses(docd.query("first.test")) == [RIGHT]
    server.handler = SLOPPY["EDNS: FORMERR"]
    for name in ("second.test", "later.test"):
        assert addresses(docd.query(name)) == [RIGHT]
    assert {query.message.edns for query in server.asked("later.test")} == {-1}


def test_an_outage_at_the_start_does_not_cost_later_queries_their_do_bit(lab):
    server = lab.dns_server()
    server.handler = lambda query: sloppy.reply(query) if query.message.edns < 0 else []
    docd = lab.docd(upstream(server))
    assert addresses(docd.query("first.test")) == [RIGHT]
    assert addresses(docd.query("deaf.test", want_dnssec=True)) == [RIGHT]
    server.handler = sloppy.reply
    assert addresses(docd.query("later.test", want_dnssec=True)) == [RIGHT]
    assert server.asked("later.test")[0].message.ednsflags & dns.flags.DO


def test_a_server_without_tcp_may_give_cookies_up(lab):
    def with_cookie(query):
        reply, (cookie,) = server.answer(query), query.message.options
        whole = cookie.to_wire()[:8] + bytes(16)
        reply.use_edns(options=[dns.edns.GenericOption(dns.edns.COOKIE, whole)])
        return reply

    clock, server = Clock(lab.dir), lab.dns_server()
    relay = lab.relay(server.port)  # it has no TCP
    docd = lab.docd(f"[Upstream]\nURI=dns://127.0.0.1:{relay.port}", env=clock.env)
    for number in range(2):  # a cookie in between shows that the response without was forged
        server.handler = with_cookie
        assert docd.query(f"with{number}.test").rcode() == dns.rcode.NXDOMAIN
        server.handler = server.answer
        assert docd.query(f"without{number}.test").rcode() == dns.rcode.SERVFAIL
        clock.advance(61)
    assert docd.query("later.test").rcode() == dns.rcode.NXDOMAIN


def test_a_refusal_in_twelve_bytes_is_passed_on_at_once(lab):
    server = lab.dns_server()
    server.handler = lambda query: sloppy.bare(query, sloppy.REFUSED)
    docd = lab.docd(upstream(server) + resolver("Timeout=600s"))
    assert docd.query("a.test").rcode() == dns.rcode.REFUSED


UNUSUAL_DATA = [
    (257, b"\0\x09issuewild"),  # CAA with an empty value
    (35, b"\0\1\0\1\1u\x07E2U+sip\x04!\xc3\xa9!\0"),  # NAPTR
    (13, b"\2\xc3\xa9\2\xff\0"),  # HINFO
    (256, b"\0\1\0\1https://\xc3\xa9.test/"),  # URI
    (16, b""),
    (10, b""),
    (65280, b""),
]


@pytest.mark.parametrize("transport", ["dns", "oscore", "dtls-psk", "quic-streams"])
def test_unusual_records_are_passed_on_untouched(lab, transport):
    path = Path(lab, transport, upstream="Format=cbor" * (transport == "oscore"))
    client = path.client()
    for kind, data in UNUSUAL_DATA:
        record = sloppy.record(sloppy.ASKED, kind, data)
        path.dns.handler = lambda query, record=record: sloppy.reply(query, [record])
        client.send("a.test", kind)
        assert client.receive_wire().endswith(record), kind
    assert path.report("status")["upstreams"][0]["state"] == "up"


def test_a_question_is_asked_again_when_its_connection_breaks(lab):
    server = lab.dns_server()
    truncating = SLOPPY["TC, cut within a record"]

    def break_the_first(query):
        if query.tcp and sum(earlier.tcp for earlier in server.queries) == 1:
            return server.hang_up()
        return truncating(query)

    server.handler = break_the_first
    assert addresses(lab.docd(upstream(server)).query("a.test")) == [RIGHT]


def test_a_question_is_asked_again_when_its_quic_connection_breaks(lab):
    doq.require_module()
    authority = Authority(lab.dir / "keys")
    server = doq.Server(lab, lab.dns_server(A_TEST), authority.issue(doq.NAME))
    answer = server.on_stream

    def break_once(quic, *_):
        server.on_stream = answer
        quic.close(doq.INTERNAL_ERROR)

    server.on_stream = break_once
    docd = lab.docd(upstream_section("quic", server.port, f"CA={authority.path}"))
    assert addresses(docd.query("a.test")) == [RIGHT]


def test_bind_gets_its_cookie_back(lab, request):
    if not (root := packages.in_namespaces(request, "bind9", complete=True)):
        return
    (lab.dir / "zone").write_text(
        "@ 60 SOA ns host 1 1 1 1 60\n@ NS ns\nns A 127.0.0.1\n* A 192.0.2.1\n"
    )
    (lab.dir / "named.conf").write_text(f"""
        options {{
            directory "{lab.dir}"; pid-file none; session-keyfile none;
            listen-on {{ 127.0.0.1; }}; listen-on-v6 {{ none; }};
            recursion no; dnssec-validation no; require-server-cookie yes;
        }};
        controls {{ }};
        zone "test" {{ type primary; file "zone"; }};
    """)
    with mock.patch.object(peers, "FOLDER", root):
        peers.listening(
            lab, "127.0.0.1", root / "usr/sbin/named", "-g", "-c", lab.dir / "named.conf"
        )
    wait_until(lambda: is_bound(53, "tcp"))
    wait_until(lambda: dns.query.tcp(dns.message.make_query("a.test", "A"), "127.0.0.1").answer)
    relay = lab.relay(53)  # it has no TCP
    docd = lab.docd(f"[Upstream]\nURI=dns://127.0.0.1:{relay.port}")
    for number in range(10):
        assert addresses(docd.query(f"n{number}.test")) == [RIGHT]
    refused = [
        r for r in map(dns.message.from_wire, relay.down) if r.rcode() == dns.rcode.BADCOOKIE
    ]
    assert {reply.question[0].name.to_text() for reply in refused} == {"n0.test."}
