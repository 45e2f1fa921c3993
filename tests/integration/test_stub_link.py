"""What the stub puts on the link, and what it believes of what comes back."""

import re
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import aiocoap
import dns.message
import dns.rcode
import dns.rrset
import pytest

from encrypted_dns import report
from rig import Authority, Clock, addresses, free_port, psk_file, wait_until

ZONE = "a.test. 300 A 192.0.2.1\nb.test. 300 A 192.0.2.2"
PAPER_NAME = "00000.id.exp.example.org"  # 24 characters


def token_of(datagram):
    return datagram[4 : 4 + (datagram[0] & 15)]


def first_exchange(relay, since):
    """The first request after `since` captured datagrams, and the reply to it."""
    request = next(d.data for d in relay.captured[since:] if d.up)
    reply = wait_until(lambda: [d for d in relay.down if token_of(d) == token_of(request)])
    return request, reply[0]


def forge(request, code=aiocoap.CONTENT, payload=b"", **options):
    """An unprotected response to a captured request."""
    response = aiocoap.Message(code=code, payload=payload, **options)
    response.mtype, response.mid, response.token = aiocoap.NON, 1, token_of(request)
    return response.encode()


def answer_for(name, address):
    reply = dns.message.make_response(dns.message.make_query(name, "A", id=0))
    reply.answer.append(dns.rrset.from_text(f"{name}.", 300, "IN", "A", address))
    return reply.to_wire()


def last_error(stub):
    return stub.docctl("status").stdout


def skip_to(stub, sequence_number):
    """Rewrites the stub's one state file, in the format that docd.conf(5) gives."""
    (file,) = (stub.state_dir / "oscore").glob("?" * 32)
    lines = "".join(file.read_text().splitlines(True)[:3]) + f"next {sequence_number}\n"
    file.write_text(f"{lines}crc32 {zlib.crc32(lines.encode()):08x}\n")


@pytest.fixture
def paper_setup(lab):
    """Keys from docctl keygen, and a stub whose sequence numbers take three bytes."""

    def make(data_format):
        dns_server = lab.dns_server(f"{PAPER_NAME}. 300 AAAA 2001:db8::1\n{ZONE}")
        keys, port = lab.dir / "sensor", free_port()
        assert (
            lab.docd(start=False).docctl("keygen", "oscore", "sensor", cwd=lab.dir).returncode == 0
        )
        lab.docd(
            f"[Listen]\nURI=coap://127.0.0.1:{port}/\nOSCORE={keys}.gateway.oscore\n"
            f"[Upstream]\nURI={dns_server.uri}"
        )
        relay = lab.relay(port)
        stub = lab.docd(
            f"[Upstream]\nURI=coap://127.0.0.1:{relay.port}/\nOSCORE={keys}.device.oscore\n"
            f"Format={data_format}"
        )
        stub.query("a.test")
        stub.stop()
        skip_to(stub, 70000)
        stub.start()
        assert addresses(stub.query("a.test")) == ["192.0.2.1"]
        assert aiocoap.Message.decode(relay.up[-1]).opt.oscore[0] & 7 == 3
        return dns_server, relay, stub

    return make


@pytest.mark.parametrize(("data_format", "up", "down"), [("cbor", 64, 64), ("dns", 73, 99)])
def test_sizes_of_the_papers_lookup(paper_setup, data_format, up, down):
    dns_server, relay, stub = paper_setup(data_format)
    since = len(relay.captured)
    assert addresses(stub.query(PAPER_NAME, "AAAA")) == ["2001:db8::1"]
    request, reply = first_exchange(relay, since)
    assert len(request) <= up
    assert len(reply) <= down
    if data_format == "dns":
        return
    assert len(request) + len(reply) <= 112

    short_lived = PAPER_NAME.replace("00000", "00001")
    dns_server.add(f"{short_lived}. 1 AAAA 2001:db8::1")
    stub.query(short_lived, "AAAA")
    dns_server.add(f"{short_lived}. 300 AAAA 2001:db8::1")
    wait_until(lambda: stub.query(short_lived, "AAAA").answer[0].ttl > 200, "the revalidation")
    assert len(relay.up[-1]) <= 64
    assert len(relay.down[-1]) <= 32


def test_a_lookup_is_two_datagrams(chain):
    chain.dns.add(ZONE)
    chain.relay.delay = 0.3  # so that a busy machine is not taken for a loss
    chain.stub.query("a.test")
    # Before it knew the round trip, the first lookup may have sent more than it needed.
    wait_until(lambda: time.monotonic() - chain.relay.captured[-1].time > 1.5, "a quiet link")
    since = len(chain.relay.captured)
    assert addresses(chain.stub.query("b.test")) == ["192.0.2.2"]
    assert [d.up for d in chain.relay.captured[since:]] == [True, False]


def test_statistics_count_what_the_relay_saw(chain):
    chain.dns.add(ZONE)
    chain.stub.query("a.test")

    def agrees():
        counted = report(chain.stub, "statistics", "upstreams")
        counted = counted["traffic"]
        up, down = chain.relay.up, chain.relay.down
        return [counted[key] for key in ("bytesSent", "bytesReceived", "datagramsSent")] == [
            sum(map(len, up)),
            sum(map(len, down)),
            len(up),
        ]

    wait_until(agrees, "the counters to agree with the capture")


def test_each_retry_is_protected_afresh_and_a_late_answer_counts(oscore_chain):
    chain = oscore_chain
    chain.dns.add(ZONE)
    chain.stub.query("a.test")
    since, held = len(chain.relay.up), []
    chain.relay.tamper = lambda d: d.data if d.up else held.append(d)
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(chain.stub.query, "b.test")
        wait_until(lambda: len(held) >= 3, "three tries")
        chain.relay.inject(held[0].data, up=False, client=held[0].client)
        assert addresses(reply.result()) == ["192.0.2.2"]
    tries = [aiocoap.Message.decode(data) for data in chain.relay.up[since:]]
    assert len({m.token for m in tries}) == len({m.opt.oscore for m in tries}) == len(tries)


def test_lookups_survive_heavy_loss(chain):
    chain.dns.add("\n".join(f"n{i}.test. 300 A 192.0.2.{i}" for i in range(40)))
    chain.stub.query("n0.test")
    chain.relay.loss = 0.3
    with ThreadPoolExecutor(10) as pool:
        replies = pool.map(lambda i: chain.stub.query(f"n{i}.test"), range(40))
    assert [addresses(reply) for reply in replies] == [[f"192.0.2.{i}"] for i in range(40)]


def test_window_bounds_a_burst_into_silence(lab):
    chain = lab.chain("oscore", resolver="Timeout=900ms")  # less than the first retry timeout
    chain.relay.loss = 1
    with ThreadPoolExecutor(60) as pool:
        list(pool.map(lambda i: chain.stub.query(f"n{i}.test"), range(60)))
    start = chain.relay.captured[0].time
    assert len([d for d in chain.relay.captured if d.time < start + 0.5]) <= 16


def test_unprotected_responses_neither_answer_nor_end_an_oscore_lookup(oscore_chain):
    chain = oscore_chain
    chain.dns.add(ZONE)

    def forge_first(d):
        forged = [
            forge(d.data, payload=answer_for("a.test", "203.0.113.1"), max_age=999),
            forge(d.data, aiocoap.UNSUPPORTED_CONTENT_FORMAT),
            forge(d.data, aiocoap.CHANGED, bytes(30), oscore=b""),
        ]
        return d.data if d.up else [*forged, d.data]

    chain.relay.tamper = forge_first
    assert addresses(chain.stub.query("a.test")) == ["192.0.2.1"]
    assert "ignored an unprotected 2.05" in chain.stub.log


def test_outer_max_age_cannot_lengthen_a_ttl(oscore_chain):
    def add_max_age(d):
        message = aiocoap.Message.decode(d.data)
        message.direction = aiocoap.message.Direction.OUTGOING
        message.opt.max_age = 100000
        return d.data if d.up else message.encode()

    oscore_chain.dns.add(ZONE)
    oscore_chain.relay.tamper = add_max_age
    assert 270 <= oscore_chain.stub.query("a.test").answer[0].ttl <= 300


@pytest.mark.parametrize(
    ("payload", "content_format", "reason"),
    [
        (answer_for("b.test", "203.0.113.1"), 553, "not for the question"),
        (answer_for("a.test", "203.0.113.1")[:-1], 553, "malformed"),
        (b"\x9b" + b"\xff" * 8, 53, "malformed"),
        (b"hello", 0, "not DNS"),
        (b"", 553, "empty"),
    ],
)
def test_bad_answer_fails_the_lookup_and_is_not_cached(lab, payload, content_format, reason):
    chain = lab.chain("unprotected", lab.dns_server(ZONE))
    chain.relay.tamper = lambda d: (
        d.data if d.up else forge(d.data, payload=payload, content_format=content_format)
    )
    assert chain.stub.query("a.test").rcode() == dns.rcode.SERVFAIL
    assert reason in last_error(chain.stub)
    chain.relay.tamper = lambda d: d.data
    wait_until(lambda: addresses(chain.stub.query("a.test")) == ["192.0.2.1"])
    assert addresses(chain.stub.query("b.test")) == ["192.0.2.2"]


def test_unprotected_tokens_are_random(lab):
    chain = lab.chain("unprotected")
    for i in range(8):
        chain.stub.query(f"n{i}.test")
    tokens = [token_of(data) for data in chain.relay.up]
    assert {len(token) for token in tokens} == {4}
    assert len({token[:2] for token in tokens}) > 4


@pytest.mark.parametrize("mistake", ["name", "authority", "expired"])
def test_bad_certificate_is_refused_with_its_cause(lab, mistake):
    authority, port = Authority(lab.dir / "keys"), free_port()
    issuer = Authority(lab.dir / "keys", "other") if mistake == "authority" else authority
    issued = issuer.issue(
        "other.test" if mistake == "name" else "doc.test",
        days=(-9, -2) if mistake == "expired" else (-1, 9),
    )
    dns_server = lab.dns_server(ZONE)
    lab.docd(
        f"[Listen]\nURI=coaps://127.0.0.1:{port}/\n{issued.settings}"
        f"[Upstream]\nURI={dns_server.uri}"
    )
    stub = lab.docd(
        f"[Upstream]\nURI=coaps://doc.test:{port}/\nAddress=127.0.0.1\nCA={authority.path}"
    )
    assert stub.query("a.test").rcode() == dns.rcode.SERVFAIL
    cause = {"name": "doc.test", "authority": "CA=", "expired": "clock"}[mistake]
    assert cause in stub.log.split("certificate", 1)[1]
    assert not dns_server.queries


def test_wrong_psk_fails_with_a_hint(lab):
    gateway = lab.gateway("psk", lab.dns_server(ZONE))
    gateway.psk = psk_file(lab.dir / "wrong")
    stub = lab.docd(f"{gateway.upstream()}Observe=a.test")
    stub.wait_for_log("another key|refused the DTLS session")


@pytest.mark.parametrize("mode", ["oscore", "psk"])
def test_next_address_is_tried_when_the_first_is_closed(lab, mode):
    gateway = lab.gateway(mode, lab.dns_server(ZONE))
    upstream = gateway.upstream().replace("127.0.0.1", "doc.test")
    stub = lab.docd(f"{upstream}Address=127.0.0.2 127.0.0.1")
    assert addresses(stub.query("a.test")) == ["192.0.2.1"]
    assert "cannot reach the server" in stub.log


def test_slow_dns_does_not_cost_the_dtls_session(psk_chain):
    chain = psk_chain
    chain.dns.add(ZONE)
    chain.stub.query("a.test")
    chain.dns.delay = 2.6  # longer than the silence after which a session is replaced
    assert addresses(chain.stub.query("b.test")) == ["192.0.2.2"]
    assert len({d.client for d in chain.relay.captured}) == 1


@pytest.mark.parametrize("size", [16, 64, 1024])
@pytest.mark.parametrize("data_format", ["dns", "cbor"])
def test_blocks_through_our_gateway(lab, size, data_format):
    names = [f"host-number-{i}.example.test" for i in range(1, 5)]
    records = [
        f"{name}. 300 AAAA 2001:db8:{i}::{n}"
        for i, name in enumerate(names, 1)
        for n in range(1, 71)
    ]
    dns_server = lab.dns_server("\n".join(records))
    chain = lab.chain("oscore", dns_server, upstream=f"BlockSize={size}\nFormat={data_format}")
    with ThreadPoolExecutor() as pool:
        replies = pool.map(lambda name: chain.stub.query(name, "AAAA", tcp=True), names)
    for i, reply in enumerate(replies, 1):
        assert set(addresses(reply)) == {f"2001:db8:{i}::{n}" for n in range(1, 71)}
    assert max(len(d.data) for d in chain.relay.captured) <= size + 50


def test_classic_nxdomain_does_not_turn_cbor_off(lab):
    chain = lab.chain("unprotected", lab.dns_server(ZONE), upstream="Format=cbor")
    assert chain.stub.query("nowhere.test", "SOA").rcode() == dns.rcode.NXDOMAIN
    assert aiocoap.Message.decode(chain.relay.down[-1]).opt.content_format == 553
    assert addresses(chain.stub.query("a.test")) == ["192.0.2.1"]
    assert aiocoap.Message.decode(chain.relay.down[-1]).opt.content_format == 53


def test_doh_like_ttls_are_not_added_twice(lab):
    mode = "TTLMode=doh-like"
    chain = lab.chain("oscore", lab.dns_server(ZONE), upstream=mode, listen=mode)
    assert 270 <= chain.stub.query("a.test").answer[0].ttl <= 300


def test_status_says_where_dtls_to_a_proxy_ends(lab):
    stub = lab.docd(
        f"[Upstream]\nURI=coap://127.0.0.1:{free_port()}/\nUnprotected=yes\n"
        f"Proxy=coaps://127.0.0.1:{free_port()}\nPSK={psk_file(lab.dir / 'keys').path}"
    )
    assert "DTLS-PSK to the proxy only" in stub.docctl("status").stdout


def test_answer_to_a_repeated_confirmable_message_is_no_round_trip_sample(lab):
    def round_trip():
        return re.search(r"Round trip:.*", chain.stub.docctl("status").stdout)[0]

    chain = lab.chain("unprotected", lab.dns_server(ZONE), upstream="Confirmable=yes")
    chain.stub.query("a.test")
    before, lost = round_trip(), []
    chain.relay.tamper = lambda d: d.data if lost else lost.append(d.data)
    assert addresses(chain.stub.query("b.test")) == ["192.0.2.2"]
    assert chain.relay.up.count(lost[0]) >= 2
    assert round_trip() == before


def test_an_answer_that_waited_out_a_suspend_is_no_round_trip_sample(lab):
    clock, held = Clock(lab.dir), []
    chain = lab.chain("oscore", lab.dns_server(ZONE), resolver="Timeout=600s", env=clock.env)
    chain.stub.query("a.test")
    chain.relay.tamper = lambda d: d.data if d.up else held.append(d)
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(chain.stub.query, "b.test")
        wait_until(lambda: len(held) >= 2 and chain.dns.asked("b.test"), "answers")
        before_sleep = list(held)
        clock.suspend(200)
        for datagram in before_sleep:
            chain.relay.inject(datagram.data, up=False, client=datagram.client)
        assert addresses(reply.result()) == ["192.0.2.2"]
    assert report(chain.stub, "status", "upstreams")["rttMs"] < 10_000
