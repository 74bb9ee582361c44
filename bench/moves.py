"""Relocation beside rclone, and the memory that planning a large table takes."""

import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.table import StaticTable

from common import LAKEFEED, LONG_ROUNDS, MIB, Measure, alternate, measure, require
from stores import minio

TRANSFERS = "16"
PLANNED_FILES = 1_000_000
FILES_PER_FOLDER = 1000


def fetch_rclone() -> Path:
    prefix = Path(os.environ["LAKEFEED_ENV_HOME"]) / "rclone"
    if not (prefix / "bin" / "rclone").exists():
        tool = next(filter(shutil.which, ("micromamba", "mamba", "conda")))
        subprocess.run(
            [tool, "create", "-qy", "-p", str(prefix), "--override-channels", "-c", "conda-forge", "rclone"], check=True
        )
    return prefix / "bin" / "rclone"


def load(source: Path, table: Path, form: str, *flags: str) -> None:
    subprocess.run(
        [LAKEFEED, "run", "--from", source, "--to", table, "--format", form, "--once", *flags],
        check=True,
        capture_output=True,
    )


def relocate_case(folder: Path) -> None:
    rclone: list[str | Path] = [fetch_rclone(), "--config", os.devnull]
    dice = random.Random(0)
    (folder / "in").mkdir()
    for n in range(20):
        rows = {
            "part": [100 * n + row // 10 for row in range(1000)],
            "blob": [dice.randbytes(100_000) for _ in range(1000)],
        }
        pq.write_table(pa.table(rows), folder / "in" / f"{n:02}.parquet", row_group_size=10)
    pipeline = {
        "sources": [{"path": "in", "settle": "0s"}],
        "target": {"path": "table", "format": "iceberg", "partition_by": ["part"], "maintenance": False},
        "batch": {"max_files": 1},
    }
    (folder / "load.yaml").write_text(json.dumps(pipeline))
    subprocess.run([LAKEFEED, "run", folder / "load.yaml", "--once", "--threads", "1"], check=True, capture_output=True)
    shutil.rmtree(folder / "in")
    require(len(list((folder / "table").rglob("*.parquet"))) == 2000, "the table has 2,000 files")

    def compare(name: str, ours: tuple[str, str], theirs: tuple[str, str], *flags: str) -> None:
        def fresh(command: list[str | Path]) -> Measure:
            subprocess.run([*rclone, "purge", theirs[1]], capture_output=True)
            for trash in folder.glob("*/data/.minio.sys/tmp/.trash/*"):
                shutil.rmtree(trash, ignore_errors=True)
            return measure([*command, "--transfers", TRANSFERS])

        peer, mine = alternate(
            lambda: fresh([*rclone, "copy", *theirs]),
            lambda: fresh([LAKEFEED, "relocate", *ours, *flags]),
            count=LONG_ROUNDS,
        )
        same = subprocess.run(
            [*rclone, "check", "--download", *(f"{place}/data" for place in theirs)], capture_output=True
        )
        require(same.returncode == 0, "the moved data files equal their sources")
        print(
            f"Relocation, 2 GB in 2,000 files, {name}: lakefeed {mine.seconds:.2f} s, rclone {peer.seconds:.2f} s, "
            f"time {mine.seconds / peer.seconds:.2f}x; "
            f"peak memory {mine.peak_bytes // MIB} MiB (rclone {peer.peak_bytes // MIB} MiB)",
            flush=True,
        )

    local = (str(folder / "table"), str(folder / "moved"))
    compare("local disk", local, local)
    shutil.rmtree(folder / "moved")
    with minio(folder / "a", "one", "two") as first, minio(folder / "b", "three") as second:
        for remote, port in (("A", first), ("B", second)):
            keys = {"TYPE": "s3", "PROVIDER": "Minio", "ENV_AUTH": "true", "ENDPOINT": f"http://127.0.0.1:{port}"}
            os.environ |= {f"RCLONE_CONFIG_{remote}_{key}": value for key, value in keys.items()}
        one, other = (
            ["--storage", f"endpoint=http://127.0.0.1:{first}"],
            ["--to-storage", f"endpoint=http://127.0.0.1:{second}"],
        )
        compare("disk to MinIO", (local[0], "s3://one/t"), (local[0], "a:one/t"), *one)
        shutil.rmtree(folder / "table")
        compare("two buckets", ("s3://one/t", "s3://two/t"), ("a:one/t", "a:two/t"), *one)
        subprocess.run([*rclone, "purge", "a:two/t"], check=True)
        compare("two servers", ("s3://one/t", "s3://three/t"), ("a:one/t", "b:three/t"), *one, *other)


def grow_delta(table: Path, keys: list[list[str]], size: int) -> None:
    for version, some in enumerate(keys, 1):
        adds = (
            {"add": {"path": key, "partitionValues": {}, "size": size, "modificationTime": 0, "dataChange": True}}
            for key in some
        )
        (table / "_delta_log" / f"{version:020}.json").write_text("\n".join(map(json.dumps, adds)))


def rewrite_avro(model: str, path: str, changes: list[dict[str, object]], within: str = "") -> None:
    """Writes the model's first record once for each change."""
    with open(model, "rb") as file:
        reader = fastavro.reader(file)
        header, first = dict(reader.metadata), next(reader)
    assert isinstance(first, dict)
    records = (first | ({within: first[within] | change} if within else change) for change in changes)
    with open(path, "wb") as file:
        fastavro.writer(file, json.loads(header.pop("avro.schema")), records, codec="deflate", metadata=header)


def grow_iceberg(table: Path, keys: list[list[str]], size: int) -> None:
    metadata = StaticTable.from_metadata(str(table))
    (snapshot,) = metadata.snapshots()
    (model,) = snapshot.manifests(metadata.io)
    rows: list[dict[str, object]] = []
    for n, some in enumerate(keys):
        path = f"{table}/metadata/{n}.avro"
        rewrite_avro(model.manifest_path, path, [{"file_path": f"{table}/{key}"} for key in some], "data_file")
        rows.append({"manifest_path": path, "manifest_length": os.path.getsize(path), "added_files_count": len(some)})
    rewrite_avro(snapshot.manifest_list, snapshot.manifest_list, rows)


def grow_hudi(table: Path, keys: list[list[str]], size: int) -> None:
    """Their instant is older than the timeline, as if it were archived."""
    for some in keys:
        (table / some[0]).with_name(".hoodie_partition_metadata").touch()


def planning_case(folder: Path) -> None:
    """The tables take turns in one folder of hard links, whose names suit all three formats."""
    table, source = folder / "table", folder / "in"
    source.mkdir()
    (source / "a.json").write_text('{"id": 1}\n')
    keys = [
        [
            f"data/day={day:05}/{day:08x}-0000-4000-8000-{n:012x}-0_0-0-0_20200101000000000.parquet"
            for n in range(FILES_PER_FOLDER)
        ]
        for day in range(PLANNED_FILES // FILES_PER_FOLDER)
    ]
    for form, grow, own in (
        ("iceberg", grow_iceberg, "metadata"),
        ("delta", grow_delta, "_delta_log"),
        ("hudi", grow_hudi, ".hoodie"),
    ):
        if form == "hudi":
            # No Hudi table is started among other files.
            load(source, folder / "new", form)
            (folder / "new" / own).rename(table / own)
            for file in table.glob("*.parquet"):
                file.unlink()
            for file in (folder / "new").glob("*.parquet"):
                file.rename(table / file.name)
        else:
            load(source, table, form)
        if form == "iceberg":
            data = next(table.rglob("*.parquet")).read_bytes()
            for some in keys:
                (table / some[0]).parent.mkdir()
                (table / some[0]).write_bytes(data)
                for key in some[1:]:
                    os.link(table / some[0], table / key)
        grow(table, keys, len(data))
        command: list[str | Path] = [LAKEFEED, "relocate", table, folder / "moved", "--dry-run", "--json"]
        run = measure(command)
        summary = json.loads(subprocess.run(command, check=True, capture_output=True).stdout.splitlines()[-1])
        require(summary["files"] > PLANNED_FILES, "every file is planned")
        print(
            f"Planning a million files, {form}, one run: {run.seconds:.1f} s; peak memory {run.peak_bytes // MIB} MiB",
            flush=True,
        )
        for name in (own, "_lakefeed"):
            shutil.rmtree(table / name, ignore_errors=True)
