"""Reads labelled rows from a CSV file one at a time, for clicks.py."""

import csv
import gzip
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path

DELIMITERS = ",;\t|"
INVISIBLE = dict.fromkeys(map(ord, "\0\xad\u200b\u200e\u200f\u2060\ufeff"))
HEADER_LINES = 20  # how far down the header may be, under a title or notes
LABELS = {
    **dict.fromkeys(["1", "1,0", "1,00", "true", "yes"], 1.0),
    **dict.fromkeys(["0", "0,0", "0,00", "-1", "false", "no"], 0.0),
}
# 39.0 and 3.9E+01 are 39. But 1.000 may be a thousand, 1.10 a version, and 12e4 a hexadecimal id.
RESPELLED_NUMBER = re.compile(r"-?\d{1,20}(\.00?|(\.\d{1,20})?[eE][+-]\d\d?)")


class DataError(Exception):
    """A file cannot be used. The message says where, and why."""


@dataclass(frozen=True)
class Row:
    where: str
    cells: dict[str, str]  # by column name; a column with no name is left out

    def choice(self, column: str, allowed: dict[str, float]) -> float:
        """What `allowed` gives for this row's cell."""
        cell = self.cells[column]
        if cell.lower() not in allowed:
            options = " or ".join(
                {value: text for text, value in reversed(allowed.items())}.values()
            )
            raise DataError(f"{self.where}: {column!r} must be {options}, but is {cell!r}")
        return allowed[cell.lower()]


def category(cell: str) -> str:
    """One spelling for a value that programs write in several ways."""
    text = unicodedata.normalize("NFKC", cell).translate(INVISIBLE).strip()
    return f"{Decimal(text).normalize():f}" if RESPELLED_NUMBER.fullmatch(text) else text


def column_name(text: str) -> str:
    return category(text).lower()


def read_rows(path: Path, columns: list[str], encoding: str) -> Iterator[Row]:
    """The rows that are not blank. The header must have `columns`, and is found by the first."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding, newline="") as file:
            yield from _parse(path, file, columns)
    except UnicodeError as error:
        raise DataError(f"{path}: {error}; save it as CSV UTF-8, or give --encoding") from None
    except (OSError, EOFError, LookupError, zlib.error) as error:
        raise DataError(f"cannot read {path}: {error}") from None


def _parse(path: Path, lines: Iterator[str], columns: list[str]) -> Iterator[Row]:
    skipped, header, delimiter = _find_header(path, lines, columns[0])
    reader = csv.reader(
        chain([header], lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line = skipped + 1  # where the next row starts
    try:
        names = [column_name(cell) for cell in next(reader)]
        counts = Counter(filter(None, names))
        for name in (*columns, *counts):
            if counts[name] != 1:
                raise DataError(f"{path}: needs one column {name!r}, but the header is {names}")
        line = skipped + reader.line_num + 1
        for cells in reader:
            where, line = f"{path}, line {line}", skipped + reader.line_num + 1
            if not "".join(cells).strip():
                continue
            if len(cells) != len(names):
                raise DataError(f"{where}: has {len(cells)} cells, but the header has {len(names)}")
            yield Row(where, {n: category(c) for n, c in zip(names, cells, strict=True) if n})
    except csv.Error as error:
        raise DataError(f"{path}, line {line}: {error}; check its quotes") from None


def _find_header(path: Path, lines: Iterator[str], label: str) -> tuple[int, str, str]:
    """The count of lines above the header, the header, and the delimiter that sets off `label`."""
    for skipped, line in enumerate(islice(lines, HEADER_LINES)):
        for delimiter in DELIMITERS:
            try:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            except csv.Error:
                continue
            if len(cells) > 1 and label in map(column_name, cells):
                return skipped, line, delimiter
    raise DataError(
        f"{path}: none of the first {HEADER_LINES} lines is a header with a column {label!r};"
        " name the column of 0s and 1s with --label"
    )
