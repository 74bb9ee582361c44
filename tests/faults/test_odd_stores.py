"""S3 and its look-alikes on a bad day, or with rules of their own."""

import base64
import hashlib
import json
import random
import time

import pytest

from support import lines, numbered, wait_until
from support.files import Folder
from support.servers import PAGE
from support.targets import Delta, Files, Hudi, kinds


def once(is_it, fault):
    """A proxy's fault, for the first request that `is_it` chooses. `left` is empty once that has come."""

    def inject(request):
        return inject.left.pop() if inject.left and is_it(request) else None

    inject.left = [fault]
    return inject


def is_completion(request):
    return request.command == "POST" and "uploadId=" in request.path


@pytest.mark.parametrize("body", [b"", b" \n"])
@kinds(Files, Hudi)
def test_a_completion_without_an_etag_is_no_success(s3_pipe, proxy, kind, body):
    dice = random.Random(1)
    s3_pipe.configure(target=kind.settings(s3_pipe))
    s3_pipe.put("a.json", lines(*({"id": n, "text": dice.randbytes(1200).hex()} for n in range(9500))))
    proxy.fault = once(lambda request: is_completion(request) and ".parquet" in request.path, (200, body))
    s3_pipe.run()
    assert proxy.fault.left == [] and kind.read_ids(s3_pipe) == list(range(9500))


def test_input_stays_until_its_copy_is_proven(s3_pipe, proxy):
    s3_pipe.configure(after_load={"move_to": f"s3://{s3_pipe.bucket.name}/done"}).put("a.json", numbered(0, 3))
    proxy.fault = once(lambda request: "x-amz-copy-source" in request.headers, (200, b""))
    s3_pipe.run()
    assert proxy.fault.left == [] and s3_pipe.bucket.keys("done/") == ["done/a.json"]
    assert s3_pipe.bucket.keys("in/") == []


@pytest.mark.parametrize("body", [b"", PAGE])
def test_a_listing_that_is_none_is_no_empty_folder(s3_pipe, proxy, body):
    s3_pipe.put("a.json", numbered(0, 3))
    proxy.fault = once(lambda request: "prefix=in%2F" in request.path, (200, body))
    s3_pipe.run()
    assert proxy.fault.left == [] and s3_pipe.ids() == [0, 1, 2]


def test_listings_that_stay_empty_are_an_outage(s3_pipe, proxy):
    s3_pipe.put("a.json", numbered(0, 3))
    proxy.fault = lambda request: (200, b"") if "prefix=in%2F" in request.path else None
    assert "cannot list" in s3_pipe.run(code=3).stderr


@kinds(Delta, Files, Hudi)
def test_every_upload_has_the_checksum_that_object_lock_asks_for(s3_pipe, proxy, kind):
    def require_checksum(request):
        if request.command != "PUT" or "x-amz-copy-source" in request.headers:
            return None
        if request.headers["Content-MD5"] == base64.b64encode(hashlib.md5(request.body).digest()).decode():
            return None
        return 400, b"<Error><Code>InvalidRequest</Code><Message>Content-MD5 is required</Message></Error>"

    proxy.fault = require_checksum
    s3_pipe.configure(target=kind.settings(s3_pipe)).put("a.json", numbered(0, 3))
    s3_pipe.run()
    assert kind.read_ids(s3_pipe) == [0, 1, 2]


def test_settle_applies_to_a_bucket_where_it_is_set(s3_pipe, proxy, running):
    s3_pipe.configure(settle="3s", after_load="delete").put("a.csv", "id,v\n1,10\n2,2")
    process = running(s3_pipe, "--once")
    wait_until(lambda: any("prefix=in%2F" in path for _, path, _ in proxy.requests))
    time.sleep(0.7)
    s3_pipe.put("a.csv", "id,v\n1,10\n2,20\n")
    assert process.wait(60) == 0
    s3_pipe.run()
    assert s3_pipe.rows() == [{"id": 1, "v": 10}, {"id": 2, "v": 20}]


def test_input_is_kept_when_another_engine_overwrites_the_commit(s3_pipe, proxy):
    s3_pipe.load(numbered(0, 1), after_load="delete")
    s3_pipe.put("b.json", numbered(1, 2))
    name = f"out/_delta_log/{1:020}.json"

    def overwrite():
        s3_pipe.bucket.put(name, json.dumps({"commitInfo": {"operation": "WRITE"}}).encode())

    proxy.fault = once(lambda request: request.command == "PUT" and request.path.endswith(name), overwrite)
    s3_pipe.run(code=4)
    assert proxy.fault.left == [] and s3_pipe.bucket.keys("in/") == ["in/b.json"]


def test_an_idle_run_releases_its_input(pipe, running):
    pipe.configure(after_load="delete", batch={"interval": "1h"}).put("a.json", numbered(0, 1))
    running(pipe)
    wait_until(lambda: list(pipe.input.iterdir()) == [])
    assert pipe.ids() == [0]


def archive(proxy, name):
    error = b"<Error><Code>InvalidObjectState</Code><Message>Not valid for the storage class</Message></Error>"
    proxy.fault = lambda request: (403, error) if request.command == "GET" and request.path.endswith(name) else None


def test_an_archived_object_is_a_bad_file_until_it_is_restored(s3_pipe, proxy):
    for n, name in enumerate("abc"):
        s3_pipe.put(f"{name}.json", numbered(n, n + 1))
    archive(proxy, "in/b.json")
    stop = s3_pipe.run(code=4).stderr
    assert "b.json is archived" in stop and "credentials" not in stop
    assert "archived" in s3_pipe.configure(bad_data="quarantine", after_load="delete").run().stderr
    s3_pipe.run()
    assert s3_pipe.ids() == [0, 2] and s3_pipe.bucket.keys("in/") == ["in/b.json"]
    proxy.fault = lambda request: None
    s3_pipe.run()
    assert s3_pipe.ids() == [0, 1, 2] and s3_pipe.bucket.keys("in/") == []


def test_a_store_that_refuses_a_tag_in_quotes(s3_pipe, proxy):
    error = b"<Error><Code>PreconditionFailed</Code></Error>"
    proxy.fault = lambda request: (
        (412, error) if request.command == "PUT" and request.headers.get("If-Match", "").startswith('"') else None
    )
    s3_pipe.configure(target={"format": "json"})
    for n in range(3):
        s3_pipe.put(f"{n}.json", numbered(n, n + 1))
        s3_pipe.run()
    assert Folder(s3_pipe).ids() == [0, 1, 2]


def test_the_parts_of_a_plain_file_have_one_size(s3_pipe, proxy):
    dice, sizes = random.Random(1), []
    proxy.fault = lambda request: sizes.append(len(request.body)) if "partNumber" in request.path else None
    s3_pipe.configure(target={"format": "json"}, batch={"max_files": 1})
    for n, megabytes in enumerate([6, 2, 13, 4, 7]):
        s3_pipe.put(f"{n}.json", lines({"id": n, "text": dice.randbytes(megabytes << 19).hex()}))
    s3_pipe.run()
    assert len(sizes) > 2 and len(set(sizes[:-1])) == 1 and Folder(s3_pipe).ids() == list(range(5))
