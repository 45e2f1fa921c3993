"""tls:// and https:// servers that keep a connection open, and are of no use on it."""

import contextlib
import socket
import threading

import h2.settings

from encrypted_dns import assert_resolves, zone
from peers.tls_dns import Question, Server
from plain_dns import Client
from rig import wait_until

LONGEST_HANDSHAKE_RECORD = bytes.fromhex("16 0303 4000")


def stall(lab, server, first, repeated, pause_s=0):
    """An [Upstream] whose first address never ends its hello, and an event for its start."""
    listener = lab.enter_context(socket.create_server(("127.0.0.2", server.port)))
    started, done = threading.Event(), threading.Event()
    lab.callback(done.set)

    def send():
        with contextlib.suppress(OSError), listener.accept()[0] as stream:
            stream.recv(4096)
            stream.sendall(first)
            started.set()
            while not done.wait(pause_s):
                stream.sendall(repeated)

    threading.Thread(target=send, daemon=True).start()
    section = server.upstream("[Resolver]\nTimeout=25s")
    return section.replace("127.0.0.1", "127.0.0.2 127.0.0.1"), started


def test_a_server_that_never_pauses_does_not_hold_the_loop(lab):
    hello_requests = (LONGEST_HANDSHAKE_RECORD + bytes(0x4000)) * 16  # OpenSSL skips them
    server = Server(lab, "tls", lab.dns_server(zone()))
    section, started = stall(lab, server, hello_requests, hello_requests)
    stub = lab.docd(section)
    Client(lab, stub).send("n1.test")
    wait_until(started.is_set)
    for _ in range(300):
        assert stub.query("localhost").answer


def test_a_handshake_that_only_drips_gives_way_to_the_next_address(lab):
    server = Server(lab, "tls", lab.dns_server(zone()))
    section, _ = stall(lab, server, LONGEST_HANDSHAKE_RECORD, b"\0", pause_s=0.05)
    assert_resolves(lab.docd(section), 0)


def test_a_question_after_a_goaway_does_not_wait_for_the_next_ping(lab):
    server, pings = Server(lab, "https", lab.dns_server(zone())), []
    stub = lab.docd(server.upstream("[Resolver]\nTimeout=25s"))
    assert_resolves(stub, 0)

    def go_away_with_the_pong(connection):
        server.on_question = Question.reply
        server.questions[-1].go_away()
        pings.append(connection)

    server.on_question, server.on_ping = lambda _: None, go_away_with_the_pong
    Client(lab, stub).send("n1.test")
    wait_until(lambda: pings)
    assert_resolves(stub, 2)
    assert pings.count(pings[0]) == 1


def test_a_connection_that_allows_no_stream_is_replaced(lab):
    server = Server(lab, "https", lab.dns_server(zone()))
    stub = lab.docd(server.upstream())

    def allow_no_more(question):
        server.on_question = Question.reply
        no_streams = {h2.settings.SettingCodes.MAX_CONCURRENT_STREAMS: 0}
        question.connection.http.update_settings(no_streams)
        question.reply()

    server.on_question = allow_no_more
    assert_resolves(stub, 0)
    assert_resolves(stub, 1)
