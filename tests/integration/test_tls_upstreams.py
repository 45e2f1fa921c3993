"""tls:// and https://, against unbound, dnsdist and a scripted server."""

import json
import socket
import sysconfig
from pathlib import Path

import dns.rcode
import pytest
from cryptography import x509

from encrypted_dns import address_of, assert_resolves, report, serve, upstream_counter, zone
from peers import Peer
from peers.tls_dns import MEDIA_TYPE, NAME, Question, Server
from plain_dns import Client
from rig import Authority, Clock, addresses, docctl, free_port, keys, packages, wait_until

both = pytest.mark.parametrize("scheme", ["tls", "https"])


def start(lab, scheme, *lines, **options):
    server = Server(lab, scheme, lab.dns_server(zone()), **options)
    return server, lab.docd(server.upstream(*lines))


def last_error(stub):
    return report(stub, "status", "upstreams")["lastError"]


def accepts(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def unbound(lab, records, issued, ports):
    config = lab.dir / "unbound.conf"
    config.write_text(f"""
        server:
            interface: 127.0.0.1@{ports["tls"]}
            interface: 127.0.0.1@{ports["https"]}
            tls-port: {ports["tls"]}
            https-port: {ports["https"]}
            tls-service-pem: "{issued.certificate}"
            tls-service-key: "{issued.private_key}"
            username: ""
            chroot: ""
            pidfile: ""
            directory: "{lab.dir}"
            use-syslog: no
            module-config: "iterator"
            do-not-query-localhost: no
            local-zone: "test." nodefault
        forward-zone:
            name: "."
            forward-addr: 127.0.0.1@{records.port}
    """)
    return ["usr/sbin/unbound", "-d", "-c", config]


def dnsdist(lab, records, issued, ports):
    config, files = lab.dir / "dnsdist.conf", f'"{issued.certificate}", "{issued.private_key}"'
    config.write_text(f"""
        setSecurityPollSuffix("")
        setLocal("127.0.0.1:{free_port()}")
        addTLSLocal("127.0.0.1:{ports["tls"]}", {files})
        addDOHLocal("127.0.0.1:{ports["https"]}", {files}, "/dns-query")
        newServer("127.0.0.1:{records.port}"):setUp()
    """)
    return ["usr/bin/dnsdist", "--supervised", "--disable-syslog", "-C", config]


@pytest.mark.parametrize("configure", [unbound, dnsdist])
def test_other_peoples_servers(request, lab, configure):
    root = packages.in_namespaces(request, configure.__name__, complete=True)
    if not root:
        return
    authority, ports = Authority(lab.dir / "keys"), {"tls": free_port(), "https": free_port()}
    program, *arguments = configure(lab, lab.dns_server(zone()), authority.issue(NAME), ports)
    triplet = sysconfig.get_config_var("MULTIARCH")
    env = {"LD_LIBRARY_PATH": f"{root}/usr/lib/{triplet}:{root}/lib/{triplet}"}
    peer = Peer(lab, [root / program, *arguments], lambda: all(map(accepts, ports.values())), env)
    for scheme, path in (("tls", ""), ("https", "/dns-query")):
        uri = f"{scheme}://{NAME}:{ports[scheme]}"
        rest = f"Address=127.0.0.1\nCA={authority.path}\n[Resolver]\nTimeout=30s"
        stub = lab.docd(f"[Upstream]\nURI={uri}{path}\n{rest}")
        assert stub.getent("ahosts", "n0.test").addresses == [address_of(0)]
        clients = [Client(lab, stub, tcp=True) for _ in range(3)]
        for number in range(150):
            clients[number % 3].send(f"n{number}.test")
        answers = [addresses(clients[number % 3].receive()) for number in range(150)]
        assert sorted(answers) == sorted([address_of(number)] for number in range(150))
        assert len(stub.query("large.test", "TXT", tcp=True).answer[0]) == 12
        assert stub.query("missing.test").rcode() == dns.rcode.NXDOMAIN
        peer.kill()
        peer.start()
        assert_resolves(stub, 200)
    stub.reload(f"[Upstream]\nURI={uri}/wrong\n{rest}")
    assert stub.query("n201.test").rcode() == dns.rcode.SERVFAIL
    assert "HTTP 404: check the path" in last_error(stub)


@both
def test_questions_share_a_connection_and_are_answered_in_any_order(lab, scheme):
    server, stub = start(lab, scheme)

    def answer_all_backwards(_):
        if len(server.questions) == 20:
            for question in reversed(server.questions):
                question.reply()

    server.on_question, client = answer_all_backwards, Client(lab, stub)
    for number in range(20):
        client.send(f"n{number}.test", id=number)
    replies = [client.receive() for _ in range(20)]
    assert {r.id: addresses(r) for r in replies} == {n: [address_of(n)] for n in range(20)}
    assert len({question.connection for question in server.questions}) == 1
    assert {len(question.wire) for question in server.questions} == {128}
    assert report(stub, "status", "upstreams")["protection"] == "TLS-certificate"


@both
def test_the_largest_answers_come_whole(lab, scheme):
    _, stub = start(lab, scheme)
    assert len(stub.query("huge.test", "TXT", tcp=True).answer[0]) == 12


@both
def test_an_idle_connection_is_silent_and_the_next_one_resumes_it(lab, scheme):
    clock = Clock(lab.dir)
    server = Server(lab, scheme, lab.dns_server(zone()))
    stub = lab.docd(server.upstream(), env=clock.env)
    assert_resolves(stub, 0)
    stub.query("localhost")
    sent = upstream_counter(stub, "bytesSent")
    for _ in range(3):
        clock.suspend(100)
        stub.query("localhost")
    assert upstream_counter(stub, "bytesSent") == sent
    server.call(server.questions[0].connection.transport.close)
    assert_resolves(stub, 1)
    assert_resolves(stub, 2)
    assert server.connections[-1].is_resumed
    assert "lastError" not in report(stub, "status", "upstreams")


@both
def test_a_ticket_does_not_outlast_the_certificate(lab, scheme):
    clock = Clock(lab.dir)
    server = Server(lab, scheme, lab.dns_server(zone()), days=(-1, 1 / 48))
    stub = lab.docd(server.upstream(), env=clock.env)
    assert_resolves(stub, 0)
    clock.suspend(3600)  # the ticket is good for two hours
    server.questions[0].connection.is_deaf = True
    server.call(server.questions[0].connection.transport.close)
    assert stub.query("n1.test").rcode() == dns.rcode.SERVFAIL
    assert "has expired" in last_error(stub)


@both
def test_a_dead_connection_is_replaced_within_the_lookup(lab, scheme):
    server, stub = start(lab, scheme)
    assert_resolves(stub, 0)
    server.questions[0].connection.is_deaf = True
    assert_resolves(stub, 1)


@both
def test_a_connection_that_breaks_under_a_question_costs_no_lookup(lab, scheme):
    server, stub = start(lab, scheme)

    def abort_once(question):
        server.on_question = Question.reply
        question.connection.transport.abort()

    server.on_question = abort_once
    assert_resolves(stub, 1)


@both
def test_a_dead_name_harms_neither_the_connection_nor_other_names(lab, scheme):
    server, stub = start(lab, scheme, "[Resolver]\nTimeout=2500ms")
    server.on_question = lambda question: question.name == "n1.test" or question.reply()
    assert_resolves(stub, 0)
    assert stub.query("n1.test").rcode() == dns.rcode.SERVFAIL
    assert report(stub, "status", "upstreams")["state"] == "up"
    assert_resolves(stub, 2)
    assert [question.name for question in server.questions].count("n1.test") == 1


@both
@pytest.mark.parametrize(
    ("options", "cause"),
    [({"names": ["other.test"]}, f"not for {NAME}"), ({"days": (-9, -2)}, "has expired")],
    ids=["name", "date"],
)
def test_a_wrong_certificate_is_refused(lab, scheme, options, cause):
    server, stub = start(lab, scheme, **options)
    assert stub.query("n1.test").rcode() == dns.rcode.SERVFAIL
    assert cause in last_error(stub) and server.questions == []


@pytest.mark.parametrize("transport", ["tls", "https", "dtls-certificate"])
def test_only_released_transports_take_the_common_name_for_a_host(lab, monkeypatch, transport):
    monkeypatch.setattr(keys, "_alternative_name", lambda _: x509.RFC822Name("admin@dns.test"))
    if transport in ("tls", "https"):
        _, stub = start(lab, transport)
        assert stub.query("n1.test").rcode() == dns.rcode.SERVFAIL
        assert f"not for {NAME}" in last_error(stub)
    else:
        assert_resolves(lab.docd(serve(lab, transport).upstream()), 1)


@both
def test_docctl_asks_directly_and_traces(lab, scheme):
    server = Server(lab, scheme, lab.dns_server(zone()))
    flags = ["--address", "127.0.0.1", "--trace", "--json", "-t", "A", "n1.test"]
    result = docctl("query", f"@{server.uri}", "--ca", server.authority.path, *flags, check=True)
    trace = json.loads(result.stdout)["trace"]
    assert address_of(1) in result.stdout and trace[0]["summary"] == "TLS handshake"
    assert [step["layers"]["dns"] for step in trace if step["summary"] == "DNS query"] == [128]
    untrusting = docctl("query", f"@{server.uri}", *flags)
    assert (
        untrusting.returncode == 3 and "trusted authority" in untrusting.stdout + untrusting.stderr
    )


def test_an_answer_to_another_question_fails_its_lookup_alone(lab):
    server, stub = start(lab, "tls")
    server.on_question = lambda q: q.reply(q.answer.replace(b"\2n1", b"\2n2"))
    assert stub.query("n1.test").rcode() == dns.rcode.SERVFAIL
    assert_resolves(stub, 3)


def test_a_request_is_a_post_with_id_0_and_age_shortens_ttls(lab):
    server, stub = start(lab, "https")
    server.on_question = lambda q: q.reply(age=45, content_type="Application/DNS-Message; x=y")
    assert 10 <= stub.query("n1.test").answer[0].ttl <= 15
    (question,) = server.questions
    assert question.message.id == 0
    assert question.headers == {
        ":method": "POST",
        ":scheme": "https",
        ":authority": f"{NAME}:{server.port}",
        ":path": "/dns-query",
        "content-type": MEDIA_TYPE,
        "accept": MEDIA_TYPE,
        "content-length": "128",
    }


def test_http_errors_and_portals_fail_a_lookup_with_the_cause(lab):
    server, stub = start(lab, "https")
    page = b"<html>Log in</html>"
    cases = {
        "HTTP 503": lambda q: q.reply(status=503),
        "HTTP 302, as a portal does": lambda q: q.reply(page, 302, location="/login"),
        '"text/html", not DNS': lambda q: q.reply(page, content_type="text/html; charset=utf-8"),
        "empty or too long": lambda q: q.reply(bytes(70000)),
        "malformed": lambda q: q.reply(page, age=5),
        "gave the question up": lambda q: q.connection.http.reset_stream(q.stream, 2),
    }
    for number, (cause, server.on_question) in enumerate(cases.items()):
        assert stub.query(f"n{number}.test").rcode() == dns.rcode.SERVFAIL
        assert cause in last_error(stub)
    server.on_question = Question.reply
    assert_resolves(stub, 99)
    assert len({question.connection for question in server.questions}) == 1


def test_after_a_goaway_open_questions_end_and_refused_ones_go_elsewhere(lab):
    server, stub = start(lab, "https")
    assert_resolves(stub, 0)

    def keep_the_first_of_two(_):
        if len(server.questions) == 3:
            first, server.on_question = server.questions[1], Question.reply
            first.go_away()
            first.reply()

    server.on_question, client = keep_the_first_of_two, Client(lab, stub)
    for number in (1, 2):
        client.send(f"n{number}.test")
    assert sorted(addresses(client.receive()) for _ in range(2)) == [["10.0.0.1"], ["10.0.0.2"]]
    assert len(server.questions) == 4 and server.questions[3].connection is server.connections[-1]


def test_a_question_that_times_out_is_cancelled(lab):
    server, stub = start(lab, "https", "[Resolver]\nTimeout=1s")
    wait_until(lambda: stub.query("n0.test").answer)
    server.on_question = lambda _: None
    assert stub.query("n1.test").rcode() == dns.rcode.SERVFAIL
    assert wait_until(lambda: server.resets, "RST_STREAM", timeout=60) == [8]


def test_a_server_must_speak_http_2(lab):
    _, stub = start(lab, "https", "[Resolver]\nTimeout=300ms", alpn=["http/1.1"])
    assert stub.query("n1.test").rcode() == dns.rcode.SERVFAIL
    stub.wait_for_log("does not speak HTTP/2")


def test_only_https_loads_nghttp2(lab):
    def is_loaded():
        return "libnghttp2" in Path(f"/proc/{docd.pid}/maps").read_text()

    docd = lab.docd("[Upstream]\nURI=tls://127.0.0.1")
    assert not is_loaded()
    docd.reload("[Upstream]\nURI=https://127.0.0.1/dns-query")
    assert is_loaded()


def test_a_clock_in_1970_can_reach_its_time_server_and_nothing_else(lab):
    clock, plain = Clock(lab.dir), lab.dns_server("0.pool.ntp.test. 60 A 192.0.2.123")
    clock.set(10)
    server = Server(lab, "tls", lab.dns_server(zone()))
    time_only = f"[Upstream]\nURI={plain.uri}\nDomains=pool.ntp.test"
    stub = lab.docd(server.upstream(time_only), env=clock.env)
    assert stub.query("n1.test").rcode() == dns.rcode.SERVFAIL
    assert "1970" in last_error(stub)
    assert addresses(stub.query("0.pool.ntp.test")) == ["192.0.2.123"]
    assert {query.name for query in plain.queries} == {"0.pool.ntp.test"}


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("[Upstream]\nURI=tls://127.0.0.1:53", "port 53 is for plain DNS"),
        ("[Upstream]\nURI=tls://127.0.0.1/dns-query", "has no path"),
        ("[Upstream]\nURI=https://dns.test/dns-query", "Address="),
        ("[Listen]\nURI=tls://127.0.0.1", "cannot use tls to listen"),
        ("[Upstream]\nURI=tls://127.0.0.1\n[Upstream]\nURI=dns://127.0.0.2", "never falls back"),
    ],
)
def test_mistakes_are_named(lab, lines, cause):
    result = lab.docd(lines, start=False).check()
    assert result.returncode == 2 and cause in result.stderr
