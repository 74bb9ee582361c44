"""A continuous run, seen through its log and its status server."""

import http.client
import json
import re
import threading

from support import wait_until


class Watched:
    def __init__(self, pipe, *arguments, listen="0", **options):
        self.process = pipe.start("--listen", listen, *arguments, **options)
        self.log = ""
        self.reader = threading.Thread(target=self._read_log)
        self.reader.start()
        wait_until(lambda: "listening on" in self.log or not self.reader.is_alive())
        found = re.search(r"listening on (http://[\d.]+:(\d+)/)", self.log)
        assert found, self.log
        self.url, self.port = found[1], int(found[2])

    def _read_log(self):
        for line in self.process.stderr:
            self.log += line

    def request(self, path, method="GET", **headers):
        """Gives the reply, with its body as `text`."""
        assert self.process.poll() is None, self.log
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=20)
        connection.request(method, path, headers=headers)
        reply = connection.getresponse()
        reply.text = reply.read().decode()
        connection.close()
        return reply

    def status(self):
        return json.loads(self.request("/status").text)

    def is_ready(self):
        return self.request("/readyz").status == 200

    def await_rows(self, count, seconds=60):
        """That this run has committed."""
        try:
            wait_until(lambda: self.status()["totals"]["rows"] >= count, seconds)
        except AssertionError as failure:
            raise AssertionError(f"{count} rows did not come:\n{self.log}") from failure
        assert self.status()["totals"]["rows"] == count

    def wait(self, seconds=60):
        """Gives the exit code."""
        self.process.wait(seconds)
        self.reader.join()
        return self.process.returncode

    def stop(self):
        self.process.terminate()
        return self.wait()

    def kill(self):
        self.process.kill()
        self.wait()
        self.process.stdout.close()
        self.process.stderr.close()
