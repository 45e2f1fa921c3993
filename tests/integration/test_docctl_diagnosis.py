"""What doctor makes of an upstream that fails, and of a gateway."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from control_support import objects
from key_support import Site
from rig import free_port, keygen, wait_until

ELSEWHERE = "Allow=192.0.2.0/24"
ADVICE = {
    "closed port": "is closed",
    "firewall": "a firewall drops",
    "wrong key": "has the same PSK|its half of this device's key|CA=",
    "not allowed": "to Allow=",
}


def findings(docd, check):
    return [f for f in objects(docd.docctl("doctor", "--json")) if f["check"] == check]


def assert_advises(stub, fault):
    """It names this fault and no other. On a busy machine, evidence may come after the timeout."""

    def named():
        (finding,) = findings(stub, "upstreams")
        assert finding["verdict"] == "problem"
        words = {name: text.split("|") for name, text in ADVICE.items()}
        return [name for name in words if any(word in finding["fix"] for word in words[name])]

    wait_until(lambda: named() == [fault], f"the advice for {fault}")


@pytest.mark.parametrize("mode", ["oscore", "edhoc", "group", "psk", "certificate", "unprotected"])
def test_faults_are_told_apart(lab, mode):
    dns = lab.dns_server()
    link = lab.gateway(mode, dns)
    firewall = lab.relay(link.port)
    firewall.loss = 1
    ports = {"closed port": free_port(), "firewall": firewall.port, "wrong key": link.port}
    if mode == "unprotected":
        del ports["wrong key"]
    sections = {name: lab.gateway(mode, dns, start=False).upstream(ports[name]) for name in ports}
    if mode not in ("oscore", "psk"):  # whose devices are served from anywhere
        sections["not allowed"] = lab.gateway(mode, dns, listen=ELSEWHERE).upstream()
    stubs = [lab.docd(f"{section}[Resolver]\nTimeout=700ms") for section in sections.values()]
    with ThreadPoolExecutor() as pool:
        list(pool.map(assert_advises, stubs, sections))


def test_a_plain_dns_server_that_refuses(lab):
    port = free_port()
    lab.docd(f"[Listen]\nURI=dns://127.0.0.1:{port}\n{ELSEWHERE}")
    assert_advises(lab.docd(f"[Upstream]\nURI=dns://127.0.0.1:{port}"), "not allowed")


def test_an_upstream_is_judged_by_its_own_error_when_another_stands_in(lab):
    closed = f"[Upstream]\nURI=dns://127.0.0.1:{free_port()}\n"
    docd = lab.docd(f"{closed}[Upstream]\nURI={lab.dns_server().uri}")
    assert "is closed" in findings(docd, "upstreams")[0]["fix"]


def test_silence_after_answers_is_not_blamed_on_the_port(lab):
    chain = lab.chain("oscore")
    assert findings(chain.stub, "upstreams")[0]["verdict"] == "ok"
    chain.stub.reload(f"{chain.stub.config}\nTimeout=300ms")
    chain.relay.loss = 1
    assert "it answered earlier" in findings(chain.stub, "upstreams")[0]["fix"]


def test_a_gateway_is_checked_as_one(lab):
    site = Site(lab, "HandshakeFrom=192.0.2.0/24")
    result = site.docctl("doctor", "--json")
    assert result.returncode == 0
    assert not {"nsswitch", "resolv_conf"} & {f["check"] for f in objects(result)}
    assert "docctl device add" in findings(site.docd, "gateway")[0]["fix"]

    stub = site.stub(keygen("edhoc", site.folder).device)
    site.docd.reload()
    stub.reload(f"{stub.config}\nTimeout=300ms")
    assert {f["check"] for f in objects(stub.docctl("doctor", "--json"))} >= {"nsswitch"}
    assert findings(stub, "gateway") == []
    site.docd.wait_for_log("outside HandshakeFrom=")
    assert "to HandshakeFrom=" in findings(site.docd, "gateway")[-1]["fix"]
