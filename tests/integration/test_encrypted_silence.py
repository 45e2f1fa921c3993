"""Only what the server has authenticated keeps a quic:// or dtls:// session alive."""

import pytest

from encrypted_dns import assert_resolves, serve

# What a server that has restarted may say: a fatal alert in the clear, or a reset under a new key.
PLAIN_ALERT = bytes.fromhex("15 fefd 0000 000000000000 0002 02 14")
FOREIGN_RESET = b"\x40" + bytes(range(42))


@pytest.mark.parametrize(
    ("transport", "reply"),
    [("dtls-psk", PLAIN_ALERT), ("quic-datagrams", FOREIGN_RESET), ("quic-streams", FOREIGN_RESET)],
    ids=["dtls", "quic-datagrams", "quic-streams"],
)
def test_a_session_that_gets_only_unreadable_replies_is_replaced(lab, transport, reply):
    server = serve(lab, transport)
    relay = lab.relay(server.port)
    stub = lab.docd(server.upstream("[Resolver]\nTimeout=25s", port=relay.port))
    assert_resolves(stub, 0)
    old = {datagram.client for datagram in relay.captured}
    relay.tamper = lambda d: reply if d.client in old and not d.up else d.data
    assert_resolves(stub, 1)
