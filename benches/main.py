"""Measures Wheelyard beside nginx and its peers, and prints tables in Markdown. It needs about 50 GiB of disk."""

import argparse
import os
import signal
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from abuse.table import ROWS, abuse
from alone import crowd, replicas
from binaries import binaries
from compare import Comparison
from environments import environments
from feed import feed
from fleet import fleet
from history import history
from limits import bucket, counting, tls
from moving import moving
from scale import SIZES, scale
from servers import CLIENT_CORE, PEERS, RELEASE_BUILD, TARGET, Baseline, Nginx, Wheelyard

# In this order, the slow peers hold few files for as long as they can.
COMPARED = ["install", "download", "upload", "small-uploads", "pages", "mix", "latency"]
BY_THEMSELVES = [tls, counting, bucket, binaries, environments, history, feed, moving]
PARTS = [*COMPARED, "crowd", "replicas", "fleet", "scale", *(part.__name__ for part in BY_THEMSELVES), "abuse"]


def compare(parts: list[str], folder: Path, binary: Path, options: argparse.Namespace) -> None:
    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory(dir=folder)))
        wheelyard = Wheelyard(folder / "wheelyard", binary)
        baseline = [Baseline(folder / "baseline", options.baseline)] if options.baseline else []
        peers = [kind(folder / kind.name) for kind in PEERS if kind.name in options.peers]
        servers = [wheelyard, *baseline, Nginx(folder / "nginx", wheelyard), *peers]
        for server in servers:
            running.callback(server.stop)
            server.start()
            server.send(signal.SIGSTOP)
        (folder / "corpus").mkdir()
        comparison = Comparison(servers, wheelyard, folder / "corpus", options.rounds)
        comparison.print_heading()
        for part in parts:
            getattr(comparison, part.replace("-", "_"))()


def program(text: str) -> Path:
    if not (os.path.isfile(text) and os.access(text, os.X_OK)):
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return Path(text).resolve()


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("benches/run", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=5)
    peers = [kind.name for kind in PEERS]
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers, help="with no names, none (default: all)")
    parser.add_argument("--binary", type=program, metavar="PATH", help="measure this Wheelyard, and build none")
    parser.add_argument(
        "--baseline", type=program, metavar="PATH", help=f"another Wheelyard, for {', '.join(COMPARED)} and scale"
    )
    parser.add_argument("--files", type=int, nargs="+", default=SIZES, metavar="N", help="the sizes for scale")
    rows = [row.name for row in ROWS]
    parser.add_argument(
        "--rows", nargs="+", choices=rows, default=rows, metavar="ROW", help=f"of abuse, any of {', '.join(rows)}"
    )
    parser.add_argument("--needs", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.parts = options.parts or PARTS
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"{', '.join(unknown)} is no part. Choose from {', '.join(PARTS)}.")
    return options


def needs(options: argparse.Namespace) -> list[str]:
    """What benches/run must install, build or start first."""
    parts = set(options.parts)
    wanted = {
        "build": not options.binary,
        "real-wheels": "install" in parts,
        "torch": "binaries" in parts,
        "with-torch": "environments" in parts,
        "postgres": bool(parts & {"replicas", "fleet"}) or ("abuse" in parts and "prune-postgres" in options.rows),
        "s3": bool(parts & {"replicas", "bucket", "fleet"}),
        "pypiron": "fleet" in parts and "pypiron" in options.peers,
    }
    peers = options.peers if parts & set(COMPARED) else []
    return [*peers, *(need for need, is_wanted in wanted.items() if is_wanted)]


def main() -> None:
    options = read_options()
    if options.needs:
        print(*needs(options))
        return
    parts, binary = options.parts, options.binary or RELEASE_BUILD
    os.sched_setaffinity(0, {CLIENT_CORE})
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    # Beside the build, since the system's temporary folder may be in memory.
    with tempfile.TemporaryDirectory(dir=TARGET, prefix="benchmark-") as name:
        folder = Path(name)
        if compared := [part for part in COMPARED if part in parts]:
            compare(compared, folder, binary, options)
        if "crowd" in parts:
            crowd(folder, binary)
        if "replicas" in parts:
            replicas(folder, binary, min(options.rounds, 3))
        if "fleet" in parts:
            fleet(folder, binary, min(options.rounds, 3), "pypiron" in options.peers)
        if "scale" in parts:
            scale(folder, binary, min(options.rounds, 3), options.files, options.baseline)
        for part in BY_THEMSELVES:
            if part.__name__ in parts:
                part(folder, binary, options.rounds)
        if "abuse" in parts:
            abuse(folder, binary, options.rows)


if __name__ == "__main__":
    main()
