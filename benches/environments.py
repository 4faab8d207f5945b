"""What it costs to check an environment: torch 2.5.1 and all that it needs, fetched from a server on loopback."""

import itertools
import json
import shutil
import statistics
from contextlib import ExitStack
from pathlib import Path

from binaries import report
from client import check, run, timed, wait_until
from compare import figure
from servers import TARGET, Wheelyard, clean_environment

WHEELS = TARGET / "real-wheels/with-torch"
CLIENTS = TARGET / "clients/bin"
MACHINE = ["--python", "cp311", "--glibc", "2.36", "--gpu", "h100"]
SAVED, GPUS = 100, ["t4", "a100", "l4", "h100", "b200"]
LOAD_SECONDS = 3


def is_judged(server: Wheelyard) -> bool:
    saved = json.loads(server.client.get("/api/v1/environments"))
    return all(one["judged_revision"] >= one["revision"] for one in saved)


def judge_again(server: Wheelyard, lock: Path, rounds: int) -> None:
    """A hundred copies of the lock file on ten machines, and a warm page beside them. The server has one core."""
    for gpu, driver in itertools.product(GPUS, ("550.54", "580.65")):
        server.cli("machine", "set", f"{gpu}-{driver}", "--gpu", gpu, "--driver", driver, "--glibc", "2.36")
    given = {"lock_file": lock.name, "texts": {lock.name: lock.read_text()}, "python": "cp311"}
    for number in range(SAVED):
        server.client.post("environments", {"name": f"project{number}", "channel": "main", "input": given})

    def wait() -> None:
        wait_until(lambda: is_judged(server), "all are judged", 3600, 0.5)

    def change_a_machine() -> None:
        server.cli("machine", "set", "t4-550.54", "--gpu", "t4", "--driver", f"550.{next(patches)}")

    patches = itertools.count()
    page = server.client.page("torch")
    wait()
    times, rates = [], []
    for _ in range(rounds):
        idle = server.client.rate(page, LOAD_SECONDS)
        change_a_machine()
        rates.append((server.client.rate(page, LOAD_SECONDS), idle))
        check(not is_judged(server), "the judging ended before the load did")
        wait()
        change_a_machine()
        times.append(timed(wait))
    saved = json.loads(server.client.get("/api/v1/environments"))
    failing = [standing["machine"] for standing in saved[0]["machines"] if standing["errors"]]
    check(failing == ["b200-550.54", "b200-580.65"], f"torch 2.5.1 is said to fail on {failing}")
    report(f"Warm page while {SAVED} environments are judged on 10 machines, rate", "idle", "a second", rates, "1")
    print(f"| ... time to judge them on an idle server, s | | {figure(statistics.median(times))} | |")
    print(f"| ... the server's peak memory, MiB | | {figure(server.memory_mib('VmHWM'))} | |")


def environments(folder: Path, binary: Path, rounds: int) -> None:
    folder = folder / "environments"
    folder.mkdir()
    wheels = sorted(WHEELS.glob("*.whl"))
    lock, caches, site, peak = (folder / name for name in ("pylock.toml", "caches", "site", "peak"))
    variables = clean_environment(XDG_CACHE_HOME=str(caches), UV_PYTHON=str(CLIENTS / "python"))

    def run_check() -> None:
        command: list[str | Path] = [binary, "check", lock, *MACHINE, "--json"]
        answer = json.loads(run("/usr/bin/time", "-f", "%M", "-o", peak, *command, env=variables))
        check(len(answer["environments"][0]["wheels"]) == len(wheels), "check has left a wheel out")

    def unzip() -> None:
        for wheel in wheels:
            run("unzip", "-tq", wheel)

    server = Wheelyard(folder / "server", binary)
    first, second, peaks = [], [], []
    with ExitStack() as running:
        running.callback(server.stop)
        server.start()
        server.cli("publish", str(WHEELS))
        server.cli("channel", "set", "main", "--public")
        # This waits until the server has read the wheels, which would take time from the downloads.
        server.cli("inspect", *{wheel.name.partition("-")[0] for wheel in wheels})
        (folder / "wanted.txt").write_text("torch")
        index = server.client.url("/simple/")
        run(CLIENTS / "uv", "pip", "compile", folder / "wanted.txt", "-i", index, "-o", lock, env=variables)
        for _ in range(rounds):
            shutil.rmtree(caches)
            first.append((timed(run_check), timed(unzip)))
            peaks.append(int(peak.read_text()) / 1024)
            sync = timed(lambda: run(CLIENTS / "uv", "pip", "sync", lock, "--target", site, env=variables))
            second.append((timed(run_check), sync))
            shutil.rmtree(site)

        print("\n| Work | Against | Wheelyard | Target |\n|---|---|---|---|")
        work = f"First `check` of torch 2.5.1 in {len(wheels)} wheels, time"
        report(work, "`unzip -tq`", "s", first, "at most 1")
        print(f"| ... peak memory, MiB | | {figure(max(peaks))} | under 300 |")
        report("Second `check`, time", "`uv pip sync` with an empty cache", "s", second, "under 0.05")
        judge_again(server, lock, rounds)
