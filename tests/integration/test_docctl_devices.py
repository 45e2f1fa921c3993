"""A gateway tells its devices apart."""

import re

import pytest

from control_support import ZONE, Connection, docctl_as_nobody, objects
from rig import BUILD, Authority, free_port, oscore_pair, require


def devices(docd, *flags):
    return objects(docd.docctl("devices", "--json", *flags, check=True))


@pytest.mark.parametrize("mode", ["oscore", "psk", "edhoc", "group"])
def test_a_device_is_counted_by_its_name(lab, mode):
    chain = lab.chain(mode, lab.dns_server(ZONE))
    [silent] = devices(chain.gateway)
    assert (silent["name"], silent["queries"], "address" in silent) == ("sensor", 0, False)

    chain.stub.query("a.test")
    chain.gateway.reload()
    chain.stub.restart()
    chain.stub.query("text.test", "TXT")
    chain.gateway.query("a.test")
    [device] = devices(chain.gateway)
    [counts] = objects(chain.gateway.docctl("statistics", "--json"))
    assert device["queries"] == counts["queries"]["total"] - 1 >= 2
    assert device["address"].startswith("127.0.0.1:")
    assert 0 < device["bytesReceived"] <= sum(map(len, chain.relay.up))
    assert 0 < device["bytesSent"] <= counts["listeners"][0]["traffic"]["bytesSent"]


@pytest.mark.parametrize("scheme", ["coaps", "dtls", "quic"])
def test_a_certificate_names_its_device(lab, scheme):
    require(scheme != "quic" or (BUILD / "lib/docd/quic.so").exists(), "QUIC is not built")
    authority, dns = Authority(lab.dir), lab.dns_server(ZONE)
    uri = f"URI={scheme}://127.0.0.1:{free_port()}\nCA={authority.path}\n"
    own = authority.issue("127.0.0.1").settings
    gateway = lab.docd(f"[Listen]\n{uri}{own}[Upstream]\nURI={dns.uri}")
    lab.docd(f"[Upstream]\n{uri}{authority.issue('pump-7').settings}").query("a.test")
    [device] = devices(gateway)
    assert (device["name"], device["revoked"]) == ("pump-7", False)
    assert device["queries"] > 0


def test_a_fleet_is_sorted_by_use_and_shows_who_was_revoked(lab):
    keys, dns, uri = lab.dir / "keys", lab.dns_server(ZONE), f"coap://127.0.0.1:{free_port()}/"
    pairs = [oscore_pair(keys, f"d{i:03}", i.to_bytes(2)) for i in range(600)]
    gateway = lab.docd(f"[Listen]\nURI={uri}\nOSCORE={keys}\n[Upstream]\nURI={dns.uri}")
    for index, lookups in ((7, 1), (599, 20)):
        stub = lab.docd(f"[Upstream]\nURI={uri}\nOSCORE={pairs[index].device}")
        for i in range(lookups):
            stub.query(f"n{i}.test")

    assert [device["name"] for device in devices(gateway)] == [f"d{i:03}" for i in range(600)]
    for column in ("queries", "Bytes"):
        names = [device["name"] for device in devices(gateway, "--sort", column)]
        assert names[:3] == ["d599", "d007", "d000"]
    assert {d["name"] for d in devices(gateway, "--sort=heard")[:2]} == {"d599", "d007"}
    assert gateway.docctl("devices", "--sort=size").returncode == 2

    for index in (0, 7):
        pairs[index].gateway.unlink()
    gateway.reload()
    lines = gateway.docctl("devices", "--sort=queries", check=True).stdout.splitlines()
    assert len(lines) == 600
    assert re.fullmatch(r"d007 +\d+ s ago +127.0.0.1:\d+ +\d+ +\d+ +0  revoked", lines[2])
    assert re.fullmatch(r"d001 +never +- +0 +0 +0", lines[3])


def test_a_wrong_key_is_charged_to_nobody(lab):
    chain = lab.chain("oscore", resolver="Timeout=300ms")
    oscore_pair(chain.link.oscore.device.parent)  # the stub keeps the old secret
    chain.gateway.reload()
    chain.stub.query("a.test")
    chain.gateway.wait_for_log("does not decrypt")
    [device] = devices(chain.gateway)
    assert (device["bytesReceived"], "address" in device) == (0, False)


def test_the_monitor_and_the_log_name_the_device(lab):
    chain = lab.chain("oscore", lab.dns_server(ZONE))
    chain.gateway.docctl("log-level", "debug", check=True)
    with Connection(chain.gateway.varlink_path) as monitor:
        monitor.call("io.docd.Monitor", more=True)
        chain.stub.query("a.test", "MX")
        chain.gateway.query("a.test", "MX")
        askers = [monitor.receive()["parameters"]["answer"].get("device") for _ in range(2)]
    assert askers == ["sensor", None]
    assert "a.test MX for sensor: NOERROR, from an upstream" in chain.gateway.log
    assert "a.test MX: NOERROR, cached" in chain.gateway.log
    assert "a.test" not in chain.stub.log


def test_others_may_not_list_devices(lab):
    docd = lab.docd()
    result = docctl_as_nobody(lab, "devices", env={"DOCD_RUNTIME_DIR": docd.runtime_dir})
    assert (result.returncode, "only root" in result.stderr) == (2, True)
