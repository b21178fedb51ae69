"""Several descriptions of a view's rows, each a function of the row alone, for the experts to correlate."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from scipy import linalg

from viewfold.data.codec import Codec
from viewfold.data.table import Matrix, Table, chunks
from viewfold.state import Saved
from viewfold.tasks.graph import neighbour_graph, unit_rows
from viewfold.tasks.reduction import Reducer

RANK = 64
FITTED_ROWS = 3000


class Side(NamedTuple):
    """The features of one view's rows, and the columns of each block of them."""

    values: np.ndarray
    blocks: dict[str, slice]


class ProfileReducer(Reducer):
    """Principal components of the rows in their own units, placed so that distance is correlation."""

    def prepare(self, codec: Codec, table: Table, rows: slice | np.ndarray) -> Matrix:
        x = super().prepare(codec, table, rows)
        if not isinstance(x, np.ndarray):
            return x
        x = x * codec.scale + codec.mean
        return unit_rows(x - x.mean(1, keepdims=True))


class FourierFeatures(Saved):
    """Random features whose inner products approach ``exp(-|x - y|^2 / 2)``."""

    def __init__(self, width: int, n_features: int, rng: np.random.Generator) -> None:
        self.frequencies = rng.standard_normal((width, n_features // 2)).astype(np.float32)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Map rows to features, in the precision of `x`."""
        angles = torch.from_numpy(x @ self.frequencies)
        return (torch.cat([angles.cos(), angles.sin()], dim=1) / angles.shape[1] ** 0.5).numpy()


class KernelMap(Saved):
    """The leading directions of a Gaussian kernel's features, with variances that add up to 1.

    With no `steps` they are its principal components. Otherwise they are the directions that vary
    least along the neighbour graph of `points`, each damped as by that many steps of a walk on it.
    """

    def __init__(self, points: np.ndarray, rank: int, steps: int, rng: np.random.Generator) -> None:
        self.fourier = FourierFeatures(points.shape[1], min(512, 64 + 2 * len(points)), rng)
        self.linear = bool(steps)
        lifted = self._lifted(points)
        self.mean = lifted.mean(0)
        lifted -= self.mean
        width = lifted.shape[1]
        covariance, leading = lifted.T @ lifted / len(points), (max(width - rank, 0), width - 1)
        if steps:
            graph = neighbour_graph(points)
            smooth = lifted.T @ (graph @ lifted / graph.sum(1).clip(1e-12)[:, None]) / len(points)
            kept, axes = linalg.eigh(
                (smooth + smooth.T) / 2, covariance + 1e-4 * np.eye(width), subset_by_index=leading
            )
            axes *= kept.clip(0, 1) ** steps
        else:
            axes = linalg.eigh(covariance, subset_by_index=leading)[1]
        self.axes = axes / np.sqrt(np.sum(covariance @ axes * axes).clip(1e-12))

    def _lifted(self, points: np.ndarray) -> np.ndarray:
        return np.hstack([self.fourier(points), points]) if self.linear else self.fourier(points)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        parts = chunks(len(points), len(self.mean))
        return np.vstack([(self._lifted(points[rows]) - self.mean) @ self.axes for rows in parts])


class RowFeatures(Saved):
    """Blocks of features of one view, from those that tell rows apart to those that tell only groups."""

    def __init__(self, codec: Codec, table: Table, rng: np.random.Generator) -> None:
        self.linear = Reducer(codec, table, rng, RANK)
        self.warped = Reducer(codec, table, rng, RANK, warp=True)
        points = self._points(codec, table.take(np.sort(rng.permutation(len(table))[:FITTED_ROWS])))
        self.maps = {
            name: KernelMap(points[name], rank, steps, rng)
            for name, rank, steps in (("kernel", 96, 0), ("graph", 40, 4), ("coarse graph", 40, 8))
        }

    def _points(self, codec: Codec, table: Table) -> dict[str, np.ndarray]:
        """The blocks that are principal components, and the points that each kernel map takes."""
        linear, warped = self.linear(codec, table), self.warped(codec, table)
        graphs = {"graph": unit_rows(warped), "coarse graph": unit_rows(linear)}
        return {"linear": linear, "warped": warped, "kernel": warped} | graphs

    def __call__(self, codec: Codec, table: Table) -> Side:
        """Describe all rows of a table."""
        points = self._points(codec, table)
        parts = [
            (self.maps[name](x) if name in self.maps else x).astype(np.float32) for name, x in points.items()
        ]
        edges = np.cumsum([0, *(part.shape[1] for part in parts)]).tolist()
        return Side(
            np.hstack(parts), {name: slice(*at) for name, at in zip(points, pairwise(edges), strict=True)}
        )


def geometries(codec: Codec, table: Table, side: Side, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The rows as points under each distance that makes sense for so many columns."""
    points = side.values[:, side.blocks["linear"]][:, :32].astype(np.float64)
    found = {"euclidean": points}
    if points.shape[1] >= 4:
        found["cosine"] = unit_rows(points)
    if points.shape[1] >= 8:
        found["correlation"] = ProfileReducer(codec, table, rng, 32)(codec, table)
    return found
