"""Cross-validation when only some samples have labels."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_random_state

from viewfold.data.folds import assign_folds, stratify
from viewfold.data.labels import group_codes, is_labelled, tidy_labels
from viewfold.data.views import Views
from viewfold.errors import InputError


class LabeledKFold(BaseCrossValidator):
    """K folds that test on labelled samples only, and train on all the rest.

    Each class, or each range of a numeric target, is spread evenly over the folds. Given ``groups``,
    a fold tests whole groups, and their unlabelled samples are left out of its training too.
    Without ``y``, every sample is tested once.

    Parameters
    ----------
    n_splits
        The number of folds.
    random_state
        The seed of the shuffle.
    unlabeled
        A label, besides NaN, None and the empty string, that means there is none.
    """

    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(self, n_splits: int = 5, *, random_state: Any = 0, unlabeled: Any = None) -> None:
        if not isinstance(n_splits, Integral) or n_splits < 2:
            raise InputError(f"The number of folds is {n_splits!r}, but must be a whole number, 2 or more.")
        self.n_splits: int = n_splits
        self.random_state: Any = random_state
        self.unlabeled: Any = unlabeled

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Give the number of folds."""
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the positions of each fold's training samples and test samples."""
        if isinstance(X, Views):
            X.check_order(y)
            X.check_order(groups, "groups")
        strata = (
            np.zeros(X.shape[0] if hasattr(X, "shape") else len(X), int) if y is None else self._strata(y)
        )
        members = group_codes(groups, len(strata))
        if (n_units := len(np.unique(members[strata >= 0]))) < self.n_splits:
            what = "labelled samples" if n_units == (strata >= 0).sum() else "groups with labels"
            raise InputError(f"{n_units} {what} cannot fill {self.n_splits} folds. Ask for fewer folds.")
        folds = assign_folds(strata, members, self.n_splits, check_random_state(self.random_state))
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero((folds == fold) & (strata >= 0))

    def _strata(self, y: Any) -> np.ndarray:
        if np.ndim(y) == 2:
            known, labels = is_labelled(y), np.asarray(y)[:, 0]
            labels = labels[known]
        else:
            known, labels = tidy_labels(y, self.unlabeled)
        strata = np.full(len(known), -1)
        strata[known] = stratify(labels)
        return strata
