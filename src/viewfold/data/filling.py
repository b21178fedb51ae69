"""Completing views with a model's guesses, without touching what was observed."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from viewfold.data.codec import Codec
from viewfold.data.linking import as_text
from viewfold.data.table import Matrix, Table
from viewfold.data.views import Views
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


def fill(
    X: Views, codecs: dict[str, Codec], guesses: dict[str, Table], *, keep_observed: bool = True
) -> Views:
    """Put decoded `guesses`, a row for every sample of `X`, into its absent views and empty cells.

    A guess of NaN leaves its cell empty. The result's ``filled`` marks the cells that were empty and
    now are not. Without `keep_observed`, the guesses replace the observed values too. Sparse views
    stay sparse.
    """
    tables, samples, masks = {}, {}, {}
    for name, guess in guesses.items():
        observed = np.zeros((len(X), guess.width), bool)
        if name in X:
            table = X.tables[name]
            values = table.spread(X.samples[name], len(X))
            observed = ~np.isnan(values)
            guess = _merge(replace(table, source=values, rows=None), guess, codecs[name], keep_observed)
        known = ~np.isnan(guess.source)
        masks[name] = pd.DataFrame(known & ~observed, X.ids, guess.columns, copy=False)
        samples[name] = np.flatnonzero(known.any(axis=1))
        tables[name] = guess.take(samples[name])
        if X.tables[name].is_sparse if name in X else codecs[name].sparse:
            tables[name] = replace(guess, source=sparse.csr_array(tables[name].read()))
    views = Views.assemble(tables, samples, X)
    views.filled = masks
    return views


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
            self._views[name].filled[self._done : self._done + len(piece)] = piece.filled[name]
        self._done += len(piece)

    def result(self) -> Views:
        """Give all chunks as one."""
        tables = {name: view.table() for name, view in self._views.items()}
        samples = {name: np.concatenate(view.samples) for name, view in self._views.items()}
        views = Views.assemble(tables, samples, self._like)
        views.filled = {
            name: pd.DataFrame(view.filled, views.ids, tables[name].columns, copy=False)
            for name, view in self._views.items()
        }
        return views


class _GrowingView:
    """Up to `n_samples` rows of the kind of `first`. Pages of memory that no row reaches cost nothing."""

    def __init__(self, first: Table, n_samples: int) -> None:
        self.first, self.n_rows = first, 0
        self.categories = {position: list(found) for position, found in first.categories.items()}
        self.values = np.empty((0 if first.is_sparse else n_samples, first.width), first.source.dtype)
        self.filled = np.zeros((n_samples, first.width), bool)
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


def _merge(table: Table, guess: Table, codec: Codec, keep_observed: bool) -> Table:
    """Write guesses into a table's own columns, in its order and with its spelling of categories."""
    positions, values, categories = codec.positions(table), table.source, dict(table.categories)
    proposed = np.full_like(values, np.nan)
    proposed[:, positions[codec.numeric]] = guess.source[:, codec.numeric]
    for learnt, position in enumerate(positions.tolist()):
        if learnt in codec.categories or (position in categories and learnt in codec.numeric):
            if position not in categories:  # the new table's categories were read as numbers
                codes, found = pd.factorize(values[:, position])
                values[:, position], categories[position] = np.where(codes < 0, np.nan, codes), found.tolist()
            offered = codec.categories.get(learnt, [False, True])
            known = {as_text(category): category for category in categories[position]}
            known |= {as_text(category): category for category in offered}
            recode = np.array([*(list(known).index(as_text(category)) for category in offered), np.nan])
            proposed[:, position] = recode[np.nan_to_num(guess.source[:, learnt], nan=-1).astype(int)]
            categories[position] = list(known.values())
    np.copyto(values, proposed, where=np.isnan(values) if keep_observed else ~np.isnan(proposed))
    return replace(table, categories=categories)
