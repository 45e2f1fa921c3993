"""The package's postrm, here on a root of the test's own: no OSCORE key may outlive its state."""

import subprocess

import pytest

from rig import ROOT, run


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


def test_an_upgrade_keeps_a_set_up_in_drop_ins_forwarding_private_zones(tmp_path):
    def leaves_a_drop_in(main_file):
        config.write_text(main_file)
        script = ROOT / "packaging/debian/docd.preinst"
        run("sh", script, "upgrade", "0.1.0", env={"DPKG_ROOT": tmp_path}, check=True)
        return drop_in.exists()

    config, drop_in = (
        tmp_path / "etc/docd" / n for n in ("docd.conf", "docd.conf.d/00-upgrade.conf")
    )
    drop_in.parent.mkdir(parents=True)
    assert not leaves_a_drop_in("# as shipped at first\n")
    drop_in.with_name("mine.conf").touch()
    assert not leaves_a_drop_in((ROOT / "packaging/docd.conf").read_text())
    assert not leaves_a_drop_in("[Upstream]\n")
    assert leaves_a_drop_in("# as shipped at first\n\n")
    assert drop_in.read_text().endswith("[Resolver]\nPrivateZones=forward\n")
