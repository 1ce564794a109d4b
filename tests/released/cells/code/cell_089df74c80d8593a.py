# Paceline cell module, format 1. The file's name is its checksum, so do not edit it.
from __future__ import annotations

PRIZES = {'each step': 3.0}
