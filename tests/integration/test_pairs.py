"""A stub's side of A and AAAA in one exchange, small denials and revalidation; old against new."""

import signal
import socket

import dns.message
import dns.rcode
import dns.rdatatype
import pytest

from coap_client import many_records
from plain_dns import statistics
from rig import MODES, Clock, addresses, release, wait_until
from rig.support import PATIENCE_S

MQTYPE_QUERY, BOTH = 20, ["192.0.2.1", "2001:db8::1"]
FORMATS = ["Format=dns", "Format=cbor"]
TRIMMING = "Flatten=yes\nMaxAddresses=1\nBlockSize=32"
RECORDS = "\n".join(
    f"{name}.test. 300 A 192.0.2.1\n{name}.test. 300 AAAA 2001:db8::1\n"
    f"to-{name}.test. 300 CNAME {name}.test.\n{name}4.test. 300 A 192.0.2.1"
    for name in "abcdef"
)
RECORDS += "\nto.test. 300 CNAME a4.test."


def look_up(stub, name):
    return stub.getent("ahosts", name).addresses


def ask_both(stub, name):
    """Two datagrams to port 53, as the C library sends them. Yields the replies as they come."""
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.connect(("127.0.0.1", stub.dns_port))
        sock.settimeout(PATIENCE_S)
        stub.process.send_signal(signal.SIGSTOP)  # so that a busy machine cannot part them
        for kind in ("A", "AAAA"):
            sock.send(dns.message.make_query(name, kind).to_wire())
        stub.process.send_signal(signal.SIGCONT)
        for _ in range(2):
            yield dns.message.from_wire(sock.recv(4096))


@pytest.mark.parametrize(
    ("mode", "setting"),
    [*zip(MODES, FORMATS * 3, strict=True), ("oscore", "Format=cbor\nMethod=get")],
)
def test_one_exchange_for_every_kind_of_client(lab, mode, setting):
    upstream = lab.gateway(mode, lab.dns_server(RECORDS)).upstream()
    if "get" in setting:
        upstream = upstream.replace("/\n", "/{?dns}\n", 1)
    stub = lab.docd(upstream + setting)
    assert look_up(stub, "to-a.test") == BOTH
    assert look_up(stub, "a4.test") == BOTH[:1]
    assert look_up(stub, "none.test") == []
    assert "2001:db8::1" in stub.docctl("query", "b.test").stdout
    assert sorted(a for reply in ask_both(stub, "c.test") for a in addresses(reply)) == BOTH
    assert statistics(stub)["events"]["pairedAnswers"] == 5


@pytest.mark.parametrize("setting", FORMATS)
def test_pair_in_blocks(lab, setting):
    server = lab.dns_server(f"{many_records('a.test', 60)}\na.test. 300 A 192.0.2.1")
    stub = lab.chain("oscore", server, upstream=f"{setting}\nBlockSize=32").stub
    assert len(look_up(stub, "a.test")) == 61
    assert statistics(stub)["events"]["pairedAnswers"] == 1


def test_a_group_shares_a_pair_through_the_proxy(lab):
    gateway = lab.gateway("group", lab.dns_server(RECORDS))
    proxy = lab.proxy(gateway.port)
    config = f"{gateway.upstream()}Format=cbor\nProxy=coap://127.0.0.1:{proxy.port}"
    assert look_up(lab.docd(config), "to-a.test") == BOTH
    gateway.docd.stop()
    second = lab.docd(config)
    assert look_up(second, "to-a.test") == BOTH
    assert statistics(second)["events"]["pairedAnswers"] == 1


@pytest.mark.parametrize("setting", FORMATS)
def test_denials_are_small_and_can_be_cached(lab, setting):
    chain = lab.chain("oscore", lab.dns_server(RECORDS), upstream=setting)

    def ask(name, kind, **options):
        return chain.stub.query(name, kind, **options), len(chain.relay.down[-1])

    _, address_len = ask("a.test", "AAAA")
    for name, rcode in [("a4.test", dns.rcode.NOERROR), ("x.test", dns.rcode.NXDOMAIN)]:
        denial, size = ask(name, "AAAA")
        (soa,) = denial.authority
        assert size <= address_len + (0 if "cbor" in setting else 6)  # an SOA's fixed fields
        assert (denial.rcode(), soa.rdtype) == (rcode, dns.rdatatype.SOA)
        assert 30 < soa.ttl <= 60 <= soa[0].minimum
        assert denial.question[0].name.is_subdomain(soa.name)
    aliased, _ = ask("to.test", "AAAA")
    assert aliased.answer[0][0].target.is_subdomain(aliased.authority[0].name)
    with chain.relay.silent():
        assert chain.stub.query("x.test", "AAAA").rcode() == dns.rcode.NXDOMAIN
    whole, _ = ask("a4.test", "AAAA", want_dnssec=True)
    assert whole.authority[0][0].mname.to_text() == "ns.invalid."


@pytest.mark.parametrize("setting", FORMATS)
def test_denial_without_an_soa_is_not_cached(lab, setting):
    chain = lab.chain("oscore", lab.dns_server(RECORDS), upstream=setting)

    def reply(query):
        message = chain.dns.answer(query)
        message.authority.clear()
        return message

    chain.dns.handler = reply
    assert look_up(chain.stub, "to.test") == BOTH[:1]
    assert addresses(chain.stub.query("to.test", "AAAA")) == []
    chain.dns.add("a4.test. 300 AAAA 2001:db8::1")
    assert look_up(chain.stub, "to.test") == BOTH
    assert len(chain.dns.asked("to.test", "AAAA")) >= 3


@pytest.mark.parametrize("setting", FORMATS)
@pytest.mark.parametrize("bad", ["A", "AAAA"])
def test_one_family_neither_holds_back_nor_spoils_the_other(lab, setting, bad):
    server = lab.dns_server(RECORDS)
    gateway = lab.gateway("oscore", server, resolver="Timeout=5min")
    stub = lab.docd(f"{gateway.upstream()}{setting}\n[Resolver]\nTimeout=5min")
    good = [BOTH[bad == "A"]]

    def reply(query):
        message = server.answer(query)
        if query.type == bad and query.name == "b.test":
            message.answer.clear()
            message.set_rcode(dns.rcode.SERVFAIL)
        return None if query.type == bad and query.name == "c.test" else message

    server.handler = reply
    assert look_up(stub, "a.test") == BOTH
    failing = {(r.rcode(), *addresses(r)) for r in ask_both(stub, "b.test")}
    assert failing == {(dns.rcode.SERVFAIL,), (dns.rcode.NOERROR, *good)}
    assert addresses(next(ask_both(stub, "c.test"))) == good


def options_of(query):
    return [option for option in query.message.options if option.otype == MQTYPE_QUERY]


@pytest.mark.parametrize("manner", ["ignores", "echoes", "formerr", "drops"])
def test_dns_server_without_the_option_is_found_out(lab, manner):
    server = lab.dns_server(RECORDS)

    def reply(query):
        message = server.answer(query)
        if options_of(query) and manner == "echoes":
            message.use_edns(0, options=options_of(query))
        if options_of(query) and manner == "formerr":
            message.answer.clear()
            message.set_rcode(dns.rcode.FORMERR)
        return None if options_of(query) and manner == "drops" else message

    server.handler = reply
    stub = lab.docd(f"[Upstream]\nURI={server.uri}")
    for name in "abcd":
        assert look_up(stub, f"{name}.test") == BOTH
    tried = {query.name for query in server.queries if options_of(query)}
    assert tried == ({"a.test", "b.test"} if manner == "drops" else {"a.test"})


def test_dns_server_with_the_option_gets_one_query(lab):
    server = lab.docd(f"[Upstream]\nURI={lab.dns_server(RECORDS).uri}")
    stub = lab.docd(f"[Upstream]\nURI=dns://127.0.0.1:{server.dns_port}")
    for name in "abc":
        assert look_up(stub, f"to-{name}.test") == BOTH
    assert look_up(stub, "a4.test") == BOTH[:1]
    assert statistics(stub)["events"]["pairedAnswers"] == 4


@pytest.mark.parametrize("setting", FORMATS)
def test_unchanged_answers_are_only_confirmed(lab, setting):
    """The server's TTLs count down, each at its own pace, and sometimes reach 0."""
    clock, server = Clock(lab.dir), lab.dns_server()
    gateway = lab.gateway("oscore", server, env=clock.env)
    stub = lab.docd(f"{gateway.upstream()}{setting}\n[Resolver]\nSharedCache=no", env=clock.env)
    for minute, ttl in enumerate([30, 7, 0, 45, 1, 30]):
        server.add(
            f"to.test. {3600 - 61 * minute} CNAME a.test.\n"
            f"a.test. {ttl} A 192.0.2.1\na.test. {ttl + minute} AAAA 2001:db8::1\n"
            f"to4.test. {900 - 61 * minute} CNAME a4.test.\na4.test. {ttl} A 192.0.2.1"
        )
        assert (look_up(stub, "to.test"), look_up(stub, "to4.test")) == (BOTH, BOTH[:1])
        clock.advance(61)
    assert statistics(stub)["cache"]["revalidations"] == 5 * 2 * 2
    server.add("a.test. 30 AAAA 2001:db8::2")
    assert look_up(stub, "to.test") == ["192.0.2.1", "2001:db8::2"]


@pytest.mark.parametrize("setting", FORMATS)
def test_observed_pair_is_sent_once_for_each_change(lab, setting):
    server = lab.dns_server("to.test. 900 CNAME a.test.\na.test. 3 A 192.0.2.1")
    chain = lab.chain("oscore", server, upstream=f"{setting}\nObserve=to.test")

    def full_answers_until_confirmed(times):
        before = statistics(chain.stub)["cache"]["revalidations"]
        wait_until(lambda: statistics(chain.stub)["cache"]["revalidations"] >= before + 2 * times)
        after = statistics(chain.stub)
        return after["events"]["pairedAnswers"] - after["cache"]["revalidations"] // 2

    assert full_answers_until_confirmed(2) == 1
    server.add("a.test. 3 A 192.0.2.2")
    wait_until(lambda: full_answers_until_confirmed(1) > 1)
    assert full_answers_until_confirmed(2) == 2
    assert look_up(chain.stub, "to.test") == ["192.0.2.2"]


def check_lookups(stub, relay):
    assert look_up(stub, "to-a.test") == BOTH
    assert look_up(stub, "a4.test") == BOTH[:1]
    assert look_up(stub, "none.test") == []
    assert stub.query("b4.test", "AAAA").authority[0].rdtype == dns.rdatatype.SOA
    with relay.silent():  # so the denials have been cached
        assert stub.query("none.test").rcode() == dns.rcode.NXDOMAIN
        assert stub.query("b4.test", "AAAA").rcode() == dns.rcode.NOERROR


@pytest.mark.parametrize("setting", FORMATS)
def test_released_stub_with_this_gateway(lab, setting):
    old = release.build()
    chain = lab.chain("oscore", lab.dns_server(RECORDS), upstream=setting, build=old)
    check_lookups(chain.stub, chain.relay)
    chain.gateway.reload(chain.gateway.config.replace("[Listen]", f"[Listen]\n{TRIMMING}"))
    assert look_up(chain.stub, "to-b.test") == BOTH


@pytest.mark.parametrize("setting", FORMATS)
def test_this_stub_with_the_released_gateway(lab, setting):
    gateway = lab.gateway("oscore", lab.dns_server(RECORDS), build=release.build())
    relay = lab.relay(gateway.port)
    stub = lab.docd(gateway.upstream(relay.port) + setting, arguments=["-v"])
    check_lookups(stub, relay)
    assert stub.log.count("does not answer A and AAAA together") == 1
    assert statistics(stub)["events"]["pairedAnswers"] == 0
