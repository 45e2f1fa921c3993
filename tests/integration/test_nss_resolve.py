"""docd in the place of systemd-resolved, under the distribution's own NSS module."""

import socket
import sys

import dns.rcode

from control_support import plain_docd
from rig import namespaces, packages, run

LOOKUP = """
import socket, sys
try:
    socket.getaddrinfo(sys.argv[1], None)
except socket.gaierror as error:
    print(error.errno)
"""


def test_unmodified_libnss_resolve(lab, request):
    if not (root := packages.in_namespaces(request, "libnss-resolve")):
        return
    env = {"LD_LIBRARY_PATH": next(root.rglob("libnss_resolve.so.2")).parent}

    def getent(*arguments):
        return run("getent", "--no-addrconfig", *arguments, env=env, check=True).stdout.split()

    def error_of(name):
        return int(run(sys.executable, "-c", LOOKUP, name, env=env, check=True).stdout)

    namespaces.empty_folder("/run")
    namespaces.replace_file("/etc/nsswitch.conf", "hosts: resolve\n")
    docd = plain_docd(lab, "[Listen]\nURI=varlink:/run/systemd/resolve/io.systemd.Resolve")

    assert {"192.0.2.1", "2001:db8::1", "a.test"} <= set(getent("ahosts", "www.test"))
    assert getent("ahostsv4", "a.test")[:3] == ["192.0.2.1", "STREAM", "a.test"]
    assert getent("hosts", "a.test") == ["2001:db8::1", "a.test"]
    assert getent("hosts", "db.corp.test") == ["192.0.2.7", "db.corp.test"]
    assert getent("hosts", "192.0.2.1") == ["192.0.2.1", "a.test"]
    assert "127.0.0.1" in getent("ahosts", "localhost")
    assert error_of("none.test") == socket.EAI_NONAME
    assert error_of("text.test") in (socket.EAI_NODATA, socket.EAI_NONAME)  # the first on 13
    docd.dns.rcode = dns.rcode.SERVFAIL
    assert error_of("other.test") == socket.EAI_AGAIN
