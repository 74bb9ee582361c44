"""Every readable table in the public test data is relocated, and read at each version with its source gone."""

import re
import shutil
from types import SimpleNamespace

import pytest
from deltalake import DeltaTable
from hudi import HudiReadOptions
from pyiceberg.table import StaticTable

from conformance.test_public_hudi import EXPECTED, table  # noqa: F401 (a fixture)
from conformance.test_public_tables import DELTA, ICEBERG, REFUSED, comparable, iceberg, model_rows, unordered
from support import SHARED, lakefeed, needs_shared, query, select, select_arrow
from support.hudi import HudiFiles, package_table
from support.relocate import current_metadata_file, iceberg_references, read_metadata, relocate, verify

pytestmark = needs_shared

MOVED_DELTA = [name for name in DELTA if DELTA[name]["rows"] and name not in REFUSED]
# It fails on these, or misreads them, wherever they lie. Spark judges them, in interop/check_spark_moves.py.
BEYOND_PYICEBERG = r"duckdb_(big_query_error|iceberg_v1_deprecated|legacy_bare|partition_(fixed|time))|impala_alltypes"

# The versions that our reader must refuse, by table, with words that the message must have. It must read all others.
UNREADABLE = {
    # These logs were written to test log replay, and add files that never existed.
    "golden-deltalog-getChanges": {"0": "fake/path/1 is missing"},
    "golden-log-replay-special-characters": {"0": "special p@#h is missing"},
    "kernel-table-with-cdf": {"0": "fake/path/1 is missing"},
    # VACUUM has deleted files of every version before the last overwrite.
    "golden-snapshot-vacuumed": dict.fromkeys("01234", ".snappy.parquet is missing"),
    # The first commit's metaData action has no schema.
    "rs-delta-live-table": {"0": "'schemaString' not found"},
    # The snapshot's id does not fit the signed 64 bits that Iceberg gives it, so it cannot be asked for by that id.
    "duckdb_equality_delete_cross_partition/warehouse/ns/t/metadata/vfinal.metadata.json": {
        "9876543210123456789": "has no snapshot"
    },
    "duckdb_equality_delete_extra_column/warehouse/ns/t/metadata/vfinal.metadata.json": {
        "9876543210123456789": "has no snapshot"
    },
    # The table was published without this snapshot's manifest list.
    "duckdb_equality_deletes/warehouse/mydb/mytable/metadata/v7.metadata.json": {
        "7342794868382145167": "5782b73fc010.avro is missing"
    },
}


def digests(path, versions, *arguments):
    """The count and a hash of the rows of each version. Fails if any cannot be read."""
    tables = [word for n, at in enumerate(versions) for word in ("--table", f"t{n}={path}", "--at", f"t{n}={at}")]
    sql = " UNION ALL ".join(
        f"SELECT '{at}' AS version, count(*) AS n, sum(hash(r))::text AS hashed FROM t{n} r"
        for n, at in enumerate(versions)
    )
    rows = select(sql, *tables, *arguments) if versions else []
    return {row["version"]: (row["n"], row["hashed"]) for row in rows}


def digests_of_readable(name, path, versions, *arguments):
    """The digests of all versions but those that UNREADABLE lists, each of which must fail as it says."""
    unreadable = UNREADABLE.get(name, {})
    assert set(unreadable) <= set(versions)
    for at, words in unreadable.items():
        table_at = ["--table", f"t={path}", "--at", f"t={at}"]
        assert words in lakefeed("query", "SELECT sum(hash(t)) FROM t", *table_at, *arguments, code=(2, 4)).stderr
    return digests(path, [at for at in versions if at not in unreadable], *arguments)


def move(source, destination, *arguments):
    """Takes the flag only where history is reported missing."""
    result = lakefeed("relocate", source, destination, *arguments, code=(0, 4))
    if result.returncode == 4:
        assert "--skip-missing-history" in result.stderr and not destination.exists()
        assert relocate(source, destination, "--skip-missing-history", *arguments)["missing_history_files"] > 0


def read_with_delta_rs(path, versions):
    tables = {}
    for version in versions:
        try:
            tables[version] = query(DeltaTable(path, version=int(version)))
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                raise
    return {version: unordered(rows) if len(rows) < 5000 else len(rows) for version, rows in tables.items()}


@pytest.mark.full_except(
    "golden-snapshot-vacuumed",
    "kernel-cdf-table-with-cdc-and-dvs",
    "kernel-v2-checkpoints-parquet-with-sidecars",
    "kernel-compacted-log-files-table",
    "kernel-crc-full",
    "rs-table_with_column_mapping",
)
@pytest.mark.parametrize("name", MOVED_DELTA)
def test_delta(name, tmp_path):
    old, new = shutil.copytree(SHARED / "delta" / name / "delta", tmp_path / "old"), tmp_path / "new"
    renamed = old.glob("test%dv%prefix-*")
    mappings = [f"--map-path={file.with_name(file.name.split('-', 1)[1])}={file}" for file in renamed]
    versions = sorted({str(int(file.name[:20])) for file in old.glob("_delta_log/[0-9]*.*")}, key=int)
    ours = digests_of_readable(name, old, versions, *mappings)
    theirs = read_with_delta_rs(old, ours)
    assert ours[versions[-1]][0] == int(DELTA[name]["rows"])
    move(old, new, *mappings)
    shutil.rmtree(old)
    assert digests(new, list(ours)) == ours
    assert read_with_delta_rs(new, theirs) == theirs
    assert theirs or mappings
    assert set(verify(new, "--deep")) <= {"vacuumed"}


def test_each_unreadable_version_belongs_to_a_table_that_is_moved():
    assert set(UNREADABLE) <= {*MOVED_DELTA, *ICEBERG}


def test_delta_vector_with_an_absolute_path(tmp_path):
    old = shutil.copytree(SHARED / "delta" / "spark-table-with-dv-special-char" / "delta", tmp_path / "old")
    (vector,) = old.glob("*/*.bin")
    (commit,) = old.glob("_delta_log/*.json")
    text = re.sub(r'(?<="pathOrInlineDv":")[^"]+', vector.as_uri(), commit.read_text())
    commit.unlink()
    commit.write_text(text)
    before = digests(old, ["0"])
    relocate(old, tmp_path / "n w")
    shutil.rmtree(old)
    assert digests(tmp_path / "n w", ["0"]) == before and before["0"][0] == 5


@pytest.mark.full_except(
    "duckdb_custom_write_paths-",
    "duckdb_equality_deletes-mytable",
    "duckdb_iceberg_v1_deprecated-*",
    "impala_multiple_storage_locations-*",
    "impala_v3_deletion_vectors-",
    "impala_with_puffin_stats-",
)
@pytest.mark.parametrize("name", ICEBERG, ids=lambda name: re.sub(r"/.*?(\w+)/metadata.*|/metadata.*", r"-\1", name))
def test_iceberg(name, tmp_path):
    folder = name.split("/")[0]
    old, new = shutil.copytree(SHARED / "iceberg" / folder, tmp_path / "old"), tmp_path / "new"
    _, source, *mappings = (word.replace(str(SHARED / "iceberg" / folder), str(old)) for word in iceberg(name))
    source = source.removeprefix("t=")
    before = read_metadata(source)
    snapshots = [str(snapshot["snapshot-id"]) for snapshot in before.get("snapshots", [])]
    ours = digests_of_readable(name, source, snapshots, *mappings)
    move(source, new, *mappings)
    shutil.rmtree(old)

    file = current_metadata_file(new)
    assert all(path.startswith(f"{new}/") for path in iceberg_references(file))
    after = read_metadata(file)
    assert digests(new, list(ours)) == ours
    assert select("SELECT count(*) AS n FROM t", "--table", f"t={new}") == [{"n": ICEBERG[name]["rows"]}]
    moved = (
        "location",
        "snapshots",
        "metadata-log",
        "snapshot-log",
        "properties",
        "statistics",
        "partition-statistics",
    )
    assert all(after[key] == value for key, value in before.items() if key not in (*moved, "schema"))
    # One delete file was replaced by hand, and its count was not.
    assert set(verify(new, "--deep", code=(0, 4))) == ({"wrong_rows"} if "equality_nulls" in name else set())
    for snapshot in ours:
        read = select_arrow("FROM t", tmp_path, "--table", f"t={new}", "--at", f"t={snapshot}")
        if "equality" in name or "_eq_" in name:
            assert unordered(read) == sorted(repr(comparable(row)) for row in model_rows(file, int(snapshot)))
        elif not re.match(BEYOND_PYICEBERG, name):
            theirs = StaticTable.from_metadata(str(file)).scan(snapshot_id=int(snapshot)).to_arrow()
            assert unordered(read.rename_columns(theirs.column_names).cast(theirs.schema)) == unordered(theirs)


@pytest.mark.full_except(
    "*/cow/v9_txns_simple_overwrite", "*/mor/avro/v8_trips_*", "*/mor/parquet/v6_nonpartitioned_rollback"
)
def test_hudi(table, tmp_path):  # noqa: F811
    new = SimpleNamespace(target=str(tmp_path / "new"), bucket=None)
    instants = list(HudiFiles(table).commits())

    def read_with_package(place):
        if EXPECTED[table.name] == "0 rows" or "/mor/avro/" in table.name:
            return {}
        reads = {at: package_table(place).read(HudiReadOptions().with_as_of_timestamp(at)) for at in instants}
        return {at: sorted(repr(row) for batch in read for row in batch.to_pylist()) for at, read in reads.items()}

    ours, theirs = digests(table.target, instants), read_with_package(table)
    assert set(ours) == set(instants)
    relocate(table.target, new.target)
    shutil.rmtree(table.target)
    assert (digests(new.target, instants), read_with_package(new)) == (ours, theirs)
    assert verify(new.target, "--deep") == {}
