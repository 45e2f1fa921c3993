"""Generated hosts files, resolv.conf files and zones, through `files dns` and through `doc`.

The generator leaves out what nss-doc(8) lists under DIFFERENCES FROM GLIBC.
"""

import os
import random
import socket
from pathlib import Path
from socket import AF_INET, AF_INET6, AF_UNSPEC

import dns.rcode
import dns.reversename
import pytest

from nss_probe import Probe
from rig import Lab, namespaces

SEEDS, LOOKUPS = int(os.environ.get("DOCD_TEST_SEEDS", 20)), 25
DOMAINS = ["one.example", "two.example", "deep.er.example", "own.example"]
OPTIONS = [*(f"ndots:{n}" for n in (0, 1, 2, 3, 99)), "no-aaaa", "no-tld-query", "no_tld_query"]
OPTIONS += ["rotate", "edns0", "trust-ad", "timeout:9", "inet6", "no-check-names"]
FATES = ["none"] * 6 + ["A", "AAAA", "A AAAA", "TXT", "SERVFAIL", "SERVFAIL", "REFUSED"]
FATES += ["CNAME A", "CNAME AAAA", "CNAME CNAME A AAAA", "CNAME none", "CNAME TXT"]
CALLS = [("addrinfo", family) for family in (AF_UNSPEC, AF_UNSPEC, AF_INET, AF_INET6)]
CALLS += [("hostent", AF_INET), ("hostent", AF_INET6)]
NO_DATA = {"addrinfo": socket.EAI_NODATA, "hostent": 4}


class World:
    """One hosts file, resolv.conf and environment, and the lookups to make in them."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.seed, self.number = seed, 0
        self.records, self.errors, self.hosts = [], {}, []
        self.aliases = set()  # of names that exist
        self.resolv_conf = "\n".join(self.resolv_conf_line() for _ in range(self.pick(0, 1, 2, 3)))
        self.env = {}
        if self.random.random() < 0.25:
            self.env["LOCALDOMAIN"] = self.domains(0)
        if self.random.random() < 0.25:
            self.env["RES_OPTIONS"] = self.options()
        kinds = [self.in_dns] * 6 + [self.in_hosts] * 2 + [self.reverse]
        self.lookups = [self.pick(*kinds)() for _ in range(LOOKUPS)]

    def pick(self, *choices):
        return self.random.choice(choices)

    def domains(self, least):
        chosen = self.random.choices([*DOMAINS[:3] * 2, "."], k=self.random.randint(least, 3))
        return " ".join(self.pick(d, d, d.upper(), d.rstrip(".") + ".") for d in chosen)

    def options(self):
        return " ".join(self.random.sample(OPTIONS, self.pick(1, 2, 3)))

    def resolv_conf_line(self):
        search, options = f"search {self.domains(0)}", f"options\t{self.options()}"
        return self.pick(
            search, search, options, options, f"domain {self.domains(1)}", "; search x"
        )

    def label(self):
        """New each time, so that no cache hides a question."""
        self.number += 1
        return f"s{self.seed}n{self.number}"

    def address(self, kind):
        self.number += 1
        if kind == "A":
            return f"10.{self.seed % 256}.{self.number // 256}.{self.number % 256}"
        return f"2001:db8:{self.seed + 1:x}::{self.number:x}"

    def add_name(self, name):
        fate = self.pick(*FATES).split()
        if fate[0] == "CNAME" and fate[-1] != "none":
            self.aliases.add(name)
        for word in fate:
            if word == "CNAME":
                target = f"{self.label()}.target.example"
                self.records.append(f"{name}. 60 CNAME {target}.")
                name = target
            elif word in ("A", "AAAA"):
                for _ in range(self.pick(1, 2)):
                    self.records.append(f"{name}. 60 {word} {self.address(word)}")
            elif word == "TXT":
                self.records.append(f'{name}. 60 TXT "x"')
            elif word != "none":
                self.errors[name] = dns.rcode.from_text(word)

    def in_dns(self):
        name = self.label() + self.pick("", "", "", ".a", ".a_b.c")
        for candidate in name, *(f"{name}.{domain}" for domain in DOMAINS):
            self.add_name(candidate)
        if "." in f"{self.resolv_conf} {self.env.get('LOCALDOMAIN')}".split():
            self.errors.pop(name, None)  # glibc would ask for it twice
        command, family = self.pick(*CALLS)
        return command, self.pick(name, name, name, name.upper(), name + "."), family

    def in_hosts(self):
        name, aliases = self.label() + self.pick("", ".lan"), [self.label(), self.label()]
        command, family = self.pick(*CALLS)
        wanted = "AAAA" if family == AF_INET6 else "A"
        addresses = [self.address(kind) for kind in (wanted, *self.random.sample(["A", "AAAA"], 2))]
        if family == AF_INET:
            addresses[0] = self.pick(*addresses[:1] * 2, f"::ffff:{addresses[0]}", "::1")
        for address in addresses[: self.pick(1, 2, 3)]:
            names = [self.pick(name, name.upper()), *aliases[: self.pick(0, 1, 2)]]
            self.random.shuffle(names)
            line = self.pick(" ", "\t", "  ").join([address, *names])
            self.hosts.append(self.pick("", " ") + line + self.pick("", " # x", "#x", "\n# x\n"))
        return command, name, family

    def reverse(self):
        address = self.address(self.pick("A", "AAAA"))
        name = dns.reversename.from_address(address).to_text(omit_final_dot=True)
        fate = self.pick("hosts", "PTR", "CNAME", "none", "SERVFAIL")
        if fate == "hosts":
            self.hosts += [f"{address} {self.label()} {self.label()}" for _ in range(2)]
        elif fate == "SERVFAIL":
            self.errors[name] = dns.rcode.SERVFAIL
        elif fate == "CNAME":
            self.records.append(f"{name}. 60 CNAME part.{name}.")
            name = f"part.{name}"
        if fate in ("PTR", "CNAME"):
            self.records.append(f"{name}. 60 PTR {self.label()}.example.")
        return "reverse", address, 0

    def serve(self, server):
        def handler(query):
            server.rcode = self.errors.get(query.name)
            return server.answer(query)

        server.add("\n".join(self.records))
        server.handler = handler


def observe(probe, server, lookup):
    """What the program gets, and the questions that it causes, in the order of their names."""
    server.queries.clear()
    result = probe(*lookup)
    names = [name.lower() for name in result.get("names") or [result.get("name", "")]]
    asked = {}
    for query in server.queries:
        asked.setdefault(query.name, set()).add(query.type)
    return {
        "error": result["error"],
        "canonical": names[0],
        "names": set(names),
        "addresses": set(result["addresses"]),
        "asked": list(asked.items()),
    }


def ends_at_an_alias(world, family, seen):
    """Without an address. Each version of glibc has its own error for that."""
    if not seen["error"] or not seen["asked"]:
        return False
    name, types = seen["asked"][-1]
    return name in world.aliases and (family, types) != (AF_INET6, {"A"})  # no-aaaa


@pytest.mark.namespaces
def test_same_results_and_same_questions(lab):
    for path in "/etc/hosts", "/etc/resolv.conf":
        namespaces.replace_file(path, "")
    theirs, ours = lab.dns_server(port=53), lab.dns_server()
    files = "HostsFile=/etc/hosts\nResolvConf=/etc/resolv.conf"
    docd = lab.docd(f"[Upstream]\nURI={ours.uri}\n[Resolver]\n{files}")
    differences, errors = [], set()
    for seed in range(SEEDS):
        world = World(seed)
        socket.sethostname(world.pick("box", "box.own.example"))
        Path("/etc/hosts").write_text("".join(f"{line}\n" for line in world.hosts))
        Path("/etc/resolv.conf").write_text(f"options attempts:1\n{world.resolv_conf}\n")
        world.serve(theirs)
        world.serve(ours)
        docd.reload()
        with Lab() as scope:
            env = world.env | {"RESOLV_MULTI": "on"}
            glibc = Probe(scope, docd.runtime_dir, "files dns", env=env)
            doc = Probe(scope, docd.runtime_dir, "doc", env=env)
            for lookup in world.lookups:
                expected, got = observe(glibc, theirs, lookup), observe(doc, ours, lookup)
                if ends_at_an_alias(world, lookup[2], expected):
                    expected["error"] = NO_DATA[lookup[0]]
                errors.add(expected["error"])
                if got != expected:
                    failed = [world.errors.get(name) for name, _ in expected["asked"]]
                    setting = f"{world.resolv_conf!r} {world.env} {failed}"
                    differences.append(f"{lookup} {setting}\n glibc {expected}\n doc   {got}")
    assert not differences, f"{len(differences)} differences:\n" + "\n".join(differences[:8])
    assert errors >= {0, socket.EAI_NONAME, socket.EAI_NODATA, socket.EAI_AGAIN}
