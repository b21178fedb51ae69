"""Each view compressed to its leading principal components, so that width no longer matters."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from scipy import linalg
from torch.nn.functional import embedding_bag

from viewfold.data.codec import Codec
from viewfold.data.table import Matrix, Table, dense
from viewfold.data.views import Views, locate, presence
from viewfold.state import Saved

FITTED_CELLS = 2**24
"""The most cells that the components are learnt from."""
CLIP = 8.0
"""Standardised values are held to this, so that a rare value or an outlier cannot rule a row."""


class Warp(Saved):
    """Make skewed columns symmetric with ``asinh((x - floor) / width)``, and standardise them again.

    Distances between histograms, intensities or concentrations say more on such a scale.
    """

    def __init__(self, x: np.ndarray) -> None:
        skew = _skewness(x)
        self.columns = np.flatnonzero(np.abs(skew) > 0.5)
        x, sign = x[:, self.columns], np.sign(skew[self.columns])
        self.floor = np.quantile(x * sign, 0.02, axis=0) * sign
        widths = np.array([3, 1.5, 0.7, 0.35, 0.15])
        left = [
            np.abs(_skewness(np.arcsinh(((x - self.floor) / width).astype(np.float32)))) for width in widths
        ]
        self.width = widths[np.argmin(np.round(left, 2), axis=0)]
        warped = np.arcsinh((x - self.floor) / self.width)
        self.mean, self.scale = warped.mean(axis=0), warped.std(axis=0)

    def apply(self, x: np.ndarray) -> None:
        """Warp rows in place."""
        x[:, self.columns] = (
            np.arcsinh((x[:, self.columns] - self.floor) / self.width) - self.mean
        ) / self.scale


def _skewness(x: np.ndarray) -> np.ndarray:
    x = x - x.mean(axis=0)
    squares = x * x
    return (squares * x).mean(axis=0) / (squares.mean(axis=0) + 1e-12) ** 1.5


class Reducer(Saved):
    """Principal components of one encoded view, scaled so that the view's variances sum to 1.

    A missing cell counts as the column's mean. Rows of sparse counts get unit length first. With
    `warp`, skewed dense columns are made symmetric first.

    Attributes
    ----------
    components
        Of shape (encoded columns, rank); ``(prepared rows - mean) @ components`` are the scores.
    variances
        The variance of each score, decreasing. They sum to the share of the view that is kept.
    """

    def __init__(
        self, codec: Codec, table: Table, rng: np.random.Generator, rank: int = 128, *, warp: bool = False
    ) -> None:
        cells_a_row = codec.width // (20 if codec.sparse else 1) + 1
        n_rows = min(len(table), max(4096, FITTED_CELLS // cells_a_row), 20_000)
        rows = np.sort(rng.choice(len(table), n_rows, replace=False))
        self.warp: Warp | None = None
        if warp and not codec.sparse:
            self.warp = Warp(np.nan_to_num(codec.encode(table, rows[:: -(-n_rows // 1024)])))
        x = self.prepare(codec, table, rows)
        self.mean = np.asarray(x.mean(axis=0))
        total = float((x * x).sum() / n_rows - self.mean @ self.mean)
        variances, axes = _principal_axes(x, self.mean, min(rank, codec.width, max(1, n_rows - 1)), rng)
        kept = max(1, np.count_nonzero(variances > 1e-7 * total)) if total > 1e-12 else 1
        axes = with_fixed_signs(axes[:, :kept])
        self.components = axes / np.sqrt(total) if total > 1e-12 else axes * 0
        self.variances = variances[:kept] / total if total > 1e-12 else np.zeros(1)

    @property
    def rank(self) -> int:
        """The number of components."""
        return len(self.variances)

    def prepare(self, codec: Codec, table: Table, rows: slice | np.ndarray) -> Matrix:
        """Encode rows and fill their missing cells."""
        x = codec.encode(table, rows, keep_sparse=True)
        if isinstance(x, np.ndarray):
            if self.warp is not None:
                self.warp.apply(x)
            x[np.isnan(x)] = 0
            return x.clip(-CLIP, CLIP, out=x)
        np.nan_to_num(x.data, copy=False)
        if codec.log:
            x.data /= np.repeat(np.sqrt((x * x).sum(axis=1)).clip(1e-12), np.diff(x.indptr))
        return x

    def __call__(self, codec: Codec, table: Table, directions: np.ndarray | None = None) -> np.ndarray:
        """Give the scores of all of a table's rows, or their projections on other `directions`."""
        axes = self.components if directions is None else directions
        scores = np.empty((len(table), axes.shape[1]))
        for rows in table.chunks():
            scores[rows] = _times(self.prepare(codec, table, rows), axes)
        return np.subtract(scores, self.mean @ axes, out=scores)


def with_fixed_signs(axes: np.ndarray) -> np.ndarray:
    """Settle the arbitrary signs of eigenvectors, which rounding or a rescaled column could flip."""
    return axes * np.where(np.cos(np.arange(len(axes))) @ axes < 0, -1, 1)


def _times(x: Matrix, factor: np.ndarray) -> np.ndarray:
    """Multiply; for sparse rows, PyTorch's bags of embeddings are seven times as quick as SciPy."""
    if isinstance(x, np.ndarray):
        return x @ factor
    columns, starts = torch.from_numpy(x.indices), torch.from_numpy(x.indptr)
    values, table = (torch.from_numpy(np.ascontiguousarray(a, np.float32)) for a in (x.data, factor))
    return embedding_bag(
        columns, table, starts, mode="sum", per_sample_weights=values, include_last_offset=True
    ).numpy()


def _principal_axes(
    x: Matrix, mean: np.ndarray, rank: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Give the leading variances and axes of `x`, which is never centred or densified."""
    n_rows, width = x.shape
    basis = None
    if width > 4 * rank:  # a randomised range finder, with three passes
        single, centre = x.astype(np.float32), mean.astype(np.float32)
        turned = single.T if isinstance(single, np.ndarray) else single.T.tocsr()
        basis = rng.standard_normal((width, rank + 16), dtype=np.float32)
        for _ in range(3):
            scores = _times(single, basis) - centre @ basis
            basis = linalg.qr(_times(turned, scores) - np.outer(centre, scores.sum(axis=0)), mode="economic")[
                0
            ]
        basis = basis.astype(np.float64)
        x, mean = _times(x, basis).astype(np.float64), mean @ basis
    gram = x.T @ x
    variances, axes = np.linalg.eigh(dense(gram) / n_rows - np.outer(mean, mean))
    variances, axes = variances[::-1][:rank].clip(0), axes[:, ::-1][:, :rank]
    return variances, axes if basis is None else basis @ axes


@dataclass
class Reduced:
    """The scores of `n_samples` samples: for each view, which samples have it and their rows.

    `extras` holds, for some views by position, further columns of the same rows.
    """

    n_samples: int
    samples: list[np.ndarray]
    rows: list[np.ndarray]
    extras: dict[int, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, X: Views, codecs: dict[str, Codec], reducers: dict[str, Reducer]) -> "Reduced":
        """Reduce views, in the order of `reducers`; one that `X` lacks has no rows."""
        samples = [X.samples.get(name, np.empty(0, int)) for name in reducers]
        rows = [
            r(codecs[name], X.tables[name]) if name in X else np.empty((0, r.rank))
            for name, r in reducers.items()
        ]
        return cls(len(X), samples, rows)

    @property
    def present(self) -> np.ndarray:
        """Which sample has which view."""
        return presence(self.n_samples, self.samples)

    def take(self, chosen: np.ndarray) -> "Reduced":
        """Select samples by position."""
        found = [locate(chosen, samples) for samples in self.samples]
        return self._subset(len(chosen), [places for places, _ in found], [rows for _, rows in found])

    def _subset(self, n_samples: int, samples: list[np.ndarray], picks: list[np.ndarray]) -> "Reduced":
        rows = [x[pick] for x, pick in zip(self.rows, picks, strict=True)]
        return Reduced(n_samples, samples, rows, {view: x[picks[view]] for view, x in self.extras.items()})

    def leading(self, ranks: Iterable[int]) -> "Reduced":
        """Keep the first columns of each view."""
        return replace(self, rows=[x[:, :rank] for x, rank in zip(self.rows, ranks, strict=True)])

    def spread(self, view: int) -> np.ndarray:
        """Give a view's scores for every sample, with zeros (the mean) where it is absent."""
        scores = np.zeros((self.n_samples, self.rows[view].shape[1]))
        scores[self.samples[view]] = self.rows[view]
        return scores

    def keep(self, keep: np.ndarray) -> "Reduced":
        """Hide the views that `keep`, of shape (samples, views), does not mark."""
        kept = [keep[samples, view] for view, samples in enumerate(self.samples)]
        return self._subset(self.n_samples, [s[k] for s, k in zip(self.samples, kept, strict=True)], kept)
