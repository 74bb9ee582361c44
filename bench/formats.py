"""Iceberg and Hudi beside Delta, on the same load."""

import statistics
from collections.abc import Mapping
from pathlib import Path

import datasets
from common import files_of, require
from datasets import JSON_COLUMNS
from loads import digest, run_lakefeed, size_of

CLOSE_ROUNDS = 30


def beside_delta(folder: Path, name: str, target: Mapping[str, object]) -> None:
    source = folder / "in"
    datasets.events(source)
    runs = [(folder / "delta", {}), (folder / "other", target)]
    # The difference is smaller than the drift, so there are many pairs, in either order, each with its own ratio.
    pairs = [
        {
            table.name: run_lakefeed(source, table, JSON_COLUMNS, target=keys).seconds
            for table, keys in runs[:: 1 - n % 2 * 2]
        }
        for n in range(CLOSE_ROUNDS + 1)
    ][1:]
    files = [files_of(table) for table, _ in runs]
    require(digest(files[0]) == digest(files[1]), "both tables hold the same rows")
    delta_bytes, other_bytes = map(size_of, files)
    delta, other = (statistics.median(pair[table.name] for pair in pairs) for table, _ in runs)
    low, middle, high = statistics.quantiles(pair["other"] / pair["delta"] for pair in pairs)
    print(
        f"JSON, 1 GB, {CLOSE_ROUNDS} pairs: into Delta {delta:.2f} s, into {name} {other:.2f} s, "
        f"time {middle:.3f}x (quartiles {low:.2f} and {high:.2f}), size {other_bytes / delta_bytes:.2f}x"
    )


def iceberg_case(folder: Path) -> None:
    beside_delta(folder, "Iceberg", {"format": "iceberg"})


def hudi_case(folder: Path) -> None:
    beside_delta(folder, "Hudi", {"format": "hudi"})
    beside_delta(folder, "Hudi with a key", {"format": "hudi", "mode": "append", "key": ["id"]})
