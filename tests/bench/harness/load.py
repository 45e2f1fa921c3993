"""Lookups at a steady pace, which a slow answer does not hold up."""

import math
import time

import dns.exception

from rig import addresses

from .runner import side_by_side


def timed_lookup(stub, name, timeout):
    """Seconds until a docd gave AAAA records for the name, or math.inf."""
    started = time.monotonic()
    try:
        reply = stub.query(name, "AAAA", timeout=timeout)
    except dns.exception.Timeout:
        return math.inf
    return time.monotonic() - started if addresses(reply) else math.inf


def paced_lookups(stub, names, *, interval, timeout):
    """The timed_lookup() of each name."""
    started = time.monotonic()

    def look_up(turn):
        time.sleep(max(0, started + turn * interval - time.monotonic()))
        return timed_lookup(stub, names[turn], timeout)

    return side_by_side(look_up, range(len(names)))
