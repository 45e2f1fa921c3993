"""Processor time for a miss, and idle memory, over tls:// and https:// beside other TLS stubs."""

from harness import cost, experiment, table
from rig import Lab


def docd(lab, origin, uri):
    host = cost.new_host()
    upstream = f"URI={uri}\nAddress={origin.tls[0]}\nCA={origin.trust['authority'].path}"
    stub = lab.docd(f"[Upstream]\n{upstream}\n[Listen]\nURI=dns://{host}", dns_listener=False)
    stub.host = host
    return stub


def main():
    with Lab() as lab:
        origin = cost.Origin(lab)
        stubs = {
            "docd, `tls://`": docd(lab, origin, f"tls://{cost.TLS_NAME}"),
            "docd, `https://`": docd(lab, origin, f"https://{cost.TLS_NAME}/dns-query"),
            **origin.tls_stubs(),
        }
        for stub in stubs.values():
            cost.miss_cost(stub, 10, 1)  # handshakes are over before the clock starts
        idle = {label: cost.private_bytes(stub.pid) for label, stub in stubs.items()}
        busy = cost.medians(lambda stub: cost.miss_cost(stub, 2000, cost.BUSY), stubs)
        calm = cost.medians(lambda stub: cost.miss_cost(stub, 150, 1), stubs)
    rows = [
        [label, *(cost.microseconds(c[label]) for c in (busy, calm)), f"{size / 2**20:.2f} MiB"]
        for label, size in idle.items()
    ]
    return table(["Stub", f"{cost.BUSY} in flight", "One at a time", "Memory after ten"], rows)


if __name__ == "__main__":
    experiment(main)
