"""Two gateways with one device key, behind nginx as docs/fleet.md configures it."""

import functools
import itertools
import re

import aiocoap

from peers import Peer
from rig import ROOT, Gateway, addresses, namespaces, oscore_pair, packages, wait_until
from rig.nonces import ciphertexts_by_nonce

PORT, HOSTS = 5683, ("192.0.2.11", "192.0.2.12")
RANGE_BITS = 34


def start_nginx(lab, folder, down=None):
    (stream,) = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/fleet.md").read_text(), re.DOTALL)
    stream = stream.replace(f"server {down}:{PORT}", f"server {down}:{PORT} down")
    (lab.dir / "nginx.pid").unlink(missing_ok=True)
    config = lab.dir / "nginx.conf"
    config.write_text(
        f"load_module {folder}/usr/lib/nginx/modules/ngx_stream_module.so;\n"
        f"daemon off; master_process off; user root root; pid {lab.dir}/nginx.pid; events {{}}\n"
        + stream.replace("listen ", "listen 127.0.0.1:")
    )
    command = [folder / "usr/sbin/nginx", "-e", "stderr", "-c", config]
    return Peer(lab, command, (lab.dir / "nginx.pid").exists)


class Fleet:
    """device -> relay -> nginx -> gateways. The relay's outer address is the device's."""

    def __init__(self, lab, nginx, settings):
        self.pair, self._dns = oscore_pair(lab.dir / "keys"), lab.dns_server()
        self._numbers = itertools.count(1)
        self.gateways = []
        for host, setting in zip(HOSTS, settings, strict=True):
            namespaces.ip(f"address replace {host}/32 dev lo")
            listen = f"[Listen]\nURI=coap://{host}/\nOSCORE={self.pair.gateway}\n"
            rest = f"[Upstream]\nURI={self._dns.uri}\n[Resolver]\n{setting}"
            self.gateways.append(lab.docd(listen + rest))
        self._start_nginx = functools.partial(start_nginx, lab, nginx)
        self._nginx = self._start_nginx()
        self.relay = lab.relay(PORT)
        self._device = lab.docd(Gateway("coap", self.relay.port, oscore=self.pair).upstream())

    def reconfigure(self, down=None):
        self._nginx.kill()
        self._nginx = self._start_nginx(down)

    def look_up(self):
        """Resolves a new name, and returns the index of the gateway that has it cached."""
        name = f"name{next(self._numbers)}.test"
        self._dns.add(f"{name}. 300 A 192.0.2.1")
        assert addresses(self._device.query(name)) == ["192.0.2.1"]
        caches = [g.docctl("show-cache").stdout if g.process else "" for g in self.gateways]
        return next(index for index, cache in enumerate(caches) if name in cache)

    def move(self, address):
        self.relay.change_source_port(address)
        return self.look_up()

    def find_addresses(self):
        """For each gateway, a device address that nginx sends there."""
        found = {}
        for i in range(1, 100):
            found.setdefault(self.move(f"127.0.2.{i}"), f"127.0.2.{i}")
            if len(found) == len(HOSTS):
                return found
        raise AssertionError("nginx uses one gateway only")

    def replay_at(self, address, requests):
        """Each gets a reply, even if that is a refusal."""
        self.relay.change_source_port(address)
        for request in requests:
            token, seen = aiocoap.Message.decode(request).token, len(self._replies())
            self.relay.inject(request, up=True)
            wait_until(functools.partial(self._has_reply, token, seen), "a reply")

    def _has_reply(self, token, seen):
        return any(reply.token == token for reply in self._replies()[seen:])

    def _captured(self):
        """Without the empty datagram that nginx sends when a gateway refuses."""
        return [datagram for datagram in self.relay.captured if datagram.data]

    def _replies(self):
        return [aiocoap.Message.decode(d.data) for d in self._captured() if not d.up]

    def replay_across(self, address_of):
        """Has gateway 1 answer a request that gateway 0 has answered, with other content."""
        assert self.move(address_of[0]) == 0
        request = self.relay.up[-1]
        self._dns.add(f"{self._dns.queries[-1].name}. 300 A 192.0.2.2")
        self.replay_at(address_of[1], [request])

    def repeated_nonces(self):
        found = ciphertexts_by_nonce(self._captured(), self.pair)
        return [nonce for nonce, ciphertexts in found.items() if len(ciphertexts) > 1]

    def reply_ranges(self):
        """The ranges that the numbers of protected replies are from; None for a reply without."""
        options = [r.opt.oscore for r in self._replies() if r.opt.oscore is not None]
        return {int.from_bytes(o[1:]) >> RANGE_BITS if o else None for o in options}


def test_a_device_moves_between_gateways_and_no_nonce_repeats(lab, request):
    if not (nginx := packages.in_namespaces(request, "nginx", "libnginx-mod-stream")):
        return
    fleet = Fleet(lab, nginx, ["Instance=1/2", "Instance=2/2"])
    address_of = fleet.find_addresses()
    for index in (0, 0, 1, 1, 0, 1):  # each time from a new port
        assert fleet.move(address_of[index]) == index
    fleet.replay_across(address_of)

    fleet.gateways[1].kill()
    fleet.reconfigure(down=HOSTS[1])
    assert fleet.move(address_of[1]) == 0
    fleet.gateways[1].start()
    fleet.reconfigure()
    assert fleet.move(address_of[1]) == 1
    for address in address_of.values():
        fleet.replay_at(address, fleet.relay.up)

    assert fleet.reply_ranges() == {0, 1}
    assert fleet.repeated_nonces() == []


def test_without_instances_the_same_moves_repeat_a_nonce(lab, request):
    """The warning in the manual is true, and the check above can fail."""
    if not (nginx := packages.in_namespaces(request, "nginx", "libnginx-mod-stream")):
        return
    fleet = Fleet(lab, nginx, ["", ""])
    fleet.replay_across(fleet.find_addresses())
    assert fleet.repeated_nonces()
