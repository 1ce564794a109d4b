"""A script that ends a private Ray when its input closes, as it does even if the driver is killed.

Ray's agents outlive a killed raylet by a minute, and by then they are nobody's children. So it
notes each process while the family tree is whole. Usage: janitor.py RAY_FOLDER DRIVER_PID
"""

import os
import select
import shutil
import sys
from contextlib import suppress

import psutil

_LOOK_SECONDS = 1.0


def _is_rays(process: psutil.Process, folder: str) -> bool:
    return process.pid != os.getpid() and folder in " ".join(process.cmdline())


def _ray_processes(driver: psutil.Process, folder: str) -> set[psutil.Process]:
    """The driver's children that name the folder, and all of theirs."""
    found: dict[int, psutil.Process] = {}
    with suppress(psutil.NoSuchProcess):
        for process in driver.children(recursive=True):  # Each comes after its parent.
            with suppress(psutil.Error):
                parent = process.ppid()
                if parent in found or (parent == driver.pid and _is_rays(process, folder)):
                    found[process.pid] = process
    return set(found.values())


def main() -> None:
    folder, driver = sys.argv[1], psutil.Process(int(sys.argv[2]))
    known: set[psutil.Process] = set()
    closed = False
    while not closed:
        closed = bool(select.select([sys.stdin], [], [], _LOOK_SECONDS)[0])
        known = {process for process in known if process.is_running()}
        known |= _ray_processes(driver, folder)
    for process in known:
        with suppress(psutil.Error):
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
