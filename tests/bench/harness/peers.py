"""Other resolvers, from Debian's packages. They are unpacked, so that no service is installed.

Each listens on port 53 of `host` and knows one server, `upstream`, a (host, port) pair.
"""

import functools
import re
import shutil
import socket
import subprocess
import sysconfig
import tempfile
from dataclasses import dataclass
from pathlib import Path

from rig import BUILD, namespaces, programs, run, wait_until

PACKAGES = ("unbound", "dnsmasq-base", "stubby")
FOLDER = BUILD / "peers"


def _output(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def unpack():
    """Gets PACKAGES, and what they need and the system lacks. Only the first call needs apt."""
    record = FOLDER / "packages"
    if record.exists() and record.read_text().split() == list(PACKAGES):
        return
    plan = _output("apt-get", "--simulate", "--no-install-recommends", "install", *PACKAGES)
    wanted = {*PACKAGES, *re.findall(r"^Inst (\S+)", plan, re.MULTILINE)}
    shutil.rmtree(FOLDER, ignore_errors=True)
    with tempfile.TemporaryDirectory() as downloads:
        Path(downloads).chmod(0o777)  # apt downloads as a user of its own
        _output("apt-get", "-qq", "download", *wanted, cwd=downloads)
        for package in Path(downloads).glob("*.deb"):
            _output("dpkg", "-x", package, FOLDER)
            name, version = package.name.split("_")[:2]
            (FOLDER / f"{name}.version").write_text(version)
    record.write_text("\n".join(PACKAGES))


def version(package):
    """Of the Debian package, without its revision."""
    return (FOLDER / f"{package}.version").read_text().split("-")[0]


def environment():
    return {"LD_LIBRARY_PATH": FOLDER / "usr/lib" / sysconfig.get_config_var("MULTIARCH")}


@dataclass
class Peer:
    host: str
    process: subprocess.Popen

    @property
    def pid(self):
        return self.process.pid


def _is_listening(peer):
    assert peer.process.poll() is None, f"{peer.process.args} exited"
    return f"{peer.host}:53 " in run("ss", "-Hlun", check=True).stdout


def _start(lab, host, command, config):
    assert namespaces.inside() and socket.inet_aton(host)[0] == 127
    path = lab.dir / f"peer-{host}.yml"  # stubby goes by the suffix
    path.write_text(config)
    process = subprocess.Popen(
        [FOLDER / command[0], *command[1:], path], env=programs.environment(environment()), stdout=2
    )
    lab.callback(process.wait)
    lab.callback(process.kill)
    peer = Peer(host, process)
    wait_until(functools.partial(_is_listening, peer), command[0])
    return peer


def unbound(lab, host, upstream, *, server="", forward=""):
    """A forwarder for the root, so it never primes. `server` and `forward` are more lines."""
    config = f"""
        server:
            interface: {host}
            username: ""
            chroot: ""
            directory: "{lab.dir}"
            pidfile: ""
            use-syslog: no
            module-config: "iterator"
            do-not-query-localhost: no
            local-zone: "test." nodefault
            {server}
        forward-zone:
            name: "."
            forward-addr: {upstream[0]}@{upstream[1]}
            forward-first: no
            {forward}
    """
    return _start(lab, host, ["usr/sbin/unbound", "-d", "-c"], config)


def dnsmasq(lab, host, upstream, *, more=""):
    lines = ["no-resolv", "no-hosts", "bind-interfaces", f"listen-address={host}", more]
    lines.append(f"server={upstream[0]}#{upstream[1]}\n")
    # --no-daemon also keeps it from changing user, which a user namespace would refuse.
    return _start(lab, host, ["usr/sbin/dnsmasq", "--no-daemon", "-C"], "\n".join(lines))


def stubby(lab, host, upstream, *, name, authority):
    """DNS over TLS to a server called `name`. The rest is as in Debian's stubby.yml."""
    config = f"""
resolution_type: GETDNS_RESOLUTION_STUB
dns_transport_list: [GETDNS_TRANSPORT_TLS]
tls_authentication: GETDNS_AUTHENTICATION_REQUIRED
tls_query_padding_blocksize: 128
edns_client_subnet_private: 1
idle_timeout: 10000
tls_ca_file: "{authority.path}"
appdata_dir: "{lab.dir}"
listen_addresses: [{host}]
upstream_recursive_servers:
  - address_data: {upstream[0]}
    tls_port: {upstream[1]}
    tls_auth_name: "{name}"
"""
    return _start(lab, host, ["usr/bin/stubby", "-C"], config)
