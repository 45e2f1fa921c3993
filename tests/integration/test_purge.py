"""The package's postrm, here on a root of the test's own: no OSCORE key may outlive its state."""

import subprocess

import pytest

from rig import ROOT


def state_after_purge(root, line, *, key_remains=True, encoding="utf-8"):
    config, key = root / "etc/docd/docd.conf", root / "srv/key"
    state = root / "var/lib/docd/oscore/counter"
    for path in (config, key, state):
        path.parent.mkdir(parents=True)
        path.touch()
    config.write_text(f"[Listen]\n{line}\n", encoding=encoding)
    if not key_remains:
        key.unlink()

    def postrm(action):
        environment = {"DPKG_ROOT": str(root), "PATH": "/usr/bin:/bin"}
        script = ROOT / "packaging/debian/docd.postrm"
        subprocess.run(["sh", script, action], env=environment, check=True)

    postrm("remove")
    config.unlink()
    config.parent.rmdir()
    postrm("purge")
    return state.exists()


@pytest.mark.parametrize(
    "line",
    [
        "OSCORE=/srv/key",
        "OSCORE=/srv/key # the sensor",
        "oscore = /srv/key\t; the sensor\r",
        "OSCORE='/srv/key'",
        "OSCORE=../../srv/key",
        "Group=/srv/key",
    ],
)
def test_state_stays_while_a_configured_key_does(tmp_path, line):
    assert state_after_purge(tmp_path, line)


def test_a_configuration_in_utf_16_is_read_too(tmp_path):
    assert state_after_purge(tmp_path, "OSCORE=/srv/key", encoding="utf-16")


@pytest.mark.parametrize("line", ["OSCORE=/srv/key", "OSCORE=/srv/key # the sensor"])
def test_state_goes_with_the_key(tmp_path, line):
    assert not state_after_purge(tmp_path, line, key_remains=False)
