"""Every Delta and Iceberg table in the public test data, read through `query` or followed."""

import datetime
import json
import math
import re

import fastavro
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from support import SHARED, lakefeed, needs_shared, select, select_arrow
from support.upstream import follow

pytestmark = needs_shared


def index_rows(format):
    index = SHARED / format / "INDEX.md"
    text = index.read_text() if index.exists() else ""
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if line.startswith("| ")]
    return [row for row in rows if len(row) == 8 and (SHARED / format / row[0]).is_dir()]


DELTA = {row[0]: {"rows": row[4], "note": row[7]} for row in index_rows("delta")}
ICEBERG = {f"{row[0]}/{row[1]}": {"location": row[4].strip("`"), "rows": int(row[6])} for row in index_rows("iceberg")}

# What `SELECT *` is refused for, by the words that the message must have.
REFUSED = {
    "golden-deltalog-invalid-protocol-version": "reader version 99",
    "golden-deltalog-state-reconstruction-from-checkpoint-missing-metadata": "no protocol or no metaData",
    "golden-deltalog-state-reconstruction-from-checkpoint-missing-protocol": "no protocol or no metaData",
    "golden-deltalog-state-reconstruction-without-metadata": "no protocol or no metaData",
    "golden-deltalog-state-reconstruction-without-protocol": "no protocol or no metaData",
    "golden-no-delta-log-folder": "lost its _delta_log",
    "golden-versions-not-contiguous": "version 1 is missing",
    "kernel-table-with-geo": "geometry",
    "kernel-unshredded-variant": "variantType",
    "rs-spark-shredded-variant-preview-delta": "variantType",
    "spark-spark-variant-checkpoint": "variantType",
}


def comparable(value):
    if isinstance(value, float) and math.isnan(value):
        return "NaN"
    if isinstance(value, datetime.datetime):
        return value.replace(tzinfo=None)
    if isinstance(value, dict):
        return {name: comparable(item) for name, item in sorted(value.items())}
    return [comparable(item) for item in value] if isinstance(value, list | tuple) else value


def unordered(table):
    return sorted(repr(comparable(row)) for row in table.to_pylist())


def read_expected(folder):
    files = sorted(folder.glob("*.parquet"))
    return pa.concat_tables(pq.read_table(file, coerce_int96_timestamp_unit="us") for file in files)


def delta(name):
    return f"t={SHARED / 'delta' / name / 'delta'}"


def expected_versions():
    for name in DELTA:
        expected = SHARED / "delta" / name / "expected"
        if list(expected.glob("*.parquet")):
            yield pytest.param(name, expected, None, id=name)
        for folder in sorted(expected.glob("*/table_content")):
            version = folder.parent.name
            yield pytest.param(name, folder, None if version == "latest" else version[1:], id=f"{name}-{version}")


@pytest.mark.full_except(
    "dat-*-latest",
    "dat-basic_append-v0",
    "golden-*checkpoint*",
    "golden-data-reader-p*",
    "golden-*columnmapping*",
    "golden-*decimal*",
    "golden-kernel-*",
    "golden-parquet-*",
)
@pytest.mark.parametrize(("name", "folder", "version"), list(expected_versions()))
def test_delta_table_gives_its_expected_rows(name, folder, version, tmp_path):
    read = select_arrow("FROM t", tmp_path, "--table", delta(name), *(["--at", f"t={version}"] if version else []))
    expected = read_expected(folder)
    if name == "golden-data-reader-partition-values":
        # Its partition values are in the writer's zone, which the log does not record. We take them as UTC.
        in_utc = pc.subtract(expected["as_timestamp"], pa.scalar(datetime.timedelta(hours=7)))
        expected = expected.drop_columns("as_timestamp").append_column("as_timestamp", in_utc)
    assert sorted(read.column_names) == sorted(expected.column_names)
    if expected.num_rows > 100_000:
        order = [(column, "ascending") for column in expected.column_names]
        assert read.sort_by(order).equals(expected.sort_by(order).cast(read.schema))
    else:
        assert unordered(read) == unordered(expected)


def display(value):
    if isinstance(value, datetime.datetime):
        return re.sub(r"(\.\d{3})000", r"\1", value.isoformat()).replace("+00:00", "Z")
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {display(item)}" for name, item in value.items()) + "}"
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


@pytest.mark.parametrize(
    "file", sorted(SHARED.glob("delta/*/expected/rows*.json")), ids=lambda file: f"{file.parts[-3]}-{file.stem}"
)
def test_delta_table_gives_its_expected_text(file, tmp_path):
    expected = json.loads(file.read_text())
    read = select_arrow("FROM t", tmp_path, "--table", delta(file.parts[-3])).select(expected["columns"])
    assert sorted([display(cell) for cell in row.values()] for row in read.to_pylist()) == sorted(expected["rows"])


@pytest.mark.full_except(
    "spark-*",
    "rs-delta-live-table",
    "rs-*mapping",
    "kernel-v2-checkpoints-*-with-sidecars",
    "kernel-type-widening",
    "kernel-compacted-*",
    "kernel-void-column",
)
@pytest.mark.parametrize("name", [name for name in DELTA if DELTA[name]["rows"] and name not in REFUSED])
def test_delta_table_has_its_count_of_rows(name, tmp_path):
    # Spark's own tests put a prefix on these files, which the log does not show.
    renamed = (SHARED / "delta" / name).glob("delta/test%dv%prefix-*")
    mappings = [f"--map-path={file.with_name(file.name.split('-', 1)[1])}={file}" for file in renamed]
    assert select_arrow("FROM t", tmp_path, "--table", delta(name), *mappings).num_rows == int(DELTA[name]["rows"])


@pytest.mark.parametrize("name", [name for name in DELTA if name in REFUSED or "REFUSED" in DELTA[name]["note"]])
def test_delta_table_is_refused(name):
    result = lakefeed("query", "FROM t", "--table", delta(name), code=(2, 4))
    assert REFUSED[name] in result.stderr and result.stdout == ""


@pytest.mark.parametrize("name", [name for name in REFUSED if "variant" in name])
def test_the_other_columns_of_such_a_table_are_read(name):
    assert select("SELECT count(id) AS n FROM t", "--table", delta(name)) == [{"n": int(DELTA[name]["rows"])}]


def test_bounds_of_old_decimals_are_not_trusted():
    file = SHARED / "parquet" / "fixed_length_decimal.parquet"
    assert select("FROM t WHERE value < 2", "--table", f"t={file}") == [{"value": 1}]


@pytest.mark.parametrize("name", [name for name in DELTA if "right result: no live files" in DELTA[name]["note"]])
def test_delta_paths_are_compared_in_one_spelling(name):
    assert select("FROM t", "--table", delta(name)) == []


def iceberg(name):
    """The arguments that read a table where it now lies."""
    file = SHARED / "iceberg" / name
    folder = name.split("/")[0]
    mappings = {ICEBERG[name]["location"]: file.parent.parent}
    if folder.startswith("duckdb_"):
        mappings[f"data/persistent/{folder.removeprefix('duckdb_')}"] = SHARED / "iceberg" / folder
    if folder == "impala_multiple_storage_locations":
        mappings["/test-warehouse/iceberg_test/hadoop_catalog/ice"] = SHARED / "iceberg" / folder
    return ["--table", f"t={file}", *(word for old, new in mappings.items() for word in ("--map-path", f"{old}={new}"))]


@pytest.mark.full_except(
    "*_v3_*",
    "*name_mapping*",
    "*column_mapping*",
    "*_v1_*",
    "*deletion_vector*",
    "*_gz*",
    "*defaults*",
    "*legacy_partition*",
)
@pytest.mark.parametrize("name", ICEBERG, ids=lambda name: re.sub(r"/.*?(\w+)/metadata.*|/metadata.*", r"-\1", name))
def test_iceberg_table_has_its_count_of_rows(name, tmp_path):
    assert select_arrow("FROM t", tmp_path, *iceberg(name)).num_rows == ICEBERG[name]["rows"]


def model_rows(name, snapshot=None):
    """The live rows by field id, from the specification's rules alone. File names are unique in these tables."""
    metadata = json.loads((SHARED / "iceberg" / name).read_text())
    by_name = {path.name: path for path in (SHARED / "iceberg" / name).parent.parent.rglob("*")}
    entries = []

    def records(path):
        with open(by_name[path.split("/")[-1]], "rb") as file:
            return list(fastavro.reader(file))

    snapshot = snapshot or metadata["current-snapshot-id"]
    (head,) = (each for each in metadata["snapshots"] if each["snapshot-id"] == snapshot)
    for manifest in records(head["manifest-list"]):
        for entry in (entry for entry in records(manifest["manifest_path"]) if entry["status"] != 2):
            file = entry["data_file"] | {"sequence": entry["sequence_number"] or manifest["sequence_number"]}
            table = pq.read_table(by_name[file["file_path"].split("/")[-1]], partitioning=None)
            table = table.rename_columns([field.metadata[b"PARQUET:field_id"].decode() for field in table.schema])
            entries.append(file | {"rows": table.to_pylist(), "spec": manifest["partition_spec_id"]})

    def is_deleted(data, position, row, deletes):
        if deletes["content"] == 1:
            hits = (
                gone["2147483546"].endswith(data["file_path"]) and gone["2147483545"] == position
                for gone in deletes["rows"]
            )
            return data["sequence"] <= deletes["sequence"] and any(hits)
        reaches = not deletes["partition"] or (deletes["spec"], deletes["partition"]) == (
            data["spec"],
            data["partition"],
        )
        hits = (all(gone[str(id)] == row.get(str(id)) for id in deletes["equality_ids"]) for gone in deletes["rows"])
        return reaches and data["sequence"] < deletes["sequence"] and any(hits)

    (schema,) = (each for each in metadata["schemas"] if each["schema-id"] == metadata["current-schema-id"])
    return [
        {field["name"]: row.get(str(field["id"])) for field in schema["fields"]}
        for data in entries
        if data["content"] == 0
        for position, row in enumerate(data["rows"])
        if not any(is_deleted(data, position, row, deletes) for deletes in entries if deletes["content"])
    ]


@pytest.mark.parametrize(
    "name", [name for name in ICEBERG if re.match(r"duckdb_equality|impala_v2|impala_spark", name)]
)
def test_iceberg_deletes_leave_the_right_rows(name, tmp_path):
    read = select_arrow("FROM t", tmp_path, *iceberg(name))
    assert unordered(read) == sorted(repr(comparable(row)) for row in model_rows(name))


@pytest.mark.parametrize(
    "file", sorted(SHARED.glob("delta/*/expected/changes_*.json")), ids=lambda file: f"{file.parts[-3]}-{file.stem}"
)
def test_delta_table_gives_its_expected_changes(file, pipe):
    expected = json.loads(file.read_text())
    source = {"path": str(file.parent.parent / "delta"), "start": expected["start_version"], "changes": "emit"}
    columns = ", ".join(f'"{name}" AS c{n}' for n, name in enumerate(expected["columns"]))
    last = expected["end_version"] if isinstance(expected["end_version"], int) else 1000
    follow(pipe, source, sql=f"SELECT {columns} FROM <SRC> WHERE _commit_version <= {last}").run()
    rows = [[display(value) for value in row.values()] for row in pipe.arrow().to_pylist()]
    assert sorted(rows, key=repr) == sorted(expected["rows"], key=repr)
