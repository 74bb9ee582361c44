"""The object store that benchmarks start, and a proxy that makes it seem far away. Both are on loopback only."""

import contextlib
import fcntl
import http.client
import os
import socket
import socketserver
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from common import MIB

CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "lakefeed-bench",
    "AWS_SECRET_ACCESS_KEY": "not-a-real-secret",
    "AWS_REGION": "us-east-1",
}


def is_ready(port: int) -> bool:
    with contextlib.suppress(OSError), contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/minio/health/cluster")
        return connection.getresponse().status == 200
    return False


@contextlib.contextmanager
def minio(folder: Path, *buckets: str) -> Iterator[int]:
    """Gives its port. This process and its children get the credentials."""
    os.environ |= CREDENTIALS | {"no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}
    for bucket in buckets:
        (folder / "data" / bucket).mkdir(parents=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {
        "MINIO_ROOT_USER": CREDENTIALS["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": CREDENTIALS["AWS_SECRET_ACCESS_KEY"],
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    command = f"minio server --quiet --address 127.0.0.1:{port} --certs-dir certs data".split()
    with subprocess.Popen(
        command, cwd=folder, env=os.environ | settings, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            while not is_ready(port):
                if server.poll() is not None:
                    raise SystemExit("MinIO has exited")
                time.sleep(0.1)
            yield port
        finally:
            server.kill()


def relay(source: socket.socket, sink: socket.socket, before_sending: Callable[[], None]) -> None:
    """Moves bytes inside the kernel, so that the proxy takes little of the processor."""
    out, into = os.pipe()
    fcntl.fcntl(into, fcntl.F_SETPIPE_SZ, MIB)
    with contextlib.suppress(OSError):
        while count := os.splice(source.fileno(), into, MIB):
            before_sending()
            while count:
                count -= os.splice(out, sink.fileno(), count)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
    os.close(out)
    os.close(into)


@contextlib.contextmanager
def delayed(port: int, seconds: float) -> Iterator[int]:
    """Gives the port of a proxy that holds up whatever a client sends first, or first after a reply."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            replied = threading.Event()
            replied.set()

            def hold_up() -> None:
                if replied.is_set():
                    replied.clear()
                    time.sleep(seconds)

            with socket.create_connection(("127.0.0.1", port)) as server:
                for end in (server, self.request):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                replies = threading.Thread(target=relay, args=(server, self.request, replied.set))
                replies.start()
                relay(self.request, server, hold_up)
                replies.join()

    class Proxy(socketserver.ThreadingTCPServer):
        request_queue_size = 128

    with Proxy(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever).start()
        try:
            yield proxy.server_address[1]
        finally:
            proxy.shutdown()
