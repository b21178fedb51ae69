"""Linear models fitted to all rows, and to all but each fold, for little more than the cost of one."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

N_FOLDS = 10
"""The internal folds on which experts are judged."""
ALL = N_FOLDS
"""In a stack of coefficients, the fit to all rows follows those that leave out a fold."""


class Ridge:
    """Weighted ridge regression, fitted without each fold and to all rows.

    The penalty on coefficients ``b`` is ``|penalty_root' b|^2``, by default their squared length.
    A subclass chooses `columns`, the weighted features in some basis, and solves for a fold in it.
    """

    def __init__(
        self,
        features: np.ndarray,
        weights: np.ndarray,
        folds: np.ndarray,
        penalty_root: np.ndarray | None = None,
    ) -> None:
        self.roots = np.sqrt(weights)[:, None].astype(np.float32)
        self.members = [torch.from_numpy(np.flatnonzero(folds == fold)) for fold in range(N_FOLDS + 1)]
        x = torch.from_numpy(features.astype(np.float32, copy=False) * self.roots)
        self.upper = None if penalty_root is None else torch.from_numpy(penalty_root).T
        if self.upper is not None:
            x = torch.linalg.solve_triangular(self.upper, x, upper=True, left=False)
        self.columns, self.axes = self._decompose(x, folds)

    def _decompose(self, x: Tensor, folds: np.ndarray) -> tuple[Tensor, Tensor | None]:
        """Give `x` in the basis to work in, and that basis; None for the one that it is in."""
        raise NotImplementedError

    def _solve(self, fold: int, rows: Tensor, moments: Tensor, penalty: float) -> Tensor:
        """Give the coefficients without a fold, from its `rows` and the `moments` of all others."""
        raise NotImplementedError

    def _without(self, fold: int, targets: Tensor, moments: Tensor, penalty: float) -> tuple[Tensor, Tensor]:
        """Give the coefficients of the fit without a fold, and its errors on that fold."""
        rows, own = self.columns.index_select(0, self.members[fold]), targets[self.members[fold]]
        coefficients = self._solve(fold, rows, moments - rows.T @ own, penalty)
        return coefficients, rows @ coefficients - own

    def _weighted(self, targets: np.ndarray) -> tuple[Tensor, Tensor]:
        weighted = torch.from_numpy(targets.astype(np.float32) * self.roots)
        return weighted, (weighted.T @ self.columns).T

    def best_penalty(self, targets: np.ndarray, penalties: Sequence[float]) -> float:
        """Walk from a middle penalty while the held-out error falls, on enough folds for 3,000 targets."""
        weighted, sizes = self._weighted(targets), np.cumsum([len(rows) for rows in self.members])
        folds = range(min(N_FOLDS, max(3, int(np.searchsorted(sizes * targets.shape[1], 3000)) + 1)))

        @cache
        def error(step: int) -> float:
            return sum(
                float(self._without(fold, *weighted, penalties[step])[1].square().sum()) for fold in folds
            )

        # A few held-out rows favour any penalty by chance, so a step must gain more the fewer they are.
        step, gain = len(penalties) // 2 - 1, 1 - 2 / max(sizes[folds[-1]], 1)
        for direction in (1, -1):
            while 0 <= step + direction < len(penalties) and error(step + direction) < gain * error(step):
                step += direction
        return penalties[step]

    def fit(self, targets: np.ndarray, penalty: float) -> np.ndarray:
        """Give coefficients of shape (folds + 1, features, outputs).

        `targets` has shape (rows, outputs), or (folds + 1, rows, outputs) if each fit has its own.
        """
        each = [self._weighted(targets)] * (ALL + 1) if targets.ndim == 2 else map(self._weighted, targets)
        fits = [self._without(fold, *weighted, penalty)[0] for fold, weighted in enumerate(each)]
        stack = torch.cat(fits, dim=1)
        stack = stack if self.axes is None else self.axes @ stack
        if self.upper is not None:
            stack = torch.linalg.solve_triangular(self.upper, stack, upper=True)
        return torch.stack(stack.chunk(len(fits), dim=1)).numpy()


class TallRidge(Ridge):
    """For many more rows than features: the rows are read once, into a Gram matrix for each fold."""

    def _decompose(self, x: Tensor, folds: np.ndarray) -> tuple[Tensor, None]:
        parts = (x[torch.from_numpy(folds == fold)] for fold in range(-1, ALL + 1))
        never_held_out, *self.grams = (part.T @ part for part in parts)
        self.total = sum(self.grams, never_held_out)
        self.rounding = 1e-6 * float(self.total.trace())  # keeps the systems positive definite in float32
        return x, None

    def _solve(self, fold: int, rows: Tensor, moments: Tensor, penalty: float) -> Tensor:
        system = self.total - self.grams[fold]
        system.diagonal().add_(max(penalty, self.rounding))
        return torch.cholesky_solve(moments, torch.linalg.cholesky(system))


class SpectralRidge(Ridge):
    """For few rows: one eigendecomposition, of the rows' or the columns' Gram matrix, serves every fit.

    With the hat matrix ``Z Z'``, the fit without the rows ``g`` predicts them as
    ``(I - Z_g Z_g')^-1 Z_g Z_rest' y_rest``, so no fold is ever refitted.
    """

    def _decompose(self, x: Tensor, folds: np.ndarray) -> tuple[Tensor, Tensor]:
        wide = len(x) < x.shape[1]
        values, vectors = torch.linalg.eigh(x @ x.T if wide else x.T @ x)
        self.values = values.clamp(min=1e-6 * float(values[-1]) + 1e-12)
        roots = self.values.sqrt()
        return (vectors * roots, x.T @ (vectors / roots)) if wide else (x @ vectors, vectors)

    def _solve(self, fold: int, rows: Tensor, moments: Tensor, penalty: float) -> Tensor:
        shrink = (self.values + penalty).rsqrt()
        z, moments = rows * shrink, moments * shrink[:, None]
        if len(z) < z.shape[1]:  # solve on whichever side is smaller
            moments += z.T @ _solve_complement(z @ z.T, z @ moments)
        else:
            moments = _solve_complement(z.T @ z, moments)
        return moments * shrink[:, None]

    def nested(self, targets: np.ndarray, penalty: float) -> np.ndarray:
        """Predict each row without its own fold and each other one, in shape (folds + 1, rows, outputs).

        Whatever is tuned for a fold on these has seen none of its labels. Plain held-out scores have,
        through the fits that made them.
        """
        weighted = self._weighted(targets)[0]
        z = self.columns * (self.values + penalty).rsqrt()
        # Folds are padded to one size with an extra row that is tied to no other.
        complement = (1 + 1e-5) * torch.eye(len(z) + 1, dtype=z.dtype)
        complement[:-1, :-1] -= z @ z.T
        residuals = complement[:, :-1] @ weighted
        rows = pad_sequence(self.members[:ALL], batch_first=True, padding_value=len(z))

        def errors_without(left_out: Tensor) -> Tensor:
            blocks = complement[left_out[:, :, None], left_out[:, None]]
            return torch.linalg.solve(blocks + torch.diag_embed(left_out == len(z)), residuals[left_out])

        a, b = torch.triu_indices(ALL, ALL, 1)
        errors = residuals.new_zeros(ALL + 1, *residuals.shape)
        errors[:, rows] = errors_without(rows)
        pairs = errors_without(torch.cat([rows[a], rows[b]], dim=1))
        errors[b[:, None], rows[a]], errors[a[:, None], rows[b]] = pairs.chunk(2, dim=1)
        return (weighted - errors[:, :-1]).numpy() / self.roots


def _solve_complement(gram: Tensor, right: Tensor) -> Tensor:
    """Solve ``(I - gram) x = right``; the margin keeps rounding from making it singular."""
    gram = -gram
    gram.diagonal().add_(1 + 1e-5)
    return torch.linalg.solve(gram, right)


def discriminants(
    x: np.ndarray, targets: np.ndarray, weights: np.ndarray, folds: np.ndarray, shrinkage: float
) -> np.ndarray:
    """Fit Gaussian classes with one shrunk covariance, without each fold and then to all rows.

    Parameters
    ----------
    targets
        Of shape (folds + 1, rows, classes): for each fit, each row's share in each class.

    Returns
    -------
    coefficients
        Of shape (folds + 1, columns + 1, classes); ``[x, 1] @ coefficients`` are log-likelihoods.
    """
    rooted = x * np.sqrt(weights)[:, None]
    scatter, fits = rooted.T @ rooted, []
    # A few rows say nothing of a class's spread; they do not say that it has none.
    floor = 2 / (len(scatter) * weights.sum() ** 2)
    for fold, shares in enumerate(targets):
        masses = shares * (weights * (folds != fold))[:, None]
        sizes, left_out = masses.sum(axis=0), rooted[~masses.any(axis=1)]
        means = masses.T @ x / sizes.clip(1e-12)[:, None]
        within = (scatter - left_out.T @ left_out - (means.T * sizes) @ means) / max(sizes.sum(), 1e-3)
        within[np.diag_indices_from(within)] += shrinkage * max(np.trace(within) / len(within), 1e-6) + floor
        slopes = np.linalg.solve(within, means.T)
        fits.append(np.vstack([slopes, -0.5 * (means.T * slopes).sum(axis=0)]))
    return np.stack(fits)
