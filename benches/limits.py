"""Wheelyard against something that does only the unavoidable part of the same work."""

import hashlib
import os
import re
import signal
import ssl
import statistics
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import corpus
from client import check, run, timed
from compare import figure, timed_on_quiet_disk
from servers import Nginx, Server, Wheelyard

PART_MIBS, PARTS_AT_ONCE = 8, 4
DOWNLOADS_PER_TURN = 2
# A difference of 3% shows only in many short turns.
COUNTING_TURNS_PER_ROUND = 8


def report(work: str, against: str, unit: str, ours: list[float], theirs: list[float], target: str) -> None:
    ratios = [mine / other for mine, other in zip(ours, theirs, strict=True)]
    ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    print("\n| Work | Against | Wheelyard | Target |\n|---|---|---|---|")
    print(f"| {work} | {against}: {figure(statistics.median(theirs))} {unit} | {ratio} | {target} |", flush=True)


def certify(folder: Path) -> tuple[Path, Path]:
    """A new key, and its certificate for loopback."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    subject = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate, *subject)
    return key, certificate


def tls(folder: Path, binary: Path, rounds: int) -> None:
    key, certificate = certify(folder)
    wheel = corpus.large(folder, "secured")
    ours = Wheelyard(folder / "tls", binary)
    ours.variables |= {"WHEELYARD_TLS_CERT": str(certificate), "WHEELYARD_TLS_KEY": str(key)}
    nginx = Nginx(folder / "tls-nginx", ours)
    nginx.listen = nginx.listen.replace(";", " ssl; ssl_protocols TLSv1.3;")
    nginx.listen += f"ssl_certificate {certificate}; ssl_certificate_key {key};"
    cpu: dict[Server, list[float]] = {ours: [], nginx: []}
    with ExitStack() as running:
        for server in cpu:
            context = ssl.create_default_context(cafile=certificate)
            server.client = replace(server.client, tls=context, certificate=certificate)
            running.callback(server.stop)
            server.start()
            server.load([wheel])
        for number in range(rounds):
            for server, samples in cpu.items():
                with server.awake() as client:
                    path = client.link(wheel)
                    if number == 0:
                        check(hashlib.sha256(client.get(path)).hexdigest() == wheel.sha256, f"{server.name} tore it")
                    before = server.cpu_seconds()
                    for _ in range(DOWNLOADS_PER_TURN):
                        client.download(path, wheel)
                    samples.append((server.cpu_seconds() - before) / DOWNLOADS_PER_TURN)
    report("1 GiB download under TLS, CPU", "nginx", "s", cpu[ours], cpu[nginx], "under 0.9")


def counting(folder: Path, binary: Path, rounds: int) -> None:
    counted, uncounted = Wheelyard(folder / "counted", binary), Wheelyard(folder / "uncounted", binary)
    uncounted.variables["WHEELYARD_DOWNLOAD_RETENTION"] = "0s"
    wheel = corpus.small(folder, "counted")
    cpu: dict[Server, list[float]] = {counted: [], uncounted: []}
    with ExitStack() as running:
        for server in cpu:
            running.callback(server.stop)
            server.start()
            server.load([wheel])
            server.send(signal.SIGSTOP)
        for turn in range(rounds * COUNTING_TURNS_PER_ROUND):
            for server in list(cpu)[:: 1 if turn % 2 else -1]:
                with server.awake() as client:
                    path, before = client.link(wheel), server.cpu_seconds()
                    rate = client.rate(path, 1)
                    cpu[server].append((server.cpu_seconds() - before) / rate * 1e6)
        for server in (counted, uncounted):
            with server.awake():
                check(("counted" in server.cli("downloads")) == (server is counted), "the wrong server has counted")
    report("Warm 10 kB wheel, counted: CPU a request", "not counted", "µs", cpu[counted], cpu[uncounted], "under 1.03")


def plain_multipart_copy(source: Path, key: str) -> float:
    """By curl, in parts like Wheelyard's, with nothing hashed. Cutting the file is not timed."""
    url, parts_folder = f"{os.environ['TEST_S3_ENDPOINT']}/wheels/{key}", source.with_name("parts")
    curl = ["curl", "--disable", "--silent", "--show-error", "--fail", "--noproxy", "*"]
    curl += ["--aws-sigv4", "aws:amz:us-east-1:s3", "-u", "test-key:test-secret"]
    curl += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "-H", "Content-Type: application/octet-stream"]
    parts_folder.mkdir()
    run("split", "-b", f"{PART_MIBS}M", source, f"{parts_folder}/")
    parts = sorted(parts_folder.iterdir())

    def copy() -> None:
        upload = quote(re.findall("<UploadId>(.*)</UploadId>", run(*curl, "-X", "POST", f"{url}?uploads="))[0], safe="")

        def send(number: int) -> str:
            head = run(*curl, "-i", "-T", parts[number - 1], f"{url}?partNumber={number}&uploadId={upload}")
            return f"<Part><PartNumber>{number}</PartNumber><ETag>{re.findall('(?i)etag: (.*)', head)[0]}</ETag></Part>"

        with ThreadPoolExecutor(PARTS_AT_ONCE) as pool:
            sent = "".join(pool.map(send, range(1, len(parts) + 1)))
        body = f"<CompleteMultipartUpload>{sent}</CompleteMultipartUpload>"
        run(*curl, "--data-binary", body, f"{url}?uploadId={upload}")

    os.sync()
    seconds = timed(copy)
    check(f": {source.stat().st_size}\n" in run(*curl, "-I", url), "the plain copy has the wrong size")
    run("rm", "-r", parts_folder)
    return seconds


def bucket(folder: Path, binary: Path, rounds: int) -> None:
    server = Wheelyard(folder / "bucket", binary)
    server.use_bucket("limit")
    ours, plain = [], []
    with ExitStack() as running:
        running.callback(server.stop)
        server.start()
        for number in range(rounds):
            wheel = corpus.large(folder, f"bucket{number}")
            plain.append(plain_multipart_copy(wheel.path, f"plain/{number}"))
            ours.append(timed_on_quiet_disk(server.upload_command(wheel)))
            server.client.download(server.client.link(wheel), wheel)
            wheel.path.unlink()
    report("1 GiB upload to S3, time", "a plain multipart copy", "s", ours, plain, "1.25")
