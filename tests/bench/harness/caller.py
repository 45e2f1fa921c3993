"""A program that times getaddrinfo, as glibc runs it for any other. It needs no other module.

    caller.py NSSWITCH-SERVICE NAME-SERVER SECONDS-APART|in-turn NAME...

Run it in a mount namespace of its own. Each call has a thread, so that a slow one holds up no
other, unless they go in turn. It prints [[seconds, [address...]]...] as JSON.
"""

import json
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor


def cover(path, text):
    with tempfile.NamedTemporaryFile("w") as file:
        print(text, file=file, flush=True)
        subprocess.run(["mount", "--bind", file.name, path], check=True)


def call(name):
    started = time.monotonic()
    try:
        found = socket.getaddrinfo(name.encode(), None, socket.AF_UNSPEC, socket.SOCK_STREAM)
    except socket.gaierror:
        found = []
    return time.monotonic() - started, sorted(entry[4][0] for entry in found)


def main(service, name_server, interval, *names):
    cover("/etc/nsswitch.conf", f"hosts: {service}")
    cover("/etc/resolv.conf", f"nameserver {name_server}\nsearch .")
    if interval == "in-turn":
        print(json.dumps([call(name) for name in names]))
        return
    with ThreadPoolExecutor(len(names)) as pool:
        calls = []
        for name in names:
            calls.append(pool.submit(call, name))
            time.sleep(float(interval))
    print(json.dumps([call.result() for call in calls]))


if __name__ == "__main__":
    main(*sys.argv[1:])
