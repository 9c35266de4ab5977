"""Tells users what happened to their data, without a line for each of a thousand files."""

import logging
from collections.abc import Sequence

log = logging.getLogger(__name__)


class Notes:
    """Says each kind of thing once, of the first file that shows it."""

    def __init__(self, quiet: bool = False) -> None:
        self._quiet = quiet
        self._said: set[str] = set()

    def once(self, kind: str, message: str) -> None:
        if not self._quiet and kind not in self._said:
            self._said.add(kind)
            log.warning("%s", message)


def some_of(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
