"""A real authoritative server."""

import subprocess

import dns.exception
import dns.message
import dns.query

from .ports import free_port
from .support import PATIENCE_S, require_program, wait_until

APEX = """\
$TTL 300
@ SOA ns.invalid. hostmaster.invalid. 1 3600 600 86400 60
@ NS ns.invalid.
"""

CONFIG = """\
server:
    ip-address: 127.0.0.1@{port}
    username: ""
    zonesdir: "{folder}"
    xfrdir: "{folder}"
    database: ""
    pidfile: ""
    xfrdfile: ""
    zonelistfile: "zone.list"
    rrl-ratelimit: 0
    rrl-size: 1
remote-control:
    control-enable: no
zone:
    name: "{origin}"
    zonefile: "zone"
"""


class Nsd:
    """Made by Lab.nsd(). Serves `records` (zone-file text; SOA and NS are added) at `uri`."""

    def __init__(self, folder, records, origin="."):
        nsd = require_program("nsd")
        self.port = free_port()
        self.uri = f"dns://127.0.0.1:{self.port}"
        self._origin = origin
        folder.mkdir()
        (folder / "zone").write_text(f"$ORIGIN {origin}\n{APEX}{records}\n")
        config = folder / "nsd.conf"
        config.write_text(CONFIG.format(port=self.port, folder=folder, origin=origin))
        self._process = subprocess.Popen([nsd, "-d", "-c", config])
        try:
            wait_until(self._is_serving, "nsd")
        except BaseException:
            self.close()
            raise

    def _is_serving(self):
        assert self._process.poll() is None, "nsd exited"
        query = dns.message.make_query(self._origin, "SOA")
        try:
            reply = dns.query.udp(query, "127.0.0.1", port=self.port, timeout=0.1)
        except dns.exception.Timeout:
            return False
        assert reply.answer, "nsd did not load the zone"
        return True

    def close(self):
        self._process.terminate()
        self._process.wait(PATIENCE_S)
