"""Runs what was built, and system programs with the plugin loaded."""

import functools
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .support import PATH, ROOT

BUILD = (ROOT / os.environ.get("DOCD_BUILD_DIR", "build")).resolve()
PLUGIN = BUILD / "lib/libnss_doc.so.2"
NO_DAEMON = Path("/nonexistent")

_SANITIZER_REPORT = re.compile(r"ERROR: \w+Sanitizer|\w+Sanitizer:DEADLYSIGNAL|: runtime error: ")


def program(name, build=BUILD):
    """The path of "docd" or "docctl"."""
    path = build / "bin" / name
    assert path.exists(), f"{path} is not built; DOCD_BUILD_DIR names the build"
    return path


def assert_no_sanitizer_report(text):
    if _SANITIZER_REPORT.search(text):
        raise AssertionError(f"sanitizer report:\n{text}")


def environment(extra=None):
    """A small environment, so that nothing of the developer's own session reaches a program."""
    base = {
        "PATH": PATH,
        "LC_ALL": "C.UTF-8",
        "DOCD_RUNTIME_DIR": NO_DAEMON,
        "UBSAN_OPTIONS": "print_stacktrace=1",
    }
    return {name: str(value) for name, value in (base | (extra or {})).items()}


def run(*command, env=None, check=False, timeout=120, **options):
    """subprocess.run with captured text. `env` adds variables. A sanitizer report fails."""
    result = subprocess.run(
        [str(word) for word in command],
        env=environment(env),
        capture_output=True,
        encoding="utf-8",
        errors="backslashreplace",
        timeout=timeout,
        **options,
    )
    assert_no_sanitizer_report(result.stderr)
    assert not check or result.returncode == 0, f"{command}:\n{result.stdout}{result.stderr}"
    return result


def docctl(*arguments, **options):
    """Runs docctl with no daemon in reach. Docd.docctl() runs it against one."""
    return run(program("docctl"), *arguments, **options)


@functools.cache
def sanitizer_runtime(binary):
    """The ASan library that `binary` needs, or "". It must come first in LD_PRELOAD."""
    found = re.search(r"=> (\S*libasan\S*)", run("ldd", binary, check=True).stdout)
    return found[1] if found else ""


def plugin_env(runtime_dir=NO_DAEMON):
    """Variables with which any program can load the plugin, even a sanitized one."""
    return {
        "DOCD_RUNTIME_DIR": str(runtime_dir),
        "LD_LIBRARY_PATH": str(PLUGIN.parent),
        "LD_PRELOAD": sanitizer_runtime(PLUGIN),
        "ASAN_OPTIONS": "detect_leaks=0",  # the host program's leaks are not ours
    }


@dataclass
class GetentResult:
    returncode: int  # 2 when a key was not found
    stdout: str

    @property
    def addresses(self):
        """Sorted, each once."""
        return sorted({line.split()[0] for line in self.stdout.splitlines()})


def getent(database, *keys, runtime_dir=NO_DAEMON, service="doc", env=None):
    """`getent ahosts NAME` and the like. With service=None, nsswitch.conf decides."""
    choice = ["-s", f"hosts:{service}"] if service else []
    env = plugin_env(runtime_dir) | (env or {})
    result = run("getent", "--no-addrconfig", *choice, database, *keys, env=env)
    return GetentResult(result.returncode, result.stdout)
