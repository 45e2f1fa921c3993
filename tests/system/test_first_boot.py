"""docs/keys.md under real systemd: a golden image, revoking, and rotation."""

import re

from test_packages import INSTALL, resolves_over

from rig import ROOT


def commands(heading):
    """The shell blocks of that section. One machine is both the gateway and its device."""
    page = (ROOT / "docs/keys.md").read_text()
    section = re.search(rf"^#+ {heading}\n(.*?)^##", page, re.DOTALL | re.MULTILINE)[1]
    blocks = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    return [
        re.sub(r"docctl (?=device|gateway-key)", "docctl --instance gateway ", b) for b in blocks
    ]


def test_a_golden_image_makes_its_key_and_follows_a_rotation(machine):
    machine.sh(f"""
        {INSTALL}
        mkdir /etc/docd/devices
        printf '[Listen]\\nURI=coap://127.0.0.1/\\nEDHOC=devices/\\n' > /etc/docd/gateway.conf
        printf '[Upstream]\\nURI=dns://127.0.0.1\\n' >> /etc/docd/gateway.conf
        printf '[Upstream]\\nURI=coap://127.0.0.1/\\n' >> /etc/docd/docd.conf
        echo EDHOC=/var/lib/docd/self.device.edhoc >> /etc/docd/docd.conf
        systemctl enable docd docd@gateway
    """)
    make_image, enrol = commands("Devices that make their own keys")
    machine.sh(f"{make_image}\ncp gateway.edhoc-public /etc/docd/")
    assert not machine.path("/var/lib/docd/self.device.edhoc").exists()

    machine.boot()
    machine.sh("systemd-analyze verify --man=no docd-keygen.service")
    machine.sh(f"cp /var/lib/docd/self.gateway.edhoc .\n{enrol}")
    resolves_over(machine, "EDHOC", "first.example.org")
    machine.sh("docd --check -c /etc/docd/gateway.conf; docctl --instance gateway doctor")

    rotate, retire = commands("Rotating the gateway's key")
    machine.sh(rotate)
    resolves_over(machine, "EDHOC", "old.example.org")
    machine.sh(f"cp gateway.edhoc-public /etc/docd/; systemctl restart docd\n{retire}")
    machine.sh("systemctl restart docd@gateway")
    resolves_over(machine, "EDHOC", "new.example.org")

    machine.sh("docctl --instance gateway device revoke lamp")
    assert machine.run("docctl query revoked.example.org").returncode == 3
