"""Finds the files that users name."""

import unicodedata
from pathlib import Path


def find_file(name: str, listed_in: Path) -> Path | None:
    """Look for a file in the working directory, as TI's tools do, and then beside the file that names it."""
    # macOS writes an accent as a character of its own, and other systems join it to its letter.
    spellings = dict.fromkeys((name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)))
    paths = (Path(spelling.replace("\\", "/")) for spelling in spellings)
    for candidate in (folder / path for path in paths for folder in (Path(), listed_in.parent)):
        try:
            if candidate.exists():
                return candidate
        except OSError:  # a name that no file can have
            return None
    return None
