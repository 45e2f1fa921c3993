"""The varlink socket, with the PyPI client, varlinkctl and raw bytes."""

import base64
import contextlib
import json
import shutil
import socket

import dns.message
import dns.rcode
import pytest
import varlink
from varlink import scanner

from control_support import Connection, plain_docd
from rig import ROOT, Lab, run, wait_until

INTERFACES = ["org.varlink.service", "io.docd", "io.systemd.Resolve"]
RESOLVE = "io.systemd.Resolve."
INVALID = "org.varlink.service.InvalidParameter"


@pytest.fixture(scope="module")
def docd():
    with Lab() as lab:
        yield plain_docd(lab, "[Resolver]\nSearch=corp.test")


@pytest.fixture
def connection(docd):
    with Connection(docd.varlink_path) as connection:
        yield connection


def conforms(interface, kind, value):
    """Whether a value has exactly the type that the description gives it."""
    match kind:
        case scanner._Maybe():
            return value is None or conforms(interface, kind.element_type, value)
        case scanner._CustomType():
            return conforms(interface, interface.members[kind.name].type, value)
        case scanner._Array():
            return isinstance(value, list) and all(
                conforms(interface, kind.element_type, item) for item in value
            )
        case scanner._Dict():
            return all(conforms(interface, kind.element_type, item) for item in value.values())
        case scanner._Enum():
            return value in kind.fields
        case scanner._Struct():
            return value.keys() <= kind.fields.keys() and all(
                conforms(interface, field, value.get(name)) for name, field in kind.fields.items()
            )
    return type(value) is type(kind)


def describe(connection, name):
    reply = connection.call("org.varlink.service.GetInterfaceDescription", {"interface": name})
    return scanner.Interface(reply["parameters"]["description"])


def test_pypi_client(docd):
    with varlink.Client(f"unix:{docd.varlink_path}") as client:
        assert client.get_interfaces() == INTERFACES
        with client.open("io.docd") as service:
            answer = service.Query(name="www.test", family="ipv6")["answer"]
            assert [record["data"] for record in answer["records"]] == ["2001:db8::1"]
            assert (answer["canonicalName"], answer["aliases"]) == ("a.test", ["www.test"])
        with client.open("io.systemd.Resolve") as service:
            assert service.ResolveHostname(name="a.test", family=2)["name"] == "a.test"
            with pytest.raises(varlink.VarlinkError, match="DNSError"):
                service.ResolveHostname(name="none.test")


@pytest.mark.skipif(not shutil.which("varlinkctl"), reason="varlinkctl came with systemd 255")
def test_varlinkctl(docd):
    for name in INTERFACES:
        result = run("varlinkctl", "introspect", docd.varlink_path, name, check=True)
        assert f"interface {name}" in result.stdout
        assert result.stderr == ""  # it only warns of a description that it cannot parse
    result = run("varlinkctl", "call", docd.varlink_path, "io.docd.Query", '{"name":"a.test"}')
    assert json.loads(result.stdout)["answer"]["outcome"] == "found"


def test_replies_are_as_described(lab):
    docd = plain_docd(lab)
    calls = [
        ("io.docd.Query", {"name": "www.test", "trace": True}),
        ("io.docd.Query", {"name": "www.test", "type": "mx", "dnssec": True}),
        ("io.docd.Query", {"name": "192.0.2.1"}),
        ("io.docd.Query", {"name": "localhost"}),
        ("io.docd.Query", {"name": "none.test"}),
        ("io.docd.Query", {"name": "loop.test"}),
        ("io.docd.Query", {"name": "a b.test"}),
        ("io.docd.GetStatus", {}),
        ("io.docd.GetStatistics", {}),
        ("io.docd.CheckHealth", {}),
        ("io.docd.ListDevices", {}),
        ("io.docd.DumpCache", {}),
        ("io.docd.SetLogLevel", {"level": "info"}),
        ("io.docd.Reload", {}),
        ("io.docd.FlushCaches", {}),
        (RESOLVE + "ResolveHostname", {"name": "a.test"}),
        (RESOLVE + "ResolveAddress", {"family": 2, "address": [192, 0, 2, 1]}),
        (RESOLVE + "ResolveRecord", {"name": "text.test", "type": 16}),
        ("org.varlink.service.GetInfo", {}),
    ]
    with Connection(docd.varlink_path) as connection:
        for method, parameters in calls:
            name, _, member = method.rpartition(".")
            interface = describe(connection, name)
            reply = connection.call(method, parameters)
            assert "error" not in reply
            assert conforms(interface, interface.members[member].in_type, parameters)
            assert conforms(interface, interface.members[member].out_type, reply["parameters"])


def test_methods_and_answer_fields_are_documented(connection):
    page = (ROOT / "docs/varlink.md").read_text()
    members = describe(connection, "io.docd").members
    names = [name for name, member in members.items() if isinstance(member, scanner._Method)]
    names += [*members["Answer"].type.fields, *members["Failure"].type.fields]
    assert [name for name in names if f"`{name}`" not in page] == []


def test_resolve_hostname_has_only_what_libnss_resolve_knows(connection):
    reply = connection.call(RESOLVE + "ResolveHostname", {"name": "db", "family": 2, "flags": 0})
    assert reply["parameters"].pop("flags") & 1
    assert reply["parameters"] == {
        "addresses": [{"family": 2, "address": [192, 0, 2, 7]}],
        "name": "db.corp.test",
    }


def test_resolve_record_follows_cnames(connection):
    reply = connection.call(RESOLVE + "ResolveRecord", {"name": "www.test", "type": 15})
    [record] = reply["parameters"]["rrs"]
    assert record["rr"] == {
        "key": {"class": 1, "type": 15, "name": "a.test"},
        "priority": 10,
        "exchange": "mail.test",
    }
    header = bytes.fromhex("000080000000000100000000")
    [rrset] = dns.message.from_wire(header + base64.b64decode(record["raw"])).answer
    assert (str(rrset.name), str(rrset[0])) == ("a.test.", "10 mail.test.")


@pytest.mark.parametrize(
    ("method", "parameters", "error"),
    [
        ("ResolveHostname", {"name": "none.test"}, "DNSError"),
        ("ResolveHostname", {"name": "db", "flags": 256}, "DNSError"),
        ("ResolveHostname", {"name": "text.test."}, "NoSuchResourceRecord"),
        ("ResolveHostname", {"name": "192.0.2.1", "family": 10}, "NoSuchResourceRecord"),
        ("ResolveHostname", {"name": "loop.test."}, "CNAMELoop"),
        ("ResolveHostname", {"name": "private.test", "flags": 1 << 15}, "NoSource"),
        ("ResolveHostname", {"name": "private.test", "flags": 8}, "NoSource"),
        ("ResolveAddress", {"family": 10, "address": [1, 2, 3, 4]}, "BadAddressSize"),
        ("ResolveRecord", {"name": "www.test", "type": 16}, "NoSuchResourceRecord"),
        ("ResolveRecord", {"name": "loop.test", "type": 16}, "CNAMELoop"),
        ("ResolveRecord", {"name": "a.test", "type": 252}, "ZoneTransfersNotPermitted"),
        ("ResolveRecord", {"name": "a.test", "type": 41}, "ResourceRecordTypeInvalidForQuery"),
    ],
)
def test_resolve_errors(docd, connection, method, parameters, error):
    assert connection.call(RESOLVE + method, parameters)["error"] == RESOLVE + error
    assert not docd.dns.asked("private.test")


def test_an_outage_is_never_no_such_name(lab):
    def errors(docd):
        with Connection(docd.varlink_path) as connection:
            host = connection.call(RESOLVE + "ResolveHostname", {"name": "a.test"})
            record = connection.call(RESOLVE + "ResolveRecord", {"name": "a.test", "type": 15})
        return {reply["error"].removeprefix(RESOLVE) for reply in (host, record)}

    assert errors(lab.docd()) == {"NoNameServers"}
    refused = plain_docd(lab)
    refused.dns.rcode = dns.rcode.SERVFAIL
    assert errors(refused) == {"MaxAttemptsReached"}
    silent = plain_docd(lab, "[Resolver]\nTimeout=200ms")
    silent.dns.silent = True
    assert errors(silent) == {"QueryTimedOut"}


@pytest.mark.parametrize(
    ("method", "parameters", "culprit"),
    [
        ("io.docd.Query", {}, "name"),
        ("io.docd.Query", {"name": 1}, "name"),
        ("io.docd.Query", {"name": "a..test"}, "name"),
        ("io.docd.Query", {"name": "a.test\0.other"}, "name"),
        ("io.docd.Query", {"name": "a.test", "type": "AXFR"}, "type"),
        ("io.docd.Query", {"name": "a.test", "family": "ipx"}, "family"),
        ("io.docd.Query", {"name": "a.test", "dnssec": True}, "dnssec"),
        ("io.docd.Query", {"name": "a.test", "colour": True}, "colour"),
        ("io.docd.DumpCache", {"cursor": 2**32}, "cursor"),
        ("io.docd.SetLogLevel", {"level": "loud"}, "level"),
        (RESOLVE + "ResolveHostname", {"name": "a.test", "family": 2**32 + 2}, "family"),
        (RESOLVE + "ResolveAddress", {"family": 2, "address": [1, 2, 3, 256]}, "address"),
        (RESOLVE + "ResolveAddress", {"family": 2, "address": [1, 2, 3, None]}, "address"),
        (RESOLVE + "ResolveRecord", {"name": "a.test", "type": 65537}, "type"),
    ],
)
def test_a_bad_parameter_is_named(connection, method, parameters, culprit):
    reply = connection.call(method, parameters)
    assert reply == {"error": INVALID, "parameters": {"parameter": culprit}}
    assert "error" not in connection.call("io.docd.GetStatus")


@pytest.mark.parametrize(
    ("method", "error"),
    [
        ("io.docd.Nothing", "MethodNotFound"),
        ("Query", "MethodNotFound"),
        ("io.other.Query", "InterfaceNotFound"),
        ("io.docd.Monitor", "ExpectedMore"),
    ],
)
def test_a_bad_method_is_refused(connection, method, error):
    assert connection.call(method)["error"] == f"org.varlink.service.{error}"


@pytest.mark.parametrize(
    "text",
    [
        b"",
        b"[]",
        b'{"method":"io.docd.GetStatus"',
        b'{"method":"io.docd.GetStatus"}{}',
        b'{"method":"io.docd.GetStatus","more":1}',
        b'{"method":"io.docd.GetStatus","parameters":[]}',
        b'{"method":"\xff"}',
        b'{"method":"io.docd.GetStatus","x":' + b"[" * 9 + b"]" * 9 + b"}",
    ],
)
def test_what_is_no_call_ends_the_connection(connection, text):
    connection.socket.sendall(text + b"\0")
    assert connection.receive()["error"] == "io.docd.MalformedCall"
    assert connection.receive() is None


def test_a_call_has_8_kib(connection):
    call = b'{"method":"io.docd.GetStatus"}'
    connection.socket.sendall(call.ljust(8191) + b"\0")
    assert "error" not in connection.receive()
    connection.socket.sendall(call.ljust(8192) + b"\0")
    assert connection.receive() is None


def test_calls_are_answered_in_order(docd, connection):
    docd.dns.add("first.test. 60 A 192.0.2.8")
    connection.send("io.docd.Query", {"name": "unheard.test."}, oneway=True)
    connection.send("io.docd.Query", {"name": "first.test."}, more=True)
    connection.send("io.docd.Nothing", oneway=True)
    connection.send("io.docd.Query", {"name": "localhost"})
    connection.socket.shutdown(socket.SHUT_WR)
    replies = list(iter(connection.receive, None))
    assert [r["parameters"]["answer"]["name"] for r in replies] == ["first.test.", "localhost"]
    assert not any("continues" in reply for reply in replies)
    assert docd.dns.asked("unheard.test")


def test_callers_may_leave_and_docd_may_stop_in_mid_call(lab):
    docd = plain_docd(lab)
    docd.dns.silent = True
    calls = [
        ("io.docd.Query", {"name": "one.test", "trace": True}),
        ("io.docd.Query", {"name": "two.test", "type": "MX"}),
        (RESOLVE + "ResolveHostname", {"name": "three.test"}),
        (RESOLVE + "ResolveRecord", {"name": "four.test", "type": 16}),
    ]
    with contextlib.ExitStack() as stack:
        for method, parameters in calls:
            with Connection(docd.varlink_path) as leaving:
                leaving.send(method, parameters)
                wait_until(lambda name=parameters["name"]: docd.dns.asked(name))
            stack.enter_context(Connection(docd.varlink_path)).send(method, parameters)
        watcher = stack.enter_context(Connection(docd.varlink_path))
        assert watcher.call("io.docd.Monitor", more=True)["continues"]
        docd.stop()
        assert watcher.receive() is None


def test_one_user_has_64_busy_connections(lab):
    docd = lab.docd()
    with contextlib.ExitStack() as stack:
        for _ in range(64):
            watcher = stack.enter_context(Connection(docd.varlink_path))
            assert watcher.call("io.docd.Monitor", more=True)["continues"]
        assert stack.enter_context(Connection(docd.varlink_path)).receive() is None
    wait_until(lambda: docd.docctl("status").returncode == 0)


def test_a_reload_may_close_the_socket_that_asked_for_it(lab):
    docd = lab.docd(f"[Listen]\nURI=varlink:{lab.dir}/extra")
    docd.configure("")
    with Connection(lab.dir / "extra") as connection:
        assert connection.call("io.docd.Reload") is None
    assert "varlink:" not in docd.docctl("status", check=True).stdout


def test_an_answer_that_unfolds_into_megabytes_is_cut_short(lab):
    name = ".".join(["\\001" * 60] * 4)
    docd = plain_docd(lab, records="\n".join(f"{name}. 60 MX {i} {name}." for i in range(600)))
    with Connection(docd.varlink_path) as connection:
        answer = connection.call("io.docd.Query", {"name": name, "type": "MX"})["parameters"]
        assert answer["answer"]["truncated"]
        assert 100 < len(answer["answer"]["records"]) < 600
        reply = connection.call(RESOLVE + "ResolveRecord", {"name": name, "type": 15})
        assert reply["error"] == "io.docd.OutOfMemory"

        # A watcher that does not read such answers is dropped, and holds nobody up.
        assert connection.call("io.docd.Monitor", more=True)["continues"]
        for _ in range(8):
            assert docd.query(name, "MX", tcp=True).answer
        assert len(list(iter(connection.receive, None))) < 8
