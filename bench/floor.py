"""The part of a load that no decoder or encoder can save: reading the input, and compressing the pages."""

import shutil
import time
from pathlib import Path

import pyarrow as pa

import datasets
from common import Measure, alternate, files_of
from datasets import JSON_COLUMNS
from loads import run_lakefeed

# As lakefeed reads its input and cuts its pages.
PIECE_BYTES = 256 * 1024


def read_alone(file: Path) -> Measure:
    piece = bytearray(PIECE_BYTES)
    started = time.perf_counter()
    with file.open("rb", buffering=0) as stream:
        while stream.readinto(piece):
            pass
    return Measure(time.perf_counter() - started, 0)


def compress_alone(pages: pa.Buffer) -> Measure:
    codec = pa.Codec("zstd", 1)
    started = time.perf_counter()
    for start in range(0, pages.size, PIECE_BYTES):
        codec.compress(pages[start : start + PIECE_BYTES])
    return Measure(time.perf_counter() - started, 0)


def floor_case(folder: Path) -> None:
    source, table = folder / "in", folder / "table"
    datasets.events(source)
    run_lakefeed(source, table, JSON_COLUMNS, target={"compression": "none"})
    pages = pa.py_buffer(b"".join(Path(file).read_bytes() for file in files_of(table)))
    shutil.rmtree(table)
    whole, reading, zstd = alternate(
        lambda: run_lakefeed(source, table, JSON_COLUMNS, threads=1),
        lambda: read_alone(source / "events.json"),
        lambda: compress_alone(pages),
    )
    print(
        f"JSON, 1 GB, one thread: {whole.seconds:.2f} s; reading alone takes {reading.seconds / whole.seconds:.0%} of "
        f"that, and zstd alone {zstd.seconds / whole.seconds:.0%}"
    )
