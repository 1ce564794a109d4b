"""The socket on which chunks, draws and action requests travel."""

import socket
import threading
from contextlib import closing, contextmanager
from dataclasses import replace

import msgpack
import numpy as np
import pytest

from paceline_base import traffic
from paceline_replay.batch import BatchRequest, Window
from paceline_services.distributed import wire
from paceline_services.distributed.direct import Client, RemoteError, Server
from paceline_services.weights.blob import Version

LARGE_BYTES = 40 * 2**20  # More than a socket's buffers hold.


def keep_waiting():
    pass


@contextmanager
def serving():
    methods = {"echo": lambda value: value, "zeros": np.zeros, "fail": lambda: 1 / 0}
    server, stop, called = Server("127.0.0.1"), threading.Event(), []

    def loop():
        while not stop.is_set():
            for call in server.receive(0.02):
                called.append(call.method)
                server.answer_with(call, methods[call.method])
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
