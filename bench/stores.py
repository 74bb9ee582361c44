"""The object store that benchmarks start, on loopback only."""

import contextlib
import http.client
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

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
