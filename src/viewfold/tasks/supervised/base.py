"""What the classifier and the regressor share: sources, experts, and held-out predictions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from viewfold.data.folds import assign_folds
from viewfold.data.hiding import drop_views
from viewfold.data.labels import group_codes
from viewfold.data.views import Views
from viewfold.errors import InputError
from viewfold.nn.randomness import Randomness
from viewfold.tasks.base import TaskEstimator
from viewfold.tasks.reduction import Reduced
from viewfold.tasks.supervised.absence import presence_factors
from viewfold.tasks.supervised.blend import Trial
from viewfold.tasks.supervised.experts import Expert
from viewfold.tasks.supervised.heldout import Finish, HeldOut
from viewfold.tasks.supervised.ridge import N_FOLDS
from viewfold.tasks.supervised.screening import LEAST_SCREENED, MOST_OUTPUTS, screen
from viewfold.tasks.supervised.sources import fit_lenses, joint_sources, with_joint_sources

MOST_JUDGED = 4000
"""The most labelled samples whose held-out predictions the blend is fitted on."""
THINNED_WEIGHT = 0.4
"""The weight of a judged sample's further copies, which lack some of its views."""


@dataclass
class Training:
    """The samples to learn from: their positions in X, views, sources, folds and `presence_factors`."""

    chosen: np.ndarray
    data: Reduced
    sources: Reduced
    folds: np.ndarray
    factors: np.ndarray
    rng: np.random.Generator

    def usable(self, labelled: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield each source that experts may learn from, with its labelled samples and their rows."""
        # A joint source shows which views a sample has, so it is left out where that gives labels away.
        barred = () if (self.factors == 1).all() else joint_sources(len(self.data.rows))
        for source, (samples, x) in enumerate(zip(self.sources.samples, self.sources.rows, strict=True)):
            if source not in barred and labelled[samples].any():
                yield source, samples[labelled[samples]], x[labelled[samples]]


class SupervisedEstimator(TaskEstimator):
    """Experts on each view, on the views joined and on the network's embedding, and their blend.

    Attributes
    ----------
    held_out_
        `HeldOut` predictions for the labelled training samples. They are not saved.
    """

    _unsaved: ClassVar[tuple[str, ...]] = ("held_out_",)
    experts_: list[Expert]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name not in self._unsaved}

    def _start(
        self,
        views: Views,
        targets: np.ndarray,
        weights: np.ndarray,
        strata: np.ndarray,
        groups: Any,
        coarseness: int = 1,
    ) -> Training:
        """Reduce the views, train the network, draw the folds and screen wide views.

        `targets` has a column an output, or is the classes' codes. `strata` is -1 without a label, and
        each `coarseness` neighbouring ones count as one in testing whether absence depends on them.
        """
        randomness = Randomness(self.random_state, self.device)
        chosen = self._choose(
            views, randomness.numpy, _labelled_first(strata, self.max_samples, randomness.numpy)
        )
        codes = np.arange(len(chosen))
        if groups is not None:
            codes = np.unique(group_codes(groups, len(views))[chosen], return_inverse=True)[1]
        folds = assign_folds(strata[chosen], codes, N_FOLDS, randomness.numpy)
        if groups is not None and folds.max() < 1:
            raise InputError(
                "All labelled samples are in one group, so none can be held out. Leave groups out."
            )
        views = views[chosen]
        data = self._fit_reducers(views, randomness.numpy, warp=True)
        data.extras = self._screen(views, targets[chosen], weights[chosen], folds)
        self._fit_network(data, randomness)
        sources = with_joint_sources(data, self._embed(data))
        self.lenses_ = fit_lenses(
            sources, list(self.reducers_.values()), strata[chosen] >= 0, randomness.numpy
        )
        factors = presence_factors(data.present, strata[chosen] // coarseness)
        return Training(chosen, data, sources, folds, factors, randomness.numpy)

    def _screen(
        self, views: Views, targets: np.ndarray, weights: np.ndarray, folds: np.ndarray
    ) -> dict[int, np.ndarray]:
        """Learn `screens_` for wide, dense views, and give their held-out scores."""
        self.screens_, scores = {}, {}
        n_outputs = targets.max() + 1 if targets.ndim == 1 else targets.shape[1]
        if n_outputs > MOST_OUTPUTS:
            return {}
        targets = np.eye(n_outputs)[targets] if targets.ndim == 1 else targets
        for view, (name, rows) in enumerate(views.samples.items()):
            codec, reducer = self.codecs_[name], self.reducers_[name]
            if codec.width > LEAST_SCREENED and not codec.sparse and np.count_nonzero(weights[rows]) >= 20:
                given = (targets[rows], weights[rows], folds[rows])
                self.screens_[view], scores[view] = screen(codec, reducer, views.tables[name], *given)
        return scores

    def _reduce(self, views: Views) -> Reduced:
        data, names = super()._reduce(views), list(self.codecs_)
        for view, directions in self.screens_.items():
            name, data.extras[view] = names[view], np.empty((0, directions.shape[1]))
            if name in views:
                data.extras[view] = self.reducers_[name](self.codecs_[name], views.tables[name], directions)
        return data

    def _evidence(
        self, data: Reduced, experts: Sequence[Expert], folds: np.ndarray | None = None
    ) -> np.ndarray:
        """Give an array of shape (experts, samples, outputs); with `folds`, held out and in float32."""
        sources, dtype = (
            with_joint_sources(data, self._embed(data)),
            np.float64 if folds is None else np.float32,
        )
        evidence = np.zeros((len(experts), data.n_samples, experts[0].coefficients.shape[2]), dtype)
        for source, basis in {(expert.source, expert.basis) for expert in experts}:
            samples = sources.samples[source]
            features = self.lenses_[source](sources.rows[source].astype(dtype), basis)
            for place, expert in enumerate(experts):
                if (expert.source, expert.basis) == (source, basis):
                    evidence[place, samples] = expert(features, None if folds is None else folds[samples])
        return evidence

    def _trial(self, training: Training, experts: Sequence[Expert], weights: np.ndarray) -> Trial:
        """Gather held-out evidence on the chosen samples that have a weight."""
        judged = _judged(weights, training.rng)
        present = training.data.present[judged]
        copies = np.arange(min(4 * len(judged), MOST_JUDGED // 4)) % len(judged)
        fewer = drop_views(present[copies], training.rng.random((len(copies), 1)), training.rng)
        thinned = (fewer != present[copies]).any(axis=1)
        again = copies[thinned]
        rows, present = np.concatenate([judged, judged[again]]), np.vstack([present, fewer[thinned]])
        evidence = self._evidence(training.data.take(rows).keep(present), experts, training.folds[rows])
        factors = np.repeat(
            [1, THINNED_WEIGHT * min(1, len(judged) / len(copies))], [len(judged), len(again)]
        )
        return Trial(rows, evidence, present.astype(float), weights[rows] * factors, training.folds[rows])

    def _keep(
        self,
        training: Training,
        experts: list[Expert],
        weights: np.ndarray,
        blend_without: Callable[[int], Finish],
    ) -> None:
        """Keep the experts' fits to all rows, and set the others aside for `held_out_`."""
        self.experts_ = [expert.final() for expert in experts]
        rows = _judged(weights, training.rng)
        rows = rows[np.argsort(training.chosen[rows])]
        evidence = partial(self._evidence, folds=training.folds[rows])
        self.held_out_ = HeldOut(
            training.chosen[rows],
            list(self.codecs_),
            training.data.take(rows),
            training.folds[rows],
            evidence,
            experts,
            blend_without,
        )

    def _predict(self, X: Any, finish: Finish) -> np.ndarray:
        views = self._known_views(X)
        return self._map(views, lambda data: finish(self._evidence(data, self.experts_), data.present))

    def _expert_index(self) -> pd.MultiIndex:
        names = list(self.codecs_)
        sources = [*names, "(joined)", "(network)", *(f"{names[view]} (screened)" for view in self.screens_)]
        return pd.MultiIndex.from_tuples(
            [(sources[e.source], e.kind) for e in self.experts_], names=["source", "kind"]
        )


def _labelled_first(strata: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Rank samples for a bounded draw: a few of every stratum, then all with labels."""
    rank = (strata >= 0).astype(float)
    if rank.sum() > most:
        order = rng.permutation(np.flatnonzero(strata >= 0))
        rank[order[np.unique(strata[order], return_index=True)[1]]] = 4
    return rank


def _judged(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.permutation(np.flatnonzero(weights))[:MOST_JUDGED]
