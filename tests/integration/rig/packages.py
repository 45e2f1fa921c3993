"""Debian packages that a test needs but must not install, since they start or change services."""

import os
import re
import tempfile
from pathlib import Path
from unittest import mock

from . import namespaces
from .programs import run
from .support import require, require_program

_FOLDER = "DOCD_TEST_PACKAGES"


def with_dependencies(*packages):
    """The packages, and what they need and the system lacks."""
    command = [require_program("apt-get"), "--simulate", "--no-install-recommends", "install"]
    plan = run(*command, *packages).stdout
    return sorted({*packages, *re.findall(r"^Inst (\S+)", plan, re.MULTILINE)})


def in_namespaces(request, *packages, complete=False):
    """Runs the calling test again in namespaces, where this returns the unpacked packages' root.

    Outside them it returns None once that run has passed. The download needs the network, which
    is why the `namespaces` marker will not do. `complete` adds the packages' dependencies.
    """
    if namespaces.inside():
        return Path(os.environ[_FOLDER])
    if complete:
        packages = with_dependencies(*packages)
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, {_FOLDER: folder}):
        apt_get = require_program("apt-get")
        result = run(apt_get, "download", *packages, cwd=folder, env=dict(os.environ))
        require(result.returncode == 0, f"cannot download {packages}: {result.stderr}")
        for package in Path(folder).glob("*.deb"):
            run("dpkg", "-x", package, folder, check=True)
        namespaces.run_test(request.node.nodeid, request.config.rootpath)
    return None
