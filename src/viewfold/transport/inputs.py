"""Checks and conversions of what the transport functions are given."""

from collections.abc import Sequence

import torch
from torch import Tensor

from viewfold.errors import InputError


def check_clouds(clouds: Sequence[Tensor]) -> None:
    """Refuse clouds that are not non-empty floating-point matrices of one width."""
    for i, cloud in enumerate(clouds):
        if not isinstance(cloud, Tensor) or not cloud.is_floating_point():
            raise InputError(f"Cloud {i} is not a floating-point tensor. Use torch.as_tensor(x).float().")
        if cloud.ndim != 2 or 0 in cloud.shape:
            raise InputError(
                f"Cloud {i} has shape {tuple(cloud.shape)}. Give (points, dimensions), at least one of each."
            )
        if cloud.shape[1] != clouds[0].shape[1]:
            raise InputError(
                f"Cloud {i} has {cloud.shape[1]} dimensions and cloud 0 has {clouds[0].shape[1]}. "
                "Map them to one space first."
            )


def unit_directions(
    cloud: Tensor, n_projections: int, directions: Tensor | None, generator: torch.Generator | None
) -> Tensor:
    """The given directions, or random ones, as unit rows with the type and device of ``cloud``."""
    width = cloud.shape[1]
    if directions is None:
        if n_projections < 1:
            raise InputError(f"n_projections is {n_projections}. Give at least 1.")
        device = cloud.device if generator is None else generator.device
        directions = torch.randn(
            n_projections, width, generator=generator, device=device, dtype=torch.float32
        )
    elif directions.ndim != 2 or directions.shape[1] != width or not len(directions):
        raise InputError(f"directions has shape {tuple(directions.shape)}. Give (directions, {width}).")
    return torch.nn.functional.normalize(directions.to(cloud, non_blocking=cloud.is_cuda), dim=1)


def masses(weights: Tensor | None, size: int, like: Tensor, name: str) -> Tensor:
    """``weights`` scaled to sum to 1 along their last axis, or uniform ones, in the type of ``like``."""
    if weights is None:
        return like.new_full((size,), 1 / size)
    if weights.shape[-1:] != (size,):
        raise InputError(f"{name} has shape {tuple(weights.shape)}. Give {size} weights.")
    weights = weights.to(like)
    weights = weights / weights.abs().sum(-1, keepdim=True)
    # Looking at the values would stall a GPU.
    if weights.is_cpu and not (weights >= 0).all():
        raise InputError(f"{name} must be finite, not negative and not all zero.")
    return weights
