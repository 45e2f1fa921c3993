"""Processor time for a repeated getaddrinfo() of one family, in the program and in its daemon."""

from harness import cost, experiment, peers, table
from rig import Lab, namespaces, plugin_env, run

CALLS, NAME, LISTED_NAME = 1000, cost.name(1), cost.name(2)
HOSTS = f"127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n192.0.2.1 {LISTED_NAME}\n"
DOC, FILES = "`doc`", "`files`, three lines"


def call_cost(service, daemon, env):
    def daemon_seconds():
        return cost.cpu_seconds(daemon.pid) if daemon else 0

    name, before = NAME if daemon else LISTED_NAME, daemon_seconds()
    own = run(cost.driver(), "getaddrinfo", service, name, CALLS, env=env, check=True).stdout
    return float(own) + (daemon_seconds() - before) / CALLS


def main():
    with Lab() as lab:
        origin = cost.Origin(lab)
        shared, unshared = origin.stub(), origin.stub("SharedCache=no")
        dnsmasq = peers.dnsmasq(lab, "127.0.0.1", origin.plain)
        namespaces.replace_file("/etc/hosts", HOSTS)
        sources = {
            DOC: ("doc", shared, plugin_env(shared.runtime_dir)),
            "`doc` with `SharedCache=no`": ("doc", unshared, plugin_env(unshared.runtime_dir)),
            "nscd": ("nscd", peers.nscd(lab), {}),
            FILES: ("files", None, {}),
            "`dns` with dnsmasq": ("dns", dnsmasq, {}),
            "`resolve`": ("resolve", peers.resolved(lab, origin.plain), peers.environment()),
        }
        times = cost.medians(lambda source: call_cost(*source), sources)
    rows = [[label, cost.microseconds(seconds)] for label, seconds in times.items()]
    against = cost.ratio_line("Against `files`", times[DOC] / times[FILES])
    return f"{table(['Source', 'One call'], rows)}\n{against}"


if __name__ == "__main__":
    experiment(main)
