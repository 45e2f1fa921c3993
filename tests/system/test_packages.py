"""The Debian packages under real systemd. scripts/test-system builds them and runs this."""

import platform
import re

import pytest

from rig import ROOT, Authority, require, run, wait_until

INSTALL = "apt-get install -y ./docd_*.deb ./libnss-doc_*.deb"
PURGE = "apt-get purge -y docd libnss-doc"
PSK_SETUP = """
docctl keygen psk sensor
install -m 640 -g docd sensor.gateway.psk /etc/docd/
printf '[Listen]\\nURI=coaps://127.0.0.1/\\nPSK=sensor.gateway.psk\\n' > /etc/docd/gateway.conf
printf '[Upstream]\\nURI=dns://127.0.0.1\\n' >> /etc/docd/gateway.conf
install -d -o docd -g docd /var/lib/docd-gateway
mkdir /etc/systemd/system/docd.service.d
printf '[Service]\\nLoadCredential=key:/root/sensor.device.psk\\n' \\
    > /etc/systemd/system/docd.service.d/key.conf
printf '[Upstream]\\nURI=coaps://127.0.0.1/\\nPSK=credential:key\\n' >> /etc/docd/docd.conf
systemctl enable docd docd@gateway
"""


def guide_commands():
    return re.findall(r"```sh\n(.*?)```", (ROOT / "docs/guide.md").read_text(), re.DOTALL)


def resolves_over(machine, protection, name):
    """`name` must be new to docd, so that the cache shows that getent went through it."""
    assert "198.51.100." in machine.sh(f"getent ahosts {name}")
    assert name in machine.sh("docctl show-cache")
    assert protection in machine.sh(f"docctl query {name}")


def upgrade(machine):
    machine.sh("""
        mkdir next
        for package in docd libnss-doc; do
            dpkg-deb --raw-extract "$package"_*.deb "next/$package"
            sed -i 's/^Version: .*/&+next/' "next/$package/DEBIAN/control"
            dpkg-deb -Zgzip --build "next/$package"
        done
        apt-get install -y ./next/*.deb
    """)


def main_pids(machine):
    return machine.sh("systemctl show --value -p MainPID docd docd@gateway").split()


def check_reload(machine):
    machine.sh("systemctl reload docd")
    assert "example.org" in machine.sh("docctl show-cache")
    machine.sh("mkdir /etc/docd/docd.conf.d; echo '[Nonsense]' > /etc/docd/docd.conf.d/bad.conf")
    assert machine.run("systemctl reload docd").returncode != 0
    resolves_over(machine, "OSCORE", "bad-reload.example.org")
    machine.sh("rm -r /etc/docd/docd.conf.d")


def check_lookups_wait_for_a_stopped_service(machine):
    machine.sh("systemctl stop docd.service")
    resolves_over(machine, "OSCORE", "activated.example.org")
    machine.sh("systemctl stop docd.service")
    assert machine.sh("dig +short +tries=1 +time=20 port.example.org") == "198.51.100.8\n"


def check_sandbox(machine):
    for unit in ("docd.service", "docd@gateway.service"):
        machine.sh(f"systemd-analyze verify --man=no {unit}")
        for options in ("", "--offline=true"):
            report = machine.sh(f"systemd-analyze security {options} {unit}")
            print(report.splitlines()[-1])
            assert float(re.search(r"exposure level for \S+ ([\d.]+)", report)[1]) <= 1.5
    assert machine.sh("systemctl show --value -p WatchdogTimestampMonotonic docd") != "0\n"
    as_nobody = "setpriv --reuid=nobody --regid=nogroup --clear-groups"
    assert "198.51.100.7" in machine.sh(f"{as_nobody} getent ahosts example.org")
    assert machine.run(f"{as_nobody} docctl show-cache").returncode != 0


def test_guide_reboot_upgrade_and_purge(machine):
    nsswitch = machine.path("/etc/nsswitch.conf").read_bytes()
    machine.boot()
    for commands in guide_commands():
        machine.sh(commands)
    resolves_over(machine, "OSCORE", "first.example.org")

    machine.shut_down()
    machine.boot()
    resolves_over(machine, "OSCORE", "example.org")
    check_sandbox(machine)
    check_reload(machine)
    check_lookups_wait_for_a_stopped_service(machine)

    before = main_pids(machine)
    upgrade(machine)
    assert not {"0", *before} & set(main_pids(machine))
    assert "hosts: files doc\n" in machine.path("/etc/nsswitch.conf").read_text()
    resolves_over(machine, "OSCORE", "upgraded.example.org")

    machine.sh(PURGE)
    assert machine.path("/etc/nsswitch.conf").read_bytes() == nsswitch
    assert machine.sh("systemctl list-units --state=active --no-legend 'docd*'") == ""
    for state in ("/var/lib/docd/oscore", "/var/lib/docd-gateway/oscore"):
        assert list(machine.path(state).iterdir()), "the keys remain, so their state must"


def test_install_reinstall_and_purge_leave_no_trace(machine):
    def traces():
        found = machine.sh(
            "find /etc /var/lib /run/systemd/system -name '*docd*' -o -name '*nss-doc*'"
        )
        files = ("/etc/nsswitch.conf", "/etc/resolv.conf")
        return found, [machine.path(file).read_bytes() for file in files]

    machine.boot()
    before = traces()
    machine.sh(f"{INSTALL}; {INSTALL} --reinstall")
    hosts = machine.sh("grep ^hosts: /etc/nsswitch.conf")
    assert hosts.split() == ["hosts:", "files", "doc", "[!UNAVAIL=return]", "dns"]
    assert traces()[1][1] == before[1][1]

    # With no upstream, whether or not it runs, the old way still answers.
    assert "198.51.100.7" in machine.sh("getent ahosts example.org")
    machine.sh("systemctl enable --now docd")
    assert "198.51.100.7" in machine.sh("getent ahosts example.org")
    machine.sh(PURGE)
    assert traces() == before


def test_first_boot_on_a_read_only_root(machine):
    machine.sh(f"{INSTALL}\n{PSK_SETUP}")
    # nsd is not ours, and wants to write.
    machine.boot("--read-only", "--tmpfs=/var/lib/nsd:mode=777", "--tmpfs=/var/tmp", "--tmpfs=/tmp")
    assert machine.run("touch /var/lib/docd/x").returncode != 0
    assert machine.sh("systemctl is-active docd") == "active\n"
    resolves_over(machine, "DTLS-PSK", "example.org")


def test_taken_port_outage_and_other_clients(machine):
    machine.sh(f"{INSTALL}\n{PSK_SETUP}")
    machine.sh("""
        sed -i 's/ip-address: 127.0.0.1/&\\n    ip-address: 127.0.0.55/' /etc/nsd/nsd.conf
        systemctl disable docd
        printf '[Resolver]\\nTimeout=3s\\n[Listen]\\nURI=dns://127.0.0.55\\n' >> /etc/docd/docd.conf
        printf '[Listen]\\nURI=varlink:/run/systemd/resolve/io.systemd.Resolve\\n' \\
            >> /etc/docd/docd.conf
    """)
    machine.boot()
    machine.sh("systemctl enable --now docd-resolved.socket; systemctl start docd")
    resolves_over(machine, "DTLS-PSK", "example.org")
    wait_until(lambda: "127.0.0.55:53" in machine.sh("journalctl -u docd.service"), "the log line")

    if machine.path("/usr/bin/varlinkctl").exists():
        assert "io.docd" in machine.sh("varlinkctl info /run/docd/io.docd")
        assert "ResolveRecord" in machine.sh(
            "varlinkctl introspect /run/docd/io.docd io.systemd.Resolve"
        )
        reply = machine.sh(
            "varlinkctl call /run/systemd/resolve/io.systemd.Resolve "
            """io.systemd.Resolve.ResolveHostname '{"name": "example.org"}'"""
        )
        assert "[198,51,100,7]" in reply

    machine.sh("systemctl stop docd@gateway")
    lines = len(machine.sh("journalctl -u docd.service").splitlines())
    failed = machine.sh("""
        for i in $(seq 1000); do echo "n$i.example.org"; done |
            xargs -P 250 -n 1 sh -c 'getent ahostsv4 "$0" || echo failed'
    """)
    assert failed == "failed\n" * 1000
    assert len(machine.sh("journalctl -u docd.service").splitlines()) - lines <= 10


def test_purge_keeps_state_for_a_key_outside_etc_docd(machine):
    for key_remains in (True, False):
        machine.sh(f"""
            {INSTALL}
            mkdir -p /var/lib/docd/oscore; touch /var/lib/docd/oscore/state /srv/key
            printf '[Upstream]\\r\\n oscore = /srv/key \\r\\n' >> /etc/docd/docd.conf
        """)
        if not key_remains:
            machine.path("/srv/key").unlink()
        machine.sh(PURGE)
        assert machine.path("/var/lib/docd/oscore/state").exists() == key_remains


@pytest.mark.parametrize("image", ["trixie"], indirect=True)
def test_quic_package_works_in_the_sandbox(machine):
    authority = Authority(machine.path("/root/keys"))
    issued = authority.issue("127.0.0.1")
    machine.sh(f"""
        {INSTALL} ./docd-quic_*.deb
        install -m 640 -g docd keys/* /etc/docd/
        cd /etc/docd
        printf '[Upstream]\\nURI=quic://127.0.0.1\\nCA={authority.path.name}\\n' >> docd.conf
        printf '[Upstream]\\nURI=dns://127.0.0.1\\n[Listen]\\nURI=quic://127.0.0.1\\n' > doq.conf
        echo Certificate={issued.certificate.name} >> doq.conf
        echo PrivateKey={issued.private_key.name} >> doq.conf
        systemctl enable docd docd@doq
    """)
    machine.boot()
    resolves_over(machine, "QUIC", "example.org")


def test_a_program_builds_against_libdoc_dev(tmp_path):
    release = platform.freedesktop_os_release().get("VERSION_CODENAME", "")
    packages = list((ROOT / "build-deb" / release).glob("libdoc-dev_*.deb"))
    require(packages, "scripts/test-system has not built packages for this machine")
    run("dpkg-deb", "--extract", packages[0], tmp_path, check=True)
    env = {"PKG_CONFIG_PATH": next(tmp_path.rglob("pkgconfig"))}
    flags = run("pkgconf", "--static", "--cflags", "--libs", "libdoc", env=env, check=True)
    (tmp_path / "main.c").write_text(
        '#include <doc/doc.h>\nint main(void) { char t[9]; return doc_name_to_text(t, 9, "", 1); }'
    )
    run("gcc", tmp_path / "main.c", *flags.stdout.split(), "-o", tmp_path / "main", check=True)
    assert run(tmp_path / "main").returncode == 0


def test_standing_in_for_systemd_resolved_outlasts_a_reboot(machine):
    page = (ROOT / "docs/packaging.md").read_text().split("### Standing in")[1]
    settings, steps = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)[:2]
    machine.download("systemd-resolved libnss-resolve")
    machine.sh(f"""
        apt-get install -y --no-install-recommends systemd-resolved libnss-resolve
        {INSTALL}
        printf '[Upstream]\\nURI=dns://127.0.0.1\\n{settings}' >> /etc/docd/docd.conf
        systemctl enable docd
    """)
    machine.boot()
    assert machine.path("/etc/resolv.conf").is_symlink()
    machine.sh(steps)
    machine.shut_down()
    machine.boot()
    assert machine.sh("dig +short example.org") == "198.51.100.7\n"
    assert "198.51.100.8" in machine.sh("getent -s hosts:resolve hosts resolve.example.org")
    assert "resolve.example.org" in machine.sh("docctl show-cache")
