"""The `paceline` command."""

import os
import sys

from paceline_base.process import mark_as_started_by_paceline


def main() -> None:
    mark_as_started_by_paceline()
    sys.path.append(os.getcwd())  # For gym:module:Id and module:Class. Last, so it hides nothing.
    from paceline.cli import app

    app(prog_name="paceline")


if __name__ == "__main__":
    main()
