"""A softmax classifier trained together with any of the networks, or after it."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from scipy.special import softmax
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from viewfold.base import Classifies, Embeds, NetworkEstimator, ViewsEstimator
from viewfold.data.labels import encode_classes
from viewfold.data.views import Views, as_views
from viewfold.methods.dhot import DHOT
from viewfold.nn.dataset import Batch, Dataset
from viewfold.nn.encoders import CodeObjective, ViewDecoders
from viewfold.nn.geometry import manifold_penalty
from viewfold.nn.training import Objective
from viewfold.rules import WEIGHT, Rule, one_of, optional

_DECODER_SIZES = (128,)


class JointClassifier(Classifies, Embeds, ViewsEstimator):
    r"""Classify on a method's embedding, and train both at once: equation 9 of the DHOT paper.

    .. math:: L(g(f(x)), y) + w_M R_M + w_S \sum_s R_S(x^s)

    :math:`L` is the cross entropy on the labelled samples, :math:`R_M` the method's own loss, and
    :math:`R_S` a regulariser on each view alone. The method's epochs, batch size, learning rate and
    device apply.

    Parameters
    ----------
    method
        An estimator from `viewfold.methods`; ``DHOT()`` by default. It is copied, not changed.
    joint
        False trains the method first, without labels, and then a logistic regression on its embedding.
        The regulariser and both weights belong to joint training.
    regularizer
        Rebuild each view from its code, keep its neighbours' codes close, or neither.
    multiview_weight
        The weight of the method's loss.
    regularizer_weight
        The weight of the regulariser.
    unlabeled
        One more label that means "no label", beside NaN, None and an empty cell.
    fold
        Whether labels that differ only in letter case or leading zeros are one class.
    random_state
        If given, it replaces the method's.

    Attributes
    ----------
    method_
        The trained method.
    classes_
        The classes, in the order of the columns of `predict_proba`.
    coef_, intercept_
        The softmax layer, of shapes (classes, features) and (classes,).
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "method": optional((lambda m: isinstance(m, ViewsEstimator) and hasattr(m, "transform"), "a method")),
        "joint": one_of(True, False),
        "regularizer": one_of("reconstruction", "manifold", None),
        "multiview_weight": WEIGHT,
        "regularizer_weight": WEIGHT,
    }

    def __init__(
        self,
        method: NetworkEstimator | None = None,
        *,
        joint: bool = True,
        regularizer: Literal["reconstruction", "manifold"] | None = "reconstruction",
        multiview_weight: float = 0.01,
        regularizer_weight: float = 0.1,
        unlabeled: Any = "auto",
        fold: bool | None = None,
        random_state: int | None = None,
    ) -> None:
        self.method = method
        self.joint = joint
        self.regularizer = regularizer
        self.multiview_weight = multiview_weight
        self.regularizer_weight = regularizer_weight
        self.unlabeled = unlabeled
        self.fold = fold
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Train on all samples of `X`; `y` is NaN, None or empty where a sample has no label."""
        self._check_options()
        views = as_views(X)
        views.check_order(y)
        classes, targets = encode_classes(y, self.unlabeled, self.fold)
        method = DHOT() if self.method is None else clone(self.method)
        if self.random_state is not None and "random_state" in method.get_params():
            method.set_params(random_state=self.random_state)
        if self.joint and isinstance(method, NetworkEstimator):
            self.coef_, self.intercept_ = self._train_jointly(method, views, targets)
        else:
            labelled = targets >= 0
            features = np.asarray(method.fit(views).transform(views[labelled]))
            self.coef_, self.intercept_ = softmax_layer(features, targets[labelled])
        self.method_, self.classes_ = method, classes
        self.codecs_, self.connected_ = method.codecs_, method.connected_
        self.n_features_in_, self._n_features_out = method.n_features_in_, self.coef_.shape[1]
        return self

    def _train_jointly(self, method: NetworkEstimator, views: Views, targets: np.ndarray) -> list[np.ndarray]:
        data, own, randomness = method._prepare(method._learn_views(views))
        with randomness.initialising():
            objective = _Joint(self, method, own, data, targets, randomness.numpy)
        method._train(objective, randomness)
        with torch.no_grad():
            method._finish(data, own, randomness)
        return [parameter.numpy(force=True).copy() for parameter in objective.head.parameters()]

    def transform(self, X: Any) -> np.ndarray:
        """Give the trained method's embedding, from whichever views a sample has."""
        views = self._known_views(X)
        return self._with_ids(np.asarray(self.method_.transform(views)), views)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give each sample's probability of each class, from whichever views it has."""
        features = np.asarray(self.transform(X), dtype=float)
        return softmax(features @ self.coef_.T + self.intercept_, axis=1)


def softmax_layer(features: np.ndarray, targets: np.ndarray) -> list[np.ndarray]:
    """Fit a logistic regression on features scaled to a mean variance of 1; give weights and biases."""
    features = features.astype(float)
    mean, scale = features.mean(axis=0), features.var(axis=0).mean() ** 0.5 or 1.0
    fitted = LogisticRegression(max_iter=1000).fit((features - mean) / scale, targets)
    weights = fitted.coef_ / scale
    layer = [weights, fitted.intercept_ - weights @ mean]
    # Two classes get one row of log-odds.
    return layer if len(weights) > 1 else [np.concatenate([-part, part]) / 2 for part in layer]


class _Joint(Objective):
    def __init__(
        self,
        model: JointClassifier,
        method: NetworkEstimator,
        own: Objective,
        data: Dataset,
        targets: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        super().__init__()
        self.model, self.network, self.own, self.data, self.rng = model, method.network_, own, data, rng
        self.batch_size = method.get_params()["batch_size"]
        self.targets, self.labelled = targets, np.flatnonzero(targets >= 0)
        self.all_labelled = data.take(self.labelled) if len(self.labelled) <= self.batch_size else None
        width = self.network.n_features
        self.head = nn.Linear(width, targets.max() + 1)
        if model.regularizer == "reconstruction":
            code_width = width // len(data.widths) if isinstance(own, CodeObjective) else width
            self.decoders = ViewDecoders(data.widths, _DECODER_SIZES, code_width)

    def batches(self) -> Iterator[Any]:
        return iter(self.own.batches())

    def _draw(self, samples: np.ndarray | int, count: int) -> Batch:
        return self.data.take(self.rng.choice(samples, min(count, self.batch_size), replace=False))

    def forward(self, batch: Any) -> dict[str, Tensor]:
        model = self.model
        labelled = self.all_labelled or self._draw(self.labelled, len(self.labelled))
        targets = self.data.tensor(self.targets[labelled.samples])
        terms = {"classification": nn.functional.cross_entropy(self.head(self.network(labelled)), targets)}
        regularized = model.regularizer is not None and model.regularizer_weight > 0
        if not regularized and not model.multiview_weight:
            return terms

        if isinstance(self.own, CodeObjective):
            codes = self.network.view_codes(batch.rows)
            own = self.own.terms(batch, codes)
        else:
            own = self.own(batch)
            if regularized:  # a network that fuses its views has one code a sample, for all of them
                batch = self._draw(self.data.n_samples, self.data.n_samples)
                features = self.network(batch)
                codes = [features.index_select(0, slots) for slots in batch.slots]
        terms |= {name: model.multiview_weight * term for name, term in own.items()}
        if regularized:
            terms["regularizer"] = model.regularizer_weight * self._regularizer(batch, codes)
        return terms

    def _regularizer(self, batch: Batch, codes: Tensor | list[Tensor]) -> Tensor:
        if self.model.regularizer == "reconstruction":
            return self.decoders(batch.rows, codes)
        parts = zip(batch.rows, codes, strict=True)
        return torch.stack([manifold_penalty(rows.values, code) for rows, code in parts]).sum()
