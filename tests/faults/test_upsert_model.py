"""Random changes from two pipelines at once, with kills and compactions, against a plain map."""

import json
import os
import random
import time

import pytest

from support import Pipe
from support.forms import Lake, every_form, ordered

SEEDS = range(1, 2 + int(os.environ.get("LAKEFEED_KILLS", "0")) // 25)
KEYS = 60
TARGET = {
    "mode": "upsert",
    "key": ["id"],
    "ordering": "at",
    "delete_when": "op = 'd'",
    "exclude": ["op"],
    "partition_by": ["part"],
}


class Model:
    """Each pipeline remembers only its own deletes, so a key that both write is never deleted."""

    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.latest = {}
        self.sent = [[], []]
        self.clock = 0

    def change(self, writer):
        dice = self.dice
        if self.sent[writer] and dice.random() < 0.15:
            return dice.choice(self.sent[writer])
        key = dice.choice([key for key in range(KEYS) if key % 3 in (writer, 2)])
        self.clock += 1
        # Some come late. Only rows of one writer can tie, since the order between the two is not known.
        at = (self.clock - dice.choice([0, 0, 0, 3, 40, 400])) // 4 * 2 + writer
        if key % 3 != 2 and dice.random() < 0.25:
            return {"id": key, "at": at, "op": "d"}
        return {"id": key, "at": at, "op": "u", "v": f"v{self.clock}", "part": dice.randrange(3)}

    def batch(self, writer):
        records = []
        for _ in range(self.dice.choice([1, 4, 30])):
            record = self.change(writer)
            records.append(record)
            self.sent[writer].append(record)
            if record["at"] >= self.latest.get(record["id"], record)["at"]:
                self.latest[record["id"]] = record
        return records

    def rows(self):
        return ordered(*((r["id"], r["at"], r["v"], r["part"]) for r in self.latest.values() if r["op"] == "u"))


def run_model(pipe, form, seed, rounds=8):
    """Gives the table and what it should hold."""
    model, dice = Model(seed), random.Random(-seed)
    rival = Pipe(pipe.folder / "rival")
    rival.target, rival.env = pipe.target, pipe.env
    hints = {"column_hints": {"v": "varchar", "part": "bigint"}}
    lakes = [
        Lake(each, form, **TARGET, batch={"max_files": 1, "interval": "10ms"}, source=hints) for each in (pipe, rival)
    ]
    rival.file.write_text(json.dumps(json.loads(rival.file.read_text()) | {"name": "rival"}))
    lakes[0].load(*model.batch(0))
    for _ in range(rounds):
        for writer, lake in enumerate(lakes):
            for _ in range(4):
                lake.put(*model.batch(writer))
        runs = [lake.pipe.start() for lake in lakes]
        try:
            if dice.random() < 0.4:
                lakes[0].maintain("--compact", code=(0, 3))
            time.sleep(dice.uniform(0.05, 0.5))
        finally:
            for run in runs:
                run.kill()
        for run in runs:
            errors = run.communicate()[1]
            assert run.returncode in (-9, 5), errors
    time.sleep(0.2)
    for lake in lakes:
        lake.pipe.run()
    return lakes[0], model.rows()


@pytest.mark.full_except("local-delta-1", "local-iceberg-2-1", "local-hudi-1")
@pytest.mark.parametrize("seed", SEEDS)
@every_form
def test_the_table_matches_a_plain_map(any_pipe, form, seed):
    lake, expected = run_model(any_pipe, form, seed)
    assert len(expected) > KEYS // 2
    assert lake.tuples("id", "at", "v", "part") == expected
    lake.maintain("--compact", "--expire", "0s", "--remove-orphans", "0s", "--force")
    assert lake.tuples("id", "at", "v", "part") == expected
