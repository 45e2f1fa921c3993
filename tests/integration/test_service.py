"""The life of the daemon: starting, sockets, reloads, privileges, and what it writes."""

import fcntl
import os
import pwd
import re
import resource
import select
import signal
import socket
import time
from pathlib import Path

import dns.message
import dns.query
import dns.rcode
import pytest

from rig import (
    addresses,
    free_port,
    namespaces,
    oscore_pair,
    program,
    psk_file,
    require,
    run,
    wait_until,
)
from rig.support import PATIENCE_S

RECORD = "a.test. 600 A 192.0.2.1"
ANSWER = ["192.0.2.1"]


def listen(port, host="127.0.0.1"):
    return f"[Listen]\nURI=dns://{host}:{port}\n"


def answers(port, host="127.0.0.1", send=dns.query.udp):
    question = dns.message.make_query("localhost", "A")
    return addresses(send(question, host, port=port, timeout=PATIENCE_S)) == ["127.0.0.1"]


def is_closed(port):
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(PATIENCE_S)
        client.connect(("127.0.0.1", port))
        client.send(dns.message.make_query("localhost", "A").to_wire())
        try:
            client.recv(512)
        except ConnectionRefusedError:
            return True
        return False


def bound(lab, address, kind=socket.SOCK_DGRAM):
    family = socket.AF_UNIX if isinstance(address, Path) else socket.AF_INET
    server = lab.enter_context(socket.socket(family, kind))
    server.bind(str(address) if family == socket.AF_UNIX else ("127.0.0.1", address))
    if kind == socket.SOCK_STREAM:
        server.listen()
    return server


def udp_inode(port):
    rows = [line.split() for line in Path("/proc/net/udp").read_text().splitlines()]
    return next(row[9] for row in rows if row[1] == f"0100007F:{port:04X}")


def activate(lab, docd, sockets):
    """Starts docd with these sockets, as systemd would."""
    docd.pass_fds = [fcntl.fcntl(s, fcntl.F_DUPFD_CLOEXEC, 100) for s in sockets]
    for fd in docd.pass_fds:
        lab.callback(os.close, fd)
    moves = " ".join(f"{3 + i}<&{fd}-" for i, fd in enumerate(docd.pass_fds))
    docd.prefix = ["bash", "-c", f'LISTEN_PID=$$ LISTEN_FDS={len(sockets)} exec "$@" {moves}', "-"]
    return docd.start()


def test_it_tells_systemd_what_it_does(lab):
    docd = lab.docd(env={"WATCHDOG_USEC": 400_000})
    wait_until(lambda: docd.notifications.count("WATCHDOG=1") >= 2, "the watchdog")
    before = time.monotonic_ns() // 1000
    docd.reload()
    docd.stop()
    events = [line for line in docd.notifications if re.match("READY|RELOADING|STOPPING", line)]
    assert events == ["READY=1", "RELOADING=1", "READY=1", "STOPPING=1"]
    text = "\n".join(docd.notifications)
    assert before <= int(re.search(r"MONOTONIC_USEC=(\d+)", text)[1]) <= time.monotonic() * 1e6
    assert "STATUS=ready: 1 of 1 listeners open, 0 upstreams" in text


def test_it_raises_its_descriptor_limit(lab):
    docd = lab.docd(prefix=["prlimit", "--nofile=64:1000"])
    assert resource.prlimit(docd.pid, resource.RLIMIT_NOFILE) == (1000, 1000)


@pytest.mark.namespaces
def test_the_default_listener_and_late_addresses(lab):
    lab.docd(dns_listener=False)
    assert answers(53, "127.0.0.55")

    Path("/proc/sys/net/ipv6/bindv6only").write_text("1")
    lab.docd(listen(54, "[::]") + listen(55, "10.0.0.7") + listen(55, "[fd00::7]"))
    assert answers(54, "::1")
    assert answers(54, send=dns.query.tcp)
    namespaces.ip("address add 10.0.0.7/32 dev lo")
    namespaces.ip("address add fd00::7/128 dev lo nodad")
    assert answers(55, "10.0.0.7")
    assert answers(55, "fd00::7", dns.query.tcp)


def test_a_taken_dns_port_is_logged_and_tried_again(lab):
    docd = lab.docd(f"[Upstream]\nURI={lab.dns_server(RECORD).uri}\n", start=False)
    other = bound(lab, docd.dns_port)
    docd.start()
    assert re.search(rf"127\.0\.0\.1:{docd.dns_port}.*in use", docd.log)
    assert docd.getent("ahostsv4", "a.test").addresses == ANSWER
    docd.reload()
    assert "reloaded: 0 of 1" in docd.log
    other.close()
    docd.reload()
    assert addresses(docd.query("a.test")) == ANSWER


def test_a_gateway_without_its_port_does_not_start(lab):
    port = free_port()
    bound(lab, port)
    docd = lab.docd(f"[Listen]\nURI=coap://127.0.0.1:{port}\nUnprotected=yes", start=False)
    result = run(program("docd"), "-c", docd.config_file)
    assert result.returncode == 1
    assert f"127.0.0.1:{port}" in result.stderr


def test_local_sockets_are_taken_from_the_dead_only(lab):
    docd = lab.docd(f"[Upstream]\nURI={lab.dns_server(RECORD).uri}\n")
    second = run(program("docd"), "-c", docd.config_file)
    assert second.returncode == 1
    assert "io.docd: another server" in second.stderr
    assert docd.getent("ahostsv4", "a.test").addresses == ANSWER
    docd.kill()
    docd.start()
    assert docd.getent("ahostsv4", "a.test").addresses == ANSWER


def test_a_strict_umask_does_not_lock_clients_out(lab):
    docd = lab.docd(start=False, prefix=["sh", "-c", 'umask 077 && exec "$@"', "-"])
    docd.runtime_dir.rmdir()
    docd.start()
    assert docd.runtime_dir.stat().st_mode & 0o777 == 0o755
    assert docd.varlink_path.stat().st_mode & 0o777 == 0o666


def test_a_reload_keeps_sockets_and_the_cache(lab):
    server, old, new = lab.dns_server(RECORD), free_port(), free_port()
    upstream = f"[Upstream]\nURI={server.uri}\n"
    docd = lab.docd(upstream + listen(old))
    assert addresses(docd.query("a.test")) == ANSWER
    inode = udp_inode(docd.dns_port)
    server.add("a.test. 600 A 192.0.2.99")

    docd.reload(upstream + listen(new))
    assert udp_inode(docd.dns_port) == inode
    assert addresses(docd.query("a.test")) == ANSWER
    assert answers(new)
    assert is_closed(old)


def test_lookups_go_on_while_a_reload_reads_keys(lab):
    docd, port, pipe = lab.docd(), free_port(), lab.dir / "slow.psk"
    os.mkfifo(pipe)
    docd.configure(f"[Listen]\nURI=dtls://127.0.0.1:{free_port()}\nPSK={pipe}")
    # The reading lasts for as long as the pipe has a writer.
    with pipe.open("r+b", buffering=0) as slow_disk:
        slow_disk.write(b"sensor:00112233445566778899aabbccddeeff\n")
        docd.process.send_signal(signal.SIGHUP)
        wait_until(lambda: not select.select([slow_disk], [], [], 0)[0], "the reading")
        assert answers(docd.dns_port)

        docd.configure(listen(port))
        docd.process.send_signal(signal.SIGHUP)
        assert answers(docd.dns_port)
        assert "reloaded" not in docd.log
    wait_until(lambda: docd.log.count("reloaded") == 2, "both reloads")
    assert answers(port)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("Sever=x", "docd.conf:5: unknown setting"),
        ("[Listen]\nURI=dns://127.0.0.1:{taken}", "in use"),
        ("[Listen]\nURI=coap://127.0.0.1:{taken}\nUnprotected=yes", "in use"),
        ("[Resolver]\nStateDirectory=elsewhere", "StateDirectory= needs a restart"),
        ("[Resolver]\nInstance=1/2", "Instance= needs a restart"),
    ],
)
def test_a_bad_reload_changes_nothing(lab, change, cause):
    old, new, taken = free_port(), free_port(), free_port()
    bound(lab, taken)
    docd = lab.docd(f"[Upstream]\nURI={lab.dns_server(RECORD).uri}\n" + listen(old))
    other = f"[Upstream]\nURI={lab.dns_server().uri}\n"

    docd.reload(other + listen(new) + change.format(taken=taken))
    assert cause in docd.log
    assert "keeping the old configuration" in docd.log
    assert addresses(docd.query("a.test")) == ANSWER
    assert answers(old)
    assert is_closed(new)


def test_passed_sockets_are_used_and_outlast_reloads(lab):
    port = free_port()
    upstream = f"[Upstream]\nURI={lab.dns_server(RECORD).uri}\n"
    docd = lab.docd(upstream + listen(port), start=False)
    sockets = [bound(lab, port), bound(lab, port, socket.SOCK_STREAM)]
    sockets += [bound(lab, docd.runtime_dir / n, socket.SOCK_STREAM) for n in ("nss", "io.docd")]
    early = lab.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    early.settimeout(PATIENCE_S)
    early.connect(("127.0.0.1", port))
    early.send(dns.message.make_query("a.test", "A").to_wire())

    activate(lab, docd, sockets)
    assert addresses(dns.message.from_wire(early.recv(512))) == ANSWER
    assert docd.getent("ahostsv4", "a.test").addresses == ANSWER
    assert "refusing" not in docd.log

    docd.reload(upstream)
    assert is_closed(port)
    with socket.create_connection(("127.0.0.1", port), PATIENCE_S) as client:
        assert client.recv(1) == b""

    docd.reload(upstream + listen(port))
    assert answers(port)
    assert answers(port, send=dns.query.tcp)
    docd.stop()
    assert docd.varlink_path.is_socket()


def test_a_socket_that_a_killed_docd_refused_serves_the_next(lab):
    port = free_port()
    sockets = [bound(lab, port), bound(lab, port, socket.SOCK_STREAM)]
    docd = activate(lab, lab.docd(start=False), sockets)
    assert f"socket 127.0.0.1:{port}; refusing" in docd.log
    docd.kill()
    docd.configure(listen(port))
    docd.start()
    assert answers(port)


def test_user_gives_up_root_and_keeps_working(lab):
    is_real_root = os.geteuid() == 0 and "4294967295" in Path("/proc/self/uid_map").read_text()
    require(is_real_root, "only root can change its user")
    nobody = pwd.getpwnam("nobody")
    link = lab.gateway("oscore", lab.dns_server(RECORD + "\nb.test. 600 A 192.0.2.1"))
    link.oscore.device.chmod(0o644)
    docd = lab.docd(link.upstream(), env={"ASAN_OPTIONS": "detect_leaks=0"})  # it needs ptrace
    assert addresses(docd.query("a.test")) == ANSWER  # leaves root's files behind

    docd.configure(link.upstream() + "[Resolver]\nUser=nobody")
    docd.restart()
    status = Path(f"/proc/{docd.pid}/status").read_text()
    assert re.search(rf"^Uid:(\s+{nobody.pw_uid}){{4}}$", status, re.MULTILINE)
    assert re.search(rf"^Groups:\s+{nobody.pw_gid}\s*$", status, re.MULTILINE)
    assert re.search(r"^CapPrm:\s+0+$", status, re.MULTILINE)
    assert docd.getent("ahostsv4", "b.test").addresses == ANSWER
    docd.reload()
    assert "reloaded" in docd.log

    docd.stop()
    docd.configure(f"[Resolver]\nUser=nobody\nRuntimeDirectory={docd.dir}")
    assert run(program("docd"), "-c", docd.config_file, env=docd.env).returncode == 1
    assert docd.dir.stat().st_uid == docd.config_file.stat().st_uid == 0


@pytest.mark.namespaces
def test_a_read_only_machine_resolves_with_a_psk_and_refuses_oscore(lab):
    server = lab.dns_server(RECORD)
    psk, oscore = lab.gateway("psk", server), lab.gateway("oscore", server)

    def start_frozen(config):
        docd = lab.docd(config, start=False)
        script = """
            mount --bind "$1" "$1" && mount --bind "$1/run" "$1/run" &&
            mount -o remount,bind,ro "$1" && mount -o remount,bind,ro / && shift && exec "$@"
        """
        docd.prefix = ["unshare", "--mount", "sh", "-c", script, "-", docd.dir]
        return docd.start()

    docd = start_frozen(psk.upstream())
    assert addresses(docd.query("a.test")) == ANSWER
    assert "Read-only" not in docd.log

    docd = start_frozen(oscore.upstream())
    assert docd.query("a.test").rcode() == dns.rcode.SERVFAIL
    assert "Read-only file system" in docd.log


def test_a_psk_stub_leaves_the_state_directory_alone(lab):
    docd = lab.docd(lab.gateway("psk", lab.dns_server(RECORD)).upstream(), start=False)
    docd.state_dir.rmdir()
    assert addresses(docd.start().query("a.test")) == ANSWER
    assert not docd.state_dir.exists()


def test_state_follows_the_key_and_its_damage_is_refused(lab):
    chain = lab.chain("oscore", lab.dns_server(RECORD))
    stub, key = chain.stub, chain.link.oscore
    assert addresses(stub.query("a.test")) == ANSWER

    key.device = key.device.rename(key.device.with_name("renamed"))
    stub.configure(chain.link.upstream(chain.relay.port))
    stub.restart()
    assert addresses(stub.query("a.test")) == ANSWER
    assert stub.log.count("first use") == 1

    stub.stop()
    (state,) = (stub.state_dir / "oscore").iterdir()
    state.write_text("")
    sent = len(chain.relay.captured)
    assert stub.start().query("a.test").rcode() == dns.rcode.SERVFAIL
    assert f"{state}: it is damaged" in stub.log
    assert len(chain.relay.captured) == sent


def test_listeners_share_a_key_folder_that_a_reload_fills(lab):
    folder, port, secure_port = lab.dir / "devices", free_port(), free_port()
    psk = psk_file(folder)
    uris = [f"coap://127.0.0.1:{port}", f"coap://[::1]:{port}", f"coaps://[::1]:{secure_port}"]
    sections = "".join(f"[Listen]\nURI={uri}\nOSCORE={folder}\n" for uri in uris)
    gateway = lab.docd(f"{sections}PSK={folder}\n[Upstream]\nURI={lab.dns_server(RECORD).uri}")
    assert "holds no keys yet" in gateway.log

    pair = oscore_pair(folder)
    gateway.reload()
    stub = lab.docd(start=False)
    for uri in uris:
        more = f"PSK={psk.path}" if "coaps" in uri else ""
        stub.configure(f"[Upstream]\nURI={uri}\nOSCORE={pair.device}\n{more}")
        stub.restart()
        assert addresses(stub.query("a.test")) == ANSWER
