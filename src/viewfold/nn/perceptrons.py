"""A ReLU network for each view, run as one.

With layers this small, a module for each would spend more on calls and fresh memory than on products.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable


class ViewPerceptrons(nn.Module):
    """Networks that differ in the `widths` of their inputs and have the same layer `sizes` after that.

    The first layers' weights stand one under another, (sum of widths, size). Those of each later layer
    are stacked, (views, inputs, outputs), and so are the biases, (views, 1, outputs).
    """

    acts_on_each_row = True  # so that data-parallel training splits its rows between ranks

    def __init__(self, widths: Sequence[int], sizes: Sequence[int]) -> None:
        super().__init__()
        self.widths = list(widths)
        networks = [[nn.Linear(*shape) for shape in pairwise([width, *sizes])] for width in widths]
        for i, layers in enumerate(zip(*networks, strict=True)):
            weights = (torch.stack if i else torch.cat)([layer.weight.T for layer in layers])
            biases = torch.stack([layer.bias[None] for layer in layers])
            self.register_parameter(f"weight_{i}", nn.Parameter(weights))
            self.register_parameter(f"bias_{i}", nn.Parameter(biases))

    def forward(self, inputs: Sequence[Tensor]) -> Tensor | list[Tensor]:
        """Map each view's rows; the outputs are stacked if all have equally many. Inputs get no gradient."""
        first, *rest = self.parameters(recurse=False)
        if len({x.shape[0] for x in inputs}) == 1:
            return _Layers.apply(inputs, first, *rest)
        views = zip(inputs, first.split(self.widths), *(stacked.split(1) for stacked in rest), strict=True)
        return [_Layers.apply([x], *own).squeeze(0) for x, *own in views]


class _Layers(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Sequence[Tensor], first: Tensor, bias: Tensor, *later: Tensor) -> Tensor:
        ctx.inputs, ctx.widths = inputs, [x.shape[1] for x in inputs]
        h = first.new_empty(len(inputs), inputs[0].shape[0], first.shape[1])
        for x, weight, out in zip(inputs, first.split_with_sizes(ctx.widths), h.unbind(), strict=True):
            torch.mm(x, weight, out=out)
        h += bias
        saved = []
        for weight, bias in zip(later[::2], later[1::2], strict=True):
            saved += [h.relu_(), weight]
            h = torch.baddbmm(bias, h, weight)
        ctx.save_for_backward(*saved)
        return h

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        later: list[Tensor] = []
        for h, weight in zip(saved[-2::-2], saved[::-2], strict=True):
            later[:0] = [g.mT.bmm(h).mT, g.sum(1, keepdim=True)]  # a wide product is quicker than a tall one
            g = g.bmm(weight.mT)
            torch.ops.aten.threshold_backward.grad_input(g, h, 0, grad_input=g)
        first = g.new_empty(sum(ctx.widths), g.shape[2])
        for x, part, out in zip(ctx.inputs, g.unbind(), first.split_with_sizes(ctx.widths), strict=True):
            torch.mm(x.T, part, out=out)
        return None, first, g.sum(1, keepdim=True), *later
