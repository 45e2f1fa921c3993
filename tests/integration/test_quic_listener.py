"""The quic:// listener against aioquic and kdig."""

import contextlib
import dataclasses
import time
from datetime import UTC, datetime, timedelta

import dns.edns
import dns.flags
import dns.rcode
import dns.update
import pytest
from aioquic.quic import events
from aioquic.quic.logger import QuicLogger

from encrypted_dns import address_of, report, serve
from peers import doq
from peers.doq import framed, query
from rig import Clock, addresses, require_program, run, wait_until

CONNECTION_REFUSED, NO_APPLICATION_PROTOCOL = 0x2, 0x178


@pytest.fixture
def server(lab):
    return serve(lab, "quic-datagrams")


def client_of(lab, server, **options):
    return doq.Client(lab, server.port, server.authority, **options)


def is_retry(datagram):
    return datagram[0] & 0xB0 == 0xB0


def requests(server):
    return report(server.docd, "statistics", "listeners")["requests"]


def test_kdig_resolves(server):
    trust = [f"+tls-ca={server.authority.path}", f"+tls-hostname={doq.NAME}"]
    where = ["@127.0.0.1", "-p", server.port]
    result = run(require_program("kdig"), *trust, "+quic", "+timeout=20", *where, "n1.test")
    assert "QUIC session" in result.stdout and address_of(1) in result.stdout


def test_answers_on_streams_are_padded_where_edns_allows(lab, server):
    client = client_of(lab, server)
    plain, padded = (client.ask(query("n1.test", use_edns=edns)) for edns in (False, True))
    assert addresses(plain) == addresses(padded) == [address_of(1)]
    assert (plain.id, plain.edns, len(padded.wire)) == (0, -1, 468)
    assert len(client.ask(query("huge.test", "TXT", payload=512)).answer[0]) == 12


@pytest.mark.parametrize("frame", [bytes, framed], ids=["bare", "with-length"])
def test_datagrams_are_answered_without_a_length(lab, server, frame):
    client = client_of(lab, server).connect()
    # The second ID is also the length of what follows it.
    for number in (0xABCD, len(query("n1.test")) - 2):
        reply = client.ask_in_datagram(frame(query("n1.test", id=number)))
        assert (reply.id, addresses(reply)) == (number, [address_of(1)])


def test_what_does_not_fit_a_datagram_gets_tc(lab, server):
    client = client_of(lab, server).connect()
    assert len(client.ask_in_datagram(query("medium.test", "TXT", id=1)).answer[0]) == 3
    assert client.ask_in_datagram(query("large.test", "TXT", id=2)).flags & dns.flags.TC
    small = client_of(lab, server, max_datagram_frame_size=300).connect()
    assert small.ask_in_datagram(query("medium.test", "TXT", id=3)).flags & dns.flags.TC


def test_a_lost_reply_is_sent_again_unasked(lab, server):
    relay = lab.relay(server.port)
    client = doq.Client(lab, relay.port, server.authority)
    client.ask(query("n1.test"))
    client.wait(lambda: client.tickets)

    def lose_one_reply(datagram):
        was_lost = any(earlier.lost for earlier in relay.captured)
        return datagram.data if was_lost or len(datagram.data) < 468 else None

    relay.tamper = lose_one_reply
    reply = client.ask_in_datagram(query("n1.test", id=1, use_edns=True))
    assert addresses(reply) == [address_of(1)]
    assert any(datagram.lost for datagram in relay.captured) and requests(server) == 2


def test_datagrams_can_be_turned_off(lab):
    client = client_of(lab, serve(lab, "quic-datagrams", "Datagrams=no"))
    assert addresses(client.ask(query("n1.test"))) == [address_of(1)]
    assert not client.quic._remote_max_datagram_frame_size


def test_open_datagram_questions_are_merged_and_bounded(lab, server):
    server.dns.silent = True
    client = client_of(lab, server).connect()
    for number in (1, 1, *range(1, 257)):
        client.quic.send_datagram_frame(query("n1.test", id=number))
    reply = client.ask_in_datagram(query("n1.test", id=257))
    assert reply.id == 257 and reply.flags & dns.flags.TC
    assert requests(server) == 256


def test_a_queue_of_datagrams_does_not_starve_a_stream(lab, server):
    client = client_of(lab, server)
    client.ask(query("medium.test", "TXT"))
    for number in range(1, 201):
        client.quic.send_datagram_frame(query("medium.test", "TXT", id=number))
    client.ask(query("medium.test", "TXT"))
    assert len(client.seen(events.DatagramFrameReceived)) < 150


def test_streams_are_bounded_and_credited_in_batches(lab, server):
    logger = QuicLogger()
    client = client_of(lab, server, quic_logger=logger).connect()
    assert client.quic._remote_max_streams_bidi == 128
    streams = [client.open_stream(framed(query(f"n{number}.test"))) for number in range(200)]
    for number, stream in enumerate(streams):
        assert addresses(client.read_stream(stream)) == [address_of(number)]
    log = logger.to_dict()["traces"][0]["events"]
    frames = [f for e in log if e["name"].endswith("packet_received") for f in e["data"]["frames"]]
    limits = [frame["maximum"] for frame in frames if frame["frame_type"] == "max_streams"]
    assert limits and all(limit % 32 == 0 for limit in limits)


def test_unacknowledged_answers_are_bounded(lab, server):
    client = client_of(lab, server)
    client.ask(query("huge.test", "TXT"))
    for _ in range(6):
        client.open_stream(framed(query("huge.test", "TXT")))
    assert client.take(events.StreamReset).error_code == doq.EXCESSIVE_LOAD


def test_unacknowledged_datagram_replies_are_bounded(lab, server):
    client = client_of(lab, server)
    client.ask(query("localhost"))
    client.quic._loss._cc.congestion_window = 1 << 20  # it is to send without reading
    for number in range(1, 601):
        client.quic.send_datagram_frame(query("localhost", id=number))
    while client.quic._datagrams_pending:
        client.send()
        time.sleep(0.001)
    wait_until(lambda: requests(server) == 601)

    def answered():
        return {int.from_bytes(e.data[:2]) for e in client.seen(events.DatagramFrameReceived)}

    client.wait(lambda: len(answered()) >= 512)
    client.ask(query("localhost"))
    client.quic.send_datagram_frame(query("localhost", id=1000))
    client.wait(lambda: 1000 in answered())
    assert answered() == {*range(1, 513), 1000}


@pytest.mark.parametrize("how", ["stop", "reset"])
def test_a_cancelled_question_is_given_up(lab, server, how):
    server.dns.silent = True
    client = client_of(lab, server).connect()
    stream = client.open_stream(framed(query("n1.test")), end=how == "stop")
    client.send()
    cancel = client.quic.stop_stream if how == "stop" else client.quic.reset_stream
    cancel(stream, doq.REQUEST_CANCELLED)
    assert client.take(events.StreamReset).stream_id == stream
    assert addresses(client.ask(query("localhost"))) == ["127.0.0.1"]


def test_protocol_errors_close_the_connection(lab, server):
    mistakes = [
        framed(query("n1.test", id=7)),
        framed(query("n1.test")) * 2,
        framed(query("n1.test"))[:-1],
        framed(query("n1.test", options=[dns.edns.GenericOption(11, b"")])),
        framed(b"short"),
        (1233).to_bytes(2),
        b"",
    ]
    for data in mistakes:
        client = client_of(lab, server)
        client.ask(query("localhost"))
        client.open_stream(data)
        assert client.closing_code() == doq.PROTOCOL_ERROR, data
    assert server.dns.queries == []


@pytest.mark.parametrize("protocols", [["h3"], None])
def test_a_client_must_speak_doq(lab, server, protocols):
    client = client_of(lab, server, alpn_protocols=protocols)
    client.open_stream(framed(query("n1.test")))
    assert client.closing_code() == NO_APPLICATION_PROTOCOL
    assert server.dns.queries == []


def resumed_client(lab, server, **options):
    first = client_of(lab, server, **options).connect()
    ticket = first.wait(lambda: first.tickets)[0]
    assert ticket.not_valid_after - ticket.not_valid_before >= timedelta(hours=6)
    return client_of(lab, server, session_ticket=ticket)


def test_after_an_idle_timeout_a_query_is_taken_in_0_rtt_once(lab, server):
    client = resumed_client(lab, server, idle_timeout=0.5)
    stream = client.open_stream(framed(query("n1.test")))
    flight = client.send()
    wait_until(lambda: server.dns.asked("n1.test"), "the query, before the handshake is over")
    assert addresses(client.read_stream(stream)) == [address_of(1)]
    assert client.connect().handshake.early_data_accepted

    # A network may deliver the first flight again after the connection has ended.
    client.quic.close()
    client.take(events.ConnectionTerminated)
    client.move_to("127.0.0.1")
    for datagram in flight:
        client.socket.sendto(datagram, ("127.0.0.1", server.port))
    client.receive_raw()
    assert requests(server) == 1


def test_0_rtt_handshakes_are_bounded(lab):
    clock = Clock(lab.dir)
    server = serve(lab, "quic-datagrams", env=clock.env)
    first = client_of(lab, server, token=b"?").connect()  # who shows a token is given one
    ticket, token = first.wait(lambda: first.tickets)[0], first.wait(lambda: first.tokens)[0]
    issued = time.time()

    def begin():
        """For both ends the ticket stays young, however long this test takes."""
        clock.set(issued + 4)
        young = dataclasses.replace(ticket, not_valid_before=datetime.now(UTC))
        client = client_of(lab, server, session_ticket=young, token=token)
        stream = client.open_stream(framed(query("localhost")))
        client.send()
        return client, stream

    for _ in range(512):
        client, _ = begin()
        client.receive_raw()
        client.socket.close()
    assert requests(server) == 512
    client, stream = begin()
    assert addresses(client.read_stream(stream)) == ["127.0.0.1"]
    assert not client.connect().handshake.early_data_accepted


def test_an_update_in_0_rtt_is_a_protocol_error(lab, server):
    client = resumed_client(lab, server)
    client.open_stream(framed(dns.update.UpdateMessage("test.", id=0).to_wire()))
    client.closing_code()
    server.docd.wait_for_log("0-RTT data that must not be replayed")


def test_allow_holds_for_new_and_for_moving_clients(lab):
    server = serve(lab, "quic-datagrams", "Allow=127.0.0.1")
    assert client_of(lab, server, source="127.0.0.2").closing_code() == CONNECTION_REFUSED
    client = client_of(lab, server)
    assert addresses(client.ask(query("n1.test"))) == [address_of(1)]
    client.move_to("127.0.0.2")
    assert client.ask(query("n2.test")).rcode() == dns.rcode.REFUSED


def test_a_client_may_return_before_its_new_address_is_proven(lab, server):
    client = client_of(lab, server)
    assert addresses(client.ask(query("n1.test"))) == [address_of(1)]
    home = client.socket
    client.move_to("127.0.0.1")
    client.quic.send_ping(1)
    client.send()
    client.receive_raw()
    client.socket = home
    assert addresses(client.ask(query("n2.test"))) == [address_of(2)]


def test_an_unproven_address_gets_at_most_three_times_what_it_sent(lab):
    names = [doq.NAME, *(f"{'x' * 60}.{number}.test" for number in range(100))]
    server = serve(lab, "quic-datagrams", names=names)
    client = client_of(lab, server)
    sent, received = sum(map(len, client.send())), len(client.receive_raw())
    with contextlib.suppress(TimeoutError):
        while True:
            received += len(client.receive_raw(timeout=1.5))
    assert 2 * sent < received <= 3 * sent
    assert addresses(client_of(lab, server).ask(query("n1.test"))) == [address_of(1)]


def test_with_many_open_handshakes_an_address_must_be_proven_once(lab, server):
    for _ in range(8):
        unfinished = client_of(lab, server)
        unfinished.send()
        assert not is_retry(unfinished.receive_raw())
    client = client_of(lab, server)
    assert addresses(client.ask(query("n1.test"))) == [address_of(1)]
    assert is_retry(client.received[0])
    again = client_of(lab, server, token=client.wait(lambda: client.tokens)[0]).connect()
    assert not is_retry(again.received[0])


def begin_handshake(lab, server, **options):
    client = client_of(lab, server, **options)
    client.send()
    if is_retry(reply := client.receive_raw()):
        client.quic.receive_datagram(reply, client.server, time.monotonic())
        client.send()
        client.receive_raw()
    return client


@pytest.mark.namespaces
def test_an_ipv6_prefix_displaces_only_its_own_handshakes(lab, server):
    crowd = [f"fd00:1::{number + 1:x}" for number in range(64)]
    for address in ("fd00:2::1", *crowd):
        run("ip", "address", "add", f"{address}/128", "dev", "lo", "nodad", check=True)
    server.docd.reload(server.config().replace("quic://127.0.0.1", "quic://[::1]"))
    other_host = begin_handshake(lab, server, source="fd00:2::1")
    for address in crowd:
        begin_handshake(lab, server, source=address)
    assert addresses(other_host.ask(query("n1.test"))) == [address_of(1)]


def test_open_handshakes_are_bounded(lab, server):
    other_host = begin_handshake(lab, server, source="127.0.0.2")
    first, second, *_ = (begin_handshake(lab, server) for _ in range(64))
    first.closing_code()
    for client in (other_host, second):
        assert addresses(client.ask(query("n1.test"))) == [address_of(1)]


def test_connections_are_bounded_and_a_host_loses_its_own(lab, server):
    other_host = client_of(lab, server, source="127.0.0.2").connect()
    first, second = client_of(lab, server).connect(), client_of(lab, server).connect()
    for client in (other_host, first, second):
        client.ask(query("localhost"))
        client.send()
    for _ in range(510):
        client_of(lab, server, verify_mode=0).connect().socket.close()
    assert first.closing_code() == doq.EXCESSIVE_LOAD
    for client in (other_host, second):
        assert addresses(client.ask(query("n1.test"))) == [address_of(1)]


def test_other_versions_are_told_of_ours_and_noise_is_ignored(lab, server):
    client = client_of(lab, server)
    unknown_version = b"\xc0\x1a\x2a\x3a\x4a\x08" + bytes(1194)
    for datagram in (b"", b"\x40", query("n1.test")[:12], b"\xff" * 100, unknown_version):
        client.socket.sendto(datagram, ("127.0.0.1", server.port))
    reply = client.receive_raw()
    assert (reply[1:5], reply[-4:]) == (bytes(4), (1).to_bytes(4))
    assert addresses(client.ask(query("n1.test"))) == [address_of(1)]
