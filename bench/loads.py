"""One load by lakefeed or by DuckDB, and the digest that tells whether two outputs hold the same rows."""

import json
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import duckdb

from common import LAKEFEED, THREADS, Measure, measure

# Python's start-up counts against DuckDB, as the loading of its libraries counts against lakefeed.
DUCKDB = """
import sys, duckdb
connection = duckdb.connect(config={"threads": sys.argv[1], "autoinstall_known_extensions": False})
connection.execute("SET TimeZone = 'UTC';" + sys.argv[2])
"""


def connect() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"autoinstall_known_extensions": False})


def run_pipeline(pipeline: Mapping[str, object], file: Path, threads: int = THREADS) -> Measure:
    file.write_text(json.dumps(pipeline))
    return measure([LAKEFEED, "run", file, "--once", "--threads", str(threads)])


def run_lakefeed(
    source: Path,
    table: Path,
    columns: Mapping[str, str] | None,
    fresh: bool = True,
    target: Mapping[str, object] = {},
    threads: int = THREADS,
) -> Measure:
    if fresh:
        shutil.rmtree(table, ignore_errors=True)
    pipeline = {
        "sources": [{"path": str(source), "settle": "0s"} | ({"columns": columns} if columns else {})],
        "target": {"path": str(table), "compression": "zstd(1)", **target},
    }
    return run_pipeline(pipeline, table.with_suffix(".yaml"), threads)


def json_relation(source: Path, columns: Mapping[str, str]) -> str:
    return f"read_json('{source}/*', format = 'newline_delimited', columns = {dict(columns)})"


def run_duckdb(relation: str, folder: Path, partition_by: str = "", settings: str = "") -> Measure:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    output, option = (folder, f", PARTITION_BY {partition_by}") if partition_by else (folder / "all.parquet", "")
    sql = f"COPY (FROM {relation}) TO '{output}' (FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1{option})"
    return measure([sys.executable, "-c", DUCKDB, str(THREADS), settings + sql])


def parquet_in(folder: Path) -> list[str]:
    return [str(file) for file in folder.rglob("*.parquet")]


def size_of(files: Sequence[str]) -> int:
    return sum(map(os.path.getsize, files))


def digest(files: Sequence[str]) -> tuple[int, int]:
    """The number of rows, and a hash of them that depends neither on their order nor on Hudi's own columns."""
    with connect() as connection:
        [(rows, hashed)] = connection.execute(
            "SELECT count(*), sum(hash(t)) FROM "
            "(SELECT COLUMNS(lambda c: c NOT LIKE '_hoodie%') FROM read_parquet(?)) t",
            [files],
        ).fetchall()
    return rows, hashed
