"""Opens what earlier releases stored. samples/ has an archive for each version of the stored formats and each kind
of target; they are never changed. After raising a version, add its archives:

    PYTHONPATH=tests tools/with-env python tests/conformance/test_samples.py VERSION
"""

import gzip
import io
import json
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

from support import ROOT, Pipe, lines, wait_until
from support.files import Folder
from support.servers import Bucket, Minio
from support.targets import Delta, Files, Hudi, IcebergPath

SAMPLES = ROOT / "tests" / "conformance" / "samples"
KINDS = {kind.name: kind(None) for kind in (Delta, IcebergPath, Hudi, Files)}
DELETED = 7


def rows(ids, **columns):
    return lines(*({"id": n, "seq": 1, "op": "put", "text": "a"} | columns for n in ids))


def pipes_of(sample, folder, minio):
    """Progress names its sources, and Iceberg its files, so they lie in a bucket whose name is fixed."""
    kind = KINDS[sample.partition("-")[2]]
    bucket = Bucket(minio)
    bucket.name = f"sample-{sample}"
    bucket.client.create_bucket(Bucket=bucket.name)
    pipe, follower = Pipe(folder / "pipe", bucket), Pipe(folder / "follower", bucket)
    target = kind.settings(pipe) | {
        "mode": "upsert",
        "key": ["id"],
        "ordering": "seq",
        "delete_when": "op = 'delete'",
        "keep_deletes": "36500d",
    }
    if kind.name == "files":
        # An open upload cannot be put back into a bucket.
        pipe.target, target = str(folder / "out"), {"format": "json"}
    # What expires must not depend on the day of the test.
    pipe.configure(target=target | {"maintenance": False}, bad_data="quarantine", batch={"max_bytes": "6MiB"})
    follower.source, follower.target = pipe.target, f"s3://{bucket.name}/copy"
    follower.configure(target={"key": ["id"], "maintenance": False}, changes="emit")
    return kind, pipe, follower


def make(sample, folder, minio):
    """Leaves a list of files in a segment, a bad record, a remembered delete, a half-read file, and an open upload."""
    kind, pipe, follower = pipes_of(sample, folder, minio)
    for n in range(200):
        pipe.put(f"{n:03}.json", rows([n]))
    pipe.put("200.json", rows([DELETED], seq=2, op="delete") + "{broken\n")
    pipe.run()
    pipe.put("201.json.gz", gzip.compress(rows(range(200, 1200), text="a" * 8000).encode()))
    if kind.name == "files":
        with pipe.start("--json", "--threads", "1") as process:
            wait_until(lambda: '"commit"' in process.stdout.readline())
            process.kill()
    else:
        pipe.run("--max-batches", "1")
        follower.run()
    with tarfile.open(SAMPLES / f"{sample}.tar.xz", "x:xz") as archive:
        get = pipe.bucket.client.get_object
        stored = {f"bucket/{key}": get(Bucket=pipe.bucket.name, Key=key)["Body"].read() for key in pipe.bucket.keys("")}
        stored |= {
            str(path.relative_to(folder)): path.read_bytes() for path in (folder / "out").rglob("*") if path.is_file()
        }
        for name, data in stored.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


@pytest.mark.parametrize("sample", sorted(path.name.removesuffix(".tar.xz") for path in SAMPLES.glob("*.tar.xz")))
def test_pipeline_goes_on_from_a_sample(sample, tmp_path, minio):
    kind, pipe, follower = pipes_of(sample, tmp_path, minio)
    with tarfile.open(SAMPLES / f"{sample}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    for path in (tmp_path / "bucket").rglob("*"):
        if path.is_file():
            pipe.bucket.put(str(path.relative_to(tmp_path / "bucket")), path.read_bytes())
    assert 201 < pipe.status()["rows"] < 1201
    pipe.put("300.json", rows([1200] if kind.name == "files" else [DELETED, 1200]))
    pipe.run()
    if kind.name == "files":
        pipe.bucket = None
        assert Folder(pipe).ids() == sorted([*range(1201), DELETED])
        return
    expected = [n for n in range(1201) if n != DELETED]
    assert kind.read_ids(pipe) == expected
    assert json.loads(follower.run("--json").stdout.splitlines()[-1])["rows"] < 1000
    assert follower.ids() == expected


def test_each_kind_has_a_sample_of_the_present_version(pipe):
    pipe.load(rows([1]))
    (state,) = Path(pipe.target).glob("_lakefeed/default/state/*.json")
    version = json.loads(state.read_text())["version"]
    assert [kind for kind in KINDS if not (SAMPLES / f"{version}-{kind}.tar.xz").exists()] == []


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        server = Minio(Path(scratch))
        try:
            for name in KINDS:
                make(f"{sys.argv[1]}-{name}", Path(scratch, name), server)
        finally:
            server.stop()
