"""docctl keygen."""

import re
import resource
import stat

import dns.message
import pytest

from control_support import ZONE
from rig import ROOT, addresses, docctl, free_port, require_program, run

SHOW_KEY = r"""
#include <stdio.h>
#include "9-lives.device.h"
static void show(struct doc_bytes b)
{
    for (size_t i = 0; i < b.len; i++)
        printf("%02x", ((const unsigned char *)b.data)[i]);
    puts("");
}
int main(void)
{
    show(k9_lives_key.master_secret);
    show(k9_lives_key.sender_id);
    show(k9_lives_key.recipient_id);
}
"""


def fields(path):
    return dict(re.findall(r'^(\w+),hex,"(\w*)"$', path.read_text(), re.MULTILINE))


def start_gateway(lab, scheme, setting):
    uri = f"{scheme}://127.0.0.1:{free_port()}/"
    lab.docd(f"[Listen]\nURI={uri}\n{setting}\n[Upstream]\nURI={lab.dns_server(ZONE).uri}")
    return uri


def test_an_oscore_pair(tmp_path):
    for name in ("one", "two"):
        result = docctl("keygen", "oscore", name, cwd=tmp_path, umask=0, check=True)
    device, gateway = (fields(tmp_path / f"two.{end}.oscore") for end in ("device", "gateway"))
    secret, device_id = device["master_secret"], device["sender_id"]

    assert (len(secret), len(device_id)) == (32, 8)
    assert device == {"master_secret": secret, "sender_id": device_id, "recipient_id": ""}
    assert gateway == {"master_secret": secret, "sender_id": "", "recipient_id": device_id}
    assert secret not in result.stdout
    assert not {secret, device_id} & set(fields(tmp_path / "one.device.oscore").values())
    assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()] == [0o600] * 4


@pytest.mark.parametrize(("kind", "scheme"), [("oscore", "coap"), ("psk", "coaps")])
def test_a_pair_works(lab, kind, scheme):
    docctl("keygen", kind, lab.dir / "sensor", check=True)
    uri = start_gateway(lab, scheme, f"{kind.upper()}={lab.dir}/sensor.gateway.{kind}")
    stub = lab.docd(f"[Upstream]\nURI={uri}\n{kind.upper()}={lab.dir}/sensor.device.{kind}")
    assert addresses(stub.query("a.test")) == ["192.0.2.1"]


def test_libcoap_loads_the_files(lab):
    client = require_program("coap-client-openssl")
    if "oscore_conf" not in run(client, "-h").stderr:
        pytest.skip("libcoap has OSCORE since 4.3.2")
    docctl("keygen", "oscore", "sensor", cwd=lab.dir, check=True)
    uri = start_gateway(lab, "coap", f"OSCORE={lab.dir}/sensor.gateway.oscore")
    (lab.dir / "query").write_bytes(dns.message.make_query("a.test", "A", id=0).to_wire())
    request = ["-m", "fetch", "-t", "553", "-f", "query", "-o", "reply", "-B", "30"]
    run(client, "-E", "sensor.device.oscore", *request, uri, cwd=lab.dir, check=True)
    assert addresses(dns.message.from_wire((lab.dir / "reply").read_bytes())) == ["192.0.2.1"]


def test_a_key_as_c(tmp_path):
    docctl("keygen", "oscore", "9-lives", "--c-header", cwd=tmp_path, check=True)
    names = sorted(path.name for path in tmp_path.iterdir())
    assert names == ["9-lives.device.h", "9-lives.gateway.oscore"]
    compiler = ["cc", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include", "-I.", "-xc", "-"]
    run(*compiler, input=SHOW_KEY, cwd=tmp_path, check=True)
    gateway = fields(tmp_path / "9-lives.gateway.oscore")
    expected = [gateway["master_secret"], gateway["recipient_id"], ""]
    assert run(tmp_path / "a.out").stdout.splitlines() == expected


@pytest.mark.parametrize("end", ["device", "gateway"])
def test_nothing_is_overwritten_or_left_behind(tmp_path, end):
    old = tmp_path / f"sensor.{end}.psk"
    old.write_text("old")
    result = docctl("keygen", "psk", "sensor", cwd=tmp_path)
    assert result.returncode == 2
    assert f"{old.name} exists" in result.stderr
    assert (list(tmp_path.iterdir()), old.read_text()) == ([old], "old")


def test_a_failed_write_leaves_nothing(tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))

    result = docctl("keygen", "oscore", "sensor", cwd=tmp_path, preexec_fn=limit_files)
    assert result.returncode == 2
    assert "cannot write sensor.device.oscore" in result.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "arguments",
    [
        ["rsa", "a"],
        ["psk", "a", "--c-header"],
        ["psk", "a\nb"],
        ["psk", ".a"],
        ["psk", "a/"],
        ["psk", "missing/a"],
    ],
)
def test_mistakes_write_nothing(tmp_path, arguments):
    assert docctl("keygen", *arguments, cwd=tmp_path).returncode == 2
    assert list(tmp_path.iterdir()) == []
