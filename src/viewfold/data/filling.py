"""Completing views with a model's guesses, without touching what was observed."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from viewfold.data.codec import Codec
from viewfold.data.linking import as_text
from viewfold.data.table import Matrix, Table
from viewfold.data.views import Views, locate
from viewfold.errors import ViewfoldWarning


def fillable(X: Views, connected: list[list[str]]) -> dict[str, np.ndarray]:
    """Mark, for each view, the samples that have one of its `connected` group; warn about the others."""
    linked = {name: X.present @ np.isin(X.names, group) for group in connected for name in group}
    for name, mask in linked.items():
        if not mask.all():
            warnings.warn(
                f'View "{name}" is left empty in {(~mask).sum()} samples: no training sample linked it to '
                "the views that they have.",
                ViewfoldWarning,
                stacklevel=4,
            )
    return linked


class Guess(NamedTuple):
    """Decoded rows of one view, and the increasing positions of the samples that they are for."""

    samples: np.ndarray
    table: Table


def fill(
    X: Views, codecs: dict[str, Codec], guesses: dict[str, Guess], *, keep_observed: bool = True
) -> Views:
    """Put `guesses` into the absent views and empty cells of `X`.

    A guess of NaN leaves its cell empty. The result's ``filled`` marks the cells that were empty and
    now are not. Without `keep_observed`, the guesses replace the observed values too. Sparse views
    stay sparse.
    """
    views = Views.assemble({}, {}, X)
    for name, guess in guesses.items():
        codec, (samples, table), empty = codecs[name], guess, np.array(True)
        if name in X:
            own, stored = X.tables[name], X.samples[name]
            if not (own.is_sparse and codec.sparse):  # or else rows without a guess are never made dense
                samples = np.union1d(samples, stored)
            places, rows = locate(samples, stored)
            table = replace(own, source=own.take(rows).spread(places, len(samples)), rows=None)
            empty = np.isnan(table.source)
            table = _merge(table, np.searchsorted(samples, guess.samples), guess.table, codec, keep_observed)
        known = ~np.isnan(table.source)
        views.marks[name] = _no_marks(len(X), table)
        views.marks[name][samples] = np.packbits(known & empty, axis=1)
        kept = np.flatnonzero(known.any(axis=1))
        samples, table = samples[kept], table.take(kept)
        if X.tables[name].is_sparse if name in X else codec.sparse:
            samples, table = _among_sparse_rows(X, name, samples, table)
        views.samples[name], views.tables[name] = samples, table
    return views


def _no_marks(n_samples: int, table: Table) -> np.ndarray:
    return np.zeros((n_samples, -(-table.width // 8)), np.uint8)


def _among_sparse_rows(X: Views, name: str, samples: np.ndarray, table: Table) -> tuple[np.ndarray, Table]:
    """Make the rows of some samples sparse, and add the stored rows of the others."""
    block = sparse.csr_array(table.read())
    if name in X:
        others = np.flatnonzero(~np.isin(X.samples[name], samples))
        samples, order = np.unique(np.concatenate([samples, X.samples[name][others]]), return_index=True)
        block = sparse.vstack([block, X.tables[name].read(others)], "csr")[order]
    return samples, replace(table, source=block, rows=None)


class Joiner:
    """Join the results of `fill` on consecutive chunks of `X` as they come, so that they are held once."""

    def __init__(self, X: Views) -> None:
        self._like, self._done = X, 0
        self._views: dict[str, _GrowingView] = {}

    def add(self, piece: Views) -> None:
        """Take the next chunk."""
        for name, table in piece.tables.items():
            if name not in self._views:
                self._views[name] = _GrowingView(table, len(self._like))
            self._views[name].add(table, piece.samples[name] + self._done)
            self._views[name].marks[self._done : self._done + len(piece)] = piece.marks[name]
        self._done += len(piece)

    def result(self) -> Views:
        """Give all chunks as one."""
        tables = {name: view.table() for name, view in self._views.items()}
        samples = {name: np.concatenate(view.samples) for name, view in self._views.items()}
        views = Views.assemble(tables, samples, self._like)
        views.marks = {name: view.marks for name, view in self._views.items()}
        return views


class _GrowingView:
    """Up to `n_samples` rows of the kind of `first`. Pages of memory that no row reaches cost nothing."""

    def __init__(self, first: Table, n_samples: int) -> None:
        self.first, self.n_rows = first, 0
        self.categories = {position: list(found) for position, found in first.categories.items()}
        self.values = np.empty((0 if first.is_sparse else n_samples, first.width), first.source.dtype)
        self.marks = _no_marks(n_samples, first)
        self.blocks: list[Matrix] = []
        self.samples: list[np.ndarray] = []

    def add(self, table: Table, samples: np.ndarray) -> None:
        block = table.read()
        for position, own in table.categories.items():
            known = self.categories[position]
            if own != known[: len(own)]:
                known += [category for category in own if category not in known]
                codes = np.array([*map(known.index, own), np.nan])
                block[:, position] = codes[np.nan_to_num(block[:, position], nan=-1).astype(int)]
        if table.is_sparse:
            self.blocks.append(block)
        else:
            self.values[self.n_rows : self.n_rows + len(block)] = block
        self.samples.append(samples)
        self.n_rows += len(samples)

    def table(self) -> Table:
        source = sparse.vstack(self.blocks, "csr") if self.blocks else self.values[: self.n_rows]
        return replace(self.first, source=source, categories=self.categories, rows=None)


def _merge(table: Table, rows: np.ndarray, guess: Table, codec: Codec, keep_observed: bool) -> Table:
    """Write guesses into some `rows` of a table, in its order of columns and its spelling of categories."""
    positions, values, categories = codec.positions(table), table.source, dict(table.categories)
    proposed = np.full((len(rows), table.width), np.nan, values.dtype)
    proposed[:, positions[codec.numeric]] = guess.source[:, codec.numeric]
    are_codes = np.isin(positions[codec.numeric], list(categories))
    for learnt in [*codec.categories, *codec.numeric[are_codes].tolist()]:
        position = int(positions[learnt])
        if position not in categories:  # the new table's categories were read as numbers
            codes, found = pd.factorize(values[:, position])
            values[:, position], categories[position] = np.where(codes < 0, np.nan, codes), found.tolist()
        offered = codec.categories.get(learnt, [False, True])
        known = {as_text(category): category for category in categories[position]}
        known |= {as_text(category): category for category in offered}
        recode = np.array([*(list(known).index(as_text(category)) for category in offered), np.nan])
        proposed[:, position] = recode[np.nan_to_num(guess.source[:, learnt], nan=-1).astype(int)]
        categories[position] = list(known.values())
    current = values[rows]
    values[rows] = np.where(np.isnan(current) if keep_observed else ~np.isnan(proposed), proposed, current)
    return replace(table, categories=categories)
