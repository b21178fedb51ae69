"""The estimator that says which row of one view belongs to which row of another."""

import warnings
from collections.abc import Collection, Sequence
from itertools import combinations
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from viewfold.base import ViewsEstimator
from viewfold.data.labels import encode_classes, is_labelled
from viewfold.data.views import Views, check_names
from viewfold.errors import InputError, ViewfoldWarning, some
from viewfold.nn.randomness import Randomness
from viewfold.rules import COUNT, FLAG, Rule, check, optional
from viewfold.tasks.matching import results
from viewfold.tasks.matching.direction import Direction
from viewfold.tasks.matching.features import RowFeatures
from viewfold.tasks.matching.ties import Tie, Ties, unlinked_rows
from viewfold.tasks.threads import torch_threads_only

MOST_SCORES = 2**28
"""The largest matrix that `Matcher.scores` builds."""
_PROBABILITY: Rule = (lambda v: isinstance(v, Real) and 0 <= float(v) <= 1, "a number from 0 to 1")
_OVERLAP: Rule = (lambda v: isinstance(v, Real) and 0 < float(v) <= 1, "a number above 0, up to 1")
_VIEW_PAIRS: Rule = (
    lambda v: isinstance(v, list | tuple) and {np.shape(pair) for pair in v} == {(2,)},
    'a list of pairs of view names, such as [("rna", "protein")]',
)


class Matcher(ViewsEstimator):
    """Find which row of one view belongs to which row of another, and how far to trust it.

    It learns from whatever ties two views together: linked rows, links through a third view, labels
    in both, or, failing those, the shapes of their neighbourhood graphs. A row may have no partner.

    Parameters
    ----------
    between
        The pairs of views to learn to match; by default, all.
    self_training
        Whether to learn from the confident pairs found too, for as long as held-out links gain by it.
    unlabeled, fold
        How to read `y`, as for `MultiViewClassifier`.
    random_state
        The seed of every random choice.

    Attributes
    ----------
    quality_
        For each two views, in both orders: the ``evidence`` learnt from, the number of ``links``,
        whether the matching is ``identified``, and how it did on held-out pairs (``foscttm``,
        ``top1``) or, with no links, the ``agreement`` between subsamples.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "between": optional(_VIEW_PAIRS),
        "self_training": FLAG,
    }
    _unsaved = ("_views", "_codes")

    def __init__(
        self,
        between: Sequence[tuple[str, str]] | None = None,
        *,
        self_training: bool = True,
        unlabeled: Any = "auto",
        fold: bool | None = None,
        random_state: Any = None,
    ) -> None:
        self.between = between
        self.self_training = self_training
        self.unlabeled = unlabeled
        self.fold = fold
        self.random_state = random_state

    @torch_threads_only()
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the links in `X` and, if given, the class labels `y` of any of its samples."""
        views = self._learn_views(X, y)
        if len(views.names) < 2:
            raise InputError(f"Matching needs at least two views, but there is only {some(views.names)}.")
        wanted = [(a, b) for a, b in self.between or combinations(views.names, 2)]
        for a, b in wanted:
            _check_pair(a, b, self.codecs_)
        rng = Randomness(self.random_state).numpy
        self._views, self._codes = views, self._label_codes(views, y)
        self._features = {name: RowFeatures(self.codecs_[name], t, rng) for name, t in views.tables.items()}
        sides = {name: self._features[name](self.codecs_[name], t) for name, t in views.tables.items()}
        ties = Ties(views, self.codecs_, sides, self._codes, rng, self.self_training)
        self._ties = {(a, b): ties.between(a, b) for a, b in wanted}
        for a, b in wanted:
            self._identified(a, b)
        return self

    @property
    def quality_(self) -> pd.DataFrame:
        check_is_fitted(self)
        return results.quality({(x, y): self._tie(x, y) for a, b in self._ties for x, y in ((a, b), (b, a))})

    def scores(self, a: str, b: str, X: Any = None, y: Any = None) -> pd.DataFrame:
        """Score every row of view `a` against every row of view `b`; higher is likelier.

        The scores are logarithms of a transport plan. They rest on the rows' values and labels, and
        never on which rows of `X` are linked. `X` and `y` default to the fitted data.
        """
        views, codes = self._data(a, b, X, y)
        left, right = views.samples[a], views.samples[b]
        if len(left) * len(right) > MOST_SCORES:
            raise InputError(
                f"{len(left):,} by {len(right):,} scores are too many to hold. "
                "Use pairs, which keeps only the best candidates of each row."
            )
        self._identified(a, b)
        scores = np.zeros((len(left), len(right)), np.float32)
        if scores.size and (directions := self._tie(a, b).directions):
            scores = directions[0].scores(self._rows(views, a), self._rows(views, b))
            scores[results.labels_differ(codes[left, None], codes[right])] -= np.ptp(scores)
        return pd.DataFrame(scores, views.ids[left], views.ids[right], copy=False)

    def pairs(
        self,
        a: str,
        b: str,
        X: Any = None,
        y: Any = None,
        *,
        top: int = 1,
        one_to_one: bool = False,
        min_probability: float = 0.0,
        overlap: float | None = None,
    ) -> pd.DataFrame:
        """Propose partners in view `b` for the rows of view `a`, among the rows not yet linked.

        Parameters
        ----------
        a, b
            The names of two views.
        X, y
            The views and their labels; by default, those fitted on.
        top
            How many candidates to give for each row.
        one_to_one
            Whether to give instead the likeliest set of pairs in which no row occurs twice.
        min_probability
            Leave out the pairs below this probability.
        overlap
            The share of `a`'s unlinked rows that have a partner, if known. By default it is estimated.

        Returns
        -------
        pairs
            The two ids, under the views' names; the ``probability`` that they are one sample; and the
            probability that the row of `a` has ``no_partner`` at all. Empty, with a warning, where
            the matching is not identified.
        """
        check("top", top, COUNT)
        check("overlap", overlap, optional(_OVERLAP))
        if one_to_one and top != 1:
            raise InputError("A one-to-one matching has one candidate a row. Leave out top, or one_to_one.")
        views, codes = self._data(a, b, X, y)
        found = self._propose(a, b, views, codes, top, one_to_one, min_probability, overlap)
        return results.frame(found, {a: views.ids, b: views.ids})

    def link(self, a: str, b: str, X: Any = None, y: Any = None, *, min_probability: float = 0.9) -> Views:
        """Give the views with the confident one-to-one pairs joined into samples, under their ids in `a`."""
        views, codes = self._data(a, b, X, y)
        found = self._propose(a, b, views, codes, 1, True, min_probability, None)
        return results.merged(views, found.left, found.right)

    def retrieve(
        self, a: str, b: str, rows: Any, X: Any = None, *, top: int = 5, overlap: float = 0.5
    ) -> pd.DataFrame:
        """Look up new `rows` of view `a` among all rows of view `b`, each independently of the others.

        `overlap` is the chance, before looking, that a row's partner is there at all. The other
        arguments and the result are those of `pairs`.
        """
        check("top", top, COUNT)
        check("overlap", overlap, _OVERLAP)
        views, _ = self._data(a, b, X, None, needed=[b])
        new = self._known_views(rows if isinstance(rows, Views) else {a: rows})
        new.select([a])
        found = results.NOTHING
        if (direction := self._identified(a, b)) and len(views.tables[b]) and len(new.tables[a]):
            chances = direction.look_up(self._rows(new, a), self._rows(views, b), top, overlap)
            found = results.best(chances, new.samples[a], views.samples[b], top)
        return results.frame(found, {a: new.ids, b: views.ids})

    def _propose(
        self,
        a: str,
        b: str,
        views: Views,
        codes: np.ndarray,
        top: int,
        one_to_one: bool,
        min_probability: float,
        overlap: float | None,
    ) -> results.Pairs:
        check("min_probability", min_probability, _PROBABILITY)
        rows = unlinked_rows(views, a, b)
        direction = self._identified(a, b)
        if not (direction and len(rows[0]) and len(rows[1])):
            return results.NOTHING
        chances = direction.match(self._rows(views, a)[rows[0]], self._rows(views, b)[rows[1]], top, overlap)
        left, right = views.samples[a][rows[0]], views.samples[b][rows[1]]
        possible = results.compatible(views, codes, left, right[chances.columns])
        chances = chances._replace(probability=chances.probability * possible)
        return results.best(chances, left, right, top, min_probability, one_to_one=one_to_one)

    def _rows(self, views: Views, name: str) -> np.ndarray:
        return self._features[name](self.codecs_[name], views.tables[name]).values

    def _label_codes(self, views: Views, y: Any) -> np.ndarray:
        if y is None or not is_labelled(y).any():
            return np.full(len(views), -1)
        return encode_classes(y, self.unlabeled, self.fold)[1]

    def _data(self, a: str, b: str, X: Any, y: Any, needed: Sequence[str] = ()) -> tuple[Views, np.ndarray]:
        """The checked views to match in, and their samples' class codes."""
        check_is_fitted(self)
        self._tie(a, b)
        if X is None and not hasattr(self, "_views"):
            raise InputError("A saved Matcher holds no data. Pass the views to match as X.")
        views = self._known_views(self._views if X is None else X, y)
        views.select(needed or [a, b])
        return views, self._codes if X is None and y is None else self._label_codes(views, y)

    def _tie(self, a: str, b: str) -> Tie:
        if (a, b) in self._ties:
            return self._ties[a, b]
        if (b, a) in self._ties:
            return self._ties[b, a].swapped()
        _check_pair(a, b, self.codecs_)
        raise InputError(
            f'This Matcher was not fitted on "{a}" and "{b}". Add them to between= and fit again.'
        )

    def _identified(self, a: str, b: str) -> Direction | None:
        """The direction from `a` to `b`, or a warning if it cannot be trusted."""
        tie = self._tie(a, b)
        if tie.directions and tie.directions[0].identified:
            return tie.directions[0]
        warnings.warn(results.why_not(a, b, tie), ViewfoldWarning, stacklevel=3)
        return None


def _check_pair(a: str, b: str, names: Collection[str]) -> None:
    check_names((a, b), names)
    if a == b:
        raise InputError(f'"{a}" cannot be matched with itself. Name two different views.')
