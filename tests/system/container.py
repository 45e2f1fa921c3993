"""A Debian root with real systemd, booted by systemd-nspawn on a network of its own."""

import subprocess
from pathlib import Path

from rig import wait_until

NSPAWN = [
    *("systemd-nspawn", "--quiet", "--register=no", "--keep-unit", "--link-journal=no"),
    *("--timezone=off", "--console=pipe"),
]
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND": "noninteractive"}


class Container:
    def __init__(self, root):
        self.root = root
        self._nspawn = self._init = None

    def path(self, inside):
        return self.root / inside.lstrip("/")

    def download(self, packages):
        """Fills apt's cache, by the host's name server: the container's knows no mirror."""
        command = [*NSPAWN, "-D", self.root, "--resolv-conf=bind-host", "--as-pid2"]
        command += ["apt-get", "install", "-y", "--download-only", "--no-install-recommends"]
        subprocess.run([*command, *packages.split()], stdin=subprocess.DEVNULL, check=True)

    def boot(self, *options):
        command = [*NSPAWN, "-D", self.root, "--private-network", "--resolv-conf=off", *options]
        self._nspawn = subprocess.Popen(
            [*command, "--boot"], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
        )
        self._init = wait_until(self._find_init, "systemd to start")
        wait_until(self._is_up, "the boot to finish", timeout=120)

    def _find_init(self):
        assert self._nspawn.poll() is None, "systemd-nspawn ended"
        pid = self._nspawn.pid
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            try:
                if Path(f"/proc/{child}/comm").read_text() == "systemd\n":
                    return child
            except OSError:
                continue
        return None

    def _is_up(self):
        return self.run("systemctl is-system-running").stdout.strip() in ("running", "degraded")

    def shut_down(self):
        if self._nspawn:
            self._nspawn.terminate()
            self._nspawn.wait(120)
        self._nspawn = self._init = None

    def run(self, script):
        """Runs a script in /root: in the booted system, or else beside it with our network."""
        enter = [*NSPAWN, "-D", self.root, "--resolv-conf=off", "--as-pid2"]
        if self._init:
            enter = ["nsenter", "--all", "--target", self._init]
        return subprocess.run(
            [*enter, "bash", "-e", "-o", "pipefail", "-c", f"cd /root\n{script}"],
            env=ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )

    def sh(self, script):
        """The output of a script that must succeed."""
        result = self.run(script)
        if result.returncode != 0:
            journal = self.run("journalctl --no-pager -n 40 -u 'docd*'").stdout
            raise AssertionError(
                f"{script}\n--- exit {result.returncode}\n{result.stdout}{journal}"
            )
        return result.stdout
