"""The script with which the packages change nsswitch.conf, here on a file of the test's own."""

import os
import shutil

import pytest

from rig import ROOT, packages, run

DOC = "doc [!UNAVAIL=return]"


class Root:
    def __init__(self, folder, line):
        self.folder, self.file = folder, folder / "etc/nsswitch.conf"
        self.file.parent.mkdir()
        self.write(line)

    def write(self, line):
        self.file.write_bytes(f"# hosts: dns\npasswd: files\n{line}".encode())

    def edit(self, action):
        """Returns what follows the first two lines afterwards."""
        run(ROOT / "packaging/edit-nsswitch", action, self.folder, check=True)
        return self.file.read_bytes().decode().removeprefix("# hosts: dns\npasswd: files\n")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("hosts:          files dns\n", f"hosts:          files {DOC} dns\n"),
        ("hosts:\tfiles\tdns", f"hosts:\tfiles\t{DOC} dns"),
        ("hosts:dns\nrpc: db\n", f"hosts:{DOC} dns\nrpc: db\n"),
        ("hosts: files dns\r\n", f"hosts: files {DOC} dns\r\n"),
        (
            "hosts: files mymachines mdns4_minimal [NOTFOUND=return] resolve"
            " [!UNAVAIL=return] dns\n",
            f"hosts: files mymachines mdns4_minimal [NOTFOUND=return] {DOC} resolve"
            " [!UNAVAIL=return] dns\n",
        ),
        ("hosts: files docker # dns & doc/x\n", f"hosts: files docker {DOC} # dns & doc/x\n"),
        ("", f"hosts: files {DOC} dns\n"),
    ],
)
def test_doc_is_added_once_and_removal_restores_every_byte(tmp_path, before, after):
    root = Root(tmp_path, before)
    assert root.edit("add") == after
    assert root.edit("add") == after
    assert root.edit("remove") == before
    assert root.edit("remove") == before
    assert not (tmp_path / "var/lib/libnss-doc").exists()


@pytest.mark.parametrize(
    ("changed", "after"),
    [
        ("hosts: doc\n", "hosts:  files myhostname dns\n"),
        ("hosts: files doc\n", "hosts:  files myhostname dns\n"),
        (f"hosts: files wins {DOC} dns # mine\n", "hosts: files wins dns # mine\n"),
        ("hosts: docker doc dns doc\n", "hosts: docker dns\n"),
        ("hosts: files resolve\n", "hosts: files resolve\n"),
    ],
)
def test_removal_after_the_user_changed_the_line(tmp_path, changed, after):
    root = Root(tmp_path, "hosts:  files myhostname dns\n")
    root.edit("add")
    root.write(changed)
    assert root.edit("remove") == after


def test_bare_line_from_before_the_installation_gets_the_default(tmp_path):
    root = Root(tmp_path, "hosts: doc\n")
    assert root.edit("add") == "hosts: doc\n"
    assert root.edit("remove") == "hosts: files dns\n"


MDNS = "mdns4_minimal [NOTFOUND=return]"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"hosts: files {DOC} {MDNS} dns\n", f"hosts: files {MDNS} {DOC} dns\n"),
        (
            f"hosts:\t{DOC}\tmymachines {MDNS} libvirt resolve # x\r\n",
            f"hosts:\tmymachines\t{MDNS} libvirt {DOC} resolve # x\r\n",
        ),
        (f"hosts: {DOC} files dns\n", None),
        ("hosts: files doc mdns4 dns\n", None),
        (f"hosts: files dns # {DOC} mdns4 dns\n", None),
        ("", None),
    ],
)
def test_only_local_modules_that_doc_hides_are_moved(tmp_path, before, after):
    assert Root(tmp_path, before).edit("reorder") == (after or before)


def build_package(folder):
    """libnss-doc with its maintainer scripts, but with no module."""
    control, share = folder / "DEBIAN", folder / "usr/share/libnss-doc"
    for path in control, share:
        path.mkdir(parents=True)
    control.chmod(0o755)
    shutil.copy(ROOT / "packaging/edit-nsswitch", share)
    for name in "postinst", "prerm", "triggers":
        shutil.copy(ROOT / f"packaging/debian/libnss-doc.{name}", control / name)
        (control / name).chmod(0o755)
    fields = "Package: libnss-doc\nVersion: 1\nArchitecture: all\nMaintainer: -\nDescription: -\n"
    (control / "control").write_text(fields)
    run("dpkg-deb", "--root-owner-group", "--build", folder, check=True)
    return folder.with_suffix(".deb")


def test_debians_modules_come_before_doc_in_either_order(tmp_path, request):
    if not (downloads := packages.in_namespaces(request, "libnss-mdns", "libnss-mymachines")):
        return
    ours, theirs = build_package(tmp_path / "ours"), sorted(downloads.glob("*.deb"))
    for number, order in enumerate([[[ours], theirs], [theirs, [ours]], [[ours, *theirs]]]):
        folder = tmp_path / str(number)
        (folder / "var/lib/dpkg").mkdir(parents=True)
        root = Root(folder, "hosts: files dns\n")
        dpkg = ["dpkg", f"--root={folder}", f"--log={os.devnull}"]
        dpkg += ["--force-script-chrootless,depends"]
        for together in order:
            run(*dpkg, "--install", *together, check=True)
        assert root.file.read_text().endswith(f"hosts: files {MDNS} mymachines {DOC} dns\n")
        run(*dpkg, "--remove", "libnss-doc", check=True)
        assert root.file.read_text().endswith(f"hosts: files {MDNS} mymachines dns\n")
