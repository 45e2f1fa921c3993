"""Generated zones, hosts files and routed domains, through docd, unbound and dnsmasq on port 53.

In its reply, and in the servers that hear of a name, docd does what at least one of them does.
"""

import random

import dns.message
import dns.query
import dns.rcode
import dns.rdatatype
import dns.reversename

from harness import peers
from rig import addresses, packages

HOSTS = {"docd": "127.0.0.4", "unbound": "127.0.0.2", "dnsmasq": "127.0.0.3"}
SERVERS = {".": "127.0.1.1", "corp.example": "127.0.1.2", "lab.corp.example": "127.0.1.3"}
REVERSE = "168.192.in-addr.arpa"  # of 192.168.0.0/16, which goes to corp.example's server
DATA = {"A": "203.0.113.1", "AAAA": "2001:db8::1", "MX": "1 mail.example.", "TXT": '"x"'}
DS = f"1 13 2 {'ab' * 32}"
NAMES = 120


class World:
    def __init__(self, lab, seed):
        self.random = random.Random(seed)
        self.servers = {zone: lab.dns_server(host=host, port=53) for zone, host in SERVERS.items()}
        self.hosts, self.errors = [], {}
        self.questions = [(zone, "DS") for zone in SERVERS if zone != "."]
        self.servers["."].add(f"corp.example. 60 DS {DS}")
        self.servers["corp.example"].add(f"lab.corp.example. 60 DS {DS}")
        for number in range(NAMES):
            self.random.choice([self.add_name] * 4 + [self.add_address])(number)
        for server in self.servers.values():
            server.handler = lambda query, server=server: self.answer(server, query)

    def answer(self, server, query):
        server.rcode = self.errors.get(query.name)
        return server.answer(query)

    def add_name(self, number):
        parent = self.random.choice(["example", "xcorp.example", "a.corp.example", *SERVERS])
        parent = "org" if parent == "." else parent
        zone = max((z for z in SERVERS if f".{parent}".endswith(f".{z}")), key=len, default=".")
        name = owner = f"n{number}.{parent}"
        fate = self.random.choice(["records"] * 3 + ["alias", "hosts", "hosts", "SERVFAIL"])
        if fate == "alias":
            owner = f"target-{name}"
            self.servers[zone].add(f"{name}. 60 CNAME {owner}.")
        elif fate == "hosts":
            self.hosts.append((f"198.51.100.{number}", name))
        elif fate == "SERVFAIL":
            self.errors[name] = dns.rcode.SERVFAIL
        for rdtype in self.random.sample(sorted(DATA), self.random.randint(0, 3)):
            self.servers[zone].add(f"{owner}. 60 {rdtype} {DATA[rdtype]}")
        # docd differs on purpose for the other family of a hosts line: see docs/resolver.md.
        types = ["A", "MX", "TXT", "SOA", "DS", *(["AAAA"] if fate != "hosts" else [])]
        self.questions.append((self.random.choice([name, name.upper()]), self.random.choice(types)))

    def add_address(self, number):
        network = self.random.choice(["192.168.7", "192.168.8", "10.1.2", "172.32.0", "100.64.0"])
        address = f"{network}.{number}"
        name = dns.reversename.from_address(address).to_text()
        if self.random.random() < 0.3:
            self.hosts.append((address, f"host{number}.example"))
        elif self.random.random() < 0.7:
            zone = "corp.example" if network.startswith("192.168") else "."
            self.servers[zone].add(f"{name} 60 PTR ptr{number}.example.")
        self.questions.append((name, "PTR"))

    def observe(self, host, question):
        for server in self.servers.values():
            server.queries.clear()
        reply = dns.query.udp(dns.message.make_query(*question), host, timeout=30)
        name = question[0].lower().rstrip(".")
        return {
            "reply": (
                dns.rcode.to_text(reply.rcode()),
                sorted(f"{s.name} {s.rdtype.name} {r}".lower() for s in reply.answer for r in s),
            ),
            "asked": {zone for zone, server in self.servers.items() if server.asked(name)},
        }


def start_all(lab, world):
    routes = {zone: host for zone, host in SERVERS.items() if zone != "."}
    routes[REVERSE] = SERVERS["corp.example"]
    upstream = (SERVERS["."], 53)
    hosts_file = lab.dir / "hosts"
    hosts_file.write_text("".join(f"{address} {name}\n" for address, name in world.hosts))

    lines = [f'local-zone: "{REVERSE}." nodefault', "qname-minimisation: no"]
    for address, name in world.hosts:
        lines += [f'local-zone: "{name}." typetransparent', f'local-data: "{name}. A {address}"']
        lines.append(f'local-data-ptr: "{address} {name}"')
    zones = "".join(f"\nforward-zone:\nname: {z}\nforward-addr: {h}" for z, h in routes.items())
    peers.unbound(lab, HOSTS["unbound"], upstream, server="\n".join(lines), forward=zones)

    lines = [f"server=/{zone}/{host}" for zone, host in routes.items()]
    lines += [
        "cname=nas.lan,outside.example",
        "local=/lan/",
        "bogus-priv",
        f"addn-hosts={hosts_file}",
    ]
    peers.dnsmasq(lab, HOSTS["dnsmasq"], upstream, more="\n".join(lines))

    config = f"[Resolver]\nPrivateZones=local\nHostsFile={hosts_file}\n"
    config += f"[Listen]\nURI=dns://{HOSTS['docd']}\n"
    for zone, host in SERVERS.items():
        network = "192.168.0.0/16" if zone == "corp.example" else ""
        config += f"[Upstream]\nURI=dns://{host}\nDomains={zone} {network}\n"
    return lab.docd(f"{config}[Upstream]\nURI=dns://{HOSTS['dnsmasq']}\nDomains=lan")


def test_same_replies_from_the_same_servers(lab, request, monkeypatch):
    if not (root := packages.in_namespaces(request, "unbound", "dnsmasq-base", complete=True)):
        return
    monkeypatch.setattr(peers, "FOLDER", root)
    world = World(lab, seed=1)
    docd = start_all(lab, world)
    differences, agreed = [], 0
    for question in world.questions:
        seen = {who: world.observe(host, question) for who, host in HOSTS.items()}
        for aspect in "reply", "asked":
            ours, *theirs = (seen[who][aspect] for who in HOSTS)
            agreed += theirs[0] == theirs[1]
            if ours not in theirs:
                differences.append(f"{question}: docd {ours}; peers {theirs}")
    assert not differences, "\n".join(differences)
    assert agreed > 1.5 * len(world.questions), "the peers hardly agree, so this compares little"

    # dnsmasq gives the CNAME of its --cname alone, with RA.
    world.servers["."].add("outside.example. 60 A 203.0.113.7")
    assert addresses(docd.query("nas.lan")) == ["203.0.113.7"]
