"""A local run listens on loopback alone, contacts nothing else, and leaks no secret."""

import ipaddress
import json
import os
import re
import sys
from contextlib import suppress
from importlib.resources import files

import psutil
import pytest
import redis
from runs import CENTRE, STAMPED, Command, assert_orderly, summary, train

from paceline_base import PACKAGES
from paceline_base.errors import RunFailedError
from paceline_services.distributed.starting.runtime import local_ray
from paceline_services.store.redis_server import RedisServer
from paceline_services.store.redis_store import RedisStore


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@pytest.fixture
def server():
    own = RedisServer("127.0.0.1")
    yield own
    own.stop()


def test_the_private_redis_wants_its_password_and_does_not_show_it(server):
    with pytest.raises(redis.AuthenticationError):
        redis.Redis.from_url(server.address.url).ping()
    shown = " ".join(psutil.Process(server.process.pid).cmdline()) + repr(server.address)
    assert server.address.password not in shown


@pytest.mark.slow
def test_a_run_stays_on_loopback_and_keeps_its_secrets(server, tmp_path):
    out, brake, trace = tmp_path / "run", tmp_path / "brake", tmp_path / "trace"
    brake.touch()
    strace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=connect,sendto,sendmsg,sendmmsg",
        "-s0",
        "-o",
        trace,
    ]
    arguments = [*STAMPED, "--actors", 1, "--frames", 2000, f"env.kwargs.brake={brake}"]
    arguments += [
        "replay.samples_per_insert=1",
        "eval.every_frames=2000",
        f"weights.redis_url={server.address.url}",
    ]
    secret = server.address.password
    with train(out, *arguments, wrapper=strace, env={"PACELINE_REDIS_PASSWORD": secret}) as run:
        run.until_updates()
        client = RedisStore(server.address)._client
        assert {key.split(b":")[2] for key in client.keys("*")} == {
            b"weights",
            b"allowances",
            b"progress",
        }
        listeners, shown, tokens = [], "", set()
        for process in run.processes():
            with suppress(psutil.NoSuchProcess):
                shown += " ".join(process.cmdline())
                tokens.add(process.environ().get("RAY_AUTH_TOKEN"))
                listeners += [c.laddr.ip for c in process.net_connections() if not c.raddr]
        assert len(listeners) > 5
        assert all(map(is_loopback, listeners))
        brake.unlink()
        shown += run.finish().stdout + run.stderr
    assert client.keys() == []
    contacted = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', trace.read_text()))
    assert contacted
    assert all(map(is_loopback, contacted)), contacted
    written = b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file())
    (token,) = tokens - {None}
    for word in (secret, token):
        assert word not in shown
        assert word.encode() not in written


def test_a_ray_that_cannot_be_kept_closed_is_not_started(monkeypatch):
    monkeypatch.delattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER")
    monkeypatch.setattr("ray.init", lambda **options: pytest.fail("Ray was started"))
    variables = dict(os.environ)
    with pytest.raises(RunFailedError, match=r"lacks .*ENABLE_RAY_CLUSTER.*Install"), local_ray():
        pass
    assert dict(os.environ) == variables


USER_SCRIPT = """
import pickle
import paceline
import replay

options = dict(preset="smoke", actors=1, env={"size": 24}, eval={"video": False})
run = paceline.train("gym:actors:Own-v0", aux="learner:Shrink", out="run", **options)
import services
env = paceline.make_env("gym:actors:Own-v0", size=24)
mine = pickle.loads(pickle.dumps(replay.Buffer())).name
print(mine, services.MINE, paceline.load_policy(run)(env.reset()[0]).shape)
"""
USER_OBJECTIVE = """
import paceline

class ShrinkConfig(paceline.ObjectiveConfig):
    weight: float = 0.1

class Shrink(paceline.Objective):
    Config = ShrinkConfig

    def losses(self, encoder, batch):
        return {"shrink": self.config.weight * encoder(batch.states[1]).square().mean()}
"""


@pytest.mark.long
def test_the_users_modules_may_have_the_names_of_our_folders_in_driver_and_workers(tmp_path):
    (tmp_path / "services").mkdir()
    sources = {
        "replay.py": "class Buffer:\n    name = 'replay'",
        "services/__init__.py": "MINE = 'services'",
        "learner.py": f"from replay import Buffer\n{USER_OBJECTIVE}",
        "actors.py": "import gymnasium, toy_envs\ngymnasium.register('Own-v0', toy_envs.Centre)",
        "script.py": USER_SCRIPT,
    }
    for name, text in sources.items():
        (tmp_path / name).write_text(text)
    with Command("script.py", program=[sys.executable], cwd=tmp_path) as script:
        assert script.finish().stdout == "replay services (1,)\n"
    assert_orderly(tmp_path / "run", [200, 400])
    assert "loss/shrink" in (tmp_path / "run" / "metrics.jsonl").read_text()
    with Command(
        "-m", "paceline", "eval", "run", "--json", program=[sys.executable], cwd=tmp_path
    ) as command:
        assert json.loads(command.finish().stdout)["frame"] == 400


def test_someone_elses_run_imports_nothing_without_trust(tmp_path):
    with train(tmp_path / "mine", *CENTRE, "--serial") as run:
        run.finish()
    theirs, proof = (tmp_path / "mine").rename(tmp_path / "theirs"), tmp_path / "imported"
    (theirs / "payload.py").write_text(f"open({str(proof)!r}, 'w')\nimport toy_envs")
    config = theirs / "config.yaml"
    config.write_text(config.read_text().replace("gym:toy_envs:", "gym:payload:"))
    for arguments in (
        ["eval", "."],
        ["resume", "."],
        ["train", "--config", config, "--out", "../new"],
    ):
        with Command(*arguments, cwd=theirs) as command:
            assert "add --trust" in command.finish(2).stderr
    code = "import paceline; paceline.load_policy('.')"
    with Command("-c", code, program=[sys.executable], cwd=theirs) as command:
        command.finish()
    assert not proof.exists()
    with Command("eval", ".", "--trust", "--json", cwd=theirs) as command:
        assert json.loads(command.finish().stdout)["eval_return"] == summary(theirs)["eval_return"]
    assert proof.exists()


def test_only_code_that_needs_trust_is_unpickled():
    sources = [path for package in PACKAGES for path in files(package).rglob("*.py")]
    assert len(sources) > 50
    pattern = re.compile(
        r"pickle\.(load|Unpickler)|from \w*pickle import (?!PicklingError$)|allow_pickle"
        r"|torch\.(load|save)\(|yaml\.(unsafe_|full_)?load\("
    )
    lines = {path: [*filter(pattern.search, path.read_text().splitlines())] for path in sources}
    found = {path.name: own for path, own in lines.items() if own}
    assert found.keys() == {"torch_file.py", "loading.py"}
    # The one reader of other projects' checkpoints uses torch's loader that executes nothing.
    (line,) = found["torch_file.py"]
    assert "weights_only=True" in line
    # A notebook's values lie inside a module of Python, which is imported only if it is trusted.
    assert found["loading.py"] == ["    class Unpickler(pickle.Unpickler):"]
