"""Lets the Prometheus on a cluster's head find each run, wherever the run's folder is."""

import hashlib
import logging
import os
from contextlib import suppress
from pathlib import Path

log = logging.getLogger(__name__)
RUN_LINKS_VARIABLE = "PACELINE_RUN_LINKS"  # Names a folder that `paceline monitor` follows.


def link_run(run: Path) -> None:
    """Leaves a symbolic link to the run in the folder that the variable names, if it is set."""
    if not (folder := os.environ.get(RUN_LINKS_VARIABLE)):
        return
    link = Path(folder, hashlib.sha256(os.fsencode(run)).hexdigest()[:16])
    try:
        link.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):  # The run is being resumed.
            link.symlink_to(run)
    except OSError as error:
        log.warning("The graphs will lack this run: cannot write %s (%s).", link, error.strerror)
