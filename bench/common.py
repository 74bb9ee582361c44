"""What the demo and the benchmarks share."""

import subprocess
from pathlib import Path

from deltalake import DeltaTable
from hudi import HudiTable
from pyiceberg.table import StaticTable

BUILD = Path(__file__).resolve().parent.parent / "build"
LAKEFEED = BUILD / "lakefeed"

# About 1 GB as JSON.
EVENTS_PER_GB = 2_400_000
ROUNDS = 7


def generate(path: Path, first: int, count: int, form: str = "json") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        subprocess.run([BUILD / "generate_events", form, str(first), str(count)], stdout=file, check=True)


def files_of(table: Path) -> list[str]:
    """The live data files, as another engine sees them."""
    if (table / "_delta_log").exists():
        return DeltaTable(table).file_uris()
    if (table / ".hoodie").exists():
        return [str(table / piece.base_file_relative_path()) for piece in HudiTable(str(table)).get_file_slices()]
    return [task.file.file_path for task in StaticTable.from_metadata(str(table)).scan().plan_files()]


def require(holds: bool, what: str) -> None:
    if not holds:
        raise SystemExit(f"wrong result: expected that {what}")
