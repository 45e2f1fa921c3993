"""Checks that every #include of the given C files points down, as docs/architecture.md says."""

import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import Path

CORE = ("include/", "src/")
BASE = (*CORE, "daemon/base/")
SETUP = (*BASE, "daemon/config/", "daemon/keys/", "daemon/system/", "daemon/tls/")
SERVICES = (*SETUP, "daemon/format/", "daemon/text/")
QUIC = ("daemon/quic/load.h", "daemon/quic/quic.h")

# What each room may include besides itself. A file belongs to the first room that it lies in.
ROOMS: dict[str, tuple[str, ...]] = {
    "include/": (),
    "src/": CORE,
    "nss/": CORE,
    "daemon/base/": CORE,
    "daemon/format/": BASE,
    "daemon/text/": BASE,
    "daemon/config/": (*SETUP, "daemon/quic/load.h"),
    "daemon/keys/": SETUP,
    "daemon/system/": SETUP,
    "daemon/tls/": SETUP,
    "daemon/coap/": SERVICES,
    "daemon/quic/": SERVICES,
    "daemon/proxy/": (*SERVICES, "daemon/coap/"),
    "daemon/upstream/": (*SERVICES, "daemon/coap/", *QUIC),
    "daemon/resolve/": (*SERVICES, "daemon/upstream/upstream.h"),
    "daemon/listen/": (*SERVICES, "daemon/resolve/", "daemon/proxy/", *QUIC),
    "daemon/docctl/": (*CORE, "daemon/"),
    "daemon/main.c": (*CORE, "daemon/"),
    "daemon/service.": (*CORE, "daemon/"),
}

# The core makes do with these, but for the crypto port and what the daemon shares with the plugin.
HOSTED = ("src/port/", "src/host/")
FREESTANDING = ("limits.h", "stdbool.h", "stddef.h", "stdint.h", "string.h")

# Where each library's headers may appear.
LIBRARIES: dict[str, tuple[str, ...]] = {
    "ares": ("daemon/upstream/",),
    "cbor": ("daemon/format/",),
    "coap3/": ("daemon/coap/",),
    "gnutls/": ("daemon/quic/module/",),
    "json": ("daemon/",),
    "mbedtls/": ("src/port/",),
    "ngtcp2/": ("daemon/quic/module/",),
    "openssl/": ("src/port/", "daemon/"),
    "psa/": ("src/port/",),
    "systemd/": ("daemon/",),
}

INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)')


def may_include_own(file: str, room: str, header: str) -> bool:
    header = posixpath.normpath(header)
    if room == "src/" and header.startswith("src/host/"):
        return file.startswith("src/host/")
    return header.startswith((room, *ROOMS[room]))


def may_include_system(file: str, header: str) -> bool:
    for library, users in LIBRARIES.items():
        if header.startswith(library):
            return file.startswith(users)
    is_portable = file.startswith(CORE) and not file.startswith(HOSTED)
    return not is_portable or header in FREESTANDING


def may_include(file: str, room: str, header: str, *, quoted: bool) -> bool:
    if header.startswith("doc/"):
        return True
    if quoted or Path(header).exists():
        return may_include_own(file, room, header)
    return may_include_system(file, header)


def findings(file: str) -> Iterator[str]:
    room = next((room for room in ROOMS if file.startswith(room)), None)
    if room is None:
        yield f"{file}: in no room; add its folder to scripts/check_rooms.py"
        return
    for number, line in enumerate(Path(file).read_text(encoding="utf-8").splitlines(), 1):
        found = INCLUDE.match(line)
        if found and not may_include(file, room, found[2], quoted=found[1] == '"'):
            yield f"{file}:{number}: {room} may not include {found[2]}"


if __name__ == "__main__":
    report = "\n".join(finding for file in sys.argv[1:] for finding in findings(file))
    sys.exit(report or 0)
