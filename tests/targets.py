"""What the guarantee and kill tests must know of each kind of target. A new kind joins them by a row here."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from support import Pipe


@dataclass
class TargetKind:
    name: str
    settings: dict
    # These four are done by an engine that is not lakefeed.
    read_ids: Callable
    append: Callable
    maintain: Callable
    restore: Callable
    is_commit: Callable


def maintain_delta(pipe):
    table = pipe.table()
    table.optimize.compact()
    table.alter.set_table_properties({"delta.logRetentionDuration": "interval 0 seconds"})
    table.create_checkpoint()
    table.cleanup_metadata()
    table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False, full=True)


KINDS = [
    TargetKind(
        name="delta",
        settings={"format": "delta", "properties": {"delta.checkpointInterval": "3"}},
        read_ids=Pipe.ids,
        append=lambda pipe, ids: write_deltalake(pipe.table(), pa.table({"id": ids}), mode="append"),
        maintain=maintain_delta,
        restore=lambda pipe, version: pipe.table().restore(version),
        is_commit=lambda path: "/_delta_log/" in path and path.endswith(".json"),
    ),
]

every_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
