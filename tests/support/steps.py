"""A scheduler for `plan`, `work` and `commit`."""

import json
import uuid

from support import lakefeed

ONE_SPLIT_EACH = ("--task-bytes", "1B")


class Plan:
    def __init__(self, output):
        lines = output.splitlines()
        events = [json.loads(line) for line in lines]
        self.summaries = [event for event in events if event["event"] == "summary"]
        self.line, *self.tasks = lines[len(self.summaries) :]
        self.head = events[len(self.summaries)]
        self.step = self.head["step"]
        assert self.head["tasks"] == len(self.tasks)


class Steps:
    def __init__(self, pipe):
        self.pipe = pipe
        self.plans = []
        self.printed = ""

    def words(self, step):
        return [step, self.pipe.file]

    def file_of(self, lines):
        file = self.pipe.folder / f"{uuid.uuid4()}.lines"
        file.write_text("".join(line + "\n" for line in lines))
        return file

    def take(self, step, *arguments, code=0):
        result = lakefeed(*self.words(step), *arguments, code=code, env=self.pipe.env)
        self.printed += result.stdout
        self.log = result.stderr
        return result.stdout

    def plan(self, *flags):
        self.plans.append(Plan(self.take("plan", *(flags or ONE_SPLIT_EACH))))
        return self.plans[-1]

    def work(self, tasks, code=0):
        return self.take("work", self.file_of(tasks), code=code).splitlines()

    def commit(self, plan, results, code=0):
        output = self.take("commit", self.file_of([plan.line]), self.file_of(results), code=code)
        if code == 0:
            self.plans.append(Plan(output))
        return self.plans[-1]

    def finish(self, plan):
        while plan.tasks:
            assert len(self.plans) < 30
            plan = self.commit(plan, self.work(plan.tasks))

    def until_writing(self):
        plan = self.plan()
        while plan.step in ("survey", "rehearse"):
            plan = self.commit(plan, self.work(plan.tasks))
        return plan

    def drain(self, *flags):
        """Gives the steps that it took."""
        self.plans = []
        self.finish(self.plan(*flags))
        return [plan.step for plan in self.plans[:-1]]


class MoveSteps(Steps):
    def __init__(self, pipe, *arguments):
        super().__init__(pipe)
        self.arguments = arguments

    def words(self, step):
        return ["relocate", *self.arguments, "--json", "--step", step]

    def commit(self, plan, results, code=0):
        output = self.take("commit", self.file_of([plan.line, *results]), code=code)
        return json.loads(output) if code == 0 else None
