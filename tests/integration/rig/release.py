"""The first release, built from the repository's history, for tests of old against new.

old = release.build()
gateway = lab.gateway("oscore", dns, build=old)
stub = lab.docd(gateway.upstream(), build=old)  # its docctl() and getent() are the old ones too
run(old / "bin/docctl", "status", env={"DOCD_RUNTIME_DIR": new.runtime_dir})
getent("ahosts", "a.test", runtime_dir=new.runtime_dir, env={"LD_LIBRARY_PATH": old / "lib"})
"""

import fcntl
import os
import shutil

import pytest

from .programs import BUILD, run
from .support import ROOT

COMMIT = "b23a4bd"
SOURCE = BUILD / f"release-{COMMIT}"


def _git(*arguments, **options):
    return run("git", "-c", "safe.directory=*", "-C", ROOT, *arguments, **options)


def _compile(folder):
    archive = SOURCE.with_suffix(".tar")
    shutil.rmtree(SOURCE, ignore_errors=True)
    SOURCE.mkdir()
    _git("archive", "--output", archive, COMMIT, check=True)
    run("tar", "-xf", archive, "-C", SOURCE, check=True)
    archive.unlink()
    # Unoptimised, which compiles fastest.
    run("cmake", "-S", SOURCE, "-B", folder, "-GNinja", "-DCMAKE_BUILD_TYPE=None", check=True)
    run("cmake", "--build", folder, "--parallel", os.cpu_count(), check=True, timeout=900)


def build():
    """The folder with its bin/ and lib/. The first call builds it; its tree is at SOURCE."""
    folder, done = SOURCE / "build", SOURCE / "done"
    with SOURCE.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            if not shutil.which("git") or _git("cat-file", "-e", COMMIT).returncode != 0:
                pytest.skip(f"this copy of the tree has no history to build {COMMIT} from")
            _compile(folder)
            done.touch()
    return folder
