"""Runs experiments in namespaces, and puts their results into the page."""

import contextlib
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from rig import BUILD, ROOT, namespaces
from rig.support import PATH

from . import peers, plot

PAGE = ROOT / "docs/performance.md"
PLOTS = ROOT / "docs/plots"
LOGS = BUILD / "bench-logs"
_SECTION = re.compile(r"^(<!-- bench (\w+)( alone)? -->\n).*?^(?=<!-- end -->)", re.M | re.S)


def side_by_side(function, items):
    """[function(item) for item in items], each in a thread."""
    items = list(items)
    with ThreadPoolExecutor(max(len(items), 1)) as pool:
        return list(pool.map(function, items))


def _in_namespaces(*command):
    """The command, and its environment."""
    return [*namespaces.prefix(), *command], os.environ | {namespaces._INSIDE: "1", "PATH": PATH}


def experiment(function):
    """Prints the Markdown that function() returns. It runs in namespaces with no way out."""
    if not namespaces.inside():
        peers.unpack()
        command, env = _in_namespaces(sys.executable, *sys.argv)
        os.execvpe(command[0], command, env)
    with contextlib.redirect_stdout(sys.stderr):  # the rig prints each daemon's log
        text = function()
    print(text.strip())


def with_result(page, name, text):
    """The page with `text` as the section of one experiment."""
    return _SECTION.sub(lambda m: f"{m[1]}\n{text.strip()}\n\n" if m[2] == name else m[0], page)


def _run(name):
    """What the experiment printed, or None if it failed."""
    command, env = _in_namespaces(sys.executable, ROOT / f"tests/bench/{name}.py")
    env[plot.FOLDER_VARIABLE] = str(PLOTS)
    log_path, started = LOGS / f"{name}.log", time.monotonic()
    with log_path.open("w") as log:
        result = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=log, text=True)
    if result.returncode != 0:
        print(f"{name}: failed, so its section stays as it was; see {log_path}", file=sys.stderr)
        return None
    print(f"{name}: {time.monotonic() - started:.0f} s\n\n{result.stdout}", flush=True)
    return result.stdout


def main(names):
    is_alone = {m[2]: bool(m[3]) for m in _SECTION.finditer(PAGE.read_text())}
    if not set(names) <= set(is_alone):
        print(f"usage: scripts/bench [{'|'.join(is_alone)}]...", file=sys.stderr)
        return 2
    names = list(dict.fromkeys(names or is_alone))
    peers.unpack()
    LOGS.mkdir(exist_ok=True)
    PLOTS.mkdir(exist_ok=True)
    status = 0
    for group in [[n for n in names if not is_alone[n]], *([n] for n in names if is_alone[n])]:
        for name, text in zip(group, side_by_side(_run, group), strict=True):
            if text is None:
                status = 1
            else:
                PAGE.write_text(with_result(PAGE.read_text(), name, text))
    return status
