"""Loads a few million events, kills the run part-way, resumes, and lets delta-rs count the rows."""

import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

from common import BUILD, LAKEFEED, generate

FILES = 6
EVENTS_PER_FILE = 500_000
PIPELINE = """\
sources:
  - path: events
target:
  path: table
  partition_by: [day(ts)]
batch:
  max_bytes: 128MiB
"""


def count(table: Path) -> tuple[int, int]:
    """The rows, and the distinct ids."""
    sql = "SELECT count(*) AS n, count(DISTINCT id) AS ids FROM t"
    (row,) = pa.table(QueryBuilder().register("t", DeltaTable(table)).execute(sql).read_all()).to_pylist()
    return row["n"], row["ids"]


def main() -> int:
    folder = BUILD / "demo"
    shutil.rmtree(folder, ignore_errors=True)
    total = FILES * EVENTS_PER_FILE
    print(f"1. Generating {total:,} JSON events in {folder / 'events'}", flush=True)
    with ThreadPoolExecutor() as pool:
        paths = (folder / "events" / f"{n}.json" for n in range(FILES))
        list(pool.map(generate, paths, range(0, total, EVENTS_PER_FILE), [EVENTS_PER_FILE] * FILES))
    (folder / "pipeline.yaml").write_text(PIPELINE)
    command = [str(LAKEFEED), "run", str(folder / "pipeline.yaml"), "--once"]

    print("\n2. Loading them into a Delta table, with kill -9 during the fourth batch", flush=True)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        assert run.stderr is not None
        for _ in range(3):
            print(run.stderr.readline(), end="", flush=True)
        time.sleep(0.03)
        run.kill()
    loaded, _ = count(folder / "table")
    print(f"Killed. delta-rs finds {loaded:,} rows.")

    print("\n3. Running the same command again", flush=True)
    subprocess.run(command, stderr=subprocess.STDOUT, check=True)

    rows, ids = count(folder / "table")
    print(f"\n4. delta-rs finds {rows:,} rows with {ids:,} distinct ids, of {total:,} events.")
    shutil.rmtree(folder / "events")
    if not 0 < loaded < total or rows != total or ids != total:
        print("FAILED: the run was not cut short, or a row is missing or repeated.")
        return 1
    print(f"Each event is there exactly once. The table is in {folder / 'table'}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
