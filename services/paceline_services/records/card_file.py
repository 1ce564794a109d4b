"""`README.md`, the model card. Its last line is a checksum, which tells it from a user's own."""

import hashlib
import os
from pathlib import Path

from paceline_services.system.files import write_atomically

CARD_FILE = "README.md"


def _signed(text: bytes) -> bytes:
    checksum = hashlib.sha256(text).hexdigest()[:16]
    return text + f"<!-- Paceline model card 1, replaced unless edited: {checksum} -->\n".encode()


def _is_unedited_card(path: Path) -> bool:
    if path.is_symlink() or not (path.is_file() and os.access(path, os.R_OK)):
        return False
    return (content := path.read_bytes()) == _signed(content.rpartition(b"<!--")[0])


def remove_card(folder: Path) -> None:
    """Removes the folder's model card, unless the user wrote or edited it."""
    if _is_unedited_card(path := folder / CARD_FILE):
        path.unlink()


def write_card(folder: Path, text: str) -> None:
    """Writes the folder's model card, unless the user wrote or edited the README there."""
    if not os.path.lexists(path := folder / CARD_FILE) or _is_unedited_card(path):
        write_atomically(path, _signed(text.encode()))
