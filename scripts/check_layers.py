"""Checks that every #include of the given C files points down, as docs/architecture.md says."""

import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import Path

CORE = ("include/", "src/")
BASE = (*CORE, "daemon/base/")
SETUP = (*BASE, "daemon/config/", "daemon/keys/", "daemon/system/")
SERVICES = (*SETUP, "daemon/format/", "daemon/text/", "daemon/net/")
RESOLVER = (*SERVICES, "daemon/resolve/")

# What each layer may include besides itself. A file belongs to the first layer that it lies in.
LAYERS: dict[str, tuple[str, ...]] = {
    "include/": (),
    "src/": CORE,
    "nss/": CORE,
    "ports/": (),
    "daemon/base/": CORE,
    "daemon/format/": BASE,
    "daemon/text/": BASE,
    "daemon/config/": (*SETUP, "daemon/net/quic/load.h"),
    "daemon/keys/": (*SETUP, "daemon/format/"),
    "daemon/system/": SETUP,
    "daemon/net/": SERVICES,
    "daemon/upstream/": SERVICES,
    "daemon/resolve/": (*SERVICES, "daemon/upstream/upstream.h"),
    "daemon/links/": RESOLVER,
    "daemon/listen/": RESOLVER,
    "daemon/gateway/proxy/": (*SERVICES, "daemon/upstream/"),
    "daemon/gateway/": (*RESOLVER, "daemon/listen/"),
    "daemon/control/": (*RESOLVER, "daemon/links/", "daemon/listen/listener.h", "daemon/gateway/"),
    "daemon/main.c": (*CORE, "daemon/"),
    "daemon/service.": (*CORE, "daemon/"),
    "docctl/": (*CORE, "daemon/"),
}

# The core makes do with these, but for the crypto port and what the daemon shares with the plugin.
HOSTED = ("src/port/", "src/host/")
FREESTANDING = ("limits.h", "stdbool.h", "stddef.h", "stdint.h", "string.h")

# Where each library's headers may appear.
LIBRARIES: dict[str, tuple[str, ...]] = {
    "ares": ("daemon/upstream/bootstrap.c",),
    "cbor": ("daemon/format/",),
    "coap3/": ("daemon/upstream/coap/",),
    "gnutls/": ("daemon/net/quic/module/",),
    "json": ("daemon/", "docctl/"),
    "mbedtls/": ("src/port/",),
    "nghttp2/": ("daemon/net/http2", "daemon/upstream/https.c"),
    "ngtcp2/": ("daemon/net/quic/module/",),
    "openssl/": ("src/port/", "daemon/", "docctl/"),
    "psa/": ("src/port/",),
    "systemd/": ("daemon/", "docctl/"),
}

INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)')


def may_include_own(file: str, layer: str, header: str) -> bool:
    header = posixpath.normpath(header)
    if layer == "ports/":  # they are copied into other projects, so a header goes by its name alone
        return "/" not in header
    if layer == "src/" and header.startswith("src/host/"):
        return file.startswith("src/host/")
    return header.startswith((layer, *LAYERS[layer]))


def may_include_system(file: str, header: str) -> bool:
    for library, users in LIBRARIES.items():
        if header.startswith(library):
            return file.startswith(users)
    is_portable = file.startswith(CORE) and not file.startswith(HOSTED)
    return not is_portable or header in FREESTANDING


def may_include(file: str, layer: str, header: str, *, quoted: bool) -> bool:
    if header.startswith("doc/"):
        return True
    if quoted or Path(header).exists():
        return may_include_own(file, layer, header)
    return may_include_system(file, header)


def findings(file: str) -> Iterator[str]:
    layer = next((layer for layer in LAYERS if file.startswith(layer)), None)
    if layer is None:
        yield f"{file}: in no layer; add its folder to scripts/check_layers.py"
        return
    for number, line in enumerate(Path(file).read_text(encoding="utf-8").splitlines(), 1):
        found = INCLUDE.match(line)
        if found and not may_include(file, layer, found[2], quoted=found[1] == '"'):
            yield f"{file}:{number}: {layer} may not include {found[2]}"


if __name__ == "__main__":
    report = "\n".join(finding for file in sys.argv[1:] for finding in findings(file))
    sys.exit(report or 0)
