"""Which meaning a pipeline's SQL has, and what happens when that, the SQL or the target changes."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from pyiceberg.types import LongType

from support import Pipe, lakefeed, lines, parquet, select
from support.forms import Lake, every_format, ordered
from support.upstream import DeltaUpstream, IcebergUpstream, commits_in, follow, written

SUMS = "SELECT k, sum(v)::BIGINT AS v FROM <SRC> GROUP BY k"


def with_keys(pipe, **keys):
    pipe.file.write_text(json.dumps(json.loads(pipe.file.read_text()) | keys))
    return pipe


def explained(pipe, *arguments):
    return json.loads(pipe.command("explain", "--json", *arguments).stdout)


def named(pipe, name, **keys):
    """A folder beside the pipe's own. Gives it, and its entry of `sources`."""
    other = Pipe(pipe.folder / name)
    return other, {"name": name, "path": other.source, **keys}


@pytest.mark.parametrize(
    ("sql", "meaning"),
    [
        ("SELECT k, now() AS at, unnest([v, k]) FROM e WHERE v > 0 ORDER BY k", "row"),
        ("FROM e UNION ALL SELECT * FROM e WHERE k IN (SELECT max(k) FROM snapshot.u)", "row"),
        ("SELECT e.* FROM (SELECT k, count(*) FROM snapshot.u GROUP BY k) RIGHT JOIN e USING (k)", "row"),
        ("CREATE MACRO top() AS (SELECT max(k) FROM snapshot.u); CREATE TABLE t AS FROM e; SELECT top() FROM t", "row"),
        ("UNPIVOT e ON COLUMNS(* EXCLUDE (k))", "row"),
        ("SELECT v.sum() FROM e", "all"),
        ("SELECT (SELECT sum(v)) FROM e", "all"),
        ("SELECT k FROM e UNION ALL SELECT 1", "all"),
        ("FROM range(3) r LEFT JOIN e ON k = range", "all"),
        ("FROM e WHERE v > (SELECT avg(v) FROM e)", "all"),
        ("FROM e USING SAMPLE 5 ROWS", "all"),
        ("CREATE VIEW w AS SELECT DISTINCT k FROM e; FROM w", "all"),
        ("CREATE TABLE t AS FROM e; DELETE FROM t WHERE v < (SELECT max(v) FROM t); FROM t", "all"),
        ("CREATE MACRO top() AS TABLE SELECT max(v) FROM e; FROM top()", "all"),
        ("PIVOT e ON k USING sum(v)", "all"),
        ("SELECT k FROM e EXCEPT SELECT k FROM previous.e", "batch"),
        ("SELECT count(*) FROM e JOIN snapshot.e USING (k)", "batch"),
        ("SELECT max(_commit_version) FROM e", "batch"),
    ],
)
def test_the_text_decides_the_meaning(pipe, sql, meaning):
    pipe.put("a.json", lines({"k": 1, "v": 1}))
    lookups = [{"name": "u", "path": pipe.source}] if "snapshot.u" in sql else []
    report = explained(follow(pipe, {"name": "e", "path": pipe.source}, *lookups, sql=sql))
    assert ("row" if report["row_wise"] else report["sql_over"]) == meaning
    assert bool(report["steps"] or report["whole_because"]) == (meaning == "all")


def test_sql_over_batch_sums_each_batch(pipe):
    lake = Lake(pipe, "delta", sql=SUMS)
    with_keys(pipe, sql_over="batch")
    lake.load({"k": 1, "v": 1})
    lake.load({"k": 1, "v": 2})
    assert lake.tuples("k", "v") == [(1, 1), (1, 2)]
    lake.put({"k": 1, "v": 4})
    errors = pipe.run("--sql-over", "all", code=2).stderr
    assert "--full-refresh" in errors and "sql_over: batch" in errors
    with_keys(pipe, sql_over="all").run("--full-refresh")
    lake.load({"k": 1, "v": 8})
    assert lake.tuples("k", "v") == [(1, 15)]
    for arguments in (["--sql-over", "batch"], ["--sql", "FROM <SRC>"]):
        assert "--full-refresh" in pipe.run(*arguments, code=2).stderr


@pytest.mark.parametrize(
    ("sql", "source", "target", "way_out"),
    [
        (SUMS, {"changes": "skip"}, {}, "leave `changes` out"),
        (SUMS, {"changes": "apply", "start": "latest"}, {}, "`start`"),
        (SUMS, {}, {"format": "parquet"}, "plain files"),
        (None, {"changes": "apply"}, {"format": "json"}, "plain files"),
        ("SELECT id, _commit_version FROM <SRC>", {"changes": "apply"}, {}, "`changes: emit`"),
        ("FROM (SELECT k, count(*) FROM <SRC> GROUP BY k) JOIN snapshot.u USING (k)", {}, {}, "without `snapshot.`"),
        ("SELECT k FROM <SRC> UNION ALL SELECT k FROM snapshot.u", {}, {}, "without `snapshot.`"),
        ("SELECT weighted_avg(u.id, k) FROM <SRC> JOIN snapshot.u u USING (k)", {}, {}, "without `snapshot.`"),
    ],
)
def test_what_cannot_be_kept_right_is_refused_at_the_start(pipe, sql, source, target, way_out):
    table = DeltaUpstream(pipe).append([1])
    lookups = [{"name": "u", "path": table.path}] if "snapshot" in (sql or "") else []
    follow(pipe, {"path": table.path, **source}, *lookups, sql=sql and sql.replace("sum(v)", "sum(id)"), target=target)
    assert way_out in pipe.run(code=2).stderr
    assert not list(Path(pipe.target).glob("*.*"))


def test_explain_names_each_step_and_why_one_is_whole(pipe):
    orders, customers = DeltaUpstream(pipe, "orders").append([1]), DeltaUpstream(pipe, "customers").append([1])
    sql = "SELECT c.v AS region, sum(o.id) AS total FROM o LEFT JOIN c USING (k) GROUP BY ALL"
    follow(pipe, {"name": "o", "path": orders.path}, {"name": "c", "path": customers.path}, sql=sql)
    assert pipe.command("explain").stdout.splitlines() == [
        "The target equals the SQL over all input.",
        "step 1, kept: count, sum by v",
        "  changes of o  merge",
        "  changes of c  whole, as its columns come from the padded side of an outer join",
        "target: rows",
        "  new rows of step 1             append",
        "  updates and deletes of step 1  keys (v)",
    ]
    assert not Path(pipe.target).exists()
    pipe.run()
    customers.append([2])
    assert "step 1 is computed whole when 'c' changes" in pipe.run().stderr
    status = pipe.status()
    assert status["strategies"] == {"append": 0, "merge": 0, "keys": 0, "whole": 3} and status["rows_read"] > 0
    assert [(table["name"], table["rows"]) for table in status["kept_tables"]] == [("step 1", 1)]
    assert "Kept table   step 1: 1 row" in pipe.command("status").stdout


def test_explain_shows_the_plan_that_a_full_refresh_would_bring(pipe):
    lake = Lake(pipe, "delta", sql=SUMS)
    with_keys(pipe, sql_over="batch")
    lake.load({"k": 1, "v": 1})
    result = pipe.command("explain", "--sql-over", "all")
    assert "new rows of <SRC>  merge" in result.stdout and "--full-refresh" in result.stderr


def test_sql_that_the_planner_does_not_know_runs_whole_and_says_so(pipe):
    lake = Lake(pipe, "delta", sql="PIVOT <SRC> ON k USING sum(v)", source={"after_load": "delete"})
    lake.load({"k": "a", "v": 1})
    lake.load({"k": "a", "v": 2}, {"k": "b", "v": 4})
    assert lake.rows() == [{"a": 3, "b": 4}] and "run whole" in lake.log and "PIVOT" in lake.log
    assert "PIVOT" in explained(pipe)["whole_because"]


@every_format
def test_a_batch_that_changes_no_result_adds_no_data_file(pipe, form):
    for sql in (
        "SELECT DISTINCT k FROM <SRC>",
        "SELECT max(k) AS k FROM <SRC>",
        "SELECT k FROM <SRC> GROUP BY ROLLUP (k)",
    ):
        lake = Lake(Pipe(pipe.folder / str(len(sql))), form, sql=sql)
        lake.load({"k": 1}, {"k": 2})
        files = lake.pipe.stored_data_files()
        summary = lake.load({"k": 1})
        assert (summary["batches"], summary["rows"], summary["output_files"]) == (1, 0, 0)
        assert lake.pipe.stored_data_files() == files


def test_an_edit_of_the_sql_computes_the_target_again(pipe):
    lake = Lake(pipe, "delta", sql="SELECT k, v FROM <SRC>")
    lake.load({"k": 1, "v": 1, "w": 5}, {"k": 1, "v": 2, "w": 6})
    lake.configure(sql=SUMS).pipe.run()
    assert lake.tuples("k", "v") == [(1, 3)]
    # The step is the same, so nothing is read but its kept table.
    lake.configure(sql="SELECT k, 2 * sum(v)::BIGINT AS v FROM <SRC> GROUP BY k")
    [commit] = commits_in(pipe.run("--json"))
    assert lake.tuples("k", "v") == [(1, 6)] and commit["rows_read"] == 1
    lake.configure(sql="SELECT k, median(v)::BIGINT AS v FROM <SRC> GROUP BY k", source={"after_load": "delete"})
    lake.load({"k": 1, "v": 9, "w": 7})
    assert lake.tuples("k", "v") == [(1, 2)] and not list(pipe.input.iterdir())
    # The copy has k and v, but no w.
    lake.configure(sql="SELECT k, max(v) AS v FROM <SRC> GROUP BY k").pipe.run()
    assert lake.tuples("k", "v") == [(1, 9)]
    lake.configure(sql="SELECT k, max(w) AS v FROM <SRC> GROUP BY k")
    assert "00001.json" in pipe.run(code=4).stderr and lake.tuples("k", "v") == [(1, 9)]


def test_a_new_column_is_no_change_of_the_sql(pipe):
    write_deltalake(pipe.folder / "u", pa.table({"k": [1], "plan": ["free"]}))
    sql = "SELECT DISTINCT e.*, plan FROM e JOIN snapshot.u USING (k)"
    sources = {"name": "e", "path": pipe.source, "after_load": "delete"}, {"name": "u", "path": str(pipe.folder / "u")}
    follow(pipe, *sources, sql=sql).put("a.json", lines({"k": 1, "s": {"x": 1}}))
    pipe.run()
    write_deltalake(pipe.folder / "u", pa.table({"k": [1], "plan": ["pro"]}), mode="overwrite")
    pipe.put("b.json", lines({"k": 1, "s": {"x": 1, "y": 2}, "added": True}, {"k": 1, "s": {"x": 1}}))
    assert "whole" not in pipe.run().stderr
    assert ordered(*((row["plan"], row["s"]["y"], row["added"]) for row in pipe.arrow().to_pylist())) == ordered(
        ("free", None, None), ("pro", 2, True), ("pro", None, None)
    )
    assert "snapshot.u" in pipe.run("--sql", sql + " WHERE k > 0", code=4).stderr


@pytest.mark.parametrize("sql", ["FROM e JOIN u USING (k)", "SELECT k, name FROM (FROM e JOIN u USING (k))"])
def test_a_new_column_that_takes_the_name_of_another_moves_no_value(pipe, sql):
    write_deltalake(pipe.folder / "u", pa.table({"k": [1, 2], "name": ["one", "two"]}))
    sources = {"name": "e", "path": pipe.source}, {"name": "u", "path": str(pipe.folder / "u")}
    follow(pipe, *sources, sql=sql).put("a.json", lines({"k": 1}))
    pipe.run()
    pipe.put("b.json", lines({"k": 2, "name": "own"}))
    pipe.run()
    assert {row["k"]: row["name"] for row in pipe.arrow().to_pylist()} == {1: None, 2: "own"}


def test_a_column_that_upstream_replaces_under_its_name_is_summed_anew(pipe):
    upstream = IcebergUpstream(pipe).append([1, 2], k=5)
    follow(pipe, {"path": upstream.path}, sql="SELECT sum(k)::BIGINT AS id FROM <SRC>").run()
    upstream.table().update_schema().rename_column("k", "earlier").commit()
    upstream.table().update_schema().add_column("k", LongType()).commit()
    upstream.table().append(pa.table({"id": [3], "k": [7]}))
    pipe.run()
    assert pipe.ids() == [7]


@pytest.mark.parametrize(
    ("key", "counts", "is_whole"),
    [("to_json(s)::VARCHAR", [1, 2], True), ("md5(s::VARCHAR)", [1, 2], True), ("s.a::VARCHAR", [3], False)],
)
def test_the_text_of_a_struct_changes_when_it_gains_a_member(pipe, key, counts, is_whole):
    lake = Lake(pipe, "delta", sql=f"SELECT count(*) AS id FROM <SRC> GROUP BY {key}", source={"after_load": "delete"})
    lake.load({"s": {"a": 1}})
    lake.load({"s": {"a": 1, "b": 1}}, {"s": {"a": 1}})
    assert pipe.ids() == counts and ("step 1 is computed whole" in lake.log) == is_whole


@pytest.mark.parametrize(
    ("sql", "total"),
    [
        ("SELECT sum(v)::BIGINT AS total FROM query_table('e')", 11),
        ("FROM query('SELECT sum(v)::BIGINT AS total FROM e')", 11),
        ("CREATE MACRO of_all(t) AS TABLE SELECT sum(v)::BIGINT AS total FROM query_table(t); FROM of_all('e')", 11),
        ("SELECT sum(cardinality(h))::BIGINT AS total FROM (SELECT histogram(v) AS h FROM e GROUP BY k)", 2),
        ("SELECT count(*) AS total FROM (SELECT DISTINCT MAP {k: v} FROM e)", 2),
    ],
)
def test_unusual_sql_is_over_all_input_too(pipe, sql, total):
    lake = Lake(pipe, "delta")
    follow(pipe, {"name": "e", "path": pipe.source}, sql=sql)
    for v in (1, 10):
        lake.load({"k": 1, "v": v})
    assert lake.tuples("total") == [(total,)] and "does not read" not in lake.log


def test_summarize(pipe):
    lake = Lake(pipe, "delta", sql="SUMMARIZE <SRC>")
    for v in (1, 10):
        lake.load({"v": v})
    assert lake.tuples("min", "max") == [("1", "10")]


def test_a_copy_holds_maps(pipe):
    lake = Lake(pipe, "delta", sql="FROM <SRC> QUALIFY row_number() OVER (PARTITION BY id ORDER BY v) = 1")
    for v in (2, 3, 1):
        maps = pa.array([[("k", v)]], pa.map_(pa.string(), pa.int64()))
        pipe.put(f"{v}.parquet", parquet(pa.table({"id": [1], "v": [v], "m": maps})))
        pipe.run()
    assert lake.rows() == [{"id": 1, "v": 1, "m": [("k", 1)]}]


def test_sql_that_names_a_batchs_column_says_what_that_means(pipe):
    upstream = DeltaUpstream(pipe).append([1])
    follow(pipe, {"path": upstream.path}, sql="SELECT max(_commit_version) AS id FROM <SRC>")
    assert "one batch at a time" in pipe.run().stderr
    assert "one batch at a time" not in with_keys(pipe, sql_over="batch").run().stderr


def test_a_lookup_counts_as_it_was_on_arrival(pipe):
    users, events = DeltaUpstream(pipe, "u").append([1], v="free"), DeltaUpstream(pipe, "e").append([1])
    sql = "SELECT u.v, count(*) AS n FROM e JOIN snapshot.u u USING (k) GROUP BY ALL"
    follow(pipe, {"name": "e", "path": events.path}, {"name": "u", "path": users.path}, sql=sql).run()
    users.update([1], "pro")
    events.append([6, 11])
    pipe.run()
    assert written(pipe, "v n") == [("free", 1), ("pro", 2)]
    events.delete([1])
    assert "snapshot.u" in pipe.run(code=4).stderr and written(pipe, "v n") == [("free", 1), ("pro", 2)]


@every_format
def test_rows_of_another_writer_are_never_removed(pipe, form):
    lake = Lake(pipe, form, sql=SUMS)
    for v in (1, 2):
        lake.load({"k": 1, "v": v})
    other = Pipe(pipe.folder / "other")
    other.put("a.json", lines({"k": 1, "v": 100}))
    lakefeed("run", "--from", other.source, "--to", pipe.target, "--name", "other", "--once")
    lake.put({"k": 1, "v": 4})
    assert "a table of its own" in pipe.run(code=2).stderr and lake.tuples("k", "v") == ordered((1, 3), (1, 100))
    pipe.run("--full-refresh", "--yes")
    lake.load({"k": 1, "v": 8})
    assert lake.tuples("k", "v") == [(1, 15)]


def test_another_engine_may_compact_the_target_but_not_change_it(pipe):
    lake = Lake(pipe, "delta-rewriting", sql=SUMS)
    for k in range(3):
        lake.load({"k": k, "v": 1})
    pipe.table().optimize.compact()
    lake.load({"k": 0, "v": 1})
    assert lake.tuples("k", "v") == [(0, 2), (1, 1), (2, 1)]
    pipe.table().update({"k": "7"}, predicate="k = 1")
    lake.put({"k": 7, "v": 1})
    assert "another engine" in pipe.run(code=2).stderr


def test_a_change_right_after_the_first_commit_or_a_full_refresh_is_noticed(pipe):
    lake = Lake(pipe, "delta-rewriting", sql=SUMS)
    lake.load({"k": 0, "v": 1})
    for k in (1, 2):
        pipe.table().update({"v": "999"}, predicate="k = 0")
        lake.put({"k": k, "v": 1})
        assert "another engine" in pipe.run(code=2).stderr
        pipe.run("--full-refresh", "--yes")
    lake.load({"k": 0, "v": 1})
    assert lake.tuples("k", "v") == [(0, 2), (1, 1), (2, 1)]


@pytest.mark.parametrize("form", ["delta", "parquet"])
def test_a_join_that_only_appends_may_share_its_target_or_write_files(pipe, form):
    if form == "delta":
        write_deltalake(pipe.target, pa.table({"k": [0]}))
    other, source = named(pipe, "b")
    follow(
        pipe,
        {"name": "a", "path": pipe.source},
        source,
        sql="SELECT k FROM a JOIN b USING (k)",
        target={"format": form},
    )
    for n, (one, two) in enumerate([(1, 2), (2, 3), (4, 1)]):
        pipe.put(f"{n}.json", lines({"k": one}))
        other.put(f"{n}.json", lines({"k": two}))
        pipe.run()
    keys = [{"k": k} for k in ([0] if form == "delta" else []) + [1, 2]]
    assert select("FROM t ORDER BY k", "--table", f"t={pipe.target}") == keys
    pipe.run("--sql", "SELECT k + 1 AS k FROM a JOIN b USING (k)", code=2)
    assert select("FROM t ORDER BY k", "--table", f"t={pipe.target}") == keys


def test_a_skipped_source_holds_the_batch_back(pipe):
    a, b = DeltaUpstream(pipe, "a").append([1]), DeltaUpstream(pipe, "b").append([2])
    sources = {"name": "a", "path": a.path}, {"name": "b", "path": b.path, "skip_on_schema_failure": True}
    follow(pipe, *sources, sql="SELECT sum(id)::BIGINT AS id FROM (FROM a UNION ALL FROM b)").run()
    a.append([4])
    shutil.move(b.path, pipe.folder / "away")
    assert "wait for it" in pipe.run().stderr and pipe.ids() == [3]
    shutil.move(pipe.folder / "away", b.path)
    pipe.run()
    assert pipe.ids() == [7]


@pytest.mark.parametrize("sql", [SUMS, "SELECT k, sum(DISTINCT v)::BIGINT AS v FROM <SRC> GROUP BY k"])
def test_a_reset_counts_nothing_twice(pipe, sql):
    lake = Lake(pipe, "delta", sql=sql)
    lake.load({"k": 1, "v": 1})
    lake.load({"k": 1, "v": 2})
    lake.put({"k": 1, "v": 4})
    pipe.command("reset", "--skip-existing", "--yes")
    lake.load({"k": 1, "v": 8})
    assert lake.tuples("k", "v") == [(1, 11)]
    (pipe.input / "00001.json").unlink()
    pipe.command("reset", "--rewind", "--yes")
    pipe.run()
    assert lake.tuples("k", "v") == [(1, 14)]


def test_a_table_whose_history_is_gone_is_summed_anew_after_a_reset(pipe):
    table = DeltaUpstream(pipe).append([1, 2])
    follow(pipe, table, sql="SELECT sum(id)::BIGINT AS id FROM <SRC>").run()
    table.delete([1])
    table.append([4]).clean()
    pipe.run(code=4)
    pipe.command("reset", "--skip-existing", "--yes")
    pipe.run()
    assert pipe.ids() == [6]


def test_a_start_leaves_earlier_rows_out_for_good(pipe):
    table = DeltaUpstream(pipe).append([1])
    pipe.put("old.json", lines({"id": 2}))
    sources = (
        {"name": "t", "path": table.path, "start": "latest"},
        {"name": "e", "path": pipe.source, "start": "latest"},
    )
    sql = "SELECT {}(id)::BIGINT AS id FROM (SELECT id FROM t UNION ALL SELECT id FROM e)"
    follow(pipe, *sources, sql=sql.format("sum")).run()
    table.append([4])
    pipe.put("new.json", lines({"id": 8}))
    pipe.run()
    assert pipe.ids() == [12]
    pipe.run("--sql", sql.format("min"))
    assert pipe.ids() == [4]


@pytest.mark.parametrize("key", [[], ["k"]])
def test_what_goes_by_the_order_of_the_input_does_so_across_batches(pipe, key):
    lake = Lake(
        pipe,
        "delta",
        sql="SELECT k, first(v) AS a, last(v) AS z FROM <SRC> GROUP BY k",
        **({"key": key} if key else {}),
    )
    for first in (500_000, 100_000, 300_000):
        lake.load(*({"k": n % 2, "v": first - n} for n in range(40_000)), arguments=["--threads", "4"])
    assert lake.tuples("k", "a", "z") == [(0, 500_000, 260_002), (1, 499_999, 260_001)]


def test_partitions_that_cannot_tell_empty_text_from_null_lose_no_row(pipe):
    lake = Lake(pipe, "delta", sql=SUMS, partition_by=["k"])
    lake.load({"k": "", "v": 1}, {"k": None, "v": 2}, {"k": "a", "v": 4})
    lake.load({"k": None, "v": 8})
    lake.load({"k": "", "v": 16})
    assert sorted(row["v"] for row in lake.rows()) == [4, 10, 17]


def test_keys_that_the_target_stores_alike_lose_no_row(pipe):
    lake = Lake(
        pipe, "delta", sql=SUMS, columns={"k": "int", "v": "bigint"}, source={"columns": {"k": "varchar", "v": "int"}}
    )
    lake.load({"k": "7", "v": 1}, {"k": "7.0", "v": 2})
    lake.load({"k": "7", "v": 4})
    assert lake.tuples("k", "v") == [(7, 2), (7, 5)]


def test_days_in_a_time_zone(pipe):
    sql = """SET TimeZone = 'America/New_York';
        SELECT ts::DATE::VARCHAR AS day, count(DISTINCT id) AS n FROM <SRC> GROUP BY ts::DATE"""
    lake = Lake(pipe, "delta", sql=sql)
    for n, ts in enumerate(
        ["2026-03-08T05:00:00Z", "2026-03-09T03:59:00Z", "2026-03-09T04:00:00Z", "2026-03-08T04:59:00Z"]
    ):
        lake.load({"id": n, "ts": ts})
    assert lake.tuples("day", "n") == [("2026-03-07", 1), ("2026-03-08", 2), ("2026-03-09", 1)]


def test_a_failure_names_the_users_column(pipe):
    lake = Lake(pipe, "delta", sql="SELECT sum(price::INT) AS total FROM <SRC>")
    lake.load({"price": "1 "})
    lake.put({"price": "free"})
    errors = pipe.run(code=4).stderr
    assert "'free'" in errors and "price" in errors and "_lf" not in errors
