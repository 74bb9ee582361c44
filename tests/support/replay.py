"""Replays changing sources through SQL, and holds the target equal to one run of DuckDB after each batch."""

import json
import math
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
from deltalake import write_deltalake

from support import Pipe, parquet, query
from support.forms import Lake
from support.upstream import commits_in, follow

TYPES = {"int": pa.int32(), "varchar": pa.string(), "double": pa.float64()}


def schema_of(columns):
    """Takes text such as "id int, s varchar"."""
    return pa.schema((name, TYPES[kind]) for name, kind in map(str.split, columns.split(",")))


def table_of(rows, schema):
    return pa.Table.from_arrays(
        [pa.array([row[i] for row in rows], f.type) for i, f in enumerate(schema)], schema=schema
    )


def rows_of(table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def comparable(rows):
    """Real numbers may differ by rounding, and a whole number may be stored as a decimal."""

    def plain(value):
        if isinstance(value, float) and math.isfinite(value):
            return float(f"{value:.9g}")
        if isinstance(value, Decimal) and value == value.to_integral():
            return int(value)
        return json.dumps(value, default=str) if isinstance(value, list | dict) else value

    return Counter(tuple(map(plain, row)) for row in rows)


def in_utc(row):
    return [value.replace(tzinfo=value.tzinfo or UTC) if isinstance(value, datetime) else value for value in row]


def random_states(dice, schemas, steps, new_row, folders=()):
    """The rows of each table after each step. It stays the same, gains rows or, unless it is a folder, loses some."""
    states = [{name: [new_row(name) for _ in range(dice.randint(1, 6))] for name in schemas}]
    for _ in range(steps):
        state = {}
        for name, rows in states[-1].items():
            what = (
                dice.choice(["nothing", "inserts", "inserts", "changes", "changes", "changes"]) if rows else "inserts"
            )
            odds = dice.choice([0.2, 0.2, 0.5, 1]) if what == "changes" and name not in folders else 0
            kept = [row for row in rows if dice.random() >= odds]
            added = 0 if what == "nothing" else dice.randint(what == "inserts", 5)
            state[name] = kept + [new_row(name) for _ in range(added)]
        states.append(state)
    return states


class Replay:
    """Sources that go through `states`. Those in `folders` may only gain rows, and the others are Delta tables."""

    def __init__(self, folder, schemas, states, folders=(), cut=1):
        """Each batch after the first takes `cut` steps."""
        assert cut == 1 or not folders
        self.folder, self.schemas, self.states, self.folders, self.cut = folder, schemas, states, folders, cut
        self.sources = {name: Pipe(folder / "sources" / name) for name in schemas}
        self.pipelines = []
        self.judge = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
        self.judge.execute("SET TimeZone = 'UTC'")
        self.write(0)

    def write(self, step):
        self.judge.execute(f"ATTACH ':memory:' AS step_{step}")
        for name, source in self.sources.items():
            rows, before = self.states[step][name], self.states[step - 1][name] if step else []
            self.judge.register("given", table_of(rows, self.schemas[name]))
            self.judge.execute(f"CREATE TABLE step_{step}.{name} AS FROM given")
            has_grown = len(rows) > len(before) and rows[: len(before)] == before
            table = table_of(rows[len(before) :] if has_grown or name in self.folders else rows, self.schemas[name])
            if name in self.folders:
                source.put(f"{step:03}.parquet", parquet(table))
            else:
                # A table that is written again with the same rows keeps its commits in step with the other sources.
                write_deltalake(source.target, table, mode="append" if has_grown else "overwrite")

    def add(self, sql, form="delta", expected=None, **target):
        """Adds a pipeline, and runs its first batch. `expected` is SQL for its rows, if they are not those of `sql`."""
        pipe = Pipe(self.folder / f"pipeline-{len(self.pipelines)}")
        lake = Lake(pipe, form, **target)
        words = set(sql.replace("(", " ").replace(")", " ").replace(",", " ").replace(";", " ").split())
        lake.names, lake.sql, lake.expected = [name for name in self.schemas if name in words], sql, expected or sql
        sources = [
            {"name": name, "path": self.sources[name].source}
            if name in self.folders
            else {"name": name, "path": self.sources[name].target, "changes": "apply", "max_commits": self.cut}
            for name in lake.names
        ]
        follow(pipe, *sources, sql=sql, target=lake.target, batch={"max_files": 1} if self.folders else None)
        lake.log = self.run(lake).stderr
        self.check(lake, 0, pipe.arrow() if lake.format == "delta" else None)
        self.pipelines.append(lake)
        return lake

    def run(self, lake, *arguments):
        result = lake.pipe.run("--json", *arguments, code=(0, 1, 2, 4))
        assert result.returncode == 0, f"{lake.sql}\n{result.stderr}"
        return result

    def check(self, lake, step, table):
        # A rollback drops any views and macros of the SQL.
        self.judge.execute(f"USE step_{step}; BEGIN")
        rows = self.judge.execute(lake.expected).fetchall()
        # Hudi stores a time that has no zone as one in UTC.
        expected = comparable(map(in_utc, rows) if lake.format == "hudi" else rows)
        self.judge.execute("ROLLBACK")
        found = comparable(rows_of(table) if table is not None else [tuple(row.values()) for row in lake.rows()])
        assert found == expected, (
            f"{lake.sql}\nafter step {step}: lacks {expected - found}, has extra {found - expected}"
        )

    def finish(self):
        """Writes the rest of the history. Each pipeline then gets `commits`, of its later batches, and `log`."""
        for step in range(1, len(self.states)):
            self.write(step)
        for lake in self.pipelines:
            steps = self.steps_with_commits(lake.names)
            lake.commits = []
            if lake.format == "delta":
                result = self.run(lake)
                lake.commits, lake.log = commits_in(result), lake.log + result.stderr
                for step, commit in zip(steps, lake.commits, strict=True):
                    self.check(lake, step, query(lake.pipe.table(commit["version"])))
                continue
            for step in steps:
                result = self.run(lake, "--max-batches", "1")
                lake.commits, lake.log = lake.commits + commits_in(result), lake.log + result.stderr
                self.check(lake, step, None)

    def steps_with_commits(self, names):
        last = len(self.states) - 1
        changes = {
            step
            for step in range(1, last + 1)
            if any(Counter(self.states[step][name]) != Counter(self.states[step - 1][name]) for name in names)
        }
        return sorted({min(math.ceil(step / self.cut) * self.cut, last) for step in changes})


def strategies_of(lake):
    """Those that the batches after the first have used."""
    return {name for commit in lake.commits for name, steps in commit["strategies"].items() if steps}
