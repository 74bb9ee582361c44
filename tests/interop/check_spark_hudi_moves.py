"""Spark reads and continues the Hudi tables that lakefeed has moved."""

import shutil

import pytest
from spark_with_hudi import Shared, every_version

from support.relocate import relocate, verify

pytest_plugins = ["spark_with_hudi"]


@every_version
@pytest.mark.parametrize("form", ["cow", "mor"])
def test_table_with_a_metadata_table_is_moved_and_catches_up(table, spark, tmp_path, version, form):
    tend = {"hoodie.clean.commits.retained": "1", "hoodie.keep.min.commits": "2", "hoodie.keep.max.commits": "3"}
    table.create("id int, v string, part string", version, "part", type=form, primaryKey="id")
    table.sql("INSERT INTO $t VALUES (1, 'a', 'x'), (2, 'a', 'y')")
    moved = Shared(spark, tmp_path / "moved")
    moved.pin(version)
    for rounds in ("bc", "def"):
        for value in rounds:
            table.upsert([(1, value, "x")], **tend)
        relocate(table.path, moved.path)
        moved.expect("id, v", [(1, rounds[-1]), (2, "a")])
    shutil.rmtree(table.path)
    assert verify(moved.path, "--deep") == {} and (moved.path / ".hoodie" / "metadata").is_dir()
    moved.upsert([(2, "g", "y"), (3, "g", "z")], **tend)
    moved.expect("id, v", [(1, "f"), (2, "g"), (3, "g")])
