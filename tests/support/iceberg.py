"""PyIceberg as the other engine."""

import hashlib
import os
import re
import uuid
from pathlib import Path

import botocore.exceptions
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.io import load_file_io
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import CommitTableResponse, Table
from pyiceberg.table.metadata import new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.table.update import update_table_metadata

from support.servers import KEY, SECRET


def io_properties(pipe):
    if not pipe.bucket:
        return {}
    server = {"s3.endpoint": pipe.bucket.server.url, "s3.region": "us-east-1"}
    return server | {"s3.access-key-id": KEY, "s3.secret-access-key": SECRET}


def table_name(pipe):
    return "tests.t" + hashlib.sha256(pipe.target.encode()).hexdigest()[:16]


def stored_files(pipe):
    """The full paths of all below the target."""
    if pipe.bucket:
        folder = pipe.target.split("/", 3)[3] + "/"
        return [f"s3://{pipe.bucket.name}/{key}" for key in pipe.bucket.keys(folder) if not key.endswith("/")]
    return [str(path) for path in Path(pipe.target).rglob("*") if path.is_file()]


class PathCatalog(NoopCatalog):
    """PyIceberg has none. This one only keeps the pointer, as Java's does; PyIceberg does all else."""

    def __init__(self, pipe):
        super().__init__("path", **io_properties(pipe))
        self.pipe = pipe
        self.io = load_file_io(self.properties, pipe.target)

    def newest(self):
        found = (re.search(r"/metadata/v(\d+)(\.gz)?\.metadata\.json$", file) for file in stored_files(self.pipe))
        return max((int(match[1]), match.string) for match in found if match)

    def load_table(self, identifier=("tests", "t")):
        file = self.newest()[1]
        return Table(("tests", "t"), FromInputFile.table_metadata(self.io.new_input(file)), file, self.io, self)

    def create(self, schema, spec=UNPARTITIONED_PARTITION_SPEC, **properties):
        self.publish(1, new_table_metadata(schema, spec, UNSORTED_SORT_ORDER, self.pipe.target, properties))
        return self.load_table()

    def commit_table(self, table, requirements, updates):
        version, file = self.newest()
        base = FromInputFile.table_metadata(self.io.new_input(file))
        for requirement in requirements:
            requirement.validate(base)
        metadata = update_table_metadata(base, updates, metadata_location=file)
        return CommitTableResponse(metadata=metadata, metadata_location=self.publish(version + 1, metadata))

    def publish(self, version, metadata):
        name, data = f"metadata/v{version}.metadata.json", metadata.model_dump_json().encode()
        try:
            if bucket := self.pipe.bucket:
                bucket.client.put_object(Bucket=bucket.name, Key=f"out/{name}", Body=data, IfNoneMatch="*")
                bucket.put("out/metadata/version-hint.text", str(version).encode())
            else:
                hidden = self.pipe.folder / uuid.uuid4().hex
                hidden.write_bytes(data)
                Path(self.pipe.target, "metadata").mkdir(parents=True, exist_ok=True)
                os.link(hidden, Path(self.pipe.target, name))
                Path(self.pipe.target, "metadata", "version-hint.text").write_text(str(version))
        except (FileExistsError, botocore.exceptions.ClientError) as error:
            raise CommitFailedException(name) from error
        return f"{self.pipe.target}/{name}"

    @staticmethod
    def _delete_old_metadata(io, base, metadata):
        pass


def referenced_files(table):
    files = {table.metadata_location, *(entry.metadata_file for entry in table.metadata.metadata_log)}
    for snapshot in table.snapshots():
        files.add(snapshot.manifest_list)
        for manifest in snapshot.manifests(table.io):
            files.add(manifest.manifest_path)
            files.update(entry.data_file.file_path for entry in manifest.fetch_manifest_entry(table.io))
    return files


def expire_all(table):
    old = [each.snapshot_id for each in table.snapshots() if each.snapshot_id != table.metadata.current_snapshot_id]
    table.maintenance.expire_snapshots().by_ids(old).commit()
