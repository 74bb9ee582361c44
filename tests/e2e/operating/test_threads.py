"""Each kind of work that threads share, with more threads than cores. `make sanitize` runs these under TSan."""

import gzip
import json

import pytest

from support import Pipe, lakefeed, lines, parquet, select
from support.forms import Lake, every_format

THREADS = ("--threads", "4")
ROWS = 40_000


def put_mixed_input(pipe):
    """Files that are split, compressed, columnar and tiny, with bad records and a column that shows late."""

    def rows(first, end):
        return [{"id": n, "part": n % 5, "text": f"row {n} " * 30} for n in range(first, end)]

    pipe.put("a.json", lines(*rows(0, 30_000)) + "{broken\n")
    pipe.put("b.json.gz", gzip.compress((lines(*rows(30_000, 33_000)) + "{broken\n").encode(), 1))
    pipe.put("c.parquet", parquet({"id": range(33_000, 36_000), "part": [0] * 3000}, row_group_size=500))
    pipe.put("d.csv", "id,part\n" + "".join(f"{n},1\n" for n in range(36_000, ROWS - 20)))
    for n in range(ROWS - 20, ROWS):
        pipe.put(f"e/{n}.json", lines({"id": n, "part": 2, "late": True}) + "{broken\n")


@pytest.mark.full_except("local-iceberg-2")
@every_format
def test_load_upsert_compact_follow_and_move(any_pipe, form, tmp_path):
    pipe, source = any_pipe, {"bad_data": "quarantine"}
    lake = Lake(pipe, form, mode="upsert", key=["id"], partition_by=["part"], source=source)
    put_mixed_input(pipe)
    pipe.run(*THREADS, "--memory", "64MiB")
    follower = Pipe(tmp_path / "follower").configure(path=pipe.target, changes="emit")
    follower.env = pipe.env
    follower.run(*THREADS)
    lake.load(*({"id": n, "part": n % 3, "text": "new"} for n in range(0, ROWS, 100)), arguments=THREADS)
    follower.run(*THREADS)
    lake.maintain("--compact", "--expire", "0s", "--remove-orphans", "0s", "--force", *THREADS)
    moved = tmp_path / "moved"
    lakefeed("relocate", pipe.target, moved, "--current-only", env=pipe.env)
    lakefeed("verify", moved, "--deep")
    counts = "SELECT count(*) AS n, count(DISTINCT id) AS ids, count(*) FILTER (text = 'new') AS new FROM t"
    assert select(counts, f"--table=t={moved}", *THREADS) == [{"n": ROWS, "ids": ROWS, "new": ROWS // 100}]
    assert sorted(row["id"] for row in lake.rows()) == list(range(ROWS))
    assert len(follower.ids()) == ROWS + 2 * ROWS // 100


@pytest.mark.full_except("local-delta-sql")
@pytest.mark.parametrize("sql", [None, "SELECT e.* FROM e JOIN (SELECT id FROM e) USING (id)"], ids=["plain", "sql"])
@pytest.mark.parametrize("target", ["delta", "parquet"])
def test_appends_while_it_is_watched(any_pipe, target, sql, watched):
    source = {"name": "e", "path": any_pipe.source, "bad_data": "quarantine"}
    settings = {"format": target, "path": any_pipe.target, "partition_by": ["part"], "rolling": {"size": "64KiB"}}
    config = {"sources": [source], "target": settings} | ({"sql": sql} if sql else {})
    any_pipe.file.write_text(json.dumps(config))
    put_mixed_input(any_pipe)
    run = watched(any_pipe, *THREADS)
    run.await_rows(ROWS, seconds=200)
    assert 'lakefeed_bad_records_total{pipeline="default"} 22\n' in run.request("/metrics").text
    assert run.stop() == 0
    counts = select(
        "SELECT count(*) AS n, count(DISTINCT id) AS ids FROM t", f"--table=t={any_pipe.target}", env=any_pipe.env
    )
    assert counts == [{"n": ROWS, "ids": ROWS}]
