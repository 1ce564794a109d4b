"""The C allocator's settings."""

import ctypes
import platform

from paceline_base.process import was_started_by_paceline

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """Makes glibc reuse large blocks, since page faults on fresh ones cost more than arithmetic.

    The setting cannot be undone, so a user's own process is left as it is.
    """
    if was_started_by_paceline() and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
