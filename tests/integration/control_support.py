"""What the tests of docctl and varlink share."""

import contextlib
import json
import os
import shutil
import socket

from rig import program, require, run
from rig.support import PATIENCE_S

NOBODY = 65534

ZONE = """
    a.test. 300 A 192.0.2.1
    a.test. 200 AAAA 2001:db8::1
    a.test. 60 MX 10 mail.test.
    www.test. 100 CNAME a.test.
    text.test. 60 TXT "hello"
    loop.test. 60 CNAME loop2.test.
    loop2.test. 60 CNAME loop.test.
    db.corp.test. 60 A 192.0.2.7
    1.2.0.192.in-addr.arpa. 60 PTR a.test.
"""


def plain_docd(lab, more="", records=ZONE, **options):
    """A docd in front of a DNS server, which is its attribute `dns`."""
    dns = lab.dns_server(records)
    docd = lab.docd(f"[Upstream]\nURI={dns.uri}\n{more}", **options)
    docd.dns = dns
    return docd


def objects(result):
    """What docctl printed with --json."""
    return [json.loads(line) for line in result.stdout.splitlines()]


def docctl_as_nobody(lab, *arguments, env=None):
    require(os.geteuid() == 0, "changing the user needs root")
    copy = lab.dir / "docctl"  # the build may be in a private home
    if not copy.exists():
        shutil.copy(program("docctl"), copy)
    return run(copy, *arguments, env=env, user=NOBODY, group=NOBODY, extra_groups=[], cwd="/")


class Connection(contextlib.AbstractContextManager):
    """varlink with nothing in between, for what a client library would not send."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE_S)
        self.socket.connect(str(path))
        self._pending = b""

    def __exit__(self, *_):
        self.socket.close()

    def send(self, method, parameters=None, **flags):
        call = {"method": method, "parameters": parameters or {}} | flags
        self.socket.sendall(json.dumps(call).encode() + b"\0")

    def receive(self):
        """The next reply, or None once docd has closed the connection."""
        while b"\0" not in self._pending:
            try:
                data = self.socket.recv(65536)
            except ConnectionResetError:
                return None
            if not data:
                return None
            self._pending += data
        text, _, self._pending = self._pending.partition(b"\0")
        return json.loads(text)

    def call(self, method, parameters=None, **flags):
        self.send(method, parameters, **flags)
        return self.receive()
