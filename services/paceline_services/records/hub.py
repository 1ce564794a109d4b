"""Downloads from `hf://` addresses, and says which commit the files came from."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from paceline_base.arguments import PathLike
from paceline_base.errors import InputError

if TYPE_CHECKING:
    from huggingface_hub import HfUri

_SCHEME = re.compile(r"\s*hf:/+", re.IGNORECASE)  # `Path("hf://a/b")` has lost a slash.
_SYNTAX = "hf://OWNER/NAME[@REVISION][/PATH], with datasets/ before the owner of a dataset"
_NO_DATA_PATTERNS = ["*.md", ".*", "*/.*"]


@dataclass(frozen=True)
class Download:
    path: Path  # In `huggingface_hub`'s cache.
    address: str  # It names the commit, so it always gives the same bytes.
    name: str  # That of the file, the folder or the repository.


def is_hub_address(source: PathLike) -> bool:
    return _SCHEME.match(os.fspath(source)) is not None


@contextmanager
def _at_commit(source: PathLike) -> Iterator["HfUri"]:
    """Gives the address with a commit for its revision, and explains the client's errors."""
    from huggingface_hub import HfApi, errors, parse_hf_uri

    address = _SCHEME.sub("hf://", os.fspath(source), count=1).strip().rstrip("/")
    try:
        uri = parse_hf_uri(address)
        if uri.is_bucket or ".." in uri.path_in_repo.split("/"):
            raise InputError(f"{address} is no place in a repository. Write {_SYNTAX}.")
        revision = HfApi().resolve_revision(uri.id, repo_type=uri.type, revision=uri.revision)
        yield replace(uri, revision=revision.resolved)
    except errors.HfUriError as error:
        raise InputError(f"{error} Write {_SYNTAX}.") from None
    except errors.GatedRepoError:
        raise InputError(
            f"{address} is gated. Ask for access on its page, then run `hf auth login`."
        ) from None
    except errors.RepositoryNotFoundError:
        raise InputError(
            f"The hub has no {uri.type} repository {uri.id} that you may read. Check the address, "
            f"which is {_SYNTAX}. If the repository is private, run `hf auth login`."
        ) from None
    except errors.RevisionNotFoundError:
        raise InputError(
            f"{uri.id} has no branch, tag or commit {uri.revision}. Check what follows the @, and "
            "write a / in a branch's name as %2F."
        ) from None
    except (
        errors.RevisionResolutionError,
        errors.LocalEntryNotFoundError,
        errors.HfHubHTTPError,
    ) as error:
        raise InputError(
            f"Cannot download {address}, and it is not in the cache. Check the network, "
            f"HF_ENDPOINT and HF_HUB_OFFLINE. The hub's client says: {error}"
        ) from error


def _download(uri: "HfUri", path: Path) -> Download:
    return Download(path, uri.to_uri(), PurePosixPath(uri.path_in_repo or uri.id).name)


def download_file(source: PathLike, usual_names: Sequence[str] = ()) -> Download:
    """Downloads the file at an address, or the first of `usual_names` that a folder there has."""
    from huggingface_hub import errors, hf_hub_download

    with _at_commit(source) as uri:
        given = uri.path_in_repo
        names = [] if given.endswith(".safetensors") else usual_names
        files = [*(str(PurePosixPath(given, name)) for name in names), *filter(None, [given])]
        unreachable = None
        for file in files:
            try:
                path = hf_hub_download(uri.id, file, repo_type=uri.type, revision=uri.revision)
                return _download(replace(uri, path_in_repo=file), Path(path))
            except errors.RemoteEntryNotFoundError:
                pass
            except errors.LocalEntryNotFoundError as error:  # A later name may be in the cache.
                unreachable = error
        raise unreachable or InputError(
            f"{uri.id} has no file {' or '.join(files) or 'at that address'} in commit "
            f"{uri.revision}. End the address with the path of the file."
        )


def download_data(source: PathLike, name_patterns: Sequence[str] = ("*",)) -> Download:
    """Downloads the file at an address, or those files of a folder that match a pattern."""
    from huggingface_hub import errors, get_cached_repo_tree, snapshot_download

    with _at_commit(source) as uri:
        given = glob.escape(uri.path_in_repo)
        folder = snapshot_download(
            uri.id,
            repo_type=uri.type,
            revision=uri.revision,
            allow_patterns=[given or ".", *(f"{given}/{n}".lstrip("/") for n in name_patterns)],
            ignore_patterns=_NO_DATA_PATTERNS,
        )
        if not (path := Path(folder, uri.path_in_repo)).is_file():
            try:  # Without this list the client, when offline, gives whatever files it has.
                get_cached_repo_tree(uri.id, repo_type=uri.type, revision=uri.revision)
            except errors.CachedRepoTreeNotFoundError:
                raise InputError(
                    f"The hub is out of reach, and the cache may hold only a part of {source}. "
                    f"Import it once with the network, or to take that part, import {path}."
                ) from None
        if not path.exists():
            wanted = " or ".join(str(PurePosixPath(uri.path_in_repo, n)) for n in name_patterns)
            raise InputError(f"{uri.id} has no {wanted} in commit {uri.revision}. Check the path.")
        return _download(uri, path)
