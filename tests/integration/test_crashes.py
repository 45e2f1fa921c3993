"""kill -9 under traffic needs no manual fix, and never makes either end reuse an OSCORE nonce."""

import itertools
import random
import socket

import dns.message
import dns.rrset
import pytest

from rig import addresses, wait_until
from rig.nonces import ciphertexts_by_nonce

KILLS = 50
BURST = 8


def ever_changing_answers():
    """No two answers are equal, so a second answer under one nonce cannot pass for a repeat."""
    ttls = itertools.count(60)

    def answer(query):
        reply = dns.message.make_response(query.message, recursion_available=True)
        reply.answer.append(
            dns.rrset.from_text(f"{query.name}.", next(ttls), "IN", "A", "192.0.2.1")
        )
        return reply

    return answer


def start_traffic(chain, names, datagrams):
    """Starts a burst of lookups, and returns when it has put so many datagrams on the link."""
    goal = len(chain.relay.captured) + datagrams
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as client:
        for name in itertools.islice(names, BURST):
            query = dns.message.make_query(name, "A")
            client.sendto(query.to_wire(), ("127.0.0.1", chain.stub.dns_port))
    wait_until(lambda: len(chain.relay.captured) >= goal, "traffic")


def deliver_again(chain, requests):
    """A link may repeat a request that was answered before the crash."""
    for request in requests:
        chain.relay.inject(request.data, up=True, client=request.client)


@pytest.mark.parametrize("end", ["stub", "gateway"])
def test_kill_under_traffic_never_repeats_a_nonce(lab, end):
    chain = lab.chain("oscore", resolver="Timeout=25s")
    chain.dns.handler = ever_changing_answers()
    chain.dns.delay = 0.02  # keeps lookups open at the moment of the kill
    victim = getattr(chain, end)
    names = (f"n{number}.test" for number in itertools.count())
    chance = random.Random(1)

    for _ in range(KILLS):
        start_traffic(chain, names, chance.randint(1, BURST))
        victim.kill()
        old_requests = [d for d in chain.relay.captured if d.up][-2 * BURST :: 4]
        victim.start()
        deliver_again(chain, old_requests)
        if chance.random() < 0.7:  # otherwise the next kill comes in the middle of the recovery
            assert addresses(chain.stub.query(next(names))) == ["192.0.2.1"]
            deliver_again(chain, old_requests)
    assert addresses(chain.stub.query(next(names))) == ["192.0.2.1"]

    keys = chain.link.oscore
    nonces = ciphertexts_by_nonce(list(chain.relay.captured), keys)
    assert [nonce for nonce, ciphertexts in nonces.items() if len(ciphertexts) > 1] == []
    for sender in (keys.device_id, keys.gateway_id):
        assert sum(owner == sender for owner, _ in nonces) > KILLS


def test_lost_state_shows_up_as_a_repeated_nonce(oscore_chain):
    """The check above can fail: this is why a key must never outlive its state."""
    chain = oscore_chain
    chain.relay.loss = 1
    start_traffic(chain, (f"before{number}.test" for number in range(BURST)), 1)
    chain.stub.kill()
    for file in chain.stub.state_dir.rglob("*"):
        if file.is_file():
            file.unlink()
    chain.stub.start()
    start_traffic(chain, (f"after{number}.test" for number in range(BURST)), 1)

    def has_repeat():
        nonces = ciphertexts_by_nonce(list(chain.relay.captured), chain.link.oscore)
        return any(len(ciphertexts) > 1 for ciphertexts in nonces.values())

    wait_until(has_repeat, "a repeated nonce")


def test_a_key_shared_with_docctl_repeats_no_nonce_after_the_gateway_restarts(oscore_chain):
    """docctl's numbers lie above the stub's, and the recovered window must not leave them open."""
    chain = oscore_chain
    chain.dns.handler = ever_changing_answers()
    keys = chain.link.oscore
    assert addresses(chain.stub.query("first.test")) == ["192.0.2.1"]
    before = len(chain.relay.captured)
    uri = f"@coap://127.0.0.1:{chain.relay.port}/"
    result = chain.stub.docctl("query", uri, "--oscore", keys.device, "-4", "second.test")
    assert result.returncode == 0, result.stderr
    old_requests = [d for d in chain.relay.captured[before:] if d.up]

    chain.gateway.restart()
    assert addresses(chain.stub.query("third.test")) == ["192.0.2.1"]
    before = len(chain.relay.captured)
    deliver_again(chain, old_requests)
    client = old_requests[0].client
    wait_until(lambda: any(d.client == client for d in chain.relay.captured[before:]), "a reply")

    nonces = ciphertexts_by_nonce(list(chain.relay.captured), keys)
    assert [nonce for nonce, ciphertexts in nonces.items() if len(ciphertexts) > 1] == []
