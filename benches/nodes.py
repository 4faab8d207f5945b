"""Thousands of simulated installers in one process. They count the bytes that come, and keep none."""

import asyncio
import random
import socket
import ssl
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from client import ACCEPT, FAILURES, WrongAnswer, check

# As uv has them.
SILENCE_SECONDS, RETRIES = 30, 3
SINK = memoryview(bytearray(4 << 20))
# A path, with the size of its body if that is known.
Request = tuple[str, int | None]


@dataclass
class Target:
    # Each connection goes to one of these, as it would through a load balancer.
    ports: list[int]
    authorization: str
    tls: ssl.SSLContext | None = None
    retries: int = RETRIES
    # How often a request was sent again, and how often it failed for good, by the reason.
    retried: Counter[str] = field(default_factory=Counter)
    failed: Counter[str] = field(default_factory=Counter)


class Connection:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.socket: socket.socket = socket.socket()
        self.socket.setblocking(False)

    async def open(self) -> None:
        connect = asyncio.get_running_loop().sock_connect(self.socket, ("127.0.0.1", random.choice(self.target.ports)))
        await asyncio.wait_for(connect, SILENCE_SECONDS)
        if not self.target.tls:
            return
        secure = self.target.tls.wrap_socket(self.socket, server_hostname="127.0.0.1", do_handshake_on_connect=False)
        self.socket = secure
        while True:
            try:
                return secure.do_handshake()
            except ssl.SSLWantReadError:
                await self.readable()

    async def readable(self) -> None:
        loop = asyncio.get_running_loop()
        woken: asyncio.Future[bool] = loop.create_future()

        def wake(has_bytes: bool) -> None:
            if not woken.done():
                woken.set_result(has_bytes)

        loop.add_reader(self.socket.fileno(), wake, True)
        timer = loop.call_later(SILENCE_SECONDS, wake, False)
        has_bytes = await woken
        timer.cancel()
        loop.remove_reader(self.socket.fileno())
        check(has_bytes, "silence")

    async def receive(self, most: int, flags: int = 0) -> int:
        while True:
            try:
                count = self.socket.recv_into(SINK, min(most, len(SINK)), flags)
                check(count > 0, "closed early")
                return count
            except (BlockingIOError, ssl.SSLWantReadError):
                await self.readable()

    async def get(self, path: str, size: int | None) -> bool:
        """Gives whether the connection stays open."""
        headers = f"Host: x\r\nAccept: {ACCEPT}\r\nAuthorization: {self.target.authorization}"
        self.socket.sendall(f"GET {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        start = b""
        while b"\r\n\r\n" not in start:
            start += SINK[: await self.receive(4096)]
        head, _, body = start.lower().partition(b"\r\n\r\n")
        check(head[9:12] == b"200", f"status {head[9:12].decode()}")
        length = int(head.split(b"content-length: ")[1].split()[0])
        check(size in (None, length), "wrong size")
        left = length - len(body)
        while left:
            # With this flag the kernel drops the bytes and copies none, so that the client is not what is measured.
            left -= await self.receive(left, 0 if self.target.tls else socket.MSG_TRUNC)
            if not self.target.tls:
                await asyncio.sleep(0)
        return b"connection: close" not in head


async def work_through(target: Target, requests: Iterator[Request]) -> None:
    """Sends requests one after the other, on one connection for as long as that lasts."""
    connection = None
    for path, size in requests:
        for attempt in range(target.retries + 1):
            stays_open = False
            try:
                if not connection:
                    connection = Connection(target)
                    await connection.open()
                stays_open = await connection.get(path, size)
                break
            except (*FAILURES, asyncio.TimeoutError) as error:
                reason = str(error) if isinstance(error, WrongAnswer) else type(error).__name__
                (target.retried if attempt < target.retries else target.failed)[reason] += 1
            finally:
                if connection and not stays_open:
                    connection.socket.close()
                    connection = None
            await asyncio.sleep(random.uniform(0.5, 1) * 2**attempt)
    if connection:
        connection.socket.close()


def run_nodes(target: Target, requests: Sequence[Request], nodes: int, connections: int) -> Target:
    """All nodes begin at once. Each shares the requests out among its connections."""

    async def all_nodes() -> None:
        queues = [iter(requests) for _ in range(nodes)]
        await asyncio.gather(*(work_through(target, queue) for queue in queues for _ in range(connections)))

    asyncio.run(all_nodes())
    return target
