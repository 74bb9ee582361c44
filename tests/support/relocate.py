"""Running `relocate` and `verify`, and finding what an Iceberg table names without lakefeed."""

import gzip
import json
import struct
from pathlib import Path

import fastavro
import pyarrow.parquet as pq

from support import lakefeed

FILE_PATH_ID = 2147483546


def relocate(source, destination, *arguments, **options):
    """The summary."""
    result = lakefeed("relocate", source, destination, "--json", *arguments, **options)
    return json.loads(result.stdout.splitlines()[-1]) | {"log": result.stderr}


def verify(table, *arguments, **options):
    """The names of the files, by what was found of them."""
    *files, summary = map(json.loads, lakefeed("verify", table, "--json", *arguments, **options).stdout.splitlines())
    assert summary["event"] == "summary"
    found = {}
    for file in files:
        found.setdefault(file["finding"], []).append(file["path"].split("/")[-1])
    return found


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: path.name == ".relocation.json" or path.read_bytes() for path in files}


def read_metadata(file):
    data = Path(file).read_bytes()
    return json.loads(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data)


def avro_records(file):
    with open(file, "rb") as stream:
        return list(fastavro.reader(stream))


def paths_in_deletes(file):
    data = Path(file).read_bytes()
    if data.startswith(b"PAR1"):
        paths = pq.read_table(file, partitioning=None)["file_path"].to_pylist()
        assert paths == sorted(paths)
        return paths
    if not data.startswith(b"PFA1"):
        return []
    (length,) = struct.unpack("<i", data[-12:-8])
    return [blob["properties"]["referenced-data-file"] for blob in json.loads(data[-12 - length : -12])["blobs"]]


def iceberg_references(metadata_file):
    """Every path that a local table names, at any level. Each recorded size and bound must hold."""
    metadata = read_metadata(metadata_file)
    paths = {metadata["location"] + "/"}
    paths |= {value + "/" for key, value in metadata.get("properties", {}).items() if key.endswith(".path")}
    for entry in metadata.get("metadata-log", []):
        assert read_metadata(entry["metadata-file"])["location"] == metadata["location"]
        paths.add(entry["metadata-file"])
    for file in metadata.get("statistics", []) + metadata.get("partition-statistics", []):
        assert Path(file["statistics-path"]).stat().st_size == file["file-size-in-bytes"]
        paths.add(file["statistics-path"])
    manifests = set()
    for snapshot in metadata.get("snapshots", []):
        manifests.update(snapshot.get("manifests", []))
        if "manifest-list" in snapshot:
            paths.add(snapshot["manifest-list"])
            for row in avro_records(snapshot["manifest-list"]):
                assert Path(row["manifest_path"]).stat().st_size == row["manifest_length"]
                manifests.add(row["manifest_path"])
    for entry in (entry for manifest in manifests for entry in avro_records(manifest)):
        file = entry["data_file"]
        paths |= {file["file_path"], file.get("referenced_data_file")}
        if entry["status"] != 2:
            assert Path(file["file_path"]).stat().st_size == file["file_size_in_bytes"]
        if entry["status"] != 2 and file.get("content") == 1:
            named = paths_in_deletes(file["file_path"])
            paths.update(named)
            for side, holds in (("lower_bounds", str.__le__), ("upper_bounds", str.__ge__)):
                bounds = [item["value"].decode() for item in file[side] or [] if item["key"] == FILE_PATH_ID]
                assert all(holds(bound, path) for bound in bounds for path in named if file["file_format"] != "PUFFIN")
                paths.update(bounds)
    return (paths | manifests) - {None}


def current_metadata_file(folder):
    hint = Path(folder, "metadata", "version-hint.text").read_text()
    (file,) = Path(folder, "metadata").glob(f"{'v' if hint.isdigit() else ''}{hint}.*json*")
    return file
