"""Compares `wheelyard inspect` on real wheels with their projects' own word, and with cuobjdump, LLVM, binutils (nm
among them) and auditwheel.

Usage: real_wheels.py BINARY

It needs Python 3.11, Linux on x86_64, pip, binutils and micromamba. The wheels, about 8 GB, and the tools' answers are
kept in target/real-wheels. It prints each difference, and exits with 1 if there is one.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, TypedDict

import oracles
from known_answers import check_known_answers
from oracles import TOOLS, Library, run

WHEELS = TOOLS.parent / "real-wheels"
AUDITWHEEL = TOOLS / "auditwheel/bin/auditwheel"
PYTHON = "3.11"
# By the platform tag that their names hold.
PINS = {
    "manylinux1_x86_64": ["torch==2.5.1", "torchaudio==2.5.1", "torchvision==0.15.2", "torchvision==0.20.1"],
    "manylinux2014_x86_64": [
        "auto_gptq==0.7.1",
        "ctranslate2==3.24.0",
        "ctranslate2==4.5.0",
        "cupy_rocm_5_0==13.3.0",
        "numpy==2.1.3",
        "nvidia_cuda_runtime_cu12==12.4.127",
        "nvidia_nvjpeg_cu12==12.3.1.117",
        "ruff==0.8.0",
        "torchao==0.4.0",
        "torchao==0.9.0",
    ],
    "manylinux_2_24_x86_64": ["bitsandbytes==0.48.1"],
    "manylinux_2_28_x86_64": [
        "cryptography==43.0.3",
        "lmcache==0.3.5",
        "lmcache==0.5.7.post1",
        "pillow==11.0.0",
        "pyzmq==26.2.0",
        "xformers==0.0.28.post3",
    ],
    "manylinux2014_aarch64": ["pyyaml==6.0.2", "torchvision==0.20.1"],
    "manylinux2014_i686": ["markupsafe==3.0.2"],
    "musllinux_1_2_x86_64": ["markupsafe==3.0.2"],
    "win_amd64": ["auto_gptq==0.7.1", "bitsandbytes==0.43.0", "ctranslate2==4.5.0", "regex==2024.11.6"],
    "win32": ["markupsafe==3.0.2"],
    "macosx_11_0_arm64": ["pillow==11.0.0"],
    "macosx_10_9_universal2": ["markupsafe==3.0.2"],
    # The first two hold .NET assemblies.
    "any": ["clr_loader==0.2.7.post0", "pythonnet==3.0.5", "six==1.16.0"],
}
# Each wheel for Linux on x86_64 is checked against these.
TORCHES = ["torch==2.5.1", "torch==2.6.0"]
# The kinds of mismatch that a wheel really has, by its filename. Each needs its evidence from an oracle beside it.
REAL_MISMATCHES: dict[str, set[str]] = {}


class Expected(TypedDict):
    libraries: dict[str, Library]
    # The versions of glibc that auditwheel finds, if it reads such wheels.
    audited_glibc: list[str] | None


def install_tools() -> None:
    for program, home, packages in [
        (oracles.CUOBJDUMP, "cuda", ["cuda-nvcc-impl=12.9", "cuda-cudart-dev=12.9", "cuda-cuobjdump=12.9"]),
        (oracles.LLVM / "clang", "llvm", ["clang=20", "clang-tools=20", "lld=20", "llvm-tools=20"]),
    ]:
        if not program.exists():
            run("micromamba", "create", "-q", "-y", "-p", TOOLS / home, "-c", "conda-forge", *packages)
    if not AUDITWHEEL.exists():
        run(sys.executable, "-m", "venv", TOOLS / "auditwheel")
        run(AUDITWHEEL.with_name("pip"), "install", "--quiet", "auditwheel==6.8.2")


def fetch(pin: str, platform: str) -> Path:
    def kept() -> list[Path]:
        start = pin.replace("==", "-") + "-"
        return [path for path in sorted(WHEELS.glob(f"*{platform}*.whl")) if path.name.lower().startswith(start)]

    if not kept():
        choice = ["--no-deps", "--only-binary", ":all:", "--platform", platform, "--python-version", PYTHON]
        run(sys.executable, "-m", "pip", "download", "--quiet", *choice, "--dest", WHEELS, pin)
    return kept()[0]


def is_binary(member: IO[bytes]) -> bool:
    head = member.read(4096)
    if head.startswith(oracles.PE):
        return head.startswith(b"PE\0\0", int.from_bytes(head[60:64], "little"))
    return head.startswith((oracles.ELF, *oracles.MACH_O))


def libraries_of(wheel: Path) -> Iterator[tuple[str, Library]]:
    with zipfile.ZipFile(wheel) as archive, tempfile.TemporaryDirectory(dir=WHEELS) as folder:
        copy = Path(folder, "member")
        for name in archive.namelist():
            with archive.open(name) as member:
                if not is_binary(member):
                    continue
                member.seek(0)
                with copy.open("wb") as file:
                    shutil.copyfileobj(member, file)
            if library := oracles.read(copy):
                yield name, library


def audited_glibc(wheel: Path) -> list[str] | None:
    if "manylinux" not in wheel.name:
        return None
    symbols = json.loads(run(AUDITWHEEL, "show", "--json", wheel))["versioned_symbols"]
    return oracles.found(r'"GLIBC_([\d.]+)"', json.dumps(symbols))


def ask_oracles(wheel: Path) -> Expected:
    cache = wheel.with_suffix(".json")
    if not cache.exists():
        cache.write_text(json.dumps(Expected(libraries=dict(libraries_of(wheel)), audited_glibc=audited_glibc(wheel))))
    expected: Expected = json.loads(cache.read_text())
    return expected


def compare(what: str, ours: list[str], theirs: list[str]) -> Iterator[str]:
    if lacking := set(theirs) - set(ours):
        yield f"{what}: we lack {', '.join(sorted(lacking))}"
    if extra := set(ours) - set(theirs):
        yield f"{what}: only we have {', '.join(sorted(extra))}"


def differences(report: dict[str, Any], expected: Expected) -> Iterator[str]:
    ours, theirs = {library["path"]: library for library in report["libraries"]}, expected["libraries"]
    yield from compare("libraries", list(ours), list(theirs))
    for path in sorted(ours.keys() & theirs.keys()):
        for field in ("cubins", "ptx", "gfx", "needs"):
            yield from compare(f"{path}: {field}", ours[path][field], theirs[path][field])
    yield from compare("machines", report["machines"], [name for each in theirs.values() for name in each["machines"]])

    versions = {"readelf": [library["glibc"] for library in theirs.values() if library["glibc"]]}
    if expected["audited_glibc"] is not None:
        versions["auditwheel"] = expected["audited_glibc"]
    for oracle, needed in versions.items():
        if report["glibc"] != oracles.newest(needed):
            yield f"glibc: we say {report['glibc']}, and {oracle} {oracles.newest(needed)}"

    real = REAL_MISMATCHES.get(report["filename"], set())
    for mismatch in report["mismatches"]:
        if mismatch["kind"] not in real:
            yield f"false alarm, {mismatch['kind']}: {mismatch['message']}"
    for kind in real - {mismatch["kind"] for mismatch in report["mismatches"]}:
        yield f"a real mismatch was missed: {kind}"


def symbols_by_nm(wheel: Path) -> dict[str, dict[str, str]]:
    """The torch symbols that its libraries need and do not define, and all that torch's own libraries define."""
    cache = wheel.with_suffix(".nm.json")
    if not cache.exists():
        needed, defined, exported = set[str](), set[str](), set[str]()
        with zipfile.ZipFile(wheel) as archive, tempfile.TemporaryDirectory(dir=WHEELS) as folder:
            for name in ask_oracles(wheel)["libraries"]:
                copy = Path(archive.extract(name, folder))
                if "program interpreter" not in run("readelf", "--program-headers", copy):
                    needed.update(oracles.symbols(copy, "--undefined-only"))
                    own = oracles.symbols(copy, "--defined-only")
                    defined.update(own)
                    exported.update(own if copy.name.startswith(("libc10", "libtorch")) else [])
                copy.unlink()
        needs = oracles.torch_symbols(sorted(needed - defined))
        cache.write_text(json.dumps({"needs": needs, "exports": dict.fromkeys(exported, "")}))
    found: dict[str, dict[str, str]] = json.loads(cache.read_text())
    return found


def check_against(binary: str, torch: Path, wheels: list[Path]) -> int:
    """Demanglers differ in small ways, so the missing symbols are compared by their names without arguments."""

    def short(names: Iterable[str]) -> list[str]:
        return sorted(re.findall(r"(?:\w+::)+~?\w+|$", name)[0] or name for name in names)

    done = subprocess.run([binary, "inspect", *wheels, "--torch", torch, "--json"], capture_output=True, text=True)
    reports, exports, wrong = json.loads(done.stdout), symbols_by_nm(torch)["exports"], 0
    for report in reports:
        needs, ours = symbols_by_nm(WHEELS / report["filename"])["needs"], report["torch"]
        missing = short(text for name, text in needs.items() if name not in exports)
        is_flagged = any(mismatch["kind"] == "torch" for mismatch in report["mismatches"])
        is_same = (ours["needs"], short(ours["missing"]), is_flagged) == (len(needs), missing, bool(missing))
        if needs or not is_same:
            verdict = "same" if is_same else f"DIFFERS (we say {len(ours['missing'])} of {ours['needs']})"
            print(f"{verdict:7} {torch.name[:11]} lacks {len(missing):2} of {len(needs):3}  {report['filename']}")
        wrong += not is_same
    return wrong + (len(reports) != len(wheels))


def check(binary: str, wheel: Path, expected: Expected) -> list[str]:
    done = subprocess.run([binary, "inspect", wheel, "--json"], capture_output=True, text=True)
    if not done.stdout:
        return [f"inspect exited with {done.returncode}: {done.stderr.strip()}"]
    (report,) = json.loads(done.stdout)
    found = list(differences(report, expected))
    if done.returncode != (1 if report["mismatches"] else 0):
        found.append(f"inspect exited with {done.returncode} for {len(report['mismatches'])} mismatches")
    return found


def main() -> None:
    if len(sys.argv) != 2 or not shutil.which(sys.argv[1]):
        sys.exit(__doc__)
    wrong_verdicts = check_known_answers(sys.argv[1], WHEELS)
    install_tools()
    wheels = [fetch(pin, platform) for platform, pins in PINS.items() for pin in pins]
    libraries, wrong = 0, 0
    for wheel in wheels:
        expected = ask_oracles(wheel)
        found = check(sys.argv[1], wheel, expected)
        print(f"{'DIFFERS' if found else 'same':7} {len(expected['libraries']):3} libraries  {wheel.name}", flush=True)
        for difference in found:
            print(f"    {difference}")
        libraries += len(expected["libraries"])
        wrong += len(found)
    extensions = [wheel for wheel in wheels if re.search(r"^(?!torch-).*manylinux.*x86_64", wheel.name)]
    wrong += sum(check_against(sys.argv[1], fetch(pin, "manylinux1_x86_64"), extensions) for pin in TORCHES)
    print(f"{len(wheels)} wheels, {libraries} libraries, {wrong} differences.")
    sys.exit(1 if wrong or wrong_verdicts else 0)


if __name__ == "__main__":
    main()
