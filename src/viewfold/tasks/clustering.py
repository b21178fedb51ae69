"""Clusters of samples with any subset of the views."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClusterMixin

from viewfold.errors import InputError, ViewfoldWarning
from viewfold.nn.randomness import Randomness
from viewfold.rules import COUNT, Rule, optional
from viewfold.tasks.base import TaskEstimator
from viewfold.tasks.reduction import Reduced
from viewfold.tasks.threads import torch_threads_only
from viewfold.tasks.unsupervised.space import CommonSpace, Regions
from viewfold.tasks.unsupervised.spectral import MOST_CHOSEN, Spectrum, share_out

SPACE_SAMPLES, GRAPH_SAMPLES = 32_000, 8000
"""The most samples that a group's space is learnt from, and that its graph has. `predict` places the rest."""


class MultiViewClustering(ClusterMixin, TaskEstimator):
    """Cluster samples from whichever views they have, and place new ones.

    Absent views are filled in, the views are joined on an equal footing, and the samples'
    neighbourhood graph is cut spectrally. `transform` gives the network's embedding.

    Parameters
    ----------
    n_clusters
        How many clusters to find in all; None chooses the number. The other options are those of
        `TaskEstimator`.

    Attributes
    ----------
    labels_
        The training samples' clusters, as `predict` gives them. They are not saved.
    n_clusters_
        How many clusters there are.
    connected_
        The groups of views that links connected. Each group has clusters of its own.
    """

    _rules: ClassVar[dict[str, Rule]] = {"n_clusters": optional(COUNT)}
    _unsaved = ("labels_",)

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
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
        self.n_clusters = n_clusters

    @torch_threads_only()
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the clusters; `y` is only checked against its ids."""
        views = self._learn_views(X, y)
        self._check_count(min(len(views), self.max_samples))
        randomness = Randomness(self.random_state, self.device)
        rng = randomness.numpy
        data = self._fit_reducers(views[self._choose(views, rng)], rng)
        groups = [self._sample(group, SPACE_SAMPLES, rng) for _, group in self._groups(data)]
        self.spaces_ = [CommonSpace(group, self.n_clusters or 0, rng) for group in groups]
        groups = [self._sample(group, GRAPH_SAMPLES, rng) for group in groups]
        points = [space(group) for space, group in zip(self.spaces_, groups, strict=True)]
        shares, most = [group.present.mean(axis=1) for group in groups], self.n_clusters or MOST_CHOSEN
        spectra = [Spectrum(x, share, most, rng) for x, share in zip(points, shares, strict=True)]
        counts = (
            share_out(spectra, self.n_clusters) if self.n_clusters else [s.natural_count() for s in spectra]
        )
        self.regions_ = [
            # The graph is surest of the samples that have the most views.
            Regions(x, spectrum.cut(k), share**2, rng)
            for x, spectrum, k, share in zip(points, spectra, counts, shares, strict=True)
        ]
        self.n_clusters_ = sum(map(len, self.regions_))
        if self.n_clusters_ < (self.n_clusters or 0):
            message = (
                f"Only {self.n_clusters_} of the {self.n_clusters} clusters asked for can be told apart."
            )
            warnings.warn(message, ViewfoldWarning, stacklevel=3)
        self._fit_network(data, randomness)
        self.labels_ = self._map(views, self._assign)
        return self

    def _check_count(self, n_samples: int) -> None:
        if self.n_clusters is None:
            return
        if self.n_clusters > n_samples:
            raise InputError(f"n_clusters is {self.n_clusters}, but n_samples={n_samples}. Ask for fewer.")
        if self.n_clusters < len(self.connected_):
            raise InputError(
                f"n_clusters is {self.n_clusters}, but no sample links these {len(self.connected_)} groups "
                f"of views, so no cluster can span two: {' | '.join(map(', '.join, self.connected_))}.\n"
                "Link some samples, cluster one group at a time, or ask for more clusters."
            )

    def _groups(self, data: Reduced) -> list[tuple[np.ndarray, Reduced]]:
        """Give each connected group its samples, with its views only; a sample goes where it has most."""
        members = np.array([np.isin(list(self.reducers_), group) for group in self.connected_])
        homes, groups = (data.present @ members.T.astype(int)).argmax(axis=1), []
        for home, views in enumerate(map(np.flatnonzero, members)):
            own = Reduced(data.n_samples, [data.samples[v] for v in views], [data.rows[v] for v in views])
            samples = np.flatnonzero(homes == home)
            groups.append((samples, own.take(samples)))
        return groups

    def _sample(self, data: Reduced, count: int, rng: np.random.Generator) -> Reduced:
        """Draw about `count` samples, with some rows of even the rarest view."""
        drawn = rng.permutation(data.n_samples)[: max(count, 10 * (self.n_clusters or 0))]
        rare = np.concatenate([rng.permutation(samples)[:50] for samples in data.samples])
        return data.take(rng.permutation(np.union1d(drawn, rare)))

    def _assign(self, data: Reduced) -> np.ndarray:
        labels, first = np.empty(data.n_samples, np.int64), 0
        for (samples, group), space, regions in zip(
            self._groups(data), self.spaces_, self.regions_, strict=True
        ):
            if len(samples):
                labels[samples] = first + regions(space(group))
            first += len(regions)
        return labels

    def predict(self, X: Any) -> np.ndarray:
        """Give each sample's cluster, from whichever views it has."""
        return self._map(self._known_views(X), self._assign)
