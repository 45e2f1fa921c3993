"""The paper's packet sizes, by transport and method, from captured datagrams."""

from dataclasses import dataclass

from harness import experiment, paper, plot, side_by_side, table
from harness.links import frames
from rig import Lab, addresses, docctl, free_port
from test_stub_link import skip_to

MESSAGES = {"query": "Query", "response_a": "A reply", "response_aaaa": "AAAA reply"}
NAME, WARM_UP = paper.name(0), paper.name(1)
ZONE = f"{NAME}. 300 A 192.0.2.1\n{NAME}. 300 AAAA 2001:db8::1"
LABELS = {"udp": "Plain DNS", "coap": "CoAP", "coaps": "CoAP over DTLS", "oscore": "OSCORE"}


@dataclass
class Case:
    transport: str
    method: str = "fetch"
    format: str = "dns"

    @property
    def label(self):
        method = ", GET" if self.method == "get" else ""
        return LABELS[self.transport] + method + (", CBOR" if self.format == "cbor" else "")


CASES = [Case("udp")] + [
    Case(transport, *variant)
    for transport in ("coap", "coaps", "oscore")
    for variant in (["fetch"], ["get"], ["fetch", "cbor"])
]


def protection(lab, transport):
    """The setting of each end, with keys from docctl keygen."""
    if transport == "coap":
        return "Unprotected=yes", "Unprotected=yes"
    kind = "psk" if transport == "coaps" else "oscore"
    docctl("keygen", kind, "sensor", cwd=lab.dir, check=True)
    return [f"{kind.upper()}={lab.dir}/sensor.{end}.{kind}" for end in ("gateway", "device")]


def start(lab, case):
    """A stub, and the relay that it asks through."""
    dns = lab.dns_server(ZONE)
    if case.transport == "udp":
        relay = lab.relay(dns.port)
        return lab.docd(f"[Upstream]\nURI=dns://127.0.0.1:{relay.port}"), relay
    relay, (gateway, device) = lab.relay(free_port()), protection(lab, case.transport)
    base = f"{'coaps' if case.transport == 'coaps' else 'coap'}://127.0.0.1"
    lab.docd(f"[Listen]\nURI={base}:{relay.server[1]}/\n{gateway}\n[Upstream]\nURI={dns.uri}")
    uri = f"{base}:{relay.port}/{'{?dns}' if case.method == 'get' else ''}"
    settings = f"Method={case.method}\nFormat={case.format}"
    return lab.docd(f"[Upstream]\nURI={uri}\n{device}\n{settings}"), relay


def exchange(stub, relay, rdtype):
    """The sizes of a request and its reply. A busy machine may repeat them, but not change them."""
    assert addresses(stub.query(NAME, rdtype))
    return len(relay.up[-1]), len(relay.down[-1])


def measure(case):
    with Lab() as lab:
        stub, relay = start(lab, case)
        if case.transport == "oscore":
            stub.query(WARM_UP)
            stub.stop()
            skip_to(stub, 70000)  # a sequence number of three bytes
            stub.start()
        relay.delay = 0.3
        stub.query(WARM_UP)
        _, reply_a = exchange(stub, relay, "A")
        query, reply_aaaa = exchange(stub, relay, "AAAA")
    return dict(zip(MESSAGES, (query, reply_a, reply_aaaa), strict=True))


def cell(size, frame_count):
    return f"{size} ({frame_count})"


def main():
    published = paper.packet_sizes()
    rows, totals = [], {}
    for case, ours in zip(CASES, side_by_side(measure, CASES), strict=True):
        rows.append([case.label, *(cell(n, len(frames(n))) for n in ours.values())])
        totals[case.label] = [ours["query"] + ours["response_aaaa"]]
        if published and (case.method, case.format) == ("fetch", "dns"):
            theirs = published[case.transport]
            rows[-1].append(", ".join(cell(*theirs[message]) for message in MESSAGES))
            totals[case.label].append(theirs["query"][0] + theirs["response_aaaa"][0])
        elif published:
            rows[-1].append("")
    header, legend, note = ["Transport", *MESSAGES.values()], ["docd"], ""
    if published:
        header.append("Paper")
        legend.append("paper")
    else:
        note = f"The paper's column is left out: {paper.SIZES_FILE.name} was not found.\n\n"
    bars = plot.bars("sizes", "UDP payload of an AAAA lookup, both ways, in bytes", totals, legend)
    return f"{table(header, rows)}\n{note}{bars}"


if __name__ == "__main__":
    experiment(main)
