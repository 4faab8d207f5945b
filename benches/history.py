"""What history costs: pages at a moment, today's pages and uploads as history grows, and a snapshot."""

import itertools
import json
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

from binaries import deflated, report
from client import Client, check, timed, wait_until
from compare import LOAD_SECONDS, TURNS_PER_ROUND
from servers import Wheelyard

PROJECT, FILES = "kernels", 2000
# Each yanks all files and takes that back, which makes two rows of history a file.
ROUNDS_OF_HISTORY = 5
UPLOADS, COLD_PAGES, SNAPSHOTS = 300, 5, 20
MOST_SNAPSHOTS = 10_000


class Subject:
    """A server with one project of 2,000 files, and a moment from the middle of its history."""

    def __init__(self, home: Path, binary: Path, running: ExitStack, rounds_of_history: int) -> None:
        self.home, self.server = home, Wheelyard(home, binary)
        self.numbers = itertools.count()
        running.callback(self.server.stop)
        self.server.start()
        (home / "wheels").mkdir()
        self.server.load([deflated(home / "wheels", f"1.{number}", []) for number in range(FILES)])
        self.server.client.post("channels/small", {})
        for number in range(rounds_of_history):
            if number == rounds_of_history // 2:
                self.moment = "main@" + datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
            for action in ("yank", "unyank"):
                self.server.client.post("change", {"action": action, "channel": "main", "select": [PROJECT]})
        self.settle()

    def settle(self) -> None:
        listing = "/api/v1/files?channel=main"
        wait_until(lambda: not any(file["pending"] for file in json.loads(self.server.client.get(listing))), "read", 90)
        time.sleep(0.5)

    def view(self, words: str) -> Client:
        return replace(self.server.client, simple=f"/{words}/simple/")

    def warm(self, home: str) -> float:
        client = self.view(home)
        check(len(client.links(PROJECT)) >= FILES, f"the page of {home} lacks files")
        return client.rate(client.page(PROJECT), LOAD_SECONDS // TURNS_PER_ROUND, "-H", "Accept-Encoding: gzip")

    def cold(self, home: str) -> float:
        """Milliseconds. No file has a label, so each new view is the same page, and not yet built."""
        views = [self.view(f"{home}/torch2.{next(self.numbers)}") for _ in range(COLD_PAGES)]
        return 1000 * timed(lambda: [view.get(view.page(PROJECT)) for view in views]) / COLD_PAGES

    def uploads(self) -> float:
        wheels = [deflated(self.home / "wheels", f"2.{next(self.numbers)}", []) for _ in range(UPLOADS)]
        rate = self.server.client.upload_small(wheels)
        self.settle()
        return rate

    def snapshot(self, channel: str) -> float:
        names = [f"s{next(self.numbers)}" for _ in range(SNAPSHOTS)]
        bodies: list[dict[str, object]] = [{"channel": channel, "name": name} for name in names]
        return 1000 * timed(lambda: [self.server.client.post("snapshots", body) for body in bodies]) / SNAPSHOTS

    def delete(self) -> float:
        """Milliseconds for 1,000 files. A dry run does all the work, and holds the lock as long."""
        body = {"action": "delete", "channel": "main", "select": [f"{PROJECT}<1.1000"], "dry_run": True}
        return 1000 * timed(lambda: self.server.client.post("change", body))


def history(folder: Path, binary: Path, rounds: int) -> None:
    with ExitStack() as running:
        short = Subject(folder / "short-history", binary, running, ROUNDS_OF_HISTORY)
        long = Subject(folder / "long-history", binary, running, 10 * ROUNDS_OF_HISTORY)

        def row(work: str, against: str, unit: str, pair: Callable[[], tuple[float, float]], target: str) -> None:
            report(work, against, unit, [pair() for _ in range(rounds * TURNS_PER_ROUND)], target)

        def warm(subject: Subject) -> tuple[float, float]:
            return subject.warm(subject.moment), subject.warm("main")

        def cold(subject: Subject) -> tuple[float, float]:
            return subject.cold(subject.moment), subject.cold("main")

        def tenfold(measure: Callable[[Subject], float]) -> Callable[[], tuple[float, float]]:
            return lambda: (measure(long), measure(short))

        print("\n| Work | Against | Wheelyard | Target |\n|---|---|---|---|")
        row("Warm page at a moment, rate", "today's", "a second", lambda: warm(long), "1")
        row("Cold page at a moment, 20,000 rows of history, time", "today's", "ms", lambda: cold(short), "at most 2")
        row("... 200,000 rows", "today's", "ms", lambda: cold(long), "at most 2")
        row("Today's cold page, 200,000 rows, time", "20,000", "ms", tenfold(lambda each: each.cold("main")), "1")
        row("Small uploads, 200,000 rows, rate", "20,000", "a second", tenfold(Subject.uploads), "1")
        row("A snapshot, time", "of no files", "ms", lambda: (long.snapshot("main"), long.snapshot("small")), "1")
        for number in range(MOST_SNAPSHOTS):
            short.server.client.post("snapshots", {"channel": "main", "name": f"n{number}"})
        row("`delete` of 1,000 files, 10,000 snapshots, time", "few", "ms", lambda: (short.delete(), long.delete()), "")
