"""The device client does EDHOC through PSA, on the host and on a Cortex-M3, against a real docd."""

import itertools
import shlex
import subprocess

import pytest
from board import STATUSES, Board, Firmware, cmake_build, toolchain
from sources import debian_source

from curve_support import ZONE
from rig import ROOT, Lab, free_port, keygen, run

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


def build_example(folder):
    """The example with Mbed TLS. Its settings are those of one version, so that is Debian 12's."""
    mbedtls, ours = debian_source("mbedtls", "bookworm"), ROOT / "tests/firmware/mbedtls"
    shared = ["-mcpu=cortex-m3", "-mthumb", "--specs=nano.specs", f"-isystem{mbedtls}/include"]
    shared.append(f"-DMBEDTLS_CONFIG_FILE=<{ours}/config.h>")
    names = "aes bignum ccm cipher cipher_wrap constant_time ecdh ecp ecp_curves md platform_util"
    sources = [mbedtls / f"library/{name}.c" for name in (*names.split(), "sha256")]
    sources += [*mbedtls.glob("library/psa_crypto*.c"), ours / "platform.c"]
    flags = ["-Os", "-ffunction-sections", "-fdata-sections", f"-I{ROOT}/examples/firmware"]
    flags += [f"-I{ROOT}/include", "-nostdlib", "-r", "-o", folder / "mbedtls.o"]
    options = [toolchain("cortex-m3"), "-DDOC_CRYPTO=psa", "-DDOC_WITH_EDHOC=ON"]
    run("arm-none-eabi-gcc", *shared, *flags, *sources, check=True)
    options += [f"-DDOC_PSA_LIBRARY={folder}/mbedtls.o", f"-DKEY_HEADER={folder}/sensor.device.h"]
    options += [
        f"-DCMAKE_C_FLAGS={shlex.join(shared)}",
        "-DCMAKE_EXE_LINKER_FLAGS=-Wl,--gc-sections",
    ]
    cmake_build(ROOT / "examples/firmware", folder / "build", *options)
    return Firmware(folder / "build/example.elf", None, "cortex-m3", stack_budget=3200)


def test_on_a_cortex_m3(lab):
    """Prints the figures of docs/firmware.md when run with -s."""
    keys, port = keygen("edhoc", lab.dir, "sensor", "--c-header"), free_port()
    listen = f"[Listen]\nURI=coap://127.0.0.1:{port}/\nEDHOC={keys.gateway}"
    gateway = lab.docd(f"{listen}\n[Upstream]\nURI={lab.dns_server(ZONE).uri}")
    firmware, relay = build_example(lab.dir), lab.relay(port)
    board = Board(lab, firmware, relay.port)
    assert board.host("name1.test").records == ["192.0.2.1"]
    gateway.restart()
    assert board.resolve("name2.test").records == ["192.0.2.2"]
    assert sum(b".well-known" in data for data in set(relay.up)) >= 2
    assert not (lab.dir / "slot0").exists()
    print(f"stack: {board.stack_used} bytes")
    library = next(lab.dir.rglob("libdoc.a"))
    print(run("arm-none-eabi-size", firmware.elf, library, check=True).stdout)


def test_a_library_without_edhoc_says_so(lab):
    keygen("edhoc", lab.dir, "sensor", "--c-header")
    assert STATUSES[run(build(lab.dir), 1, input="").returncode] == "UNSUPPORTED"
