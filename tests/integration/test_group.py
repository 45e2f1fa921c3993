"""Group= on a stub, a proxy and a gateway, and each end against aiocoap."""

from concurrent.futures import ThreadPoolExecutor

import dns.message
import dns.rcode
import dns.rrset
import pytest
from aiocoap import BAD_OPTION, CONTENT, NON, Message, oscore
from aiocoap.message import Direction

from coap_client import DNS, Client, answer, fetch, many_records, own_piv
from curve_support import ZONE, assert_fails, counts, resolves, shows_cause
from peers import AiocoapServer
from peers.aiocoap_keys import deterministic_client, group_context, key_fields
from rig import Clock, addresses, docctl, keygen, wait_until

SHORT = "Timeout=700ms"


@pytest.fixture
def chain(lab):
    return lab.chain("group", lab.dns_server(ZONE))


class Fleet:
    """stubs -> `near` -> a proxy without keys -> `far` -> the gateway."""

    def __init__(self, lab, count, records=ZONE, settings=""):
        self.dns = lab.dns_server(records)
        self.link = lab.gateway("group", self.dns)
        self.far = lab.relay(self.link.port)
        self.near = lab.relay(lab.proxy(self.far.port).port)
        config = f"{self.link.upstream(self.far.port)}Proxy=coap://127.0.0.1:{self.near.port}\n"
        self.stubs = [lab.docd(config + settings, name="stub") for _ in range(count)]


def with_max_age(datagram, seconds):
    if datagram.up:
        return datagram.data
    message = Message.decode(datagram.data)
    message.direction, message.opt.max_age = Direction.OUTGOING, seconds
    return message.encode()


def test_ten_stubs_behind_a_proxy_cause_one_request(lab):
    fleet = Fleet(lab, 10)
    with ThreadPoolExecutor(5) as pool:  # five at once, which the proxy merges
        assert all(pool.map(lambda stub: resolves(stub, 1), fleet.stubs[:5]))
    assert all(addresses(stub.query("NAME1.Test")) == ["192.0.2.1"] for stub in fleet.stubs[5:])
    # The proxy repeats itself only after a second, on a machine that is that slow.
    waited = fleet.far.captured[-1].time - fleet.far.captured[0].time
    assert 1 <= counts(fleet.link.docd, "listeners")["requests"] <= 1 + int(waited)
    assert len({d.client for d in fleet.near.captured}) >= 10
    everything = b"".join(d.data for d in fleet.near.captured + fleet.far.captured).lower()
    assert b"name1" not in everything
    assert bytes([192, 0, 2, 1]) not in everything


def test_blocks_are_cached_too(lab):
    fleet = Fleet(lab, 2, many_records("big.test", 20), "BlockSize=16")
    assert len(addresses(fleet.stubs[0].query("big.test", "AAAA", tcp=True))) == 20
    asked = {Message.decode(data).payload for data in fleet.far.up}
    before = len(fleet.far.up)
    assert len(asked) > 20
    assert len(addresses(fleet.stubs[1].query("big.test", "AAAA", tcp=True))) == 20
    assert len(fleet.far.up) == before


@pytest.mark.parametrize("rcode", [None, dns.rcode.SERVFAIL])
def test_ttl_0_and_servfail_stay_out_of_the_proxy(lab, rcode):
    fleet = Fleet(lab, 2, "a.test. 0 A 192.0.2.1")
    fleet.dns.rcode = rcode
    for stub in fleet.stubs:
        before = len(fleet.far.up)
        reply = stub.query("a.test")
        assert reply.rcode() == (rcode or dns.rcode.NOERROR)
        assert [rrset.ttl for rrset in reply.answer] == ([] if rcode else [0])
        assert len(fleet.far.up) > before
    assert {Message.decode(data).opt.max_age for data in fleet.far.down} == {0}
    client = Client(lab, fleet.link.port, deterministic_client(fleet.link.group.device))
    assert client.ask(fetch("a.test")).opt.max_age == 1


@pytest.mark.parametrize(("outer", "least", "most"), [(7, 0, 7), (86400, 270, 300), (None, 30, 60)])
def test_a_proxy_can_shorten_a_ttl_and_not_lengthen_it(chain, outer, least, most):
    chain.relay.tamper = lambda d: with_max_age(d, outer)
    assert least <= chain.stub.query("name1.test").answer[0].ttl <= most


@pytest.mark.parametrize("claims_to_be_the_gateway", [False, True])
def test_answer_made_by_another_member_is_refused(lab, claims_to_be_the_gateway):
    chain = lab.chain("group", lab.dns_server(ZONE), resolver=SHORT)
    fields = key_fields(chain.link.group.device)
    member = group_context(
        chain.link.group.device, fields["gateway_id"] if claims_to_be_the_gateway else b"\x77"
    )
    if claims_to_be_the_gateway:  # everything is right but the signature
        member.sender_auth_cred = fields["gateway_credential"]
    forged = []

    def forge(datagram):
        outer = Message.decode(datagram.data)
        outer.direction = Direction.INCOMING
        request, binding = member.get_oscore_context_for(oscore.verify_start(outer)).unprotect(
            outer
        )
        reply = dns.message.make_response(dns.message.from_wire(request.payload))
        reply.answer.append(dns.rrset.from_text("name1.test.", 0, "IN", "A", "192.0.2.66"))
        inner = Message(code=CONTENT, content_format=DNS, max_age=60, payload=reply.to_wire())
        response, _ = member.protect(inner, binding)
        response.mtype, response.mid, response.token = NON, len(forged), outer.token
        forged.append(response.encode())
        chain.relay._send(forged[-1], False, datagram.client)

    chain.relay.tamper = forge
    assert_fails(chain.stub, "an answer that the group's gateway did not sign")
    assert forged

    member = group_context(chain.link.group.gateway)  # the same, with the gateway's key, passes
    wait_until(lambda: addresses(chain.stub.query("name1.test")) == ["192.0.2.66"], "the answer")


def test_answer_to_another_question_is_refused(lab):
    chain = lab.chain("group", lab.dns_server(ZONE), resolver=SHORT)
    wait_until(lambda: resolves(chain.stub, 1))
    first = chain.relay.down[-1]
    chain.relay.tamper = lambda d: d.data if d.up else d.data[:6] + first[6:]
    assert_fails(chain.stub, "did not sign for this question", "name2.test")


def test_unknown_group_is_refused(lab, chain):
    other = keygen("group", lab.dir / "other")
    asked = docctl("query", f"@{chain.link.uri}", "--group", other.device, "--timeout=3s", "a.test")
    assert asked.returncode == 3
    assert "check Group=" in asked.stderr
    assert shows_cause(chain.gateway, "unknown group")


def test_outside_allow_a_group_is_not_served(lab):
    """Anyone could repeat its requests, under any source address."""
    chain = lab.chain("group", listen="Allow=192.0.2.0/24", resolver=SHORT)
    assert_fails(chain.stub, "Network not allowed")
    assert not chain.dns.queries


def test_gateway_never_repeats_a_nonce(lab, chain):
    client = Client(lab, chain.link.port, deterministic_client(chain.link.group.device))
    numbers, names = [], (f"name{number}.test" for number in range(64))
    for step in (chain.gateway.reload, chain.gateway.kill, chain.gateway.start, chain.stub.reload):
        step()
        if chain.gateway.process:
            numbers += [own_piv(client.ask(fetch(next(names)))) for _ in range(3)]
    assert numbers == sorted(set(numbers))
    assert resolves(chain.stub, 1)
    assert not any(chain.stub.state_dir.iterdir())


def test_repeated_request_costs_no_signature_until_its_answer_changes(lab):
    clock, server = Clock(lab.dir), lab.dns_server(ZONE)
    link = lab.gateway("group", server, env=clock.env)

    def ask():
        client = Client(lab, link.port, deterministic_client(link.group.device))
        return client.ask(fetch("name1.test"))

    first = ask()
    clock.suspend(100)
    for again in (ask() for _ in range(20)):
        assert (again.outer.payload, own_piv(again)) == (first.outer.payload, own_piv(first))
        assert 150 <= again.outer.opt.max_age <= 200
    server.add("name1.test. 300 A 192.0.2.99")
    clock.suspend(300)
    changed = ask()
    assert (addresses(answer(changed)), own_piv(changed)) == (["192.0.2.99"], own_piv(first) + 1)


def test_gateway_without_state_does_not_answer(lab):
    link = lab.gateway("group", lab.dns_server(ZONE), resolver="StateDirectory=/proc/none")
    client = Client(lab, link.port, deterministic_client(link.group.device))
    response = client.ask(fetch("name1.test"))
    assert (response.code.dotted, response.payload) == ("5.03", b"")


def test_reload_during_a_lookup(lab, chain):
    chain.dns.delay = 0.3
    client = Client(lab, chain.link.port, deterministic_client(chain.link.group.device))
    client.send(fetch("name1.test"), mtype=NON)
    client.drain()
    chain.gateway.reload()
    assert addresses(answer(client.receive())) == ["192.0.2.1"]


@pytest.mark.parametrize("field", ["client_id", "manager_credential"])
def test_reload_takes_up_any_change_of_the_group(chain, field):
    assert resolves(chain.stub, 1)
    for path in (chain.link.group.device, chain.link.group.gateway):
        others = [line for line in path.read_text().splitlines() if not line.startswith(field)]
        path.write_text("\n".join([*others, f'{field},hex,"7777"']))
    chain.gateway.reload()
    chain.stub.reload()
    assert resolves(chain.stub, 2)


def test_aiocoap_asks_the_gateway(lab, chain):
    client = Client(lab, chain.link.port, deterministic_client(chain.link.group.device))
    response = client.ask(fetch("name1.test"))
    assert addresses(answer(response)) == ["192.0.2.1"]
    assert 270 <= response.outer.opt.max_age == response.opt.max_age <= 300
    assert client.ask(fetch("name1.test", block1=(0, False, 6))).code == BAD_OPTION
    assert client.ask(fetch(None, payload=b"", block2=(1, False, 0))).code == BAD_OPTION
    assert client.ask(fetch("name1.test", observe=0)).outer.opt.observe is None


@pytest.mark.parametrize(("settings", "path"), [("", "/dns"), ("Method=get", "/dns{?dns}")])
def test_stub_asks_aiocoap(lab, settings, path):
    keys = keygen("group", lab.dir / "keys")
    server = AiocoapServer(lab, lab.dns_server(ZONE), group=keys)
    uri = f"coap://127.0.0.1:{server.port}{path}"
    stub = lab.docd(f"[Upstream]\nURI={uri}\nGroup={keys.device}\n{settings}")
    assert resolves(stub, 1)
    assert stub.query("nowhere.test").rcode() == dns.rcode.NXDOMAIN
