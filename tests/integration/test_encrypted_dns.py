"""docd to docd over quic:// and dtls://, and their configuration."""

import json
import select
import shutil
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

import dns.flags
import dns.message
import dns.rcode
import pytest

from encrypted_dns import (
    address_of,
    assert_resolves,
    report,
    serve,
    upstream_counter,
    upstream_section,
    zone,
)
from peers import Peer, is_bound
from peers.doq import NAME, query, require_module
from plain_dns import Client
from rig import (
    BUILD,
    Authority,
    addresses,
    docctl,
    free_port,
    program,
    psk_file,
    require,
    require_program,
    run,
    wait_until,
)
from rig.support import PATIENCE_S

QUIC = ["quic-datagrams", "quic-streams"]
WITH_CERTIFICATES = ["quic-datagrams", "dtls-certificate"]
ONE_OF_EACH = [*QUIC, "dtls-psk"]
PATIENT = "[Resolver]\nTimeout=25s"


def stub_behind_relay(lab, transport, *lines):
    server = serve(lab, transport, PATIENT)
    relay = lab.relay(server.port)
    return server, relay, lab.docd(server.upstream(*lines, PATIENT, port=relay.port))


def ask_directly(server, *arguments, authority=None):
    flags = ["--address", "127.0.0.1", "--ca", (authority or server.authority).path]
    return docctl("query", f"@{server.scheme}://{NAME}:{server.port}", *flags, *arguments)


@pytest.mark.parametrize(
    ("transport", "protection"),
    [
        ("quic-datagrams", "QUIC datagrams"),
        ("quic-streams", "QUIC streams"),
        ("dtls-certificate", "DTLS-certificate"),
        ("dtls-psk", "DTLS-PSK"),
    ],
)
def test_lookups_are_private_and_counted(lab, transport, protection):
    server, relay, stub = stub_behind_relay(lab, transport)
    for number in range(3):
        assert_resolves(stub, number)
    assert stub.query("missing.test").rcode() == dns.rcode.NXDOMAIN
    assert not any(b"missing" in datagram.data for datagram in relay.captured)

    status = report(stub, "status", "upstreams")
    assert (status["state"], status["protection"]) == ("up", protection)
    assert status["rttMs"] > 0
    wait_until(lambda: upstream_counter(stub, "bytesSent") == sum(map(len, relay.up)))
    wait_until(lambda: upstream_counter(stub, "bytesReceived") == sum(map(len, relay.down)))
    listener = report(server.docd, "statistics", "listeners")
    assert listener["requests"] >= 4
    assert listener["traffic"]["handshakes"] == upstream_counter(stub, "handshakes") > 0


@pytest.mark.parametrize("transport", WITH_CERTIFICATES)
def test_docctl_traces_a_lookup_without_a_daemon(lab, transport):
    server = serve(lab, transport)
    result = ask_directly(server, "--trace", "--json", "-t", "A", "n1.test")
    assert result.returncode == 0 and address_of(1) in result.stdout
    trace = json.loads(result.stdout)["trace"]
    assert trace[0]["summary"] == f"{server.scheme.upper()} handshake"
    assert all(datagram["layers"][server.scheme] > 0 for datagram in trace)
    sizes = [datagram["layers"]["dns"] for datagram in trace if datagram["layers"]["dns"]]
    assert (sizes[0], sizes[-1]) == ((128, 468) if server.scheme == "quic" else (25, 41))


def test_docctl_can_do_without_datagrams_and_padding(lab):
    server = serve(lab, "quic-datagrams")
    flags = ["--datagrams", "no", "--padding", "no", "--trace", "--json", "-t", "A"]
    last = json.loads(ask_directly(server, *flags, "n1.test").stdout)["trace"][-1]
    assert (last["summary"], last["layers"]["dns"]) == ("QUIC stream", 41)


@pytest.mark.parametrize("transport", WITH_CERTIFICATES)
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"names": ["other.test"]}, f"the certificate is not for {NAME}"),
        ({"days": (-9, -2)}, "the certificate has expired"),
        ({}, "not from a trusted authority"),
    ],
    ids=["name", "date", "authority"],
)
def test_a_wrong_certificate_is_refused_with_the_cause(lab, transport, options, cause):
    server = serve(lab, transport, **options)
    authority = None if options else Authority(lab.dir / "other", "other")
    result = ask_directly(server, "n1.test", authority=authority)
    assert result.returncode == 3 and cause in result.stderr
    assert server.dns.queries == []


@pytest.mark.parametrize("transport", ONE_OF_EACH)
@pytest.mark.parametrize("how", ["stop", "kill"])
def test_a_server_restart_is_survived(lab, transport, how):
    server, _, stub = stub_behind_relay(lab, transport)
    assert_resolves(stub, 0)
    getattr(server.docd, how)()
    server.docd.start()
    assert_resolves(stub, 1)
    assert upstream_counter(stub, "handshakes") >= 2


def test_a_restarted_listener_resets_the_connections_that_it_lost(lab):
    server, relay, stub = stub_behind_relay(lab, "quic-streams")
    assert_resolves(stub, 0)
    server.docd.kill()
    server.docd.start()
    relay.captured.clear()
    assert_resolves(stub, 1)
    reset = next(d for d in relay.captured if not d.up and len(d.data) <= 43)
    old = [d for d in relay.captured if d.up and d.client == reset.client]
    # Without the reset the stub would repeat itself many times before it gave the connection up.
    assert len(reset.data) < len(old[0].data) and len([d for d in old if d.time > reset.time]) <= 2


@pytest.mark.parametrize("transport", ONE_OF_EACH)
def test_a_changed_client_port_is_survived(lab, transport):
    server, relay, stub = stub_behind_relay(lab, transport)
    for number in range(4):
        assert_resolves(stub, number)
        if number == 1:
            before = upstream_counter(stub, "handshakes")
            relay.change_source_port()
    assert upstream_counter(stub, "handshakes") - before == (server.scheme == "dtls")


@pytest.mark.parametrize("transport", ONE_OF_EACH)
def test_a_server_that_starts_late_is_found(lab, transport):
    server = serve(lab, transport, start=False)
    stub = lab.docd(server.upstream(PATIENT))
    client = Client(lab, stub)
    client.send("n1.test")
    stub.wait_for_log("Connection refused")
    server.docd.start()
    assert addresses(client.receive()) == [address_of(1)]


@pytest.mark.parametrize("transport", ONE_OF_EACH)
@pytest.mark.parametrize("loss", [0, 0.15])
def test_a_burst_larger_than_any_window_is_answered(lab, transport, loss):
    _, relay, stub = stub_behind_relay(lab, transport)
    assert_resolves(stub, 0)
    relay.loss = loss
    clients = [Client(lab, stub, tcp=True) for _ in range(5)]
    for number in range(300):
        clients[number % 5].send(f"n{number}.test")
    answers = [addresses(clients[number % 5].receive()) for number in range(300)]
    assert sorted(answers) == sorted([address_of(number)] for number in range(300))
    assert not loss or upstream_counter(stub, "retransmissions") > 0


@pytest.mark.parametrize("transport", ["quic-streams", "dtls-psk"])
def test_one_clients_queue_does_not_delay_another(lab, transport):
    server = serve(lab, transport, start=False)
    stub = lab.docd(server.upstream(PATIENT))
    busy, other = Client(lab, stub), Client(lab, stub, source="127.0.0.2")
    for number in range(200):
        busy.send(f"n{number}.test")
    other.send("n200.test")
    wait_until(lambda: report(stub, "statistics", "upstreams")["queries"] >= 201)
    server.docd.start()
    assert addresses(other.receive()) == [address_of(200)]
    assert [asked.name for asked in server.dns.queries].index("n200.test") < 128


@pytest.mark.parametrize("transport", WITH_CERTIFICATES)
def test_a_handshake_survives_loss_in_both_directions(lab, transport):
    _, relay, stub = stub_behind_relay(lab, transport)
    relay.tamper = lambda d: None if len(relay.up if d.up else relay.down) in (1, 3) else d.data
    assert_resolves(stub, 1)


@pytest.mark.parametrize("transport", ONE_OF_EACH)
def test_a_slow_name_costs_no_handshake(lab, transport):
    server, _, stub = stub_behind_relay(lab, transport)
    assert_resolves(stub, 0)
    before = upstream_counter(stub, "handshakes")
    server.dns.delay = 3.5
    assert_resolves(stub, 1)
    assert upstream_counter(stub, "handshakes") == before


def test_a_stub_that_was_held_up_keeps_its_session(lab):
    """Its retry and its check for silence then fall due together."""
    server, _, stub = stub_behind_relay(lab, "dtls-psk")
    assert_resolves(stub, 0)
    before, client = upstream_counter(stub, "handshakes"), Client(lab, stub)
    server.dns.delay = 2.5
    client.send("n1.test")
    wait_until(lambda: server.dns.asked("n1.test"))
    stub.process.send_signal(signal.SIGSTOP)
    time.sleep(1.5)
    stub.process.send_signal(signal.SIGCONT)
    assert addresses(client.receive()) == [address_of(1)]
    assert upstream_counter(stub, "handshakes") == before


@pytest.mark.parametrize("transport", QUIC)
def test_large_answers_come_whole_over_quic(lab, transport):
    _, relay, stub = stub_behind_relay(lab, transport)
    for name in ("large.test", "huge.test"):
        assert len(stub.query(name, "TXT", tcp=True).answer[0]) == 12
    assert max(len(datagram.data) for datagram in relay.captured) <= 1200


def test_dtls_answers_end_at_the_path_mtu(lab):
    _, relay, stub = stub_behind_relay(lab, "dtls-psk")
    assert len(stub.query("medium.test", "TXT", tcp=True).answer[0]) == 3
    assert stub.query("large.test", "TXT", tcp=True).rcode() == dns.rcode.SERVFAIL
    assert "too large for DNS over DTLS" in report(stub, "status", "upstreams")["lastError"]
    assert max(len(datagram.data) for datagram in relay.captured) <= 1232


def test_truncated_replies_to_two_tries_at_once_still_lead_to_edns(lab):
    server, relay, stub = stub_behind_relay(lab, "dtls-psk")
    assert_resolves(stub, 0)
    server.docd.query("medium.test", "TXT", tcp=True)
    wait_until(lambda: time.monotonic() - relay.captured[-1].time > 0.3, "a quiet link")
    held = []

    def join_two_replies(datagram):
        if datagram.up or len(held) == 2:
            return datagram.data
        held.append(datagram.data)
        return b"".join(held) if len(held) == 2 else None

    relay.tamper = join_two_replies
    assert len(stub.query("medium.test", "TXT", tcp=True).answer[0]) == 3


def test_openssl_gets_padding_and_tc_from_the_dtls_listener(lab):
    server = serve(lab, "dtls-certificate")
    command = [require_program("openssl"), "s_client", "-dtls1_2", "-quiet", "-verify_return_error"]
    command += ["-CAfile", server.authority.path, "-connect", f"127.0.0.1:{server.port}"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    client = lab.enter_context(subprocess.Popen(command, **pipes))
    lab.callback(client.kill)

    def ask(name, rdtype, **options):
        client.stdin.write(query(name, rdtype, id=7, **options))
        assert select.select([client.stdout], [], [], PATIENCE_S)[0]
        reply = dns.message.from_wire(client.stdout.read(4096))
        assert reply.id == 7
        return len(reply.answer), bool(reply.flags & dns.flags.TC), len(reply.wire) == 468

    assert ask("n1.test", "A", use_edns=0) == (1, False, False)
    assert ask("n1.test", "A", use_edns=0, pad=128) == (1, False, True)
    assert ask("medium.test", "TXT") == (0, True, False)
    assert ask("medium.test", "TXT", payload=4096) == (1, False, False)
    assert ask("large.test", "TXT", payload=4096) == (0, True, False)


def test_datagrams_take_fewer_bytes_than_streams(lab):
    def usual_lookup(transport):
        server, relay, stub = stub_behind_relay(lab, transport, "Padding=no")
        for number in range(10, 25):
            assert_resolves(server.docd, number)
            assert_resolves(stub, number)
            time.sleep(0.06)  # so that, in both modes, the answer is acknowledged on its own
        # Of the packets that hold a message; a busy machine adds probes and repeats.
        ways = (relay.up, relay.down)
        return sum(statistics.median(len(d) for d in way if len(d) > 45) for way in ways)

    assert usual_lookup("quic-datagrams") < usual_lookup("quic-streams")


@pytest.mark.parametrize("transport", ONE_OF_EACH)
def test_an_idle_session_is_silent(lab, transport):
    _, relay, stub = stub_behind_relay(lab, transport)
    assert_resolves(stub, 0)
    wait_until(lambda: time.monotonic() - relay.captured[-1].time > 2.5, "silence")


@pytest.mark.parametrize("transport", WITH_CERTIFICATES)
def test_outside_allow_only_a_certificate_helps(lab, transport):
    server = serve(lab, transport, "Allow=192.0.2.0/24")
    result = ask_directly(server, "--timeout", "2s", "n1.test")
    assert result.returncode == 3 and "refused" in (result.stdout + result.stderr).lower()
    assert report(server.docd, "statistics", "listeners")["refused"] > 0

    devices = Authority(lab.dir / "devices", "devices")
    server.docd.reload(server.config(f"Allow=192.0.2.0/24\nCA={devices.path}"))
    stranger = server.authority.issue("stranger")
    flags = ["--certificate", stranger.certificate, "--private-key", stranger.private_key]
    for shown in ([], flags):
        assert ask_directly(server, *shown, "--timeout", "500ms", "n1.test").returncode == 3
    assert server.dns.queries == []

    stub = lab.docd(server.upstream(devices.issue("sensor").settings, "[Resolver]\nTimeout=3s"))
    assert_resolves(stub, 1)
    before = upstream_counter(stub, "handshakes")
    server.docd.reload()
    assert_resolves(stub, 2)
    assert upstream_counter(stub, "handshakes") == before
    server.docd.reload(server.config(f"CA={server.authority.path}"))
    assert stub.query("n3.test").rcode() == dns.rcode.SERVFAIL
    assert server.dns.asked("n3.test") == []


def test_aiodnsprox_answers_over_dtls(lab):
    proxy = Path(sys.executable).with_name("aiodns-proxy")
    require(proxy.exists(), "aiodnsprox is not installed")
    records, psk, port = lab.dns_server(zone()), psk_file(lab.dir), free_port()
    command = [proxy, "-U", "udp", records.host, records.port, "-d", "::1", port]
    command += ["--dtls-credentials", psk.identity, psk.key.decode()]
    peer = Peer(lab, command, lambda: is_bound(port))
    stub = lab.docd(f"[Upstream]\nURI=dtls://[::1]:{port}\nPSK={psk.path}\n{PATIENT}")
    assert_resolves(stub, 1)
    peer.kill()
    peer.start()
    assert_resolves(stub, 2)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("[Upstream]\nURI=quic://127.0.0.1\nPSK={psk}", "quic:// takes certificates"),
        ("[Upstream]\nURI=dtls://127.0.0.1\nDatagrams=no", "Datagrams= does not apply"),
        ("[Upstream]\nURI=dtls://127.0.0.1:53", "port 53 is for plain DNS"),
        ("[Listen]\nURI=dtls://127.0.0.1", "needs PSK=, or Certificate="),
        ("[Upstream]\nURI=dtls://127.0.0.1\n[Upstream]\nURI=dns://127.0.0.2", "never falls back"),
    ],
)
def test_mistakes_are_named(lab, config, cause):
    result = lab.docd(config.format(psk=psk_file(lab.dir).path), start=False).check()
    assert result.returncode == 2 and cause in result.stderr


def test_only_quic_loads_its_libraries(lab):
    def loaded(docd):
        maps = Path(f"/proc/{docd.pid}/maps").read_text()
        return [name for name in ("libngtcp2", "libgnutls") if name in maps]

    require_module()
    docd = lab.docd(upstream_section("dtls", free_port()))
    assert loaded(docd) == []
    docd.reload(upstream_section("quic", free_port()))
    assert loaded(docd) == ["libngtcp2", "libgnutls"]


def test_the_module_is_found_beside_the_program_and_nowhere_else(lab):
    require_module()
    config = lab.docd(upstream_section("quic", free_port()), start=False).config_file
    (lab.dir / "bin").mkdir()
    alone = shutil.copy(program("docd"), lab.dir / "bin")
    env = {"LD_LIBRARY_PATH": f"{BUILD}/lib:{BUILD}/lib/docd"}
    result = run(alone, "-c", config, "--check", env=env)
    assert result.returncode == 2 and "docd.conf:2: quic:// needs the docd-quic" in result.stderr

    shutil.copytree(BUILD / "lib/docd", lab.dir / "lib/docd")
    run(alone, "-c", config, "--check", check=True)
