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

from rig import BUILD, Authority, namespaces, packages, programs, run, wait_until

PACKAGES = ("unbound", "dnsmasq-base", "stubby", "dnsdist", "smartdns", "systemd-resolved")
PACKAGES += ("libnss-resolve", "nscd", "dnsperf")
FOLDER = BUILD / "peers"


def _output(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def unpack():
    """Gets PACKAGES, and what they need and the system lacks. Only the first call needs apt."""
    record = FOLDER / "packages"
    if record.exists() and record.read_text().split() == list(PACKAGES):
        return
    wanted = packages.with_dependencies(*PACKAGES)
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
    triplet = sysconfig.get_config_var("MULTIARCH")
    folders = (f"usr/lib/{triplet}", f"lib/{triplet}", f"usr/lib/{triplet}/systemd")
    return {"LD_LIBRARY_PATH": ":".join(str(FOLDER / folder) for folder in folders)}


@dataclass
class Peer:
    host: str
    process: subprocess.Popen

    @property
    def pid(self):
        return self.process.pid


def _is_listening(peer):
    assert peer.process.poll() is None, f"{peer.process.args} exited"
    return re.search(rf"{re.escape(peer.host)}(%lo)?:53 ", run("ss", "-Hlun", check=True).stdout)


def spawn(lab, *command, env=None):
    """A process that finds the unpacked libraries, and ends with the lab."""
    assert namespaces.inside()
    env = programs.environment(environment() | (env or {}))
    process = subprocess.Popen(command, env=env, stdout=2)
    lab.callback(process.wait)
    lab.callback(process.kill)
    return process


def listening(lab, host, *command, env=None):
    assert socket.inet_aton(host)[0] == 127
    peer = Peer(host, spawn(lab, *command, env=env))
    wait_until(functools.partial(_is_listening, peer), command[0])
    return peer


def _start(lab, host, command, config, env=None):
    path = lab.dir / f"peer-{host}.yml"  # stubby goes by the suffix
    path.write_text(config)
    return listening(lab, host, FOLDER / command[0], *command[1:], path, env=env)


def unbound(lab, host, upstream, *, server="", forward="", env=None):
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
    return _start(lab, host, ["usr/sbin/unbound", "-d", "-c"], config, env)


def dnsmasq(lab, host, upstream, *, more="", env=None):
    lines = ["no-resolv", "no-hosts", "bind-interfaces", f"listen-address={host}", more]
    lines.append(f"server={upstream[0]}#{upstream[1]}\n")
    # --no-daemon also keeps it from changing user, which a user namespace would refuse.
    return _start(lab, host, ["usr/sbin/dnsmasq", "--no-daemon", "-C"], "\n".join(lines), env)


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


def stubby_to_unbound(lab, host, link, dns):
    """stubby, and beyond a Tunnel an unbound that asks `dns`."""
    authority = Authority(lab.dir / "tls")
    issued = authority.issue("dot.test")
    server = f"""
        interface: {link.near}@{link.server_port}
        access-control: {link.far}/32 allow
        incoming-num-tcp: 100
        tls-port: {link.server_port}
        tls-service-pem: "{issued.certificate}"
        tls-service-key: "{issued.private_key}"
    """
    unbound(lab, "127.0.2.1", (dns.host, dns.port), server=server)
    return stubby(lab, host, (link.far, link.server_port), name="dot.test", authority=authority)


def dnsdist(lab, host, upstream):
    config = f"""
        setSecurityPollSuffix("")
        setLocal("{host}:53")
        newServer("{upstream[0]}:{upstream[1]}"):setUp()
        getPool(""):setCache(newPacketCache(100000))
    """
    return _start(lab, host, ["usr/bin/dnsdist", "--supervised", "--disable-syslog", "-C"], config)


def smartdns(lab, host, upstream, *, name, authority):
    """DNS over TLS. It neither probes the addresses in answers nor asks for the other family."""
    config = f"""
bind {host}:53
server-tls {upstream[0]}:{upstream[1]} -host-name {name} -tls-host-verify {name}
ca-file {authority.path}
speed-check-mode none
dualstack-ip-selection no
prefetch-domain no
cache-size 32768
cache-persist no
log-file {lab.dir}/smartdns-{host}.log
"""
    return _start(lab, host, ["usr/sbin/smartdns", "-f", "-p", "-", "-c"], config)


@functools.cache
def _cover_system():
    """For the peers whose paths are fixed. The C library's own resolver gets 127.0.0.1."""
    namespaces.replace_file("/etc/resolv.conf", "nameserver 127.0.0.1\n")
    namespaces.replace_file("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: dns\n")
    namespaces.empty_folder("/run")


def resolved(lab, upstream):
    """On 127.0.0.53. As root it would look for a user that only its installation makes."""
    _cover_system()
    config = Path("/run/systemd/resolved.conf.d/bench.conf")
    config.parent.mkdir(parents=True)
    Path("/run/systemd/resolve").mkdir()
    config.write_text(
        f"[Resolve]\nDNS={upstream[0]}:{upstream[1]}\nFallbackDNS=\nCacheFromLocalhost=yes\n"
        "LLMNR=no\nMulticastDNS=no\nDNSSEC=no\n"
    )
    Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")  # of this namespace
    # It asks nobody, not even on loopback, unless some other link is up.
    namespaces.ip("link add name near up type veth peer name far")
    namespaces.ip("link set far up")
    namespaces.ip("address add 198.51.100.1/32 dev near")
    program = next(FOLDER.glob("**/lib/systemd/systemd-resolved"))
    as_user = ["unshare", "--map-user=1", "--map-group=1", "--keep-caps"]
    return listening(lab, "127.0.0.53", *as_user, program)


def nscd(lab):
    """Caches what the server on 127.0.0.1 says, in memory that it shares with programs."""
    _cover_system()
    Path("/run/nscd").mkdir()
    config = lab.dir / "nscd.conf"
    settings = {"enable-cache": "yes", "shared": "yes", "persistent": "no"}
    config.write_text("".join(f"{key} hosts {value}\n" for key, value in settings.items()))
    process = spawn(lab, FOLDER / "usr/sbin/nscd", "--foreground", "--config-file", config)
    wait_until(Path("/run/nscd/socket").exists, "nscd")
    return process
