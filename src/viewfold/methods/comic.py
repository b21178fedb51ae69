"""The objective of cross-view matching clustering (Peng et al., ICML 2019), on DHOT's encoders."""

from typing import ClassVar

import numpy as np
from torch import Tensor

from viewfold.methods.encoded import LinkedMethod, LinkedObjective
from viewfold.nn.dataset import Batch, Dataset
from viewfold.nn.geometry import comic_consistency
from viewfold.nn.randomness import Randomness
from viewfold.nn.training import Objective
from viewfold.rules import COUNT, WEIGHT, Rule


class COMIC(LinkedMethod):
    """Learn codes that keep each view's neighbours together, where the views agree that they belong so.

    *Geometric consistency* shortens the edges of each view's mutual-neighbour graph, each by its
    connection strength. *Cluster-assignment consistency* ties the strengths of an edge across views.
    The original fits one free vector a row and keeps it near that row; here an encoder gives it and a
    decoder keeps it faithful, so new rows can be embedded. Graphs are built within each batch.

    It learns from the samples that have two views or more. The other parameters are those of `DHOT`.

    Parameters
    ----------
    n_neighbors
        The neighbours of a row among which its mutual ones are sought.
    consistency_weight
        The weight of both consistency terms, against 1 for a view's mean squared error.
    coupling
        How firmly the views' connection strengths are tied; the paper's gamma.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "n_neighbors": COUNT,
        "consistency_weight": WEIGHT,
        "coupling": WEIGHT,
    }

    def __init__(
        self,
        *,
        n_neighbors: int = 10,
        consistency_weight: float = 1.0,
        coupling: float = 1.0,
        hidden_sizes: tuple[int, ...] = (128,),
        n_components: int = 20,
        normalize: bool = True,
        max_epochs: int = 100,
        batch_size: int = 400,
        learning_rate: float = 1e-3,
        device: str = "auto",
        random_state: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.consistency_weight = consistency_weight
        self.coupling = coupling
        self.hidden_sizes = hidden_sizes
        self.n_components = n_components
        self.normalize = normalize
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _objective(self, data: Dataset, randomness: Randomness) -> Objective:
        return _Consistency(self, data, randomness.numpy)


class _Consistency(LinkedObjective):
    def __init__(self, method: COMIC, data: Dataset, rng: np.random.Generator) -> None:
        super().__init__(method, data, rng)
        self.method, self.decoders = method, method._decoders(data)

    def terms(self, batch: Batch, codes: Tensor | list[Tensor]) -> dict[str, Tensor]:
        method, rows = self.method, [part.values for part in batch.rows]
        geometric, assignment = comic_consistency(
            rows, list(codes), batch.slots, len(batch.samples), method.n_neighbors, method.coupling
        )
        weight = method.consistency_weight * len(rows)
        return {
            "reconstruction": self.decoders(batch.rows, codes),
            "geometric": weight * geometric,
            "assignment": weight * assignment,
        }
