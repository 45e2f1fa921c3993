"""The quic:// upstream against aioquic."""

import time

import dns.flags
import dns.message
import dns.rcode
import pytest
from aioquic.quic import events

from encrypted_dns import assert_resolves, report, upstream_counter, upstream_section, zone
from peers import doq
from rig import Authority, Clock, wait_until


def start(lab, *lines, timeout="25s", **options):
    doq.require_module()
    authority = Authority(lab.dir / "keys")
    server = doq.Server(lab, lab.dns_server(zone()), authority.issue(doq.NAME), **options)
    server.relay = lab.relay(server.port)
    lines = [f"CA={authority.path}", *lines, f"[Resolver]\nTimeout={timeout}"]
    return server, lab.docd(upstream_section("quic", server.relay.port, *lines))


def ways(server, name):
    """How a name was asked: "stream" or "datagram", for each time."""
    asked = [q for q in server.questions if q.message.question[0].name.to_text() == f"{name}."]
    return ["datagram" if question.stream is None else "stream" for question in asked]


@pytest.mark.parametrize(
    ("lines", "options"),
    [("", {}), ("Datagrams=no", {"datagrams": True}), ("", {"retry": True})],
    ids=["server-has-no-datagrams", "we-have-none", "retry"],
)
def test_each_question_has_a_stream_id_0_and_padding(lab, lines, options):
    server, stub = start(lab, lines, **options)
    for number in range(3):
        assert_resolves(stub, number)
    seen = [(q.stream, q.message.id, len(q.wire)) for q in server.questions]
    assert seen == [(0, 0, 128), (4, 0, 128), (8, 0, 128)]


@pytest.mark.parametrize("frame", [bytes, doq.framed], ids=["bare", "with-length"])
def test_datagrams_go_without_a_length_and_come_either_way(lab, frame):
    server, stub = start(lab, datagrams=True)
    server.on_datagram = lambda quic, wire: quic.send_datagram_frame(frame(server.answer(wire)))
    server.on_stream = lambda *_: None
    for number in range(3):
        assert_resolves(stub, number)
    ids = {question.message.id for question in server.questions if question.stream is None}
    assert len(ids) == 3 and 0 not in ids


def test_a_datagram_must_match_in_id_and_question(lab):
    server, stub = start(lab, datagrams=True)

    def answer(quic, wire):
        other_id = ((int.from_bytes(wire[:2]) + 1) % 65536).to_bytes(2)
        wrong_address = server.answer(wire).replace(bytes([10, 0, 0, 1]), bytes([10, 9, 9, 9]))
        quic.send_datagram_frame(other_id + wrong_address[2:])
        quic.send_datagram_frame(server.answer(wire.replace(b"\2n1", b"\2n2")))
        quic.send_datagram_frame(b"")
        quic.send_datagram_frame(server.answer(wire))

    server.on_datagram = answer
    assert_resolves(stub, 1)


def test_a_stream_takes_over_from_a_truncated_datagram(lab):
    server, stub = start(lab, datagrams=True)

    def truncate(quic, wire):
        reply = dns.message.make_response(dns.message.from_wire(wire))
        reply.flags |= dns.flags.TC
        quic.send_datagram_frame(reply.to_wire())

    server.on_datagram = truncate
    assert len(stub.query("large.test", "TXT", tcp=True).answer[0]) == 12
    assert_resolves(stub, 1)
    assert ways(server, "n1.test")[0] == "datagram"


@pytest.mark.parametrize("reaction", ["silence", "close"])
def test_a_server_that_announces_datagrams_in_vain_gets_streams(lab, reaction):
    server, stub = start(lab, datagrams=True)
    server.on_datagram = lambda quic, _: reaction == "close" and quic.close(doq.PROTOCOL_ERROR)
    assert_resolves(stub, 1)
    assert_resolves(stub, 2)
    assert ways(server, "n1.test")[0] == "datagram" and ways(server, "n2.test") == ["stream"]


def test_an_unanswered_datagram_is_repeated_ever_later(lab):
    server, stub = start(lab, datagrams=True)
    assert_resolves(stub, 0)
    answer, times = server.on_datagram, []

    def answer_the_third(quic, wire):
        times.append(time.monotonic())
        if len(times) == 3:
            answer(quic, wire)

    server.on_datagram = answer_the_third
    started = time.monotonic()
    assert_resolves(stub, 1)
    assert ways(server, "n1.test") == ["datagram"] * 3
    assert times[-1] - started > 0.05 + 1.2 - 0.01


@pytest.mark.parametrize("datagrams", [False, True])
def test_after_an_idle_timeout_the_question_goes_in_0_rtt(lab, datagrams):
    server, stub = start(lab, datagrams=datagrams, idle_timeout=1)
    assert_resolves(stub, 0)
    wait_until(lambda: server.seen(events.ConnectionTerminated), "the idle timeout")
    assert_resolves(stub, 1)
    assert server.questions[-1].early or server.questions[-2].early
    assert wait_until(lambda: server.seen(events.HandshakeCompleted)[1:])[0].early_data_accepted
    assert "lastError" not in report(stub, "status", "upstreams")


def test_a_ticket_does_not_outlast_the_certificate(lab):
    doq.require_module()
    authority, clock = Authority(lab.dir / "keys"), Clock(lab.dir)
    issued = authority.issue(doq.NAME, days=(-1, 1 / 48))
    server = doq.Server(lab, lab.dns_server(zone()), issued, idle_timeout=1)
    stub = lab.docd(upstream_section("quic", server.port, f"CA={authority.path}"), env=clock.env)
    assert_resolves(stub, 0)
    wait_until(lambda: server.seen(events.ConnectionTerminated), "the idle timeout")
    clock.suspend(3600)  # the ticket is good for a day
    assert stub.query("n1.test").rcode() == dns.rcode.SERVFAIL
    assert "has expired" in report(stub, "status", "upstreams")["lastError"]


@pytest.mark.parametrize("datagrams", [False, True])
def test_a_silent_restart_and_a_changed_port_are_survived(lab, datagrams):
    server, stub = start(lab, datagrams=datagrams)
    assert_resolves(stub, 0)
    server.kill()
    server.start()
    assert_resolves(stub, 1)
    server.relay.change_source_port()
    assert_resolves(stub, 2)
    assert upstream_counter(stub, "handshakes") >= 2


def test_a_question_that_times_out_is_cancelled(lab):
    server, stub = start(lab, timeout="1500ms")
    server.on_stream = lambda *_: None
    assert stub.query("n1.test").rcode() == dns.rcode.SERVFAIL
    stopped = wait_until(lambda: server.seen(events.StopSendingReceived), "STOP_SENDING")
    assert stopped[0].error_code == doq.REQUEST_CANCELLED


def test_a_reset_stream_fails_its_lookup_alone(lab):
    server, stub = start(lab)
    answer = server.on_stream
    server.on_stream = lambda quic, stream, _: quic.reset_stream(stream, doq.INTERNAL_ERROR)
    assert stub.query("n1.test").rcode() == dns.rcode.SERVFAIL
    assert "internal error" in report(stub, "status", "upstreams")["lastError"]
    server.on_stream = answer
    assert_resolves(stub, 2)
    assert server.seen(events.ConnectionTerminated) == []


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda wire: doq.framed(b"\0\1" + wire[2:]), "an ID other than 0"),
        (lambda wire: doq.framed(wire) * 2, "more than one message"),
        (lambda wire: doq.framed(wire)[:-1], "ends within its message"),
    ],
    ids=["id", "two", "short"],
)
def test_a_protocol_error_closes_the_connection(lab, spoil, cause):
    server, stub = start(lab)
    answer = server.on_stream

    def spoil_once(quic, stream, wire):
        quic.send_stream_data(stream, spoil(server.answer(wire)), end_stream=True)
        server.on_stream = answer

    server.on_stream = spoil_once
    assert_resolves(stub, 1)
    assert cause in stub.log
    closed = wait_until(lambda: server.seen(events.ConnectionTerminated), "the close")
    assert closed[0].error_code == doq.PROTOCOL_ERROR


@pytest.mark.parametrize("protocols", [["h3"], None])
def test_a_server_must_speak_doq(lab, protocols):
    server, stub = start(lab, timeout="1s", alpn_protocols=protocols)
    assert stub.query("n1.test").rcode() == dns.rcode.SERVFAIL
    stub.wait_for_log("refused the handshake|does not speak DNS over QUIC")
    assert server.questions == []


def test_a_datagram_that_quic_reports_lost_does_not_wait_for_the_timer(lab):
    """The timer alone would need 6.2 s for five repeats."""
    server, stub = start(lab, timeout="6s", datagrams=True)
    for number in range(5):
        assert_resolves(stub, number)

    def lose_five_questions(datagram):
        lost = sum(earlier.lost for earlier in server.relay.captured)
        return None if datagram.up and len(datagram.data) > 128 and lost < 5 else datagram.data

    server.relay.tamper = lose_five_questions
    assert_resolves(stub, 5)
    assert ways(server, "n5.test")[0] == "datagram"
    assert upstream_counter(stub, "retransmissions") >= 5
