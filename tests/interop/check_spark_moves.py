"""Spark reads and continues the Delta and Iceberg tables that lakefeed has moved."""

import re
import shutil
from pathlib import Path

import pytest
from spark_with_tables import kinds

from conformance.test_public_moves import move
from conformance.test_public_tables import ICEBERG, iceberg
from support import SHARED, needs_shared, select
from support.relocate import current_metadata_file, iceberg_references, read_metadata, relocate, verify

pytest_plugins = ["spark_with_tables"]
# It fails on these wherever they lie.
BEYOND_SPARK = r"duckdb_(add_columns_with|case_sensitive|equality_delete_(cross|extra)|partition_(fixed|time/))"


def change(table):
    table.sql("INSERT INTO $t SELECT id, 'a', id % 2 FROM range(20)")
    table.sql("DELETE FROM $t WHERE id % 5 = 0")
    table.sql("UPDATE $t SET v = 'b' WHERE id IN (1, 2)")


def rows(table, relation, columns="*"):
    return table.sql(f"SELECT {columns} FROM {relation} ORDER BY id")


@kinds("path", "sql", "rest")
@pytest.mark.parametrize("version", ["2", "3"])
@pytest.mark.parametrize("flags", [(), ("--data-only",)], ids=["whole", "data-only"])
def test_iceberg_with_deletes_statistics_and_row_ids(table, version, flags):
    modes = ", ".join(f"'write.{verb}.mode' = 'merge-on-read'" for verb in ("delete", "update"))
    table.sql(f"CREATE NAMESPACE IF NOT EXISTS {table.kind}.ns")
    place = "" if table.kind == "path" else f"LOCATION '{table.pipe.target}'"
    table.sql(
        f"CREATE TABLE $t (id bigint, v string, k bigint) USING iceberg PARTITIONED BY (k) {place} "
        f"TBLPROPERTIES ('format-version' = '{version}', {modes})"
    )
    change(table)
    table.sql("ALTER TABLE $t CREATE TAG before")
    table.call("compute_table_stats")
    table.call("compute_partition_stats")
    columns = "*, _row_id, _last_updated_sequence_number" if version == "3" else "*"
    snapshots = [row["snapshot_id"] for row in table.sql("SELECT snapshot_id FROM $t.snapshots")]

    def read():
        versions = [] if flags else [*snapshots, "'before'"]
        return [rows(table, relation, columns) for relation in ("$t", *(f"$t VERSION AS OF {at}" for at in versions))]

    before, new = read(), Path(table.pipe.target + "_new")
    # A REST catalog can switch a table only by dropping its entry.
    consent = ["--yes"] if table.kind == "rest" and not flags else []
    relocate(table.arguments[1].removeprefix("t="), new, *table.arguments[2:], *flags, *consent)
    shutil.rmtree(table.pipe.target + ("/data" if flags else ""))
    if table.kind == "path" and not flags:
        table.name, table.short_name = table.name + "_new", table.short_name + "_new"
        table.arguments = ["--table", f"t={new}"]
        assert all(path.startswith(f"{new}/") for path in iceberg_references(current_metadata_file(new)))
    assert read() == before
    table.sql("DELETE FROM $t WHERE id = 3")
    table.sql("INSERT INTO $t VALUES (20, 'c', 0)")
    table.compact()
    table.expect_ids([n for n in range(21) if n == 20 or (n % 5 and n != 3)])
    assert all(row["file_path"].startswith(str(new)) for row in table.sql("SELECT file_path FROM $t.files"))


@kinds("delta")
@pytest.mark.parametrize("policy", ["classic", "v2"])
@pytest.mark.parametrize("flags", [(), ("--current-only",)], ids=["history", "present"])
def test_delta_shallow_clone_with_vectors_and_checkpoints(table, policy, flags):
    table.sql(
        "CREATE TABLE $t (id bigint, v string, k bigint) USING delta PARTITIONED BY (k) TBLPROPERTIES "
        f"('delta.enableDeletionVectors' = 'true', 'delta.checkpointPolicy' = '{policy}', "
        "'delta.checkpointInterval' = '2')"
    )
    change(table)
    clone, new = table.pipe.folder / "clone", table.pipe.folder / "the copy"
    table.sql(f"CREATE TABLE delta.`{clone}` SHALLOW CLONE $t")
    for n in (3, 4, 6):
        table.sql(f"DELETE FROM delta.`{clone}` WHERE id = {n}")
    versions = [3] if flags else range(4)
    before = [rows(table, f"delta.`{clone}` VERSION AS OF {version}") for version in versions]
    relocate(clone, new, *flags)
    for folder in (table.pipe.target, clone):
        shutil.rmtree(folder)
    table.name, table.arguments = f"delta.`{new}`", ["--table", f"t={new}"]
    assert [rows(table, f"$t VERSION AS OF {version}") for version in versions] == before
    assert verify(new, "--deep") == {}
    table.sql("DELETE FROM $t WHERE id = 7")
    table.compact()
    table.expire()
    table.expect_ids([n for n in range(20) if n % 5 and n not in (3, 4, 6, 7)])


@needs_shared
@pytest.mark.parametrize("name", [name for name in ICEBERG if not re.match(BEYOND_SPARK, name)])
def test_public_iceberg_table(spark, name, tmp_path):
    folder = name.split("/")[0]
    old, new = shutil.copytree(SHARED / "iceberg" / folder, tmp_path / "old"), tmp_path / "new"
    _, source, *mappings = (word.replace(str(SHARED / "iceberg" / folder), str(old)) for word in iceberg(name))
    move(source.removeprefix("t="), new, *mappings)
    shutil.rmtree(old)
    file = current_metadata_file(new)
    for snapshot in (each["snapshot-id"] for each in read_metadata(file).get("snapshots", [])):
        theirs = spark.read.format("iceberg").option("versionAsOf", snapshot).load(str(file)).collect()
        assert select("SELECT count(*) AS n FROM t", "--table", f"t={new}", "--at", f"t={snapshot}") == [
            {"n": len(theirs)}
        ]
