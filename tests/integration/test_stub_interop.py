"""The stub against DoC servers and a proxy that we did not write."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import dns.rcode
import pytest

from peers import AiocoapServer, Aiodnsprox, Peer, is_bound
from rig import (
    Authority,
    addresses,
    free_port,
    oscore_pair,
    psk_file,
    require_program,
    wait_until,
)

ZONE = "a.test. 300 A 192.0.2.1\nb.test. 300 A 192.0.2.2"


def many_addresses(name, network, count):
    return "\n".join(f"{name}. 300 AAAA 2001:db8:{network}::{i + 1:x}" for i in range(count))


def with_aiocoap(lab, *options, oscore=True, settings="", scheme="coap", path="/dns"):
    dns_server = lab.dns_server(ZONE)
    keys = oscore_pair(lab.dir / "keys") if oscore else None
    server = AiocoapServer(lab, dns_server, *options, oscore=keys)
    protection = f"OSCORE={keys.device}" if keys else "Unprotected=yes"
    uri = f"{scheme}://127.0.0.1:{server.port}{path}"
    return dns_server, server, lab.docd(f"[Upstream]\nURI={uri}\n{protection}\n{settings}")


@pytest.mark.parametrize(
    ("oscore", "settings", "path", "method"),
    [
        (True, "", "/dns", "FETCH"),
        (False, "", "/dns", "FETCH"),
        (True, "Confirmable=yes", "/dns", "FETCH"),
        (True, "Method=post", "/dns", "POST"),
        (True, "Method=get", "/dns{?dns}", "GET"),
        (True, "BlockSize=16", "/dns", "FETCH"),
        (False, "BlockSize=32\nMethod=post", "/dns", "POST"),
    ],
)
def test_aiocoap_answers(lab, oscore, settings, path, method):
    _, server, stub = with_aiocoap(lab, oscore=oscore, settings=settings, path=path)
    reply = stub.query("A.test")
    assert addresses(reply) == ["192.0.2.1"]
    assert 270 <= reply.answer[0].ttl <= 300  # it came as TTL 0 and Max-Age 300
    assert stub.query("nowhere.test").rcode() == dns.rcode.NXDOMAIN
    assert server.requests[0]["method"] == method
    # ID 0, RD and AD, lower case, and no OPT record.
    assert server.requests[0]["query"] == "000001200001000000000000016104746573740000010001"


@pytest.mark.parametrize("options", [(), ("--etag",)])
def test_concurrent_block_transfers_are_not_spliced(lab, options):
    """aiocoap keeps a transfer by its options alone, which are the same for every FETCH."""
    dns_server, _, stub = with_aiocoap(lab, *options, settings="[Resolver]\nTimeout=25s")
    for i in range(1, 7):
        dns_server.add(many_addresses(f"n{i}.test", i, 90))
    dns_server.delay = 0.3  # so that all six are under way together
    with ThreadPoolExecutor(6) as pool:
        replies = pool.map(lambda i: stub.query(f"n{i}.test", "AAAA", tcp=True), range(1, 7))
    for i, reply in enumerate(replies, 1):
        assert set(addresses(reply)) == {f"2001:db8:{i}::{n + 1:x}" for n in range(90)}


def test_echo_after_aiocoap_lost_its_replay_window(lab):
    _, server, stub = with_aiocoap(lab)
    assert addresses(stub.query("a.test")) == ["192.0.2.1"]
    server.kill()
    server.start()
    assert addresses(stub.query("b.test")) == ["192.0.2.2"]


@pytest.mark.parametrize(("settings", "path"), [("", "/dns"), ("Method=get", "/dns{?dns}")])
def test_cbor_falls_back_and_remembers(lab, settings, path):
    _, server, stub = with_aiocoap(lab, settings=f"Format=cbor\n{settings}", path=path)
    assert addresses(stub.query("a.test")) == ["192.0.2.1"]
    assert server.requests[0]["format"] == 53
    refused = sum(request["format"] == 53 for request in server.requests)
    assert addresses(stub.query("b.test")) == ["192.0.2.2"]
    assert sum(request["format"] == 53 for request in server.requests) == refused


def test_revalidation_takes_the_new_max_age(lab):
    dns_server, server, stub = with_aiocoap(lab, "--etag", settings="[Resolver]\nServeStale=0")
    dns_server.add("a.test. 1 A 192.0.2.1")
    stub.query("a.test")
    dns_server.add("a.test. 500 A 192.0.2.1")
    wait_until(lambda: 470 <= stub.query("a.test").answer[0].ttl <= 500, "the new TTL")
    assert server.requests[-1]["etags"] == 1


@pytest.mark.parametrize("oscore", [True, False])
def test_observed_name_follows_aiocoaps_notifications(lab, oscore):
    dns_server, _, stub = with_aiocoap(lab, oscore=oscore, settings="Observe=a.test")
    assert addresses(stub.query("a.test")) == ["192.0.2.1"]
    dns_server.add("a.test. 300 A 192.0.2.99")
    wait_until(lambda: addresses(stub.query("a.test")) == ["192.0.2.99"], "the notification")


def test_tcp_carries_a_large_answer_and_reconnects(lab):
    dns_server, server, stub = with_aiocoap(lab, "--tcp", scheme="coap+tcp")
    dns_server.add(many_addresses("big.test", 1, 400))
    assert len(addresses(stub.query("big.test", "AAAA", tcp=True))) == 400
    server.kill()
    server.start()
    assert addresses(stub.query("a.test")) == ["192.0.2.1"]


@pytest.mark.parametrize(("name", "works"), [("doc.test", True), ("other.test", False)])
def test_tls_checks_the_host_name(lab, name, works):
    authority = Authority(lab.dir / "keys")
    issued = authority.issue(name)
    server = AiocoapServer(
        lab, lab.dns_server(ZONE), "--tls", issued.certificate, issued.private_key
    )
    stub = lab.docd(
        f"[Upstream]\nURI=coaps+tcp://doc.test:{server.port}/dns\n"
        f"Address=127.0.0.1\nCA={authority.path}"
    )
    assert addresses(stub.query("a.test")) == (["192.0.2.1"] if works else [])
    assert bool(server.requests) == works


@pytest.mark.parametrize("secure", [False, True])
def test_aiodnsprox_answers(lab, secure):
    """Its DTLS has AES-128-CCM-8 alone, and its answers have a random ID and no Max-Age."""
    psk = psk_file(lab.dir / "keys")
    server = Aiodnsprox(lab, lab.dns_server(ZONE), psk)
    upstream = f"URI=coap://127.0.0.1:{server.port}/dns\nUnprotected=yes"
    if secure:
        upstream = f"URI=coaps://127.0.0.1:{server.port + 1}/dns\nPSK={psk.path}"
    stub = lab.docd(f"[Upstream]\n{upstream}")
    reply = stub.query("a.test")
    assert addresses(reply) == ["192.0.2.1"]
    assert 330 <= reply.answer[0].ttl <= 360  # no option means a Max-Age of 60
    assert stub.getent("ahostsv4", "b.test").addresses == ["192.0.2.2"]


def test_oscore_passes_through_aiocoaps_proxy(lab):
    gateway = lab.gateway("oscore", lab.dns_server(ZONE))
    port = free_port()
    command = [sys.executable, "-m", "aiocoap.cli.proxy", "--forward"]
    env = {"AIOCOAP_SERVER_TRANSPORT": "udp6", "AIOCOAP_CLIENT_TRANSPORT": "udp6"}
    Peer(lab, [*command, "--bind", f"127.0.0.1:{port}"], lambda: is_bound(port), env)
    stub = lab.docd(f"{gateway.upstream()}Proxy=coap://127.0.0.1:{port}")
    assert addresses(stub.query("a.test")) == ["192.0.2.1"]


def test_libcoaps_server_is_understood_when_it_has_no_doc(lab):
    psk, port = psk_file(lab.dir / "keys"), free_port(2)
    program = require_program("coap-server-gnutls")
    command = [program, "-A", "127.0.0.1", "-p", port, "-k", psk.key.decode()]
    Peer(lab, command, lambda: is_bound(port + 1, "tcp"))
    for scheme in ("coaps", "coaps+tcp"):
        stub = lab.docd(f"[Upstream]\nURI={scheme}://127.0.0.1:{port + 1}/dns\nPSK={psk.path}")
        assert stub.query("a.test").rcode() == dns.rcode.SERVFAIL
        assert "4.04 (Not Found: check the path" in stub.log


def test_client_hello_has_alpn_and_server_name(lab):
    authority, port = Authority(lab.dir / "keys"), free_port()
    issued = authority.issue("doc.test")
    keys = ["-cert", issued.certificate, "-key", issued.private_key]
    command = ["stdbuf", "-oL", require_program("openssl"), "s_server", "-dtls1_2", "-alpn", "co"]
    command += ["-accept", f"127.0.0.1:{port}", "-tlsextdebug", *keys]
    server = Peer(lab, command, lambda: is_bound(port), stdin=subprocess.PIPE)
    lab.docd(
        f"[Upstream]\nURI=coaps://doc.test:{port}/\nAddress=127.0.0.1\nCA={authority.path}\n"
        "Observe=a.test"
    )
    wait_until(lambda: "CIPHER is" in server.log, "the handshake")
    assert "ALPN protocols advertised by the client: co\n" in server.log
    assert re.search(r'"server name".*\n.*doc\.test', server.log)
