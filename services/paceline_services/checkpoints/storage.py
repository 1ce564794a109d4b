"""Checksummed files in a folder on any fsspec file system."""

import hashlib
import logging
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from paceline_base.errors import InputError
from paceline_services.system.files import write_atomically

log = logging.getLogger(__name__)

# These have no folders: to make one is to make the bucket, and to remove one is an error.
_BUCKET_PROTOCOLS = {"s3", "gs", "abfs"}
_RETRY_SECONDS = 2.0
_REMINDER_SECONDS = 30.0


class DamagedError(Exception):
    """A stored file is missing, or is not what was written."""


class OutageError(OSError):
    """A remote file system does not answer, or answers with a fault of its own."""


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Storage:
    """Whatever a file system's driver raises comes out as an `OSError`."""

    def __init__(self, location: str | Path) -> None:
        self.location = str(location)
        self.patience_seconds = 0.0  # For how long an outage is waited out.
        self._outage_began_at: float | None = None
        if isinstance(location, Path):  # Never parsed: a folder may be called "a::b".
            self._files, self._root = LocalFileSystem(), str(location.absolute())
        else:
            try:
                self._files, self._root = fsspec.url_to_fs(location, use_listings_cache=False)
            except (ImportError, ValueError, OSError) as error:
                raise InputError(f"Cannot open checkpoint.url={location}: {error}") from error
        protocol = self._files.protocol
        self._is_local = isinstance(self._files, LocalFileSystem)
        self._is_bucket = not _BUCKET_PROTOCOLS.isdisjoint(
            [protocol] if isinstance(protocol, str) else protocol
        )

    def _call(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Calls the file system, and retries through an outage: it must be safe to repeat."""
        reminded_at = float("-inf")
        while True:
            try:
                result = function(*arguments, **options)
            except (FileNotFoundError, PermissionError):
                self._outage_began_at = None
                raise
            except Exception as error:  # Each driver has error classes of its own.
                if self._is_local:
                    raise
                problem, now = f"{type(error).__name__}: {error}", time.monotonic()
                self._outage_began_at = self._outage_began_at or now
                if now - self._outage_began_at >= self.patience_seconds:
                    raise OutageError(f"{self.location} cannot be reached ({problem})") from error
                if now - reminded_at >= _REMINDER_SECONDS:
                    reminded_at = now
                    log.warning("Waiting for %s (%s).", self.location, problem)
                time.sleep(_RETRY_SECONDS)
            else:
                self._outage_began_at = None
                return result

    def require_writable(self) -> None:
        """Try all that saving does, so that no run finds out hours later."""
        if self._is_bucket:  # Some servers make a missing bucket at the first write.
            bucket = self._root.partition("/")[0]
            try:
                with suppress(PermissionError):  # A policy may allow one prefix alone.
                    self._call(self._files.info, bucket)
            except FileNotFoundError:
                raise InputError(
                    f"The bucket {bucket} does not exist. Create it, or correct checkpoint.url."
                ) from None
        name = f".probe-{secrets.token_hex(4)}"
        self.read(name, self.write(name, b"probe"))
        self.remove(name)

    def write(self, name: str, data: bytes) -> str:
        """Returns the checksum that `read` wants."""
        path = f"{self._root}/{name}"
        if self._is_local:
            write_atomically(Path(path), data, durable=True)
        else:
            if not self._is_bucket:
                self._call(self._files.makedirs, path.rpartition("/")[0], exist_ok=True)
            self._call(self._files.pipe_file, path, data)
        return sha256(data)

    def read(self, name: str, checksum: str | None) -> bytes:
        try:
            data = self._call(self._files.cat_file, f"{self._root}/{name}")
        except FileNotFoundError:
            raise DamagedError(f"{name} is missing") from None
        if checksum is not None and sha256(data) != checksum:
            raise DamagedError(f"{name} does not match its checksum")
        return data

    def names(self, folder: str = "") -> list[str]:
        try:
            paths = self._call(self._files.ls, f"{self._root}/{folder}", detail=False)
        except FileNotFoundError:
            return []
        # A bucket may list a marker that stands for the folder itself.
        itself = f"{self._root}/{folder}".rstrip("/")
        paths = {path.rstrip("/") for path in paths} - {itself}
        return sorted(path.rpartition("/")[2] for path in paths)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):  # An earlier try may have lost only its answer.
            self._call(self._files.rm_file, f"{self._root}/{name}")

    def remove_folder(self, folder: str, first: str) -> None:
        """File by file, beginning with `first`: fsspec's own would read the path as a pattern."""
        for name in sorted(self.names(folder), key=lambda name: name != first):
            self.remove(f"{folder}/{name}")
        if not self._is_bucket:
            with suppress(FileNotFoundError):
                self._call(self._files.rmdir, f"{self._root}/{folder}")
