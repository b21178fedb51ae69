"""A space in which samples compare fairly whichever views they have, and clusters' regions in it."""

import numpy as np
from scipy import linalg

from viewfold.state import Saved
from viewfold.tasks.graph import nearest, unit_rows
from viewfold.tasks.lens import Lens
from viewfold.tasks.reduction import Reduced
from viewfold.tasks.unsupervised.factors import FactorModel, Lift, leading_axes, lifted

WIDTH = 96
WHITENING = 0.4
"""Scores are divided by this power of their deviation, so that the first few do not drown the rest."""
RANKS_BY_ROWS = ((0, 200, 450), (2, 27, 128))
"""How many components a view keeps. Among few rows the later ones are noise, which whitening blows up."""
LOCAL_FLOOR = 3.0
N_LANDMARKS = 768


class CommonSpace(Saved):
    """Fill in absent views, give each view's rows unit length, join the views and compress them.

    Directions in which neighbours differ much are then shrunk, since they vary within clusters.
    """

    def __init__(self, data: Reduced, n_clusters: int, rng: np.random.Generator) -> None:
        self.ranks = [max(int(np.interp(len(x), *RANKS_BY_ROWS)), n_clusters) for x in data.rows]
        data = data.leading(self.ranks)
        self.lifts = [Lift(x, rng) for x in data.rows]
        bent = lifted(data, self.lifts)
        self.factors = FactorModel(bent, WIDTH, 50, rng)
        self.scales, self.heights = [], []
        for x in bent.rows:
            deviations = x.std(axis=0) + 1e-6
            variances = deviations ** (2 - 2 * WHITENING)
            self.scales.append(deviations**-WHITENING / np.sqrt(variances.sum()))
            # A row's length is noise in a wide view, but half the story in a narrow one. A constant
            # coordinate, large where the effective dimension is small, keeps it through normalising.
            self.heights.append(2 * float((variances**2).sum() / variances.sum() ** 2))
        joined = self._joined(bent)
        self.mean = joined.mean(axis=0)
        self.axes = leading_axes(joined - self.mean, WIDTH, rng)
        points = (joined - self.mean) @ self.axes
        neighbours = nearest(points[:2000], points, min(11, len(points)))[1]
        steps = (points[neighbours[:, 1::3]] - points[:2000, None]).reshape(-1, points.shape[1])
        variances, turn = np.linalg.eigh(steps.T @ steps)
        relative = variances / (LOCAL_FLOOR * variances.mean() + 1e-12)
        self.axes = self.axes @ (turn / np.sqrt(1 + relative) @ turn.T)

    def _joined(self, bent: Reduced) -> np.ndarray:
        parts = []
        for view, x in enumerate(self.factors(bent)):
            x[bent.samples[view]] = bent.rows[view]
            parts.append(
                unit_rows(np.hstack([x * self.scales[view], np.full((len(x), 1), self.heights[view])]))
            )
        return np.hstack(parts) / len(parts) ** 0.5

    def __call__(self, data: Reduced) -> np.ndarray:
        """Give each sample's point."""
        return (self._joined(lifted(data.leading(self.ranks), self.lifts)) - self.mean) @ self.axes


class Regions(Saved):
    """Kernel ridge regression from points to their clusters, which places new points without the old."""

    def __init__(
        self, points: np.ndarray, labels: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> None:
        sizes = np.bincount(labels)
        n_landmarks = min(max(N_LANDMARKS, 3 * len(sizes)), len(points) * 3 // 4 + 1)
        # Small clusters get landmarks first and weigh more, or their large neighbours would absorb them.
        self.lens = Lens(points, rng.random(len(points)) * sizes[labels] < 5, n_landmarks, rng)
        weights = weights * np.sqrt(sizes.max() / sizes[labels])
        x, root = self.lens(points, "kernel"), self.lens.penalty_root().astype(float)
        weighted = x.T * weights
        system = weighted @ x + 0.1 * root @ root.T
        slopes = linalg.lu_solve(linalg.lu_factor(system), weighted @ np.eye(len(sizes))[labels])
        found, counts = np.unique((x @ slopes).argmax(axis=1), return_counts=True)
        self.slopes = slopes[:, found[np.argsort(-counts, kind="stable")]]

    def __len__(self) -> int:
        return int(self.slopes.shape[1])

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Give each point's cluster; the largest is 0."""
        return (self.lens(points, "kernel") @ self.slopes).argmax(axis=1)
