"""The gateway knows a retry for what it is: one slot, and one answer."""

import json
import time

import pytest
from aiocoap import CON, EMPTY, NON

from coap_client import Client, Context, answer, fetch, many_records
from rig import addresses, oscore_pair

DECLARED = {"no_response": 0}
GAP_S = 0.05  # the least that a stub waits before a retry


class Slow:
    """A gateway whose DNS answers slow.test only when told to."""

    def __init__(self, lab, mode, listen=""):
        self.lab = lab
        self.dns = lab.dns_server("slow.test. 0 A 192.0.2.1\nok.test. 0 A 192.0.2.2")
        self.dns.handler = lambda q: None if q.name == "slow.test" else self.dns.answer(q)
        self.gateway = lab.gateway(mode, self.dns, listen=listen, resolver="Timeout=60s")
        self.client = self.connect(self.gateway.oscore and Context(self.gateway.oscore))
        if self.gateway.oscore:
            self.client.recover()

    def connect(self, context=None):
        return Client(self.lab, self.gateway.port, context)

    def send(self, token, *, after=GAP_S, mtype=NON, client=None, **options):
        """Returns the responses that come at once."""
        client = client or self.client
        time.sleep(after)
        client.send(fetch("slow.test", **options), mtype=mtype, token=token)
        return [r for r in client.drain() if r.code != EMPTY]

    def release(self, client=None):
        """Lets the DNS answer, and returns the tokens that get the answer."""
        client = client or self.client
        self.dns.handler = self.dns.answer
        while (first := client.receive()).code == EMPTY:
            pass
        responses = [first, *(r for r in client.drain() if r.code != EMPTY)]
        assert all(addresses(answer(r)) == ["192.0.2.1"] for r in responses)
        return sorted(r.outer.token for r in responses)


@pytest.fixture(params=["unprotected", "oscore"])
def slow(lab, request):
    return Slow(lab, request.param)


def test_declared_retry_gets_a_notice_and_the_first_try_the_answer(slow):
    assert slow.send(b"a") == []
    for token in (b"b", b"c"):
        (notice,) = slow.send(token, after=0, **DECLARED)
        assert (notice.outer.token, notice.code.dotted) == (token, "5.03")
        assert (notice.payload, notice.opt.max_age) == (b"", 0)
        assert (notice.outer.opt.oscore is not None) == bool(slow.gateway.oscore)
    assert slow.release() == [b"a"]


def test_declared_retry_of_a_lost_try_is_the_one_held(slow):
    assert slow.send(b"b", **DECLARED) == []
    assert len(slow.send(b"c", **DECLARED)) == 1
    assert slow.release() == [b"b"]


def test_undeclared_retries_are_answered_once_under_the_latest_token(slow):
    for token in (b"a", b"b", b"c", b"d", b"e"):
        assert slow.send(token) == []
    assert slow.release() == [b"e"]


@pytest.mark.parametrize("declared", [True, False])
def test_answer_goes_to_the_latest_address(lab, declared):
    slow = Slow(lab, "oscore")
    moved = slow.connect(slow.client.context)
    moved._bindings = slow.client._bindings
    slow.send(b"a")
    slow.send(b"b", **DECLARED if declared else {})
    slow.send(b"c", client=moved, **DECLARED if declared else {})
    assert slow.release(moved) == [b"a" if declared else b"c"]
    assert slow.client.drain() == []


def test_answer_for_a_verified_address_is_not_repeated_to_an_unverified_one(lab):
    slow = Slow(lab, "oscore", "Allow=192.0.2.0/24")
    slow.dns.add(many_records("slow.test", 25))
    unverified = slow.connect(slow.client.context)
    unverified._bindings = slow.client._bindings
    first = unverified.send(fetch("slow.test", "AAAA"), mtype=NON, token=b"a")
    assert unverified.drain() == []
    notice = slow.client.ask(fetch("slow.test", "AAAA", **DECLARED), mtype=NON, token=b"b")
    assert notice.code.dotted == "5.03"
    slow.dns.handler = slow.dns.answer
    assert len(addresses(answer(slow.client.receive()))) == 25
    unverified.send(first)
    assert sum(len(response.wire) for response in unverified.drain()) <= 3 * len(first)


@pytest.mark.parametrize(
    ("tokens", "options"),
    [
        pytest.param([b"a", b"b"], {}, id="two programs"),
        pytest.param([b"a", b"b", b"c", b"d"], {"mtype": CON}, id="confirmable"),
        pytest.param([b"a", b"b", b"c", b"d"], {"hop_limit": 15}, id="through a proxy"),
    ],
)
def test_separate_requests_each_get_an_answer(lab, tokens, options):
    slow = Slow(lab, "unprotected")
    for token in tokens:
        assert slow.send(token, **options) == []
    assert slow.release() == tokens


def test_burst_of_equal_requests_is_no_series_of_retries(lab):
    slow = Slow(lab, "unprotected")
    tokens = [b"a", b"b", b"c"]
    for request in [slow.client.encode(fetch("slow.test"), NON, token) for token in tokens]:
        slow.client.send(request)
    assert slow.client.drain() == []
    assert slow.release() == tokens


def test_superseded_request_is_answered_when_it_is_repeated(lab):
    slow = Slow(lab, "unprotected")
    first = slow.client.send(fetch("slow.test"), mtype=NON, token=b"a")
    slow.client.drain()
    slow.send(b"b")
    slow.send(b"c")
    assert slow.release() == [b"c"]
    assert slow.client.ask(first).token == b"a"


def test_another_client_or_another_block_size_is_no_retry(lab):
    slow = Slow(lab, "unprotected")
    other = slow.connect()
    slow.send(b"a")
    assert slow.send(b"b", client=other, **DECLARED) == []
    assert slow.send(b"c", block2=(0, False, 4), **DECLARED) == []
    assert slow.release() == [b"a", b"c"]
    assert other.receive().token == b"b"


def test_proxy_takes_a_declared_retry_but_no_wish_for_silence(lab):
    gateway = lab.gateway("unprotected", lab.dns_server())
    uri = f"coap://127.0.0.1:{gateway.port}"
    proxy = lab.gateway("unprotected", lab.dns_server(), listen=f"ProxyTo={uri}")
    client = Client(lab, proxy.port)
    reply = client.ask(fetch("localhost", proxy_uri=uri, **DECLARED))
    assert addresses(answer(reply)) == ["127.0.0.1"]
    assert client.ask(fetch("localhost", proxy_uri=uri, no_response=2)).code.dotted == "4.02"


def test_more_devices_than_slots_may_wait_for_one_dead_name(lab):
    """Ten keys stand in for 5,000: requests through a proxy are never taken for retries."""
    pairs = [oscore_pair(lab.dir / "keys", f"d{i}", bytes([i + 2])) for i in range(10)]
    slow = Slow(lab, "oscore", f"OSCORE={lab.dir / 'keys'}")
    for pair in pairs:
        device = slow.connect(Context(pair))
        device.recover()
        for number in range(500):
            device.send(fetch("slow.test"), mtype=NON, outer={"hop_limit": 9})
            if number % 50 == 49 and device.drain():
                # Keys whose IDs collide share their 512 requests.
                break
    assert addresses(answer(slow.client.ask(fetch("ok.test")))) == ["192.0.2.2"]
    counts = json.loads(slow.gateway.docd.docctl("statistics", "--json").stdout)
    assert counts["dropped"]["lookups"] == 0


@pytest.mark.parametrize("options", [DECLARED, {}], ids=["declared", "undeclared"])
def test_300_devices_that_wait_for_a_dead_name_fail_no_other(lab, options):
    slow = Slow(lab, "unprotected")
    devices = [slow.connect() for _ in range(300)]
    for _ in range(16):  # more tries in all than there are slots
        time.sleep(GAP_S)
        for number, device in enumerate(devices):
            device.send(fetch("slow.test", **options), mtype=NON)
            if number % 60 == 0:
                slow.client.drain()
    for _ in range(100):
        assert addresses(answer(slow.connect().ask(fetch("ok.test")))) == ["192.0.2.2"]
