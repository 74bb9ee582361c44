"""Source tables that other engines keep, and pipelines with several sources."""

import json
import warnings
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from pyiceberg.expressions import In
from pyiceberg.io.pyarrow import _dataframe_to_data_files
from pyiceberg.schema import Schema
from pyiceberg.types import LongType, NestedField, StringType

from support import Pipe
from support.hudi import META, HudiFiles, read_with_package
from support.iceberg import PathCatalog, expire_all
from support.servers import Bucket

SCHEMA = pa.schema([("id", pa.int64()), ("k", pa.int64()), ("v", pa.string())])
SIGNS = {"insert": 1, "update_postimage": 1, "delete": -1, "update_preimage": -1}


def table_of(rows):
    return pa.Table.from_pylist([dict(zip(SCHEMA.names, row, strict=True)) for row in rows], SCHEMA)


class Upstream:
    """An empty table of (id, k, v) beside a pipe. `rows` is what it should hold."""

    def __init__(self, pipe, name=None):
        self.place = Pipe(pipe.folder / (name or self.format), pipe.bucket and Bucket(pipe.bucket.server))
        self.path = self.place.target
        self.rows = {}
        self.create()

    def append(self, ids, k=None, v="new"):
        rows = [(n, n % 5 if k is None else k, v) for n in ids]
        self.write(rows)
        self.rows |= {row[0]: row for row in rows}
        return self

    def update(self, ids, v):
        self.change(list(ids), v)
        self.rows |= {n: (n, self.rows[n][1], v) for n in ids}

    def delete(self, ids):
        self.change(list(ids), None)
        self.rows = {n: row for n, row in self.rows.items() if n not in ids}

    def all(self):
        return sorted(self.rows.values())


class DeltaUpstream(Upstream):
    format = "delta"
    properties = ()

    def create(self):
        options = self.place.bucket and self.place.bucket.server.delta_options
        write_deltalake(self.path, table_of([]), configuration=dict(self.properties), storage_options=options)

    def write(self, rows):
        write_deltalake(self.place.table(), table_of(rows), mode="append")

    def change(self, ids, v):
        where = f"id IN ({', '.join(map(str, ids))})"
        self.place.table().delete(where) if v is None else self.place.table().update({"v": f"'{v}'"}, predicate=where)

    def version(self):
        return self.place.table().version()

    def compact(self):
        self.place.table().optimize.compact()

    def checkpoint(self):
        self.place.table().create_checkpoint()

    def clean(self):
        """Leaves only what the newest version needs."""
        table = self.place.table()
        table.alter.set_table_properties({"delta.logRetentionDuration": "interval 0 seconds"})
        table.create_checkpoint()
        table.cleanup_metadata()
        table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False, full=True)


class DeltaWithFeed(DeltaUpstream):
    properties = (("delta.enableChangeDataFeed", "true"),)


class IcebergUpstream(Upstream):
    format = "iceberg"
    properties = (("commit.manifest-merge.enabled", "true"), ("commit.manifest.min-count-to-merge", "3"))

    def create(self):
        fields = [
            NestedField(n + 1, name, StringType() if name == "v" else LongType()) for n, name in enumerate(SCHEMA.names)
        ]
        PathCatalog(self.place).create(Schema(*fields), **dict(self.properties))

    def table(self):
        return PathCatalog(self.place).load_table()

    def write(self, rows):
        self.table().append(table_of(rows))

    def rewrite(self, where, rows_of):
        """Replaces some files in one snapshot, as Spark does."""
        table = self.table()
        tasks = list(table.scan(**where).plan_files())
        if not tasks:
            return
        old = pa.concat_tables(pq.read_table(table.io.new_input(task.file.file_path).open()) for task in tasks)
        new = table_of(rows_of(tuple(row.values()) for row in old.to_pylist()))
        with table.transaction() as transaction, transaction.update_snapshot().overwrite() as snapshot:
            for task in tasks:
                snapshot.delete_data_file(task.file)
            for file in _dataframe_to_data_files(table.metadata, new, table.io) if new else []:
                snapshot.append_data_file(file)

    def change(self, ids, v):
        self.rewrite(
            {"row_filter": In("id", ids)},
            lambda rows: [(n, k, v if n in ids else old) for n, k, old in rows if v or n not in ids],
        )

    def version(self):
        return self.table().current_snapshot().snapshot_id

    def compact(self):
        self.rewrite({}, list)

    def checkpoint(self):
        """Its manifests are merged as it goes."""

    def clean(self):
        with warnings.catch_warnings(action="ignore"):
            expire_all(self.table())


class HudiUpstream(Upstream):
    """Copy on write, by the stand-in."""

    format = "hudi"
    table_version = 9

    def create(self):
        self.files = HudiFiles(self.place)
        fields = [{"name": name, "type": ["null", "string" if name == "v" else "long"]} for name in SCHEMA.names]
        self.schema = json.dumps({"type": "record", "name": "r", "fields": fields})
        self.replaced = []
        properties = {"name": "t", "type": "COPY_ON_WRITE", "version": self.table_version, "create.schema": self.schema}
        self.files.put(".hoodie/hoodie.properties", "".join(f"hoodie.table.{k}={v}\n" for k, v in properties.items()))

    def finish(self, instant, written, extra=None):
        stats = [{"path": key, "fileId": key.split("_")[0], "numWrites": 1} | more for key, more in written.items()]
        commit = {"partitionToWriteStats": {"": stats}, "extraMetadata": {"schema": self.schema} | (extra or {})}
        return self.files.complete(instant, "commit", commit)

    def begin_append(self, rows):
        """Gives what completes it."""
        instant = self.files.begin()
        key = self.files.write_base(instant, table_of(rows))
        return lambda: self.finish(instant, {key: {"prevCommit": "null"}})

    def write(self, rows):
        self.begin_append(rows)()

    def stamped(self, instant, rows):
        keys = [str(row[0]) for row in rows]
        meta = [[instant] * len(keys), keys, keys, [""] * len(keys), [""] * len(keys)]
        columns = [pa.array(column, pa.string()) for column in meta] + table_of(rows).columns
        return pa.table(columns, names=META + SCHEMA.names)

    def pack(self, ids):
        """Inserts into a small file, as Hudi does by default."""
        file, instant = self.files.base_files()[0], self.files.begin()
        rows = [(n, n % 5, "new") for n in ids]
        key = self.files.write_base(
            instant, pa.concat_tables([self.files.read([file]), self.stamped(instant, rows)]), "", file["id"]
        )
        self.finish(
            instant, {key: {"prevCommit": file["time"], "numInserts": len(rows), "numUpdateWrites": 0, "numDeletes": 0}}
        )
        self.replaced.append(file)
        self.rows |= {row[0]: row for row in rows}

    def change(self, ids, v):
        written, files, instant = {}, self.files.base_files(), self.files.begin()
        for file in files:
            old = self.files.read([file])
            is_hit = pc.is_in(old["id"], pa.array(ids, pa.int64()))
            if not pc.any(is_hit).as_py():
                continue
            changed = [(row["id"], row["k"], v) for row in old.filter(is_hit).to_pylist() if v]
            new = pa.concat_tables([old.filter(pc.invert(is_hit)), self.stamped(instant, changed)])
            written[self.files.write_base(instant, new, "", file["id"])] = {
                "prevCommit": file["time"],
                "numUpdateWrites": len(changed),
            }
            self.replaced.append(file)
        self.finish(instant, written)

    def version(self):
        return max(self.files.commits())

    def compact(self):
        if self.files.base_files():
            self.replaced += self.files.cluster()

    def checkpoint(self):
        """A replace commit is archived only once its old files are cleaned."""
        if self.table_version > 6 and not any(key.endswith("replacecommit") for key in self.files.commits().values()):
            self.files.archive()

    def clean(self):
        self.files.clean(self.replaced)
        self.replaced = []
        if self.table_version > 6:
            self.files.archive()


class OldHudiUpstream(HudiUpstream):
    table_version = 6


FORMATS = [DeltaUpstream, IcebergUpstream, HudiUpstream]


def upstreams(*classes):
    return pytest.mark.parametrize("make", classes, ids=lambda made: made.__name__)


every_format = upstreams(*FORMATS)
every_upstream = upstreams(*FORMATS, DeltaWithFeed, OldHudiUpstream)


def follow(pipe, *sources, sql=None, target=None, batch=None, **keys):
    """A source is a table, or its keys. `keys` are more of the pipeline's."""
    listed = [{"path": source.path} if isinstance(source, Upstream) else source for source in sources]
    config = {
        "sources": listed,
        "target": {"path": pipe.target, **(target or {})},
        "batch": {"interval": "20ms", **(batch or {})},
    }
    pipe.file.write_text(json.dumps(config | keys | ({"sql": sql} if sql else {}), ensure_ascii=False))
    return pipe


def written(pipe, columns="id k v", form="delta"):
    """The target's rows, sorted, as another engine reads them."""
    readers = {
        "delta": pipe.arrow,
        "iceberg": lambda: PathCatalog(pipe).load_table().scan().to_arrow(),
        "hudi": lambda: read_with_package(pipe),
    }
    rows = [tuple(row.values()) for row in readers[form]().select(columns.split()).to_pylist()]
    return sorted(rows, key=lambda row: [(value is not None, value) for value in row])


def replayed(changes):
    """The rows that are left when (id, k, v, _change_type) are applied. No change may come twice."""
    assert len(set(changes)) == len(changes)
    counts = Counter()
    for *row, change in changes:
        counts[tuple(row)] += SIGNS[change]
    assert set(counts.values()) <= {0, 1}
    return sorted(row for row, count in counts.items() if count)


def commits_in(result):
    return [event for event in map(json.loads, result.stdout.splitlines()) if event["event"] == "commit"]
