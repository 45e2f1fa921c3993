"""DNS64=: synthesis, and the discovery of the prefix."""

import ipaddress
import json
import socket
import struct

import dns.flags
import dns.message
import dns.rcode
import dns.reversename
import pytest

from rig import Clock, addresses, namespaces, wait_until

ZONE = """
    old.test. 300 A 192.0.2.33
    old.test. 300 A 192.0.2.34
    www.test. 300 CNAME old.test.
    both.test. 300 A 192.0.2.1
    both.test. 300 AAAA 2001:db8::1
    mapped.test. 30 A 192.0.2.2
    mapped.test. 300 AAAA ::ffff:192.0.2.2
    mixed.test. 300 AAAA ::ffff:192.0.2.3
    mixed.test. 300 AAAA 2001:db8::3
    private.test. 300 A 10.0.0.1
    text.test. 300 TXT "no address"
    33.2.0.192.in-addr.arpa. 300 PTR old.test.
"""
OLD = ["64:ff9b::c000:221", "64:ff9b::c000:222"]


def start(lab, setting="64:ff9b::/96", more="", **options):
    server = lab.dns_server(ZONE)
    docd = lab.docd(f"[Upstream]\nURI={server.uri}\n[Resolver]\nDNS64={setting}\n{more}", **options)
    docd.dns = server
    return docd


def ipv6(docd, name, **options):
    return addresses(docd.query(name, "AAAA", **options))


def prefix(docd):
    return json.loads(docd.docctl("status", "--json", check=True).stdout).get("nat64Prefix")


def test_only_names_without_ipv6_get_addresses(lab):
    docd = start(lab, more="Families=ipv6\n")
    assert ipv6(docd, "Old.test") == ipv6(docd, "www.test") == OLD
    assert docd.query("old.test", "AAAA").answer[0].ttl <= 60  # that of the SOA
    assert sorted(docd.getent("hosts", "www.test").addresses) == OLD
    assert len(docd.dns.asked("old.test")) == 2
    assert ipv6(docd, "both.test") == ["2001:db8::1"] and not docd.dns.asked("both.test", "A")
    assert ipv6(docd, "mapped.test") == ["64:ff9b::c000:202"]
    assert ipv6(docd, "mixed.test") == ["2001:db8::3"]
    for name in ("private.test", "text.test"):
        reply = docd.query(name, "AAAA")
        assert (reply.rcode(), reply.answer) == (dns.rcode.NOERROR, [])
    assert docd.query("none.test", "AAAA").rcode() == dns.rcode.NXDOMAIN
    assert not docd.dns.asked("none.test", "A")

    validating = dns.message.make_query("old.test", "AAAA", want_dnssec=True)
    validating.flags |= dns.flags.CD
    assert not docd.query(validating).answer

    reply = docd.query(dns.reversename.from_address(OLD[0]), "PTR")
    assert [str(rrset[0]) for rrset in reply.answer] == ["33.2.0.192.in-addr.arpa.", "old.test."]
    assert docd.query(dns.reversename.from_address(OLD[1]), "PTR").rcode() == dns.rcode.NXDOMAIN


def test_a_server_that_fails_or_ignores_aaaa_and_claims_validation(lab):
    docd = start(lab, more="Timeout=2s\n")

    def handler(query):
        reply = docd.dns.answer(query)
        reply.flags |= dns.flags.AD
        if query.type == "AAAA":
            reply.set_rcode(dns.rcode.SERVFAIL)
        return None if (query.name, query.type) == ("www.test", "AAAA") else reply

    docd.dns.handler = handler
    assert docd.query("old.test", "A", want_dnssec=True).flags & dns.flags.AD
    reply = docd.query("old.test", "AAAA", want_dnssec=True)
    assert addresses(reply) == OLD and not reply.flags & dns.flags.AD
    assert docd.query("www.test", "A").answer
    assert ipv6(docd, "www.test") == OLD


def test_the_links_server_tells_the_prefix_and_nothing_else(lab):
    clock = Clock(lab.dir)
    carrier = lab.dns_server("""
        ipv4only.arpa. 900 AAAA 2001:db8:122:344:c0:0:aa00:0
        printer.lan. 60 A 192.168.1.9
    """)
    docd = start(lab, "auto", "[Link]\nName=lo\n", env=clock.env)
    wait_until(lambda: docd.dns.asked("ipv4only.arpa"))
    assert ipv6(docd, "old.test") == []

    docd.docctl("link", "set", "lo", "--dns", carrier.uri, "--domains", "lan", check=True)
    wait_until(lambda: prefix(docd) == "2001:db8:122:344::/64")
    assert ipv6(docd, "private.test") == ["2001:db8:122:344:a:0:100:0"]
    assert [(query.name, query.type) for query in carrier.queries] == [("ipv4only.arpa", "AAAA")]
    assert ipv6(docd, "printer.lan") == []

    carrier.add("ipv4only.arpa. 900 AAAA 64:ff9b::192.0.0.171")
    clock.advance(891)
    wait_until(lambda: prefix(docd) == "64:ff9b::/96")
    assert ipv6(docd, "old.test") == OLD

    docd.docctl("link", "revert", "lo", check=True)
    wait_until(lambda: prefix(docd) is None)
    assert ipv6(docd, "old.test") == []


def advertise(network, lifetime_s):
    """A router advertisement with PREF64 alone, from the far end of the test's veth pair."""
    option = struct.pack("!BBH12s", 38, 2, lifetime_s, ipaddress.ip_address(network).packed)
    index = socket.if_nametoindex("far0")
    with socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6) as router:
        router.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)
        router.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_LOOP, 0)
        router.bind(("fe80::1", 0, 0, index))
        router.sendto(struct.pack("!B15x", 134) + option, ("ff02::1", 0, 0, index))
    return True


@pytest.mark.namespaces
def test_an_ipv4_upstream_is_reached_under_an_advertised_prefix(lab):
    namespaces.ip("link add wwan0 type veth peer name far0")
    namespaces.ip("link set wwan0 up")
    namespaces.ip("link set far0 up")
    namespaces.ip("address add fe80::1/64 dev far0 nodad")
    # There is no route to 192.0.2.53. The server stands where a translator would.
    namespaces.ip("address add 64:ff9b::192.0.2.53/128 dev lo nodad")
    server = lab.dns_server(ZONE, host="64:ff9b::c000:235")
    docd = lab.docd(f"[Upstream]\nURI=dns://192.0.2.53:{server.port}\n[Resolver]\nDNS64=auto\n")

    wait_until(lambda: advertise("64:ff9b::", 1800) and prefix(docd) == "64:ff9b::/96")
    assert ipv6(docd, "old.test") == OLD
    advertise("64:ff9b::", 0)
    wait_until(lambda: prefix(docd) is None)
    wait_until(lambda: advertise("2001:db8::", 1800) and prefix(docd) == "2001:db8::/96")
    namespaces.ip("link set far0 down")
    wait_until(lambda: prefix(docd) is None)


@pytest.mark.namespaces
def test_a_bootstrap_server_and_its_answer_are_translated(lab):
    for ipv4 in ("192.0.2.53", "192.0.2.54"):
        namespaces.ip(f"address add 64:ff9b::{ipv4}/128 dev lo nodad")
    server = lab.dns_server(ZONE, host="64:ff9b::c000:235")
    bootstrap = lab.dns_server("dns.test. 60 A 192.0.2.53", host="64:ff9b::c000:236")
    docd = lab.docd(
        f"[Upstream]\nURI=dns://dns.test:{server.port}\nBootstrap=192.0.2.54:{bootstrap.port}\n"
        "[Resolver]\nDNS64=64:ff9b::/96\n"
    )
    assert ipv6(docd, "old.test") == OLD
