"""Links: the LAN's and the VPN's names go to their servers, and nothing else does."""

import json
import shutil
from pathlib import Path

import dns.rcode
import pytest

from control_support import docctl_as_nobody, objects
from rig import Clock, addresses, namespaces, program, run, wait_until

PUBLIC = "example.org. 300 A 198.51.100.1"
LAN = """
    printer.lan. 300 A 192.168.1.9
    9.1.168.192.in-addr.arpa. 300 PTR printer.lan.
    example.org. 300 A 192.168.1.66
    doc.test. 300 A 127.0.0.1
"""


def start(lab, link="[Link]\nName=lo lan*\n", **options):
    """A docd with an upstream, `public`, and beside it a server that a link may bring, `lan`."""
    public, lan = lab.dns_server(PUBLIC), lab.dns_server(LAN)
    docd = lab.docd(f"[Upstream]\nURI={public.uri}\n{link}", **options)
    docd.public, docd.lan = public, lan
    return docd


def announce(docd, *domains, interface="lo"):
    flags = ["--domains", *domains] if domains else []
    return docd.docctl("link", "set", interface, "--dns", docd.lan.uri, *flags, check=True)


def links(docd):
    return {link["name"]: link for link in objects(docd.docctl("link", "--json", check=True))}


def has_printer(docd):
    return addresses(docd.query("printer.lan")) == ["192.168.1.9"]


def add_interface(name="lan0"):
    namespaces.ip(f"link add {name} type veth peer name far0")
    namespaces.ip(f"address add 192.168.1.2/24 dev {name}")
    for end in (name, "far0"):
        namespaces.ip(f"link set {end} up")


def test_a_lans_names_resolve_while_its_lease_lasts(lab):
    docd = start(lab)
    assert docd.query("printer.lan").rcode() == dns.rcode.NXDOMAIN
    assert addresses(docd.query("example.org")) == ["198.51.100.1"]

    assert 'may not claim "org"' in announce(docd, "lan", "org", "~.").stderr
    assert has_printer(docd)
    assert docd.getent("hosts", "printer").addresses == ["192.168.1.9"]
    assert docd.query("other.org").rcode() == dns.rcode.NXDOMAIN
    assert not docd.getent("hosts", "other.org").addresses
    assert {query.name for query in docd.lan.queries} == {"printer.lan"}
    assert links(docd)["lo"] == {
        "name": "lo",
        "state": "used",
        "servers": [f"127.0.0.1:{docd.lan.port}"],
        "domains": ["lan"],
        "search": ["lan"],
        "refused": ["org", "."],
    }
    assert "Link:        lo" in docd.docctl("status").stdout
    assert "answers for the domains of lo" in docd.docctl("doctor").stdout

    announce(docd, "lan")  # a renewal
    docd.reload()
    assert has_printer(docd) and len(docd.lan.asked("printer.lan", "A")) == 1

    docd.docctl("link", "revert", "lo", check=True)
    assert "printer.lan" not in docd.docctl("show-cache").stdout
    assert not has_printer(docd) and not docd.getent("hosts", "printer").addresses
    assert addresses(docd.query("example.org")) and len(docd.public.asked("example.org")) == 1


def test_nothing_is_used_until_a_section_names_the_interface(lab):
    docd = start(lab, link="")
    assert "no [Link] section names it" in announce(docd, "lan").stderr
    assert docd.docctl("link", "unprotected", "lo", "5min").returncode == 2
    assert not has_printer(docd) and not docd.lan.queries
    without = docd.config
    docd.reload(without + "[Link]\nName=l*\n")
    assert has_printer(docd)
    docd.restart()
    assert has_printer(docd)
    docd.reload(without)
    assert not has_printer(docd)


def test_a_kept_file_of_links_opens_and_a_torn_one_stops_nothing(lab):
    docd = start(lab, start=False)
    kept = Path(__file__).parent / "fixtures/links-v1/links.json"
    shutil.copy(kept, docd.runtime_dir)
    docd.start()
    link = links(docd)["lo"]
    assert link["servers"] == ["127.0.0.2", "[::1]:5353"]
    assert (link["domains"], link["search"]) == (["lan", "corp.example"], ["lan"])
    docd.stop()
    (docd.runtime_dir / "links.json").write_bytes(kept.read_bytes()[:70])
    docd.start()
    assert links(docd) == {} and "links.json" in docd.log


@pytest.mark.parametrize("is_chosen", [False, True])
def test_a_lans_domain_in_resolv_conf_shows_it_no_public_name(lab, is_chosen):
    docd = start(lab, "[Link]\nName=lo\n" + "[Resolver]\nSearch=lan\n" * is_chosen)
    docd.resolv_conf.write_text("search lan\n")
    announce(docd, "~lan")
    wait_until(lambda: docd.getent("hosts", "printer").addresses == ["192.168.1.9"])
    assert not docd.getent("hosts", "other.org").addresses
    assert ("other.org.lan" in {query.name for query in docd.lan.queries}) == is_chosen


def test_resolvconf_keeps_each_programs_word_apart(lab):
    docd = start(lab)
    resolvconf = lab.dir / "resolvconf"
    resolvconf.symlink_to(program("docctl"))

    def call(*arguments, text=""):
        return run(resolvconf, *arguments, input=text, env={"DOCD_RUNTIME_DIR": docd.runtime_dir})

    lease = "\ufeff# dhcp\r\nDomain LAN.\r\nsearch b\x1bad a.example\r\nnameserver 127.0.0.2 ;\r\n"
    result = call("-a", "lo.dhcp", text=lease)
    assert result.returncode == 0 and '"b\\027ad" is not a domain' in result.stderr
    assert call("-a", "lo", "-m", "0", "-x", "-p", text="nameserver ::1\nsearch corp").stderr == ""
    assert call("-a", "lan0.100", text="nameserver 10.0.0.1").returncode == 0
    assert links(docd)["lan0.100"]["state"] == "down"
    link = links(docd)["lo"]
    assert link["servers"] == ["127.0.0.2", "::1"]
    assert (link["domains"], link["search"]) == (["lan", "a.example", "corp"], ["lan", "a.example"])

    assert docd.docctl("resolvconf", "-d", "lo.dhcp", check=True).stderr == ""
    assert links(docd)["lo"]["servers"] == ["::1"]
    for arguments in (("-d", "lo.dhcp", "-f"), ("-C", "lo.*"), ("-u",)):
        result = call(*arguments)
        assert (result.returncode, result.stderr) == (0, "")
    for arguments in ((), ("-a",), ("-l",), ("-a", "x" * 16), ("-a", "lo", "-m", "low")):
        assert call(*arguments).returncode == 2
    assert links(docd)["lo"]["servers"] == ["::1"]
    assert call("-a", "lo", text="nameserver \n").returncode == 0 and "lo" not in links(docd)


def test_mistakes_and_other_users_change_nothing(lab):
    docd = start(lab)
    announce(docd, "lan")
    for line, message in (
        ("set lo", "needs --dns"),
        ("set lo --dns router", '"router" is not the address'),
        ("set lo --dns ::1 --domains a..b", '"a..b" is not a domain'),
        ("revert", "usage"),
        ("revert lo --dns ::1", "usage"),
        ("unprotected lo soon", "is not a time"),
        ("unprotected lo 2d", "a day at most"),
        ("unprotected lan7 1min", "lan7 is down"),
    ):
        result = docd.docctl("link", *line.split())
        assert result.returncode == 2 and message in result.stderr, line
    assert has_printer(docd)

    env = {"DOCD_RUNTIME_DIR": docd.runtime_dir}
    assert "Servers:" in docctl_as_nobody(lab, "link", env=env).stdout
    for line in ("set lo --dns ::1", "revert lo", "unprotected lo 1min"):
        assert "only root" in docctl_as_nobody(lab, "link", *line.split(), env=env).stderr
    assert has_printer(docd)


@pytest.mark.parametrize("end", ["time", "off", "lease", "restart"])
def test_unprotected_ends_and_leaves_nothing(lab, end):
    clock = Clock(lab.dir)
    docd = start(lab, env=clock.env)
    announce(docd, "lan")
    assert addresses(docd.query("example.org")) == ["198.51.100.1"]

    docd.docctl("link", "unprotected", "lo", "2min", check=True)
    docd.reload()
    assert addresses(docd.query("example.org")) == ["192.168.1.66"]
    assert docd.getent("hosts", "example.org").addresses == ["192.168.1.66"]
    assert "servers of lo, unprotected" in docd.docctl("status").stdout

    if end == "time":
        clock.advance(120)
    elif end == "off":
        docd.docctl("link", "unprotected", "lo", "off", check=True)
    elif end == "lease":
        docd.docctl("link", "revert", "lo", check=True)
        announce(docd, "lan")
    else:
        docd.restart()
    wait_until(lambda: "unprotected" not in json.loads(docd.docctl("status", "--json").stdout))
    assert objects(docd.docctl("show-cache", "--json")) == []
    assert docd.getent("hosts", "example.org").addresses == ["198.51.100.1"]
    assert has_printer(docd)


def test_a_links_server_finds_the_upstream_where_the_user_says_so(lab):
    public, lan = lab.dns_server(PUBLIC), lab.dns_server(LAN)
    section = lab.gateway("certificate", public).upstream()
    section = section.replace("Address=127.0.0.1", "Bootstrap=link")
    docd = lab.docd(f"{section}[Link]\nName=lo\nDomains=\n[Resolver]\nTimeout=3s\n")
    docd.lan = lan
    assert docd.query("example.org").rcode() == dns.rcode.SERVFAIL
    announce(docd, "lan")
    assert addresses(docd.query("example.org")) == ["198.51.100.1"]
    assert not has_printer(docd)
    assert {query.name for query in lan.queries} == {"doc.test"}


@pytest.mark.namespaces
def test_a_link_follows_its_interface(lab):
    docd = start(lab)
    assert "not there" in announce(docd, "lan", interface="lan0").stderr
    add_interface()
    wait_until(lambda: "1.168.192.in-addr.arpa" in links(docd)["lan0"]["domains"])
    wait_until(lambda: has_printer(docd))
    assert docd.query("9.1.168.192.in-addr.arpa", "PTR").answer
    docd.query("9.2.168.192.in-addr.arpa", "PTR")
    assert not docd.lan.asked("9.2.168.192.in-addr.arpa")

    namespaces.ip("link set lan0 down")
    wait_until(lambda: not has_printer(docd))
    namespaces.ip("link set lan0 up")
    wait_until(lambda: has_printer(docd))
    namespaces.ip("link delete lan0")
    add_interface()
    wait_until(lambda: links(docd) == {})
    assert not has_printer(docd)


@pytest.mark.namespaces
def test_a_link_local_upstream_and_listener_wait_for_their_interfaces(lab):
    public = lab.dns_server(PUBLIC)
    listen = "[Listen]\nURI=coap://[fe80::1%far0]/\nUnprotected=yes\n"
    lab.docd(f"{listen}[Upstream]\nURI={public.uri}\n")
    stub = lab.docd(
        "[Upstream]\nURI=coap://[fe80::1%wpan0]/\nUnprotected=yes\n[Resolver]\nTimeout=1s\n"
    )

    def resolves():
        stub.docctl("flush-caches", check=True)
        return addresses(stub.query("example.org")) == ["198.51.100.1"]

    for _ in range(2):
        assert not resolves()
        add_interface("wpan0")
        namespaces.ip("address add fe80::1/64 dev far0 nodad")
        namespaces.ip("address add fe80::2/64 dev wpan0 nodad")
        wait_until(resolves)
        namespaces.ip("link delete wpan0")
