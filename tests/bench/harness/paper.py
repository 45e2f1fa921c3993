"""Figures of Lenders et al., CoNEXT 2023, worked out from the results that they published.

The source is github.com/anr-bmbf-pivot/Artifacts-CoNEXT23-DoC at 5901140, in 05-06-evaluation
(CC BY 4.0).
"""

import json

from rig.support import SHARED

SIZES_FILE = SHARED / "vectors/paper-conext23.json"

# From each "q" line to its "r" line, in the ten logs of each transport:
# results/doc-eval-comp-ieee802154-TRANSPORT-[fetch-]proxied0-None-None-50x5.0-AAAA-*.log.
# The median and the 90th percentile by nearest rank, in seconds, with no "r" as endless.
RESOLUTION_TIMES = {
    "udp": (0.080, 7.04),
    "coap": (0.096, 7.28),
    "coaps": (2.88, 18.62),
    "oscore": (2.82, 18.19),
}

# queries_packets + responses_packets in results/doc-eval-max_age-link_utilization.csv, summed by
# distance (2, then 1), the median of ten runs. The keys are: both client caches on, proxied, mode.
LINK_FRAMES = {
    (False, False, "doh-like"): (607, 722.5),
    (False, False, "subtract"): (674, 845.5),
    (False, True, "doh-like"): (772, 186),
    (False, True, "subtract"): (670, 108.5),
    (True, False, "doh-like"): (195.5, 224),
    (True, False, "subtract"): (164, 197.5),
    (True, True, "doh-like"): (209.5, 109),
    (True, True, "subtract"): (202.5, 100.5),
}


def name(number):
    """Of 24 characters, as the paper's are."""
    return f"{number:05}.id.exp.example.org"


def packet_sizes():
    """{transport: {message: (UDP payload, frames)}}, or None when SIZES_FILE is absent."""
    if not SIZES_FILE.exists():
        return None
    return {
        transport: {
            kind: (size["total"] - size["layers"]["lower"], len(size["frames"]))
            for kind, size in messages.items()
        }
        for transport, messages in json.loads(SIZES_FILE.read_text())["packets"].items()
    }
