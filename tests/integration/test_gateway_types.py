"""A listener's side of A and AAAA in one exchange, of small denials, and of trimming."""

import cbor2
import dns.edns
import dns.flags
import dns.message
import dns.name
import dns.rcode
import dns.rdatatype
import dns.rrset
import pytest

import rig
from coap_client import CBOR, DNS, Client, Context, answer, fetch, many_records
from rig import addresses

MQTYPE_QUERY, MQTYPE_RESPONSE, A, TXT, AAAA = 20, 21, 1, 16, 28
FIRST_NAME = cbor2.CBORSimpleValue(0)
V4, V6 = bytes([192, 0, 2, 1]), bytes.fromhex("20010db8" + "00" * 11 + "01")
SIGNATURE = "13 2 300 20300101000000 20200101000000 1 test. AAAA"
RECORDS = f"""
both.test. 300 A 192.0.2.1
both.test. 300 AAAA 2001:db8::1
both.test. 300 TXT "x"
both.test. 300 RRSIG A {SIGNATURE}
v4.test. 300 A 192.0.2.1
alias.test. 40 CNAME both.test.
alias.test. 40 RRSIG CNAME {SIGNATURE}
alias4.test. 300 CNAME v4.test.
dead.test. 300 CNAME nowhere.test.
{many_records("many.test", 40)}
"""


@pytest.fixture(scope="module")
def gateway():
    with rig.Lab() as lab:
        yield lab.gateway("unprotected", lab.dns_server(RECORDS))


@pytest.fixture
def client(lab, gateway):
    return Client(lab, gateway.port)


def type_list(code, *types):
    return dns.edns.GenericOption(code, b"".join(t.to_bytes(2) for t in types))


def with_types(name, *types, first="A", more=(), **options):
    listed = [type_list(MQTYPE_QUERY, *types), *more]
    return dns.message.make_query(name, first, id=0, use_edns=0, options=listed, **options)


def ask_types(client, name, *types, **options):
    return answer(client.ask(fetch("", payload=with_types(name, *types, **options).to_wire())))


def answered(reply):
    (data,) = [option.data for option in reply.options if option.otype == MQTYPE_RESPONSE]
    return [int.from_bytes(data[i : i + 2]) for i in range(0, len(data), 2)]


def kinds(section):
    return [dns.rdatatype.to_text(rrset.rdtype) for rrset in section]


def in_cbor(client, *query):
    response = client.ask(fetch("", content_format=CBOR, payload=cbor2.dumps(query)))
    assert response.opt.content_format == CBOR
    return cbor2.loads(response.payload), response.opt.max_age


def cbor_pair(client, name):
    return in_cbor(client, 0x100, [*name.split("."), A, FIRST_NAME])


def two_questions(name):
    """As RIOT asks for either family."""
    query = dns.message.make_query(name, "AAAA", id=0)
    query.question += dns.message.make_query(name, "A").question
    return fetch("", payload=query.to_wire())


def test_option_gets_all_types_and_the_chain_once(client, gateway):
    over_udp = gateway.docd.query(with_types("alias.test", AAAA, TXT))
    for reply in (ask_types(client, "alias.test", AAAA, TXT), over_udp):
        assert (answered(reply), kinds(reply.answer)) == (
            [AAAA, TXT],
            ["CNAME", "A", "AAAA", "TXT"],
        )
    wire = with_types("alias.test", AAAA).to_wire()
    assert int.from_bytes(client.ask(fetch("", payload=wire)).payload[6:8]) == 3


def test_option_with_denials(client):
    no_data, no_name = (ask_types(client, name, AAAA, TXT) for name in ("v4.test", "no.test"))
    assert (answered(no_data), kinds(no_data.answer)) == ([AAAA, TXT], ["A"])
    assert (answered(no_name), no_name.rcode()) == ([AAAA, TXT], dns.rcode.NXDOMAIN)
    assert kinds(no_data.authority) == kinds(no_name.authority) == ["SOA"]


def test_only_four_further_types_are_answered(client):
    assert answered(ask_types(client, "both.test", *range(60, 70))) == [60, 61, 62, 63]


BAD_QUERIES = {
    "empty list": with_types("both.test"),
    "repeats the question": with_types("both.test", A),
    "repeats itself": with_types("both.test", *range(60, 70), 69),
    "meta type": with_types("both.test", 255),
    "meta question": with_types("both.test", A, first="ANY"),
    "two options": with_types("both.test", AAAA, more=[type_list(MQTYPE_QUERY, TXT)]),
    "response's option": with_types("both.test", AAAA, more=[type_list(MQTYPE_RESPONSE)]),
}


def test_bad_options_get_formerr(client, gateway):
    for case, query in BAD_QUERIES.items():
        replies = answer(client.ask(fetch("", payload=query.to_wire()))), gateway.docd.query(query)
        assert [reply.rcode() for reply in replies] == [dns.rcode.FORMERR] * 2, case


def test_further_types_never_truncate(gateway):
    reply = gateway.docd.query(with_types("many.test", AAAA, payload=512))
    assert (answered(reply), reply.flags & dns.flags.TC) == ([], 0)
    assert len(addresses(gateway.docd.query(with_types("many.test", AAAA), tcp=True))) == 40


def test_two_questions_in_cbor(client):
    assert cbor_pair(client, "both.test")[0] == [0x8180, [[0, V4], [0, AAAA, V6]]]
    for name, wanted in [("v4.test", [0x8180, [[0, V4]]]), ("no.test", [0x8183, []])]:
        body, max_age = cbor_pair(client, name)
        assert body == wanted and 0 < max_age <= 60  # the SOA's


def test_two_questions_in_the_classic_format(client):
    reply = answer(client.ask(two_questions("alias.test")))
    assert (kinds(reply.question), kinds(reply.answer)) == (["AAAA", "A"], ["CNAME", "AAAA", "A"])
    assert addresses(answer(client.ask(two_questions("v4.test")))) == ["192.0.2.1"]
    two_names = dns.message.make_query("both.test", "AAAA", id=0)
    two_names.question += dns.message.make_query("v4.test", "A").question
    assert answer(client.ask(fetch("", payload=two_names.to_wire()))).rcode() == dns.rcode.FORMERR


def test_small_denial_is_for_clients_that_ask_for_it(client):
    assert in_cbor(client, False, 0x100, ["v4", "test"])[0] == [0x8180, []]
    plain = client.ask(fetch("", content_format=CBOR, payload=cbor2.dumps([["v4", "test"]])))
    assert plain.opt.content_format == DNS
    (soa,) = answer(plain).authority[0]
    assert (soa.mname, soa.rname, soa.minimum) == (dns.name.root, dns.name.root, 60)


def test_soa_is_whole_for_those_who_need_it(client):
    signed = dns.message.make_query("v4.test", "AAAA", id=0, want_dnssec=True).to_wire()
    for request in (fetch("", payload=signed), fetch("v4.test", "SOA")):
        assert answer(client.ask(request)).authority[0][0].mname.to_text() == "ns.invalid."


@pytest.mark.parametrize("trouble", ["silent", "failing", "other alias"])
def test_one_family_does_not_spoil_the_other(lab, trouble):
    server = lab.dns_server(RECORDS)
    elsewhere = lab.dns_server("both.test. 300 CNAME v6.test.\nv6.test. 300 AAAA 2001:db8::6")
    elsewhere.silent = trouble == "silent"
    elsewhere.rcode = dns.rcode.SERVFAIL if trouble == "failing" else None

    def reply(query):
        source = elsewhere if query.type == "AAAA" else server
        return None if source.silent else source.answer(query)

    server.handler = reply
    client = Client(lab, lab.gateway("unprotected", server, resolver="Timeout=5min").port)
    classic = ask_types(client, "both.test", AAAA)
    assert (answered(classic), addresses(classic)) == ([], ["192.0.2.1"])
    assert cbor_pair(client, "both.test")[0] == [0x8180, ["both", "test", A], [[0, V4]]]
    riot = addresses(answer(client.ask(two_questions("both.test"))))
    assert riot == ["2001:db8::6" if trouble == "other alias" else "192.0.2.1"]


def test_flatten(lab):
    client = Client(
        lab, lab.gateway("unprotected", lab.dns_server(RECORDS), listen="Flatten=yes").port
    )
    body, max_age = cbor_pair(client, "alias.test")
    assert body == [0x8180, [[0, V4], [0, AAAA, V6]]] and 0 < max_age <= 40
    denial = answer(client.ask(fetch("alias4.test", "AAAA")))
    assert (denial.answer, denial.authority[0].name.to_text()) == ([], "alias4.test.")
    assert kinds(answer(client.ask(fetch("dead.test"))).answer) == ["CNAME"]
    assert kinds(answer(client.ask(fetch("alias.test", "TXT"))).answer) == ["CNAME", "TXT"]
    signed = ask_types(client, "alias.test", AAAA, want_dnssec=True)
    assert kinds(signed.answer) == ["CNAME", "RRSIG", "A", "RRSIG", "AAAA"]


def test_trimming_on_port_53(lab):
    server, port = lab.dns_server(RECORDS + "all.test. 300 CNAME many.test."), rig.free_port()
    listen = f"[Listen]\nURI=dns://127.0.0.1:{port}\nFlatten=yes\nMaxAddresses=2"
    docd = lab.docd(f"{listen}\n[Upstream]\nURI={server.uri}", dns_listener=False)
    docd.dns_port = port
    replies = [docd.query("all.test", "AAAA") for _ in range(5)]
    assert [(r.name.to_text(), len(r)) for r in replies[0].answer] == [("all.test.", 2)]
    assert len({tuple(addresses(reply)) for reply in replies}) == 1


def test_max_addresses_are_stable_for_a_device_and_spread_over_many(lab):
    keys = [rig.oscore_pair(lab.dir / "keys", f"d{i}", bytes([i + 1])) for i in range(6)]
    contexts, port = [Context(pair) for pair in keys], rig.free_port()
    docd = lab.docd(
        f"[Listen]\nURI=coap://127.0.0.1:{port}\nOSCORE={lab.dir / 'keys'}\nMaxAddresses=2\n"
        f"[Upstream]\nURI={lab.dns_server(RECORDS).uri}"
    )

    def choices():
        clients = [Client(lab, port, context) for context in contexts]
        for client in clients:
            client.recover()
        return [addresses(answer(client.ask(fetch("many.test", "AAAA")))) for client in clients]

    first = choices()
    assert {len(chosen) for chosen in first} == {2}
    assert len({address for chosen in first for address in chosen}) > 6
    docd.restart()
    assert choices() == first


def test_block_size_is_for_clients_that_name_none(lab):
    gateway = lab.gateway("unprotected", lab.dns_server(RECORDS), listen="BlockSize=32")
    client = Client(lab, gateway.port)
    assert client.ask(fetch("many.test", "AAAA")).opt.block2 == (0, True, 1)
    assert client.ask(fetch("many.test", "AAAA", block2=(0, False, 4))).opt.block2 == (0, True, 4)
    assert len(lab.docd(gateway.upstream()).getent("ahosts", "many.test").addresses) == 40


def test_etag_holds_when_only_ttls_and_serials_change(lab):
    server = lab.dns_server()
    gateway = lab.gateway("unprotected", server, resolver="CacheSize=0")
    client, etags = Client(lab, gateway.port), set()

    def reply(query):
        message = server.answer(query)
        for i, rrset in enumerate(message.authority):
            soa = rrset[0].replace(serial=len(server.queries))
            message.authority[i] = dns.rrset.from_rdata(rrset.name, 60, soa)
        return message

    server.handler = reply
    for alias_ttl, address_ttl in [(3600, 30), (3540, 12), (5, 30)]:
        server.add(f"alias.test. {alias_ttl} CNAME v4.test.\nv4.test. {address_ttl} A 192.0.2.1")
        response = client.ask(fetch("", payload=with_types("alias.test", AAAA).to_wire()))
        assert response.opt.max_age == min(alias_ttl, address_ttl)
        etags.add(response.opt.etag)
    assert len(etags) == 1


def test_etag_of_one_type_settles_once_its_ttls_have_drifted(lab):
    server = lab.dns_server()
    client = Client(lab, lab.gateway("unprotected", server, resolver="CacheSize=0").port)
    etags, codes = [], []
    for alias_ttl in (3600, 3600, 3540, 3480, 5):
        server.add(f"alias.test. {alias_ttl} CNAME v4.test.\nv4.test. 30 A 192.0.2.1")
        response = client.ask(fetch("alias.test", etags=etags))
        etags = [response.opt.etag]
        codes.append(response.code.dotted)
    assert codes == ["2.05", "2.03", "2.05", "2.03", "2.03"]
