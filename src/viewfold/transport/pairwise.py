"""Sliced Wasserstein distances between many clouds, each projected and sorted once."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, get_args

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from viewfold.errors import InputError
from viewfold.rules import check, one_of
from viewfold.transport.arrays import as_tensor, library, wide_array
from viewfold.transport.inputs import check_clouds, unit_directions
from viewfold.transport.sorting import quantile_grid, sort_clouds

Clouds = Sequence[Tensor] | Tensor
Reduction = Literal["mean", "max"]
_REDUCTION = one_of(*get_args(Reduction))

# Quantiles held at a time. Clouds of many different sizes share a grid as long as all of them together.
_BLOCK = 2**20


def pairwise_sliced_wasserstein(
    clouds: Clouds,
    others: Clouds | None = None,
    n_projections: int = 50,
    *,
    reduction: Reduction = "mean",
    directions: Tensor | None = None,
    generator: torch.Generator | None = None,
) -> Tensor:
    """The matrix of squared sliced distances, along directions that all pairs share.

    Parameters
    ----------
    clouds
        S clouds of shape (n_s, d), of any sizes, or one tensor (S, n, d).
    others
        K clouds to compare them with; by default, ``clouds`` themselves.
    n_projections, directions, generator
        As in `sliced_wasserstein`.
    reduction
        Over the directions: "mean" gives `sliced_wasserstein`, "max" `max_sliced_wasserstein`.

    Returns
    -------
    Tensor
        (S, K), differentiable in the clouds and the directions.
    """
    check("reduction", reduction, _REDUCTION)
    sides = [_points(side) for side in ([clouds] if others is None else [clouds, others])]
    check_clouds([points for points, _ in sides])
    points = sides[0][0] if others is None else torch.cat([points for points, _ in sides])
    sizes = [size for _, part in sides for size in part]
    theta = unit_directions(points, n_projections, directions, generator)
    ordered = sort_clouds(theta @ points.T, sizes)
    distances = _QuantileDistances.apply(ordered, sizes, len(clouds))
    return distances.mean(0) if reduction == "mean" else distances.amax(0)


def _points(clouds: Clouds) -> tuple[Tensor, list[int]]:
    """All points in one matrix, and the size of each cloud."""
    if not len(clouds):
        raise InputError("The list of clouds is empty. Give at least one.")
    if isinstance(clouds, Tensor) and clouds.ndim == 3:
        return clouds.flatten(0, 1), [clouds.shape[1]] * len(clouds)
    clouds = list(clouds)
    check_clouds(clouds)
    return torch.cat(clouds), [cloud.shape[0] for cloud in clouds]


class _QuantileDistances(torch.autograd.Function):
    """(directions, S, K) squared distances between quantile functions, by matrix products.

    The first S clouds are compared with the rest, or with themselves if there is no rest. The backward
    pass spreads the points over the grid again, so only the sorted points are kept for it.
    """

    @staticmethod
    def forward(ctx: Any, ordered: Tensor, sizes: list[int], n_first: int) -> Tensor:
        ctx.save_for_backward(ordered)
        ctx.n_clouds = len(sizes)
        ctx.sides = first, second = slice(n_first), slice(n_first % len(sizes), None)
        equal = len(set(sizes)) == 1
        ctx.ranks, ctx.widths = (None, 1 / sizes[0]) if equal else quantile_grid(sizes, ordered)
        blocks = []
        for quantiles in _quantile_blocks(ordered, ctx.ranks, ctx.n_clouds):
            # |a|^2 + |b|^2 - 2ab cancels badly in float32, and leaves rounding noise for equal clouds.
            q = wide_array(quantiles, quantiles)
            q = q - q[:, :1]
            q *= (ctx.widths if equal else wide_array(ctx.widths, q)) ** 0.5
            norms = library(q).einsum("psl,psl->ps", q, q)
            total = norms[:, first, None] + norms[:, None, second]
            gaps = total - 2 * (q[:, first] @ q[:, second].mT)
            blocks.append(as_tensor(gaps * (gaps > 1e-12 * total), ordered))
        return _joined(blocks)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        (ordered,), (first, second) = ctx.saved_tensors, ctx.sides
        blocks, start = [], 0
        for q in _quantile_blocks(ordered, ctx.ranks, ctx.n_clouds):
            g = grad[start : start + len(q)]
            start += len(q)
            a, b = q[:, first], q[:, second]
            on_a = (a * g.sum(2, keepdim=True)).baddbmm_(g, b, alpha=-1)
            on_b = (b * g.mT.sum(2, keepdim=True)).baddbmm_(g.mT, a, alpha=-1)
            pull = torch.cat([on_a, on_b], 1) if second.start else on_a.add_(on_b)
            pull = pull.mul_(2 * ctx.widths).flatten(1)
            if ctx.ranks is not None:
                ranks = ctx.ranks.view(1, -1).expand_as(pull)
                pull = ordered.new_zeros(len(q), ordered.shape[1]).scatter_add_(1, ranks, pull)
            blocks.append(pull)
        return _joined(blocks), None, None


def _joined(blocks: list[Tensor]) -> Tensor:
    return torch.cat(blocks) if len(blocks) > 1 else blocks[0]


def _quantile_blocks(ordered: Tensor, ranks: Tensor | None, n_clouds: int) -> Iterator[Tensor]:
    """(some directions, clouds, pieces) quantiles, a block at a time."""
    length = ordered.shape[1] if ranks is None else ranks.numel()
    for block in ordered.split(max(1, _BLOCK // length)):
        spread = block if ranks is None else block.gather(1, ranks.view(1, -1).expand(len(block), -1))
        yield spread.view(len(block), n_clouds, -1)
