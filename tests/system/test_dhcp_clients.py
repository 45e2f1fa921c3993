"""Real DHCP clients hand docd a lease from real dnsmasq, through the packaged hooks."""

import json

from test_packages import INSTALL, PURGE

from rig import wait_until

CLIENTS = "dnsmasq-base network-manager dhcpcd-base isc-dhcp-client udhcpc"
CLIENTS += " wireguard-tools wireguard-go"

# The router has a network of its own, so its DNS server is behind lan0 and nowhere else.
ROUTER = """
ip netns add router
ip link add lan0 type veth peer name far0 netns router
nsenter --net=/run/netns/router sh -ec '
    ip address add 192.168.7.1/24 dev far0
    ip address add fd00:7::1/64 dev far0 nodad
    ip link set far0 up
    dnsmasq --conf-file=/dev/null --no-resolv --no-hosts --no-ping --log-queries \\
        --log-facility=/root/dnsmasq.log --dhcp-range=192.168.7.50,192.168.7.99 \\
        --domain=lan --local=/lan/ --dhcp-option=option:domain-search,lan,org \\
        --host-record=printer.lan,192.168.7.9,300 --host-record=example.org,192.168.7.66 \\
        --dhcp-authoritative --dhcp-range=fd00:7::,ra-only
'
"""
NETWORK = "[Match]\nName=lan0\n[Network]\nDHCP=ipv4\nIPv6AcceptRA=no\n"

# How each takes a lease and gives it up, and whether it reports the search list.
HOOKED = {
    "networkd": ("systemctl start systemd-networkd", "networkctl down lan0", False),
    "NetworkManager": (
        "systemctl stop systemd-networkd.socket systemd-networkd; rm -r /run/systemd/netif/links\n"
        "systemctl start NetworkManager\n"
        "nmcli connection add type ethernet ifname lan0 con-name lan autoconnect no "
        "ipv6.method ignore\n"
        "nmcli connection up lan",
        "nmcli connection down lan",
        True,
    ),
    "dhcpcd": (
        "systemctl stop NetworkManager; dhcpcd --noarp --nodelay --nohook resolv.conf lan0",
        "dhcpcd --release lan0",
        True,
    ),
    "dhclient": ("dhclient lan0", "dhclient -r lan0", True),
    "udhcpc's hook": (
        "ip address add 192.168.7.5/24 dev lan0\n"
        "udhcpc -qn -i lan0 -O search -s /usr/share/docd/hooks/udhcpc",
        "interface=lan0 /usr/share/docd/hooks/udhcpc deconfig",
        True,
    ),
}
BY_RESOLVCONF = {
    "udhcpc": ("udhcpc -qn -i lan0", "interface=lan0 /etc/udhcpc/default.script deconfig", True),
}


def link_named(machine, name):
    links = map(json.loads, machine.sh("docctl link --json").splitlines())
    return next((link for link in links if link["name"] == name), None)


def has_printer(machine):
    return "192.168.7.9" in machine.run("docctl query -4 printer.lan").stdout


def check_lease(machine, client, take, give_up, searches):
    machine.sh("ip address flush dev lan0 scope global; ip link set lan0 up")
    assert not has_printer(machine)
    machine.sh(f"{{ {take}\n}} </dev/null >/root/client.log 2>&1 || {{ cat client.log; exit 1; }}")
    print(client, machine.path("/root/client.log").read_text())
    wait_until(lambda: has_printer(machine), f"the lease of {client}")
    link = link_named(machine, "lan0")
    assert "192.168.7.1" in link["servers"] and link["search"] == ["lan"] * searches, client
    if client == "dhcpcd":
        wait_until(lambda: "fe80::" in machine.sh("docctl link"), "the advertised server")
    wait_until(lambda: "printer.lan" in machine.run("getent hosts 192.168.7.9").stdout, "a name")
    assert "198.51.100.7" in machine.sh("docctl flush-caches; getent hosts example.org")

    machine.sh("systemctl reset-failed docd; systemctl restart docd")  # under the start limit
    assert has_printer(machine), client
    machine.sh(give_up)
    wait_until(lambda: not has_printer(machine), f"{client} to give up its lease")
    assert "192.168.7.9" not in machine.sh("docctl show-cache")


def check_wg_quick(machine):
    machine.sh("""
        printf '[Interface]\\nPrivateKey=%s\\n' "$(wg genkey)" > lan1.conf
        printf 'Address=10.8.0.2/24\\nDNS=10.8.0.1, corp.example\\n' >> lan1.conf
        export WG_QUICK_USERSPACE_IMPLEMENTATION=$(ls /usr/bin/wireguard* | head -1)
        wg-quick up ./lan1.conf </dev/null >client.log 2>&1 || { cat client.log; exit 1; }
    """)
    link = link_named(machine, "lan1")
    assert (link["state"], link["servers"]) == ("used", ["10.8.0.1"])
    assert link["domains"] == ["0.8.10.in-addr.arpa", "corp.example"]
    machine.sh("wg-quick down ./lan1.conf")
    assert not link_named(machine, "lan1")


def test_each_client_brings_the_lans_names_and_takes_them_away(machine):
    machine.path("/etc/systemd/network/lan0.network").write_text(NETWORK)
    machine.download(CLIENTS)
    machine.sh(f"""
        apt-get install -y --no-install-recommends {CLIENTS}
        systemctl disable NetworkManager; systemctl enable NetworkManager-dispatcher
        printf '[main]\\ndns=none\\nno-auto-default=*\\n' > /etc/NetworkManager/conf.d/test.conf
        {INSTALL}
        printf '[Upstream]\\nURI=dns://127.0.0.1\\n[Link]\\nName=lan*\\n' >> /etc/docd/docd.conf
        systemctl enable docd
    """)
    machine.boot()
    machine.sh(f"{{ {ROUTER} }} >/dev/null 2>&1")
    for client, steps in HOOKED.items():
        check_lease(machine, client, *steps)
    machine.sh("apt-get install -y ./docd-resolvconf_*.deb")
    for client, steps in BY_RESOLVCONF.items():
        check_lease(machine, client, *steps)
    check_wg_quick(machine)
    assert "example.org" not in machine.path("/root/dnsmasq.log").read_text()

    machine.sh(f"{PURGE} docd-resolvconf")
    assert machine.sh("find /etc /usr -lname '*docd*' -o -lname '*docctl*'") == ""
