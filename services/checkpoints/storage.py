"""Checksummed files in a folder on any fsspec file system."""

import hashlib
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem

from replay.settings import InputError
from services.files import write_atomically


class DamagedError(Exception):
    """A stored file is missing, or is not what was written."""


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Storage:
    def __init__(self, location: str | Path) -> None:
        self.location = str(location)
        if isinstance(location, Path):  # Never parsed: a folder may be called "a::b".
            self._files, self._root = LocalFileSystem(), str(location.absolute())
            return
        try:
            self._files, self._root = fsspec.url_to_fs(location, use_listings_cache=False)
        except (ImportError, ValueError, OSError) as error:
            raise InputError(f"Cannot open checkpoint.url={location}: {error}") from error

    def write(self, name: str, data: bytes) -> str:
        """Returns the checksum that `read` wants."""
        path = f"{self._root}/{name}"
        if isinstance(self._files, LocalFileSystem):
            write_atomically(Path(path), data, durable=True)
        else:
            self._files.makedirs(path.rpartition("/")[0], exist_ok=True)
            self._files.pipe_file(path, data)
        return sha256(data)

    def read(self, name: str, checksum: str | None) -> bytes:
        try:
            data = self._files.cat_file(f"{self._root}/{name}")
        except FileNotFoundError:
            raise DamagedError(f"{name} is missing") from None
        if checksum is not None and sha256(data) != checksum:
            raise DamagedError(f"{name} does not match its checksum")
        return data

    def names(self, folder: str = "") -> list[str]:
        try:
            paths = self._files.ls(f"{self._root}/{folder}", detail=False)
        except FileNotFoundError:
            return []
        return sorted(path.rstrip("/").rpartition("/")[2] for path in paths)

    def remove(self, name: str) -> None:
        self._files.rm_file(f"{self._root}/{name}")

    def remove_folder(self, folder: str, first: str) -> None:
        """File by file, beginning with `first`: fsspec's own would read the path as a pattern."""
        for name in sorted(self.names(folder), key=lambda name: name != first):
            self.remove(f"{folder}/{name}")
        if self._files.exists(path := f"{self._root}/{folder}"):
            self._files.rmdir(path)
