"""What a CoAP server or proxy may do under OSCORE, though our own gateway never does."""

import dataclasses
import socket

import dns.message
import dns.rrset
import pytest
from aiocoap import CONTENT, NON, SERVICE_UNAVAILABLE, Message
from aiocoap.message import Direction

from coap_client import DNS, Context
from plain_dns import Client
from rig import addresses, free_port, oscore_pair, wait_until
from rig.support import PATIENCE_S


class Server:
    """The test is the server. OSCORE is aiocoap's."""

    def __init__(self, lab, settings=""):
        pair = oscore_pair(lab.dir / "keys")
        swapped = dataclasses.replace(pair, device_id=pair.gateway_id, gateway_id=pair.device_id)
        self.context, self.mid = Context(swapped), 0
        self.socket = lab.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        self.socket.bind(("127.0.0.1", port := free_port()))
        self.socket.settimeout(PATIENCE_S)
        upstream = f"[Upstream]\nURI=coap://127.0.0.1:{port}/\nOSCORE={pair.device}\n{settings}"
        self.stub = lab.docd(f"{upstream}\n[Resolver]\nFamilies=ipv6")

    def receive(self):
        wire, self.peer = self.socket.recvfrom(65535)
        outer = Message.decode(wire)
        outer.direction = Direction.INCOMING
        return outer

    def send(self, outer, token):
        self.mid += 1
        outer.mtype, outer.mid, outer.token = NON, self.mid, token
        self.socket.sendto(outer.encode(), self.peer)

    def protect(self, request_id, inner):
        return self.context.protect(inner, request_id)[0]


def content(request, *values, **options):
    reply = dns.message.make_response(dns.message.from_wire(request.payload), True)
    reply.answer.append(dns.rrset.from_text("a.test.", 0, "IN", "AAAA", *values))
    return Message(
        code=CONTENT, content_format=DNS, max_age=3600, payload=reply.to_wire(), **options
    )


@pytest.mark.parametrize("last_code", [CONTENT, SERVICE_UNAVAILABLE])
def test_an_observation_that_the_server_ends_is_registered_again(lab, last_code):
    server = Server(lab, "Observe=a.test")
    first = server.receive()
    request, request_id = server.context.unprotect(first)
    for number in (1, 2):
        response = content(request, f"2001:db8::{number}", observe=number)
        outer = server.protect(request_id, response)
        outer.opt.observe = number
        server.send(outer, first.token)
    wait_until(lambda: "2001:db8::2" in server.stub.docctl("show-cache").stdout)
    server.socket.setblocking(False)
    with pytest.raises(BlockingIOError):
        while True:
            server.receive()  # retries of the registration, on a busy machine
    server.socket.settimeout(PATIENCE_S)

    last = content(request, "2001:db8::3") if last_code == CONTENT else Message(code=last_code)
    server.send(server.protect(request_id, last), first.token)
    again, _ = server.context.unprotect(server.receive())
    assert again.opt.observe == 0
    if last_code == CONTENT:
        assert addresses(server.stub.query("a.test", "AAAA")) == ["2001:db8::3"]


def test_an_answer_that_a_proxy_splits_into_outer_blocks_is_put_together(lab):
    """RFC 8613 section 4.1.3.4.2."""
    server = Server(lab)
    client = Client(lab, server.stub)
    client.send("a.test", "AAAA")
    values = [f"2001:db8::{number}" for number in range(1, 9)]
    wholes, more = {}, True
    while more:
        outer = server.receive()
        number = outer.opt.block2.block_number if outer.opt.block2 else 0
        if number == 0:
            request, request_id = server.context.unprotect(outer)
            wholes[outer.opt.oscore] = server.protect(request_id, content(request, *values))
        whole = wholes[outer.opt.oscore]  # a proxy finds it by the request's options
        more = 64 * (number + 1) < len(whole.payload)
        block = whole.copy(payload=whole.payload[64 * number :][:64], block2=(number, more, 2))
        server.send(block, outer.token)
    assert addresses(client.receive()) == values
