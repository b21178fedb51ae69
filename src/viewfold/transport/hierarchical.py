"""Entropic transport between clouds, with the sliced distance between them as its cost."""

from typing import Literal, NamedTuple, get_args

import torch
from torch import Tensor

from viewfold.rules import check, one_of
from viewfold.transport.entropic import sinkhorn
from viewfold.transport.pairwise import Clouds, Reduction, pairwise_sliced_wasserstein

Weights = Literal["differentiable", "alternating", "uniform"]
WEIGHTS = one_of(*get_args(Weights))


class HierarchicalTransport(NamedTuple):
    """The result of `hierarchical_transport`.

    Attributes
    ----------
    loss
        The scalar to minimise: the distances weighted by the plan.
    plan
        (S, K), summing to 1; all zero for one cloud with no references.
    distances
        (S, K) squared sliced distances.
    marginal_error
        As in `Transport`.
    """

    loss: Tensor
    plan: Tensor
    distances: Tensor
    marginal_error: Tensor


def hierarchical_transport(
    clouds: Clouds,
    references: Clouds | None = None,
    n_projections: int = 50,
    *,
    beta: float = 0.1,
    n_iterations: int = 20,
    weights: Weights = "differentiable",
    reduction: Reduction = "mean",
    directions: Tensor | None = None,
    generator: torch.Generator | None = None,
) -> HierarchicalTransport:
    r"""The loss :math:`\langle W^*(D), D \rangle`: sliced distances :math:`D` under their Sinkhorn plan.

    Each cloud is drawn to the references, or the other clouds, that it is nearest already, while the
    uniform marginals keep all of them in use.

    Parameters
    ----------
    clouds
        S clouds of shape (n_s, d), of any sizes, or one tensor (S, n, d).
    references
        K clouds. Without them the clouds are compared with each other, and none with itself.
    n_projections, reduction, directions, generator
        As in `pairwise_sliced_wasserstein`.
    beta, n_iterations
        As in `sinkhorn`.
    weights
        "differentiable" passes the gradient through the plan as well, "alternating" holds the plan
        fixed, and "uniform" weighs all pairs alike.
    """
    check("weights", weights, WEIGHTS)
    distances = pairwise_sliced_wasserstein(
        clouds, references, n_projections, reduction=reduction, directions=directions, generator=generator
    )
    if weights == "uniform" or (references is None and len(clouds) == 1):
        allowed = torch.ones_like(distances)
        if references is None:
            allowed.fill_diagonal_(0)
        plan = allowed / allowed.sum().clamp(min=1)
        return HierarchicalTransport((plan * distances).sum(), plan, distances, distances.new_zeros(()))

    cost = distances if weights == "differentiable" else distances.detach()
    if references is None:
        cost = cost + cost.new_full((len(cost),), torch.inf).diag()
    plan, loss, error = sinkhorn(cost, beta=beta, n_iterations=n_iterations)
    if weights == "alternating":
        loss = (plan * distances).sum()
    return HierarchicalTransport(loss, plan, distances, error)
