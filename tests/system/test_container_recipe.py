"""examples/container, without a container engine: its steps run in a root under systemd-nspawn.

scripts/test-system has already run the command of its first stage.
"""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from container import NSPAWN, Container

from rig import ROOT, require, require_program, run, wait_until

EXAMPLE = ROOT / "examples/container"
ZONE = ". 300 SOA ns. admin. 1 1 1 1 60\nexample.org. 300 A 198.51.100.7\n"
NSD_CONF = """
server:
    ip-address: 127.0.0.11
    username: ""
    pidfile: ""
    zonelistfile: ""
    xfrdfile: ""
remote-control:
    control-enable: no
zone:
    name: "."
    zonefile: {zone}
"""
GET = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())"


def build_image(root):
    """Runs the last stage, and returns its other instructions."""
    text = (EXAMPLE / "Containerfile").read_text().replace("\\\n", "")
    release = re.search(r"^ARG RELEASE=(\w+)", text, re.MULTILINE)[1]
    packages = ROOT / "build-deb" / release
    require(any(packages.glob("*.deb")), f"scripts/test-system has built nothing for {release}")
    options = ["--quiet", "--variant=minbase", "--dpkgopt=force-unsafe-io"]
    subprocess.run([require_program("mmdebstrap"), *options, release, root], check=True)
    image, settings = Container(root), {}
    for word, rest in re.findall(r"^([A-Z]+) (.*)", text.rpartition("\nFROM ")[2], re.MULTILINE):
        if word == "RUN":
            image.sh(rest)
        elif word == "COPY":
            shutil.copytree(packages, image.path(rest.split()[-1]))
        else:
            settings[word] = rest
    return settings


def json_form(instruction):
    return json.loads(instruction[instruction.index("[") :])


@contextlib.contextmanager
def started(*command):
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


def docd_under(nspawn):
    assert nspawn.poll() is None, "the container ended"
    for child in Path(f"/proc/{nspawn.pid}/task/{nspawn.pid}/children").read_text().split():
        with contextlib.suppress(OSError):
            if Path(f"/proc/{child}/root/run/docd/io.docd").exists():
                return child if Path(f"/proc/{child}/comm").read_text() == "docd\n" else None
    return None


def test_the_container_serves_devices_across_a_restart(tmp_path):
    def execute(*command):
        enter = ["nsenter", "--all", "--target", pid, "-S", uid, "-G", gid]
        return run(*enter, "env", "-i", "PATH=/usr/bin", *command)

    def look_up(kind):
        key = ["--" + kind, f"/mnt/{kind}-lamp.device.{kind}", "--state-directory", "/mnt"]
        return execute(
            "docctl", "query", "@coap://127.0.0.1/", *key, "--short", "-4", "example.org"
        )

    require(os.geteuid() == 0, "containers need root")
    root, config, volume, device = (tmp_path / name for name in ("root", "etc", "state", "device"))
    settings = build_image(root)
    uid, gid = settings["USER"].split(":")
    health = json_form(settings["HEALTHCHECK"])
    shutil.copytree(EXAMPLE / "config", config)
    for folder in (volume, device):  # an engine fills a new volume from the image
        run("cp", "-a", root / settings["VOLUME"].lstrip("/"), folder, check=True)
    (tmp_path / "zone").write_text(ZONE)
    (tmp_path / "nsd.conf").write_text(NSD_CONF.format(zone=tmp_path / "zone"))

    nspawn = [
        *NSPAWN,
        "-D",
        root,
        "--private-network",
        "--resolv-conf=off",
        f"--bind={device}:/mnt",
    ]
    for kind in ("edhoc", "oscore"):
        add = ["docctl", "device", "add", f"{kind}-lamp", "--kind", kind]
        run(*nspawn, f"--bind={config}:/etc/docd", "--chdir=/mnt", *add, check=True)
    run("chown", "-R", settings["USER"], device, check=True)

    # What compose.yaml asks for.
    nspawn += [
        *("--read-only", "--drop-capability=all", "--no-new-privileges=yes", "--user=docd"),
        *(f"--bind-ro={config}:/etc/docd", f"--bind={volume}:{settings['VOLUME']}"),
        *(f"--tmpfs=/run/docd:uid={uid},gid={gid},mode=755", "--kill-signal=SIGTERM"),
    ]
    for is_restart in (False, True):
        with started(*nspawn, *json_form(settings["ENTRYPOINT"])) as container:
            pid = wait_until(lambda: docd_under(container), "docd to start", timeout=60)
            in_network = ["nsenter", "--net", "--target", pid]
            assert f"Uid:\t{uid}\t" in Path(f"/proc/{pid}/status").read_text()
            assert "Read-only" in execute("touch", "/var/tmp/x").stderr
            sick = execute(*health)
            assert (sick.returncode, "dns://127.0.0.11: " in sick.stderr) == (3, True)
            assert ("example.org" in execute("docctl", "show-cache").stdout) == is_restart
            with started(*in_network, require_program("nsd"), "-d", "-c", tmp_path / "nsd.conf"):
                wait_until(lambda: execute(*health).returncode == 0, "health", timeout=60)
                assert look_up("edhoc").stdout == look_up("oscore").stdout == "198.51.100.7\n"
                metrics = run(*in_network, sys.executable, "-c", GET, "http://[::1]:9153/metrics")
                assert 'docd_upstream_down{uri="dns://127.0.0.11"} 0' in metrics.stdout
        assert container.returncode == 0
    assert any((volume / "oscore").iterdir())
    shutil.rmtree(root)
