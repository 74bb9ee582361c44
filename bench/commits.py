"""Whether a commit takes longer in an older table."""

import itertools
import json
import os
import shutil
import statistics
import subprocess
import time
from pathlib import Path

import pyarrow.dataset
from pyiceberg.table import StaticTable
from pyiceberg.table.update import RemoveSnapshotsUpdate, update_table_metadata

from common import LAKEFEED, ROUNDS, files_of, require

WINDOW = 100
SNAPSHOTS_KEPT = WINDOW // 2


def commit(folder: Path, first: int, end: int) -> list[float]:
    """Commits one file at a time, and gives the seconds from each commit to the next, upkeep included."""
    for n in range(first, end):
        (folder / "in" / f"{n:05}.json").write_text(f'{{"id":{n},"text":"row {n}"}}\n')
    os.sync()
    command = [str(LAKEFEED), "run", str(folder / "pipeline.yaml"), "--once", "--json"]
    log = folder / "log"
    with log.open("w") as errors, subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as run:
        moments = [time.perf_counter() for line in run.stdout or [] if b'"commit"' in line]
    require(run.returncode == 0 and len(moments) == end - first, f"each file gets a commit\n{log.read_text()}")
    return [later - earlier for earlier, later in itertools.pairwise(moments)]


def expire(table: Path) -> None:
    """What a scheduled job does, with PyIceberg: drops the older snapshots, and the files that only they name."""
    old = StaticTable.from_metadata(str(table))
    expired = sorted(old.snapshots(), key=lambda snapshot: snapshot.sequence_number or 0)[:-SNAPSHOTS_KEPT]
    update = RemoveSnapshotsUpdate.model_validate({"snapshot-ids": [snapshot.snapshot_id for snapshot in expired]})
    new = update_table_metadata(old.metadata, (update,), metadata_location=old.metadata_location)
    hint = table / "metadata" / "version-hint.text"
    version = int(hint.read_text()) + 1
    hint.with_name(f"v{version}.metadata.json").write_text(new.model_dump_json())
    hint.write_text(str(version))
    named = {snapshot.manifest_list for snapshot in new.snapshots}
    named |= {manifest.manifest_path for snapshot in new.snapshots for manifest in snapshot.manifests(old.io)}
    for file in table.glob("metadata/*.avro"):
        if str(file) not in named:
            file.unlink()


def age(folder: Path, form: str, commits: int) -> None:
    """Makes a table with this many commits, and keeps a copy to start each round from."""
    (folder / "in").mkdir(parents=True)
    pipeline = {
        "sources": [{"path": "in", "settle": "0s"}],
        "target": {"path": "table", "format": form},
        "batch": {"max_files": 1},
    }
    (folder / "pipeline.yaml").write_text(json.dumps(pipeline))
    for first in range(0, commits, 2 * WINDOW):
        commit(folder, first, min(first + 2 * WINDOW, commits))
        if form == "iceberg" and commits > SNAPSHOTS_KEPT:
            expire(folder / "table")
    shutil.copytree(folder / "table", folder / "copy")


def time_window(folder: Path, middle: int) -> list[float]:
    # Not deleted: for a while after that, ext4 is slower to create files.
    (folder / "table").rename(folder / f"used-{time.time_ns()}")
    shutil.copytree(folder / "copy", folder / "table")
    return commit(folder, middle - WINDOW // 2, middle + WINDOW // 2 + 1)


def commits_case(folder: Path) -> None:
    for form in ("delta", "iceberg", "hudi"):
        folders = {middle: folder / f"{form}-{middle}" for middle in (100, 5000)}
        for middle, own in folders.items():
            age(own, form, middle - WINDOW // 2)
        rounds = [[time_window(own, middle) for middle, own in folders.items()] for _ in range(ROUNDS)]
        for middle, own in folders.items():
            ids = pyarrow.dataset.dataset(files_of(own / "table")).to_table(columns=["id"])["id"].to_pylist()
            require(sorted(ids) == list(range(middle + WINDOW // 2 + 1)), "each row is in the table once")
        for name, average in (("median", statistics.median), ("mean", statistics.mean)):
            early, late = (statistics.median(map(average, windows)) for windows in zip(*rounds, strict=True))
            print(
                f"Commits to {form}, {name}: the 100th {early * 1000:.1f} ms, the 5,000th {late * 1000:.1f} ms, "
                f"time {late / early:.2f}x"
            )
