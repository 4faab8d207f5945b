"""Compares `wheelyard check` with the dynamic loader, on the environments of real_environments.toml.

Usage: real_environments.py BINARY [NAME]...

Each is locked, installed and loaded, and its lock file and its folder are checked. One that fails to load must get an
error with its cause, and one that loads must get none. It needs Linux on x86_64, Python 3.11, the uv that tests/run
installs, and no GPU. About 25 GB of wheels are kept in target/real-environments. It exits with 1 on a difference.
"""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import tomllib

HERE = Path(__file__).resolve().parent
HOME = HERE.parent / "target/real-environments"
WHEELS = HOME / "wheels"
# With less room than this, the unpacked wheels are removed.
LEAST_FREE_BYTES = 20 << 30
UV = HERE.parent / "target/clients/bin/uv"
VARIABLES = os.environ | {"UV_CACHE_DIR": str(HOME / "uv"), "XDG_CACHE_HOME": str(HOME), "UV_PYTHON": sys.executable}
# What each environment's `load` may call.
PRELUDE = """
import base64, ctypes, glob, hashlib, importlib.metadata, sysconfig
def library(pattern):
    return ctypes.CDLL(glob.glob(sysconfig.get_path('platlib') + '/' + pattern)[0], ctypes.RTLD_GLOBAL)
def as_recorded(project):
    for file in importlib.metadata.files(project):
        if file.hash and file.suffix in ('.py', '.so'):
            digest = base64.urlsafe_b64encode(hashlib.sha256(file.read_binary()).digest()).decode()
            assert digest.rstrip('=') == file.hash.value, f'{file} is overwritten'
"""


def run(*command: str | Path, must_work: bool = True) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, capture_output=True, text=True, env=VARIABLES)
    if must_work and done.returncode != 0:
        sys.exit(f"{command} failed: {done.stderr[-2000:]}")
    return done


def lock(case: dict[str, Any], folder: Path) -> Path:
    last = [case["last"]] if "last" in case else []
    wanted, forced, locked = folder / "wanted.txt", folder / "forced.txt", folder / "pylock.toml"
    wanted.write_text("\n".join(case["packages"] + last))
    forced.write_text("\n".join(case.get("forced", [])))
    run(UV, "pip", "compile", wanted, "--override", forced, "--prerelease", "if-necessary-or-explicit", "-o", locked)
    return locked


def download(url: str) -> Path:
    path = WHEELS / unquote(url.rpartition("/")[2])
    if not path.exists():
        draft = path.with_suffix(".part")
        run("curl", "--silent", "--show-error", "--fail", "--location", "--create-dirs", "--output", draft, url)
        draft.rename(path)
    return path


def with_local_wheels(locked: Path) -> Path:
    """A copy of a lock file that names downloaded wheels. Most environments share their largest."""
    text = locked.read_text()
    urls = [wheel["url"] for package in tomllib.loads(text)["packages"] for wheel in package.get("wheels", [])]
    with ThreadPoolExecutor(4) as threads:
        for url, path in zip(urls, threads.map(download, urls), strict=True):
            text = text.replace(f'url = "{url}"', f'path = "{path}"')
    copy = locked.with_name("pylock.local.toml")
    copy.write_text(text)
    return copy


def install(case: dict[str, Any], locked: Path, venv: Path) -> None:
    if shutil.disk_usage(HOME).free < LEAST_FREE_BYTES:
        run(UV, "cache", "clean")
    run(UV, "venv", "--clear", venv)
    run(UV, "pip", "sync", "--python", venv, with_local_wheels(locked))
    if "last" in case:
        run(UV, "pip", "install", "--python", venv, "--reinstall", "--no-deps", case["last"])


def why_it_fails(case: dict[str, Any], venv: Path) -> str | None:
    """The last line that loading the environment prints, if that fails."""
    done = run(venv / "bin/python", "-c", PRELUDE + case["load"], must_work=False)
    if done.returncode == 0:
        return None
    return (done.stdout + done.stderr).strip().rpartition("\n")[2][:200]


def errors_in(binary: Path, what: Path, report: Path) -> set[str]:
    """Each as KIND:PACKAGE."""
    answer = run(binary, "check", what, "--find-links", WHEELS, "--json", must_work=False).stdout
    report.write_text(answer)
    errors = [finding for finding in json.loads(answer)["findings"] if finding["level"] == "error"]
    return {f"{finding['kind']}:{package}" for finding in errors for package in finding["packages"]}


def compare(binary: Path, name: str, case: dict[str, Any]) -> bool:
    """Prints how an environment fares, and gives whether `check` agrees with the loader."""
    folder = HOME / name
    folder.mkdir(parents=True, exist_ok=True)
    locked, venv = lock(case, folder), folder / "venv"
    install(case, locked, venv)
    failure = why_it_fails(case, venv)
    of_lock = errors_in(binary, locked, folder / "of-lock.json")
    of_venv = errors_in(binary, venv, folder / "of-venv.json")
    shutil.rmtree(venv)
    if failure is None:
        agrees = "cause" not in case and not of_lock and not of_venv
    else:
        agrees = case.get("cause") in of_lock & of_venv
    print(f"{'same' if agrees else 'DIFFERENT':9} {name}: {failure or 'loads'}", flush=True)
    if not agrees:
        print(f"          errors in the lock file: {sorted(of_lock)}, and installed: {sorted(of_venv)}", flush=True)
    return agrees


def main() -> int:
    binary, names = Path(sys.argv[1]).resolve(), sys.argv[2:]
    cases = tomllib.loads((HERE / "real_environments.toml").read_text())
    outcomes = [compare(binary, name, cases[name]) for name in names or cases]
    print(f"{outcomes.count(False)} of {len(outcomes)} environments differ.")
    return int(not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
