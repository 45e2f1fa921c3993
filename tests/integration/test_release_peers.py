"""The first release's stub, gateway, proxy and plugin with today's, on keys and state it wrote."""

import re

import dns.rcode
import pytest

from control_support import objects, plain_docd
from peers import doq
from rig import BUILD, Authority, addresses, free_port, release, wait_until
from rig.nonces import ciphertexts_by_nonce

SETTINGS = {"oscore": "OSCORE", "psk": "PSK", "edhoc": "EDHOC", "group": "Group"}
LINKS = [
    ("coap", "oscore"),
    ("coap", "edhoc"),
    ("coap", "group"),
    ("coaps", "psk"),
    ("coaps", "certificate"),
    ("dtls", "psk"),
    ("quic", "certificate"),
]
LONG_TEXT = " ".join(f'"{letter * 250}"' for letter in "abcd")


def security(lab, kind):
    """The lines for the stub, and those for the gateway."""
    if kind == "certificate":
        authority = Authority(lab.dir)
        return f"CA={authority.path}", authority.issue("127.0.0.1").settings
    keys = release.keygen(kind, lab.dir / "keys")
    return f"{SETTINGS[kind]}={keys.device}", f"{SETTINGS[kind]}={keys.gateway}"


def upgrade(docd):
    docd.build = BUILD
    docd.restart()


def check_lookups(stub, server, label):
    """`label` makes the names new to every cache."""
    server.add(f"{label}.test. 60 A 192.0.2.9\n{label}.test. 60 TXT {LONG_TEXT}")
    # A session with a gateway that has restarted may cost the first lookup.
    wait_until(lambda: addresses(stub.query(f"{label}.test")) == ["192.0.2.9"], "an answer")
    assert stub.getent("ahosts", f"{label}.test").addresses == ["192.0.2.9"]
    assert stub.query(f"{label}.test", "TXT", tcp=True).answer[0][0].to_text() == LONG_TEXT
    assert stub.query(f"no-{label}.test").rcode() == dns.rcode.NXDOMAIN


@pytest.mark.parametrize("first", ["stub", "gateway"])
@pytest.mark.parametrize(("scheme", "kind"), LINKS)
def test_either_end_may_be_upgraded_first(lab, scheme, kind, first):
    if scheme == "quic":
        doq.require_module()
    old, server, port = release.build(), lab.dns_server(), free_port()
    for_stub, for_gateway = security(lab, kind)
    relay = lab.relay(port)
    gateway = lab.docd(
        f"[Listen]\nURI={scheme}://127.0.0.1:{port}\n{for_gateway}\n[Upstream]\nURI={server.uri}",
        build=old,
    )
    stub = lab.docd(f"[Upstream]\nURI={scheme}://127.0.0.1:{relay.port}\n{for_stub}", build=old)
    check_lookups(stub, server, "old")
    for label, end in zip(
        ("mixed", "new"), (stub, gateway) if first == "stub" else (gateway, stub), strict=True
    ):
        upgrade(end)
        check_lookups(stub, server, label)

    if kind == "oscore":
        nonces = ciphertexts_by_nonce(relay.captured, release.read_oscore(lab.dir / "keys"))
        assert len(nonces) >= 18
        assert all(len(ciphertexts) == 1 for ciphertexts in nonces.values())


@pytest.mark.parametrize("old_part", ["proxy", "ends"])
def test_a_group_through_a_proxy(lab, old_part):
    old, server, port = release.build(), lab.dns_server(), free_port()
    proxy, ends = (old, BUILD) if old_part == "proxy" else (BUILD, old)
    gateway = lab.gateway("group", server, build=ends)
    uri = f"coap://127.0.0.1:{port}"
    lab.docd(f"[Listen]\nURI={uri}\nProxyTo={gateway.uri}", build=proxy)
    check_lookups(lab.docd(f"{gateway.upstream()}Proxy={uri}", build=ends), server, "a")


@pytest.mark.parametrize("shared_cache", ["yes", "no"])
@pytest.mark.parametrize("old_part", ["plugin", "daemon"])
def test_plugin_and_daemon(lab, old_part, shared_cache):
    old = release.build()
    plugin, daemon = (old, BUILD) if old_part == "plugin" else (BUILD, old)
    docd = plain_docd(
        lab, f"[Resolver]\nSearch=corp.test\nSharedCache={shared_cache}", build=daemon
    )

    def getent(database, key):
        return docd.getent(database, key, env={"LD_LIBRARY_PATH": plugin / "lib"})

    def queries():
        return objects(docd.docctl("statistics", "--json"))[0]["queries"]["total"]

    assert getent("ahosts", "www.test").addresses == ["192.0.2.1", "2001:db8::1"]
    before = queries()
    again = getent("ahosts", "www.test")
    assert again.addresses == ["192.0.2.1", "2001:db8::1"]
    assert re.search(r"STREAM a\.test$", again.stdout, re.MULTILINE)
    assert (queries() == before) == (shared_cache == "yes")
    assert getent("hosts", "www.test").stdout.split() == ["2001:db8::1", "a.test", "www.test"]
    assert getent("hosts", "192.0.2.1").stdout.split() == ["192.0.2.1", "a.test"]
    assert getent("ahostsv4", "db").addresses == ["192.0.2.7"]
    assert getent("ahosts", "none.test").returncode == 2
