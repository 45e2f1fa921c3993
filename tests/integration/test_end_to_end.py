"""Real names and recorded answers, all the way through stub and gateway."""

import json
import math
import os
import statistics
import time
from collections import defaultdict

import dns.flags
import dns.message
import pytest

from paths import EVERY, section_for
from rig import namespaces, shared
from rig.support import SHARED

SAMPLE_NAMES = """\
broker.vendor.example\tA\t198.18.0.1
broker.vendor.example\tAAAA\t2001:db8::1
time.vendor.example\tAAAA\t2001:db8::2
updates.vendor.example\tCNAME\tupdates.vendor.example.cdn.example
updates.vendor.example.cdn.example\tCNAME\te1.eu-west.edge.cdn.example
e1.eu-west.edge.cdn.example\tA\t198.18.0.3
"""


def iot_records():
    """(name, type, value) triples. CI must have the full list; elsewhere a sample will do."""
    name = "data/iot-names.tsv"
    is_full = (SHARED / name).exists() or os.environ.get("CI")
    text = shared(name).read_text() if is_full else SAMPLE_NAMES
    return [line.split("\t") for line in text.splitlines() if not line.startswith("#")]


def zone_of(records):
    return "\n".join(
        f"{name}. {kind} {value}{'.' if kind == 'CNAME' else ''}" for name, kind, value in records
    )


def expected_hosts(records):
    """Maps each name to its canonical name and addresses."""
    targets = {name: value for name, kind, value in records if kind == "CNAME"}
    addresses = defaultdict(set)
    for name, kind, value in records:
        if kind != "CNAME":
            addresses[name].add(value)
    hosts = {}
    for name, _, _ in records:
        canonical = name
        while canonical in targets:
            canonical = targets[canonical]
        hosts[name] = (canonical, addresses[canonical])
    return hosts


def parse_ahosts(output):
    """A (canonical name, addresses) for each key; the name is on a key's first line only."""
    hosts = []
    for line in output.splitlines():
        address, _, *canonical = line.split()
        if canonical:
            hosts.append((canonical[0], set()))
        hosts[-1][1].add(address)
    return hosts


@pytest.mark.namespaces
@pytest.mark.parametrize("mode", ["oscore", "psk"])
def test_getent_resolves_iot_names_with_doc_as_the_only_source(lab, mode):
    records = iot_records()
    namespaces.replace_file("/etc/nsswitch.conf", "hosts: doc\n")
    namespaces.replace_file("/etc/hosts", "")
    chain = lab.chain(mode, lab.nsd(zone_of(records)))
    hosts = expected_hosts(records)

    result = chain.stub.getent("ahosts", *hosts, service=None)

    assert result.returncode == 0
    assert dict(zip(hosts, parse_ahosts(result.stdout), strict=True)) == hosts
    on_the_link = b"".join(chain.relay.up + chain.relay.down)
    labels = {label for name in hosts for label in name.split(".") if len(label) >= 7}
    assert on_the_link
    assert not [label for label in labels if label.encode() in on_the_link]


@pytest.mark.parametrize("transport", [*sorted(set(EVERY) - {"oscore", "psk"}), "tls", "https"])
def test_iot_names_resolve_over_the_other_transports(lab, transport):
    records = iot_records()
    start = lab.dns_server if transport in ("tls", "https") else lab.nsd
    section, _ = section_for(lab, transport, start(zone_of(records)))
    hosts = expected_hosts(records)
    result = lab.docd(section).getent("ahosts", *hosts)
    assert dict(zip(hosts, parse_ahosts(result.stdout), strict=True)) == hosts


def question_of(message):
    question = message.question[0]
    return question.name, question.rdtype, bool(message.ednsflags & dns.flags.DO)


def answer_ttls(message):
    """Maps each answer record to its TTL."""
    return {
        (rrset.name, rrset.rdclass, rrset.rdtype, record.to_digestable()): rrset.ttl
        for rrset in message.answer
        for record in rrset
    }


def replay_real_answers(lab, wire_format):
    """Checks each recorded exchange through a new chain; returns the mean size of a request."""
    exchanges = json.loads(shared("data/real-answers.json").read_text())["exchanges"]
    queries = [dns.message.from_wire(bytes.fromhex(e["query"])) for e in exchanges]
    responses = {
        question_of(query): bytes.fromhex(exchange["response"])
        for query, exchange in zip(queries, exchanges, strict=True)
    }
    assert len(responses) == len(exchanges) > 0
    chain = lab.chain("oscore", upstream=f"Format={wire_format}")
    chain.dns.handler = lambda query: query.wire[:2] + responses[question_of(query.message)][2:]

    for query in queries:
        recorded = dns.message.from_wire(responses[question_of(query)])
        start = time.monotonic()
        reply = chain.stub.query(query, tcp=True)
        age = math.ceil(time.monotonic() - start) + 1  # each of the two caches rounds
        got, want = answer_ttls(reply), answer_ttls(recorded)
        case = f"{query.question[0]} with Format={wire_format}"
        assert reply.rcode() == recorded.rcode(), case
        assert got.keys() == want.keys(), case
        assert all(ttl - age <= got[record] <= ttl for record, ttl in want.items()), case
    return statistics.mean(map(len, chain.relay.up))


def test_real_answers_keep_their_records_in_both_formats(lab):
    classic, cbor = replay_real_answers(lab, "dns"), replay_real_answers(lab, "cbor")
    assert cbor < classic, "Format=cbor was not in use"
