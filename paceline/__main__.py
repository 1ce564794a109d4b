"""The `paceline` command."""

import os
import sys

from paceline import packages


def main() -> None:
    packages.claim()
    sys.path.append(os.getcwd())  # For gym:module:Id and module:Class. Last, so it hides nothing.
    from paceline.cli import app

    app(prog_name="paceline")


if __name__ == "__main__":
    main()
