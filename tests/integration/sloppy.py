"""Ways in which DNS servers are old, sloppy or just unusual, as handlers for a DnsServer.

The messages are put together by hand, since no library would write them.
"""

import struct

RIGHT, WRONG = "192.0.2.1", "192.0.2.66"
A, NS, CNAME, TXT, AAAA, OPT = 1, 2, 5, 16, 28, 41
FORMERR, SERVFAIL, NXDOMAIN, NOTIMP, REFUSED = range(1, 6)
QR, AA, TC, RD, RA, Z, AD = 0x8000, 0x400, 0x200, 0x100, 0x80, 0x40, 0x20
USUAL = QR | RD | RA
ASKED, OTHER = b"\xc0\x0c", b"\5other\xc0\x0c"


def record(name, kind, data, ttl=60, rclass=1):
    return name + struct.pack("!HHIH", kind, rclass, ttl, len(data)) + data


def address(name=ASKED, text=RIGHT, **fields):
    return record(name, A, bytes(map(int, text.split("."))), **fields)


def opt(data=b"", name=b"\0", ttl=0):
    return record(name, OPT, data, ttl, 1232)


def question_of(query):
    return query.wire[12 : 12 + len(query.message.question[0].name.to_wire()) + 4]


def has_edns(query):
    return query.message.edns >= 0


def wants_a(query):
    return query.type == "A"


def reply(query, answer=None, authority=(), additional=None, *, flags=USUAL, **changes):
    """The right reply, but for what is given. `changes` are `question`, `counts` and `tail`."""
    if answer is None:
        answer = [address()] * wants_a(query)
    if additional is None:
        additional = [opt()] * has_edns(query)
    question = changes.get("question", question_of(query))
    counts = [len(question) > 0, len(answer), len(authority), len(additional)]
    counts = [a + b for a, b in zip(counts, changes.get("counts", [0] * 4), strict=True)]
    records = b"".join([*answer, *authority, *additional])
    head = query.wire[:2] + struct.pack("!5H", flags, *counts)
    return head + question + records + changes.get("tail", b"")


def error(query, rcode, **changes):
    return reply(query, [], flags=USUAL | rcode, **{"additional": []} | changes)


def bare(query, bits):
    return error(query, bits, question=b"")


def when(condition, handler):
    return lambda query: handler(query) if condition(query) else reply(query)


def on_edns(handler):
    return when(has_edns, handler)


def on_options(handler):
    return when(lambda query: query.message.options, handler)


def on_udp(handler):
    return when(lambda query: not query.tcp, handler)


def on_aaaa(handler):
    return when(lambda query: not wants_a(query), handler)


def answering(*records, **changes):
    return when(wants_a, lambda query: reply(query, records, **changes))


def changed(**changes):
    return lambda query: reply(query, **changes)


def appended_to_query(query):
    """As a home router does: it sets QR and ANCOUNT in the query, whatever follows the question."""
    head = query.wire[:2] + struct.pack("!HHH", USUAL, 1, wants_a(query))
    return head + query.wire[8:] + address() * wants_a(query)


def echoed_opt(query):
    return reply(query, additional=[query.wire[12 + len(question_of(query)) :]])


def respelt(change):
    return lambda q: reply(q, question=change(question_of(q)[:-4]) + question_of(q)[-4:])


def pointer_forwards(query):
    second = 12 + len(question_of(query)) + len(address())
    return reply(query, [address((0xC000 | second).to_bytes(2)), address(question_of(query)[:-4])])


# docd gets the address from each of these.
SLOPPY = {
    "none at all": reply,
    "EDNS: a 12-byte FORMERR": on_edns(lambda q: bare(q, FORMERR)),
    "EDNS: FORMERR": on_edns(lambda q: error(q, FORMERR)),
    "EDNS: FORMERR with the query's OPT": on_edns(lambda q: error(q, FORMERR, additional=[opt()])),
    "EDNS: NOTIMP": on_edns(lambda q: error(q, NOTIMP)),
    "EDNS: a 12-byte NOTIMP": on_edns(lambda q: bare(q, NOTIMP)),
    "EDNS: SERVFAIL": on_edns(lambda q: error(q, SERVFAIL)),
    "EDNS: REFUSED": on_edns(lambda q: error(q, REFUSED)),
    "EDNS: silence": on_edns(lambda q: None),
    "EDNS: ignored": changed(additional=[]),
    "EDNS: OPT echoed with its options": on_edns(echoed_opt),
    "options: FORMERR": on_options(lambda q: error(q, FORMERR, additional=[opt()])),
    "options: BADVERS": on_options(lambda q: error(q, 0, additional=[opt(ttl=1 << 24)])),
    "options: silence": on_options(lambda q: None),
    "the AD bit: FORMERR": when(lambda q: q.message.flags & AD, lambda q: error(q, FORMERR)),
    "the AD bit: silence": when(lambda q: q.message.flags & AD, lambda q: None),
    "the answer appended to the query": appended_to_query,
    "OPT unasked": changed(additional=[opt()]),
    "OPT twice": changed(additional=[opt(), opt()]),
    "OPT before the glue": changed(additional=[opt(), address(OTHER, WRONG)]),
    "OPT with an owner": changed(additional=[opt(name=ASKED)]),
    "OPT of version 1": changed(additional=[opt(ttl=1 << 16)]),
    "OPT with an option cut short": changed(additional=[opt(b"\0\3\0\x20ab")]),
    "OPT in the authority section": changed(authority=[opt()], additional=[]),
    "junk after the message": changed(tail=b"\xde\xad\xbe\xef"),
    "filled up with zeros": lambda q: reply(q).ljust(512, b"\0"),
    "ARCOUNT too high": changed(counts=[0, 0, 0, 1]),
    "NSCOUNT too high": changed(additional=[], counts=[0, 0, 1, 0]),
    "glue cut short, without TC": changed(additional=[address(OTHER)[:-3]]),
    "glue of the wrong length": changed(additional=[record(OTHER, A, b"\1\2\3")]),
    "an NS record that points nowhere": changed(authority=[record(ASKED, NS, b"\xff\xff")]),
    "the question in upper case": respelt(bytes.upper),
    "no RA": changed(flags=QR | RD),
    "authoritative, without RD and RA": changed(flags=QR | AA),
    "the Z bit": changed(flags=USUAL | Z),
    "the owner spelt out in upper case": when(
        wants_a, lambda q: reply(q, [address(question_of(q)[:-4].upper())])
    ),
    "a pointer that leads forwards": when(wants_a, pointer_forwards),
    "the address twice": answering(address(), address()),
    "TTL 0": answering(address(ttl=0)),
    "a negative TTL": answering(address(ttl=0xFFFFFFFF)),
    "another name's address first": answering(address(OTHER, WRONG), address()),
    "another type first": answering(record(ASKED, TXT, b"\1x"), address()),
    "a TXT record that overruns its data": answering(record(ASKED, TXT, b"\7x"), address()),
    "an AAAA record of four bytes": answering(address(), record(ASKED, AAAA, bytes(4))),
    "the CNAME after its target": answering(address(OTHER), record(ASKED, CNAME, OTHER)),
    "the CNAME twice": answering(*[record(ASKED, CNAME, OTHER)] * 2, address(OTHER)),
    "larger than was offered": answering(address(), authority=[record(ASKED, TXT, b"\3abc" * 400)]),
    "every reply twice": lambda q: [reply(q)] * 2,
    "TC, cut within a record": on_udp(lambda q: reply(q, [address()], flags=USUAL | TC)[:-14]),
    "TC, with the counts of the whole": on_udp(lambda q: error(q, TC, counts=[0, 9, 2, 2])),
    "TC in 12 bytes": on_udp(lambda q: bare(q, TC)),
    "TC over TCP too": changed(flags=USUAL | TC),
    "AAAA: NXDOMAIN": on_aaaa(lambda q: error(q, NXDOMAIN)),
    "AAAA: SERVFAIL": on_aaaa(lambda q: error(q, SERVFAIL)),
    "AAAA: a 12-byte NOTIMP": on_aaaa(lambda q: bare(q, NOTIMP)),
    "AAAA: FORMERR": on_aaaa(lambda q: error(q, FORMERR)),
    "AAAA: the A record": on_aaaa(lambda q: reply(q, [address()])),
}


def forged(**changes):
    return lambda query: reply(query, [address(text=WRONG)], **changes)


def forged_question(change):
    return lambda query: forged(question=change(question_of(query)))(query)


# None of these answers the question. The right reply follows each, and must be the one that counts.
NO_ANSWERS = {
    "another ID": lambda q: bytes([q.wire[0] ^ 1]) + forged()(q)[1:],
    "another name": forged_question(lambda question: b"\3not" + question),
    "another type": forged_question(lambda question: question[:-4] + b"\0\x10\0\1"),
    "another class": forged_question(lambda question: question[:-2] + b"\0\3"),
    "no question": lambda q: reply(q, [address(question_of(q)[:-4], WRONG)], question=b""),
    "two questions": lambda q: forged(question=question_of(q) * 2, counts=[1, 0, 0, 0])(q),
    "a query": forged(flags=RD),
    "a 12-byte NXDOMAIN": lambda q: bare(q, NXDOMAIN),
    "a 12-byte NOERROR": lambda q: bare(q, 0),
}
