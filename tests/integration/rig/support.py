"""Preconditions and waiting."""

import os
import shutil
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
SHARED = ROOT.parent / "shared"
PATIENCE_S = 30  # generous, since only a failing test waits this long
PATH = os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin"


def require(condition, reason):
    """Skips the test unless `condition` holds. In CI, where nothing may be missing, fails it."""
    if condition:
        return
    if os.environ.get("CI"):
        pytest.fail(f"required in CI: {reason}")
    pytest.skip(reason)


def require_program(name):
    """The path of a program of the system that the test cannot do without."""
    path = shutil.which(name, path=PATH)
    require(path, f"{name} is not installed")
    return path


def shared(name):
    """The path of a file in ../shared, such as "data/iot-names.tsv", which is required."""
    path = SHARED / name
    require(path.exists(), f"../shared/{name} is absent")
    return path


def wait_until(condition, what="the condition", timeout=PATIENCE_S):
    """Polls `condition()` and returns its first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(0.01)
    return value
