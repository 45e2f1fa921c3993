"""Fixtures and hooks of the integration tests. rig/__init__.py is the guide."""

import pytest

from rig import MODES, Lab, namespaces


@pytest.fixture
def lab():
    """Starts servers and daemons, stops them after the test, and checks how they ended."""
    with Lab() as lab:
        yield lab


@pytest.fixture(params=MODES)
def chain(request, lab):
    """DNS server, gateway, relay and stub; the test runs once in each security mode."""
    return lab.chain(request.param)


@pytest.fixture
def oscore_chain(lab):
    return lab.chain("oscore")


@pytest.fixture
def psk_chain(lab):
    return lab.chain("psk")


@pytest.fixture
def certificate_chain(lab):
    return lab.chain("certificate")


@pytest.fixture
def oscore_dtls_chain(lab):
    return lab.chain("oscore+dtls")


def is_delegated(item):
    return item.get_closest_marker("namespaces") and not namespaces.inside()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if is_delegated(item):
        item.fixturenames = []  # the run inside the namespaces sets them up


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not is_delegated(pyfuncitem):
        return None
    namespaces.run_test(pyfuncitem.nodeid, pyfuncitem.config.rootpath)
    return True
