"""Sorting and quantile matching: the one-dimensional transport under every sliced distance."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

# A float32 widened to float64 leaves 29 low bits clear. Under half of that range, a position stored
# there rounds away when the number is narrowed again.
_POSITIONS = 2**28
# Far below any float32; keeps the key of a zero from being a subnormal, which a CPU may flush.
_NUDGE = 2.0**-300
# Keys sorted at a time: they stay in the cache between packing, sorting and unpacking.
_BLOCK = 2**15

_CPU = torch.cpu.get_capabilities()
# On long runs, NumPy's AVX-512 sort leans on an instruction that takes over 100 cycles on AMD's Zen 4.
_IS_ZEN_4 = _CPU.get("sse4a") and _CPU.get("avx512_f") and not _CPU.get("avx_vnni")
# The mean length of run from which sorting by digits is the quicker.
_LONG_RUN = 2048 if _IS_ZEN_4 else _POSITIONS
# PyTorch's threads hold their cores for some milliseconds after a call, so less work repays no other thread.
_BLOCKS_A_THREAD = 16 if _IS_ZEN_4 else 32


def sort_clouds(values: Tensor, sizes: Sequence[int]) -> Tensor:
    """Sort, in each row of ``values``, every consecutive run of ``sizes`` columns; differentiable."""
    runs = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
    if not values.is_cpu or values.dtype != torch.float32 or values.shape[1] >= _POSITIONS:
        return torch.cat([values[:, run].sort().values for run in runs], 1)
    return _NumpySort.apply(values, runs) if values.requires_grad else _sort(values, runs, False)[0]


def _sort(values: Tensor, runs: list[slice], with_order: bool) -> tuple[Tensor, Tensor]:
    """Give the sorted rows and, if asked, the columns that they came from, in PyTorch's number of threads."""
    source = values.detach().numpy()
    n_rows, width = source.shape
    ordered, order = np.empty(source.shape, np.float32), np.empty(source.shape, np.int64)

    def sort(rows: slice) -> None:
        # An infinity or a NaN has no bits to spare for its position.
        if width >= _LONG_RUN * len(runs) or (with_order and not np.isfinite(source[rows]).all()):
            _sort_by_digits(source[rows], runs, ordered[rows], order[rows] if with_order else None)
        elif with_order:
            _sort_packed(source[rows], runs, ordered[rows], order[rows])
        else:
            ordered[rows] = source[rows]
            for run in runs:
                ordered[rows, run].sort()

    step = max(1, _BLOCK // width)
    blocks = [slice(start, start + step) for start in range(0, n_rows, step)]
    n_threads = min(torch.get_num_threads(), len(blocks) // _BLOCKS_A_THREAD)
    with ThreadPoolExecutor(n_threads) if n_threads > 1 else nullcontext() as pool:
        list((pool.map if pool else map)(sort, blocks))
    return torch.from_numpy(ordered), torch.from_numpy(order)


def _sort_packed(source: np.ndarray, runs: list[slice], ordered: np.ndarray, order: np.ndarray) -> None:
    """NumPy vectorises ``sort`` far better than ``argsort``, so each number carries its own position."""
    keys = order.view(np.float64)
    keys[:] = source
    keys += _NUDGE
    order |= np.arange(source.shape[1])
    for run in runs:
        keys[:, run].sort()
    ordered[:] = keys
    order &= _POSITIONS - 1


def _sort_by_digits(
    source: np.ndarray, runs: list[slice], ordered: np.ndarray, order: np.ndarray | None
) -> None:
    """Sort by each number's low 16 bits, then stably by its high ones; NumPy does each in linear time."""
    starts = np.arange(len(source))[:, None]
    for run in runs:
        values = np.ascontiguousarray(source[:, run])
        bits, offsets = values.view(np.int32), starts * values.shape[1]
        keys = bits ^ ((bits >> 31) & 0x7FFFFFFF)  # these are in the order of the numbers
        keys[np.isnan(values)] = 0x7FFFFFFF  # last, whatever its sign
        first = keys.astype(np.uint16).argsort(kind="stable")
        first += offsets
        second = (keys >> 16).astype(np.int16).take(first).argsort(kind="stable")
        second += offsets
        places = first.take(second)
        ordered[:, run] = values.take(places)
        if order is not None:
            np.subtract(places, offsets - run.start, out=order[:, run])


class _NumpySort(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, runs: list[slice]) -> Tensor:
        ordered, order = _sort(values, runs, True)
        ctx.save_for_backward(order)
        return ordered

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad.new_empty(grad.shape).scatter_(1, ctx.saved_tensors[0], grad), None


def quantile_grid(sizes: Sequence[int], like: Tensor) -> tuple[Tensor, Tensor]:
    """Cut [0, 1] into the pieces on which the quantile functions of all clouds are constant.

    Returns
    -------
    ranks
        (clouds, pieces): each cloud's point on each piece, as a column of `sort_clouds`' result.
    widths
        (pieces,), summing to 1.
    """
    edges = np.unique(np.concatenate([np.arange(n + 1) / n for n in set(sizes)]))
    middles = (edges[1:] + edges[:-1]) / 2
    counts = np.array(sizes)[:, None]
    ranks = (counts * middles).astype(np.int64) + (counts.cumsum(0) - counts)
    return (
        torch.from_numpy(ranks).to(like.device, non_blocking=like.is_cuda),
        torch.from_numpy(edges[1:] - edges[:-1]).to(like, non_blocking=like.is_cuda),
    )
