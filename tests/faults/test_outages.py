"""Stores, catalogs and credentials that fail under a run. unit/guarantees_test.cc has an outage at each operation."""

import json
import time

import boto3
import psycopg2
import pytest

from support import Pipe, numbered, wait_until
from support.catalog_servers import PASSWORD, Postgres
from support.servers import KEY, SECRET, Bucket, Minio
from support.targets import Delta, Files, Hudi, IcebergPath, IcebergPostgres, IcebergRest, kinds


def s3_error(status, code):
    return status, f"<Error><Code>{code}</Code><Message>injected</Message></Error>".encode()


@pytest.fixture
def own_minio(tmp_path):
    server = Minio(tmp_path / "minio")
    yield server
    server.stop()


@pytest.fixture
def own_postgres():
    server = Postgres()
    yield server
    server.stop()


@pytest.mark.full_except("briefly")
@pytest.mark.parametrize("seconds, retries", [(2, 1), (60, 5)], ids=["briefly", "for a minute"])
def test_minio_and_postgres_are_stopped(own_minio, own_postgres, watched, tmp_path, seconds, retries):
    lanes = []
    for n, make in enumerate([Delta, IcebergPath, Hudi, Files, IcebergPostgres]):
        kind = make(lambda _: own_postgres)
        # Files arrive on the disk, and so go on arriving. The last table is there too, and lacks only its catalog.
        landing = Pipe(tmp_path / f"landing{n}")
        pipe = Pipe(tmp_path / str(n), None if make is IcebergPostgres else Bucket(own_minio))
        pipe.source = landing.source
        pipe.configure(target=kind.settings(pipe), batch={"max_files": 5})
        lanes.append((kind, landing, pipe, watched(pipe)))
    reader = Pipe(tmp_path / "reader", Bucket(own_minio))
    reader.target = str(tmp_path / "reader" / "out")
    reader.configure().put("a.json", numbered(0, 5))
    reading = watched(reader)
    runs = [reading, *(run for *_, run in lanes)]

    def arrive(n):
        for _, landing, *_ in lanes:
            landing.put(f"{n:03}.json", numbered(100 * n, 100 * n + 100))

    arrive(0)
    reading.await_rows(5)
    for run in runs[1:]:
        run.await_rows(100)
    arrive(1)
    time.sleep(0.1)  # into the middle of these batches
    own_minio.stop()
    own_postgres.halt()
    late = watched(Pipe(tmp_path / "late").configure(path=reader.source, storage={}), under=as_env(own_minio.env))
    for n in range(2, 22):
        arrive(n)
        time.sleep(seconds / 20)
    if seconds < 60:
        wait_until(lambda: all("waits and tries again" in run.log for run in [*runs, late]))
        wait_until(lambda: all(run.status()["totals"]["retries"] > retries for run in [*runs, late]))
    for run in [*runs, late]:
        status = run.status()
        assert (run.request("/readyz").status, run.request("/healthz").status) == (503, 200), run.log
        assert status["state"] == "waiting" and status["trouble"] and status["sources"][0]["lag_ms"] > 750 * seconds
        assert status["totals"]["retries"] > retries and status["totals"]["outages"] == 1
        assert 1 <= run.log.count("waits and tries again") < 20 and SECRET not in run.log
    assert reading.status()["sources"][0]["failures"] > 0

    own_minio.start()
    own_postgres.start()
    reader.put("b.json", numbered(5, 9))
    for run in (reading, late):
        run.await_rows(9)
    for run in runs[1:]:
        run.await_rows(2200)
    for run in [*runs, late]:
        wait_until(run.is_ready)
        assert run.stop() == 0 and "going on, after" in run.log
    for kind, _, pipe, _ in lanes:
        assert kind.read_ids(pipe) == list(range(2200))
    reader.bucket = None
    assert reader.ids() == list(range(9))


def as_env(variables):
    return ["env", *(f"{name}={value}" for name, value in variables.items())]


def test_throttling_turns_it_unready_and_a_stop_is_heeded(s3_pipe, proxy, watched):
    run = watched(s3_pipe)
    wait_until(run.is_ready)
    proxy.fault = lambda request: s3_error(503, "SlowDown")
    wait_until(lambda: not run.is_ready())
    proxy.fault = lambda request: None
    s3_pipe.put("a.json", numbered(0, 2))
    run.await_rows(2)
    assert run.is_ready() and run.status()["totals"]["retries"] > 2
    # The listing that was held up brings no long rest, which would be five times its two seconds.
    s3_pipe.put("b.json", numbered(2, 3))
    run.await_rows(3, seconds=9)
    proxy.fault = lambda request: s3_error(503, "SlowDown")
    wait_until(lambda: not run.is_ready())
    assert run.stop() == 0


@kinds(IcebergRest)
def test_catalog_that_hangs_throttles_as_glue_does_or_shows_a_page(pipe, kind, watched):
    proxy = kind.commit_proxy()
    settings = kind.settings(pipe)
    settings["catalog"]["timeout"] = "3s"
    pipe.configure(target=settings).put("a.json", numbered(0, 1))
    run = watched(pipe)
    run.await_rows(1)
    moments = []

    def once(fault):
        def inject(request):
            moments.append(time.monotonic())
            return fault() if len(moments) == 1 else None

        moments.clear()
        return inject

    faults = [
        lambda: time.sleep(4),
        lambda: (400, b"{}", ("x-amzn-ErrorType", "ThrottlingException:")),
        lambda: (200, b"<html>Down for maintenance</html>"),
        lambda: (429, b"{}", ("Retry-After", "2")),
    ]
    for n, fault in enumerate(faults, 1):
        proxy.fault = once(fault)
        pipe.put(f"{n}.json", numbered(n, n + 1))
        run.await_rows(n + 1)
        time.sleep(0.5)
    assert moments[1] - moments[0] >= 2
    assert run.stop() == 0 and kind.read_ids(pipe) == list(range(5))


def test_postgres_that_has_no_connection_to_spare_or_only_reads_is_waited_for(pipe, own_postgres, watched):
    kind, uri = IcebergPostgres(lambda _: own_postgres), own_postgres.uri.replace("//lakefeed:", "//ordinary:")
    administrator = psycopg2.connect(own_postgres.uri)
    administrator.autocommit = True
    administer = administrator.cursor().execute
    administer("CREATE ROLE ordinary LOGIN PASSWORD %s; GRANT ALL ON SCHEMA public TO ordinary", [PASSWORD])
    pipe.configure(target=kind.settings(pipe) | {"catalog": {"uri": uri}}).put("a.json", numbered(0, 1))
    others = []
    with pytest.raises(psycopg2.OperationalError, match="connection slots"):
        while True:
            others.append(psycopg2.connect(uri))
    run = watched(pipe)
    wait_until(lambda: run.status()["totals"]["retries"] > 1)

    administer("ALTER ROLE ordinary SET default_transaction_read_only = on")
    for other in others:
        other.close()
    wait_until(lambda: "read-only" in (run.status()["trouble"] or ""))
    administer("ALTER ROLE ordinary RESET ALL")
    run.await_rows(1)
    assert run.stop() == 0 and kind.read_ids(pipe) == [0]


def temporary_keys(minio):
    sts = boto3.client("sts", "us-east-1", endpoint_url=minio.url, aws_access_key_id=KEY, aws_secret_access_key=SECRET)
    keys = sts.assume_role(RoleArn="arn:aws:iam::123456789012:role/lake", RoleSessionName="test")["Credentials"]
    names = {"aws_access_key_id": "AccessKeyId", "aws_secret_access_key": "SecretAccessKey"}
    return {name: keys[given] for name, given in (names | {"aws_session_token": "SessionToken"}).items()}


def expire(proxy, keys):
    def refuse(request):
        return s3_error(400, "ExpiredToken") if keys["aws_access_key_id"] in request.headers["Authorization"] else None

    proxy.fault = refuse


def test_expired_credentials_are_waited_for_where_they_can_be_renewed(s3_pipe, minio, proxy, watched, tmp_path):
    def hand_out(keys):
        (tmp_path / "new").write_text("[default]\n" + "".join(f"{name}={value}\n" for name, value in keys.items()))
        (tmp_path / "new").replace(tmp_path / "credentials")
        return keys

    first = hand_out(temporary_keys(minio))
    usual = {"AWS_ENDPOINT_URL": proxy.url, "AWS_REGION": "us-east-1"}
    s3_pipe.env = usual | {"AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "credentials")}
    s3_pipe.put("a.json", numbered(0, 1))
    run = watched(s3_pipe)
    run.await_rows(1)
    expire(proxy, first)
    s3_pipe.put("b.json", numbered(1, 2))
    wait_until(lambda: run.log.count("waits and tries again") >= 3)
    assert not run.is_ready() and "ExpiredToken" in run.log and first["aws_session_token"] not in run.log
    second = hand_out(temporary_keys(minio))
    run.await_rows(2)
    assert run.stop() == 0 and s3_pipe.ids() == [0, 1]

    # Nothing can change a process's environment.
    s3_pipe.env = usual | {name.upper(): value for name, value in second.items()}
    run = watched(s3_pipe)
    wait_until(run.is_ready)
    expire(proxy, second)
    assert run.wait() == 2 and "check the credentials" in run.log


def test_credentials_that_never_worked_or_lack_a_right_end_the_run(s3_pipe, proxy, tmp_path):
    (tmp_path / "credentials").write_text(f"[default]\naws_access_key_id={KEY}\naws_secret_access_key={SECRET}\n")
    s3_pipe.env = {"AWS_ENDPOINT_URL": proxy.url, "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "credentials")}
    s3_pipe.put("a.json", numbered(0, 1))
    proxy.fault = lambda request: s3_error(403, "AccessDenied")
    assert "waits" not in s3_pipe.command("run", code=2).stderr
    proxy.fault = lambda request: s3_error(403, "AccessDenied") if "/part-" in request.path else None
    assert "permissions" in s3_pipe.command("run", code=2).stderr


def test_role_whose_service_is_down_is_an_outage(s3_pipe, proxy):
    s3_pipe.configure(storage={"role_arn": "arn:aws:iam::123456789012:role/lake"})
    for status, code in ((503, 3), (403, 2)):
        proxy.fault = lambda request, status=status: (status, b"") if b"AssumeRole" in request.body else None
        assert "cannot assume the role" in s3_pipe.run(code=code).stderr


def test_profile_that_names_a_role_or_a_process_runs_as_that(s3_pipe, minio, proxy, tmp_path):
    printed = json.dumps({"Version": 1, "AccessKeyId": KEY, "SecretAccessKey": SECRET})
    (tmp_path / "keys.json").write_text(printed)
    (tmp_path / "config").write_text(
        f"[profile own]\ncredential_process = cat {tmp_path}/keys.json\n"
        "[profile lake]\nrole_arn = arn:aws:iam::123456789012:role/lake\nsource_profile = own\n"
        "[profile circle]\nrole_arn = arn:aws:iam::123456789012:role/lake\nsource_profile = circle\n"
    )
    s3_pipe.env |= {"AWS_CONFIG_FILE": str(tmp_path / "config"), "AWS_ACCESS_KEY_ID": "another-identity"}
    for n, (profile, has_token) in enumerate([("own", False), ("lake", True)]):
        proxy.requests.clear()
        s3_pipe.put(f"{n}.json", numbered(n, n + 1))
        s3_pipe.run("--storage", f"profile={profile}")
        tokens = {"x-amz-security-token" in headers for _, path, headers in proxy.requests if "/out/" in path}
        assert tokens == {has_token}
    assert "circle" in s3_pipe.run("--storage", "profile=circle", code=2).stderr
    assert s3_pipe.ids() == [0, 1]


def test_what_waiting_cannot_cure_is_not_waited_for(s3_pipe, proxy):
    s3_pipe.env["AWS_ENDPOINT_URL"] = "http://not_a..host.localhost"
    assert "try again later" not in s3_pipe.command("run", code=2).stderr


def test_listing_that_cannot_go_on_is_not_taken_for_whole(s3_pipe, proxy):
    s3_pipe.put("a.json", numbered(0, 1))
    proxy.rewrite = lambda request, status, body: body.replace(b"<IsTruncated>false", b"<IsTruncated>true")
    assert "only a part" in s3_pipe.run(code=3).stderr
