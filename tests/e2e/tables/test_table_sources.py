"""Following one table that another engine keeps."""

import json
import random
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from pyiceberg.types import StringType

from e2e.tables.test_hudi_reading import Table as MergeOnRead
from support import lakefeed, numbered, select, wait_until
from support.hudi import META
from support.targets import IcebergSqlite
from support.upstream import (
    DeltaUpstream,
    DeltaWithFeed,
    HudiUpstream,
    IcebergUpstream,
    OldHudiUpstream,
    commits_in,
    every_format,
    every_upstream,
    follow,
    replayed,
    table_of,
    upstreams,
    written,
)

CHANGES = "id k v _change_type"


@every_upstream
def test_snapshot_then_appends_and_nothing_for_compaction(pipe, make):
    source = make(pipe).append(range(5)).append(range(5, 9))
    source.delete([1])
    follow(pipe, source).run()
    assert written(pipe) == source.all()
    assert list(pipe.types()) == ["id", "k", "v"]
    source.append([20, 21]).compact()
    source.append([22]).checkpoint()
    assert sum(commit["rows"] for commit in commits_in(pipe.run("--json"))) == 3
    version = pipe.table().version()
    source.compact()
    pipe.run()
    assert pipe.table().version() == version
    # The compaction was passed without a commit, and is not needed again.
    source.clean()
    source.append([23])
    pipe.run()
    assert written(pipe) == source.all()


@every_format
def test_start(pipe, make):
    source = make(pipe).append([0]).append([1])
    second = source.version()
    source.append([2])
    follow(pipe, {"path": source.path, "start": "latest"}).run()
    assert not pipe.exists()
    source.append([3])
    pipe.run()
    assert pipe.ids() == [3]
    shutil.rmtree(pipe.target)
    follow(pipe, {"path": source.path, "start": second}).run()
    assert pipe.ids() == [1, 2, 3]


@every_format
def test_an_empty_table_is_followed_from_its_first_commit(pipe, make):
    source = make(pipe)
    follow(pipe, {"path": source.path, "start": "latest"}).run()
    source.append([1]).append([2])
    pipe.run()
    assert pipe.ids() == [1, 2]


@every_format
def test_max_commits_and_a_snapshot_larger_than_a_batch(pipe, make):
    source = make(pipe)
    for n in range(5):
        source.append([n])
    follow(pipe, {"path": source.path, "max_commits": 3}, batch={"max_files": 2})
    assert [commit["rows"] for commit in commits_in(pipe.run("--json", "--max-batches", "1"))] == [2]
    # The rest of the snapshot is of the version that it began with.
    source.compact()
    source.append([5])
    assert pipe.status()["backlog_files"] >= 4
    assert [commit["rows"] for commit in commits_in(pipe.run("--json"))] == [2, 1, 1]
    for n in range(6, 13):
        source.append([n])
    follow(pipe, {"path": source.path, "max_commits": 3})
    assert pipe.status()["backlog_commits"] == 7
    assert [commit["rows"] for commit in commits_in(pipe.run("--json"))] == [3, 3, 1]
    assert written(pipe) == source.all()


@every_upstream
@pytest.mark.parametrize("change", ["update", "delete"])
def test_changes_stop_the_run_or_are_skipped(pipe, make, change):
    source = make(pipe).append([0, 1, 2])
    follow(pipe, source).run()
    source.append([3])
    source.update([1], "changed") if change == "update" else source.delete([1])
    source.append([4])
    errors = pipe.run(code=4).stderr
    assert "updated or deleted rows" in errors and "emit" in errors
    assert pipe.ids() == [0, 1, 2, 3]
    assert "skipped" in follow(pipe, {"path": source.path, "changes": "skip"}).run().stderr
    assert written(pipe, "id v") == [(n, "new") for n in range(5)]


@every_upstream
def test_emit_gives_only_the_rows_that_changed(pipe, make):
    source = make(pipe).append(range(6))
    follow(pipe, {"path": source.path, "changes": "emit"}).run()
    source.update([1], "changed")
    source.delete([2])
    source.compact()
    source.append([6])
    pipe.run()
    pairs = make in (DeltaWithFeed, HudiUpstream, OldHudiUpstream)
    before, after = ("update_preimage", "update_postimage") if pairs else ("delete", "insert")
    expected = [(n, n % 5, "new", "insert") for n in range(7)]
    assert written(pipe, CHANGES) == sorted(
        [*expected, (1, 1, "new", before), (1, 1, "changed", after), (2, 2, "new", "delete")]
    )


@upstreams(DeltaUpstream, DeltaWithFeed)
def test_a_merge_keeps_its_inserts_where_they_can_be_told(pipe, make):
    source = make(pipe).append([0, 1])
    keys = {"path": source.path, "changes": "skip"} | ({"key": "id"} if make is DeltaUpstream else {})
    follow(pipe, keys).run()
    merge = source.place.table().merge(table_of([(1, 1, "changed"), (2, 2, "new")]), "s.id = t.id", "s", "t")
    merge.when_matched_update_all().when_not_matched_insert_all().execute()
    pipe.run()
    assert written(pipe, "id v") == [(0, "new"), (1, "new"), (2, "new")]


def test_equal_rows_are_counted_and_a_large_comparison_takes_passes(pipe):
    path, count = str(pipe.folder / "source"), 400_000
    rows = pa.table({"id": [n // 2 for n in range(count)], "tags": [[n // 2 % 3] for n in range(count)]})
    write_deltalake(path, rows)
    follow(pipe, {"path": path, "changes": "emit", "start": "latest"}).run()
    write_deltalake(path, pa.concat_tables([rows.slice(3), rows.slice(count - 1)]), mode="overwrite")
    pipe.run("--memory", "64MiB")
    assert written(pipe, "id _change_type") == [(0, "delete"), (0, "delete"), (1, "delete"), (count // 2 - 1, "insert")]


@every_format
def test_cleaned_history_stops_the_run_with_a_way_out(pipe, make):
    source = make(pipe).append([0])
    follow(pipe, source).run()
    source.append([1]).append([2]).compact()
    source.clean()
    errors = pipe.run(code=4).stderr
    assert "--skip-existing" in errors and "--rewind" in errors
    assert pipe.ids() == [0]
    pipe.command("reset", "--source", "0", "--skip-existing", "--yes")
    source.append([3])
    pipe.run()
    assert pipe.ids() == [0, 3]
    pipe.command("reset", "--rewind", "--yes")
    pipe.run()
    assert pipe.ids() == [0, 0, 1, 2, 3, 3]


@every_format
def test_a_snapshot_that_is_cleaned_half_way_stops_the_run(pipe, make):
    source = make(pipe).append([0]).append([1]).append([2])
    follow(pipe, source, batch={"max_files": 1}).run("--max-batches", "1")
    source.compact()
    source.clean()
    assert "--rewind" in pipe.run(code=4).stderr
    assert len(pipe.ids()) == 1


@every_format
def test_another_table_at_the_same_path(pipe, make):
    source = make(pipe).append([0]).append([1])
    follow(pipe, source).run()
    shutil.rmtree(source.place.folder)
    assert "there is no table" in pipe.run(code=4).stderr
    make(pipe).append([5]).append([6]).append([7])
    assert "--accept-path" in pipe.run(code=4).stderr
    pipe.command("reset", "--accept-path", "--yes")
    pipe.run()
    assert pipe.ids() == [0, 1, 5, 6, 7]


@upstreams(DeltaUpstream, HudiUpstream)
def test_a_moved_table_goes_on_where_it_was(pipe, make):
    source = make(pipe).append([0])
    follow(pipe, source).run()
    source.append([1])
    moved = shutil.move(source.path, pipe.folder / "moved")
    errors = follow(pipe, {"path": str(moved)}).run(code=4).stderr
    assert source.path in errors and str(moved) in errors
    pipe.command("reset", "--source", "0", "--accept-path", "--yes")
    pipe.run()
    assert pipe.ids() == [0, 1]


@upstreams(IcebergUpstream, HudiUpstream)
def test_a_source_that_was_rolled_back(pipe, make):
    source = make(pipe).append([0])
    first = source.version()
    source.append([1])
    follow(pipe, source).run()
    if make is HudiUpstream:
        source.files.undo([source.version()], "restore")
    else:
        source.table().manage_snapshots().rollback_to_snapshot(first).commit()
    source.append([2])
    assert "rolled back" in pipe.run(code=4).stderr


def test_delta_goes_on_over_commits_with_no_checkpoint_before_them(pipe):
    source = DeltaUpstream(pipe).append([0])
    follow(pipe, {"path": source.path, "max_commits": 1}).run()
    source.append([1]).append([2]).append([3]).checkpoint()
    for version in (0, 1):
        Path(source.path, "_delta_log", f"{version:020}.json").unlink()
    pipe.run()
    assert pipe.ids() == [0, 1, 2, 3]


def test_a_changed_type_stops_the_comparison_with_a_way_out(pipe):
    source = DeltaUpstream(pipe).append([0])
    follow(pipe, {"path": source.path, "changes": "emit"}).run()
    write_deltalake(source.path, pa.table({"id": [1], "v": [1.5]}), mode="overwrite", schema_mode="overwrite")
    errors = pipe.run(code=4).stderr
    assert "column's type" in errors and "--skip-existing" in errors


def test_iceberg_goes_on_when_only_read_snapshots_have_expired(pipe):
    source = IcebergUpstream(pipe).append([0])
    sql = "SELECT id, (SELECT count(*) FROM previous.t) AS k FROM t"
    follow(pipe, {"name": "t", "path": source.path}, sql=sql).run()
    source.append([1]).clean()
    pipe.run()
    assert written(pipe, "id k") == [(0, 0), (1, 1)]


@upstreams(HudiUpstream, OldHudiUpstream)
def test_a_slow_hudi_writer_is_delivered_once(pipe, make):
    source = make(pipe).append([0])
    sql = "SELECT id, (SELECT count(*) FROM snapshot.t) AS k FROM t"
    follow(pipe, {"name": "t", "path": source.path}, sql=sql)
    complete = source.begin_append([(1, 1, "slow")])
    source.append([2])
    pipe.run()
    for n in range(3, 6):
        source.append([n])
    pipe.run()
    complete()
    source.checkpoint()
    pipe.run()
    pipe.run()
    assert written(pipe, "id k") == [(0, 2), (1, 6), (2, 2), (3, 5), (4, 5), (5, 5)]


def test_a_hudi_cursor_stays_small_and_keeps_an_old_pending_write(pipe):
    source = OldHudiUpstream(pipe).append([0])
    complete = source.begin_append([(1, 1, "slow")])
    for _ in range(230):
        source.finish(source.files.begin(), {})
    follow(pipe, source.append([2])).run()
    [state] = Path(pipe.target, "_lakefeed").rglob("*.json")
    assert len(json.loads(state.read_text())["state"]["sources"][0]["cursor"]["position"]["read"]) == 200
    complete()
    pipe.run()
    assert pipe.ids() == [0, 1, 2]


def test_hudi_inserts_into_small_files_and_archived_commits(pipe):
    source = HudiUpstream(pipe).append([0])
    follow(pipe, {"path": source.path, "max_commits": 2}).run()
    for n in range(1, 8):
        source.pack([n])
    source.checkpoint()
    assert len(commits_in(pipe.run("--json"))) == 4
    assert written(pipe) == source.all()


@pytest.mark.parametrize("version", [6, 9])
def test_merge_on_read_changes_replay_to_the_table(pipe, version):
    dice = random.Random(version)
    table = MergeOnRead(type(pipe)(pipe.folder / "source"), version)
    table.base([{"id": n, "ts": 5, "v": "base"} for n in range(10)])
    follow(pipe, {"path": table.root, "changes": "emit"}).run()
    # An older record after a delete would bring the base row back, and so its insert twice.
    deleted = set()
    for step in range(12):
        keys = dice.sample(range(15), 4)
        if step % 4 == 3:
            table.change(table.deletes, dict.fromkeys(keys))
            deleted.update(keys)
        else:
            times = {n: 9 if n in deleted else dice.randrange(9) for n in keys}
            table.change(table.data, [{"id": n, "ts": ts, "v": f"step {step}"} for n, ts in times.items()])
        if step == 6:
            rows = [{"id": n, "ts": ts, "v": v} for n, ts, v in table.rows("id, ts, v")]
            table.base(rows, action="commit")
        if dice.random() < 0.4:
            pipe.run()
    pipe.run()
    assert replayed(written(pipe, "id ts v _change_type")) == table.rows("id, ts, v")


def test_columns_that_come_later_evolve_the_target(pipe):
    source = DeltaUpstream(pipe).append([0])
    other = IcebergUpstream(pipe).append([10])
    follow(pipe, source, other, sql="FROM <SRC_0> UNION ALL BY NAME FROM <SRC_1>").run()
    source.append([1])
    write_deltalake(
        source.path, table_of([(2, 2, "new")]).append_column("a", [["x"]]), mode="append", schema_mode="merge"
    )
    other.table().update_schema().add_column("b", StringType()).commit()
    other.table().append(table_of([(11, 1, "new")]).append_column("b", [["y"]]))
    pipe.run()
    assert written(pipe, "id a b") == [
        (0, None, None),
        (1, None, None),
        (2, "x", None),
        (10, None, None),
        (11, None, "y"),
    ]


def test_delta_removes_take_their_partition_values_from_their_adds(pipe):
    path = pipe.folder / "source"
    write_deltalake(path, table_of([(0, 7, "a"), (1, 8, "b")]), partition_by="k")
    follow(pipe, {"path": str(path), "changes": "emit"}).run()
    [add] = [
        a["add"]
        for a in map(json.loads, (path / "_delta_log" / f"{0:020}.json").open())
        if "k=7" in a.get("add", {}).get("path", "")
    ]
    (path / "_delta_log" / f"{1:020}.json").write_text(
        json.dumps({"remove": {"path": add["path"], "dataChange": True}})
    )
    write_deltalake(
        path, table_of([(1, 8, "b"), (2, 9, "c")]), partition_by="v", mode="overwrite", schema_mode="overwrite"
    )
    pipe.run()
    assert written(pipe, CHANGES) == [
        (0, 7, "a", "delete"),
        (0, 7, "a", "insert"),
        (1, 8, "b", "insert"),
        (2, 9, "c", "insert"),
    ]


def test_own_columns_are_there_for_sql_that_names_them(pipe):
    source = HudiUpstream(pipe).append([0])
    follow(pipe, source, sql=f"SELECT *, {META[0]} AS at, _commit_version AS n FROM <SRC>").run()
    assert pipe.rows() == [{"id": 0, "k": 0, "v": "new", "at": source.version(), "n": int(source.version())}]


def test_a_table_in_a_catalog_and_flags_alone(pipe):
    kind = IcebergSqlite(None)
    first = type(pipe)(pipe.folder / "first")
    keys = kind.settings(first)
    first.configure(target=keys).put("a.json", numbered(0, 3))
    first.run()
    follow(pipe, {"table": keys["table"], "catalog": keys["catalog"]}).run()
    kind.append(first, [3])
    pipe.run()
    assert pipe.ids() == [0, 1, 2, 3]
    copy = pipe.folder / "copy"
    lakefeed(
        "run",
        "--from",
        keys["table"],
        "--catalog",
        kind.uri(first),
        "--to",
        copy,
        "--sql",
        "SELECT id * 2 AS id FROM <SRC>",
        "--once",
    )
    assert select("SELECT sum(id)::INT AS n FROM t", "--table", f"t={copy}") == [{"n": 12}]
    pipe.file.write_text(lakefeed("init", "--from", copy, "--to", pipe.folder / "third", "--sql", "FROM <SRC>").stdout)
    assert "4 rows" in pipe.command("run", "--dry-run").stdout


def test_keys_of_the_other_kind_are_refused(pipe):
    source = DeltaUpstream(pipe)
    assert "`columns`" in follow(pipe, {"path": source.path, "columns": {"id": "int"}}).run(code=2).stderr
    assert "there is no table" in follow(pipe, {"path": pipe.source, "changes": "emit"}).run(code=2).stderr
    assert "max_commits" in follow(pipe, {"path": pipe.source, "format": "json", "max_commits": 1}).run(code=2).stderr
    assert "no version" in follow(pipe, {"path": source.path, "start": 7}).run(code=2).stderr


@every_format
def test_a_running_pipeline_follows_a_table_in_a_bucket(s3_pipe, make, running):
    source = make(s3_pipe).append([0])
    running(follow(s3_pipe, source))
    for n in range(1, 4):
        source.append([n])
    source.compact()
    source.append([4])
    wait_until(lambda: s3_pipe.exists() and written(s3_pipe) == source.all())
