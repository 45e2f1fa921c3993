"""The gateway's processor time for a cached answer under OSCORE."""

from types import SimpleNamespace

from harness import cost, experiment, peers, table
from harness.fleet import CONTENT, NAMES, Fleet
from peers import Aiodnsprox
from rig import Lab, psk_file

REQUESTS = 10_000
ONE, MANY = "docd, OSCORE, 1 key", "docd, OSCORE, 10,000 keys"
POLICY = "docd, OSCORE, 1 key, a million blocked names and RateLimit="
UNBOUND = "unbound, plain DNS"


def aiodnsprox_cost(server, count=100):
    """Plain FETCH requests for /dns. It has no OSCORE and no cache, and takes one at a time."""
    ids = [next(server.ids).to_bytes(2) for _ in range(count)]
    requests = [b"\x52\x05%b%b\xb3dns\x12\x02\x29\xff%b" % (i, i, cost.query(1)) for i in ids]
    seconds, replies = cost.timed_exchange(server.pid, "127.0.0.1", server.port, requests, 1)
    assert {reply[1] for reply in replies} == {CONTENT}
    return seconds


def policy(lab):
    """Names of two to four labels, so that each of a question's parents has to be looked for."""
    parents = ("test", "ads.test", "x.tracker.test")
    path = lab.dir / "blocked"
    path.write_text("".join(f"0.0.0.0 b{i}.{parents[i % 3]}\n" for i in range(1_000_000)))
    return f"BlockNames={path}\nRateLimit=1000000/1s"


def main():
    queries = [cost.query(i % NAMES) for i in range(REQUESTS)]
    with Lab() as lab:
        origin = cost.Origin(lab)
        one, some, many = (Fleet(lab, origin, size) for size in (1, 1000, 10_000))
        policed = Fleet(lab, origin, 1, policy(lab))
        unbound = peers.unbound(lab, cost.new_host(), origin.plain)
        cost.lookup_cost(unbound, queries[:NAMES], 10)
        dns = SimpleNamespace(host=origin.plain[0], port=origin.plain[1])
        python = Aiodnsprox(lab, dns, psk_file(lab.dir))
        python.ids = iter(range(2**16))
        subjects = {
            ONE: lambda: one.hit_cost(REQUESTS),
            "docd, OSCORE, 1,000 keys": lambda: some.hit_cost(REQUESTS),
            MANY: lambda: many.hit_cost(REQUESTS),
            POLICY: lambda: policed.hit_cost(REQUESTS),
            UNBOUND: lambda: cost.lookup_cost(unbound, queries),
            "aiodnsprox, plain CoAP, no cache, one at a time": lambda: aiodnsprox_cost(python),
        }
        times = cost.medians(lambda measure: measure(), subjects)
    rows = [[label, cost.microseconds(seconds)] for label, seconds in times.items()]
    return (
        f"{table(['Server', 'One answer'], rows)}\n"
        + cost.ratio_line("One key against unbound", times[ONE] / times[UNBOUND])
        + cost.ratio_line("With the policy, against unbound", times[POLICY] / times[UNBOUND])
        + cost.ratio_line("10,000 keys against one", times[MANY] / times[ONE])
    )


if __name__ == "__main__":
    experiment(main)
