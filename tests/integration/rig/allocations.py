"""Allocations that a test can make fail under a running program."""

import struct
from pathlib import Path

from .programs import run

_NEVER = 2**31 - 1


def build_shim(folder):
    shim = folder / "allocation_shim.so"
    source = Path(__file__).with_name("allocation_shim.c")
    # With tail calls, LeakSanitizer still knows the loader's allocations, which it excuses.
    flags = ["-O2", "-shared", "-fPIC", "-fno-builtin", "-D_GNU_SOURCE"]
    run("cc", *flags, "-o", shim, source, check=True)
    return shim


class Allocations:
    """Steers the program started with `env`. Counts OpenSSL and GnuTLS, or all the rest."""

    def __init__(self, folder, shim, *, crypto=False):
        self.crypto = crypto
        self._file = folder / "allocation_plan"
        self._file.touch()
        self.allow_all()
        self.env = {
            "LD_PRELOAD": shim,
            "ALLOCATION_SHIM_PLAN": self._file,
            "ASAN_OPTIONS": "verify_asan_link_order=0:handle_abort=1",
        }

    @property
    def counted(self):
        """Since the last fail() or allow_all()."""
        return struct.unpack("4i", self._file.read_bytes())[3]

    def fail(self, number, *, lasting=False):
        """Fails the allocation with this number, from 1; if `lasting`, all later ones too."""
        self._write(_NEVER, _NEVER)  # so that the old count never meets the new plan
        self._write(number, _NEVER if lasting else number)

    def allow_all(self):
        self._write(_NEVER, _NEVER)

    def _write(self, first, last):
        with self._file.open("r+b") as file:  # it is mapped, so it must not be truncated
            file.write(struct.pack("4i", self.crypto, first, last, 0))
