"""kill -9 at random moments while files keep arriving. `make test-kill` runs the long form."""

import base64
import gzip
import os
import random
import threading
import time

import pyarrow as pa
import pytest

from support import lines, parquet, zstd
from support.files import Folder
from support.targets import every_table

KILLS = int(os.environ.get("LAKEFEED_KILLS", "12"))
SEED = int(os.environ.get("LAKEFEED_SEED", "1"))


def encode(rows, dice):
    form = dice.choice(["json", "json.gz", "json.zst", "parquet"])
    if form == "parquet":
        return form, parquet(pa.Table.from_pylist(rows), row_group_size=500), 0
    bad = dice.random() < 0.2
    text = (lines(*rows) + ("{broken\n" if bad else "")).encode()
    codec = {"json": bytes, "json.gz": gzip.compress, "json.zst": zstd}
    return form, codec[form](text), int(bad)


def run_with_kills(pipe, make_rows, after_kill=lambda: None):
    """Then lets a run finish. Gives the numbers of rows and of bad records that arrived, and of commits seen."""
    done = threading.Event()
    total = {"rows": 0, "bad": 0}

    def produce():
        dice = random.Random(SEED)
        while not done.wait(0.06):
            rows = make_rows(total["rows"], dice)
            form, data, bad = encode(rows, dice)
            # Names come in no order.
            pipe.put(f"{dice.randrange(5)}/{dice.getrandbits(64):x}.{form}", data)
            total["rows"] += len(rows)
            total["bad"] += bad

    producer = threading.Thread(target=produce)
    producer.start()
    dice = random.Random(SEED)
    commits = 0
    try:
        for _ in range(KILLS):
            process = pipe.start("--json")
            # Half the kills come during start-up and recovery, and half after the first commit.
            if dice.random() < 0.5:
                commits += '"commit"' in process.stdout.readline()
            time.sleep(dice.uniform(0, 0.4))
            process.kill()
            output, errors = process.communicate()
            # A commit that the killed run had sent can land after the next one has started.
            assert process.returncode in (-9, 5), errors
            commits += output.count('"commit"')
            after_kill()
    finally:
        done.set()
        producer.join()

    time.sleep(0.2)
    pipe.put("last.json", lines({"id": total["rows"], "part": 0}))
    pipe.run()
    assert commits >= KILLS // 4
    return total["rows"] + 1, total["bad"], commits


def count_quarantined(pipe, progress_folder):
    folder = f"{progress_folder}/default/quarantine/"
    if pipe.bucket:
        get = pipe.bucket.client.get_object
        files = [get(Bucket=pipe.bucket.name, Key=key)["Body"].read() for key in pipe.bucket.keys(folder)]
    else:
        files = [path.read_bytes() for path in (pipe.folder / folder).glob("*.json")]
    return sum(file.count(b"\n") for file in files)


@pytest.mark.full_except("local-delta", "local-iceberg-path", "local-hudi")
@every_table
def test_each_row_is_there_once(any_pipe, kind):
    pipe = any_pipe.configure(
        bad_data="quarantine",
        target=kind.settings(any_pipe) | {"partition_by": ["part"]},
        batch={"max_bytes": "100KiB", "interval": "10ms"},
    )

    def make_rows(first, dice):
        return [{"id": n, "part": n % 3, "text": f"row {n}"} for n in range(first, first + dice.choice([3, 200, 4000]))]

    rows, bad, commits = run_with_kills(pipe, make_rows)
    assert kind.read_ids(pipe) == list(range(rows))
    # This removes only what was once in the table, so the files of a failed attempt would stay.
    pipe.command("maintain", "--compact", "--expire", "0s", "--force")
    assert kind.read_ids(pipe) == list(range(rows))
    assert pipe.stored_data_files() == kind.live_data_files(pipe)
    assert count_quarantined(pipe, kind.progress_folder) == bad
    print(f"\n{KILLS} kills, {commits} commits seen, {rows} rows and {bad} bad records, each once")


@pytest.mark.full_except("local-parquet")
@pytest.mark.parametrize(
    "form", [{"format": "parquet"}, {"format": "json", "compression": "zstd"}], ids=["parquet", "json"]
)
def test_plain_files_show_each_committed_row_at_most_once_after_every_kill(any_pipe, form):
    pipe = any_pipe.configure(
        bad_data="quarantine",
        target=form | {"partition_by": ["part"], "rolling": {"size": "12MiB"}},
        batch={"max_bytes": "16MiB", "interval": "10ms"},
    )
    folder = Folder(pipe)
    ids_by_file = {}
    kills_with_parts = 0
    is_heavy = True

    # Each run is sent one file that is heavy enough for an upload in parts.
    def make_rows(first, dice):
        nonlocal is_heavy
        was_heavy, is_heavy = is_heavy, False
        text = (lambda: base64.b64encode(dice.randbytes(16_000)).decode()) if was_heavy else (lambda: "light")
        return [{"id": n, "part": n % 10 // 9, "text": text()} for n in range(first, first + 400)]

    def read_visible():
        nonlocal is_heavy, kills_with_parts
        assert set(ids_by_file) <= set(folder.visible())
        for key in set(folder.visible()) - set(ids_by_file):
            ids_by_file[key] = [row["id"] for row in folder.rows_in(key)]
        ids = [n for ids in ids_by_file.values() for n in ids]
        assert len(set(ids)) == len(ids) <= pipe.status()["rows"]
        kills_with_parts += bool(folder.open_uploads())
        is_heavy = True

    rows, bad, commits = run_with_kills(pipe, make_rows, read_visible)
    assert folder.ids() == list(range(rows))
    assert kills_with_parts > 0 and not folder.open_uploads()
    assert count_quarantined(pipe, "out/_lakefeed") == bad
    print(f"\n{KILLS} kills, {kills_with_parts} with uploads open, {commits} commits seen, {rows} rows, each once")
