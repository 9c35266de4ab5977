"""The folder that `calibrate` writes and `exec` reads, and the options that both take.

Each model has a folder `<name>-<key>` there. It holds the artifacts, if there are any, and the summary.
"""

import json
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path

SUMMARY = "calibration.json"


def folder_name(path: str, key: str) -> str:
    stem = re.sub(r"[^A-Za-z0-9_.-]+", "_", Path(path).stem).lstrip(".-")[:80]
    return f"{'bytes' if stem == f'bytes-{key[:8]}' else stem or 'model'}-{key}"


def find_folder(store: Path, key: str) -> Path | None:
    return min(store.glob(f"*-{key}"), default=None)


def why_in_float(folder: Path) -> str:
    """Empty unless the summary says so, which leaves it to the provider to refuse a damaged folder."""
    try:
        return str(json.loads((folder / SUMMARY).read_bytes())["reason"])
    except (OSError, ValueError, LookupError, TypeError):
        return ""


def selects(pattern: str, path: str) -> bool:
    """By the end of the model's path, with or without the suffix."""
    names = f"/{path}", f"/{path.removesuffix(Path(path).suffix)}"
    return any(name.endswith(f"/{pattern}") or fnmatchcase(_tail(name, pattern), pattern) for name in names)


def options_for(path: str, options: Mapping[str, str]) -> dict[str, str]:
    """A key `MODEL/KEY` is for the models that it selects, and overrules a plain `KEY`."""
    parts = [(*key.rpartition("/")[::2], value) for key, value in options.items()]
    general = {key: value for pattern, key, value in parts if not pattern}
    return general | {key: value for pattern, key, value in parts if pattern and selects(pattern, path)}


def _tail(path: str, pattern: str) -> str:
    """As many parts as the pattern has, so that `*det*` does not select all that lies in a folder `detector`."""
    return "/".join(path.split("/")[-1 - pattern.count("/") :])
