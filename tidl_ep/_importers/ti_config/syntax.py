"""The syntax of an import configuration: `key = value` lines, and typed access whose errors name the line."""

import logging
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from ..._data.paths import find_file
from ..._files import Error, read_text

log = logging.getLogger(__name__)

_QUOTES = "\"'\u201c\u201d\u2018\u2019"  # word processors curl them
_QUOTED = re.compile("([\"\u201c\u201d][^\"\u201c\u201d]*[\"\u201c\u201d]|['\u2018][^'\u2019]*['\u2019])\\s*(?:#.*)?")
_KEY = re.compile(r"[A-Za-z_]\w{0,99}", re.ASCII)


@dataclass(frozen=True)
class _Entry:
    key: str
    value: str
    origin: str


class ConfigFile:
    """Keys match in any case. An empty value and "NA" mean that the key is not set."""

    def __init__(self, path: Path, overrides: Mapping[str, object]) -> None:
        self.path = path
        self._entries: dict[str, _Entry] = {}
        for number, line in enumerate(read_text(path).split("\n"), 1):
            if line.strip() and not line.lstrip().startswith("#"):
                entry = _parse_line(line.strip(), f"{path}, line {number}")
                earlier = self._entries.get(entry.key.lower())
                if earlier and earlier.value != entry.value:
                    log.warning("%s: %s is set again, and this value counts", entry.origin, entry.key)
                self._entries[entry.key.lower()] = entry
        if not self._entries and not overrides:
            raise Error(f"{path} has no settings")
        for key, value in overrides.items():
            self._entries[key.lower()] = _Entry(key, str(value).strip().strip('"'), "the command line")

    def __contains__(self, key: str) -> bool:
        return self.text(key) is not None

    def report_unknown(self, known: Collection[str]) -> None:
        spellings = {key.lower(): key for key in known}
        for key, entry in self._entries.items():
            if key not in spellings:
                nearest = get_close_matches(key, spellings, 1)
                hint = f"; did you mean {spellings[nearest[0]]}?" if nearest else ""
                log.warning("%s: the unknown key %s is ignored%s", entry.origin, entry.key, hint)

    def describe(self, key: str) -> str:
        entry = self._entries.get(key.lower())
        return f"{entry.origin}: {entry.key} = {entry.value[:200]}" if entry else f"{self.path}: {key}"

    def error(self, key: str, problem: str) -> Error:
        return Error(f"{self.describe(key)}: {problem}")

    def note(self, key: str, remark: str) -> None:
        log.warning("%s: %s", self.describe(key), remark)

    def text(self, key: str) -> str | None:
        entry = self._entries.get(key.lower())
        return entry.value if entry and entry.value not in ("", "NA") else None

    def names(self, key: str, separators: str = ",") -> list[str]:
        return [name.strip() for name in re.split(f"[{separators}]", self.text(key) or "") if name.strip()]

    def numbers(self, key: str) -> list[float]:
        text = self.text(key) or ""
        if re.search(r"(?<![\d.])0,\d\d", text) or (re.search(r"\d,\d", text) and re.search(r"\d\s+[-+\d]", text)):
            raise self.error(key, "write decimals with a point, and separate numbers by spaces")
        try:
            values = [float(word) for word in text.replace(",", " ").split()]
        except ValueError:
            raise self.error(key, "expected numbers, separated by spaces") from None
        if not all(math.isfinite(value) and abs(value) < 1e30 for value in values):
            raise self.error(key, "the numbers must be finite")
        return values

    def integers(self, key: str, allowed: Collection[int]) -> list[int]:
        values = self.numbers(key)
        if not all(value.is_integer() and int(value) in allowed for value in values):
            if isinstance(allowed, range):
                raise self.error(key, f"expected a whole number from {allowed[0]} to {allowed[-1]}")
            raise self.error(key, f"expected one of {', '.join(map(str, allowed))}")
        return [int(value) for value in values]

    def integer(self, key: str, allowed: Collection[int], default: int) -> int:
        values = self.integers(key, allowed)
        if len(values) > 1:
            raise self.error(key, "expected one number")
        return values[0] if values else default

    def choice(self, key: str, words: Sequence[str]) -> int:
        """The number of one of the words, which may be given as either. The first is the default."""
        word = (self.text(key) or "").lower()
        if word.isalpha() and word not in words:
            raise self.error(key, f"expected one of {', '.join(words)}, or its number from 0")
        return words.index(word) if word in words else self.integer(key, range(len(words)), 0)

    def new_file(self, key: str, suffix: str = "") -> Path:
        name = self._required(key).replace("\\", "/") + suffix
        if name.rpartition("/")[2] in ("", ".", ".."):
            raise self.error(key, "this is a folder; name a file")
        if re.match("[A-Za-z]:/", name):
            raise self.error(key, "this is a Windows drive; name a path on this machine")
        return Path(name)

    def existing_file(self, key: str) -> Path:
        path = find_file(self._required(key), self.path)
        if path is None or not path.is_file():
            raise self.error(key, "there is no such file, in the working directory or beside the configuration")
        return path

    def _required(self, key: str) -> str:
        text = self.text(key)
        if text is None:
            raise self.error(key, "a file must be named here")
        return text


def _parse_line(line: str, origin: str) -> _Entry:
    key, equals, value = (part.strip() for part in line.partition("="))
    if not equals or not _KEY.fullmatch(key):
        raise Error(f"{origin}: expected `key = value` or a # comment, but found: {line[:80]}")
    if not value.startswith(tuple(_QUOTES)):
        return _Entry(key, value.partition("#")[0].strip(), origin)
    quoted = _QUOTED.fullmatch(value)
    if not quoted:
        raise Error(f"{origin}: the value of {key} must be one quoted text, but is: {value[:80]}")
    return _Entry(key, quoted[1][1:-1].strip(), origin)
