"""While tries to an upstream back off, a lookup that a client waits for brings one forward."""

import time

import dns.message
import dns.rcode
import pytest

from dtls_support import hiding_short_record
from encrypted_dns import TRANSPORTS, serve, upstream_counter
from plain_dns import Client, upstream
from rig import Clock, wait_until

LOCALHOST = dns.message.make_query("localhost", "A").to_wire()
BACKED_OFF_S = 4
SOONER_S = 3  # generous, for what takes milliseconds


class Outage:
    """A stub on a clock of its own, which has had answers. Its lookups never time out."""

    def __init__(self, lab, mode):
        self.clock, self.dns = Clock(lab.dir), lab.dns_server()
        if mode == "dns":
            self.relay = lab.relay(self.dns.port)
            section = upstream(self.dns).replace(str(self.dns.port), str(self.relay.port))
        else:
            link = (
                serve(lab, mode, dns=self.dns)
                if mode in TRANSPORTS
                else lab.gateway(mode, self.dns)
            )
            self.relay = lab.relay(link.port)
            section = link.upstream(port=self.relay.port)
        self.stub = lab.docd(f"{section}\n[Resolver]\nTimeout=600s", env=self.clock.env)
        self.client, self._local = Client(lab, self.stub), Client(lab, self.stub)
        for number in range(10):  # the first round trips are slow, and would lengthen every wait
            assert self.stub.query(f"first{number}.test").rcode() == dns.rcode.NXDOMAIN
        self.settle()

    def settle(self):
        """Lets the stub do what is due."""
        for _ in range(3):
            self._local.send_wire(LOCALHOST)
            self._local.receive_wire()

    def pass_time(self, seconds):
        self.clock.suspend(seconds)
        self.settle()

    def back_off(self):
        self.client.send("old.test")
        self.settle()
        for _ in range(20):
            self.pass_time(5)

    def await_backed_off_try(self):
        """After this, the next ordinary try is BACKED_OFF_S away or more."""
        quiet_s = 0
        for _ in range(100):
            before = len(self.relay.up)
            self.pass_time(1)
            time.sleep(0.01)
            if len(self.relay.up) == before:
                quiet_s += 1
            elif quiet_s >= BACKED_OFF_S - 1:
                return
            else:
                quiet_s = 0
        pytest.fail("the tries do not back off")

    def sessions(self):
        return {datagram.client for datagram in self.relay.captured}

    def await_new_session(self):
        """Returns its address. Unanswered, nothing follows it for 16 s or more."""
        known = self.sessions()

        def new_client():
            self.pass_time(1)
            return self.sessions() - known

        return wait_until(new_client, "a new session").pop()

    def is_answered_soon(self, name):
        return self.stub.query(name, timeout=SOONER_S).rcode() == dns.rcode.NXDOMAIN


@pytest.mark.parametrize("mode", ["oscore", "psk", "dtls-psk", "quic-datagrams"])
def test_a_lookup_ends_the_pause_after_a_closed_port(lab, mode):
    outage = Outage(lab, mode)
    with outage.relay.closed():
        outage.back_off()
    assert outage.is_answered_soon("new.test")


@pytest.mark.parametrize("mode", ["oscore", "quic-datagrams"])
def test_a_lookup_that_joins_another_ends_its_wait_after_a_silence(lab, mode):
    outage = Outage(lab, mode)
    with outage.relay.silent():
        outage.back_off()
        outage.await_backed_off_try()
    assert outage.is_answered_soon("old.test")


def test_a_lookup_that_joins_another_just_after_its_try_ends_the_wait_too(lab):
    outage = Outage(lab, "oscore")
    outage.relay.loss = 1
    outage.back_off()
    other = Client(lab, outage.stub)

    def lose_one_and_ask(_):
        outage.relay.tamper = lambda d: d.data
        other.send("old.test")

    outage.await_new_session()  # so that the next try is the only thing that falls due
    outage.relay.tamper, outage.relay.loss = lose_one_and_ask, 0
    outage.await_new_session()
    other.socket.settimeout(SOONER_S)
    assert other.receive().rcode() == dns.rcode.NXDOMAIN


def test_a_lookup_that_joins_another_asks_a_silent_dns_server_anew(lab):
    outage = Outage(lab, "dns")
    outage.relay.loss = 1
    outage.client.send("old.test")
    outage.settle()
    outage.pass_time(2)
    first_id = wait_until(lambda: [d for d in outage.relay.up if b"old" in d])[0][:2]
    outage.relay.tamper = lambda d: None if d.data[:2] == first_id else d.data
    outage.relay.loss = 0
    assert outage.is_answered_soon("old.test")


@pytest.mark.parametrize("mode", ["psk", "dtls-psk"])
def test_a_lookup_does_not_wait_for_an_unanswered_dtls_hello(lab, mode):
    outage = Outage(lab, mode)
    outage.relay.loss = 1
    outage.back_off()
    lost = outage.await_new_session()
    outage.pass_time(3)
    assert [datagram.client for datagram in outage.relay.captured].count(lost) == 1
    outage.relay.loss = 0
    assert outage.is_answered_soon("new.test")


@pytest.mark.parametrize("mode", ["oscore", "quic-datagrams"])
def test_early_tries_are_rationed(lab, mode):
    outage = Outage(lab, mode)
    lab.enter_context(outage.relay.closed())
    outage.back_off()
    before, start = upstream_counter(outage.stub, "datagramsSent"), time.monotonic()
    for _ in range(40):
        for _ in range(3):
            outage.client.send("old.test")
        outage.pass_time(1)
    tries = upstream_counter(outage.stub, "datagramsSent") - before
    seconds = 40 + time.monotonic() - start
    assert 10 <= tries <= 5 + seconds / BACKED_OFF_S


@pytest.mark.parametrize("mode", ["psk", "dtls-psk", "quic-datagrams"])
def test_lookups_do_not_starve_the_handshake_of_a_link_that_comes_back_slow(lab, mode):
    outage = Outage(lab, mode)
    outage.relay.loss = 1
    outage.back_off()
    held = []
    outage.relay.tamper = lambda d: d.data if d.up else held.append((second + 5, d))
    outage.relay.loss = second = 0
    while not outage.dns.asked("old.test"):
        assert second < 100
        outage.client.send(f"n{second}.test")
        outage.pass_time(1)
        time.sleep(0.01)
        second += 1
        while held and held[0][0] <= second:
            datagram = held.pop(0)[1]
            outage.relay.inject(datagram.data, up=False, client=datagram.client)


@pytest.mark.parametrize("mode", ["psk", "dtls-psk"])
def test_noise_does_not_keep_a_handshake_alive(lab, mode):
    outage = Outage(lab, mode)
    outage.relay.loss = 1
    outage.back_off()
    spoilt = outage.await_new_session()
    known = outage.sessions()
    for second in range(20):
        for number in range(10):
            fragment = (10 * second + number).to_bytes(5)
            noise = b"\x16\xfe\xfd" + bytes(14) + fragment + bytes(11)
            outage.relay.inject(noise, up=False, client=spoilt)
        outage.client.send("old.test")
        outage.settle()
        outage.pass_time(1)
        time.sleep(0.01)
    assert outage.sessions() - known


@pytest.mark.parametrize("mode", ["psk", "dtls-psk", "dtls-certificate"])
def test_a_forged_record_shorter_than_its_tag_does_not_end_the_session(lab, mode):
    outage = Outage(lab, mode)
    handshakes = upstream_counter(outage.stub, "handshakes")
    ahead = outage.relay.down[-1][:10] + b"\x30"
    for length in (1, 7, 8, 15, 16, 23):
        outage.relay.inject(ahead + length.to_bytes(2) + bytes(length), up=False)
    for datagram in hiding_short_record():
        outage.relay.inject(datagram, up=False)
    assert outage.stub.query("new.test").rcode() == dns.rcode.NXDOMAIN
    assert upstream_counter(outage.stub, "handshakes") == handshakes
