"""Delta logs that are well-formed JSON and still wrong: the kinds of fault that `make fuzz` looks for."""

import json
from pathlib import Path

import pytest

from support import lakefeed, numbered


def with_schema(*fields, **root):
    schema = {"type": "struct", "fields": fields} | root
    return {"metaData": {"id": "x", "schemaString": json.dumps(schema), "partitionColumns": []}}


def column(**metadata):
    return {"name": "id", "type": "long", "nullable": True, "metadata": metadata}


ACTIONS = {
    "a line that is no action": [1],
    "an action that is no object": {"add": "a.parquet"},
    "a file with no path": {"remove": {"dataChange": True}},
    "a size that is not whole": {"add": {"path": "a.parquet", "size": 1e300}},
    "a size past any file": {"add": {"path": "a.parquet", "size": 2**63 - 1}},
    "a count that would be rounded": {"add": {"path": "a.parquet", "deletionVector": {"cardinality": 1.5}}},
    "a marker that would be rounded": {"txn": {"appId": "lakefeed:default", "version": 1.5}},
    "a marker that would wrap": {"txn": {"appId": "lakefeed:default", "version": 2**64 - 1}},
    "a writer with no name": {"txn": {"appId": [], "version": 1}},
    "a feature with no name": {"protocol": {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": [None]}},
    "a version that would wrap": {"protocol": {"minReaderVersion": 2**32 + 1, "minWriterVersion": 2}},
    "a schema that is no struct": with_schema(type="long", fields=None),
    "a column id that is not whole": with_schema(column(**{"delta.columnMapping.id": 1e300})),
}


@pytest.mark.parametrize("fault", ACTIONS)
def test_damage_is_named(pipe, fault):
    pipe.load(numbered(0, 1))
    (Path(pipe.target) / "_delta_log" / f"{1:020}.json").write_text(json.dumps(ACTIONS[fault]) + "\n")
    pipe.put("b.json", numbered(1, 2))
    assert "is damaged" in lakefeed("query", "FROM t", f"--table=t={pipe.target}", code=4).stderr
    assert "is damaged" in pipe.run(code=4).stderr
