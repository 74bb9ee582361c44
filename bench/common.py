"""What the demo and the benchmarks share."""

import subprocess
from pathlib import Path

BUILD = Path(__file__).resolve().parent.parent / "build"
LAKEFEED = BUILD / "lakefeed"

# About 1 GB as JSON.
EVENTS_PER_GB = 2_400_000


def generate(path: Path, first: int, count: int, form: str = "json") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        subprocess.run([BUILD / "generate_events", form, str(first), str(count)], stdout=file, check=True)
