"""The bytes that a stub sends into a silent link in an hour, on a simulated clock."""

import select

from harness import experiment, stubs, table
from rig import Lab, addresses

HOUR_S, INTERVAL_S, CLIENT_TIMEOUT_S = 3600, 30, 12
ZONE = "a.test. 10 A 192.0.2.1\na.test. 10 AAAA 2001:db8::1"
TYPES = ("A", "AAAA")


def replies(client):
    while select.select([client.socket], [], [], 0)[0]:
        yield client.receive()


def ask(path, client, name):
    for rdtype in TYPES:
        client.send(name, rdtype)
    path.wake()


def regularly(path, client):
    answered = 0
    for second in range(HOUR_S):
        if second % INTERVAL_S == 0:
            ask(path, client, "a.test")
        path.pass_time(1)
        answered += sum(bool(addresses(reply)) for reply in replies(client))
    assert answered == len(TYPES) * HOUR_S // INTERVAL_S, f"only {answered} stale answers"


def insistently(path, client):
    """dnsmasq says nothing when its server says nothing, so the client has a timeout too."""
    open_count = asked_s = 0
    for second in range(HOUR_S):
        if open_count <= 0 or second - asked_s >= CLIENT_TIMEOUT_S:
            ask(path, client, "new.test")
            open_count, asked_s = len(TYPES), second
        path.pass_time(1)
        open_count -= len(list(replies(client)))


def kilobytes(label, behaviour):
    with Lab() as lab:
        path = stubs.path_of(lab, label, ZONE, clock=True)
        path.relay.delay = 0.05
        path.warm_up()
        for rdtype in TYPES:
            path.ask("a.test", rdtype)
        path.settle()
        path.relay.loss = 1
        path.relay.captured.clear()
        path.pass_time(INTERVAL_S)
        behaviour(path, path.client())
        path.settle()
        return f"{sum(map(len, path.relay.up)) / 1000:.1f} kB"


def main():
    rows = [[s, kilobytes(s, regularly), kilobytes(s, insistently)] for s in stubs.LABELS]
    return table(["Stub", "Stale answers", "Failures, retried"], rows)


if __name__ == "__main__":
    experiment(main)
