"""From held-out predictions to an `Evaluation`, whether they come from refits or from one fitted model."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

from viewfold.data.codec import Codec
from viewfold.data.folds import assign_folds, stratify
from viewfold.data.labels import group_codes
from viewfold.data.views import Views, as_views
from viewfold.evaluation import columns, redundancy
from viewfold.evaluation.baselines import CHANCE, baseline_predictions
from viewfold.evaluation.metrics import Target, verdict
from viewfold.evaluation.result import Evaluation
from viewfold.tasks.reduction import Reduced, Reducer
from viewfold.tasks.threads import torch_threads_only

MODEL = "viewfold"
_MOST_DESCRIBED = 20_000


@dataclass
class Predictions:
    """Predictions for labelled samples, each made without its label.

    Attributes
    ----------
    samples
        Their positions in X.
    pool, folds
        The samples that the baselines learn from, starting with `samples`, and the fold of each.
    predictions
        Each model's, by name. The first is the one that is being judged.
    from_views
        Gives the first model's predictions from the named views only.
    refitted
        Whether the models were tested in `folds` too, so that scores have a spread between folds.
    extras
        More scores of the first model.
    """

    samples: np.ndarray
    pool: np.ndarray
    folds: np.ndarray
    predictions: dict[str, np.ndarray]
    from_views: Callable[[Sequence[str]], np.ndarray]
    refitted: bool
    extras: dict[str, float] = field(default_factory=dict)


def explain(model: Any, X: Any, y: Any = None, groups: Any = None) -> Evaluation:
    """Evaluate a model that has just been fitted on `X`, `y` and `groups`, without refitting it.

    The scores come from the model's own held-out predictions, and a view's worth from dropping it at
    prediction time. A model without them (no labels, a published method, one loaded from a file) gets
    the parts that concern the views alone.
    """
    views = as_views(X)
    views.check_order(y)
    views.check_order(groups, "groups")
    target = target_of(model, y)
    if target is None or not hasattr(model, "held_out_"):
        return assess(views, target, groups, None, model)
    scored = model.held_out_.samples
    # The baselines learn from the other labels too, as the model did.
    rng = np.random.default_rng(0)
    others = rng.permutation(np.setdiff1d(np.flatnonzero(target.labelled), scored))
    samples = np.concatenate([scored, others[:_MOST_DESCRIBED]])
    members = group_codes(groups, len(views))[samples]
    n_units = len(np.unique(members))
    # Where labels are few, the draw of the folds and their number matter, so the baselines get the model's.
    folds = model.held_out_.folds
    if n_units >= 500 or len(others):
        n_folds = min(10 if n_units < 500 else 5, n_units)
        folds = assign_folds(stratify(np.c_[target.y][samples, 0]), members, n_folds, rng)

    def from_views(names: Sequence[str] | None = None) -> np.ndarray:
        return model.held_out_.predict(names).reshape(len(scored), -1)

    held_out = Predictions(scored, samples, folds, {MODEL: from_views()}, from_views, refitted=False)
    return assess(views, target, groups, held_out, model)


def target_of(model: Any, y: Any) -> Target | None:
    """Read labels as `model` reads them: as numbers if it is a regressor, otherwise as classes."""
    if y is None:
        return None
    if is_regressor(model):
        return Target.of_numbers(y)
    return Target.of_classes(y, getattr(model, "unlabeled", "auto"), getattr(model, "fold", None))


@torch_threads_only()
def assess(
    X: Views, target: Target | None, groups: Any, held_out: Predictions | None, fitted: Any = None
) -> Evaluation:
    """Describe the views, and score held-out predictions; `fitted` may lend its codecs and reducers."""
    rng = np.random.default_rng(0)
    codecs = getattr(fitted, "codecs_", None) or {name: Codec(table) for name, table in X.tables.items()}
    reducers = getattr(fitted, "reducers_", None) or {n: Reducer(codecs[n], X.tables[n], rng) for n in codecs}
    names, members = list(codecs), group_codes(groups, len(X))
    X = X.select(names)

    # Samples with several views come first, since only they show how views predict each other.
    described = np.sort(np.argsort(rng.random(len(X)) - (X.present.sum(axis=1) > 1))[:_MOST_DESCRIBED])
    data = Reduced.of(X[described], codecs, reducers)
    predictability, misfits = redundancy.cross_predict(data, names, members[described])
    doubts = [(described[at], reason) for at, reason in misfits + redundancy.outliers(data, names)]
    if target is None:
        leading = {name: columns.tied_to_variation(codecs[name], reducers[name]) for name in names}
    else:
        chosen = np.sort(rng.permutation(np.flatnonzero(target.labelled))[:_MOST_DESCRIBED])
        part, labels = X[chosen], target.values[chosen]
        leading = {
            name: columns.tied_to_label(codecs[name], reducers[name], table, labels[part.samples[name]])
            for name, table in part.tables.items()
        }
    if target is not None and held_out is not None:
        wrong = _doubtful_labels(target[held_out.samples], next(iter(held_out.predictions.values())))
        doubts = [(held_out.samples[at], reason) for at, reason in wrong] + doubts
    reasons = pd.DataFrame(doubts, columns=["at", "reason"]).groupby("at", sort=False)["reason"].agg(" ".join)
    places = reasons.index.astype(int)
    suspicious = pd.DataFrame({"id": list(X.ids[places]), "reason": reasons.to_numpy()})
    result = Evaluation(
        n_samples=len(X),
        n_complete=int(X.present.all(axis=1).sum()),
        connected=X.connected,
        predictability=predictability,
        view_groups=redundancy.view_groups(predictability),
        leading_columns=leading,
        suspicious=suspicious if groups is None else suspicious.assign(group=np.ravel(groups)[places]),
    )
    if target is None or held_out is None:
        return result
    samples, pool = held_out.samples, held_out.pool
    baselines, best_view = baseline_predictions(
        Reduced.of(X[pool], codecs, reducers), names, target[pool], held_out.folds
    )
    predictions = held_out.predictions | {name: guess[: len(samples)] for name, guess in baselines.items()}
    result = _with_scores(
        result, X[samples], target[samples], members[samples], replace(held_out, predictions=predictions)
    )
    result.best_view = best_view
    result.n_groups = None if groups is None else len(np.unique(members[samples]))
    return result


def _with_scores(
    result: Evaluation, X: Views, target: Target, groups: np.ndarray, held_out: Predictions
) -> Evaluation:
    predictions = held_out.predictions
    model, *others = predictions
    merits = pd.DataFrame({name: target.merits(predicted) for name, predicted in predictions.items()})
    scores = pd.DataFrame.from_dict({name: target.scores(p) for name, p in predictions.items()}, "index")
    if held_out.refitted:
        tests = [held_out.folds == fold for fold in np.unique(held_out.folds)]
        spreads = {
            n: pd.DataFrame([target[t].scores(p[t]) for t in tests]).std() for n, p in predictions.items()
        }
        scores = scores.join(pd.DataFrame(spreads).T.add_suffix("_sd"))
    scores["margin"] = [target.mean_and_margin(merits[name].to_numpy(), groups)[1] for name in predictions]
    for metric, value in held_out.extras.items():
        scores.loc[model, metric] = value
    gaps = [target.mean_and_margin((merits[model] - merits[name]).to_numpy(), groups) for name in others]
    # With a rare class, probabilities can tell much while accuracy cannot beat the commonest class.
    in_loss = target.mean_and_margin(
        target.losses(predictions[CHANCE]) - target.losses(predictions[model]), groups
    )
    n_views = X.present.sum(axis=1)
    by_views = merits.groupby(n_views).mean()
    by_views.insert(0, "samples", merits.groupby(n_views).size())
    return replace(
        result,
        model=model,
        metric=target.metric,
        n_scored=len(X),
        scores=scores,
        comparison=pd.DataFrame(
            [(*gap, verdict(*gap)) for gap in gaps], others, ["difference", "margin", "verdict"]
        ),
        informative="better" in (verdict(*gaps[others.index(CHANCE)]), verdict(*in_loss)),
        by_views=by_views,
        worth=_worth(X, target, groups, merits[model].to_numpy(), held_out) if len(X.names) > 1 else None,
        target=target,
        predictions=pd.DataFrame(predictions[model], X.ids, target.names),
    )


def _worth(
    X: Views, target: Target, groups: np.ndarray, merits: np.ndarray, held_out: Predictions
) -> pd.DataFrame:
    """Score each view alone, and the others without it, on the samples for which that is possible."""

    def merits_from(names: list[str], chosen: np.ndarray) -> np.ndarray:
        return target[chosen].merits(held_out.from_views(names)[chosen]) if chosen.any() else np.empty(0)

    present, rows = X.present, []
    for name, has in zip(X.names, present.T, strict=True):
        shared = has & (present.sum(axis=1) > 1)
        alone, without = merits_from([name], has), merits_from([n for n in X.names if n != name], shared)
        means = [pd.Series(part).mean() for part in (alone, merits[shared], without)]
        gain = target.mean_and_margin(merits[shared] - without, groups[shared])
        rows.append((has.sum(), means[0], shared.sum(), *means[1:], *gain))
    return pd.DataFrame(rows, X.names, ["samples", "alone", "shared", "with", "without", "gain", "margin"])


def _doubtful_labels(target: Target, predicted: np.ndarray) -> Iterable[tuple[int, str]]:
    """Find the labels that held-out predictions contradict firmly, the worst first."""
    losses = target.losses(predicted)
    if target.is_classes:
        doubtful = (predicted.max(axis=1) >= 0.9) & (target.merits(predicted) == 0)
    else:
        doubtful = losses > (4 * 1.4826) ** 2 * np.median(losses)  # four robust standard deviations
    for at in np.flatnonzero(doubtful)[np.argsort(-losses[doubtful], kind="stable")].tolist():
        label, guess = target.values[at], predicted[at]
        if target.variance is None:
            given, likely = (target.names[row.argmax()] for row in (label, guess))
            yield at, f'Labelled "{given}", but it looks like "{likely}".'
        else:
            worst = np.nanargmax((label - guess) ** 2 / target.variance)
            yield (
                at,
                f"Its {target.names[worst]} is {label[worst]:.4g}, but it looks like {guess[worst]:.4g}.",
            )
