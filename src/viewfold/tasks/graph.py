"""Neighbourhood graphs, and spreading values over them."""

import numpy as np
import torch
from scipy import sparse

from viewfold.data.table import chunks


def nearest(queries: np.ndarray, points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the squared distances to each query's `k` nearest points, increasing, and their positions."""
    a, b = (torch.from_numpy(np.ascontiguousarray(x, dtype=np.float32)) for x in (queries, points))
    lengths = b.square().sum(dim=1)
    found = [
        torch.addmm(lengths, a[rows], b.T, alpha=-2).topk(k, largest=False) for rows in chunks(len(a), len(b))
    ]
    distances = torch.cat([part.values for part in found]) + a.square().sum(dim=1, keepdim=True)
    return distances.clamp(min=0).numpy().astype(float), torch.cat([part.indices for part in found]).numpy()


def unit_rows(x: np.ndarray) -> np.ndarray:
    """Scale each row to length 1; a row of zeros stays one."""
    return x / np.linalg.norm(x, axis=1, keepdims=True).clip(1e-12)


def neighbour_graph(x: np.ndarray, k: int = 10, doubts: np.ndarray | None = None) -> sparse.csr_array:
    """Join each row to its `k` nearest, with symmetric weights that adapt to the local spacing.

    The search is exact, so callers bound the number of rows. A row whose place is partly guessed counts
    as further from all others: its `doubts` add to their squared distances, in units of a typical one.
    """
    n, k = len(x), min(k, len(x) - 1)
    if k < 1:
        return sparse.csr_array((n, n))
    queries = points = x
    if doubts is not None and doubts.any():
        typical = np.median(nearest(x[:500], x, k + 1)[0][:, -1])
        queries, points = np.c_[x, np.zeros(n)], np.c_[x, np.sqrt(doubts * typical)]
    distances, neighbours = nearest(queries, points, k + 1)
    radius = np.sqrt(distances[:, -1]) + 1e-12
    weights = np.exp(-np.minimum(distances / (radius[:, None] * radius[neighbours]), 20))
    weights[neighbours == np.arange(n)[:, None]] = 0
    graph = sparse.csr_array((weights.ravel(), neighbours.ravel(), np.arange(n + 1) * (k + 1)), shape=(n, n))
    return (graph + graph.T) / 2


def normalised(graph: sparse.csr_array) -> sparse.csr_array:
    """Give D^-1/2 W D^-1/2, for a graph W with degrees D."""
    scale = sparse.diags_array(1 / np.sqrt(graph.sum(axis=1).clip(1e-12)))
    return sparse.csr_array(scale @ graph @ scale)


def diffuse(graph: sparse.csr_array, seeds: np.ndarray, alpha: float = 0.9, n_steps: int = 30) -> np.ndarray:
    """Spread the columns of `seeds` over a graph: F <- alpha S F + (1 - alpha) seeds, S normalised."""
    step = (alpha * normalised(graph)).astype(np.float32)
    spread = start = ((1 - alpha) * seeds).astype(np.float32)
    for _ in range(n_steps):
        spread = step @ spread + start
    return spread.astype(float)
