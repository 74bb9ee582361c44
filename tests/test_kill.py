"""kill -9 at random moments while files keep arriving. `make test-kill` runs the long form."""

import gzip
import os
import random
import threading
import time

import pyarrow as pa

from support import lines, parquet, zstd
from targets import every_kind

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


@every_kind
def test_each_row_is_there_once(any_pipe, kind):
    pipe = any_pipe.configure(
        bad_data="quarantine",
        target=kind.settings(any_pipe) | {"partition_by": ["part"]},
        batch={"max_bytes": "100KiB", "interval": "10ms"},
    )
    done = threading.Event()
    total = {"rows": 0, "bad": 0}

    def produce():
        dice = random.Random(SEED)
        while not done.wait(0.06):
            ids = range(total["rows"], total["rows"] + dice.choice([3, 200, 4000]))
            form, data, bad = encode([{"id": n, "part": n % 3, "text": f"row {n}"} for n in ids], dice)
            # Names come in no order.
            pipe.put(f"{dice.randrange(5)}/{dice.getrandbits(64):x}.{form}", data)
            total["rows"] = ids.stop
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
    finally:
        done.set()
        producer.join()

    time.sleep(0.2)
    pipe.put("last.json", lines({"id": total["rows"], "part": 0}))
    pipe.run()
    assert kind.read_ids(pipe) == list(range(total["rows"] + 1))
    assert commits >= KILLS // 4
    # This removes only what was once in the table, so the files of a failed attempt would stay.
    pipe.command("maintain", "--compact", "--expire", "0s", "--force")
    assert kind.read_ids(pipe) == list(range(total["rows"] + 1))
    assert pipe.stored_data_files() == kind.live_data_files(pipe)
    folder = f"{kind.progress_folder}/default/quarantine/"
    if pipe.bucket:
        get = pipe.bucket.client.get_object
        files = [get(Bucket=pipe.bucket.name, Key=key)["Body"].read() for key in pipe.bucket.keys(folder)]
    else:
        files = [path.read_bytes() for path in (pipe.folder / folder).glob("*.json")]
    assert sum(file.count(b"\n") for file in files) == total["bad"]
    print(
        f"\n{KILLS} kills, {commits} commits seen, {total['rows'] + 1} rows and {total['bad']} bad records, each once"
    )
