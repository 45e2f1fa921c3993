"""Other people's clients against the gateway: libcoap, aiocoap and OpenSSL."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import aiocoap
import dns.message
import pytest

from coap_client import Context, answer, fetch, many_records, query
from dtls_support import Tunnel, ccm8, resolves
from rig import Authority, addresses, free_port, psk_file, require_program, run, wait_until
from rig.support import PATIENCE_S

RECORDS = "a.test. 300 A 192.0.2.1\n" + many_records("big.test", 50)
FLAVOURS = ["openssl", "gnutls"]


def coap_client(lab, flavour, uri, *options, name="a.test", rdtype="A"):
    """The addresses that libcoap's client gets, or else what it printed."""
    request, response = lab.dir / "request", lab.dir / "response"
    request.write_bytes(query(name, rdtype))
    response.write_bytes(b"")
    program = require_program(f"coap-client-{flavour}")
    arguments = ["-m", "fetch", "-t", 553, "-f", request, "-o", response, "-B", PATIENCE_S]
    result = run(program, *arguments, *options, uri)
    body = response.read_bytes()
    return addresses(dns.message.from_wire(body)) if body else result.stdout + result.stderr


def psk_options(psk):
    return ["-u", psk.identity, "-k", psk.key.decode()]


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_libcoap_with_a_psk(lab, flavour):
    gateway = lab.gateway("psk", lab.dns_server(RECORDS), listen="Allow=192.0.2.0/24")
    keys = psk_options(gateway.psk)
    assert coap_client(lab, flavour, gateway.uri, *keys) == ["192.0.2.1"]
    for blocks in ([], ["-b", 16], ["-N", "-b", 64]):
        got = coap_client(lab, flavour, gateway.uri, *keys, *blocks, name="big.test", rdtype="AAAA")
        assert len(got) == 50, got


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_libcoap_with_certificates(lab, flavour):
    gateway = lab.gateway("certificate", lab.dns_server(RECORDS))
    ours, ca = gateway.authority.issue("sensor.test"), gateway.authority.path
    identity = ["-c", ours.certificate, "-j", ours.private_key, "-C", ca]
    assert coap_client(lab, flavour, gateway.uri, *identity) == ["192.0.2.1"]
    config = gateway.docd.config.replace("[Listen]", "[Listen]\nAllow=192.0.2.0/24")
    gateway.docd.reload(config)
    assert "4.01" in coap_client(lab, flavour, gateway.uri, *identity)
    gateway.docd.reload(config.replace("[Listen]", f"[Listen]\nCA={ca}"))
    assert coap_client(lab, flavour, gateway.uri, *identity) == ["192.0.2.1"]


def test_libcoap_with_oscore(lab):
    if "-E oscore" not in run(require_program("coap-client-openssl")).stderr:
        pytest.skip("this libcoap has no OSCORE")
    gateway = lab.gateway("oscore", lab.dns_server(RECORDS))
    keys = ["-E", f"{gateway.oscore.device},{lab.dir / 'sequence'}"]
    assert coap_client(lab, "openssl", gateway.uri, *keys) == ["192.0.2.1"]


@pytest.mark.parametrize("mode", ["unprotected", "oscore"])
def test_aiocoap(lab, mode):
    server = lab.dns_server(RECORDS + "\nmoving.test. 1 A 192.0.2.1")
    gateway = lab.gateway(mode, server)

    async def lookups():
        context = await aiocoap.Context.create_client_context()
        if gateway.oscore:
            context.client_credentials[f"{gateway.uri}*"] = Context(gateway.oscore)

        async def ask(*question):
            return addresses(
                answer(await context.request(fetch(*question, uri=gateway.uri)).response)
            )

        assert await asyncio.gather(*(ask("a.test") for _ in range(4))) == [["192.0.2.1"]] * 4
        assert len(await ask("big.test", "AAAA")) == 50
        request = context.request(fetch("moving.test", uri=gateway.uri, observe=0))
        await request.response
        server.add("moving.test. 1 A 192.0.2.2")
        async for notification in request.observation:
            if addresses(answer(notification)) == ["192.0.2.2"]:
                break
        else:
            pytest.fail("the observation ended")
        await context.shutdown()

    asyncio.run(asyncio.wait_for(lookups(), PATIENCE_S))


def test_ccm8_and_alpn(lab):
    gateway = lab.gateway("psk", lab.dns_server())
    assert resolves(lab, Tunnel(lab, gateway.port, *ccm8(gateway.psk)))
    command = ["openssl", "s_client", "-dtls1_2", "-connect", f"127.0.0.1:{gateway.port}"]
    for offer, wanted in [("h2,co", "ALPN protocol: co"), ("h2", "No ALPN negotiated")]:
        output = run(*command, *ccm8(gateway.psk), "-alpn", offer, input="").stdout
        assert wanted in output
        assert "Cipher is PSK-AES128-CCM8" in output


def test_dtls_alone_is_not_enough_where_oscore_is_configured(lab):
    gateway = lab.gateway("oscore+dtls", lab.dns_server())
    tunnel = Tunnel(lab, gateway.port, *ccm8(gateway.psk))
    assert not resolves(lab, tunnel)
    assert resolves(lab, tunnel, Context(gateway.oscore))


def test_emptied_key_folder_does_not_let_dtls_alone_in(lab):
    (lab.dir / "devices").mkdir()
    gateway = lab.gateway("psk", lab.dns_server(), listen=f"OSCORE={lab.dir / 'devices'}")
    assert not resolves(lab, Tunnel(lab, gateway.port, *ccm8(gateway.psk)))


def test_unknown_clients_are_refused(lab):
    ca = Authority(lab.dir, "clients")
    gateway = lab.gateway("certificate", lab.dns_server(), listen=f"CA={ca.path}")
    assert Tunnel(lab, gateway.port).has_ended()
    wrong = gateway.authority.issue("sensor.test")
    assert Tunnel(
        lab, gateway.port, "-cert", wrong.certificate, "-key", wrong.private_key
    ).has_ended()
    gateway.docd.wait_for_log("DTLS client 127.0.0.1.*not from a trusted authority")
    gateway = lab.gateway("psk", lab.dns_server())
    assert Tunnel(lab, gateway.port, *ccm8(psk_file(lab.dir, "stranger"))).has_ended()


def test_reload_ends_only_the_sessions_of_removed_keys(lab):
    keys = [psk_file(lab.dir / "psk", name) for name in ("kept", "removed", "changed")]
    authorities = [Authority(lab.dir / name, name) for name in ("kept", "removed")]
    lines = [f"PSK={lab.dir / 'psk'}", *(f"CA={ca.path}" for ca in authorities)]
    gateway = lab.gateway("certificate", lab.dns_server(), listen="\n".join(lines))
    tunnels = [Tunnel(lab, gateway.port, *ccm8(psk)) for psk in keys]
    for ours in (ca.issue("sensor.test") for ca in authorities):
        tunnels.append(
            Tunnel(lab, gateway.port, "-cert", ours.certificate, "-key", ours.private_key)
        )
    assert all(resolves(lab, tunnel) for tunnel in tunnels)
    keys[1].path.unlink()
    psk_file(lab.dir / "psk", "changed")
    gateway.docd.reload(gateway.docd.config.replace(lines[-1], ""))
    assert all(tunnels[i].has_ended() for i in (1, 2, 4))
    assert all(resolves(lab, tunnels[i]) for i in (0, 3))


def test_handshake_flight_is_repeated(lab):
    gateway = lab.gateway("psk", lab.dns_server())
    relay = lab.relay(gateway.port)

    def hellos():
        return [d for d in relay.down if d[0] == 22 and d[13] == 2]

    # Once the first ServerHello is lost, the client's own repeats are too.
    relay.tamper = lambda d: None if len(hellos()) == 1 else d.data
    assert resolves(lab, Tunnel(lab, relay.port, *ccm8(gateway.psk)))
    assert len(hellos()) >= 2


@pytest.mark.parametrize("suite", ["AES128-CCM8", "AES128-GCM-SHA256"])
def test_session_outlives_noise_and_yields_to_a_new_handshake(lab, suite):
    gateway = lab.gateway("psk", lab.dns_server())
    relay = lab.relay(gateway.port)
    options = [
        *ccm8(gateway.psk),
        "-cipher",
        f"PSK-{suite}:@SECLEVEL=0",
        "-bind",
        f"127.0.0.1:{free_port()}",
    ]
    tunnel = Tunnel(lab, relay.port, *options)
    assert resolves(lab, tunnel)
    hello, record = relay.up[0], relay.up[-1]
    ahead = record[:10] + b"\x30"
    noise = [*relay.up, hello[:30] + bytes([hello[30] ^ 1]) + hello[31:], b"\x17", hello[:60]]
    noise += [ahead + n.to_bytes(2) + bytes(n) for n in (0, 1, 7, 8, 15, 16, 23, 24, 40, 3000)]
    noise.append(
        b"\x15\xfe\xfd" + bytes(7) + b"\x40\x00\x02\x02\x28"
    )  # a fatal alert, in the clear
    # s_client would block on a datagram that holds no data, so the new cookie must not reach it.
    relay.tamper = lambda d: d.data if d.up or d.data[0] != 22 else None
    for datagram in noise:
        relay.inject(datagram, up=True)
    wait_until(lambda: sum(d[0] == 22 and d[13] == 3 for d in relay.down) >= 2, "a new cookie")
    assert resolves(lab, tunnel)
    tunnel.process.kill()
    tunnel.process.wait()
    relay.tamper = lambda d: d.data
    assert resolves(lab, Tunnel(lab, relay.port, *options))


@pytest.mark.parametrize("method", ["fetch", "post"])
def test_our_stub_runs_small_blocks_side_by_side_under_loss(lab, method):
    names = [f"name-{i}.test" for i in range(12)]
    server = lab.dns_server("\n".join(many_records(n, 2, 2 * i + 1) for i, n in enumerate(names)))
    settings = f"BlockSize=16\nMethod={method}"
    chain = lab.chain("oscore", server, upstream=settings, resolver="Timeout=30s")
    chain.stub.query("warm.test")
    chain.relay.loss = 0.1
    with ThreadPoolExecutor(len(names)) as pool:
        replies = pool.map(lambda name: chain.stub.query(name, "AAAA"), names)
    for i, reply in enumerate(replies):
        assert addresses(reply) == sorted(f"2001:db8::{2 * i + n:x}" for n in (1, 2))
