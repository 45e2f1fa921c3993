"""The gateway's CoAP message layer, datagram by datagram."""

import collections
import random
import select

import pytest
from aiocoap import ACK, CON, EMPTY, NON, RST

import rig
from coap_client import Client, answer, fetch, query
from rig import addresses, wait_until

EXCHANGES_MAX, CALLS_PER_CLIENT_MAX, CALLS_MAX, CONFIRMATIONS_MAX = 8192, 512, 4096, 2048


@pytest.fixture(scope="module")
def shared():
    with rig.Lab() as lab:
        dns = lab.dns_server("a.test. 0 A 192.0.2.1\nb.test. 0 A 192.0.2.2")
        yield lab.gateway("unprotected", dns), dns


@pytest.fixture
def client(lab, shared):
    return Client(lab, shared[0].port)


def test_answer_rides_in_the_ack(client):
    request = client.send(fetch("localhost"))
    response = client.receive()
    assert (response.mtype, response.wire[2:6]) == (ACK, request[2:6])
    assert addresses(answer(response)) == ["127.0.0.1"]
    assert client.drain() == []


def test_non_gets_non(client):
    response = client.ask(fetch("a.test"), mtype=NON)
    assert (response.mtype, addresses(answer(response))) == (NON, ["192.0.2.1"])


@pytest.mark.parametrize("mtype", [CON, NON])
def test_duplicate_gets_the_same_bytes_and_no_lookup(client, shared, mtype):
    name = f"duplicate-{mtype.name}.test".lower()
    shared[1].add(f"{name}. 0 A 192.0.2.1")
    request = client.encode(fetch(name), mtype=mtype)
    client.send(request)
    first = client.receive()
    client.send(request)
    assert client.receive().wire == first.wire
    assert len(wait_until(lambda: shared[1].asked(name))) == 1


def test_reused_message_id_with_another_question_is_new(client):
    first, second = client.encode(fetch("a.test")), client.encode(fetch("b.test"))
    assert addresses(answer(client.ask(first))) == ["192.0.2.1"]
    assert addresses(answer(client.ask(first[:6] + second[6:]))) == ["192.0.2.2"]


def test_slow_dns_gives_a_separate_response_that_is_repeated(lab):
    dns = lab.dns_server("a.test. 0 A 192.0.2.1")
    dns.silent = True
    client = Client(lab, lab.gateway("unprotected", dns, resolver="Timeout=30s").port)
    request = client.send(fetch("a.test"))
    ack = client.receive()
    assert (ack.mtype, ack.code, ack.wire[2:]) == (ACK, EMPTY, request[2:4])
    client.send(request)
    assert client.receive().wire == ack.wire
    dns.silent = False
    response = client.receive()
    assert (response.mtype, addresses(answer(response))) == (CON, ["192.0.2.1"])
    assert client.receive().wire == response.wire


@pytest.mark.parametrize(
    ("datagram", "is_reset"),
    [
        pytest.param("40001234", True, id="ping"),
        pytest.param("49011234" + "00" * 9, True, id="long token"),
        pytest.param("40011234f0", True, id="reserved delta"),
        pytest.param("40011234b561", True, id="option cut short"),
        pytest.param("40011234ff", True, id="marker without payload"),
        pytest.param("40451234", True, id="a response"),
        pytest.param("40e11234", True, id="reserved class"),
        pytest.param("50011234f0", False, id="malformed NON"),
        pytest.param("60001234", False, id="stray ACK"),
        pytest.param("70001234", False, id="stray RST"),
        pytest.param("60011234", False, id="request in an ACK"),
        pytest.param("80011234", False, id="version 2"),
        pytest.param("4001", False, id="short"),
        pytest.param("", False, id="empty"),
    ],
)
def test_what_is_no_request(client, datagram, is_reset):
    client.send(bytes.fromhex(datagram))
    got = [(response.mtype, response.mid) for response in client.drain()]
    assert got == ([(RST, 0x1234)] if is_reset else [])


def test_damaged_requests_do_no_harm(lab, client, shared):
    generator = random.Random(1)
    samples = [
        fetch("localhost", block2=(1, False, 0), etags=[b"abcd"], request_tag=[b"t"]),
        fetch("localhost", block1=(0, True, 0), payload=query("localhost")[:16]),
        fetch("localhost", content_format=53, payload=b"\x81\x81\x69localhost"),
    ]
    for _ in range(30):
        for _ in range(50):
            datagram = bytearray(client.encode(generator.choice(samples), mtype=NON))
            for _ in range(generator.randint(1, 3)):
                datagram[generator.randrange(len(datagram))] = generator.randrange(256)
            client.send(bytes(datagram[: generator.choice([None, generator.randrange(60)])]))
        Client(lab, shared[0].port).drain()
    assert addresses(answer(Client(lab, shared[0].port).ask(fetch("a.test")))) == ["192.0.2.1"]


def test_oldest_exchange_is_forgotten_when_the_table_is_full(lab):
    client = Client(lab, lab.gateway("unprotected", lab.dns_server()).port)
    request = client.encode(fetch("localhost"), mtype=NON)
    first = client.ask(request)

    def fill(tokens):
        for token in tokens:
            client.socket.send(b"\x52\x01\x00\x00" + token.to_bytes(2))
            client.socket.recv(100)

    fill(range(EXCHANGES_MAX - 1))
    assert client.ask(request).mid == first.mid
    fill([EXCHANGES_MAX])
    assert client.ask(request).mid != first.mid


def test_open_requests_are_bounded_for_each_client_and_in_all(lab):
    # They wait for the proxy, since the resolver has a lower bound of its own.
    origin = lab.relay(rig.free_port())
    origin.loss = 1
    uri = f"coap://127.0.0.1:{origin.port}"
    port = lab.gateway("unprotected", lab.dns_server(), listen=f"ProxyTo={uri}").port
    template = Client(lab, port).encode(fetch("a.test", proxy_uri=uri), mtype=NON)

    def count_accepted(count):
        client, refused = Client(lab, port), []
        for number in range(count):
            client.send(template[:2] + number.to_bytes(2) + template[4:])
            if number % 64 == 63 or number == count - 1:
                refused += client.drain()
        assert all(response.code.dotted == "5.03" for response in refused)
        return count - len(refused)

    assert count_accepted(CALLS_PER_CLIENT_MAX + 3) == CALLS_PER_CLIENT_MAX
    assert sum(count_accepted(150) for _ in range(26)) == CALLS_MAX - CALLS_PER_CLIENT_MAX


def test_only_so_many_separate_responses_are_repeated(lab):
    origin = lab.relay(rig.free_port())
    origin.loss = 1
    uri = f"coap://127.0.0.1:{origin.port}"
    gateway = lab.gateway("unprotected", lab.dns_server(), listen=f"ProxyTo={uri}")
    clients = [Client(lab, gateway.port) for _ in range(CONFIRMATIONS_MAX // 64 + 1)]
    template = clients[0].encode(fetch("a.test", proxy_uri=uri))
    pinger = Client(lab, gateway.port)
    seen = collections.Counter()

    def collect(count):
        for client in clients:
            while select.select([client.socket], [], [], 0)[0]:
                seen[client, client.socket.recv(100)] += 1
        return sum(times >= count for (_, wire), times in seen.items() if wire[1] != EMPTY)

    for client in clients:
        for number in range(64):
            client.send(template[:2] + number.to_bytes(2) * 2 + template[6:])
        pinger.drain()
    wait_until(lambda: collect(1) == 0 and len(seen) == len(clients) * 64, "the empty ACKs")
    gateway.docd.reload(gateway.docd.config.replace(f"ProxyTo={uri}", ""))
    wait_until(lambda: collect(2) >= CONFIRMATIONS_MAX)
    pinger.drain()
    assert (collect(1), collect(2)) == (len(clients) * 64, CONFIRMATIONS_MAX)
