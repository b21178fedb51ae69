"""What all estimators share: taking views in, checking options, and training a network."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from viewfold.data.codec import Codec
from viewfold.data.inputs import holds_views
from viewfold.data.labels import tidy_labels
from viewfold.data.linking import as_text, folded
from viewfold.data.views import Views, as_views
from viewfold.errors import InputError, some
from viewfold.nn.dataset import Batch, Dataset
from viewfold.nn.randomness import Randomness
from viewfold.nn.training import Objective, Schedule, train
from viewfold.rules import COUNT, FLAG, POSITIVE, SEED, Rule, check, optional
from viewfold.state import Saved


def _all_or_nothing(fit: Callable[..., Any]) -> Callable[..., Any]:
    """Undo a fit that fails, which would otherwise leave new codecs beside old or no weights."""

    @wraps(fit)
    def guarded(self: Any, *args: Any, **options: Any) -> Any:
        before = dict(vars(self))
        try:
            return fit(self, *args, **options)
        except BaseException:
            self.__dict__ = before
            raise

    return guarded


class ViewsEstimator(Saved, BaseEstimator):
    """An estimator that takes views.

    Attributes
    ----------
    codecs_
        Each view's `Codec`, by name.
    connected_
        The groups of views that links connected in training.
    """

    _rules: ClassVar[dict[str, Rule]] = {"random_state": SEED, "verbose": FLAG, "fold": optional(FLAG)}
    """What each option must be; a class's rules add to those of its parents."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "fit" in vars(cls):
            cls.fit = _all_or_nothing(cls.fit)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _check_options(self) -> None:
        rules = {k: v for cls in reversed(type(self).__mro__) for k, v in vars(cls).get("_rules", {}).items()}
        for name, value in self.get_params(deep=False).items():
            if name in rules:
                check(f"{type(self).__name__}: {name}", value, rules[name])

    def _learn_views(self, X: Any, y: Any = None, **aligned: Any) -> Views:
        """Check the options, the views and whatever has a value a sample; learn the codecs."""
        self._check_options()
        views = _with_samples(as_views(X))
        for name, values in {"y": y, **aligned}.items():
            views.check_order(values, name)
        for table in views.tables.values():
            if not len(table):
                raise InputError(f"{table.origin} has no rows with values. Leave this view out.")
        self.codecs_ = {name: Codec(table) for name, table in views.tables.items()}
        self.connected_ = views.connected
        self.n_features_in_ = views.shape[1]
        return views

    def _known_views(self, X: Any, y: Any = None, **aligned: Any) -> Views:
        """Check new views, any subset of the learnt ones, against what was learnt."""
        check_is_fitted(self, "codecs_")
        views = as_views(X)
        names = list(self.codecs_)
        is_named = isinstance(X, Views) or (isinstance(X, Mapping) and holds_views(X))
        if not is_named and views.names[0] == "view0":
            # Tables without names stand in the order of training.
            if len(views.names) != len(names):
                raise InputError(
                    f"The model has the views {some(names, 20)}. To give only some, name them in a dict."
                )
            tables = dict(zip(names, views.tables.values(), strict=True))
            views = Views.assemble(tables, dict(zip(names, views.samples.values(), strict=True)), views)
        for name, table in views.tables.items():
            if name not in self.codecs_:
                raise InputError(
                    f'{table.origin}: the model has no view "{name}"; its views are {some(names, 20)}.\n'
                    "Give the table one of those names (NAME=PATH on the command line), or leave it out."
                )
            self.codecs_[name].positions(table, type(self).__name__)
        for name, values in {"y": y, **aligned}.items():
            views.check_order(values, name)
        return _with_samples(views)


def _with_samples(views: Views) -> Views:
    if not len(views):
        raise InputError("There are 0 samples; at least 1 is required.")
    empty = ~views.present.any(axis=1)
    if empty.any():
        raise InputError(
            f"{empty.sum()} of {len(views)} samples have no view at all: {some(views.ids[empty])}.\n"
            "Remove their empty rows, or select the others with X[X.present.any(axis=1)]."
        )
    return views


class Embeds(TransformerMixin):
    """Names for the columns of `transform`, and the samples' ids on frames of them."""

    _n_features_out: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the embedding's columns ``z0``, ``z1``, and so on."""
        check_is_fitted(self)
        return np.array([f"z{column}" for column in range(self._n_features_out)], dtype=object)

    def _with_ids(self, values: np.ndarray, views: Views) -> Any:
        # scikit-learn takes the index only from a frame, and so would drop the ids of Views.
        output = getattr(self, "_sklearn_output_config", {}).get(
            "transform", get_config()["transform_output"]
        )
        return pd.DataFrame(values, views.ids, self.get_feature_names_out()) if output == "pandas" else values


class Classifies(ClassifierMixin):
    """`predict` and `score` for a classifier with `predict_proba`, `unlabeled` and `fold`."""

    classes_: np.ndarray
    unlabeled: Any
    fold: bool | None
    predict_proba: Callable[[Any], np.ndarray]

    def predict(self, X: Any) -> np.ndarray:
        """Give each sample's likeliest class, from whichever views it has."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy on the labelled samples."""
        views = as_views(X)
        views.check_order(y)
        views.check_order(sample_weight, "sample_weight")
        known, labels = tidy_labels(y, self.unlabeled)
        if not known.any():
            raise InputError("No sample has a label to score against.")
        spell = (lambda label: folded(as_text(label))) if self.fold else as_text
        truth, guess = (
            [spell(label) for label in part.tolist()] for part in (labels, self.predict(X)[known])
        )
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(accuracy_score(truth, guess, sample_weight=weights))


@contextmanager
def _at_most(n_weights: int) -> Iterator[None]:
    """Stop building a network that outgrows its saved weights, as a file's wrong sizes would make it."""
    thread = threading.get_ident()

    def count(_module: nn.Module, _name: str, parameter: nn.Parameter | None) -> None:
        nonlocal n_weights
        if parameter is not None and threading.get_ident() == thread:
            n_weights -= max(1, parameter.numel())
            if n_weights < 0:
                raise ValueError("its network is larger than its weights")

    with register_module_parameter_registration_hook(count):
        yield


class HoldsNetwork(Saved):
    """Saves `network_` as its weights, and rebuilds it with `_build` on loading."""

    network_: Any

    def _build(self) -> nn.Module:
        """Make the untrained network, from saved attributes only."""
        raise NotImplementedError

    def _state(self) -> dict[str, Any]:
        state = super()._state()
        return state | {"network_": dict(self.network_.state_dict())} if "network_" in state else state

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        if "network_" in state:
            n_weights = sum(tensor.numel() for tensor in state["network_"].values())
            with Randomness(0).initialising(), _at_most(2 * n_weights):
                self.network_ = self._build().eval()
            self.network_.load_state_dict(state["network_"], assign=True)


class NetworkEstimator(Embeds, HoldsNetwork, ViewsEstimator):
    """An unsupervised method: a network, and an objective that trains it.

    `_build` gives a module with ``n_features`` whose ``forward`` maps a `Batch` to a row of features
    a sample. `_objective` gives its loss. `JointClassifier` needs no more than those two.

    Attributes
    ----------
    network_
        The trained module.
    loss_curve_, loss_terms_, validation_curve_
        For each epoch the loss, its named terms, and the held-out loss where there is one.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "max_epochs": COUNT,
        "batch_size": COUNT,
        "learning_rate": POSITIVE,
        "n_components": COUNT,
    }
    max_epochs: int
    learning_rate: float
    device: str
    random_state: Any
    verbose: bool

    def _objective(self, data: Dataset, randomness: Randomness) -> Objective:
        """Make the loss that trains `network_`, which is on the device by now."""
        raise NotImplementedError

    def _schedule(self) -> Schedule:
        return Schedule(self.max_epochs, self.learning_rate, verbose=self.verbose)

    def _prepare(self, views: Views) -> tuple[Dataset, Objective, Randomness]:
        """Build `network_` and its objective, once the codecs are learnt."""
        randomness = Randomness(self.random_state, self.device)
        with randomness.initialising():
            data = Dataset.encode(views, self.codecs_, randomness.device)
            self.network_ = self._build().to(randomness.device)
            self._n_features_out = self.network_.n_features
            return data, self._objective(data, randomness), randomness

    def _train(self, objective: Objective, randomness: Randomness) -> None:
        history = train(objective, self._schedule(), randomness, type(self).__name__)
        self.loss_curve_, self.loss_terms_ = history.loss, history.terms
        self.validation_curve_ = history.validation

    def _finish(self, data: Dataset, objective: Objective, randomness: Randomness) -> None:
        """Set whatever attributes come from the trained objective."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train on the views of `X`; `y` is only checked against its ids."""
        data, objective, randomness = self._prepare(self._learn_views(X, y))
        self._train(objective, randomness)
        with torch.no_grad():
            self._finish(data, objective, randomness)
        return self

    def _apply(self, views: Views, function: Callable[[Batch], Tensor]) -> np.ndarray:
        """Map batches of checked views to rows, without gradients, and stack them."""
        data = Dataset.encode(views, self.codecs_, next(self.network_.parameters()).device)
        with torch.no_grad():
            return np.concatenate([function(batch).cpu().numpy() for batch in data.in_order()])

    def transform(self, X: Any) -> np.ndarray:
        """Embed samples, each from whichever views it has."""
        views = self._known_views(X)
        return self._with_ids(self._apply(views, self.network_), views)
