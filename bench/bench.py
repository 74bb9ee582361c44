"""The benchmarks of docs/performance.md. Arguments pick cases by name; by default all run.

Each case times whole processes in alternating runs, reports medians, and checks what was written.
"""

import gzip
import json
import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import duckdb
from deltalake import write_deltalake

from commits import commits_case
from common import (
    BUILD,
    EVENTS_PER_GB,
    LAKEFEED,
    MIB,
    ROUNDS,
    THREADS,
    Measure,
    alternate,
    files_of,
    generate,
    measure,
    require,
)
from moves import planning_case, relocate_case
from upserts import upsert_case

CLOSE_ROUNDS = 30

SCALARS = {
    "id": "bigint",
    "ts": "timestamptz",
    "user_id": "bigint",
    "session_id": "varchar",
    "event_type": "varchar",
    "url": "varchar",
    "referrer": "varchar",
    "user_agent": "varchar",
    "ip": "varchar",
    "status": "bigint",
    "duration_ms": "bigint",
    "amount": "double",
    "is_bot": "boolean",
}
JSON_COLUMNS = SCALARS | {"geo": "struct(country varchar, city varchar, lat double, lon double)", "tags": "varchar[]"}
CSV_COLUMNS = SCALARS | {"country": "varchar", "city": "varchar", "lat": "double", "lon": "double", "tags": "varchar"}

# Python's start-up counts against DuckDB, as the loading of its libraries counts against lakefeed.
DUCKDB = """
import sys, duckdb
duckdb.connect(config={"threads": sys.argv[1], "autoinstall_known_extensions": False}).execute(sys.argv[2])
"""


def run_lakefeed(
    source: Path, table: Path, columns: Mapping[str, str] | None, fresh: bool = True, target: Mapping[str, object] = {}
) -> Measure:
    if fresh:
        shutil.rmtree(table, ignore_errors=True)
    settings = {"path": str(source), "settle": "0s"} | ({"columns": columns} if columns else {})
    pipeline = table.with_suffix(".yaml")
    pipeline.write_text(
        json.dumps({"sources": [settings], "target": {"path": str(table), "compression": "zstd(1)", **target}})
    )
    return measure([LAKEFEED, "run", pipeline, "--once", "--threads", str(THREADS)])


def run_duckdb(relation: str, output: Path) -> Measure:
    output.unlink(missing_ok=True)
    sql = f"COPY (FROM {relation}) TO '{output}' (FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1)"
    return measure([sys.executable, "-c", DUCKDB, str(THREADS), sql])


def digest(files: Sequence[str]) -> tuple[int, int]:
    """The number of rows, and a hash of them that depends neither on their order nor on Hudi's own columns."""
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        [(rows, hashed)] = connection.execute(
            "SELECT count(*), sum(hash(t)) FROM "
            "(SELECT COLUMNS(lambda c: c NOT LIKE '_hoodie%') FROM read_parquet(?)) t",
            [files],
        ).fetchall()
    return rows, hashed


def against_duckdb(name: str, source: Path, function: str, option: str, columns: Mapping[str, str]) -> None:
    table, output = source.parent / "table", source.parent / "duckdb.parquet"
    relation = f"{function}('{source}/*', {option}, columns = {dict(columns)})"
    compare(name, lambda: run_lakefeed(source, table, columns), table, relation, output)


def compare(name: str, run_ours: Callable[[], Measure], table: Path, relation: str, output: Path) -> None:
    ours, theirs = alternate(run_ours, lambda: run_duckdb(relation, output))
    require(digest(files_of(table)) == digest([str(output)]), "both outputs hold the same rows")
    size = sum(os.path.getsize(file) for file in files_of(table)) / output.stat().st_size
    print(
        f"{name}: lakefeed {ours.seconds:.2f} s, DuckDB {theirs.seconds:.2f} s, "
        f"speed {theirs.seconds / ours.seconds:.2f}x; output size {size:.3f}x; "
        f"peak memory {ours.peak_bytes // MIB} MiB (DuckDB {theirs.peak_bytes // MIB} MiB)"
    )


def json_case(folder: Path) -> None:
    generate(folder / "in" / "events.json", 0, EVENTS_PER_GB)
    against_duckdb("JSON, 1 GB", folder / "in", "read_json", "format = 'newline_delimited'", JSON_COLUMNS)


def join_case(folder: Path) -> None:
    source, users, table, output = folder / "in", folder / "users", folder / "table", folder / "duckdb.parquet"
    generate(source / "events.json", 0, EVENTS_PER_GB)
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        rows = connection.sql(
            "SELECT range AS user_id, ['free', 'pro', 'team'][1 + range % 3] AS plan, md5(range::VARCHAR) AS account, "
            "DATE '2020-01-01' + (hash(range) % 2000)::INT AS joined FROM range(1000000)"
        )
        write_deltalake(users, rows.to_arrow_table())
    sql = (
        "SELECT e.id, e.ts, e.user_id, e.event_type, e.url, e.amount * 100 AS cents, e.geo.country, u.plan, u.account "
        "FROM {events} e LEFT JOIN {users} u USING (user_id) WHERE NOT e.is_bot AND e.status < 500"
    )
    pipeline = {
        "sources": [
            {"name": "events", "path": str(source), "settle": "0s", "columns": JSON_COLUMNS},
            {"name": "users", "path": str(users)},
        ],
        "sql": sql.format(events="events", users="snapshot.users"),
        "target": {"path": str(table), "compression": "zstd(1)"},
    }
    (folder / "join.yaml").write_text(json.dumps(pipeline))

    def run_ours() -> Measure:
        shutil.rmtree(table, ignore_errors=True)
        return measure([LAKEFEED, "run", folder / "join.yaml", "--once", "--threads", str(THREADS)])

    events = f"read_json('{source}/*', format = 'newline_delimited', columns = {JSON_COLUMNS})"
    relation = f"({sql.format(events=events, users=f'read_parquet({files_of(users)})')})"
    compare("JSON, 1 GB, filtered and joined to a million rows", run_ours, table, relation, output)


def beside_delta(folder: Path, name: str, target: Mapping[str, object]) -> None:
    source = folder / "in"
    generate(source / "events.json", 0, EVENTS_PER_GB)
    runs = [(folder / "delta", {}), (folder / "other", target)]
    # The difference is smaller than the drift, so there are many pairs, in either order, each with its own ratio.
    pairs = [
        {
            table.name: run_lakefeed(source, table, JSON_COLUMNS, target=keys).seconds
            for table, keys in runs[:: 1 - n % 2 * 2]
        }
        for n in range(CLOSE_ROUNDS + 1)
    ][1:]
    files = [files_of(table) for table, _ in runs]
    require(digest(files[0]) == digest(files[1]), "both tables hold the same rows")
    delta_bytes, other_bytes = (sum(map(os.path.getsize, paths)) for paths in files)
    delta, other = (statistics.median(pair[table.name] for pair in pairs) for table, _ in runs)
    low, middle, high = statistics.quantiles(pair["other"] / pair["delta"] for pair in pairs)
    print(
        f"JSON, 1 GB, {CLOSE_ROUNDS} pairs: into Delta {delta:.2f} s, into {name} {other:.2f} s, "
        f"time {middle:.3f}x (quartiles {low:.2f} and {high:.2f}), size {other_bytes / delta_bytes:.2f}x"
    )


def iceberg_case(folder: Path) -> None:
    beside_delta(folder, "Iceberg", {"format": "iceberg"})


def hudi_case(folder: Path) -> None:
    beside_delta(folder, "Hudi", {"format": "hudi"})
    beside_delta(folder, "Hudi with a key", {"format": "hudi", "key": ["id"]})


def gzip_case(folder: Path) -> None:
    per_file = EVENTS_PER_GB // 64
    (folder / "in").mkdir()
    for n in range(64):
        generate(folder / "plain", n * per_file, per_file)
        (folder / "in" / f"{n:02}.json.gz").write_bytes(gzip.compress((folder / "plain").read_bytes(), 6))
    against_duckdb(
        "JSON, 1 GB in 64 gzip files", folder / "in", "read_json", "format = 'newline_delimited'", JSON_COLUMNS
    )


def csv_case(folder: Path) -> None:
    generate(folder / "in" / "events.csv", 0, 4_000_000, "csv")
    against_duckdb("CSV, 1 GB", folder / "in", "read_csv", "header = true", CSV_COLUMNS)


def inference_case(folder: Path) -> None:
    source = folder / "in"
    generate(source / "events.json", 0, EVENTS_PER_GB)
    declared, inferred = alternate(
        lambda: run_lakefeed(source, folder / "declared", JSON_COLUMNS),
        lambda: run_lakefeed(source, folder / "inferred", None),
    )
    require(
        digest(files_of(folder / "declared")) == digest(files_of(folder / "inferred")), "inference gives the same rows"
    )
    print(
        f"Inference, 1 GB of JSON: declared {declared.seconds:.2f} s, inferred {inferred.seconds:.2f} s, "
        f"time {inferred.seconds / declared.seconds:.2f}x"
    )


def memory_case(folder: Path) -> None:
    generate(folder / "in" / "events.json", 0, 10 * EVENTS_PER_GB)
    run = run_lakefeed(folder / "in", folder / "table", JSON_COLUMNS)
    require(digest(files_of(folder / "table"))[0] == 10 * EVENTS_PER_GB, "every row is loaded")
    print(f"JSON, 10 GB, one run: {run.seconds:.1f} s; peak memory {run.peak_bytes // MIB} MiB")


def restart_case(folder: Path) -> None:
    source, table = folder / "in", folder / "table"
    count = 0

    def add_file() -> None:
        nonlocal count
        day = source / f"day-{count // 1000:04}"
        if count % 1000 == 0:
            day.mkdir(parents=True)
        (day / f"events-{count:09}-{count * 2654435761 % 2**32:08x}.json").write_text(f'{{"id":{count}}}\n')
        count += 1

    def restart() -> Measure:
        add_file()
        return run_lakefeed(source, table, None, fresh=False)

    for _ in range(1_000_000):
        add_file()
    run_lakefeed(source, table, None)
    # The same facts that lakefeed needs of each file: its name, size and time.
    ours, listing = alternate(restart, lambda: measure(["find", source, "-type", "f", "-printf", "%p %s %T@\\n"]))
    require(digest(files_of(table))[0] == count, "each file is loaded once")
    print(
        f"Restart, a million files loaded and one new: lakefeed {ours.seconds:.2f} s, find {listing.seconds:.2f} s, "
        f"time {ours.seconds / listing.seconds:.2f}x; peak memory {ours.peak_bytes // MIB} MiB"
    )


CASES = {
    "json": json_case,
    "join": join_case,
    "upsert": upsert_case,
    "iceberg": iceberg_case,
    "hudi": hudi_case,
    "commits": commits_case,
    "gzip": gzip_case,
    "csv": csv_case,
    "inference": inference_case,
    "memory": memory_case,
    "restart": restart_case,
    "relocate": relocate_case,
    "planning": planning_case,
}


def main() -> None:
    names = sys.argv[1:] or list(CASES)
    if unknown := set(names) - set(CASES):
        raise SystemExit(f"no such case: {', '.join(unknown)}; the cases are {', '.join(CASES)}")
    print(f"{THREADS} threads; DuckDB {duckdb.__version__}; medians of {ROUNDS} alternating runs", flush=True)
    for name in names:
        with tempfile.TemporaryDirectory(prefix="bench-", dir=BUILD) as folder:
            CASES[name](Path(folder))
        sys.stdout.flush()


if __name__ == "__main__":
    main()
