"""Whom docd trusts, whatever the system's layout and its libcoap."""

import re
from pathlib import Path

import pytest

from encrypted_dns import assert_resolves, report, zone
from peers.tls_dns import Server
from rig import Authority, addresses, free_port, namespaces, program, require_program, run
from rig.programs import sanitizer_runtime

# What libcoap 4.3.5b does to each session of a client without keys.
ASKS_FOR_CRLS = """
#include <dlfcn.h>
#include <openssl/ssl.h>

SSL *SSL_new(SSL_CTX *ctx)
{
    SSL *ssl = ((SSL * (*)(SSL_CTX *)) dlsym(RTLD_NEXT, "SSL_new"))(ctx);

    X509_VERIFY_PARAM_set_flags(SSL_get0_param(ssl), X509_V_FLAG_CRL_CHECK);
    return ssl;
}
"""


def test_a_libcoap_that_asks_for_revocation_lists(lab):
    shim = lab.dir / "crl.so"
    flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", "-o", shim, "-xc", "-"]
    run("cc", *flags, input=ASKS_FOR_CRLS, check=True)
    gateway = lab.gateway("certificate", lab.dns_server("a.test. 60 A 192.0.2.1"))
    preload = f"{sanitizer_runtime(program('docd'))} {shim}"
    stub = lab.docd(gateway.upstream(), env={"LD_PRELOAD": preload})
    assert addresses(stub.query("a.test")) == ["192.0.2.1"]


@pytest.mark.namespaces
def test_without_ca_it_trusts_what_openssl_verify_trusts(lab, tmp_path):
    openssl = require_program("openssl")
    authority, stranger = Authority(tmp_path / "ca"), Authority(tmp_path / "other", "other")
    namesake = Authority(tmp_path / "namesake")
    issued = authority.issue("127.0.0.1")
    dns = lab.dns_server("a.test. 60 A 192.0.2.1")
    uris = [f"{scheme}://127.0.0.1:{free_port()}" for scheme in ("dtls", "coaps")]
    keys = f"Certificate={issued.certificate}\nPrivateKey={issued.private_key}\n"
    lab.docd(f"[Upstream]\nURI={dns.uri}\n" + "".join(f"[Listen]\nURI={u}\n{keys}" for u in uris))

    home = Path(re.search('"(.*)"', run(openssl, "version", "-d", check=True).stdout)[1])
    hashed = run(openssl, "x509", "-hash", "-noout", "-in", authority.path).stdout.strip()
    namespaces.empty_folder(home)
    (home / "certs").mkdir()

    def is_trusted():
        verdict = run(openssl, "verify", issued.certificate).returncode == 0
        for uri in uris:
            result = run(program("docctl"), "query", f"@{uri}", "a.test", "-4")
            assert (result.returncode == 0) == verdict, result.stdout + result.stderr
        return verdict

    def write_bundle(*authorities):
        (home / "cert.pem").write_text(
            "# A comment\n".join(a.path.read_text() for a in authorities)
        )

    assert not is_trusted()
    write_bundle(stranger, authority, authority)
    assert is_trusted()
    write_bundle(stranger, namesake)
    assert not is_trusted()
    write_bundle(stranger)
    (home / f"certs/{hashed}.0").write_text(authority.path.read_text())
    assert is_trusted()


@pytest.mark.parametrize("scheme", ["tls", "https"])
def test_a_reload_ends_the_trust_in_an_authority_that_the_system_has_dropped(lab, scheme):
    server = Server(lab, scheme, lab.dns_server(zone()))
    bundle = lab.dir / "bundle.pem"
    bundle.write_text(server.authority.path.read_text())
    config = f"[Upstream]\nURI={server.uri}\nAddress=127.0.0.1"
    stub = lab.docd(config, env={"SSL_CERT_FILE": bundle})
    assert_resolves(stub, 0)
    bundle.write_text(Authority(lab.dir / "other", "other").path.read_text())
    stub.reload()
    assert addresses(stub.query("n1.test")) == []
    assert "trusted authority" in report(stub, "status", "upstreams")["lastError"]
