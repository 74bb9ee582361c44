"""Every Hudi table in the public test data: read through `query`, and appended to."""

import re
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pytest

from support import SHARED, needs_shared, parquet, select, select_arrow
from support.hudi import META, HudiFiles, read_with_package

pytestmark = needs_shared

INDEX = SHARED / "hudi" / "INDEX.md"
ROWS = [
    [cell.strip() for cell in line.split("|")] for line in (INDEX.read_text() if INDEX.exists() else "").splitlines()
]
EXPECTED = {row[1]: row[7] for row in ROWS if len(row) == 9 and "/" in row[1]}
PEOPLE = "SELECT id, name, isActive FROM t"
TRANSACTIONS = "SELECT substr(txn_id, 5)::int FROM t"


def numbers(*values):
    return TRANSACTIONS, [(value,) for value in values]


# By how the index's last cell starts.
CHECKS = {
    "A": (PEOPLE, [(1, "Alice", False), (2, "Bob", False), (3, "Carol", True), (4, "Diana", True)]),
    "P": numbers(1, 3, 7, 8, *range(11, 19)),
    "N": numbers(1, 3, 4, *range(6, 17)),
    "0 rows": ("SELECT count(*) FROM t", [(0,)]),
    "(4,Diana,false)": (PEOPLE, [(4, "Diana", False)]),
    "(1,Alice,true)": (PEOPLE, [(1, "Alice", True), (2, "Bob", True), (3, "Carol", True)]),
    "8 rows": ("SELECT count(*), max(fare) FILTER (rider = 'rider-D') FROM t", [(8, 25.0)]),
    "6 rows; F": ("SELECT count(*), list(fare) FILTER (rider[-1] IN ('A', 'F', 'G', 'J')) FROM t", [(6, [0, 0])]),
    "6 rows: 001": numbers(1, 1, 2, 3, 5, 6),
    "5 rows": numbers(1, 1, 3, 4, 5),
    "TXN-101": numbers(101, 102, 103),
    "4 rows": numbers(1, 2, 2, 3),
    "read-optimized": ("SELECT count(*), count(*) FILTER (txn_id = 'TXN-002') FROM t", [(6, 0)]),
}


@pytest.fixture(params=EXPECTED)
def table(request, tmp_path):
    zipfile.ZipFile(SHARED / "hudi" / f"{request.param}.zip").extractall(tmp_path / "zip")
    found = (path.parent for path in (tmp_path / "zip").rglob(".hoodie") if "__MACOSX" not in path.parts)
    path = min(found, key=lambda path: len(path.parts))
    return SimpleNamespace(name=request.param, target=str(path), bucket=None, arguments=["--table", f"t={path}"])


def rows(table, sql, *arguments):
    return sorted(tuple(row.values()) for row in select(sql, *table.arguments, *arguments))


def test_index_is_whole():
    assert len(EXPECTED) == len(list((SHARED / "hudi").rglob("*.zip"))) == 34


@pytest.mark.full_except(
    "*/cow/v6_complexkeygen*",
    "*/cow/v8_empty",
    "*/cow/v9_txns_simple_overwrite",
    "*/cow/v8_*no_metafields",
    "*/mor/avro/v6_trips*",
    "*/mor/avro/v8_trips*",
    "*/mor/avro/v9_*rollback",
    "*/mor/parquet/v6_*rollback",
)
def test_table_gives_its_expected_rows(table, tmp_path):
    expected = EXPECTED[table.name]
    ((sql, values),) = (check for start, check in CHECKS.items() if expected.startswith(start))
    assert rows(table, sql) == values
    if expected in ("P", "N"):
        sql = "SELECT max(txn_type) FILTER (txn_id = 'TXN-001'), max(fee_amount) FILTER (txn_id = 'TXN-007') FROM t"
        assert rows(table, sql) == [("reversal", 75)]
    if match := re.search(r"per commit (\d), (\d), (\d)", expected):
        for instant, count in zip(HudiFiles(table).commits(), match.groups(), strict=True):
            sql = f"SELECT count(*) FROM t WHERE _hoodie_commit_time = '{instant}'"
            assert rows(table, sql, "--at", f"t={instant}") == [(int(count),)]
    # Every value, where the package follows the table.
    if expected != "0 rows" and "/mor/avro/" not in table.name:
        theirs = read_with_package(table)
        ours = select_arrow("FROM t", tmp_path, *table.arguments).select(theirs.column_names)
        assert sorted(map(repr, ours.cast(theirs.schema).to_pylist())) == sorted(map(repr, theirs.to_pylist()))


@pytest.mark.full_except(
    "*/cow/v6_complexkeygen*",
    "*/cow/v6_timebased*",
    "*/cow/v8_nonpartitioned",
    "*/cow/v9_*epochmillis",
    "*/mor/avro/v9_txns_complex_meta",
)
def test_rows_that_we_append_get_the_keys_and_paths_that_spark_gave_them(table, pipe):
    before = select_arrow("FROM t", pipe.folder, *table.arguments)
    files = HudiFiles(table)
    version = files.properties()["hoodie.table.version"]
    pipe.put("again.parquet", parquet(before.drop_columns(META) if len(before) else {"id": pa.array([1], pa.int32())}))
    pipe.target = table.target
    pipe.env["TZ"] = "UTC"  # as for the tables whose partitions are counts of milliseconds
    pipe.configure(target={"properties": {"hoodie.metadata.enable": "false"}}).run()
    assert files.properties()["hoodie.table.version"] == version and not Path(table.target, ".hoodie/metadata").exists()
    assert max(files.commits()) > "202606"
    after = select_arrow("FROM t", pipe.folder, *table.arguments)
    own = [META[0], META[1], META[4]]
    twice = sorted(map(repr, before.drop_columns(own).to_pylist() * 2))
    assert sorted(map(repr, after.drop_columns(own).to_pylist())) == twice if len(before) else len(after) == 1
