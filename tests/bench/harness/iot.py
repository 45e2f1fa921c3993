"""The names and CNAME chains that consumer IoT devices asked for, from ../shared."""

import collections

from rig import shared


class Zone:
    """`text` is for a DnsServer. The data has no TTLs, so there all are 300 s."""

    def __init__(self):
        self._records = collections.defaultdict(list)
        for line in shared("data/iot-names.tsv").read_text().splitlines():
            if not line.startswith("#"):
                name, kind, value = line.split("\t")
                self._records[name].append((kind, value))
        self.names = list(self._records)
        self.text = "\n".join(self.lines(name, 300) for name in self.names)

    def lines(self, name, ttl_s):
        return "\n".join(
            f"{name}. {ttl_s} {kind} {value}{'.' if kind == 'CNAME' else ''}"
            for kind, value in self._records[name]
        )

    def chain(self, name):
        """The name, and those that its aliases lead to."""
        kind, value = self._records[name][0]
        return [name, *self.chain(value)] if kind == "CNAME" else [name]

    def addresses(self, name):
        """Sorted."""
        return sorted(value for _, value in self._records[self.chain(name)[-1]])
