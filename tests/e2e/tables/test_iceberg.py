"""Iceberg tables as PyIceberg reads them, and appends to tables that it made."""

import base64
import datetime
import decimal
import json
import math
import os
import random
import shutil
import uuid
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg import expressions, types
from pyiceberg.schema import Schema
from pyiceberg.table import StaticTable
from pyiceberg.transforms import BucketTransform, IdentityTransform

from support import lakefeed, lines, numbered, parquet, select
from support.iceberg import PathCatalog, expire_all, referenced_files, stored_files

EPOCH = datetime.datetime(1970, 1, 1)


def configure(pipe, properties=None, partition_by=(), batch=None, **source):
    target = {"format": "iceberg", "properties": properties or {}, "partition_by": list(partition_by)}
    return pipe.configure(target=target, batch={"max_files": 1} | (batch or {}), **source)


def table(pipe):
    return PathCatalog(pipe).load_table()


def rows(pipe, key="id"):
    return sorted(table(pipe).scan().to_arrow().to_pylist(), key=lambda row: row[key])


def ids(pipe):
    return [row["id"] for row in rows(pipe)]


def load(pipe, *files):
    for content in files:
        pipe.put(f"{len(list(pipe.input.iterdir())):04}.json", content)
    return pipe.run()


def avro(path):
    with open(path, "rb") as file:
        return list(fastavro.reader(file))


def metadata(pipe):
    return json.loads(Path(PathCatalog(pipe).newest()[1]).read_text())


def commit_by_hand(pipe, change):
    version, _ = PathCatalog(pipe).newest()
    content = metadata(pipe)
    change(content)
    Path(pipe.target, "metadata", f"v{version + 1}.metadata.json").write_text(json.dumps(content))


def as_json(value):
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def moment(dice):
    return EPOCH + datetime.timedelta(microseconds=dice.choice([-1, 0, dice.randint(-(10**14), 10**14)]))


# For each declared type: Iceberg's name, and a way to draw a value.
SCALARS = {
    "boolean": ("boolean", lambda dice: dice.random() < 0.5),
    "smallint": ("int", lambda dice: dice.randint(-300, 300)),
    "integer": ("int", lambda dice: dice.randint(-(2**30), 2**30)),
    "bigint": ("long", lambda dice: dice.randint(-(2**62), 2**62)),
    "float": ("float", lambda dice: dice.randint(-999, 999) / 4),
    "double": ("double", lambda dice: dice.choice([0.0, dice.uniform(-1e9, 1e9)])),
    "decimal(9,2)": ("decimal(9, 2)", lambda dice: decimal.Decimal(dice.randint(-(10**8), 10**8)).scaleb(-2)),
    "decimal(18,0)": ("decimal(18, 0)", lambda dice: decimal.Decimal(dice.randint(-(10**17), 10**17))),
    "decimal(38,9)": ("decimal(38, 9)", lambda dice: decimal.Decimal(f"{dice.randint(-(10**27), 10**27)}e-9")),
    "varchar": ("string", lambda dice: "".join(dice.choices("a%/ é日\ud7ff\U0010ffff", k=dice.choice([0, 2, 30])))),
    "blob": ("binary", lambda dice: bytes(dice.choices([0, 127, 128, 255], k=dice.choice([1, 3, 30])))),
    "fixed(5)": ("fixed[5]", lambda dice: dice.randbytes(5)),
    "uuid": ("uuid", lambda dice: uuid.UUID(int=dice.getrandbits(128))),
    "date": ("date", lambda dice: moment(dice).date()),
    "time": ("time", lambda dice: moment(dice).time()),
    "timestamp": ("timestamp", moment),
    "timestamptz": ("timestamptz", lambda dice: moment(dice).replace(tzinfo=datetime.UTC)),
}
TEMPORAL = ["date", "timestamp", "timestamptz"]
TRANSFORMS = [
    *((type, None) for type in SCALARS),
    *((type, "v") for type in SCALARS),
    *((type, "bucket(5, v)") for type in SCALARS if type not in ("boolean", "float", "double")),
    *((type, "truncate(3, v)") for type in ["integer", "bigint", "decimal(9,2)", "decimal(38,9)", "varchar", "blob"]),
    *((type, f"{unit}(v)") for type in TEMPORAL for unit in ["year", "month", "day"]),
    *((type, "hour(v)") for type in TEMPORAL[1:]),
]
COMPARISONS = {
    "=": (expressions.EqualTo, lambda a, b: a == b),
    "<": (expressions.LessThan, lambda a, b: a < b),
    ">=": (expressions.GreaterThanOrEqual, lambda a, b: a >= b),
}


def sql_literal(value, type):
    if isinstance(value, bytes):
        return f"from_hex('{value.hex()}')"
    return f"'{as_json(value)}'::{type}"


@pytest.mark.full_except(
    "double-v",
    "decimal(38,9)-bucket*",
    "varchar-truncate*",
    "date-month*",
    "timestamptz-hour*",
    "timestamp-day*",
    "timestamp-year*",
)
@pytest.mark.parametrize(("type", "transform"), TRANSFORMS)
def test_type_and_transform_with_filtered_scans(pipe, type, transform):
    dice = random.Random(f"{type} {transform}")
    values = [None if dice.random() < 0.1 else SCALARS[type][1](dice) for _ in range(18)]
    if (type, transform) == ("double", "v"):
        # PyIceberg reads the doubles in a manifest as floats, also those that it wrote itself.
        values = pa.array(values, pa.float32()).to_pylist()
    eager = {"commit.manifest.min-count-to-merge": "3"}
    configure(pipe, eager, [transform] if transform else [], columns={"id": "int", "v": type})
    records = [json.dumps({"id": n, "v": value}, default=as_json) + "\n" for n, value in enumerate(values)]
    load(pipe, *("".join(records[first : first + 3]) for first in range(0, 18, 3)))

    read = table(pipe)
    field = read.schema().find_field("v")
    assert str(field.field_type) == SCALARS[type][0]
    assert [row["v"] for row in rows(pipe)] == values
    for task in read.scan().plan_files() if transform else []:
        apply = read.spec().fields[0].transform.transform(field.field_type)
        for n in pq.read_table(task.file.file_path, partitioning=None)["id"].to_pylist():
            plain = (
                values[n] if values[n] is None else expressions.literals.literal(values[n]).to(field.field_type).value
            )
            stored = task.file.partition[0]
            assert (stored.bytes if isinstance(stored, uuid.UUID) else stored) == apply(plain)

    def expect(row_filter, condition, matches):
        wanted = [n for n, value in enumerate(values) if matches(value)]
        # PyIceberg cannot compare UUIDs in rows or partition values, but it can choose files by their buckets.
        if type != "uuid":
            assert sorted(read.scan(row_filter).to_arrow()["id"].to_pylist()) == wanted
        elif transform != "v":
            files = [
                pq.read_table(task.file.file_path, partitioning=None) for task in read.scan(row_filter).plan_files()
            ]
            assert set(wanted) <= {n for file in files for n in file["id"].to_pylist()}
        if condition:
            found = select(f"SELECT id FROM t WHERE v {condition} ORDER BY id", "--table", f"t={pipe.target}")
            assert [row["id"] for row in found] == wanted

    expect(expressions.IsNull("v"), "IS NULL", lambda value: value is None)
    present = sorted(value for value in values if value is not None)
    for constant in (present[0], present[len(present) // 2], present[-1]):
        for sign, (build, holds) in COMPARISONS.items():
            condition = f"{sign} {sql_literal(constant, type)}" if constant is present[len(present) // 2] else None
            expect(
                build("v", constant), condition, lambda value, c=constant, h=holds: value is not None and h(value, c)
            )


def test_bounds_let_other_engines_skip_files(pipe):
    configure(pipe)
    load(pipe, *(lines({"id": n, "s": f"{n}" * 40, "geo": {"lat": n / 2}}) for n in range(5)))
    for condition in ("id = 3", "s = '" + "3" * 40 + "'", "geo.lat = 1.5"):
        assert len(table(pipe).scan(condition).plan_files()) == 1


def test_nan_infinity_and_negative_zero_are_found(pipe):
    load(
        configure(pipe),
        *(lines({"id": n, "x": x}, {"id": 9, "x": 0.5}) for n, x in enumerate([math.nan, math.inf, -0.0])),
    )
    found = {"x IS NAN": [0], "x > 99999.5": [1], "x <= 0": [2]}
    assert {key: table(pipe).scan(key).to_arrow()["id"].to_pylist() for key in found} == found
    assert select("SELECT id FROM t WHERE x > 1e30 ORDER BY id", "--table", f"t={pipe.target}") == [
        {"id": 0},
        {"id": 1},
    ]


def test_nested_types_and_their_evolution(any_pipe):
    first = {"id": 1, "geo": {"lat": 1.5}, "items": [{"sku": "a"}], "m": {"k": {"x": 1}}}
    second = {
        "id": 2,
        "geo": {"lat": 2.5, "city": {"n": "b"}},
        "items": [{"qty": 2}],
        "m": {"k": {"y": [2]}},
        "new": [[1]],
    }
    configure(any_pipe, partition_by=["geo.lat"], column_hints={"m": "map(varchar, struct(x bigint))"})
    for n, record in enumerate([first, second]):
        any_pipe.put(f"{n}.json", lines(record))
        any_pipe.run()
    assert rows(any_pipe) == [
        {
            "id": 1,
            "geo": {"lat": 1.5, "city": None},
            "items": [{"sku": "a", "qty": None}],
            "m": [("k", {"x": 1, "y": None})],
            "new": None,
        },
        {
            "id": 2,
            "geo": {"lat": 2.5, "city": {"n": "b"}},
            "items": [{"sku": None, "qty": 2}],
            "m": [("k", {"x": None, "y": [2]})],
            "new": [[1]],
        },
    ]
    assert len(table(any_pipe).schemas()) == 2


def test_awkward_names(pipe):
    record = {"id": 0, "a b": 1, "a_b": 2, "a.b": 3, "": 4, "a_x20b": 5, "é": 6, "1st": 7}
    load(configure(pipe, partition_by=["a b", "1st"]), lines(record), lines(record | {"id": 1, "a": {"b": 8}}))
    stored = {key or "_": value for key, value in record.items()}
    assert rows(pipe) == [stored | {"a": None}, stored | {"id": 1, "a": {"b_2": 8}}]
    load(pipe, lines({"id": 2, "": 9, "a": {"b": 10}}))
    assert (rows(pipe)[2]["_"], rows(pipe)[2]["a"]) == (9, {"b_2": 10})
    assert table(pipe).scan(expressions.EqualTo("a b", 1)).count() == 2


def test_new_column_does_not_take_a_partition_fields_name(pipe):
    first = {"id": 0, "ts": "2026-01-31"}
    load(configure(pipe, partition_by=["day(ts)"]), lines(first), lines(first | {"id": 1, "ts_day": "Saturday"}))
    assert [row["ts_day_2"] for row in rows(pipe)] == [None, "Saturday"]


def test_value_that_is_no_uuid_is_a_bad_record(pipe):
    configure(pipe, columns={"id": "int", "u": "uuid"}, bad_data="drop")
    assert "1 bad record" in load(pipe, lines({"id": 1, "u": "nope"}, {"id": 2, "u": uuid.UUID(int=5).hex})).stderr
    assert rows(pipe) == [{"id": 2, "u": uuid.UUID(int=5)}]


def test_delta_holds_icebergs_own_types_in_their_common_forms(pipe):
    columns = {"u": "uuid", "t": "time", "f": "fixed(2)", "ns": "timestamptz_ns"}
    record = {"u": str(uuid.UUID(int=5)), "t": "01:02:03", "f": "YWI=", "ns": "1969-12-31T23:59:59.999999999Z"}
    before_epoch = EPOCH.replace(tzinfo=datetime.UTC) - datetime.timedelta(microseconds=1)
    assert pipe.load(lines(record), columns=columns) == [
        record | {"t": "01:02:03.000000", "f": b"ab", "ns": before_epoch}
    ]


def test_version_3_numbers_each_row_once(pipe):
    configure(
        pipe, {"format-version": "3", "commit.manifest.min-count-to-merge": "3"}, column_hints={"ts": "timestamp_ns"}
    )
    instant = "2026-01-01T00:00:00.123456789"
    load(pipe, *(lines(*({"id": 10 * n + i, "ts": instant} for i in range(n + 1))) for n in range(8)))
    assert table(pipe).scan().to_arrow()["ts"].cast(pa.int64()).unique().to_pylist() == [1767225600123456789]
    assert select("SELECT DISTINCT ts FROM t", "--table", f"t={pipe.target}") == [{"ts": instant}]
    row_ids = {}
    for snapshot in metadata(pipe)["snapshots"]:
        for manifest in avro(snapshot["manifest-list"]):
            inherited = manifest["first_row_id"]
            for entry in avro(manifest["manifest_path"]):
                file = entry["data_file"]
                first = inherited if file["first_row_id"] is None else file["first_row_id"]
                inherited += file["record_count"] if file["first_row_id"] is None else 0
                numbers = range(first, first + file["record_count"])
                assert row_ids.setdefault(file["file_path"], numbers) == numbers
    every = [number for numbers in row_ids.values() for number in numbers]
    assert len(every) == len(set(every)) == 36 and max(every) < metadata(pipe)["next-row-id"]


def test_manifests_are_merged_and_old_metadata_is_trimmed(pipe):
    target = {"format": "iceberg", "properties": {"write.metadata.previous-versions-max": "5"}, "maintenance": False}
    pipe.configure(target=target, batch={"max_files": 1})
    load(pipe, *(numbered(n, n + 1) for n in range(150)))
    read = StaticTable.from_metadata(pipe.target)
    assert sorted(read.scan().to_arrow()["id"].to_pylist()) == list(range(150))
    manifests = read.current_snapshot().manifests(read.io)
    assert len(manifests) <= 32
    assert len(list(Path(pipe.target).glob("metadata/*.json"))) == 6
    entries = [entry for manifest in manifests for entry in manifest.fetch_manifest_entry(read.io)]
    by_id = {snapshot.snapshot_id: snapshot.sequence_number for snapshot in read.snapshots()}
    assert sorted((e.sequence_number, e.file_sequence_number, by_id[e.snapshot_id]) for e in entries) == [
        (n, n, n) for n in range(1, 151)
    ]
    assert all(Path(manifest.manifest_path).stat().st_size == manifest.manifest_length for manifest in manifests)
    assert all(Path(e.data_file.file_path).stat().st_size == e.data_file.file_size_in_bytes for e in entries)
    assert read.current_snapshot().summary["total-records"] == "150"
    ours = {file for file in stored_files(pipe) if "_lakefeed" not in file and "version-hint" not in file}
    assert ours == referenced_files(table(pipe))


def test_young_versions_of_a_shared_table_are_not_freed(pipe):
    load(configure(pipe, {"write.metadata.previous-versions-max": "1"}), numbered(0, 1))
    table(pipe).append(pa.table({"id": [-1]}))
    load(pipe, *(numbered(n, n + 1) for n in range(1, 5)))
    files = sorted(Path(pipe.target).glob("metadata/*.json"))
    assert len(files) == 6
    for file in files[:3]:
        os.utime(file, (0, 0))
    pipe.run()
    assert sorted(Path(pipe.target).glob("metadata/*.json")) == files[3:]


def test_gzipped_metadata(pipe):
    load(configure(pipe, {"write.metadata.compression-codec": "gzip"}), numbered(0, 1), numbered(1, 2))
    assert PathCatalog(pipe).newest()[1].endswith("v2.gz.metadata.json")
    assert ids(pipe) == [0, 1]


@pytest.mark.parametrize("version", ["1", "2"])
def test_append_to_a_table_that_pyiceberg_made_and_evolves(pipe, version):
    schema = pa.schema([pa.field("id", pa.int32(), False), ("old", pa.string()), ("gone", pa.string())])
    fields = [types.NestedField(1, "id", types.IntegerType(), True)]
    fields += [types.NestedField(n, name, types.StringType()) for n, name in [(2, "old"), (3, "gone")]]
    properties = {"format-version": version, "commit.manifest.min-count-to-merge": "2"}
    other = PathCatalog(pipe).create(Schema(*fields), **properties)
    other.append(pa.table({"id": [0], "old": ["a"], "gone": ["x"]}, schema))
    pipe.configure(batch={"max_files": 1}, bad_data="drop")
    load(pipe, lines({"id": 1, "old": "b"}, {"old": "no id"}))

    with table(pipe).update_schema() as update:
        update.rename_column("old", "new").update_column("id", types.LongType()).move_first("gone")
    with table(pipe).update_spec() as update:
        update.add_field("id", BucketTransform(4), "b").add_field("new", IdentityTransform())
    load(pipe, lines({"id": 2, "new": "c"}))
    with table(pipe).update_spec() as update:
        update.remove_field("b")
    load(pipe, lines({"id": 3, "new": "d", "extra": True}), lines({"id": 4, "new": "d"}), lines({"id": 5}))

    expected = [{"id": n, "new": value} for n, value in enumerate(["a", "b", "c", "d", "d", None])]
    assert [{"id": row["id"], "new": row["new"]} for row in rows(pipe)] == expected
    assert select("SELECT id, new FROM t ORDER BY id", "--table", f"t={pipe.target}") == expected
    assert sorted(table(pipe).scan("new = 'd'").to_arrow()["id"].to_pylist()) == [3, 4]
    assert table(pipe).format_version == int(version)


def test_table_that_is_upgraded_to_version_3_gets_row_ids(pipe):
    load(configure(pipe), numbered(0, 2), numbered(2, 5))
    commit_by_hand(pipe, lambda content: content.update({"format-version": 3, "next-row-id": 0}))
    load(pipe, numbered(5, 6))
    snapshot = metadata(pipe)["snapshots"][-1]
    assert [manifest["first_row_id"] for manifest in avro(snapshot["manifest-list"])] == [0, 1, 4]
    assert (snapshot["added-rows"], metadata(pipe)["next-row-id"], ids(pipe)) == (6, 6, list(range(6)))


def test_missing_values_take_the_write_default(pipe):
    with PathCatalog(pipe).create(Schema(types.NestedField(1, "id", types.LongType()))).update_schema() as update:
        update.add_column("plan", types.StringType(), required=True, default_value="free")
        update.add_column("seats", types.IntegerType(), default_value=1)
    pipe.put("a.parquet", parquet({"id": [3]}))
    load(pipe.configure(), lines({"id": 0}, {"id": 1, "plan": "pro", "seats": None}, {"id": 2, "seats": "many"}))
    read = [(row["plan"], row["seats"]) for row in rows(pipe)]
    assert read == [("free", 1), ("pro", None), ("free", None), ("free", 1)]


def test_partition_by_may_be_an_earlier_spec_and_no_other(pipe):
    load(configure(pipe, partition_by=["bucket(2, id)"]), numbered(0, 2))
    with table(pipe).update_spec() as update:
        update.remove_field("id_bucket")
    assert "evolved" in load(pipe, numbered(2, 4)).stderr
    configure(pipe, partition_by=["id"]).put("z.json", numbered(4, 5))
    assert "differs" in pipe.run(code=2).stderr
    assert ids(pipe) == [0, 1, 2, 3]


def test_flags_take_transforms_with_commas(pipe):
    pipe.put("a.json", lines({"id": 1, "s": "abc"}))
    flags = ["--from", pipe.source, "--to", pipe.target, "--partition-by", "bucket(4, id),truncate(s, 2)", "--once"]
    assert "only Iceberg" in lakefeed("run", *flags, code=2).stderr
    lakefeed("run", *flags, "--format", "iceberg")
    assert [str(field.transform) for field in table(pipe).spec().fields] == ["bucket[4]", "truncate[2]"]
    assert "format iceberg, and not delta" in lakefeed("run", *flags, "--format", "delta", code=2).stderr
    assert json.loads(lakefeed("status", pipe.target, "--json").stdout)["rows"] == 1


@pytest.mark.parametrize("rolls_back", [False, True])
def test_rollback_is_told_from_expiry_after_the_snapshots_are_gone(pipe, rolls_back):
    load(configure(pipe), numbered(0, 1), numbered(1, 2), numbered(2, 3))
    other = table(pipe)
    if rolls_back:
        other.manage_snapshots().rollback_to_snapshot(other.snapshots()[0].snapshot_id).commit()
    for n in (-1, -2, -3):
        other.append(pa.table({"id": [n]}))
    expire_all(other)
    pipe.put("later.json", numbered(3, 4))
    if rolls_back:
        assert "rolled back" in pipe.run(code=4).stderr
    else:
        pipe.run()
    assert ids(pipe) == list(range(-3, 1 if rolls_back else 4))


def test_marker_that_lost_its_property_is_found_in_the_summary(pipe):
    load(configure(pipe), numbered(0, 1), numbered(1, 2))
    commit_by_hand(pipe, lambda content: content["properties"].pop("lakefeed.marker.default"))
    load(pipe, numbered(2, 3))
    assert ids(pipe) == [0, 1, 2]


def test_hint_that_lags_is_mended(pipe):
    load(configure(pipe), numbered(0, 1), numbered(1, 2))
    hint = Path(pipe.target, "metadata", "version-hint.text")
    hint.write_text("1")
    assert select("SELECT count(*) AS n FROM t", "--table", f"t={pipe.target}") == [{"n": 2}]
    assert "Nothing new" in pipe.run().stdout
    assert hint.read_text() == "2"


def add_column(content, type):
    content["schemas"][0]["fields"].append({"id": 9, "name": "v", "required": False, "type": type})


def add_partition_field(content, transform):
    content["partition-specs"][0]["fields"].append(
        {"source-id": 1, "field-id": 1000, "name": "p", "transform": transform}
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda content: content.update({"format-version": 4}), "format version 4"),
        (lambda content: add_column(content, "variant"), "variant"),
        (lambda content: add_partition_field(content, "zorder"), "zorder"),
        (lambda content: content["properties"].update({"encryption.key-id": "k"}), "encryption"),
        (lambda content: content["properties"].update({"lakefeed.marker.default": '{"version":2}'}), "upgrade"),
    ],
)
def test_what_we_cannot_honour_is_refused_by_name(pipe, change, words):
    load(configure(pipe), numbered(0, 1))
    commit_by_hand(pipe, change)
    before = stored_files(pipe)
    pipe.put("later.json", numbered(1, 2))
    assert words in pipe.run(code=2).stderr
    assert stored_files(pipe) == before


def test_moved_table_needs_its_mapping(pipe):
    load(configure(pipe), numbered(0, 2))
    old, pipe.target = pipe.target, str(pipe.folder / "moved")
    shutil.copytree(old, pipe.target)
    count = ["SELECT count(*) AS n FROM t", "--table", f"t={pipe.target}"]
    assert f"--map-path {old}={pipe.target}" in lakefeed("query", *count, code=2).stderr
    shutil.rmtree(old)
    configure(pipe).put("later.json", numbered(2, 3))
    assert "map_paths" in pipe.run(code=2).stderr
    pipe.configure(target={"map_paths": [f"{old}=moved"]}).run()
    assert select(*count, "--map-path", f"{old}/=/nowhere/..{pipe.target}", "--map-path", f"{old[:-1]}=/x") == [
        {"n": 3}
    ]
    shutil.move(pipe.target, old)
    pipe.target = old
    assert ids(pipe) == [0, 1, 2]


@pytest.mark.parametrize("format", ["delta", "iceberg"])
def test_state_path_is_recorded_in_the_table(pipe, format):
    target = {"format": format, "state_path": "state"}
    load(pipe.configure(target=target, bad_data="quarantine"), numbered(0, 2) + "{broken\n")
    assert not Path(pipe.target, "_lakefeed").exists()
    assert len(list(pipe.folder.glob("state/default/quarantine/*"))) == 1
    assert json.loads(lakefeed("status", pipe.target, "--json").stdout)["rows"] == 2
    load(pipe.configure(), numbered(2, 3))
    assert "move that folder" in pipe.configure(target={"state_path": "elsewhere"}).run(code=2).stderr
    shutil.move(pipe.folder / "state", pipe.folder / "elsewhere")
    load(pipe, numbered(3, 4))
    load(pipe.configure(), numbered(4, 5))
    assert (ids(pipe) if format == "iceberg" else pipe.ids()) == list(range(5))


def test_two_tables_cannot_share_one_folder_of_progress(pipe):
    load(pipe.configure(target={"state_path": "state"}), numbered(0, 1))
    assert "another table" in pipe.configure(target={"state_path": "state", "path": "other"}).run(code=2).stderr
