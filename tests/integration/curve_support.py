"""What the tests of EDHOC= and Group= share."""

import json
import re

from rig import addresses, wait_until

ZONE = "\n".join(f"name{i}.test. 300 A 192.0.2.{i}" for i in range(64))


def resolves(stub, number):
    return addresses(stub.query(f"name{number}.test")) == [f"192.0.2.{number}"]


def last_error(docd, part):
    """What `docctl status` has for the first of its "upstreams" or "listeners"."""
    return json.loads(docd.docctl("status", "--json").stdout)[part][0].get("lastError", "")


def wait_for_cause(docd, pattern):
    wait_until(lambda: re.search(f"Last error: .*{pattern}", docd.docctl("status").stdout), pattern)


def counts(docd, part):
    return json.loads(docd.docctl("statistics", "--json").stdout)[part][0]
