"""Measures Wheelyard beside nginx and its peers, and prints tables in Markdown. It needs about 50 GiB of disk."""

import argparse
import os
import signal
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from alone import crowd, replicas
from compare import Comparison
from scale import scale
from servers import CLIENT_CORE, PEERS, TARGET, Nginx, Wheelyard

# In this order, the slow peers hold few files for as long as they can.
COMPARED = ["install", "download", "upload", "small-uploads", "pages", "mix", "latency"]
PARTS = [*COMPARED, "crowd", "replicas", "scale"]


def compare(parts: list[str], peers: list[str], folder: Path, rounds: int) -> None:
    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory(dir=folder)))
        wheelyard = Wheelyard(folder / "wheelyard")
        others = [kind(folder / kind.name) for kind in PEERS if kind.name in peers]
        servers = [wheelyard, Nginx(folder / "nginx", wheelyard), *others]
        for server in servers:
            running.callback(server.stop)
            server.start()
            server.send(signal.SIGSTOP)
        names = [server.name for server in [wheelyard, *others]]
        print(f"| Work | Against | {' | '.join(names)} |\n|---|---|{'---|' * len(names)}")
        (folder / "corpus").mkdir()
        comparison = Comparison(servers, wheelyard, folder / "corpus", rounds)
        for part in parts:
            getattr(comparison, part.replace("-", "_"))()


def main() -> None:
    parser = argparse.ArgumentParser("benches/run", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=5)
    peers = [kind.name for kind in PEERS]
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    options = parser.parse_args()
    parts = options.parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"{', '.join(unknown)} is no part. Choose from {', '.join(PARTS)}.")
    os.sched_setaffinity(0, {CLIENT_CORE})
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    # Beside the build, since the system's temporary folder may be in memory.
    with tempfile.TemporaryDirectory(dir=TARGET, prefix="benchmark-") as name:
        folder = Path(name)
        if compared := [part for part in COMPARED if part in parts]:
            compare(compared, options.peers, folder, options.rounds)
        if "crowd" in parts:
            crowd(folder)
        if "replicas" in parts:
            replicas(folder, min(options.rounds, 3))
        if "scale" in parts:
            scale(folder, min(options.rounds, 3))


if __name__ == "__main__":
    main()
