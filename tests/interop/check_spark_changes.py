"""Spark reads our upserts, overwrites and maintenance of Delta and Iceberg tables, and changes them in between."""

import pytest
from spark_with_tables import kinds

from faults.test_upsert_model import run_model
from support import lakefeed
from support.forms import SETTINGS, ordered

pytest_plugins = ["spark_with_tables"]
ALL = ["--compact", "--expire", "0s", "--remove-orphans", "0s", "--force"]


def tuples(table, columns, source="$t"):
    return ordered(*(tuple(row.values()) for row in table.sql(f"SELECT {columns} FROM {source}")))


def upserting(table, **properties):
    settings = {"mode": "upsert", "key": ["id"], "delete_when": "v = 'gone'", "partition_by": ["p"]}
    table.pipe.configure(target=table.target | settings | {"properties": properties}, batch={"max_files": 1})


def rows(ids, v):
    return [{"id": n, "v": v, "p": n % 2} for n in ids]


@pytest.mark.parametrize(
    ("table", "form"),
    [("delta" if form.startswith("delta") else "path", form) for form in SETTINGS if not form.startswith("hudi")],
    indirect=["table"],
)
def test_the_model(table, form):
    lake, expected = run_model(table.pipe, form, seed=7)
    assert tuples(table, "id, at, v, part") == expected
    lake.maintain(*ALL)
    assert tuples(table, "id, at, v, part") == expected


@pytest.mark.parametrize("version", ["2", "3"])
@kinds("delta", "path", "sql", "rest")
def test_both_change_one_table(table, version):
    modes = {f"write.{change}.mode": "merge-on-read" for change in ("merge", "update", "delete")}
    mapping = {"delta.columnMapping.mode": "name" if version == "3" else "none"}
    upserting(table, **(mapping if table.kind == "delta" else modes | {"format-version": version}))
    table.load(rows(range(20), "a"), rows([1, 2], "b") + rows([3], "gone"))
    table.sql("DELETE FROM $t WHERE id IN (4, 5)")
    table.sql("UPDATE $t SET v = 'spark' WHERE id IN (2, 6, 7)")
    table.load(rows([5, 7, 8], "c") + rows([6, 9], "gone"))
    expected = dict.fromkeys([0, *range(10, 20)], "a") | {1: "b", 2: "spark", 5: "c", 7: "c", 8: "c"}
    assert tuples(table, "id, v") == ordered(*expected.items())
    assert table.sql("SELECT count(*) AS n, min(id) AS low FROM $t WHERE id > 2") == [{"n": 13, "low": 5}]
    lakefeed("maintain", table.pipe.file, *ALL)
    assert tuples(table, "id, v") == ordered(*expected.items())
    table.load(rows([10], "d"), rows([11], "gone"))
    table.compact()
    table.expire()
    table.load(rows([12], "gone"))
    table.expect_ids(sorted(set(expected) - {11, 12}))
    table.pipe.run("--full-refresh", "--yes")
    table.expect_ids(sorted(set(range(20)) - {3, 6, 9, 11, 12}))


@kinds("delta")
def test_the_change_feed(table):
    upserting(table, **{"delta.enableChangeDataFeed": "true"})
    table.load(rows(range(4), "a"), [{"id": 0, "v": "b", "p": 1}, *rows([1], "gone"), *rows([7], "c")], rows([8], "d"))
    lakefeed("maintain", table.pipe.file, "--compact")
    feed = table.spark.read.format("delta").options(readChangeFeed=True, startingVersion=1).load(table.pipe.target)
    assert sorted((row._commit_version, row._change_type, row.id, row.v, row.p) for row in feed.collect()) == [
        (1, "delete", 1, "a", 1),
        (1, "insert", 7, "c", 1),
        (1, "update_postimage", 0, "b", 1),
        (1, "update_preimage", 0, "a", 0),
        (2, "insert", 8, "d", 0),
    ]


@pytest.mark.parametrize("mapping", ["none", "id"])
@kinds("delta")
def test_row_tracking_outlives_our_rewrites(table, mapping):
    properties = f"'delta.enableRowTracking' = 'true', 'delta.columnMapping.mode' = '{mapping}'"
    table.sql(
        f"CREATE TABLE $t (id bigint, v string, p bigint) USING delta PARTITIONED BY (p) TBLPROPERTIES ({properties})"
    )
    upserting(table)
    table.load(rows(range(6), "a"), rows(range(6, 9), "a"))
    lineage = "id, _metadata.row_id, _metadata.row_commit_version"
    before = tuples(table, lineage)
    table.load(rows([0], "gone"))
    lakefeed("maintain", table.pipe.file, "--compact")
    assert tuples(table, lineage) == before[1:]


@kinds("path")
def test_row_lineage_outlives_our_rewrites(table):
    upserting(table, **{"format-version": "3", "write.merge.mode": "copy-on-write"})
    table.load(rows(range(6), "a"), rows(range(6, 9), "a"))
    lineage = "id, _row_id, _last_updated_sequence_number"
    before = tuples(table, lineage)
    table.load(rows([0], "gone"))
    lakefeed("maintain", table.pipe.file, "--compact")
    assert tuples(table, lineage) == before[1:]
