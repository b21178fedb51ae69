"""What DHOT and the methods it is compared with share: an encoder a view."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from torch import Tensor

from viewfold.base import NetworkEstimator
from viewfold.data.views import Views, as_views
from viewfold.errors import InputError, some
from viewfold.nn.dataset import Batch, Dataset
from viewfold.nn.encoders import CodeObjective, ViewDecoders, ViewEncoders, by_sample
from viewfold.rules import COUNT, SIZES, Rule, one_of


class EncoderMethod(NetworkEstimator):
    """A method whose embedding is its views' codes side by side.

    An absent view is given its mean code over the training rows.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "hidden_sizes": SIZES,
        "n_common": COUNT,
        "normalize": one_of(True, False),
    }
    hidden_sizes: tuple[int, ...]
    n_components: int
    n_common: int | None = None
    normalize: bool
    batch_size: int

    def _build(self) -> ViewEncoders:
        widths = [codec.width for codec in self.codecs_.values()]
        return ViewEncoders(widths, self.hidden_sizes, self.n_components, self.n_common, self.normalize)

    def _decoders(self, data: Dataset) -> ViewDecoders:
        return ViewDecoders(data.widths, self.hidden_sizes, self.n_components)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train on the views of `X`; `y` is only checked against its ids."""
        views = as_views(X)
        super().fit(views, y)
        sums = self._apply(views, lambda batch: self.network_(batch).sum(0, keepdim=True)).sum(0)
        means = sums.reshape(len(views.names), -1) / views.present.sum(0)[:, None]
        self.network_.stand_ins = self.network_.stand_ins.new_tensor(means)
        return self

    def transform_views(self, X: Any, *, common: bool = False) -> dict[str, pd.DataFrame]:
        """Give the codes of each view's own rows, indexed by the ids of their samples.

        With `common`, they are mapped into the space in which training compares the views.
        """
        views = self._known_views(X)
        if common and self.n_common is None:
            raise InputError(f"{type(self).__name__} has no common space. Leave out common=True.")

        def encode(batch: Batch) -> Tensor:
            codes = self.network_.view_codes(batch.rows)
            return by_sample(batch, self.network_.common(codes) if common else codes).transpose(0, 1)

        codes = dict(zip(self.codecs_, self._apply(views, encode).swapaxes(0, 1), strict=True))
        return {name: pd.DataFrame(codes[name][at], views.ids[at]) for name, at in views.samples.items()}


class LinkedMethod(EncoderMethod):
    """A method that learns only from the samples that have two views or more."""

    def _learn_views(self, X: Any, y: Any = None, **aligned: Any) -> Views:
        views = as_views(X)
        present = views.present
        counts = present[present.sum(axis=1) > 1].sum(axis=0)
        alone = [name for name, count in zip(views.names, counts, strict=True) if count < 2]
        if alone:
            raise InputError(
                f"{type(self).__name__} learns from linked rows, but fewer than 2 samples link "
                f"{some(alone, 8)} to another view.\n"
                "Give tables that share ids, or use DHOT, which needs no links."
            )
        return super()._learn_views(views, y, **aligned)


class LinkedObjective(CodeObjective):
    """A loss on batches of the samples that have two views or more."""

    def __init__(self, method: LinkedMethod, data: Dataset, rng: np.random.Generator) -> None:
        super().__init__(method.network_)
        self.data, self.rng, self.batch_size = data, rng, method.batch_size
        self.linked = np.flatnonzero(np.bincount(np.concatenate(data.samples)) > 1)

    def batches(self) -> Iterator[Batch]:
        return self.data.shuffled(self.batch_size, self.rng, self.linked)
