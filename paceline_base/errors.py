"""The errors that users see."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """The user asked for something that cannot be done. The message names the cause and the fix."""


class EnvError(RuntimeError):
    """An environment raised, or returned something unusable."""


class RunFailedError(RuntimeError):
    """The run could not go on. The message names the cause, with its traceback if it has one."""


class RunInterrupted(KeyboardInterrupt):
    """A signal stopped the run."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines in place of a traceback, which would only hide the message."""
        return [f"RunInterrupted: {self}"]


@contextmanager
def prefixed_errors(prefix: str) -> Iterator[None]:
    """Puts a prefix, such as a file's name, before the message of an `InputError` in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}{error}") from None
