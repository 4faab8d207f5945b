"""What it costs to check an environment: torch 2.5.1 and all that it needs, fetched from a server on loopback."""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path

from binaries import report
from client import check, run, timed
from compare import figure
from servers import TARGET, Wheelyard, clean_environment

WHEELS = TARGET / "real-wheels/with-torch"
CLIENTS = TARGET / "clients/bin"
MACHINE = ["--python", "cp311", "--glibc", "2.36", "--gpu", "h100"]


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
    report(f"First `check` of torch 2.5.1 in {len(wheels)} wheels, time", "`unzip -tq`", "s", first, "at most 1")
    print(f"| ... peak memory, MiB | | {figure(max(peaks))} | under 300 |")
    report("Second `check`, time", "`uv pip sync` with an empty cache", "s", second, "under 0.05")
