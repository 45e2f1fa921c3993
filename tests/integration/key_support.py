"""What the tests of key folders share."""

import os
from pathlib import Path

from curve_support import ZONE
from rig import docctl, free_port, namespaces, require, run

SETTINGS = {"edhoc": "EDHOC", "oscore": "OSCORE", "psk": "PSK", "group": "Group"}
NO_LEAK_CHECK = {"ASAN_OPTIONS": "detect_leaks=0"}  # it needs ptrace, which a change of user ends


def require_real_root():
    is_real_root = os.geteuid() == 0 and "4294967295" in Path("/proc/self/uid_map").read_text()
    require(is_real_root, "only root can change its user")


def cover(lab, path):
    """Gives this test an empty folder, on a disk, in place of the machine's."""
    folder = lab.dir / f"cover{path.replace('/', '-')}"
    folder.mkdir()
    run("mount", "--bind", folder, path, check=True)
    return folder


def cover_etc(lab):
    """Gives this test an /etc that it can add to, with an empty /etc/docd."""
    layers = lab.dir / "layers"
    layers.mkdir()
    namespaces.empty_folder(layers)
    lab.callback(run, "umount", "-l", layers)
    options = f"lowerdir=/etc,upperdir={layers}/upper,workdir={layers}/work"
    for name in ("upper", "work"):
        (layers / name).mkdir()
    result = run("mount", "-t", "overlay", "overlay", "-o", options, "/etc")
    require(result.returncode == 0, f"no overlay on /etc: {result.stderr}")
    Path("/etc/docd").mkdir(exist_ok=True)
    cover(lab, "/etc/docd")
    return Path("/etc/docd")


class Site:
    """A gateway with one folder for every kind of key. docctl runs in `outbox`."""

    def __init__(self, lab, more="", *, start=True, **options):
        self.lab, self.folder, self.outbox = lab, lab.dir / "devices", lab.dir / "outbox"
        self.folder.mkdir(exist_ok=True)
        self.outbox.mkdir()
        self.uris = dict.fromkeys(SETTINGS, f"coap://127.0.0.1:{free_port()}/")
        self.uris["psk"] = f"coaps://127.0.0.1:{free_port()}/"
        self.docd = lab.docd(
            f"[Upstream]\nURI={lab.dns_server(ZONE).uri}\n"
            f"[Listen]\nURI={self.uris['psk']}\nPSK={self.folder}\n"
            f"[Listen]\nURI={self.uris['edhoc']}\n"
            f"EDHOC={self.folder}\nOSCORE={self.folder}\nGroup={self.folder}\n{more}",
            start=start,
            **options,
        )

    def docctl(self, *arguments, **options):
        return self.docd.docctl(*arguments, cwd=self.outbox, **options)

    def stub(self, key, **options):
        """A device with this key file, which keeps its session and caches nothing."""
        kind = key.suffix[1:]
        upstream = f"[Upstream]\nURI={self.uris[kind]}\n{SETTINGS[kind]}={key}\n"
        return self.lab.docd(f"{upstream}[Resolver]\nCacheSize=0\nServeStale=0", **options)

    def serves(self, key):
        """Whether a device that starts afresh with this key gets an answer."""
        kind = key.suffix[1:]
        flags = [f"--{kind}", key, "--state-directory", self.lab.dir / "state", "-4"]
        return docctl("query", f"@{self.uris[kind]}", *flags, "name1.test").returncode == 0


def is_shut_out(stub):
    """Waits only briefly: the caller has seen that this stub is served."""
    stub.reload(f"{stub.config}\nTimeout=400ms")
    return stub.docctl("query", "-4", "name2.test").returncode == 3
