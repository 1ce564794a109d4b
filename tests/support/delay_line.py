"""delay_line.py TAP TAP MILLISECONDS CUT_FILE: carries frames between two taps, each so late.

While CUT_FILE exists it drops them. This kernel may have no netem.
"""

import fcntl
import os
import select
import struct
import sys
import time
from collections import deque
from contextlib import suppress

TUNSETIFF, TAP_WITHOUT_HEADER = 0x400454CA, 0x1002


def open_tap(name):
    tap = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH", name.encode(), TAP_WITHOUT_HEADER))
    return tap


near, far = map(open_tap, sys.argv[1:3])
delay_seconds, on_the_way = float(sys.argv[3]) / 1000, deque()
while True:
    patience = max(on_the_way[0][0] - time.monotonic(), 0) if on_the_way else None
    for tap in select.select([near, far], [], [], patience)[0]:
        frame = os.read(tap, 2**17)
        if not os.path.exists(sys.argv[4]):
            on_the_way.append((time.monotonic() + delay_seconds, near + far - tap, frame))
    while on_the_way and on_the_way[0][0] <= time.monotonic():
        with suppress(OSError):
            os.write(*on_the_way.popleft()[1:])
