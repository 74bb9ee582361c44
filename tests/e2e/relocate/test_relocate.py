"""Moving tables. test_public_moves.py has the public tables, and unit/relocate_test.cc a crash at every step."""

import functools
import json
import os
import random
import shutil
import subprocess
import time
from pathlib import Path

import fastavro
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.schema import Schema
from pyiceberg.table import StaticTable
from pyiceberg.table.statistics import StatisticsFile
from pyiceberg.table.update import SetLocationUpdate
from pyiceberg.types import LongType, NestedField

from support import PROGRAM, Pipe, lakefeed, lines, numbered, query, select, wait_until
from support.hudi import HudiFiles
from support.iceberg import PathCatalog, expire_all, table_name
from support.relocate import avro_records, contents, current_metadata_file, iceberg_references, relocate, verify
from support.servers import Bucket, Proxy
from support.targets import Delta, Hudi, IcebergPath, IcebergRest, IcebergSqlite, every_catalog, kinds
from support.upstream import follow, written

every_format = kinds(Delta, IcebergPath, Hudi)
IDS = Schema(NestedField(1, "id", LongType()))
KILLS = int(os.environ.get("LAKEFEED_KILLS", "8"))


@pytest.fixture(scope="session")
def second_minio(shared_server):
    return shared_server("second_minio")


def configure(pipe, kind, **target):
    return pipe.configure(target=kind.settings_for_live_readers(pipe) | target, batch={"max_files": 1})


def load(pipe, first, end):
    for n in range(first, end):
        pipe.put(f"{n:04}.json", numbered(n, n + 1))
    return pipe.run()


def elsewhere(pipe, bucket=None):
    """The same source, with another target."""
    moved = Pipe(pipe.folder / "moved", bucket)
    moved.source, moved.input = pipe.source, pipe.input
    return moved


def ids(table, *arguments, **options):
    return [row["id"] for row in select("SELECT id FROM t ORDER BY id", "--table", f"t={table}", *arguments, **options)]


def refusal(*arguments, code=2, **options):
    return lakefeed("relocate", *arguments, code=code, **options).stderr


@every_format
def test_pipeline_carries_on_at_the_new_place_and_its_follower_too(pipe, kind):
    load(configure(pipe, kind), 0, 5)
    follower = Pipe(pipe.folder / "follower")
    follow(follower, {"path": pipe.target}).run()
    load(pipe, 5, 6)
    moved, before = elsewhere(pipe), contents(pipe.target)

    *files, plan = map(
        json.loads, lakefeed("relocate", pipe.target, moved.target, "--dry-run", "--json").stdout.splitlines()
    )
    assert not Path(moved.target).exists()
    assert (plan["files"], plan["bytes"]) == (len(files), sum(len(before[Path(file["path"])]) for file in files))
    done = relocate(pipe.target + "/", moved.target + "/")
    assert (done["files"], done["bytes"], done["source_moved_on"]) == (plan["files"], plan["bytes"], False)
    assert all(Path(file["to"]).is_file() for file in files) and contents(pipe.target) == before

    shutil.rmtree(pipe.target)
    assert "Nothing new" in configure(moved, kind).run().stdout
    load(moved, 6, 8)
    assert kind.read_ids(moved) == list(range(8)) and verify(moved.target, "--deep") == {}
    follow(follower, {"path": moved.target}).run(code=(2, 4))
    follower.command("reset", "--accept-path", "--yes")
    follower.run()
    assert sorted(row[0] for row in written(follower, "id")) == list(range(8))


@pytest.mark.full_except("history-delta", "present-iceberg-path", "history-hudi")
@every_format
@pytest.mark.parametrize("flags", [(), ("--current-only",)], ids=["history", "present"])
def test_rerun_catches_up_until_the_destination_has_commits(pipe, kind, flags):
    moved = elsewhere(pipe)
    pipe.configure(target=kind.settings(pipe) | {"key": ["id"], "mode": "upsert"}, batch={"max_files": 1})
    for first, end in ((0, 2), (2, 3), (3, 12)):
        pipe.put(f"{first:04}-again.json", numbered(0, 1))
        load(pipe, first, end)
        assert relocate(pipe.target, moved.target, *flags)["copied_files"] > 0
        assert kind.read_ids(moved) == ids(moved.target) == list(range(end))
        assert verify(moved.target, "--deep") == {}
    stored = contents(moved.target)
    assert relocate(pipe.target, moved.target, *flags)["copied_files"] == 0 and contents(moved.target) == stored
    assert "other flags" in refusal(pipe.target, moved.target, *([] if flags else ["--current-only"]))

    kind.append(moved, [-1])
    load(pipe, 12, 13)
    stored = contents(moved.target)
    assert "commits of its own" in refusal(pipe.target, moved.target, *flags) and contents(moved.target) == stored


@every_format
def test_catching_up_with_a_source_that_was_compacted_and_cleaned(pipe, kind):
    moved = elsewhere(pipe)
    load(configure(pipe, kind), 0, 3)
    relocate(pipe.target, moved.target)
    load(pipe, 3, 5)
    kind.maintain(pipe)
    load(pipe, 5, 6)
    relocate(pipe.target, moved.target, "--skip-missing-history")
    shutil.rmtree(pipe.target)
    load(configure(moved, kind), 6, 7)
    assert kind.read_ids(moved) == list(range(7))


@every_format
def test_current_only_leaves_old_files_and_versions_behind(pipe, kind):
    moved = elsewhere(pipe)
    configure(pipe, kind, mode="overwrite")
    load(pipe, 0, 1)
    first = {"delta": "0", "iceberg-path": "1"}.get(kind.name) or min(HudiFiles(pipe).commits())
    load(pipe, 1, 2)
    assert ids(pipe.target, "--at", f"t={first}") == [0]
    relocate(pipe.target, moved.target, "--current-only")
    assert moved.stored_data_files() == kind.live_data_files(pipe) < pipe.stored_data_files()
    assert kind.read_ids(moved) == kind.read_ids(pipe) and verify(moved.target) == {}
    lakefeed("query", "FROM t", "--table", f"t={moved.target}", "--at", f"t={first}", code=(2, 4))


@every_format
def test_missing_history_needs_the_flag_and_a_missing_live_file_is_an_error(pipe, kind):
    moved = elsewhere(pipe)
    load(configure(pipe, kind, mode="overwrite"), 0, 1)
    (old,) = Path(pipe.target).rglob("*.parquet")
    load(pipe, 1, 2)
    live = next(Path(pipe.target).rglob(min(kind.live_data_files(pipe))))
    old.unlink()
    assert verify(pipe.target, code=(0, 4)) == {"vacuumed" if kind.name == "delta" else "missing": [old.name]}
    for flags in ((), ("--dry-run",)):
        message = refusal(pipe.target, moved.target, *flags, code=4)
        assert old.name in message and "--skip-missing-history" in message and not Path(moved.target).exists()
    done = relocate(pipe.target, moved.target, "--skip-missing-history")
    assert done["missing_history_files"] == 1 and old.name in done["log"]
    assert kind.read_ids(moved) == kind.read_ids(pipe) and set(verify(moved.target)) <= {"vacuumed"}

    data = live.read_bytes()
    for damage in (lambda: live.write_bytes(data[:-9]), live.unlink):
        damage()
        for flag in ("--skip-missing-history", "--current-only"):
            message = refusal(pipe.target, pipe.folder / "other", flag, code=4)
            assert live.name in message and "present version" in message


@every_format
def test_verify_finds_each_kind_of_damage(pipe, kind):
    pipe.put("0000.json", numbered(0, 500))
    load(configure(pipe, kind), 1, 4)
    files = sorted((next(Path(pipe.target).rglob(name)) for name in kind.live_data_files(pipe)), key=os.path.getsize)
    assert "0 missing or damaged" in lakefeed("verify", pipe.target, "--deep").stdout
    data = files[-1].read_bytes()
    files[-1].write_bytes(data[:4] + bytes(40) + data[44:])
    assert verify(pipe.target) == {} and verify(pipe.target, "--deep", code=4) == {"unreadable": [files[-1].name]}
    files[0].unlink()
    files[1].write_bytes(files[1].read_bytes() + b"x")
    assert verify(pipe.target, code=4) == {"missing": [files[0].name], "wrong_size": [files[1].name]}


def test_verify_counts_rows_and_checks_deletion_vectors(pipe):
    pipe.configure(target={"mode": "upsert", "key": ["id"], "properties": {"delta.enableDeletionVectors": "true"}})
    pipe.load(numbered(0, 100))
    pipe.put("b.json", numbered(0, 1))
    pipe.run()
    (vector,) = Path(pipe.target).glob("*.bin")
    vector.write_bytes(vector.read_bytes()[:-1] + b"?")
    assert list(verify(pipe.target, "--deep", code=4)) == ["unreadable"]
    commit = Path(pipe.target, "_delta_log", f"{1:020}.json")
    commit.write_text(commit.read_text().replace(r"numRecords\":1,", r"numRecords\":2,"))
    assert list(verify(pipe.target, "--deep", code=4)) == ["wrong_rows"]


def test_rerun_mends_a_copy_that_is_wrong(pipe):
    load(configure(pipe, Delta(None)), 0, 3)
    new = pipe.folder / "new"
    relocate(pipe.target, new)
    right = contents(new)
    gone, spoilt, _ = new.glob("*.parquet")
    gone.unlink()
    spoilt.write_bytes(right[spoilt][::-1])
    done = relocate(pipe.target, new)
    assert (done["copied_files"], done["skipped_files"]) == (2, 1) and contents(new) == right


def test_empty_tables_move(tmp_path):
    pipes = [Pipe(tmp_path / name) for name in ("delta", "iceberg", "hudi")]
    DeltaTable.create(pipes[0].target, pa.schema({"id": pa.int64()}))
    PathCatalog(pipes[1]).create(IDS)
    load(configure(pipes[2], Hudi(None)), 0, 1)
    shutil.rmtree(f"{pipes[2].target}/.hoodie/timeline")
    shutil.rmtree(f"{pipes[2].target}/.hoodie/_lakefeed")
    shutil.rmtree(f"{pipes[2].target}/.hoodie/.lakefeed-commits")
    for pipe, kind in zip(pipes, (Delta, IcebergPath, Hudi), strict=True):
        moved = elsewhere(pipe)
        relocate(pipe.target, moved.target)
        assert kind(None).read_ids(moved) == [] and verify(moved.target) == {}
        load(configure(moved, kind(None)), 0, 1)
        assert kind(None).read_ids(moved) == [0]


def test_refusals(pipe):
    load(pipe, 0, 1)
    (pipe.folder / "link").symlink_to(pipe.target)
    other = Pipe(pipe.folder / "other")
    load(other, 0, 1)
    relocate(other.target, pipe.folder / "taken")
    before = contents(pipe.folder)
    for destination, words in {
        f"file://{pipe.target}/": "is the table's own place",
        f"{pipe.folder}/in/../out": "is the table's own place",
        pipe.folder / "link": "is the table's own place",
        pipe.folder / "link" / "below": "lies inside",
        pipe.folder: "contains",
        pipe.input: "holds something else",
        other.target: "holds something else",
        pipe.folder / "taken": "another table",
    }.items():
        assert words in refusal(pipe.target, destination)
    new = pipe.folder / "new"
    assert "no table" in refusal(pipe.input, new)
    assert "for Iceberg" in refusal(pipe.target, new, "--data-only")
    assert "needs --catalog" in refusal(pipe.target, new, "--as", "a.b")
    assert "--bandwidth" in refusal(pipe.target, new, "--bandwidth", "fast")
    assert contents(pipe.folder) == before

    note = pipe.folder / "taken" / "_lakefeed" / ".relocation.json"
    note.write_text(note.read_text().replace('"version":1', '"version":2'))
    assert "upgrade lakefeed" in refusal(other.target, pipe.folder / "taken")


@every_format
def test_source_that_was_made_anew_does_not_overwrite_its_copy(pipe, kind):
    moved = elsewhere(pipe)
    load(configure(pipe, kind), 0, 2)
    relocate(pipe.target, moved.target)
    shutil.rmtree(pipe.target)
    load(pipe, 2, 3)
    refusal(pipe.target, moved.target, code=(2, 4))
    assert kind.read_ids(moved) == [0, 1]


def test_one_place_under_other_names_in_a_bucket(s3_pipe, minio):
    pipe = s3_pipe.configure(target={"format": "iceberg", "partition_by": ["out"]})
    pipe.put("a.json", lines({"id": 1, "out": "out"}))
    pipe.run()
    same_server = ["--to-storage", f"endpoint={minio.url.replace('127.0.0.1', 'localhost')}"]
    assert "own place" in refusal(pipe.target + "/", pipe.target.replace("s3:", "s3a:"), env=pipe.env)
    assert "own place" in refusal(pipe.target, pipe.target, *same_server, env=pipe.env)
    assert "lies inside" in refusal(pipe.target, pipe.target + "/in", *same_server, env=pipe.env)

    done = relocate(pipe.target, pipe.target + "2", env=pipe.env)
    assert done["copied_files"] == done["server_copied_files"] == done["checksummed_files"] == 1
    (file,) = pipe.bucket.keys("out/data/")
    table = StaticTable.from_metadata(pipe.target + "2", PathCatalog(pipe).properties)
    (task,) = table.scan().plan_files()
    assert task.file.file_path == f"{pipe.target}2/data/out=out/{file.split('/')[-1]}"


def test_iceberg_keeps_refs_statistics_unknown_fields_and_files_of_expired_snapshots(pipe):
    table = PathCatalog(pipe).create(IDS, note=f"see {pipe.target}/readme")
    for n in range(2):
        table.append(pa.table({"id": [n]}))
    expire_all(table)
    tagged = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(tagged, "kept").create_branch(tagged, "side").commit()
    table.append(pa.table({"id": [5]}), branch="side")
    # Two imported files with one name.
    for n in (2, 3):
        (pipe.folder / str(n)).mkdir()
        pa.parquet.write_table(pa.table({"id": [n]}), pipe.folder / str(n) / "part.parquet")
        table.add_files([f"{pipe.folder}/{n}/part.parquet"])
    head = table.current_snapshot()
    Path(pipe.target, "metadata", "s.stats").write_text("sketch")
    sizes = {"file-size-in-bytes": 6, "file-footer-size-in-bytes": 0, "blob-metadata": []}
    file = StatisticsFile(
        **{"snapshot-id": head.snapshot_id, "statistics-path": f"{pipe.target}/metadata/s.stats"}, **sizes
    )
    table.update_statistics().set_statistics(file).commit()
    manifest = Path(head.manifests(table.io)[0].manifest_path)
    with open(manifest, "rb") as stream:
        reader = fastavro.reader(stream)
        schema, header, entries = json.loads(reader.metadata.pop("avro.schema")), reader.metadata, list(reader)
    schema["fields"].insert(0, {"name": "future", "type": "long", "field-id": 999})
    with open(manifest, "wb") as stream:
        fastavro.writer(stream, schema, [entry | {"future": 7} for entry in entries], metadata=header)
    current = current_metadata_file(pipe.target)
    current.write_text(json.dumps(json.loads(current.read_text()) | {"future": [1]}))
    assert verify(pipe.target, code=4) == {"wrong_size": [manifest.name], "outside": ["part.parquet"] * 2}

    new = pipe.folder / "new"
    assert "the table property note names the old place" in relocate(pipe.target, new)["log"]
    for folder in ("out", "2", "3"):
        shutil.rmtree(pipe.folder / folder)
    assert all(path.startswith(f"{new}/") for path in iceberg_references(current_metadata_file(new)))
    moved = StaticTable.from_metadata(str(new))
    read = {name: moved.scan(snapshot_id=ref.snapshot_id).to_arrow()["id"] for name, ref in moved.refs().items()}
    assert {name: sorted(rows.to_pylist()) for name, rows in read.items()} == {
        "main": [0, 1, 2, 3],
        "kept": [0, 1],
        "side": [0, 1, 5],
    }
    assert json.loads(current_metadata_file(new).read_text())["future"] == [1] and len(moved.metadata.statistics) == 1
    assert avro_records(new / "metadata" / manifest.name)[0]["future"] == 7 and verify(new) == {}


@pytest.mark.parametrize("version", ["2", "3"])
@pytest.mark.parametrize("flags", [(), ("--data-only",)], ids=["whole", "data-only"])
def test_iceberg_deletes_still_apply(pipe, version, flags):
    kind, follower, new = IcebergPath(None), Pipe(pipe.folder / "follower"), pipe.folder / "a longer name"
    pipe.configure(
        target={"format": "iceberg", "key": ["id"], "delete_when": "gone", "properties": {"format-version": version}}
    )
    for name, rows in (("a", [(n, False) for n in range(100)]), ("b", [(3, True), (4, False)])):
        pipe.put(f"{name}.json", lines(*({"id": n, "gone": gone} for n, gone in rows)))
        pipe.run()
    follow(follower, {"path": pipe.target, "changes": "emit"}).run()
    before = kind.table(pipe)
    assert any(task.delete_files for task in before.scan().plan_files())

    log = relocate(pipe.target, new, *flags)["log"]
    shutil.rmtree(f"{pipe.target}/data")
    after = kind.table(pipe) if flags else StaticTable.from_metadata(str(new))
    assert sorted(after.scan().to_arrow()["id"].to_pylist()) == [n for n in range(100) if n != 3]

    def live_entries(table):
        manifests = table.current_snapshot().manifests(table.io)
        found = ((manifest, entry) for manifest in manifests for entry in manifest.fetch_manifest_entry(table.io))
        return {entry.data_file.file_path.split("/")[-1]: entry.sequence_number for _, entry in found}

    assert live_entries(after) == live_entries(before)
    if not flags:
        assert all(path.startswith(f"{new}/") for path in iceberg_references(current_metadata_file(new)))
        return
    assert "metadata and history stay" in log and after.current_snapshot().summary.operation.value == "replace"
    assert len(after.snapshots()) == 3 and relocate(pipe.target, new, *flags)["copied_files"] == 0
    assert len(kind.table(pipe).snapshots()) == 3
    rows = len(written(follower, "id"))
    follower.run()
    assert len(written(follower, "id")) == rows
    pipe.put("c.json", lines({"id": 5, "gone": True}, {"id": 100, "gone": False}))
    pipe.run()
    assert kind.read_ids(pipe) == [n for n in range(101) if n not in (3, 5)] and not Path(pipe.target, "data").exists()


def test_delta_shallow_clone_becomes_a_table_of_its_own(pipe):
    origin, clone, new = pipe.folder / "the origin", pipe.folder / "clone", pipe.folder / "new"
    for n in range(3):
        write_deltalake(origin, pa.table({"id": [n], "day": ["a b"]}), mode="append", partition_by="day")
    DeltaTable(origin).delete("id = 0")
    (clone / "_delta_log").mkdir(parents=True)
    for commit in origin.glob("_delta_log/*.json"):
        text = commit.read_text().replace('"path":"', f'"path":"{origin.as_uri()}/')
        (clone / "_delta_log" / commit.name).write_text(text)
    DeltaTable(clone).create_checkpoint()
    assert len(verify(clone)["outside"]) == 3
    relocate(clone, new)
    relocate(clone, pipe.folder / "present", "--current-only")
    for folder in (origin, clone):
        shutil.rmtree(folder)
    for version, expected in enumerate(([0], [0, 1], [0, 1, 2], [1, 2])):
        assert sorted(query(DeltaTable(new, version=version))["id"].to_pylist()) == expected
    assert sorted(query(DeltaTable(pipe.folder / "present"))["id"].to_pylist()) == [1, 2]
    assert verify(new) == {} and all("/day=a%20b/" in str(file) for file in new.glob("external/**/*.parquet"))


def test_hudi_leaves_pending_instants_behind(pipe):
    kind, moved = Hudi(None), elsewhere(pipe)
    load(configure(pipe, kind), 0, 2)
    files = HudiFiles(pipe)
    instant = files.begin()
    files.put(f"unfinished-0_0-0-0_{instant}.parquet", "half")
    files.begin("clean")
    relocate(pipe.target, moved.target)
    assert not [key for key in HudiFiles(moved).keys() if instant in key or ".clean" in key]
    assert kind.read_ids(moved) == [0, 1]
    files.begin("restore")
    assert "restore" in refusal(pipe.target, pipe.folder / "other", code=3)


def test_large_file_is_streamed_checked_and_paced(s3_pipe, second_minio):
    pipe, moved = s3_pipe, elsewhere(s3_pipe, Bucket(second_minio))
    rows = pa.table({"id": range(20), "blob": [random.Random(n).randbytes(2**20) for n in range(20)]})
    for part in (rows, rows.slice(0, 1)):
        write_deltalake(pipe.target, part, mode="append", storage_options=pipe.bucket.server.delta_options)
    proxy, spoilt = Proxy(pipe.bucket.server), set()

    def flip_a_bit_once(request, status, body):
        if request.command != "GET" or not request.path.endswith(".parquet") or not 2**20 < len(body) < 2**21 or spoilt:
            return body
        spoilt.add(request.path)
        return body[:99] + bytes([body[99] ^ 1]) + body[100:]

    proxy.rewrite = flip_a_bit_once
    ends = ["--from-storage", f"endpoint={proxy.url}", "--to-storage", f"endpoint={second_minio.url}"]
    done = relocate(pipe.target, moved.target, *ends, "--bandwidth", "20MiB/s", env=pipe.env)
    proxy.stop()
    assert "differs from it in size or checksum" in done["log"] and done["server_copied_files"] == 0
    assert done["duration_ms"] > 1000 and moved.bucket.open_uploads() == []
    assert sorted(moved.arrow()["blob"].to_pylist()) == sorted(pipe.arrow()["blob"].to_pylist())


def test_encrypted_objects_have_no_checksum_to_compare(s3_pipe, minio):
    load(s3_pipe, 0, 1)
    moved = elsewhere(s3_pipe, Bucket(minio))
    flags = ["--to-storage", "sse=aws:kms", "--to-storage", "kms_key_id=test-key"]
    assert relocate(s3_pipe.target, moved.target, *flags, env=moved.env)["copied_files"] == 1
    assert relocate(s3_pipe.target, moved.target, *flags, env=moved.env)["copied_files"] == 0
    assert relocate(moved.target, s3_pipe.folder / "local", env=moved.env)["copied_files"] == 1
    assert ids(s3_pipe.folder / "local") == moved.ids() == [0]


def kill_again_and_again(command, env, seed, between):
    """The time before each kill is spread over that of a whole run."""
    dice, limit = random.Random(seed), 0.3
    for _ in range(KILLS):
        with subprocess.Popen(
            [PROGRAM, *command], env=os.environ | env, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL
        ) as process:
            try:
                assert process.wait(dice.uniform(0.05, limit)) == 0, process.stderr.read()
                limit = max(limit * 0.7, 0.1)
            except subprocess.TimeoutExpired:
                process.kill()
                limit *= 1.4
        between()


class Arrivals:
    """Gives a running pipeline new files."""

    def __init__(self, pipe):
        self.pipe, self.count = pipe, 0

    def add(self, files=4):
        for n in range(self.count, self.count + files):
            self.pipe.put(f"{n:04}.json", numbered(n, n + 1))
        self.count += files


@pytest.mark.full_except("second_minio-delta")
@every_format
@pytest.mark.parametrize("server", ["minio", "second_minio"])
def test_kills_while_a_writer_appends(s3_pipe, kind, server, running, request):
    pipe, moved = s3_pipe, elsewhere(s3_pipe, Bucket(request.getfixturevalue(server)))
    pipe.configure(target=kind.settings(pipe) | {"maintenance": False}, batch={"max_files": 1})
    arrivals = Arrivals(pipe)
    arrivals.add(6)
    pipe.run()
    writer, seen = running(pipe, stderr=subprocess.DEVNULL), [6]
    command = ["relocate", pipe.target, moved.target, "--to-storage", f"endpoint={moved.bucket.server.url}"]

    def never_partial_or_older():
        read = lakefeed(
            "query",
            "SELECT count(*) AS n, max(id) + 1 AS end FROM t",
            "--table",
            f"t={moved.target}",
            "--json",
            env=moved.env,
            code=(0, 2, 4),
        )
        if read.returncode == 0:
            row = json.loads(read.stdout)
            assert row["n"] == row["end"] >= seen[-1]
            seen.append(row["n"])
        arrivals.add()

    arrivals.add()
    kill_again_and_again(command, pipe.env, server + kind.name, never_partial_or_older)
    lakefeed(*command, env=pipe.env)
    assert writer.poll() is None
    writer.kill()
    writer.wait()
    lakefeed(*command, env=pipe.env)
    for key in pipe.bucket.keys("out/"):
        pipe.bucket.client.delete_object(Bucket=pipe.bucket.name, Key=key)
    assert verify(moved.target, "--deep", env=moved.env) == {}
    target = kind.settings(moved) | {"storage": {"endpoint": moved.bucket.server.url}}
    lakefeed("run", moved.configure(target=target).file, "--once", env=pipe.env)
    assert kind.read_ids(moved) == list(range(arrivals.count))


def in_catalog(pipe, kind):
    return ["--catalog", kind.uri(pipe)]


@pytest.mark.full_except("switch-iceberg-postgres")
@every_catalog
@pytest.mark.parametrize("flags", [(), ("--data-only",)], ids=["switch", "data-only"])
def test_live_writer_follows_and_no_row_or_delete_is_lost(pipe, kind, flags, running):
    def arrive(n):
        """Each file adds three keys, and deletes one of the file before."""
        added = ({"id": key, "gone": False} for key in range(3 * n, 3 * n + 3))
        pipe.put(f"{n:04}.json", lines(*added, {"id": 3 * n - 1, "gone": True}))

    arrive(0)
    configure(pipe, kind, key=["id"], delete_when="gone", maintenance=False).run()
    writer, files, new = (
        running(pipe, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL),
        [1],
        pipe.folder / "to" / "new",
    )

    def more():
        for _ in range(8):
            arrive(len(files))
            files.append(1)

    more()
    command = ["relocate", table_name(pipe), new, *in_catalog(pipe, kind), "--yes", *flags]
    kill_again_and_again([*command, "--bandwidth", "100KB"], {}, kind.name, more)
    lakefeed(*command)
    more()
    expected = [n for n in range(3 * len(files)) if n % 3 != 2 or n == 3 * len(files) - 1]

    def has_ended():
        time.sleep(len(files) / 400)
        return writer.poll() is not None or ids(table_name(pipe), *in_catalog(pipe, kind)) == expected

    # The writer has a commit to make for each file.
    wait_until(has_ended, max(60, len(files)))
    assert writer.poll() is None
    writer.kill()
    writer.wait()
    for folder in ["out/data"] if flags else ["out", "_lakefeed-out"]:
        shutil.rmtree(pipe.folder / folder)
    assert "Nothing new" in pipe.run().stdout and kind.read_ids(pipe) == expected
    if not flags:
        assert verify(table_name(pipe), *in_catalog(pipe, kind), "--deep") == {}
        assert "already" in lakefeed(*command).stdout
        assert not kind.catalog(pipe).table_exists(table_name(pipe) + "_lakefeed_moving")


@kinds(IcebergRest)
@pytest.mark.parametrize("flags", [(), ("--data-only",)], ids=["switch", "data-only"])
def test_commit_that_comes_at_the_last_moment_is_kept(pipe, kind, flags):
    proxy = kind.commit_proxy()
    pipe.put("0000.json", numbered(0, 10))
    configure(pipe, kind).run()
    rivals = [lambda: kind.table(pipe).delete("id = 3"), lambda: kind.append(pipe, [10])]
    is_there = functools.partial(kind.catalog(pipe).table_exists, table_name(pipe))
    proxy.fault = lambda request: rivals.pop()() if request.command == "POST" and rivals and is_there() else None
    assert relocate(table_name(pipe), pipe.folder / "new", *in_catalog(pipe, kind), "--yes", *flags)["rounds"] == 3
    shutil.rmtree(pipe.folder / ("out/data" if flags else "out"))
    assert kind.read_ids(pipe) == [0, 1, 2, 4, 5, 6, 7, 8, 9, 10]


@kinds(IcebergRest)
def test_batch_that_was_planned_at_the_old_place_cannot_land(pipe, kind):
    proxy = kind.commit_proxy()
    load(configure(pipe, kind), 0, 1)
    direct = ["--catalog", kind.fixture("rest").uri, "--yes"]
    moves = [lambda: relocate(table_name(pipe), pipe.folder / "new", *direct) and None]
    proxy.fault = lambda request: moves.pop()() if kind.is_commit(request) and moves else None
    log = load(pipe, 1, 3).stderr
    assert "has moved to" in log
    for folder in ("out", "_lakefeed-out"):
        shutil.rmtree(pipe.folder / folder)
    assert "Nothing new" in pipe.run().stdout and kind.read_ids(pipe) == [0, 1, 2]


@kinds(IcebergRest)
def test_rest_catalog_that_cannot_register_keeps_its_table(pipe, kind):
    proxy = kind.commit_proxy()
    load(configure(pipe, kind), 0, 1)
    command = [table_name(pipe), pipe.folder / "new", *in_catalog(pipe, kind), "--yes"]
    proxy.fault = lambda request: (501, b"{}") if request.path.endswith("/register") else None
    assert "--data-only" in refusal(*command)
    assert kind.table(pipe).location() == pipe.target
    proxy.fault = lambda request: None
    assert "cannot switch a table atomically" in relocate(*command)["log"]


@kinds(IcebergRest)
def test_writer_follows_a_location_that_another_engine_has_set(pipe, kind, running):
    load(configure(pipe, kind), 0, 1)
    writer = running(pipe, "--json")
    pipe.put("0001.json", numbered(1, 2))
    assert '"commit"' in writer.stdout.readline()
    table = kind.table(pipe)
    table.catalog.commit_table(table, (), (SetLocationUpdate(location=f"{pipe.folder}/to/new"),))
    pipe.put("0002.json", numbered(2, 3))
    assert '"commit"' in writer.stdout.readline()
    writer.kill()
    writer.wait()
    assert "Nothing new" in pipe.run().stdout and kind.read_ids(pipe) == [0, 1, 2]


@pytest.mark.full_except("name-iceberg-rest", "path-iceberg-sqlite")
@kinds(IcebergSqlite, IcebergRest)
@pytest.mark.parametrize("from_path", [False, True], ids=["name", "path"])
def test_copy_is_registered_under_another_name(pipe, kind, from_path):
    load(configure(pipe, IcebergPath(None) if from_path else kind), 0, 2)
    name, new = table_name(pipe) + "_copy", pipe.folder / "new"
    command = [pipe.target if from_path else table_name(pipe), new, *in_catalog(pipe, kind), "--as", name]
    relocate(*command)
    load(pipe, 2, 3)
    relocate(*command)
    relocate(*command)
    assert "commits of its own" in refusal(command[0], pipe.folder / "second", *command[2:])
    assert from_path or kind.table(pipe).location() == pipe.target

    pipe.configure(target=kind.settings(pipe) | {"table": name, "path": str(new)})
    load(pipe, 3, 4)
    assert "commits of its own" in refusal(*command)
    shutil.rmtree(pipe.target)
    assert sorted(kind.catalog(pipe).load_table(name).scan().to_arrow()["id"].to_pylist()) == [0, 1, 2, 3]


@kinds(IcebergSqlite)
def test_start_that_has_no_commit_yet_comes_along_into_a_catalog(pipe, kind):
    PathCatalog(pipe).create(IDS)
    pipe.configure(start="latest", target=IcebergPath(None).settings(pipe))
    load(pipe, 0, 1)
    pipe.put("later.json", numbered(1, 2))
    new = pipe.folder / "new"
    relocate(pipe.target, new, *in_catalog(pipe, kind), "--as", table_name(pipe))
    pipe.configure(start="latest", target=kind.settings(pipe) | {"path": str(new)}).run()
    assert kind.read_ids(pipe) == [1]
