"""The first release's device client with this gateway, and this client with that gateway."""

import pytest
from board import STATUSES, amalgamate

from rig import BUILD, ROOT, Lab, free_port, release, run
from rig.nonces import ciphertexts_by_nonce

ZONE = """
a.test. 300 A 192.0.2.1
a.test. 300 AAAA 2001:db8::1
www.test. 200 CNAME a.test.
v4.test. 300 A 192.0.2.4
"""
WANTED = {
    "www.test": ["2001:db8::1", "192.0.2.1"],
    "v4.test": ["192.0.2.4"],
    "none.test": [str(STATUSES.index("NO_NAME"))],
}


@pytest.fixture
def lab():
    with Lab() as lab:
        yield lab


@pytest.fixture(scope="module")
def libdoc(tmp_path_factory):
    """The compiler's arguments for the "old" library and for the "new" one."""
    old, folder = release.build(), tmp_path_factory.mktemp("libdoc")
    options = ["-DDOC_WITH_EDHOC=1", "-DDOC_WITH_OPENSSL=1"]
    run("cc", *options, "-c", amalgamate(folder), cwd=folder, check=True)
    return {
        "old": [f"-I{release.SOURCE}/include", old / "src/libdoc.a", "-lcrypto"],
        "new": [f"-I{folder}", "-DWITH_HOSTS", folder / "libdoc.o", "-lcrypto"],
    }


def compile_device(lab, source, arguments):
    run("cc", f"-I{lab.dir}", source, *arguments, "-o", lab.dir / "device", check=True)
    return lab.dir / "device"


@pytest.mark.parametrize("data_format", ["dns", "cbor"])
@pytest.mark.parametrize("first", ["device", "gateway"])
def test_either_end_may_be_upgraded_first(lab, libdoc, first, data_format):
    keys, port = release.keygen("oscore", lab.dir, "sensor", "--c-header"), free_port()
    (lab.dir / "sensor.device.h").rename(lab.dir / "key.h")
    listen = f"[Listen]\nURI=coap://127.0.0.1:{port}/\nOSCORE={keys.gateway}\n"
    upstream = f"[Upstream]\nURI={lab.dns_server(ZONE).uri}\n"
    gateway, relay = lab.docd(upstream + listen, build=release.build()), lab.relay(port)

    def check_lookups(age):
        device = compile_device(lab, ROOT / "tests/firmware/release_device.c", libdoc[age])
        output = run(device, relay.port, data_format, *WANTED, cwd=lab.dir, check=True).stdout
        assert [line.split() for line in output.splitlines()] == list(WANTED.values())

    check_lookups("old")
    if first == "device":
        check_lookups("new")
    trimming = "Flatten=yes\nBlockSize=32" if data_format == "cbor" else ""
    gateway.configure(upstream + listen + trimming)
    gateway.build = BUILD
    gateway.restart()
    if first == "gateway":
        check_lookups("old")
    check_lookups("new")

    nonces = ciphertexts_by_nonce(relay.captured, release.read_oscore(lab.dir))
    assert len(nonces) >= 18
    assert all(len(ciphertexts) == 1 for ciphertexts in nonces.values())


@pytest.mark.parametrize("old_end", ["device", "gateway"])
def test_the_releases_edhoc_program(lab, libdoc, old_end):
    keys, port = release.keygen("edhoc", lab.dir, "sensor", "--c-header"), free_port()
    age, build = ("old", BUILD) if old_end == "device" else ("new", release.build())
    source = release.SOURCE / "tests/firmware/edhoc_device.c"
    device = compile_device(lab, source, libdoc[age])
    lab.docd(
        f"[Listen]\nURI=coap://127.0.0.1:{port}/\nEDHOC={keys.gateway}\n"
        f"[Upstream]\nURI={lab.dns_server(ZONE).uri}",
        build=build,
    )
    output = run(device, port, input="www.test v4.test\nnone.test\n", check=True).stdout
    assert output.split() == ["192.0.2.1", "192.0.2.4", *WANTED["none.test"]]
