"""The invertible map between a view's own columns and standardised numbers."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from viewfold.data.linking import as_text
from viewfold.data.table import Matrix, Table, dense
from viewfold.errors import InputError, ViewfoldWarning, some
from viewfold.state import Saved

MOST_CATEGORIES = 100
"""Categories rarer than the commonest hundred, and text that occurs once, are encoded as missing cells."""


class Codec(Saved):
    """Learn a view's column types and scales; encode its rows and decode them again.

    The encoding holds the numeric columns, standardised in float64, then a centred indicator for
    each category. Counts are put on a log scale. Sparse views share one scale for all columns, so
    that rare terms are not blown up.

    Attributes
    ----------
    columns, named, numbered
        The column names as text, whether they are more than positions, and whether they were integers.
    numeric
        The positions of the columns that come first in the encoding.
    categories
        For each categorical column, by position, its categories.
    mean, scale
        For each encoded column; a scale of 0 marks a constant one, which is encoded as 0.
    whole, nonnegative, binary
        For each numeric column, what `decode` holds its values to.
    unseen
        For each numeric column, whether it had no value at all; it is decoded as NaN.
    log, sparse
        Whether values are put on a log scale, and whether they are mostly zeros.
    """

    def __init__(self, table: Table) -> None:
        self.columns = [str(column) for column in table.columns]
        self.named, self.numbered = table.is_named, table.columns.dtype.kind in "iu"
        self.numeric = np.setdiff1d(np.arange(table.width), list(table.categories))
        self.categories: dict[int, list[Any]] = {}
        shares = self._learn_categories(table)
        self._learn_ranges(table)
        mean, scale = self._moments(table)
        if self.sparse and scale.any():
            scale = np.where(scale > 0, np.sqrt(np.mean(scale**2)), 0.0)
        self.mean = np.concatenate([mean, *shares])
        self.scale = np.concatenate([scale, *map(np.ones_like, shares)])
        if not self.width:
            raise InputError(f"{table.origin} has no column of numbers or categories. Leave this view out.")

    @property
    def width(self) -> int:
        """The number of encoded columns."""
        return len(self.mean)

    @property
    def kinds(self) -> list[str]:
        """Each column's type: numeric, binary, count, categorical or ignored."""
        kinds = np.full(len(self.columns), "ignored", dtype=object)
        kinds[self.numeric] = np.where(
            self.binary & ~self.unseen, "binary", "count" if self.log else "numeric"
        )
        kinds[list(self.categories)] = "categorical"
        return kinds.tolist()

    @property
    def owners(self) -> np.ndarray:
        """For each encoded column, the position of the view's column that it comes from."""
        return np.concatenate([self.numeric, *([p] * len(c) for p, c in self.categories.items())]).astype(int)

    def _learn_categories(self, table: Table) -> list[np.ndarray]:
        shares, ignored = [], []
        codes = dense(table.read())[:, list(table.categories)] if table.categories else np.empty((0, 0))
        for column, (position, found) in zip(codes.T, table.categories.items(), strict=True):
            counts = np.bincount(column[~np.isnan(column)].astype(int), minlength=len(found))
            used = np.count_nonzero(counts)
            plain = all(isinstance(category, str | bool | int | float) for category in found)
            # Text that occurs once teaches nothing, and may be a note or an id that is unsafe to keep.
            kept = np.flatnonzero(counts > [isinstance(category, str) for category in found])
            if used and (not plain or not len(kept) or used > max(2, counts.sum() / 2)):
                ignored.append(self.columns[position])
            elif used:
                kept = np.sort(kept[np.argsort(-counts[kept], kind="stable")[:MOST_CATEGORIES]])
                self.categories[position] = [found[code] for code in kept]
                shares.append(counts[kept] / counts[kept].sum())
        if ignored:
            message = f"{table.origin}: left out {some(ignored, 8)}, which hold dates, ids or free text."
            warnings.warn(message, ViewfoldWarning, stacklevel=2)
        return shares

    def _numbers(self, block: Matrix, positions: np.ndarray) -> Matrix:
        in_place = len(positions) == block.shape[1] and (np.diff(positions) > 0).all()
        return block if in_place else block[:, positions]

    def _learn_ranges(self, table: Table) -> None:
        width = len(self.numeric)
        fractional, negative, large = (np.zeros(width, bool) for _ in range(3))
        nonzero = 0
        for rows in table.chunks():
            block = self._numbers(table.read(rows), self.numeric)
            values = block if isinstance(block, np.ndarray) else block.data
            nonzero += int(np.count_nonzero(values))
            for flags, cells in (
                (fractional, values > np.floor(values)),
                (negative, values < 0),
                (large, values > 1),
            ):
                if isinstance(block, np.ndarray):
                    flags |= cells.any(axis=0)
                else:
                    flags[block.indices[cells]] = True
        self.whole, self.nonnegative = ~fractional, ~negative
        self.binary = self.whole & self.nonnegative & ~large
        are_counts = bool(width and self.whole.all() and self.nonnegative.all())
        # Term counts are the same data whether a file stored them sparsely or with their zeros.
        mostly_zeros = are_counts and width >= 500 and nonzero < 0.1 * width * len(table)
        self.sparse = bool((table.is_sparse or mostly_zeros) and not self.categories)
        self.log = bool(table.counts or (self.sparse and are_counts))
        if self.log and negative.any():
            column = self.columns[self.numeric[negative.argmax()]]
            raise InputError(
                f'{table.origin} was declared as counts, but column "{column}" has negative values.'
            )

    def _logged(self, block: Matrix) -> Matrix:
        """Copy a block into float64, on the log scale for counts."""
        block = block.astype(np.float64)
        if self.log:
            values = block if isinstance(block, np.ndarray) else block.data
            np.log1p(np.maximum(values, 0), out=values)
        return block

    def _moments(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        width = len(self.numeric)
        count, total, squares, shift = (np.zeros(width) for _ in range(4))
        for rows in table.chunks():
            block = self._logged(self._numbers(table.read(rows), self.numeric))
            if isinstance(block, np.ndarray):
                absent = np.isnan(block)
                # Sums are taken around a column's first value, or a large offset would cancel its spread.
                first = np.nan_to_num(block[absent.argmin(axis=0), np.arange(width)])
                shift = np.where(count == 0, first, shift)
                block -= shift
                block[absent] = 0
                count += len(block) - absent.sum(axis=0)
                squares += np.einsum("ij,ij->j", block, block)
            else:
                absent = np.isnan(block.data)
                block.data[absent] = 0
                count += block.shape[0] - np.bincount(block.indices[absent], minlength=width)
                squares += np.bincount(block.indices, block.data**2, minlength=width)
            total += block.sum(axis=0)
        mean = total / np.maximum(count, 1)
        scale = np.sqrt(np.maximum(squares / np.maximum(count, 1) - mean**2, 0))
        self.unseen = count == 0
        return mean + shift, np.where(scale > 1e-14 * np.abs(mean + shift), scale, 0.0)

    def positions(self, table: Table, model: str = "the model") -> np.ndarray:
        """Find each learnt column in another table, by name if both have names; -1 for an ignored one."""
        given, is_bare = table.columns.tolist(), not (self.named or table.is_named)
        if given == self.columns or (is_bare and table.width == len(self.columns)):
            return np.arange(table.width)
        names = list(map(str, given))
        if not (self.named and table.is_named) and set(names) != set(self.columns):
            if table.width != len(self.columns):
                raise InputError(
                    f"{table.origin} has {table.width} features, but {model} is expecting "
                    f"{len(self.columns)} features as input."
                )
            return np.arange(table.width)
        places = {name: position for position, name in enumerate(names)}
        missing = [self.columns[p] for p in np.unique(self.owners) if self.columns[p] not in places]
        if missing:
            known = set(self.columns)
            unseen = [name for name in names if name not in known]
            raise InputError(
                f"{table.origin} lacks columns that the model was fitted on: {some(missing, 5)}."
                + (f"\nColumns that the model has not seen: {some(unseen, 5)}." if unseen else "")
                + "\nRename the columns to match, or add the missing ones with empty cells."
            )
        return np.array([places.get(column, -1) for column in self.columns])

    def encode(
        self, table: Table, rows: slice | np.ndarray = slice(None), *, keep_sparse: bool = False
    ) -> Matrix:
        """Encode rows as float64 of shape (rows, `width`), with NaN for a missing cell.

        With `keep_sparse`, a sparse view gives a CSR matrix that is scaled but not centred.
        """
        positions, block = self.positions(table), table.read(rows)
        numeric = positions[self.numeric]
        for position in numeric[np.isin(numeric, list(table.categories))].tolist():
            if not all(isinstance(category, bool) for category in table.categories[position]):
                raise InputError(
                    f'{table.origin}, column "{table.columns[position]}" held numbers when the model was '
                    f"fitted, but now has {some(table.categories[position])}. Correct those cells."
                )
            block = block.copy()
            block[:, position] += table.categories[position] == [True]
        n_numeric = len(self.numeric)
        inverse = np.divide(1, self.scale, out=np.zeros(self.width), where=self.scale > 0)[:n_numeric]
        numbers = self._numbers(block, numeric)
        if keep_sparse and self.sparse:
            scaled = sparse.csr_array(self._logged(sparse.csr_array(numbers)))
            scaled.data *= inverse[scaled.indices]
            return scaled
        encoded = dense(self._logged(numbers))
        encoded -= self.mean[:n_numeric]
        encoded *= inverse
        if not self.categories:
            return encoded
        parts = [self._indicators(table, dense(block), positions[p], c) for p, c in self.categories.items()]
        return np.hstack([encoded, np.hstack(parts) - self.mean[n_numeric:]])

    def _indicators(self, table: Table, block: np.ndarray, position: int, learnt: list[Any]) -> np.ndarray:
        """One-hot encode a column; an empty cell or an unknown category gives a row of NaN."""
        codes, found = pd.factorize(block[:, position])
        given = table.categories.get(position)
        places = {as_text(category): place for place, category in enumerate(learnt)}
        if given is None and isinstance(learnt[0], bool):
            places = {str(int(category)): place for place, category in enumerate(learnt)}
        spelt = [as_text(value if given is None else given[int(value)]) for value in found.tolist()]
        recoded = np.array([*(places.get(text, -1) for text in spelt), -1])[codes]
        return np.vstack([np.eye(len(learnt)), np.full(len(learnt), np.nan)])[recoded]

    def decode(self, encoded: np.ndarray, *, snap: bool = True) -> Table:
        """Turn encoded rows back into the user's units; a row of NaN stays one.

        With `snap`, columns that were whole, non-negative or binary come back so.
        """
        scaled = encoded * self.scale
        scaled += self.mean
        numbers = scaled[:, : len(self.numeric)]
        if self.log:
            np.expm1(np.minimum(numbers, 700, out=numbers), out=numbers)
        if snap:
            np.rint(numbers, out=numbers, where=self.whole)
            lowest, highest = np.where(self.nonnegative, 0, -np.inf), np.where(self.binary, 1, np.inf)
            numbers.clip(lowest, highest, out=numbers)
        numbers += np.where(self.unseen, np.nan, 0.0)  # which also makes -0 into 0
        values = numbers
        if len(self.numeric) < len(self.columns):
            values = np.full((len(encoded), len(self.columns)), np.nan)
            values[:, self.numeric] = numbers
        owners = self.owners
        for position in self.categories:
            scores = scaled[:, owners == position]
            values[:, position] = np.where(np.isnan(scores[:, 0]), np.nan, scores.argmax(axis=1))
        columns = pd.Index(self.columns) if self.named else pd.RangeIndex(len(self.columns))
        columns = columns.astype(int) if self.numbered else columns
        return Table(values, columns, dict(self.categories), counts=self.log)
