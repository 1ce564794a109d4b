"""Apart from the simulators, so that catching it loads none of them."""


class EnvError(RuntimeError):
    """An environment raised, or returned something unusable."""
