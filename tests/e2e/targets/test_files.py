"""Plain Parquet and JSON files as the target. The guarantees and the kill tests have a row for it too."""

import datetime
import json
import os
import re
import shutil
import signal
import threading
import time
import uuid
from pathlib import Path

import duckdb
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from support import lakefeed, lines, numbered, select, wait_until
from support.files import Folder, noise

MIB = 1 << 20
FORMS = {
    ".parquet": {"format": "parquet"},
    ".json": {"format": "json"},
    ".json.gz": {"format": "json", "compression": "gzip"},
    ".json.zst": {"format": "json", "compression": "zstd"},
}
every_form = pytest.mark.parametrize("ending", FORMS)


def configure(pipe, source=None, **target):
    pipe.configure(target={"format": "parquet"} | target, batch={"max_files": 1}, **(source or {}))
    return Folder(pipe)


def commit(pipe, process, name, content):
    pipe.put(name, content)
    assert '"commit"' in process.stdout.readline(), process.communicate()


def kill(process):
    process.kill()
    process.wait()


@every_form
def test_other_engines_read_values_and_partitions(pipe, ending):
    places = ["DE", "a/b=c %", "日本", None]
    rows = [
        {
            "id": n,
            "ts": f"2026-01-0{1 + n % 2}T23:59:59.5Z",
            "place": places[n % 4],
            "geo": {"lat": n / 4},
            "tags": ['"\n'],
        }
        for n in range(40)
    ]
    folder = configure(pipe, partition_by=["day(ts)", "place"], **FORMS[ending])
    for n in range(4):
        pipe.put(f"{n}.json", lines(*rows[10 * n : 10 * n + 10]))
    summary = json.loads(pipe.run("--json").stdout.splitlines()[-1])
    assert (summary["batches"], summary["rows"], summary["output_files"]) == (4, 40, 4)
    assert summary["output_bytes"] == sum(len(folder.get(key)) for key in folder.visible())
    assert [key.rpartition("/")[0] for key in folder.visible()] == [
        "ts_day=2026-01-01/place=DE",
        "ts_day=2026-01-01/place=日本",
        "ts_day=2026-01-02/place=__HIVE_DEFAULT_PARTITION__",
        "ts_day=2026-01-02/place=a%2Fb%3Dc %25",
    ]
    assert all(key.endswith(ending) for key in folder.visible())
    expected = [(row["id"], row["place"], row["geo"], row["tags"], row["ts"][:10], 59.5) for row in rows]

    reader = "read_parquet" if ending == ".parquet" else "read_json"
    columns = "id, place, geo, tags, ts_day::VARCHAR, epoch(ts::TIMESTAMPTZ) % 60"
    sql = f"SELECT {columns} FROM {reader}('{pipe.target}/ts_day=*/*/*', hive_partitioning=true) ORDER BY id"
    assert duckdb.connect(config={"autoinstall_known_extensions": False}).sql(sql).fetchall() == expected
    ours = select("SELECT id, place FROM t ORDER BY id", "--table", f"t={pipe.target}")
    assert [tuple(row.values()) for row in ours] == [row[:2] for row in expected]
    # Arrow's datasets know zstd only by another ending.
    for path in list(Path(pipe.target).rglob("*.zst")):
        path.rename(path.with_suffix(".zstd"))
    read = ds.dataset(pipe.target, format=FORMS[ending]["format"], partitioning="hive").to_table().sort_by("id")
    assert [tuple(row.values()) for row in read.select(["id", "place", "geo", "tags"]).to_pylist()] == [
        row[:4] for row in expected
    ]


@pytest.mark.full_except("local")
def test_many_commits_make_few_full_files(any_pipe):
    folder = configure(any_pipe, rolling={"size": "64MiB"})
    for n in range(200):
        any_pipe.put(f"{n:03}.json", noise(range(64 * n, 64 * n + 64), 16 << 10))
    assert json.loads(any_pipe.run("--json", "--threads", "1").stdout.splitlines()[-1])["batches"] == 200
    sizes = sorted(len(folder.get(key)) / MIB for key in folder.visible())
    assert len(sizes) == 4 and all(57 <= size <= 66 for size in sizes[1:]), sizes
    assert folder.ids() == list(range(64 * 200))
    assert not folder.open_uploads()
    assert [key for key in folder.keys("_lakefeed/default/files/") if not key.endswith(".record")] == []


def test_small_file_goes_up_in_one_put(s3_pipe, proxy):
    folder = configure(s3_pipe)
    for n in range(5):
        s3_pipe.put(f"{n}.json", numbered(n, n + 1))
    s3_pipe.run()
    (key,) = folder.visible()
    assert [verb for verb, path, _ in proxy.requests if key in path and verb != "HEAD"] == ["PUT"]


@pytest.mark.parametrize("rolling", [{"interval": "1s"}, {"inactivity": "1s"}], ids=["interval", "inactivity"])
def test_files_roll_by_time(pipe, running, rolling):
    folder = configure(pipe, rolling=rolling)
    process = running(pipe, "--json")
    count = 0
    for count in range(1, 16):
        commit(pipe, process, f"{count:02}.json", numbered(count - 1, count))
        time.sleep(0.1)
    wait_until(lambda: folder.ids() == list(range(count)))
    spans = [[row["id"] for row in folder.rows_in(key)] for key in folder.visible()]
    # Rows came for longer than the interval, and more often than the inactivity unless the machine stalled.
    assert 2 <= len(spans) < count if "interval" in rolling else len(spans) <= 3
    assert process.poll() is None


def test_a_file_is_finished_on_time_between_rare_looks(pipe, running):
    pipe.configure(target={"format": "json", "rolling": {"inactivity": "200ms"}}, batch={"interval": "1h"})
    pipe.put("a.json", numbered(0, 3))
    running(pipe)
    wait_until(lambda: Folder(pipe).ids() == [0, 1, 2])


@pytest.mark.full_except("local-.json.gz-stop", "minio-.parquet-kill")
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL], ids=["stop", "kill"])
@pytest.mark.parametrize("ending", [".parquet", ".json.gz"])
def test_open_files_are_finished_by_a_stop_or_the_next_run(any_pipe, running, ending, stop):
    folder = configure(any_pipe, partition_by=["part"], **FORMS[ending])
    process = running(any_pipe, "--json")
    for n in range(3):
        commit(any_pipe, process, f"{n}.json", noise(range(600 * n, 600 * n + 600), 4096, part=lambda n: n % 100 == 0))
    assert folder.visible() == [] and {"upload" in file for file in folder.open_files()} >= {False}
    assert any_pipe.status()["rows"] == any_pipe.status()["rows_in_open_files"] == 1800
    process.send_signal(stop)
    assert process.wait(30) == (0 if stop == signal.SIGTERM else -9)
    if stop == signal.SIGKILL:
        assert folder.visible() == []
        assert "Nothing new" in any_pipe.run().stdout
    assert folder.ids() == list(range(1800)) and not folder.open_uploads()
    assert any_pipe.status()["rows_in_open_files"] == 0


def open_upload(pipe, running):
    """A live run with one file, which has a part and a rest."""
    folder = configure(pipe)
    process = running(pipe, "--json", "--threads", "1")
    commit(pipe, process, "first.json", noise(range(1000), 4096))
    commit(pipe, process, "second.json", noise(range(1000, 2000), 4096))
    (file,) = folder.open_files()
    assert len(file["upload"]["parts"]) == 1 and file["rest"]
    return folder, process, file


def test_next_run_finishes_a_file_while_the_old_one_overwrites_its_last_part(s3_pipe, proxy, running):
    folder, old, file = open_upload(s3_pipe, running)
    held, completing, overwritten = threading.Event(), threading.Event(), threading.Event()

    def fault(request):
        if "partNumber=2" in request.path and not held.is_set():
            held.set()
            completing.wait(60)
            return lambda: overwritten.set()
        if request.command == "POST" and "uploadId" in request.path and file["key"] in request.path:
            completing.set()
            overwritten.wait(60)
        return None

    proxy.fault = fault
    s3_pipe.put("third.json", noise(range(2000, 3000), 4096))
    assert held.wait(30)
    s3_pipe.run()
    assert old.wait(60) == 5
    assert sum("partNumber=2" in path for _, path, _ in proxy.requests) == 3
    assert [row["id"] for row in folder.rows_in(file["key"])] == list(range(2000))
    assert folder.ids() == list(range(3000)) and not folder.open_uploads()


@pytest.mark.parametrize("is_live", [True, False], ids=["under a live run", "between runs"])
def test_upload_that_a_lifecycle_rule_removed_names_its_input(s3_pipe, running, is_live):
    folder, process, file = open_upload(s3_pipe, running)
    client, bucket = s3_pipe.bucket.client, s3_pipe.bucket.name
    (upload,) = client.list_multipart_uploads(Bucket=bucket, Prefix=f"out/{file['key']}")["Uploads"]
    client.abort_multipart_upload(Bucket=bucket, Key=upload["Key"], UploadId=upload["UploadId"])
    if not is_live:
        kill(process)
    s3_pipe.put("third.json", noise(range(2000, 3000), 4096))
    messages = [process.communicate(timeout=60)[1]] if is_live else []
    assert process.returncode == (4 if is_live else -9)
    for message in [*messages, s3_pipe.run(code=4).stderr]:
        assert re.findall(r"/in/(\w+)\.json", message) == ["first", "second"], message
        assert "2,000 committed rows" in message and "lifecycle" in message and "--accept-target" in message
    s3_pipe.command("reset", "--accept-target", "--yes")
    s3_pipe.run()
    assert folder.ids() == list(range(2000, 3000))
    (report,) = folder.keys("_lakefeed/default/files/lost/")
    assert json.loads(folder.get(report))["files"][0]["inputs"] == [
        f"{s3_pipe.source}/{n}.json" for n in ["first", "second"]
    ]


@pytest.mark.parametrize("harm", ["remove", "change"])
def test_damaged_stash_is_never_published(pipe, running, harm):
    pipe.configure(target={"format": "json"}, batch={"max_bytes": "60B"})
    folder = Folder(pipe)
    pipe.put("a.json", numbered(0, 10))
    process = running(pipe, "--json")
    wait_until(lambda: pipe.status()["rows"] == 10)
    kill(process)
    stash = next(key for key in folder.keys("_lakefeed") if key.endswith(".stash"))
    folder.delete(stash) if harm == "remove" else folder.put(stash, folder.get(stash).replace(b"1", b"7"))
    message = pipe.run(code=4).stderr
    assert "a.json (rows 1 to " in message and " to 10)" in message and folder.visible() == []


@pytest.mark.parametrize("dies_at", ["uploads", "partNumber=2"])
def test_only_our_abandoned_uploads_are_aborted(s3_pipe, proxy, running, dies_at):
    folder = configure(s3_pipe, file_names={"style": "serial"})
    theirs = ["out/part-default-000099.parquet", "out/other.parquet"]
    for key in theirs:
        s3_pipe.bucket.client.create_multipart_upload(Bucket=s3_pipe.bucket.name, Key=key)
    proxy.fault = lambda request: (
        (lambda: process.kill()) if dies_at in request.path and "/out/part" in request.path else None
    )
    process = running(s3_pipe, "--threads", "1")
    s3_pipe.put("a.json", noise(range(3000), 4096))
    assert process.wait(60) == -9
    proxy.fault = lambda request: None
    assert len(folder.open_uploads()) == 3
    s3_pipe.run()
    assert sorted(folder.open_uploads()) == sorted(theirs) and folder.ids() == list(range(3000))


@pytest.mark.full
def test_stored_bytes_stay_bounded_with_a_thousand_open_partitions(s3_pipe, running):
    """Without a bound, all 48 MiB would be stored, and again at each commit."""
    folder = configure(s3_pipe, format="json", partition_by=["part"])
    process = running(s3_pipe, "--json", "--memory", "64MiB", "--threads", "1")
    stashes, stored, open_files = {}, [], []
    for n in range(12):
        commit(s3_pipe, process, f"{n:02}.json", noise(range(1000 * n, 1000 * n + 1000), 3072, part=lambda n: n % 1000))
        listed = s3_pipe.bucket.client.list_objects_v2(Bucket=s3_pipe.bucket.name, Prefix="out/_lakefeed/")["Contents"]
        stashes |= {item["Key"]: item["Size"] for item in listed if item["Key"].endswith(".stash")}
        stored.append(sum(item["Size"] for item in listed))
        open_files.append(folder.open_files())
    assert max(map(len, open_files)) == 1000
    assert max(sum(file["bytes"] for file in files) for files in open_files) <= 16 * MIB
    assert max(stored) <= 44 * MIB and sum(stashes.values()) <= 2 * 48 * MIB, (stored, stashes)
    process.terminate()
    assert process.wait(60) == 0
    assert json.loads(process.stdout.readlines()[-1])["output_bytes"] > 46 * MIB
    assert len(folder.visible()) <= 4000


def test_run_that_has_lost_leaves_the_upload_of_the_same_name(s3_pipe, proxy, running):
    folder = configure(s3_pipe, file_names={"style": "serial"})
    arrived, released = threading.Event(), threading.Event()

    def refuse_first_upload(request):
        if request.command == "POST" and "/out/part-" in request.path and not arrived.is_set():
            arrived.set()
            released.wait(60)
            return (403, b"<Error><Code>AccessDenied</Code></Error>")
        return None

    proxy.fault = refuse_first_upload
    s3_pipe.put("a.json", noise(range(1500), 4096))
    loser = running(s3_pipe, "--threads", "1")
    assert arrived.wait(30)
    winner = running(s3_pipe, "--json", "--threads", "1")
    assert '"commit"' in winner.stdout.readline() and "upload" in folder.open_files()[0]
    released.set()
    assert loser.wait(60) == 2
    winner.terminate()
    assert winner.wait(60) == 0 and folder.ids() == list(range(1500))


def test_stop_while_a_file_is_being_published_still_finishes_it(s3_pipe, proxy, running):
    folder = configure(s3_pipe, rolling={"inactivity": "100ms"})
    refused = []

    def stop_at_first_put(request):
        if request.command != "PUT" or "/out/part-" not in request.path or refused:
            return None
        refused.append(process.terminate())
        time.sleep(0.2)
        return "refuse"

    proxy.fault = stop_at_first_put
    process = running(s3_pipe)
    s3_pipe.put("a.json", numbered(0, 1))
    assert process.wait(60) == 0 and refused and folder.ids() == [0]


def test_file_in_the_way_stops_the_run_and_repeats_no_other(pipe, running):
    folder = configure(pipe, format="json", partition_by=["part"], file_names={"style": "serial"})
    process = running(pipe, "--json")
    commit(pipe, process, "a.json", lines({"id": 0, "part": 0}, {"id": 1, "part": 1}))
    kill(process)
    blocked, other = sorted((file["key"] for file in folder.open_files()), reverse=True)
    Path(pipe.target, blocked).parent.mkdir()
    folder.put(blocked, b'{"id":9}\n')
    assert "Move it away" in pipe.run(code=4).stderr
    folder.delete(other)
    assert pipe.status()["rows_in_open_files"] == 1
    assert "1 committed row" in pipe.command("reset", "--accept-target", code=2).stderr
    folder.delete(blocked)
    pipe.run()
    assert folder.ids() == [1]


def test_row_without_a_possible_folder_is_a_bad_record(s3_pipe):
    names = list("abcdef")
    folder = configure(s3_pipe, {"bad_data": "quarantine"}, partition_by=names)
    values = ["x", "x" * 180, "語" * 90]
    s3_pipe.put("a.json", lines(*({"id": n} | dict.fromkeys(names, value) for n, value in enumerate(values))))
    assert "too long" in s3_pipe.run().stderr
    assert folder.ids() == [0] and s3_pipe.status()["bad_records"] == 2


def test_file_names(pipe):
    folder = configure(pipe, format="json", file_names={"prefix": "ev-", "suffix": "-v1", "style": "serial"})
    Path(pipe.target).mkdir()
    folder.put("ev-000007-v1.json", numbered(-1, 0).encode())
    for n in range(2):
        pipe.put(f"{n}.json", numbered(n, n + 1))
        pipe.run()
    assert folder.visible() == [f"ev-00000{n}-v1.json" for n in (7, 8, 9)] and folder.ids() == [-1, 0, 1]
    pipe.file.write_text(pipe.file.read_text().replace('[{"path"', '[{"start": "all", "path"'))
    assert "another `prefix`" in pipe.run("--name", "other", code=2).stderr

    configure(pipe, format="json", file_names={"suffix": ".ndjson"})
    pipe.put("2.json", numbered(2, 3))
    pipe.run()
    made = uuid.UUID(re.fullmatch(r"part-default-(.*)\.ndjson", folder.visible()[-1])[1])
    assert (made.version, made.variant) == (7, uuid.RFC_4122) and abs((made.int >> 80) / 1000 - time.time()) < 60


def test_columns_keep_their_types_as_the_schema_grows(pipe):
    folder = configure(pipe)
    pipe.put("0.json", lines({"id": 0, "price": 1.5}))
    pipe.put("1.json", lines({"id": 1, "price": 2, "geo": {"lat": 1.0}}))
    pipe.run()
    pipe.put("2.json", lines({"id": 2}))
    pipe.run("--sql", "SELECT id::INTEGER AS id, 3 AS price, DATE '2026-01-01' AS day FROM <SRC>")
    schemas = [pq.read_schema(Path(pipe.target, key)) for key in folder.visible()]
    assert [schema.names for schema in schemas] == [
        ["id", "price"],
        ["id", "price", "geo"],
        ["id", "price", "geo", "day"],
    ]
    assert {(str(schema.field("id").type), str(schema.field("price").type)) for schema in schemas} == {
        ("int64", "double")
    }
    assert folder.rows_in(folder.visible()[-1]) == [
        {"id": 2, "price": 3.0, "geo": None, "day": datetime.date(2026, 1, 1)}
    ]


def test_bad_record_stops_the_run_with_the_committed_rows_visible(pipe):
    folder = configure(pipe)
    pipe.put("0.json", numbered(0, 2))
    pipe.put("1.json", numbered(2, 4) + "{broken\n")
    pipe.run(code=4)
    assert folder.ids() == [0, 1]


def test_files_that_a_reader_took_away_do_not_come_back(any_pipe):
    folder = configure(any_pipe)
    any_pipe.put("0.json", numbered(0, 2))
    any_pipe.run()
    folder.delete(*folder.visible())
    assert "Nothing new" in any_pipe.run().stdout
    any_pipe.put("1.json", numbered(2, 3))
    any_pipe.run()
    assert folder.ids() == [2]


def damage(folder, key):
    folder.put(key, folder.get(key).replace(b'"checksum":"', b'"checksum":"0'))


def test_damaged_note_of_what_was_published_stops_the_run(pipe):
    folder = configure(pipe, rolling={"inactivity": "0s"})
    pipe.put("0.json", numbered(0, 2))
    pipe.run()
    note = "_lakefeed/default/published.json"
    damage(folder, note)
    pipe.put("1.json", numbered(2, 3))
    message = pipe.run(code=4).stderr
    assert f"{pipe.target}/{note}" in message and "checksum" in message and "delete it" in message
    assert folder.ids() == [0, 1]
    folder.delete(note)
    pipe.run()
    assert folder.ids() == [0, 1, 2]


def test_damaged_list_of_inputs_is_named_when_their_rows_are_lost(pipe, running):
    folder = configure(pipe)
    process = running(pipe, "--json")
    commit(pipe, process, "a.json", numbered(0, 2))
    kill(process)
    (inputs,) = folder.keys("_lakefeed/default/files/inputs")
    damage(folder, inputs)
    folder.delete(*(key for key in folder.keys("_lakefeed") if key.endswith(".stash")))
    message = pipe.run(code=4).stderr
    assert f"{inputs} is damaged" in message and "the input of batch 1" in message


def test_damaged_note_of_an_upload_is_a_warning(pipe):
    folder = configure(pipe)
    pipe.put("0.json", numbered(0, 2))
    pipe.run()
    note = "_lakefeed/default/files/0000000001-00000001.0000000000000000.begun"
    folder.put(note, b'{"body":{"key":"part-')
    pipe.put("1.json", numbered(2, 3))
    assert f"{note} is damaged" in pipe.run().stderr
    assert folder.ids() == [0, 1, 2] and note not in folder.keys()


def test_maintain_says_that_it_is_for_tables(pipe):
    configure(pipe)
    assert "there is no table" in lakefeed("maintain", pipe.target, "--compact", code=2).stderr
    pipe.put("0.json", numbered(0, 2))
    pipe.run()
    for target in (pipe.file, pipe.target):
        assert "target of plain files" in lakefeed("maintain", target, "--compact", code=2).stderr


def test_format_partitions_and_place_of_progress_are_remembered(pipe):
    folder = configure(pipe, format="json", partition_by=["part"], state_path=str(pipe.folder / "state"))
    pipe.put("0.json", lines({"id": 0, "part": 1}))
    assert '"part":1' in pipe.run("--dry-run").stdout and not os.path.exists(pipe.target)
    pipe.run()
    pipe.configure()
    pipe.put("1.json", lines({"id": 1, "part": 1}))
    pipe.run()
    assert folder.ids() == [0, 1] and all(re.fullmatch(r"part=1/.*\.json", key) for key in folder.visible())
    assert json.loads(lakefeed("status", pipe.target, "--json").stdout)["rows"] == 2
    assert not folder.keys("_lakefeed/default/state")
    assert "plain json files" in pipe.run("--format", "delta", code=2).stderr
    assert "format json" in pipe.run("--format", "parquet", code=2).stderr
    for name in ("default", "other"):
        assert "partitioned by [part]" in pipe.run("--partition-by", "id", "--name", name, code=2).stderr


def test_lost_or_damaged_record_stops_the_run(pipe):
    folder = configure(pipe)
    pipe.put("0.json", numbered(0, 2))
    pipe.run()
    last = [key for key in folder.keys("_lakefeed") if key.endswith(".record")][-1]
    intact = folder.get(last)
    folder.put(last, intact.replace(b'"version":1', b'"version":2'))
    assert "upgrade lakefeed" in pipe.run(code=2).stderr
    folder.put(last, intact.replace(b'"rows":2', b'"rows":3'))
    assert "checksum" in pipe.run(code=4).stderr
    folder.delete(last)
    assert "no longer in" in pipe.run(code=4).stderr
    shutil.rmtree(Path(pipe.target, "_lakefeed/default/files"))
    assert "--accept-target" in pipe.run(code=4).stderr
    pipe.command("reset", "--accept-target", "--yes")
    pipe.put("1.json", numbered(2, 3))
    pipe.run()
    assert folder.ids() == [0, 1, 2]


@pytest.mark.parametrize(
    ("target", "flags", "code", "words"),
    [
        ({"mode": "upsert", "key": ["id"]}, [], 2, "is for tables"),
        ({"mode": "overwrite"}, [], 2, "is for tables"),
        ({"properties": {"a": "b"}}, [], 2, "is for tables"),
        ({}, ["--full-refresh"], 2, "cannot be replaced"),
        ({}, ["--sql", "SELECT * FROM <SRC> ANTI JOIN previous.target USING (id)"], 2, "needs a table"),
        ({"format": "json", "compression": "snappy"}, [], 2, "gzip, zstd or none"),
        ({"file_names": {"prefix": "_a"}}, [], 2, "readers skip"),
        ({"file_names": {"suffix": "/../a"}}, [], 2, "no slash"),
        ({"format": "delta", "file_names": {"prefix": "a"}}, [], 2, "names its own files"),
        ({"partition_by": ["id", "_kind", "text"]}, [], 2, "readers skip"),
        ({"partition_by": ["id", "text"], "exclude": ["_kind"]}, [], 2, "needs? one column"),
        ({"partition_by": ["text"]}, [], 4, "too long"),
        (
            {"partition_by": ["day(ts)"]},
            ["--sql", "SELECT now() AS ts, 1 AS ts_day FROM <SRC>"],
            2,
            "name of the folders",
        ),
    ],
)
def test_what_plain_files_cannot_do_is_refused(pipe, target, flags, code, words):
    folder = configure(pipe, **target)
    pipe.put("a.json", lines({"id": 1, "_kind": "a", "text": "x" * 300}))
    assert re.search(words, pipe.run(*flags, code=code).stderr)
    assert folder.visible() == []


def test_folder_of_a_table_is_refused(pipe):
    pipe.load(numbered(0, 1))
    assert "format delta" in pipe.run("--format", "parquet", "--name", "other", code=2).stderr
