"""Filling in absent views and empty cells, with intervals."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from viewfold.data.codec import Codec
from viewfold.data.filling import Guess, Joiner, fill, fillable
from viewfold.data.hiding import drop_views
from viewfold.data.table import Table, chunks, dense
from viewfold.data.views import Views
from viewfold.nn.randomness import Randomness
from viewfold.rules import COVERAGE, check
from viewfold.tasks.base import WORKING_WIDTH, TaskEstimator
from viewfold.tasks.reduction import Reduced
from viewfold.tasks.threads import in_threads, torch_threads_only
from viewfold.tasks.unsupervised.calibration import blend_weights, error_quantiles, quantile_at
from viewfold.tasks.unsupervised.cells import CellModel
from viewfold.tasks.unsupervised.factors import FactorModel, Lift, lifted

PRIOR_WEIGHTS = {"linear": 0.2, "kernel": 0.55, "network": 0.15}
N_FOLDS = 6
ENOUGH_HELD_OUT = 150
MOST_HELD_OUT = 1000
HIDING_RATES = (0.25, 0.6, 1.0)
"""A held-out sample is asked about once for each rate; at 1, it keeps a single view."""


class Quiz(NamedTuple):
    """Held-out samples with some views hidden, and for each view what the experts made of it."""

    samples: np.ndarray
    given: np.ndarray
    answers: list[np.ndarray]
    variances: list[np.ndarray]


class MultiViewImputer(TaskEstimator, auto_wrap_output_keys=None):
    """Fill in absent views and empty cells, for new samples too, and say how sure each value is.

    Three experts predict a view from a sample's others: a linear factor model, one with kernel
    features, and the network. Views hidden in held-out samples set their weights and the width of
    the intervals. An empty cell also draws on the rest of its row. The options are those of
    `TaskEstimator`.

    Attributes
    ----------
    weights_
        For each view, the weight that each expert earned.
    connected_
        The groups of views that links connected. A view is filled in from its own group only.
    """

    reducers_: dict[str, CellModel]  # type: ignore[assignment]

    @torch_threads_only()
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn how the views of `X` predict each other; `y` is only checked against its ids."""
        views = self._learn_views(X, y)
        randomness = Randomness(self.random_state, self.device)
        rng = randomness.numpy
        views = views[self._choose(views, rng)]
        self.reducers_ = {n: CellModel(self.codecs_[n], table, rng) for n, table in views.tables.items()}
        data = Reduced.of(views, self.codecs_, dict(self.reducers_))
        self.lifts_ = [Lift(x, rng) for x in data.rows]
        data = lifted(data, self.lifts_)
        quizzes: list[Quiz] = []
        for held in _folds(data.present, rng):
            rest = data.take(np.setdiff1d(np.arange(len(views)), held))
            if not quizzes:
                self._fit_network(self._plain(rest), randomness)
            self.linear_ = FactorModel(self._plain(rest), 48, 100, rng)
            self.kernel_ = FactorModel(rest, 96, 50, rng)
            quizzes.append(self._quiz(data, held, rng, ask_network=not quizzes))
        self._calibrate(views, data, quizzes)
        self.linear_.extend(self._plain(data), rng)
        self.kernel_.extend(data, rng)
        return self

    def _plain(self, data: Reduced) -> Reduced:
        """Take the kernel features off lifted views."""
        return replace(data, rows=self._scores(data.rows))

    def _scores(self, lifted_rows: list[np.ndarray]) -> list[np.ndarray]:
        return [x[:, : model.rank] for x, model in zip(lifted_rows, self.reducers_.values(), strict=True)]

    def _answers(self, data: Reduced) -> list[np.ndarray]:
        """Give, for each view, the experts' guesses at its scores, of shape (experts, samples, rank)."""
        plain = self._plain(data)
        with torch.no_grad():
            rebuilt = self.network_.decode(torch.from_numpy(self._embed(plain)))
        answers = []
        for linear, kernel, x in zip(
            self.linear_(plain), self._scores(self.kernel_(data)), rebuilt, strict=True
        ):
            network = np.zeros_like(linear)
            network[:, : x.shape[1]] = x.numpy() / x.shape[1] ** 0.5
            answers.append(np.stack([linear, kernel, network]))
        return answers

    def _quiz(self, data: Reduced, held: np.ndarray, rng: np.random.Generator, *, ask_network: bool) -> Quiz:
        samples = np.tile(held, len(HIDING_RATES))
        asked = data.take(samples)
        given = drop_views(asked.present, np.repeat(HIDING_RATES, len(held))[:, None], rng)
        if not len(held):
            ranks = [model.rank for model in self.reducers_.values()]
            return Quiz(
                samples, given, [np.empty((3, 0, r)) for r in ranks], [np.empty((0, r)) for r in ranks]
            )
        answers = self._answers(asked.keep(given))
        if not ask_network:  # it trains once, and has seen these samples; another expert stands in
            answers = [x[[0, 1, 1]] for x in answers]
        return Quiz(samples, given, answers, self._scores(self.kernel_.variances(given)))

    def _calibrate(self, views: Views, data: Reduced, quizzes: list[Quiz]) -> None:
        """Learn `weights_`, and `quantiles_` of the errors for samples with one view and with several."""
        samples, given = (np.concatenate([quiz[part] for quiz in quizzes]) for part in (0, 1))
        hidden = data.present[samples] & ~given
        self.weights_: dict[str, dict[str, float]] = {}
        self.quantiles_: dict[str, np.ndarray] = {}
        for view, (name, model) in enumerate(self.reducers_.items()):
            codec, asked = self.codecs_[name], np.flatnonzero(hidden[:, view])
            rows = np.searchsorted(data.samples[view], samples[asked])
            answers = np.concatenate([quiz.answers[view] for quiz in quizzes], axis=1)[:, asked]
            truth, prior = data.rows[view][rows, : model.rank], np.array([*PRIOR_WEIGHTS.values()])
            weights = blend_weights(answers, truth, len(set(rows)), prior)
            self.weights_[name] = dict(zip(PRIOR_WEIGHTS, weights.tolist(), strict=True))
            few = slice(None, None, len(rows) * codec.width // 2**22 + 1)
            guesses = model.decode(np.tensordot(weights, answers[:, few], 1))
            errors = dense(codec.encode(views.tables[name], rows[few])) - guesses
            spread = model.spread(np.concatenate([quiz.variances[view] for quiz in quizzes])[asked[few]])
            several = given[asked[few]].sum(axis=1) > 1
            kinds = [kind if kind.sum() >= 20 else slice(None) for kind in (~several, several)]
            self.quantiles_[name] = np.stack([error_quantiles(codec, errors[k], spread[k]) for k in kinds])

    def _predict(
        self, data: Reduced, names: Sequence[str], spreads: bool
    ) -> Iterator[tuple[str, tuple[np.ndarray, ...]]]:
        """Guess the named views from those in `data`: scores, their variances, and from how many views."""
        answers, present = self._answers(data), data.present
        variances = self._scores(self.kernel_.variances(present)) if spreads else None
        for view, name in enumerate(self.reducers_):
            if name in names:
                scores = np.tensordot([*self.weights_[name].values()], answers[view], 1)
                scores *= present.any(axis=1, keepdims=True)
                yield name, (scores, variances[view] if variances else 0 * scores, present.sum(axis=1))

    def _wanting(self, views: Views, name: str, linked: np.ndarray) -> np.ndarray:
        """Give the samples that lack cells of a view, or lack all of it and are `linked` to it."""
        wanting = linked.copy()
        if name in views:
            rows = self.codecs_[name].encode(views.tables[name], keep_sparse=True)
            wanting[views.samples[name]] = (rows != rows).sum(axis=1) > 0
        return np.flatnonzero(wanting)

    def _guess(
        self, views: Views, linked: dict[str, np.ndarray], levels: Sequence[float]
    ) -> list[dict[str, Guess]]:
        """Give the guesses for the samples that need one, then their quantiles at each of `levels`."""
        names = np.array(list(self.reducers_))
        wanting = {name: self._wanting(views, name, linked[name]) for name in self.reducers_}
        asked = np.unique(np.concatenate([[0], *wanting.values()]))  # the models need at least one sample
        data = lifted(Reduced.of(views[asked], self.codecs_, dict(self.reducers_)), self.lifts_)
        present, guesses = data.present, {}
        for group in self.connected_:
            usable = present & np.isin(names, group)
            for name, predicted in self._predict(data.keep(usable), group, bool(levels)):
                codec, model = self.codecs_[name], self.reducers_[name]
                places = np.searchsorted(asked, wanting[name])
                absent = ~present[places][:, names == name][:, 0]
                encoded = np.empty((1 + len(levels), len(places), codec.width))
                scores, variances, n_given = (part[places[absent]] for part in predicted)
                encoded[:, absent] = model.decode(scores)
                for x, level in zip(encoded[1:], levels, strict=True):
                    reach = np.array([quantile_at(quantiles, level) for quantiles in self.quantiles_[name]])
                    x[absent] += reach[(n_given > 1).astype(int), None] * np.sqrt(model.spread(variances))
                if not absent.all():
                    rows = dense(codec.encode(views[wanting[name][~absent]].tables[name]))
                    gappy = places[~absent]
                    others = data.take(gappy).keep(usable[gappy] & (names != name))
                    encoded[:, ~absent] = self._guess_cells(name, rows, others, levels)
                guesses[name] = [Guess(wanting[name], table) for table in _decoded(codec, encoded, levels)]
        return [{name: guesses[name][index] for name in self.reducers_} for index in range(1 + len(levels))]

    def _guess_cells(
        self, name: str, rows: np.ndarray, others: Reduced, levels: Sequence[float]
    ) -> np.ndarray:
        """Fill the gaps in encoded rows, from their other cells and from their samples' other views."""
        model = self.reducers_[name]
        scores, variances, _ = dict(self._predict(others, [name], spreads=True))[name]
        rows, within = model.condition(rows, model.decode(scores), variances)
        deviations = np.sqrt(within)
        return np.stack(
            [rows, *(rows + quantile_at(model.quantiles, level) * deviations for level in levels)]
        )

    @torch_threads_only()
    def _complete(self, views: Views, levels: Sequence[float]) -> list[Views]:
        """Fill views a chunk at a time, with the best guesses or, given `levels`, with each quantile."""
        linked, joiners = fillable(views, self.connected_), [Joiner(views) for _ in range(len(levels) or 1)]
        width = max(WORKING_WIDTH, sum(codec.width for codec in self.codecs_.values()))

        def complete(chunk: tuple[slice, Views]) -> list[Views]:
            rows, part = chunk
            guesses = self._guess(part, {name: mask[rows] for name, mask in linked.items()}, levels)
            return [fill(part, self.codecs_, guess) for guess in guesses[bool(levels) :]]

        parts = ((rows, _read(views[rows])) for rows in chunks(len(views), width))
        for pieces in in_threads(complete, parts):
            for joiner, piece in zip(joiners, pieces, strict=True):
                joiner.add(piece)
        return [joiner.result() for joiner in joiners]

    def transform(self, X: Any) -> Views:  # type: ignore[override]
        """Complete the views of samples that have any subset of them.

        Observed values come back untouched, and the rest in the columns' own units and types. The
        result's ``filled`` marks them. A view that nothing links to a sample's own stays absent.
        """
        return self._complete(self._known_views(X), ())[0]

    def interval(self, X: Any, coverage: float = 0.9) -> tuple[Views, Views]:
        """Give the lower and upper ends of intervals that hold a share `coverage` of the true values.

        Both ends of an observed cell are its value. A category has no interval, and stays empty.
        """
        check("coverage", coverage, COVERAGE)
        low, high = self._complete(self._known_views(X), ((1 - coverage) / 2, (1 + coverage) / 2))
        return low, high

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the completed columns ``view:column``."""
        super().get_feature_names_out(input_features)
        return np.array(
            [f"{n}:{c}" for n, codec in self.codecs_.items() for c in codec.columns], dtype=object
        )


def _read(views: Views) -> Views:
    """Read views into memory, for work that goes over them several times."""
    tables = {name: replace(table, source=table.read(), rows=None) for name, table in views.tables.items()}
    return Views.assemble(tables, views.samples, views)


def _folds(present: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Cut the samples that have several views into folds, and give as many as it takes to judge by."""
    linked = rng.permutation(np.flatnonzero(present.sum(axis=1) > 1))
    if len(linked) < 3:
        return [linked[:0]]
    folds = np.array_split(linked, min(N_FOLDS, len(linked)))
    return [fold[:MOST_HELD_OUT] for fold in folds[: -(-ENOUGH_HELD_OUT // len(folds[0]))]]


def _decoded(codec: Codec, encoded: np.ndarray, levels: Sequence[float]) -> list[Table]:
    """Decode the guesses, and the ends of their intervals as possible values on either side of them."""
    tables = [codec.decode(encoded[0])]
    for x, level in zip(encoded[1:], levels, strict=True):
        table = codec.decode(x, snap=False)
        ends = table.source[:, codec.numeric]
        # A whole number lies in an interval exactly when it lies in the one rounded inwards.
        ends = np.where(codec.whole & ~codec.binary, np.ceil(ends) if level < 0.5 else np.floor(ends), ends)
        ends = np.where(codec.binary, ends.round().clip(0, 1), ends)
        ends = (np.minimum if level < 0.5 else np.maximum)(ends, tables[0].source[:, codec.numeric])
        table.source[:] = np.nan
        table.source[:, codec.numeric] = np.where(codec.nonnegative, ends.clip(0), ends) + 0.0
        tables.append(table)
    return tables
