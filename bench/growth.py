"""How time and memory grow with the input, the threads and the files already loaded."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import datasets
from common import EVENTS_PER_GB, LONG_ROUNDS, MIB, THREADS, Measure, alternate, files_of, measure, require
from datasets import JSON_COLUMNS
from loads import digest, run_lakefeed


def size_case(folder: Path) -> None:
    datasets.events(folder / "one")
    datasets.events(folder / "ten", 10)
    one, ten = alternate(
        lambda: run_lakefeed(folder / "one", folder / "small", JSON_COLUMNS),
        lambda: run_lakefeed(folder / "ten", folder / "large", JSON_COLUMNS),
        count=LONG_ROUNDS,
    )
    require(digest(files_of(folder / "large"))[0] == 10 * EVENTS_PER_GB, "every row is loaded")
    print(
        f"JSON, 10 GB in one file: {ten.seconds:.1f} s, {ten.seconds / one.seconds:.1f}x the time of 1 GB; "
        f"peak memory {ten.peak_bytes // MIB} MiB"
    )


def threads_case(folder: Path) -> None:
    source = folder / "in"

    def side_by_side() -> Measure:
        """What the machine gives processes that share nothing."""
        with ThreadPoolExecutor(THREADS) as pool:
            runs = pool.map(lambda n: run_lakefeed(source, folder / f"t{n}", JSON_COLUMNS, threads=1), range(THREADS))
            return max(runs, key=lambda run: run.seconds)

    for name, make in (("one file", datasets.events), ("64 gzip files", datasets.gzip_events)):
        make(source)
        one, every, apart = alternate(
            lambda: run_lakefeed(source, folder / "one", JSON_COLUMNS, threads=1),
            lambda: run_lakefeed(source, folder / "every", JSON_COLUMNS),
            side_by_side,
        )
        require(digest(files_of(folder / "one")) == digest(files_of(folder / "every")), "both hold the same rows")
        print(
            f"JSON, 1 GB in {name}: one thread {one.seconds:.2f} s, {THREADS} threads {every.seconds:.2f} s, "
            f"speed {one.seconds / every.seconds:.2f}x; {THREADS} separate processes get "
            f"{THREADS * one.seconds / apart.seconds:.2f}x"
        )
        shutil.rmtree(source)


def inference_case(folder: Path) -> None:
    source = folder / "in"
    datasets.events(source)
    declared, inferred = alternate(
        lambda: run_lakefeed(source, folder / "declared", JSON_COLUMNS),
        lambda: run_lakefeed(source, folder / "inferred", None),
    )
    require(
        digest(files_of(folder / "declared")) == digest(files_of(folder / "inferred")), "inference gives the same rows"
    )
    print(
        f"Inference, 1 GB of JSON: declared {declared.seconds:.2f} s, inferred {inferred.seconds:.2f} s, "
        f"time {inferred.seconds / declared.seconds:.2f}x"
    )


def restart_case(folder: Path) -> None:
    source, table = folder / "in", folder / "table"
    count = 0

    def add_file() -> None:
        nonlocal count
        day = source / f"day-{count // 1000:04}"
        if count % 1000 == 0:
            day.mkdir(parents=True)
        (day / f"events-{count:09}-{count * 2654435761 % 2**32:08x}.json").write_text(f'{{"id":{count}}}\n')
        count += 1

    def restart() -> Measure:
        add_file()
        return run_lakefeed(source, table, None, fresh=False)

    for _ in range(1_000_000):
        add_file()
    run_lakefeed(source, table, None)
    # The same facts that lakefeed needs of each file: its name, size and time.
    ours, listing = alternate(restart, lambda: measure(["find", source, "-type", "f", "-printf", "%p %s %T@\\n"]))
    require(digest(files_of(table))[0] == count, "each file is loaded once")
    print(
        f"Restart, a million files loaded and one new: lakefeed {ours.seconds:.2f} s, find {listing.seconds:.2f} s, "
        f"time {ours.seconds / listing.seconds:.2f}x; peak memory {ours.peak_bytes // MIB} MiB"
    )
