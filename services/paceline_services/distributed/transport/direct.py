"""Calls over a plain socket, for the traffic on which Ray's own calls would cost most of the CPU.

A server has a secret, which a client must send first. Clients learn it by a Ray call, which needs
Ray's token. No client, however slow or frozen, can hold a server up, and a connection that
misbehaves costs only itself.
"""

import errno
import hmac
import secrets
import select
import socket
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from paceline_base import traffic
from paceline_services.distributed.transport import wire

PATIENCE_SECONDS = 1.0
_SECRET_BYTES = 32
_AUTHENTICATION_SECONDS = 30.0
_MOST_UNAUTHENTICATED = 64  # Connections yet to send the secret. Each holds an open file.
_MOST_PIECES = 1024  # Linux takes no more in one system call.
_MOST_READY = 128  # The connections served in one round.


class RemoteError(Exception):
    """The method that was called raised. The message is its traceback."""


@dataclass(frozen=True)
class Endpoint:
    host: str
    port: int
    secret: bytes = field(repr=False)


class _Stream:
    """One connection's messages, which are read and written as far as the socket allows."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        connection.setblocking(False)
        self.socket = connection
        self.unsent: list[memoryview] = []
        self._header = memoryview(bytearray(wire.HEADER.size))
        self._unread = self._header
        self._body: np.ndarray | None = None

    def expect(self, size: int) -> None:
        """Makes the next message one of so many bytes, with no header."""
        self._body = np.empty(size, np.uint8)
        self._unread = self._body.data

    def read(self) -> np.ndarray | None:
        """Returns the next message's body, or None if it has not all come yet."""
        while True:
            try:
                received = self.socket.recv_into(self._unread)
            except BlockingIOError:
                return None
            if not received:
                raise ConnectionResetError("the other side has closed the connection")
            if received < len(self._unread):
                self._unread = self._unread[received:]
                return None
            if (body := self._body) is not None:
                self._unread, self._body = self._header, None
                return body
            self.expect(*wire.HEADER.unpack(self._header))

    def write(self) -> bool:
        """Sends what it can of `unsent`, and returns whether that was all."""
        while pieces := self.unsent:
            try:
                sent = self.socket.sendmsg(pieces[:_MOST_PIECES], (), socket.MSG_NOSIGNAL)
            except BlockingIOError:
                return False
            traffic.sent.add(sent)
            for place, piece in enumerate(pieces):
                if sent < len(piece):
                    self.unsent = [piece[sent:], *pieces[place + 1 :]]
                    break
                sent -= len(piece)
            else:
                self.unsent = []
        return True


@dataclass
class Call:
    """A call that a server has received, and must answer once."""

    stream: _Stream
    method: str
    arguments: list[Any]


class Server:
    """Receives calls on a free port. One thread uses it."""

    def __init__(self, host: str) -> None:
        self._listener = socket.create_server((host, 0), backlog=socket.SOMAXCONN)
        self._listener.setblocking(False)
        port = self._listener.getsockname()[1]
        self.endpoint = Endpoint(host, port, secrets.token_bytes(_SECRET_BYTES))
        self._poller = select.epoll()
        self._poller.register(self._listener, select.EPOLLIN)
        self._streams: dict[int, _Stream] = {}
        self._unauthenticated: dict[_Stream, float] = {}  # When each came. They owe the secret.

    def receive(self, timeout_seconds: float) -> list[Call]:
        """Returns the calls that are complete once anything arrives, which may be none."""
        calls = []
        for descriptor, _ in self._poller.poll(timeout_seconds, _MOST_READY):
            if (stream := self._streams.get(descriptor)) is None:
                self._accept()
                continue
            try:
                if stream.unsent:
                    if stream.write():
                        self._poller.modify(descriptor, select.EPOLLIN)
                elif (body := stream.read()) is None:
                    pass
                elif stream not in self._unauthenticated:
                    calls.append(Call(stream, *wire.decode(body)))
                elif hmac.compare_digest(body.tobytes(), self.endpoint.secret):
                    del self._unauthenticated[stream]
                else:
                    self._drop(stream)
            except Exception:  # Bytes that are no message can raise nearly anything.
                self._drop(stream)
        if self._unauthenticated:
            overdue = time.monotonic() - _AUTHENTICATION_SECONDS
            for stream in [
                stream for stream, since in self._unauthenticated.items() if since < overdue
            ]:
                self._drop(stream)
        return calls

    def answer(self, call: Call, value: Any, error: str | None = None) -> None:
        stream = call.stream
        stream.unsent = wire.encode([value, error])
        try:
            if not stream.write():
                self._poller.modify(stream.socket, select.EPOLLOUT)
        except OSError:
            self._drop(stream)

    def answer_from(self, call: Call, served: object) -> None:
        """Answers with what the called method of `served` returns, or with what it raises."""
        try:
            value = getattr(served, call.method)(*call.arguments)
        except Exception:
            self.answer(call, None, traceback.format_exc())
        else:
            self.answer(call, value)

    def _accept(self) -> None:
        try:
            stream = _Stream(self._listener.accept()[0])
        except OSError as error:  # Most often the client has left already.
            if error.errno in (errno.EMFILE, errno.ENFILE):
                if not self._unauthenticated:  # The run itself needs more files than it may open.
                    raise
                self._drop_oldest_unauthenticated()
            return
        if len(self._unauthenticated) == _MOST_UNAUTHENTICATED:
            self._drop_oldest_unauthenticated()
        stream.expect(_SECRET_BYTES)
        self._streams[stream.socket.fileno()], self._unauthenticated[stream] = (
            stream,
            time.monotonic(),
        )
        self._poller.register(stream.socket, select.EPOLLIN)

    def _drop_oldest_unauthenticated(self) -> None:
        self._drop(next(iter(self._unauthenticated)))

    def _drop(self, stream: _Stream) -> None:
        self._streams.pop(stream.socket.fileno(), None)
        self._unauthenticated.pop(stream, None)
        stream.socket.close()

    def close(self) -> None:
        for stream in list(self._streams.values()):
            self._drop(stream)
        self._listener.close()
        self._poller.close()


class Client:
    """One thread's connection to a server. After any `OSError` it can only be closed.

    Each method calls its `on_wait` once a second while it waits, which may raise to give up.
    """

    def __init__(self, endpoint: Endpoint, on_wait: Callable[[], object]) -> None:
        while True:
            try:
                address = (endpoint.host, endpoint.port)
                self._stream = _Stream(socket.create_connection(address, PATIENCE_SECONDS))
                break
            except TimeoutError:
                on_wait()
        self._stream.unsent = [memoryview(endpoint.secret)]
        self._stream.write()  # At once, since a server keeps few connections that owe it.
        self._poller = select.poll()

    def _wait(self, event: int, on_wait: Callable[[], object]) -> None:
        self._poller.register(self._stream.socket, event)
        while not self._poller.poll(1000 * PATIENCE_SECONDS):
            on_wait()

    def send(self, method: str, arguments: tuple[Any, ...], on_wait: Callable[[], object]) -> None:
        self._stream.unsent += wire.encode([method, [*arguments]])
        while not self._stream.write():
            self._wait(select.POLLOUT, on_wait)

    def receive(self, on_wait: Callable[[], object]) -> Any:
        body = None
        while body is None:
            self._wait(select.POLLIN, on_wait)
            body = self._stream.read()
        value, error = wire.decode(body)
        if error is not None:
            raise RemoteError(error)
        return value

    def close(self) -> None:
        self._stream.socket.close()
