"""Finding files, following them as they change, and what happens to them afterwards."""

import datetime
import gzip
import json
import os
import signal
import time

import pytest

from support import lakefeed, numbered, parquet, wait_until, zstd


def test_hidden_files_markers_and_empty_files(pipe):
    for name in [".x", "_SUCCESS", "a.tmp", "a.json.crc", "_temporary/0/a.json", ".git/config", "sub/_a.json"]:
        pipe.put(name, "not data")
    for name in ["empty.json", "empty.csv", "empty.parquet", "empty"]:
        pipe.put(name, "")
    pipe.put("empty.gz", gzip.compress(b""))
    pipe.put("header.csv", "id,other\n")
    assert "Nothing new" in pipe.run().stdout
    assert pipe.load(numbered(0, 1), name="sub/deep/a.json") == [{"id": 0}]


def test_name_that_is_not_utf8(pipe):
    pipe.load(numbered(0, 1), name=os.fsdecode(b"caf\xe9.json"))
    assert "Nothing new" in pipe.run().stdout and pipe.ids() == [0]


@pytest.mark.full_except("local-*")
@pytest.mark.parametrize(
    "path, pattern, ids",
    [
        ("/*.json", None, [0]),
        ("/**/*.json", None, [0, 2, 3]),
        ("/{x,z}/?.json", None, [2]),
        ("/[xy]", None, [2, 3]),
        ("/b.txt", None, [1]),
        ("", "^y/|txt$", [1, 3]),
    ],
)
def test_globs_and_patterns(any_pipe, path, pattern, ids):
    for n, name in enumerate(["a.json", "b.txt", "x/c.json", "y/deep/d.json"]):
        any_pipe.put(name, numbered(n, n + 1))
    any_pipe.configure(path=any_pipe.source + path, **({"pattern": pattern} if pattern else {})).run()
    assert any_pipe.ids() == ids


def test_files_are_found_whatever_their_names_and_times(pipe, running):
    pipe.put("m.json", numbered(0, 1))
    running(pipe).stderr.readline()
    last_year = time.time() - 365 * 86400
    for n in range(1, 51):
        file = pipe.folder / "arriving.json"
        file.write_text(numbered(n, n + 1))
        os.utime(file, (last_year, last_year))
        file.rename(pipe.input / f"a{99 - n}.json")
    wait_until(lambda: len(pipe.ids()) >= 51)
    assert pipe.ids() == list(range(51))


@pytest.mark.full_except("local-plain", "local-zstd", "local-csv", "minio-gzip", "minio-parquet")
@pytest.mark.parametrize("form", ["plain", "gzip", "zstd", "parquet", "csv"])
def test_large_file_spans_commits_and_restarts(any_pipe, form):
    count = 400_000
    text = "".join(f'{{"id":{n}}}\n' for n in range(count)).encode()
    content = {
        "plain": lambda: text,
        "gzip": lambda: gzip.compress(text, 1),
        "zstd": lambda: zstd(text),
        "parquet": lambda: parquet(
            {"id": range(count), "f": [n / 7 for n in range(count)]}, row_group_size=20_000, compression="none"
        ),
        "csv": lambda: "id,s\n" + "".join(f"{n},some text\n" for n in range(count)),
    }[form]()
    any_pipe.configure(batch={"max_bytes": "2200KiB"}).put("big", content)
    any_pipe.run("--max-batches", "1", "--threads", "2")
    assert 0 < len(any_pipe.ids()) < count and any_pipe.status()["sources"][0]["files_half_read"] == 1
    any_pipe.run("--threads", "2")
    assert any_pipe.ids() == list(range(count)) and any_pipe.table().version() >= 2


def test_folders_become_columns(pipe):
    pipe.configure(timestamp_column="loaded_at")
    pipe.put("month=01/city=S%C3%A3o Paulo/a.json", numbered(0, 1))
    pipe.put("month=12/city=__HIVE_DEFAULT_PARTITION__/b.parquet", parquet({"id": [1]}))
    pipe.run()
    rows = sorted(pipe.load("id\n2\n", name="month=all/c.csv"), key=lambda row: row["id"])
    assert [(row["month"], row["city"], row["_rescued_data"]) for row in rows] == [
        (1, "São Paulo", None),
        (12, None, None),
        (None, None, '{"month":"all"}'),
    ]
    assert all(abs(datetime.datetime.now(datetime.UTC) - row["loaded_at"]).total_seconds() < 300 for row in rows)


@pytest.mark.parametrize("through_link", [False, True])
def test_target_inside_the_source_is_not_read_back(pipe, through_link):
    (pipe.folder / "link").symlink_to(pipe.input)
    pipe.target = str((pipe.folder / "link" if through_link else pipe.input) / "out")
    pipe.load(parquet({"id": [0]}), name="a.parquet", format="parquet")
    assert "Nothing new" in pipe.run().stdout


def test_table_inside_a_source_folder_is_refused(pipe):
    pipe.load(numbered(0, 1))
    assert "is a table" in lakefeed("run", "--from", pipe.folder, "--to", pipe.folder / "t", "--once", code=2).stderr


def test_growing_file_is_loaded_line_by_line(pipe, running):
    pipe.configure(settle="1h").put("log.csv", "id,s\n0,a\n1,b", settled=False)
    process = running(pipe, "--json")
    assert json.loads(process.stdout.readline())["rows"] == 1
    pipe.append("log.csv", "c\n2,d\n3")
    assert json.loads(process.stdout.readline())["rows"] == 2
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 0
    pipe.append("log.csv", "4,e\n")
    pipe.run()
    assert [(row["id"], row["s"]) for row in pipe.rows()] == [(0, "a"), (1, "bc"), (2, "d"), (34, "e")]


@pytest.mark.parametrize(
    "whole",
    [
        gzip.compress(numbered(0, 500).encode()),
        parquet({"id": range(500)}),
        json.dumps([{"id": n} for n in range(500)]).encode(),
    ],
    ids=["gzip", "parquet", "array"],
)
def test_unfinished_file_waits(pipe, running, whole):
    pipe.configure(settle="1h").put("a", whole[:300], settled=False)
    pipe.put("b.json", numbered(500, 501))
    process = running(pipe, "--json")
    assert json.loads(process.stdout.readline())["rows"] < 100
    pipe.append("a", whole[300:])
    wait_until(lambda: len(pipe.ids()) >= 501)
    assert pipe.ids() == list(range(501)) and process.poll() is None


def test_once_waits_for_a_last_line_to_settle(pipe):
    path = pipe.configure(settle="700ms").put("a.json", '{"v":1}\n{"v":"n/a"}', settled=False)
    pipe.run()
    assert pipe.rows() == [{"v": "1"}, {"v": "n/a"}]
    assert pipe.actions(0, "commitInfo")[0]["timestamp"] / 1000 >= path.stat().st_mtime + 0.69


def test_gzip_members_appended_later(pipe):
    pipe.load(gzip.compress(numbered(0, 2).encode()), name="a.gz", settle="0s", bad_data="drop")
    pipe.append("a.gz", gzip.compress(numbered(2, 4).encode()))
    pipe.run()
    pipe.append("a.gz", gzip.compress(numbered(4, 6).encode())[:15])
    assert "cut short" in pipe.run().stderr
    assert pipe.ids() == [0, 1, 2, 3]


def test_half_line_that_was_given_up_on_is_finished_later(pipe):
    pipe.load('{"id":0}\n{"id"', settle="0s", bad_data="drop")
    pipe.append("a.json", ':1}\n{"id":2}\n')
    pipe.run()
    assert pipe.ids() == [0, 1, 2]


@pytest.mark.parametrize(
    "encode",
    [lambda ids: "id\n" + "".join(f"{n}\n" for n in ids), lambda ids: parquet({"id": ids})],
    ids=["csv", "parquet"],
)
def test_overwritten_file(any_pipe, encode):
    pipe = any_pipe
    pipe.load(encode([1, 5, 9]), name="customers.csv")
    pipe.put("customers.csv", encode([1, 5, 9]))
    assert "Nothing new" in pipe.run().stdout
    pipe.put("customers.csv", encode([1, 6, 9]))
    message = pipe.run(code=4).stderr
    assert all(word in message for word in ("customers.csv", "changed_files", "warn", "reload"))
    assert "not loaded" in pipe.configure(changed_files="warn").run().stderr
    assert pipe.ids() == [1, 5, 9]
    pipe.configure(changed_files="reload").run()
    assert pipe.ids() == [1, 1, 5, 6, 9, 9]


def test_file_that_vanishes_is_reported(s3_pipe, proxy):
    def remove_after_listing(request):
        if request.path.endswith("/in/b.json"):
            s3_pipe.bucket.client.delete_object(Bucket=s3_pipe.bucket.name, Key="in/b.json")

    proxy.fault = remove_after_listing
    s3_pipe.put("b.json", numbered(1, 2))
    assert s3_pipe.load(numbered(0, 1)) == [{"id": 0}]
    assert "b.json vanished" in s3_pipe.log


def test_half_read_file_that_vanishes_is_reported(pipe):
    path = pipe.configure(batch={"max_bytes": "100B"}).put("a.json", numbered(0, 50))
    pipe.run("--max-batches", "1")
    path.unlink()
    assert "gone before it was read to its end" in pipe.run().stderr


def remaining(pipe, folder="in"):
    if pipe.bucket:
        return [key.removeprefix(folder + "/") for key in pipe.bucket.keys(folder + "/")]
    return sorted(str(path.relative_to(pipe.folder / folder)) for path in (pipe.folder / folder).rglob("*.*"))


def test_after_load_deletes_only_what_was_loaded(any_pipe):
    pipe = any_pipe.configure(after_load="delete", bad_data="drop", pattern="json")
    pipe.put("other.txt", "x")
    pipe.put("broken.json.gz", gzip.compress(b"{}")[:-3])
    pipe.put("a.json", numbered(0, 1))
    pipe.command("run", "--dry-run")
    assert "a.json" in remaining(pipe)
    pipe.run()
    assert remaining(pipe) == ["broken.json.gz", "other.txt"]
    # A name that comes back is another file, even if it starts with the same bytes.
    pipe.load(numbered(0, 2))
    assert pipe.ids() == [0, 0, 1]


def test_after_load_moves_without_overwriting(any_pipe):
    any_pipe.configure(after_load={"move_to": any_pipe.source + "/done"})
    for n in range(2):
        any_pipe.load(numbered(n, n + 1), name="sub/a.json")
    assert remaining(any_pipe) == ["done/sub/a.json", "done/sub/a.json.2"]
    assert "Nothing new" in any_pipe.run().stdout and any_pipe.ids() == [0, 1]


def test_after_load_waits_for_the_file_to_settle(pipe, running):
    pipe.configure(after_load="delete", settle="1h").put("a.json", numbered(0, 1), settled=False)
    process = running(pipe, "--json")
    process.stdout.readline()
    pipe.append("a.json", numbered(1, 2))
    process.stdout.readline()
    assert remaining(pipe) == ["a.json"]
    os.utime(pipe.input / "a.json", (time.time() - 7200,) * 2)
    wait_until(lambda: remaining(pipe) == [])
    assert pipe.ids() == [0, 1]


@pytest.mark.parametrize(
    "start, ids",
    [
        ("all", [0, 1, 2]),
        ("latest", [2]),
        ({"after_name": "b.json"}, [1, 2]),
        ({"modified_after": "2020-01-01T00:00:00Z"}, [0, 2]),
    ],
)
def test_start_applies_once(pipe, start, ids):
    pipe.configure(start=start).put("b.json", numbered(0, 1))
    os.utime(pipe.put("c.json", numbered(1, 2)), (0, 0))
    pipe.run()
    os.utime(pipe.put("a.json", numbered(2, 3)), (0, 0))
    pipe.run()
    assert pipe.ids() == ids


def test_start_latest_follows_a_live_log(pipe):
    pipe.configure(start="latest", settle="0s").put("log.json", '{"id":0}\n{"id"')
    pipe.run()
    pipe.append("log.json", ':1}\n{"id":2}\n')
    pipe.run()
    assert pipe.ids() == [1, 2]


def test_first_run_into_a_table_with_rows_warns(pipe):
    pipe.load(numbered(0, 1))
    assert "`start`" not in pipe.log
    (pipe.input / "a.json").rename(pipe.input / "b.json")
    assert "`start`" in pipe.configure(name="second").run().stderr


def test_ordered_names_list_from_where_they_stopped(s3_pipe, proxy):
    s3_pipe.load(numbered(0, 1), name="m.json", ordered_names=True)
    s3_pipe.put("a.json", numbered(1, 2))
    s3_pipe.load(numbered(2, 3), name="z.json")
    assert s3_pipe.ids() == [0, 2]
    assert any("start-after=in%2Fm.json" in path for _, path, _ in proxy.requests)
    s3_pipe.configure(ordered_names=True, full_listing="1ms").run()
    assert s3_pipe.ids() == [0, 1, 2]


def test_slow_listing_is_followed_by_a_longer_rest(s3_pipe, proxy, running):
    listings = []

    def slow_listing(request):
        if "prefix=in%2F&" in request.path + "&":
            listings.append(time.monotonic())
            time.sleep(0.2)

    proxy.fault = slow_listing
    running(s3_pipe)
    wait_until(lambda: len(listings) >= 2)
    assert listings[1] - listings[0] >= 1.2


@pytest.mark.parametrize("chosen_by", ["glob", "pattern"])
def test_a_name_that_is_not_utf8_matches(pipe, chosen_by):
    pipe.put(b"caf\xe9.json".decode(errors="surrogateescape"), numbered(0, 1))
    pipe.configure(**{"path": f"{pipe.source}/*.json"} if chosen_by == "glob" else {"pattern": r"^caf.*\.json$"}).run()
    assert pipe.ids() == [0]
