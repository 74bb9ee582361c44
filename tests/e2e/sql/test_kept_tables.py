"""What SQL over all input keeps and reads, and tables that follow the changes of others."""

import datetime
import re
import time
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from support import SANITIZER, Pipe, lakefeed, parquet, query, run_example, select
from support.forms import Lake, every_form
from support.upstream import DeltaUpstream, commits_in, every_upstream, follow, table_of, written

LATEST = "SELECT * FROM <SRC> QUALIFY row_number() OVER (PARTITION BY id ORDER BY v DESC) = 1"
START = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)


def events(ids, v=0):
    times = pa.array([int(START.timestamp()) + n for n in ids], pa.timestamp("s", "UTC"))
    return parquet({"id": pa.array(ids, pa.int64()), "ts": times, "v": [v] * len(ids)})


def kept_files(pipe):
    return sorted(Path(pipe.target).glob("_lakefeed/default/state/*.kept"))


@pytest.mark.full_except("0", "2")
@pytest.mark.parametrize(
    "sql",
    [
        LATEST,
        "SELECT a.id, b.v FROM <SRC> a LEFT JOIN <SRC> b ON a.id = b.id AND b.v > 0",
        "SELECT date_trunc('hour', ts) AS h, count(DISTINCT id) AS n FROM <SRC> GROUP BY h",
        "SELECT time_bucket(INTERVAL 10 MINUTE, ts) AS h, median(v) AS n FROM <SRC> GROUP BY h",
        "SELECT id // 1000 AS h, median(v) AS n FROM <SRC> GROUP BY h",
        "SELECT id, (SELECT max(v) FROM <SRC> b WHERE b.id = a.id) AS v FROM <SRC> a",
    ],
    ids=range(6),
)
def test_a_batch_with_a_late_row_reads_little_of_a_long_history(pipe, sql):
    count = 1_500_000
    Lake(pipe, "delta", sql=sql)
    pipe.put("1.parquet", events(range(count)))
    pipe.run()
    pipe.put("2.parquet", events([100_000, *range(count, count + 100)], v=1))
    [commit] = commits_in(pipe.run("--json"))
    assert commit["rows_read"] < count / 2 and commit["strategies"]["whole"] == 0
    tables = "--table", f"t={pipe.target}", "--table", f"e={pipe.source}"
    once = f"({sql.replace('<SRC>', 'e')})"
    assert select(f"(FROM t EXCEPT ALL {once}) UNION ALL ({once} EXCEPT ALL FROM t)", *tables) == []


def test_kept_tables_are_compacted_and_their_old_files_go(pipe):
    sql = "SELECT id, max(v) AS v FROM (SELECT DISTINCT id, v FROM <SRC>) GROUP BY id"
    lake = Lake(pipe, "delta", sql=sql, batch={"max_files": 1})
    for n in range(48):
        pipe.put(f"{n:02}.parquet", events(range(1000 * n, 1000 * n + 3000), v=n))
    pipe.run()
    kept = pipe.status()["kept_tables"]
    assert [(table["name"], table["rows"]) for table in kept] == [
        ("source 0", 144_000),
        ("step 1", 144_000),
        ("step 2", 50_000),
    ]
    assert max(table["files"] for table in kept) <= 6 and len(kept_files(pipe)) <= 27
    assert lake.tuples("id", "v") == sorted(((n, min(n // 1000, 47)) for n in range(50_000)), key=repr)


def test_kept_tables_move_with_the_table_and_are_verified(pipe):
    lake = Lake(pipe, "delta", sql=LATEST.replace("*", "id, v"), source={"after_load": "delete"})
    lake.load({"id": 1, "v": 5})
    lakefeed("relocate", pipe.target, pipe.folder / "moved")
    pipe.target = str(pipe.folder / "moved")
    lake.configure(sql=LATEST.replace("*", "id, v")).load({"id": 1, "v": 2}, {"id": 2, "v": 1})
    assert lake.tuples("id", "v") == [(1, 5), (2, 1)]
    lakefeed("verify", pipe.target, "--deep")
    file = kept_files(pipe)[-1]
    file.write_bytes(bytes(file.stat().st_size))
    assert file.name in lakefeed("verify", pipe.target, "--deep", code=4).stdout
    file.unlink()
    assert file.name in lakefeed("verify", pipe.target, code=4).stdout
    lake.put({"id": 1, "v": 9})
    errors = pipe.run(code=4).stderr
    assert file.name in errors and "--full-refresh" in errors


def test_kept_tables_in_a_bucket(s3_pipe):
    lake = Lake(s3_pipe, "delta", sql=LATEST, batch={"max_files": 1}, source={"after_load": "delete"})
    for v in (3, 1, 4, 2):
        lake.put({"id": 1, "v": v}, {"id": v, "v": 0})
    s3_pipe.run()
    assert lake.tuples("id", "v") == [(1, 4), (2, 0), (3, 0), (4, 0)]


@pytest.mark.full
def test_kept_tables_and_differences_stay_within_the_memory(pipe):
    sql = "SELECT text, count(*) AS n, max(id) AS id FROM <SRC> GROUP BY text"
    Lake(pipe, "delta", sql=sql)
    for part in range(2):
        rows = f"SELECT range AS id, md5((range + {part})::VARCHAR) AS text FROM range(3000000)"
        lakefeed("query", rows, "--output", pipe.folder / "rows.parquet")
        pipe.put(f"{part}.parquet", (pipe.folder / "rows.parquet").read_bytes())
        process, peak = pipe.start("--once", "--memory", "256MiB", "--threads", "2"), 0
        while process.poll() is None:
            peak = max(
                [peak, *map(int, re.findall(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()))]
            )
            time.sleep(0.01)
        assert process.returncode == 0, process.communicate()[1]
        assert SANITIZER or peak < 320 * 1024
    assert query(pipe.table(), "SELECT count(*) AS keys, sum(n) AS n FROM t").to_pylist() == [
        {"keys": 3_000_001, "n": 6_000_000}
    ]


@every_upstream
def test_a_table_is_followed_without_a_key(pipe, make):
    source = make(pipe).append(range(10))
    follow(pipe, source).run()
    source.update([1, 2], "changed")
    assert "`changes: apply`" in pipe.run(code=4).stderr
    follow(pipe, {"path": source.path, "changes": "apply"}).run()
    assert written(pipe) == source.all()
    source.delete([2, 3])
    source.append([3, 20]).compact()
    source.update([20], "changed")
    [commit] = commits_in(pipe.run("--json"))
    assert written(pipe) == source.all() and (commit["rows"], commit["strategies"]["keys"]) == (1, 1)


@every_form
def test_a_chain_follows_at_a_cost_that_follows_the_change(pipe, form):
    first = Lake(Pipe(pipe.folder / "first"), form, sql=LATEST.replace("*", "id, v"))
    follow(pipe, {"path": first.pipe.target}, sql="SELECT v, count(*) AS n FROM <SRC> GROUP BY v")
    first.load(*({"id": n, "v": 0} for n in range(5000)))
    pipe.run()
    first.load({"id": 7, "v": 1}, {"id": 5000, "v": 1}, {"id": 8, "v": -1})
    [commit] = commits_in(pipe.run("--json"))
    assert written(pipe, "v n") == [(0, 4999), (1, 2)] and commit["rows_read"] < 20


@pytest.mark.parametrize("changes", ["emit", "apply"])
@pytest.mark.parametrize("ordering", [[], ["k"]])
def test_a_mirror_holds_the_winner_among_the_live_rows(pipe, changes, ordering):
    source = DeltaUpstream(pipe)
    follow(
        pipe,
        {"path": source.path, "changes": changes},
        target={"key": ["id"], **({"ordering": ordering} if ordering else {})},
    )

    def mirrored():
        pipe.run()
        return written(pipe)

    source.write([(1, 5, "old"), (2, 5, "only")])
    source.write([(1, 6, "new")])
    assert mirrored() == [(1, 6, "new"), (2, 5, "only")]
    both = source.version()
    source.place.table().delete("v = 'old'")
    assert mirrored() == [(1, 6, "new"), (2, 5, "only")]
    source.place.table().update({"k": "1"}, predicate="id = 1")
    assert mirrored() == [(1, 1, "new"), (2, 5, "only")]
    source.place.table().delete("id = 2")
    assert mirrored() == [(1, 1, "new")]
    source.write([(2, 0, "back")])
    assert mirrored() == [(1, 1, "new"), (2, 0, "back")]
    source.place.table().restore(both)
    source.place.table().delete("v = 'new'")
    assert mirrored() == [(1, 5, "old"), (2, 5, "only")]


def test_a_column_that_is_dropped_upstream_changes_every_row(pipe):
    source = DeltaUpstream(pipe).append([1])
    follow(pipe, {"path": source.path, "changes": "apply"}).run()
    write_deltalake(source.path, table_of(source.all()).drop_columns("v"), mode="overwrite", schema_mode="overwrite")
    write_deltalake(source.path, pa.table({"id": [2], "k": [2]}), mode="append")
    pipe.run()
    assert written(pipe) == [(1, 1, None), (2, 2, None)]


def test_the_example_of_daily_totals(pipe):
    run_example("daily-totals", pipe)
    day = datetime.date(2026, 1, 31)
    assert written(pipe, "day plan orders revenue") == [(day, "pro", 3, 60), (day + datetime.timedelta(1), "pro", 1, 5)]
