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
QEMU = {
    "cortex-m3": ("qemu-system-arm", "-M", "lm3s6965evb"),
    "cortex-m0plus": ("qemu-system-arm", "-M", "microbit"),
    "rv32": ("qemu-system-riscv32", "-M", "virt", "-bios", "none"),
}
STACK_BUDGET, HOST_STACK_BUDGET = 1000, 1300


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
    cpu: str
    stack_budget: int = STACK_BUDGET


def build_example(cpu="cortex-m3"):
    """Test processes share the build, and with it a key that only ever protects test data."""
    folder = BUILD / f"firmware-{cpu}"
    folder.mkdir(parents=True, exist_ok=True)
    header, gateway = folder / "sensor.device.h", folder / "sensor.gateway.oscore"
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not header.exists():
            docctl("keygen", "oscore", "sensor", "--c-header", cwd=folder, check=True)
        options = (toolchain(cpu), f"-DKEY_HEADER={header}", "-DDOCD_WERROR=ON")
        cmake_build(ROOT / "examples/firmware", folder, *options)
    found = re.findall(r'^(\w+),hex,"(\w*)"', gateway.read_text(), re.MULTILINE)
    fields = {name: bytes.fromhex(value) for name, value in found}
    secret, salt = fields["master_secret"], fields.get("master_salt", b"")
    ids = fields["recipient_id"], fields.get("sender_id", b"")
    return Firmware(folder / "example.elf", OscorePair(header, gateway, secret, salt, *ids), cpu)


@dataclass
class Result:
    status: str  # such as "OK" for DOC_OK
    records: list  # as in a zone file
    ttls: list


class Board:
    """Its UART leads to a UDP port; its flash is the files slot0 and slot1 in `dir`."""

    def __init__(self, lab, firmware, port, *qemu_options):
        self.dir, self.stack_used = lab.dir, 0
        self._firmware, self._port, self._options = firmware, port, qemu_options
        self.stack_budget = firmware.stack_budget
        self._qemu = None
        lab.callback(self.power_off)
        self.power_on()

    def power_on(self):
        (network, uart), (console, tty) = socket.socketpair(), socket.socketpair()
        qemu, *machine = QEMU[self._firmware.cpu]
        command = [require_program(qemu), *machine, *self._options]
        command += ["-display", "none", "-monitor", "none", "-nic", "none", "-semihosting"]
        command += ["-chardev", f"socket,id=uart,fd={uart.fileno()}", "-serial", "chardev:uart"]
        command += ["-kernel", self._firmware.elf]
        with uart, tty:
            streams = {"stdin": tty, "stdout": tty, "pass_fds": [uart.fileno()]}
            self._qemu = subprocess.Popen(command, cwd=self.dir, **streams)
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
        while (words := self._console.readline().split())[0] != "status":
            if words[0] == "refused":
                continue
            data = bytes.fromhex(words[4])
            kind = rdtype or ("A" if len(data) == 4 else "AAAA")
            records.append(dns.rdata.from_wire("IN", kind, data, 0, len(data)).to_text())
            ttls.append(int(words[2]))
        self.stack_used = max(self.stack_used, int(words[3]))
        assert self.stack_used <= self.stack_budget
        return Result(STATUSES[int(words[1])], sorted(records), ttls)

    def refusal(self):
        """Waits for the cause of a refusal, which must come before the lookup's end."""
        word, status = self._console.readline().split()[:2]
        assert word == "refused"
        return STATUSES[int(status)]

    def host(self, name):
        self.stack_budget = max(self.stack_budget, HOST_STACK_BUDGET)
        self.type(f"host {name}")
        return self.result(None)

    def configure(self, **settings):
        for name, value in settings.items():
            self.type(f"{name} {value}")
            assert self.result().status == "OK"

    def start(self, name, rdtype="A"):
        self.type(f"resolve {dns.rdatatype.from_text(rdtype):d} {name}")

    def resolve(self, name, rdtype="A"):
        self.start(name, rdtype)
        return self.result(rdtype)
