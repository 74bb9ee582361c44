"""Backfills and moves on a Spark cluster, whose driver and executors all have this package.

The driver plans and commits. Each Spark task runs the native program on one task of the plan, so no row passes through
the JVM or Python.
"""

from __future__ import annotations

import json
import os
import re
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lakefeed._program import LOG, Command, Pipeline, Place, flags
from lakefeed._relocation import RelocateOptions, relocate_command
from lakefeed.errors import ConfigError, LakefeedError, error_for

if TYPE_CHECKING:
    from typing import Unpack

    from pyspark.sql import SparkSession

__all__ = ["relocate", "run"]

_COUNTS = (
    *("batches", "rows", "rows_updated", "rows_deleted", "skipped_sources", "input_files", "input_bytes"),
    *("output_files", "output_bytes", "bad_records", "rescued_rows"),
)
# Spark hands a task's exception to the driver as text.
_FAILURE = "lakefeed failed with "


def run(
    spark: SparkSession,
    pipeline: Pipeline,
    *,
    workers: int | None = None,
    task_bytes: str | None = None,
    memory: str | None = None,
    env: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Loads what is there. Gives the summary of `lakefeed.run`, with the number of `tasks` and any `notes`."""
    started = time.monotonic()
    cluster = _Cluster(spark)
    base = _with_text(Command.on_pipeline("plan", pipeline, [], env))
    work = _with(replace(base, name="work"), flags(threads=cluster.threads, memory=memory))
    # Variables that only the driver has go with the pipeline, which names them.
    named = re.findall(r"\$\{([^}:]+)", base.text.decode(errors="replace"))
    defaults = {name: os.environ[name] for name in named if name in os.environ}
    total: dict[str, Any] = {"event": "summary", **dict.fromkeys(_COUNTS, 0), "tasks": 0, "notes": []}
    plan = _Plan.among(_with(base, cluster.sizing(workers, task_bytes)).lines())
    while plan.tasks:
        total["tasks"] += len(plan.tasks)
        if plan.note and plan.note not in total["notes"]:
            total["notes"].append(plan.note)
        results = cluster.work(plan, _Worker(work, defaults))
        plan = _Plan.among(_run_on(replace(base, name="commit"), [plan.line, *results]))
        for summary in plan.summaries:
            total.update({name: total[name] + summary[name] for name in _COUNTS})
            LOG.info("committed %d rows", summary["rows"])
    return {**total, "duration_ms": round(1000 * (time.monotonic() - started))}


def relocate(
    spark: SparkSession,
    source: Place,
    destination: Place,
    *,
    workers: int | None = None,
    task_bytes: str | None = None,
    env: Mapping[str, str] | None = None,
    **options: Unpack[RelocateOptions],
) -> dict[str, Any]:
    """Moves a table. Gives the summary of `lakefeed.relocate`, with the number of `tasks`."""
    started = time.monotonic()
    cluster = _Cluster(spark)
    is_name = "catalog" in options and "/" not in os.fspath(source)
    base = relocate_command(source if is_name else _absolute(source), _absolute(destination), options, env)
    plan = _Plan.among(_with(base, flags(step="plan") + cluster.sizing(workers, task_bytes)).lines())
    results = cluster.work(plan, _Worker(_with(base, flags(step="work")), {}))
    summary = json.loads(_run_on(_with(base, flags(step="commit")), [plan.line, *results])[-1])
    return {**summary, "tasks": len(plan.tasks), "duration_ms": round(1000 * (time.monotonic() - started))}


@dataclass
class _Plan:
    line: str
    step: str
    note: str | None
    tasks: list[str]
    summaries: list[dict[str, Any]]  # of the commit before it

    @staticmethod
    def among(lines: Sequence[str]) -> _Plan:
        summaries: list[dict[str, Any]] = []
        for index, line in enumerate(lines):
            found = json.loads(line)
            if found["event"] == "plan":
                return _Plan(line, found["step"], found["note"], list(lines[index + 1 :]), summaries)
            summaries.append(found)
        raise error_for(1, "the lakefeed program printed no plan")


@dataclass
class _Worker:
    """What an executor does with a task."""

    command: Command
    defaults: Mapping[str, str]

    def __call__(self, task: str) -> str:
        try:
            [result] = _run_on(replace(self.command, env={**self.defaults, **os.environ, **self.command.env}), [task])
        except LakefeedError as error:
            raise RuntimeError(_FAILURE + json.dumps([error.exit_code, str(error)])) from None
        return result


class _Cluster:
    def __init__(self, spark: SparkSession) -> None:
        self.context = spark.sparkContext
        self.threads = int(self.context.getConf().get("spark.task.cpus", "1"))

    def sizing(self, workers: int | None, task_bytes: str | None) -> list[str]:
        return flags(workers=workers or max(self.context.defaultParallelism // self.threads, 1), task_bytes=task_bytes)

    def work(self, plan: _Plan, worker: _Worker) -> list[str]:
        if not plan.tasks:
            return []
        LOG.info("%s: %d tasks", plan.step, len(plan.tasks))
        try:
            return list(self.context.parallelize(plan.tasks, len(plan.tasks)).map(worker).collect())
        except Exception as error:
            if failure := re.search(re.escape(_FAILURE) + r"(\[-?\d+, .*\])", str(error)):
                raise error_for(*json.loads(failure[1])) from None
            raise


def _with(command: Command, words: Sequence[str]) -> Command:
    return replace(command, flags=[*command.flags, *words])


def _with_text(command: Command) -> Command:
    """Executors do not have the driver's pipeline file."""
    if command.text:
        return command
    file = os.path.abspath(command.operands[0])
    try:
        return replace(_with(command, flags(stdin=True)), operands=[file], text=Path(file).read_bytes())
    except OSError as error:
        raise ConfigError(f"cannot read the pipeline file {file}: {error.strerror}") from None


def _absolute(place: Place) -> str:
    return os.fspath(place) if "://" in os.fspath(place) else os.path.abspath(place)


def _run_on(command: Command, lines: Iterable[str]) -> list[str]:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="lakefeed-", suffix=".jsonl") as file:
        file.writelines(line + "\n" for line in lines)
        file.flush()
        return replace(command, operands=[*command.operands, file.name]).lines()
