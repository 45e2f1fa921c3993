"""Private mount, network and host-name namespaces, with loopback up and no way out.

Mark a test `@pytest.mark.namespaces` and it runs there whole, fixtures included, as root.
"""

import functools
import os
import re
import subprocess
import sys
import tempfile

import pytest

from .programs import run
from .support import PATH, require

_INSIDE = "DOCD_TEST_NAMESPACES"


def inside():
    return _INSIDE in os.environ


def _unshare():
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    return [
        "unshare",
        *user,
        "--mount",
        "--net",
        "--uts",
        "sh",
        "-c",
        'ip link set lo up && exec "$@"',
        "-",
    ]


@functools.cache
def _probe():
    return run(*_unshare(), "true")


def prefix():
    """Words that run the command after them in new namespaces: run(*prefix(), "ip", "a")."""
    require(_probe().returncode == 0, f"no private namespaces: {_probe().stderr.strip()}")
    return _unshare()


def enter():
    """Starts this program again, in new namespaces."""
    command = [*prefix(), sys.executable, *sys.argv]
    os.execvpe(command[0], command, os.environ | {_INSIDE: "1", "PATH": PATH})


def run_test(node_id, root):
    """Runs one test in a pytest of its own in new namespaces, and ends as it did."""
    result = subprocess.run(
        [*prefix(), sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", node_id],
        cwd=root,
        env=os.environ | {_INSIDE: "1", "PATH": PATH, "PYTEST_ADDOPTS": ""},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if result.returncode != 0:
        pytest.fail(result.stdout, pytrace=False)
    if skipped := re.search(r"^SKIPPED \[1\] \S+ (.*)", result.stdout, re.MULTILINE):
        pytest.skip(skipped[1])


def _run_inside(*command):
    assert inside(), "this needs @pytest.mark.namespaces"
    return run(*command, check=True)


def replace_file(path, text):
    """Covers a file such as /etc/nsswitch.conf, for this test alone."""
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(text)
        file.flush()
        os.chmod(file.name, 0o644)
        _run_inside("mount", "--bind", file.name, path)


def empty_folder(path):
    """Covers a folder such as /run with a tmpfs, for this test alone."""
    _run_inside("mount", "-t", "tmpfs", "tmpfs", path)


def remount(path, options):
    """In a user namespace the present options name a uid from outside, so they are left out."""
    _run_inside("mount", "--options-mode=ignore", "-o", f"remount,{options}", path)


def ip(arguments):
    """Changes this test's network: ip("address add 192.0.2.1/32 dev lo")."""
    return _run_inside("ip", *arguments.split())
