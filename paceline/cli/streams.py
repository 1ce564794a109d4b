"""Output that nobody reads any more, as after `| head` or a closed terminal, ends no work."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

_READER_GONE = (errno.EPIPE, errno.EIO)


class _Outliving:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @contextmanager
    def _discarding_once_unread(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in _READER_GONE:
                raise
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())

    def write(self, text: str) -> int:
        with self._discarding_once_unread():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._discarding_once_unread():
            self._stream.flush()


@contextmanager
def outliving_readers() -> Iterator[None]:
    output, errors = (cast(TextIO, _Outliving(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(output), redirect_stderr(errors):
        try:
            yield
        finally:
            output.flush()
