"""Runs the ```console blocks of the README and docs/, and checks their links. Usage: guides.py BINARY [PAGE]...

Each page gets a new folder with the sample wheels and a server of its own. In a block:

- `$ ` starts a command, and the lines below it are its output. `...` stands for any text, or alone for any lines.
- A command must succeed, unless it ends with `# exits with N`.
- `wheelyard serve` stops the page's server, and starts it with those flags.

A ```toml block whose first line is `# NAME.toml` is saved under that name first.
A page that has `$DEVPI` gets a real devpi.
"""

import functools
import hashlib
import http.server
import itertools
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLIENTS = ROOT / "target/clients/bin"
PATIENCE = 30
# The server reads folders in the background, so these are repeated until they show what the page does.
POLLED = ("wheelyard drops",)
VARYING = {
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d)?(\.\d+)?Z?": "TIME",
    r"\b[0-9a-f]{12,}\b": "HASH",
    r"127\.0\.0\.1:\d+": "ADDRESS",
    r"[ \t]+": " ",
}


def wheel(
    folder: Path,
    name: str,
    version: str,
    python: str = "py3",
    requires: str = "",
    code: str = "",
    library: str = "",
    platform: str = "manylinux_2_28_x86_64",
) -> Path:
    other_tags = {"py3": "py3-none-any", "abi3": f"cp310-abi3-{platform}"}
    tag = other_tags.get(python, f"{python}-{python}-{platform}")
    info = f"{name}-{version}.dist-info"
    members = {
        f"{name}.py": code,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        + "".join(f"Requires-Dist: {requirement}\n" for requirement in requires.split()),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
        f"{info}/RECORD": "",
    }
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / f"{name}-{version}-{tag}.whl"
    with zipfile.ZipFile(file, "w") as archive:
        for path, text in members.items():
            archive.writestr(zipfile.ZipInfo(path), text)
        if library:
            content = (ROOT / "tests/fixtures/native" / library).read_bytes()
            archive.writestr(zipfile.ZipInfo(f"{name}/lib{name}.so"), content)
    return file


def write_page(root: Path, folder: str, files: list[Path], attributes: str = "") -> None:
    """A project's page, with links from the root of the server, as PyTorch's index has them."""
    links = []
    for file in files:
        path = str(file.relative_to(root)).replace("+", "%2B")
        sha256 = hashlib.sha256(file.read_bytes()).hexdigest()
        links.append(f'<a href="/{path}#sha256={sha256}"{attributes}>{file.name}</a><br/>')
    (root / folder).mkdir(parents=True, exist_ok=True)
    (root / folder / "index.html").write_text("\n".join(links))


def write_public_indexes(root: Path) -> None:
    """Stand-ins for PyPI, PyTorch's index and the malware feed."""
    whl = root / "whl"
    mac = "macosx_14_0_arm64"
    torches = {
        "cpu": [
            wheel(whl / "cpu", "torch", "2.14.0+cpu", "abi3", "filelock"),
            wheel(whl / "cpu", "torch", "2.14.0", "abi3", "filelock", platform=mac),
        ],
        "cu130": [wheel(whl / "cu130", "torch", "2.14.0+cu130", "abi3", "filelock triton")],
        "rocm7.14": [wheel(whl / "rocm7.14", "torch", "2.14.0+rocm7.14", "abi3", "filelock triton-rocm rocm")],
    }
    for cuda in ("cu118", "cu128"):
        torches[cuda] = [wheel(whl / cuda, "torch", f"2.7.0+{cuda}", "cp312", "filelock")]
    for accelerator, files in torches.items():
        write_page(root, f"whl/{accelerator}/torch", files)
    for accelerator, file in [
        ("cu130", wheel(whl, "triton", "3.8.0", "abi3")),
        ("rocm7.14", wheel(whl, "triton_rocm", "3.8.0", "abi3")),
        ("rocm7.14", wheel(whl, "rocm", "7.14.0", requires="rocm-sdk-core")),
        ("rocm7.14", wheel(whl, "rocm_sdk_core", "7.14.0")),
    ]:
        project = file.name.split("-")[0].replace("_", "-")
        write_page(root, f"whl/{project}", [file])
        write_page(root, f"whl/{accelerator}/{project}", [file])

    for folder in [whl, *(whl / accelerator for accelerator in torches)]:
        names = [below.name for below in folder.iterdir() if below.is_dir()]
        (folder / "index.html").write_text("".join(f'<a href="{name}/">{name}</a><br/>' for name in names))

    packages = root / "packages"
    for project, file in {
        "filelock": wheel(packages, "filelock", "3.18.0"),
        "pip": wheel(packages, "pip", "26.0"),
        "triton": wheel(packages, "triton", "3.8.0", "abi3"),
    }.items():
        write_page(root, f"simple/{project}", [file], ' data-upload-time="2025-03-14T07:11:39Z"')

    (root / "osv").mkdir()
    affected = {"package": {"ecosystem": "PyPI", "name": "evil"}, "versions": ["1.0"]}
    with zipfile.ZipFile(root / "osv/all.zip", "w") as feed:
        feed.writestr("MAL-2026-1.json", json.dumps({"id": "MAL-2026-1", "affected": [affected]}))


def write_samples(home: Path) -> None:
    for cuda in ("cu118", "cu128"):
        for python in ("cp311", "cp312"):
            wheel(home / "dist", "kern", f"1.2.0+{cuda}", python)
            wheel(home / ("late" if (cuda, python) == ("cu128", "cp312") else "next"), "kern", f"1.3.0+{cuda}", python)
        wheel(home / "accelerated", "ops", f"1.0+{cuda}", requires="filelock")
        wheel(home / f"bucket/{cuda}", "xformers", "0.0.28", "cp312", code=f"# for {cuda}\n")
    for day in (1, 2, 3, 4):
        wheel(home / "nightlies", "kern", f"1.3.0.dev{day}+cu128", "cp312")
    wheel(home / "rebuilt", "kern", "1.2.0+cu118", "cp312", code="# built again\n")
    wheel(home / "built", "attn", "1.0", "cp312", library="cu12-sm75-sm80.so")
    wheel(home / "built", "attn", "2.0", "cp312", library="cu12-sm80-sm90.so")
    for minor in ("2.5", "2.6"):
        wheel(home / "torch", "torch", f"{minor}.0+cu124", "cp312", library=f"libtorch-{minor}.so")
    wheel(home / "vendor", "quant", "1.0", "cp312", requires="torch>=1.13", library="for-torch-2.5.so")
    wheel(home / "vendor", "quant", "2.0", "cp312", requires="torch>=1.13", library="for-torch-2.6.so")
    # As flash-attn's are: built without a label, and then renamed.
    wheel(home / "flash", "flash_attn", "2.7.4", "cp312", library="torch-old-abi.so")
    (built,) = (home / "flash").iterdir()
    built.rename(built.with_name(built.name.replace("2.7.4", "2.7.4+cu12torch2.5cxx11abiFALSE")))
    wheel(home / "packages", "tool", "0.9")
    wheel(home / "trainer", "trainer", "1.0", requires="torch")
    write_public_indexes(home / "upstream")
    wheel(home / "upstream/artifactory/api/pypi/ml/simple/acme-tools", "acme_tools", "2.1")
    (home / ".htpasswd").write_text("builder:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=\n")  # The password is "secret".


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])


class QuietFiles(http.server.SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


class Reader:
    """Someone who follows a page: a folder, a shell's variables, a server, and a stand-in for public indexes."""

    def __init__(self, binary: Path, home: Path) -> None:
        self.home = home
        self.server: subprocess.Popen[bytes] | None = None
        self.devpi: subprocess.Popen[bytes] | None = None
        write_samples(home)
        (home / "bin").mkdir()
        (home / "bin/wheelyard").symlink_to(binary)
        (home / "bin/nvidia-smi").write_text("#!/bin/sh\necho 'Tesla T4, 7.5, 570.86.15'\n")
        (home / "bin/nvidia-smi").chmod(0o755)
        # The installers act as Python 3.12 on x86-64 Linux, whatever this machine is.
        (home / "settings/uv").mkdir(parents=True)
        (home / "settings/uv/uv.toml").write_text(
            '[pip]\npython-version = "3.12"\npython-platform = "x86_64-manylinux_2_28"\ntarget = "uv-site"\n'
        )
        files = functools.partial(QuietFiles, directory=str(home / "upstream"))
        self.upstream = http.server.ThreadingHTTPServer(("127.0.0.1", 0), files)
        threading.Thread(target=self.upstream.serve_forever, daemon=True).start()
        self.address = f"127.0.0.1:{free_port()}"
        self.env = {
            "PATH": f"{home}/bin:{CLIENTS}:{os.environ['PATH']}",
            "HOME": str(home),
            "LANG": "C.UTF-8",
            "COLUMNS": "500",
            "NO_COLOR": "1",
            "WHEELYARD_LISTEN": self.address,
            "PYPI": f"http://127.0.0.1:{self.upstream.server_port}/simple",
            "PYTORCH": f"http://127.0.0.1:{self.upstream.server_port}/whl",
            "ADVISORIES": f"http://127.0.0.1:{self.upstream.server_port}/osv/all.zip",
            "ARTIFACTORY": f"http://127.0.0.1:{self.upstream.server_port}/artifactory",
            "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_NO_INPUT": "1",
            "PIP_ROOT_USER_ACTION": "ignore",
            "PIP_TARGET": "pip-site",
            "PIP_UPGRADE": "1",
            "PIP_PYTHON_VERSION": "3.12",
            "PIP_PLATFORM": "manylinux_2_28_x86_64",
            "PIP_ONLY_BINARY": ":all:",
            # In place of the machine's own settings. UV_CONFIG_FILE would take the place of a project's too.
            "XDG_CONFIG_DIRS": str(home / "settings"),
            # Nothing listens there, so a client that falls back on a public index fails on loopback.
            "HTTPS_PROXY": f"http://127.0.0.1:{free_port()}",
            "UV_PYTHON": str(CLIENTS / "python"),
            "UV_PYTHON_DOWNLOADS": "never",
        }

    def start_devpi(self) -> None:
        """Its index team/prod has the wheels of dist/."""
        port, quiet = free_port(), subprocess.DEVNULL
        self.env["DEVPI"] = f"http://127.0.0.1:{port}"
        self.must_run("devpi-init --serverdir devpi --no-root-pypi")
        line = f"devpi-server --serverdir devpi --host 127.0.0.1 --port {port} --offline-mode"
        self.devpi = subprocess.Popen(line.split(), cwd=self.home, env=self.env, stdout=quiet, stderr=quiet)
        put = f"curl -q --silent --fail --retry {PATIENCE} --retry-delay 1 --retry-connrefused -X PUT"
        self.must_run(f"""{put} -u root: -d '{{"password": "secret"}}' $DEVPI/team""")
        self.must_run(f"""{put} -u team:secret -d '{{"bases": []}}' $DEVPI/team/prod""")
        self.must_run("twine upload --repository-url $DEVPI/team/prod/ -u team -p secret dist/*")

    def must_run(self, command: str) -> None:
        status, output = self.run(command)
        if status != 0:
            sys.exit(f"{command} failed:\n{output}")

    def prepare(self, page: Path) -> None:
        for content, name in re.findall(r"^```toml\n(# (\S+\.toml)\n.*?)^```", page.read_text(), re.M | re.S):
            (self.home / name).write_text(content.replace("127.0.0.1:8080", self.address))
        if "$DEVPI" in page.read_text():
            self.start_devpi()

    def serve(self, command: str) -> tuple[int, str]:
        self.stop_server()
        log = self.home / "server.log"
        with log.open("w") as sink:
            self.server = subprocess.Popen(
                ["bash", "-c", f"exec {command}"], cwd=self.home, env=self.env, stdout=sink, stderr=sink
            )
        deadline = time.monotonic() + PATIENCE
        while self.server.poll() is None and time.monotonic() < deadline:
            if self.run(f"curl -q --silent --fail --max-time 5 http://{self.address}/ready")[0] == 0:
                return 0, log.read_text()
            time.sleep(0.05)
        return 1, log.read_text()

    def stop_server(self) -> None:
        if self.server:
            self.server.kill()
            self.server.wait()

    def run(self, command: str) -> tuple[int, str]:
        command = command.replace("127.0.0.1:8080", self.address)
        if command.startswith("wheelyard serve"):
            return self.serve(command)
        script = f"trap 'env -0 >~/variables' EXIT\n{command}"
        done = subprocess.run(
            ["bash", "--norc", "-o", "allexport", "-o", "pipefail", "-c", script],
            cwd=self.home,
            env=self.env,
            input="",
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=4 * PATIENCE,
        )
        self.env = dict(pair.split("=", 1) for pair in (self.home / "variables").read_text().split("\0") if pair)
        return done.returncode, done.stdout

    def close(self) -> None:
        self.stop_server()
        if self.devpi:
            self.devpi.kill()
            self.devpi.wait()
        self.upstream.shutdown()
        self.upstream.server_close()


def steps(page: Path) -> list[tuple[str, str]]:
    """Each command of a page, with the output that the page shows for it."""
    blocks = re.findall(r"^```console\n(.*?)^```", page.read_text(), re.M | re.S)
    if not all(block.startswith("$ ") for block in blocks):
        sys.exit(f"{page}: a console block must start with '$ '")
    return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks), re.M)


def steady_lines(text: str) -> list[str]:
    for pattern, word in VARYING.items():
        text = re.sub(pattern, word, text)
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    # Files are dropped, imported and exported side by side, so their order varies.
    runs = itertools.groupby(lines, lambda line: line.startswith(("published ", "new ")))
    return [line for is_unordered, run in runs for line in (sorted(run) if is_unordered else run)]


def matches(shown: str, output: str) -> bool:
    pattern = "".join(
        r"(?:.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n"
        for line in steady_lines(shown)
    )
    return re.fullmatch(pattern, "".join(f"{line}\n" for line in steady_lines(output))) is not None


def command_faults(page: Path, binary: Path) -> list[str]:
    """Stops at the first fault, since later commands build on earlier ones."""
    with tempfile.TemporaryDirectory() as home:
        reader = Reader(binary, Path(home))
        try:
            reader.prepare(page)
            for command, shown in [("wheelyard serve", "..."), *steps(page)]:
                failure = re.search(r"# exits with (\d+)$", command)
                wanted = int(failure[1]) if failure else 0
                deadline = time.monotonic() + (PATIENCE if command.startswith(POLLED) else 0)
                while True:
                    status, output = reader.run(command)
                    if status == wanted and matches(shown, output):
                        break
                    if time.monotonic() >= deadline:
                        return [f"$ {command}\n-- shown, status {wanted}:\n{shown}-- got, status {status}:\n{output}"]
                    time.sleep(0.2)
        finally:
            reader.close()
    return []


def prose(page: Path) -> str:
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page: Path) -> list[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def link_faults(page: Path) -> list[str]:
    faults = []
    for link in re.findall(r"\]\((?![a-z]+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            faults.append(f"The link {link} leads nowhere.")
    return faults


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    binary = Path(sys.argv[1]).resolve(strict=True)
    named = [Path(page).resolve() for page in sys.argv[2:]]
    pages = named or [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    failed = 0
    for page in pages:
        faults = link_faults(page) + (command_faults(page, binary) if steps(page) else [])
        verdict = "FAILED" if faults else "ok"
        print(f"{page.relative_to(ROOT)} ({len(steps(page))} commands) ... {verdict}", *faults, sep="\n", flush=True)
        failed += bool(faults)
    print(f"{len(pages) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
