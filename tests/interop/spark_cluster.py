"""A standalone Spark cluster on loopback: a master, workers of one core each, and a session."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

from pyspark_support import fetch_pyspark

from support import PROGRAM, ROOT, wait_until
from support.servers import free_port

VERSION = "4.1.4"


class Cluster:
    def __init__(self, folder, workers, settings=None, program=PROGRAM):
        self.folder, self.daemons, self.workers = folder, [], []
        self.home = fetch_pyspark(VERSION).parent
        os.environ |= {
            "SPARK_HOME": str(self.home),
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_SCALA_VERSION": "2.13",
            "SPARK_DAEMON_JAVA_OPTS": "-Dspark.master.rest.enabled=false",
            "PYSPARK_PYTHON": sys.executable,
            "LAKEFEED_PROGRAM": str(PROGRAM),
        }
        self.program = program
        port = free_port()
        self.url = f"spark://127.0.0.1:{port}"
        self.settings = {
            "spark.driver.host": "127.0.0.1",
            "spark.executor.memory": "512m",
            "spark.executorEnv.PYTHONPATH": str(ROOT / "python"),
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
        } | (settings or {})
        self.count = workers
        self.session = None
        self.port = port

    def start_daemon(self, name, *arguments):
        log = self.folder / f"daemon-{len(self.daemons)}.log"
        # Spark never runs a speculative task on the host of its twin.
        host = f"127.0.0.{len(self.daemons) + 1}"
        words = [self.home / "bin" / "spark-class", f"org.apache.spark.deploy.{name}", "--host", host]
        with log.open("w") as output:
            daemon = subprocess.Popen(
                [*words, "--webui-port", "0", *map(str, arguments)],
                env=os.environ
                | {"LAKEFEED_PROGRAM": str(self.program), "SPARK_LOCAL_IP": host, "SPARK_LOCAL_HOSTNAME": host},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.daemons.append(daemon)
        wait_until(lambda: "ALIVE" in log.read_text() or "Successfully registered" in log.read_text(), 120)
        return daemon

    def add_worker(self):
        work = self.folder / f"work-{len(self.daemons)}"
        self.workers.append(self.start_daemon("worker.Worker", "-c", 1, "-m", "512m", "-d", work, self.url))

    def await_executors(self):
        tracker = self.session.sparkContext._jsc.sc().statusTracker()
        # The driver is listed too.
        wait_until(lambda: len(tracker.getExecutorInfos()) == len(self.workers) + 1, 120)

    def kill(self, daemon):
        """As if its machine had lost power."""
        for pid in family_of(daemon.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        daemon.wait()
        self.daemons[self.daemons.index(daemon)] = None
        self.workers = [worker for worker in self.workers if worker is not daemon]

    def __enter__(self):
        from pyspark.sql import SparkSession

        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.start_daemon("master.Master", "--port", self.port)
            for _ in range(self.count):
                self.add_worker()
            self.session = SparkSession.builder.master(self.url).config(map=self.settings).getOrCreate()
            self.session.sparkContext.setLogLevel("OFF")
            self.await_executors()
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        if self.session:
            self.session.stop()
        for daemon in filter(None, self.daemons):
            self.kill(daemon)


def family_of(pid):
    """A process, and then all its descendants."""
    children = []
    with contextlib.suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(OSError):
                children += map(int, (thread / "children").read_text().split())
    return [pid, *(member for child in children for member in family_of(child))]
