"""How well views predict each other, which are redundant, and which samples do not fit."""

from itertools import permutations

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from viewfold.data.folds import assign_folds
from viewfold.evaluation.linear import ridge
from viewfold.tasks.reduction import Reduced

FEWEST_LINKS = 20
"""With fewer shared samples than this, nothing is said about two views."""
LEAST_GAP = 0.1
"""A group's views predict at least this much more of each other than of the nearest other views."""
_RANK = 48
_FOLDS = 4


def cross_predict(
    data: Reduced, names: list[str], groups: np.ndarray
) -> tuple[pd.DataFrame, list[tuple[int, str]]]:
    """Predict each view from each other one, by cross-validated ridge regression on the shared samples.

    Returns
    -------
    predictability
        The share of the column view's variance that the row view explains; NaN without enough links.
    misfits
        Samples, each with a reason, whose views disagree far more than those of the others.
    """
    shares = np.full((len(names), len(names)), np.nan)
    misfits: dict[tuple[int, int], list[int]] = {}
    for a, b in permutations(range(len(names)), 2):
        linked, in_a, in_b = np.intersect1d(data.samples[a], data.samples[b], True, True)
        n_folds = min(_FOLDS, len(np.unique(groups[linked])))
        if len(linked) < FEWEST_LINKS or n_folds < 2:
            continue
        folds = assign_folds(np.zeros(len(linked), int), groups[linked], n_folds, np.random.default_rng(0))
        # With many links the penalty hardly matters, and trying several is most of the cost.
        penalties = (10.0, 1.0, 0.1, 0.01) if len(linked) < 1000 else (0.3,)
        y = data.rows[b][in_b, :_RANK]
        errors = ((ridge(data.rows[a][in_a, :_RANK], y, folds, penalties) - y) ** 2).sum(axis=2)
        errors = errors[errors.sum(axis=1).argmin()]
        # The scores are scaled so that the whole view, with its dropped components, has variance 1.
        dropped = max(0.0, 1 - data.rows[b][:, :_RANK].var(axis=0).sum())
        spread = y.var(axis=0).sum()
        shares[a, b] = max(0.0, spread - errors.mean()) / (spread + dropped)
        if shares[a, b] > 0.3:
            misfits[a, b] = linked[_far_above(errors, 4)].tolist()
    # A mismatch shows in both directions; a view that is merely extreme is found by `outliers`.
    found: dict[int, list[str]] = {}
    for (a, b), samples in misfits.items():
        for sample in sorted(set(samples).intersection(misfits.get((b, a), ()))) if a < b else ():
            found.setdefault(sample, []).append(f"{names[a]} and {names[b]}")
    reasons = [(sample, f"Its views disagree: {'; '.join(pairs[:3])}.") for sample, pairs in found.items()]
    return pd.DataFrame(shares, names, names), reasons


def outliers(data: Reduced, names: list[str]) -> list[tuple[int, str]]:
    """Find the samples that lie much further from a view's centre than the others, each with a reason."""
    return [
        (sample, f"Its values in {name} are extreme.")
        for name, samples, rows in zip(names, data.samples, data.rows, strict=True)
        if len(rows) >= FEWEST_LINKS and rows.shape[1] > 2
        for sample in samples[_far_above((rows**2).sum(axis=1), 4.5)].tolist()
    ]


def _far_above(squares: np.ndarray, deviations: float) -> np.ndarray:
    """Mark squared distances that are far out on a log scale, and too rare to be a kind of sample."""
    logs = np.log(squares + 1e-12)
    excess = logs - np.median(logs)
    robust = deviations * 1.4826 * np.median(np.abs(excess))
    return excess > max(robust, np.quantile(excess, 1 - np.clip(10 / len(logs), 0.02, 0.1)) + np.log(2))


def view_groups(predictability: pd.DataFrame) -> list[list[str]]:
    """Part the views into groups that predict each other better than they do the rest.

    Two views overlap by the mean of their two shares, or by 0 where that is unknown. In the tree of
    average linkage, a branch stands out by how much more it overlaps within than with its sibling.
    Of nested branches, those with the larger sum of size x overlap x gap are kept. All views together are
    a group only if nothing inside stands out.
    """
    names, shares = predictability.index.to_numpy(), predictability.fillna(0).to_numpy()
    if len(names) < 2:
        return [names.tolist()]

    def best(node: hierarchy.ClusterNode, joins_at: float) -> tuple[float, list[list[int]]]:
        if node.is_leaf():
            return 0.0, [[node.id]]
        (mass_a, a), (mass_b, b) = best(node.left, node.dist), best(node.right, node.dist)
        gap = joins_at - node.dist
        mass = gap * node.count * (1 - node.dist) if node.count < len(names) else 1e-9
        whole = gap >= LEAST_GAP and mass > mass_a + mass_b
        return (mass, [sorted(node.pre_order())]) if whole else (mass_a + mass_b, a + b)

    tree = hierarchy.linkage(squareform(1 - (shares + shares.T) / 2, checks=False), "average")
    return [names[group].tolist() for group in sorted(best(hierarchy.to_tree(tree), 1.0)[1])]
