"""Interface=, FirewallMark=, and a stub that follows the routes and outlives reloads."""

import dns.rcode
import pytest

from encrypted_dns import assert_resolves, report, upstream_counter, zone
from paths import section_for
from rig import namespaces, require, require_program, run, wait_until

EVERY_TRANSPORT = ["dns", "oscore", "psk", "dtls-psk", "quic-datagrams", "tls", "https"]


def fails(stub, number):
    return stub.query(f"n{number}.test").rcode() == dns.rcode.SERVFAIL


@pytest.mark.namespaces
def test_every_transport_keeps_to_its_interface_and_marks_its_packets(lab):
    nft = require_program("nft")
    table = "table inet t { chain out { type filter hook output priority 0; }; }"
    require(run(nft, table).returncode == 0, "this kernel has no nftables")
    for transport in EVERY_TRANSPORT:
        section, port = section_for(lab, transport, lab.dns_server(zone()))
        name = f"unmarked{port}"
        run(nft, f"add counter inet t {name}", check=True)
        rule = f"meta l4proto {{ tcp, udp }} th dport {port} meta mark != 0x35 counter name {name}"
        run(nft, f"add rule inet t out {rule}", check=True)
        stub = lab.docd(f"{section}Interface=later0\nFirewallMark=0x35")
        assert fails(stub, 0)
        assert "No such device" in report(stub, "status", "upstreams")["lastError"]
        stub.reload(f"{section}Interface=lo\nFirewallMark=0x35")
        assert_resolves(stub, 1)
        assert "packets 0 " in run(nft, f"list counter inet t {name}", check=True).stdout, transport


@pytest.mark.namespaces
@pytest.mark.parametrize("mode", ["oscore", "psk"])
def test_an_interface_may_come_late_and_be_made_anew(lab, mode):
    gateway = lab.gateway(mode, lab.dns_server(zone()))
    relay = lab.relay(gateway.port, host="0.0.0.0")
    stub = lab.docd(f"{gateway.upstream(host='198.51.100.1', port=relay.port)}Interface=wwan0")
    assert fails(stub, 0)
    for number in (1, 2):
        namespaces.ip("link add name wwan0 up type veth peer name far0")
        namespaces.ip("link set far0 up")
        namespaces.ip("address add 198.51.100.1/24 dev wwan0")
        assert_resolves(stub, number)
        namespaces.ip("link delete wwan0")
        assert fails(stub, 10 + number)


@pytest.mark.parametrize("transport", EVERY_TRANSPORT)
def test_a_reload_keeps_the_session_of_an_upstream_that_has_not_changed(lab, transport):
    section, _ = section_for(lab, transport, lab.dns_server(zone()))
    other = f"[Upstream]\nURI={lab.dns_server().uri}\nDomains=corp.test\n"
    stub = lab.docd(section)
    assert_resolves(stub, 0)
    handshakes = upstream_counter(stub, "handshakes")
    stub.reload(f"{section}Domains=test\n{other}")
    assert report(stub, "status", "upstreams")["state"] == "up"
    assert report(stub, "status", "upstreams")["domains"] == ["test"]
    assert_resolves(stub, 1)
    assert upstream_counter(stub, "handshakes") == handshakes
    stub.reload(f"{section}Interface=lo\n")
    assert report(stub, "status", "upstreams")["state"] == "unused"


def test_a_reload_does_not_register_an_observed_name_again(lab):
    chain = lab.chain("psk", lab.dns_server(zone()), upstream="Observe=n1.test")
    wait_until(lambda: report(chain.stub, "statistics", "upstreams")["answers"] >= 2)
    queries = report(chain.stub, "statistics", "upstreams")["queries"]
    chain.stub.reload()
    chain.stub.query("localhost")
    assert report(chain.stub, "statistics", "upstreams")["queries"] == queries


@pytest.mark.parametrize(
    ("line", "cause"),
    [("Interface=wl*", "not one interface"), ("FirewallMark=0x100000000", "32 bits")],
)
def test_mistakes_are_named(lab, line, cause):
    result = lab.docd(f"[Upstream]\nURI=dns://127.0.0.1\n{line}", start=False).check()
    assert result.returncode == 2 and cause in result.stderr
