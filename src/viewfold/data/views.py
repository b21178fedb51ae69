"""Several tables about the same kind of thing, and which of their rows are the same sample."""

import html
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from viewfold.data.aligning import as_indexed, join_values
from viewfold.data.inputs import holds_views, is_mudata, named_tables, wrap_table
from viewfold.data.linking import Link, default_link, is_id, link_tables, same_ids
from viewfold.data.table import Table, filled_rows
from viewfold.errors import InputError, some


class Views:
    """Tables (views) over the union of their samples; each sample has some of the views.

    Only the rows that exist are kept, with a map from row to sample, and arrays are not copied.

    Parameters
    ----------
    tables
        A dict or list of frames (pandas, Polars, Arrow), arrays, sparse matrices or AnnData; a frame
        with (view, column) columns; or a MuData. A row of NaN is an absent view.
    link
        ``"id"`` joins on the index and is the default for frames with ids. ``"position"`` pairs the
        n-th rows and is the default for arrays of equal length. ``"none"`` makes every row a sample.
    id_column
        A column that holds the ids, for frames that have no index.
    fold
        Whether ids that differ only in letter case or leading zeros are the same. By default it is
        an error if that matters.
    counts
        The views whose values are counts, to be put on a log scale.

    Attributes
    ----------
    ids
        The samples' ids: positions where they have none, (view, row) under ``link="none"``.
    has_ids
        False where samples are known by position alone.
    tables, samples
        For each view, its stored rows and the increasing positions of the samples that they belong to.
    marks
        What `filled` shows, at one bit a cell.
    """

    ids: pd.Index
    has_ids: bool
    tables: dict[str, Table]
    samples: dict[str, np.ndarray]
    marks: dict[str, np.ndarray]

    def __init__(
        self,
        tables: Any,
        link: Link | None = None,
        *,
        id_column: str | None = None,
        fold: bool | None = None,
        counts: Iterable[str] = (),
    ) -> None:
        given = {
            name: wrap_table(data, f'view "{name}"', id_column) for name, data in named_tables(tables).items()
        }
        for name in [counts] if isinstance(counts, str) else counts:
            check_names([name], given)
            given[name] = replace(given[name], counts=True)
        filled = {name: filled_rows(table) for name, table in given.items()}
        self.ids, self.has_ids, places = link_tables(given, filled, link or default_link(given), fold)
        self.tables, self.samples, self.marks = {}, {}, {}
        for (name, table), place in zip(given.items(), places, strict=True):
            rows = np.flatnonzero(filled[name])
            rows = rows[np.argsort(place[rows], kind="stable")]
            self.tables[name], self.samples[name] = replace(table, ids=None).take(rows), place[rows]
        if is_mudata(tables) and link in (None, "id"):  # in its own order, so that results fit its `obsm`
            order = self.ids.get_indexer(tables.obs_names.str.strip())
            vars(self).update(vars(self._take(order[order >= 0])))

    @classmethod
    def assemble(
        cls,
        tables: dict[str, Table],
        samples: dict[str, np.ndarray] | None = None,
        like: "Views | None" = None,
    ) -> "Views":
        """Wrap linked tables unchecked, over the samples of `like`; by default every view is complete."""
        views = cls.__new__(cls)
        views.ids = pd.RangeIndex(max(map(len, tables.values()))) if like is None else like.ids
        views.has_ids = like is not None and like.has_ids
        views.tables, views.marks = tables, {}
        views.samples = {name: np.arange(len(views)) for name in tables} if samples is None else samples
        return views

    def __len__(self) -> int:
        return len(self.ids)

    def __contains__(self, name: object) -> bool:
        return name in self.tables

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if len(self.tables) == 1:  # so that an imputed array can go on to any scikit-learn step
            return np.asarray(self[self.names[0]], dtype)
        raise InputError(
            f'Views are several tables, not one array. Take one, as in X["{self.names[0]}"], '
            "or turn them into features with MultiViewEmbedding."
        )

    @property
    def names(self) -> list[str]:
        """The views' names."""
        return list(self.tables)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of samples, and of columns in all views."""
        return len(self), sum(table.width for table in self.tables.values())

    @property
    def present(self) -> np.ndarray:
        """Which sample has which view, as booleans of shape (samples, views)."""
        return presence(len(self), self.samples.values())

    @property
    def overlaps(self) -> pd.DataFrame:
        """The number of samples that each two views share."""
        present = sparse.csr_array(self.present).astype(np.int64)
        return pd.DataFrame((present.T @ present).toarray(), self.names, self.names)

    @property
    def connected(self) -> list[list[str]]:
        """The groups of views that links connect, directly or through other views."""
        from scipy.sparse.csgraph import connected_components

        count, group = connected_components(self.overlaps.to_numpy())
        return [[name for name, g in zip(self.names, group, strict=True) if g == k] for k in range(count)]

    @property
    def filled(self) -> Mapping[str, pd.DataFrame]:
        """In the result of an imputer, each view's frame of the cells that it filled, built on demand."""
        return _Filled(self)

    def table(self, name: str) -> pd.DataFrame | sparse.csr_array:
        """Give a view's stored rows, those of ``ids[samples[name]]``: a frame, or sparse if they were."""
        check_names([name], self.tables)
        table = self.tables[name]
        return table.read() if table.is_sparse else table.frame(self.ids[self.samples[name]])

    def select(self, names: Sequence[str]) -> "Views":
        """Keep some views, and all samples, even those that are left with none."""
        check_names(names, self.tables)
        return Views.assemble({n: self.tables[n] for n in names}, {n: self.samples[n] for n in names}, self)

    def __getitem__(self, key: Any) -> Any:
        """``X["rna"]`` is a view as a frame over all samples; ``X[rows]`` selects samples by position."""
        if isinstance(key, str):
            check_names([key], self.tables)
            return self.tables[key].frame(self.ids, self.tables[key].spread(self.samples[key], len(self)))
        if isinstance(key, list) and key and isinstance(key[0], str):
            return self.select(key)
        if isinstance(key, tuple):
            if len(key) != 2 or not (
                key[1] is Ellipsis or (isinstance(key[1], slice) and key[1] == slice(None))
            ):
                raise InputError(
                    "Views cannot be cut by column. Select samples with X[rows], or views by name."
                )
            key = key[0]
        if isinstance(key, pd.Series) and key.dtype.kind == "b":
            self.check_order(key, "The mask")
        chosen = np.arange(*key.indices(len(self))) if isinstance(key, slice) else np.arange(len(self))[key]
        return self._take(np.atleast_1d(chosen))

    def _take(self, chosen: np.ndarray) -> "Views":
        tables, samples = {}, {}
        for name, table in self.tables.items():
            samples[name], rows = locate(chosen, self.samples[name])
            tables[name] = table.take(rows)
        views = Views.assemble(tables, samples, self)
        views.ids = self.ids[chosen]
        views.marks = {name: bits[chosen] for name, bits in self.marks.items()}
        return views

    def align(self, y: Any, *, fold: bool | None = None, origin: str = "the labels") -> Any:
        """Put labels, weights or groups in the order of `ids`, with NaN for samples that have none.

        Parameters
        ----------
        y
            A Series, a frame or a dict, keyed by id; or a frame with a column named as `ids` is. Where
            the samples have no ids, position rules.
        fold
            As for `Views`.
        origin
            What to call `y` in messages.
        """
        is_keyed, y = isinstance(y, Mapping), as_indexed(y, self.ids.name)
        if self.has_ids or is_keyed:
            return join_values(self.ids, y, fold, origin)
        self.check_order(y, origin)
        return y.set_axis(self.ids)

    def check_order(self, y: Any, what: str = "y") -> None:
        """Refuse values, one a sample, that are of another length or carry other ids."""
        if y is None:
            return
        length = y.shape[0] if getattr(y, "shape", ()) else len(np.atleast_1d(np.asarray(y, object)))
        indexed = self.has_ids and isinstance(y, pd.Series | pd.DataFrame)
        if isinstance(y, Mapping) or (indexed and not same_ids(y.index, self.ids)):
            raise InputError(
                f"{what} does not have the ids of X in the order of X.ids, so it would be paired with "
                "the wrong samples.\nJoin it by id first: X.align(y)."
            )
        if length != len(self):
            hint = " Join them by id with X.align(y)." if self.has_ids else ""
            raise InputError(
                f"Found inconsistent numbers of samples: {length} in {what}, {len(self)} in X.{hint}"
            )

    def summary(self) -> pd.DataFrame:
        """Give each view's rows and columns, and the samples that it shares with each other one."""
        sizes = {
            "rows": list(map(len, self.tables.values())),
            "columns": [t.width for t in self.tables.values()],
        }
        return pd.concat([pd.DataFrame(sizes, self.names), self.overlaps.add_prefix("with ")], axis=1)

    def _headline(self) -> str:
        groups = self.connected
        apart = f"; no links between {' | '.join(map(', '.join, groups))}" if len(groups) > 1 else ""
        return f"Views: {len(self)} samples, {self.present.all(axis=1).sum()} with every view{apart}"

    def __repr__(self) -> str:
        return f"{self._headline()}\n{self.summary().to_string(max_cols=12)}"

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(self._headline())}</p>{self.summary().to_html(max_cols=22)}"


class _Filled(Mapping[str, pd.DataFrame]):
    def __init__(self, views: Views) -> None:
        self._views = views

    def __getitem__(self, name: str) -> pd.DataFrame:
        columns = self._views.tables[name].columns
        cells = np.unpackbits(self._views.marks[name], axis=1, count=len(columns))
        return pd.DataFrame(cells.view(bool), self._views.ids, columns, copy=False)

    def __iter__(self) -> Iterator[str]:
        return iter(self._views.marks)

    def __len__(self) -> int:
        return len(self._views.marks)

    def __repr__(self) -> str:
        counts = {name: int(np.bitwise_count(bits).sum()) for name, bits in self._views.marks.items()}
        return f"<filled cells of each view: {counts}>"


def locate(chosen: np.ndarray, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find which of the `chosen` samples are among a view's increasing `samples`, and at which rows."""
    rows = np.searchsorted(samples, chosen)
    inside = np.flatnonzero(rows < len(samples))
    found = inside[samples[rows[inside]] == chosen[inside]]
    return found, rows[found]


def as_views(data: Any) -> Views:
    """Take whatever an estimator accepts; a lone table is one view, in which no row is absent."""
    if isinstance(data, Views):
        return data
    if holds_views(data):
        return Views(data)
    table = wrap_table(data, "X", None)
    filled_rows(table)
    views = Views.assemble({"view0": replace(table, ids=None)})
    if table.ids is not None:
        views.ids, views.has_ids = table.ids, is_id(table.ids)
    return views


def presence(n_samples: int, samples: Collection[np.ndarray]) -> np.ndarray:
    """Mark the `samples` that each view has, in booleans of shape (samples, views)."""
    present = np.zeros((n_samples, len(samples)), bool)
    for view, own in enumerate(samples):
        present[own, view] = True
    return present


def check_names(names: Iterable[str], known: Collection[str]) -> None:
    """Refuse the name of a view that is not among the `known`."""
    for name in names:
        if name not in known:
            raise InputError(f'There is no view "{name}". The views are {some(known, 20)}.')
