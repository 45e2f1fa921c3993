"""The example on emulated chips, against a docd gateway and against aiocoap."""

import re
import shutil

import aiocoap
import pytest
from board import Board, build_example

from peers import AiocoapServer
from rig import Lab, free_port, keygen, require_program, run, wait_until
from rig.nonces import ciphertexts_by_nonce

MANY = sorted(f"2001:db8::{i}" for i in range(1, 11))
ZONE = "\n".join(
    [
        "a.test. 300 A 192.0.2.1",
        "a.test. 300 AAAA 2001:db8::1",
        "www.test. 200 CNAME cdn.test.",
        "cdn.test. 300 CNAME a.test.",
        "_coap._udp.test. 300 SRV 1 2 5683 a.test.",
        'a.test. 300 TXT "hello" "world"',
        *(f"many.test. 300 AAAA {address}" for address in MANY),
        *(f"huge.test. 300 AAAA 2001:db8::{i}" for i in range(1, 41)),
    ]
)
A = ["192.0.2.1"]
BOTH = [*A, "2001:db8::1"]


@pytest.fixture(scope="session")
def firmware():
    return build_example()


class Site:
    """board -> relay -> server -> dns. `server` is "docd" or "aiocoap"."""

    def __init__(self, lab, firmware, server="docd", qemu_options=()):
        self.dns = lab.dns_server(ZONE)
        if server == "docd":
            self.port = free_port()
            # Beside its state: docd refuses a key on disk whose state is on tmpfs.
            key = shutil.copy(firmware.key.gateway, lab.dir)
            listen = f"[Listen]\nURI=coap://127.0.0.1:{self.port}/\nOSCORE={key}"
            self.server = lab.docd(f"{listen}\n[Upstream]\nURI={self.dns.uri}")
        else:
            self.server = AiocoapServer(lab, self.dns, "--etag", oscore=firmware.key)
            self.port = self.server.port
        self.relay = lab.relay(self.port)
        self.board = Board(lab, firmware, self.relay.port, *qemu_options)
        if server == "aiocoap":
            self.board.configure(path="/dns")
        lab.callback(self._check_nonces, firmware.key)

    def _check_nonces(self, key):
        assert all(len(x) == 1 for x in ciphertexts_by_nonce(self.relay.captured, key).values())

    def crash_server(self):
        self.server.kill()
        self.server.start()

    def lose_responses(self):
        self.relay.tamper = lambda datagram: datagram.data if datagram.up else None

    def mend_link(self):
        self.relay.tamper = lambda datagram: datagram.data


@pytest.fixture
def lab():
    with Lab() as lab:
        yield lab


@pytest.fixture
def site(lab, firmware):
    return Site(lab, firmware)


# aiocoap's DoC resource takes the classic format only.
@pytest.fixture(params=["docd-classic", "docd-cbor", "aiocoap-classic"])
def any_site(request, lab, firmware):
    server, _, format_name = request.param.partition("-")
    site = Site(lab, firmware, server)
    site.board.configure(cbor=int(format_name == "cbor"))
    return site


def last_message(datagrams):
    """Leaves out empty ACKs, which come whenever the machine is slow."""
    return next(data for data in reversed(datagrams) if len(data) > 4)


def test_lookups(any_site):
    board = any_site.board
    assert board.resolve("a.test").records == A
    aliased = board.resolve("WWW.test.", "AAAA")
    assert aliased.records == ["2001:db8::1"]
    assert 100 < aliased.ttls[0] <= 200
    assert board.resolve("_coap._udp.test", "SRV").records == ["1 2 5683 a.test."]
    assert board.resolve("a.test", "TXT").records == ['"hello" "world"']
    assert board.resolve("none.test").status == "NO_NAME"
    assert board.resolve("a.test", "MX").status == "NO_DATA"
    assert board.resolve("a..test").status == "INVALID"
    too_large = board.resolve("huge.test", "AAAA")
    assert (too_large.status, too_large.records) == ("NO_SPACE", [])
    assert not any(b"\x04test" in d.data or b"dtest" in d.data for d in any_site.relay.captured)


@pytest.mark.parametrize("cpu", ["cortex-m0plus", "rv32"])
def test_other_chips(lab, cpu):
    site = Site(lab, build_example(cpu))
    board = site.board
    for cbor in (0, 1):
        board.configure(cbor=cbor, cache=cbor, ack=100, block=64)
        site.relay.loss = 0.2
        assert board.host("www.test").records == BOTH
        assert board.resolve("many.test", "AAAA").records == MANY
        assert board.resolve("_coap._udp.test", "SRV").records == ["1 2 5683 a.test."]
        assert board.host("none.test").status == "NO_NAME"
        board.type("reset")
        assert board.result().status == "OK"
    assert any(datagram.lost for datagram in site.relay.captured)
    print(f"stack on {cpu}: {board.stack_used} bytes")


def test_host(any_site):
    board = any_site.board
    any_site.dns.add("huge.test. 300 A 192.0.2.1")
    for block in (256, 0):
        board.configure(block=block)
        found = board.host("www.test")
        assert found.records == BOTH
        assert all(100 < ttl <= 200 for ttl in found.ttls)
        assert board.host("none.test").status == "NO_NAME"
        assert board.host("_coap._udp.test").status == "NO_DATA"
        many, huge = board.host("many.test").records, board.host("huge.test").records
        assert len(set(many)) == 8 and set(many) < set(MANY)
        assert len(set(huge)) == 8 and huge[0] == A[0]


@pytest.mark.parametrize("cbor", [0, 1])
def test_both_families_take_one_exchange(site, cbor):
    site.board.configure(cbor=cbor)
    site.board.resolve("a")  # takes the Echo
    for name, status in (
        ("a.test", "OK"),
        ("none.test", "NO_NAME"),
        ("_coap._udp.test", "NO_DATA"),
    ):
        site.relay.captured.clear()
        assert site.board.host(name).status == status
        assert len({data for data in site.relay.up if len(data) > 4}) == 1
        assert not cbor or status == "OK" or len(last_message(site.relay.down)) < 40


def test_waking_from_sleep_writes_no_slot(site):
    assert site.board.resolve("a.test").records == A
    slots = [site.board.dir / name for name in ("slot0", "slot1")]
    saved = [slot.read_bytes() for slot in slots]
    for _ in range(3):
        site.board.type("reset")
        assert site.board.result().status == "OK"
        assert site.board.resolve("a.test").records == A
    assert [slot.read_bytes() for slot in slots] == saved


def test_a_refused_key_is_named_while_the_lookup_goes_on(lab, site):
    config = site.server.config
    other = keygen("oscore", lab.dir / "other").gateway
    site.server.reload(re.sub("OSCORE=.*", f"OSCORE={other}", config))
    site.board.configure(ack=200)
    site.board.start("a.test")
    assert site.board.refusal() == "KEY_REFUSED"
    site.server.reload(config)
    assert site.board.result().records == A


def test_erased_slots_are_named(site):
    for _ in range(3):
        assert site.board.resolve("a.test").records == A
    site.board.power_off()
    for name in ("slot0", "slot1"):
        (site.board.dir / name).unlink()
    site.relay.captured.clear()  # this does repeat nonces, which is why the manual forbids it
    site.board.power_on()
    site.board.start("a.test")
    assert site.board.refusal() == "SEQUENCE_REFUSED"


def test_blocks_both_ways(any_site):
    name = "a-name-that-takes-several-blocks.in-either-format.test"
    any_site.dns.add(f"{name}. 300 CNAME many.test.")
    any_site.board.configure(block=32)
    assert any_site.board.resolve(name, "AAAA").records == MANY
    assert max(len(datagram.data) for datagram in any_site.relay.captured) < 32 + 50


def test_loss(any_site):
    any_site.board.configure(ack=40, block=128)
    any_site.relay.loss = 0.25
    for _ in range(3):
        assert any_site.board.resolve("www.test").records == A
        assert any_site.board.resolve("many.test", "AAAA").records == MANY
    assert any(datagram.lost for datagram in any_site.relay.captured)
    assert len(set(any_site.relay.up)) < len(any_site.relay.up)  # the same bytes, repeated


def test_server_restarts_after_its_response_was_lost(any_site):
    board, relay = any_site.board, any_site.relay
    board.configure(ack=100)
    assert board.resolve("a.test").records == A
    any_site.lose_responses()
    responses = len(relay.down)
    board.start("www.test")
    wait_until(lambda: len(relay.down) > responses)
    any_site.crash_server()
    any_site.mend_link()
    assert board.result().records == A


def test_gateway_restarts_after_promising_a_response(site):
    site.board.configure(ack=200)
    assert site.board.resolve("a.test").records == A
    site.dns.silent = True
    responses = len(site.relay.down)
    site.board.start("www.test")
    wait_until(lambda: any(len(data) == 4 for data in site.relay.down[responses:]), "an empty ACK")
    site.server.kill()
    site.dns.silent = False
    site.server.start()
    assert site.board.result().records == A


def test_separate_response_is_acknowledged(site):
    site.dns.delay = 2.5
    assert site.board.resolve("a.test").records == A
    separate = next(data for data in site.relay.down if data[0] >> 4 == 4)
    wait_until(lambda: b"\x60\0" + separate[2:4] in site.relay.up, "the ACK")


def test_own_reset_and_loss_of_power(any_site):
    board, relay = any_site.board, any_site.relay
    settings = {"path": "/dns"} if isinstance(any_site.server, AiocoapServer) else {}
    assert board.resolve("a.test").records == A
    board.type("reset")
    assert board.result().status == "OK"
    board.configure(**settings)
    assert board.resolve("www.test").records == A

    any_site.lose_responses()
    responses = len(relay.down)
    board.start("cdn.test")
    wait_until(lambda: len(relay.down) > responses)
    board.power_off()
    (board.dir / "slot1").write_bytes(b"\0\0\0")  # as if it failed in mid-write
    any_site.mend_link()
    board.power_on()
    board.configure(**settings)
    assert board.resolve("a.test", "AAAA").records == ["2001:db8::1"]


def test_failed_save_sends_nothing(site):
    (site.board.dir / "slot1").symlink_to("no-such-folder/slot1")
    assert site.board.resolve("a.test").status == "STORAGE_FAILED"
    assert site.relay.captured == []
    (site.board.dir / "slot1").unlink()
    assert site.board.resolve("a.test").records == A


@pytest.mark.parametrize("status", ["FORGED", "REPLAYED"])
def test_bad_responses_have_their_own_status(site, status):
    assert site.board.resolve("a.test").records == A
    old = last_message(site.relay.down)

    def answer_at_once(request):
        """With the old response, under the new message ID, and if forged the new token too."""
        own = 6 if status == "FORGED" else 4
        site.relay.inject(b"\x62" + old[1:2] + request.data[2:own] + old[own:], up=False)

    site.board.configure(timeout=4000)
    site.relay.tamper = lambda datagram: None
    requests = len(site.relay.up)
    site.board.start("a.test")
    wait_until(lambda: len(site.relay.up) > requests)
    answer_at_once(site.relay.captured[-1])
    result = site.board.result()
    assert (result.status, result.records) == (status, [])


def test_cache_and_revalidation(any_site):
    board, relay = any_site.board, any_site.relay
    board.configure(cache=1)
    any_site.dns.add("service.test. 300 CNAME _coap._udp.test.")
    assert board.resolve("service.test", "SRV").records == ["1 2 5683 a.test."]
    requests = sum(len(data) > 4 for data in relay.up)
    assert board.resolve("Service.test", "SRV").records == ["1 2 5683 a.test."]
    assert sum(len(data) > 4 for data in relay.up) == requests

    any_site.dns.add("\n".join(f"brief.test. 0 AAAA {address}" for address in MANY[:4]))
    sizes = []
    for _ in range(2):
        assert board.resolve("brief.test", "AAAA").records == MANY[:4]
        sizes.append(len(last_message(relay.down)))
    assert sizes[1] < 30 < 4 * 16 < sizes[0]


def test_through_a_proxy(lab, site):
    port = free_port()
    lab.docd(f"[Listen]\nURI=coap://127.0.0.1:{port}/\nProxyTo=coap://127.0.0.1:{site.port}/")
    site.relay.server = ("127.0.0.1", port)
    site.board.configure(origin=f"127.0.0.1 {site.port}")
    assert site.board.resolve("many.test", "AAAA").records == MANY
    assert aiocoap.Message.decode(site.relay.up[0]).opt.proxy_scheme == "coap"


def trace_options(firmware, log):
    """Has QEMU log a line for each instruction that runs in libdoc and what it calls."""
    symbols = run(require_program("arm-none-eabi-nm"), firmware.elf, check=True).stdout
    start, end = (re.search(rf"(\w+) . library_{x}", symbols)[1] for x in ("start", "end"))
    is_old = "-singlestep" in run("qemu-system-arm", "-help").stdout
    stepping = ["-singlestep"] if is_old else ["-accel", "tcg,one-insn-per-tb=on"]
    return [*stepping, "-d", "exec,nochain", "-dfilter", f"0x{start}..0x{end}", "-D", log]


def test_cost_of_a_lookup(lab, firmware):
    """Prints the figures of docs/firmware.md when run with -s."""
    log = lab.dir / "trace"
    site = Site(lab, firmware, qemu_options=trace_options(firmware, log))
    name = "00000.id.exp.example.org"
    site.dns.add(f"{name}. 300 AAAA 2001:db8::1")

    def instructions():
        return log.read_bytes().count(b"Trace ")

    def measure(format_name):
        before = instructions()
        assert site.board.resolve(name, "AAAA").records == ["2001:db8::1"]
        cost = instructions() - before
        sizes = len(last_message(site.relay.up)), len(last_message(site.relay.down))
        print(f"{format_name}: {cost} instructions, datagrams of {sizes} bytes")
        assert 10_000 < cost < 200_000
        return sizes

    print(f"init: {instructions()} instructions")
    site.board.resolve("a")  # takes the save of the sequence number, and the Echo
    classic = measure("classic")
    site.board.configure(cbor=1)
    assert sum(measure("cbor")) < sum(classic)
    print(f"stack: {site.board.stack_used} bytes")
    site.dns.add(f"{name}. 300 A 192.0.2.1")
    for cbor in (0, 1):
        site.board.configure(cbor=cbor)
        assert site.board.host(name).records == BOTH
        sizes = len(last_message(site.relay.up)), len(last_message(site.relay.down))
        print(f"both families, cbor {cbor}: datagrams of {sizes} bytes")
    print(f"stack: {site.board.stack_used} bytes")
