"""The errors that users see."""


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
