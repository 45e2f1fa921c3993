"""EDHOC and group key files: making them, reading them, and what is said about bad ones."""

import re
import shutil
from pathlib import Path

import pytest

from curve_support import ZONE, resolves
from peers.aiocoap_keys import key_fields
from rig import docctl, free_port, keygen

KEPT = Path(__file__).with_name("fixtures") / "keys-v1"
KINDS = pytest.mark.parametrize("kind", ["edhoc", "group"])


def listen(kind, path, port=5683):
    return f"[Listen]\nURI=coap://127.0.0.1:{port}/\n{kind}={path}\n"


def upstream(kind, path, port=5683):
    return f"[Upstream]\nURI=coap://127.0.0.1:{port}/\n{kind}={path}\n"


def mistake(lab, config):
    result = lab.docd(config, start=False).check()
    assert result.returncode == 2, result.stderr
    assert not re.search("[0-9a-f]{24}", result.stderr)
    return result.stderr


def work_together(lab, kind, gateway, *devices):
    port, dns = free_port(), lab.dns_server(ZONE)
    lab.docd(f"{listen(kind, gateway, port)}[Upstream]\nURI={dns.uri}")
    return all(resolves(lab.docd(upstream(kind, device, port)), 1) for device in devices)


@KINDS
def test_kept_files_of_version_1_work_however_they_are_saved(lab, kind):
    folder = shutil.copytree(KEPT, lab.dir / "keys")
    device = folder / f"kept.device.{kind}"
    lines = device.read_text().upper().replace('"', " ").replace(",", " , ").splitlines()
    (lab.dir / "edited").write_text("\r\n".join(["# a note", *lines[::-1]]), encoding="utf-8-sig")
    assert work_together(lab, kind, folder, device, lab.dir / "edited")


def test_a_gateway_goes_on_from_its_kept_state_of_version_1(lab):
    def reserved(folder):
        files = (folder / "oscore").iterdir()
        return {file.name: int(re.search(r"next (\d+)", file.read_text())[1]) for file in files}

    keys, port = shutil.copytree(KEPT, lab.dir / "keys"), free_port()
    lab.docd(
        f"{listen('OSCORE', keys, port)}Group={keys}\n[Upstream]\nURI={lab.dns_server(ZONE).uri}\n"
        f"[Resolver]\nInstance=2/2\nStateDirectory={keys}/state"
    )
    for kind in ("oscore", "group"):
        assert resolves(lab.docd(upstream(kind, keys / f"kept.device.{kind}", port)), 1)
    before, after = reserved(KEPT / "state"), reserved(keys / "state")
    assert after.keys() == before.keys()
    assert [after[name] > before[name] for name in before] == [True, True]


def test_devices_made_in_one_folder_share_a_gateway_that_holds_none_of_their_secrets(lab):
    first, second = (keygen("edhoc", lab.dir / "keys", name) for name in "ab")
    third = keygen("edhoc", lab.dir / "elsewhere", "c", "--gateway", lab.dir / "keys")
    fourth = keygen("edhoc", lab.dir / "elsewhere", "d", "--gateway", first.device)
    assert "gateway_private_key" not in key_fields(fourth.gateway)
    assert "none of its files has gateway_private_key" in mistake(
        lab, listen("EDHOC", fourth.gateway)
    )
    for pair in (first, second, third, fourth):
        assert key_fields(pair.device)["device_private_key"].hex() not in pair.gateway.read_text()
        assert "gateway_private_key" not in key_fields(pair.device)
        assert {path.stat().st_mode & 0o777 for path in (pair.device, pair.gateway)} == {0o600}
    first.gateway.unlink()
    for pair in (third, fourth):
        shutil.move(pair.gateway, lab.dir / "keys")
    assert work_together(lab, "EDHOC", lab.dir / "keys", second.device, third.device, fourth.device)


def test_a_member_is_added_to_a_group(lab):
    fleet = keygen("group", lab.dir / "keys", "fleet")
    lamp = keygen("group", lab.dir / "new", "lamp", "--gateway", fleet.gateway)
    assert lamp.device.read_text() == fleet.device.read_text()
    assert "private_key" not in lamp.device.read_text()
    assert not lamp.gateway.exists()
    other = keygen("group", lab.dir / "keys", "other")
    assert work_together(lab, "Group", lab.dir / "keys", lamp.device, other.device)


@KINDS
def test_keygen_writes_nothing_after_a_mistake(lab, kind):
    result = docctl("keygen", kind, lab.dir / "a", "--gateway", lab.dir / "missing")
    assert result.returncode == 2
    assert "missing" in result.stderr
    assert not list(lab.dir.iterdir())


@KINDS
def test_each_end_refuses_the_others_file(lab, kind):
    pair = keygen(kind, lab.dir / "keys")
    assert f"needs NAME.gateway.{kind}" in mistake(lab, listen(kind, pair.device))
    assert f"needs NAME.device.{kind}" in mistake(lab, upstream(kind, pair.gateway))


@KINDS
def test_damaged_files(lab, kind):
    path = keygen(kind, lab.dir / "keys").gateway
    text = path.read_text()
    for pattern, replacement, cause in [
        ("integer,1", "integer,2", ":1: this docd reads only version 1"),
        ("version.*", "", "version,integer,1 is missing"),
        ("gateway_credential.*", "", "gateway_credential is missing"),
        ("gateway_credential", "gateway_credental", "did you mean gateway_credential?"),
        ('(gateway_credential,hex,")..', r"\1", "is not a CWT Claims Set"),
        ('(private_key,hex,")..', r"\1", "shorter than 32 bytes"),
        ('(private_key,hex,").{16}', r"\g<1>0123456789abcdef", "does not belong to its credential"),
        ("(gateway_private_key.*)", r"\1\n\1", "given twice"),
    ]:
        path.write_text(re.sub(pattern, replacement, text))
        error = mistake(lab, listen(kind, path))
        assert str(path) in error
        assert cause in error


@KINDS
def test_two_files_with_one_id(lab, kind):
    path = keygen(kind, lab.dir / "keys").gateway
    copy = shutil.copy(path, path.with_name(f"copy.{kind}"))
    error = mistake(lab, listen(kind, path.parent))
    assert str(path) in error
    assert str(copy) in error


def test_files_for_two_gateway_keys(lab):
    first, second = (keygen("edhoc", lab.dir / name, name).gateway for name in "ab")
    error = mistake(lab, f"{listen('EDHOC', first)}EDHOC={second}")
    assert f"{second}: it was made for another gateway key than {first}" in error


def test_settings_that_do_not_go_together(lab):
    group = upstream("Group", KEPT / "kept.device.group")
    assert "only one of" in mistake(lab, f"{group}EDHOC={KEPT}/kept.device.edhoc")
    assert "Group= needs Method=fetch" in mistake(lab, f"{group}Method=post")
    assert "Observe= does not work" in mistake(lab, f"{group}Observe=a.test")
    assert "never falls back" in mistake(lab, f"{group}[Upstream]\nURI=dns://127.0.0.1:1")


@KINDS
def test_query_needs_no_state_and_its_trace_adds_up(lab, kind):
    link = lab.gateway(kind, lab.dns_server(ZONE))
    relay = lab.relay(link.port)
    flags = [f"--{kind}", getattr(link, kind).device, "--confirmable", "--trace", "--json", "-4"]
    result = docctl("query", f"@coap://127.0.0.1:{relay.port}/", *flags, "name1.test", check=True)
    sizes = [int(size) for size in re.findall(r'"bytes": ?(\d+)', result.stdout)]
    assert sizes == [len(datagram.data) for datagram in relay.captured if len(datagram.data) > 4]
    assert all(int(size) < 32 for size in re.findall(r'"coap": ?(\d+)', result.stdout))


@KINDS
def test_doctor(lab, kind):
    chain = lab.chain(kind)
    getattr(chain.link, kind).device.chmod(0o644)
    report = chain.stub.docctl("doctor").stdout
    assert f"every user can read the key {getattr(chain.link, kind).device}" in report
    assert "no key needs OSCORE state" in report
    assert ("no key needs OSCORE state" in chain.gateway.docctl("doctor").stdout) == (
        kind == "edhoc"
    )
