"""Ports that nothing else uses, not even tests in other processes."""

import errno
import random
import socket

# Below the kernel's ephemeral range, so that no client socket takes a port during a restart.
FIRST, LAST = 12000, 32000

CLAIMS_MAX = 256  # each takes a descriptor, of which a user has 1,024
_claims = []


def _claim(port):
    """An abstract socket is the lock: it leaves no file and ends with the process."""
    claim = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    _claims.append(claim)
    if len(_claims) > CLAIMS_MAX:
        _claims.pop(0).close()
    try:
        claim.bind(f"\0docd-test-port-{port}")
    except OSError:
        return False
    return True


def _is_unused(port):
    for family in (socket.AF_INET, socket.AF_INET6):
        for kind in (socket.SOCK_DGRAM, socket.SOCK_STREAM):
            try:
                with socket.socket(family, kind) as probe:
                    probe.bind(("", port))
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    return False
    return True


def free_port(count=1):
    """The first of `count` consecutive ports, free for UDP and TCP, and ours for a long while."""
    while True:
        first = random.SystemRandom().randrange(FIRST, LAST - count)
        if all(_claim(port) and _is_unused(port) for port in range(first, first + count)):
            return first


def family_of(host):
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def endpoint(host, port):
    """Host and port as a URI has them."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
