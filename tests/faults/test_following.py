"""Whole runs over tables that change meanwhile: under kill -9, and against a model. Both have long forms."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

from support import ROOT
from support.upstream import FORMATS, every_format, follow, replayed, table_of, written

KILLS = int(os.environ.get("LAKEFEED_KILLS", "8"))
SEED = int(os.environ.get("LAKEFEED_SEED", "1"))
SEEDS = [SEED, *(pytest.param(SEED + n, marks=pytest.mark.full) for n in range(1, max(KILLS // 8, 3)))]


def kill_at_random(pipe, dice, seconds, after_a_commit=False):
    """Gives the commits that it saw."""
    process = pipe.start("--json")
    first = process.stdout.readline() if after_a_commit else ""
    time.sleep(dice.uniform(0, seconds))
    process.kill()
    output, errors = process.communicate()
    # A commit that the killed run had sent can land after the next one has started.
    assert process.returncode in (-9, 5), errors
    return (first + output).count('"commit"')


@pytest.mark.full_except("delta-IcebergUpstream", "iceberg-HudiUpstream", "hudi-DeltaUpstream")
@every_format
@pytest.mark.parametrize("form", ["delta", "iceberg", "hudi"])
def test_every_change_arrives_once_under_kills(pipe, make, form):
    source = make(pipe)
    for first in range(0, 40, 10):
        source.append(range(first, first + 10))
    follow(
        pipe,
        {"path": source.path, "changes": "emit", "max_commits": 2},
        target={"format": form},
        batch={"max_files": 2},
    )
    pipe.run("--max-batches", "1")
    ever = set(source.all())

    def change(dice, step):
        some = dice.sample(sorted(source.rows), 3)
        steps = [
            lambda: source.append(range(100 * step, 100 * step + dice.randrange(5, 60))),
            lambda: source.update(some, f"step {step}"),
            source.checkpoint,
            lambda: source.delete(some),
            source.compact,
        ]
        for each in steps:
            each()
            ever.update(source.all())

    dice, other_dice, commits = random.Random(SEED), random.Random(SEED), 0
    with ThreadPoolExecutor(1) as other:
        for step in range(1, KILLS + 1):
            changing = other.submit(change, other_dice, step)
            commits += kill_at_random(pipe, dice, 0.6, after_a_commit=step % 4 == 0)
            changing.result()
    pipe.run()
    changes = written(pipe, "id k v _change_type", form)
    assert replayed(changes) == source.all()
    assert {change[:3] for change in changes} == ever
    assert commits > 0


class World:
    """Three tables of different formats, which grow at random while a pipeline over them is run and killed."""

    def __init__(self, pipe, seed):
        self.pipe, self.dice, self.next_id = pipe, random.Random(seed), 0
        self.form = ["delta", "iceberg", "hudi"][seed % 3]
        formats = self.dice.sample(FORMATS, 3)
        self.tables = {
            name: make(pipe, name) for name, make in zip(["orders", "payments", "more"], formats, strict=True)
        }
        for table in self.tables.values():
            self.grow(table)

    def grow(self, table):
        first, self.next_id = self.next_id, self.next_id + self.dice.randrange(1, 5)
        table.append(range(first, self.next_id), k=self.dice.randrange(6))

    def configure(self, names, sql):
        sources = [
            {"name": name, "path": self.tables[name].path, "max_commits": self.dice.randrange(1, 4)} for name in names
        ]
        self.dice.shuffle(sources)
        follow(
            self.pipe,
            *sources,
            sql=sql,
            target={"format": self.form},
            batch={"max_files": self.dice.choice([1, 2, 50])},
        )

    def live(self, names, steps):
        for _ in range(steps):
            # Some sources, or all, are idle.
            for name in self.dice.sample(names, self.dice.randrange(len(names) + 1)):
                table = self.tables[name]
                for step in self.dice.choices(
                    [lambda t=table: self.grow(t), table.compact, table.checkpoint], [5, 1, 1], k=2
                ):
                    step()
            if self.dice.random() < 0.6:
                kill_at_random(self.pipe, self.dice, 0.4)
            else:
                self.pipe.run("--max-batches", str(self.dice.randrange(1, 3)))

    def once_over(self, sql, tables):
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            for name, rows in tables.items():
                connection.register(name, table_of(rows))
            return sorted(connection.execute(sql).fetchall())


@pytest.mark.parametrize("seed", SEEDS)
def test_a_union_ends_as_the_same_sql_over_the_final_tables(pipe, seed):
    world = World(pipe, seed)

    def union(names):
        return " UNION ALL ".join(f"SELECT id, k, '{name}' AS v FROM {name} WHERE id % 7 <> 0" for name in names)

    first, second, third = world.dice.sample(list(world.tables), 3)
    for names in ([first, second], [first, second, third], [second, third]):
        world.configure(names, union(names))
        world.live(names, 4)
        # A source that goes has been read to its end; the one that comes has grown meanwhile.
        if len(names) == 3:
            pipe.run()
        world.grow(world.tables[third])
    pipe.run()
    final = {name: table.all() for name, table in world.tables.items()}
    assert written(pipe, form=world.form) == world.once_over(union(final), final)
    assert sorted(source["name"] for source in pipe.status()["sources"]) == sorted([second, third])


@pytest.mark.parametrize("seed", SEEDS)
def test_the_documented_join_ends_as_one_join_of_the_final_tables(pipe, seed):
    world = World(pipe, seed)
    page = (ROOT / "docs" / "sql.md").read_text()
    documented = page[page.index("  SELECT o.id") : page.index("target:", page.index("  SELECT o.id"))]
    join = documented.replace("order_id", "k").replace("p.amount", "p.id AS paid").replace("o.id = p.k", "o.k = p.k")
    assert "snapshot.payments" in join and "previous.orders" in join
    with_more = f"{join} UNION ALL SELECT id, -1 FROM more"
    for names, sql in ((["orders", "payments"], join), (list(world.tables), with_more), (["orders", "payments"], join)):
        world.configure(names, sql)
        world.live(names, 4)
        if len(names) == 3:
            pipe.run()
    # Whatever the seed, one pair arrives in different batches.
    for name in ("payments", "orders"):
        world.tables[name].append([world.next_id], k=9)
        pipe.run()
    final = {name: table.all() for name, table in world.tables.items()}
    plain = "SELECT o.id, p.id FROM orders o JOIN payments p ON o.k = p.k UNION ALL SELECT id, -1 FROM more"
    expected = world.once_over(plain, final)
    assert written(pipe, "id paid", world.form) == expected
    assert any(paid >= 0 for _, paid in expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_plain_sql_ends_as_one_run_over_the_final_tables(pipe, seed):
    world = World(pipe, seed)
    sql = "SELECT o.id, count(p.id) AS paid FROM orders o LEFT JOIN payments p USING (k) GROUP BY o.id"
    world.configure(["orders", "payments"], sql)
    for _ in range(2):
        world.live(["orders", "payments"], 3)
        for table in (world.tables["orders"], world.tables["payments"]):
            table.delete(world.dice.sample(sorted(table.rows), 1))
            world.grow(table)
    pipe.run()
    final = {name: table.all() for name, table in world.tables.items()}
    assert written(pipe, "id paid", world.form) == world.once_over(sql, final)
