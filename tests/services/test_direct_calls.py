"""The socket on which chunks, draws and action requests travel."""

import errno
import select
import socket
import threading
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from types import SimpleNamespace
from urllib.parse import urlsplit
from urllib.request import urlopen

import msgpack
import numpy as np
import pytest

from paceline_base import traffic
from paceline_replay.batch import BatchRequest, Window
from paceline_services.distributed.transport import wire
from paceline_services.distributed.transport.direct import Client, RemoteError, Server
from paceline_services.monitoring.exporter import Exporter
from paceline_services.planning.config import MetricsConfig
from paceline_services.weights.blob import Version

LARGE_BYTES = 40 * 2**20  # More than a socket's buffers hold.


def keep_waiting():
    pass


@contextmanager
def serving():
    methods = SimpleNamespace(echo=lambda value: value, zeros=np.zeros, fail=lambda: 1 / 0)
    server, stop, called = Server("127.0.0.1"), threading.Event(), []

    def loop():
        while not stop.is_set():
            for call in server.receive(0.02):
                called.append(call.method)
                server.answer_from(call, methods)
        server.close()

    (thread := threading.Thread(target=loop)).start()
    try:
        yield server.endpoint, called
    finally:
        stop.set()
        thread.join()


def call(endpoint, method, *arguments):
    with closing(Client(endpoint, keep_waiting)) as client:
        client.send(method, arguments, keep_waiting)
        return client.receive(keep_waiting)


def test_values_come_back_with_their_types():
    request = BatchRequest(8, Window((0, 3), 3, nearby=(1, 2)), prioritized=True)
    plain = [request, (1, [2.5]), Version(1, 2), np.random.default_rng(0).bit_generator.state, None]
    arrays = [
        np.arange(24, dtype=np.int16).reshape(2, 3, 4).T,
        np.arange(9.0)[::2],
        np.array([True, False, True]),
        np.zeros((0, 3), np.float32),
        np.array(7),
        np.arange(LARGE_BYTES // 8),
    ]
    with serving() as (endpoint, _):
        before = traffic.sent.total
        same, echoed = call(endpoint, "echo", [plain, arrays])
    assert same == plain and type(same[2]) is Version
    for sent, received in zip(arrays, echoed, strict=True):
        np.testing.assert_array_equal(received, sent, strict=True)
        assert received.flags.aligned
    assert traffic.sent.total - before == pytest.approx(2 * LARGE_BYTES, abs=2000)


def test_nothing_is_called_without_the_secret():
    with serving() as (endpoint, called):
        with pytest.raises(ConnectionError):
            call(replace(endpoint, secret=bytes(32)), "echo", 1)
        assert call(endpoint, "echo", 2) == 2
    assert called == ["echo"] and repr(endpoint.secret) not in repr(endpoint)


def test_clients_that_freeze_or_die_midway_hold_nobody_up():
    with serving() as (endpoint, _):
        silent, halfway = (socket.create_connection((endpoint.host, endpoint.port)) for _ in "ab")
        halfway.sendall(endpoint.secret + b"".join(wire.encode(["echo", [1]]))[:-3])
        not_reading = Client(endpoint, keep_waiting)
        not_reading.send("zeros", (LARGE_BYTES // 8,), keep_waiting)
        assert call(endpoint, "echo", 1) == 1
        for connection in (silent, halfway, not_reading):
            connection.close()
        assert call(endpoint, "echo", 2) == 2


@contextmanager
def idle_connections(host, port):
    """Gives a function that counts how many of 200 silent connections the server still holds."""
    with ExitStack() as held:
        idle = [held.enter_context(socket.create_connection((host, port))) for _ in range(200)]
        poller = select.poll()
        for connection in idle:
            poller.register(connection, select.POLLIN)
        yield lambda: len(idle) - len(poller.poll(0))


def test_idle_connections_hold_few_files_and_cost_no_client_its_own():
    with serving() as (endpoint, _), closing(Client(endpoint, keep_waiting)) as earlier:
        with idle_connections(endpoint.host, endpoint.port) as count_held:
            assert call(endpoint, "echo", 1) == 1
            assert count_held() <= 64
        earlier.send("echo", (2,), keep_waiting)
        assert earlier.receive(keep_waiting) == 2


def test_idle_connections_to_the_metrics_port_hold_few_files(capfd):
    with closing(Exporter(MetricsConfig(port=0))) as exporter:
        address = urlsplit(exporter.url)
        with idle_connections(address.hostname, address.port) as count_held:
            with urlopen(exporter.url) as page:
                assert page.status == 200
            assert count_held() <= 32
    assert capfd.readouterr().err == ""


def test_a_server_that_runs_out_of_files_drops_a_stranger(monkeypatch):
    def accept(_):
        raise OSError(errno.EMFILE, "Too many open files")

    with closing(Server("127.0.0.1")) as server:
        address = (server.endpoint.host, server.endpoint.port)
        with socket.create_connection(address) as stranger, socket.create_connection(address):
            server.receive(60)
            monkeypatch.setattr(socket.socket, "accept", accept)
            server.receive(60)
            assert stranger.recv(1) == b""


@pytest.mark.parametrize(
    "message",
    [
        wire.HEADER.pack(2**62),
        wire.HEADER.pack(2**64 - 1),
        wire.HEADER.pack(0) + b"x",
        wire.HEADER.pack(3) + b"abc",
        wire.HEADER.pack(16) + bytes([0xC1] * 8 + [0] * 8),
        b"".join(wire.encode(["a method with no arguments"])),
    ],
)
def test_bytes_that_are_no_message_cost_only_their_connection(message):
    with serving() as (endpoint, called):
        with socket.create_connection((endpoint.host, endpoint.port)) as broken:
            broken.sendall(endpoint.secret + message)
            assert select.select([broken], [], [], 60)[0]
        with pytest.raises(RemoteError, match="AttributeError"):
            call(endpoint, "unknown")
        assert call(endpoint, "echo", 1) == 1
    assert called == ["unknown", "echo"]


def test_an_error_reaches_the_caller_and_a_dead_server_is_noticed():
    with serving() as (endpoint, _):
        client = Client(endpoint, keep_waiting)
        client.send("fail", (), keep_waiting)
        with pytest.raises(RemoteError, match="ZeroDivisionError"):
            client.receive(keep_waiting)
    with closing(client), pytest.raises(ConnectionError):
        client.receive(keep_waiting)


def test_a_message_can_hold_no_other_object():
    for value in (object(), np.array([None])):
        with pytest.raises(TypeError):
            wire.encode(value)
    pointers = bytes(8) + msgpack.packb({None: [-4, "O", 0, 1]}) + (8).to_bytes(8, "little")
    with pytest.raises(ValueError, match="OBJECT"):
        wire.decode(np.frombuffer(pointers, np.uint8))
