"""How long a gateway with many keys takes to get them, to start and to reload."""

import os
import time

from harness import cost, duration, experiment, table
from rig import Lab, docctl, free_port, namespaces, run

CASES = [("edhoc", 5_000), ("oscore", 100_000)]


def timed(action):
    started = time.monotonic()
    action()
    return time.monotonic() - started


def evict(folder):
    """Drops the files' contents from the page cache, as a reboot does."""
    for path in folder.iterdir():
        fd = os.open(path, os.O_RDONLY)
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(fd)


def row(kind, count):
    with Lab() as lab:
        folder, outbox = lab.dir / "devices", lab.dir / "outbox"
        folder.mkdir()
        outbox.mkdir()
        namespaces.empty_folder(outbox)
        lab.callback(run, "umount", "--lazy", outbox)
        uri = f"coap://127.0.0.1:{free_port()}/"
        listen = f"[Listen]\nURI={uri}\n{kind}={folder}\n"
        gateway = lab.docd(f"{listen}[Upstream]\nURI={cost.Origin(lab).uri}")
        names = "\n".join(f"meter-{i:06}" for i in range(count))
        add = ["device", "add", "-", "--kind", kind]
        adding = timed(lambda: gateway.docctl(*add, input=names, cwd=outbox, check=True))

        gateway.stop()
        reading = timed(lambda: run("grep", "-rq", "absent", folder))
        starting = timed(gateway.start)
        cpu, memory = cost.cpu_seconds(gateway.pid), cost.private_bytes(gateway.pid)
        gateway.stop()
        evict(folder)
        starting_cold = timed(gateway.start)
        key = [f"--{kind}", outbox / f"meter-{count - 1:06}.device.{kind}"]
        docctl("query", f"@{uri}", *key, "--state-directory", lab.dir, cost.name(1), check=True)
        revoking = timed(lambda: gateway.docctl("device", "revoke", "meter-000000", check=True))
        times = map(duration, (adding, revoking, starting, cpu, starting_cold, reading))
        cells = [f"{count:,} {kind.upper()}", *times, f"{memory / 2**20:.0f} MiB"]
        print(cells, flush=True)  # deleting the files takes a while yet
    return cells


def main():
    header = [
        "Keys",
        "Add all",
        "Revoke one",
        "Start",
        "Its CPU",
        "Start from the disk",
        "`grep -r`",
        "Memory",
    ]
    return table(header, [row(*case) for case in CASES])


if __name__ == "__main__":
    experiment(main)
