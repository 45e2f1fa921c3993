"""What links, clocks and storage do to devices in the field."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import dns.message
import dns.rcode
import pytest

from rig import MODES, Clock, addresses, namespaces, wait_until

RECORDS = """
    first.test. 300 A 192.0.2.1
    second.test. 300 A 192.0.2.2
    second.test. 300 AAAA 2001:db8::2
"""
JUST_BOOTED_IN_1970 = 10


def assert_first_resolves(stub):
    assert addresses(stub.query("first.test")) == ["192.0.2.1"]


def assert_second_resolves(stub):
    assert addresses(stub.query("second.test")) == ["192.0.2.2"]


def chain_in_1970(lab, mode):
    clock = Clock(lab.dir)
    clock.set(JUST_BOOTED_IN_1970)
    return lab.chain(mode, lab.dns_server(RECORDS), env=clock.env), clock


@pytest.mark.parametrize("mode", ["oscore", "psk", "oscore+dtls"])
def test_shared_keys_work_before_and_after_the_clock_is_set(lab, mode):
    chain, clock = chain_in_1970(lab, mode)
    assert_first_resolves(chain.stub)
    clock.set(time.time())
    assert_second_resolves(chain.stub)


def test_certificates_blame_the_clock_until_it_is_set(lab):
    chain, clock = chain_in_1970(lab, "certificate")
    assert chain.stub.query("first.test").rcode() == dns.rcode.SERVFAIL
    chain.stub.wait_for_log("clock")
    assert "clock" in chain.stub.docctl("status").stdout
    assert not chain.dns.queries

    clock.set(time.time())
    wait_until(lambda: addresses(chain.stub.query("first.test")), "a lookup to succeed")


@pytest.mark.parametrize("step", ["forward", "back"])
def test_a_clock_step_neither_empties_nor_freezes_the_cache(lab, step):
    times = [JUST_BOOTED_IN_1970, time.time()]
    before, after = times if step == "forward" else reversed(times)
    clock = Clock(lab.dir)
    clock.set(before)
    chain = lab.chain("oscore", lab.dns_server(RECORDS), env=clock.env, resolver="ServeStale=0")
    chain.dns.add("brief.test. 2 A 192.0.2.3")
    assert_first_resolves(chain.stub)
    assert addresses(chain.stub.query("brief.test")) == ["192.0.2.3"]

    clock.set(after)
    chain.relay.loss = 1
    assert_first_resolves(chain.stub)
    chain.relay.loss = 0
    chain.dns.add("brief.test. 2 A 192.0.2.4")
    wait_until(lambda: addresses(chain.stub.query("brief.test")) == ["192.0.2.4"], "expiry")


@pytest.mark.parametrize("mode", ["oscore", "psk"])
def test_time_asleep_counts_against_a_ttl(lab, mode):
    clock = Clock(lab.dir)
    chain = lab.chain(mode, lab.dns_server(RECORDS), env=clock.env)

    def getent():  # both families would share the TTL of the missing AAAA
        return chain.stub.getent("ahostsv4", "first.test", env=clock.env).addresses

    assert getent() == ["192.0.2.1"]
    chain.dns.add("first.test. 300 A 192.0.2.9")
    assert chain.gateway.docctl("flush-caches").returncode == 0
    clock.suspend(100)
    assert getent() == ["192.0.2.1"]
    assert chain.stub.query("first.test").answer[0].ttl <= 200

    clock.suspend(201)
    assert getent() == ["192.0.2.9"]


def test_a_gateway_name_with_no_way_to_find_it_is_a_config_error(lab):
    result = lab.docd("[Upstream]\nURI=coaps://doc.test/\n", start=False).check()
    assert result.returncode == 2
    assert "Address=" in result.stderr
    assert "Bootstrap=" in result.stderr


def test_the_certificate_is_checked_against_the_name_not_the_address(lab):
    chain = lab.chain("certificate", lab.dns_server(RECORDS))  # for doc.test and 127.0.0.1
    assert_first_resolves(chain.stub)

    misled = lab.docd(chain.link.upstream().replace("//doc.test", "//other.test"))
    assert misled.query("second.test").rcode() == dns.rcode.SERVFAIL
    misled.wait_for_log("certificate.*other.test")
    assert not chain.dns.asked("second.test")


def test_bootstrap_is_asked_for_the_gateway_alone(lab):
    gateway = lab.gateway("certificate", lab.dns_server(RECORDS))
    bootstrap = lab.dns_server("doc.test. 300 A 127.0.0.1")
    setting = f"Bootstrap=127.0.0.1:{bootstrap.port}"
    stub = lab.docd(gateway.upstream().replace("Address=127.0.0.1", setting))
    assert_first_resolves(stub)
    assert {query.name for query in bootstrap.queries} == {"doc.test"}


def change_nat_port(chain):
    chain.relay.change_source_port()


def restart_gateway_silently(chain):
    chain.gateway.kill()
    chain.gateway.start()


@pytest.mark.parametrize("mishap", [change_nat_port, restart_gateway_silently])
def test_an_open_lookup_survives(chain, mishap):
    chain.dns.add(RECORDS)
    assert_first_resolves(chain.stub)
    chain.relay.tamper = lambda datagram: datagram.data if datagram.up else None

    with ThreadPoolExecutor() as pool:
        lookup = pool.submit(assert_second_resolves, chain.stub)
        wait_until(lambda: chain.dns.asked("second.test"), "the question to arrive")
        mishap(chain)
        chain.relay.tamper = lambda datagram: datagram.data
        lookup.result()


@pytest.mark.namespaces
@pytest.mark.parametrize("mode", MODES)
def test_the_next_lookup_works_after_the_source_address_is_replaced(lab, mode):
    far_end, old, new = "198.51.100.1", "198.51.100.10", "198.51.100.11"

    def take_address(address):
        namespaces.ip(f"address add {address}/32 dev lo")
        namespaces.ip(f"route replace local {far_end} dev lo src {address} table local")

    namespaces.ip(f"address add {far_end}/32 dev lo")
    take_address(old)
    gateway = lab.gateway(mode, lab.dns_server(RECORDS))
    relay = lab.relay(gateway.port, host=far_end)
    stub = lab.docd(gateway.upstream(relay.port, far_end))
    assert_first_resolves(stub)

    take_address(new)
    namespaces.ip(f"address delete {old}/32 dev lo")
    assert_second_resolves(stub)
    assert {datagram.client[0] for datagram in relay.captured} == {old, new}


def test_equal_lookups_share_an_exchange_over_a_twelve_second_round_trip(lab):
    chain = lab.chain("oscore", lab.dns_server(RECORDS), resolver="Timeout=30s")
    chain.relay.delay = 6
    want = {"A": ["192.0.2.2"], "AAAA": ["2001:db8::2"]}

    def ask(rdtype, after_s):
        time.sleep(after_s)
        return addresses(chain.stub.query("second.test", rdtype, timeout=60)) == want[rdtype]

    # Clients repeat a question every five seconds.
    plan = [(rdtype, after_s) for rdtype in want for after_s in (0, 5, 10)] * 20
    with ThreadPoolExecutor(len(plan)) as pool:
        lookups = [pool.submit(ask, *step) for step in plan]
        through_nss = chain.stub.getent("ahosts", "second.test").addresses
    assert all(lookup.result() for lookup in lookups)
    assert through_nss == want["A"] + want["AAAA"]
    assert sorted(query.type for query in chain.dns.queries) == ["A", "AAAA"]
    (upstream,) = json.loads(chain.stub.docctl("statistics", "--json").stdout)["upstreams"]
    assert upstream["queries"] == len(want)


def state_of(docd):
    return tuple((path, path.stat().st_mtime_ns) for path in sorted(docd.state_dir.rglob("*")))


def test_ten_thousand_lookups_cost_a_handful_of_state_writes(lab):
    batch = 50
    gateway = lab.gateway("oscore", lab.nsd("*.test. A 192.0.2.1"))
    stub = lab.docd(gateway.upstream())
    template = dns.message.make_query("00000.test", "A", id=1).to_wire()
    states = {stub: set(), gateway.docd: set()}

    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as client:
        client.settimeout(30)
        client.connect(("127.0.0.1", stub.dns_port))
        for first in range(0, 10_000, batch):
            for number in range(first, first + batch):
                client.send(template.replace(b"00000", b"%05d" % number))
            for _ in range(batch):
                assert client.recv(512).endswith(socket.inet_aton("192.0.2.1"))
            for docd, seen in states.items():
                seen.add(state_of(docd))

    assert state_of(stub), "no state was written at all"
    assert all(len(seen) <= 5 for seen in states.values())
