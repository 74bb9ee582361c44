"""Hudi tables that Spark keeps, as sources and for `streamer`. `make interop` runs this; it is not part of CI."""

import pytest
from spark_with_hudi import every_version

from support import Pipe, parquet
from support.spark_cases import EXPRESSIONS, ROW, query_of
from support.streamer import Job
from support.upstream import commits_in, follow, replayed, written

pytest_plugins = ["spark_with_hudi"]


@every_version
@pytest.mark.parametrize("kind", ["cow", "mor"])
def test_we_follow_sparks_changes(table, version, kind, tmp_path):
    table.create("id BIGINT, v STRING, k BIGINT", version, "k", type=kind, primaryKey="id")
    emitting = follow(Pipe(tmp_path / "emitting"), {"path": str(table.path), "changes": "emit"})
    job = Job(Pipe(tmp_path / "job")).follow(table.path)
    service = "run_compaction(op => 'run', " if kind == "mor" else "run_clustering("
    steps = [
        (["INSERT INTO $t SELECT id, 'a', id % 2 FROM range(10)"], 10, 10),
        (["INSERT INTO $t SELECT id, 'b', id % 2 FROM range(10, 14)"], 4, 4),
        (
            [
                "UPDATE $t SET v = 'c' WHERE id IN (3, 4)",
                "UPDATE $t SET v = 'd' WHERE id = 3",
                "DELETE FROM $t WHERE id = 4",
            ],
            7,
            1,
        ),
        ([f"CALL {service}table => '$t', options => 'hoodie.compact.inline.max.delta.commits=1')"], 0, 0),
        (["UPDATE $t SET v = 'e' WHERE id = 5", "ALTER TABLE $t DROP PARTITION (k = 0)"], 8, 1),
    ]
    for statements, changes, last_states in steps:
        table.sql(*statements)
        assert sum(commit["rows"] for commit in commits_in(emitting.run("--json"))) == changes, statements
        now = sorted(tuple(row) for row in table.read().select("id", "k", "v").collect())
        assert replayed(written(emitting, "id k v _change_type")) == now
        before = len(job.rows()) if job.files.keys() else 0
        job.run()
        assert len(job.rows()) - before == last_states, statements


@every_version
def test_hudi_goes_on_from_our_streamer_checkpoint(table, version, tmp_path):
    table.create("id BIGINT, v STRING", version, primaryKey="id")
    table.sql("INSERT INTO $t VALUES (1, 'a')", "INSERT INTO $t VALUES (2, 'a')")
    job = Job(Pipe(tmp_path / "job")).follow(table.path)
    job.run()
    table.sql("INSERT INTO $t VALUES (3, 'a')")
    hudi = table.spark._jvm.org.apache.hudi
    storage = hudi.hadoop.fs.HadoopFSUtils.getStorageConf(table.spark._jsc.hadoopConfiguration())
    client = hudi.common.table.HoodieTableMetaClient.builder().setConf(storage).setBasePath(job.pipe.target).build()
    timeline = client.getActiveTimeline()
    commit = timeline.readCommitMetadata(timeline.lastInstant().get())
    checkpoint = hudi.common.table.checkpoint.CheckpointUtils.getCheckpoint(commit)
    assert checkpoint.getClass().getSimpleName() == (
        "StreamerCheckpointV1" if version == "6" else "StreamerCheckpointV2"
    )
    options = {
        "hoodie.datasource.query.type": "incremental",
        "hoodie.datasource.read.begin.instanttime": checkpoint.getCheckpointKey(),
    }
    assert [row.id for row in table.read(**options).collect()] == [3]


def test_spark_gives_the_values_that_our_translation_is_held_to(spark, tmp_path):
    (tmp_path / "row.parquet").write_bytes(parquet(ROW))
    spark.conf.set("spark.sql.ansi.enabled", "false")
    try:
        [row] = spark.sql(query_of(EXPRESSIONS, f"parquet.`{tmp_path}/row.parquet`")).collect()
    finally:
        spark.conf.unset("spark.sql.ansi.enabled")
    assert dict(zip(EXPRESSIONS, row, strict=True)) == EXPRESSIONS
