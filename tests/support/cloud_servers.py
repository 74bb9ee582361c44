"""Azurite and fake-gcs-server. Both are installed beside the environment on first use, and listen on loopback only."""

import base64
import datetime
import fcntl
import json
import os
import socket
import subprocess
import tempfile
import urllib.parse
import urllib.request
import uuid
from pathlib import Path

from azure.storage.blob import BlobServiceClient, generate_container_sas

from support import wait_until
from support.servers import ServerProcess, free_port

AZURITE_VERSION = "3.35.0"  # runs on Node.js 20
FAKE_GCS_VERSION = "v1.56.1"
ACCOUNT = "lakefeedtest"
ACCOUNT_KEY = base64.b64encode(b"not-a-real-account-key").decode()


def installed(name, install):
    folder = Path(os.environ["LAKEFEED_ENV_HOME"]) / name
    folder.mkdir(exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ready").exists():
            install(folder)
            (folder / "ready").touch()
    return folder


def install_azurite(folder):
    flags = ["--no-audit", "--no-fund", "--no-update-notifier", "--ignore-scripts", "--silent"]
    subprocess.run(["npm", "install", "--prefix", folder, *flags, f"azurite@{AZURITE_VERSION}"], check=True)


def install_fake_gcs(folder):
    # The flags halve the time of the build.
    flags = ["-tags=disable_grpc_modules", "-gcflags=all=-N -l -dwarf=false", "-ldflags=-s -w"]
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"GOBIN": str(folder), "GOCACHE": cache, "CGO_ENABLED": "0", "GOGC": "400"}
        module = f"github.com/fsouza/fake-gcs-server@{FAKE_GCS_VERSION}"
        subprocess.run(["go", "install", *flags, module], env=env, cwd=folder, check=True)


class Emulator(ServerProcess):
    def start(self, command, **options):
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
        wait_until(self.is_ready)

    def is_ready(self):
        assert self.process.poll() is None, "the emulator has exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        self.process.kill()
        self.process.wait()


class Azurite(Emulator):
    def __init__(self, folder):
        program = installed(f"azurite-{AZURITE_VERSION}", install_azurite) / "node_modules/.bin/azurite-blob"
        self.port = free_port()
        flags = ["--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck", "--silent"]
        env = os.environ | {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{ACCOUNT_KEY}"}
        self.start([program, "--blobHost", "127.0.0.1", "--blobPort", str(self.port), *flags], env=env, cwd=folder)
        self.env = self.env_for(self.url)

    def env_for(self, url):
        text = f"AccountName={ACCOUNT};AccountKey={ACCOUNT_KEY};BlobEndpoint={url}/{ACCOUNT}"
        return {"AZURE_STORAGE_CONNECTION_STRING": text}

    def new_bucket(self):
        return AzureContainer(self)


class AzureContainer:
    def __init__(self, server):
        self.server = server
        self.name = f"test-{uuid.uuid4().hex}"
        self.uri = f"az://{self.name}"
        # How other engines need it spelled.
        self.full_uri = f"abfss://{self.name}@{ACCOUNT}.dfs.core.windows.net"
        credential = {"account_name": ACCOUNT, "account_key": ACCOUNT_KEY}
        self.client = BlobServiceClient(f"{server.url}/{ACCOUNT}", credential).create_container(self.name)

    def put(self, key, data):
        self.client.upload_blob(key, data, overwrite=True)

    def mark_folder(self, key):
        self.client.upload_blob(key, b"", metadata={"hdi_isfolder": "true"})

    def get(self, key):
        return self.client.download_blob(key).readall()

    def keys(self, prefix):
        return list(self.client.list_blob_names(name_starts_with=prefix))

    def sas(self):
        expiry = datetime.datetime.now(datetime.UTC) + datetime.timedelta(hours=1)
        return generate_container_sas(ACCOUNT, self.name, ACCOUNT_KEY, permission="rcwdl", expiry=expiry)


class FakeGcs(Emulator):
    def __init__(self, folder):
        program = installed(f"fake-gcs-server-{FAKE_GCS_VERSION}", install_fake_gcs) / "fake-gcs-server"
        self.port = free_port()
        flags = ["-scheme", "http", "-backend", "memory", "-log-level", "error"]
        self.start([program, "-host", "127.0.0.1", "-port", str(self.port), *flags], cwd=folder)
        self.env = self.env_for(self.url)

    def env_for(self, url):
        return {"STORAGE_EMULATOR_HOST": url}

    def new_bucket(self):
        return GcsBucket(self)


class GcsBucket:
    def __init__(self, server):
        self.server = server
        self.name = f"test-{uuid.uuid4().hex}"
        self.uri = self.full_uri = f"gs://{self.name}"
        self.ask("storage/v1/b", json.dumps({"name": self.name}).encode())

    def ask(self, path, body=None, **query):
        url = f"{self.server.url}/{path}?{urllib.parse.urlencode(query)}"
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request) as reply:
            return reply.read()

    def put(self, key, data):
        self.ask(f"upload/storage/v1/b/{self.name}/o", data, uploadType="media", name=key)

    def mark_folder(self, key):
        self.put(f"{key}/", b"")

    def get(self, key):
        return self.ask(f"storage/v1/b/{self.name}/o/{urllib.parse.quote(key, safe='')}", alt="media")

    def keys(self, prefix):
        listing = json.loads(self.ask(f"storage/v1/b/{self.name}/o", prefix=prefix))
        return [item["name"] for item in listing.get("items", [])]
