"""Padding= for CoAP."""

from functools import partial

import pytest

from harness.links import frames
from rig import MODES, addresses, release, wait_until

NAMES = [".".join(["x" * (n // 2), "y" * (n - n // 2), "test"]) for n in range(2, 126)]
RECORDS = "\n".join(f"{name}. 300 A 192.0.2.1" for name in NAMES)


def sizes(lab, gateway, settings):
    """Of all datagrams once the handshakes are over."""
    relay = lab.relay(gateway.port)
    stub = lab.docd(gateway.upstream(relay.port) + settings)
    for name in ("warm.test", "up.test"):
        stub.query(name)
    start = len(relay.captured)
    for name in NAMES:
        assert addresses(stub.query(name)) == ["192.0.2.1"]
    stub.stop()
    return [len(d.data) for d in relay.captured[start:] if d.data[0] != 21]  # no DTLS alert


def fills_its_frames(size):
    return len(frames(size + 1)) > len(frames(size))


@pytest.mark.parametrize(
    ("mode", "data_format"), list(zip(MODES, ["cbor", "dns"] * 3, strict=True))
)
def test_every_message_ends_with_its_frame(lab, mode, data_format):
    gateway = lab.gateway(mode, lab.dns_server(RECORDS))
    padded = sizes(lab, gateway, f"Format={data_format}\nPadding=yes")
    assert len(padded) >= 2 * len(NAMES)
    assert [size for size in padded if not fills_its_frames(size)] == []


def test_padding_costs_no_frame_and_is_off_by_default(lab):
    def first_tries(setting):
        """The size of each name's request, and of the response with its token."""
        chain = lab.chain("oscore", lab.dns_server(RECORDS), upstream=f"Format=cbor\n{setting}")
        chain.stub.query("warm.test")
        for name in NAMES:
            start = len(chain.relay.up)
            chain.stub.query(name)
            request = chain.relay.up[start]
            yield len(request)
            yield len(wait_until(partial(response_to, request, chain.relay)))

    plain, padded = list(first_tries("")), list(first_tries("Padding=yes"))
    assert len(set(plain)) > 100 and set(padded) == {64, 157, 253}
    assert [len(frames(size)) for size in padded] == [len(frames(size)) for size in plain]


def response_to(request, relay):
    return next((response for response in relay.down if response[4:6] == request[4:6]), None)


def test_released_gateway_ignores_it(lab):
    gateway = lab.gateway("oscore", lab.dns_server(RECORDS), build=release.build())
    assert 157 in sizes(lab, gateway, "Padding=yes")
