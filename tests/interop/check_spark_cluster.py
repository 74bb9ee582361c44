"""`lakefeed.spark` on a real cluster with MinIO, while a worker dies and tasks are run twice."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from spark_cluster import Cluster, family_of

import lakefeed.spark
from support import PROGRAM, lines, numbered, select, wait_until
from support.relocate import verify
from support.targets import Delta, Hudi, IcebergPath, IcebergRest, kinds

FILES = 10
SPECULATION = {
    "spark.speculation": "true",
    "spark.speculation.quantile": "0.5",
    "spark.speculation.multiplier": "1.5",
    "spark.speculation.efficiency.enabled": "false",
}

# Stands for the program on executors. A try that finds the file `hang` takes it, does its work, and never ends.
WRAPPER = """#!/bin/sh
eval "tasks=\\${{$#}}"
cat "$tasks" >>{folder}/tries
'{program}' "$@" || exit
if mv {folder}/hang {folder}/hung 2>/dev/null; then echo $$ >{folder}/hung; exec sleep 300; fi
"""


class Faults:
    def __init__(self, cluster):
        self.cluster, self.folder = cluster, cluster.folder

    def hang_a_try(self):
        (self.folder / "hung").write_text("")
        (self.folder / "hang").touch()
        wait_until(lambda: (self.folder / "hung").read_text(), 120)
        return int((self.folder / "hung").read_text())

    def during(self, fault, call):
        """Gives what the call does, once it has seen that some task was tried twice."""
        (self.folder / "tries").write_text("")
        with ThreadPoolExecutor(1) as pool:
            faulting = pool.submit(fault)
            wait_until(lambda: (self.folder / "hang").exists())
            result = call()
            faulting.result()
        tries = [(task["plan"], task["task"]) for task in map(json.loads, (self.folder / "tries").open())]
        assert len(tries) > len(set(tries))
        if len(self.cluster.workers) < 2:
            self.cluster.add_worker()
            self.cluster.await_executors()
        return result

    def kill_a_worker(self):
        """One whose try has written its files, and not handed in its result."""
        pid = self.hang_a_try()
        [worker] = [worker for worker in self.cluster.workers if pid in family_of(worker.pid)]
        self.cluster.kill(worker)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    wrapper = folder / "lakefeed"
    wrapper.write_text(WRAPPER.format(folder=folder, program=PROGRAM))
    wrapper.chmod(0o755)
    with Cluster(folder, 2, SPECULATION, wrapper) as started:
        yield started


def put_files(pipe, first):
    for n in range(first, first + FILES):
        pipe.put(f"{n:03}.json", numbered(1000 * n, 1000 * n + 1000))


@kinds(Delta, IcebergPath, IcebergRest, Hudi)
def test_each_row_is_there_once(cluster, s3_pipe, kind):
    pipe, faults = s3_pipe.configure(target=kind.settings(s3_pipe)), Faults(cluster)

    def load():
        return lakefeed.spark.run(cluster.session, pipe.file, task_bytes="1B", env=pipe.env)

    pipe.put("first.json", numbered(-1, 0))
    assert load()["rows"] == 1
    for round, fault in enumerate([faults.hang_a_try, faults.kill_a_worker]):
        put_files(pipe, round * FILES)
        summary = faults.during(fault, load)
        assert (summary["batches"], summary["rows"], summary["tasks"]) == (1, 1000 * FILES, FILES)
        assert kind.read_ids(pipe) == list(range(-1, 1000 * FILES * (round + 1)))
    put_files(pipe, 2 * FILES)
    assert "10,000 rows" in pipe.run().stdout
    assert load()["batches"] == 0
    assert kind.read_ids(pipe) == list(range(-1, 3000 * FILES))
    assert pipe.bucket.open_uploads() == []


@kinds(Delta, IcebergPath, Hudi)
def test_a_table_is_moved(cluster, s3_pipe, kind):
    settings = {"format": kind.settings(s3_pipe)["format"], "maintenance": {"compact": False}}
    pipe, faults = s3_pipe.configure(target=settings, batch={"max_files": 1}), Faults(cluster)
    put_files(pipe, 0)
    pipe.run()
    old = pipe.target
    for name, fault in (("2", faults.hang_a_try), ("3", faults.kill_a_worker)):
        source, pipe.target = pipe.target, old + name

        def move(source=source):
            return lakefeed.spark.relocate(cluster.session, source, pipe.target, task_bytes="1B", env=pipe.env)

        assert faults.during(fault, move)["tasks"] >= FILES
    for key in pipe.bucket.keys("out/") + pipe.bucket.keys("out2/"):
        pipe.bucket.client.delete_object(Bucket=pipe.bucket.name, Key=key)
    assert verify(pipe.target, "--deep", env=pipe.env) == {}
    assert kind.read_ids(pipe) == list(range(1000 * FILES))


def test_new_fields_notes_and_errors(cluster, pipe, monkeypatch):
    monkeypatch.chdir(pipe.folder)
    monkeypatch.setenv("ONLY_ON_THE_DRIVER", "out")
    pipeline = {"sources": [{"path": "in"}], "target": {"path": "${ONLY_ON_THE_DRIVER}"}}
    pipe.load(numbered(0, 1))
    for name in "bcd":
        pipe.put(f"{name}.json", lines({"id": ord(name), name: True}))
    assert lakefeed.spark.run(cluster.session, pipeline, task_bytes="1B")["rows"] == 3
    assert list(pipe.types()) == ["id", "b", "c", "d"]

    counting = pipeline | {"sql": "SELECT count(*) AS n FROM <SRC>", "target": {"path": "counts"}}
    [note] = lakefeed.spark.run(cluster.session, counting, task_bytes="1B")["notes"]
    assert "one task" in note and select("FROM t", "--table", "t=counts") == [{"n": 4}]

    pipe.put("e.json", 'not "JSON" [é]\n')
    with pytest.raises(lakefeed.DataError, match=r'(?s)e\.json, line 1.*not "JSON" \[é\].*Mend the file'):
        lakefeed.spark.run(cluster.session, pipeline)
