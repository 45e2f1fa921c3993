"""The DoC resource: methods, formats, validation, blocks, Observe and discovery."""

import base64

import dns.message
import dns.rcode
import pytest
from aiocoap import CON, FETCH, GET, NON, POST, PUT, RST, Message
from aiocoap.optiontypes import OpaqueOption

import rig
from coap_client import CBOR, DNS, Client, answer, fetch, many_records, query
from rig import addresses

TRANSFERS_PER_CLIENT_MAX, TRANSFERS_MAX = 512, 4096
OBSERVERS_PER_CLIENT_MAX, OBSERVERS_MAX = 64, 1024
RECORDS = f"""
a.test. 300 A 192.0.2.1
a.test. 300 AAAA 2001:db8::1
zero.test. 0 A 192.0.2.1
alias.test. 1000 CNAME a.test.
{many_records("big.test", 100)}
{many_records("one.test", 4)}
{many_records("two.test", 4, first=4)}
"""
CBOR_QUERY = b"\x81\x82\x61a\x64test"


@pytest.fixture(scope="module")
def gateway():
    with rig.Lab() as lab:
        yield lab.gateway("unprotected", lab.dns_server(RECORDS))


@pytest.fixture
def client(lab, gateway):
    return Client(lab, gateway.port)


def get(wire, **options):
    text = base64.urlsafe_b64encode(wire).decode().rstrip("=")
    return Message(code=GET, uri_query=["x=1", f"dns={text}"], **options)


def with_option(request, number, value):
    request.opt.add_option(OpaqueOption(number, value))
    return request


def ttls(response):
    return [rrset.ttl for rrset in answer(response).answer]


@pytest.mark.parametrize(
    "request_", [fetch("a.test"), fetch("a.test", code=POST)], ids=["FETCH", "POST"]
)
def test_methods_with_a_body(client, request_):
    assert addresses(answer(client.ask(request_))) == ["192.0.2.1"]


def test_id_and_letter_case_are_the_clients(client):
    wire = dns.message.make_query("A.tEsT", "A", id=0x1234).to_wire()
    response = client.ask(get(wire, accept=CBOR))
    assert (answer(response).id, response.payload[12:20]) == (0x1234, wire[12:20])


def test_answer_format(client):
    for request, wanted in [
        (fetch("a.test", "AAAA"), DNS),
        (fetch("a.test", "AAAA", accept=CBOR), CBOR),
        (fetch("", content_format=CBOR, payload=CBOR_QUERY), CBOR),
        (fetch("", content_format=CBOR, payload=CBOR_QUERY, accept=DNS), DNS),
        (fetch("", content_format=CBOR, payload=b"\x81\x82\x62no\x64test"), DNS),
        (get(query("a.test", "AAAA")), DNS),
        (get(query("a.test", "AAAA"), accept=CBOR), CBOR),
    ]:
        response = client.ask(request)
        assert (response.code.dotted, response.opt.content_format) == ("2.05", wanted)


def test_smallest_ttl_becomes_max_age(client):
    response = client.ask(fetch("alias.test"))
    assert 240 < response.opt.max_age <= 300
    assert ttls(response) == [700, 0]
    assert client.ask(fetch("zero.test")).opt.max_age == 0


def test_doh_like_leaves_ttls(lab):
    gateway = lab.gateway("unprotected", lab.dns_server(RECORDS), listen="TTLMode=doh-like")
    response = Client(lab, gateway.port).ask(fetch("a.test"))
    assert ttls(response) == [response.opt.max_age] != [0]


def test_dns_errors_are_content(lab, client):
    assert answer(client.ask(fetch("no.test"))).rcode() == dns.rcode.NXDOMAIN
    cut = client.ask(fetch("", payload=query("a.test")[:-1]))
    assert (answer(cut).rcode(), cut.opt.max_age) == (dns.rcode.FORMERR, 0)
    server = lab.dns_server()
    server.silent = True
    gateway = lab.gateway("unprotected", server, resolver="Timeout=200ms")
    failed = Client(lab, gateway.port).ask(fetch("a.test"))
    assert (answer(failed).rcode(), failed.opt.max_age) == (dns.rcode.SERVFAIL, 0)


COAP_ERRORS = {
    "method": (fetch("a.test", code=PUT), "4.05"),
    "path": (fetch("a.test", uri_path=["dns"]), "4.04"),
    "format": (fetch("a.test", content_format=0), "4.15"),
    "no format": (fetch("a.test", content_format=None), "4.15"),
    "accept": (fetch("a.test", accept=0), "4.06"),
    "no body": (fetch("", payload=b""), "4.00"),
    "short body": (fetch("", payload=b"abc"), "4.00"),
    "bad cbor": (fetch("", content_format=CBOR, payload=b"\x9f\x9f"), "4.00"),
    "large body": (fetch("", payload=bytes(1025)), "4.13"),
    "no variable": (Message(code=GET), "4.00"),
    "bad base64": (Message(code=GET, uri_query=["dns=a+b/"]), "4.00"),
    "critical option": (with_option(fetch("a.test"), 2049, b""), "4.02"),
    "elective option": (with_option(fetch("a.test"), 2048, b""), "2.05"),
    "two accepts": (with_option(fetch("a.test", accept=DNS), 17, b"\x35"), "4.02"),
    "proxy": (fetch("a.test", proxy_scheme="coap"), "5.05"),
    "reserved size": (fetch("a.test", block2=(0, False, 7)), "4.00"),
    "past the end": (fetch("a.test", block2=(9, False, 0)), "4.00"),
    "short block": (fetch("a.test", block1=(0, True, 2)), "4.00"),
    "no first block": (fetch("", payload=b"abc", block1=(1, False, 0)), "4.08"),
    "far block": (fetch("", payload=b"abc", block1=(0xFFFFF, False, 6)), "4.13"),
    "no transfer": (fetch("", payload=b"", block2=(1, False, 0)), "4.08"),
}


@pytest.mark.parametrize("case", COAP_ERRORS)
def test_coap_errors(client, case):
    request, code = COAP_ERRORS[case]
    assert client.ask(request).code.dotted == code


def test_etag_survives_order_ttl_and_restart(lab):
    server = lab.dns_server()
    gateway = lab.gateway("unprotected", server)
    client = Client(lab, gateway.port)

    def ask_after_restart(ttl, *hosts, etags=()):
        server.add("\n".join(f"a.test. {ttl} MX 1 {host}.mail.test." for host in hosts))
        gateway.docd.restart()
        return client.ask(fetch("a.test", "MX", etags=etags))

    etag = ask_after_restart(300, "x", "y.x", "z").opt.etag
    valid = ask_after_restart(77, "z", "y.x", "x", etags=[b"none", etag])
    assert (valid.code.dotted, valid.opt.etag, valid.payload) == ("2.03", etag, b"")
    assert 60 < valid.opt.max_age <= 77
    changed = ask_after_restart(77, "x", "z", etags=[etag])
    assert (changed.code.dotted, changed.opt.etag == etag) == ("2.05", False)


def upload(client, wire, szx, **options):
    """Yields the response to each block."""
    size = 16 << szx
    for number, start in enumerate(range(0, len(wire), size)):
        block = (number, start + size < len(wire), szx)
        yield client.ask(fetch("", payload=wire[start : start + size], block1=block, **options))


def download(client, request, szx, *, bare, first=None):
    """Yields each block's response."""
    response = first or client.ask(request.copy(block2=(0, False, szx)))
    yield response
    if bare:
        request = request.copy(payload=b"", content_format=None)
    while response.opt.block2 and response.opt.block2.more:
        number = response.opt.block2.block_number + 1
        response = client.ask(request.copy(block2=(number, False, szx)))
        yield response


def joined(blocks):
    assert len({(block.code.dotted, block.opt.etag) for block in blocks}) == 1
    return addresses(dns.message.from_wire(b"".join(block.payload for block in blocks)))


@pytest.mark.parametrize("bare", [False, True])
@pytest.mark.parametrize("szx", range(7))
def test_blocks_of_every_size(client, szx, bare):
    wire = query("big.test", "AAAA", use_edns=0, pad=128)
    *early, last = upload(client, wire, szx, block2=(0, False, szx))
    assert [response.code.dotted for response in early] == ["2.31"] * ((127 >> 4) >> szx)
    assert last.opt.block1 == (len(early), False, szx)
    blocks = list(download(client, fetch("", payload=wire), szx, bare=bare, first=last))
    assert len(joined(blocks)) == 100
    assert {len(block.payload) for block in blocks[:-1]} == {16 << szx}


def test_large_answer_comes_in_blocks_unasked(client):
    response = client.ask(get(query("big.test", "AAAA"), size2=0))
    assert (response.opt.block2, response.opt.size2) == ((0, True, 6), 26 + 100 * 28)


def test_follow_up_with_a_body_needs_no_state(client):
    assert client.ask(fetch("big.test", "AAAA", block2=(2, False, 6))).opt.block2 == (2, False, 6)


@pytest.mark.parametrize("apart_by", ["body", "tag", "peer"])
def test_concurrent_downloads(lab, gateway, client, apart_by):
    other = Client(lab, gateway.port) if apart_by == "peer" else client
    transfers = [
        download(
            who,
            fetch(name, "AAAA", request_tag=[tag] if apart_by == "tag" else []),
            0,
            bare=apart_by != "body",
        )
        for who, name, tag in [(client, "one.test", b""), (other, "two.test", b"2")]
    ]
    one, two = zip(*zip(*transfers, strict=True), strict=True)
    assert joined(one) == ["2001:db8::"] + [f"2001:db8::{i}" for i in (1, 2, 3)]
    assert joined(two) == [f"2001:db8::{i}" for i in (4, 5, 6, 7)]


def test_untagged_downloads_work_in_turn_and_fail_together(client):
    requests = [fetch(name, "AAAA") for name in ("one.test", "two.test")]
    answers = [joined(list(download(client, request, 2, bare=True))) for request in requests]
    assert not set(answers[0]) & set(answers[1])
    transfers = [download(client, request, 2, bare=True) for request in requests]
    assert [next(t).code.dotted for t in transfers * 2] == ["2.05", "2.05", "4.08", "4.08"]


@pytest.mark.parametrize("abandoned_after", [1, 2, 3])
def test_abandoned_download_costs_one_lookup_at_most(client, abandoned_after):
    """As RIOT asks: 32 bytes a block, and follow-ups with neither a body nor a Request-Tag."""
    abandoned = download(client, fetch("one.test", "AAAA"), 1, bare=True)
    for _ in range(abandoned_after):
        next(abandoned)
    for block in download(client, fetch("two.test", "AAAA"), 1, bare=True):
        if block.code.dotted == "4.08":
            break
    for name in ("big.test", "two.test"):
        assert joined(list(download(client, fetch(name, "AAAA"), 1, bare=True)))


@pytest.mark.parametrize(("tags", "code"), [((b"1", b"2"), "2.05"), ((b"1", b"1"), "4.08")])
def test_concurrent_uploads(client, tags, code):
    transfers = [
        upload(client, query(name, rdtype), 0, request_tag=[tag])
        for name, rdtype, tag in zip(("one.test", "two.test"), ("AAAA", "A"), tags, strict=True)
    ]
    assert [next(t).code.dotted for t in transfers * 2] == ["2.31", "2.31", code, code]


def test_repeated_upload_block(client):
    wire = query("a.test")
    list(upload(client, wire, 0))
    again = client.ask(fetch("", payload=wire[16:], block1=(1, False, 0)))
    assert addresses(answer(again)) == ["192.0.2.1"]


def test_transfers_of_one_client_are_bounded(lab, gateway, client):
    other = download(Client(lab, gateway.port), fetch("one.test", "AAAA"), 0, bare=True)
    transfers = [
        download(client, fetch("one.test", "AAAA", request_tag=[i.to_bytes(2)]), 0, bare=True)
        for i in range(TRANSFERS_PER_CLIENT_MAX + 1)
    ]
    for transfer in (other, *transfers):
        next(transfer)
    assert [next(t).code.dotted for t in (other, *transfers[:2])] == ["2.05", "4.08", "2.05"]


def test_all_transfers_are_bounded_in_number_and_time(lab):
    clock = rig.Clock(lab.dir)
    port = lab.gateway("unprotected", lab.dns_server(), env=clock.env).port
    clients = [Client(lab, port) for _ in range(TRANSFERS_MAX // 256 + 1)]
    early = [download(Client(lab, port), fetch("localhost"), 0, bare=True) for _ in range(3)]
    for transfer in early:
        next(transfer)
    template = clients[0].encode(fetch("localhost", block2=(0, False, 0)), mtype=NON)
    for number in range(TRANSFERS_MAX - 2):
        client = clients[number // 256]
        client.send(template[:2] + number.to_bytes(2) + template[4:])
        client.socket.recv(100)
    assert [next(t).code.dotted for t in early[:2]] == ["4.08", "2.05"]
    clock.suspend(61)
    assert next(early[2]).code.dotted == "4.08"


def test_retry_under_one_tag_replaces_the_download(lab):
    server = lab.dns_server()
    client = Client(lab, lab.gateway("unprotected", server).port)
    for address in ("192.0.2.1", "192.0.2.2"):
        server.add(f"a.test. 0 A {address}")
        transfer = download(client, fetch("a.test", request_tag=[b"1"]), 0, bare=True)
        first = next(transfer)
    assert joined([first, *transfer]) == ["192.0.2.2"]


def test_memory_of_transfers_is_bounded(lab):
    gateway = lab.gateway("unprotected", lab.dns_server(many_records("huge.test", 1000)))
    transfers = [
        download(Client(lab, gateway.port), fetch("huge.test", "AAAA"), 0, bare=True)
        for _ in range((4 << 20) // 28000 + 1)
    ]
    for transfer in transfers:
        assert next(transfer).code.dotted == "2.05"
    assert [next(t).code.dotted for t in (transfers[0], transfers[1])] == ["4.08", "2.05"]


def test_observe_refreshes_and_notifies(lab):
    server = lab.dns_server("a.test. 4 A 192.0.2.1")
    client = Client(lab, lab.gateway("unprotected", server).port)
    etag = client.ask(fetch("a.test")).opt.etag
    client.ask(fetch("a.test", observe=0), token=b"old")
    seen = [client.ask(fetch("a.test", observe=0, etags=[etag]), token=b"new"), client.receive()]
    assert [r.code.dotted for r in seen] == ["2.03", "2.03"]
    server.add("a.test. 4 A 192.0.2.2")
    client.reply(seen[-1])
    seen.append(client.receive())
    assert (seen[-1].mtype, addresses(answer(seen[-1]))) == (CON, ["192.0.2.2"])
    assert {r.token for r in seen} == {b"new"}
    assert seen[0].opt.observe < seen[1].opt.observe < seen[2].opt.observe


@pytest.mark.parametrize("end", ["cancellation", "reset", "silence"])
def test_observation_ends(lab, end):
    clock = rig.Clock(lab.dir)
    port = lab.gateway("unprotected", lab.dns_server(RECORDS), env=clock.env).port
    client, witness = Client(lab, port), Client(lab, port)
    for each in (client, witness):
        each.ask(fetch("a.test", observe=0), token=b"a")

    def let_expire():
        clock.suspend(300)
        witness.send(b"")  # wakes the daemon
        witness.reply(witness.receive())
        witness.drain()
        return client.drain()

    if end == "cancellation":
        assert client.ask(fetch("a.test", observe=1), token=b"a").opt.observe is None
    elif end == "reset":
        client.reply(let_expire()[0], RST)
        client.drain()
    else:
        tries = [response.wire for _ in range(6) for response in let_expire()]
        assert tries == [tries[0]] * 5
    assert let_expire() == []


def test_observers_are_bounded(lab):
    server = lab.dns_server("a.test. 3600 A 192.0.2.1")
    port = lab.gateway("unprotected", server).port

    def count_registered(count):
        client = Client(lab, port)
        wires = (i.to_bytes(2) + query("a.test")[2:] for i in range(count))
        responses = [client.ask(fetch("", payload=wire, observe=0)) for wire in wires]
        assert {r.code.dotted for r in responses} == {"2.05"}
        return sum(r.opt.observe is not None for r in responses)

    counts = [count_registered(OBSERVERS_PER_CLIENT_MAX + 1) for _ in range(17)]
    assert (max(counts), sum(counts)) == (OBSERVERS_PER_CLIENT_MAX, OBSERVERS_MAX)


def test_path_and_discovery(lab):
    port = rig.free_port()
    lab.docd(f"[Listen]\nURI=coap://127.0.0.1:{port}/n/s\nUnprotected=yes\n")
    client = Client(lab, port)
    for path, code in [
        (["n", "s"], "2.05"),
        (["n"], "4.04"),
        (["n", "s", ""], "4.04"),
        ([], "4.04"),
    ]:
        assert client.ask(fetch("localhost", uri_path=path)).code.dotted == code

    def links(*filters, code=GET):
        return client.ask(Message(code=code, uri_path=[".well-known", "core"], uri_query=filters))

    assert links().opt.content_format == 40
    for wanted in ([], ["rt=core.dns"], ["rt=core.*", "ct=53"], ["href=/n/*"], ["obs"]):
        assert links(*wanted).payload == b'</n/s>;rt="core.dns";ct="553 53";obs'
    for unwanted in (["rt=core"], ["rt=core.dns", "ct=5"], ["if=x"], ["rt="]):
        assert (links(*unwanted).code.dotted, links(*unwanted).payload) == ("2.05", b"")
    assert links(code=FETCH).code.dotted == "4.05"
