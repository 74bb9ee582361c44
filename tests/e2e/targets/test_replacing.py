"""`mode: overwrite` and `--full-refresh`."""

import json
import threading
import time

import pytest

from support import Pipe, numbered
from support.forms import Lake, every_form, every_format
from support.upstream import DeltaUpstream, IcebergUpstream


def commits_of(result):
    return json.loads(result.stdout.splitlines()[-1])["batches"]


@pytest.mark.full_except("local-delta", "minio-iceberg-2", "local-hudi")
@every_form
def test_an_export_replaces_the_table_in_one_commit(any_pipe, form):
    pipe = any_pipe
    lake = Lake(pipe, form, mode="overwrite", batch={"max_files": 1, "max_bytes": "100B"})
    pipe.put("a.json", numbered(0, 30))
    pipe.put("b.json", numbered(30, 40))
    assert commits_of(pipe.run("--json")) == 1
    pipe.put("b.json", numbered(30, 40))
    assert commits_of(pipe.run("--json")) == 0
    pipe.put("a.json", numbered(100, 130))
    assert commits_of(pipe.run("--json")) == 1
    pipe.put("c.json", numbered(50, 51))
    assert commits_of(pipe.run("--json")) == 1
    assert sorted(row["id"] for row in lake.rows()) == [*range(30, 40), 50, *range(100, 130)]


@every_format
def test_keys_that_differ_only_in_case_keep_their_columns(pipe, form):
    lake = Lake(pipe, form, mode="overwrite")
    for n in range(3):
        pipe.put(f"{n}.json", json.dumps({"id": n, "X": "upper", "x": "lower", "s": {"Y": 1, "y": 2}}) + "\n")
        pipe.run()
    expected = [{"id": n, "X": "upper", "x_2": "lower", "s": {"Y": 1, "y_2": 2}} for n in range(3)]
    assert sorted(lake.rows(), key=lambda row: row["id"]) == expected


def test_a_file_that_goes_is_a_change_unless_it_is_the_last(pipe):
    pipe.configure(target={"mode": "overwrite"}).put("a.json", numbered(0, 1))
    pipe.load(numbered(1, 2), "b.json")
    for name, commits in (("a.json", 1), ("b.json", 0)):
        (pipe.input / name).unlink()
        assert commits_of(pipe.run("--json")) == commits and pipe.ids() == [1]


def test_an_export_of_only_bad_records_replaces_nothing(pipe):
    pipe.load(numbered(0, 2), target={"mode": "overwrite"}, bad_data="quarantine")
    pipe.put("a.json", "<html>502</html>\n")
    assert "no rows but bad records" in pipe.run(code=4).stderr and pipe.ids() == [0, 1]
    pipe.put("a.json", "")
    assert "is emptied" in pipe.run().stderr and pipe.ids() == []


def test_a_full_refresh_warns_of_lost_files_and_kept_types(pipe):
    lake = Lake(pipe, "delta", sql="SELECT id::VARCHAR AS id FROM <SRC>")
    lake.load({"id": 1})
    lake.load({"id": 2})
    (pipe.input / "00001.json").unlink()
    log = lake.configure(sql="FROM <SRC>").pipe.run("--full-refresh", "--yes").stderr
    assert "1 row from 1 file" in log and "'id' stays varchar" in log and lake.rows() == [{"id": "2"}]


@every_format
def test_partitions_and_rows_that_an_export_lacks_go(pipe, form):
    lake = Lake(pipe, form, mode="overwrite", partition_by=["p"])
    for content, expected in [("id,p\n1,a\n2,b\n", [(1, "a"), (2, "b")]), ("id,p\n3,b\n", [(3, "b")]), ("id,p\n", [])]:
        pipe.put("export.csv", content)
        pipe.run()
        assert lake.tuples("id", "p") == expected


def test_a_running_pipeline_waits_for_an_export_to_be_written(pipe):
    Lake(pipe, "delta", mode="overwrite", source={"settle": "1s"})
    pipe.put("a.json", numbered(0, 1), settled=False)

    def write_slowly():
        for n in range(1, 8):
            time.sleep(0.1)
            pipe.append("a.json", numbered(n, n + 1))

    writer = threading.Thread(target=write_slowly)
    writer.start()
    pipe.command("run", "--max-batches", "1")
    writer.join()
    assert pipe.ids() == list(range(8))


def test_any_source_that_changes_starts_an_overwrite(pipe):
    facts, names = DeltaUpstream(pipe).append(range(4)), IcebergUpstream(pipe).append([0], v="zero")
    config = {
        "sources": [{"name": "facts", "path": facts.path}, {"name": "names", "path": names.path}],
        "sql": "SELECT count(*) AS id, max(n.v) AS v FROM facts LEFT JOIN snapshot.names n USING (id)",
        "target": {"path": pipe.target, "mode": "overwrite"},
    }
    pipe.file.write_text(json.dumps(config))
    steps = [
        (lambda: None, 1, (4, "zero")),
        (lambda: facts.delete([3]), 1, (3, "zero")),
        (lambda: names.update([0], "nil"), 1, (3, "nil")),
        (lambda: facts.append([9]), 1, (4, "nil")),
        (facts.compact, 0, (4, "nil")),
    ]
    for change, commits, row in steps:
        change()
        assert commits_of(pipe.run("--json")) == commits
        assert [tuple(each.values()) for each in pipe.arrow().to_pylist()] == [row]


@every_format
def test_a_full_refresh_mends_wrong_sql(pipe, form):
    lake = Lake(pipe, form, sql="SELECT id, id * 10 AS v FROM <SRC>", batch={"max_files": 1})
    lake.load({"id": 1})
    lake.load({"id": 2})
    lake.configure(sql="SELECT id, id * 100 AS v FROM <SRC>", batch={"max_files": 1})
    before = lake.all_files()
    lake.put({"id": 3})
    assert "3 rows" in pipe.run("--full-refresh", "--dry-run").stdout
    assert lake.all_files() == before
    assert commits_of(pipe.run("--full-refresh", "--json")) == 1
    assert lake.load({"id": 4})["rows"] == 1
    assert lake.tuples("id", "v") == [(1, 100), (2, 200), (3, 300), (4, 400)]


@every_format
def test_a_full_refresh_of_upserts_begins_from_nothing(pipe, form):
    settings = {
        "mode": "upsert",
        "key": ["id"],
        "ordering": "at",
        "columns": {"id": "bigint", "at": "bigint", "seen": "bigint"},
    }
    sql = "SELECT *, (SELECT count(*) FROM previous.target) AS seen FROM <SRC>"
    lake = Lake(pipe, form, **settings, delete_when="id = 1", sql=sql)
    lake.load({"id": 1, "at": 5}, {"id": 2, "at": 5}, {"id": 3, "at": 5})
    lake.load({"id": 2, "at": 4}, {"id": 4, "at": 5})
    lake.configure(**settings, delete_when='id = 3 AND "at" = 5', sql=sql)
    pipe.run("--full-refresh")
    lake.load({"id": 3, "at": 4})
    assert lake.tuples("id", "at", "seen") == [(1, 5, 0), (2, 5, 0), (4, 5, 0)]


def test_a_full_refresh_gets_past_history_that_is_gone(pipe):
    source = DeltaUpstream(pipe).append(range(3))
    pipe.configure(path=source.path).run()
    source.append([5]).delete([1])
    source.clean()
    pipe.run(code=4)
    pipe.run("--full-refresh", "--yes")
    source.append([6])
    pipe.run()
    assert pipe.ids() == [0, 2, 5, 6]


def test_input_that_is_gone_replaces_nothing(pipe):
    pipe.load(numbered(0, 2), after_load="delete")
    assert "`after_load` must keep them" in pipe.run("--full-refresh", code=2).stderr
    assert "would empty" in pipe.configure().run("--full-refresh", "--yes", code=2).stderr
    assert pipe.ids() == [0, 1]


@every_format
def test_a_follower_sees_only_what_an_overwrite_changed(pipe, form):
    Lake(pipe, form, mode="overwrite", **({"key": ["id"]} if form == "hudi" else {}))
    follower = Pipe(pipe.folder / "follower").configure(path=pipe.target, changes="emit")
    for first in (0, 1):
        pipe.put("a.json", numbered(first, first + 3))
        pipe.run()
        follower.run()
    changes = sorted((row["id"], row["_change_type"]) for row in follower.arrow().to_pylist())
    assert changes == [(0, "delete"), (0, "insert"), (1, "insert"), (2, "insert"), (3, "insert")]
