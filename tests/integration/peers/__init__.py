"""DoC servers that we did not write, each in a process of its own, in front of a rig.DnsServer."""

import json
import subprocess
import sys
from pathlib import Path

from rig import free_port, require, wait_until


class Peer:
    """A server process that is ready once `marker()` holds. The Lab stops it."""

    def __init__(self, lab, command, marker, env=None, stdin=subprocess.DEVNULL):
        self._command = [str(word) for word in command]
        self._marker, self._options = marker, {"env": env, "stdin": stdin}
        self._log_file = lab.dir / f"peer-{id(self)}.log"
        self._process = None
        lab.callback(self.close)
        self.start()

    @property
    def pid(self):
        return self._process.pid

    @property
    def log(self):
        return self._log_file.read_text(errors="replace")

    def start(self):
        with self._log_file.open("w") as log:
            self._process = subprocess.Popen(self._command, stdout=log, stderr=log, **self._options)

        def is_ready():
            assert self._process.poll() is None, self.log
            return self._marker()

        wait_until(is_ready, f"{self._command} to start")

    def kill(self):
        self._process.kill()
        self._process.wait()

    def close(self):
        self.kill()
        print(f"--- log of {self._command[:2]}\n{self.log}")


def aiocoap_context(folder, pair, role):
    """Writes aiocoap's form of one side ("device" or "gateway") of a rig.oscore_pair."""
    ids = (pair.device_id, pair.gateway_id)
    sender, recipient = ids if role == "device" else reversed(ids)
    folder.mkdir(parents=True)
    settings = {"secret": pair.secret, "salt": pair.salt}
    settings |= {"sender-id": sender, "recipient-id": recipient}
    settings = {f"{key}_hex": value.hex() for key, value in settings.items()}
    (folder / "settings.json").write_text(json.dumps(settings))
    return folder


class AiocoapServer(Peer):
    """aiocoap_server.py at /dns on `port`. `requests` lists what its resource was asked."""

    def __init__(self, lab, dns, *options, oscore=None, edhoc=None, group=None):
        self.port = free_port()
        script = Path(__file__).with_name("aiocoap_server.py")
        command = [sys.executable, script, self.port, dns.port, *options]
        if oscore:
            folder = aiocoap_context(lab.dir / f"aiocoap-{self.port}", oscore, "gateway")
            command += ["--oscore", folder]
        if edhoc:
            command += ["--edhoc", edhoc.gateway]
        if group:
            command += ["--group", group.gateway]
        super().__init__(lab, command, lambda: "ready\n" in self.log)

    @property
    def requests(self):
        return [json.loads(line) for line in self.log.splitlines() if line.startswith("{")]


def is_bound(port, protocol="udp"):
    tables = (Path(f"/proc/net/{protocol}{suffix}").read_text() for suffix in ("", "6"))
    rows = [row.split() for table in tables for row in table.splitlines()[1:]]
    return any(row[1].endswith(f":{port:04X}") for row in rows)


class Aiodnsprox(Peer):
    """The DoC paper's server at /dns: CoAP on `port`, and with the PSK on `port` + 1."""

    def __init__(self, lab, dns, psk):
        program = Path(sys.executable).with_name("aiodns-proxy")
        require(program.exists(), "aiodnsprox is not installed")
        self.port = free_port(2)
        command = [program, "-U", "udp+tcp", dns.host, dns.port, "-c", "127.0.0.1", self.port]
        command += ["--dtls-credentials", psk.identity, psk.key.decode()]
        env = {"AIOCOAP_SERVER_TRANSPORT": "udp6:tinydtls_server"}
        super().__init__(lab, command, lambda: is_bound(self.port + 1), env)
