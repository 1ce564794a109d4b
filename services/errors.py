"""How a run ends when it does not finish."""


class RunFailedError(RuntimeError):
    """The run could not go on. The message names the cause, with its traceback if it has one."""


class RunInterrupted(KeyboardInterrupt):
    """A signal stopped the run."""
