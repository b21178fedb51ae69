"""What the default estimators share: a bounded sample, reduced views, and the network on them."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch

from viewfold.base import Embeds, HoldsNetwork, ViewsEstimator
from viewfold.data.table import chunks
from viewfold.data.views import Views
from viewfold.nn.autoencoder import RobustAutoencoder
from viewfold.nn.randomness import Randomness
from viewfold.nn.training import Schedule, train
from viewfold.rules import COUNT, POSITIVE, SHARE, WEIGHT, Rule
from viewfold.tasks.network import EmbeddingObjective, as_dataset, build_network
from viewfold.tasks.reduction import Reduced, Reducer
from viewfold.tasks.threads import in_threads, torch_threads_only

WORKING_WIDTH = 1024
"""About how many numbers a model holds for a sample while it works on it."""


class TaskEstimator(Embeds, HoldsNetwork, ViewsEstimator):
    """The options and first steps of every ``MultiView`` estimator.

    Parameters
    ----------
    n_components
        The width of the embedding.
    max_epochs
        How long the network trains; an epoch is ten batches, whatever the size of the data.
    learning_rate
        Adam's first step size; it is annealed.
    view_dropout
        The probability that a view is hidden from the network in a training step.
    transport_weight
        The weight of the hierarchical transport penalty on the views' codes.
    max_samples
        The most samples to learn from, drawn at random, labelled ones and rare views first.
    device
        Where the network trains: ``"auto"``, ``"cpu"``, ``"cuda"``, ...
    random_state
        The seed. One seed gives one result on a CPU.
    verbose
        Whether to show progress.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": COUNT,
        "max_epochs": COUNT,
        "learning_rate": POSITIVE,
        "view_dropout": SHARE,
        "transport_weight": WEIGHT,
        "max_samples": COUNT,
    }
    network_: RobustAutoencoder

    def __init__(
        self,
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
        self.n_components, self.max_epochs, self.learning_rate = n_components, max_epochs, learning_rate
        self.view_dropout, self.transport_weight, self.max_samples = (
            view_dropout,
            transport_weight,
            max_samples,
        )
        self.device, self.random_state, self.verbose = device, random_state, verbose

    def _choose(self, views: Views, rng: np.random.Generator, first: np.ndarray | None = None) -> np.ndarray:
        """Pick the samples to learn from, in an order that does not depend on that of the tables' rows."""
        order = np.arange(len(views))
        if len(views) > self.max_samples:
            priority = rng.random(len(views)) - (0 if first is None else first)
            for samples in views.samples.values():
                priority[
                    rng.choice(samples, min(len(samples), self.max_samples // 100 + 1), replace=False)
                ] -= 2
            order = np.sort(np.argpartition(priority, self.max_samples)[: self.max_samples])
        return (
            order[np.argsort(views.ids[order].to_flat_index().map(str), kind="stable")]
            if views.has_ids
            else order
        )

    def _fit_reducers(self, views: Views, rng: np.random.Generator, *, warp: bool = False) -> Reduced:
        """Learn `reducers_` on the chosen samples, and reduce them."""
        self.reducers_ = {
            n: Reducer(self.codecs_[n], table, rng, warp=warp) for n, table in views.tables.items()
        }
        return Reduced.of(views, self.codecs_, self.reducers_)

    def _reduce(self, views: Views) -> Reduced:
        return Reduced.of(views, self.codecs_, self.reducers_)

    def _build(self) -> RobustAutoencoder:
        return build_network([reducer.rank for reducer in self.reducers_.values()], self._n_features_out)

    def _fit_network(self, data: Reduced, randomness: Randomness) -> None:
        """Train `network_`; leave it on the CPU in float64, where no row's output depends on its batch."""
        self._n_features_out = self.n_components
        with randomness.initialising():
            self.network_ = self._build()
            dataset = as_dataset(data, randomness.device)
        objective = EmbeddingObjective(
            self.network_, dataset, randomness, self.view_dropout, self.transport_weight
        )
        schedule = Schedule(self.max_epochs, self.learning_rate, anneal=True, verbose=self.verbose)
        history = train(objective, schedule, randomness, "Training the network")
        self.loss_curve_, self.loss_terms_ = history.loss, history.terms
        self.network_.to("cpu", torch.float64)

    def _embed(self, data: Reduced) -> np.ndarray:
        """Give the network's shared code for reduced samples."""
        batches = as_dataset(data, torch.device("cpu"), torch.float64).in_order()
        with torch.no_grad():
            return np.concatenate([self.network_(batch).numpy() for batch in batches])

    @torch_threads_only()
    def _map(self, views: Views, function: Callable[[Reduced], np.ndarray]) -> np.ndarray:
        """Reduce checked views a chunk at a time, apply a function to each chunk, and stack the rows."""
        parts = (self._reduce(views[rows]) for rows in chunks(len(views), WORKING_WIDTH))
        return np.concatenate(list(in_threads(function, parts)))

    def transform(self, X: Any) -> np.ndarray:
        """Embed samples, each from whichever views it has.

        Samples from views that no links connected (see ``connected_``) are not comparable.
        """
        views = self._known_views(X)
        return self._with_ids(self._map(views, self._embed).astype(np.float32), views)
