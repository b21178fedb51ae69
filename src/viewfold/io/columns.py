"""Deciding what each column of cells is: numbers, categories, or something to leave out."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from viewfold.errors import InputError, some
from viewfold.io.cells import ID_NAME, MISSING_NUMBERS, missing_spellings, unescape
from viewfold.io.options import ReadOptions
from viewfold.io.source import Source, notice

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d\d(?:\d\d)?|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}})(?:[T ].*)?|\d\d?:\d\d(?::\d\d)?(?: ?[ap]m)?",
    re.IGNORECASE,
)
_UNIT = re.compile(r"([+-]?)([$€£¥]?) ?(.*?)( ?[$€£¥%]| [^\d ]{1,8}|)")
_NEARLY_NUMBER = re.compile(r"[<>(]?[+-]?[$€£]? ?\d+(?:[.,' ]\d+)*\)?(?: ?[%$€£])?")
_TYPOGRAPHY = str.maketrans({"\u2212": "-", "\xa0": " ", "\u202f": " ", "\u2019": "'"})
_TRUTH = {"true": True, "false": False}


def spelling(cell: Any) -> str:
    """A cell as stripped text; the whole number 7.0 is "7"."""
    return repr(float(cell)).removesuffix(".0") if isinstance(cell, float) else unescape(str(cell))


def text_cells(cells: pd.Series, options: ReadOptions) -> pd.Series:
    """Cells as text, with NaN for those that are missing."""
    text = pd.Series([spelling(cell) for cell in cells], dtype=object)
    return text.mask(cells.isna().to_numpy() | text.isin(missing_spellings(options)))


def parse_numbers(cells: pd.Series, options: ReadOptions) -> tuple[np.ndarray, np.ndarray]:
    """Read cells as numbers. Returns them, and a mask of the cells that are neither a number nor missing."""
    decimal = re.escape(options.decimal or ".")
    grouped = rf"[1-9]\d{{0,2}}(?:{re.escape(options.thousands)}\d{{3}})+|" if options.thousands else ""
    pattern = re.compile(
        rf"[+-]?(?:(?:(?:{grouped}\d+)(?:{decimal}\d*)?|{decimal}\d+)(?:e[+-]?\d+)?|inf(?:inity)?)",
        re.IGNORECASE,
    )
    missing = missing_spellings(options) | (MISSING_NUMBERS - set(options.not_missing))
    codes, distinct = pd.factorize(cells.astype(object))
    numbers, bad = np.full(len(distinct) + 1, np.nan), np.zeros(len(distinct) + 1, dtype=bool)
    unit = None
    for at, cell in enumerate(distinct):
        if isinstance(cell, int | float | np.number) and not isinstance(cell, bool):
            numbers[at] = cell
        elif (text := str(cell).strip()) not in missing:
            parts = _UNIT.fullmatch(text.translate(_TYPOGRAPHY))
            # A unit is dropped only if the whole column has the same one.
            if (
                parts
                and pattern.fullmatch(digits := parts[1] + parts[3])
                and unit in (None, parts[2] + parts[4].strip())
            ):
                unit = parts[2] + parts[4].strip()
                numbers[at] = float(digits.replace(options.thousands or "_", "").replace(",", "."))
            else:
                bad[at] = True
    return numbers[codes], bad[codes]


def type_column(source: Source, name: str, cells: pd.Series, kind: str | None = None) -> pd.Series:
    """Make one column numbers or text; ``kind`` is "numeric" or "categorical" where that is already known."""
    if kind != "categorical":
        numbers, bad = parse_numbers(cells, source.options)
        if not bad.any():
            return pd.Series(numbers)
    text = text_cells(cells, source.options)
    if kind == "numeric" or (kind is None and _meant_as_numbers(text.mask(np.isnan(numbers) & ~bad), bad)):
        raise _not_a_number(source, name, text, bad)
    if all(cell.lower() in _TRUTH for cell in text.dropna().unique()):
        text = text.map(lambda cell: _TRUTH[cell.lower()], na_action="ignore")
    return text.astype("category")


def _meant_as_numbers(text: pd.Series, bad: np.ndarray) -> bool:
    """Whether a column with some cells that are not numbers is nonetheless a column of measurements."""
    words = text[bad]
    if words.map(lambda cell: bool(_DATE.fullmatch(cell))).all():
        return bool(text[~bad].count() > len(words))
    numeric = text.notna() & (
        ~bad | text.map(lambda cell: bool(_NEARLY_NUMBER.fullmatch(str(cell).translate(_TYPOGRAPHY))))
    )
    others = text[~numeric].dropna()
    return bool(numeric.sum() >= len(others) or text[numeric].nunique() > 2 * others.nunique())


def _not_a_number(source: Source, name: str, text: pd.Series, bad: np.ndarray) -> InputError:
    row = int(bad.argmax())
    cell = str(text.iloc[row]).translate(_TYPOGRAPHY)
    fixes = []
    if grouped := re.fullmatch(r"[+-]?[1-9]\d{0,2}([.,' ])\d{3}(?:\1\d{3})*(?:[.,]\d+)?", cell):
        fixes.append(f'if "{grouped[1]}" groups thousands, use --thousands "{grouped[1]}"')
    if mark := re.fullmatch(r"[+-]?\d*([.,])\d+", cell):
        fixes.append(f'if "{mark[1]}" is the decimal mark, use --decimal "{mark[1]}"')
    if not fixes:
        fixes.append(f'name it as a missing value with --missing="{cell[:40]}"')
    return InputError(
        f'{source.place(row, name)}: "{cell[:40]}" is not a number.\nCorrect the cell, or '
        f"{', or '.join(fixes)}. "
        f'If the column holds categories, use --categorical "{name}".'
    )


def _why_useless(name: str, cells: pd.Series) -> str | None:
    """What a column holds, if it would otherwise pass for a feature. Free text is for the codec to judge."""
    filled = cells.dropna()
    if cells.dtype.kind == "f":
        is_key = filled.nunique() == len(cells) > 2 and (filled % 1 == 0).all() and ID_NAME.fullmatch(name)
        return "ids" if is_key else None
    sample = filled.iloc[:200]
    return "dates" if 2 * sum(bool(_DATE.fullmatch(str(cell))) for cell in sample) > len(sample) else None


def typed_frame(source: Source, kinds: Mapping[str, str] | None = None) -> pd.DataFrame:
    """The source's cells as float64 and categorical columns, without those that a model cannot use.

    ``kinds`` holds the column types that a model has learnt, which then take the place of detection.
    """
    frame: pd.DataFrame = source.values.copy(deep=False)
    frame.index, frame.columns = map(pd.RangeIndex, frame.shape)
    names = pd.RangeIndex(frame.shape[1]) if source.columns is None else source.columns
    known = dict.fromkeys(source.options.categorical, "categorical") | dict(kinds or {})
    plain = np.array(
        [isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in frame.dtypes], dtype=bool
    )
    for at, name in enumerate(map(str, names)):
        plain[at] &= known.get(name) != "categorical" and not (
            name[-2:].lower() == "id" and name not in known
        )
    # One block for all the plain numbers: pandas is slow on tens of thousands of separate columns.
    block = frame if plain.all() else frame.loc[:, plain]
    columns = [pd.DataFrame(block.to_numpy(dtype=np.float64), columns=block.columns, copy=False)]
    left_out = defaultdict(list)
    for at in np.flatnonzero(~plain).tolist():
        name = str(names[at])
        cells = type_column(source, name, frame[at], known.get(name))
        if name not in known and (reason := _why_useless(name, cells)):
            left_out[reason].append(name)
        else:
            columns.append(cells.rename(at))
    for reason, which in left_out.items():
        notice(f"{source.origin}: left out {some(which, 8)}, which hold {reason}.")
    typed = columns[0] if len(columns) == 1 else pd.concat(columns, axis=1).sort_index(axis=1)
    typed.columns = names[typed.columns.to_numpy(dtype=np.intp)] if left_out else names
    return typed
