"""A cluster whose nodes all install at the same moment."""

import json
import os
import random
import shutil
import signal
import socket
import socketserver
import ssl
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import corpus
from client import check, run, timed, wait_until
from compare import figure
from corpus import Wheel
from limits import certify
from nodes import Request, Target, run_nodes
from servers import TARGET, Nginx, Pypiron, Server, Wheelyard, allow_many_connections, clean_environment

NODES, CONNECTIONS, REAL_NODES = 1000, 8, 3
# In kB: a hundredth of torch 2.5.1 and its large dependencies, and then small wheels.
SIZES = [9060, 6650, 3630, 2110, 2090, 2070, 1890, 1280, 560, 250, 210, 140, *range(10, 100, 5)]
BURST_BYTES = 400_000
# Under the usual limit on a process's open files.
CONNECTIONS_PER_PROCESS = 10_000


@dataclass
class Outcome:
    seconds: float
    cpu_seconds: float
    retried: Counter[str]
    failed: Counter[str]


def describe(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} ({reason})" for reason, count in counts.most_common()) or "0"


@contextmanager
def started(server: Server) -> Iterator[None]:
    try:
        server.start()
        yield
    finally:
        server.stop()


class CountedBucket(socketserver.ThreadingTCPServer):
    """Stands before the S3 server, and counts the reads of objects."""

    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.reads: list[bytes] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def copy(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while chunk := source.recv(1 << 20):
                if chunk.startswith(b"GET /wheels/fleet/blobs/"):
                    self.reads.append(chunk.split()[1])
                sink.sendall(chunk)
            sink.shutdown(socket.SHUT_WR)

    def finish_request(self, request: socket.socket | tuple[bytes, socket.socket], client_address: object) -> None:
        assert isinstance(request, socket.socket)
        with socket.create_connection(("127.0.0.1", int(os.environ["TEST_S3_ENDPOINT"].rsplit(":")[-1]))) as bucket:
            threading.Thread(target=self.copy, args=(bucket, request), daemon=True).start()
            self.copy(request, bucket)


class Cluster:
    def __init__(self, folder: Path, binary: Path) -> None:
        self.folder, self.binary = folder, binary
        self.wheels = [self.wheel(f"part{number}", size * 1000) for number, size in enumerate(SIZES)]
        pins = [f"{wheel.project}==1.0 --hash=sha256:{wheel.sha256}\n" for wheel in self.wheels]
        (folder / "pins.txt").write_text("".join(pins))

    def wheel(self, name: str, size: int) -> Wheel:
        return corpus.save(self.folder / "wheels", name, "1.0", "py3", iter([random.Random(name).randbytes(size)]))

    def requests(self, server: Server) -> list[Request]:
        """The pages, and then the files."""
        pages: list[Request] = [(server.client.page(wheel.project), None) for wheel in self.wheels]
        return pages + [(server.client.link(wheel), wheel.path.stat().st_size) for wheel in self.wheels]

    def real_node(self, server: Server, number: int) -> bool:
        """Whether uv installs all the wheels, with the right hashes."""
        site = self.folder / f"site{number}"
        flags = ["--no-cache", "--no-config", "--require-hashes", "--python", sys.executable, "--target", str(site)]
        command = [str(TARGET / "clients/bin/uv"), "pip", "install", *flags, "--index-url", server.index_url()]
        time.sleep(1 + number)
        done = subprocess.run(
            [*command, "-r", "pins.txt"], cwd=self.folder, env=clean_environment(), capture_output=True
        )
        shutil.rmtree(site, ignore_errors=True)
        return done.returncode == 0

    def install(self, server: Server) -> Outcome:
        requests = self.requests(server)
        target = Target([server.port], server.client.authorization)
        cpu_before = server.cpu_seconds()
        began = time.perf_counter()
        with ThreadPoolExecutor(REAL_NODES) as pool:
            real_nodes = [pool.submit(self.real_node, server, number) for number in range(REAL_NODES)]
            run_nodes(target, requests, NODES - REAL_NODES, CONNECTIONS)
            target.failed.update("uv" for node in real_nodes if not node.result())
        return Outcome(time.perf_counter() - began, server.cpu_seconds() - cpu_before, target.retried, target.failed)

    def loaded(self, server: Wheelyard) -> Wheelyard:
        """Gives it the wheels, and stops it once it has read them."""
        with started(server):
            server.load(self.wheels)
            server.cli("inspect", "part*", "--channel", "main")
        return server

    def compare(self, rounds: int, with_pypiron: bool) -> None:
        first = self.loaded(Wheelyard(self.folder / "first", self.binary))
        nginx, pypiron = Nginx(self.folder / "nginx", first), Pypiron(self.folder / "pypiron")
        with started(first):
            nginx.load(self.wheels)
        on_bucket, bucket = Wheelyard(self.folder / "bucket", self.binary), CountedBucket()
        on_bucket.use_bucket("fleet")
        on_bucket.variables["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{bucket.server_address[1]}"
        self.loaded(on_bucket)

        def alone(server: Server) -> tuple[Outcome, int | None, float]:
            with started(server):
                return self.install(server), None, server.memory_mib("VmHWM")

        def from_bucket() -> tuple[Outcome, int | None, float]:
            shutil.rmtree(on_bucket.data / "bucket-cache")
            bucket.reads.clear()
            outcome, _, memory = alone(on_bucket)
            return outcome, len(bucket.reads), memory

        def through_second() -> tuple[Outcome, int | None, float]:
            shutil.rmtree(self.folder / "second", ignore_errors=True)
            second = Wheelyard(self.folder / "second", self.binary)
            with started(first), started(second):
                second.cli("channel", "set", "main", "--upstream", first.index_url())
                before = downloads_of(first)
                return self.install(second), downloads_of(first) - before, second.memory_mib("VmHWM")

        rows: dict[str, Callable[[], tuple[Outcome, int | None, float]]] = {
            "nginx": lambda: alone(nginx),
            "Wheelyard, from a folder": lambda: alone(first),
            "... from a bucket, with no copy yet": from_bucket,
            "... through a second one, with a cold cache": through_second,
        }
        if with_pypiron:
            with started(pypiron):
                pypiron.load(self.wheels)
                self.requests(pypiron)
            rows["pypiron"] = lambda: alone(pypiron)
        samples = [{name: measure() for name, measure in rows.items()} for _ in range(rounds)]
        self.report(samples)

    def report(self, samples: list[dict[str, tuple[Outcome, int | None, float]]]) -> None:
        print(
            f"\n| {NODES:,} nodes | Time, s | To nginx (goal: 1.1) | Server's CPU, s | Peak, MiB | Sent again ", end=""
        )
        print(f"| Errors (goal: 0) | Reads of the {len(SIZES)} files (goal: {len(SIZES)}) |\n{'|---' * 8}|")
        for name in samples[0]:
            outcomes = [sample[name][0] for sample in samples]
            ratios = [sample[name][0].seconds / sample["nginx"][0].seconds for sample in samples]
            cells = [
                figure(statistics.median(outcome.seconds for outcome in outcomes)),
                f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
                figure(statistics.median(outcome.cpu_seconds for outcome in outcomes)),
                f"{max(sample[name][2] for sample in samples):.0f}",
                describe(sum((outcome.retried for outcome in outcomes), Counter())),
                describe(sum((outcome.failed for outcome in outcomes), Counter())),
                str(max(sample[name][1] or 0 for sample in samples) or ""),
            ]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)

    def bursts(self) -> None:
        server, wheel = Wheelyard(self.folder / "burst", self.binary), self.wheel("burst", BURST_BYTES)
        with started(server):
            server.load([wheel])
            request = (server.client.link(wheel), wheel.path.stat().st_size)
        key, certificate = certify(self.folder)
        server.variables |= {"WHEELYARD_TLS_CERT": str(certificate), "WHEELYARD_TLS_KEY": str(key)}
        print("\n| TLS downloads at once | Time, s | Peak, MiB (goal: 512) | Sent again | Errors (goal: 0) |")
        print("|---|---|---|---|---|")
        for count, retries in [(5000, 0), (20_000, 3)]:
            target = Target([server.port], server.client.authorization, retries=retries)
            processes = -(-count // CONNECTIONS_PER_PROCESS)
            with started(server), ProcessPoolExecutor(processes) as pool:
                began = time.perf_counter()
                parts = [pool.submit(burst, target, certificate, request, count // processes) for _ in range(processes)]
                retried = sum((part.result().retried for part in parts), Counter[str]())
                failed = sum((part.result().failed for part in parts), Counter[str]())
                figures = f"{figure(time.perf_counter() - began)} | {server.memory_mib('VmHWM'):.0f}"
            print(
                f"| {count:,}, with {retries} retries | {figures} | {describe(retried)} | {describe(failed)} |",
                flush=True,
            )

    def rolling_restart(self) -> None:
        run("psql", f"{os.environ['TEST_POSTGRES_URL']}/postgres", "-c", "CREATE DATABASE restarted")
        pair = [Wheelyard(self.folder / name, self.binary) for name in ("one", "two")]
        with ExitStack() as running:
            for server in pair:
                server.variables["WHEELYARD_DATABASE"] = f"{os.environ['TEST_POSTGRES_URL']}/restarted"
                server.use_bucket("restarted")
                running.enter_context(started(server))
            pair[0].load(self.wheels)
            requests = self.requests(pair[1])
            target = Target([server.port for server in pair], pair[0].client.authorization)
            waves = 0
            with ThreadPoolExecutor(1) as pool:
                restarts = pool.submit(lambda: [timed(partial(restart, server, target)) for server in pair])
                while not restarts.done():
                    run_nodes(target, requests, NODES, CONNECTIONS)
                    waves += 1
                times = " and ".join(figure(seconds) for seconds in restarts.result())
        print(f"\nTwo replicas were restarted in turn, in {times} s, while {waves * NODES:,} nodes installed.", end=" ")
        print(f"Sent again: {describe(target.retried)}. Errors (goal: 0): {describe(target.failed)}.", flush=True)


def downloads_of(server: Server) -> int:
    """Of wheels. uv also asks for their metadata."""
    return sum(row["downloads"] for row in json.loads(server.client.get("/api/v1/downloads")))


def burst(target: Target, certificate: Path, request: Request, count: int) -> Target:
    target.tls = ssl.create_default_context(cafile=certificate)
    run_nodes(target, [request], count, 1)
    target.tls = None
    return target


def restart(server: Server, target: Target) -> None:
    """As Kubernetes does it: no new connections, a pause, SIGTERM, and new connections once it is ready again."""
    time.sleep(2)
    target.ports.remove(server.port)
    time.sleep(1)
    server.send(signal.SIGTERM)
    check(server.process.wait(90) == 0, "a replica did not stop cleanly")
    server.start()
    wait_until(lambda: server.client.status("/ready/reads") == 200, "it is ready")
    target.ports.append(server.port)


def fleet(folder: Path, binary: Path, rounds: int, with_pypiron: bool) -> None:
    allow_many_connections()
    (folder / "fleet").mkdir()
    cluster = Cluster(folder / "fleet", binary)
    cluster.compare(rounds, with_pypiron)
    cluster.bursts()
    cluster.rolling_restart()
