"""From the first release's packages to today's, on a machine that was set up by its guide."""

import platform
import re
import shutil

import pytest
from test_packages import INSTALL, main_pids, resolves_over

from rig import release

OWN_RELEASE = platform.freedesktop_os_release().get("VERSION_CODENAME", "")
# The upstream goes into a drop-in, so that dpkg finds docd.conf unedited and replaces it.
MOVE_TO_DROP_IN = """
mkdir -p /etc/docd/docd.conf.d
tail -n 3 /etc/docd/docd.conf > /etc/docd/docd.conf.d/gateway.conf
head -n -4 /etc/docd/docd.conf > unedited && cat unedited > /etc/docd/docd.conf
"""
# The release forwards private zones, which the docd.conf of today does not.
PRIVATE_NAME = """
echo '7.0.0.10.in-addr.arpa. 300 PTR printer.example.org.' >> /etc/nsd/root.zone
systemctl restart nsd
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The release's tree, with its packages beside it."""
    return release.build_packages(tmp_path_factory.mktemp("release"))


def users_files(machine):
    files = [*machine.path("/etc/docd").rglob("*"), machine.path("/etc/nsswitch.conf")]
    return {
        file: (file.read_bytes(), file.stat().st_mode, file.stat().st_gid)
        for file in files
        if file.is_file()
    }


def counters(machine):
    """The sequence number that each OSCORE state file has reached."""
    files = machine.path("/var/lib").glob("docd*/oscore/*")
    found = {file: re.search(r"^next\W+(\d+)", file.read_text(), re.MULTILINE) for file in files}
    return {file: int(match[1]) for file, match in found.items() if match}


@pytest.mark.parametrize("image", [OWN_RELEASE], indirect=True)
@pytest.mark.parametrize("config", ["edited", "drop-in"])
def test_keys_state_and_configuration_survive(machine, released, config):
    machine.sh("mkdir new && mv *.deb new")
    for package in released.parent.glob("*.deb"):
        shutil.copy(package, machine.path("/root"))
    machine.boot()
    guide = (released / "docs/guide.md").read_text()
    machine.sh(PRIVATE_NAME + "".join(re.findall(r"```sh\n(.*?)```", guide, re.DOTALL)))
    if config == "drop-in":
        machine.sh(f"{MOVE_TO_DROP_IN}\ndpkg --verify docd | (! grep /etc/docd/docd.conf)")
    resolves_over(machine, "OSCORE", "before.example.org")
    files, state, pids = users_files(machine), counters(machine), main_pids(machine)
    assert state

    machine.sh(f"cd new; {INSTALL} -o Dpkg::Options::=--force-confdef")
    machine.sh("dpkg-deb --extract new/docd_*.deb new/docd; cmp {new/docd,}/usr/sbin/docd")
    assert not {"0", *pids} & set(main_pids(machine))
    resolves_over(machine, "OSCORE", "after.example.org")
    assert machine.sh("dig +short -x 10.0.0.7") == "printer.example.org.\n"
    machine.sh("docctl doctor; systemctl is-enabled docd docd@gateway")

    if config == "drop-in":
        del files[machine.path("/etc/docd/docd.conf")]
    assert files.items() <= users_files(machine).items()
    now = counters(machine)
    assert all(now[file] >= number for file, number in state.items())
    assert sum(now[file] for file in state) > sum(state.values())
