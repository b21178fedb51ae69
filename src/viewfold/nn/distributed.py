"""Data-parallel training under torchrun.

Every rank draws the same batches from the same seed. Work on rows, which is reading them from disk and
passing them through perceptrons, is split between the ranks and its results are gathered. So each loss,
transport included, sees the whole batch and needs no parallel form, and the gradient is that of one process.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from viewfold.errors import InputError, ViewfoldError

_JOINED = ContextVar("joined", default=False)
_TRAINING = ContextVar("training", default=False)


@contextmanager
def data_parallel(timeout: float = 1800) -> Iterator[bool]:
    """Share the training of every network in this block between the processes that torchrun started.

    All of them must fit the same estimator, with a fixed ``random_state``, on the same data; all end with
    the same model. Without torchrun this does nothing.

    Parameters
    ----------
    timeout
        The seconds to wait for a process that does not answer.

    Yields
    ------
    bool
        Whether this is the first process, the one that should write the results.
    """
    starts = not (dist.is_available() and dist.is_initialized())
    if starts and int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield True
        return
    if starts:
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
        backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() and dist.is_nccl_available() else "gloo"
        _together(dist.init_process_group, backend, timeout=timedelta(seconds=timeout))
    token = _JOINED.set(True)
    try:
        yield dist.get_rank() == 0
    finally:
        _JOINED.reset(token)
        if starts:
            dist.destroy_process_group()


def is_first() -> bool:
    """Tell whether this process works alone, or is the first of several."""
    return not _JOINED.get() or dist.get_rank() == 0


@contextmanager
def sharing(network: nn.Module, fingerprint: Callable[[], str]) -> Iterator[None]:
    """Split the rows of a network's perceptrons between ranks, once all have shown the same `fingerprint`."""
    if not _JOINED.get():
        yield
        return
    own = torch.tensor([list(fingerprint().encode())])
    if (_gather(own, dist.get_world_size()) != own).any():
        raise InputError(
            "The processes of this job differ in their data, options or seed.\nGive all the same files and "
            "a fixed random_state, on machines with the same kind of processor and the same packages."
        )
    perceptrons = [module for module in network.modules() if _acts_on_each_row(module)]
    for module in perceptrons:
        split = _split_forward if isinstance(module, nn.Sequential) else _split_views
        vars(module)["forward"] = partial(split, module.forward)
    token = _TRAINING.set(True)
    try:
        yield
    finally:
        _TRAINING.reset(token)
        for module in perceptrons:
            del vars(module)["forward"]


def read_in_shares(read: Callable[[slice], Tensor], n_rows: int) -> Tensor:
    """Give all `n_rows` rows, of which, during training, each rank reads only its share."""
    return _gather(read(_share(n_rows)), n_rows) if _TRAINING.get() else read(slice(n_rows))


def average(values: Tensor) -> Tensor:
    """Replace values by their mean over the ranks."""
    if _JOINED.get():
        _together(dist.all_reduce, values)
        values /= dist.get_world_size()
    return values


def from_first(data: bytes) -> bytes:
    """Give every rank the first one's bytes, so that the machines need no common disk."""
    if not _JOINED.get():
        return data
    size = torch.tensor(len(data))
    _together(dist.broadcast, size, 0)
    buffer = bytearray(data if is_first() else int(size))
    if buffer:
        _together(dist.broadcast, torch.frombuffer(buffer, dtype=torch.uint8), 0)
    return bytes(buffer)


def _together(collective: Callable[..., Any], *arguments: Any, **options: Any) -> None:
    try:
        collective(*arguments, **options)
    except (RuntimeError, ValueError) as error:
        raise ViewfoldError(
            f"Another process of this job has stopped or cannot be reached ({error}).\n"
            "Start the job again with torchrun; it resumes from its checkpoint if it has one."
        ) from error


def _acts_on_each_row(module: nn.Module) -> bool:
    """Know a perceptron, or a module that says that it maps each row of each view's matrix on its own.

    Any other module is run whole on every rank, which is slower but as exact.
    """
    layers = nn.Linear | nn.ReLU | nn.SiLU | nn.ELU | nn.GELU | nn.Tanh
    is_perceptron = isinstance(module, nn.Sequential) and all(isinstance(layer, layers) for layer in module)
    return getattr(module, "acts_on_each_row", is_perceptron)


def _share(n_rows: int, rank: int | None = None) -> slice:
    rank, ranks = dist.get_rank() if rank is None else rank, dist.get_world_size()
    return slice(n_rows * rank // ranks, n_rows * (rank + 1) // ranks)


def _gather(own: Tensor, n_rows: int) -> Tensor:
    """Stack the ranks' shares of `n_rows` rows, which travel padded to one length."""
    ranks = dist.get_world_size()
    padded = own.new_zeros(n_rows // ranks + 1, *own.shape[1:])
    padded[: len(own)] = own
    parts = [torch.empty_like(padded) for _ in range(ranks)]
    _together(dist.all_gather, parts, padded)
    shares = (_share(n_rows, rank) for rank in range(ranks))
    return torch.cat([part[: rows.stop - rows.start] for part, rows in zip(parts, shares, strict=True)])


def _split_forward(forward: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    return _Gather.apply(forward(_Split.apply(x)), len(x))


def _split_views(forward: Callable[[list[Tensor]], Any], x: Sequence[Tensor]) -> Tensor | list[Tensor]:
    shares = forward([_Split.apply(part) for part in x])
    outputs = [_Gather.apply(share, len(part)) for share, part in zip(shares, x, strict=True)]
    return torch.stack(outputs) if len(set(map(len, x))) == 1 else outputs


# Between these two, gradients are scaled by the number of ranks. The mean over the ranks is then right
# both for the perceptrons' weights, which saw a share of the rows, and for all others, which saw them all.
class _Split(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.n_rows = len(x)
        return x[_share(len(x))]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _gather(gradient, ctx.n_rows) / dist.get_world_size()


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, own: Tensor, n_rows: int) -> Tensor:
        return _gather(own, n_rows)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient[_share(len(gradient))] * dist.get_world_size(), None
