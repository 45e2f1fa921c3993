"""What the figures were measured on."""

import os
import platform
import re
from pathlib import Path

from harness import experiment, peers
from rig import program, run


def main():
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    versions = ", ".join(f"{name} {peers.version(name)}" for name in peers.PACKAGES)
    ours = run(program("docd"), "--version").stdout.splitlines()[0]
    return (
        f"- {os.cpu_count()} cores, {model[1] if model else platform.machine()}\n"
        f"- {system}, Linux {'.'.join(platform.release().split('.')[:2])}\n"
        f"- {ours}; Debian's packages {versions}\n"
    )


if __name__ == "__main__":
    experiment(main)
