"""The gateway's OSCORE, and whom it serves, against aiocoap's OSCORE."""

import pytest
from aiocoap import GET, NON, Message

from coap_client import CBOR, Client, Context, answer, fetch, many_records, own_piv
from rig import addresses, free_port, oscore_pair

NAME = "name-24-chars.example.de"
RECORDS = f"a.test. 0 A 192.0.2.1\n{NAME}. 3600 AAAA 2001:db8::1\n" + many_records("big.test", 20)


def start(lab, **options):
    gateway = lab.gateway("oscore", lab.dns_server(RECORDS), **options)
    return gateway, Client(lab, gateway.port, Context(gateway.oscore))


def refusal(response):
    assert response.outer.opt.oscore is None
    assert response.opt.max_age == 0
    return response.code.dotted, response.payload.decode()


REPLAY = ("4.01", "Replay detected")
UNKNOWN = ("4.01", "Security context not found")


def test_recovery_then_the_request_nonce(lab):
    _, client = start(lab)
    challenge = client.ask(fetch("a.test"))
    assert (challenge.code.dotted, len(challenge.opt.echo)) == ("4.01", 8)
    assert own_piv(challenge) is not None
    assert client.ask(fetch("a.test", echo=bytes(8))).code.dotted == "4.01"
    for echo in (challenge.opt.echo, challenge.opt.echo, None, b"wrong"):
        response = client.ask(fetch("a.test", echo=echo))
        assert (addresses(answer(response)), own_piv(response)) == (["192.0.2.1"], None)


def test_requests_that_overtake_each_other_in_recovery(lab):
    _, client = start(lab)
    echo = client.ask(fetch("a.test")).opt.echo
    without = client.encode(fetch("a.test"))
    early, late = (client.encode(fetch("a.test", echo=echo)) for _ in range(2))
    answer(client.ask(late))
    answer(client.ask(early))
    challenge = client.ask(without)
    assert (challenge.opt.echo is None, own_piv(challenge) is None) == (False, False)
    for request in (early, late, without):
        assert refusal(client.ask(request[:2] + b"\xee\xee" + request[4:])) == REPLAY


def test_duplicate_is_not_encrypted_again(lab):
    _, client = start(lab)
    request = client.encode(fetch("a.test"), mtype=NON)
    assert client.ask(request).wire == client.ask(request).wire


def test_restart_forgets_echo_values_and_moves_on_in_numbers(lab):
    gateway, client = start(lab)
    before = client.ask(fetch("a.test"))
    old = client.encode(fetch("a.test", echo=before.opt.echo))
    answer(client.ask(old))
    gateway.docd.kill()
    gateway.docd.start()
    after = client.ask(old)
    assert after.code.dotted == "4.01"
    assert own_piv(after) > own_piv(before)
    client.recover()
    assert refusal(client.ask(old[:2] + b"\xee\xee" + old[4:])) == REPLAY


def test_unprotected_errors(lab):
    gateway, client = start(lab)
    client.recover()
    request = client.encode(fetch("a.test"))
    forged = request[:-1] + bytes([request[-1] ^ 1])
    assert refusal(client.ask(forged)) == ("4.00", "Decryption failed")
    answer(client.ask(request))

    stranger = Client(lab, gateway.port, Context(oscore_pair(lab.dir, "other", b"\x07")))
    assert refusal(stranger.ask(fetch("a.test"))) == UNKNOWN
    plain = Client(lab, gateway.port)
    assert refusal(plain.ask(fetch("a.test"))) == ("4.01", "OSCORE required")
    assert refusal(plain.ask(fetch("a.test", oscore=b"\xff")))[0] == "4.02"
    assert b"core.dns" in plain.ask(Message(code=GET, uri_path=[".well-known", "core"])).payload
    for tiny in ("40020001", "4002000190", "40020001920900", "4002000193090001"):
        assert len(plain.ask(bytes.fromhex(tiny)).wire) <= 3 * len(tiny) // 2


def test_one_window_for_all_listeners_and_reloads(lab):
    gateway, client = start(lab)
    client.recover()
    request = client.encode(fetch("a.test"))
    answer(client.ask(request))
    port = free_port()
    second = f"[Listen]\nURI=coap://127.0.0.1:{port}/\nOSCORE={gateway.oscore.gateway}\n"
    gateway.docd.reload(f"{gateway.docd.config}\n{second}")
    for each in (gateway.port, port):
        other = Client(lab, each, client.context)
        assert refusal(other.ask(request)) == REPLAY
        answer(other.ask(fetch("a.test")))


def test_many_keys_and_id_contexts(lab):
    folder = lab.dir / "devices"
    pairs = [oscore_pair(lab.dir, f"d{i}", i.to_bytes(2)) for i in range(200)]
    twins = {c: oscore_pair(lab.dir, c.hex(), b"\x09") for c in (b"\xaa", b"\xbb")}
    lone = oscore_pair(lab.dir, "lone", b"\x0a")
    for context, pair in (*twins.items(), (b"\xcc", lone)):
        pair.gateway.write_text(pair.gateway.read_text() + f'id_context,hex,"{context.hex()}"\n')
    folder.mkdir()
    for pair in (*pairs, *twins.values(), lone):
        pair.gateway.rename(folder / pair.gateway.name)
    gateway = lab.gateway("oscore", lab.dns_server(), listen=f"OSCORE={folder}")

    clients = [Client(lab, gateway.port, Context(pair)) for pair in pairs[::66]]
    clients += [Client(lab, gateway.port, Context(p, c)) for c, p in twins.items()]
    echoes = {client.recover() for client in clients}
    assert len(echoes) == len(clients)
    assert refusal(clients[-1].ask(fetch("a.test"), kid_context=False)) == UNKNOWN
    client = Client(lab, gateway.port, Context(lone, b"\xcc"))
    assert client.ask(fetch("a.test"), kid_context=False).opt.echo

    (folder / pairs[0].gateway.name).unlink()
    gateway.docd.reload()
    assert refusal(clients[0].ask(fetch("localhost"))) == UNKNOWN
    answer(clients[1].ask(fetch("localhost")))


def test_instances_use_an_own_nonce_in_every_reply(lab):
    _, client = start(lab, resolver="Instance=2/2")
    client.recover()
    numbers = [own_piv(client.ask(fetch(name))) for name in ("a.test", "localhost", "no.test")]
    assert None not in numbers
    assert len(set(numbers)) == 3


def test_no_protected_reply_without_saved_state(lab):
    (lab.dir / "file").touch()
    gateway, client = start(lab, resolver=f"StateDirectory={lab.dir}/file/state")
    assert refusal(client.ask(fetch("a.test")))[0] == "5.03"
    gateway.docd.wait_for_log("cannot answer with the key .*sensor.gateway.oscore")


def test_byte_budget(lab):
    _, client = start(lab)
    client.recover()
    assert len(NAME) == 24
    labels = b"".join(bytes([0x60 + len(label)]) + label.encode() for label in NAME.split("."))
    cbor = client.ask(fetch(NAME, content_format=CBOR, payload=b"\x81\x83" + labels))
    classic = client.ask(fetch(NAME, "AAAA"))
    valid = client.ask(fetch(NAME, "AAAA", etags=[classic.opt.etag]))
    assert [r.opt.content_format for r in (cbor, classic)] == [53, 553]
    assert valid.code.dotted == "2.03"
    assert len(cbor.wire) <= 52
    assert len(classic.wire) <= 99
    assert len(valid.wire) <= 32


def test_outside_allow_a_large_answer_needs_an_echo_from_that_address(lab):
    gateway, home = start(lab, listen="Allow=127.0.0.1")
    old_echo = home.recover()
    away = Client(lab, gateway.port, home.context, source="127.0.0.2")
    answer(away.ask(fetch("a.test")))
    for request in (fetch("big.test", "AAAA", echo=old_echo), fetch("a.test", observe=0)):
        sent = away.send(request)
        challenge = away.receive()
        assert challenge.code.dotted == "4.01"
        assert len(challenge.wire) <= 3 * len(sent)
    for echo in (challenge.opt.echo, None):
        assert len(addresses(answer(away.ask(fetch("big.test", "AAAA", echo=echo))))) == 20


def test_unverified_address_gets_no_separate_response(lab):
    dns = lab.dns_server(RECORDS)
    gateway = lab.gateway("oscore", dns, listen="Allow=127.0.0.1")
    home = Client(lab, gateway.port, Context(gateway.oscore))
    home.recover()
    away = Client(lab, gateway.port, home.context, source="127.0.0.2")
    dns.delay = 1.5
    request = away.send(fetch("a.test"))
    response = away.receive()
    assert (addresses(answer(response)), response.wire[2:4]) == (["192.0.2.1"], request[2:4])


@pytest.mark.parametrize("path", [[], [".well-known", "core"]])
def test_strangers_outside_allow_get_only_errors(lab, path):
    gateway = lab.gateway("unprotected", lab.dns_server(), listen="Allow=127.0.0.1")
    client = Client(lab, gateway.port, source="127.0.0.2")
    assert refusal(client.ask(Message(code=GET, uri_path=path)))[0] == "4.01"
    assert refusal(client.ask(fetch("localhost"))) == ("4.01", "Network not allowed")


def test_notifications_have_their_own_nonces_and_end_with_the_key(lab):
    dns = lab.dns_server("a.test. 1 A 192.0.2.1")
    gateway = lab.gateway("oscore", dns)
    client = Client(lab, gateway.port, Context(gateway.oscore))
    client.recover()
    seen = [client.ask(fetch("a.test", observe=0))]
    dns.add("a.test. 1 A 192.0.2.2")
    while addresses(answer(seen[-1])) != ["192.0.2.2"]:
        seen.append(client.receive())
        client.reply(seen[-1])
    numbers = [own_piv(response) for response in seen]
    assert numbers == sorted(set(numbers))
    assert all(r.outer.code.dotted == "2.05" and r.outer.opt.observe for r in seen)

    other = oscore_pair(lab.dir, "other", b"\x07")
    gateway.docd.reload(
        gateway.docd.config.replace(str(gateway.oscore.gateway), str(other.gateway))
    )
    for response in client.drain():
        client.reply(response)
    client.socket.settimeout(3)
    with pytest.raises(TimeoutError):
        client.receive()
