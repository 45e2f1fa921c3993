"""The example firmware, built once and run under QEMU."""

import fcntl
import re
import socket
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path

import dns.rdata
import dns.rdatatype
import slip_bridge

from rig import BUILD, ROOT, docctl, require_program, run
from rig.keys import OscorePair
from rig.support import PATIENCE_S

STATUSES = re.findall(r"^    DOC_(\w+),", (ROOT / "include/doc/status.h").read_text(), re.MULTILINE)
STACK_BUDGET = 1000


def cmake_build(source, build, *options):
    run("cmake", "-S", source, "-B", build, "-GNinja", *options, check=True)
    run("cmake", "--build", build, "--parallel", 2, check=True)


def amalgamate(folder):
    """Returns libdoc.c. With `folder` on the include path, its header is <doc/doc.h>."""
    run(ROOT / "scripts/amalgamate", folder / "doc", check=True)
    return folder / "doc/libdoc.c"


def toolchain(cpu):
    require_program("riscv64-unknown-elf-gcc" if cpu == "rv32" else "arm-none-eabi-gcc")
    return f"-DCMAKE_TOOLCHAIN_FILE={ROOT}/cmake/toolchains/{cpu}.cmake"


@dataclass
class Firmware:
    elf: Path
    key: OscorePair


def build_example():
    """Test processes share the build, and with it a key that only ever protects test data."""
    folder = BUILD / "firmware"
    folder.mkdir(parents=True, exist_ok=True)
    header, gateway = folder / "sensor.device.h", folder / "sensor.gateway.oscore"
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not header.exists():
            docctl("keygen", "oscore", "sensor", "--c-header", cwd=folder, check=True)
        options = (toolchain("cortex-m3"), f"-DKEY_HEADER={header}", "-DDOCD_WERROR=ON")
        cmake_build(ROOT / "examples/firmware", folder, *options)
    found = re.findall(r'^(\w+),hex,"(\w*)"', gateway.read_text(), re.MULTILINE)
    fields = {name: bytes.fromhex(value) for name, value in found}
    secret, salt = fields["master_secret"], fields.get("master_salt", b"")
    ids = fields["recipient_id"], fields.get("sender_id", b"")
    return Firmware(folder / "example.elf", OscorePair(header, gateway, secret, salt, *ids))


@dataclass
class Result:
    status: str  # such as "OK" for DOC_OK
    records: list  # as in a zone file
    ttls: list


class Board:
    """Its network UART leads to a UDP port; its flash is the files slot0 and slot1 in `dir`."""

    def __init__(self, lab, firmware, port, *qemu_options):
        self.dir, self.stack_used = lab.dir, 0
        self._firmware, self._port, self._options = firmware, port, qemu_options
        self._qemu = None
        lab.callback(self.power_off)
        self.power_on()

    def power_on(self):
        (network, uart0), (console, uart1) = socket.socketpair(), socket.socketpair()
        command = [require_program("qemu-system-arm"), "-M", "lm3s6965evb", *self._options]
        command += ["-display", "none", "-monitor", "none", "-nic", "none"]
        command += ["-semihosting-config", "enable=on,target=native", "-kernel", self._firmware.elf]
        fds = (uart0.fileno(), uart1.fileno())
        for fd in fds:
            command += ["-chardev", f"socket,id=u{fd},fd={fd}", "-serial", f"chardev:u{fd}"]
        with uart0, uart1:
            self._qemu = subprocess.Popen(command, cwd=self.dir, pass_fds=fds)
        console.settimeout(3 * PATIENCE_S)
        self._sockets, self._console = (network, console), console.makefile("rw")
        arguments = (network, "127.0.0.1", self._port)
        self._bridge = threading.Thread(target=slip_bridge.bridge, args=arguments)
        self._bridge.start()
        assert self.result().status == "OK"

    def power_off(self):
        if self._qemu:
            self._qemu.kill()
            self._qemu.wait()
            self._qemu = None
            self._bridge.join()
            for stream in (self._console, *self._sockets):
                stream.close()

    def type(self, command):
        print(command, file=self._console, flush=True)

    def result(self, rdtype="A"):
        """Reads the output of one command. Whatever it was, the stack must be within budget."""
        records, ttls = [], []
        while (words := self._console.readline().split())[0] == "record":
            data = bytes.fromhex(words[4])
            records.append(dns.rdata.from_wire("IN", rdtype, data, 0, len(data)).to_text())
            ttls.append(int(words[2]))
        self.stack_used = int(words[3])
        assert self.stack_used <= STACK_BUDGET
        return Result(STATUSES[int(words[1])], sorted(records), ttls)

    def configure(self, **settings):
        for name, value in settings.items():
            self.type(f"{name} {value}")
            assert self.result().status == "OK"

    def start(self, name, rdtype="A"):
        self.type(f"resolve {dns.rdatatype.from_text(rdtype):d} {name}")

    def resolve(self, name, rdtype="A"):
        self.start(name, rdtype)
        return self.result(rdtype)
