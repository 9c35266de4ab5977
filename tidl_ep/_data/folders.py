"""Walks a folder of data as its owner sees it: through links, and in the order in which people number files."""

import os
import re
from collections import defaultdict, deque
from dataclasses import dataclass, field
from pathlib import Path

STRAY = "hidden, or neither images nor arrays"


@dataclass
class Listing:
    files: list[Path] = field(default_factory=list)
    skipped: defaultdict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))  # by the reason


def list_folder(root: Path) -> Listing:
    listing, seen = Listing(), set()
    pending = deque([root])
    while pending:
        folder = pending.popleft()
        real, above = folder.resolve(), folder.parents[: len(folder.parts) - len(root.parts)]
        # A link that leads upwards would bring in the folder's neighbours.
        if real in seen or any(parent.resolve().is_relative_to(real) for parent in above):
            listing.skipped["links to a folder that is read already, or that lies above"].append(folder)
            continue
        seen.add(real)
        try:
            entries = sorted(folder.iterdir())
        except OSError as error:
            listing.skipped[str(error.strerror)].append(folder)
            continue
        for path in entries:
            if path.name.startswith("."):
                listing.skipped[STRAY].append(path)
            elif os.path.isdir(path):  # noqa: PTH112 (Path's tests raise where permission is denied)
                # Links wait, so that a folder with two names is read under its real one.
                (pending.append if path.is_symlink() else pending.appendleft)(path)
            elif os.path.isfile(path):  # noqa: PTH113
                listing.files.append(path)
            else:
                listing.skipped["broken links, or not files that can be read"].append(path)
    listing.files.sort(key=_natural)
    return listing


def _natural(path: Path) -> list[str]:
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]
