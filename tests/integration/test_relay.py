"""The rig's own link, on whose record of datagrams other tests rely."""

import socket

from rig import free_port
from rig.support import PATIENCE_S


def test_only_the_server_is_heard_on_the_way_down(lab):
    client, server, stranger = (
        lab.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(3)
    )
    client.settimeout(PATIENCE_S)
    server.settimeout(PATIENCE_S)
    server.bind(("127.0.0.1", port := free_port()))
    relay = lab.relay(port)
    client.connect((relay.host, relay.port))
    client.send(b"request")
    _, mapping = server.recvfrom(16)
    stranger.sendto(b"stray", mapping)
    server.sendto(b"response", mapping)
    assert client.recv(16) == b"response" and relay.down == [b"response"]
