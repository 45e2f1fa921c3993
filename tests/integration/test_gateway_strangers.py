"""What a peer without a key can make the gateway spend."""

import json
import time

from aiocoap import GET, NON, Message

import rig
from coap_client import Client, Context, answer, fetch, many_records, own_piv
from curve_support import last_error
from dtls_support import Tunnel, ccm8
from rig import oscore_pair

CHALLENGE_BURST, EXCHANGES_MAX, ANONYMOUS_CALLS_MAX = 64, 8192, 4096
TRANSFERS_MAX, OBSERVERS_MAX = 4096, 1024


def statistics(gateway):
    return json.loads(gateway.docd.docctl("statistics", "--json").stdout)


def with_id(datagram, number):
    return datagram[:2] + number.to_bytes(2) + datagram[4:]


def test_request_replayed_after_a_restart_costs_few_sequence_numbers(lab):
    gateway = lab.gateway("oscore", lab.dns_server())
    device = Client(lab, gateway.port, Context(gateway.oscore))
    recorded = device.encode(fetch("localhost"))
    stranger, started = Client(lab, gateway.port), time.monotonic()
    for number in range(500):
        stranger.ask(with_id(recorded, number))
    challenge = device.ask(fetch("localhost"))
    assert own_piv(challenge) <= 1 + CHALLENGE_BURST + time.monotonic() - started
    answer(device.ask(fetch("localhost", echo=challenge.opt.echo)))
    assert statistics(gateway)["refused"]["replays"] == 500 - own_piv(challenge)


def test_unknown_key_is_named_and_soon_refused_in_few_bytes(lab):
    gateway = lab.gateway("oscore", lab.dns_server())
    device = Client(lab, gateway.port, Context(oscore_pair(lab.dir, "other", b"\x07\xab")))
    replies = [device.ask(fetch("a.test"), mtype=NON) for _ in range(12)]
    assert {reply.code.dotted for reply in replies} == {"4.01"}
    assert replies[0].payload == b"Security context not found"
    assert min(len(reply.wire) for reply in replies) == 8
    assert "unknown or revoked OSCORE key, with key ID 07ab" in last_error(
        gateway.docd, "listeners"
    )
    assert statistics(gateway)["refused"]["unknownKey"] == 12


def test_wrong_secret_names_the_key_file(lab):
    gateway = lab.gateway("oscore", lab.dns_server())
    wrong = oscore_pair(lab.dir, "other", gateway.oscore.device_id)
    assert Client(lab, gateway.port, Context(wrong)).ask(fetch("a.test")).code.dotted == "4.00"
    assert str(gateway.oscore.gateway) in last_error(gateway.docd, "listeners")


def test_strangers_cannot_make_it_forget_a_devices_request(lab):
    gateway = lab.gateway("oscore", lab.dns_server())
    device, stranger = Client(lab, gateway.port, Context(gateway.oscore)), Client(lab, gateway.port)
    device.recover()
    request = device.encode(fetch("localhost"), mtype=NON)
    first = device.ask(request)
    discovery = stranger.encode(Message(code=GET, uri_path=[".well-known", "core"]), mtype=NON)
    for number in range(EXCHANGES_MAX + 1):
        stranger.send(with_id(discovery, number))
        stranger.socket.recv(200)
    assert device.ask(request).wire == first.wire


def test_strangers_cannot_take_a_devices_room_for_requests(lab):
    origin = lab.relay(rig.free_port())
    origin.loss = 1
    uri = f"coap://127.0.0.1:{origin.port}"
    gateway = lab.gateway("oscore", lab.dns_server(), listen=f"ProxyTo={uri}\nUnprotected=yes")
    template = Client(lab, gateway.port).encode(fetch("a.test", proxy_uri=uri), mtype=NON)
    for _ in range(ANONYMOUS_CALLS_MAX // 64 + 1):
        stranger = Client(lab, gateway.port)
        for number in range(64):
            stranger.send(with_id(template, number))
        stranger.drain()
    assert statistics(gateway)["dropped"]["requests"] == 64
    Client(lab, gateway.port, Context(gateway.oscore)).recover()


def test_clients_without_a_key_cannot_end_a_devices_transfer(lab):
    zone = lab.dns_server(many_records("big.test", 50))
    gateway = lab.gateway("oscore", zone, listen="Unprotected=yes")
    device = Client(lab, gateway.port, Context(gateway.oscore))
    device.recover()
    assert device.ask(fetch("big.test", "AAAA", block2=(0, False, 2))).opt.block2.more
    upload = fetch("", payload=bytes(16), block1=(0, True, 0))
    for _ in range(TRANSFERS_MAX // 512):
        other = Client(lab, gateway.port)
        datagram = other.encode(upload)
        for number in range(512):
            other.ask(with_id(datagram, number))
    follow_up = fetch("", payload=b"", content_format=None, block2=(1, False, 2))
    assert device.ask(follow_up).code.dotted == "2.05"


def test_clients_without_a_key_leave_devices_room_to_observe(lab):
    zone = lab.dns_server("\n".join(f"n{n}.test. 86400 A 192.0.2.1" for n in range(64)))
    gateway = lab.gateway("oscore", zone, listen="Unprotected=yes")
    for _ in range(OBSERVERS_MAX // 64):
        other = Client(lab, gateway.port)
        for n in range(64):
            assert other.ask(fetch(f"n{n}.test", observe=0)).opt.observe is not None
    assert Client(lab, gateway.port).ask(fetch("n0.test", observe=0)).opt.observe is None
    device = Client(lab, gateway.port, Context(gateway.oscore))
    device.recover()
    assert device.ask(fetch("n0.test", observe=0)).outer.opt.observe is not None


def test_observation_ends_with_its_psk(lab):
    clock, zone = rig.Clock(lab.dir), lab.dns_server("zero.test. 0 A 192.0.2.1")
    gateway = lab.gateway("psk", zone, env=clock.env)
    client = Client(lab, gateway.port)
    client.socket = Tunnel(lab, gateway.port, *ccm8(gateway.psk))
    assert client.ask(fetch("zero.test", observe=0), mtype=NON).opt.observe is not None
    other = rig.psk_file(lab.dir / "other")
    gateway.docd.reload(gateway.docd.config.replace(str(gateway.psk.path), str(other.path)))
    assert client.socket.has_ended()
    clock.advance(6)
    for name in ("one.test", "two.test"):  # a poll would reach the DNS before the second
        gateway.docd.query(name)
    assert len(zone.asked("zero.test")) == 1
