"""Drives nss_probe.c: one long-lived program that looks names up through real glibc."""

import errno
import fcntl
import functools
import json
import os
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from rig import BUILD, ROOT, programs, require_program, run

# [status, errno, h_errno], as the plugin returns them
SUCCESS = [1, 0, 0]
NOT_FOUND = [0, errno.ENOENT, 1]
TRY_AGAIN = [-2, errno.EAGAIN, 2]
UNAVAILABLE = [-1, errno.ECONNREFUSED, 2]
SHORT_BUFFER = [-2, errno.ERANGE, -1]


@functools.cache
def executable():
    """Built once a build folder, with the sanitizers if the plugin has them."""
    source, path = Path(__file__).with_suffix(".c"), BUILD / "nss_probe"
    sanitize = ["-fsanitize=address"] if programs.sanitizer_runtime(programs.PLUGIN) else []
    with (BUILD / "nss_probe.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        newest = max(source.stat().st_mtime, programs.PLUGIN.stat().st_mtime)
        if not path.exists() or path.stat().st_mtime < newest:
            run(require_program("cc"), "-D_GNU_SOURCE", *sanitize, "-o", path, source, check=True)
    return path


def command_for_arm(folder):
    """Builds the probe and the plugin for 32-bit ARM, and returns a Probe's `command`."""
    compiler = [require_program("arm-linux-gnueabihf-gcc"), "-D_GNU_SOURCE"]
    emulator = [require_program("qemu-arm"), "-L", "/usr/arm-linux-gnueabihf"]
    probe, plugin = folder / "arm_probe", folder / programs.PLUGIN.name
    patterns = ("nss/*.c", "src/host/*.c", "src/hash/siphash.c", "src/wire/wire.c")
    sources = [path for pattern in patterns for path in ROOT.glob(pattern)]
    flags = ["-shared", "-fPIC", "-D_FILE_OFFSET_BITS=64", "-D_TIME_BITS=64"]
    flags += [f"-Wl,-soname,{plugin.name}", f"-I{ROOT}", f"-I{ROOT}/include"]
    run(*compiler, *flags, "-o", plugin, *sources, check=True)
    run(*compiler, "-o", probe, Path(__file__).with_suffix(".c"), check=True)
    return [*emulator, probe, plugin]


class Probe:
    """`line` is what follows "hosts:" in nsswitch.conf. `options` go to Popen."""

    def __init__(
        self, lab, runtime_dir, line="doc", *, program=None, env=None, command=None, **options
    ):
        self._process = subprocess.Popen(
            [*(command or [program or executable(), programs.PLUGIN]), line],
            env=programs.environment({"DOCD_RUNTIME_DIR": runtime_dir} | (env or {})),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )
        lab.callback(self._close)

    def _close(self):
        try:
            _, errors = self._process.communicate(timeout=60)
        finally:
            self._process.kill()
        assert (self._process.returncode, errors) == (0, "")

    def send(self, command, name="-", number=0):
        self._process.stdin.write(f"{command} {name} {int(number)}\n")
        self._process.stdin.flush()

    def receive(self):
        line = self._process.stdout.readline()
        assert line.endswith("\n"), self._process.stderr.read()
        return json.loads(line)

    def __call__(self, command, name="-", number=0):
        self.send(command, name, number)
        return self.receive()

    def resolve(self, name, family=socket.AF_UNSPEC):
        """The sorted addresses from getaddrinfo, or its EAI_ error."""
        result = self("addrinfo", name, family)
        return result["error"] or sorted(result["addresses"])

    def status(self, name):
        return self("tuples", name, 1024)["status"]

    def is_shared(self, name):
        """Whether the name resolves with no system call. Look something up first."""
        return self("confined", name)["status"] == 0


def stub(lab, records="", resolver="", **options):
    """A DNS server, a docd that asks it, and a Probe that asks docd."""
    server = lab.dns_server(records)
    docd = lab.docd(f"[Upstream]\nURI={server.uri}\n[Resolver]\n{resolver}", **options)
    return server, docd, Probe(lab, docd.runtime_dir)


@contextmanager
def frozen(docd):
    os.kill(docd.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, docd.pid, os.WSTOPPED)
    try:
        yield
    finally:
        os.kill(docd.pid, signal.SIGCONT)
