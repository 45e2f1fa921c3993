#!/usr/bin/env python3
"""Carries datagrams between the example's network UART and a CoAP server.

slip_bridge.py SOCKET HOST PORT
"""

import contextlib
import select
import socket
import sys

END, ESCAPE = b"\xc0", b"\xdb"


def frame(datagram):
    return datagram.replace(ESCAPE, b"\xdb\xdd").replace(END, b"\xdb\xdc") + END


def unframe(data):
    return data.replace(b"\xdb\xdc", END).replace(b"\xdb\xdd", ESCAPE)


def bridge(uart, host, port):
    """Runs until the other end of the stream socket `uart` closes."""
    family, kind, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as udp:
        udp.connect(address)
        pending = b""
        while True:
            readable = select.select([uart, udp], [], [])[0]
            with contextlib.suppress(ConnectionError):  # a server that is down is just loss
                if uart in readable:
                    if not (data := uart.recv(4096)):
                        return
                    *frames, pending = (pending + data).split(END)
                    for datagram in filter(None, frames):
                        udp.send(unframe(datagram))
                else:
                    uart.sendall(frame(udp.recv(65535)))


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    with socket.socket(socket.AF_UNIX) as stream:
        stream.connect(sys.argv[1])
        bridge(stream, sys.argv[2], int(sys.argv[3]))
