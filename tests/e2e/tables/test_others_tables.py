"""Rows, files and catalog entries of other engines and pipelines are never lost."""

import json
import os
import shutil
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from pyiceberg.schema import Schema
from pyiceberg.types import LongType, NestedField

from support import Pipe, lakefeed, lines, numbered, parquet, select
from support.forms import Lake, every_format
from support.hudi import HudiFiles
from support.iceberg import PathCatalog, table_name
from support.targets import Delta, Hudi, IcebergPath, IcebergRest, IcebergSqlite, kinds
from support.upstream import DeltaUpstream, follow, written

every_path_table = kinds(Delta, IcebergPath, Hudi)
SWEEPS = [("--expire", "0s", "--force"), ("--remove-orphans", "0s", "--force")]


def files_in(folder):
    return {path for path in Path(folder).rglob("*") if path.is_file()}


def age(folder):
    for path in files_in(folder):
        os.utime(path, (time.time() - 30 * 86400,) * 2)


@pytest.mark.parametrize("other", ["iceberg", "hudi"])
def test_a_folder_with_two_tables_needs_a_format_and_keeps_its_files(pipe, other):
    pipe.configure(target={"format": other}).put("a.json", numbered(0, 3))
    pipe.run()
    write_deltalake(pipe.folder / "delta", pa.table({"id": [7]}))
    shutil.copytree(pipe.folder / "delta", pipe.target, dirs_exist_ok=True)
    age(pipe.target)
    before, table = files_in(pipe.target), ["--table", f"t={pipe.target}"]
    assert f"delta and {other}" in lakefeed("query", "FROM t", *table, code=2).stderr
    assert "`format`" in pipe.configure().run(code=2).stderr
    assert len(select("FROM t", *table, "--table-format", other)) == 3
    assert select("FROM t", *table, "--format", "delta") == [{"id": 7}]
    for sweep in SWEEPS:
        for named in ([], ["--format", "delta"], ["--format", other]):
            lakefeed("maintain", pipe.target, *sweep, *named, code=2)
    assert files_in(pipe.target) == before


def test_expiry_spares_a_file_that_the_log_never_named(pipe):
    pipe.load(numbered(0, 1))
    Path(pipe.target, "theirs.parquet").write_bytes(parquet({"id": [1]}))
    age(pipe.target)
    lakefeed("maintain", pipe.target, *SWEEPS[0])
    assert Path(pipe.target, "theirs.parquet").exists()


@kinds(IcebergSqlite, IcebergRest)
def test_a_new_table_stays_out_of_the_folder_of_a_renamed_one(pipe, kind):
    name, catalog = table_name(pipe), kind.catalog(pipe)
    place = ["--catalog", kind.uri(pipe)]
    place += [] if isinstance(kind, IcebergRest) else ["--catalog-option", f"warehouse={pipe.folder}/warehouse"]
    pipe.put("a.json", numbered(0, 3))
    lakefeed("run", "--once", "--from", pipe.source, "--to", name, *place)
    catalog.rename_table(name, name + "_old")
    pipe.put("b.json", numbered(3, 4))
    old = catalog.load_table(name + "_old")
    before = files_in(old.location())
    stop = lakefeed("run", "--once", "--from", pipe.source, "--to", name, *place, code=2).stderr
    assert "renamed" in stop and "`path`" in stop and not catalog.table_exists(name)
    assert files_in(old.location()) == before


@kinds(IcebergSqlite)
def test_orphan_removal_stops_at_another_tables_metadata(pipe, kind):
    pipe.configure(target=kind.settings(pipe)).put("a.json", numbered(0, 3))
    pipe.run()
    theirs = kind.catalog(pipe).create_table("tests.theirs", pa.schema([("id", pa.int64())]), location=pipe.target)
    theirs.append(pa.table({"id": [9]}))
    before = files_in(pipe.target)
    stop = lakefeed("maintain", table_name(pipe), "--catalog", kind.uri(pipe), *SWEEPS[1], code=(2, 4)).stderr
    assert "another table" in stop and files_in(pipe.target) == before


@every_path_table
@pytest.mark.parametrize("loss", ["another engine", "another pipeline", "gone input", "start"])
def test_a_full_refresh_that_would_lose_rows_needs_yes(pipe, kind, loss):
    pipe.configure(target=kind.settings(pipe))
    for n, name in enumerate("ab"):
        pipe.put(f"{name}.json", numbered(n, n + 1))
    pipe.run()
    pipe.run("--full-refresh")
    if loss == "another engine":
        kind.append(pipe, [5])
    elif loss == "another pipeline":
        other = Pipe(pipe.folder / "other")
        other.target = pipe.target
        other.configure(target=kind.settings(pipe), name="other").put("c.json", numbered(5, 6))
        other.run()
        lakefeed("maintain", pipe.target, "--compact")
    elif loss == "gone input":
        (pipe.input / "a.json").unlink()
    else:
        pipe.configure(target=kind.settings(pipe), start={"after_name": "a.json"})
    before = kind.read_ids(pipe)
    stop = pipe.run("--full-refresh", code=2).stderr
    assert "--yes" in stop and ("a.json" in stop or "another" in stop) and kind.read_ids(pipe) == before
    pipe.run("--full-refresh", "--yes")
    assert kind.read_ids(pipe) == ([0, 1] if "another" in loss else [1])


@pytest.mark.parametrize("rewrite", ["compaction", "upsert"])
def test_a_full_refresh_knows_of_other_engines_rows_in_our_own_files(pipe, rewrite):
    lake = Lake(pipe, "delta-rewriting", key=["id"])
    lake.load({"id": 1, "v": "ours"}, {"id": 2, "v": "ours"})
    pipe.table().update({"v": "'mended'"}, predicate="id = 2")
    lake.load({"id": 3 if rewrite == "compaction" else 1, "v": "ours"})
    lake.maintain("--compact")
    lakefeed("relocate", pipe.target, pipe.folder / "moved")
    pipe.target = str(pipe.folder / "moved")
    assert "--yes" in lake.configure(key=["id"]).pipe.run("--full-refresh", code=2).stderr
    assert ("mended",) in lake.tuples("v")
    pipe.run("--full-refresh", "--yes")
    pipe.run("--full-refresh")


@every_format
def test_a_full_refresh_knows_of_another_pipelines_update_in_a_compacted_file(pipe, form):
    lake, other = Lake(pipe, form, key=["id"]), Pipe(pipe.folder / "other")
    lake.load({"id": 1, "v": "ours"}, {"id": 2, "v": "ours"})
    other.target = pipe.target
    Lake(other, form, key=["id"]).load({"id": 2, "v": "theirs"}, arguments=["--name", "other"])
    lake.maintain("--compact")
    assert "--yes" in pipe.run("--full-refresh", code=2).stderr and ("theirs",) in lake.tuples("v")


@every_path_table
def test_a_new_name_does_not_load_everything_again(pipe, kind):
    pipe.configure(target=kind.settings(pipe), name="old").put("a.json", numbered(0, 2))
    pipe.run()
    pipe.configure(target=kind.settings(pipe), name="new")
    for command in (["run", "--once"], ["validate"]):
        stop = pipe.command(*command, code=2).stderr
        assert "`name: old`" in stop and "`start`" in stop
    pipe.configure(target=kind.settings(pipe), name="new", start="latest").run()
    pipe.put("b.json", numbered(2, 3))
    pipe.run()
    assert kind.read_ids(pipe) == [0, 1, 2]


def test_pipelines_may_share_a_folder_by_pattern(pipe):
    for n, name in enumerate("ab"):
        pipe.put(f"{name}.json", numbered(n, n + 1))
    for name in "ab":
        pipe.configure(name=name, pattern=f"^{name}").run()
    assert pipe.ids() == [0, 1]


def hudi_with_one_key_thrice(pipe, **properties):
    """As Spark would leave it. Gives the lake."""
    lake = Lake(pipe, "hudi", mode="append", key=["id"], partition_by=["part"])
    lake.load(*({"id": 1, "part": part, "v": "old"} for part in "abc"))
    HudiFiles(pipe).set_properties({"lakefeed.created-ms": ""} | properties)
    return lake


@pytest.mark.parametrize(
    ("of_table", "of_pipeline", "rows"),
    [(None, None, 3), ("BLOOM", None, 3), ("GLOBAL_BLOOM", None, 1), (None, "GLOBAL_SIMPLE", 1)],
)
def test_hudis_keys_are_unique_within_a_partition(pipe, of_table, of_pipeline, rows):
    lake = hudi_with_one_key_thrice(pipe, **{"hoodie.index.type": of_table or ""})
    lake.configure(mode="upsert", properties=of_pipeline and {"hoodie.index.type": of_pipeline})
    lake.load({"id": 1, "part": "a", "v": "new"})
    assert lake.tuples("part", "v") == [("a", "new"), ("b", "old"), ("c", "old")][:rows]


def test_our_own_hudi_table_has_one_row_for_a_key_and_says_so(pipe):
    lake = Lake(pipe, "hudi", mode="upsert", key=["id"], partition_by=["part"])
    lake.load({"id": 1, "part": "a"})
    lake.load({"id": 1, "part": "b"})
    assert lake.tuples("part") == [("b",)] and HudiFiles(pipe).properties()["hoodie.index.type"] == "GLOBAL_SIMPLE"


def test_routine_compaction_stands_back_from_a_pending_instant(pipe):
    lake = Lake(pipe, "hudi", mode="append", key=["id"], partition_by=["p"], batch={"max_files": 1})
    files = HudiFiles(pipe)

    def load(first):
        """Gives whether it compacted."""
        for n in range(first, first + 60):
            lake.put({"id": n, "p": n % 2})
        pipe.run()
        return "_maintenance" in " ".join(files.keys(".hoodie"))

    lake.load({"id": -1, "p": 0})
    pending = files.begin()
    assert not load(0)
    files.commit(pending, [])
    assert load(60) and files.ids() == list(range(-1, 120))


def test_a_consistent_hashing_bucket_index_is_refused(pipe):
    lake = hudi_with_one_key_thrice(pipe)
    HudiFiles(pipe).put(".hoodie/.bucket_index/consistent_hashing_metadata/part=a/00000000000000.hashing_meta", "{}")
    lake.put({"id": 2, "part": "a"})
    assert "consistent hashing" in pipe.run(code=2).stderr and len(lake.rows()) == 3


def test_a_key_without_a_mode_upserts_in_every_format_unless_it_has_appended(pipe):
    for form in ("delta", "iceberg-2", "hudi"):
        lake = Lake(Pipe(pipe.folder / form), form, key=["id"], ordering="at")
        lake.load({"id": 1, "at": 2}, {"id": 1, "at": 1})
        lake.load({"id": 1, "at": 3})
        assert lake.tuples("at") == [(3,)]
    lake = Lake(pipe, "hudi", mode="append", key=["id"])
    lake.load({"id": 1})
    stop = lake.configure(key=["id"]).pipe.run(code=2).stderr
    assert "`mode: append`" in stop and "`mode: upsert`" in stop


def test_upsert_into_a_keyed_hudi_table_whose_format_is_detected(pipe):
    lake = Lake(pipe, "hudi", mode="upsert", key=["id"])
    lake.load({"id": 1, "v": "old"})
    lake.put({"id": 1, "v": "new"})
    lakefeed("run", "--once", "--from", pipe.source, "--to", pipe.target, "--mode", "upsert")
    assert lake.tuples("v") == [("new",)]


def write_log(pipe, fields, *actions, partitions=(), features=(), **properties):
    """The first commit of a Delta table. A field is a name, a type and any more of its keys."""
    protocol = {"minReaderVersion": 1, "minWriterVersion": 7 if features else 2}
    protocol |= {"writerFeatures": list(features)} if features else {}
    metadata = {
        "id": "0c3f6b0e-7c1d-4c52-9d57-3f1a2b4c5d6e",
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps(struct_of(fields)),
        "partitionColumns": list(partitions),
        "configuration": properties,
    }
    Path(pipe.target, "_delta_log").mkdir(parents=True)
    text = lines({"protocol": protocol}, {"metaData": metadata}, *actions)
    Path(pipe.target, "_delta_log", f"{0:020}.json").write_text(text)


def struct_of(fields):
    usual = {"nullable": True, "metadata": {}}
    return {"type": "struct", "fields": [usual | {"name": n, "type": t} | dict(*more) for n, t, *more in fields]}


def add(pipe, name, rows, values=None, **more):
    data = parquet(rows)
    Path(pipe.target).mkdir(exist_ok=True)
    Path(pipe.target, name).write_bytes(data)
    stats = json.dumps({"numRecords": len(pa.table(rows))})
    action = {"path": name, "size": len(data), "partitionValues": values or {}, "stats": stats}
    return {"add": action | {"modificationTime": 0, "dataChange": True} | more}


@pytest.mark.parametrize("rewrite", ["compaction", "upsert"])
def test_a_rewritten_file_keeps_its_partition_values_as_they_were_spelt(pipe, rewrite):
    values = {"at": "2026-03-01 10:00:00"}
    files = [add(pipe, f"{n}.parquet", {"id": [n, n + 10]}, values) for n in range(2)]
    write_log(pipe, [("id", "long"), ("at", "timestamp")], *files, partitions=["at"])
    if rewrite == "compaction":
        lakefeed("maintain", pipe.target, "--compact")
    else:
        pipe.configure(target={"key": ["id"], "delete_when": "true"}).put("a.json", numbered(0, 1))
        pipe.run()
    assert [action["partitionValues"] for action in pipe.actions(1, "add")] == [values]


def test_a_partition_may_be_dated_past_9999(pipe):
    days = {"+10000-01-01": "10000-01-01", "12345-06-07": "12345-06-07"}
    files = [add(pipe, f"{n}.parquet", {"id": [n]}, {"day": day}) for n, day in enumerate(days)]
    write_log(pipe, [("id", "long"), ("day", "date")], *files, partitions=["day"])
    rows = select("SELECT day::VARCHAR AS day FROM t ORDER BY id", "--table", f"t={pipe.target}")
    assert [row["day"] for row in rows] == list(days.values())


def test_our_files_tell_spark_their_calendar(pipe):
    pipe.load(lines({"day": "1500-02-20"}))
    footer = pq.read_metadata(pipe.table().file_uris()[0]).metadata
    assert footer[b"org.apache.spark.version"] >= b"3.1" and b"org.apache.spark.legacyDateTime" not in footer


@pytest.mark.parametrize("target", [{}, {"mode": "upsert", "key": ["id"]}], ids=["append", "upsert"])
def test_rows_that_spark_could_not_rewrite_are_bad(pipe, target):
    bounded = {"metadata": {"__CHAR_VARCHAR_TYPE_STRING": "varchar(3)"}}
    write_log(
        pipe, [("id", "long"), ("code", "string", bounded), ("s", struct_of([("n", "long", {"nullable": False})]))]
    )
    records = [{"code": "äöü", "s": {"n": 1}}, {"code": "abcd", "s": {"n": 1}}, {"code": "a"}]
    pipe.configure(target=target).put("a.json", lines(*({"id": n} | record for n, record in enumerate(records))))
    assert "'code'" in pipe.run(code=4).stderr
    assert "2 bad records" in pipe.configure(target=target, bad_data="drop").run().stderr
    assert pipe.ids() == [0]


def test_statistics_that_a_checkpoint_has_only_as_a_struct_survive(pipe):
    forms = {"delta.checkpoint.writeStatsAsJson": "false", "delta.checkpoint.writeStatsAsStruct": "true"}
    settings = forms | {"delta.enableDeletionVectors": "true", "delta.checkpointInterval": "2"}
    write_deltalake(pipe.target, pa.table({"id": [1, 2, 3]}), configuration=settings)
    pipe.table().create_checkpoint()
    log = Path(pipe.target, "_delta_log")
    (log / f"{0:020}.json").unlink()  # so that only the checkpoint has the file
    expected = {"numRecords": 3, "minValues": {"id": 1}, "maxValues": {"id": 3}, "nullCount": {"id": 0}}

    copy = Pipe(pipe.folder / "copy")
    lakefeed("relocate", pipe.target, copy.target, "--current-only")
    assert pa.table(copy.table().get_add_actions(flatten=True))["max.id"].to_pylist() == [3]

    lake = Lake(pipe, "delta", key=["id"], delete_when="id = 2")
    lake.load({"id": 2})
    [action] = pipe.actions(1, "add")
    assert json.loads(action["stats"]).items() >= expected.items()
    lake.load({"id": 9})
    adds = [each for each in pq.read_table(log / f"{2:020}.checkpoint.parquet")["add"].to_pylist() if each]
    assert sorted(each["stats_parsed"]["maxValues"]["id"] for each in adds) == [3, 9]
    assert not any(each.get("stats") for each in adds) and pipe.ids() == [1, 3, 9]


@pytest.mark.parametrize("is_enabled", [False, True], ids=["supported", "enabled"])
def test_row_ids_survive_an_upsert_and_a_file_without_them_gets_some(pipe, is_enabled):
    tracked = {"baseRowId": 100, "defaultRowCommitVersion": 0}
    untracked = [] if is_enabled else [add(pipe, "b.parquet", {"id": [3, 4], "v": ["old"] * 2})]
    mark = {"domain": "delta.rowTracking", "configuration": '{"rowIdHighWaterMark":101}', "removed": False}
    names = {"delta.rowTracking.materializedRowIdColumnName": "rid"}
    names["delta.rowTracking.materializedRowCommitVersionColumnName"] = "version"
    write_log(
        pipe,
        [("id", "long"), ("v", "string")],
        add(pipe, "a.parquet", {"id": [1, 2], "v": ["old"] * 2}, **tracked),
        *untracked,
        {"domainMetadata": mark},
        features=["rowTracking", "domainMetadata", "deletionVectors"],
        **names | {"delta.enableRowTracking": str(is_enabled).lower(), "delta.enableDeletionVectors": "true"},
    )
    first = Path(pipe.target, "_delta_log", f"{0:020}.json")
    reader = '"minReaderVersion": 3, "readerFeatures": ["deletionVectors"]'
    first.write_text(first.read_text().replace('"minReaderVersion": 1', reader))
    Lake(pipe, "delta", mode="upsert", key=["id"]).load({"id": 2, "v": "new"}, {"id": 3, "v": "new"})
    old, *others = sorted(pipe.actions(1, "add"), key=lambda action: action["path"])
    assert old.items() >= tracked.items()
    assert sorted(action["baseRowId"] for action in others) == ([102] if is_enabled else [102, 104])
    assert pq.read_table(Path(pipe.target, others[-1]["path"]))["rid"].to_pylist() == [101, None]


def foreign_iceberg(pipe, *names, **properties):
    fields = (NestedField(n, name, LongType()) for n, name in enumerate(names, 1))
    return PathCatalog(pipe).create(Schema(*fields), **properties)


def test_iceberg_is_copy_on_write_unless_the_table_says_otherwise(pipe):
    foreign_iceberg(pipe, "id", "v").append(pa.table({"id": [1, 2], "v": [0, 0]}))
    lake = Lake(pipe, "iceberg-2", mode="upsert", key=["id"])
    lake.load({"id": 1, "v": 1})
    assert lake.tuples("id", "v") == [(1, 1), (2, 0)]
    assert not any(task.delete_files for task in lake.iceberg().scan().plan_files())
    own = Lake(Pipe(pipe.folder / "own"), "iceberg-2", mode="upsert", key=["id"])
    own.load({"id": 1})
    assert own.iceberg().properties["write.merge.mode"] == "merge-on-read"


def test_iceberg_columns_that_differ_only_in_case(pipe):
    foreign_iceberg(pipe, "a", "A")
    lake = Lake(pipe, "iceberg-2")
    lake.load({"A": 7})
    lake.load({"a": 1}, {"a": 2, "A": 3})
    assert lake.tuples("a", "A") == [(1, None), (2, 3), (None, 7)]


def test_a_new_column_joins_the_name_mapping(pipe):
    foreign_iceberg(pipe, "id", **{"schema.name-mapping.default": '[{"field-id":1,"names":["id","old"]}]'})
    lake = Lake(pipe, "iceberg-2")
    lake.load({"id": 1, "s": {"n": 2}})
    assert json.loads(lake.iceberg().properties["schema.name-mapping.default"]) == [
        {"field-id": 1, "names": ["id", "old"]},
        {"field-id": 2, "names": ["s"], "fields": [{"field-id": 3, "names": ["n"]}]},
    ]


@kinds(IcebergPath, IcebergRest)
def test_references_expire_at_their_age(pipe, kind):
    pipe.configure(target=kind.settings(pipe)).put("a.json", numbered(0, 1))
    pipe.run()
    first = kind.table(pipe).current_snapshot().snapshot_id
    kind.table(pipe).manage_snapshots().create_tag(first, "brief", max_ref_age_ms=1).commit()
    kind.table(pipe).manage_snapshots().create_tag(first, "lasting").commit()
    kind.append(pipe, [1])
    pipe.command("maintain", *SWEEPS[0])
    assert set(kind.table(pipe).refs()) == {"main", "lasting"}


@kinds(IcebergRest)
def test_the_encryption_that_a_catalog_asks_for_is_used(s3_pipe, kind, proxy):
    def ask(_request, _status, body):
        if b'"metadata"' not in body:
            return body
        config = {"s3.sse.type": "kms", "s3.sse.key": "test-key", "s3.endpoint": proxy.url}
        return json.dumps(json.loads(body) | {"config": config}).encode()

    kind.commit_proxy().rewrite = ask
    s3_pipe.configure(target=kind.settings(s3_pipe)).put("a.json", numbered(0, 1))
    s3_pipe.run()
    puts = [
        headers for method, path, headers in proxy.requests if method == "PUT" and path.endswith(("parquet", "avro"))
    ]
    assert puts and all(headers["x-amz-server-side-encryption-aws-kms-key-id"] == "test-key" for headers in puts)


@kinds(IcebergRest)
@pytest.mark.parametrize("catalog", ["has grants", "has no register endpoint", "keys tables by UUID"])
def test_a_move_spares_the_entry_in_a_rest_catalog(pipe, kind, catalog):
    proxy = kind.commit_proxy()
    pipe.configure(target=kind.settings(pipe)).put("a.json", numbered(0, 1))
    pipe.run()

    def without_register(request, _status, body):
        if "/config" not in request.path:
            return body
        config = json.loads(body)
        return json.dumps(config | {"endpoints": [e for e in config["endpoints"] if "register" not in e]}).encode()

    if catalog == "has no register endpoint":
        proxy.rewrite = without_register
    conflict = json.dumps({"error": {"message": "that UUID is in use", "type": "Conflict", "code": 409}}).encode()
    if catalog == "keys tables by UUID":
        proxy.fault = lambda request: (409, conflict) if request.path.endswith("/register") else None
    command = ["relocate", table_name(pipe), pipe.folder / "new", "--catalog", proxy.url]
    stop = lakefeed(*command, *([] if catalog == "has grants" else ["--yes"]), code=2).stderr
    renames = sum(path.endswith("/rename") for _, path, _ in proxy.requests)
    assert "--data-only" in stop and kind.table(pipe).location() == pipe.target
    assert (renames, "that UUID is in use" in stop) == ((2, True) if "UUID" in catalog else (0, False))


def test_a_followed_delta_table_that_was_put_back_and_has_grown_stops_the_run(pipe):
    source = DeltaUpstream(pipe).append([0])
    backup = shutil.copytree(source.path, pipe.folder / "backup")
    follow(pipe, source.append([1]).append([2])).run()
    shutil.rmtree(source.path)
    shutil.copytree(backup, source.path)
    source.append([11]).append([12]).append([13])
    assert "reset" in pipe.run(code=4).stderr and pipe.ids() == [0, 1, 2]


@every_format
def test_skip_over_our_own_upsert_table_gives_the_new_rows(pipe, form):
    lake = Lake(Pipe(pipe.folder / "source"), form, mode="upsert", key=["id"])
    lake.load({"id": 1, "v": "old"}, {"id": 2, "v": "old"})
    follow(pipe, {"path": lake.pipe.target, "changes": "skip"}).run()
    lake.load({"id": 1, "v": "changed"}, {"id": 3, "v": "new"})
    pipe.run()
    assert written(pipe, "id v") == [(1, "old"), (2, "old"), (3, "new")]


@pytest.mark.parametrize(
    ("old", "new"),
    [('"last-sequence-number":1', '"last-sequence-number":"1"'), ('"required":false', '"required":"no"')],
)
def test_iceberg_metadata_with_a_wrong_type_is_named(pipe, old, new):
    lake = Lake(pipe, "iceberg-2")
    lake.load({"id": 1})
    file = Path(PathCatalog(pipe).newest()[1])
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))
    lake.put({"id": 2})
    assert file.name in pipe.run(code=4).stderr
    assert file.name in lakefeed("query", "FROM t", "--table", f"t={pipe.target}", code=4).stderr


@pytest.mark.parametrize("wrong", [{"partitionToWriteStats": {"": [{"fileId": 7}]}}, {"operationType": []}])
def test_hudi_metadata_with_a_wrong_type_is_named(pipe, wrong):
    lake, files = Lake(pipe, "hudi-6"), HudiFiles(pipe)
    lake.load({"id": 1})
    [key] = files.commits().values()
    files.put(key, json.dumps(files.metadata(key) | wrong))
    lake.put({"id": 2})
    assert key in pipe.run(code=4).stderr
