"""After each batch, the target equals the SQL run once over all input."""

import os
import random
import re
from collections import Counter

import pyarrow.parquet as pq
import pytest

from support import SHARED, needs_shared
from support.random_queries import TABLES, RandomQueries
from support.replay import Replay, random_states, rows_of, schema_of, strategies_of

SHAPES = SHARED.parent / "reference" / "sql-shapes.sql"
QUERIES_PER_SEED = 10
FIRST_SEED = int(os.environ.get("LAKEFEED_SEED", "0"))
WORDS = {"state": ["OR", "ID", "CA"], "channel": ["apple", "google", "Apple"]}


def small_rows(dice, schemas):
    """Makes rows with few distinct values and many nulls."""

    def value(field):
        if dice.random() < 0.15:
            return None
        if field.type == "string":
            return dice.choice(WORDS.get(field.name, ["x", "y", "z"]))
        return (
            dice.randrange(5) / 4
            if field.type == "double"
            else dice.randrange(30 if field.name in ("ts", "expires", "price") else 5)
        )

    return lambda name: tuple(map(value, schemas[name]))


def replay_of(folder, dice, schemas, sources, steps=6):
    """`sources` is "folders", "tables", or "mixed" for a folder beside tables."""
    folders = {"folders": list(schemas), "mixed": list(schemas)[:1], "tables": []}[sources]
    cut = dice.choice([1, 2]) if sources == "tables" else 1
    return Replay(
        folder, schemas, random_states(dice, schemas, steps * cut, small_rows(dice, schemas), folders), folders, cut
    )


@pytest.mark.full_except("0", "1")
@pytest.mark.parametrize("seed", range(50))
def test_random_queries(tmp_path, seed):
    dice = random.Random(FIRST_SEED + seed)
    schemas = dict.fromkeys(TABLES, schema_of("a int, b int, c int"))
    replay = replay_of(tmp_path, dice, schemas, ["tables", "mixed", "tables", "folders"][seed % 4])
    for _ in range(QUERIES_PER_SEED):
        replay.add(RandomQueries(dice).query(dice.randint(1, 3)))
    replay.finish()
    for lake in replay.pipelines:
        # The planner declines a ROLLUP over two names for one column.
        is_planned = "run whole" not in lake.log or "a key twice in its grouping sets" in lake.log
        assert is_planned and "cheaper way failed" not in lake.log, f"{lake.sql}\n{lake.log}"


def shapes(part):
    """Gives the tables of the shapes, and a part of the queries, each with the strategies that it may use."""
    text = SHAPES.read_text()
    schemas = {name: schema_of(columns) for name, columns in re.findall(r"create table (\w+) \((.*)\);", text)}
    return schemas, re.findall(r"^-- (\w+): (.*); (.*)\n(.*)", text, re.MULTILINE)[part::6]


@pytest.mark.skipif(not SHAPES.exists(), reason="the queries in ../shared/reference are absent")
@pytest.mark.full_except("delta-tables-0", "delta-folders-1")
@pytest.mark.parametrize("part", range(6))
@pytest.mark.parametrize(
    ("form", "sources"), [("delta", "tables"), ("delta", "folders"), ("iceberg-2", "tables"), ("hudi", "tables")]
)
def test_shapes(tmp_path, form, sources, part):
    schemas, queries = shapes(part)
    replay = replay_of(tmp_path, random.Random(part), schemas, sources, 8 if form == "delta" else 4)
    lakes = [replay.add(sql, form) for *_, sql in queries]
    replay.finish()
    for lake, (name, of_inserts, of_changes, _) in zip(lakes, queries, strict=True):
        allowed = of_inserts if sources == "folders" else f"{of_inserts}+{of_changes}"
        if "whole" not in allowed.split("+"):
            assert "whole" not in lake.log, name
            # A step that is allowed to compute its keys again may also do something cheaper.
            cheaper = {"append", "merge", "keys"} if "keys" in allowed or "merge" in allowed else {"append"}
            assert strategies_of(lake) <= cheaper | ({"whole"} if "whole-of-kept" in allowed else set()), name
        if "merge" in of_inserts and sources == "folders":
            assert "merge" in strategies_of(lake), name


@needs_shared
@pytest.mark.full
@pytest.mark.parametrize("part", range(2))
def test_tpch(tmp_path, part):
    dice = random.Random(part)
    tables = {path.stem: pq.read_table(path) for path in sorted((SHARED / "tpch").glob("*.parquet"))}
    spare = {name: dice.sample(rows_of(table), len(table)) for name, table in tables.items()}
    states = [{name: [rows.pop() for _ in range(len(rows) * 9 // 10)] for name, rows in spare.items()}]
    for step in range(4):
        state = {}
        for name, rows in states[-1].items():
            if step % 2:
                # Some rows go, and some take the values of another row, all but their first column.
                rows = [
                    row if dice.random() > 0.03 else row[:1] + dice.choice(rows)[1:]
                    for row in rows
                    if dice.random() > 0.02
                ]
            state[name] = rows + [spare[name].pop() for _ in range((len(spare[name]) + 1) // 2)]
        states.append(state)
    replay = Replay(tmp_path, {name: table.schema for name, table in tables.items()}, states)
    lakes = {path.stem: replay.add(path.read_text()) for path in sorted((SHARED / "tpch").glob("q*.sql"))[part::2]}
    replay.finish()
    assert len(lakes) == 11
    assert {name for name, lake in lakes.items() if "whole" in lake.log} <= {"q02", "q15", "q17", "q22"}
    merging = Counter("merge" in strategies_of(lake) for lake in lakes.values())
    assert merging[True] >= 5


TRAP_TABLES = {"o": schema_of("k int, v int, s varchar, f double"), "p": schema_of("k int, v int")}
# Each has a query, and the rows of `o` and of `p` after each step.
TRAPS = {
    "null keys": (
        "SELECT k, count(DISTINCT v) FROM o GROUP BY k",
        [([(None, 1), (1, 1)], []), ([(None, 1), (1, 1), (None, 2)], []), ([(1, 1), (None, 2)], [])],
    ),
    "union all": (
        "SELECT k, v FROM o UNION ALL SELECT k, v FROM p",
        [([(1, 1)], [(2, 2)]), ([(1, 1), (3, 3)], [(2, 2)])],
    ),
    "not in": (
        "SELECT k, v FROM o WHERE k NOT IN (SELECT k FROM p)",
        [([(1, 1), (2, 2)], [(2, 0)]), ([(1, 1), (2, 2)], [(2, 0), (None, 0)]), ([(1, 1), (2, 2)], [(2, 0)])],
    ),
    "real numbers": (
        "SELECT k, sum(f) FROM o GROUP BY k",
        [([(1, 0, "", 1e20), (1, 0, "", 1.0)], []), ([(1, 0, "", 1.0)], [])],
    ),
    "last value of a sum": (
        "SELECT k, sum(v) FROM o GROUP BY k",
        [([(1, 5), (1, None)], []), ([(1, None)], [])],
    ),
    # `o` is written again in another order, so that the tie falls otherwise. Whichever row wins, it meets all of `p`.
    "tie in a subquery": (
        "SELECT max(n) FROM (SELECT x.v, count(*) n FROM "
        "(FROM o QUALIFY row_number() OVER (PARTITION BY k ORDER BY s) = 1) x JOIN p USING (k) GROUP BY x.v)",
        [([(1, v) for v in order], [(1, 0)] * (n + 1)) for n, order in enumerate(([1, 2], [2, 1], [3, 1, 2], [4]))],
    ),
    "macro with an aggregate": (
        "SELECT weighted_avg(v, k) FROM o",
        [([(1, 1)], []), ([(1, 1), (3, 5)], [])],
    ),
    "own macro with an aggregate": (
        "CREATE MACRO total(x) AS sum(x); CREATE MACRO twice(x) AS 2 * total(x); SELECT twice(v) FROM o",
        [([(1, 1)], []), ([(1, 1), (3, 5)], [])],
    ),
    "collation": (
        "SELECT count(*) FROM o GROUP BY s COLLATE nocase",
        [([(1, 1, "a")], []), ([(1, 1, "a"), (1, 1, "A")], [])],
    ),
    "rows that never met": (
        "SELECT sum((o.s || p.v)::INT) FROM o JOIN p USING (k)",
        [([(1, 0, "1")], [(1, 5), (2, 6)]), ([(1, 0, "1"), (2, 0, "x")], [(1, 5)])],
    ),
}


@pytest.mark.parametrize("trap", TRAPS)
def test_traps(tmp_path, trap):
    sql, steps = TRAPS[trap]
    states = [{"o": [(*row, None, None)[:4] for row in o], "p": p or [(0, 0)]} for o, p in steps]
    replay = Replay(tmp_path, TRAP_TABLES, states)
    lake = replay.add(sql)
    replay.finish()
    assert ("cheaper way failed" in lake.log) == (trap == "rows that never met")


# The planner resolves names by itself, so these are the places where it could differ from DuckDB.
NAMES = [
    "SELECT k AS v, count(*) AS k FROM o GROUP BY k HAVING k > 0",
    "SELECT k + 1 AS x, sum(v) AS v FROM o WHERE x > 1 GROUP BY x HAVING sum(v) > 0 AND v < 9",
    "SELECT v // 2 AS v, count(*) FROM o GROUP BY v",
    "SELECT DISTINCT ON (v) v // 2 AS v, k FROM o ORDER BY v, k",
    "SELECT -v AS v FROM o ORDER BY v + 0 LIMIT 2",
    "SELECT upper(s) AS s, v FROM o QUALIFY row_number() OVER (PARTITION BY s ORDER BY v) = 1",
    "SELECT o.k, (SELECT max(v) FROM p WHERE k = o.k) FROM o",
    "SELECT k, sum(list_sum(list_transform([1, 2], lambda v: v + k))) FROM o GROUP BY k",
    "SELECT x.r.k, count(*) FROM (SELECT struct_pack(k, v) AS r FROM o) x GROUP BY ALL",
    "SELECT s.upper(), max(to_json({'n': v}) ->> 'n') FROM o GROUP BY 1",
    "SELECT k_1, count(*) FROM (SELECT * FROM o, p WHERE o.v = p.v) GROUP BY ALL",
    "WITH p(a, b) AS (SELECT k, v FROM o) SELECT a, sum(b), sum(q.v) FROM p JOIN main.p q ON a = q.k GROUP BY a",
    "CREATE VIEW w (n) AS SELECT v FROM o; CREATE MACRO up(x) AS x + 1; SELECT up(n), count(*) FROM w GROUP BY 1",
    "SELECT k, NULL AS t FROM o UNION SELECT k, 'p' FROM p",
    "SELECT (k, v) IN (SELECT k, v FROM p WHERE k + v >= 0) AS found, count(*) FROM o WHERE k + v > 0 GROUP BY 1",
    "SELECT o.k, x.n FROM o, LATERAL (SELECT count(*) AS n FROM p WHERE p.k = o.k) x",
    "SELECT k, grouping(k, v) AS g, count(*) FROM o GROUP BY k, CUBE (v)",
    "SELECT k, sum(v) // 2, quantile_disc(v, 0.5) FROM o JOIN (VALUES (1), (2), (3)) w(k) USING (k) GROUP BY k",
]


@pytest.mark.full_except("0")
@pytest.mark.parametrize("part", range(2))
def test_names_mean_what_they_do_in_duckdb(tmp_path, part):
    replay = replay_of(tmp_path, random.Random(part), TRAP_TABLES, "tables")
    lakes = [replay.add(sql) for sql in NAMES[part::2]]
    replay.finish()
    assert [lake.sql for lake in lakes if "run whole" in lake.log] == []


@pytest.mark.full_except("delta")
@pytest.mark.parametrize("form", ["delta", "delta-rewriting", "iceberg-3", "iceberg-rewriting", "hudi", "hudi-6"])
def test_a_key_takes_the_winners_of_the_whole_result(tmp_path, form):
    replay = replay_of(tmp_path, random.Random(7), TRAP_TABLES, "mixed", 5)
    winners = "FROM ({}) QUALIFY row_number() OVER (PARTITION BY k ORDER BY v DESC NULLS LAST) = 1"
    joined = "SELECT k, o.v + p.v AS v FROM o JOIN p USING (k)"
    replay.add(joined, form, winners.format(joined), key=["k"], ordering=["v"])
    own = "SELECT k, v FROM p WHERE k IS NOT NULL"
    undeleted = f"FROM ({winners.format(own)}) WHERE v IS DISTINCT FROM 4"
    replay.add(own, form, undeleted, key=["k"], ordering=["v"], delete_when="v = 4")
    sums = replay.add("SELECT k, sum(v) AS v FROM p WHERE k IS NOT NULL GROUP BY k", form, key=["k"])
    replay.finish()
    assert "merge" in strategies_of(sums) and not any("whole" in strategies_of(lake) for lake in replay.pipelines)
