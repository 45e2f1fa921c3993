"""The first release's device client with this gateway, and this client with that gateway."""

import pytest
from board import STATUSES, amalgamate

from rig import BUILD, ROOT, Lab, free_port, keygen, release, run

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


@pytest.mark.parametrize("data_format", ["dns", "cbor"])
@pytest.mark.parametrize("old_end", ["device", "gateway"])
def test_old_and_new_work_together(old_end, data_format):
    old = release.build()
    with Lab() as lab:
        keys, port = keygen("oscore", lab.dir, "sensor", "--c-header"), free_port()
        (lab.dir / "sensor.device.h").rename(lab.dir / "key.h")
        library = [f"-I{release.SOURCE}/include", old / "src/libdoc.a", "-lcrypto"]
        listen, build = "Flatten=yes\nBlockSize=32" if data_format == "cbor" else "", BUILD
        if old_end == "gateway":
            library, listen, build = ["-DWITH_HOSTS", amalgamate(lab.dir)], "", old
        source, device = ROOT / "tests/firmware/release_device.c", lab.dir / "device"
        run("cc", f"-I{lab.dir}", source, *library, "-o", device, check=True)
        lab.docd(
            f"[Listen]\nURI=coap://127.0.0.1:{port}/\nOSCORE={keys.gateway}\n{listen}\n"
            f"[Upstream]\nURI={lab.dns_server(ZONE).uri}",
            build=build,
        )
        lines = run(device, port, data_format, *WANTED, check=True).stdout.splitlines()
        assert [line.split() for line in lines] == list(WANTED.values())
