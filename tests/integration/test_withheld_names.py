"""Names that docd keeps from its upstreams, those that it must not, and how it explains that."""

import json
from socket import AF_INET6, EAI_NODATA, EAI_NONAME

import dns.rcode
import dns.reversename
import pytest

from nss_probe import Probe, stub
from rig import addresses, release

PRIVATE = ["10.9.8.7", "172.16.0.1", "172.31.0.1", "192.168.7.1", "100.64.0.1", "100.127.0.1"]
PRIVATE += ["0.1.2.3", "198.51.100.9", "203.0.113.9", "192.0.2.209", "255.255.255.255"]
PRIVATE += ["::", "fd12::1", "2001:db8::1"]
PUBLIC = ["172.15.0.1", "172.32.0.1", "100.63.0.1", "100.128.0.1", "11.0.0.1", "fc00::1", "::2"]
DS = f"1 13 2 {'ab' * 32}"


def reverse(address):
    return dns.reversename.from_address(address).to_text(omit_final_dot=True)


def test_a_hosts_line_hides_only_addresses(lab):
    records = f"""
    example.org. 60 A 192.0.2.1
    example.org. 60 AAAA 2001:db8::1
    example.org. 60 MX 1 mail.example.org.
    example.org. 60 TXT "x"
    example.org. 60 DS {DS}
    """
    server, docd, _ = stub(lab, records, start=False)
    docd.hosts_file.write_text("127.0.1.1 example.org\n192.0.2.9 only.here printer.local\n::1 six")
    docd.start()
    assert addresses(docd.query("example.org")) == ["127.0.1.1"]
    assert docd.query("example.org", "AAAA").answer == []
    assert docd.query("six").answer == []
    for rdtype in "MX", "TXT", "DS":
        assert [s.rdtype.name for s in docd.query("example.org", rdtype).answer] == [rdtype]
    docd.query("example.org", "SOA")
    assert server.asked("example.org", "SOA")
    for name in "only.here", "printer.local":
        assert docd.query(name, "MX").rcode() == dns.rcode.NOERROR
    assert docd.query("only.here", "MX", want_dnssec=True).rcode() == dns.rcode.NXDOMAIN
    docd.reload("")
    assert docd.query("only.here", "MX").rcode() == dns.rcode.NOERROR


def test_private_zones(lab):
    server, docd, _ = stub(lab, resolver="PrivateZones=local")
    names = [*map(reverse, PRIVATE), "a.home.arpa", "a.test", "a.alt"]
    for name in names:
        reply = docd.query(name, "PTR")
        assert (reply.answer, reply.authority[0].rdtype.name) == ([], "SOA"), name
    assert docd.query("a.test").rcode() == dns.rcode.NXDOMAIN
    assert docd.query("test").rcode() == dns.rcode.NOERROR
    assert str(docd.query("20.172.in-addr.arpa", "SOA").answer[0][0].rname) == "nobody.invalid."
    assert server.queries == []

    others = [*map(reverse, PUBLIC), "172.in-addr.arpa", "contest"]
    for name in others:
        docd.query(name, "PTR")
    docd.query("home.arpa", "DS")
    assert [query.name for query in server.queries] == [*others, "home.arpa"]

    server.queries.clear()
    docd.reload(f"[Upstream]\nURI={server.uri}")
    for name in names:
        docd.query(name, "PTR")
    assert [query.name for query in server.queries] == names


def test_networks_as_domains_override_private_zones(lab):
    default, router = lab.dns_server(), lab.dns_server()
    docd = lab.docd(
        f"[Resolver]\nPrivateZones=local\n[Upstream]\nURI={default.uri}\n"
        f"[Upstream]\nURI={router.uri}\nDomains=192.168.0.0/16 10.4.0.0/14, fd12::/18 172.0.0.0/8"
    )
    routed = ["192.168.7.1", "10.4.0.1", "10.7.255.1", "fd12:3fff::1", "172.16.0.1"]
    for address in *routed, "10.3.0.1", "10.8.0.1", "fd12:4000::1":
        docd.query(reverse(address), "PTR")
    assert [query.name for query in router.queries] == [*map(reverse, routed)]
    assert default.queries == []
    for mistake in "192.168.0.0/33", "192.168/16", "fd00::/129":
        docd.configure(f"[Upstream]\nURI={router.uri}\nDomains={mistake}")
        assert f'"{mistake}" is not a network' in docd.check().stderr


def test_ds_of_a_routed_zone_goes_to_the_parent(lab):
    parent, child = lab.dns_server(f"corp.example. 60 DS {DS}"), lab.dns_server()
    section = f"[Upstream]\nURI={child.uri}\nDomains=corp.example\n"
    docd = lab.docd(f"{section}[Upstream]\nURI={parent.uri}")
    assert docd.query("corp.example", "DS").answer
    docd.query("sub.corp.example", "DS")
    assert [query.name for query in parent.queries] == ["corp.example"]
    assert [query.name for query in child.queries] == ["sub.corp.example"]
    docd.reload(section)
    assert docd.query("corp.example", "DS").rcode() == dns.rcode.NXDOMAIN
    assert child.asked("corp.example", "DS")


def test_a_cname_alone_is_followed_by_the_route_of_its_target(lab):
    router, default = lab.dns_server("nas.lan. 60 CNAME a.example."), lab.dns_server()
    default.add("a.example. 60 A 192.0.2.1")

    def as_dnsmasq(query):
        reply = router.answer(query)
        reply.authority.clear()
        reply.set_rcode(dns.rcode.NOERROR)
        return reply

    router.handler = as_dnsmasq
    docd = lab.docd(f"[Upstream]\nURI={router.uri}\nDomains=lan\n[Upstream]\nURI={default.uri}")
    assert docd.getent("ahosts", "nas.lan").addresses == ["192.0.2.1"]
    assert router.asked("a.example") == []


def test_resolver_arpa_has_no_data(lab):
    server, docd, _ = stub(lab)
    for question in ("_dns.resolver.arpa", "SVCB"), ("x.resolver.arpa", "A"):
        reply = docd.query(*question)
        assert (reply.rcode(), reply.answer) == (dns.rcode.NOERROR, [])
    assert server.queries == []


@pytest.mark.parametrize(
    ("settings", "resolv_conf", "arguments", "words"),
    [
        ("", "", "a.onion", ["Tor", "Domains="]),
        ("", "", "-t MX a.local", ["multicast DNS", "Domains="]),
        ("", "search corp.local", "db", ["search domain corp.local", "Domains="]),
        ("PrivateZones=local", "", "10.9.8.7", ["PrivateZones=forward"]),
        ("Families=ipv4", "", "six.example", ["Families="]),
        ("Families=ipv4", "", "-6 six.example", ["Families="]),
        ("Families=ipv4", "", "-t AAAA six.example", ["Families="]),
        ("", "options no-aaaa", "six.example", ["no-aaaa", "ResolvConf="]),
        ("", "search example\noptions no-tld-query", "db", ["no-tld-query"]),
        ("", "", "-6 listed", ["HostsFile="]),
        ("", "", "-t AAAA listed", ["HostsFile="]),
    ],
)
def test_docctl_names_the_rule(lab, settings, resolv_conf, arguments, words):
    _, docd, _ = stub(lab, "six.example. 60 AAAA 2001:db8::1", settings, start=False)
    docd.resolv_conf.write_text(f"search .\n{resolv_conf}")
    docd.hosts_file.write_text("192.0.2.1 listed")
    result = docd.start().docctl("query", *arguments.split())
    assert result.returncode == 1 and all(word in result.stderr for word in words), result.stderr
    assert "withheld" not in json.loads(docd.docctl("query", "--json", "none.example.").stdout)


def test_docctl_names_the_setting_when_no_upstream_is_for_the_name(lab):
    docd = lab.docd(f"[Upstream]\nURI={lab.dns_server().uri}\nDomains=corp.example")
    for arguments in ["a.example"], ["-t", "MX", "a.example"]:
        assert "Domains=" in docd.docctl("query", *arguments).stderr


def test_a_search_domain_under_local_is_logged_once_and_works_when_routed(lab):
    server, docd, probe = stub(lab, "db.corp.local. 60 A 192.0.2.1", "Search=corp.local")
    assert probe.resolve("db") == probe.resolve("secret") == EAI_NONAME
    assert docd.log.count("search domain corp.local") == 1
    assert "Domains=" in docd.log and "secret" not in docd.log
    docd.reload(f"{docd.config}\n[Upstream]\nURI={server.uri}\nDomains=corp.local")
    assert probe.resolve("db") == ["192.0.2.1"]


def test_a_programs_own_search_is_shared_with_its_like_alone(lab):
    records = "db.one.test. 60 A 192.0.2.1\ndb.two.test. 60 A 192.0.2.2\ndb.two.test. 60 AAAA ::2"
    _, docd, plain = stub(lab, records, "Search=one.test")
    env = {"LOCALDOMAIN": "two.test " + "far.too.many.test " * 99, "RES_OPTIONS": "no-aaaa " * 99}
    special = Probe(lab, docd.runtime_dir, env=env)
    for _ in "asked", "shared":
        assert special.resolve("db") == ["192.0.2.2"]
        assert special.resolve("db", AF_INET6) == EAI_NODATA
        assert plain.resolve("db") == ["192.0.2.1"]
    assert special.is_shared("db")

    _, old, _ = stub(lab, records, "Search=one.test", build=release.build())
    assert Probe(lab, old.runtime_dir, env=env).resolve("db") == ["192.0.2.1"]
