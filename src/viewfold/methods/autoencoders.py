"""The Robust Multi-view AutoEncoder and the three baselines of its paper."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from torch import nn

from viewfold.base import Embeds, NetworkEstimator, ViewsEstimator
from viewfold.data.views import Views
from viewfold.methods.rebuilding import rebuilt, split_views
from viewfold.nn.autoencoder import RobustAutoencoder
from viewfold.nn.dataset import Dataset
from viewfold.nn.fusions import ConcatenationAutoencoder, IntersectionAutoencoder
from viewfold.nn.layers import mlp
from viewfold.nn.randomness import Randomness
from viewfold.nn.rebuilding import DropoutReconstruction, ViewReconstruction
from viewfold.nn.training import Objective, Schedule, train
from viewfold.rules import COUNT, SHARE, SIZES, Rule, one_of, optional


class DropoutAutoencoder(NetworkEstimator):
    """An autoencoder that is trained to rebuild all views from random subsets of them.

    Parameters
    ----------
    n_components
        The size of the shared code.
    view_sizes
        The layers of each view's encoder; the last is the view's code.
    meta_sizes, decoder_sizes
        The hidden layers of the meta-encoder, and of each view's decoder.
    view_dropout
        The probability of dropping a view in training, or ``"uniform"`` to draw it anew for each sample.
    max_epochs, batch_size, learning_rate
        For Adam, whose rate falls along a cosine.
    device
        ``"auto"`` takes a CUDA GPU if there is one.
    random_state
        Seeds the weights, the batches and the dropout.
    verbose
        Whether to show progress.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "view_sizes": (lambda v: SIZES[0](v) and len(v) > 0, "a tuple of one or more layer widths"),
        "meta_sizes": SIZES,
        "decoder_sizes": SIZES,
        "view_dropout": optional(SHARE, "uniform"),
    }

    def __init__(
        self,
        n_components: int = 64,
        *,
        view_sizes: Sequence[int] = (32, 32),
        meta_sizes: Sequence[int] = (64,),
        decoder_sizes: Sequence[int] = (64,),
        view_dropout: float | Literal["uniform"] = "uniform",
        max_epochs: int = 100,
        batch_size: int = 50,
        learning_rate: float = 1e-3,
        device: str = "auto",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.view_sizes = view_sizes
        self.meta_sizes = meta_sizes
        self.decoder_sizes = decoder_sizes
        self.view_dropout = view_dropout
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _sizes(self) -> tuple[list[int], Sequence[int], list[int], Sequence[int]]:
        widths = [codec.width for codec in self.codecs_.values()]
        return widths, self.view_sizes, [*self.meta_sizes, self.n_components], self.decoder_sizes

    def _schedule(self) -> Schedule:
        return replace(super()._schedule(), anneal=True)

    def _objective(self, data: Dataset, randomness: Randomness) -> Objective:
        rate = None if self.view_dropout == "uniform" else self.view_dropout
        return DropoutReconstruction(self.network_, rate, data, self.batch_size, randomness)

    def _finish(self, data: Dataset, objective: Objective, randomness: Randomness) -> None:
        self.network_.dropout = None  # it refers to the objective, and so to the training data

    def reconstruct(self, X: Any, *, keep_observed: bool = False) -> Views:
        """Rebuild every view of every sample from the views that it has, in the units of `X`.

        With `keep_observed`, only absent views and empty cells are taken from the network.
        """
        views = self._known_views(X)
        encoded = self._apply(
            views, lambda batch: torch.cat(self.network_.decode(self.network_(batch)), dim=1)
        )
        return rebuilt(self, views, encoded, keep_observed=keep_observed)


class RMAE(DropoutAutoencoder):
    r"""The Robust Multi-view AutoEncoder, with the shared code :math:`z = g([\frac{K}{K_a} m_k f_k(x_k)]_k)`.

    :math:`m_k` marks the :math:`K_a` of :math:`K` views that are available. The parameters are those of
    `DropoutAutoencoder`, and these.

    Parameters
    ----------
    drop_at
        Whether a dropped view's code is zero, or its input, so that it has the code :math:`f_k(0)`.
    rescale
        Whether the available views are scaled by :math:`K / K_a`, in training and in use.
    pretrain_epochs
        For how long each view's encoder is first trained as an autoencoder, if at all.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "drop_at": one_of("codes", "input"),
        "rescale": one_of(True, False),
        "pretrain_epochs": (lambda v: v == 0 or COUNT[0](v), "a whole number, zero or more"),
    }

    def __init__(
        self,
        n_components: int = 64,
        *,
        view_sizes: Sequence[int] = (32, 32),
        meta_sizes: Sequence[int] = (64,),
        decoder_sizes: Sequence[int] = (64,),
        view_dropout: float | Literal["uniform"] = "uniform",
        drop_at: Literal["codes", "input"] = "codes",
        rescale: bool = True,
        pretrain_epochs: int = 0,
        max_epochs: int = 100,
        batch_size: int = 50,
        learning_rate: float = 1e-3,
        device: str = "auto",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            n_components,
            view_sizes=view_sizes,
            meta_sizes=meta_sizes,
            decoder_sizes=decoder_sizes,
            view_dropout=view_dropout,
            max_epochs=max_epochs,
            batch_size=batch_size,
            learning_rate=learning_rate,
            device=device,
            random_state=random_state,
            verbose=verbose,
        )
        self.drop_at = drop_at
        self.rescale = rescale
        self.pretrain_epochs = pretrain_epochs

    def _build(self) -> nn.Module:
        return RobustAutoencoder(*self._sizes(), rescale=self.rescale, drop_inputs=self.drop_at == "input")

    def _objective(self, data: Dataset, randomness: Randomness) -> Objective:
        if self.pretrain_epochs:
            mirrors = nn.ModuleList(mlp([*reversed(self.view_sizes), width]) for width in data.widths)
            alone = ViewReconstruction(self.network_.encoders, mirrors, data, self.batch_size, randomness)
            train(
                alone, replace(self._schedule(), max_epochs=self.pretrain_epochs), randomness, "Pretraining"
            )
        return super()._objective(data, randomness)


class IMAE(DropoutAutoencoder):
    r"""The intersection autoencoder: :math:`z = \frac{1}{K_a} \sum_k m_k f_k(x_k)`.

    The parameters, those of `DropoutAutoencoder`, describe an `RMAE`. This network has its depth, code size,
    decoders and number of weights.
    """

    def _build(self) -> nn.Module:
        return IntersectionAutoencoder(*self._sizes())


class CMAE(DropoutAutoencoder):
    r"""The concatenation autoencoder: :math:`z = g([\frac{K}{K_a} m_k x_k]_k)`.

    The parameters, those of `DropoutAutoencoder`, describe an `RMAE`. This network has its depth, code size,
    decoders and number of weights.
    """

    def _build(self) -> nn.Module:
        return ConcatenationAutoencoder(*self._sizes())


class CAT(Embeds, ViewsEstimator):
    """The standardised views side by side, with each column's training mean for whatever is missing."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the columns' types and scales; `y` is only checked against the ids of `X`."""
        self._learn_views(X, y)
        self._n_features_out = sum(codec.width for codec in self.codecs_.values())
        return self

    def _concatenate(self, views: Views) -> np.ndarray:
        encoded = np.zeros((len(views), self._n_features_out))
        blocks = split_views(self.codecs_, encoded)
        for name, table in views.tables.items():
            blocks[name][views.samples[name]] = np.nan_to_num(self.codecs_[name].encode(table))
        return encoded

    def transform(self, X: Any) -> np.ndarray:
        """Concatenate whichever views each sample has."""
        views = self._known_views(X)
        return self._with_ids(self._concatenate(views), views)

    def reconstruct(self, X: Any, *, keep_observed: bool = False) -> Views:
        """Decode the concatenation: the views that a sample has, and the means of the others."""
        views = self._known_views(X)
        return rebuilt(self, views, self._concatenate(views), keep_observed=keep_observed)
