"""Dealing samples to folds, with classes spread evenly and groups kept whole."""

import numpy as np
import pandas as pd

_MOST_STRATA = 200


def stratify(labels: np.ndarray) -> np.ndarray:
    """Number the classes, or the tenths of a continuous target."""
    codes, found = pd.factorize(labels, sort=True, use_na_sentinel=False)
    fractional = labels.dtype.kind == "f" and (labels != np.round(labels)).any()
    return codes * 10 // len(found) if fractional or len(found) > _MOST_STRATA else codes


def assign_folds(
    strata: np.ndarray, groups: np.ndarray, n_folds: int, rng: np.random.Generator | np.random.RandomState
) -> np.ndarray:
    """Give each sample its group's fold, or -1 if its group has no label and so is never held out.

    `strata` is each sample's class or rank, and -1 without a label. With fewer groups than folds, the last
    folds stay empty.
    """
    known = np.flatnonzero(strata >= 0)
    used, first, members = np.unique(groups[known], return_index=True, return_inverse=True)
    shuffle, folds = rng.random(len(used)), np.full(groups.max() + 1, -1)
    if len(used) == len(known):
        folds[used[np.lexsort((shuffle, strata[known][first]))]] = np.arange(len(used)) % n_folds
        return folds[groups]
    classes = stratify(strata[known])
    counts = np.zeros((len(used), classes.max() + 1))
    np.add.at(counts, (members, classes), 1)
    shares = counts / counts.sum(axis=0).clip(1)
    filled = np.zeros((n_folds, shares.shape[1]))
    # Largest first, each group joins the fold that has least of its classes; of those, the smallest.
    for group in np.lexsort((shuffle, -counts.sum(axis=1))):
        fold = np.lexsort((filled.sum(axis=1), filled @ shares[group]))[0]
        filled[fold] += shares[group]
        folds[used[group]] = fold
    return folds[groups]
