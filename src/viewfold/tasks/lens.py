"""The features that experts see of a view: its scores, a kernel's values at landmarks, and soft steps."""

import numpy as np
import torch
from scipy.special import ndtri

from viewfold.state import Saved
from viewfold.tasks.graph import nearest

MIXED_ROWS = 5
JITTER = 0.15
"""The noise on a landmark, as a share of each component's deviation."""
WIDTH = 1.5
LINEAR_SHARE = 0.5
STEP_FEATURES = 320


class Lens(Saved):
    """Linear, kernel and step features of one source.

    The kernel is ``1 / (1 + d^2 / WIDTH)``, on scores divided by the root of their deviation: halfway
    to whitening, so that the leading components do not drown the others. It is evaluated at made-up
    landmarks, each a random mixture of neighbouring rows plus noise. They are at most half as many as
    the rows, so that the rows cannot be solved for.

    Parameters
    ----------
    x
        The source's rows.
    labelled
        A mask of the rows that landmarks are put near first.

    Attributes
    ----------
    columns
        For a narrow view, the map from scores back to its standardised columns. Soft steps along
        each column catch the thresholds that clinical tables have and a kernel blurs.
    """

    def __init__(
        self, x: np.ndarray, labelled: np.ndarray, n_landmarks: int, rng: np.random.Generator
    ) -> None:
        self.mean = x.mean(axis=0)
        self.columns: np.ndarray | None = None
        deviations = x.std(axis=0) + 1e-9
        self.scale = 1 / np.sqrt(np.sum(deviations**2)) if deviations.max() > 1e-6 else 0.0
        self.stretch = 1 / np.sqrt(deviations * deviations.sum()) * bool(self.scale)
        points = self.stretched(x[np.lexsort((rng.random(len(x)), ~labelled))[: 8 * n_landmarks]])
        # A new row of a wide view lies mostly outside the training rows' span: its scores are too short.
        self.least = float(np.quantile((points**2).sum(axis=1), 0.05)) if x.shape[1] > 16 else 0.0
        k = min(MIXED_ROWS, len(points))
        neighbours = nearest(points[: min(n_landmarks, (len(x) + 1) // 2)], points, k)[1]
        shares = rng.dirichlet(np.full(k, 4.0), len(neighbours))
        noise = rng.standard_normal((len(neighbours), x.shape[1])) * (JITTER * deviations * self.stretch)
        self.landmarks = (np.einsum("lk,lkd->ld", shares, points[neighbours]) + noise).astype(np.float32)

    def stretched(self, x: np.ndarray) -> np.ndarray:
        """Give the half-whitened scores, with a total variance of 1."""
        return (x - self.mean) * self.stretch

    def __call__(self, x: np.ndarray, basis: str) -> np.ndarray:
        """Give the features of one of `bases`; the last is a constant 1."""
        if basis == "kernel":
            points = self.stretched(x).astype(x.dtype)
            parts = [self._kernel(points, self.least), LINEAR_SHARE * points]
        elif basis == "steps" and self.columns is not None:
            n_steps = min(24, STEP_FEATURES // self.columns.shape[1])
            places = ndtri((np.arange(n_steps) + 0.5) / n_steps)
            offsets = ((x @ self.columns)[:, :, None] - places).astype(x.dtype) * (n_steps / 2)
            parts = [
                np.tanh(offsets).reshape(len(x), self.columns.shape[1] * n_steps)
                / (self.columns.shape[1] * n_steps) ** 0.5
            ]
        else:
            parts = [(x - self.mean) * self.scale]
        return np.hstack([*parts, np.ones((len(x), 1))], dtype=x.dtype)

    @property
    def bases(self) -> list[str]:
        """The kinds of features that it gives."""
        return ["linear", "kernel"] if self.columns is None else ["linear", "kernel", "steps"]

    def _kernel(self, points: np.ndarray, least: float = 0.0) -> np.ndarray:
        a = torch.from_numpy(points)
        b = torch.from_numpy(self.landmarks).to(a.dtype)
        squares = torch.addmm(b.square().sum(dim=1) + WIDTH, a, b.T, alpha=-2)
        return (
            squares.add_(a.square().sum(dim=1, keepdim=True).clamp(min=least))
            .reciprocal_()
            .mul_(WIDTH)
            .numpy()
        )

    def penalty_root(self) -> np.ndarray:
        """Give the Cholesky factor of the penalty under which ridge on kernel features is kernel ridge."""
        count = len(self.landmarks)
        gram = torch.eye(count + len(self.mean) + 1, dtype=torch.float32)
        gram[:count, :count] = torch.from_numpy(self._kernel(self.landmarks)) + 2e-3 * gram[:count, :count]
        return torch.linalg.cholesky(gram).numpy()
