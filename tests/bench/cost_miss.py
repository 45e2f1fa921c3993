"""The stub's processor time for a name that it must ask its upstream for."""

from harness import cost, experiment, table
from rig import Lab

DOCD = "docd, OSCORE"


def main():
    with Lab() as lab:
        origin = cost.Origin(lab)
        stubs = {DOCD: origin.stub()}
        stubs |= {f"{label}, TLS": stub for label, stub in origin.tls_stubs().items()}
        for stub in stubs.values():
            cost.miss_cost(stub, 10, 1)  # handshakes are over before the clock starts
        busy = cost.medians(lambda stub: cost.miss_cost(stub, 2000, cost.BUSY), stubs)
        calm = cost.medians(lambda stub: cost.miss_cost(stub, 150, 1), stubs)
    rows = [[label, *(cost.microseconds(c[label]) for c in (busy, calm))] for label in stubs]
    return (
        f"{table(['Stub', f'{cost.BUSY} in flight', 'One at a time'], rows)}\n"
        + cost.ratio_line("Against unbound", busy[DOCD] / busy["unbound, TLS"])
        + cost.ratio_line("The same, one at a time", calm[DOCD] / calm["unbound, TLS"])
    )


if __name__ == "__main__":
    experiment(main)
