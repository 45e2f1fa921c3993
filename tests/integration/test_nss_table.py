"""The shared table between a real daemon and a program that keeps running."""

import shutil
from socket import AF_INET, EAI_AGAIN, EAI_NONAME

import pytest

from nss_probe import UNAVAILABLE, Probe, command_for_arm, frozen, stub
from rig import Clock, namespaces, run, wait_until

OLD, NEW = "secret.test. 60 A 192.0.2.1", "secret.test. 60 A 192.0.2.2"


@pytest.fixture
def warm(lab):
    """The old address is in the table, and the server has the new one."""
    server, docd, probe = stub(lab, OLD)
    assert probe.resolve("secret.test") == ["192.0.2.1"]
    assert probe.is_shared("secret.test")
    server.add(NEW)
    return server, docd, probe


def test_a_hit_needs_no_daemon_and_shows_no_name(lab, warm):
    _, docd, probe = warm
    assert probe.resolve("missing.test") == EAI_NONAME
    with frozen(docd):
        newcomer = Probe(lab, docd.runtime_dir)
        assert newcomer.resolve("SECRET.test") == ["192.0.2.1"]
        assert newcomer.resolve("missing.test") == EAI_NONAME
    table = docd.runtime_dir / "nss-cache"
    assert b"secret" not in table.read_bytes()
    assert bytes([192, 0, 2, 1]) not in table.read_bytes()
    assert table.stat().st_mode & 0o777 == 0o644
    assert table.stat().st_blocks * 512 < table.stat().st_size / 4


@pytest.mark.parametrize("end", ["stop", "kill"])
@pytest.mark.parametrize("new_folder", [False, True])
def test_void_once_the_daemon_ends_and_used_again_after_a_start(warm, end, new_folder):
    _, docd, probe = warm
    getattr(docd, end)()
    assert probe.status("secret.test") == UNAVAILABLE
    if new_folder:
        shutil.rmtree(docd.runtime_dir)
        docd.runtime_dir.mkdir()
    docd.start()
    assert probe.resolve("secret.test") == ["192.0.2.2"]
    assert probe.is_shared("secret.test")


def test_a_32_bit_program_reads_the_table(lab, warm):
    _, docd, probe = warm
    arm = Probe(lab, docd.runtime_dir, command=command_for_arm(lab.dir))
    with frozen(docd):
        assert arm.resolve("secret.test") == ["192.0.2.1"]
        assert 0 < arm("tuples", "secret.test", 1024)["ttl"] <= 60
    assert docd.docctl("flush-caches").returncode == 0
    assert arm.resolve("secret.test") == ["192.0.2.2"]
    with frozen(docd):
        assert probe.resolve("secret.test") == ["192.0.2.2"]
    docd.kill()
    assert arm.status("secret.test") == UNAVAILABLE


def test_flush(warm):
    _, docd, probe = warm
    assert docd.docctl("flush-caches").returncode == 0
    assert probe.resolve("secret.test") == ["192.0.2.2"]


def test_hosts_edit(warm):
    _, docd, probe = warm
    docd.hosts_file.write_text("192.0.2.3 secret.test\n")
    wait_until(lambda: not probe.is_shared("secret.test"), timeout=20)
    assert probe.resolve("secret.test") == ["192.0.2.3"]
    assert probe.is_shared("secret.test")


def test_reload_turns_sharing_off_and_on(warm):
    _, docd, probe = warm
    config = docd.config
    for setting, shared in ("no", False), ("yes", True):
        docd.reload(f"{config}\nSharedCache={setting}")
        assert not probe.is_shared("secret.test")
        assert probe.status("secret.test")[0] == 1
        assert probe.is_shared("secret.test") == shared


def test_time_asleep_counts(lab):
    clock = Clock(lab.dir)
    server, docd, _ = stub(lab, OLD, env=clock.env)
    probe = Probe(lab, docd.runtime_dir, env=clock.env)
    assert probe.resolve("secret.test") == ["192.0.2.1"]
    server.add(NEW)
    clock.suspend(10)
    with frozen(docd):
        assert 0 < probe("tuples", "secret.test", 1024)["ttl"] <= 50
    clock.suspend(50)
    assert probe.resolve("secret.test") == ["192.0.2.2"]


def test_an_answer_from_before_a_flush_is_not_published(lab):
    server, docd, probe = stub(lab, OLD)
    server.silent = True
    probe.send("tuples", "secret.test", 1024)
    wait_until(server.asked)
    assert docd.docctl("flush-caches").returncode == 0
    server.silent = False
    assert probe.receive()["addresses"] == ["192.0.2.1"]
    assert not probe.is_shared("secret.test")


def test_addresses_take_turns_except_those_of_the_hosts_file(lab):
    _, docd, probe = stub(lab, "\n".join(f"many.test. 60 A 192.0.2.{i}" for i in range(1, 4)))
    docd.hosts_file.write_text("192.0.2.9 fixed\n192.0.2.8 fixed\n")
    wait_until(lambda: probe.resolve("fixed") != EAI_NONAME)

    def firsts(name):
        return {probe("hostent", name, AF_INET)["addresses"][0] for _ in range(50)}

    assert len(firsts("many.test")) == 3
    assert firsts("fixed") == {"192.0.2.9"}


@pytest.mark.parametrize("content", [b"", b"doc", b"\xff" * 2**20], ids=["empty", "short", "noise"])
def test_a_damaged_file_is_ignored_and_then_replaced(lab, content):
    _, docd, probe = stub(lab, OLD, start=False)
    (docd.runtime_dir / "nss-cache").write_bytes(content)
    assert probe.resolve("secret.test") == EAI_AGAIN
    docd.start()
    assert probe.resolve("secret.test") == ["192.0.2.1"]
    assert probe.is_shared("secret.test")


def test_a_table_that_others_can_write_is_not_mapped(lab):
    _, docd, probe = stub(lab, OLD)
    (docd.runtime_dir / "nss-cache").chmod(0o666)
    assert probe.resolve("secret.test") == ["192.0.2.1"]
    assert not probe.is_shared("secret.test")


@pytest.mark.namespaces
def test_a_full_runtime_directory_costs_only_speed(lab):
    _, docd, probe = stub(lab, OLD, start=False)
    namespaces.empty_folder(docd.runtime_dir)
    lab.callback(run, "umount", "--lazy", docd.runtime_dir)
    namespaces.remount(docd.runtime_dir, "size=16k")
    docd.start()
    for _ in range(2):
        assert probe.resolve("secret.test") == ["192.0.2.1"]
    assert "cannot grow the shared cache" in docd.log
