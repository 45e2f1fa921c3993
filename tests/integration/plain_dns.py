"""What the tests of port 53 and of the resolver share."""

import json
import socket

import dns.message
import dns.rdatatype

from rig.support import PATIENCE_S

A_TEST = "a.test. 60 A 192.0.2.1"


def upstream(server, *lines):
    return "\n".join(["[Upstream]", f"URI={server.uri}", *lines, ""])


def resolver(*lines):
    return "\n".join(["[Resolver]", *lines, ""])


def records(section):
    """A section as ["a.test. CNAME", ...], in the order of the message."""
    return [f"{rrset.name} {dns.rdatatype.to_text(rrset.rdtype)}" for rrset in section]


def signature(name, covered, ttl=60):
    """A zone-file line with an RRSIG that is well-formed, though it proves nothing."""
    return f"{name} {ttl} RRSIG {covered} 13 2 60 20400101000000 20200101000000 1 test. AAAA"


def statistics(docd):
    return json.loads(docd.docctl("statistics", "--json", check=True).stdout)


class Client:
    """A socket to docd's dns:// listener, on which many questions can be open."""

    def __init__(self, lab, docd, *, tcp=False, source="127.0.0.1", host="127.0.0.1"):
        self.tcp = tcp
        kind = socket.SOCK_STREAM if tcp else socket.SOCK_DGRAM
        self.socket = lab.enter_context(socket.socket(socket.AF_INET, kind))
        self.socket.settimeout(PATIENCE_S)
        self.socket.bind((source, 0))
        self.socket.connect((host, docd.dns_port))

    def frame(self, wire):
        return len(wire).to_bytes(2) + wire if self.tcp else wire

    def send_wire(self, wire):
        self.socket.sendall(self.frame(wire))

    def send(self, name, rdtype="A", **options):
        self.send_wire(dns.message.make_query(name, rdtype, **options).to_wire())

    def _read(self, count):
        data = b""
        while len(data) < count:
            more = self.socket.recv(count - len(data))
            assert more, "docd closed the connection"
            data += more
        return data

    def receive_wire(self):
        return self._read(int.from_bytes(self._read(2))) if self.tcp else self.socket.recv(65535)

    def receive(self):
        return dns.message.from_wire(self.receive_wire())

    def is_closed(self):
        """Waits for the next thing that docd does, and says whether that was to close."""
        try:
            return self.socket.recv(1) == b""
        except ConnectionResetError:
            return True
