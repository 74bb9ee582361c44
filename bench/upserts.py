"""100,000 changes into a Delta table of 20 million rows, against delta-rs's `merge`."""

import json
import os
import shutil
import statistics
import sys
from pathlib import Path

import duckdb
import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

from common import LAKEFEED, MIB, THREADS, Measure, alternate, measure, require

ROWS = 20_000_000
LOADS = 20
CHANGES = 100_000

COLUMNS = """
    id, TIMESTAMPTZ '2026-01-01 00:00:00+00' + to_seconds(id + {later}) AS ts,
    (hash(id, {later}) % 1000000)::BIGINT AS customer,
    ['new', 'paid', 'shipped', 'returned'][1 + (hash(id, {later}, 1) % 4)::INT] AS status,
    (hash(id, {later}, 2) % 100000) / 100 AS amount, md5(id::VARCHAR)[:16] AS reference
"""

# It reports the time of the merge alone, without starting Python and loading its libraries.
MERGE = """
import sys, time, pathlib, deltalake, pyarrow.parquet
table, changes, report = sys.argv[1:]
started = time.perf_counter()
(
    deltalake.DeltaTable(table)
    .merge(pyarrow.parquet.read_table(changes), "t.id = s.id", "s", "t", streamed_exec=False)
    .when_matched_delete("s.op = 'd' AND s.ts >= t.ts")
    .when_matched_update_all("s.ts >= t.ts", except_cols=["op"])
    .when_not_matched_insert_all("s.op <> 'd'", except_cols=["op"])
    .execute()
)
pathlib.Path(report).write_text(str(time.perf_counter() - started))
"""


def copy_to(sql: str, file: Path) -> None:
    file.parent.mkdir(exist_ok=True)
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.execute(f"COPY ({sql}) TO '{file}'")


def write_changes(file: Path, first_key: int) -> None:
    """Eight in ten update a key from `first_key` on, one deletes such a key, and one is new."""
    step = (ROWS - first_key) // CHANGES
    keys = f"""
        SELECT CASE WHEN range % 10 = 0 THEN {ROWS} + range
                ELSE {first_key} + range * {step} + (hash(range) % {step})::BIGINT END AS id,
            CASE WHEN range % 10 = 1 THEN 'd' ELSE 'u' END AS op
        FROM range({CHANGES})
    """
    copy_to(f"SELECT {COLUMNS.format(later=ROWS)}, op FROM ({keys}) ORDER BY hash(id)", file)


def pipeline(folder: Path, name: str, table: Path, extra: dict[str, object]) -> Path:
    config = {
        "name": name,
        "sources": [{"path": name, "settle": "0s"}],
        "target": {"path": str(table), "mode": "upsert", "key": ["id"], "ordering": "ts"} | extra,
        "batch": {"max_files": 1},
    }
    file = folder / f"{name}.yaml"
    file.write_text(json.dumps(config))
    return file


def digest(table: Path) -> list[dict[str, object]]:
    sums = "count(*), sum(id), sum(customer), sum(to_unixtime(ts)), max(reference)"
    sql = f"SELECT status, {sums} FROM t GROUP BY 1 ORDER BY 1"
    return list(pa.table(QueryBuilder().register("t", DeltaTable(table)).execute(sql).read_all()).to_pylist())


def compare(folder: Path, name: str, first_key: int) -> None:
    write_changes(folder / name / "changes.parquet", first_key)

    def fresh_copy(copy: str) -> Path:
        shutil.rmtree(folder / copy, ignore_errors=True)
        return shutil.copytree(folder / "base", folder / copy, copy_function=os.link)

    def run_ours() -> Measure:
        file = pipeline(folder, name, fresh_copy("ours"), {"delete_when": "op = 'd'", "exclude": ["op"]})
        return measure([LAKEFEED, "run", file, "--once", "--threads", str(THREADS)])

    merges = []

    def run_theirs() -> Measure:
        run = measure([sys.executable, "-c", MERGE, fresh_copy("theirs"), folder / name, folder / "time"])
        merges.append(float((folder / "time").read_text()))
        return run

    ours, theirs = alternate(run_ours, run_theirs)
    merge = statistics.median(merges[1:])
    require(
        digest(folder / "ours") == digest(folder / "theirs") != digest(folder / "base"), "both make the same changes"
    )
    print(
        f"Upsert, {name} keys: lakefeed {ours.seconds:.2f} s, delta-rs {theirs.seconds:.2f} s, "
        f"speed {theirs.seconds / ours.seconds:.1f}x; its merge alone {merge:.2f} s, {merge / ours.seconds:.1f}x; "
        f"peak memory {ours.peak_bytes // MIB} MiB (delta-rs {theirs.peak_bytes // MIB} MiB)",
        flush=True,
    )


def upsert_case(folder: Path) -> None:
    for n in range(LOADS):
        keys = f"SELECT range AS id FROM range({n * ROWS // LOADS}, {(n + 1) * ROWS // LOADS})"
        copy_to(f"SELECT {COLUMNS.format(later=0)} FROM ({keys})", folder / "load" / f"{n:02}.parquet")
    measure([LAKEFEED, "run", pipeline(folder, "load", folder / "base", {"maintenance": False}), "--once"])
    compare(folder, "scattered", 0)
    compare(folder, "recent", ROWS - 2 * CHANGES)
