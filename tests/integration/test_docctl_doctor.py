"""docctl doctor, on machines made up in private namespaces."""

import contextlib
import re
import socket
from pathlib import Path

import dns.rcode
import pytest

from control_support import objects
from rig import Authority, Clock, Lab, free_port, namespaces, plugin_env, run

pytestmark = pytest.mark.namespaces

PORT_53 = "[Listen]\nURI=dns://127.0.0.55"


@contextlib.contextmanager
def machine(hosts="hosts: files doc", resolv_conf="nameserver 127.0.0.55"):
    namespaces.replace_file("/etc/nsswitch.conf", f"passwd: files\n{hosts}\n")
    namespaces.replace_file("/etc/resolv.conf", resolv_conf)
    yield
    run("umount", "/etc/nsswitch.conf", "/etc/resolv.conf", check=True)


def examine(docd, env=None):
    """The exit code, and the findings that are not "ok" by their check."""
    env = {"LD_LIBRARY_PATH": plugin_env()["LD_LIBRARY_PATH"]} | (env or {})
    result = docd.docctl("doctor", "--json", env=env)
    findings = [finding for finding in objects(result) if finding["verdict"] != "ok"]
    assert all("fix" in f for f in findings if f["verdict"] in ("warning", "problem"))
    return result.returncode, {
        f["check"]: f"{f['verdict']}: {f['message']}; {f.get('fix')}" for f in findings
    }


def only(outcome, code, check):
    """The one finding that there must be."""
    assert (outcome[0], list(outcome[1])) == (code, [check])
    return outcome[1][check]


def test_nsswitch_and_resolv_conf(lab):
    docd = lab.docd(f"[Upstream]\nURI={lab.dns_server().uri}\n{PORT_53}")
    for hosts, code, expected in [
        ("hosts: files doc", 0, None),
        ("hosts:\tdoc [ !unavail = return UNAVAIL=return ]dns # resolve\r", 0, None),
        ("hosts: files mdns4 [NOTFOUND=return] doc [!UNAVAIL=return] dns", 0, "warning: while"),
        ("hosts: doc [!UNAVAIL=return] mdns4_minimal", 2, 'move "mdns4_minimal" to before'),
        ("hosts: doc mymachines", 0, None),
        ("hosts: files doc dns", 2, 'leaks to "dns", which comes after'),
        ("hosts: doc [NOTFOUND=return] dns", 2, 'leaks to "dns", which comes after'),
        ("hosts: resolve doc", 2, 'leaks to "resolve", which comes before'),
        ("hosts: files dns # doc", 2, 'has no "doc"'),
        ("#hosts: doc", 2, 'has no "doc"'),
    ]:
        with machine(hosts, "nameserver 127.0.0.55\nnameserver 192.0.2.53"):
            status, findings = examine(docd)
        assert "ask 192.0.2.53:53 and not docd" in findings["resolv_conf"]
        assert 'make "nameserver 127.0.0.55" the only' in findings.pop("resolv_conf")
        if expected:
            assert expected in only((status, findings), code, "nsswitch"), hosts
        else:
            assert (status, findings) == (0, {}), hosts

    with machine("hosts: files dns"):  # which asks docd now
        assert examine(docd) == (0, {})

    lab.enter_context(machine())
    (lab.dir / "libnss_doc.so.2").touch()
    result = docd.docctl("doctor", env={"LD_LIBRARY_PATH": lab.dir})
    assert "libnss_doc.so.2 cannot be loaded\n" in result.stdout
    assert "Fix: install it" in result.stdout


def test_a_search_domain_that_docd_withholds(lab):
    lab.enter_context(machine())
    upstream = f"[Upstream]\nURI={lab.dns_server().uri}\n"
    docd = lab.docd(upstream + PORT_53)
    docd.resolv_conf.write_text("search home.arpa corp.local")
    assert re.search("search domain corp.local.*Domains=", only(examine(docd), 0, "search"))
    docd.reload(f"{upstream}Domains=. corp.local\n{PORT_53}")
    assert examine(docd) == (0, {})


def test_keys_state_clock_and_upstream(lab, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", "/var/tmp")  # /tmp may be a tmpfs, which doctor minds
    lab = lab.enter_context(Lab())
    lab.enter_context(machine())
    chain = lab.chain("oscore", resolver=f"Families=ipv6\n{PORT_53}")
    stub, key = chain.stub, chain.link.oscore.device
    assert examine(stub) == (0, {})

    key.chmod(0o644)
    assert f"every user can read the key {key}" in only(examine(stub), 2, "keys")
    key.chmod(0o640)

    own = Authority(lab.dir).issue("doc.test", days=(-9, -1))
    own.private_key.chmod(0o644)
    config = stub.config
    stub.configure(f"{config}\n[Listen]\nURI=coaps://127.0.0.1:{free_port()}\n{own.settings}")
    _, findings = examine(stub)
    assert f"every user can read the key {own.private_key}" in findings["keys"]
    assert "renew the certificate" in findings["clock"]
    stub.configure(config)

    clock = Clock(lab.dir)
    clock.set(86400)
    assert "warning: the clock says 1970-01-02" in only(examine(stub, clock.env), 0, "clock")

    stub.reload(f"{config}\n[Resolver]\nTimeout=300ms")
    chain.relay.loss = 1
    assert f"{chain.relay.port}/ does not resolve names" in only(examine(stub), 3, "upstreams")
    chain.relay.loss = 0

    namespaces.empty_folder(stub.state_dir)
    lab.callback(run, "umount", "-l", stub.state_dir)
    namespaces.remount(stub.state_dir, "ro")
    assert f"cannot write its OSCORE state in {stub.state_dir}" in examine(stub)[1]["state"]

    stub.configure("[Upstream]\nURI=coaps://127.0.0.1:1/")
    assert "problem: the clock says 1970" in examine(stub, clock.env)[1]["clock"]
    stub.configure("[Upstream]\nURL=")
    assert f"{stub.config_file}:2" in examine(stub)[1]["config"]


def test_each_domain_has_its_upstream_tried(lab):
    lab.enter_context(machine())
    first, spare, corp = (lab.dns_server() for _ in range(3))
    docd = lab.docd(
        f"[Upstream]\nURI={first.uri}\n[Upstream]\nURI={spare.uri}\n"
        f"[Upstream]\nURI={corp.uri}\nDomains=corp.test\n{PORT_53}"
    )
    corp.rcode = dns.rcode.REFUSED
    assert f"{corp.uri} does not resolve names" in only(examine(docd), 3, "upstreams")
    assert corp.queries[0].name.endswith(".corp.test")
    assert first.queries[0].name.endswith(".example")


def test_port_53_no_upstream_and_no_daemon(lab):
    lab.enter_context(machine())
    other = lab.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    other.bind(("127.0.0.55", 53))
    docd = lab.docd(PORT_53)
    code, findings = examine(docd)
    assert (code, list(findings)) == (2, ["listeners", "upstreams"])
    assert "dns://127.0.0.55: another program has port 53" in findings["listeners"]
    assert "docctl discover" in findings["upstreams"]
    assert "dns://127.0.0.55 (not open" in docd.docctl("status").stdout

    docd.stop()
    if Path("/etc/docd").exists():
        namespaces.empty_folder("/etc/docd")
    code, findings = examine(docd)
    assert (code, list(findings)) == (3, ["daemon", "listeners", "upstreams"])
    assert "systemctl enable --now docd" in findings["daemon"]
