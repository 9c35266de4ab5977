"""Reads lists of images: typed by hand, written by a script, or saved from a spreadsheet.

Commas, semicolons and spaces occur in paths too, and lists mix them. So a line is split in each way in turn, until its
cells name files that exist.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .._files import Error, NotTextError, read_text
from .image_files import has_image_suffix, why_not_opened
from .images import Picture
from .inputs import Input
from .notes import Notes
from .paths import find_file

_DELIMITERS = ",;\t| "
_SEPARATORS = ",;\t "
_QUOTES = "\"'\u201c\u201d\u2018\u2019"
_MAX_HEADINGS = 20
CLASS_HEADING = re.compile(r"label|class|categor|target|truth|^gt$", re.IGNORECASE)
_IMAGE_HEADING = re.compile(r"image|img|file|path|photo|picture|frame|name", re.IGNORECASE)


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    delimiter: str | None = None  # None for a plain line: paths, and perhaps a class number
    lines: int = 1  # a quoted cell may hold line ends


def read_image_list(path: Path, inputs: Sequence[Input]) -> list[Picture]:
    if has_image_suffix(path.name):
        raise Error(f"cannot read the image {path}: {why_not_opened(path)}")
    try:
        lines = read_text(path).split("\n")
    except NotTextError as error:
        raise Error(
            f"{path} is not an image that Pillow can open, a list in text, or named .npy or .npz; "
            "if it is not damaged, convert it to one of these"
        ) from error
    return _ListReader(path, lines, inputs).pictures()


class _ListReader:
    def __init__(self, path: Path, lines: list[str], inputs: Sequence[Input]) -> None:
        self._path, self._lines, self._input_names = path, lines, [target.name for target in inputs]
        self._headings: list[int] = []  # the lines above the first image; the last may name the columns
        self._notes = Notes()

    def pictures(self) -> list[Picture]:
        pictures: list[Picture] = []
        end = 0
        for index, line in enumerate(self._lines):
            if index < end or not line.strip().strip(_DELIMITERS + '"') or line.lstrip().startswith("#"):
                continue
            if found := self._picture_at(index):
                pictures.append(found[0])
                end = index + found[1].lines
            elif self._headings and line == self._lines[self._headings[-1]]:
                continue  # several tables, joined into one file
            elif pictures or any(map(has_image_suffix, re.split(f"[{_DELIMITERS}{_QUOTES}]", line))):
                raise self._error(index)
            elif len(self._headings) == _MAX_HEADINGS:
                break
            else:
                self._headings.append(index)
        if self._headings and not pictures:
            raise Error(f"{self._error(self._headings[0])}; nor is there one in the lines below")
        # A line that is skipped may be a missing image without a suffix.
        if self._headings and (len(self._headings) > 1 or not _IMAGE_HEADING.search(self._lines[self._headings[0]])):
            skipped = self._lines[self._headings[0]].strip()[:80]
            self._notes.once("headings", f"{self._path}: '{skipped}' names no image, and is skipped as a heading")
        return pictures

    def _rows(self, index: int) -> Iterator[_Row]:
        """Each way to split the line. Under a header, a table's come first, since they keep empty cells in place."""
        plain = _plain_row(self._lines[index], len(self._input_names))
        if not self._headings:
            yield plain
        yield from filter(None, (self._table_row(index, delimiter) for delimiter in _DELIMITERS))
        yield plain

    def _table_row(self, index: int, delimiter: str) -> _Row | None:
        for strict in (False, True):  # an unclosed quote must not swallow the lines below it
            rest = (self._lines[number] + "\n" for number in range(index, len(self._lines)))
            reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=strict)
            try:
                cells = next(reader)
            except csv.Error:
                return None
            if reader.line_num == 1:
                break
        return _Row([cell.strip() for cell in cells], delimiter, reader.line_num)

    def _column_names(self, row: _Row) -> list[str]:
        header = self._table_row(self._headings[-1], row.delimiter) if self._headings and row.delimiter else None
        return header.cells if header else []

    def _picture_at(self, index: int) -> tuple[Picture, _Row] | None:
        for row in self._rows(index):
            columns = self._image_columns(row)
            paths = tuple(filter(None, (self._find(row.cells[column]) for column in columns)))
            if paths and len(paths) == len(columns) == len(self._input_names):
                return Picture(paths, self._label(index, row, columns)), row
        return None

    def _image_columns(self, row: _Row) -> list[int]:
        count, cells, names = len(self._input_names), row.cells, self._column_names(row)
        if row.delimiter is None:
            return list(range(len(cells) - 1))
        named = [names.index(name) for name in self._input_names if name in names[: len(cells)]]
        if len(named) == count and all(self._find(cells[column]) for column in named):
            return named
        columns = [column for column, cell in enumerate(cells) if has_image_suffix(cell.strip(_QUOTES))]
        if len(columns) < count:
            columns = [column for column, cell in enumerate(cells) if column in columns or self._find(cell)]
        # Without a header, "old a.png" is a missing file, and not a word before the file a.png.
        return [] if row.delimiter == " " and len(names) != len(cells) and columns[:1] != [0] else columns

    def _find(self, cell: str) -> Path | None:
        found = (find_file(name, self._path) for name in dict.fromkeys((cell, cell.strip(_QUOTES))) if name)
        return next((path for path in found if path and not path.is_dir()), None)

    def _label(self, index: int, row: _Row, images: Sequence[int]) -> int | None:
        others = [column for column, cell in enumerate(row.cells) if cell and column not in images]
        headed = [column for column, name in enumerate(self._column_names(row)) if CLASS_HEADING.search(name)]
        if headed:
            candidates = [column for column in others if column in headed]
        else:  # a number before the images may only count the rows
            candidates = [column for column in others if column > max(images)]
            candidates = candidates if len(candidates) == 1 else []
        numbers = {class_number(row.cells[column]) for column in candidates} - {None}
        if len(numbers) == 1:
            return numbers.pop()
        if unread := [row.cells[column][:40] for column in (candidates if headed else others)]:
            self._notes.once(
                "label",
                f"{self._path}, line {index + 1}: no class is read from '{', '.join(unread[:5])}', or from cells like "
                "it; a class is one whole number, alone after the images or in a column headed 'label'",
            )
        return None

    def _error(self, index: int) -> Error:
        where, count = f"{self._path}, line {index + 1}", len(self._input_names)

        def evidence(row: _Row) -> tuple[int, bool]:
            files = [column for column in self._image_columns(row) if self._find(row.cells[column])]
            return len(files), any(map(has_image_suffix, row.cells))

        row = max(self._rows(index), key=evidence)
        found = evidence(row)[0]
        missing = [cell for cell in row.cells if has_image_suffix(cell) and not self._find(cell)]
        if found and not missing:
            return Error(f"{where}: expected an image for each of the model's {count} inputs, but found {found}")
        name = (missing or row.cells)[0][:200]
        advice = "; a quote is not closed" if self._lines[index].count('"') % 2 else ""
        advice += "; the name is not in UTF-8, so save the list as that" if "\ufffd" in name else ""
        return Error(f"{where}: there is no image '{name}', in the working directory or beside the list{advice}")


def class_number(cell: str) -> int | None:
    """Spreadsheets and NumPy also write 3 as 3.0, 3,0 or 3e+00."""
    text = cell.strip(_QUOTES).replace(",", ".")
    if re.fullmatch(r"\d{1,3}\.\d{3}", text):  # one, or a thousand?
        return None
    try:
        number = float(text)
    except ValueError:
        return None
    return int(number) if number.is_integer() and abs(number) < 1e9 else None


def _plain_row(line: str, images: int) -> _Row:
    """The paths and then the class number, which may be empty. A lone path may hold separators without quotes."""
    entry = line.strip().rstrip(_SEPARATORS)
    label = re.search(r"(?<=[\s,;])-?\d{1,9}$", entry)
    entry = entry[: label.start()].rstrip(_SEPARATORS) if label else entry
    names = [entry] if images == 1 else re.findall(r'"[^"]*"|\S+', entry)
    return _Row([*(name.strip('"') for name in names), label[0] if label else ""])
