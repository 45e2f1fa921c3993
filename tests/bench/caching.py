"""The paper's link use: two clients ask for 8 names with 4 AAAA records and TTLs of 2 to 8 s.

client ─ radio ─┐
                ├─ proxy, or none ─ radio ─ gateway ─ DNS
client ─ radio ─┘
"""

import math
import random
import statistics

from harness import experiment, paper, plot, side_by_side, table
from harness.links import Radio
from harness.load import paced_lookups
from rig import Lab, free_port

CLIENTS, LOOKUPS, INTERVAL_S, RUNS, TTLS, DELAY_S = 2, 50, 0.2, 5, (2, 8), 0.01
NAMES = [paper.name(i) for i in range(8)]
ZONE = "\n".join(f"{name}. 1 AAAA 2001:db8::{i}" for name in NAMES for i in range(1, 5))


def start_dns(lab, seed):
    """Draws a TTL for each reply, as the paper's server does. A name's TTLs follow the seed."""
    dns = lab.dns_server(ZONE)
    draws = {name: random.Random(f"{seed}{name}") for name in NAMES}

    def answer(query):
        reply = dns.answer(query)
        reply.answer[0].ttl = draws[query.name].randint(*TTLS)
        return reply

    dns.handler = answer
    return dns


def start_proxy(lab, origin_port):
    port = free_port()
    origin = f"ProxyTo=coap://127.0.0.1:{origin_port}"
    lab.docd(f"[Listen]\nURI=coap://127.0.0.1:{port}\n{origin}\nUnprotected=yes")
    return port


def ask(stub, first):
    names = [NAMES[(first + i) % len(NAMES)] for i in range(LOOKUPS)]
    assert math.inf not in paced_lookups(stub, names, interval=INTERVAL_S, timeout=10)


def one_run(cached, proxied, mode, seed):
    """The frames on the clients' links together, and on the gateway's."""
    ttl_mode, no_cache = f"TTLMode={mode}", "CacheSize=0"
    with Lab() as lab:
        dns = start_dns(lab, seed)
        gateway = lab.gateway("unprotected", dns, listen=ttl_mode, resolver=no_cache)
        trunk = Radio(lab, gateway.port, delay=DELAY_S)
        next_hop = start_proxy(lab, trunk.port) if proxied else trunk.port
        radios = [Radio(lab, next_hop, delay=DELAY_S) for _ in range(CLIENTS)]

        def start_client(radio):
            via_proxy = f"{gateway.upstream(trunk.port)}Proxy=coap://127.0.0.1:{radio.port}\n"
            upstream = via_proxy if proxied else gateway.upstream(radio.port)
            return lab.docd(f"{upstream}{ttl_mode}\n[Resolver]\n{'' if cached else no_cache}")

        firsts = random.Random(seed).choices(range(len(NAMES)), k=CLIENTS)
        stubs = [start_client(radio) for radio in radios]
        side_by_side(lambda client: ask(*client), zip(stubs, firsts, strict=True))
        return sum(len(radio.frames) for radio in radios), len(trunk.frames)


def measure(case):
    runs = [one_run(*case, seed) for seed in range(1, RUNS + 1)]
    return [statistics.median(counts) for counts in zip(*runs, strict=True)]


def label(cached, proxied, mode):
    return f"{'Client cache' if cached else 'No client cache'}, {'proxy, ' * proxied}{mode}"


def main():
    cases = paper.LINK_FRAMES
    results = zip(cases, side_by_side(measure, cases), strict=True)
    counts = {label(*case): [*ours, *cases[case]] for case, ours in results}
    header = ["Set-up", "Clients' links", "Gateway's link", "Paper: clients'", "Paper: gateway's"]
    rows = [[name, *(f"{n:g}" for n in figures)] for name, figures in counts.items()]
    trunks = {name: figures[1::2] for name, figures in counts.items()}
    bars = plot.bars("caching", "Frames on the gateway's link", trunks, ["docd", "paper"])
    return f"{table(header, rows)}\n{bars}"


if __name__ == "__main__":
    experiment(main)
