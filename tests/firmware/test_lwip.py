"""An unmodified program on lwIP from Debian's source package, against a docd gateway."""

import itertools
import select
import socket
import struct
import subprocess
import threading

import pytest
from board import amalgamate
from sources import debian_source

from rig import ROOT, Lab, free_port, keygen, run

ZONE = "\n".join(
    [
        "both.test. 300 A 192.0.2.1",
        "both.test. 300 AAAA 2001:db8::1",
        "www.test. 300 CNAME both.test.",
        "six.test. 300 AAAA 2001:db8::6",
        *(f"huge.test. 300 AAAA 2001:db8::1:{i}" for i in range(1, 41)),
    ]
)
HERE, PORT = ROOT / "tests/firmware/lwip", ROOT / "ports/lwip"


@pytest.fixture
def lab():
    with Lab() as lab:
        yield lab


def build(folder, ipv6):
    lwip = debian_source("lwip")
    unix = next(path for path in (lwip / "port", lwip / "contrib/ports/unix/port") if path.exists())
    flags = [f"-DLWIP_IPV6={ipv6}", f"-I{HERE}", f"-I{PORT}", f"-I{folder}"]
    flags += ["-isystem", lwip / "src/include", "-isystem", unix / "include"]
    ours = [amalgamate(folder), PORT / "doc_lwip.c", *HERE.glob("*.c")]
    checks = ["-Wall", "-Wextra", "-Werror", "-fsanitize=address"]
    run("cc", *flags, *checks, "-c", *ours, cwd=folder, check=True)
    theirs = [*lwip.glob("src/core/**/*.c"), *lwip.glob("src/api/*.c"), unix / "sys_arch.c"]
    theirs.append(lwip / "src/netif/ethernet.c")
    whole = [*theirs, *folder.glob("*.o"), "-fsanitize=address", "-pthread"]
    # As Debian 12 patches it, sockets.c has functions that link only with Debian's lwipopts.h.
    whole += ["-ffunction-sections", "-Wl,--gc-sections"]
    run("cc", *flags, "-w", *whole, "-o", folder / "program", check=True)
    return folder / "program"


class Program:
    """Its IP packets for port 5683 go on to `port` on loopback, and no others go anywhere."""

    def __init__(self, lab, program, port, *arguments):
        self.ports_asked = []
        self._wire, other_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._udp = lab.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self._udp.connect(("127.0.0.1", port))
        lab.enter_context(self._wire)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with other_end:
            command = [program, str(other_end.fileno()), *arguments]
            self._process = subprocess.Popen(command, pass_fds=[other_end.fileno()], **pipes)
        router = threading.Thread(target=self._route)
        router.start()
        lab.callback(router.join)
        lab.enter_context(self._process)
        lab.callback(self._process.kill)

    def _route(self):
        while True:
            if self._udp in select.select([self._wire, self._udp], [], [])[0]:
                self._reply(self._udp.recv(1500))
            elif packet := self._wire.recv(1500):
                self._forward(packet)
            else:
                return

    def _forward(self, packet):
        self.ports_asked.append(int.from_bytes(packet[22:24]))
        if self.ports_asked[-1] == 5683:
            self._last = packet
            self._udp.send(packet[28:])

    def _reply(self, data):
        last = self._last
        ip = struct.pack("!BxH4xBB2x", 0x45, 28 + len(data), 64, 17) + last[16:20] + last[12:16]
        self._wire.send(ip + last[22:24] + last[20:22] + struct.pack("!H2x", 8 + len(data)) + data)

    def ask(self, call, name):
        print(call, name, file=self._process.stdin, flush=True)
        return self._process.stdout.readline().strip().lower()


@pytest.mark.parametrize("ipv6", [1, 0])
def test_lookups_go_through_libdoc(lab, ipv6):
    key = keygen("oscore", lab.dir, "sensor", "--c-header")
    binary, port = build(lab.dir, ipv6), free_port()
    listen = f"[Listen]\nURI=coap://127.0.0.1:{port}/\nOSCORE={key.gateway}"
    lab.docd(f"{listen}\n[Upstream]\nURI={lab.dns_server(ZONE).uri}")
    relay = lab.relay(port)

    unready = Program(lab, binary, relay.port, "without libdoc set up")
    assert unready.ask("any", "both.test") == "failed"
    assert unready.ask("any", "192.0.2.9") == "192.0.2.9"
    assert unready.ports_asked == []

    program = Program(lab, binary, relay.port)
    assert program.ask("any", "localhost") == "127.0.0.1"
    assert program.ask("4", "192.0.2.9") == "192.0.2.9"
    assert program.ask("4", "2001:db8::9") == "failed"
    assert not ipv6 or program.ports_asked == []
    for call in ("gethostbyname", "any", "4"):
        assert program.ask(call, "www.test") == "192.0.2.1"
        assert program.ask(call, "none.test") == "failed"
    assert program.ask("4", "six.test") == "failed"
    assert program.ask("any", "six.test") == ("2001:db8::6" if ipv6 else "failed")
    if ipv6:
        assert program.ask("6", "both.test") == "2001:db8::1"
        assert program.ask("6", "huge.test").startswith("2001:db8::1:")

    numbers = itertools.count()  # a request is lost, and then a response
    relay.tamper = lambda datagram: None if next(numbers) in (0, 2) else datagram.data
    assert program.ask("any", "both.test") == "192.0.2.1"
    assert set(program.ports_asked) == {5683}
    assert not any(b"test" in datagram.data for datagram in relay.captured)
