"""Secrets stay out of messages and tables, and a file's name cannot write on the terminal."""

import json
from pathlib import Path

import pytest

from support import numbered
from support.forms import Lake, every_format
from support.streamer import Job
from support.targets import IcebergRest, kinds

SECRET = "pepper-4711"


def stored_text(pipe):
    return b"".join(path.read_bytes() for path in Path(pipe.target).rglob("*") if path.is_file())


def with_salt(pipe, sql, form="delta"):
    pipe.env["SALT"] = SECRET
    lake = Lake(pipe, form, sql=sql)
    lake.put({"id": 1, "email": "a@example.com"})
    return lake


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT md5(emial || '${SALT}') FROM <SRC>",
        "SELECT md5(email || '${SALT}') FROM FROM <SRC>",
        "SELECT (email || '${SALT}')::INT AS n FROM <SRC>",
        "SELECT ${SALT} FROM <SRC>",
        "SELECT upper(email || '${SALT}')::INT AS n FROM <SRC>",
    ],
)
def test_a_variable_of_the_sql_is_not_in_errors(pipe, sql):
    with_salt(pipe, sql)
    for flags in ([], ["--json"], ["--dry-run"]):
        result = pipe.run(*flags, code=(2, 4))
        assert "error" in result.stderr and SECRET not in (result.stdout + result.stderr).lower()


@every_format
def test_a_variable_of_the_sql_names_no_column(pipe, form):
    lake = with_salt(pipe, "SELECT *, x FROM (SELECT md5(email || '${SALT}') FROM <SRC>) x", form)
    shown = "".join(pipe.command(*words).stdout for words in (["validate"], ["run", "--dry-run"], ["run", "--once"]))
    assert len(lake.rows()[0]) == 2 and SECRET not in shown and SECRET.encode() not in stored_text(pipe)
    assert "pepper" not in json.dumps(lake.rows())


@every_format
def test_a_property_that_names_a_secret_is_not_stored(pipe, form):
    lake = Lake(
        pipe, form, properties={"s3.secret-access-key": SECRET, "jdbc.url": "db?password=a" + SECRET, "owner": "sales"}
    )
    lake.load({"id": 1})
    assert b"sales" in stored_text(pipe) and SECRET.encode() not in stored_text(pipe) and SECRET not in lake.log


def test_the_settings_of_hudis_lock_are_not_stored(pipe):
    pipe.put("a.json", numbered(0, 1))
    job = Job(pipe).load_files()
    provider = "org.apache.hudi.client.transaction.lock.FileSystemBasedLockProvider"
    job.run(conf={"hoodie.write.lock.provider": provider, "hoodie.write.lock.zookeeper.url": f"zk:{SECRET}@host"})
    assert not any("lock" in key for key in job.files.properties()) and SECRET.encode() not in stored_text(pipe)


@kinds(IcebergRest)
def test_the_query_of_a_token_server_is_not_printed(pipe, kind):
    proxy = kind.commit_proxy()
    proxy.fault = lambda request: (401, b"{}") if request.path.startswith("/token") else None
    target = kind.settings(pipe)
    target["catalog"] |= {"credential": "id:password", "oauth2_server_uri": f"{proxy.url}/token?key={SECRET}"}
    stop = pipe.configure(target=target).run(code=2).stderr
    assert "/token" in stop and SECRET not in stop


@pytest.mark.parametrize("bad_data", ["fail", "drop"])
def test_control_characters_in_a_file_name_are_escaped(pipe, bad_data):
    pipe.configure(bad_data=bad_data).put("a\x1b[2J\nerror: forged.json", numbered(0, 1) + "{\n")
    log = pipe.run(code=(0, 4)).stderr
    assert r"a\x1b[2J\x0aerror: forged.json" in log and "\x1b" not in log and "\nerror: forged" not in log
