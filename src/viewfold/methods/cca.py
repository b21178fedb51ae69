"""Three deep forms of canonical correlation analysis, on DHOT's encoders."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from torch import Tensor

from viewfold.methods.encoded import LinkedMethod, LinkedObjective
from viewfold.nn.correlation import generalized_cca, least_squares_cca
from viewfold.nn.dataset import Batch, Dataset
from viewfold.nn.encoders import by_sample
from viewfold.nn.randomness import Randomness
from viewfold.nn.training import Objective
from viewfold.rules import WEIGHT, Rule


class _CCA(LinkedMethod):
    _discrepancy: ClassVar[Callable[[Tensor, Tensor], Tensor]]

    def __init__(
        self,
        *,
        hidden_sizes: tuple[int, ...] = (128,),
        n_components: int = 20,
        n_common: int = 10,
        normalize: bool = True,
        max_epochs: int = 100,
        batch_size: int = 400,
        learning_rate: float = 1e-3,
        device: str = "auto",
        random_state: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.hidden_sizes = hidden_sizes
        self.n_components = n_components
        self.n_common = n_common
        self.normalize = normalize
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _objective(self, data: Dataset, randomness: Randomness) -> Objective:
        return _Correlation(self, data, randomness.numpy)


class LSCCA(_CCA):
    r"""Least-squares CCA: draw the codes of a sample's views to each other.

    .. math:: \sum_{s \ne s'} \|Z_s - Z_{s'}\|^2 / n \quad \text{s.t.} \quad \sum_s \mathrm{cov}(Z_s) = I

    It learns from the samples that have two views or more. The parameters are those of `DHOT`.
    """

    _discrepancy = least_squares_cca


class DGCCA(_CCA):
    r"""Deep generalised CCA: draw the codes of a sample's views to one reference row.

    .. math:: \sum_s \|Z_s - G\|^2 / n \quad \text{s.t.} \quad G^\top G / n = I

    :math:`G` is solved for in each batch. It learns from the samples that have two views or more. The
    parameters are those of `DHOT`.
    """

    _discrepancy = generalized_cca


class AECCA(_CCA):
    """Autoencoder-assisted CCA: `LSCCA`, plus the error of rebuilding each view from its own code.

    It learns from the samples that have two views or more. The other parameters are those of `DHOT`.

    Parameters
    ----------
    reconstruction_weight
        The weight of the views' mean squared errors.
    """

    _rules: ClassVar[dict[str, Rule]] = {"reconstruction_weight": WEIGHT}
    _discrepancy = least_squares_cca

    def __init__(
        self,
        *,
        reconstruction_weight: float = 1.0,
        hidden_sizes: tuple[int, ...] = (128,),
        n_components: int = 20,
        n_common: int = 10,
        normalize: bool = True,
        max_epochs: int = 100,
        batch_size: int = 400,
        learning_rate: float = 1e-3,
        device: str = "auto",
        random_state: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            hidden_sizes=hidden_sizes,
            n_components=n_components,
            n_common=n_common,
            normalize=normalize,
            max_epochs=max_epochs,
            batch_size=batch_size,
            learning_rate=learning_rate,
            device=device,
            random_state=random_state,
            verbose=verbose,
        )
        self.reconstruction_weight = reconstruction_weight

    def _objective(self, data: Dataset, randomness: Randomness) -> Objective:
        return _AssistedCorrelation(self, data, randomness.numpy)


class _Correlation(LinkedObjective):
    def __init__(self, method: _CCA, data: Dataset, rng: np.random.Generator) -> None:
        super().__init__(method, data, rng)
        self.discrepancy = type(method)._discrepancy

    def terms(self, batch: Batch, codes: Tensor | list[Tensor]) -> dict[str, Tensor]:
        common = by_sample(batch, self.network.common(codes))
        return {"correlation": self.discrepancy(common, batch.present.T)}


class _AssistedCorrelation(_Correlation):
    def __init__(self, method: AECCA, data: Dataset, rng: np.random.Generator) -> None:
        super().__init__(method, data, rng)
        self.decoders, self.weight = method._decoders(data), method.reconstruction_weight

    def terms(self, batch: Batch, codes: Tensor | list[Tensor]) -> dict[str, Tensor]:
        return super().terms(batch, codes) | {
            "reconstruction": self.weight * self.decoders(batch.rows, codes)
        }
