"""How soon `paceline --help` answers."""

import subprocess
import sys
from typing import Any

from paceline.bench.rows import Options, interleave, timed

_LIMIT_SECONDS = 1.0


def help_seconds(options: Options) -> dict[str, Any]:
    command = [sys.executable, "-P", "-m", "paceline", "--help"]
    ours = timed(lambda: subprocess.run(command, check=True, capture_output=True), 1)
    rates = interleave(ours, lambda: 1 / _LIMIT_SECONDS, options.rounds_or(7))
    row = rates.row("answers/s")
    return row | {"note": f"{1 / row['ours']:.2f} s"}
