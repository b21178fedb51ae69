"""One view's rows, wherever they are stored, behind one way of reading them."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from viewfold.data.columns import code_column
from viewfold.errors import InputError

Matrix: TypeAlias = np.ndarray | sparse.csr_array
CHUNK_CELLS = 2**21
"""How many cells a pass over a table holds at a time."""


def chunks(n_rows: int, width: int) -> Iterator[slice]:
    """Cut `n_rows` rows of `width` cells into slices of bounded size."""
    step = max(1, CHUNK_CELLS // max(1, width))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def dense(values: Matrix) -> np.ndarray:
    """Give a block of rows as an ordinary array."""
    return values if isinstance(values, np.ndarray) else values.toarray()


@dataclass(frozen=True, eq=False)
class Table:
    """Rows of numbers, with NaN for a missing cell and a code for a category.

    Attributes
    ----------
    source
        Anything with ``shape`` that gives rows for a slice or an increasing index array: an array,
        a memory map, a CSR matrix, an HDF5 data set or a backed sparse matrix. It is never written to.
    columns
        The column names; a ``RangeIndex`` where there are none.
    categories
        For each column of codes, by position, the values that 0, 1, ... stand for.
    ids
        The rows' ids, if they have any. `Views` takes them over.
    counts
        Whether the values were declared to be counts.
    origin
        What to call the table in messages, such as its file's name.
    rows
        The rows of `source` that are in use, in order; None for all.
    """

    source: Any
    columns: pd.Index
    categories: dict[int, list[Any]] = field(default_factory=dict)
    ids: pd.Index | None = None
    counts: bool = False
    origin: str = ""
    rows: np.ndarray | None = None

    def __len__(self) -> int:
        return int(self.source.shape[0]) if self.rows is None else len(self.rows)

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.columns)

    @property
    def is_named(self) -> bool:
        """Whether the columns have names, other than their positions."""
        return not self.columns.equals(pd.RangeIndex(self.width))

    @property
    def is_sparse(self) -> bool:
        """Whether `read` gives CSR matrices."""
        return hasattr(self.source, "format")

    def take(self, rows: np.ndarray) -> "Table":
        """Select rows, without reading or copying any."""
        if len(rows) == len(self) and np.array_equal(rows, np.arange(len(self))):
            return self
        ids = None if self.ids is None else self.ids[rows]
        return replace(self, rows=rows if self.rows is None else self.rows[rows], ids=ids)

    def read(self, rows: slice | np.ndarray = slice(None)) -> Matrix:
        """Read rows as floats. The result may share memory with the source: do not write to it."""
        index = rows if self.rows is None else self.rows[rows]
        if isinstance(index, slice) or isinstance(self.source, np.ndarray | sparse.csr_array):
            block = self.source[index]
        else:
            increasing, order = np.unique(index, return_inverse=True)  # HDF5 reads in no other order
            block = self.source[increasing][order]
        block = sparse.csr_array(block) if self.is_sparse else np.asarray(block)
        return block.astype(np.result_type(block.dtype, np.float32), copy=False)

    def spread(self, places: np.ndarray, n_rows: int) -> np.ndarray:
        """Put the rows at their `places` among `n_rows`, of which the others are NaN."""
        stored = dense(self.read())
        values = np.full((n_rows, self.width), np.nan, stored.dtype)
        values[places] = stored
        return values

    def chunks(self) -> Iterator[slice]:
        """Cut the rows into slices that are cheap to hold."""
        stored = getattr(self.source, "nnz", None)
        return chunks(len(self), self.width if stored is None else stored // max(1, self.source.shape[0]))

    def frame(self, index: pd.Index, values: np.ndarray | None = None) -> pd.DataFrame:
        """Show the rows, or other `values` in the same columns, with categories in place of codes."""
        frame = pd.DataFrame(dense(self.read()) if values is None else values, index, copy=values is None)
        if self.categories:
            codes = frame[list(self.categories)].fillna(-1).to_numpy(int).T
            shown = dict(
                zip(
                    self.categories,
                    map(pd.Categorical.from_codes, codes, self.categories.values()),
                    strict=True,
                )
            )
            parts = [frame.drop(columns=list(shown)), pd.DataFrame(shown, index)]
            frame = pd.concat(parts, axis=1).sort_index(axis=1)
        return frame.set_axis(self.columns, axis=1)


def as_table(data: Any, origin: str) -> Table:
    """Wrap a frame, an array, a sparse matrix or an AnnData; ids come from a frame's index."""
    if isinstance(data, Table):
        return data if data.origin else replace(data, origin=origin)
    if hasattr(data, "obs_names"):
        return replace(as_table(data.X, origin), columns=data.var_names, ids=data.obs_names)
    if isinstance(data, pd.Series):
        data = data.to_frame()
    if isinstance(data, pd.DataFrame):
        return _from_frame(data, origin)
    if sparse.issparse(data):
        data = sparse.csr_array(data)
        if not data.has_canonical_format:  # a cell stored twice would count twice in the column's spread
            data = data.copy()
            data.sum_duplicates()
    elif isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(float), np.nan)
    elif not hasattr(data, "shape") or not hasattr(data, "dtype"):
        data = _as_array(data, origin)
    elif hasattr(data, "detach"):
        data = data.detach().cpu().numpy()
    elif getattr(data.dtype, "names", None):
        return replace(_from_frame(pd.DataFrame(data[:]), origin), ids=None)
    if len(data.shape) != 2:
        raise InputError(
            f"{origin} has shape {tuple(data.shape)}, but a view is a 2D table of samples by columns. "
            "Reshape your data: x.reshape(-1, 1) for one column, x.reshape(1, -1) for one sample."
        )
    if data.dtype.kind == "c":
        raise InputError(f"{origin}: Complex data not supported. Give real and imaginary parts as columns.")
    if data.dtype.kind not in "biuf":
        return replace(_from_frame(pd.DataFrame(data), origin), ids=None)
    return Table(data, pd.RangeIndex(data.shape[1]), origin=origin)


def _as_array(data: Any, origin: str) -> np.ndarray:
    try:
        array = np.asarray(data)
    except ValueError:
        raise InputError(f"{origin} has rows of different lengths. Use NaN for a missing cell.") from None
    if array.ndim < 2 and array.size and isinstance(array.flat[0], str | os.PathLike):
        raise InputError(f'{origin} is "{array.flat[0]}", not a table. Open files with viewfold.read.')
    if not array.ndim:
        raise InputError(
            f"{origin} is a {type(data).__name__}, not a table. Give a frame, an array or a sparse matrix."
        )
    return array


def _from_frame(frame: pd.DataFrame, origin: str) -> Table:
    names = frame.columns.to_flat_index().map(str)
    if names.has_duplicates:
        name = names[names.duplicated()][0]
        raise InputError(f'{origin} has two columns named "{name}". Rename or remove one.')
    dtypes = frame.dtypes.to_numpy()
    if len(dtypes) and all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in dtypes):
        return Table(sparse.csr_array(frame.sparse.to_coo()), frame.columns, ids=frame.index, origin=origin)
    numeric = np.array([dtype.kind in "iuf" for dtype in dtypes], bool)
    categories: dict[int, list[Any]] = {}
    if numeric.all():
        single = all(dtype == np.float32 for dtype in dtypes)
        values = frame.to_numpy(np.float32 if single else np.float64, na_value=np.nan)
    else:
        values = np.empty(frame.shape)
        values[:, numeric] = frame.loc[:, numeric].to_numpy(np.float64, na_value=np.nan)
        for position in np.flatnonzero(~numeric).tolist():
            values[:, position], found = code_column(frame.iloc[:, position], origin)
            if found is not None:
                categories[position] = found
    return Table(values, frame.columns, categories, frame.index, origin=origin)


def filled_rows(table: Table) -> np.ndarray:
    """Mark the rows that hold at least one value, and refuse infinite cells."""
    filled = np.ones(len(table), bool)
    if table.source.dtype.kind != "f":
        return filled
    for rows in table.chunks():
        block = table.read(rows)
        stored = block if isinstance(block, np.ndarray) else block.data
        if np.isfinite(stored).all():
            continue
        if np.isinf(stored).any():
            row, column = (int(index[0]) for index in (abs(block) == np.inf).nonzero())
            row += rows.start
            raise InputError(
                f'{table.origin}, column "{table.columns[column]}", row {row + 1}'
                f"{'' if table.ids is None else f' (id {table.ids[row]})'}: the value is infinite.\n"
                "Correct the cell, or leave it empty (NaN) if it is missing."
            )
        filled[rows] = (block != block).sum(axis=1) < table.width
    return filled
