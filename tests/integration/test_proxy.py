"""The caching CoAP proxy, with the link to its origin watched."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from aiocoap import GET, NON, POST, Message

import rig
from coap_client import Client, Context, answer, fetch, many_records, query
from encrypted_dns import report
from peers import AiocoapServer
from rig import addresses, free_port, wait_until
from test_gateway_resource import download, joined, upload, with_option

FETCHES_MAX = 512
RECORDS = f"""
a.test. 300 A 192.0.2.1
b.test. 300 A 192.0.2.2
zero.test. 0 A 192.0.2.3
{many_records("one.test", 4)}
{many_records("two.test", 4, first=4)}
"""


@dataclass
class Setup:
    proxy: rig.Docd
    port: int
    link: rig.Relay
    via: dict  # the options that name the origin

    @property
    def requests(self):
        """What the origin was sent, without repeats that a busy machine causes."""
        return list(
            {m.payload + m.opt.encode(): m for m in map(Message.decode, self.link.up)}.values()
        )


def start(lab, origin_port, settings="Unprotected=yes", **options):
    link, port = lab.relay(origin_port), free_port()
    listen = f"URI=coap://127.0.0.1:{port}\nProxyTo=coap://127.0.0.1:{link.port}\n{settings}"
    via = {"proxy_scheme": "coap", "uri_host": "127.0.0.1", "uri_port": link.port}
    return Setup(lab.docd(f"[Listen]\n{listen}\n", **options), port, link, via)


@pytest.fixture(scope="module")
def origin():
    with rig.Lab() as lab:
        yield lab.gateway("unprotected", lab.dns_server(RECORDS))


@pytest.fixture
def setup(lab, origin):
    return start(lab, origin.port)


def test_cache_key_has_the_body_and_max_age_ages(lab, origin):
    clock = rig.Clock(lab.dir)
    setup = start(lab, origin.port, env=clock.env)
    client = Client(lab, setup.port)
    first = client.ask(fetch("a.test", **setup.via))
    assert addresses(answer(client.ask(fetch("b.test", **setup.via)))) == ["192.0.2.2"]
    clock.suspend(100)
    setup.link.loss = 1
    uri = f"coap://127.0.0.1:{setup.link.port}/"
    again = Client(lab, setup.port).ask(fetch("a.test", proxy_uri=uri, hop_limit=9, size1=1))
    assert (again.payload, again.opt.etag) == (first.payload, first.opt.etag)
    assert 0 < again.opt.max_age <= first.opt.max_age - 100
    valid = client.ask(fetch("a.test", etags=[first.opt.etag], **setup.via))
    assert (valid.code.dotted, valid.opt.etag, valid.payload) == ("2.03", first.opt.etag, b"")
    assert valid.opt.max_age <= again.opt.max_age


def test_stale_response_is_revalidated(lab, setup):
    client = Client(lab, setup.port)
    first, second = (client.ask(fetch("zero.test", **setup.via)) for _ in range(2))
    assert (second.code.dotted, second.payload, second.opt.max_age) == ("2.05", first.payload, 0)
    assert setup.requests[-1].opt.etags == (first.opt.etag,)
    assert Message.decode(setup.link.down[-1]).code.dotted == "2.03"


def test_equal_requests_are_merged_and_the_proxy_retries(lab, setup):
    setup.link.loss = 1
    clients = [Client(lab, setup.port) for _ in range(5)]
    for client in clients:
        client.send(fetch("zero.test", **setup.via), mtype=NON)
        assert client.drain() == []
    wait_until(lambda: setup.link.up)
    setup.link.tamper = lambda d: d.data if d.up or len(setup.link.down) == 1 else None
    setup.link.loss = 0
    assert all(addresses(answer(client.receive())) == ["192.0.2.3"] for client in clients)


def test_post_is_not_cached(lab, setup):
    client = Client(lab, setup.port)
    for _ in range(2):
        answer(client.ask(fetch("a.test", code=POST, **setup.via)))
    assert len({Message.decode(wire).token for wire in setup.link.up}) == 2


def test_refusals_and_hop_limit(lab, setup):
    client, via = Client(lab, setup.port), setup.via
    for request, code in [
        (fetch("a.test", **via | {"uri_port": setup.port}), "5.05"),
        (fetch("a.test", **via | {"proxy_scheme": "coaps"}), "5.05"),
        (fetch("a.test", proxy_scheme="coap"), "5.05"),
        (fetch("a.test", proxy_uri="coap://[/"), "5.05"),
        (fetch("a.test", hop_limit=1, **via), "5.08"),
        (fetch("a.test", hop_limit=0, **via), "4.00"),
        (with_option(fetch("a.test", **via), 2050, b""), "4.02"),
    ]:
        assert client.ask(request).code.dotted == code
    assert setup.link.up == []
    assert Client(lab, setup.port).ask(fetch("a.test", uri_path=["x"], **via)).code.dotted == "4.04"
    answer(client.ask(with_option(fetch("a.test", hop_limit=5, observe=0, **via), 2048, b"x")))
    sent = setup.requests[-1].opt
    assert (sent.hop_limit, sent.proxy_scheme, sent.observe) == (4, None, None)
    assert sent.get_option(2048)


def test_proxy_uri_with_a_path_and_query(lab, setup):
    uri = f"coap://127.0.0.1:{setup.link.port}/.well-known/%63ore?rt=core.dns"
    assert b"core.dns" in Client(lab, setup.port).ask(Message(code=GET, proxy_uri=uri)).payload
    assert setup.requests[0].opt.uri_query == ("rt=core.dns",)


def test_blocks_of_two_clients_stay_apart(lab, setup):
    def transfer(name):
        client = Client(lab, setup.port)
        *_, last = upload(client, query(name, "AAAA"), 0, block2=(0, False, 1), **setup.via)
        assert last.opt.block1 == (1, False, 0)
        return download(client, fetch("", **setup.via), 1, bare=True, first=last)

    for _ in ("from the origin", "from the cache"):
        pairs = zip(transfer("one.test"), transfer("two.test"), strict=True)
        one, two = map(joined, zip(*pairs, strict=True))
        assert (one[-1], two[-1]) == ("2001:db8::3", "2001:db8::7")
        setup.link.loss = 1


def test_oscore_passes_through_and_survives_a_lost_response(lab):
    gateway = lab.gateway("oscore", lab.dns_server(RECORDS))
    setup = start(lab, gateway.port, settings="")
    assert Client(lab, setup.port).ask(fetch("a.test", **setup.via)).code.dotted == "4.01"
    client = Client(lab, setup.port, Context(gateway.oscore))
    echo = client.ask(fetch("a.test"), outer=setup.via, mtype=NON).opt.echo
    lost = len(setup.link.down) + 1
    setup.link.tamper = lambda d: None if not d.up and len(setup.link.down) == lost else d.data
    response = client.ask(fetch("a.test", echo=echo, observe=0), outer=setup.via, mtype=NON)
    assert (addresses(answer(response)), response.opt.observe) == (["192.0.2.1"], None)
    assert any(d.lost for d in setup.link.captured)


def fake_origin(setup, **options):
    """Answers in the origin's place."""

    def respond(datagram):
        request = Message.decode(datagram.data)
        response = Message(code=69, **options)
        response.mtype, response.mid, response.token = NON, request.mid, request.token
        setup.link._send(response.encode(), False, datagram.client)

    setup.link.tamper = respond


def test_protected_fetch_is_cached_like_any_other(lab, setup):
    fake_origin(setup, oscore=b"", max_age=50, payload=b"sealed answer")
    request = fetch("", content_format=None, oscore=b"\x09\x00\x01", payload=b"sealed", **setup.via)
    assert Client(lab, setup.port).ask(request).opt.max_age == 50
    setup.link.loss = 1
    response = Client(lab, setup.port).ask(request)
    assert (response.payload, response.opt.oscore) == (b"sealed answer", b"")


def test_cache_is_bounded(lab, setup):
    fake_origin(setup, max_age=3600, payload=bytes(1024))
    client = Client(lab, setup.port)

    def reaches_origin(number):
        before = len(setup.link.captured)
        client.ask(fetch("", payload=number.to_bytes(1000), **setup.via))
        return len(setup.link.captured) > before

    assert all(reaches_origin(number) for number in range(520))
    assert not reaches_origin(300)
    assert reaches_origin(0)


def test_open_fetches_are_bounded_and_end_with_a_reload(lab, setup):
    setup.link.loss = 1
    clients, refused = [Client(lab, setup.port) for _ in range(20)], []
    for i, client in enumerate(clients):
        for j in range(26):
            client.send(fetch("", payload=bytes([i, j]), **setup.via), mtype=NON)
        refused += client.drain()
    assert [r.code.dotted for r in refused] == ["5.03"] * (20 * 26 - FETCHES_MAX)
    setup.proxy.reload(setup.proxy.config.replace(f":{setup.link.port}", f":{free_port()}"))
    assert [r.code.dotted for r in clients[0].drain()] == ["5.03"] * 26


def test_silent_origin_gives_a_timeout(lab):
    clock = rig.Clock(lab.dir)
    setup = start(lab, free_port(), env=clock.env)
    setup.link.loss = 1
    client = Client(lab, setup.port)
    client.send(fetch("a.test", **setup.via), mtype=NON)
    wait_until(lambda: setup.link.up)
    clock.suspend(31)
    client.send(b"")  # wakes the daemon
    assert client.receive().code.dotted == "5.04"


def test_origin_that_is_not_ours(lab):
    setup = start(lab, AiocoapServer(lab, lab.dns_server(RECORDS)).port)
    response = Client(lab, setup.port).ask(fetch("a.test", uri_path=["dns"], **setup.via))
    assert addresses(answer(response)) == ["192.0.2.1"]


@pytest.mark.parametrize("mode", ["unprotected", "oscore"])
def test_stub_through_the_proxy_in_blocks(lab, mode):
    gateway = lab.gateway(mode, lab.dns_server(RECORDS))
    setup = start(lab, gateway.port)
    settings = f"Proxy=coap://127.0.0.1:{setup.port}\nBlockSize=16\n"
    stub = lab.docd(gateway.upstream(setup.link.port) + settings)
    assert len(addresses(stub.query("one.test", "AAAA"))) == 4


def test_stub_takes_a_late_answer_for_the_proxys_repeat_unless_all_are_late(lab):
    def round_trip_ms():
        return report(stub, "status", "upstreams")["rttMs"]

    gateway = lab.gateway("oscore", lab.dns_server(RECORDS))
    link = lab.relay(lab.proxy(gateway.port).port)
    stub = lab.docd(f"{gateway.upstream()}Proxy=coap://127.0.0.1:{link.port}\n")
    stub.query("a.test")
    before, link.delay = round_trip_ms(), 1.05
    assert addresses(stub.query("b.test")) == ["192.0.2.2"]
    assert round_trip_ms() == before
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(stub.query, [f"{i}.test" for i in range(6)]))
    assert round_trip_ms() > before
