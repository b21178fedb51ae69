"""Classes from labelled, unlabelled, linked and unlinked rows together."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from viewfold.base import Classifies
from viewfold.data.labels import encode_classes, sample_weights
from viewfold.tasks.supervised.base import SupervisedEstimator, Training
from viewfold.tasks.supervised.blend import Blend, cross_entropy
from viewfold.tasks.supervised.experts import Expert, class_experts, graph_experts
from viewfold.tasks.supervised.propagation import class_shift, pseudo_labels
from viewfold.tasks.supervised.ridge import ALL
from viewfold.tasks.threads import torch_threads_only

GRAPH_ROWS = 6000
"""The most rows of a view that its graph is built on."""
PRIOR = {"linear": 0.3, "kernel": 0.5, "steps": 0.1, "graph linear": 0.5, "graph kernel": 0.5}
"""Each kind of expert's weight before held-out labels have had their say."""
JOINED, NETWORK, SCREENED = 0.3, 0.1, 0.2
"""Factors on the prior for the sources that are not views."""
AMPLE_LABELS = 400
"""With fewer labels than this, experts that learn from labels alone start behind the graph's."""
STIFFNESS = 20.0


class MultiViewClassifier(Classifies, SupervisedEstimator):
    """Predict calibrated class probabilities from whichever views a sample has.

    Linear, kernel and step experts learn from each view, from the views joined, and from the network's
    embedding. Where many samples have no label, two more for each view learn from labels spread over
    the views' neighbourhood graphs. The experts are blended with weights that they earn on held-out
    samples. The options not listed here are those of `TaskEstimator`.

    Parameters
    ----------
    unlabeled
        A label that means "no label", besides NaN, None and the empty string, or None if there is
        none. With ``"auto"``, a -1 among classes numbered from 0 is an error, since it may be either.
    fold
        Whether labels that differ only in letter case or leading zeros are one class. By default it
        is an error if that matters.

    Attributes
    ----------
    classes_
        The classes, in the order of the columns of `predict_proba`.
    """

    def __init__(
        self,
        *,
        unlabeled: Any = "auto",
        fold: bool | None = None,
        n_components: int = 32,
        max_epochs: int = 20,
        learning_rate: float = 0.01,
        view_dropout: float = 0.4,
        transport_weight: float = 0.01,
        max_samples: int = 100_000,
        device: str = "auto",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            n_components=n_components,
            max_epochs=max_epochs,
            learning_rate=learning_rate,
            view_dropout=view_dropout,
            transport_weight=transport_weight,
            max_samples=max_samples,
            device=device,
            random_state=random_state,
            verbose=verbose,
        )
        self.unlabeled, self.fold = unlabeled, fold

    @torch_threads_only()
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from all samples of `X`, with or without a label.

        Parameters
        ----------
        y, sample_weight, groups
            A value a sample, in the order of ``X.ids``; see `Views.align`. Samples of one group, such
            as one patient's visits, are never split between the internal folds.
        """
        views = self._learn_views(X, y, sample_weight=sample_weight, groups=groups)
        self.classes_, codes = encode_classes(y, self.unlabeled, self.fold)
        weights = sample_weights(sample_weight, codes >= 0)
        training = self._start(views, codes, weights, np.where(weights > 0, codes, -1), groups)
        weights = weights[training.chosen]
        masses = (codes[training.chosen, None] == np.arange(len(self.classes_))) * weights[:, None]
        experts = list(self._label_experts(training, masses))
        shift = self._shift(training, masses, experts)
        experts += self._graph_experts(training, masses, shift)
        trial = self._trial(training, experts, weights)
        prior, targets = _prior(experts, masses.sum(axis=0), len(views.names)), masses[trial.rows] > 0

        kinds = [
            expert.kind if expert.source < len(views.names) else f"source {expert.source}"
            for expert in experts
        ]

        def blend_without(fold: int) -> Blend:
            return prior.fitted(trial.without(fold), targets, cross_entropy, kinds, STIFFNESS)

        self.blend_ = blend_without(ALL)
        self.blend_.offset += np.log(shift) / 2
        self._keep(training, experts, weights, lambda fold: partial(_probabilities, blend_without(fold)))
        return self

    def _label_experts(self, training: Training, masses: np.ndarray) -> Iterator[Expert]:
        for source, rows, x in training.usable(masses.sum(axis=1) > 0):
            yield from class_experts(source, self.lenses_[source], x, masses[rows], training.folds[rows])

    def _shift(self, training: Training, masses: np.ndarray, experts: list[Expert]) -> np.ndarray:
        """Estimate how the classes' shares differ between the unlabelled samples and the labelled."""
        unlabelled = training.rng.permutation(np.flatnonzero(~masses.any(axis=1)))[:GRAPH_ROWS]
        linear = [e for e in experts if e.kind == "linear" and e.source <= len(self.codecs_)]
        if len(unlabelled) < max(50, masses.sum() / 4):
            return np.ones(masses.shape[1])
        data = training.data.take(unlabelled)
        evidence = self._evidence(data, linear).sum(axis=0) / np.sqrt(data.present.sum(axis=1, keepdims=True))
        return class_shift(evidence, masses.sum(axis=0))

    def _graph_experts(self, training: Training, masses: np.ndarray, shift: np.ndarray) -> Iterator[Expert]:
        labelled = masses.sum(axis=1) > 0
        order = np.lexsort((training.rng.random(len(labelled)), ~labelled))
        depth = training.data.present[order].cumsum(axis=0)
        nodes = np.sort(order[((depth <= GRAPH_ROWS) | ~training.data.present[order]).all(axis=1)])
        if labelled[nodes].mean() > 0.8:
            return
        data, masses, folds = training.data.take(nodes), masses[nodes], training.folds[nodes]
        views = [view for view, x in enumerate(data.rows) if len(x) > 1]
        points = [self.lenses_[view].stretched(data.rows[view]) for view in views]
        guesses = pseudo_labels(points, [data.samples[view] for view in views], masses, folds, shift)
        for view in views:
            rows = data.samples[view]
            yield from graph_experts(
                view, self.lenses_[view], data.rows[view], masses[rows], folds[rows], guesses[:, rows]
            )

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give each sample's probability of each of `classes_`, from whichever views it has."""
        check_is_fitted(self)
        return self._predict(X, partial(_probabilities, self.blend_))

    @property
    def expert_weights_(self) -> pd.Series:
        """The weight that each expert earned, by source and kind."""
        return pd.Series(self.blend_.weights, self._expert_index())


def _probabilities(blend: Blend, evidence: np.ndarray, present: np.ndarray) -> np.ndarray:
    return softmax(blend(evidence, present), axis=1)


def _prior(experts: list[Expert], sizes: np.ndarray, n_views: int) -> Blend:
    """Give the blend that is assumed without held-out labels, for classes of the given sizes."""
    by_source = [1.0] * n_views + [JOINED, NETWORK] + [SCREENED] * n_views
    weights = np.array([PRIOR[expert.kind] * expert.support * by_source[expert.source] for expert in experts])
    on_graph = np.array([expert.kind.startswith("graph") for expert in experts])
    weights[~on_graph] *= np.clip(sizes.sum() / AMPLE_LABELS, 0.2, 1) if on_graph.any() else 1
    return Blend(weights, np.append(np.full(n_views, 0.4), 0.1), np.log(sizes / sizes.sum() + 1e-12))
