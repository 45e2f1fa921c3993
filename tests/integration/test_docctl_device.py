"""A device's life: docctl device and gateway-key, and HandshakeFrom=."""

import shutil
from pathlib import Path

import pytest

from control_support import objects
from curve_support import resolves
from key_support import Site, is_shut_out
from peers.aiocoap_keys import key_fields
from rig import docctl, keygen, release, run

KEPT = Path(__file__).with_name("fixtures") / "keys-v1"
KEPT_ROTATION = KEPT.with_name("gateway-keys-v1")


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def contents(*folders):
    return {path: path.read_bytes() for folder in folders for path in folder.iterdir()}


def handshakes(stub):
    return objects(stub.docctl("statistics", "--json"))[0]["upstreams"][0]["traffic"]["handshakes"]


def first_boot(site, public_half, name="self"):
    """Runs what the unit does, on a device whose image has that text. Returns its key file."""
    image = site.lab.dir / "gateway.edhoc-public"
    image.write_text(public_half)
    docctl("device", "init", site.lab.dir / name, "--gateway", image, check=True)
    return site.lab.dir / f"{name}.device.edhoc"


@pytest.mark.parametrize("kind", ["edhoc", "oscore", "psk"])
def test_adding_and_revoking_are_in_force_at_once(lab, kind):
    site = Site(lab)
    site.docctl("device", "add", "lamp", "pump", "--kind", kind, check=True)
    lamp, pump = (site.outbox / f"{name}.device.{kind}" for name in ("lamp", "pump"))
    stub = site.stub(lamp)
    assert resolves(stub, 1)

    shutil.copy(site.folder / f"lamp.gateway.{kind}", site.folder / f"copy.gateway.{kind}")
    result = site.docctl("device", "revoke", "lamp", "stranger")
    assert (result.returncode, result.stdout) == (1, "Revoked 1 device.\n")
    assert 'no device "stranger"' in result.stderr
    assert is_shut_out(stub)
    assert site.serves(pump)
    own = ["gateway-1.edhoc-key"] if kind == "edhoc" else []
    assert names(site.folder) == [*own, f"pump.gateway.{kind}"]
    assert "private_key" not in (site.folder / f"pump.gateway.{kind}").read_text()


def test_many_names_from_a_file_as_people_save_it(lab):
    site, fleet = Site(lab), [f"meter-{i}" for i in range(200)]
    text = "\ufeff# the first batch\r\n" + "".join(f" {name} \r\n\r\n" for name in fleet * 2)
    site.docctl("device", "add", "-", input=text, check=True)
    assert len(names(site.outbox)) == len(fleet)
    assert site.serves(site.outbox / "meter-199.device.edhoc")
    assert site.docd.log.count("reloaded") == 1

    site.docctl("device", "revoke", "-", input="\n".join(fleet[1:]), check=True)
    assert names(site.folder) == ["gateway-1.edhoc-key", "meter-0.gateway.edhoc"]


def test_a_mistake_adds_no_device(lab):
    site = Site(lab)
    site.docctl("device", "add", "taken", "other", check=True)
    (site.outbox / "taken.device.edhoc").unlink()
    stranger = keygen("edhoc", lab.dir / "elsewhere")
    before = contents(site.folder, site.outbox)
    for arguments, cause in [
        (["a", "taken", "z"], "taken.gateway.edhoc exists"),
        (["a", "../b"], "a key's name has"),
        (["a", "--kind", "group"], "--kind takes"),
        (["a", "--gateway", "x"], "does not take --gateway"),
        (["a", "--folder", "missing"], "missing is not a folder"),
        (["a", "--public", "other.device.edhoc"], "holds a device's private key"),
        (["a", "--public", stranger.gateway], "a key that this gateway does not have"),
        (["a", "--public", site.folder / "other.gateway.edhoc"], "has its key ID already"),
        (["a", "b", "--public", stranger.gateway], "--public is a folder"),
        (["-"], "has no names"),
    ]:
        result = site.docctl("device", "add", *arguments, input="")
        assert (result.returncode, cause in result.stderr) == (2, True), result.stderr
        assert contents(site.folder, site.outbox) == before

    (site.folder / "gateway-1.edhoc-key").write_text("damaged")
    assert "gateway-1.edhoc-key:1: expected" in site.docctl("device", "add", "a").stderr
    (site.folder / "gateway-1.edhoc-key").unlink()
    assert "the gateway has a key already" in site.docctl("device", "add", "a").stderr
    assert "has no folder" in lab.docd().docctl("device", "add", "a", cwd=site.outbox).stderr


def test_revoking_works_despite_a_mistake_in_the_configuration(lab):
    shared = lab.dir / "all.psk"
    shared.write_text(f"# rack 1\r\na:{'11' * 16}\r\nb:{'22' * 16}\r\n")
    shared.chmod(0o640)
    site = Site(lab, start=False)
    config = site.docd.config.replace("PSK=", f"PSK={shared}\nPSK=")
    site.docd.configure(config)
    (site.outbox / "a.psk").write_text(f"a:{'11' * 16}")
    stub = site.stub(site.outbox / "a.psk")
    site.docd.start()
    assert resolves(stub, 1)

    site.docd.configure(f"{config}\nSever=x")
    assert "Sever=" in site.docctl("device", "revoke", "a").stderr
    assert is_shut_out(stub)
    assert (shared.read_text(), shared.stat().st_mode & 0o777) == (
        f"# rack 1\nb:{'22' * 16}\n",
        0o640,
    )
    assert "the configuration names" in site.docctl("device", "revoke", "b").stderr


def test_revoking_the_last_file_with_the_gateways_key_saves_that_key(lab):
    site = Site(lab, start=False)
    shutil.copy(KEPT / "kept.gateway.edhoc", site.folder)
    (site.folder / "kept.gateway.edhoc").chmod(0o600)
    lamp = keygen("edhoc", site.folder, "lamp", "--gateway", KEPT / "kept.device.edhoc")
    assert "only in devices' files" in site.docd.start().docctl("doctor").stdout
    site.docctl("device", "revoke", "kept", check=True)
    site.docd.restart()
    assert site.serves(lamp.device)


def test_revoking_works_where_the_gateways_key_cannot_be_saved(lab):
    folder = lab.dir / "devices"
    folder.mkdir()
    shutil.copy(KEPT / "kept.gateway.edhoc", folder)
    (folder / "gateway-1.edhoc-key").write_text("damaged")
    docctl("device", "revoke", "kept", "--folder", folder, check=True)
    assert names(folder) == ["gateway-1.edhoc-key", "kept.gateway.edhoc.revoked"]


def test_a_device_makes_its_own_key_from_the_public_half(lab):
    site = Site(lab)
    public_half = site.docctl("gateway-key", check=True).stdout
    assert "private" not in public_half
    assert site.docctl("gateway-key").stdout == public_half
    keys = [first_boot(site, public_half, name) for name in "ab"]
    made = [key.read_text() for key in keys]
    assert made[0] != made[1]
    assert [key.stat().st_mode & 0o777 for key in keys] == [0o600] * 2

    (lab.dir / "a.gateway.edhoc").unlink()  # the power failed between the two files
    assert first_boot(site, public_half, "a").read_text() == made[0]
    assert "private" not in (lab.dir / "a.gateway.edhoc").read_text()
    site.docctl("device", "add", "a", "b", "--public", lab.dir, check=True)
    assert names(site.outbox) == []
    assert all(site.serves(key) for key in keys)

    own = site.folder / "gateway-1.edhoc-key"
    result = docctl("device", "init", lab.dir / "c", "--gateway", own)
    assert "must not be on a device" in result.stderr
    keys[0].write_text("damaged")
    result = docctl("device", "init", lab.dir / "a", "--gateway", keys[1])
    assert (result.returncode, keys[0].read_text()) == (2, "damaged")


def test_rotation_has_no_outage(lab):
    site = Site(lab, start=False)
    shutil.copy(KEPT / "kept.gateway.edhoc", site.folder)
    old_secret = key_fields(KEPT / "kept.gateway.edhoc")["gateway_private_key"].hex()
    moving = Path(shutil.copy(KEPT / "kept.device.edhoc", lab.dir / "self.device.edhoc"))
    site.docd.start()
    site.docctl("device", "add", "late", check=True)
    late = site.stub(site.outbox / "late.device.edhoc")
    assert resolves(late, 1)
    assert "only one key" in site.docctl("gateway-key", "retire").stderr

    public_half = site.docctl("gateway-key", "rotate", check=True).stdout
    assert "retire the old one first" in site.docctl("gateway-key", "rotate").stderr
    assert resolves(late, 2)
    assert handshakes(late) == 1
    assert site.serves(moving)
    moved = site.stub(first_boot(site, public_half))
    assert resolves(moved, 1)
    site.docctl("device", "add", "new", check=True)
    assert site.serves(site.outbox / "new.device.edhoc")
    used = {d["name"]: d["gatewayKey"] for d in objects(site.docctl("devices", "--json"))}
    assert used == {"kept": 2, "late": 1, "new": 2}

    site.docctl("gateway-key", "retire", check=True)
    assert not any(old_secret.encode() in text for text in contents(site.folder).values())
    assert resolves(moved, 2)
    assert handshakes(moved) == 1
    assert site.serves(site.outbox / "new.device.edhoc")
    assert is_shut_out(late)
    assert site.docd.check().returncode == 0


def test_deleting_the_newer_key_ends_only_its_sessions(lab):
    site = Site(lab)
    site.docctl("device", "add", "old", "new", check=True)
    newer = lab.dir / "gateway.edhoc-public"
    newer.write_text(site.docctl("gateway-key", "rotate", check=True).stdout)
    docctl("device", "init", site.outbox / "new", "--gateway", newer, check=True)
    old, new = (site.stub(site.outbox / f"{name}.device.edhoc") for name in ("old", "new"))
    assert resolves(old, 1) and resolves(new, 1)

    (site.folder / "gateway-2.edhoc-key").unlink()
    site.docd.reload()
    assert is_shut_out(new)
    assert resolves(old, 2)
    assert handshakes(old) == 1


def test_kept_files_of_a_gateway_with_two_keys(lab):
    shutil.copytree(KEPT_ROTATION, lab.dir / "devices")
    site = Site(lab)
    assert site.serves(KEPT_ROTATION / "old.device.edhoc")
    assert site.serves(KEPT_ROTATION / "new.device.edhoc")
    key = first_boot(site, (KEPT_ROTATION / "gateway.edhoc-public").read_text())
    site.docctl("device", "add", "self", "--public", lab.dir, check=True)
    assert site.serves(key)


def test_the_first_release_beside_these_files(lab):
    old = release.build()
    site = Site(lab, start=False, build=old)
    first = keygen("edhoc", site.folder, "first")
    site.docd.start()
    assert site.serves(first.device)
    site.docd.stop()

    gateway = lab.docd(site.docd.config)
    gateway.docctl("gateway-key", "rotate", check=True)
    query = ["query", f"@{site.uris['edhoc']}", "--edhoc", first.device, "-4", "name1.test"]
    run(old / "bin/docctl", *query, check=True)


def test_handshakes_may_come_from_where_nothing_else_may(lab):
    site = Site(lab, "Unprotected=yes\nAllow=192.0.2.0/24\nHandshakeFrom=127.0.0.0/8")
    site.docctl("device", "add", "lamp", check=True)
    assert site.serves(site.outbox / "lamp.device.edhoc")
    plain = ["query", f"@{site.uris['edhoc']}", "--unprotected", "--timeout=1s", "name1.test"]
    assert docctl(*plain).returncode == 3

    site.docd.reload(
        site.docd.config.replace("192.0.2.0/24", "127.0.0.1").replace("127.0.0.0/8", "::1")
    )
    assert docctl(*plain, "-4", "--timeout=10s").returncode == 0
    assert is_shut_out(site.stub(site.outbox / "lamp.device.edhoc"))
    site.docd.wait_for_log("handshake from outside HandshakeFrom=")
