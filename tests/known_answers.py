"""Compares the verdicts on real wheels with what their projects say, as real_wheels.toml has it."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomllib
from oracles import run

ANSWERS = tomllib.loads(Path(__file__).with_name("real_wheels.toml").read_text())
GPUS = sorted({gpu for wheel in ANSWERS["gpu"] for gpu in wheel["runs"] + wheel["fails"]})
# These take nothing off a page.
HARMLESS_MISMATCHES = {"glibc", "platform"}


def fetch(filename: str, folder: Path) -> Path:
    if not (folder / filename).exists():
        name, version, *_, python, abi, platform = filename.removesuffix(".whl").split("-")
        python_version = f"3.{python.removeprefix('cp3')}" if python == abi else "3.11"
        choice = ["--platform", platform.split(".")[0], "--python-version", python_version, "--abi", abi]
        only_this = ["--no-deps", "--only-binary", ":all:", "--dest", str(folder), f"{name}=={version}"]
        run(sys.executable, "-m", "pip", "download", "--quiet", *choice, *only_this)
    return folder / filename


def wrong_verdicts(report: dict[str, Any], runs: list[str], fails: list[str]) -> Iterator[str]:
    for gpu in runs:
        if report["gpus"][gpu] == "no":
            yield f"it runs on {gpu}, and is hidden"
    for gpu in fails:
        if report["gpus"][gpu] != "no":
            yield f"it fails on {gpu}, and is offered as {report['gpus'][gpu]}"
    for mismatch in report["mismatches"]:
        if mismatch["kind"] not in HARMLESS_MISMATCHES:
            yield f"it runs, and is yanked: {mismatch['message']}"


def check_known_answers(binary: str, folder: Path) -> int:
    """Prints each wrong verdict, and gives their number."""
    ordinary = [{"file": filename, "runs": GPUS, "fails": []} for filename in ANSWERS["ordinary"]]
    wheels = ANSWERS["gpu"] + ordinary
    wrong = 0
    for wheel in wheels:
        command = [binary, "inspect", str(fetch(wheel["file"], folder)), "--json", "--gpu", ",".join(GPUS)]
        (report,) = json.loads(subprocess.run(command, capture_output=True, text=True).stdout)
        for finding in wrong_verdicts(report, wheel["runs"], wheel["fails"]):
            print(f"WRONG   {wheel['file']}: {finding}", flush=True)
            wrong += 1
    known = sum(len(wheel["runs"]) + len(wheel["fails"]) for wheel in ANSWERS["gpu"])
    print(f"{len(ANSWERS['gpu'])} GPU wheels with {known} known answers, {len(ordinary)} ordinary ones, {wrong} wrong.")
    return wrong
