import gzip
import json
import random
import threading
import time
import urllib.parse
import zlib

import pytest

from support import Pipe, lakefeed, lines, numbered, run_unit_tests
from support.servers import KEY, SECRET, free_port


def test_store_contract(s3_pipe):
    run_unit_tests("StoreContract.*", s3_pipe.env | {"LAKEFEED_TEST_STORE": s3_pipe.target})
    assert s3_pipe.bucket.keys("out/")


def test_foreign_upload_that_was_begun_with_checksums(s3_pipe, proxy):
    bucket = s3_pipe.bucket

    def begin_with_checksums(request):
        if "?uploads" not in request.path:
            return None
        key = urllib.parse.unquote(request.path.split("?")[0]).removeprefix(f"/{bucket.name}/")
        begun = bucket.client.create_multipart_upload(Bucket=bucket.name, Key=key, ChecksumAlgorithm="SHA256")
        return 200, f"<Result><UploadId>{begun['UploadId']}</UploadId></Result>".encode()

    proxy.fault = begin_with_checksums
    run_unit_tests("StoreContract.*Foreign*", s3_pipe.env | {"LAKEFEED_TEST_STORE": s3_pipe.target})
    [key] = bucket.keys("out/")
    assert "ChecksumSHA256" in bucket.client.head_object(Bucket=bucket.name, Key=key, ChecksumMode="ENABLED")


def test_large_file_through_a_store_that_fails_now_and_then(s3_pipe, proxy):
    dice = random.Random(1)
    rows = [{"id": n, "noise": dice.randbytes(200).hex()} for n in range(100_000)]
    s3_pipe.put("big.json", lines(*rows))
    proxy.fault = lambda request: dice.choice([None] * 9 + ["refuse", "lose the reply", "cut the reply"])
    s3_pipe.run("--threads", "1")
    assert s3_pipe.arrow().sort_by("id").to_pylist() == rows
    assert sum(method == "PUT" and "partNumber" in path for method, path, _ in proxy.requests) >= 3
    assert sum("Range" in headers for _, _, headers in proxy.requests) >= 8


def test_many_small_files_in_many_folders(s3_pipe):
    for n in range(150):
        s3_pipe.put(f"day={n % 70}/a b+{n}%.json", numbered(n, n + 1))
    s3_pipe.put("day=1/_SUCCESS", "x")
    s3_pipe.put("day=1/", "")
    s3_pipe.run()
    assert sorted((row["id"], row["day"]) for row in s3_pipe.rows()) == [(n, n % 70) for n in range(150)]


def test_splits_that_are_opened_ahead_give_what_local_ones_do(s3_pipe, tmp_path):
    dice = random.Random(2)

    def noisy(first, end):
        return lines(*({"id": n, "noise": dice.randbytes(dice.randrange(300)).hex()} for n in range(first, end)))

    files = {
        "a.json": noisy(0, 20_000) + "{broken\n" + noisy(20_000, 30_000),
        "b.csv": "id,noise\n" + "".join(f"{n},x{dice.randbytes(150).hex()}\n" for n in range(30_000, 45_000)),
        "c.json.gz": gzip.compress(noisy(45_000, 54_000).encode(), 1),
        "d.json.gz": gzip.compress(noisy(54_000, 54_010).encode())[:-20],
        "e.json": noisy(54_010, 54_020),
    }
    results = []
    for pipe in (Pipe(tmp_path / "local"), s3_pipe):
        pipe.configure(batch={"max_bytes": "8MiB"}, bad_data="drop", columns={"id": "bigint", "noise": "varchar"})
        for name, content in files.items():
            pipe.put(name, content)
        assert "a.json, line 20001" in pipe.run("--threads", "3").stderr
        results.append(pipe.arrow().sort_by("id"))
    assert results[0]["id"].to_pylist() == [*range(54_000), *range(54_010, 54_020)]
    assert results[0] == results[1]


def test_requests_overlap_but_no_file_comes_before_the_note(s3_pipe, proxy):
    read_beside_note, early_files, noted = threading.Event(), [], threading.Event()

    def hold_note(request):
        if request.command == "PUT" and request.path.endswith(".begun") and not noted.is_set():
            assert read_beside_note.wait(20)
            time.sleep(0.5)
            noted.set()
        elif "Range" in request.headers and not noted.is_set():
            read_beside_note.set()
        elif "part-" in request.path and not noted.is_set():
            early_files.append(request.path)

    s3_pipe.configure(columns={"id": "bigint"}, target={"rolling": {"size": "1KiB"}})
    s3_pipe.put("a.json", numbered(0, 2000))
    proxy.fault = hold_note
    s3_pipe.run()
    assert (noted.is_set(), early_files, s3_pipe.ids()) == (True, [], list(range(2000)))


def test_store_that_ignores_the_condition_is_refused(s3_pipe, proxy):
    proxy.fault = lambda request: "ignore the condition"
    s3_pipe.put("a.json", numbered(0, 1))
    assert "create-if-absent" in s3_pipe.run(code=2).stderr
    assert "create-if-absent" in s3_pipe.command("validate", code=2).stderr
    assert not s3_pipe.exists()


def test_store_that_is_down(s3_pipe):
    s3_pipe.env["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{free_port()}"
    assert "try again later" in s3_pipe.run(code=3).stderr


def test_wrong_credentials_and_missing_bucket(s3_pipe):
    s3_pipe.env["AWS_SECRET_ACCESS_KEY"] = "a-wrong-secret"
    message = s3_pipe.run(code=2).stderr
    assert "credentials" in message and "a-wrong-secret" not in message
    s3_pipe.env["AWS_SECRET_ACCESS_KEY"] = SECRET
    result = lakefeed(
        "run", "--from", s3_pipe.source, "--to", "s3://no-such-bucket/t", "--once", code=2, env=s3_pipe.env
    )
    assert "NoSuchBucket" in result.stderr


def test_endpoint_region_and_profile(s3_pipe, minio, tmp_path):
    (tmp_path / "credentials").write_text(f"[lake]\naws_access_key_id={KEY}\naws_secret_access_key={SECRET}\n")
    s3_pipe.env = {"AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "credentials"), "LAKE_URL": minio.url}
    s3_pipe.env |= {"AWS_ACCESS_KEY_ID": "other", "AWS_SECRET_ACCESS_KEY": "other"}
    storage = {"endpoint": "${LAKE_URL}", "region": "us-east-1", "profile": "lake", "path_style": True}
    assert s3_pipe.load(numbered(0, 1), storage=storage, target={"storage": storage}) == [{"id": 0}]
    flags = ["--storage", f"endpoint={minio.url}", "--storage", "profile=lake"]
    assert json.loads(lakefeed("status", s3_pipe.target, "--json", *flags, env=s3_pipe.env).stdout)["rows"] == 1


def test_bucket_in_the_host_name_as_on_aws(s3_pipe, minio):
    # curl takes any name under localhost for the loopback address.
    storage = {"endpoint": f"http://localhost:{minio.port}", "path_style": False}
    assert s3_pipe.load(numbered(0, 1), storage=storage, target={"storage": storage}) == [{"id": 0}]


def test_anonymous_source(s3_pipe, minio, tmp_path):
    name = s3_pipe.bucket.name
    statement = {"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"]}
    statement["Resource"] = [f"arn:aws:s3:::{name}", f"arn:aws:s3:::{name}/*"]
    minio.client.put_bucket_policy(Bucket=name, Policy=json.dumps({"Version": "2012-10-17", "Statement": [statement]}))
    s3_pipe.put("a.json", numbered(0, 3))
    arguments = [
        "run",
        "--from",
        s3_pipe.source,
        "--to",
        tmp_path / "t",
        "--once",
        "--storage",
        f"endpoint={minio.url}",
    ]
    assert "no AWS credentials" in lakefeed(*arguments, code=2).stderr
    assert "3 rows" in lakefeed(*arguments, "--storage", "anonymous=true").stdout


@pytest.mark.parametrize("storage", [{"sse": "AES256"}, {"sse": "aws:kms", "kms_key_id": "test-key"}])
def test_encryption_and_requester_pays(s3_pipe, proxy, storage):
    assert s3_pipe.load(numbered(0, 1), target={"storage": storage | {"requester_pays": True}}) == [{"id": 0}]
    for key in s3_pipe.bucket.keys("out/"):
        head = s3_pipe.bucket.client.head_object(Bucket=s3_pipe.bucket.name, Key=key)
        assert head["ServerSideEncryption"] == storage["sse"]
    assert all(headers["x-amz-request-payer"] == "requester" for _, path, headers in proxy.requests if "/out/" in path)


def test_role_is_assumed(s3_pipe, proxy):
    bodies = []
    proxy.fault = lambda request: bodies.append(request.body)
    storage = {"role_arn": "arn:aws:iam::123456789012:role/lake", "external_id": "outside"}
    s3_pipe.env["AWS_ENDPOINT_URL_STS"] = proxy.url
    assert s3_pipe.load(numbered(0, 1), target={"storage": storage}) == [{"id": 0}]
    assert any(b"Action=AssumeRole" in body and b"ExternalId=outside" in body for body in bodies)
    assert all("x-amz-security-token" in headers for _, path, headers in proxy.requests if "/out/" in path)


def test_large_file_is_moved_in_parts_inside_the_store(s3_pipe, proxy):
    data = b"".join(b'{"id": %d}%s\n' % (n, b" " * 2**16) for n in range(2100))
    s3_pipe.configure(after_load={"move_to": f"s3://{s3_pipe.bucket.name}/done"}).put("a b+c.json", data)
    s3_pipe.run()
    assert sum("x-amz-copy-source-range" in headers for _, _, headers in proxy.requests) == 2
    moved = s3_pipe.bucket.client.get_object(Bucket=s3_pipe.bucket.name, Key="done/a b+c.json")["Body"].read()
    assert zlib.crc32(moved) == zlib.crc32(data) and s3_pipe.bucket.keys("in/") == []
