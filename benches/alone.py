"""Work that is measured on Wheelyard alone."""

import asyncio
import os
import random
import resource
import statistics
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import corpus
from client import Client, check, timed, wait_until
from compare import LOAD_SECONDS, figure, timed_on_quiet_disk
from servers import Wheelyard

LIVE, STALLED_OF_EACH_KIND = 4100, 300
# Past the default body-timeout.
CROWD_SECONDS = 70


def crowd(folder: Path) -> None:
    """A large upload's memory, and then 5,000 connections."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    server, wheel = Wheelyard(folder / "crowd"), corpus.large(folder, "crowd")
    with ExitStack() as running:
        running.callback(server.stop)
        server.start()
        server.load([wheel])
        print(f"\nPeak memory of a new server after a 1 GiB upload: {server.memory_mib('VmHWM'):.0f} MiB.")
        outcomes = asyncio.run(attend(server.client, server.client.link(wheel)))
        counts = ", ".join(f"{count:,} {outcome}" for outcome, count in sorted(outcomes.items()))
        print(f"5,000 connections for {CROWD_SECONDS} s: {counts}. Peak memory {server.memory_mib('VmHWM'):.0f} MiB.")


async def attend(client: Client, large_file: str) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    end = time.monotonic() + CROWD_SECONDS

    def head(method: str, path: str, more: str = "") -> bytes:
        return f"{method} {path} HTTP/1.1\r\nHost: x\r\nAuthorization: {client.authorization}\r\n{more}\r\n".encode()

    async def live() -> None:
        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", client.port)
            while time.monotonic() < end:
                writer.write(head("GET", client.page("crowd")))
                headers = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 10)
                page = await reader.readexactly(int(headers.split(b"content-length: ")[1].split()[0]))
                outcomes["right answers" if b"crowd-1.0" in page else "WRONG answers"] += 1
                await asyncio.sleep(random.uniform(0.5, 1.5))
            writer.close()
        except (OSError, EOFError, asyncio.TimeoutError):
            outcomes["live ones FAILED"] += 1

    async def stalled(sent: bytes) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", client.port)
        writer.write(sent)
        await asyncio.sleep(end - time.monotonic())
        try:
            # What the buffers held, and then the end. A download that is still open would give more.
            await asyncio.wait_for(reader.readexactly(32 << 20), 5)
            outcomes["stalled ones STILL OPEN"] += 1
        except asyncio.TimeoutError:
            outcomes["stalled ones STILL OPEN"] += 1
        except (OSError, EOFError):
            outcomes["stalled ones timed out"] += 1
        writer.close()

    form = "Content-Type: multipart/form-data; boundary=x\r\nContent-Length: 1000\r\n"
    kinds = [b"GET /main/ HTTP/1.1\r\n", head("POST", client.upload_path, form) + b"--x", head("GET", large_file)]
    await asyncio.gather(*(live() for _ in range(LIVE)), *(stalled(sent) for sent in kinds * STALLED_OF_EACH_KIND))
    return outcomes


def replicas(folder: Path, rounds: int) -> None:
    pair = [Wheelyard(folder / name) for name in ("one", "two")]
    with ExitStack() as running:
        for server in pair:
            server.variables |= {
                "WHEELYARD_DATABASE": f"{os.environ['TEST_POSTGRES_URL']}/postgres",
                "WHEELYARD_STORAGE": "s3://wheels/benchmark",
                "AWS_ENDPOINT_URL": os.environ["TEST_S3_ENDPOINT"],
                "AWS_ACCESS_KEY_ID": "test-key",
                "AWS_SECRET_ACCESS_KEY": "test-secret",
            }
            running.callback(server.stop)
            server.start()
        pair[0].load([corpus.small(folder / "shared", "few", f"1.{number}") for number in range(10)])
        found = [replicas_round(pair[0].client, pair[1].client, folder / "shared", number) for number in range(rounds)]
        print("\n| Two replicas | |\n|---|---|")
        for work in found[0]:
            print(f"| {work} | {figure(statistics.median(sample[work] for sample in found))} |")
        print(f"| Peak memory of either, MiB | {max(server.memory_mib('VmHWM') for server in pair):.0f} |", flush=True)


def replicas_round(one: Client, two: Client, folder: Path, number: int) -> dict[str, float]:
    found, project = {}, f"shared{number}"
    check(len(two.links("few")) == 10, "the other replica lacks files")
    found["10-file page, a second"] = two.rate(two.page("few"), LOAD_SECONDS)
    wheels = [corpus.small(folder, project, f"1.{version}") for version in range(401)]
    found["Small uploads, 8 clients, a second"] = one.upload_small(wheels[:-1])
    two.link(wheels[-2])
    one.upload_small(wheels[-1:])
    seen = timed(lambda: wait_until(lambda: len(two.links(project)) == 401, "the other lists it", pause=0.002))
    found["From an upload's 200 until the other lists it, ms"] = seen * 1000
    large = corpus.large(folder, f"large{number}")
    found["1 GiB upload, s"] = timed_on_quiet_disk(one.upload_command(large))
    path = two.link(large)
    found["1 GiB download through the other, s"] = timed(lambda: two.download(path, large))
    large.path.unlink()
    return found
