"""Checkpoints in a bucket of a real S3 server, SeaweedFS, through s3fs."""

import json
import logging
import os
import shutil
import socket
from contextlib import ExitStack, suppress

import fsspec
import pytest
from runs import CENTRE, Command, assert_orderly, train, wait_until

import paceline
from paceline.runs.launching import Watcher
from paceline_services.checkpoints.store import Checkpoints
from paceline_services.records.logs import logging_to

pytestmark = pytest.mark.long

TASK = "gym:toy_envs:Centre-v0"
TOY = {"preset": "smoke", "serial": True, "env.size": 24, "eval.video": False}
RIGHTS = {"admin": ["Admin", "Read", "Write", "List"], "reader": ["Read", "List"]}


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


class Server:
    """The S3 gateway is a process of its own, so that it can go down while the data stays."""

    def __init__(self, folder, cleanup):
        self._folder, self._cleanup = folder, cleanup
        with ExitStack() as held:
            sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(8)]
            *ports, self.port, self._grpc_port = (own.getsockname()[1] for own in sockets)
        names = [f"-{p}.port{k}" for p in ("master", "volume", "filer") for k in ("", ".grpc")]
        self._filer = f"127.0.0.1:{ports[4]}.{ports[5]}"
        users = [
            {"name": name, "credentials": [{"accessKey": name, "secretKey": name}], "actions": may}
            for name, may in RIGHTS.items()
        ]
        (folder / "users.json").write_text(json.dumps({"identities": users}))
        self._start(
            *("server", "-filer", "-dir=.", "-ip=127.0.0.1", "-master.telemetry=false"),
            *("-volume.max=50", "-master.volumeSizeLimitMB=16", "-filer.localSocket=filer.sock"),
            *(f"{name}={port}" for name, port in zip(names, ports, strict=True)),
        )
        wait_until(lambda: listens(ports[5]), "the filer")
        self.come_up()

    def _start(self, *arguments):
        command = Command(*arguments, "-ip.bind=127.0.0.1", program=["weed"], cwd=self._folder)
        return self._cleanup.enter_context(command)

    def come_up(self):
        self._gateway = self._start(
            *("s3", f"-filer={self._filer}", "-config=users.json", "-localSocket=s3.sock"),
            *(f"-port={self.port}", f"-port.grpc={self._grpc_port}", "-port.iceberg=0"),
        )
        wait_until(lambda: listens(self.port), "the gateway")

    def go_down(self):
        self._gateway.process.kill()
        self._gateway.process.wait()


def sign_in(patch, user):
    patch.setenv("AWS_ACCESS_KEY_ID", user)
    patch.setenv("AWS_SECRET_ACCESS_KEY", user)
    fsspec.get_filesystem_class("s3").clear_instance_cache()


@pytest.fixture(scope="module")
def started_server(tmp_path_factory):
    with ExitStack() as cleanup, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        own = Server(tmp_path_factory.mktemp("weed"), cleanup)
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{own.port}")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_MAX_ATTEMPTS", "1")  # So that the retries are Paceline's.
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        sign_in(patch, "admin")
        fsspec.filesystem("s3").mkdir("runs")
        yield own


@pytest.fixture
def server(started_server, monkeypatch):
    sign_in(monkeypatch, "admin")
    return started_server


def test_old_checkpoints_are_removed_and_the_run_is_rebuilt_from_the_bucket(server, tmp_path):
    url = "s3://runs/rebuilt"
    options = {"checkpoint.url": url, "checkpoint.every_seconds": 1e-9}
    first = paceline.train(TASK, out=tmp_path / "lost", frames=200, **TOY, **options)
    manifests = fsspec.filesystem("s3", use_listings_cache=False).glob(f"{url}/*/manifest.json")
    assert len(manifests) == 2 and manifests[0].split("/")[-2] > "checkpoint-000003"
    shutil.rmtree(first.path)
    found = paceline.resume(url, out=tmp_path / "found", trust=True)
    assert assert_orderly(found, [200])["weights_sha256"] == first.summary["weights_sha256"]


@pytest.mark.parametrize(
    ("user", "url", "words"),
    [
        ("admin", "s3://rnus/one", "The bucket rnus does not exist"),
        ("reader", "s3://runs/one", "may list, read, write and delete"),
        ("stranger", "s3://runs/one", "may list, read, write and delete"),
    ],
)
def test_a_bucket_that_cannot_be_saved_to_is_refused_at_once(
    user, url, words, server, tmp_path, monkeypatch
):
    sign_in(monkeypatch, user)
    with pytest.raises(paceline.InputError, match=words):
        paceline.train(TASK, out=tmp_path / "run", **TOY, **{"checkpoint.url": url})
    assert not list(tmp_path.iterdir())
    sign_in(monkeypatch, "admin")
    assert fsspec.filesystem("s3").ls("") == ["runs"]


def test_a_serial_run_waits_for_a_bucket_that_is_down(server, tmp_path):
    waits = []

    class Mender(logging.Handler):
        def emit(self, record):
            if record.getMessage().startswith("Waiting for s3://runs/serial") and not waits:
                waits.append(record)
                with pytest.raises(paceline.InputError, match="cannot be reached"):
                    paceline.train(TASK, out=tmp_path / "late", **TOY, checkpoint={"url": url})
                server.come_up()

    url, watcher = "s3://runs/serial", Watcher(on_start=lambda plan, directory: server.go_down())
    with logging_to(Mender()):
        paceline.train(TASK, out=tmp_path / "run", watcher=watcher, **TOY, checkpoint={"url": url})
    assert waits
    assert_orderly(tmp_path / "run", [200, 400])


def test_a_ray_run_trains_on_through_an_outage(server, tmp_path):
    url = "s3://runs/ray"
    settings = [f"checkpoint.url={url}", "checkpoint.every_seconds=1", "eval.every_frames=10M"]
    with train(tmp_path, *CENTRE, "--frames", "10M", "--actors", 1, *settings) as run:
        run.until(lambda status: status["weights_sha256"], "a checkpoint")
        server.go_down()
        wait_until(lambda: f"Waiting for {url}" in run.stderr, "the warning")
        updates = run.until_updates(5)["updates"]
        server.come_up()
        run.process.terminate()
        run.finish(130)
    assert Checkpoints(url).load().run["updates"] >= updates
