"""docctl query, through the daemon and with @URI."""

import os
import pty
import re
import subprocess

import dns.rcode
import pytest

from control_support import ZONE, docctl_as_nobody, objects, plain_docd
from key_support import cover, cover_etc
from rig import Lab, docctl, namespaces, program
from rig.programs import environment


@pytest.fixture(scope="module")
def docd():
    with Lab() as lab:
        yield plain_docd(lab, "[Resolver]\nSearch=corp.test")


def server_arguments(lab, link, port):
    """The gateway's [Upstream] section as a command line."""
    lines = link.upstream(port).splitlines()[1:]
    (_, uri), *settings = (line.split("=", 1) for line in lines)
    flags = [f"--{key.lower()}" + ("" if v == "yes" else f"={v}") for key, v in settings]
    return [f"@{uri}", *flags, f"--state-directory={lab.dir}/state"]


def test_shows_addresses_ttl_source_protection_and_time(oscore_chain):
    oscore_chain.dns.add(ZONE)
    uri = f"coap://127.0.0.1:{oscore_chain.relay.port}/"
    first = oscore_chain.stub.docctl("query", "www.test", check=True).stdout
    assert "; www.test is an alias of a.test\n" in first
    assert re.search(r"^a\.test\. +\d+ +IN A +192\.0\.2\.1$", first, re.MULTILINE)
    assert re.search(r"^a\.test\. +\d+ +IN AAAA +2001:db8::1$", first, re.MULTILINE)
    assert re.search(rf"; from {uri}, protected by OSCORE, in [\d.]+ ms\n$", first)

    second = oscore_chain.stub.docctl("query", "--trace", "www.test", check=True).stdout
    assert second.startswith("; 0 datagrams")
    assert f"; from the cache ({uri}), protected by OSCORE" in second


@pytest.mark.parametrize(
    ("arguments", "lines", "code"),
    [
        ("-4 a.test", ["192.0.2.1"], 0),
        ("-6 A.test.", ["2001:db8::1"], 0),
        ("db", ["192.0.2.7"], 0),
        ("192.0.2.1", ["a.test."], 0),
        ("-t ptr 192.0.2.1", ["a.test."], 0),
        ("-t mx www.test", ["a.test.", "10 mail.test."], 0),
        ("--no-search db", [], 1),
        ("text.test", [], 1),
        ("-t TXT www.test", ["a.test."], 1),
        ("-4 none.test a.test", ["192.0.2.1"], 1),
        ("*.test", [], 2),
        ("loop.test. none.test", [], 3),
    ],
)
def test_short_output_and_exit_code(docd, arguments, lines, code):
    result = docd.docctl("query", "--short", *arguments.split())
    assert (result.stdout.splitlines(), result.returncode) == (lines, code)
    assert bool(result.stderr) == bool(code)


def test_with_and_without_the_daemon_give_the_same_json(lab):
    docd = plain_docd(lab)
    answers = [
        objects(docd.docctl("query", "--json", "-4", "www.test", "none.test", *server))
        for server in ([], [f"@{docd.dns.uri}"])
    ]
    for found, missing in answers:
        assert found.pop("elapsedUs") > 0
        assert 90 < found.pop("ttl") <= 100
        assert 90 < found["records"][0].pop("ttl") <= 300
        assert found == {
            "name": "www.test",
            "outcome": "found",
            "source": "upstream",
            "upstream": docd.dns.uri,
            "protection": "none",
            "revalidated": False,
            "authenticated": False,
            "canonicalName": "a.test",
            "aliases": ["www.test"],
            "records": [{"name": "a.test.", "class": "IN", "type": "A", "data": "192.0.2.1"}],
        }
        assert (missing["outcome"], missing["records"]) == ("no_name", [])


def test_failures_say_why(lab):
    server = lab.dns_server()
    server.rcode = dns.rcode.SERVFAIL
    result = docctl("query", f"@{server.uri}", "-t", "A", "a.test")
    assert (result.returncode, result.stdout) == (3, "")
    assert "SERVFAIL" in result.stderr

    server.silent = True
    result = docctl("query", f"@{server.uri}", "--timeout", "200ms", "--json", "a.test")
    assert (result.returncode, objects(result)[0]["failure"]) == (3, "timeout")


def test_no_upstream_says_what_to_configure(lab):
    docd = lab.docd()
    result = docd.docctl("query", "a.test")
    assert result.returncode == 3
    for text in (result.stderr, docd.docctl("status", check=True).stdout):
        assert str(docd.config_file) in text
        assert "[Upstream]" in text
    assert "; from docd itself" in docd.docctl("query", "localhost", check=True).stdout


@pytest.mark.parametrize("mode", ["oscore", "psk", "certificate", "oscore+dtls", "unprotected"])
def test_a_trace_accounts_for_every_byte_on_the_link(lab, mode):
    link = lab.gateway(mode, lab.dns_server(ZONE))
    relay = lab.relay(link.port)
    server = server_arguments(lab, link, relay.port)
    [answer] = objects(docctl("query", *server, "--json", "--trace", "-6", "a.test", check=True))

    assert answer["records"][0]["data"] == "2001:db8::1"
    for direction, captured in (("sent", relay.up), ("received", relay.down)):
        traced = [d["bytes"] for d in answer["trace"] if d["direction"] == direction]
        # After the answer come only a DTLS close_notify, and replies to needless retries.
        assert traced
        assert traced == [len(payload) for payload in captured][: len(traced)]
    for datagram in answer["trace"]:
        assert sum(datagram["layers"].values()) == datagram["bytes"]
        assert (datagram["frames"] == 1) == (datagram["bytes"] <= 64)
    last = answer["trace"][-1]["layers"]
    assert last["dns"] == 12 + 12 + 28  # the header, the question and one record
    assert (last["oscore"] > 0, last["dtls"] > 0) == ("oscore" in mode, link.scheme == "coaps")


def test_a_trace_has_1024_datagrams_at_most(lab):
    strings = " ".join(['"' + "x" * 250 + '"'] * 34)
    link = lab.gateway("unprotected", lab.dns_server(f"a.test. 60 TXT {strings}"))
    flags = ["--unprotected", "--block-size=16", "--timeout=60s", "--trace", "--json"]
    [answer] = objects(docctl("query", f"@{link.uri}", *flags, "-t", "TXT", "a.test", check=True))
    assert (len(answer["trace"]), answer["truncated"]) == (1024, True)
    assert answer["records"][0]["data"] == strings


def test_flags_shape_the_request(lab):
    link = lab.gateway("unprotected", lab.dns_server(ZONE))
    proxy = lab.relay(link.port)

    def first_request(*flags, path=""):
        relay = lab.relay(link.port)
        server = f"@coap://127.0.0.1:{relay.port}/{path}"
        result = docctl("query", server, "--unprotected", "-4", "--trace", "a.test", *flags)
        assert "192.0.2.1" in result.stdout, result.stderr
        return re.search(r"-> (\w+ \w+) +\d+ B = CoAP \d+ \+ DNS (\d+), 1 frame\n", result.stdout)

    assert first_request("--ttl-mode", "doh-like").groups() == ("NON FETCH", "24")
    assert first_request("--method", "post", "--confirmable")[1] == "CON POST"
    assert first_request("--block-size", "16")[2] == "16"
    assert int(first_request("--format", "cbor")[2]) < 16

    uri = f"coap://127.0.0.1:{proxy.port}"
    flags = ["--unprotected", "--proxy", uri, "--timeout", "5s"]
    docctl("query", f"@{link.uri}", *flags, "-4", "a.test")
    assert b"coap" in proxy.up[0]  # its Proxy-Scheme


def test_oscore_shares_the_counter_of_a_running_daemon(lab, oscore_chain):
    chain = oscore_chain
    chain.dns.add(ZONE)
    server = [f"@coap://127.0.0.1:{chain.relay.port}/", "--oscore", chain.link.oscore.device]
    for arguments in (["a.test"], [*server, "a.test"], [*server, "a.test"], ["www.test"]):
        chain.stub.docctl("query", *arguments, check=True)
    # The OSCORE option is the first: its head, a flag byte, the Partial IV and the key ID.
    options = [request[4 + (request[0] & 15) :] for request in chain.relay.up]
    numbers = [int.from_bytes(option[2 : 2 + (option[1] & 7)]) for option in options]
    assert len(set(numbers)) == len(numbers) >= 4  # one exchange for both families


def test_oscore_never_starts_a_second_counter_for_another_user(lab, oscore_chain):
    chain = oscore_chain
    chain.link.oscore.device.chmod(0o644)
    server = [f"@coap://127.0.0.1:{chain.relay.port}/", "--oscore", chain.link.oscore.device]
    env = {"DOCD_RUNTIME_DIR": chain.stub.runtime_dir}
    result = docctl_as_nobody(lab, "query", *server, "a.test", env=env)
    assert result.returncode == 2
    assert f"cannot write docd's OSCORE state in {chain.stub.state_dir}" in result.stderr
    assert "--state-directory" in result.stderr
    assert chain.relay.captured == []


@pytest.mark.namespaces
def test_instances_and_the_counter_of_a_stopped_daemon(lab):
    def states(folder):
        return [path for path in folder.rglob("*") if path.is_file()]

    link = lab.gateway("oscore", lab.dns_server(ZONE))
    query = ["query", f"@{link.uri}", "--oscore", link.oscore.device, "a.test"]
    var_lib, etc = cover(lab, "/var/lib"), cover_etc(lab)
    namespaces.empty_folder("/run")

    docctl(*query, check=True)
    assert len(states(var_lib / "docd")) == 1
    result = docctl(*query, "--state-directory", lab.dir / "second")
    assert result.returncode == 2
    assert "already has a counter, /var/lib/docd/" in result.stderr

    # From here on only the place of the state matters, so each counter has a key of its own.
    for name, config, folder in [
        ("one", "", var_lib / "docd-one"),
        ("two", f"[Resolver]\nStateDirectory={lab.dir}/own", lab.dir / "own"),
    ]:
        link = lab.gateway("oscore", lab.dns_server(ZONE))
        query[1], query[3] = f"@{link.uri}", link.oscore.device
        (etc / f"{name}.conf").write_text(config)
        docctl("--instance", name, *query, check=True)
        assert len(states(folder)) == 1

        if name == "one":
            assert "already has a counter, /var/lib/docd-one/" in docctl(*query).stderr

    (etc / "docd.conf").write_text("[Resolver]\nStateDirectry=/elsewhere")
    result = docctl(*query)
    assert result.returncode == 2
    assert "cannot tell where docd keeps its OSCORE state" in result.stderr

    named = lab.docd("[Resolver]\nRuntimeDirectory=/run/docd-one")
    assert objects(docctl("--instance=one", "status", "--json"))[0]["pid"] == named.pid
    assert "systemctl start docd@two" in docctl("--instance=two", "status").stderr


def test_colour_is_for_terminals(docd):
    def on_terminal(**variables):
        ours, theirs = pty.openpty()
        env = environment({"DOCD_RUNTIME_DIR": docd.runtime_dir, "TERM": "xterm"} | variables)
        subprocess.run([program("docctl"), "query", "a.test"], stdout=theirs, env=env, check=True)
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal:
            return terminal.read(4096)

    assert b"\033[" in on_terminal()
    assert b"\033[" not in on_terminal(NO_COLOR="1") + on_terminal(TERM="dumb")
    assert "\033" not in docd.docctl("query", "a.test", env={"TERM": "xterm"}).stdout
