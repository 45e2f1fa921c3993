"""The stub's processor time for a name that it must ask its upstream for."""

from harness import cost, experiment, table
from rig import Lab


def main():
    with Lab() as lab:
        origin = cost.Origin(lab)
        stubs = {
            "docd, OSCORE": origin.stub(),
            "docd, TLS": origin.tls_docd(),
            "docd, HTTPS": origin.tls_docd(f"https://{cost.TLS_NAME}/dns-query"),
        }
        stubs |= {f"{label}, TLS": stub for label, stub in origin.tls_stubs().items()}
        for stub in stubs.values():
            cost.miss_cost(stub, 10, 1)  # handshakes are over before the clock starts
        busy = cost.medians(lambda stub: cost.miss_cost(stub, 2000, cost.BUSY), stubs)
        calm = cost.medians(lambda stub: cost.miss_cost(stub, 150, 1), stubs)

    def cell(times, label):
        return f"{cost.microseconds(times[label])} ({times[label] / times['unbound, TLS']:.2f}x)"

    rows = [[label, cell(busy, label), cell(calm, label)] for label in stubs]
    return table(["Stub", f"{cost.BUSY} in flight", "One at a time"], rows)


if __name__ == "__main__":
    experiment(main)
