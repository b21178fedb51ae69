"""A Gaussian factor model that views share, with a kernel's features to bend it."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from viewfold.data.table import chunks
from viewfold.state import Saved
from viewfold.tasks.lens import Lens
from viewfold.tasks.reduction import Reduced, with_fixed_signs

N_LANDMARKS = 256
N_KERNEL_FEATURES = 48
N_ROUNDS = 9
"""Rounds of EM; more of them did not predict better."""
PRIOR_ROWS = 5
"""The ridge on the loadings, as a number of rows of zeros."""
MOST_SAMPLES = 20_000
MOST_PATTERNS = 1024
"""EM inverts a matrix for each pattern of absence, so only the commonest patterns take part in it."""


def patterns_of(present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the distinct rows of a mask, and which of them each row is."""
    keys = np.ascontiguousarray(np.packbits(present, axis=1))
    _, first, which = np.unique(keys.view(f"V{keys.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    return present[first], which


def leading_axes(x: np.ndarray, rank: int, rng: np.random.Generator) -> np.ndarray:
    """Give orthonormal columns that nearly span the leading right singular vectors of `x`, in order."""
    gram = x.T @ x
    axes = rng.standard_normal((len(gram), min(rank + 16, *x.shape)))
    for _ in range(2):
        axes = linalg.qr(gram @ axes, mode="economic")[0]
    variances, turn = np.linalg.eigh(axes.T @ gram @ axes)
    n_kept = np.clip(np.count_nonzero(variances > 1e-9 * variances[-1]), 1, rank)
    return with_fixed_signs(axes @ turn[:, ::-1][:, :n_kept])


class Lift(Saved):
    """Append to a view's scores the leading kernel features that they do not explain linearly."""

    def __init__(self, x: np.ndarray, rng: np.random.Generator) -> None:
        x = x[rng.permutation(len(x))[:4000]]
        self.lens = Lens(x, np.zeros(len(x), bool), min(N_LANDMARKS, len(x) // 2 + 1), rng)
        root = self.lens.penalty_root().astype(float)
        whiten = linalg.solve_triangular(root, np.eye(len(root)), lower=True).T
        features = self.lens(x, "kernel") @ whiten
        mean = features.mean(axis=0)
        linear = np.linalg.solve(x.T @ x + 1e-3 * len(x) * np.eye(x.shape[1]), x.T @ (features - mean))
        axes = leading_axes(features - mean - x @ linear, N_KERNEL_FEATURES, rng)
        self.axes, self.offset, self.linear = whiten @ axes, mean @ axes, linear @ axes

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Give the scores, followed by the new features."""
        bent = np.empty((len(x), len(self.offset)))
        for rows in chunks(len(x), len(self.axes)):
            bent[rows] = self.lens(x[rows], "kernel") @ self.axes
        return np.hstack([x, bent - self.offset - x @ self.linear])


def lifted(data: Reduced, lifts: list[Lift]) -> Reduced:
    """Lift every view."""
    return Reduced(data.n_samples, data.samples, [f(x) for f, x in zip(lifts, data.rows, strict=True)])


def _instructive(data: Reduced, rng: np.random.Generator) -> Reduced:
    """Pick a bounded number of samples for EM, with every view among them.

    A sample with one view says nothing on how views relate, and a crowd of them would stall EM.
    """
    present = data.present
    linked, which = present.sum(axis=1) > 1, patterns_of(present)[1]
    common = np.isin(which, np.argsort(-np.bincount(which), kind="stable")[:MOST_PATTERNS])
    chosen = []
    for samples in map(rng.permutation, data.samples):
        together = samples[linked[samples]]
        together = together[common[together] | (np.arange(len(together)) < 20)]
        together = together[: MOST_SAMPLES // len(data.rows)]
        chosen += [together, samples[~linked[samples]][: max(20, len(together) // 2)]]
    return data.take(np.unique(np.concatenate(chosen)))


class Posterior(NamedTuple):
    """The factors' mean for each sample, and their covariance summed over the samples of each view."""

    means: np.ndarray
    covariances: np.ndarray


class FactorModel(Saved):
    """Each view is ``z @ loadings + noise``, for standard normal factors z that all views share.

    It is fitted by EM, so a sample teaches it with whichever views it has.

    Parameters
    ----------
    data
        The training samples.
    rank
        The most factors.
    caution
        Noise added to each score, in units of the view's mean variance over its number of rows.
    """

    def __init__(self, data: Reduced, rank: int, caution: float, rng: np.random.Generator) -> None:
        self.caution = caution
        data = _instructive(data, rng)
        # Halfway to whitening, so that the first factors do not all go to the views of low rank.
        start = np.hstack([data.spread(v) / (_variances(x) + 1e-12) ** 0.25 for v, x in enumerate(data.rows)])
        z = start @ leading_axes(start[:: len(start) // 5000 + 1], rank, rng)
        spreads = np.stack([0.1 * len(x) * np.eye(z.shape[1]) for x in data.rows])
        self._maximise(data, Posterior(z / (z.std(axis=0) + 1e-9), spreads))
        self._iterate(data, N_ROUNDS)

    def extend(self, data: Reduced, rng: np.random.Generator) -> None:
        """Go on learning, on samples of which most were seen before."""
        self._iterate(_instructive(data, rng), N_ROUNDS // 2)

    def _iterate(self, data: Reduced, n_rounds: int) -> None:
        for _ in range(n_rounds):
            self._maximise(data, self._expect(data))

    def _maximise(self, data: Reduced, posterior: Posterior) -> None:
        self.loadings: list[np.ndarray] = []
        self.noise: list[np.ndarray] = []
        for samples, x, spread in zip(data.samples, data.rows, posterior.covariances, strict=True):
            z, variances = posterior.means[samples], _variances(x)
            products = z.T @ x
            loadings = np.linalg.solve(z.T @ z + spread + PRIOR_ROWS * np.eye(len(spread)), products)
            explained = (loadings * products).sum(axis=0) - self.caution * variances.mean()
            self.loadings.append(loadings)
            self.noise.append(variances - explained / max(1, len(x)) + 1e-12)

    def _covariances(self, patterns: np.ndarray) -> np.ndarray:
        """Give the factors' covariance once each pattern's views are seen."""
        precisions = np.stack([w / noise @ w.T for w, noise in zip(self.loadings, self.noise, strict=True)])
        return np.linalg.inv(np.eye(len(precisions[0])) + np.tensordot(patterns, precisions, 1))

    def _expect(self, data: Reduced) -> Posterior:
        rank = len(self.loadings[0])
        z, total = np.zeros((data.n_samples, rank)), np.zeros((len(data.rows), rank, rank))
        for samples, x, w, noise in zip(data.samples, data.rows, self.loadings, self.noise, strict=True):
            z[samples] += x @ (w / noise).T
        patterns, which = patterns_of(data.present)
        counts = np.bincount(which)
        members = np.split(np.argsort(which), np.cumsum(counts)[:-1])
        for part in chunks(len(patterns), rank * rank):
            covariances = self._covariances(patterns[part])
            total += np.tensordot(patterns[part].T * counts[part], covariances, 1)
            for samples, covariance in zip(members[part], covariances, strict=True):
                z[samples] = z[samples] @ covariance
        return Posterior(z, total)

    def __call__(self, data: Reduced) -> list[np.ndarray]:
        """Give the expected scores of every view, for every sample."""
        z = self._expect(data).means
        return [z @ loadings for loadings in self.loadings]

    def variances(self, present: np.ndarray) -> list[np.ndarray]:
        """Give the variance of every view's scores, for samples that have the `present` views."""
        patterns, which = patterns_of(present)
        loadings = np.hstack(self.loadings)
        parts = (self._covariances(patterns[part]) for part in chunks(len(patterns), loadings.size))
        spread = np.vstack([(part @ loadings * loadings).sum(axis=1) for part in parts])
        cuts = np.cumsum([len(noise) for noise in self.noise])[:-1]
        return np.split((spread + np.concatenate(self.noise))[which], cuts, axis=1)


def _variances(x: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", x, x) / max(1, len(x))
