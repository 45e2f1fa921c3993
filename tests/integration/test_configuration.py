"""docd's command line, the shipped configuration, and the manual pages that describe them."""

import re

import pytest

from rig import ROOT, Authority, keygen, oscore_pair, program, psk_file, run

SHIPPED = ROOT / "packaging/docd.conf"


def docd(*arguments):
    return run(program("docd"), *arguments)


def check(folder, text):
    (folder / "docd.conf").write_text(text)
    return docd("--check", "-c", folder / "docd.conf")


def examples():
    """The commented-out paragraphs of the shipped file, and the examples of the manual."""
    paragraphs = SHIPPED.read_text().split("\n\n")
    found = ["\n".join(re.findall(r"^#(\S.*)", text, re.MULTILINE)) for text in paragraphs]
    page = (ROOT / "man/docd.conf.5").read_text().split(".Sh EXAMPLES")[1]
    found += re.findall(r"^\.Bd.*?\n(.*?)^\.Ed", page, re.MULTILINE | re.DOTALL)
    return [text for text in found if text]


def test_every_example_is_valid(tmp_path):
    oscore_pair(tmp_path)
    oscore_pair(tmp_path / "devices")
    keygen("edhoc", tmp_path)
    keygen("group", tmp_path, "fleet")
    psk_file(tmp_path).path.rename(tmp_path / "sensor.device.psk")
    assert len(examples()) >= 10
    for text in examples():
        result = check(tmp_path, text)
        assert result.returncode == 0, f"{text}\n{result.stderr}"


@pytest.mark.parametrize(
    ("more", "warns"),
    [("", True), ("CA={ca}", False), ("OSCORE=.", False), ("OSCORE=.\nUnprotected=yes", True)],
)
def test_a_psk_that_clients_can_do_without_gets_a_warning(tmp_path, more, warns):
    authority = Authority(tmp_path)
    keys = f"PSK={psk_file(tmp_path).path}\n{authority.issue('doc.test').settings}"
    result = check(tmp_path, f"[Listen]\nURI=coaps://[::1]\n{keys}{more.format(ca=authority.path)}")
    assert result.returncode == 0
    assert ("docd.conf:3: with Certificate= and no CA=" in result.stderr) == warns


def test_the_shipped_file_sets_private_zones_alone():
    lines = re.findall(r"^[^#\n].*", SHIPPED.read_text(), re.MULTILINE)
    assert lines == ["[Resolver]", "PrivateZones=local"]
    assert docd("--check", "-c", SHIPPED).returncode == 0


@pytest.mark.parametrize("section", ["RESOLVER", "LISTEN", "UPSTREAM", "LINK"])
def test_the_manual_has_exactly_the_settings_of_the_table(section):
    table = (ROOT / "daemon/config/settings.c").read_text()
    settings = re.findall(rf'{section}(?:\(|, )"(\w+)"', table)
    page = (ROOT / "man/docd.conf.5").read_text()
    part = page.split(f".Sh {section} SECTION")[1].split("\n.Sh ")[0]
    assert settings
    assert sorted(re.findall(r"^\.It Ic (\w+)=", part, re.MULTILINE)) == sorted(settings)


def test_help_and_the_manual_have_every_flag():
    flags = re.findall(r'{ "([\w-]+)", \w+_argument', (ROOT / "daemon/main.c").read_text())
    page, result = (ROOT / "man/docd.8").read_text(), docd("--help")
    assert result.returncode == 0
    assert flags
    for flag in flags:
        assert f"--{flag} " in result.stdout
        assert re.search(rf"^\.It .*Fl -{flag}\b", page, re.MULTILINE)


def test_version():
    assert re.fullmatch(r"docd \d+\.\d+\.\d+\n", docd("--version").stdout)


@pytest.mark.parametrize("arguments", [["--bogus"], ["-c"], ["--check", "docd.conf"]])
def test_bad_usage_exits_2(arguments):
    result = docd(*arguments)
    assert result.returncode == 2
    assert "--help" in result.stderr


def test_a_mistake_stops_the_start(lab):
    daemon = lab.docd("[Upstream]\nURI=dns://192.0.2.1\nSever=x\n", start=False)
    for result in (daemon.check(), docd("-c", daemon.config_file)):
        assert result.returncode == 2
        assert f"{daemon.config_file}:3: unknown setting Sever=" in result.stderr
        assert "did you mean URI=?" in result.stderr
    assert not list(daemon.runtime_dir.iterdir())


def test_a_key_mistake_names_both_lines(tmp_path):
    key = oscore_pair(tmp_path).device
    key.write_text(key.read_text().replace("master_salt", "master_slat"))
    result = check(tmp_path, f"[Upstream]\nURI=coap://192.0.2.1\nOSCORE={key.name}\n")
    assert result.returncode == 2
    assert f"docd.conf:3: OSCORE=: {key}:2: unknown keyword" in result.stderr


def test_certificate_mistakes(tmp_path):
    authority = Authority(tmp_path)
    one, other = authority.issue("a.test"), authority.issue("b.test")
    damaged = tmp_path / "damaged.pem"
    damaged.write_text(one.certificate.read_text()[:200])
    weak = tmp_path / "weak.pem"
    request = ["req", "-x509", "-newkey", "rsa:512", "-noenc", "-subj", "/CN=a"]
    run("openssl", *request, "-keyout", weak, "-out", weak, check=True)
    for settings, cause in [
        (f"Certificate={weak}\nPrivateKey={weak}", "key too small"),
        (f"Certificate={one.certificate}", "needs PrivateKey="),
        (f"PrivateKey={one.private_key}", "needs Certificate="),
        (f"{one.settings}PrivateKey={other.private_key}", "does not match"),
        (f"{one.settings}PrivateKey={one.certificate}", "no private key"),
        (f"{one.settings}Certificate={one.private_key}", "no certificate"),
        (f"{one.settings}CA={damaged}", "damaged"),
        (f"CA={authority.path}", "CA= needs Certificate="),
    ]:
        result = check(tmp_path, f"[Listen]\nURI=coaps://[::]\n{settings}\n")
        assert result.returncode == 2
        assert cause in result.stderr


def test_a_pem_file_saved_on_windows(tmp_path):
    credentials = Authority(tmp_path).issue("a.test")
    both = tmp_path / "both.pem"
    text = credentials.private_key.read_text() + credentials.certificate.read_text()
    both.write_bytes(text.replace("\n", "\r\n  ").encode("utf-16"))
    result = check(tmp_path, f"[Listen]\nURI=coaps://[::]\nCertificate={both}\nPrivateKey={both}")
    assert result.returncode == 0, result.stderr
