"""Hudi tables from outside lakefeed.

The `hudi` package only reads. `HudiFiles` stands in for the rest in CI, by
the format's own rules; `make interop` does the same with Hudi itself.
"""

import datetime
import io
import json
import re
import struct
import time
import uuid
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
from botocore.exceptions import ClientError
from hudi import HudiTableBuilder
from pyarrow import fs

META = [
    "_hoodie_commit_time",
    "_hoodie_commit_seqno",
    "_hoodie_record_key",
    "_hoodie_partition_path",
    "_hoodie_file_name",
]
BASE_FILE = re.compile(r"(?P<folder>(?:[^.].*/)?)(?P<id>[^_./][^_/]*)_[\d-]+_(?P<time>\d{17})\.parquet")
INSTANT = re.compile(r"(?P<time>\d{17})(?:_(?P<end>\d{17}))?\.(?P<action>commit|deltacommit|replacecommit)")
TEXTS = {"type": "array", "items": "string"}
STAT_FIELDS = {"path": "string", "fileId": "string", "prevCommit": "string"} | dict.fromkeys(
    ["numWrites", "numInserts", "numUpdateWrites", "numDeletes"], "long"
)
STAT = {"type": "record", "name": "Stat", "fields": [{"name": k, "type": ["null", v]} for k, v in STAT_FIELDS.items()]}
FIELDS = {
    "partitionToWriteStats": {"type": "map", "values": {"type": "array", "items": STAT}},
    "partitionToReplaceFileIds": {"type": "map", "values": TEXTS},
    "extraMetadata": {"type": "map", "values": "string"},
    "operationType": "string",
    "commitsRollback": TEXTS,
    "instantsToRollback": TEXTS,
    "earliestCommitToRetain": "string",
    "totalFilesDeleted": "int",
}


def package_table(pipe):
    options = pipe.bucket.server.delta_options if pipe.bucket else {}
    return HudiTableBuilder.from_base_uri(pipe.target).with_options({k.lower(): v for k, v in options.items()}).build()


def read_with_package(pipe):
    batches = package_table(pipe).read()
    return pa.concat_tables((pa.table(batch) for batch in batches), promote_options="default")


def avro_container(record):
    fields = [{"name": name, "type": ["null", FIELDS[name]]} for name in record]
    file = io.BytesIO()
    fastavro.writer(file, {"type": "record", "name": "Metadata", "fields": fields}, [record])
    return file.getvalue()


def avro_datum(schema, value):
    file = io.BytesIO()
    fastavro.schemaless_writer(file, schema, value)
    return file.getvalue()


def sized(data):
    return struct.pack(">i", len(data)) + data


def log_block(kind, header, content=b""):
    entries = b"".join(struct.pack(">i", key) + sized(value.encode()) for key, value in header.items())
    body = struct.pack(">iii", 1, kind, len(header)) + entries + struct.pack(">q", len(content)) + content + bytes(4)
    return b"#HUDI#" + struct.pack(">q", len(body) + 8) + body + struct.pack(">q", len(body) + 14)


class HudiFiles:
    def __init__(self, pipe):
        self.root, self.fs = pipe.target.removeprefix("s3://"), fs.LocalFileSystem()
        self.bucket = pipe.bucket
        if pipe.bucket:
            env = pipe.bucket.server.env
            keys = {"access_key": env["AWS_ACCESS_KEY_ID"], "secret_key": env["AWS_SECRET_ACCESS_KEY"]}
            self.fs = fs.S3FileSystem(endpoint_override=pipe.bucket.server.url, region="us-east-1", **keys)

    def get(self, key):
        with self.fs.open_input_stream(f"{self.root}/{key}") as file:
            return file.read()

    def put(self, key, data):
        data = data.encode() if isinstance(data, str) else data
        if self.bucket:
            return self.bucket.put(f"out/{key}", data)
        folder = f"{self.root}/{key}".rpartition("/")[0]
        self.fs.create_dir(folder)
        with self.fs.open_output_stream(f"{folder}/.writing") as file:
            file.write(data)
        return self.fs.move(f"{folder}/.writing", f"{self.root}/{key}")

    def create(self, key):
        try:
            if self.bucket:
                self.bucket.client.put_object(Bucket=self.bucket.name, Key=f"out/{key}", IfNoneMatch="*")
            else:
                Path(self.root, key).parent.mkdir(parents=True, exist_ok=True)
                Path(self.root, key).touch(exist_ok=False)
        except (FileExistsError, ClientError):
            return False
        return True

    def delete(self, key):
        self.fs.delete_file(f"{self.root}/{key}")

    def keys(self, folder="", recursive=True):
        selector = fs.FileSelector(f"{self.root}/{folder}".rstrip("/"), allow_not_found=True, recursive=recursive)
        return sorted(info.path[len(self.root) + 1 :] for info in self.fs.get_file_info(selector) if info.is_file)

    def properties(self):
        pairs = (line.split("=", 1) for line in self.get(".hoodie/hoodie.properties").decode().splitlines())
        return {pair[0]: re.sub(r"\\(.)", r"\1", pair[1]) for pair in pairs if not pair[0].startswith("#")}

    def set_properties(self, changes):
        old = self.get(".hoodie/hoodie.properties").decode()
        self.put(".hoodie/hoodie.properties", old + "".join(f"{key}={value}\n" for key, value in changes.items()))

    @property
    def timeline(self):
        return ".hoodie/" if self.properties()["hoodie.table.version"] == "6" else ".hoodie/timeline/"

    def instant_files(self):
        return [key for key in self.keys(self.timeline, recursive=False) if key.rpartition("/")[2][0].isdigit()]

    def commits(self):
        """The keys of the completed writes, by their times."""
        return {m["time"]: key for key in self.instant_files() if (m := INSTANT.fullmatch(key.rpartition("/")[2]))}

    def metadata(self, key):
        data = self.get(key)
        return next(fastavro.reader(io.BytesIO(data))) if data.startswith(b"Obj") else json.loads(data)

    def data_keys(self):
        """Without looking into .hoodie, whose folders come and go."""
        top = self.fs.get_file_info(fs.FileSelector(self.root))
        folders = [info.base_name for info in top if not info.is_file and info.base_name != ".hoodie"]
        return self.keys(recursive=False) + [key for folder in folders for key in self.keys(folder)]

    def base_files(self):
        """Those that Hudi's readers take: of a completed instant, or older than the first one."""
        commits = self.commits()
        replaced = set()
        for key in commits.values():
            if key.endswith("replacecommit"):
                replaced.update(*self.metadata(key)["partitionToReplaceFileIds"].values())
        newest = {}
        for file in sorted(filter(None, map(BASE_FILE.fullmatch, self.data_keys())), key=lambda file: file["time"]):
            if file["id"] not in replaced and (file["time"] in commits or file["time"] < min(commits, default="")):
                newest[file["folder"], file["id"]] = file
        return list(newest.values())

    def read(self, files=None):
        tables = [pq.read_table(pa.BufferReader(self.get(file[0]))) for file in files or self.base_files()]
        return pa.concat_tables(tables, promote_options="default") if tables else pa.table({"id": []})

    def ids(self):
        return sorted(self.read()["id"].to_pylist())

    def new_time(self):
        latest = max((part for key in self.instant_files() for part in re.findall(r"\d{17}", key)), default="")
        while (now := datetime.datetime.now(datetime.UTC).strftime("%Y%m%d%H%M%S%f")[:17]) <= latest:
            time.sleep(0.001)
        return now

    def begin(self, action="commit"):
        instant = self.new_time()
        # Hudi's writers take their times under a lock; this one gives way where it finds its time taken.
        while not self.create(f"{self.timeline}{instant}.{action}.requested"):
            instant = self.new_time()
        return instant

    def complete(self, instant, action, metadata):
        is_old = self.timeline == ".hoodie/"
        data = json.dumps(metadata) if is_old and action.endswith("commit") else avro_container(metadata)
        self.put(f"{self.timeline}{instant}{'' if is_old else '_' + self.new_time()}.{action}", data)
        return instant

    def schema(self):
        commits = self.commits()
        return self.metadata(commits[max(commits)])["extraMetadata"]["schema"]

    def commit(self, instant, keys, action="commit", extra=None, **more):
        stats = {}
        for key in keys:
            folder, _, name = key.rpartition("/")
            stats.setdefault(folder, []).append({"path": key, "fileId": name.lstrip(".").split("_")[0], "numWrites": 1})
        extra = extra or {}
        extra = extra | {"schema": extra.get("schema") or self.schema()}
        return self.complete(instant, action, {"partitionToWriteStats": stats, "extraMetadata": extra} | more)

    def write_base(self, instant, rows, folder="", file_id=None):
        name = f"{file_id or f'{uuid.uuid4()}-0'}_0-0-0_{instant}.parquet"
        rows = pa.table(rows)
        if META[0] not in rows.column_names:
            keys = [str(key) for key in rows["id"].to_pylist()]
            meta = [[instant] * len(keys), keys, keys, [folder.rstrip("/")] * len(keys), [name] * len(keys)]
            rows = pa.table(
                dict(zip(META, meta, strict=True)) | dict(zip(rows.column_names, rows.columns, strict=True))
            )
        file = io.BytesIO()
        pq.write_table(rows, file)
        self.put(folder + name, file.getvalue())
        return folder + name

    def append(self, ids, **extra):
        instant = self.begin()
        return self.commit(instant, [self.write_base(instant, {"id": ids})], extra=extra)

    def cluster(self):
        old = self.base_files()
        instant = self.begin("replacecommit")
        keys, replaced = [], {}
        for folder in {file["folder"] for file in old}:
            files = [file for file in old if file["folder"] == folder]
            keys.append(self.write_base(instant, self.read(files), folder))
            replaced[folder.rstrip("/")] = [file["id"] for file in files]
        self.commit(instant, keys, "replacecommit", partitionToReplaceFileIds=replaced, operationType="CLUSTER")
        return old

    def clean(self, files):
        for file in files:
            self.delete(file[0])
        metadata = {"earliestCommitToRetain": max(self.commits()), "totalFilesDeleted": len(files)}
        self.complete(self.begin("clean"), "clean", metadata)

    def archive(self):
        """Leaves the last commit, or the last before a pending one. Only for the second layout."""
        commits = self.commits()
        pending = [
            m[1] for key in self.instant_files() if (m := re.search(r"(\d{17})\.inflight", key)) and m[1] not in commits
        ]
        times = [time for time in commits if time < min(pending, default="9")][:-1]
        if not times:
            return
        names = [INSTANT.fullmatch(commits[time].rpartition("/")[2]) for time in times]
        rows = {
            "instantTime": times,
            "completionTime": [name["end"] for name in names],
            "action": [name["action"] for name in names],
            "metadata": [self.get(commits[time]) for time in times],
            "version": pa.array([1] * len(times), pa.int32()),
        }
        file = io.BytesIO()
        pq.write_table(pa.table(rows), file)
        folder, name = ".hoodie/timeline/history/", f"{times[0]}_{times[-1]}_0.parquet"
        self.put(folder + name, file.getvalue())
        version, files = self.manifest()
        files.append({"fileName": name, "fileLen": len(file.getvalue())})
        self.put(f"{folder}manifest_{version + 1}", json.dumps({"files": files}))
        self.put(folder + "_version_", str(version + 1))
        for key in self.instant_files():
            if any(f"/{time}" in key for time in times):
                self.delete(key)

    def manifest(self):
        folder = ".hoodie/timeline/history/"
        if folder + "_version_" not in self.keys(folder):
            return 0, []
        version = int(self.get(folder + "_version_"))
        return version, json.loads(self.get(f"{folder}manifest_{version}"))["files"]

    def undo(self, times, action):
        for key in self.keys():
            if any(time in key for time in times) and "lakefeed" not in key:
                self.delete(key)
        named = {"commitsRollback" if action == "rollback" else "instantsToRollback": times}
        self.complete(self.begin(action), action, named)
