"""Spark reads our upserts, overwrites and maintenance of Hudi tables, and changes them in between."""

import re

import pytest
from spark_with_hudi import every_version

from faults.test_upsert_model import run_model
from support import lakefeed

pytest_plugins = ["spark_with_hudi"]
ALL = ["--compact", "--expire", "0s", "--remove-orphans", "0s", "--force"]
UPSERT = {"mode": "upsert", "key": ["id"], "delete_when": "v = 'gone'", "partition_by": ["p"]}
TEND = {
    "hoodie.clustering.inline": "true",
    "hoodie.clustering.inline.max.commits": "1",
    "hoodie.clean.commits.retained": "1",
    "hoodie.keep.min.commits": "2",
    "hoodie.keep.max.commits": "3",
}


def rows(ids, v):
    return [{"id": n, "v": v, "p": f"p{n % 2}"} for n in ids]


def changed_since(table, instant_file, version):
    mark = re.split("[_.]", instant_file)[0 if version == "6" else 1]
    options = {
        "hoodie.datasource.query.type": "incremental",
        "hoodie.datasource.read.begin.instanttime": str(int(mark) + 1),
    }
    return sorted(row.id for row in table.read(**options).collect())


@pytest.mark.parametrize("form", ["hudi", "hudi-6"])
def test_the_model(table, form):
    lake, expected = run_model(table.pipe, form, seed=7)
    assert sorted(map(tuple, table.read().select("id", "at", "v", "part").collect()), key=repr) == expected
    lake.maintain(*ALL)
    assert sorted(map(tuple, table.read().select("id", "at", "v", "part").collect()), key=repr) == expected


@every_version
def test_both_change_and_maintain_one_table(table, version):
    table.configure(version, **UPSERT)
    table.load(rows(range(10), "a"), rows([10], "a"))
    first = table.instants("*.commit")[-1]
    table.load(rows([1, 2], "b") + rows([3, 10], "gone"))
    lakefeed("maintain", table.pipe.file, "--compact")
    assert changed_since(table, first, version) == [1, 2]
    expected = dict.fromkeys([0, *range(4, 10)], "a") | {1: "b", 2: "b"}
    table.expect("id, v", expected.items())

    table.upsert([(2, "spark", "p0"), (20, "spark", "p0")])
    table.load(rows([20], "c") + rows([4], "gone"))
    lakefeed("maintain", table.pipe.file, *ALL)
    assert table.instants("*.clean")
    expected = {n: v for n, v in expected.items() if n != 4} | {2: "spark", 20: "c"}
    table.expect("id, v", expected.items())
    for _ in range(3):
        table.upsert([(5, "spark", "p1")], **TEND)
    table.load(rows([6], "d"))
    table.expect("id, v", (expected | {5: "spark", 6: "d"}).items())
    assert "another engine" in table.pipe.run("--full-refresh", code=2).stderr
    table.pipe.run("--full-refresh", "--yes")
    table.expect("id, v", (expected | {2: "b", 6: "d"}).items())
    table.upsert([(7, "spark", "p1")], **TEND)
    table.expect("id, v", (expected | {2: "b", 6: "d", 7: "spark"}).items())


@pytest.mark.parametrize("kind", ["COPY_ON_WRITE", "MERGE_ON_READ"])
@every_version
def test_compaction_between_batches(table, version, kind):
    table.configure(version, {"hoodie.table.type": kind}, key=["id"], partition_by=["p"])
    log = table.load(*(rows([n], "a") for n in range(44))).stderr
    last = table.instants("*commit")[-1]
    log += table.load(*(rows([n], "a") for n in range(44, 52))).stderr
    assert "compacted" in log and changed_since(table, last, version) == list(range(44, 52))
    table.expect("id, v", dict.fromkeys(range(52), "a").items())
    table.upsert([(0, "spark", "p0"), (60, "spark", "p0"), (61, "spark", "p1")])
    table.load(*(rows([n], "a") for n in range(70, 130)))
    expected = dict.fromkeys([*range(52), *range(70, 130)], "a") | dict.fromkeys([0, 60, 61], "spark")
    table.expect("id, v", expected.items())


@every_version
def test_upserts_into_logs_that_spark_wrote(table, version):
    properties = {"type": "mor", "primaryKey": "id", "preCombineField": "n", "hoodie.metadata.enable": "false"}
    table.create("id bigint, v string, n bigint, p string", version, "p", **properties)
    table.sql(
        "INSERT INTO $t SELECT id, 'a', 5, concat('p', id % 2) FROM range(10)",
        "UPDATE $t SET v = 'log', n = 7 WHERE id < 4",
        "DELETE FROM $t WHERE id = 4",
    )
    table.configure(version, {"hoodie.metadata.enable": "false"}, mode="upsert", delete_when="v = 'gone'")
    table.load([row | {"n": n} for row, n in zip(rows([0, 2, 6], "b") + rows([8], "gone"), (6, 8, 6, 6), strict=True)])
    expected = {0: "log", 1: "log", 2: "b", 3: "log", 5: "a", 6: "b", 7: "a", 9: "a"}
    table.expect("id, v", expected.items())
    table.sql("REFRESH TABLE $t", "UPDATE $t SET v = 'again', n = 9 WHERE id IN (0, 6)")
    lakefeed("maintain", table.pipe.file, *ALL)
    assert not list(table.path.glob("*/.*.log.[0-9]*[0-9]"))
    table.expect("id, v", (expected | {0: "again", 6: "again"}).items())
