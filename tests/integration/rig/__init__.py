"""Real processes for integration tests. Most tests need only a fixture from conftest.py:

    def test_lookup(chain):  # DNS + gateway + relay + stub, once in each security mode
        chain.dns.add("a.test. 60 A 192.0.2.1")
        assert addresses(chain.stub.query("a.test")) == ["192.0.2.1"]
        assert chain.stub.getent("ahosts", "a.test").addresses == ["192.0.2.1"]
        assert chain.stub.docctl("query", "a.test").returncode == 0
        assert len(chain.relay.captured) >= 2

    def test_own_config(lab):
        dns = lab.dns_server("a.test. 60 A 192.0.2.1")
        docd = lab.docd(f"[Upstream]\\nURI={dns.uri}\\n")

    @pytest.mark.namespaces  # may use port 53, `ip`, and namespaces.replace_file()
    def test_port_53(lab): ...

DOCD_BUILD_DIR names the build to test (default: build).
"""

import pytest

pytest.register_assert_rewrite("rig.docd", "rig.programs", "rig.support")

from . import namespaces  # noqa: E402
from .clock import Clock  # noqa: E402
from .dns_server import DnsServer, addresses  # noqa: E402
from .docd import Docd  # noqa: E402
from .keys import Authority, keygen, oscore_pair, psk_file  # noqa: E402
from .lab import MODES, Chain, Gateway, Lab  # noqa: E402
from .nsd import Nsd  # noqa: E402
from .ports import free_port  # noqa: E402
from .programs import BUILD, docctl, getent, plugin_env, program, run  # noqa: E402
from .relay import Relay  # noqa: E402
from .support import ROOT, require, require_program, shared, wait_until  # noqa: E402

__all__ = [
    "BUILD",
    "MODES",
    "ROOT",
    "Authority",
    "Chain",
    "Clock",
    "DnsServer",
    "Docd",
    "Gateway",
    "Lab",
    "Nsd",
    "Relay",
    "addresses",
    "docctl",
    "free_port",
    "getent",
    "keygen",
    "namespaces",
    "oscore_pair",
    "plugin_env",
    "program",
    "psk_file",
    "require",
    "require_program",
    "run",
    "shared",
    "wait_until",
]
