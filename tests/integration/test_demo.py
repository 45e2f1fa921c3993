"""scripts/demo, with the build under test, where it can reach nothing but loopback."""

import pytest

from rig import BUILD, ROOT, namespaces, run

pytestmark = pytest.mark.namespaces


def demo(lab, *names):
    """Runs the demo, which must leave neither a file nor a daemon behind."""
    scratch = lab.dir / "scratch"
    scratch.mkdir()
    sockets = run("ss", "--no-header", "--listening", "--udp", "--numeric", check=True).stdout
    result = run(ROOT / "scripts/demo", *names, env={"DOCD_BUILD_DIR": BUILD, "TMPDIR": scratch})
    assert not list(scratch.iterdir())
    assert run("ss", "--no-header", "--listening", "--udp", "--numeric").stdout == sockets
    return result


def test_built_in_names_resolve_offline(lab):
    result = demo(lab)
    assert result.returncode == 0, result.stderr
    assert "OSCORE" in result.stdout.split("$ docctl query")[1]
    assert "192.0.2.10" in result.stdout.split("$ getent")[1]


@pytest.mark.parametrize("server", ["127.0.0.53", "::1"])
def test_given_names_go_to_the_resolver_of_resolv_conf(lab, server):
    lab.dns_server("real.test. 60 A 192.0.2.77", host=server, port=53)
    namespaces.replace_file("/etc/resolv.conf", f"# a comment\nnameserver {server}\n")
    result = demo(lab, "real.test")
    assert result.returncode == 0, result.stderr
    assert "192.0.2.77" in result.stdout.split("$ getent")[1]


def test_a_name_that_does_not_exist_fails_the_demo(lab):
    lab.dns_server(port=53)
    namespaces.replace_file("/etc/resolv.conf", "nameserver 127.0.0.1\n")
    result = demo(lab, "missing.test")
    assert result.returncode == 1
    assert "not resolved: missing.test" in result.stderr


def test_resolv_conf_without_a_server_is_explained(lab):
    namespaces.replace_file("/etc/resolv.conf", "")
    result = demo(lab, "real.test")
    assert result.returncode == 1
    assert "names no nameserver" in result.stderr
