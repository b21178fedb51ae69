import pytest
import torch
from torch.func import functional_call

from viewfold.nn.layers import mlp
from viewfold.nn.perceptrons import ViewPerceptrons

WIDTHS = (5, 1, 3)
ROWS = pytest.mark.parametrize("rows", [(4, 4, 4), (4, 0, 2)])
SIZES = pytest.mark.parametrize("sizes", [(2,), (6, 2), (6, 4, 3)])


def inputs(rows):
    return [torch.randn(n, width, dtype=torch.float64) for n, width in zip(rows, WIDTHS, strict=True)]


@ROWS
@SIZES
def test_they_equal_a_plain_network_for_each_view(rows, sizes):
    torch.manual_seed(0)
    together = ViewPerceptrons(WIDTHS, sizes).double()
    torch.manual_seed(0)
    apart = [mlp([width, *sizes]).double() for width in WIDTHS]
    views = inputs(rows)
    for output, network, x in zip(together(views), apart, views, strict=True):
        torch.testing.assert_close(output, network(x))


@ROWS
@SIZES
def test_the_gradient_matches_finite_differences(rows, sizes):
    torch.manual_seed(0)
    networks, views = ViewPerceptrons(WIDTHS, sizes).double(), inputs(rows)
    names, weights = zip(*networks.named_parameters(), strict=True)

    def outputs(*weights):
        return torch.cat(list(functional_call(networks, dict(zip(names, weights, strict=True)), (views,))))

    assert torch.autograd.gradcheck(outputs, weights)
