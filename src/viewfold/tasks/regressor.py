"""Numbers, with intervals, from whichever views a sample has."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from viewfold.data.labels import numeric_targets, sample_weights
from viewfold.errors import InputError
from viewfold.rules import COVERAGE, check
from viewfold.tasks.supervised.base import SupervisedEstimator, Training
from viewfold.tasks.supervised.blend import Blend, Trial, squared_error
from viewfold.tasks.supervised.experts import Expert, number_experts
from viewfold.tasks.supervised.intervals import Intervals
from viewfold.tasks.supervised.ridge import ALL
from viewfold.tasks.threads import torch_threads_only

PRIOR = {"linear": 0.6, "kernel": 1.0, "steps": 0.3}
NETWORK, STIFFNESS = 0.2, 1.0


class MultiViewRegressor(RegressorMixin, SupervisedEstimator):
    """Predict one or several numeric targets, with intervals, from whichever views a sample has.

    Linear, kernel and step ridges learn from each view, from the views joined, and from the network's
    embedding. For each target they are blended with weights that they earn on held-out samples. The
    options are those of `TaskEstimator`.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @torch_threads_only()
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from all samples of `X`; a target may be NaN for any of them.

        Parameters
        ----------
        y, sample_weight, groups
            A value (for `y`, or a row) a sample, in the order of ``X.ids``; see `Views.align`. Samples
            of one group, such as one patient's visits, are never split between the internal folds.
        """
        views = self._learn_views(X, y, sample_weight=sample_weight, groups=groups)
        given = numeric_targets(y)
        self._is_flat, targets = given.ndim == 1, given.reshape(len(given), -1)
        self.target_names_ = [str(name) for name in y.columns] if isinstance(y, pd.DataFrame) else None
        known = ~np.isnan(targets)
        if not known.any():
            raise InputError("No sample has a target. Give numbers for at least two.")
        weights = sample_weights(sample_weight, known.any(axis=1))
        cells = known * weights[:, None]
        counts = np.count_nonzero(cells, axis=0)
        if counts.min() < 2:
            raise InputError(
                f"Target {counts.argmin() + 1} has a value for {counts.min()} sample; it needs two."
            )
        targets = np.nan_to_num(targets)
        self.target_mean_ = np.average(targets, axis=0, weights=cells)
        self.target_scale_ = np.sqrt(np.average((targets - self.target_mean_) ** 2, axis=0, weights=cells))
        targets = (
            known * (targets - self.target_mean_) / np.where(self.target_scale_ > 0, self.target_scale_, 1)
        )

        ranks = rankdata(np.round(targets[:, 0], 6), "dense") - 1
        training = self._start(
            views, targets, weights, np.where(weights > 0, ranks * 1000 // (ranks.max() + 1), -1), groups, 250
        )
        targets, cells, weights = targets[training.chosen], cells[training.chosen], weights[training.chosen]
        experts = list(self._experts(training, targets, cells))
        trial = self._trial(training, experts, weights)
        blends = partial(_blends, experts, targets[trial.rows], cells[trial.rows] > 0)
        self.blends_ = blends(trial.without(ALL))
        self.intervals_ = _intervals(trial, blends, targets[trial.rows], cells[trial.rows] > 0)
        self._keep(
            training, experts, weights, lambda fold: partial(self._values, blends(trial.without(fold)))
        )
        return self

    def _experts(self, training: Training, targets: np.ndarray, cells: np.ndarray) -> Iterator[Expert]:
        """Fit each source's experts, once for every set of targets that the same samples have."""
        merged: dict[tuple[int, str], Expert] = {}
        patterns = np.unique(cells > 0, axis=1, return_inverse=True)[1].ravel()
        for columns in (np.flatnonzero(patterns == pattern) for pattern in np.unique(patterns)):
            for source, rows, x in training.usable(cells[:, columns[0]] > 0):
                weights = cells[rows, columns[0]] * (
                    training.factors[rows, source] if source < len(self.codecs_) else 1
                )
                fitted = (x, targets[rows][:, columns], weights, training.folds[rows])
                for expert in number_experts(source, self.lenses_[source], *fitted):
                    blank = np.zeros((*expert.coefficients.shape[:2], targets.shape[1]), np.float32)
                    whole = merged.setdefault((source, expert.kind), replace(expert, coefficients=blank))
                    whole.coefficients[..., columns] = expert.coefficients
        yield from merged.values()

    def _in_units(self, standardised: np.ndarray) -> np.ndarray:
        values = standardised * self.target_scale_ + self.target_mean_
        return values[:, 0] if self._is_flat else values

    def _values(self, blends: list[Blend], evidence: np.ndarray, present: np.ndarray) -> np.ndarray:
        return self._in_units(_blended(blends, evidence, present))

    def predict(self, X: Any) -> np.ndarray:
        """Predict the targets, from whichever views each sample has."""
        check_is_fitted(self)
        return self._predict(X, partial(self._values, self.blends_))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Give the low and high ends of intervals that should hold the share `coverage` of true values."""
        check("coverage", coverage, COVERAGE)

        def ends(evidence: np.ndarray, present: np.ndarray) -> np.ndarray:
            middle = _blended(self.blends_, evidence, present)
            pairs = zip(self.intervals_, middle.T, strict=True)
            half = np.column_stack(
                [intervals.half_width(present, column, coverage) for intervals, column in pairs]
            )
            return np.stack([self._in_units(middle - half), self._in_units(middle + half)], axis=-1)

        both = self._predict(X, ends)
        return both[..., 0], both[..., 1]

    @property
    def expert_weights_(self) -> pd.DataFrame:
        """The weight that each expert earned, by source and kind, with a column a target."""
        return pd.DataFrame(
            np.transpose([b.weights for b in self.blends_]), self._expert_index(), self.target_names_
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give R squared on the samples that have a value, averaged over targets."""
        views = self._known_views(X, y, sample_weight=sample_weight)
        targets, guesses = (a.reshape(len(views), -1) for a in (numeric_targets(y), self.predict(views)))
        weights = np.ones(len(views)) if sample_weight is None else np.asarray(sample_weight, dtype=float)
        known = ~np.isnan(targets)
        if not known.any():
            raise InputError("No sample has a target to score against.")
        columns = zip(targets.T, guesses.T, known.T, strict=True)
        return float(
            np.mean([r2_score(t[k], g[k], sample_weight=weights[k]) for t, g, k in columns if k.any()])
        )


def _blends(experts: list[Expert], targets: np.ndarray, known: np.ndarray, trial: Trial) -> list[Blend]:
    """Fit a blend for each target."""
    kinds, n_views = [expert.kind for expert in experts], trial.present.shape[1]
    prior = Blend(
        np.array([PRIOR[e.kind] * e.support * (NETWORK if e.source == n_views + 1 else 1) for e in experts]),
        np.ones(n_views + 1),
        np.zeros(1),
    )
    blends = []
    for column, y in enumerate(targets.T):
        evidence, weights = trial.evidence[..., [column]], trial.weights * known[:, column]
        # Errors count in units of the best expert's, so that a precise target is not ruled by the prior.
        noise = (((evidence[..., 0] - y) ** 2 @ weights).min() + 0.1) / (weights.sum() + 0.1)
        scaled = replace(trial, evidence=evidence, weights=weights / noise)
        blends.append(prior.fitted(scaled, y[:, None], squared_error, kinds, STIFFNESS))
    return blends


def _blended(blends: list[Blend], evidence: np.ndarray, present: np.ndarray) -> np.ndarray:
    return np.hstack([blend(evidence[..., [column]], present) for column, blend in enumerate(blends)])


def _intervals(
    trial: Trial, blends: Callable[[Trial], list[Blend]], targets: np.ndarray, known: np.ndarray
) -> list[Intervals]:
    """Measure errors under blends fitted on the other half of the folds, so that none is flattered."""
    halves = replace(trial, folds=trial.folds % 2)
    even, odd = (_blended(blends(halves.without(half)), trial.evidence, trial.present) for half in (0, 1))
    columns = zip(targets.T, np.where(halves.folds[:, None], odd, even).T, known.T, strict=True)
    return [
        Intervals((y - guess)[k], trial.present[k], guess[k], trial.weights[k]) for y, guess, k in columns
    ]
