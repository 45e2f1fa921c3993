"""The benchmarks' instruments: figures are only as good as the links that they are taken on."""

import math
import os
import socket

import dns.message
import dns.query
import pytest

from harness import paper, percentile
from harness.links import Radio, Tunnel, frames
from harness.runner import with_result
from rig import addresses, free_port, require, shared, wait_until


def test_frames_are_as_many_as_the_papers():
    shared("vectors/paper-conext23.json")
    for messages in paper.packet_sizes().values():
        # Its 63 bytes took two frames there, though by the paper's header sizes they fit one.
        messages.pop("dtls_server_hello", None)
        for payload, count in messages.values():
            assert len(frames(payload)) == count


@pytest.mark.parametrize(
    ("payload", "sizes"), [(64, [127]), (65, [123, 35]), (157, [123, 127]), (158, [123, 122, 32])]
)
def test_frames_at_their_limits(payload, sizes):
    assert frames(payload) == sizes


def losses(lab, size, seed):
    radio = Radio(lab, free_port(), loss=0.3, rate=None, seed=seed)
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        for sent in range(50, 401, 50):
            for _ in range(50):
                client.sendto(bytes(size), (radio.host, radio.port))
            wait_until(lambda sent=sent: len(radio.captured) == sent)
    return [datagram.lost for datagram in radio.captured]


def test_one_lost_frame_loses_the_datagram_and_the_seed_decides_which(lab):
    whole, fragmented = losses(lab, 64, seed=1), losses(lab, 65, seed=1)
    assert sum(whole) / len(whole) == pytest.approx(0.3, abs=0.07)
    assert sum(fragmented) / len(fragmented) == pytest.approx(1 - 0.7**2, abs=0.07)
    assert whole == losses(lab, 64, seed=1) != losses(lab, 64, seed=2)


@pytest.mark.namespaces
def test_tunnel_carries_tcp_and_loses_it(lab):
    require(os.access("/dev/net/tun", os.R_OK | os.W_OK), "this user cannot open /dev/net/tun")
    link = Tunnel(lab, free_port())
    lab.dns_server("a.test. 60 A 192.0.2.1", host=link.near, port=link.server_port)
    query = dns.message.make_query("a.test", "A")
    assert addresses(dns.query.tcp(query, link.far, 30, link.server_port)) == ["192.0.2.1"]
    link.loss = 1
    with pytest.raises(TimeoutError):
        socket.create_connection((link.far, link.server_port), timeout=0.3)


def test_failures_count_in_percentiles():
    times = [1] * 296 + [2] + [math.inf] * 3
    assert percentile(times, 99) == 2
    assert percentile([math.inf, *times[1:]], 99) == math.inf


def test_a_result_replaces_only_its_own_section():
    page = (
        "a\n<!-- bench one -->\n{}<!-- end -->\nb\n<!-- bench two alone -->\nkept\n<!-- end -->\n"
    )
    assert with_result(page.format("old\n"), "one", r"\1 new") == page.format("\n\\1 new\n\n")
