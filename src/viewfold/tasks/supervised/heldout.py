"""Honest predictions for the training samples, without another fit."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property

import numpy as np

from viewfold.data.views import check_names
from viewfold.tasks.reduction import Reduced
from viewfold.tasks.supervised.experts import Expert
from viewfold.tasks.supervised.sources import source_views
from viewfold.tasks.threads import torch_threads_only

Finish = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From the experts' evidence and the views present, the predictions."""


class HeldOut:
    """Predictions for labelled training samples by experts, and a blend, fitted without their fold.

    Attributes
    ----------
    samples
        The samples' positions in the training data: all with labels, or 4,000 of them.
    folds
        The fold of each.
    """

    def __init__(
        self,
        samples: np.ndarray,
        names: list[str],
        data: Reduced,
        folds: np.ndarray,
        evidence: Callable[[Reduced, list[Expert]], np.ndarray],
        experts: list[Expert],
        blend_without: Callable[[int], Finish],
    ) -> None:
        self.samples, self._names, self._data, self.folds = samples, names, data, folds
        self._evidence, self._experts, self._blend_without = evidence, experts, cache(blend_without)

    @cached_property
    def _from_all_views(self) -> np.ndarray:
        return self._evidence(self._data, self._experts)

    def _from_views(self, keep: np.ndarray) -> np.ndarray:
        """Give the evidence from the views that `keep` marks; only the joint experts run anew."""
        owners = source_views(self._data)
        views = np.array([owners[expert.source] for expert in self._experts])
        evidence = self._from_all_views * keep.T[views, :, None]
        if joint := [expert for expert, view in zip(self._experts, views, strict=True) if view < 0]:
            evidence[views < 0] = self._evidence(self._data.keep(keep), joint)
        return evidence

    @torch_threads_only()
    def predict(self, views: Sequence[str] | None = None) -> np.ndarray:
        """Give probabilities or values from all views or some; NaN for a sample with none of them."""
        views = self._names if views is None else list(views)
        check_names(views, self._names)
        keep = self._data.present & np.isin(self._names, views)
        evidence = self._from_views(keep)
        members = {fold: np.flatnonzero(self.folds == fold) for fold in np.unique(self.folds).tolist()}
        parts = [self._blend_without(fold)(evidence[:, rows], keep[rows]) for fold, rows in members.items()]
        predictions = np.concatenate(parts)[np.argsort(np.concatenate(list(members.values())))]
        predictions[~keep.any(axis=1)] = np.nan
        return predictions
