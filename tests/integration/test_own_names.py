"""The machine's own name, _gateway, _outbound and localhost, against nss-myhostname."""

import socket
from socket import AF_INET, AF_INET6, AF_UNSPEC

from nss_probe import Probe, stub
from rig import addresses, packages, wait_until
from rig.namespaces import ip

NAMES = ["box", "_gateway", "_outbound", "localhost.localdomain", "a.localhost.localdomain"]
STEPS = [
    [],
    ["link add near type veth peer name far", "link set near addrgenmode none"],
    ["link set far addrgenmode none", "link set far up", "link set near up"],
    ["address add 192.0.2.5/24 dev near"],
    ["address add 2001:db8::5/64 dev near nodad", "address add 198.51.100.5/24 dev near"],
    ["route add default via 192.0.2.1 metric 20", "route add default via 2001:db8::1"],
    ["route add default metric 10 nexthop via 192.0.2.7 nexthop via 192.0.2.8"],
    ["route add default via 192.0.2.9 table 7", "route add 203.0.113.0/24 via 192.0.2.10"],
    ["link delete near"],
]


def everything(probe):
    """Addresses or none: the modules differ in their errors."""
    found = {
        (name, family): sorted(set(probe("addrinfo", name, family)["addresses"]))
        for name in NAMES
        for family in (AF_UNSPEC, AF_INET, AF_INET6)
    }
    return found | {a: probe("reverse", a)["names"][:1] for a in ("192.0.2.5", "2001:db8::5")}


def test_as_nss_myhostname_while_the_network_changes(lab, request):
    if not (root := packages.in_namespaces(request, "libnss-myhostname")):
        return
    socket.sethostname("box")
    server, docd, ours = stub(lab, resolver="Search=corp.test")
    env = {"LD_LIBRARY_PATH": next(root.rglob("libnss_myhostname.so.2")).parent}
    theirs = Probe(lab, docd.runtime_dir, "myhostname", env=env)
    for step in STEPS:
        for command in step:
            ip(command)
        try:
            wait_until(lambda: everything(ours) == everything(theirs), timeout=10)
        finally:
            assert everything(ours) == everything(theirs), step
        if "nexthop" in str(step):
            routers = ["192.0.2.7", "192.0.2.8", "192.0.2.1"]
            assert ours("hostent", "_gateway")["addresses"] == routers
            assert addresses(docd.query("box")) == ["192.0.2.5", "198.51.100.5"]
            assert ours.is_shared("box")
    assert {query.type for query in server.queries} == {"PTR"}
