"""Debian's source packages, kept in the build folder. apt's own state is not touched."""

import fcntl
import os
import platform
import shutil

from rig import BUILD, require, require_program, run

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def _download(package, suite, folder):
    def apt_get(*arguments):
        result = run(require_program("apt-get"), *arguments, cwd=folder, env=dict(os.environ))
        require(result.returncode == 0, f"cannot download {package}: {result.stderr}")
        return result.stdout

    mirrors = apt_get("indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    require(mirrors, "apt has no Debian mirror")
    state = folder.parent / f"apt-{suite}"
    (state / "partial").mkdir(parents=True, exist_ok=True)
    sources = folder / "sources.list"
    sources.write_text(f"deb-src [signed-by={KEYRING}] {mirrors[0]} {suite} main\n")
    settings = [f"Dir::Etc::SourceList={sources}", "Dir::Etc::SourceParts=-"]
    settings += [f"Dir::State::Lists={state}", f"Dir::Cache={state}"]
    options = [f"-o{setting}" for setting in settings]
    apt_get(*options, "update", "--error-on=any")
    apt_get(*options, "source", "--download-only", package)


def debian_source(package, suite=None):
    """The package's tree, by default as this machine's release has it."""
    suite = suite or platform.freedesktop_os_release().get("VERSION_CODENAME")
    folder = BUILD / f"sources/{package}-{suite}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "tree").exists():
            _download(package, suite, folder)
            shutil.rmtree(folder / "unpacking", ignore_errors=True)
            unpack = (require_program("dpkg-source"), "-x", next(folder.glob("*.dsc")))
            run(*unpack, folder / "unpacking", check=True)
            (folder / "unpacking").rename(folder / "tree")
    return folder / "tree"
