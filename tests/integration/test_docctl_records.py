"""Records print as dig prints them, and read back as the same bytes."""

import json

import dns.message
import dns.rdata
import dns.rdatatype
import dns.rrset
import pytest

from control_support import objects
from rig import docctl, require_program, run, shared

SAMPLES = r"""
    AAAA ::ffff:192.0.2.1
    CAA 128 issue "ca.test; note=\"x\""
    CDS 1 13 2 00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff
    CSYNC 66 3 A NS AAAA
    DHCID AAIBY2/AuCccgoJbsaxcQc9TUapptP69lOjxfNuVAA2kjEA=
    HINFO "a b" ""
    HTTPS 1 . mandatory=port alpn="h2,a\\,b" no-default-alpn port=8 ipv4hint=192.0.2.1,192.0.2.2
    HTTPS 2 x.test. ech=AAT/AQAA ipv6hint=2001:db8::1 key999="a b\027" key1000
    MX 0 .
    NS a\.b\032\027\255\"\(\)\;\@\$\\.test.
    NSEC b.test. A RRSIG CAA TYPE65280
    NSEC3 1 1 12 aabbccdd 2t7b4g4vsa5smi47k61mv5bv1a22bojr MX RRSIG
    NSEC3PARAM 1 0 0 -
    RP a.test. b.test.
    RRSIG A 13 2 60 20400301000000 20240229235959 1 test. AQ==
    SVCB 0 b.test.
    TXT "\027[2J\000\009\010\127\255" "a\"b\\c;" ""
    TYPE999 \# 0
    TYPE999 \# 30 000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d
    URI 1 2 "coap://a.test/"
"""


def compare(server, questions):
    """Asks both programs each (name, type), and returns how many records agreed."""
    dig = [require_program("dig"), "-r", f"@{server.host}", "-p", server.port, "+noall", "+answer"]
    dig += ["+tcp", "+dnssec", "+noidnout", "+time=30"]
    words = [word for name, rdtype in questions for word in ("-q", name, "-t", rdtype)]
    theirs = [line.split(None, 4) for line in run(*dig, *words, check=True).stdout.splitlines()]
    ours = []
    for rdtype in {rdtype for _, rdtype in questions}:
        names = [name for name, asked in questions if asked == rdtype]
        result = docctl("query", f"@{server.uri}", "--json", "--dnssec", "-t", rdtype, *names)
        ours += [record for answer in objects(result) for record in answer["records"]]

    for record in ours:
        rdata = dns.rdata.from_text(record["class"], record["type"], record["data"])
        assert rdata.to_wire().hex().upper() == record["dataHex"]
    assert sorted((r["name"].lower(), r["type"], r["data"]) for r in ours) == sorted(
        (name.lower(), rdtype, data) for name, _, _, rdtype, data in theirs
    )
    return len(ours)


def test_sample_records(lab):
    samples = [line.strip() for line in SAMPLES.strip().splitlines()]
    # dig refuses an NSEC3 whose owner is no hash.
    names = [f"{i:032d}.test." for i in range(len(samples))]
    server = lab.dns_server()

    def answer(query):
        reply = dns.message.make_response(query.message, recursion_available=True)
        sample = samples[int(query.name.split(".")[0])]
        reply.answer.append(dns.rrset.from_text(f"{query.name}.", 60, "IN", *sample.split(None, 1)))
        return reply

    server.handler = answer
    questions = [(name, sample.split()[0]) for name, sample in zip(names, samples, strict=True)]
    assert compare(server, questions) == len(samples)


def test_real_answers(lab):
    exchanges = json.loads(shared("data/real-answers.json").read_text())["exchanges"]
    recorded = {}
    for exchange in exchanges:
        message = dns.message.from_wire(bytes.fromhex(exchange["response"]))
        question = message.question[0]
        if message.answer and message.rcode() == 0:
            recorded[str(question.name).lower(), dns.rdatatype.to_text(question.rdtype)] = message

    def replay(query):
        original = recorded[f"{query.name.rstrip('.')}.", query.type]
        reply = dns.message.make_response(query.message, recursion_available=True)
        reply.answer, reply.authority = original.answer, original.authority
        return reply

    server = lab.dns_server()
    server.handler = replay
    count = sum(len(rrset) for message in recorded.values() for rrset in message.answer)
    assert compare(server, list(recorded)) == count


@pytest.mark.parametrize("style", [[], ["--short"], ["--json"]])
def test_control_characters_never_reach_the_terminal(lab, style):
    server = lab.dns_server(r"""
        a.test. 60 CNAME \027[2J\010.test.
        \027[2J\010.test. 60 TXT "\027]0;x\007\155"
    """)
    text = docctl("query", f"@{server.uri}", "-t", "TXT", "a.test", *style, check=True).stdout
    assert "027]0;x" in text
    assert all(" " <= c <= "~" for c in text.replace("\n", ""))
