"""Reads the small files around labels: a class for each image, the names of classes, and maps between numbers."""

import csv
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from ..._files import Error, read_text
from ..image_files import has_image_suffix
from ..image_lists import CLASS_HEADING, class_number
from .matching import Key, Labels, Matcher, Subjects

_QUOTES = "\"'\u201c\u201d\u2018\u2019"
_Row = tuple[int, list[str]]  # the line's number, and its cells


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise Error(f"{path} is not JSON: {error}") from error


def key_of(cell: object) -> Key:
    text = unicodedata.normalize("NFC", str(cell)).strip().strip(_QUOTES)
    number = class_number(text)
    return text if number is None else number


def class_labels(truths: dict[int, Key], others: Sequence[Key] = ()) -> Labels:
    """`others` are the classes of images that are not in the data. They still take up numbers."""
    keys = sorted({*truths.values(), *others}, key=str)
    if all(isinstance(key, int) for key in keys):  # and a negative one means "none"
        known = {position: key for position, key in truths.items() if int(key) >= 0}
        return Labels("classes", known, [key for key in keys if int(key) >= 0])
    return Labels("classes", truths, keys, {key: str(key) for key in keys}, keys)


def labels_in_order(keys: Sequence[object], subjects: Subjects, source: object) -> Labels:
    if len(keys) != len(subjects):
        raise Error(
            f"{source} names none of the data's images, and has {len(keys)} entries for {len(subjects)} frames; "
            "give a name and a class on each line, or one class for each frame, in order"
        )
    return class_labels(dict(enumerate(map(key_of, keys))))


def read_class_table(path: Path, subjects: Subjects) -> Labels:
    matcher, text = Matcher(subjects), read_text(path)

    def evidence(choice: tuple[list[_Row], int]) -> int:
        rows, column = choice
        return sum(matcher.closeness(cells[column]) for _, cells in rows if len(cells) > max(column, 1))

    tables = list(_tables(text))
    choices = [(rows, column) for rows in tables for column in range(min(_usual_width(rows), 12))]
    if not choices or not evidence(best := max(choices, key=evidence)):
        keys = [line.strip(",; \t") for _, line in _lines(text)]
        has_heading = len(keys) == len(subjects) + 1 and CLASS_HEADING.search(keys[0])
        return labels_in_order(keys[1:] if has_heading else keys, subjects, path)

    rows, column = best
    named = [(n, cells) for n, cells in rows if len(cells) > column and _is_image(cells[column], matcher)]
    above = [cells for n, cells in rows if n < named[0][0] and len(cells) > max(column, 1) and _names_a_class(cells)]
    wanted = _class_column(path, named, column, above[-1] if above else [])
    entries = [(n, cells[column], key_of(cells[wanted])) for n, cells in named if "".join(cells[wanted : wanted + 1])]
    words = [(number, key) for number, _, key in entries if isinstance(key, str)]
    for number, word in words:
        if 2 * len(words) < len(entries) or re.fullmatch(r"[-+\d.,]+", word):
            raise Error(f"{path}, line {number}: '{word[:40]}' is not a whole number; correct it, or empty the cell")
    truths = matcher.match(((name, key) for _, name, key in entries), path)
    return class_labels(truths, [key for _, _, key in entries])


def read_class_names(path: Path) -> dict[int, str]:
    """A name on each line, perhaps after its number; or JSON, also as Hugging Face's config.json."""
    if path.suffix.lower() == ".json":
        content = read_json(path)
        content = content.get("id2label", content) if isinstance(content, dict) else content
        pairs = (
            content.items() if isinstance(content, dict) else enumerate(content) if isinstance(content, list) else ()
        )
        named = {key_of(key): " ".join(map(str, name)) if isinstance(name, list) else str(name) for key, name in pairs}
        if not named or not all(isinstance(key, int) for key in named):
            raise Error(f"{path} must hold a list of names, or names by their numbers")
        return {int(key): name for key, name in named.items()}
    lines = [line.strip() for _, line in _lines(read_text(path))]
    numbered = [re.fullmatch(r'\{?"?(\d{1,9})"?[\s:,;]+(\S.*?)[,;}]*', line) for line in lines]
    if any(numbered) and all(numbered[1:]):
        return {int(match[1]): match[2].strip(_QUOTES) for match in numbered if match}
    if not lines:
        raise Error(f"{path} names no classes; write one on each line")
    return {number: line.rstrip(",;").strip(_QUOTES) for number, line in enumerate(lines)}


def read_label_map(path: Path) -> dict[Key, int]:
    """A label and the model's class on each line, or a JSON object of those."""
    if path.suffix.lower() == ".json" and isinstance(content := read_json(path), dict):
        pairs = [(f"'{key}'", key, value) for key, value in content.items()]
    else:
        lines = [(n, re.fullmatch(r"(.*?)[\s:,;=]+([^\s:,;=]+)[\s,;]*", line)) for n, line in _lines(read_text(path))]
        pairs = [(f"line {n}", match[1], match[2]) if match else (f"line {n}", "", "") for n, match in lines]
        headings = list(takewhile(lambda pair: isinstance(key_of(pair[2]), str), pairs[:-1]))
        pairs = pairs[len(headings) :]
        if any("class" in key.lower() and "label" in value.lower() for _, key, value in headings):
            pairs = [(where, value, key) for where, key, value in pairs]
    numbers = {}
    for where, key, value in pairs:
        if not isinstance(number := key_of(value), int) or key == "":
            raise Error(f"{path}, {where}: expected a label and then the model's class number")
        numbers[key_of(key)] = number
    if not numbers:
        raise Error(f"{path} is empty; write a label and the model's class number on each line")
    return numbers


def _lines(text: str) -> list[tuple[int, str]]:
    lines = enumerate(text.split("\n"), 1)
    return [(number, line) for number, line in lines if line.strip().strip(',;\t| "') and line.lstrip()[0] != "#"]


def _tables(text: str) -> Iterator[list[_Row]]:
    """Each way to split the lines. Spaces may also lie within a path or a class's name."""

    def tidy(cells: Sequence[str]) -> list[str]:
        return [cell.strip().strip(_QUOTES) for cell in cells]

    lines = _lines(text)
    for delimiter in ",;\t| ":
        if delimiter == " ":
            yield [(number, tidy(line.rsplit(None, 1))) for number, line in lines]
            yield [(number, tidy(line.split(None, 1))) for number, line in lines]
        try:
            reader = csv.reader((line + "\n" for _, line in lines), delimiter=delimiter, skipinitialspace=True)
            yield [(lines[reader.line_num - 1][0], tidy(cells)) for cells in reader]
        except csv.Error:
            continue


def _usual_width(rows: Sequence[_Row]) -> int:
    return max((width for width, _ in Counter(len(cells) for _, cells in rows).most_common(3)), default=0)


def _is_image(cell: str, matcher: Matcher) -> bool:
    return has_image_suffix(cell) or matcher.closeness(cell) > 0


def _names_a_class(cells: Sequence[str]) -> bool:
    return any(map(CLASS_HEADING.search, cells))


def _class_column(path: Path, rows: Sequence[_Row], image: int, header: Sequence[str]) -> int:
    filled = sorted({column for _, cells in rows for column, cell in enumerate(cells) if cell and column != image})
    headed = [column for column, name in enumerate(header) if column != image and CLASS_HEADING.search(name)]
    columns = headed or [column for column in filled if column > image] or filled
    if len(headed) > 1:  # a number beside its name
        first = rows[0][1]
        columns = [column for column in headed if column < len(first) and isinstance(key_of(first[column]), int)]
    if len(columns) != 1:
        raise Error(f"{path}, line {rows[0][0]}: cannot tell which cell is the class; head its column 'label'")
    return columns[0]
