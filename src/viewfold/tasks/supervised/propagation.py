"""Pseudo-labels for unlabelled rows, from each view's neighbourhood graph."""

import numpy as np
from scipy.special import softmax

from viewfold.tasks.graph import diffuse, neighbour_graph, unit_rows
from viewfold.tasks.supervised.ridge import N_FOLDS

SHARPNESS = 3
BALANCING = 0.9
"""The exponent of unbalanced Sinkhorn: 1 would force the labels' class shares on the unlabelled rows."""
ALPHA = 0.9


def class_shift(evidence: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Give the factor from each class's share of the labels to its share of the unlabelled samples.

    Labels are often balanced on purpose. This is EM on the samples' log-likelihood ratios, but those
    from few labels are rough, so the factors stay 1 unless the shares plainly differ.
    """
    shares = sizes.clip(1e-12) / sizes.sum()
    found = softmax(evidence + np.log(shares), axis=1).mean(axis=0)
    noise = 0.1 + 0.3 * len(sizes) / sizes.sum()
    belief = np.interp(np.abs(found - shares).sum() / 2, [noise, noise + 0.05], [0, 1])
    for _ in range(20):
        found = softmax(evidence + np.log(np.maximum(found, 0.02 * shares)), axis=1).mean(axis=0)
    return np.maximum(found / shares, 0.02) ** belief


def pseudo_labels(
    points: list[np.ndarray],
    samples: list[np.ndarray],
    masses: np.ndarray,
    folds: np.ndarray,
    shift: np.ndarray,
) -> np.ndarray:
    """Spread labels over each view's graph, multiply across a sample's views, and balance the classes.

    Parameters
    ----------
    points, samples
        For each view, its rows and the samples that they belong to.
    masses
        Of shape (samples, classes): a labelled sample's weight, in its class's column.
    shift
        The result of `class_shift`.

    Returns
    -------
    probabilities
        Of shape (folds + 1, samples, classes): without each fold's labels, then with all. A sample
        that no label reaches has zeros.
    """
    seeds = np.stack(
        [masses * (folds != fold)[:, None] for fold in range(N_FOLDS + 1)], axis=1, dtype=np.float32
    )
    evidence, reached = np.zeros_like(seeds), np.zeros((*seeds.shape[:2], 1), np.float32)
    for x, rows in zip(points, samples, strict=True):
        sizes = seeds[rows].sum(axis=0)
        start = (seeds[rows] / sizes.clip(1e-12)).reshape(len(rows), -1)
        # Angles say more than distances in many dimensions, and nothing in one or two.
        graph = neighbour_graph(unit_rows(x) if x.shape[1] > 4 else x)
        spread = diffuse(graph, start, ALPHA).reshape(seeds[rows].shape)
        total = spread.sum(axis=2, keepdims=True)
        shares = spread / total.clip(1e-30) * (sizes > 0).sum(axis=1, keepdims=True)
        evidence[rows] += np.where((sizes > 0) & (total > 0), np.log(shares + 1e-4), 0)
        reached[rows] += total > 0
    known = seeds.sum(axis=0) * shift.astype(np.float32)
    guesses = softmax(SHARPNESS * evidence / np.sqrt(reached.clip(1)), axis=2) * (known > 0)
    guesses = _balance(guesses.transpose(1, 0, 2), known / known.sum(axis=1, keepdims=True).clip(1e-12))
    guesses *= reached.transpose(1, 0, 2) > 0
    labelled = masses.any(axis=1)
    guesses[:, labelled] = masses[labelled] > 0
    return guesses


def _balance(guesses: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Scale the classes of (folds, samples, classes) towards `shares`, as far as the guesses are unsure."""
    guesses, scale = np.ascontiguousarray(guesses) + 1e-12, np.ones_like(shares)[:, :, None]
    for _ in range(20):
        found = guesses.transpose(0, 2, 1) @ (1 / (guesses @ scale).clip(1e-20)) / guesses.shape[1]
        scale = (shares[:, :, None] / found).clip(1e-6, 1e6) ** BALANCING
    return guesses * scale.transpose(0, 2, 1) / (guesses @ scale).clip(1e-20)
