"""Simulated links. The same seed loses the same packets, counted in order, in each direction."""

import fcntl
import itertools
import os
import random
import socket
import struct
import time

from rig import Relay, namespaces
from rig.worker import Worker

FRAME_MAX, LINK_HEADER, IP_UDP_HEADERS = 127, 21, 42
RADIO_RATE = 250_000 // 8  # bytes a second, IEEE 802.15.4 at 2.4 GHz


def frames(udp_payload_len):
    """The sizes of the 802.15.4 frames that carry a datagram (RFC 4944 section 5.3)."""
    if (whole := LINK_HEADER + IP_UDP_HEADERS + udp_payload_len) <= FRAME_MAX:
        return [whole]
    sizes, left, headers = [], udp_payload_len, LINK_HEADER + 4 + IP_UDP_HEADERS
    while headers + left > FRAME_MAX:
        part = (FRAME_MAX - headers) // 8 * 8
        sizes.append(headers + part)
        left, headers = left - part, LINK_HEADER + 5
    return [*sizes, headers + left]


class Radio(Relay):
    """A Relay that sends 6LoWPAN frames. `loss` is the share of frames lost, and one lost frame
    loses its datagram. `rate` counts whole frames, lost or not, and both directions share it.
    A datagram that would wait more than `queue` seconds for its turn is dropped.
    """

    def __init__(self, lab, server_port, *, loss=0, delay=0, rate=RADIO_RATE, queue=60, **options):
        super().__init__(server_port, **options)
        self.loss, self.delay, self.rate = loss, delay, rate
        self.queue, self._free_at = queue, 0
        lab.callback(self.close)

    def _carry(self, datagram):
        sizes = frames(len(datagram.data))
        datagram.lost = min(self._random[datagram.up].random() for _ in sizes) < self.loss
        self.captured.append(datagram)
        if self._free_at - datagram.time > self.queue:
            datagram.lost = True
            return
        airtime = sum(sizes) / self.rate if self.rate else 0
        self._free_at = max(datagram.time, self._free_at) + airtime
        if not datagram.lost:
            arrival = self._free_at + self.delay
            self._worker.loop.call_at(
                arrival, self._send, datagram.data, datagram.up, datagram.client
            )

    @property
    def frames(self):
        """The size of every frame so far."""
        return [size for datagram in self.captured for size in frames(len(datagram.data))]


class Tunnel:
    """A TUN device that loses and delays IP packets, so TCP suffers as UDP does.

    The server listens on `near`, and clients send to `far`. Packets for `far` come back with their
    addresses swapped, which keeps the checksums right. `server_port` tells the directions apart.
    `sizes` has the length of each packet, lost or not.
    """

    _numbers = itertools.count()
    _TUNSETIFF, _IFF_TUN, _IFF_NO_PI = 0x400454CA, 0x0001, 0x1000

    def __init__(self, lab, server_port, *, loss=0, delay=0, seed=1):
        number = next(self._numbers)
        self.near, self.far = f"192.0.2.{2 * number + 2}", f"192.0.2.{2 * number + 3}"
        self.server_port, self.loss, self.delay, self.sizes = server_port, loss, delay, []
        self._random = {up: random.Random(f"{seed}{up}") for up in (True, False)}
        assert namespaces.inside()
        self._fd, device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK), f"tun{number}"
        self.device = device
        lab.callback(os.close, self._fd)
        request = struct.pack("16sH22x", device.encode(), self._IFF_TUN | self._IFF_NO_PI)
        fcntl.ioctl(self._fd, self._TUNSETIFF, request)
        namespaces.ip(f"address add {self.near} peer {self.far} dev {device}")
        namespaces.ip(f"link set {device} up")
        self._worker = Worker()
        lab.callback(self._worker.close)
        self._worker.call(self._worker.loop.add_reader, self._fd, self._carry)

    def _carry(self):
        packet = os.read(self._fd, 65535)
        if packet[0] != 0x45 or packet[9] not in (socket.IPPROTO_UDP, socket.IPPROTO_TCP):
            return
        self.sizes.append(len(packet))
        up = int.from_bytes(packet[22:24]) == self.server_port
        if self._random[up].random() >= self.loss:
            swapped = packet[:12] + packet[16:20] + packet[12:16] + packet[20:]
            self._worker.loop.call_at(time.monotonic() + self.delay, os.write, self._fd, swapped)
