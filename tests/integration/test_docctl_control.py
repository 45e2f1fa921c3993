"""The verbs that inspect and steer the daemon."""

import json
import os
import re
import shutil
import subprocess

from control_support import NOBODY, ZONE, docctl_as_nobody, objects, plain_docd
from rig import program, wait_until
from rig.programs import assert_no_sanitizer_report, environment


def ask(docd, verb):
    [reply] = objects(docd.docctl(verb, "--json", check=True))
    return reply


def test_status_follows_an_upstream(lab):
    chain = lab.chain("psk", lab.dns_server(ZONE))
    assert "State:       not used yet" in chain.stub.docctl("status").stdout

    chain.stub.docctl("query", "a.test", check=True)
    text = chain.stub.docctl("status", check=True).stdout
    assert re.search(r"State: +up\n  Protection: +DTLS-PSK\n  Round trip: +\d+ ms\n", text)

    chain.stub.reload(f"{chain.stub.config}\nTimeout=1s")
    chain.relay.loss = 1
    assert chain.stub.docctl("query", "www.test").returncode == 3
    wait_until(lambda: ask(chain.stub, "status")["upstreams"][0]["state"] == "down")
    [upstream] = ask(chain.stub, "status")["upstreams"]
    assert f"Last error:  {upstream['lastError']} (" in chain.stub.docctl("status").stdout


def test_statistics_count_the_link(psk_chain):
    def counted_and_captured():
        [upstream] = ask(stub, "statistics")["upstreams"]
        counted = [upstream["traffic"][key] for key in keys]
        up, down = relay.up, relay.down
        return counted, [len(up), sum(map(len, up)), len(down), sum(map(len, down)), 1]

    stub, relay = psk_chain.stub, psk_chain.relay
    keys = ["datagramsSent", "bytesSent", "datagramsReceived", "bytesReceived", "handshakes"]
    psk_chain.dns.add(ZONE)
    stub.docctl("query", "-t", "A", "a.test", "a.test", "a.test", "localhost", check=True)

    wait_until(lambda: len(set(map(tuple, counted_and_captured()))) == 1, "the counts to agree")
    counts = ask(stub, "statistics")
    assert counts["queries"] == {"total": 4, "local": 1, "merged": 0, "failed": 0, "inFlight": 0}
    assert [counts["cache"][key] for key in ("hits", "misses", "entries")] == [2, 1, 1]
    assert re.search(r"Hits +2\n.*Handshakes +1\n", stub.docctl("statistics").stdout, re.DOTALL)
    assert ask(psk_chain.gateway, "statistics")["listeners"][0]["requests"] >= 1


def test_show_cache_and_flush(lab):
    docd = plain_docd(lab)
    docd.docctl("query", "-4", "a.test", "none.test")
    text = docd.docctl("show-cache", check=True).stdout
    assert re.fullmatch(
        r"; a.test A: fresh for \d min\na.test. +\d+ +IN A +192.0.2.1\n"
        r"; none.test A: no such name, fresh for \d+ s\n",
        text,
    )
    docd.docctl("flush-caches", check=True)
    assert docd.docctl("show-cache").stdout == "; the cache is empty\n"
    docd.query("a.test")
    assert len(docd.dns.asked("a.test")) == 2


def test_a_cache_of_several_pages_is_listed_once(lab):
    names = [f"n{i:03}.test" for i in range(200)]
    strings = " ".join(['"' + "x" * 250 + '"'] * 4)
    docd = plain_docd(lab, records="\n".join(f"{name}. 600 TXT {strings}" for name in names))
    docd.docctl("query", "--short", "-t", "TXT", *names, check=True)
    assert ask(docd, "statistics")["cache"]["bytes"] > 3 * 65536
    assert [entry["name"] for entry in objects(docd.docctl("show-cache", "--json"))] == names


def test_statistics_show_what_names_cost(lab):
    chain = lab.chain("oscore", lab.dns_server(f'{ZONE}\nbig.test. 0 TXT "{"x" * 250}"'))
    chain.stub.query("text.test", "TXT")
    chain.stub.docctl("flush-caches", check=True)
    before = len(chain.relay.captured)
    for name in ("big.test", "text.test", "big.test", "text.test"):
        chain.stub.query(name, "TXT")
    names = ask(chain.stub, "statistics")["costliestNames"]
    assert [(name["name"], name["lookups"]) for name in names] == [
        ("big.test", 2),
        ("text.test", 1),
    ]
    on_link = sum(len(datagram.data) for datagram in chain.relay.captured[before:])
    assert 2 * 250 < sum(name["bytes"] for name in names) <= on_link
    text = chain.stub.docctl("statistics").stdout
    assert re.search(r"Bytes for each query +\d+\n.*\n  big.test +\d+ +2 +\d+\n", text, re.DOTALL)
    env = {"DOCD_RUNTIME_DIR": chain.stub.runtime_dir}
    assert "big.test" not in docctl_as_nobody(lab, "statistics", "--json", env=env).stdout


def test_a_reload_repairs_a_deleted_runtime_directory(lab):
    other = lab.dir / "more/socket"
    docd = plain_docd(lab, f"[Listen]\nURI=varlink:{other}")
    shutil.rmtree(docd.runtime_dir)
    shutil.rmtree(other.parent)
    docd.reload()
    assert docd.getent("hosts", "db.corp.test").addresses == ["192.0.2.7"]
    assert other.is_socket()
    (docd.runtime_dir / "nss-cache").unlink()
    docd.docctl("reload", check=True)
    assert (docd.runtime_dir / "nss-cache").exists()


def test_monitor(lab):
    def start(*flags):
        process = subprocess.Popen(
            [program("docctl"), "monitor", *flags],
            env=environment({"DOCD_RUNTIME_DIR": docd.runtime_dir}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        lab.enter_context(process)
        lab.callback(process.kill)
        assert "watching docd" in process.stderr.readline()
        return process

    docd = plain_docd(lab)
    as_text, as_json = start(), start("--json")
    docd.query("a.test", "MX")
    docd.query("none.test")
    assert as_text.stdout.readline() == f"; a.test MX: from {docd.dns.uri}, not protected\n"
    assert as_text.stdout.readline().endswith(" 10 mail.test.\n")
    assert as_text.stdout.readline().startswith("; none.test A: no such name, from ")
    assert json.loads(as_json.stdout.readline())["records"][0]["data"] == "10 mail.test."

    docd.stop()
    _, errors = as_text.communicate()
    assert_no_sanitizer_report(errors)
    assert (as_text.returncode, errors) == (3, "docctl: docd closed the connection\n")


def test_log_level(lab):
    docd = lab.docd()
    assert docd.docctl("log-level").stdout == "info\n"
    docd.docctl("log-level", "WARNING", check=True)
    docd.docctl("flush-caches", check=True)
    assert ask(docd, "log-level") == {"logLevel": "warning"}
    assert "flushed" not in docd.log
    docd.docctl("log-level", "info", check=True)
    docd.docctl("flush-caches", check=True)
    assert "flushed" in docd.log


def test_reload(lab):
    docd, server = lab.docd(), lab.dns_server(ZONE)
    docd.configure(f"[Upstream]\nURI={server.uri}")
    docd.docctl("reload", check=True)
    docd.docctl("query", "a.test", check=True)

    docd.configure("[Upstream]\nURL=dns://127.0.0.1")
    result = docd.docctl("reload")
    assert result.returncode == 2
    assert f"{docd.config_file}:2" in result.stderr
    docd.docctl("query", "www.test", check=True)
    assert [listener["listening"] for listener in ask(docd, "status")["listeners"]] == [True]


def test_other_users_may_look_up_but_not_watch_or_steer(lab):
    docd = plain_docd(lab)
    env = {"DOCD_RUNTIME_DIR": docd.runtime_dir}
    for line in ("query a.test", "status", "statistics", "log-level"):
        assert docctl_as_nobody(lab, *line.split(), env=env).returncode == 0
    for line in ("show-cache", "flush-caches", "monitor", "reload", "log-level debug"):
        result = docctl_as_nobody(lab, *line.split(), env=env)
        assert (result.returncode, result.stdout) == (2, "")
        assert "only root and docd's own user" in result.stderr
    assert ask(docd, "statistics")["cache"]["entries"] == 2
    assert docd.docctl("log-level").stdout == "info\n"


def test_the_daemons_own_user_may_steer(lab):
    docctl_as_nobody(lab, "--version")  # which needs root
    docd = lab.docd("[Resolver]\nUser=nobody", start=False)
    for folder in (docd.runtime_dir, docd.state_dir):
        os.chown(folder, NOBODY, NOBODY)
    docd.start()
    env = {"DOCD_RUNTIME_DIR": docd.runtime_dir}
    assert docctl_as_nobody(lab, "flush-caches", env=env).returncode == 0
    assert docd.docctl("flush-caches").returncode == 0
