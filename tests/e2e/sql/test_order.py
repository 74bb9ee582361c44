"""The last change of each key wins, whatever SQL lies between the source and the upsert."""

import os
import random

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from support import Pipe, lines
from support.forms import Lake
from support.upstream import DeltaUpstream, DeltaWithFeed, IcebergUpstream, follow, written

SEEDS = range(12 + int(os.environ.get("LAKEFEED_KILLS", "0")))
GROUPS = 5


def lookup(pipe):
    """A source for joins. Each group `k` has one row."""
    write_deltalake(pipe.folder / "groups", pa.table({"k": range(GROUPS), "label": list("abcde")}))
    return {"name": "groups", "path": str(pipe.folder / "groups")}


def random_sql(dice, columns, depth):
    """A query that gives each row of `changes` as it is, with these columns, in some roundabout way."""
    if depth == 0:
        return f"SELECT {', '.join(columns)} FROM changes"
    inner, name = random_sql(dice, columns, depth - 1), f"q{depth}"
    own = ", ".join(f"{name}.{column}" for column in columns)
    forms = [
        f"SELECT {own} FROM ({inner}) {name} JOIN snapshot.groups g USING (k)",
        f"SELECT {own} FROM snapshot.groups g JOIN ({inner}) {name} ON g.k = {name}.k",
        f"SELECT {name}.* FROM snapshot.groups g RIGHT JOIN ({inner}) {name} ON g.k = {name}.k AND g.k > 2",
        f"WITH {name} AS ({inner}), g AS (FROM snapshot.groups) SELECT {own} FROM g, {name} WHERE g.k = {name}.k",
        f"WITH {name} AS MATERIALIZED ({inner}) SELECT {own} FROM {name} LEFT JOIN (FROM snapshot.groups) g USING (k)",
        f"WITH {name} AS ({inner}) FROM {name} WHERE length(v) % 2 = 0 UNION ALL FROM {name} WHERE length(v) % 2 = 1",
        f"FROM ({inner}) WHERE hash(v) % 2 = 0 UNION ALL BY NAME FROM ({inner}) WHERE hash(v) % 2 = 1",
        f"SELECT DISTINCT * FROM ({inner})",
        f"SELECT DISTINCT {own} FROM ({inner}) {name}, snapshot.groups",
        f"SELECT * FROM ({inner}) WHERE k IN (SELECT k FROM snapshot.groups)",
        f"SELECT COLUMNS(*) FROM ({inner}) {name} WHERE to_json({name}) IS NOT NULL",
        f"SELECT * FROM ({inner}) LIMIT 100000000",
    ]
    return dice.choice(forms)


@pytest.mark.full_except("0")
@pytest.mark.parametrize("seed", SEEDS)
def test_random_sql_between_files_and_an_upsert(pipe, seed):
    dice = random.Random(seed)
    sql = random_sql(dice, ["id", "k", "v", "gone"], dice.randint(1, 3))
    target = {"key": ["id"], "delete_when": "gone", "exclude": ["gone"]}
    follow(pipe, {"name": "changes", "path": pipe.source}, lookup(pipe), sql=sql, target=target)
    expected = {}
    for batch in range(2):
        for file in range(6):
            # With few values, a key often returns to an earlier one, which DISTINCT must take for the latest.
            records = [
                {"id": dice.randrange(500), "k": dice.randrange(GROUPS), "v": "v" * dice.randint(1, 3)}
                | {"gone": dice.random() < 0.2}
                for _ in range(dice.choice([10, 3000, 9000]))
            ]
            pipe.put(f"{batch}-{file}.json", lines(*records))
            expected |= {record["id"]: record for record in records}
        pipe.run("--threads", "4")
        assert written(pipe) == sorted((n, r["k"], r["v"]) for n, r in expected.items() if not r["gone"]), sql


@pytest.mark.full_except("0")
@pytest.mark.parametrize("seed", SEEDS)
def test_random_sql_between_a_table_and_its_mirror(pipe, seed):
    dice = random.Random(-seed)
    source = [DeltaUpstream, DeltaWithFeed, IcebergUpstream][seed % 3](pipe).append(range(3000))
    sql = random_sql(dice, ["id", "k", "v", "_change_type"], dice.randint(1, 3))
    changes = {"name": "changes", "path": source.path, "changes": "emit", "key": "id"}
    follow(pipe, changes, lookup(pipe), sql=sql, target={"key": ["id"]}).run()
    for _ in range(5):
        ids = dice.sample(sorted(source.rows), 300)
        source.update(ids, "v" * dice.randint(1, 2))
        if dice.random() < 0.5:
            source.delete(ids[:100])
            source.append(ids[:50])
    pipe.run("--threads", "4")
    assert written(pipe) == source.all(), sql


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id, v, to_json(e) AS whole FROM e",
        "SELECT COLUMNS('^(id|v)$') FROM e",
        "SELECT id, e AS v FROM (SELECT id, v AS e FROM e) e",
        "SELECT id, v FROM e GROUP BY ALL",
        "SELECT id, v FROM e UNION SELECT id, v FROM e",
        "SELECT id, v FROM e QUALIFY count(*) OVER (PARTITION BY v) > 0",
        "SELECT id, arg_max(v, id) AS v FROM e GROUP BY id",
        "WITH l AS (SELECT DISTINCT ON (v % 7) v % 7 AS g FROM e) SELECT id, v FROM l JOIN e ON g = v % 7",
        "WITH l AS (SELECT DISTINCT ON (v % 7) v % 7 AS g FROM e) SELECT * EXCLUDE (g) FROM l JOIN e ON g = v % 7",
        "DROP VIEW IF EXISTS x; CREATE VIEW x AS FROM e; FROM x",
        "CREATE TABLE m (g INT); INSERT INTO m VALUES (0), (1); "
        "CREATE VIEW x AS SELECT e.* FROM m, e WHERE g = v % 2; FROM x",
        "CREATE TEMP TABLE x AS SELECT id, v - 1 AS v FROM e; "
        "UPDATE x SET v = x.v + 1; CREATE INDEX i ON x (id); FROM x",
        "CREATE TABLE x AS FROM e UNION ALL SELECT id, -v FROM e; DELETE FROM x WHERE v <= 0; FROM x",
        "CREATE TABLE x AS SELECT id, -v AS v FROM e; CREATE OR REPLACE TABLE x AS SELECT id, -v AS v FROM x; FROM x",
        "CREATE TABLE x (id, v) AS SELECT id AS a, v AS b FROM e; FROM x",
        "SELECT id, v FROM (PIVOT (SELECT *, 'whole' AS name FROM e) ON name USING first(',')) ORDER BY v",
        "CREATE TEMP TABLE t AS FROM e; CREATE VIEW w AS SELECT t.* FROM range(2) r, t WHERE r.range = v % 2; FROM w",
    ],
)
def test_sql_keeps_the_order_and_shows_nothing_of_it(pipe, sql):
    lake = Lake(pipe, "delta")
    follow(pipe, {"name": "e", "path": pipe.source}, sql=sql, target={"mode": "upsert", "key": ["id"]})
    for file in range(4):
        lake.put(*({"id": n % 50, "v": 5000 * file + n} for n in range(5000)))
    pipe.run("--threads", "4")
    assert sorted(lake.tuples("id", "v")) == [(n, 19950 + n) for n in range(50)]
    assert {name for row in lake.rows() for name in row} <= {"id", "v", "whole"}
    assert all(row.get("whole", ",").count(",") == 1 for row in lake.rows())


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT e.* FROM range(9000) r JOIN e ON r.range = e.id WHERE to_json(e) IS NOT NULL",
        "SELECT COLUMNS('^(id|k|v|_change_type)$') FROM range(9000) r JOIN e ON r.range = e.id",
        "SELECT w.* FROM range(9000) r JOIN (FROM e LIMIT 1000) w ON r.range = w.id",
        "SELECT DISTINCT e.* FROM range(9000) r JOIN e ON r.range = e.id",
        "SELECT id, arg_max(COLUMNS('^(k|v|_change_type)$'), _commit_version) AS '\\0' FROM e GROUP BY id",
        "SELECT id, k, e AS v, _change_type FROM range(9000) r JOIN (SELECT *, v AS e FROM e) e ON r.range = e.id",
        "WITH w AS (FROM e) SELECT w.* FROM range(9000) r JOIN w ON r.range = w.id",
        "FROM e WHERE _change_type <> 'delete' UNION ALL FROM e WHERE _change_type = 'delete'",
    ],
)
def test_a_mirror_keeps_its_updated_rows(pipe, sql):
    source = DeltaUpstream(pipe).append(range(100))
    follow(pipe, {"name": "e", "path": source.path, "changes": "emit"}, sql=sql, target={"key": ["id"]}).run()
    for v in ("first", "second"):
        source.update(range(50), v)
    source.delete(range(40, 60))
    pipe.run("--threads", "4")
    assert written(pipe) == source.all()


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT e.* FROM e JOIN c USING (agent)",
        "SELECT ticket AS id, v FROM (SELECT e.id AS ticket, v FROM c JOIN e USING (agent))",
        "SELECT id, v FROM e JOIN snapshot.c USING (agent) UNION ALL SELECT id, v FROM previous.e JOIN c USING (agent)",
    ],
)
def test_of_two_joined_sources_the_one_with_the_key_decides(pipe, sql):
    agents = Pipe(pipe.folder / "agents")
    agents.put("a.json", lines({"agent": "ann"}, {"agent": "bob"}))
    pipe.put("a.json", lines({"id": 1, "v": "new", "agent": "bob"}, {"id": 1, "v": "closed", "agent": "ann"}))
    sources = {"name": "c", "path": agents.source}, {"name": "e", "path": pipe.source}
    follow(pipe, *sources, sql=sql, target={"key": ["id"]}).run()
    assert written(pipe, "id v") == [(1, "closed")]


@pytest.mark.parametrize(
    "sql",
    [
        "PIVOT (SELECT *, 'a' AS name FROM <SRC>) ON name USING count(*) ORDER BY id",
        "CREATE TABLE x AS FROM <SRC>; CREATE VIEW w AS FROM x; INSERT INTO x VALUES (1, 3); FROM w",
    ],
)
def test_rows_whose_order_is_lost_stop_the_run(pipe, sql):
    Lake(pipe, "delta", key=["id"], sql=sql).put({"id": 1, "v": 1}, {"id": 1, "v": 2})
    assert "`ordering`" in pipe.run(code=4).stderr


def test_a_final_order_by_decides(pipe):
    lake = Lake(pipe, "delta", mode="upsert", key=["id"], sql="FROM <SRC> ORDER BY v DESC")
    lake.load(*({"id": n % 2, "v": n} for n in range(9000)))
    assert lake.tuples("id", "v") == [(0, 0), (1, 1)]


def test_differing_rows_of_one_key_that_have_no_order_stop_the_run(pipe):
    other = Pipe(pipe.folder / "other")
    pipe.put("a.json", lines({"id": 1, "at": 2}))
    other.put("a.json", lines({"id": 1, "at": 1}))
    sources = {"name": "a", "path": pipe.source}, {"name": "b", "path": other.source}
    follow(pipe, *sources, sql="FROM a UNION ALL FROM b", target={"mode": "upsert", "key": ["id"]})
    assert "`ordering`" in pipe.run(code=4).stderr and not pipe.exists()
    follow(pipe, *sources, sql="FROM a UNION ALL FROM b", target={"mode": "upsert", "key": ["id"], "ordering": "at"})
    pipe.run()
    assert written(pipe, "id at") == [(1, 2)]


def test_a_misfit_that_is_only_named_like_the_ordering_is_rescued(pipe):
    lake = Lake(pipe, "delta", mode="upsert", key=["id"], ordering="ts")
    lake.load({"id": 1, "ts": 1, "meta": {"ts": 1}})
    lake.load({"id": 1, "ts": 2, "meta": {"ts": "noon"}})
    assert lake.tuples("id", "ts") == [(1, 2)]
