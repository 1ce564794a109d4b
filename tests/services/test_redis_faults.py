"""A real Redis, in the states that a shared one passes through."""

import pytest
import redis

from paceline_base.errors import InputError, RunFailedError
from paceline_services.distributed.supervising.store_keeper import check_store
from paceline_services.planning.config import REDIS_PASSWORD_VARIABLE, WeightsConfig
from paceline_services.store.interface import UnavailableError
from paceline_services.store.redis_server import RedisServer
from paceline_services.store.redis_store import RedisStore


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # Where it would write a dump.
    own = RedisServer("127.0.0.1")
    monkeypatch.setenv(REDIS_PASSWORD_VARIABLE, own.address.password)
    yield own
    own.stop()


def admin_of(server):
    return redis.Redis.from_url(server.address.url, password=server.address.password)


@pytest.mark.parametrize(
    ("fault", "cure", "words"),
    [
        ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0", "maxmemory"),
        ("REPLICAOF 127.0.0.1 {own_port}", "REPLICAOF NO ONE", "read only replica"),
        ("CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0", "replicas"),
    ],
)
def test_a_passing_refusal_is_named_at_the_start_and_waited_for_later(server, fault, cure, words):
    store, admin = RedisStore(server.address), admin_of(server)
    config = WeightsConfig(redis_url=server.address.url)
    check_store(config)
    assert admin.keys() == []
    admin.execute_command(*fault.format(own_port=server.address.url.rpartition(":")[2]).split())
    with pytest.raises(InputError, match=words):
        check_store(config)
    with pytest.raises(UnavailableError, match=words) as refusal:
        store.write("key", {"weights": b"payload"})
    assert "payload" not in str(refusal.value)
    admin.execute_command(*cure.split())
    store.write("key", {"weights": b"payload"})
    assert store.read("key") == {"weights": b"payload"}


def test_a_refusal_that_will_not_pass_is_not_waited_for(server):
    admin_of(server).execute_command("ACL", "SETUSER", "default", "-hset")
    with pytest.raises(redis.exceptions.NoPermissionError):
        RedisStore(server.address).write("key", {"weights": b""})
    with pytest.raises(InputError, match="hset"):
        check_store(WeightsConfig(redis_url=server.address.url))


def test_a_value_over_the_servers_limit_is_an_error_and_not_an_outage(server):
    limit = int(admin_of(server).config_get("proto-max-bulk-len")["proto-max-bulk-len"])
    with pytest.raises(RunFailedError, match=r"at most 512.*weights\.store=embedded"):
        RedisStore(server.address).write("key", {"weights": bytes(limit + 1)})
