"""/metrics and /healthz, `docctl health`, and the alert rules."""

import http.client
import json
import re
import socket
import subprocess
import urllib.parse

import pytest

from control_support import ZONE, objects, plain_docd
from rig import ROOT, docctl, free_port, packages, require_program, run, wait_until
from rig.support import PATIENCE_S

RULES = ROOT / "examples/prometheus/alerts.yml"


def get(port, path, method="GET"):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=2 * PATIENCE_S)
    try:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def watched_docd(lab, more=""):
    """plain_docd with an http:// listener at its attribute `port`. `more` starts in [Upstream]."""
    port = free_port()
    docd = plain_docd(lab, f"{more}\n[Listen]\nURI=http://127.0.0.1:{port}/\n")
    docd.port = port
    return docd


def metrics(docd):
    status, text = get(docd.port, "/metrics")
    assert status == 200
    samples = [line.rpartition(" ") for line in text.splitlines() if not line.startswith("#")]
    found = {series: float(value) for series, _, value in samples}
    assert len(found) == len(samples)
    return found


def test_metrics_agree_with_statistics(lab):
    docd = watched_docd(lab)
    for name in ("a.test", "a.test", "localhost", "loop.test"):
        docd.query(name)
    [counts] = objects(docd.docctl("statistics", "--json"))
    found = metrics(docd)

    assert found["docd_queries_total"] == counts["queries"]["total"] == 4
    assert found["docd_cache_hits_total"] == counts["cache"]["hits"] == 1
    assert found["docd_cache_max_bytes"] == counts["cache"]["maxBytes"]
    assert found['docd_failures_total{code="cname_loop"}'] == counts["failures"]["cname_loop"] == 1
    sent = found[f'docd_upstream_bytes_sent_total{{uri="{docd.dns.uri}"}}']
    assert sent == counts["upstreams"][0]["traffic"]["bytesSent"] > 0
    assert "a.test" not in "".join(found)


def test_the_histogram_has_the_wait(lab):
    docd = watched_docd(lab)
    docd.dns.delay = 0.11
    for _ in range(3):
        docd.query("a.test")
    docd.docctl("query", "localhost", check=True)
    found = metrics(docd)
    assert found['docd_query_duration_seconds_bucket{le="0.001"}'] == 3
    assert found['docd_query_duration_seconds_bucket{le="0.1"}'] == 3
    assert found['docd_query_duration_seconds_bucket{le="+Inf"}'] == 4
    assert found["docd_query_duration_seconds_count"] == found["docd_queries_total"] == 4
    assert found["docd_query_duration_seconds_sum"] >= 0.11


def test_a_uri_in_two_sections_gives_two_series(lab):
    docd = watched_docd(lab)
    docd.reload(f"{docd.config}\n[Upstream]\nURI={docd.dns.uri}\nDomains=corp.test")
    docd.query("db.corp.test")
    found = metrics(docd)
    assert found[f'docd_upstream_queries_total{{uri="{docd.dns.uri}"}}'] == 0
    assert found[f'docd_upstream_queries_total{{uri="{docd.dns.uri}",section="2"}}'] == 1


def test_requests_as_clients_send_them(lab):
    def status_of(*parts):
        with socket.create_connection(("127.0.0.1", docd.port), PATIENCE_S) as client:
            for part in parts:
                client.sendall(part)
            return int(client.makefile("rb").readline().split()[1])

    docd = watched_docd(lab)
    assert get(docd.port, "/healthz", "HEAD") == (200, "")
    assert get(docd.port, "/healthz?verbose") == (200, "ok\n")
    assert get(docd.port, "/")[0] == 404
    assert get(docd.port, "/metrics", "DELETE")[0] == 405
    assert status_of(b"\r\nGET /metrics HTTP/1.0\n", b"\n") == 200
    assert status_of(b"GET http://docd:9153/metrics HTTP/1.1\r\n", b"Host: docd\r\n\r\n") == 200
    assert status_of(b"GET /metrics\r\n\r\n") == 400
    assert status_of(b"\x16\x03\x01\x00\xf0\x01") == 400
    assert status_of(b"GET / HTTP/1.1\r\nCookie: ".ljust(8192, b"x")) == 431


def test_http_keeps_to_allow(lab):
    docd = watched_docd(lab)
    docd.reload(docd.config + "Allow=192.0.2.0/24")
    with pytest.raises(ConnectionError):
        get(docd.port, "/metrics")
    assert "which is outside Allow=" in docd.log


def test_health_follows_the_upstream_with_no_client_asking(lab):
    dns = lab.dns_server(ZONE)
    relay, port = lab.relay(dns.port), free_port()
    relay.loss = 1
    docd = lab.docd(
        f"[Resolver]\nTimeout=1s\n[Listen]\nURI=http://127.0.0.1:{port}\n"
        f"[Upstream]\nURI=dns://127.0.0.1:{free_port()}\nDomains=vpn.test\n"
        f"[Upstream]\nURI=dns://127.0.0.1:{relay.port}"
    )
    result = docd.docctl("health")
    assert (result.returncode, result.stdout) == (3, "")
    assert result.stderr.startswith(f"docctl: dns://127.0.0.1:{relay.port}: ")
    assert get(port, "/healthz")[0] == 503

    relay.loss = 0
    wait_until(lambda: get(port, "/healthz") == (200, "ok\n"))
    docd.query("a.vpn.test")
    asked = len(dns.asked("."))
    assert docd.docctl("health", check=True).stdout == "ok\n"
    assert len(dns.asked(".")) == asked


def test_health_names_what_is_missing(lab):
    def reason(result):
        [health] = objects(result)
        assert (result.returncode, health["healthy"]) == (3, False)
        return health["reason"]

    assert "docd is not running" in reason(docctl("health", "--json"))
    assert reason(lab.docd().docctl("health", "--json")) == "no upstream is configured"
    with socket.socket(type=socket.SOCK_DGRAM) as rival:
        rival.bind(("127.0.0.1", 0))
        uri = f"dns://127.0.0.1:{rival.getsockname()[1]}"
        docd = plain_docd(lab, f"[Listen]\nURI={uri}")
        assert reason(docd.docctl("health", "--json")) == f"{uri} is not open"
    lab.proxy(free_port()).docctl("health", check=True)


def test_prometheus_takes_the_metrics_and_the_rules(request, lab):
    def ask(expression):
        try:
            status, text = get(port, "/api/v1/query?query=" + urllib.parse.quote(expression))
        except ConnectionError:
            return []
        results = json.loads(text)["data"]["result"] if status == 200 else []
        return [float(result["value"][1]) for result in results]

    # Since Debian 13 promtool has a package of its own.
    is_apart = run(require_program("apt-cache"), "show", "promtool").stdout != ""
    root = packages.in_namespaces(request, "prometheus", *["promtool"] * is_apart)
    if not root:
        return
    docd = watched_docd(lab, f"[Upstream]\nURI=dns://127.0.0.1:{free_port()}\nDomains=vpn.test")
    docd.reload(docd.config + "[Resolver]\nTimeout=1s")
    for name in ("a.test", "a.test", "a.vpn.test"):
        docd.query(name)
    text = get(docd.port, "/metrics")[1]
    run(root / "usr/bin/promtool", "check", "metrics", input=text, check=True)
    run(root / "usr/bin/promtool", "check", "rules", "--lint-fatal", RULES, check=True)

    port, config = free_port(), lab.dir / "prometheus.yml"
    job = {"job_name": "docd", "static_configs": [{"targets": [f"127.0.0.1:{docd.port}"]}]}
    often = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    settings = {"global": often, "rule_files": [str(RULES)], "scrape_configs": [job]}
    config.write_text(json.dumps(settings))
    server = subprocess.Popen(
        [
            root / "usr/bin/prometheus",
            f"--config.file={config}",
            f"--storage.tsdb.path={lab.dir / 'tsdb'}",
            f"--web.listen-address=127.0.0.1:{port}",
        ]
    )
    lab.enter_context(server)
    lab.callback(server.kill)
    wait_until(lambda: ask('ALERTS{alertname="DocdUpstreamDown"}'), timeout=60)
    assert ask("count(ALERTS)") == [1]
    assert ask("docd_queries_total") == ask("docd_query_duration_seconds_count") == [3]
    selectors = re.findall(r"docd_\w+(?:{.*?})?", RULES.read_text())
    assert [selector for selector in selectors if not ask(selector)] == []
