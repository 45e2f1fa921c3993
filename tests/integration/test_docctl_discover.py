"""docctl discover."""

import json
import socket
import subprocess

import aiocoap
import pytest

from control_support import ZONE, objects, plain_docd
from rig import addresses, docctl, free_port, require_program, shared, wait_until
from rig.worker import Worker


def uris(result):
    return [offer["uri"] for offer in objects(result)]


def link_server(lab, respond):
    """Serves `respond(options)`, a dict of aiocoap's Message arguments. Returns HOST:PORT."""

    def on_request(udp):
        wire, peer = udp.recvfrom(2048)
        request = aiocoap.Message.decode(wire)
        assert request.opt.uri_path == (".well-known", "core")
        reply = aiocoap.Message(**{"code": aiocoap.CONTENT} | respond(request.opt))
        reply.mtype, reply.mid, reply.token = aiocoap.NON, request.mid, request.token
        udp.sendto(reply.encode(), peer)

    udp = lab.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    udp.bind(("127.0.0.1", free_port()))
    worker = Worker()
    lab.callback(worker.close)
    worker.watch(udp, on_request)
    return f"127.0.0.1:{udp.getsockname()[1]}"


def block(document, options, size_exponent=0):
    number = options.block2.block_number if options.block2 else 0
    size = 16 << size_exponent
    more = (number + 1) * size < len(document)
    return {"payload": document[number * size :][:size], "block2": (number, more, size_exponent)}


@pytest.mark.parametrize("mode", ["oscore", "psk", "certificate"])
def test_the_section_is_ready_to_use(lab, mode):
    link = lab.gateway(mode, lab.dns_server(ZONE))
    if link.authority:
        arguments = [f"doc.test:{link.port}", "--address=127.0.0.1", "--ca", link.authority.path]
    else:
        key = link.psk.path if link.psk else link.oscore.device
        arguments = [f"127.0.0.1:{link.port}", f"--{mode}", key.relative_to(lab.dir)]
    section = docctl("discover", *arguments, cwd=lab.dir, check=True).stdout
    assert addresses(lab.docd(section).query("a.test")) == ["192.0.2.1"]


def test_without_a_key_the_section_does_not_start(lab):
    link = lab.gateway("oscore", lab.dns_server())
    section = docctl("discover", link.uri, check=True).stdout
    assert "docctl keygen oscore" in section
    assert lab.docd(section, start=False).check().returncode == 2


def test_a_name_without_svcb_is_asked_itself(lab):
    link = lab.gateway("oscore", lab.dns_server())
    docd = plain_docd(lab, records="doc.test. 60 A 127.0.0.1")
    assert objects(docd.docctl("discover", f"doc.test:{link.port}", "--json")) == [
        {
            "uri": f"coap://doc.test:{link.port}/",
            "foundBy": "well_known",
            "addresses": ["127.0.0.1"],
        }
    ]


def test_a_server_without_doc(lab):
    port = free_port()
    command = [require_program("coap-server-openssl"), "-A", "127.0.0.1", "-p", str(port)]
    server = lab.enter_context(subprocess.Popen(command))
    lab.callback(server.kill)
    wait_until(lambda: docctl("discover", f"127.0.0.1:{port}").returncode == 1)


def test_blocks_echo_and_a_list_that_changes(lab):
    old, new = b'</old/one>;ct=553;rt="core.dns"', b'</x>;rt=x,</new/one>;ct=553;rt="core.dns"'
    served = []

    def respond(options):
        if options.echo != b"proof":
            return {"code": aiocoap.UNAUTHORIZED, "echo": b"proof"}
        served.append(options.block2)
        first = not any(served)
        return block(old if first else new, options) | {"etag": b"1" if first else b"2"}

    server = link_server(lab, respond)
    assert uris(docctl("discover", server, "--json")) == [f"coap://{server}/new/one"]


@pytest.mark.parametrize(
    ("respond", "message"),
    [
        (lambda options: block(b" " * 20000, options, 6), "longer than 16384 bytes"),
        (lambda _: {"payload": b" " * 16, "block2": (0, True, 0)}, "do not fit together"),
        (lambda _: {"payload": b"<html"}, "malformed"),
        (lambda _: {"code": aiocoap.FORBIDDEN}, "CoAP error 4.03"),
    ],
)
def test_bad_replies(lab, respond, message):
    result = docctl("discover", link_server(lab, respond))
    assert (result.returncode, result.stdout) == (3, "")
    assert message in result.stderr


def test_silence(lab):
    relay = lab.relay(free_port())
    relay.loss = 1
    result = docctl("discover", f"127.0.0.1:{relay.port}", "--timeout", "200ms")
    assert result.returncode == 3
    assert "no answer in time" in result.stderr


def test_links_cannot_add_settings(lab):
    targets = [
        b"/a\nUnprotected=yes\r\0\033 #;\\",
        b"dns://192.0.2.1",
        b"varlink:/tmp/x",
        b"coap://a\nb/",
        b"coaps://[2001:db8::1]/dns",
        b"//192.0.2.2:1/b",
        b"c",
    ]
    document = b",".join(b"<%s>;rt=core.dns" % target for target in targets)
    server = link_server(lab, lambda _: {"payload": document})
    lines = docctl("discover", server, check=True).stdout.split("\n")
    assert [line for line in lines if line and line != "[Upstream]" and line[0] != "#"] == [
        f"URI=coap://{server}/a%0AUnprotected=yes%0D%00%1B%20%23%3B%5C",
        "URI=coaps://[2001:db8::1]/dns",
        "URI=coap://192.0.2.2:1/b",
        f"URI=coap://{server}/c",
    ]


def by_svcb(server, name, *flags):
    return docctl("discover", name, "--bootstrap", f"{server.host}:{server.port}", *flags)


def test_the_svcb_records_of_rfc_9953(lab):
    vectors = json.loads(shared("vectors/doc-rfc9953.json").read_text())["svcb"]
    server = lab.dns_server("dns.example.org. 60 AAAA 2001:db8::53")
    for vector in vectors:
        rdata = vector["rdata"]
        server.add(f"{vector['owner']} 60 SVCB \\# {len(rdata) // 2} {rdata}")
        assert objects(by_svcb(server, "example.org", "--json")) == [
            {
                "uri": f"coaps://dns.example.org{vector['uri_path']}",
                "foundBy": "svcb",
                "addresses": ["2001:db8::53"],
            }
        ]
    assert lab.docd(by_svcb(server, "example.org").stdout, start=False).check().returncode == 0


def test_svcb_aliases_priorities_and_what_is_unusable(lab):
    server = lab.dns_server(r"""
        _dns.a.test. 60 SVCB 0 pool.test.
        pool.test. 60 SVCB 10 two.test. alpn=coap port=99 key10="\004a\010#/"
        pool.test. 60 SVCB 9 One.test. alpn=co ipv4hint=192.0.2.1 ipv6hint=2001:db8::1 key10
        pool.test. 60 SVCB 1 no-path.test. alpn=co
        pool.test. 60 SVCB 1 no-coap.test. alpn=h2 key10
        pool.test. 60 SVCB 1 too-new.test. mandatory=key99 alpn=co key10 key99
        pool.test. 60 SVCB 1 new\010line.test. alpn=co key10
        pool.test. 60 SVCB 1 other.test/x.test. alpn=co key10
        _dns.loop.test. 60 SVCB 0 _dns.loop.test.
    """)
    assert [(o["uri"], o["addresses"]) for o in objects(by_svcb(server, "a.test", "--json"))] == [
        ("coaps://one.test/", ["2001:db8::1", "192.0.2.1"]),
        ("coaps+tcp://two.test:99/a%0A%23%2F", []),
    ]
    assert lab.docd(by_svcb(server, "a.test").stdout, start=False).check().returncode == 0
    assert by_svcb(server, "loop.test").returncode == 3
    assert by_svcb(server, "none.test").returncode == 1


def test_a_name_needs_somebody_to_ask():
    result = docctl("discover", "a.test")
    assert result.returncode == 3
    assert "--bootstrap" in result.stderr
