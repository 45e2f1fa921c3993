"""A Debian root of each release, made once, and a fresh copy of it for each test."""

import os
import shutil
import subprocess

import pytest
from container import Container

from rig import ROOT, require, require_program

# nsd plays the gateway's resolver, and the container's own loopback has the gateway's address.
ZONE = """
. 300 SOA ns. admin. 1 1 1 1 60
example.org. 300 A 198.51.100.7
*.example.org. 300 A 198.51.100.8
"""
NSD_CONF = """
server:
    ip-address: 127.0.0.1
    zonelistfile: ""
    xfrdfile: ""
    rrl-ratelimit: 0
remote-control:
    control-enable: no
zone:
    name: "."
    zonefile: /etc/nsd/root.zone
"""
ADDRESS_UNIT = """
[Service]
Type=oneshot
ExecStart=ip address add 192.0.2.1/32 dev lo
[Install]
WantedBy=multi-user.target
"""


@pytest.fixture(scope="session", params=["bookworm", "trixie"])
def image(request, tmp_path_factory):
    """A root that has the packages in /root, and what they need in apt's cache."""
    release = request.param
    packages = sorted((ROOT / "build-deb" / release).glob("*.deb"))
    require(os.geteuid() == 0, "containers need root")
    require(packages, f"scripts/test-system has not built packages for {release}")
    require_program("systemd-nspawn")
    root = tmp_path_factory.mktemp(release) / "root"
    # ca-certificates takes longer to set up than most tests, each of which would install it.
    extras = "systemd,systemd-sysv,dbus,iproute2,nsd,bind9-dnsutils,ca-certificates"
    options = ["--quiet", "--variant=apt", f"--include={extras}", "--dpkgopt=force-unsafe-io"]
    subprocess.run([require_program("mmdebstrap"), *options, release, root], check=True)

    container = Container(root)
    for package in packages:
        shutil.copy(package, container.path("/root"))
    container.sh("apt-get update; apt-get install -y --download-only ./docd_*.deb")
    if release != "bookworm":  # which has ngtcp2 in backports only
        container.sh("apt-get install -y --download-only ./docd_*.deb ./docd-quic_*.deb")
    container.path("/etc/nsd/nsd.conf").write_text(NSD_CONF)
    container.path("/etc/nsd/root.zone").write_text(ZONE)
    container.path("/etc/systemd/system/address.service").write_text(ADDRESS_UNIT)
    container.path("/etc/resolv.conf").write_text("nameserver 127.0.0.1\n")
    container.sh("systemctl enable address nsd")
    yield root
    shutil.rmtree(root)


@pytest.fixture
def machine(image, tmp_path):
    subprocess.run(["cp", "-a", image, tmp_path / "root"], check=True)
    container = Container(tmp_path / "root")
    yield container
    container.shut_down()
    shutil.rmtree(container.root)
