"""Cross-validation of a model beside plain baselines."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from rich.console import Console
from rich.progress import track
from sklearn.base import clone, is_regressor
from sklearn.utils.validation import has_fit_parameter

import viewfold
from viewfold.data.labels import group_codes, likely_task, tidy_labels
from viewfold.data.views import Views, as_views
from viewfold.errors import InputError, ViewfoldWarning, some
from viewfold.evaluation.assessment import MODEL, Predictions, assess, target_of
from viewfold.evaluation.baselines import BASELINES, CHANCE
from viewfold.evaluation.imputation import COVERAGE, hidden_view_errors, imputation_table
from viewfold.evaluation.metrics import Target
from viewfold.evaluation.result import Evaluation
from viewfold.evaluation.splitters import LabeledKFold

Split = tuple[np.ndarray, np.ndarray]
_MOST_SCORED, _MOST_HIDDEN = 100_000, 2_000


def evaluate(
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    estimator: Any = None,
    compare: Mapping[str, Any] | None = None,
    imputer: Any = "auto",
    n_folds: int = 5,
    refit_views: bool = False,
    random_state: int | None = 0,
    verbose: bool = False,
) -> Evaluation:
    """Cross-validate a model beside plain baselines, and find what each view is worth.

    Parameters
    ----------
    X, y
        The views, and their labels with NaN for none. Without labels only the views are examined.
    groups
        Each sample's subject or batch. No group is ever on both sides of a fold.
    estimator
        The classifier or regressor to judge; by default viewfold's own, chosen by the labels.
    compare
        More estimators to run on the same folds, by name.
    imputer
        The imputer to test on views hidden for the purpose: ``"auto"`` for the default, None for none.
    n_folds
        The number of folds; fewer if there are fewer groups.
    refit_views
        Whether to train anew with each view alone and without it, rather than drop views at prediction
        time. It takes two more fits a view in each fold.
    random_state
        The seed of the folds, and of the default estimators.
    verbose
        Whether to show progress.
    """
    views = as_views(X)
    views.check_order(y)
    views.check_order(groups, "groups")
    if not (has_view := views.present.any(axis=1)).all():
        raise InputError(
            f"Samples have no view at all: {some(views.ids[~has_view])}.\n"
            "Select the others with X[X.present.any(axis=1)]."
        )
    compare = dict(compare or {})
    if y is None and (estimator is not None or compare):
        raise InputError("Models can only be scored against labels. Give y (--labels).")
    if taken := {MODEL, CHANCE, "samples", *BASELINES}.intersection(compare):
        raise InputError(f"compare cannot use the name {some(taken)}, which the results use. Choose another.")
    run = _Run(
        views, None if groups is None else group_codes(groups, len(views)), n_folds, random_state, verbose
    )
    target = held_out = None
    if y is not None:
        estimator = _default_estimator(y, random_state) if estimator is None else estimator
        if odd := [name for name, other in compare.items() if is_regressor(other) != is_regressor(estimator)]:
            raise InputError(f"Classifiers and regressors cannot be compared: leave out {some(odd)}.")
        target = target_of(estimator, y)
        assert target is not None
        held_out = run.cross_validate({MODEL: estimator, **compare}, target, refit_views)
    result = assess(views, target, groups, held_out)
    if imputer is None or (views.present.sum(axis=1) > 1).sum() < 2:
        return result
    imputer = viewfold.MultiViewImputer(random_state=random_state) if imputer == "auto" else imputer
    return replace(result, imputation=run.hide_and_fill(imputer))


def _default_estimator(y: Any, random_state: int | None) -> Any:
    regress = np.ndim(y) == 2 and np.shape(y)[1] > 1
    if not regress:
        labels = tidy_labels(y)[1]
        is_numbers = labels.dtype.kind in "iuf" and len(labels)
        regress = bool(is_numbers) and likely_task(pd.Series(labels, dtype=float)) == "regress"
    return (viewfold.MultiViewRegressor if regress else viewfold.MultiViewClassifier)(
        random_state=random_state
    )


@dataclass
class _Run:
    """The data and settings that all fits of one evaluation share."""

    X: Views
    groups: np.ndarray | None
    n_folds: int
    random_state: int | None
    verbose: bool

    def splits(self, y: np.ndarray | None, tested: np.ndarray, most: int) -> list[Split]:
        """Draw folds of the samples marked as `tested`, and test at most `most` of them in all."""
        n_units = tested.sum() if self.groups is None else len(np.unique(self.groups[tested]))
        if n_units < 2:
            raise InputError("Cross-validation needs labelled samples from at least two groups.")
        folds = LabeledKFold(min(self.n_folds, int(n_units)), random_state=self.random_state)
        rng, room = np.random.default_rng(self.random_state), most // folds.n_splits
        return [
            (train, np.sort(rng.permutation(test)[:room]))
            for train, test in folds.split(self.X, y, self.groups)
        ]

    def shown(self, splits: list[Split], what: str) -> Iterable[Split]:
        return track(splits, what, console=Console(stderr=True), transient=True) if self.verbose else splits

    def fit(
        self, estimator: Any, names: Sequence[str], train: np.ndarray, y: np.ndarray | None = None
    ) -> Any:
        """Train a copy on those of the named views and of the `train` samples that have each other."""
        X = self.X.select(names)
        train = train[X.present[train].any(axis=1)]
        X = X[train]
        X = X.select([name for name in names if len(X.tables[name])])
        model = clone(estimator)
        extra = {}
        if self.groups is not None and has_fit_parameter(model, "groups"):
            extra["groups"] = self.groups[train]
        if "unlabeled" in model.get_params(deep=False):  # the classes have been numbered by now
            model.set_params(unlabeled=None)
        with warnings.catch_warnings():
            # Notices about columns would come once a fit; `assess` gives them once in all.
            warnings.simplefilter("ignore", ViewfoldWarning)
            return model.fit(X, None if y is None else y[train], **extra), X.names

    def predict(
        self,
        estimator: Any,
        names: Sequence[str],
        subsets: list[tuple[str, ...]],
        target: Target,
        split: Split,
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Train on the named views, and predict a fold from each subset of them.

        Also gives, for a regressor with intervals, whether each known target lay within its own.
        """
        train, test = split
        guesses = [np.tile(target[train].prior, (len(test), 1)) for _ in subsets]
        covered = np.empty(0, bool)
        seen = target[train[self.X.select(names).present[train].any(axis=1)]]
        # With nothing to learn from, or no view to ask, the prior is all that anyone could answer.
        if len(np.unique(np.nan_to_num(seen.values[seen.labelled]), axis=0)) < 2:
            return guesses, covered
        model, learnt = self.fit(estimator, names, train, target.y)
        for subset, guess in zip(subsets, guesses, strict=True):
            X = self.X.select([name for name in subset if name in learnt])[test]
            if not (has := X.present.any(axis=1)).any():
                continue
            if target.is_classes:
                guess[has] = 0
                guess[np.ix_(has, np.asarray(model.classes_, int))] = model.predict_proba(X[has])
                continue
            guess[has] = np.reshape(model.predict(X[has]), (has.sum(), -1))
            if list(subset) == self.X.names and hasattr(model, "predict_interval"):
                truth = target.values[test[has]]
                low, high = (np.reshape(end, truth.shape) for end in model.predict_interval(X[has], COVERAGE))
                covered = ((low <= truth) & (truth <= high))[~np.isnan(truth)]
        return guesses, covered

    def cross_validate(self, estimators: dict[str, Any], target: Target, refit_views: bool) -> Predictions:
        splits = self.splits(target.y, target.labelled, _MOST_SCORED)
        names = tuple(self.X.names)
        alone_and_without = [s for n in names for s in ((n,), tuple(m for m in names if m != n))]
        parts = [subset for subset in dict.fromkeys(alone_and_without) if subset and subset != names]

        def held_out(
            what: str, estimator: Any, trained: tuple[str, ...], subsets: list[tuple[str, ...]]
        ) -> tuple[dict[tuple[str, ...], np.ndarray], np.ndarray]:
            folds = (self.predict(estimator, trained, subsets, target, s) for s in self.shown(splits, what))
            guesses, covered = zip(*folds, strict=True)
            stacked = map(np.vstack, zip(*guesses, strict=True))
            return dict(zip(subsets, stacked, strict=True)), np.concatenate(covered)

        (first, judged), *others = estimators.items()
        by_subset, covered = held_out(first, judged, names, [names] if refit_views else [names, *parts])
        for subset in parts if refit_views else ():
            by_subset |= held_out(
                f"{len(by_subset)} of {len(parts)} sets of views", judged, subset, [subset]
            )[0]
        rivals = {name: held_out(name, other, names, [names])[0][names] for name, other in others}
        tested = np.concatenate([test for _, test in splits])
        return Predictions(
            samples=tested,
            pool=tested,
            folds=np.repeat(np.arange(len(splits)), [len(test) for _, test in splits]),
            predictions={first: by_subset[names], **rivals},
            from_views=lambda subset: by_subset[tuple(subset)],
            refitted=True,
            extras={"coverage": float(covered.mean())} if len(covered) else {},
        )

    def hide_and_fill(self, imputer: Any) -> pd.DataFrame | None:
        totals: list[dict[str, Any]] = []
        for train, test in self.shown(
            self.splits(None, np.ones(len(self.X), bool), _MOST_HIDDEN), "imputation"
        ):
            model, learnt = self.fit(imputer, self.X.names, train)
            totals += hidden_view_errors(model, self.X.select(learnt)[test])
        return imputation_table(totals)
