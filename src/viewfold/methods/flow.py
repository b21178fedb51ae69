"""The flow-based Robust Multi-view AutoEncoder, conditioned on any subset of the views."""

import math
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from viewfold.base import NetworkEstimator
from viewfold.data.linking import is_id
from viewfold.data.table import chunks
from viewfold.data.views import Views
from viewfold.errors import InputError
from viewfold.methods.rebuilding import rebuilt, split_views
from viewfold.nn.couplings import Base, Coupling
from viewfold.nn.dataset import Batch, Dataset
from viewfold.nn.density import FlowNetwork, Likelihood
from viewfold.nn.flow import MultiViewFlow
from viewfold.nn.fronts import Compressor, Dequantiser
from viewfold.nn.randomness import Randomness
from viewfold.nn.rebuilding import ViewReconstruction
from viewfold.nn.training import Objective, Schedule, train
from viewfold.rules import COUNT, Rule, check, one_of, optional

_AUTO_STEPS = 1000
_CODE_SIZE = 16


class FlowRMAE(NetworkEstimator):
    r"""A density for any views :math:`S`: :math:`\prod_{k \in S} p(x_k \mid x_j : j \in S, j < k)`.

    Each view has an encoder. A shared flow then maps each view's code to a base distribution, given the
    views before it. Training starts from a shrunk full-covariance Gaussian, and keeps the epoch that does
    best on a held-out tenth of the samples.

    Parameters
    ----------
    view_encoder
        With ``"flow"``, densities are those of the data in its own units. With ``"autoencoder"``, each view's
        autoencoder is trained first and then frozen, and densities are those of its codes.
    code_size
        For autoencoders only: the size of a view's code, 16 by default, and at most the view's width.
    coupling
        ``"affine"`` as in RealNVP, or ``"additive"`` as in NICE.
    base
        The distribution of each view's part of the embedding, given the views before it: a mixture of
        diagonal Gaussians, autoregressive splines, or a standard Gaussian.
    base_size
        The components of the mixture, or the bins of a spline.
    n_layers, hidden_size
        The couplings in each flow, and the width of the networks in them.
    max_epochs
        ``"auto"`` allows about 1,000 steps, in 5 to 50 epochs.
    batch_size, learning_rate
        For Adam, whose rate falls along a cosine.
    device
        ``"auto"`` takes a CUDA GPU if there is one.
    random_state
        Seeds the fit. The methods that draw take a seed of their own.
    verbose
        Whether to show progress.

    Attributes
    ----------
    max_epochs_
        The epochs that training was allowed.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "view_encoder": one_of("flow", "autoencoder"),
        "code_size": optional(COUNT),
        "coupling": one_of("affine", "additive"),
        "base": one_of("mixture", "autoregressive", "gaussian"),
        "base_size": (lambda v: COUNT[0](v) and v > 1, "a whole number above one"),
        "n_layers": COUNT,
        "hidden_size": COUNT,
        "max_epochs": optional(COUNT, "auto"),
    }
    network_: FlowNetwork
    max_epochs: Any

    def __init__(
        self,
        *,
        view_encoder: Literal["flow", "autoencoder"] = "flow",
        code_size: int | None = None,
        coupling: Coupling = "affine",
        base: Base = "mixture",
        base_size: int = 8,
        n_layers: int = 2,
        hidden_size: int = 64,
        max_epochs: int | Literal["auto"] = "auto",
        batch_size: int = 256,
        learning_rate: float = 3e-3,
        device: str = "auto",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.view_encoder = view_encoder
        self.code_size = code_size
        self.coupling = coupling
        self.base = base
        self.base_size = base_size
        self.n_layers = n_layers
        self.hidden_size = hidden_size
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _check_options(self) -> None:
        super()._check_options()
        if self.code_size is not None and self.view_encoder == "flow":
            raise InputError(
                'FlowRMAE: a flow keeps its width, so code_size needs view_encoder="autoencoder".'
            )

    def _build(self) -> nn.Module:
        exact = self.view_encoder == "flow"
        fronts = [
            Dequantiser(codec) if exact else Compressor(codec, self.code_size or _CODE_SIZE, self.hidden_size)
            for codec in self.codecs_.values()
        ]
        flow = MultiViewFlow(
            [front.width for front in fronts],
            coupling=self.coupling,
            base=self.base,
            view_layers=self.n_layers if exact else 0,
            shared_layers=self.n_layers,
            components=self.base_size,
            hidden=self.hidden_size,
        )
        return FlowNetwork(fronts, flow)

    def _schedule(self) -> Schedule:
        patience = max(5, self.max_epochs_ // 4)
        return Schedule(
            self.max_epochs_, self.learning_rate, patience, anneal=True, clip=1.0, verbose=self.verbose
        )

    def _objective(self, data: Dataset, randomness: Randomness) -> Objective:
        auto = min(max(_AUTO_STEPS // math.ceil(data.n_samples / self.batch_size), 5), 50)
        self.max_epochs_: int = auto if self.max_epochs == "auto" else self.max_epochs
        if compressors := [front for front in self.network_.fronts if isinstance(front, Compressor)]:
            encoders = nn.ModuleList(front.encoder for front in compressors)
            decoders = nn.ModuleList(front.decode for front in compressors)
            alone = ViewReconstruction(encoders, decoders, data, self.batch_size, randomness)
            train(alone, self._schedule(), randomness, "Pretraining")
            alone.requires_grad_(False)
        return Likelihood(self.network_, data, self.batch_size, randomness)

    def _generator(self, random_state: Any) -> torch.Generator:
        return Randomness(random_state, self.network_.noise.device).torch

    def _as_views(self, variables: list[Tensor]) -> Views:
        encoded = np.concatenate([self.network_.decode(part).cpu().numpy() for part in variables])
        blocks = split_views(self.codecs_, encoded)
        return Views.assemble({name: codec.decode(blocks[name]) for name, codec in self.codecs_.items()})

    def _chunks(self, n_samples: int) -> list[slice]:
        return list(chunks(n_samples, max(256, self.network_.n_features)))

    @torch.no_grad()
    def inverse_transform(self, Z: Any) -> Views:
        """Give the samples, with every view, that have the embeddings `Z`."""
        check_is_fitted(self, "network_")
        z = self.network_.noise.new_tensor(np.asarray(Z, dtype=np.float32))
        if z.shape[1:] != (self._n_features_out,) or not len(z) or not z.isfinite().all():
            raise InputError(
                f"Z must be finite and have shape (samples, {self._n_features_out}), as transform gives; "
                f"its shape is {tuple(z.shape)}."
            )
        views = self._as_views([self.network_.inverse(z[rows]) for rows in self._chunks(len(z))])
        if isinstance(Z, pd.DataFrame):
            views.ids, views.has_ids = Z.index, is_id(Z.index)
        return views

    @torch.no_grad()
    def sample(self, n_samples: int = 1, *, random_state: Any = None) -> Views:
        """Draw new samples with every view."""
        check_is_fitted(self, "network_")
        check("n_samples", n_samples, COUNT)
        generator = self._generator(random_state)
        return self._as_views(
            [self.network_.draw(r.stop - r.start, generator) for r in self._chunks(n_samples)]
        )

    def sample_missing(self, X: Any, n_draws: int = 1, *, random_state: Any = None) -> list[Views]:
        """Give `n_draws` copies of `X`, each with its absent views and empty cells drawn given the rest."""
        views, generator = self._known_views(X), self._generator(random_state)
        check("n_draws", n_draws, COUNT)

        def draw(batch: Batch) -> Tensor:
            return self.network_.decode(self.network_.draw_missing(batch, generator))

        return [rebuilt(self, views, self._apply(views, draw), keep_observed=True) for _ in range(n_draws)]

    def reconstruct(self, X: Any, *, keep_observed: bool = False) -> Views:
        """Give every view of every sample, with the mean of several draws for whatever is missing.

        What was observed passes through its encoder and back, unless `keep_observed`.
        """
        views = self._known_views(X)
        encoded = self._apply(views, lambda batch: self.network_.decode(self.network_.expected(batch)))
        return rebuilt(self, views, encoded, keep_observed=keep_observed)

    def score_samples(self, X: Any) -> np.ndarray:
        """Give the log-density, in nats, of the views that each sample has.

        With discrete columns or empty cells it is an importance-sampled lower bound.
        """
        views = self._known_views(X)
        return self._apply(views, lambda batch: self.network_.log_density(batch, batch.present)).astype(float)

    def score(self, X: Any, y: Any = None) -> float:
        """Give the mean of `score_samples`; `y` is only checked against the ids of `X`."""
        return float(self.score_samples(self._known_views(X, y)).mean())

    def agreement(self, X: Any) -> pd.DataFrame:
        """Give ``log p(view | the others) - log p(view)`` for each sample and view.

        It is far below zero for a view that does not belong with the others. It is NaN where the view is
        absent, or the sample has no other view that training linked to it.
        """
        views, names = self._known_views(X), list(self.codecs_)
        partners = [[any({a, b} <= set(g) for g in self.connected_) and a != b for b in names] for a in names]

        def ratios(batch: Batch) -> Tensor:
            score, present = partial(self.network_.log_density, batch), batch.present
            joint, columns = score(present), []
            for k, linked in enumerate(present.new_tensor(partners)):
                keep = present & (present[:, k] & (present & linked).any(dim=1))[:, None]
                alone = keep & (torch.arange(len(names), device=keep.device) == k)
                columns.append((joint - score(alone) - score(keep & ~alone)).where(alone[:, k], torch.nan))
            return torch.stack(columns, dim=1)

        return pd.DataFrame(self._apply(views, ratios).astype(float), views.ids, names)
