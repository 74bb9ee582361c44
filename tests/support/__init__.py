"""What the end-to-end tests share: running the program, and reading its tables with other engines."""

import io
import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, QueryBuilder

ROOT = Path(__file__).resolve().parents[2]
# Under one, a run's memory is mostly the sanitizer's, so no test judges it.
SANITIZER = os.environ.get("LAKEFEED_SANITIZE", "")
BUILD = ROOT / "build" / SANITIZER
# Their runtimes need files, memory and the first place among preloaded libraries.
without_sanitizers = pytest.mark.skipif(bool(SANITIZER), reason="a sanitizer has needs of its own")
PROGRAM = BUILD / "lakefeed"
SHARED = ROOT.parent / "shared" / "data"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the public test data in ../shared/data is absent")


def need_tool(*names):
    """The path of the first of these programs that is installed. With none, the test skips, or in CI fails."""
    for name in names:
        if path := shutil.which(name):
            return path
    give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return give_up(f"this test needs `{names[0]}` on PATH")


def lakefeed(*arguments, code=0, env=None, cwd=None):
    result = subprocess.run(
        [PROGRAM, *map(str, arguments)],
        capture_output=True,
        text=True,
        errors="replace",
        env=os.environ | (env or {}),
        cwd=cwd,
        timeout=240,
    )
    codes = code if isinstance(code, tuple) else (code,)
    assert result.returncode in codes, f"exit code {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result


def run_unit_tests(pattern, env):
    command = [BUILD / "lakefeed_tests", f"--gtest_filter={pattern}"]
    result = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def select(sql, *arguments, **options):
    """The rows that `lakefeed query` gives."""
    output = lakefeed("query", sql, "--json", *arguments, **options).stdout
    return [json.loads(line, parse_constant=pytest.fail) for line in output.split("\n")[:-1]]


def select_arrow(sql, folder, *arguments, **options):
    lakefeed("query", sql, "--output", folder / "result.parquet", *arguments, **options)
    return pq.read_table(folder / "result.parquet")


def run_example(name, pipe):
    """Runs a copy of it, and makes its result the pipe's target."""
    folder = shutil.copytree(ROOT / "examples" / name, pipe.folder / name)
    subprocess.run(["sh", folder / "run.sh"], env={"PATH": f"{PROGRAM.parent}:/usr/bin:/bin"}, check=True)
    pipe.target = str(folder / "lake" / "result")


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def numbered(first, end):
    return lines(*({"id": n} for n in range(first, end)))


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def parquet(table, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(table), file, **options)
    return file.getvalue()


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


def outlast_hollow_replies(pipe, kind):
    """Loads the ids 0 to 5 and moves their files away. A run may give up with code 3, and never with another."""
    done = pipe.source.removesuffix("in") + "done"
    pipe.configure(target=kind.settings(pipe), batch={"max_files": 1}, after_load={"move_to": done}, settle="0s")
    for n in range(6):
        pipe.put(f"{n}.json", numbered(n, n + 1))
    assert any(pipe.run(code=(0, 3)).returncode == 0 for _ in range(10))
    assert pipe.bucket.keys("in/") == [] and pipe.bucket.keys("done/") == [f"done/{n}.json" for n in range(6)]


def query(table, sql="SELECT * FROM t"):
    """delta-rs's own engine, which knows column mapping and deletion vectors."""
    engine = QueryBuilder().register("t", table)
    # With more partitions, a file's batches come back in any order.
    engine.execute("SET datafusion.execution.target_partitions = 1").read_all()
    result = pa.table(engine.execute(sql).read_all())
    # pyarrow cannot sort views.
    return result.cast(
        pa.schema(field.with_type(pa.string()) if field.type == pa.string_view() else field for field in result.schema)
    )


class Pipe:
    """A source folder, a target and a pipeline file, on local disk or in a bucket."""

    def __init__(self, folder, bucket=None):
        self.folder = folder
        self.bucket = bucket
        self.file = folder / "pipeline.yaml"
        self.input = folder / "in"
        self.input.mkdir(parents=True)
        self.source = f"s3://{bucket.name}/in" if bucket else str(self.input)
        self.target = f"s3://{bucket.name}/out" if bucket else str(folder / "out")
        self.env = dict(bucket.server.env) if bucket else {}
        self.configure()

    def configure(self, target=None, batch=None, name="default", **source):
        config = {
            "name": name,
            "sources": [{"path": self.source, **source}],
            "target": {"path": self.target, **(target or {})},
            "batch": {"interval": "50ms", **(batch or {})},
        }
        self.file.write_text(json.dumps(config, ensure_ascii=False))
        return self

    def put(self, name, content, settled=True):
        """Adds a file at once. Unless told otherwise, it looks as if it was written a while ago."""
        data = content.encode() if isinstance(content, str) else content
        if self.bucket:
            self.bucket.put(f"in/{name}", data)
            return None
        path = self.input / name
        path.parent.mkdir(parents=True, exist_ok=True)
        hidden = self.folder / "arriving"
        hidden.write_bytes(data)
        if settled:
            os.utime(hidden, (time.time() - 60,) * 2)
        return hidden.replace(path)

    def append(self, name, content):
        with open(self.input / name, "ab") as file:
            file.write(content.encode() if isinstance(content, str) else content)

    def command(self, name, *arguments, code=0):
        return lakefeed(name, self.file, *arguments, code=code, env=self.env)

    def run(self, *arguments, code=0):
        return self.command("run", "--once", *arguments, code=code)

    def load(self, content, name="a.json", **settings):
        if settings:
            self.configure(**settings)
        self.put(name, content)
        self.log = self.run().stderr
        return self.rows()

    def start(self, *arguments, under=(), **options):
        """`under` is a command that runs the rest of its arguments, in the same process."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        return subprocess.Popen([*under, PROGRAM, "run", self.file, *arguments], env=os.environ | self.env, **options)

    def status(self):
        return json.loads(self.command("status", "--json").stdout)

    def table(self, version=None):
        options = self.bucket.server.delta_options if self.bucket else None
        return DeltaTable(self.target, version=version, storage_options=options)

    def exists(self):
        return DeltaTable.is_deltatable(self.target, self.bucket.server.delta_options if self.bucket else None)

    def arrow(self):
        return query(self.table())

    def rows(self):
        """In the order of the commits, and of the rows in each."""
        table = self.table()
        if len(table.file_uris()) == 1:
            return query(table).to_pylist()
        rows = []
        dataset = table.to_pyarrow_dataset()
        for fragment in sorted(dataset.get_fragments(), key=lambda fragment: fragment.path.split("/")[-1]):
            rows += fragment.to_table(schema=dataset.schema, use_threads=False).to_pylist()
        return rows

    def ids(self):
        return sorted(query(self.table(), "SELECT id FROM t")["id"].to_pylist())

    def types(self):
        return {field["name"]: field["type"] for field in json.loads(self.table().schema().to_json())["fields"]}

    def actions(self, version, kind):
        text = (Path(self.target) / "_delta_log" / f"{version:020}.json").read_text()
        # A bare NaN or Infinity is not JSON.
        parsed = (json.loads(line, parse_constant=pytest.fail) for line in text.splitlines())
        return [action[kind] for action in parsed if kind in action]

    def stored_data_files(self):
        """All that the target holds, committed or not, hidden or not."""
        if self.bucket:
            names = self.bucket.keys("out/") + self.bucket.open_uploads()
        else:
            names = [str(path) for path in Path(self.target).rglob("*")]
        return {
            name.split("/")[-1] for name in names if "part-" in name or re.search(r"-0_[\d-]+_\d{17}\.parquet", name)
        }

    def live_data_files(self):
        return {uri.split("/")[-1] for uri in self.table().file_uris()}
