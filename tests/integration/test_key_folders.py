"""A gateway's folder of keys: removals, bad files, and who can read it."""

import os
import pwd
import re
import shutil
import stat
from pathlib import Path

import pytest

from control_support import objects
from curve_support import resolves
from key_support import NO_LEAK_CHECK, Site, cover_etc, is_shut_out, require_real_root
from rig import docctl, free_port, keygen, program, psk_file, run
from rig.allocations import Allocations, build_shim

KINDS = ["edhoc", "oscore", "psk", "group"]


def findings(docd, check):
    found = objects(docd.docctl("doctor", "--json", env=NO_LEAK_CHECK))
    return [f"{f['verdict']}: {f['message']}" for f in found if f["check"] == check]


@pytest.mark.parametrize("obstacle", ["empty files", "a mistake", "a change that needs a restart"])
def test_removals_apply_whatever_else_is_wrong(lab, obstacle):
    site = Site(lab, start=False)
    gone, kept = ([keygen(kind, site.folder, name) for kind in KINDS] for name in ("gone", "kept"))
    site.docd.start()
    stubs = [site.stub(pair.device) for pair in gone]
    assert all(resolves(stub, 1) for stub in stubs)

    for pair in gone:
        pair.gateway.unlink()
    if obstacle == "empty files":
        for kind in KINDS:
            (site.folder / f"empty.gateway.{kind}").touch()
    else:
        setting = "Sever=x" if obstacle == "a mistake" else "Instance=1/2"
        site.docd.configure(f"{site.docd.config}\n[Resolver]\n{setting}")
    result = site.docctl("reload")

    if obstacle == "empty files":
        assert result.returncode == 0
        assert len(re.findall(r"skipped \S+/empty\.gateway\.", result.stderr)) == len(KINDS)
    else:
        assert result.returncode == 2
        assert "4 removed keys are no longer served" in site.docd.log
    assert [is_shut_out(stub) for stub in stubs] == [True] * len(KINDS)
    assert [site.serves(pair.device) for pair in kept] == [True] * len(KINDS)


def test_a_file_that_is_named_itself_is_removed_too(lab):
    pair = keygen("oscore", lab.dir / "apart")
    site = Site(lab, f"OSCORE={pair.gateway}")
    stub = site.stub(pair.device)
    assert resolves(stub, 1)
    pair.gateway.unlink()
    assert site.docctl("reload").returncode == 2
    assert is_shut_out(stub)


def test_bad_files_stop_no_fleet_but_every_check_names_them(lab):
    site = Site(lab, start=False)
    good = [keygen("edhoc", site.folder, name) for name in "mn"]
    stranger = keygen("edhoc", lab.dir / "other", "a")
    shutil.copy(stranger.gateway, site.folder)  # first by name, and with a gateway key of its own
    (site.folder / "b.gateway.oscore").write_bytes(b"\0")
    site.docd.start()
    assert all(site.serves(pair.device) for pair in good)

    keys = objects(site.docctl("status", "--json"))[0]["keys"]
    assert keys["skippedCount"] == 2
    assert "b.gateway.oscore:1: a NUL byte" in keys["skipped"][0]
    assert "a.gateway.edhoc: it was made for another gateway key" in keys["skipped"][1]
    assert "2 skipped" in site.docctl("status").stdout
    assert [f[:8] for f in findings(site.docd, "keys")] == ["problem:"] * 2
    assert site.docd.check().returncode == 2


def test_the_gateways_key_outlives_the_file_of_its_first_device(lab):
    site = Site(lab, start=False)
    sensor = keygen("edhoc", site.folder, "sensor")
    lamp = keygen("edhoc", site.folder, "lamp", "--gateway", sensor.device)
    stub = site.stub(sensor.device)
    site.docd.start()
    assert resolves(stub, 1)
    sensor.gateway.unlink()
    site.docctl("reload", check=True)
    assert is_shut_out(stub)
    site.docd.restart()
    assert site.serves(lamp.device)


def test_a_reload_does_not_drop_keys_that_only_root_could_read(lab):
    require_real_root()
    site = Site(lab, "[Resolver]\nUser=nobody", start=False, env=NO_LEAK_CHECK)
    pair = keygen("oscore", site.folder)
    result = site.docd.check()
    assert result.returncode == 2
    assert re.search("as the user nobody: .*oscore: Permission denied", result.stderr)

    site.docd.start()
    assert "as the user nobody, docd skips" in findings(site.docd, "keys")[0]
    assert "its key is in use" in site.docctl("reload").stderr
    assert site.serves(pair.device)


def test_keys_for_a_running_gateway_are_made_readable_for_it(lab):
    require_real_root()
    site = Site(lab, "[Resolver]\nUser=nobody", env=NO_LEAK_CHECK)
    site.docctl("keygen", "edhoc", site.folder / "a", check=True)
    site.docctl("device", "add", "b", check=True)
    gid = pwd.getpwnam("nobody").pw_gid
    for path in (*site.folder.iterdir(), *site.outbox.iterdir()):
        found = (path.stat().st_uid, path.stat().st_gid, stat.S_IMODE(path.stat().st_mode))
        assert found == ((0, 0, 0o600) if ".device." in path.name else (0, gid, 0o640)), path
    assert site.serves(site.folder / "a.device.edhoc")
    assert site.serves(site.outbox / "b.device.edhoc")


@pytest.mark.namespaces
def test_files_in_etc_docd_are_made_and_judged_for_the_units_user(lab):
    require_real_root()
    etc = cover_etc(lab)
    Path("/etc/passwd").write_text("root:x:0:0::/:\ndocd:x:777:778::/:\n")
    (etc / "devices").mkdir()
    (etc / "docd.conf").write_text(
        "[Listen]\nURI=coap://127.0.0.1/\nEDHOC=devices\n"
        "[Upstream]\nURI=coaps://192.0.2.1/\nPSK=up.device.psk\n"
    )

    def check():
        return run(program("docd"), "--check", env=NO_LEAK_CHECK)

    docctl("keygen", "edhoc", etc / "devices/x", check=True)
    docctl("keygen", "psk", etc / "up", check=True)
    assert check().returncode == 0
    for path in (etc / "devices/x.gateway.edhoc", etc / "up.device.psk"):
        assert path.stat().st_gid == 778
        os.chown(path, 0, 0)
        assert (check().returncode, "as the user docd" in check().stderr) == (2, True)
        report = docctl("doctor", env=NO_LEAK_CHECK).stdout
        assert re.search(f"problem +keys +as the user docd.*{path}: Permission denied", report)
        os.chown(path, 0, 778)


def test_short_secrets_earn_a_warning(lab):
    site = Site(lab, start=False)
    keygen("oscore", site.folder, "long")
    assert "shorter" not in site.docd.check().stderr
    psk_file(site.folder, "short", b"fifteen letters")
    assert "short.psk: the secret is shorter than 16 bytes" in site.docd.check().stderr
    (site.folder / "tiny.oscore").write_text(
        "master_secret,hex,01\nsender_id,hex,\nrecipient_id,hex,01"
    )
    site.docd.start().wait_for_log("shorter than 16 bytes.*1 more")
    assert findings(site.docd, "keys")[-1].startswith("warning:")


def test_a_lack_of_memory_is_neither_a_mistake_nor_a_bad_file(lab):
    folder = lab.dir / "keys"
    for kind in KINDS:
        keygen(kind, folder)
    settings = "".join(f"{kind}={folder}\n" for kind in KINDS)
    allocations = Allocations(lab.dir, build_shim(lab.dir))
    listen = f"[Listen]\nURI=coaps://127.0.0.1:{free_port()}/\n{settings}"
    docd = lab.docd(listen, start=False, env=allocations.env)
    assert docd.check().returncode == 0
    statuses = set()
    for number in range(1, allocations.counted, 5):
        allocations.fail(number)
        result = docd.check()
        assert result.returncode in (0, 1), f"allocation {number}: {result.stderr}"
        statuses.add(result.returncode)
    assert 1 in statuses
