"""The daemon's hosts file and the machine's own name, and how it follows their changes."""

import re
import shutil
import sys
import time
from pathlib import Path
from socket import AF_INET6, EAI_NODATA, EAI_NONAME

import dns.rcode
import pytest

from nss_probe import stub
from rig import Clock, addresses, run, wait_until

HOSTS = """\
# Pumps
192.0.2.1\tPump.lab pump  # the first
192.0.2.2 pump.lab spare
2001:db8::1 pump.lab pump6
192.0.2.1 later.lab
192.0.2.2 SPARE pump.lab.
"""


def serve(lab, content):
    server, docd, probe = stub(lab, resolver="Search=corp.test", start=False)
    docd.hosts_file.write_bytes(content)
    return server, docd.start(), probe


@pytest.mark.parametrize(
    "content",
    [
        HOSTS.encode(),
        HOSTS.replace("\n", " \r\n ").strip().encode("utf-8-sig"),
        HOSTS.replace("\n", "\r").replace(" ", "\xa0").encode(),
        HOSTS.encode("utf-16"),
    ],
    ids=["clean", "windows", "pasted", "utf-16"],
)
def test_names_aliases_and_reverse(lab, content):
    server, docd, probe = serve(lab, content)
    assert probe.resolve("PUMP.lab.") == ["192.0.2.1", "192.0.2.2", "2001:db8::1"]
    assert probe("hostent", "pump.lab")["names"] == ["Pump.lab", "pump", "spare"]
    assert probe("hostent", "pump6", AF_INET6)["names"] == ["pump.lab", "pump6"]
    assert probe.resolve("later.lab", AF_INET6) == EAI_NODATA
    assert probe("reverse", "192.0.2.1")["names"] == ["Pump.lab", "pump"]
    assert addresses(docd.query("spare")) == ["192.0.2.2"]
    assert str(docd.query("1.2.0.192.in-addr.arpa", "PTR").answer[0][0]).lower() == "pump.lab."
    assert server.queries == []
    assert docd.query("pump", "TXT").rcode() == dns.rcode.NOERROR
    assert "hosts:" not in docd.log


def test_mistakes_are_named_and_cost_nothing_else(lab):
    content = b"192.0.2.256 a\r\n192.0.2.1\r\n\r\n192.0.2.2 b\x1b[0m good\n" + b"x\n" * 20
    _, docd, probe = serve(lab, content + b"192.0.2.3 last")
    assert probe("hostent", "good")["names"] == ["good"]
    assert probe.resolve("last") == ["192.0.2.3"]
    assert f'{docd.hosts_file}:1: "192.0.2.256" is not an IP address' in docd.log
    assert f'{docd.hosts_file}:2: "192.0.2.1" has no name' in docd.log
    assert f'{docd.hosts_file}:4: "b\\027[0m" is not a host name' in docd.log
    assert f"{docd.hosts_file}: 13 more mistakes" in docd.log


def test_block_list_and_bounds(lab):
    lines = [f"0.0.0.0 ad{i}.test" for i in range(100_000)]
    lines += [f"10.0.{i // 256}.{i % 256} many alias{i}" for i in range(300)]
    _, _, probe = serve(lab, "\n".join(lines).encode())
    assert probe.resolve("ad99999.test") == ["0.0.0.0"]
    assert probe("reverse", "0.0.0.0")["names"] == ["ad0.test"]
    many = probe("hostent", "many")
    assert (len(many["addresses"]), len(many["names"])) == (256, 64)
    assert probe.resolve("alias299") == ["10.0.1.43"]


class Follower:
    """A docd whose hosts file is etc/hosts in a folder that starts empty."""

    def __init__(self, lab, **options):
        self.root = lab.dir / "root"
        self.root.mkdir()
        self.path = self.root / "etc/hosts"
        _, self.docd, self.probe = stub(lab, resolver=f"HostsFile={self.path}", **options)
        self.number = 0

    def write(self, path):
        self.number += 1
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"192.0.2.{self.number} pump\n")
        return path

    def sees(self, expected=None):
        expected = expected or [f"192.0.2.{self.number}"]
        wait_until(lambda: self.probe.resolve("pump") == expected, expected, timeout=20)

    def link(self, path, target):
        (self.root / "new-link").symlink_to(target)
        (self.root / "new-link").replace(path)


def test_follows_every_way_of_saving(lab):
    f = Follower(lab)
    f.sees(EAI_NONAME)
    for _ in "appears, with its folder", "written in place":
        f.write(f.path)
        f.sees()
    for _ in "renamed over", "and again":
        f.write(f.root / "next").replace(f.path)
        f.sees()
    with f.path.open():  # keeps the old inode alive
        f.write(f.root / "next").replace(f.path)
        f.sees()
    f.path.rename(f.root / "backup")
    f.write(f.path)
    f.sees()
    f.path.parent.rename(f.root / "etc.old")
    f.write(f.path)
    f.sees()
    f.path.write_text("")
    f.sees(EAI_NONAME)
    f.write(f.path)
    f.sees()
    shutil.rmtree(f.path.parent)
    f.sees(EAI_NONAME)


def test_the_old_content_holds_until_the_writer_is_done(lab):
    clock = Clock(lab.dir)
    f = Follower(lab, env=clock.env)
    f.write(f.path)
    f.sees()

    def after(seconds):
        f.docd.query("pump")  # by now it has heard of the write
        clock.suspend(seconds)
        f.docd.query("pump")
        return addresses(f.docd.query("pump"))

    with f.path.open("w") as file:
        for _ in range(4):
            print("192.0.2.50 other", file=file, flush=True)
            assert after(4) == ["192.0.2.1"]
        f.docd.reload()
        assert after(1) == ["192.0.2.1"]
        print("192.0.2.98 pump", file=file)
    wait_until(lambda: after(0) == ["192.0.2.98"])
    with f.path.open("w") as never_closed:
        print("192.0.2.99 pump", file=never_closed, flush=True)
        wait_until(lambda: after(11) == ["192.0.2.99"])


def test_a_large_file_is_read_off_the_loop(lab):
    def ticks():
        """Processor time of the loop's thread, and of all threads."""
        paths = (f"/proc/{docd.pid}/task/{docd.pid}/stat", f"/proc/{docd.pid}/stat")
        return [sum(map(int, Path(path).read_text().split()[13:15])) for path in paths]

    _, docd, _ = serve(lab, b"192.0.2.1 pump\n")
    ads = "".join(f"0.0.0.0 ad{i}.test\n" for i in range(50_000))
    before = ticks()
    docd.hosts_file.write_text(f"{ads}192.0.2.2 pump\nlast mistake\n")
    docd.wait_for_log('"last" is not an IP address')
    on_loop, in_all = (now - then for now, then in zip(ticks(), before, strict=True))
    assert on_loop <= in_all / 2 + 1

    docd.hosts_file.write_text(f"first mistake\n{ads}192.0.2.3 pump\n")
    docd.reload()
    wait_until(lambda: addresses(docd.query("pump")) == ["192.0.2.3"])
    docd.hosts_file.touch()
    wait_until(lambda: docd.log.count('"first"') >= 2)
    docd.stop()  # in the middle of it


def test_follows_symbolic_links(lab):
    f = Follower(lab)
    f.path.parent.mkdir()
    f.link(f.path, "../current/hosts")
    for version in "one", "two":
        f.write(f.root / version / "hosts")
        f.link(f.root / "current", f.root / version)
        f.sees()
        f.write(f.root / "next").replace(f.root / version / "hosts")
        f.sees()
    f.link(f.path, "hosts")  # a loop
    f.docd.wait_for_log("cannot read it")
    f.sees()
    f.link(f.path, f.write(f.root / "elsewhere"))
    f.sees()


@pytest.mark.namespaces
def test_follows_bind_mounts(lab):
    f = Follower(lab)
    f.write(f.path)
    f.sees()
    outside = f.write(f.root / "outside")
    run("mount", "--bind", outside, f.path, check=True)
    f.sees()
    f.write(outside)
    f.sees()
    run("umount", f.path, check=True)
    f.sees(["192.0.2.1"])


@pytest.mark.namespaces  # no mounts of other tests reach it
def test_neighbours_of_the_file_do_not_wake_the_daemon(lab):
    _, docd, probe = serve(lab, HOSTS.encode())
    assert probe.resolve("pump") == ["192.0.2.1"]

    def wakeups():
        status = Path(f"/proc/{docd.pid}/status").read_text()
        return int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", status, re.MULTILINE)[1])

    def sleeps_through_a_neighbour():
        before = wakeups()
        (docd.dir / "neighbour").write_text("x")
        (docd.dir / "neighbour").unlink()
        time.sleep(0.5)
        return wakeups() == before

    wait_until(sleeps_through_a_neighbour)


@pytest.mark.namespaces
def test_own_name_is_followed_and_kept_from_devices(lab):
    def set_name(name):
        code = f"import socket; socket.sethostname({name!r})"
        run("nsenter", "--uts", "--target", docd.pid, sys.executable, "-c", code, check=True)

    server = lab.dns_server("gw. 60 A 192.0.2.1\ngw.lab. 60 A 192.0.2.1")
    link = lab.gateway("oscore", server, prefix=["unshare", "--uts"])
    docd, device = link.docd, lab.docd(link.upstream())
    set_name("gw")
    wait_until(lambda: docd.getent("ahosts", "gw").addresses == ["127.0.0.2", "::1"])
    assert docd.getent("hosts", "127.0.0.2").stdout.split() == ["127.0.0.2", "gw"]
    assert addresses(device.query("gw")) == ["192.0.2.1"]

    docd.hosts_file.write_text("127.0.1.1 gw.lab gw\n127.0.0.1 blocked.test\n")
    wait_until(lambda: docd.getent("ahosts", "gw").addresses == ["127.0.1.1"])
    assert addresses(device.query("gw.lab")) == ["192.0.2.1"]
    assert addresses(device.query("blocked.test")) == ["127.0.0.1"]
