"""The disk, the descriptors, the clock and the upstream fail under a running docd, and return."""

import contextlib
import itertools
import random
import resource
import signal
import time

import dns.message
import dns.rcode
import pytest

from plain_dns import A_TEST, Client
from rig import Clock, addresses, namespaces, run, wait_until

ANSWER = ["192.0.2.1"]
ZONE = f"{A_TEST}\nb.test. 60 A 192.0.2.1"
STALE_TTL = 30
_numbers = itertools.count()


def rcode_of_new_name(docd):
    return docd.query(f"n{next(_numbers)}.test").rcode()


def reaches_dns(docd):
    return rcode_of_new_name(docd) == dns.rcode.NXDOMAIN


@contextlib.contextmanager
def no_descriptors(docd):
    limits = resource.prlimit(docd.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(docd.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    yield
    resource.prlimit(docd.pid, resource.RLIMIT_NOFILE, limits)


@contextlib.contextmanager
def full_disk(folder):
    with contextlib.suppress(OSError), (folder / "filler").open("wb", buffering=0) as filler:
        while filler.write(bytes(4096)):
            pass
    yield "No space left on device"
    (folder / "filler").unlink()


@contextlib.contextmanager
def read_only_disk(folder):
    namespaces.remount(folder, "ro")
    yield "Read-only file system"
    namespaces.remount(folder, "rw")


@pytest.mark.namespaces
def test_a_disk_that_fails_stops_oscore_once_the_saved_numbers_are_used(lab):
    disk = lab.dir / "disk"
    disk.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", disk, check=True)
    lab.callback(run, "umount", "--lazy", disk)
    link = lab.gateway("oscore", lab.dns_server(ZONE))
    key = disk / "key"  # state on a tmpfs is refused unless the key is on one too
    key.touch(mode=0o600)
    key.write_text(link.oscore.device.read_text())
    link.oscore.device = key
    stub = lab.docd(f"{link.upstream()}[Resolver]\nStateDirectory={disk}/state\nCacheSize=0")
    client, question = Client(lab, stub), dns.message.make_query("a.test", "A").to_wire()

    def is_answered():
        client.send_wire(question)
        return client.receive_wire()[3] & 0x0F == dns.rcode.NOERROR

    for fault in (full_disk, read_only_disk):
        assert is_answered()
        (state,) = (disk / "state/oscore").iterdir()
        saved = state.read_text()
        with fault(disk) as cause:
            served = sum(is_answered() for _ in range(270))
            assert 0 < served < 256, "the first write saves 256 numbers"
            assert cause in stub.log
            assert state.read_text() == saved
        wait_until(is_answered, "OSCORE to go on")
        stub.restart()


def test_a_gateway_refuses_damaged_state_and_goes_on_once_it_is_restored(lab):
    chain = lab.chain("oscore", resolver="Timeout=1s")
    wait_until(lambda: reaches_dns(chain.stub))
    chain.gateway.stop()
    (state,) = (chain.gateway.state_dir / "oscore").iterdir()
    saved = state.read_bytes()
    state.write_bytes(saved.replace(b"256", b"156"))
    assert state.read_bytes() != saved
    chain.gateway.start()
    assert rcode_of_new_name(chain.stub) == dns.rcode.SERVFAIL
    chain.gateway.wait_for_log(f"{state}: it is damaged")
    state.write_bytes(saved)
    wait_until(lambda: reaches_dns(chain.stub))


@pytest.mark.parametrize("role", ["stub", "gateway"])
def test_without_descriptors_from_the_first_lookup_on(lab, role):
    chain = lab.chain("oscore+dtls", lab.dns_server(ZONE), resolver="Timeout=1s")
    victim = getattr(chain, role)
    victim.hosts_file.write_text("192.0.2.8 printer\n")
    wait_until(lambda: addresses(victim.query("printer")) == ["192.0.2.8"])
    with no_descriptors(victim):
        victim.hosts_file.write_text("192.0.2.9 printer\n")
        assert chain.stub.query("a.test").rcode() == dns.rcode.SERVFAIL
        victim.wait_for_log("hosts.*Too many open files")
        assert addresses(victim.query("printer")) == ["192.0.2.8"]
        victim.process.send_signal(signal.SIGHUP)
        victim.wait_for_log("reload failed")
    wait_until(lambda: addresses(chain.stub.query("a.test")) == ANSWER)
    wait_until(lambda: addresses(victim.query("printer")) == ["192.0.2.9"])


def test_clock_steps_leave_a_gateways_sessions_and_cache_alone(lab):
    clock = Clock(lab.dir)
    server = lab.dns_server(ZONE)
    link = lab.gateway("oscore+dtls", server, env=clock.env)
    relay = lab.relay(link.port)
    stub = lab.docd(f"{link.upstream(relay.port)}[Resolver]\nCacheSize=0")
    assert addresses(stub.query("a.test")) == ANSWER
    asked = len(server.queries)
    for timestamp in (1000, time.time() + 10 * 365 * 86400, time.time()):
        clock.set(timestamp)
        reply = stub.query("a.test")
        assert addresses(reply) == ANSWER
        assert 0 < reply.answer[0].ttl <= 60
    assert len(server.queries) == asked


def test_reloads_of_both_ends_under_load_lose_no_lookup(lab):
    chain = lab.chain("oscore+dtls", resolver="Timeout=30s")
    chain.dns.delay = 0.02
    client = Client(lab, chain.stub)
    for docd in [chain.stub, chain.gateway] * 6:
        for _ in range(10):
            client.send(f"n{next(_numbers)}.test")
        docd.reload()
        assert {client.receive().rcode() for _ in range(10)} == {dns.rcode.NXDOMAIN}


@contextlib.contextmanager
def silent(chain):
    chain.relay.loss = 1
    yield
    chain.relay.loss = 0


@contextlib.contextmanager
def refusing(chain):
    chain.gateway.kill()
    yield
    chain.gateway.start()


@contextlib.contextmanager
def nonsense(chain):
    noise = random.Random(1)
    chain.relay.tamper = lambda d: d.data if d.up else d.data[:6] + noise.randbytes(len(d.data))
    yield
    chain.relay.tamper = lambda d: d.data


@pytest.mark.parametrize("outage", [silent, refusing, nonsense])
@pytest.mark.parametrize("mode", ["oscore", "psk"])
def test_stale_answers_during_an_outage_and_the_first_lookup_after_it(lab, mode, outage):
    clock = Clock(lab.dir)
    chain = lab.chain(mode, lab.dns_server(ZONE), env=clock.env)
    stub = chain.stub
    if outage is refusing:  # the relay would hide the closed port
        stub.reload(chain.link.upstream())
    assert addresses(stub.query("a.test")) == addresses(stub.query("b.test")) == ANSWER
    stub.query("localhost")  # docd times a round trip after replying: no sleep may come between

    with outage(chain):
        clock.suspend(61)
        assert stub.query("a.test").answer[0].ttl == STALE_TTL
        client = Client(lab, stub)

        def stale_overtakes_local():
            client.send("b.test", id=1)
            client.send("localhost", id=2)
            return [client.receive().id for _ in range(2)] == [1, 2]

        wait_until(stale_overtakes_local, "the outage to be known")
        for _ in range(40):  # ten minutes, in which every timer backs off as far as it goes
            clock.suspend(15)
            assert stale_overtakes_local()
            time.sleep(0.01)

    start = time.monotonic()
    assert reaches_dns(stub)
    print(f"the first lookup took {time.monotonic() - start:.2f} s")
