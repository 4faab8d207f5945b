"""What it costs to read wheels' binaries, and to serve pages by what they hold."""

import json
import random
import shutil
import statistics
import zipfile
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import corpus
from client import check, run, timed, wait_until
from compare import LOAD_SECONDS, TURNS_PER_ROUND, figure
from corpus import MIB, Wheel
from linking import cold_pages
from servers import TARGET, Wheelyard, clean_environment

TORCH = TARGET / "real-wheels/torch-2.5.1-cp311-cp311-manylinux1_x86_64.whl"
# It runs on an H100, and not on a T4.
LIBRARY = TARGET.parent / "tests/fixtures/native/cu12-sm80-sm90.so"
PROJECT, TAG = "kernels", "py3-none-linux_x86_64"


def deflated(folder: Path, version: str, members: Iterable[tuple[str, bytes]]) -> Wheel:
    path = folder / f"{PROJECT}-{version}-{TAG}.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members:
            archive.writestr(f"{PROJECT}/{name}", content)
        info = f"{PROJECT}-{version}.dist-info"
        archive.writestr(f"{info}/METADATA", corpus.core_metadata(PROJECT, version))
        archive.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {TAG}\n")
        archive.writestr(f"{info}/RECORD", "".join(f"{name},,\n" for name in [*archive.namelist(), f"{info}/RECORD"]))
    return Wheel(path)


def report(work: str, against: str, unit: str, pairs: list[tuple[float, float]], target: str) -> None:
    """A ratio is the median of each round's ratio."""
    ratios = [ours / theirs for ours, theirs in pairs]
    reference = f"{against}: {figure(statistics.median(theirs for _, theirs in pairs))} {unit}"
    ratio = f"{figure(statistics.median(ratios))} ({figure(min(ratios))} to {figure(max(ratios))})"
    print(f"| {work} | {reference} | {ratio} | {target} |", flush=True)


def beside_unzip(binary: Path, wheel: Path, rounds: int, has_libraries: bool) -> list[tuple[float, float]]:
    """Both have one core, and find the file in the page cache."""

    def inspect() -> None:
        (answer,) = json.loads(run(binary, "inspect", wheel, "--json", env=clean_environment()))
        check(bool(answer["libraries"]) == has_libraries, f"inspect is wrong about {wheel.name}")

    run("cksum", wheel)
    return [(timed(inspect), timed(lambda: run("unzip", "-tq", wheel))) for _ in range(rounds)]


def peak_mib(binary: Path, wheel: Path, folder: Path) -> float:
    """By GNU time, as the peak of a child of this process would start from this process's own."""
    kibibytes = folder / "peak"
    run("/usr/bin/time", "-f", "%M", "-o", kibibytes, binary, "inspect", wheel, env=clean_environment())
    return int(kibibytes.read_text()) / 1024


def page_rates(folder: Path, binary: Path, rounds: int) -> list[tuple[float, float]]:
    server = Wheelyard(folder / "server", binary)
    plain = server.client
    h100, t4 = (replace(plain, simple=f"/main/+{gpu}/simple/") for gpu in ("h100", "t4"))
    wheels = [deflated(folder, f"1.{number}", [("libkernels.so", LIBRARY.read_bytes())]) for number in range(10)]
    with ExitStack() as running:
        running.callback(server.stop)
        server.start()
        server.load(wheels)
        # Until a wheel is read, every view lists it.
        wait_until(lambda: t4.status(t4.page(PROJECT)) == 404 or not t4.links(PROJECT), "every wheel is read")
        check(len(h100.links(PROJECT)) == len(plain.links(PROJECT)) == 10, "a page lacks files")
        seconds = LOAD_SECONDS // TURNS_PER_ROUND
        return [
            (h100.rate(h100.page(PROJECT), seconds), plain.rate(plain.page(PROJECT), seconds))
            for _ in range(rounds * TURNS_PER_ROUND)
        ]


def first_downloads(folder: Path, binary: Path, rounds: int) -> list[tuple[float, float]]:
    """Seconds for torch through `+h100` and through no view. Each is by a new server, which must fetch it first."""
    upstream = Wheelyard(folder / "upstream", binary)
    torch = Wheel(TORCH)

    def first_download(simple: str) -> float:
        server = Wheelyard(folder / "cache", binary)
        with ExitStack() as running:
            running.callback(shutil.rmtree, server.home)
            running.callback(server.stop)
            server.start()
            server.cli("channel", "set", "main", "--upstream", upstream.client.url("/simple/"))
            client = replace(server.client, simple=simple)
            link = client.link(torch)
            return timed(lambda: client.download(link, torch))

    with ExitStack() as running:
        running.callback(upstream.stop)
        upstream.start()
        upstream.cli("publish", str(TORCH))
        upstream.cli("channel", "set", "main", "--public")
        # This waits until the upstream has read the wheel, which would take the core from the other server.
        upstream.cli("inspect", "torch")
        return [(first_download("/main/+h100/simple/"), first_download("/main/simple/")) for _ in range(rounds)]


def binaries(folder: Path, binary: Path, rounds: int) -> None:
    folder = folder / "binaries"
    folder.mkdir()
    print("\n| Work | Against | Wheelyard | Target |\n|---|---|---|---|")
    times = beside_unzip(binary, TORCH, rounds, has_libraries=True)
    report("`inspect` of torch 2.5.1, 906 MB, time", "`unzip -tq`", "s", times, "at most 1.2")
    print(f"| ... peak memory, MiB | | {figure(peak_mib(binary, TORCH, folder))} | under 100 |", flush=True)

    text = random.Random(0).randbytes(MIB // 2).hex().encode()
    data = deflated(folder, "0.1", ((f"data/{number}.txt", text) for number in range(1024)))
    times = beside_unzip(binary, data.path, rounds, has_libraries=False)
    report("`inspect` of 1,024 members of 1 MiB that are no binaries, time", "`unzip -tq`", "s", times, "")
    data.path.unlink()

    times = first_downloads(folder, binary, rounds)
    report("First download of torch 2.5.1 from an upstream through `+h100`, time", "without a GPU", "s", times, "")

    report("Warm 10-file page of `+h100`", "without a GPU", "a second", page_rates(folder, binary, rounds), "1")
    first, later = cold_pages(folder, binary, rounds * TURNS_PER_ROUND)
    report("Cold page of 2,000 wheels checked against torch, time", "without the check", "ms", later, "at most 2")
    report("... the first since the server started", "without the check", "ms", first, "at most 2")
