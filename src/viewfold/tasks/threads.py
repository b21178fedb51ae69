"""Keeping NumPy's and PyTorch's threads out of each other's way, and sharing chunks out among threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

MOST_THREADS = 4
"""Each thread holds a chunk, and uses PyTorch's own threads for part of the time."""

Chunk = TypeVar("Chunk")
Result = TypeVar("Result")


@cache
def _openblas() -> ThreadpoolController:
    return ThreadpoolController().select(internal_api="openblas")


@contextmanager
def torch_threads_only() -> Iterator[None]:
    """Hold OpenBLAS to one thread for a while.

    Each library's idle threads spin, so code that alternates between the two runs several times slower.
    """
    with _openblas().limit(limits=1):
        yield


def in_threads(work: Callable[[Chunk], Result], chunks: Iterable[Chunk]) -> Iterator[Result]:
    """Give the results in order. Chunks are drawn in the calling thread, so it alone reads users' files."""
    chunks, n_threads = iter(chunks), min(torch.get_num_threads(), MOST_THREADS)
    first = list(islice(chunks, n_threads))
    if len(first) < 2:
        yield from map(work, chain(first, chunks))
        return
    with ThreadPoolExecutor(n_threads) as pool:
        waiting: deque[Future[Result]] = deque(pool.submit(work, chunk) for chunk in first)
        for chunk in chunks:
            waiting.append(pool.submit(work, chunk))
            yield waiting.popleft().result()
        yield from (future.result() for future in waiting)
