"""docd's processor time for one query, at a usual size and at ten times that."""

import functools
import random

from harness import cost, experiment, table
from rig import Lab

QUERIES = 10_000


def random_lookups(stub, size):
    numbers = random.Random(1).choices(range(size), k=QUERIES)
    return functools.partial(cost.lookup_cost, stub, [cost.query(i) for i in numbers])


def cache_entries(origin, size):
    stub = origin.stub("CacheSize=32M")
    cost.lookup_cost(stub, [cost.query(i) for i in range(size)])
    return random_lookups(stub, size)


def hosts_lines(origin, size):
    stub = origin.stub()
    lines = (f"10.{i >> 16}.{i >> 8 & 255}.{i & 255} {cost.name(i)}\n" for i in range(size))
    stub.hosts_file.write_text("".join(lines))
    stub.restart()
    (reply,) = cost.exchange(stub.host, 53, [cost.query(size - 1)])
    assert reply[-4] == 10, "the last line was not read"
    return random_lookups(stub, size)


def lookups_in_flight(origin, size):
    return functools.partial(cost.miss_cost, origin.stub(), QUERIES // 2, size)


CASES = {
    "Cache entries": (cache_entries, 10_000),
    "Lines in the hosts file": (hosts_lines, 10_000),
    "Misses in flight": (lookups_in_flight, 50),
}


def row(label, prepare, usual):
    with Lab() as lab:
        origin = cost.Origin(lab)
        subjects = {size: prepare(origin, size) for size in (usual, 10 * usual)}
        small, large = cost.medians(lambda measure: measure(), subjects).values()
    return [label, f"{usual:,}", *map(cost.microseconds, (small, large)), f"{large / small:.2f}x"]


def main():
    rows = [row(label, *case) for label, case in CASES.items()]
    return table(["What grows", "Usual size", "One query", "At ten times the size", "Ratio"], rows)


if __name__ == "__main__":
    experiment(main)
