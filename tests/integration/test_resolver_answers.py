"""What the resolver makes of an upstream's answers, and which names it keeps off the link."""

import json

import dns.flags
import dns.message
import dns.rcode
import dns.reversename
import dns.rrset
import pytest

from plain_dns import A_TEST, Client, records, resolver, signature, upstream
from rig import addresses, namespaces, shared

SOA = "test. 60 SOA ns.test. h.test. 1 1 1 1 60"


@pytest.fixture
def server(lab):
    return lab.dns_server(A_TEST)


@pytest.fixture
def docd(lab, server):
    return lab.docd(upstream(server))


def canned(answer=(), authority=(), additional=(), rcode=dns.rcode.NOERROR, flags=dns.flags.RA):
    """A handler that gives these zone-file lines, whatever the question."""

    def handler(query):
        reply = dns.message.make_response(query.message)
        reply.flags |= flags
        reply.set_rcode(rcode)
        for section, lines in zip(reply.sections[1:], (answer, authority, additional), strict=True):
            for line in lines:
                name, ttl, rdtype, data = line.split(maxsplit=3)
                section.append(dns.rrset.from_text(name, int(ttl), "IN", rdtype, data))
        return reply

    return handler


def test_real_answers_keep_their_answer_records(docd, server):
    for exchange in json.loads(shared("data/real-answers.json").read_text())["exchanges"]:
        response = bytes.fromhex(exchange["response"])
        server.handler = lambda query, response=response: query.wire[:2] + response[2:]
        want = dns.message.from_wire(response)
        for _ in ("fresh", "cached"):
            got = docd.query(dns.message.from_wire(bytes.fromhex(exchange["query"])), tcp=True)
            assert (got.rcode(), got.answer) == (want.rcode(), want.answer), exchange["id"]
            assert got.authority == want.authority, exchange["id"]


def test_only_the_chain_is_kept_and_it_is_put_in_order(docd, server):
    server.handler = canned(
        answer=[
            "d.test. 60 A 192.0.2.4",
            "bank.test. 60 A 192.0.2.66",
            "c.test. 60 CNAME d.test.",
            "a.test. 60 CNAME B.test.",
            "d.test. 60 TXT unasked",
            "b.test. 60 CNAME c.test.",
        ],
        authority=["test. 60 NS ns.test.", SOA],
        additional=["ns.test. 60 A 192.0.2.53"],
    )
    for _ in ("fresh", "cached"):
        reply = docd.query("a.test")
        chain = ["a.test. cname", "b.test. cname", "c.test. cname", "d.test. a"]
        assert [record.lower() for record in records(reply.answer)] == chain
        assert (reply.authority, reply.additional, reply.edns) == ([], [], -1)
    assert len(server.queries) == 1


def test_a_dname_comes_before_the_cname_made_from_it(lab):
    docd = lab.docd(upstream(lab.nsd("old.test. DNAME new.test.\nx.new.test. A 192.0.2.9")))
    dname = ["old.test. DNAME", "x.old.test. CNAME"]
    assert records(docd.query("x.old.test").answer) == [*dname, "x.new.test. A"]
    assert records(docd.query("x.old.test", "CNAME").answer) == dname


def test_loops_and_endless_chains_are_errors(docd, server):
    server.add("x.test. 60 CNAME y.test.\ny.test. 60 CNAME x.test.\nn17.test. 60 A 192.0.2.17")
    server.add("\n".join(f"n{n}.test. 60 CNAME n{n + 1}.test." for n in range(17)))
    for name in ("x.test", "n0.test"):
        reply = docd.query(name)
        assert (reply.rcode(), reply.answer) == (dns.rcode.SERVFAIL, [])
    assert addresses(docd.query("n1.test")) == ["192.0.2.17"]
    assert records(docd.query("x.test", "CNAME").answer) == ["x.test. CNAME"]


def test_a_chain_that_leaves_an_authoritative_server_is_followed(lab):
    one = lab.nsd(
        """www CNAME www.two.test.
gone CNAME gone.two.test.
loop CNAME loop.two.test.
nowhere CNAME nowhere.test.
hidden CNAME hidden.onion.
self CNAME localhost.
end A 192.0.2.1""",
        "one.test.",
    )
    two = lab.nsd("www CNAME end.one.test.\nloop CNAME loop.one.test.", "two.test.")
    docd = lab.docd(upstream(one) + upstream(two, "Domains=two.test"))

    chain = ["www.one.test. CNAME", "www.two.test. CNAME"]
    assert records(docd.query("www.one.test").answer) == [*chain, "end.one.test. A"]
    no_data = docd.query("www.one.test", "AAAA")
    assert (records(no_data.answer), records(no_data.authority)) == (chain, ["one.test. SOA"])
    assert addresses(docd.query("self.one.test")) == ["127.0.0.1"]
    for name, rcode in {
        "gone": dns.rcode.NXDOMAIN,
        "hidden": dns.rcode.NXDOMAIN,
        "loop": dns.rcode.SERVFAIL,
        "nowhere": dns.rcode.SERVFAIL,
    }.items():
        assert docd.query(f"{name}.one.test").rcode() == rcode, name


def test_a_cname_alone_is_followed_even_from_a_server_that_recurses(docd, server):
    alias = canned(["a.test. 60 CNAME b.test."])
    server.add("b.test. 60 A 192.0.2.2")
    server.handler = lambda query: (alias if query.name == "a.test" else server.answer)(query)
    assert records(docd.query("a.test").answer) == ["a.test. CNAME", "b.test. A"]


def test_a_chain_that_ends_in_a_denial_is_not_followed(docd, server):
    server.add('c.test. 60 CNAME d.test.\nd.test. 60 TXT "x"')
    reply = docd.query("c.test")
    assert (reply.rcode(), records(reply.answer)) == (dns.rcode.NOERROR, ["c.test. CNAME"])
    assert len(server.queries) == 1


def test_a_referral_is_not_taken_for_no_data(lab):
    docd = lab.docd(upstream(lab.nsd("sub.test. NS ns.elsewhere.test.")))
    assert docd.query("x.sub.test").rcode() == dns.rcode.SERVFAIL


def test_signatures_and_proofs_go_only_to_those_who_set_do(docd, server):
    proof = ["a.test. 60 NSEC z.test. A", signature("a.test.", "NSEC")]
    server.handler = canned(
        [A_TEST, signature("a.test.", "A"), signature("a.test.", "TXT")],
        [SOA, signature("test.", "SOA"), *proof, "test. 60 NS ns.test.", signature("test.", "NS")],
    )
    plain, signed = docd.query("a.test"), docd.query("a.test", want_dnssec=True)
    assert (records(plain.answer), plain.authority) == (["a.test. A"], [])
    assert records(signed.answer) == ["a.test. A", "a.test. RRSIG"]
    assert records(signed.authority) == ["a.test. NSEC", "a.test. RRSIG"]
    assert signed.ednsflags & dns.flags.DO
    assert [bool(q.message.ednsflags & dns.flags.DO) for q in server.queries] == [False, True]

    assert records(docd.query("a.test", "MX").authority) == ["test. SOA"]
    assert records(docd.query("a.test", "MX", want_dnssec=True).authority) == [
        "test. SOA",
        "test. RRSIG",
        "a.test. NSEC",
        "a.test. RRSIG",
    ]


def test_an_unchecked_answer_is_not_served_to_others(docd, server):
    bogus = canned(rcode=dns.rcode.SERVFAIL)
    server.handler = lambda q: server.answer(q) if q.message.flags & dns.flags.CD else bogus(q)
    assert docd.query("a.test", flags=dns.flags.RD | dns.flags.CD).answer
    assert docd.query("a.test").rcode() == dns.rcode.SERVFAIL


def has_ad(docd, **options):
    reply = docd.query("a.test", **options)
    assert reply.answer
    return bool(reply.flags & dns.flags.AD)


def test_ad_goes_only_to_those_who_ask(docd, server):
    server.handler = canned([A_TEST], flags=dns.flags.RA | dns.flags.AD)
    assert not has_ad(docd)
    assert has_ad(docd, flags=dns.flags.RD | dns.flags.AD)
    assert has_ad(docd, want_dnssec=True)
    assert server.queries[0].message.flags & dns.flags.AD


@pytest.mark.namespaces
def test_ad_crosses_a_link_only_under_protection(lab):
    namespaces.ip("address add 10.0.0.53/32 dev lo")
    near, far = lab.dns_server(), lab.dns_server(host="10.0.0.53")
    near.handler = far.handler = canned([A_TEST], flags=dns.flags.RA | dns.flags.AD)
    assert not has_ad(lab.docd(upstream(far)), want_dnssec=True)
    for mode, passes in (("oscore", True), ("unprotected", False)):
        gateway = lab.gateway(mode, near)
        relay = lab.relay(gateway.port, host="10.0.0.53")
        stub = lab.docd(gateway.upstream(relay.port, "10.0.0.53"))
        assert has_ad(stub, flags=dns.flags.RD | dns.flags.AD) == passes


def test_errors_are_passed_on_without_their_records(docd, server):
    for rcode in (dns.rcode.SERVFAIL, dns.rcode.REFUSED, dns.rcode.NOTIMP):
        server.handler = canned([A_TEST], rcode=rcode)
        reply = docd.query("a.test")
        assert (reply.rcode(), reply.answer) == (rcode, [])
        docd.docctl("flush-caches", check=True)


def test_nonsense_never_reaches_a_client_or_the_cache(lab, server):
    docd = lab.docd(upstream(server) + resolver("Timeout=300ms"))
    wrong = canned(["a.test. 60 A 192.0.2.66"])

    def wire(query):
        reply = wrong(query)
        reply.use_edns(False)
        return reply.to_wire()

    for name, handler in {
        "cut short": lambda q: wire(q)[:-2],
        "a record missing": lambda q: wire(q)[:7] + b"\2" + wire(q)[8:],
        "a pointer loop": lambda q: wire(q).replace(b"\xc0\x0c", b"\xc0\x18"),
        "another question": lambda q: wire(q).replace(b"\1a\4test", b"\1b\4test"),
        "another ID": lambda q: bytes([q.wire[0] ^ 1]) + wire(q)[1:],
        "a scrap": lambda q: q.wire[:5],
        "the query itself": lambda q: q.wire,
        "TC over TCP": canned(["a.test. 60 A 192.0.2.66"], flags=dns.flags.TC),
        "an extended RCODE": canned(["a.test. 60 A 192.0.2.66"], rcode=dns.rcode.BADVERS),
        "NXDOMAIN with data": canned(["a.test. 60 A 192.0.2.66"], rcode=dns.rcode.NXDOMAIN),
    }.items():
        server.handler = handler
        reply = docd.query("a.test")
        assert (reply.rcode(), reply.answer) == (dns.rcode.SERVFAIL, []), name
    docd.reload(upstream(server))
    server.handler = server.answer
    assert addresses(docd.query("a.test")) == ["192.0.2.1"]


def test_local_and_special_names_stay_off_the_link(lab, server):
    docd = lab.docd(upstream(server, "Domains=.") + resolver("Search=corp.test"))
    for name in ("localhost", "LOCALHOST.", "x.localhost"):
        assert addresses(docd.query(name)) == ["127.0.0.1"]
    for address in ("127.0.0.1", "::1"):
        reply = docd.query(dns.reversename.from_address(address), "PTR")
        assert str(reply.answer[0][0]) == "localhost."
    link_local = [dns.reversename.from_address(address) for address in ("169.254.1.1", "fe80::1")]
    for name in ("x.invalid", "x.y.ONION", "printer.local", "local", *link_local):
        assert docd.query(name).rcode() == dns.rcode.NXDOMAIN
    assert server.queries == []

    docd.query("db.lab")
    docd.query("notlocal")
    assert [query.name for query in server.queries] == ["db.lab", "notlocal"]


def test_domains_can_send_a_special_name_upstream(lab, server):
    server.add("dc.corp.local. 60 A 192.0.2.7")
    docd = lab.docd(upstream(server, "Domains=corp.local"))
    assert addresses(docd.query("dc.corp.local")) == ["192.0.2.7"]
    assert docd.query("printer.local").rcode() == dns.rcode.NXDOMAIN
    assert docd.query("a.test").rcode() == dns.rcode.SERVFAIL
    assert len(server.queries) == 1


def test_a_family_that_is_off_is_never_asked(lab, server):
    server.add("a.test. 60 AAAA 2001:db8::1")
    docd = lab.docd(upstream(server) + resolver("Families=ipv6"))
    reply = docd.query("a.test", "A")
    assert (reply.rcode(), reply.answer) == (dns.rcode.NOERROR, [])
    assert addresses(docd.query("a.test", "AAAA")) == ["2001:db8::1"]
    assert [query.type for query in server.queries] == ["AAAA"]


def test_addresses_are_shuffled(lab, docd, server):
    server.add("www.test. 60 CNAME many.test.")
    server.add("\n".join(f"many.test. 60 A 192.0.2.{n}" for n in range(3)))
    client = Client(lab, docd)
    orders = set()
    for _ in range(200):
        client.send("www.test")
        orders.add(tuple(record.address[-1] for record in client.receive().answer[1]))
    assert len(orders) == 6 and all(sorted(order) == ["0", "1", "2"] for order in orders)
