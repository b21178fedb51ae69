"""Differentiable hierarchical optimal transport (Luo, Xu and Carin, IEEE TPAMI, 2022)."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from scipy.cluster.hierarchy import cut_tree, linkage
from torch import Tensor, nn

from viewfold.errors import InputError
from viewfold.methods.encoded import EncoderMethod
from viewfold.nn.correlation import orthogonality_penalty
from viewfold.nn.dataset import Dataset, Rows
from viewfold.nn.encoders import CodeObjective
from viewfold.nn.randomness import Randomness
from viewfold.rules import COUNT, POSITIVE, WEIGHT, Rule, one_of, optional
from viewfold.transport.hierarchical import WEIGHTS, HierarchicalTransport, hierarchical_transport

# Training makes do with a noisy, unconverged plan; the one that is reported should be neither.
_FINAL_PROJECTIONS = 200
_FINAL_ITERATIONS = 1000


class DHOT(EncoderMethod):
    r"""Learn an encoder a view by matching the distributions of their codes; no links are used.

    .. math:: \langle W^*(D), D \rangle + \alpha \|\sum_k G_k^\top G_k / n - I\|_F^2

    :math:`D` holds the sliced Wasserstein distances from each view's codes to each reference cloud
    :math:`G_k`, and :math:`W^*` is its Sinkhorn plan. In the pairwise form the views' codes take the
    place of the references. Views may have different numbers of rows.

    Parameters
    ----------
    structure
        Compare the views with learned references (the paper's equation 17) or with each other (16).
    weights
        Differentiate through the plan (DHOT), alternate between it and the encoders (HOT), or weigh
        all distances alike (SW: equations 15 and 14).
    distance
        Average over the directions, or take the largest.
    n_clusters
        The number of view clusters, and so of references. By default 3, but fewer than the views,
        and 1 with uniform weights.
    hidden_sizes
        The hidden layers of each encoder.
    n_components
        The width of each view's code.
    n_common
        The width of the space in which the codes are compared.
    normalize
        Scale each code, if wider than 2, to mean 0 and variance 1 over its components.
    n_projections
        The random directions of each step.
    beta
        The weight of the plan's entropy.
    sinkhorn_iterations
        The Sinkhorn iterations of each step.
    orthogonality_weight
        The weight, alpha, of the penalty that keeps the codes from collapsing.
    reference_spread
        The references' initial deviation, relative to one that meets that penalty.
    max_epochs
        The passes over the longest view; all of them are run.
    batch_size
        The most rows of each view in a step.
    learning_rate
        Adam's step size.
    device
        "auto" takes a CUDA GPU if there is one.
    random_state
        Seeds everything.
    verbose
        Show a progress bar.

    Attributes
    ----------
    plan_, distances_
        The final :math:`W^*` and :math:`D`: views by references, or views by views.
    view_clusters_
        Each view's likeliest reference; in the pairwise form, its cluster under average linkage of
        the distances. **These change with the seed and miss planted groups**, because a free encoder
        can reach any reference. They describe a run, not the data.
    loss_curve_
        The loss in each epoch.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "structure": one_of("reference", "pairwise"),
        "weights": WEIGHTS,
        "distance": one_of("sliced", "max-sliced"),
        "n_clusters": optional(COUNT),
        "n_projections": COUNT,
        "beta": POSITIVE,
        "sinkhorn_iterations": COUNT,
        "orthogonality_weight": WEIGHT,
        "reference_spread": WEIGHT,
    }

    def __init__(
        self,
        structure: Literal["reference", "pairwise"] = "reference",
        weights: Literal["differentiable", "alternating", "uniform"] = "differentiable",
        *,
        distance: Literal["sliced", "max-sliced"] = "sliced",
        n_clusters: int | None = None,
        hidden_sizes: tuple[int, ...] = (128,),
        n_components: int = 20,
        n_common: int = 10,
        normalize: bool = True,
        n_projections: int = 3,
        beta: float = 0.1,
        sinkhorn_iterations: int = 20,
        orthogonality_weight: float = 0.01,
        reference_spread: float = 1.0,
        max_epochs: int = 100,
        batch_size: int = 400,
        learning_rate: float = 1e-3,
        device: str = "auto",
        random_state: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.structure = structure
        self.weights = weights
        self.distance = distance
        self.n_clusters = n_clusters
        self.hidden_sizes = hidden_sizes
        self.n_components = n_components
        self.n_common = n_common
        self.normalize = normalize
        self.n_projections = n_projections
        self.beta = beta
        self.sinkhorn_iterations = sinkhorn_iterations
        self.orthogonality_weight = orthogonality_weight
        self.reference_spread = reference_spread
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _cluster_count(self) -> int:
        n_views = len(self.codecs_)
        if self.n_clusters is None:
            return 1 if self.weights == "uniform" else min(3, max(1, n_views - 1))
        if self.n_clusters > n_views:
            raise InputError(
                f"DHOT: n_clusters is {self.n_clusters}, but must be at most {n_views}, the views."
            )
        return self.n_clusters

    def _objective(self, data: Dataset, randomness: Randomness) -> "_Transport":
        return _Transport(self, data, randomness)

    def _finish(self, data: Dataset, objective: Any, randomness: Randomness) -> None:
        clouds = self.network_.common(self.network_.view_codes(next(objective.batches()).rows))
        result = objective.transport(clouds, _FINAL_PROJECTIONS, _FINAL_ITERATIONS)
        self.plan_, self.distances_ = result.plan.cpu().numpy(), result.distances.cpu().numpy()
        if self.structure == "reference" or len(self.plan_) == 1:
            self.view_clusters_ = self.plan_.argmax(axis=1)
        else:
            tree = linkage(self.distances_[np.triu_indices(len(self.plan_), 1)], "average")
            self.view_clusters_ = cut_tree(tree, self._cluster_count()).ravel()


class _Draw(NamedTuple):
    """Rows drawn from each view on its own: a batch without samples."""

    rows: list[Rows]


class _Transport(CodeObjective):
    def __init__(self, method: DHOT, data: Dataset, randomness: Randomness) -> None:
        super().__init__(method.network_)
        self.method, self.data, self.randomness = method, data, randomness
        longest = max(map(len, data.samples))
        self.n_steps = -(-longest // method.batch_size)
        self.size = -(-longest // self.n_steps)
        k = method._cluster_count()
        self.references = None
        if method.structure == "reference":
            points = torch.randn(k, self.size, self.network.maps.shape[-1])
            self.references = nn.Parameter(points * method.reference_spread / k**0.5)

    def batches(self) -> Iterator[_Draw]:
        # A short view goes round again, so that every step sees as much of it as of the others.
        orders = [
            np.resize(self.randomness.numpy.permutation(n), (self.n_steps, min(n, self.size)))
            for n in map(len, self.data.samples)
        ]
        for step in range(self.n_steps):
            yield _Draw([self.data.rows(view, order[step]) for view, order in enumerate(orders)])

    def transport(
        self, clouds: Tensor | list[Tensor], n_projections: int, n_iterations: int
    ) -> HierarchicalTransport:
        return hierarchical_transport(
            clouds,
            self.references,
            n_projections,
            beta=self.method.beta,
            n_iterations=n_iterations,
            weights=self.method.weights,
            reduction="mean" if self.method.distance == "sliced" else "max",
            generator=self.randomness.torch,
        )

    def terms(self, batch: Any, codes: Tensor | list[Tensor]) -> dict[str, Tensor]:
        method, clouds = self.method, self.network.common(codes)
        penalty = orthogonality_penalty(clouds if self.references is None else self.references)
        return {
            "transport": self.transport(clouds, method.n_projections, method.sinkhorn_iterations).loss,
            "orthogonality": method.orthogonality_weight * penalty,
        }
