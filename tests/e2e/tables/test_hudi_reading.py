"""Reading Hudi tables in the states that the public ones do not show. Their files are made here, byte by byte."""

import json
import random
import struct

import pyarrow as pa
import pytest

from support import lakefeed, parquet, select
from support.hudi import META, HudiFiles, avro_datum, log_block, sized

GROUP = "11111111-2222-3333-4444-555555555555-0"
COLUMNS = {"id": "long", "ts": "long", "v": "string", "w": "string", "_hoodie_is_deleted": "boolean"}
WRAPPED = [
    {"type": "record", "name": kind.title(), "fields": [{"name": "value", "type": kind}]}
    for kind in ("boolean", "int", "long")
]
DELETED = [
    {"name": "key", "type": ["null", "string"]},
    {"name": "partition", "type": ["null", "string"]},
    {"name": "ordering", "type": ["null", *WRAPPED]},
]
every_layout = pytest.mark.parametrize("version", [6, 9])


def record_schema(columns):
    return {
        "type": "record",
        "name": "r",
        "fields": [{"name": name, "type": ["null", type]} for name, type in columns.items()],
    }


class Table(HudiFiles):
    """A merge-on-read table with one file group."""

    def __init__(self, pipe, version, mode="EVENT_TIME_ORDERING", **properties):
        super().__init__(pipe)
        self.version, self.base_time, self.logs = version, None, 0
        payload = "DefaultHoodieRecordPayload" if mode.startswith("EVENT") else "OverwriteWithLatestAvroPayload"
        merging = (
            {"compaction.payload.class": f"org.apache.hudi.common.model.{payload}"}
            if version == 6
            else {"record.merge.mode": mode}
        )
        properties = (
            {"table.name": "t", "table.type": "MERGE_ON_READ", "table.version": version, "table.precombine.field": "ts"}
            | merging
            | properties
        )
        self.put(".hoodie/hoodie.properties", "".join(f"hoodie.{key}={value}\n" for key, value in properties.items()))

    def schema(self):
        return json.dumps(record_schema(COLUMNS))

    def base(self, rows, instant=None, action="deltacommit"):
        self.base_time = instant or self.begin(action)
        columns = {name: [row.get(name) for row in rows] for name in COLUMNS if any(name in row for row in rows)}
        return self.commit(self.base_time, [self.write_base(self.base_time, columns, file_id=GROUP)], action)

    def data(self, instant, rows, header=None, columns=COLUMNS):
        schema = record_schema({META[2]: "string"} | columns)
        datums = b"".join(sized(avro_datum(schema, row | {META[2]: str(row["id"])})) for row in rows)
        return log_block(
            3, {0: instant, 2: json.dumps(schema)} | (header or {}), struct.pack(">ii", 3, len(rows)) + datums
        )

    def deletes(self, instant, orderings):
        wrap = lambda ts: ("Int", {"value": 0}) if ts is None else ("Long", {"value": ts})  # noqa: E731
        keys = [{"key": str(key), "partition": "", "ordering": wrap(ts)} for key, ts in orderings.items()]
        datum = avro_datum({"type": "array", "items": {"type": "record", "name": "d", "fields": DELETED}}, keys)
        return log_block(1, {0: instant}, struct.pack(">i", 3) + sized(datum))

    def log(self, instant, data):
        self.logs += 1
        self.base_time = self.base_time or instant
        key = f".{GROUP}_{self.base_time if self.version == 6 else instant}.log.{self.logs}_0-0-0"
        self.put(key, data)
        return key

    def change(self, make_block, *arguments, **options):
        instant = self.begin("deltacommit")
        return self.commit(instant, [self.log(instant, make_block(instant, *arguments, **options))], "deltacommit")

    def rows(self, columns="id, v", *arguments):
        found = select(f"SELECT {columns} FROM t ORDER BY ALL", "--table", f"t={self.root}", *arguments)
        return [tuple(row.values()) for row in found]

    def refusal(self, *arguments, code):
        return lakefeed("query", "FROM t", "--table", f"t={self.root}", *arguments, code=code).stderr


@pytest.mark.full_except("0", "5")
@pytest.mark.parametrize("seed", range(6))
def test_random_changes_match_a_plain_map(pipe, seed):
    dice = random.Random(seed)
    by_event_time = seed < 4
    table = Table(pipe, [9, 8, 6, 9, 8, 9][seed], "EVENT_TIME_ORDERING" if by_event_time else "COMMIT_TIME_ORDERING")
    base = {n: (dice.randrange(1, 9), "base") for n in range(20)} if seed != 3 else {}
    if base:
        table.base([{"id": n, "ts": ts, "v": v} for n, (ts, v) in base.items()])
    # A delete is (ts, None), and with no ts gives way to anything later.
    logged, history = {}, {}

    def wins(new, old):
        return not by_event_time or old is None or None in (new[0], old[0]) or new[0] >= old[0]

    for step in range(14):
        keys = dice.sample(range(30), 8)
        kind = dice.choice(["rows", "rows", "flags", "deletes"])
        changes = {key: (dice.randrange(1, 9), f"v{step}" if kind == "rows" else None) for key in keys}
        if kind == "deletes":
            changes |= dict.fromkeys(keys[:3], (None, None))
            instant = table.change(table.deletes, {key: ts for key, (ts, _) in changes.items()})
        else:
            rows = [{"id": key, "ts": ts, "v": v, "_hoodie_is_deleted": v is None} for key, (ts, v) in changes.items()]
            instant = table.change(table.data, rows)
        for key, new in changes.items():
            if wins(new, logged.get(key)) and not (logged.get(key) == (None, None) and new[1] is None):
                logged[key] = new
        merged = base | {key: new for key, new in logged.items() if wins(new, base.get(key))}
        history[instant] = sorted((key, v) for key, (_, v) in merged.items() if v)
    assert table.rows() == history[instant] and table.rows("count(*)") == [(len(history[instant]),)]
    for instant in dice.sample(sorted(history), 4):
        assert table.rows("id, v", "--at", f"t={instant}") == history[instant]


def test_version_6_overwrite_orders_its_logs_and_always_replaces_the_base(pipe):
    table = Table(pipe, 6, "COMMIT_TIME_ORDERING")
    table.base([{"id": 1, "ts": 9, "v": "base"}])
    table.change(table.data, [{"id": 1, "ts": 5, "v": "first"}])
    table.change(table.data, [{"id": 1, "ts": 4, "v": "second"}])
    assert table.rows() == [(1, "first")]
    table.change(table.deletes, {1: 9})
    table.change(table.data, [{"id": 1, "ts": 2, "v": "back"}])
    assert table.rows() == [(1, "back")]


def test_changelog_flags_its_deletes_in_a_column_that_the_schema_lacks(pipe):
    table = Table(pipe, 6)
    table.base([{"id": n, "ts": 1, "v": "base"} for n in range(3)])
    rows = [{"id": n, "ts": 2, "v": "new", "_hoodie_operation": flag} for n, flag in enumerate(["D", "-U", "U"])]
    table.change(table.data, rows, columns=COLUMNS | {"_hoodie_operation": "string"})
    assert table.rows() == [(2, "new")]


MILLIS = {"type": "long", "logicalType": "timestamp-millis"}
MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}


@pytest.mark.parametrize(
    ("stored", "type", "value"),
    [
        (pa.array([1_700_000_000_000], pa.timestamp("ms", "UTC")), MILLIS, "2023-11-14 22:13:20+00"),
        (pa.array([1_700_000_000_000], pa.timestamp("us", "UTC")), MILLIS, "2023-11-14 22:13:20+00"),
        ([1_700_000_000_000], MILLIS | {"logicalType": "local-timestamp-millis"}, "2023-11-14 22:13:20"),
        (pa.array([1.1], pa.float32()), "double", "1.1"),
        ([2**53 + 1], "double", "9007199254740992.0"),
        ([1e7], "string", "1.0E7"),
        ([-2.675], MONEY, "-2.68"),
        (["9.999"], MONEY, "10.00"),
        (["2026-01-31"], {"type": "int", "logicalType": "date"}, "2026-01-31"),
    ],
)
def test_old_files_take_the_tables_type_as_in_hudi(pipe, stored, type, value):
    table = Table(pipe, 9)
    instant = table.begin()
    schema = json.dumps(record_schema({"id": "long", "x": type, "nothing": "string"}))
    table.commit(instant, [table.write_base(instant, {"id": [1], "x": stored})], extra={"schema": schema})
    assert table.rows("x::varchar") == [(value,)]
    if "timestamp" in str(type):
        assert select("SELECT id FROM t WHERE x > '2023-01-01'", "--table", f"t={table.root}") == [{"id": 1}]


def test_deletes_are_ordered_in_the_unit_of_their_wrapper(pipe):
    table = Table(pipe, 9)
    table.schema = lambda: json.dumps(record_schema(COLUMNS | {"ts": MILLIS}))
    instant = table.begin()
    rows = {"id": [1, 2, 3, 4], "ts": pa.array([5000] * 4, pa.timestamp("ms", "UTC"))}
    table.commit(instant, [table.write_base(instant, rows, file_id=GROUP)])
    # The key, no partition, and the union's branch: 3 is a long, and 11 a time in microseconds.
    entries = [("1", 3, 4000), ("2", 3, 6000), ("3", 11, 4_000_000), ("4", 11, 6_000_000)]
    datum = b"".join(
        avro_datum("long", 1) + avro_datum("string", key) + b"\0" + avro_datum("long", branch) + avro_datum("long", ts)
        for key, branch, ts in entries
    )
    content = struct.pack(">i", 3) + sized(avro_datum("long", 4) + datum + b"\0")
    table.change(lambda instant: log_block(1, {0: instant}, content))
    assert table.rows("id") == [(1,), (3,)]


def test_commits_that_cannot_be_followed_are_refused(pipe):
    table = Table(pipe, 9)
    table.base([{"id": 1, "v": "base"}])
    instant = table.commit(table.begin(), ["part-0.snappy.parquet_20260101000000000_hudiext"])
    assert "another format's files" in table.refusal(code=2)
    table.delete(table.commits()[instant])
    instant = table.commit(table.begin(), [], extra={"latest_schema": "{}"})
    assert ".hoodie/.schema is missing" in table.refusal(code=4)
    table.delete(table.commits()[instant])
    table.put(f"{table.timeline}{instant}_{instant}.replacecommit", "")
    assert "is empty" in table.refusal(code=4)


@every_layout
def test_parquet_blocks_partial_updates_and_log_compactions(pipe, version):
    table = Table(pipe, version)
    table.base([{"id": n, "ts": 5, "v": "v", "w": "w"} for n in range(4)])
    first = table.change(
        lambda instant: log_block(5, {0: instant}, parquet({META[2]: ["0"], "id": [0], "ts": [5], "v": ["P"]}))
    )
    second = table.change(table.data, [{"id": 1, "ts": 6, "v": "A"}])
    table.change(table.data, [{"id": 1, "ts": 6, "v": "B"}])
    table.change(table.data, [{"id": 0, "ts": 5, "v": "C"}, {"id": 1, "ts": 6, "v": "A"}], {4: f"{first},{second}"})
    for column, ts in (("v", 7), ("w", 6)):
        rows = [{"id": 2, "ts": ts, column: "new"}, {"id": 3, "ts": ts - 3, column: "late"}]
        table.change(table.data, rows, {7: "true"}, {"ts": "long", column: "string"})
    assert table.rows("id, ts, v, w") == [(0, 5, "C", None), (1, 6, "B", None), (2, 7, "new", "new"), (3, 5, "v", "w")]


@every_layout
def test_failed_rolled_back_and_repeated_writes_leave_no_trace(pipe, version):
    table = Table(pipe, version)
    first = table.base([{"id": 1, "ts": 1, "v": "base"}])
    table.write_base(first, {"id": [7]})
    failed = table.begin("deltacommit")
    table.write_base(failed, {"id": [8]})
    block = table.data(failed, [{"id": 1, "ts": 9, "v": "failed"}])
    table.log(failed, block + block[:-20])
    undone = table.change(table.data, [{"id": 1, "ts": 8, "v": "undone"}])
    if version == 6:
        table.log(undone, log_block(0, {0: table.new_time(), 1: undone, 3: "0"}))
    else:
        table.delete(table.commits()[undone])
    table.change(table.data, [{"id": 2, "ts": 1, "v": "good"}])
    assert table.rows() == [(1, "base"), (2, "good")]


@every_layout
def test_pending_compaction_and_a_log_that_completes_after_it_began(pipe, version):
    table = Table(pipe, version)
    table.base([{"id": 1, "ts": 1, "v": "base"}])
    table.change(table.data, [{"id": 2, "ts": 1, "v": "before"}])
    slow = table.begin("deltacommit")
    compaction = table.base_time = table.begin("compaction")
    table.commit(slow, [table.log(slow, table.data(slow, [{"id": 3, "ts": 1, "v": "slow"}]))], "deltacommit")
    table.write_base(compaction, {"id": [9]}, file_id=GROUP)
    assert table.rows() == [(1, "base"), (2, "before"), (3, "slow")]
    table.base([{"id": 1, "ts": 1, "v": "compacted"}, {"id": 2, "ts": 0, "v": "compacted"}], compaction, "commit")
    assert table.rows() == [(1, "compacted"), (2, "compacted"), (3, "slow")]
    if version != 6:
        table.change(table.data, [{"id": 4, "ts": 1, "v": "last"}])
        table.archive()
        assert table.rows() == [(1, "compacted"), (2, "compacted"), (3, "slow"), (4, "last")]


@every_layout
@pytest.mark.parametrize("harm", ["no base", "no log", "short log", "garbled log", "garbled commit"])
def test_damage_is_named_and_never_read_past(pipe, version, harm):
    table = Table(pipe, version)
    table.base([{"id": 1, "ts": 1, "v": "base"}])
    instant = table.change(table.data, [{"id": 1, "ts": 2, "v": "new"}])
    log, base = table.data_keys()
    key = {"no base": base, "garbled commit": table.commits()[instant]}.get(harm, log)
    if harm.startswith("no"):
        table.delete(key)
    else:
        table.put(key, table.get(key)[:-9] if harm != "garbled log" else table.get(key).replace(b"\x06new", b"\x7enew"))
    assert key in table.refusal(code=4)


@pytest.mark.parametrize(
    ("version", "key", "value"),
    [
        (6, "compaction.payload.class", "com.example.Payload"),
        (8, "record.merge.strategy.id", "1897ef5f-18bc-4557-939c-9d6a8afd1519"),
        (9, "record.merge.mode", "CUSTOM"),
        (9, "table.partial.update.mode", "IGNORE_DEFAULTS"),
    ],
)
def test_custom_merging_is_refused_by_name_once_there_is_something_to_merge(pipe, version, key, value):
    table = Table(pipe, version, **{key: value})
    table.base([{"id": 1, "ts": 1, "v": "base"}])
    assert table.rows() == [(1, "base")]
    table.change(table.data, [{"id": 1, "ts": 2}])
    assert value in table.refusal(code=2)


@pytest.mark.parametrize(("kind", "content", "words"), [(4, b"", "HFile"), (1, struct.pack(">ii", 2, 0), "Kryo")])
def test_blocks_that_we_lack_are_refused_by_name(pipe, kind, content, words):
    table = Table(pipe, 6)
    table.change(lambda instant: log_block(kind, {0: instant}, content))
    assert words in table.refusal(code=2)


@pytest.mark.parametrize(
    ("key", "value"), [("table.version", "10"), ("bootstrap.base.path", "/x"), ("table.base.file.format", "LANCE")]
)
def test_tables_that_we_lack_are_refused_by_name(pipe, key, value):
    message = Table(pipe, 9, **{key: value}).refusal(code=2)
    assert value in message or key in message


def test_old_instants_and_those_that_were_cleaned(pipe):
    table = Table(pipe, 9)
    first = table.base([{"id": 1, "v": "first"}])
    old = table.base_files()
    second = table.base([{"id": 1, "v": "second"}])
    spelt = f"{first[:4]}-{first[4:6]}-{first[6:8]} {first[8:10]}:{first[10:12]}:{first[12:14]}.{first[14:]}"
    assert table.rows("v", "--at", f"t={spelt}") == table.rows("v", "--at", f"t={first}") == [("first",)]
    assert second in table.refusal("--at", "t=3", code=2) and second in table.refusal("--at", "t=2001-01-01", code=2)
    table.clean(old)
    table.base([{"id": 1, "v": "third"}])
    assert f"cleaned away; read it at {second}" in table.refusal("--at", f"t={first}", code=4)
    table.archive()
    table.put(f"{table.timeline}20200101000000000_20200101000000001.commit", "")
    table.put(f"{table.timeline}20200101000000000_20200101000000002.savepoint", "")
    assert "cleaned away" in table.refusal("--at", f"t={first}", code=4)
    assert table.rows("v", "--at", f"t={second}") == [("second",)]


def test_properties_in_javas_syntax_and_from_their_backup(pipe):
    table = Table(pipe, 9)
    table.base([{"id": 1, "ts": 2, "v": "base"}])
    table.change(table.data, [{"id": 1, "ts": 1, "v": "late"}])
    text = "! note\r\nhoodie.table.name : t\r\n hoodie.table.version 9\r\n"
    text += "hoodie.table.ordering.\\\r\n  fields=\\u0074s\r\n"
    table.put(".hoodie/hoodie.properties.backup", text)
    table.put(".hoodie/hoodie.properties", "")
    assert table.rows() == [(1, "base")]
