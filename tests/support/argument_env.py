"""An environment that takes any keyword arguments."""

from toy_envs import Centre


def make(**arguments):
    return Centre()
