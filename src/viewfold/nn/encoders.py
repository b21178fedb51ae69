"""An encoder a view, with nothing shared: the network of DHOT and of the methods it is compared with."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from viewfold.nn.dataset import Batch, Rows
from viewfold.nn.layers import mlp, squared_error
from viewfold.nn.perceptrons import ViewPerceptrons
from viewfold.nn.training import Objective


class ViewEncoders(nn.Module):
    """The encoders :math:`f_s` and their linear maps :math:`U_s` into a common space.

    Parameters
    ----------
    widths
        Each view's number of columns.
    n_components, n_common
        The widths of a view's code and of the common space; None if there is no such space.
    normalize
        Whether each code is scaled to mean 0 and variance 1 over its own components.

    Attributes
    ----------
    stand_ins
        (views, n_components): what `forward` gives for an absent view.
    """

    stand_ins: Tensor

    def __init__(
        self,
        widths: Sequence[int],
        hidden_sizes: Sequence[int],
        n_components: int,
        n_common: int | None,
        normalize: bool,
    ) -> None:
        super().__init__()
        self.n_features = len(widths) * n_components
        # Normalising one or two numbers would leave at most a sign.
        self.normalize = normalize and n_components > 2
        self.encoders = ViewPerceptrons(widths, [*hidden_sizes, n_components])
        if n_common is not None:
            maps = torch.empty(len(widths), n_components, n_common).uniform_(-1, 1)
            self.maps = nn.Parameter(maps / n_components**0.5)
        self.register_buffer("stand_ins", torch.zeros(len(widths), n_components))

    def view_codes(self, rows: Sequence[Rows]) -> Tensor | list[Tensor]:
        """Encode each view's rows; stacked if all have equally many, so that what follows is batched."""
        codes = self.encoders([part.values for part in rows])
        return self._normalized(codes) if isinstance(codes, Tensor) else list(map(self._normalized, codes))

    def _normalized(self, codes: Tensor) -> Tensor:
        return nn.functional.layer_norm(codes, codes.shape[-1:]) if self.normalize else codes

    def common(self, codes: Tensor | list[Tensor]) -> Tensor | list[Tensor]:
        """Map each view's codes into the common space."""
        if isinstance(codes, Tensor):
            return codes.bmm(self.maps)
        return [code @ matrix for code, matrix in zip(codes, self.maps, strict=True)]

    def forward(self, batch: Batch) -> Tensor:
        """Give each sample's codes side by side."""
        codes = by_sample(batch, self.view_codes(batch.rows)).transpose(0, 1)
        return codes.where(batch.present[..., None], self.stand_ins).flatten(1)


def by_sample(batch: Batch, codes: Tensor | list[Tensor]) -> Tensor:
    """Lay the codes of each view's rows out as (views, samples, width), with zeros where it is absent."""
    if isinstance(codes, Tensor) and codes.shape[1] == len(batch.samples):
        return codes
    return torch.stack([batch.spread(view, code) for view, code in enumerate(codes)])


class ViewDecoders(nn.Module):
    """A decoder a view, from codes of `n_components` numbers back to the view's own rows."""

    def __init__(self, widths: Sequence[int], hidden_sizes: Sequence[int], n_components: int) -> None:
        super().__init__()
        self.decoders = nn.ModuleList(mlp([n_components, *hidden_sizes[::-1], width]) for width in widths)

    def forward(self, rows: Sequence[Rows], codes: Tensor | list[Tensor]) -> Tensor:
        """Give each view's mean squared error, summed over the views."""
        parts = zip(self.decoders, codes, rows, strict=True)
        return torch.stack([squared_error(decoder(code), own) for decoder, code, own in parts]).sum()


class CodeObjective(Objective):
    """A loss on the codes of `ViewEncoders`, which a further term can then use without encoding again."""

    def __init__(self, network: ViewEncoders) -> None:
        super().__init__()
        self.network = network

    def terms(self, batch: Batch, codes: Tensor | list[Tensor]) -> dict[str, Tensor]:
        """Give the named, weighted terms for the codes of ``batch.rows``."""
        raise NotImplementedError

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return self.terms(batch, self.network.view_codes(batch.rows))
