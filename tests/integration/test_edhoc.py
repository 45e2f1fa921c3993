"""EDHOC= on a stub and a gateway, and each against aiocoap."""

import asyncio
import itertools
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor

import aiocoap
import dns.rcode
import lakers
import pytest
from aiocoap import BAD_REQUEST, CHANGED, NON, POST, UNAUTHORIZED, Message

from coap_client import Client, Context, answer, fetch, many_records
from curve_support import ZONE, assert_fails, counts, last_error, resolves, shows_cause
from peers import AiocoapServer
from peers.aiocoap_keys import edhoc_credentials, key_fields
from rig import Clock, addresses, docctl, keygen, run, wait_until
from rig.keys import OscorePair

SHORT = "Timeout=700ms"
PATH = (".well-known", "edhoc")
HANDSHAKES_BUSY, PORT_BURST, CONTEXTS_PER_DEVICE_MAX, CONTEXT_USES_MAX = 64, 256, 4, 1 << 20


@pytest.fixture
def chain(lab):
    return lab.chain("edhoc", lab.dns_server(ZONE))


def handshakes(docd, part="upstreams"):
    return counts(docd, part)["traffic"]["handshakes"]


def is_message_1(data):
    return b".well-known" in data


def number_of(datagram):
    """Which EDHOC message a datagram carries, or None."""
    message = Message.decode(datagram.data)
    if datagram.up:
        return 1 if is_message_1(datagram.data) else 3 if message.opt.edhoc else None
    return 2 if message.code == CHANGED and message.opt.oscore is None else None


def error_for(request, code=UNAUTHORIZED):
    error = Message(code=code)
    error.mtype, error.mid, error.token = NON, 1, Message.decode(request).token
    return error.encode()


def cold_lookup(lab, mode):
    """The datagrams of a first lookup. Confirmable messages are not repeated on a slow machine."""
    chain = lab.chain(mode, lab.dns_server(ZONE), upstream="Confirmable=yes")
    assert resolves(chain.stub, 1)
    return [datagram.data for datagram in chain.relay.captured]


def test_cold_lookup_takes_four_datagrams_and_fewer_bytes_than_psk(lab):
    edhoc, psk = cold_lookup(lab, "edhoc"), cold_lookup(lab, "psk")
    assert len(edhoc) == 4
    assert sum(map(len, edhoc)) < sum(map(len, psk))
    assert not any(b"name1" in data for data in edhoc)


def test_concurrent_lookups_share_one_handshake(chain):
    chain.relay.delay = 0.1
    with ThreadPoolExecutor(20) as pool:
        assert all(pool.map(lambda i: resolves(chain.stub, i), range(20)))
    assert handshakes(chain.stub) == handshakes(chain.gateway, "listeners") == 1
    assert re.search(r"Protection: +EDHOC\n", chain.stub.docctl("status").stdout)
    assert last_error(chain.gateway, "listeners") == ""


@pytest.mark.parametrize("settings", ["", "Confirmable=yes", "BlockSize=16"])
def test_next_lookup_repairs_a_restart_of_either_side(lab, settings):
    chain = lab.chain("edhoc", lab.dns_server(ZONE), upstream=settings)
    for number, docd in enumerate([chain.gateway, chain.stub, chain.gateway]):
        assert resolves(chain.stub, number)
        docd.kill()
        docd.start()
    assert resolves(chain.stub, 9)
    assert not any(chain.stub.state_dir.iterdir())
    assert not any(path.is_file() for path in chain.gateway.state_dir.rglob("*"))


@pytest.mark.parametrize("lost", range(4))
def test_any_datagram_may_be_lost(chain, lost):
    numbers = itertools.count()
    chain.relay.tamper = lambda d: None if next(numbers) == lost else d.data
    assert resolves(chain.stub, 1)
    assert handshakes(chain.gateway, "listeners") == 1


def test_forged_errors_neither_end_a_lookup_nor_discard_the_context(chain):
    """Every request is answered first by an error, and no new handshake gets through."""
    assert resolves(chain.stub, 0)

    def forge(datagram):
        if datagram.up:
            chain.relay._send(error_for(datagram.data), False, datagram.client)
        return None if number_of(datagram) == 3 else datagram.data

    chain.relay.tamper, chain.relay.delay = forge, 0.01
    for number in itertools.count():
        assert chain.stub.query(f"other{number}.test").rcode() == dns.rcode.NXDOMAIN
        if handshakes(chain.stub) > 2:
            break
        assert number < 500
    assert resolves(chain.stub, 1)
    assert handshakes(chain.gateway, "listeners") == 1


def test_forged_errors_do_not_stop_a_handshake(chain):
    def forge(datagram):
        if datagram.up:
            chain.relay._send(error_for(datagram.data, BAD_REQUEST), False, datagram.client)
        return datagram.data

    chain.relay.tamper = forge
    assert resolves(chain.stub, 1)


@pytest.mark.parametrize("side", ["stub", "gateway"])
def test_context_is_renewed_by_age(lab, side):
    clock = Clock(lab.dir)
    link = lab.gateway("edhoc", lab.dns_server(ZONE), env=clock.env if side == "gateway" else {})
    stub = lab.docd(link.upstream(), env=clock.env if side == "stub" else {})
    for number, hours in enumerate([23, 3, 0]):
        assert resolves(stub, number)
        assert handshakes(stub) == (2 if hours == 0 else 1)
        clock.suspend(hours * 3600)
        link.docd.docctl("status")  # a real wake-up would have fired its timer


def test_observation_works_under_an_edhoc_context(lab):
    dns_server = lab.dns_server("a.test. 3 A 192.0.2.1")
    chain = lab.chain("edhoc", dns_server, upstream="Observe=a.test")
    assert addresses(chain.stub.query("a.test")) == ["192.0.2.1"]
    dns_server.add("a.test. 300 A 192.0.2.2")
    wait_until(lambda: "192.0.2.2" in chain.stub.docctl("show-cache").stdout, "a notification")
    assert any(Message.decode(data).mtype == aiocoap.CON for data in chain.relay.down)


def test_through_a_proxy_without_keys(lab):
    link = lab.gateway("edhoc", lab.dns_server(ZONE))
    stub = lab.docd(f"{link.upstream()}Proxy=coap://127.0.0.1:{lab.proxy(link.port).port}")
    assert resolves(stub, 1)
    link.docd.restart()
    assert resolves(stub, 2)


def test_a_reload_adds_a_device_and_keeps_contexts(chain):
    assert resolves(chain.stub, 0)
    lamp = keygen("edhoc", chain.link.edhoc.gateway.parent, "lamp")
    chain.gateway.reload()
    asked = docctl("query", f"@{chain.link.uri}", "--edhoc", lamp.device, "--short", "name7.test")
    assert asked.stdout == "192.0.2.7\n"
    assert resolves(chain.stub, 1)
    assert handshakes(chain.stub) == 1


def test_removed_device_loses_its_context(lab):
    chain = lab.chain("edhoc", lab.dns_server(ZONE), resolver=SHORT)
    keygen("edhoc", chain.link.edhoc.gateway.parent, "lamp")
    wait_until(lambda: resolves(chain.stub, 0))
    chain.link.edhoc.gateway.unlink()
    chain.gateway.reload()
    assert_fails(chain.stub, "unknown key ID", "name2.test")


def stub_with(lab, chain, device):
    config = chain.stub.config.replace(str(chain.link.edhoc.device), str(device))
    return lab.docd(f"{config}\n{SHORT}")


def test_unknown_device_is_refused(lab, chain):
    stranger = keygen("edhoc", lab.dir / "other", "x", "--gateway", chain.link.edhoc.device)
    stub = stub_with(lab, chain, stranger.device)
    assert_fails(stub, r"refused message_3 \(unknown key ID\): it does not know this device")
    assert shows_cause(chain.gateway, "refused an unknown device, with key ID [0-9a-f]{8}")
    assert not chain.dns.queries


def test_wrong_gateway_key_is_refused(lab, chain):
    stub = stub_with(lab, chain, keygen("edhoc", lab.dir / "other").device)
    assert_fails(stub, "refused message_2 .* the gateway's key is not the one in our key file")
    assert all(map(is_message_1, chain.relay.up))  # it never said who it is


def test_outside_allow_there_is_no_handshake(lab):
    chain = lab.chain("edhoc", listen="Allow=192.0.2.0/24", resolver=SHORT)
    assert_fails(chain.stub, "Network not allowed")
    assert shows_cause(chain.gateway, "outside Allow=")


def flip(datagram, index):
    data = bytearray(datagram.data)
    data[len(data) - len(Message.decode(datagram.data).payload) + index] ^= 1
    return bytes(data)


# The method, suite, ephemeral key and ID; the key and the MAC; the ciphertext and its tag.
@pytest.mark.parametrize(
    ("number", "index"), [(1, 1), (1, 2), (1, 20), (1, 37), (2, 20), (2, 45), (3, 2), (3, 22)]
)
def test_changed_bit_is_refused(lab, number, index):
    chain = lab.chain("edhoc", lab.dns_server(ZONE), resolver=SHORT)
    chain.relay.tamper = lambda d: flip(d, index) if number_of(d) == number else d.data
    assert_fails(chain.stub, "EDHOC: .*refused message_")
    assert handshakes(chain.gateway, "listeners") == 0
    assert not chain.dns.queries
    if number == 3:
        assert shows_cause(chain.gateway, r"refused message_3 \(wrong key or changed message\)")
    chain.relay.tamper = lambda d: d.data
    wait_until(lambda: resolves(chain.stub, 2), "a lookup on the mended link")


def test_replayed_request_is_not_served_again(chain):
    assert resolves(chain.stub, 1)
    combined = next(d.data for d in chain.relay.captured if number_of(d) == 3)
    chain.relay.change_source_port()
    chain.relay.inject(combined, up=True)
    wait_until(lambda: b"Replay detected" in chain.relay.down[-1], "the refusal")


class Initiator:
    """One handshake on lakers, with message_3 in a request of its own."""

    def __init__(self, client, keys=None):
        self.client, self.keys, self.edhoc = client, keys, lakers.EdhocInitiator()
        self.message_1 = b"\xf5" + self.edhoc.prepare_message_1(b"\x05")

    def post(self, payload, **options):
        return self.client.ask(Message(code=POST, uri_path=PATH, payload=payload, **options))

    def begin(self, **options):
        self.response = self.post(self.message_1, **options)
        return self.response

    def prepare(self):
        fields = key_fields(self.keys.device)
        own_id, _, _ = self.edhoc.parse_message_2(self.response.payload)
        names = ("device_private_key", "device_credential", "gateway_credential")
        self.edhoc.verify_message_2(*(fields[name] for name in names))
        message_3, _ = self.edhoc.prepare_message_3(lakers.CredentialTransfer.ByReference, None)
        self.own_id = own_id
        self.last = bytes([0x40 + len(own_id)]) + own_id + message_3

    def finish(self):
        self.prepare()
        return self.post(self.last)


def test_junk_message_3_does_not_end_a_handshake(lab):
    link = lab.gateway("edhoc", lab.dns_server(ZONE), listen="Allow=127.0.0.1")
    session = Initiator(Client(lab, link.port), link.edhoc)
    session.begin()
    session.prepare()
    for junk in (session.last[:-1] + bytes([session.last[-1] ^ 1]), session.last[:-3]):
        assert session.post(junk).code == BAD_REQUEST
    combined = Message(code=POST, oscore=b"\x09\x00" + session.own_id, edhoc=True)
    combined.payload = b"\x53" + bytes(19 + 12)
    assert Client(lab, link.port, source="127.0.0.2").ask(combined).code == BAD_REQUEST
    assert session.post(session.last).code == CHANGED


def test_gateway_ends_a_context_by_use(lab, chain):
    session = Initiator(Client(lab, chain.link.port), chain.link.edhoc)
    session.begin()
    session.edhoc.process_message_4(session.finish().payload)
    secret, salt = session.edhoc.edhoc_exporter(0, [], 16), session.edhoc.edhoc_exporter(1, [], 8)
    context = Context(OscorePair(None, None, secret, salt, session.own_id, b"\x05"))
    context.sender_sequence_number = CONTEXT_USES_MAX - 1
    client = Client(lab, chain.link.port, context)
    assert addresses(answer(client.ask(fetch("name1.test")))) == ["192.0.2.1"]
    assert client.ask(fetch("name1.test")).code == UNAUTHORIZED


def test_under_load_an_echo_comes_first_and_handshakes_are_bounded(lab, chain):
    client = Client(lab, chain.link.port)
    oldest, second, *others = (Initiator(client, chain.link.edhoc) for _ in range(HANDSHAKES_BUSY))
    assert {each.begin().code for each in (oldest, second, *others)} == {CHANGED}
    assert oldest.post(oldest.message_1).payload == oldest.response.payload  # at no cost

    challenge = Initiator(client).begin()
    assert (challenge.code, challenge.payload) == (UNAUTHORIZED, b"")
    assert Initiator(client).begin(echo=bytes(8)).code == UNAUTHORIZED
    elsewhere = Client(lab, chain.link.port, source="127.0.0.2")
    assert Initiator(elsewhere).begin(echo=challenge.opt.echo).code == UNAUTHORIZED

    started, replies = time.monotonic(), []
    for number in range(4 * PORT_BURST):
        padded = others[0].message_1[:-1] + b"\x43" + number.to_bytes(3)  # another C_I
        client.send(Message(code=POST, uri_path=PATH, payload=padded, echo=challenge.opt.echo))
        if number % 32 == 31:
            replies += client.drain()
    assert PORT_BURST <= len(replies) <= PORT_BURST + 1 + 10 * (time.monotonic() - started)
    assert shows_cause(chain.gateway, "too many handshakes")
    assert (oldest.finish().code, second.finish().code) == (CHANGED, CHANGED)
    assert resolves(chain.stub, 1)
    assert any(Message.decode(data).opt.echo for data in chain.relay.up)


def test_a_device_has_a_few_contexts(lab, chain):
    client = Client(lab, chain.link.port)
    sessions = [Initiator(client, chain.link.edhoc) for _ in range(CONTEXTS_PER_DEVICE_MAX + 1)]
    for session in sessions:
        session.begin()
        assert session.finish().code == CHANGED
    codes = [session.post(session.last).code for session in sessions]
    assert sorted(codes) == [CHANGED] * CONTEXTS_PER_DEVICE_MAX + [BAD_REQUEST]
    assert codes[-1] == CHANGED


@pytest.mark.parametrize("combined", [True, False])
def test_aiocoap_asks_the_gateway(lab, combined):
    link = lab.gateway("edhoc", lab.dns_server(f"{ZONE}\n{many_records('big.test', 60)}"))

    async def ask():
        context = await aiocoap.Context.create_client_context(transports=["oscore", "simple6"])
        context.client_credentials[f"{link.uri}*"] = edhoc_credentials(
            link.edhoc.device, "device", use_combined_edhoc=combined
        )
        requests = [fetch("name1.test", uri=link.uri), fetch("big.test", "AAAA", uri=link.uri)]
        responses = [await context.request(request).response for request in requests]
        await context.shutdown()
        return [addresses(answer(response)) for response in responses]

    small, big = asyncio.run(ask())
    assert (small, len(big)) == (["192.0.2.1"], 60)


@pytest.mark.parametrize("lost", [None, "message_3", "answer"])
def test_stub_asks_aiocoap(lab, lost):
    keys = keygen("edhoc", lab.dir / "keys")
    server = AiocoapServer(lab, lab.dns_server(ZONE), edhoc=keys)
    relay, requests = lab.relay(server.port), []

    # By content and not by position, since a slow server causes repeats.
    def lose(datagram):
        if datagram.up:
            requests.append(number_of(datagram))
            is_lost = lost == "message_3" and requests[-1] == 3 and requests.count(3) == 1
        else:
            is_answer = Message.decode(datagram.data).opt.oscore is not None
            is_lost = lost == "answer" and is_answer and None not in requests
        return None if is_lost else datagram.data

    relay.tamper = lose
    stub = lab.docd(
        f"[Upstream]\nURI=coap://127.0.0.1:{relay.port}/dns\nEDHOC={keys.device}\n"
        "[Resolver]\nTimeout=25s"
    )
    assert resolves(stub, 1)
    if lost == "answer":  # aiocoap has message_3, and takes only a retry without it
        assert None in requests
    assert resolves(stub, 2)
    if lost is None:  # aiocoap is silent about a context that it has forgotten
        server.kill()
        server.start()
        assert resolves(stub, 3)


@pytest.mark.namespaces
def test_read_only_root_and_clock_at_1970(lab):
    clock = Clock(lab.dir)
    clock.set(86400)
    # The root, and with it the state directory, is read-only for both daemons.
    script = 'mount --bind "$0" "$0" && mount -o remount,bind,ro / && exec "$@"'
    options = {"env": clock.env, "prefix": ["unshare", "--mount", "sh", "-c", script, lab.dir]}
    state = "StateDirectory=/var/lib/docd-test"
    link = lab.gateway("edhoc", lab.dns_server(ZONE), resolver=state, **options)
    stub = lab.docd(f"{link.upstream()}[Resolver]\n{state}", **options)
    for docd in (stub, link.docd):
        assert os.statvfs(f"/proc/{docd.pid}/root/var/lib").f_flag & os.ST_RDONLY
    assert run("date", "+%Y", env=clock.env | {"ASAN_OPTIONS": "detect_leaks=0"}).stdout == "1970\n"
    assert resolves(stub, 1)
    stub.kill()
    stub.start()
    assert resolves(stub, 2)
