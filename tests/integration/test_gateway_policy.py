"""AllowNames=, BlockNames= and RateLimit=."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import dns.edns
import dns.message
import dns.query
import dns.rcode
import pytest
from aiocoap import CON, EMPTY, NON

import rig
from coap_client import Client, Context, answer, fetch, query
from rig import addresses, keygen, oscore_pair, release, wait_until
from rig.support import PATIENCE_S

ZONE = """
    www.good.test. 300 A 192.0.2.1
    cdn.good.test. 300 CNAME edge.elsewhere.test.
    edge.elsewhere.test. 300 A 192.0.2.2
    cloak.good.test. 300 CNAME hop.good.test.
    hop.good.test. 300 CNAME Pixel.ADS.test.
    pixel.ads.test. 300 A 192.0.2.66
"""
DECLARED = {"no_response": 0}
HOLD_S, HOLDS_PER_DEVICE = 4, 128


def list_file(lab, text, name="names"):
    (lab.dir / name).write_text(text)
    return lab.dir / name


def statistics(docd):
    return json.loads(docd.docctl("statistics", "--json").stdout)


def is_blocked(reply):
    codes = [o.code for o in reply.options if isinstance(o, dns.edns.EDEOption)]
    return reply.rcode() == dns.rcode.NXDOMAIN and codes == [15] and not reply.answer


@pytest.mark.parametrize("mode", ["oscore", "psk", "group"])
def test_stub_caches_a_refusal_and_keeps_its_faith_in_the_gateway(lab, mode):
    listen = f"BlockNames={list_file(lab, '0.0.0.0 ads.test')}"
    chain = lab.chain(mode, lab.dns_server(ZONE), listen=listen)
    for name in ("pixel.ads.test", "PIXEL.Ads.test", "cloak.good.test", "cloak.good.test"):
        assert is_blocked(chain.stub.query(name, use_edns=0))
    assert statistics(chain.stub)["cache"]["hits"] == 2
    assert chain.stub.getent("ahosts", "ads.test").addresses == []
    assert not chain.dns.asked("pixel.ads.test")
    assert addresses(chain.stub.query("cdn.good.test")) == ["192.0.2.2"]
    assert "Last error" not in chain.stub.docctl("status").stdout
    counts = statistics(chain.gateway)
    assert counts["listeners"][0]["refused"] >= 3  # requests, of which one asks for two types
    assert counts["failures"]["blocked"] >= 4
    assert counts["queries"]["failed"] == 0


def test_lists_hold_for_their_own_listener_and_for_cached_answers(lab):
    port = rig.free_port()
    allow, block = list_file(lab, "good.test", "allow"), list_file(lab, "ads.test", "block")
    docd = lab.docd(
        f"[Listen]\nURI=dns://127.0.0.1:{port}\nAllowNames={allow}\nBlockNames={block}\n"
        f"[Upstream]\nURI={lab.dns_server(ZONE).uri}"
    )
    names = ["www.good.test", "cdn.good.test", "edge.elsewhere.test", "cloak.good.test"]
    assert all(addresses(docd.query(name)) for name in names)
    docd.dns_port = port
    for tcp in (False, True):
        replies = [docd.query(name, use_edns=0, tcp=tcp) for name in names]
        assert [is_blocked(reply) for reply in replies] == [False, False, True, True]
    assert replies[-1].authority[0].ttl == replies[-1].authority[0][0].minimum == 300


def test_second_type_of_a_query_is_no_way_around_the_list(lab):
    server = lab.dns_server(f"{ZONE}\npixel.ads.test. 300 AAAA 2001:db8::66")
    gateway = lab.gateway("unprotected", server, listen=f"BlockNames={list_file(lab, 'ads.test')}")
    also_aaaa = dns.edns.GenericOption(20, (28).to_bytes(2))  # RFC 10029
    for name in ("pixel.ads.test", "cloak.good.test"):
        request = fetch("", payload=query(name, use_edns=0, options=[also_aaaa]))
        assert is_blocked(answer(Client(lab, gateway.port).ask(request)))


def test_empty_list_allows_nothing(lab):
    listen = f"AllowNames={list_file(lab, '# none yet')}"
    gateway = lab.gateway("unprotected", lab.dns_server(ZONE), listen=listen)
    request = fetch("", payload=query("www.good.test", use_edns=0))
    assert is_blocked(answer(Client(lab, gateway.port).ask(request)))
    assert "holds no names" in gateway.docd.log


def test_list_is_read_off_the_loop_and_a_bad_one_changes_nothing(lab):
    path = list_file(lab, "ads.test")
    gateway = lab.gateway("unprotected", lab.dns_server(ZONE), listen=f"BlockNames={path}")
    client = Client(lab, gateway.port)

    def resolves(name):
        return bool(addresses(answer(client.ask(fetch(name)))))

    path.write_text("<html>\n<title>502 Bad Gateway</title>\n")
    refused = gateway.docd.docctl("reload")
    assert refused.returncode != 0
    assert f"{path}:1: this is no list of domains" in refused.stderr
    path.unlink()
    os.mkfifo(path)
    pipe = os.open(path, os.O_RDWR)
    with ThreadPoolExecutor() as pool:
        reloading = pool.submit(gateway.docd.docctl, "reload")
        descriptors = f"/proc/{gateway.docd.pid}/fd"
        wait_until(lambda: str(path) in rig.run("ls", "-l", descriptors).stdout, "the reading")
        assert (resolves("www.good.test"), resolves("pixel.ads.test")) == (True, False)
        os.write(pipe, b"good.test\nnot a name\n")
        os.close(pipe)
        assert reloading.result().returncode == 0
    assert (resolves("www.good.test"), resolves("pixel.ads.test")) == (False, True)
    assert f"{path}:2: skipped this line" in gateway.docd.log


def test_observer_is_told_when_its_name_is_blocked(lab):
    clock, path = rig.Clock(lab.dir), list_file(lab, "")
    server = lab.dns_server(ZONE)
    gateway = lab.gateway("unprotected", server, listen=f"BlockNames={path}", env=clock.env)
    client = Client(lab, gateway.port)
    assert addresses(answer(client.ask(fetch("www.good.test", observe=0)))) == ["192.0.2.1"]
    path.write_text("good.test")
    gateway.docd.reload()
    clock.suspend(300)
    client.send(b"")  # wakes the daemon
    assert answer(client.receive()).rcode() == dns.rcode.NXDOMAIN


@pytest.mark.parametrize("value", ["100", "0/1s", "ten/1s", "5/0s", "5/soon", "5/", "2000000/1s"])
def test_bad_rate_is_named(lab, value):
    docd = lab.docd(f"[Listen]\nURI=dns://127.0.0.1:1\nRateLimit={value}", start=False)
    result = docd.check()
    assert (result.returncode, "docd.conf:3: RateLimit" in result.stderr) == (2, True)


class Limited:
    """Two devices of a gateway whose clock the test moves. `client` has used up its burst."""

    def __init__(self, lab, limit, burst):
        self.clock, other = rig.Clock(lab.dir), oscore_pair(lab.dir / "more", "lamp", b"\x02")
        listen = f"OSCORE={other.gateway}\nRateLimit={limit}"
        self.gateway = lab.gateway("oscore", lab.dns_server(), listen=listen, env=self.clock.env)
        self.client = Client(lab, self.gateway.port, Context(self.gateway.oscore))
        self.other = Client(lab, self.gateway.port, Context(other))
        self.client.recover()
        for _ in range(burst - 1):
            answer(self.client.ask(fetch("localhost")))

    def send(self, name="localhost", mtype=NON, **options):
        """Returns the responses that come at once."""
        self.client.send(fetch(name, **options), mtype=mtype)
        return self.wait(0)

    def wait(self, seconds):
        self.clock.suspend(seconds)
        return [r for r in self.client.drain() + self.client.drain() if r.code != EMPTY]


def test_lookup_whose_turn_is_near_is_answered_late(lab):
    limited = Limited(lab, "2/1min", 2)
    limited.wait(27)
    assert limited.send() == []
    (notice,) = limited.send(**DECLARED)
    assert (notice.code.dotted, 1 <= notice.opt.max_age <= 3) == ("5.03", True)
    limited.other.recover()
    (late,) = limited.wait(3)
    assert addresses(answer(late)) == ["127.0.0.1"]
    (refusal,) = limited.send(**DECLARED)
    assert (refusal.code.dotted, 20 <= refusal.opt.max_age <= 30) == ("4.29", True)
    assert statistics(limited.gateway.docd)["events"]["delayedLookups"] == 1


@pytest.mark.parametrize("mtype", [NON, CON])
def test_refusal_is_held_back_and_says_how_long_to_wait(lab, mtype):
    limited = Limited(lab, "3/h", 3)
    assert limited.send(mtype=mtype) == []
    (refusal,) = limited.wait(HOLD_S)
    assert (refusal.code.dotted, refusal.outer.opt.oscore is None) == ("4.29", False)
    assert 1100 <= refusal.opt.max_age <= 1200 - HOLD_S
    limited.client.reply(refusal)
    limited.gateway.docd.reload()
    assert limited.send(**DECLARED)[0].code.dotted == "4.29"
    limited.wait(refusal.opt.max_age)
    answer(limited.client.ask(fetch("localhost")))


def test_declared_retry_takes_the_place_of_a_held_refusal(lab):
    limited = Limited(lab, "1/h", 1)
    assert limited.send() == []
    assert [r.code.dotted for r in limited.send(**DECLARED)] == ["4.29"]
    assert limited.wait(HOLD_S) == []
    assert statistics(limited.gateway.docd)["refused"]["rateLimit"] == 1


def test_undeclared_retries_of_a_slow_lookup_count_once(lab):
    server = lab.dns_server()
    server.silent = True
    gateway = lab.gateway("unprotected", server, listen="RateLimit=2/h", resolver="Timeout=60s")
    client = Client(lab, gateway.port)
    for _ in range(5):
        client.send(fetch("slow.test"), mtype=NON)
        assert client.drain() == []
        time.sleep(0.05)
    answer(client.ask(fetch("localhost")))


def test_flood_is_held_within_a_bound_and_reaches_no_upstream(lab):
    limited, count = Limited(lab, "1/h", 1), 600
    replies = [reply for number in range(count) for reply in limited.send(f"n{number}.test")]
    limited.other.recover()
    replies += limited.wait(HOLD_S)
    while len(replies) < HOLDS_PER_DEVICE:
        replies.append(limited.client.receive())
    assert {reply.code.dotted for reply in replies} == {"4.29"}
    assert len(replies + limited.wait(HOLD_S)) < count
    counts = statistics(limited.gateway.docd)
    assert (counts["refused"]["rateLimit"], counts["cache"]["misses"]) == (count, 0)


def test_new_edhoc_session_brings_no_new_allowance(lab):
    link = lab.gateway("edhoc", lab.dns_server(ZONE), listen="RateLimit=1/h")
    lamp = keygen("edhoc", link.edhoc.gateway.parent, "lamp")
    link.docd.reload()

    def ask(key, *options):
        command = ["query", f"@{link.uri}", "--edhoc", key.device, *options]
        return rig.docctl(*command, "-t", "A", "www.good.test").returncode

    assert (ask(link.edhoc), ask(lamp)) == (0, 0)
    wait_until(
        lambda: ask(link.edhoc, "--timeout=500ms") and statistics(link.docd)["refused"]["rateLimit"]
    )
    assert statistics(link.docd)["queries"]["total"] == 2


@pytest.mark.parametrize("is_released", [False, True])
def test_stub_over_the_limit_is_slowed_and_fails_no_lookup(lab, is_released):
    zone = "\n".join(f"n{i}.test. 300 A 192.0.2.{i}" for i in range(6))
    build = release.build() if is_released else rig.BUILD
    chain = lab.chain("oscore", lab.dns_server(zone), listen="RateLimit=2/s", build=build)
    started = time.monotonic()
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(chain.stub.query, (f"n{i}.test" for i in range(6))))
    assert [addresses(reply) for reply in replies] == [[f"192.0.2.{i}"] for i in range(6)]
    assert time.monotonic() - started > 1.9


def test_plain_dns_is_limited_by_address(lab):
    clock, port = rig.Clock(lab.dir), rig.free_port()
    docd = lab.docd(f"[Listen]\nURI=dns://127.0.0.1:{port}\nRateLimit=1/h", env=clock.env)
    docd.dns_port = port
    assert addresses(docd.query("localhost"))
    with ThreadPoolExecutor() as pool:
        held = pool.submit(docd.query, "localhost", use_edns=0, tcp=True)
        wait_until(lambda: statistics(docd)["refused"]["rateLimit"] == 1)
        question = dns.message.make_query("localhost", "A")
        assert addresses(dns.query.udp(question, "127.0.0.1", PATIENCE_S, port, "127.0.0.2"))
        clock.suspend(HOLD_S)
        statistics(docd)  # wakes the daemon
        assert held.result().rcode() == dns.rcode.REFUSED
