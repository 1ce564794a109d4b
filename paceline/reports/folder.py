"""A report's folder: it replaces the files of the report before it, and never anyone else's."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from paceline_base.errors import InputError
from paceline_services.system.files import write_atomically, write_json

PAGE = "report.html"
_FORMAT = 1
_LIST = ".report-files.json"
_OWN_PAGE_MARK = b"default-src 'none'; img-src data:; media-src data:"
# A report from before `_LIST` wrote these files, and a run's own page has no list either.
_UNLISTED = re.compile(
    r"report\.html|(tables|plots)/(scores|(other-)?published|tasks|held-out|improvement|probes"
    r"|settings|stages|runs|aggregates(-\d+)?|profiles-\d+|inherited|curves-.+|learned-.+)"
    r"\.(csv|md|tex|png)"
)


class ReportFolder:
    def __init__(self, path: Path) -> None:
        """Finds the earlier report's files. It raises if the folder has someone else's page."""
        self._path, page = path, path / PAGE
        present = {str(f.relative_to(path)) for p in ("*", "*/*") for f in path.glob(p)}
        if path.is_file() or (page.exists() and _OWN_PAGE_MARK not in page.read_bytes()):
            raise InputError(f"A report would overwrite files in {path}. Choose another --out.")
        try:
            self._own = present.intersection(json.loads((path / _LIST).read_bytes())["files"])
        except FileNotFoundError:
            self._own = {name for name in present if page.exists() and _UNLISTED.fullmatch(name)}
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path / _LIST} is damaged. Choose another --out.") from None

    def replace_with(self, files: Mapping[str, str | bytes]) -> None:
        """Writes these files, by their paths within the folder, and removes the stale ones."""
        for name in files.keys() - self._own:
            if (self._path / name).exists():
                raise InputError(
                    f"A report would overwrite {self._path / name}, which no report wrote. Move "
                    "that file, or choose another --out."
                )
        self._list(self._own | files.keys())  # First, in case the writing is interrupted.
        for name in self._own - files.keys():
            (self._path / name).unlink()
        for name, data in files.items():
            encoded = data.encode(errors="replace") if isinstance(data, str) else data
            write_atomically(self._path / name, encoded)
        self._list(set(files))

    def _list(self, names: set[str]) -> None:
        write_json(self._path / _LIST, {"format": _FORMAT, "files": sorted(names)})
