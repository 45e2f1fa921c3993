"""Clocks that a test can move under a running program."""

import struct
import time
from pathlib import Path

from .programs import program, run, sanitizer_runtime


class Clock:
    """Programs started with `env` see this clock: lab.docd(config, env=clock.env)."""

    def __init__(self, folder):
        shim = folder / "clock_shim.so"
        source = Path(__file__).with_name("clock_shim.c")
        run("cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-o", shim, source, check=True)
        self._file = folder / "clock_offsets"
        self._file.touch()
        self._monotonic_s = 0
        self._move(wall_s=0, boot_s=0)
        self.env = {
            "LD_PRELOAD": f"{sanitizer_runtime(program('docd'))} {shim}",
            "CLOCK_SHIM_OFFSETS": self._file,
        }

    def set(self, timestamp):
        """Steps the wall clock to a Unix time, as NTP does."""
        self._move(int(timestamp - time.time()), self._boot_s)

    def suspend(self, seconds):
        """Lets time pass as in system sleep, which CLOCK_MONOTONIC does not count."""
        self._move(self._wall_s + seconds, self._boot_s + seconds)

    def advance(self, seconds):
        """Lets time pass on every clock. A program notices when it next wakes."""
        self._monotonic_s += seconds
        self.suspend(seconds)

    def _move(self, wall_s, boot_s):
        self._wall_s, self._boot_s = wall_s, boot_s
        with self._file.open("r+b") as file:  # it is mapped, so it must not be truncated
            file.write(struct.pack("qqq", wall_s, boot_s, self._monotonic_s))
