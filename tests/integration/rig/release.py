"""The first release, built from the repository's history, for tests of old against new.

old = release.build()
gateway = lab.gateway("oscore", dns, build=old)
stub = lab.docd(gateway.upstream(), build=old)  # its docctl() and getent() are the old ones too
run(old / "bin/docctl", "status", env={"DOCD_RUNTIME_DIR": new.runtime_dir})
getent("ahosts", "a.test", runtime_dir=new.runtime_dir, env={"LD_LIBRARY_PATH": old / "lib"})
"""

import fcntl
import os
import re
import shutil

import pytest

from .keys import KeyPair, OscorePair
from .programs import BUILD, run
from .support import ROOT

COMMIT = "b23a4bd"
SOURCE = BUILD / f"release-{COMMIT}"


def _git(*arguments, **options):
    return run("git", "-c", "safe.directory=*", "-C", ROOT, *arguments, **options)


def _unpack(tree):
    has_history = shutil.which("git") and _git("cat-file", "-e", COMMIT).returncode == 0
    if not has_history:
        pytest.skip(f"this copy of the tree has no history to build {COMMIT} from")
    archive = tree.with_suffix(".tar")
    shutil.rmtree(tree, ignore_errors=True)
    tree.mkdir()
    _git("archive", "--output", archive, COMMIT, check=True)
    run("tar", "-xf", archive, "-C", tree, check=True)
    archive.unlink()


def _compile(folder):
    _unpack(SOURCE)
    # Unoptimised, which compiles fastest.
    options = ["-GNinja", "-DCMAKE_BUILD_TYPE=None", "-DDOC_WITH_EDHOC=ON"]
    run("cmake", "-S", SOURCE, "-B", folder, *options, check=True)
    run("cmake", "--build", folder, "--parallel", os.cpu_count(), check=True, timeout=900)


def build():
    """The folder with its bin/ and lib/. The first call builds it; its tree is at SOURCE."""
    folder, done = SOURCE / "build", SOURCE / "complete"
    with SOURCE.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            _compile(folder)
            done.touch()
    return folder


def build_packages(folder):
    """Leaves its Debian packages for this machine in `folder`, and returns its tree."""
    tree = folder / "docd"
    _unpack(tree)
    shutil.copytree(tree / "packaging/debian", tree / "debian")
    command = ["dpkg-buildpackage", "--build=binary", "--no-sign", "-Ppkg.docd.noquic"]
    fastest = {"DEB_BUILD_OPTIONS": "noopt nostrip"}
    run(*command, cwd=tree, env=fastest, check=True, timeout=900)
    return tree


def keygen(kind, folder, name="sensor", *options):
    """The files of its `docctl keygen KIND FOLDER/NAME`."""
    folder.mkdir(parents=True, exist_ok=True)
    run(build() / "bin/docctl", "keygen", kind, folder / name, *options, check=True)
    return KeyPair(folder / f"{name}.device.{kind}", folder / f"{name}.gateway.{kind}")


def read_oscore(folder, name="sensor"):
    """What keygen("oscore") wrote there, for rig.nonces."""
    device, gateway = (folder / f"{name}.{role}.oscore" for role in ("device", "gateway"))
    fields = dict(re.findall(r'^(\w+),hex,"(\w*)"', gateway.read_text(), re.MULTILINE))
    names = ("master_secret", "master_salt", "recipient_id", "sender_id")
    return OscorePair(device, gateway, *(bytes.fromhex(fields.get(name, "")) for name in names))
