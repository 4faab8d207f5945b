"""Starting and stopping each server, on loopback and on one core."""

import base64
import ctypes
import gzip
import json
import os
import resource
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from client import Client, check, run, wait_until
from corpus import Wheel

TARGET = Path(__file__).resolve().parent.parent / "target"
RELEASE_BUILD = TARGET / "release/wheelyard"
SERVER_CORE, CLIENT_CORE = sorted(os.sched_getaffinity(0))[:2]
SECRET = "a-secret-for-the-benchmark-0123456789"
MIGRATION_SECONDS = 900


def basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def clean_environment(**more: str) -> dict[str, str]:
    return {"PATH": os.environ["PATH"], "LANG": "C.UTF-8"} | more


def allow_many_connections() -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def cpu_seconds_of(pid: int) -> float:
    """By the process's own clock, as /proc counts in steps of 10 ms."""
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return time.clock_gettime(clock.value)


def peer(name: str, program: str) -> Path:
    return TARGET / "peers" / name / "bin" / program


class Server:
    name: str
    simple, upload_path = "/simple/", "/"
    login: tuple[str, str] | None = ("__token__", SECRET)
    is_slow = False
    # A command that runs the server's own, such as prlimit.
    wrapper: Sequence[str] = ()
    process: subprocess.Popen[bytes]

    def __init__(self, home: Path) -> None:
        home.mkdir(parents=True, exist_ok=True)
        self.home, self.port, self.variables = home, free_port(), {"HOME": str(home)}
        self.client = Client(self.port, self.simple, self.upload_path, basic(*self.login) if self.login else "")

    def command(self) -> list[str | Path]:
        raise NotImplementedError

    def prepare(self) -> None:
        """Runs once the server answers."""

    def spawn(self) -> None:
        command = ["taskset", "-c", str(SERVER_CORE), *self.wrapper, *self.command()]
        env = clean_environment(**self.variables)
        with (self.home / "log").open("ab") as log:
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, env=env, cwd=self.home, start_new_session=True
            )

    def start(self) -> None:
        self.spawn()
        wait_until(self.is_listening, f"{self.name} listens", 60)
        self.prepare()

    def is_listening(self) -> bool:
        with socket.create_connection(("127.0.0.1", self.port)):
            return True

    def send(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def stop(self) -> None:
        if hasattr(self, "process") and self.process.returncode is None:
            self.send(signal.SIGKILL)
            self.process.wait()

    @contextmanager
    def awake(self) -> Iterator[Client]:
        """Outside this a server is frozen, so that its background work does not slow another's turn."""
        self.send(signal.SIGCONT)
        try:
            yield self.client
        finally:
            self.send(signal.SIGSTOP)

    def load(self, wheels: Sequence[Wheel]) -> None:
        is_large = {wheel: wheel.path.stat().st_size > 100 << 20 for wheel in wheels}
        self.client.upload_small([wheel for wheel in wheels if not is_large[wheel]])
        for wheel in filter(is_large.get, wheels):
            run(*self.upload_command(wheel))

    def upload_command(self, wheel: Wheel) -> list[str]:
        return self.client.upload_command(wheel)

    def index_url(self) -> str:
        return self.client.url(self.simple).replace("//", f"//{':'.join(self.login)}@" if self.login else "//", 1)

    def processes(self) -> list[Path]:
        pid = self.process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return [Path(f"/proc/{member}") for member in [pid, *children]]

    def cpu_seconds(self) -> float:
        return sum(cpu_seconds_of(int(process.name)) for process in self.processes())

    def memory_mib(self, field: str = "VmRSS") -> float:
        statuses = [(process / "status").read_text() for process in self.processes()]
        return sum(int(status.split(f"{field}:")[1].split()[0]) for status in statuses) / 1024


class Wheelyard(Server):
    name, simple, upload_path = "Wheelyard", "/main/simple/", "/main/"

    def __init__(self, home: Path, binary: Path) -> None:
        super().__init__(home)
        self.binary = binary

    def command(self) -> list[str | Path]:
        self.variables["WHEELYARD_ADMIN_TOKEN"] = SECRET
        return [self.binary, "serve", "--listen", f"127.0.0.1:{self.port}"]

    def migrate(self) -> None:
        """A seeded store's first start, which is not measured."""
        self.spawn()

        def is_over() -> bool:
            return self.process.poll() is not None or self.client.status("/ready") == 200

        try:
            wait_until(is_over, "the store is migrated", MIGRATION_SECONDS)
            check(self.process.poll() is None, f"the first start failed: {(self.home / 'log').read_text()[-600:]}")
            # A clean stop leaves the next start nothing to recover.
            self.send(signal.SIGTERM)
            self.process.wait(MIGRATION_SECONDS)
        finally:
            self.stop()

    def cli(self, *arguments: str) -> str:
        server = {"WHEELYARD_URL": self.client.url(""), "WHEELYARD_TOKEN": SECRET}
        return run(self.binary, *arguments, env=clean_environment(WHEELYARD_DATA=str(self.data), **server))

    @property
    def data(self) -> Path:
        return self.home / "wheelyard-data"

    def use_bucket(self, prefix: str) -> None:
        self.variables |= {
            "WHEELYARD_STORAGE": f"s3://wheels/{prefix}",
            "AWS_ENDPOINT_URL": os.environ["TEST_S3_ENDPOINT"],
            "AWS_ACCESS_KEY_ID": "test-key",
            "AWS_SECRET_ACCESS_KEY": "test-secret",
        }

    def add_user(self) -> Client:
        self.client.post("users", {"name": "reader", "password": SECRET[::-1], "grant": {"role": "read"}})
        return self.client.using(basic("reader", SECRET[::-1]))


class Baseline(Wheelyard):
    """Another build, to compare with."""

    name = "baseline"


class Nginx(Server):
    """Serves Wheelyard's own pages and files, from disk and to anyone."""

    name, simple, login = "nginx", "/main/simple/", None

    def __init__(self, home: Path, original: Wheelyard) -> None:
        super().__init__(home)
        self.original = original
        self.listen = f"listen 127.0.0.1:{self.port} backlog=65535;"

    def command(self) -> list[str | Path]:
        kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        (self.home / "nginx.conf").write_text(f"""
            daemon off; worker_processes 1; pid pid; {"user root;" if os.getuid() == 0 else ""}
            events {{ worker_connections 16384; multi_accept on; }}
            http {{
                access_log off; sendfile on; tcp_nopush on; keepalive_requests 1000000000; gzip_static on;
                {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
                types {{ application/vnd.pypi.simple.v1+json json; }} default_type application/octet-stream;
                server {{
                    {self.listen} root site;
                    location /main/simple/ {{ rewrite ^ ${{uri}}index.json break; }}
                    location /put/ {{ dav_methods PUT; create_full_put_path on; client_max_body_size 0; }}
                }}
            }}""")
        return ["nginx", "-p", self.home, "-c", "nginx.conf", "-e", "stderr"]

    def load(self, wheels: Sequence[Wheel]) -> None:
        def place(path: str) -> Path:
            file = self.home / "site" / path.lstrip("/")
            file.parent.mkdir(parents=True, exist_ok=True)
            return file

        with self.original.awake() as original:
            for page in map(original.page, {wheel.project for wheel in wheels}):
                content = original.get(page)
                place(f"{page}index.json").write_bytes(content)
                place(f"{page}index.json.gz").write_bytes(gzip.compress(content, 6))
        for wheel in wheels:
            path = f"main/+files/{wheel.sha256[:16]}/{wheel.path.name}"
            place(path).hardlink_to(wheel.path)
            place(f"{path}.metadata").write_bytes(wheel.metadata)

    def upload_command(self, wheel: Wheel) -> list[str]:
        return [*self.client.curl("/put/large"), "-T", str(wheel.path)]


class Pypiron(Server):
    name, upload_path, login = "pypiron", "/legacy/", ("bench", SECRET)

    def command(self) -> list[str | Path]:
        offline = ["--advisory-feed", "", "--malware-block", "false", "--malware-probe-secs", "0"]
        users = ["--uploader-user", "bench", "--uploader-pass", SECRET, "--read-user", "bench", "--read-pass", SECRET]
        place = ["--bind-addr", f"127.0.0.1:{self.port}", "--data-dir", "data", "--node-region", "local"]
        return [peer("pypiron", "pypiron"), "serve", *place, *offline, *users]


class Peryx(Server):
    name, simple, upload_path = "peryx", "/hosted/simple/", "/hosted/"
    is_slow = True

    def command(self) -> list[str | Path]:
        (self.home / "peryx.toml").write_text(
            '[[index]]\necosystem = "pypi"\nname = "hosted"\nhosted = true\n'
            f'[[index.access_token]]\nname = "bench"\nsecret = "{SECRET}"\nactions = ["write"]\n'
        )
        place = ["--host", "127.0.0.1", "--port", str(self.port), "--data-dir", "data"]
        return [peer("peryx", "peryx"), "serve", "--config", "peryx.toml", "--offline", "--log-level", "warn", *place]


class Pypiserver(Server):
    name, login = "pypiserver", None
    is_slow = True

    def command(self) -> list[str | Path]:
        (self.home / "packages").mkdir(exist_ok=True)
        settings = 'backend_arg="cached-dir", disable_fallback=True, authenticate=[], password_file="."'
        threads = ["-k", "gthread", "--threads", "4", "--timeout", "600"]
        app = f'pypiserver:app(roots=["packages"], {settings})'
        return [peer("pypiserver", "gunicorn"), "-b", f"127.0.0.1:{self.port}", *threads, app]

    def load(self, wheels: Sequence[Wheel]) -> None:
        for wheel in wheels:
            (self.home / "packages" / wheel.path.name).hardlink_to(wheel.path)


class Devpi(Server):
    name, simple, upload_path, login = "devpi", "/root/bench/+simple/", "/root/bench/", None
    is_slow = True

    def command(self) -> list[str | Path]:
        data = ["--serverdir", str(self.home / "data")]
        run(peer("devpi", "devpi-init"), *data, "--no-root-pypi", "--root-passwd", SECRET)
        place = ["--host", "127.0.0.1", "--port", str(self.port), "--max-request-body-size", str(2 << 30)]
        return [peer("devpi", "devpi-server"), *data, *place, "--offline-mode"]

    def prepare(self) -> None:
        as_json = {"Content-Type": "application/json", "Accept": "application/json"}
        login = json.dumps({"user": "root", "password": SECRET}).encode()
        token = json.loads(self.client.request("POST", "/+login", login, as_json))["result"]["password"]
        self.client = self.client.using(basic("root", token))
        self.client.request("PUT", "/root/bench", b'{"bases": []}', as_json)


PEERS: list[type[Server]] = [Pypiron, Peryx, Pypiserver, Devpi]
