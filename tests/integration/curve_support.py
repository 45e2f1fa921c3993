"""What the tests of EDHOC= and Group= share."""

import json
import re

import dns.rcode

from rig import addresses, wait_until

ZONE = "\n".join(f"name{i}.test. 300 A 192.0.2.{i}" for i in range(64))


def resolves(stub, number):
    return addresses(stub.query(f"name{number}.test")) == [f"192.0.2.{number}"]


def last_error(docd, part):
    """What `docctl status` has for the first of its "upstreams" or "listeners"."""
    return json.loads(docd.docctl("status", "--json").stdout)[part][0].get("lastError", "")


def shows_cause(docd, pattern):
    return re.search(f"Last error: .*{pattern}", docd.docctl("status").stdout)


def assert_fails(stub, pattern, name="name1.test"):
    """On a busy machine, a lookup with a short timeout may end before its cause is known."""

    def fails_with_cause():
        assert stub.query(name).rcode() == dns.rcode.SERVFAIL
        return shows_cause(stub, pattern)

    wait_until(fails_with_cause, pattern)


def counts(docd, part):
    return json.loads(docd.docctl("statistics", "--json").stdout)[part][0]
