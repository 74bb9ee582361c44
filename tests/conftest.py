import os
import shutil
import sqlite3  # noqa: F401 (needs the environment's C++ library, so it must load before a wheel loads the system's)

import pytest

from support import Pipe
from support.catalog_servers import Postgres, RestServer
from support.cloud_servers import Azurite, FakeGcs
from support.servers import Bucket, Minio, Proxy
from support.watching import Watched

pytest.register_assert_rewrite("spark_with_hudi", "spark_with_tables")

# The tests must not pick up the credentials or endpoints of whoever runs them.
VENDORS = ("AWS_", "AZURE_", "GOOGLE_", "CLOUD_STORAGE_", "STORAGE_EMULATOR_")
for variable in [name for name in os.environ if name.startswith(VENDORS)]:
    del os.environ[variable]
os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    # These end each vendor's search before it asks a metadata server.
    "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
    "GOOGLE_APPLICATION_CREDENTIALS": os.devnull,
}
os.environ["no_proxy"] = os.environ["NO_PROXY"] = "127.0.0.1,localhost"


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    server = Minio(tmp_path_factory.mktemp("minio"))
    yield server
    server.stop()


def emulator(kind, tmp_path_factory):
    if not shutil.which(kind.needs):
        pytest.skip(f"{kind.__name__} needs `{kind.needs}` to install it")
    server = kind(tmp_path_factory.mktemp(kind.__name__))
    yield server
    server.stop()


@pytest.fixture(scope="session")
def azurite(tmp_path_factory):
    yield from emulator(Azurite, tmp_path_factory)


@pytest.fixture(scope="session")
def fake_gcs(tmp_path_factory):
    yield from emulator(FakeGcs, tmp_path_factory)


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.stop()


@pytest.fixture(scope="session")
def rest(tmp_path_factory, minio):
    if not (shutil.which("java") and shutil.which("mvn")):
        pytest.skip("the REST catalog needs Java 17 or later and Maven")
    server = RestServer(tmp_path_factory.mktemp("rest"), minio)
    yield server
    server.stop()


@pytest.fixture
def rest_proxy(rest):
    proxy = Proxy(rest)
    yield proxy
    proxy.stop()


@pytest.fixture
def kind(request):
    return request.param(request.getfixturevalue)


@pytest.fixture
def pipe(tmp_path):
    return Pipe(tmp_path)


@pytest.fixture
def s3_pipe(tmp_path, minio):
    return Pipe(tmp_path, Bucket(minio))


@pytest.fixture(params=["pipe", "s3_pipe"], ids=["local", "minio"])
def any_pipe(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def proxy(s3_pipe, minio):
    """Stands between `s3_pipe`'s runs and MinIO."""
    proxy = Proxy(minio)
    s3_pipe.env["AWS_ENDPOINT_URL"] = proxy.url
    yield proxy
    proxy.stop()


@pytest.fixture
def watched():
    """Starts runs with --listen, which are killed when the test ends."""
    started = []

    def start(pipe, *arguments, **options):
        started.append(Watched(pipe, *arguments, **options))
        return started[-1]

    yield start
    for run in started:
        run.kill()


@pytest.fixture
def running():
    """Starts runs that are killed when the test ends."""
    started = []

    def start(pipe, *arguments, **options):
        started.append(pipe.start(*arguments, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
