"""Search list, CNAME chains, families and reverse lookups, as a program sees them."""

from socket import AF_INET, AF_INET6, EAI_AGAIN, EAI_NODATA, EAI_NONAME

import dns.rcode
import dns.reversename
import dns.rrset
import pytest

from nss_probe import Probe, stub
from rig import wait_until

LOOPBACK = ["127.0.0.1", "::1"]


def names_asked(server):
    return list(dict.fromkeys(query.name for query in server.queries))


def fail_for(server, condition, how):
    def handler(query):
        reply = server.answer(query)
        if not condition(query):
            return reply
        reply.answer.clear()
        reply.set_rcode(dns.rcode.SERVFAIL)
        return None if how == "silent" else reply

    server.handler = handler


def test_localhost_is_never_sent(lab):
    server, docd, probe = stub(lab, resolver="Search=corp.test")
    server.silent = True
    for name in "localhost", "LOCALHOST.", "x.localhost":
        assert probe.resolve(name) == LOOPBACK
        assert docd.query(name, "AAAA").answer[0][0].address == "::1"
        assert docd.query(name, "MX").answer == []
    for address in *LOOPBACK, "::ffff:127.0.0.1":
        assert probe("reverse", address)["names"] == ["localhost"]
        reply = docd.query(dns.reversename.from_address(address), "PTR")
        assert str(reply.answer[0][0]) == "localhost."
    assert server.queries == []


@pytest.mark.parametrize("source", ["config", "resolv.conf"])
@pytest.mark.parametrize(
    ("ndots", "name", "order"),
    [
        (1, "db.lab", ["db.lab", "db.lab.corp.test", "db.lab.two.test"]),
        (2, "db.lab", ["db.lab.corp.test", "db.lab.two.test", "db.lab"]),
        (2, "db.lab.", ["db.lab"]),
        (2, "db.onion", []),
        (1, "db!.lab", []),
    ],
)
def test_search_order(lab, source, ndots, name, order):
    settings = f"Search=corp.test two.test\nNDots={ndots}" if source == "config" else ""
    server, docd, probe = stub(lab, resolver=settings)
    docd.resolv_conf.write_text(
        "search unused.test\noptions ndots:9\n"
        if settings
        else f"domain old.test\r\n search Corp.test. two.test ; x\r\noptions edns0 ndots:{ndots}"
    )
    assert probe.resolve(name) == EAI_NONAME
    assert names_asked(server) == order


def test_port_53_never_appends(lab):
    _, docd, probe = stub(lab, "db.corp.test. 60 A 192.0.2.1", "Search=corp.test")
    assert probe("addrinfo", "db")["name"] == "db.corp.test"
    assert docd.query("db").rcode() == dns.rcode.NXDOMAIN


def test_search_list_follows_resolv_conf(lab):
    _, docd, probe = stub(lab, "db.one.test. 60 A 192.0.2.1\ndb.two.test. 60 A 192.0.2.2")
    docd.resolv_conf.write_text("search one.test\n")
    assert probe.resolve("db") == ["192.0.2.1"]
    docd.resolv_conf.write_text("search bad..test two.test\n")
    wait_until(lambda: probe.resolve("db") == ["192.0.2.2"], timeout=20)
    assert 'resolv.conf:1: "bad..test"' in docd.log


def test_search_goes_past_a_name_without_addresses(lab):
    records = 'db.one.test. 60 TXT "x"\ndb.two.test. 60 A 192.0.2.2\nt.one.test. 60 TXT "x"'
    _, _, probe = stub(lab, records, "Search=one.test two.test")
    assert probe.resolve("db") == ["192.0.2.2"]
    assert probe.resolve("t") == EAI_NODATA


def test_outage_on_one_candidate_ends_the_search(lab):
    server, _, probe = stub(
        lab, "db.two.test. 60 A 192.0.2.2", "Search=one.test two.test\nTimeout=1s"
    )
    fail_for(server, lambda query: query.name == "db.one.test" and query.type == "AAAA", "silent")
    server.rcode = dns.rcode.SERVFAIL  # for the other family, which alone would not end it
    assert probe.resolve("db") == EAI_AGAIN
    assert names_asked(server) == ["db.one.test"]


def test_search_goes_past_servfail_and_the_result_is_not_kept(lab):
    server, _, probe = stub(lab, "db.two.test. 60 A 192.0.2.2", "Search=one.test two.test")
    fail_for(server, lambda query: query.name.endswith(".one.test"), "servfail")
    for _ in "fresh", "with the failure cached":
        assert probe.resolve("db") == ["192.0.2.2"]
        assert probe.resolve("other") == EAI_AGAIN
    assert not probe.is_shared("db")


def test_search_goes_past_a_name_that_no_upstream_is_for(lab):
    server = lab.dns_server("db.lab.corp.test. 60 A 192.0.2.1")
    docd = lab.docd(
        f"[Upstream]\nURI={server.uri}\nDomains=corp.test\n[Resolver]\nSearch=corp.test"
    )
    probe = Probe(lab, docd.runtime_dir)
    assert probe.resolve("db.lab") == ["192.0.2.1"]
    assert probe.resolve("other.lab") == EAI_AGAIN


def test_timeout_bounds_the_whole_search(lab):
    domains = " ".join(f"d{i}.test" for i in range(8))
    server, _, probe = stub(lab, "db.d7.test. 60 A 192.0.2.1", f"Search={domains}\nTimeout=1s")
    server.delay = 0.25
    assert probe.resolve("db") == EAI_AGAIN
    assert "db.d7.test" not in names_asked(server)


def test_families_are_asked_side_by_side(lab):
    server, _, probe = stub(lab, "a.test. 60 A 192.0.2.1\na.test. 60 AAAA 2001:db8::1")
    server.silent = True
    probe.send("tuples", "a.test", 1024)
    wait_until(lambda: server.asked(rdtype="A") and server.asked(rdtype="AAAA"))
    server.silent = False
    assert probe.receive()["addresses"] == ["192.0.2.1", "2001:db8::1"]


@pytest.mark.parametrize("how", ["silent", "servfail"])
def test_one_family_fails_and_the_half_answer_is_not_kept(lab, how):
    records = "a.test. 60 A 192.0.2.1\na.test. 60 AAAA 2001:db8::1"
    server, _, probe = stub(lab, records, "Timeout=2s")
    fail_for(server, lambda query: query.type == "A", how)
    assert probe.resolve("a.test") == ["2001:db8::1"]
    assert not probe.is_shared("a.test")


def test_families_setting(lab):
    records = "a.test. 60 A 192.0.2.1\na.test. 60 AAAA 2001:db8::1"
    server, _, probe = stub(lab, records, "Families=ipv6")
    assert probe.resolve("a.test") == ["2001:db8::1"]
    assert probe.is_shared("a.test")
    assert probe.resolve("a.test", AF_INET) == EAI_NODATA
    assert server.asked(rdtype="A") == []


def chain_of(length, prefix):
    links = [f"{prefix}{i}.test. 60 CNAME {prefix}{i + 1}.test." for i in range(length)]
    return "\n".join([*links, f"{prefix}{length}.test. 60 A 192.0.2.1\n"])


def test_chains(lab):
    loop = "x.test. 60 CNAME y.test.\ny.test. 60 CNAME x.test.\ngone.test. 60 CNAME no.test."
    _, _, probe = stub(lab, chain_of(3, "a") + chain_of(16, "b") + chain_of(17, "c") + loop)
    for _ in "fresh", "cached":
        assert probe("hostent", "a0.test")["names"] == ["a3.test", "a0.test", "a1.test", "a2.test"]
        assert probe.resolve("b0.test") == ["192.0.2.1"]
        assert probe.resolve("c0.test") == EAI_AGAIN
        assert probe.resolve("x.test") == EAI_AGAIN
        assert probe.resolve("gone.test") == EAI_NONAME


def test_only_the_chain_counts_in_any_order(lab):
    server, _, probe = stub(lab, chain_of(2, "a"))

    def handler(query):
        reply = server.answer(query)
        reply.answer.reverse()
        reply.answer.insert(0, dns.rrset.from_text("other.test.", 60, "IN", "A", "192.0.2.66"))
        reply.additional.append(dns.rrset.from_text("a2.test.", 60, "IN", "A", "192.0.2.67"))
        return reply

    server.handler = handler
    assert probe.resolve("a0.test") == ["192.0.2.1"]
    assert probe.resolve("a0.test", AF_INET6) == EAI_NODATA


def test_names_that_are_no_host_names_never_reach_callers(lab):
    records = r"""
    a.test. 60 CNAME b.test.
    b.test. 60 CNAME x\010y\032\;z.test.
    x\010y\032\;z.test. 60 A 192.0.2.1
    1.2.0.192.in-addr.arpa. 60 PTR \$\(x\).test.
    1.2.0.192.in-addr.arpa. 60 PTR good.test.
    202.2.0.192.in-addr.arpa. 60 PTR -rf.test.
    202.2.0.192.in-addr.arpa. 60 PTR 10.0.0.1.
    """
    _, _, probe = stub(lab, records)
    assert probe("hostent", "a.test")["names"] == ["b.test", "a.test"]
    assert probe("reverse", "192.0.2.1")["names"] == ["good.test"]
    assert probe("reverse", "192.0.2.202")["names"] == []


def test_reverse(lab):
    records = f"""
    1.2.0.192.in-addr.arpa. 60 CNAME 1.0/25.2.0.192.in-addr.arpa.
    1.0/25.2.0.192.in-addr.arpa. 60 PTR four.test.
    {dns.reversename.from_address("2001:db8::1")} 60 PTR six.test.
    """
    _, _, probe = stub(lab, records, "Search=corp.test")
    for address, name in (
        ("192.0.2.1", "four.test"),
        ("::ffff:192.0.2.1", "four.test"),
        ("2001:db8::1", "six.test"),
    ):
        assert probe("reverse", address) == {"error": 0, "names": [name], "addresses": [address]}
    assert probe("reverse", "192.0.2.202")["error"] == 1  # HOST_NOT_FOUND
