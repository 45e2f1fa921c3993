"""The device client does EDHOC through PSA, on the host, against a real docd."""

import itertools
import subprocess

import pytest
from board import STATUSES, cmake_build

from curve_support import ZONE
from rig import ROOT, Lab, keygen, run

CHECKED = "-fsanitize=address,undefined"


@pytest.fixture
def lab():
    with Lab() as lab:
        yield lab


def build(folder, *options):
    """edhoc_device, with the key that is in `folder`."""
    flags = ["-DDOCD_PROGRAMS=OFF", "-DDOCD_WERROR=ON", f"-DCMAKE_C_FLAGS={CHECKED}"]
    cmake_build(ROOT, folder / "build", "-DDOC_CRYPTO=psa", *flags, *options)
    sources = [ROOT / "tests/firmware/edhoc_device.c", next(folder.rglob("libdoc.a"))]
    flags = [CHECKED, f"-I{ROOT}/include", f"-I{folder}", "-lmbedcrypto"]
    run("cc", "-Wall", "-Werror", *sources, *flags, "-o", folder / "device", check=True)
    return folder / "device"


def test_lookups_repair_and_renewal(lab):
    link = lab.gateway("edhoc", lab.dns_server(ZONE))
    keys = keygen("edhoc", lab.dir, "sensor", "--c-header", "--gateway", link.edhoc.gateway)
    program = build(lab.dir, "-DDOC_WITH_EDHOC=ON")
    assert "libmbedcrypto" in (libraries := run("ldd", program).stdout)
    assert "libcrypto" not in libraries
    link.docd.reload(link.docd.config.replace("[Upstream]", f"EDHOC={keys.gateway}\n[Upstream]"))
    relay = lab.relay(link.port)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    device = lab.enter_context(subprocess.Popen([program, str(relay.port)], **pipes))
    lab.callback(device.kill)

    def tell(line):
        """The answers, and how many different datagrams and handshakes they took."""
        relay.captured.clear()
        print(line, file=device.stdin, flush=True)
        answers = device.stdout.readline().split()
        handshakes = sum(b".well-known" in data for data in set(relay.up))
        return answers, len(set(relay.up + relay.down)), handshakes

    assert tell("name1.test") == (["192.0.2.1"], 4, 1)
    assert tell("name2.test") == (["192.0.2.2"], 2, 0)
    tell("+86400")
    assert tell("name3.test name4.test") == (["192.0.2.3", "192.0.2.4"], 6, 1)
    tell("+1")
    link.docd.restart()
    assert tell("name5.test") == (["192.0.2.5"], 6, 1)

    tell("+86400")
    numbers = itertools.count()  # message_2 is lost, and then the answer
    relay.tamper = lambda d: d.data if d.up or next(numbers) not in (0, 2) else None
    assert tell("name6.test")[0] == ["192.0.2.6"]


def test_a_library_without_edhoc_says_so(lab):
    keygen("edhoc", lab.dir, "sensor", "--c-header")
    assert STATUSES[run(build(lab.dir), 1, input="").returncode] == "UNSUPPORTED"
