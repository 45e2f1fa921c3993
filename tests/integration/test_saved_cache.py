"""SaveCache=, MaxNegativeTTL=, and what a flush leaves behind."""

import shutil
import stat
import threading
from pathlib import Path

import dns.rcode
import pytest

from control_support import ZONE, objects, plain_docd
from plain_dns import Client, statistics
from rig import Clock, addresses, oscore_pair, wait_until

FIXTURES = Path(__file__).with_name("fixtures")
SAVING = "[Resolver]\nSaveCache=yes\n"


def cached(docd):
    entries = objects(docd.docctl("show-cache", "--json", check=True))
    return {(entry["name"], entry["type"]): entry for entry in entries}


def writes(docd):
    return statistics(docd)["events"]["cacheWrites"]


def test_a_restart_keeps_answers_and_their_ages(lab):
    clock = Clock(lab.dir)
    docd = plain_docd(lab, SAVING, env=clock.env)
    docd.query("a.test")
    docd.stop()
    assert stat.S_IMODE((docd.state_dir / "saved-cache").stat().st_mode) == 0o600
    clock.advance(100)
    docd.start()
    assert 150 < docd.query("a.test").answer[0].ttl <= 200
    assert len(docd.dns.asked("a.test")) == 1


def test_after_a_power_cut_answers_are_revalidated_or_stand_in(lab):
    clock = Clock(lab.dir)
    clock.advance(86400)
    chain = lab.chain(
        "oscore", lab.dns_server(ZONE), resolver="SaveCache=yes\nMinTTL=7d", env=clock.env
    )
    stub = chain.stub
    stub.query("a.test", "MX")
    stub.query("text.test", "TXT")
    clock.advance(15)
    wait_until(lambda: writes(stub) == 1)
    stub.kill()
    stub.env = {}  # the uptime begins anew
    stub.start()
    assert [entry["stale"] for entry in cached(stub).values()] == [True, True]

    [answer] = objects(stub.docctl("query", "--json", "-t", "MX", "a.test"))
    assert (answer["source"], answer["revalidated"]) == ("upstream", True)
    chain.relay.loss = 1
    [answer] = objects(stub.docctl("query", "--json", "-t", "TXT", "text.test"))
    assert (answer["source"], answer["outcome"]) == ("stale", "found")
    stub.reload(stub.config + "\nServeStale=0\nTimeout=200ms")
    assert stub.query("text.test", "TXT").rcode() == dns.rcode.SERVFAIL


def test_a_busy_day_takes_few_writes(lab):
    clock = Clock(lab.dir)
    docd = plain_docd(lab, SAVING, env=clock.env)
    threads = Path(f"/proc/{docd.pid}/task")
    for half_hour in range(48):
        docd.query(f"n{half_hour}.test")
        clock.advance(1800)
        for _ in range(2):  # timers fire after a reply, so the second shows that they have
            docd.query("localhost")
        wait_until(lambda: len(list(threads.iterdir())) == 1, "the disk")
    assert writes(docd) == 4 + 22  # four short gaps in the first two hours, then one an hour


def test_revalidations_take_no_write(lab):
    clock = Clock(lab.dir)
    stub = lab.chain("oscore", lab.dns_server(ZONE), resolver="SaveCache=yes", env=clock.env).stub
    for _ in range(4):
        stub.query("a.test", "MX")
        clock.advance(3600)
        wait_until(lambda: writes(stub) > 0)
    assert (statistics(stub)["cache"]["revalidations"], writes(stub)) == (3, 1)


def test_answers_go_with_their_key(lab):
    chain = lab.chain("oscore", lab.dns_server(ZONE), resolver="SaveCache=yes")
    chain.stub.query("a.test", "MX")
    chain.stub.restart()
    assert len(cached(chain.stub)) == 1
    oscore_pair(chain.link.oscore.device.parent)
    chain.stub.restart()
    assert cached(chain.stub) == {}


def test_answers_go_with_their_interface(lab):
    config = f"{SAVING}[Upstream]\nURI={lab.dns_server(ZONE).uri}\nInterface="
    docd = lab.docd(config + "lo")
    docd.query("a.test")
    docd.restart()
    assert len(cached(docd)) == 1
    docd.stop()
    docd.configure(config + "wwan0")
    docd.start()
    assert cached(docd) == {}


def test_a_flush_or_the_setting_empties_the_file(lab):
    docd = plain_docd(lab, SAVING)
    file = docd.state_dir / "saved-cache"
    docd.query("a.test")
    docd.restart()
    assert b"\x01a\x04test" in file.read_bytes()
    docd.docctl("flush-caches", check=True)
    docd.kill()
    docd.start()
    assert cached(docd) == {}

    docd.query("a.test")
    docd.restart()
    docd.reload(docd.config + "SaveCache=no")
    docd.stop()
    assert not file.exists()


def test_a_bad_file_costs_only_the_cache(lab):
    docd = plain_docd(lab, SAVING)
    file = docd.state_dir / "saved-cache"
    for spoil, words in (
        (lambda: file.write_bytes(file.read_bytes()[:-9]), "it is damaged"),
        (lambda: file.chmod(0o666), "another user could have written it"),
        (lambda: (file.unlink(), file.mkdir()), "it is not a saved cache"),
    ):
        assert addresses(docd.query("a.test")) == ["192.0.2.1"]
        docd.stop()
        spoil()
        docd.start()
        assert f"going on without {file}: {words}" in docd.log
        assert cached(docd) == {}
    assert addresses(docd.query("a.test")) == ["192.0.2.1"]
    docd.stop()
    assert f"cannot write {file}: Is a directory" in docd.log


@pytest.mark.namespaces
def test_a_file_of_version_1_opens_whole(lab):
    key = shutil.copy(FIXTURES / "keys-v1/kept.device.oscore", lab.dir)
    docd = lab.docd(f"{SAVING}[Upstream]\nURI=coap://127.0.0.1/\nOSCORE={key}", start=False)
    shutil.copyfile(FIXTURES / "saved-cache-v1", docd.state_dir / "saved-cache")
    (docd.state_dir / "saved-cache").chmod(0o600)
    entries = cached(docd.start())
    assert {key: [r["data"] for r in entry["records"]] for key, entry in entries.items()} == {
        ("a.test", "MX"): ["10 mail.test."],
        ("none.test", "TXT"): [],
        ("www.test", "A"): ["a.test.", "192.0.2.1"],
        ("www.test", "AAAA"): ["a.test.", "2001:db8::1"],
    }
    assert all(entry["stale"] for entry in entries.values())


def test_max_negative_ttl_binds_min_ttl(lab):
    clock = Clock(lab.dir)
    docd = plain_docd(lab, "[Resolver]\nMinTTL=1h\nMaxNegativeTTL=20s", env=clock.env)
    questions = [("none.test", "A"), ("a.test", "TXT"), ("www.test", "TXT")]
    for question in questions:
        assert docd.query(*question).authority[0].ttl == 20
    assert docd.query("a.test").answer[0].ttl == 3600
    clock.advance(20)
    for question in (*questions, ("a.test", "A")):
        docd.query(*question)
    assert [len(docd.dns.asked(*question)) for question in questions] == [2, 2, 2]
    assert len(docd.dns.asked("a.test", "A")) == 1

    docd.reload(docd.config + "\nMinTTL=1d\nMaxNegativeTTL=")
    assert docd.query("other.test").authority[0].ttl == 3 * 3600


def test_a_lookup_in_flight_across_a_flush_is_not_cached(lab):
    docd, flushed = plain_docd(lab), threading.Event()
    docd.dns.handler = lambda query: docd.dns.answer(query) if flushed.is_set() else None
    client = Client(lab, docd)
    client.send("a.test")
    wait_until(lambda: docd.dns.asked("a.test"))
    docd.docctl("flush-caches", check=True)
    flushed.set()
    assert addresses(client.receive()) == ["192.0.2.1"]
    assert cached(docd) == {}

    flushed.clear()
    client.send("www.test")
    wait_until(lambda: docd.dns.asked("www.test"))
    docd.docctl("flush-caches", check=True)
    Client(lab, docd).send("www.test")
    wait_until(lambda: statistics(docd)["queries"]["inFlight"] == 2)
