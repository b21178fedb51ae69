import itertools
from unittest.mock import patch

import numpy as np
import ot
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd import gradcheck
from torch.nn.functional import normalize
from torch.testing import assert_close

from viewfold.errors import InputError
from viewfold.transport import (
    max_sliced_wasserstein,
    pairwise,
    pairwise_sliced_wasserstein,
    sliced_wasserstein,
    sorting,
)


def draw(*shape, seed=0, dtype=torch.float32):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed + sum(shape)), dtype=dtype)


THETA = normalize(draw(7, 3, dtype=torch.float64), dim=1)
sizes = st.integers(1, 12)


@given(sizes, sizes, st.booleans(), st.booleans())
def test_sliced_distances_equal_an_exact_solver_with_ties_and_weights(n, m, ties, weighted):
    x, y = draw(n, 3), draw(m, 3, seed=1) + 1
    if ties:
        x, y = x.round(), y.round()
    a, b = (draw(k).abs().double() if weighted else torch.ones(k).double() for k in (n, m))
    exact = torch.tensor([
        float(ot.emd2(a / a.sum(), b / b.sum(), (x.double() @ t - (y.double() @ t)[:, None]).T ** 2))
        for t in THETA
    ])  # fmt: skip
    options = {"directions": THETA, "x_weights": a, "y_weights": b} if weighted else {"directions": THETA}
    assert_close(sliced_wasserstein(x, y, **options), exact.mean())
    assert_close(max_sliced_wasserstein(x.requires_grad_(), y, **options), exact.max())


def test_the_value_and_gradient_are_those_of_pot_squared():
    x, y = draw(40, 3).requires_grad_(), draw(25, 3).requires_grad_()
    ours = sliced_wasserstein(x, y, directions=THETA)
    theirs = ot.sliced_wasserstein_distance(x, y, projections=THETA.T.float()) ** 2
    assert_close(ours, theirs)
    assert_close(torch.autograd.grad(ours, [x, y]), torch.autograd.grad(theirs, [x, y]))


@pytest.mark.parametrize("distance", [sliced_wasserstein, max_sliced_wasserstein])
def test_gradients_on_points_weights_and_directions_match_finite_differences(distance):
    x, y, a, b = (draw(*shape, dtype=torch.float64) for shape in [(5, 3), (8, 3), (5,), (8,)])
    inputs = [t.requires_grad_() for t in (x, y, THETA.clone(), a.abs(), b.abs())]
    assert gradcheck(lambda x, y, t: distance(x, y, directions=t), inputs[:3])
    assert gradcheck(lambda x, y, t, a, b: distance(x, y, directions=t, x_weights=a, y_weights=b), inputs)


def test_a_point_without_mass_does_not_count():
    x, y, a = draw(6, 3), draw(8, 3), draw(6).abs()
    far = torch.cat([x, torch.full((1, 3), 1e6)])
    assert_close(
        sliced_wasserstein(far, y, x_weights=torch.cat([a, torch.zeros(1)]), directions=THETA),
        sliced_wasserstein(x, y, x_weights=a, directions=THETA),
    )


def test_repeating_or_lengthening_the_directions_changes_nothing():
    x, y = draw(5, 3), draw(8, 3)
    assert_close(
        sliced_wasserstein(x, y, directions=THETA),
        sliced_wasserstein(x, y, directions=torch.cat([THETA, 3 * THETA])),
    )


@pytest.mark.parametrize(
    "distance",
    [
        sliced_wasserstein,
        max_sliced_wasserstein,
        lambda x, y, **options: pairwise_sliced_wasserstein([draw(4, 3), x, y], **options)[1, 2],
    ],
)
def test_identical_clouds_are_at_zero_with_a_finite_gradient(distance):
    x = draw(9, 3).round().requires_grad_()
    value = distance(x, x.detach().flip(0), directions=torch.eye(3))
    assert value == 0
    assert_close(torch.autograd.grad(value, x)[0], torch.zeros(9, 3))


def test_a_generator_fixes_the_directions_and_spares_the_global_state():
    x, y, before = draw(5, 3), draw(8, 3), torch.get_rng_state()
    values = [sliced_wasserstein(x, y, generator=torch.Generator().manual_seed(s)) for s in (0, 0, 1)]
    assert values[0] == values[1] != values[2]
    assert torch.equal(before, torch.get_rng_state())


@given(st.lists(st.floats(width=32), min_size=2, max_size=40), st.sampled_from([1, 100]))
def test_either_sort_orders_any_floats_and_returns_each_gradient_to_its_source(numbers, long_run):
    values, cut = torch.tensor([numbers, numbers[::-1]], requires_grad=True), len(numbers) // 2
    with patch.object(sorting, "_LONG_RUN", long_run):
        ordered, plain = (
            sorting.sort_clouds(x, [cut, len(numbers) - cut]) for x in (values, values.detach())
        )
    assert_close(plain, ordered, rtol=0, atol=0, equal_nan=True)
    expected = torch.cat([values[:, :cut].sort().values, values[:, cut:].sort().values], 1)
    assert_close(ordered, expected, rtol=0, atol=0, equal_nan=True)
    (place,) = torch.autograd.grad(ordered, values, torch.arange(len(numbers)).expand(2, -1).float())
    assert_close(ordered.gather(1, place.long()), values, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(("long_run", "n_threads"), [(1, 1), (1, 3), (10**6, 1), (10**6, 3)])
def test_clouds_larger_than_a_block_match_plain_pytorch(monkeypatch, long_run, n_threads):
    monkeypatch.setattr(sorting, "_LONG_RUN", long_run)
    monkeypatch.setattr(sorting, "_BLOCKS_A_THREAD", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: n_threads)
    x, y = draw(20_000, 3).requires_grad_(), 2 * draw(20_000, 3, seed=1)
    theta = THETA.float()
    ours = sliced_wasserstein(x, y, directions=theta)
    plain = ((theta @ x.T).sort().values - (theta @ y.T).sort().values).square().mean()
    assert_close(ours, plain)
    assert_close(*(torch.autograd.grad(v, x)[0] for v in (ours, plain)), atol=1e-7, rtol=1e-3)


@given(st.lists(sizes, min_size=1, max_size=4), st.lists(sizes, max_size=3), st.sampled_from(["mean", "max"]))
def test_all_pairs_at_once_equal_each_pair_alone(first, second, reduction):
    clouds = [draw(n, 3, seed=i).requires_grad_() for i, n in enumerate(first + second)]
    left, right = clouds[: len(first)], clouds[len(first) :]
    one = sliced_wasserstein if reduction == "mean" else max_sliced_wasserstein
    alone = torch.stack([torch.stack([one(x, y, directions=THETA) for y in right or left]) for x in left])
    together = pairwise_sliced_wasserstein(left, right or None, directions=THETA, reduction=reduction)
    assert_close(together, alone)
    weights = draw(*alone.shape)
    assert_close(torch.autograd.grad(together, clouds, weights), torch.autograd.grad(alone, clouds, weights))


def test_stacked_clouds_and_small_blocks_give_the_same_gradient(monkeypatch):
    monkeypatch.setattr(pairwise, "_BLOCK", 70)
    stack, other = (draw(*shape, dtype=torch.float64).requires_grad_() for shape in [(2, 4, 3), (5, 3)])
    assert gradcheck(lambda s: pairwise_sliced_wasserstein(s, directions=THETA), [stack])
    assert gradcheck(lambda s, o: pairwise_sliced_wasserstein(s, [o], directions=THETA), [stack, other])


def test_near_clouds_keep_their_distance_beside_a_far_one():
    x = draw(50, 3)
    distances = pairwise_sliced_wasserstein([x + 100, x, x + 0.01], directions=torch.eye(3))
    assert distances[1, 2].item() == pytest.approx(1e-4, rel=1e-3)


def matching_cost(x, y):
    return min((x[list(order)] - y).square().sum(1).mean() for order in itertools.permutations(range(len(x))))


@given(st.integers(1, 5), st.integers(0, 1000))
def test_the_sliced_distances_bound_the_best_matching_from_below(n, seed):
    x, y = draw(n, 3, seed=seed), draw(n, 3, seed=seed + 1)
    mean, largest = (f(x, y, directions=THETA) for f in (sliced_wasserstein, max_sliced_wasserstein))
    assert mean <= largest <= matching_cost(x, y) + 1e-5


def test_the_max_sliced_distance_along_the_axes_is_no_upper_bound():
    x, y = torch.tensor([[0.0, 0], [1, 1]]), torch.tensor([[0.0, 1], [1, 0]])
    assert matching_cost(x, y) == 1
    assert max_sliced_wasserstein(x, y, directions=torch.eye(2)) == 0


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (draw(4, 2), {}, "2 dimensions"),
        (draw(0, 3), {}, "at least one"),
        (np.ones((4, 3)), {}, "floating-point tensor"),
        (draw(4, 3), {"n_projections": 0}, "n_projections"),
        (draw(4, 3), {"directions": THETA.T}, "directions has shape"),
        (draw(4, 3), {"y_weights": torch.ones(3)}, "4 weights"),
        (draw(4, 3), {"y_weights": torch.tensor([1.0, 1, 1, -1])}, "not negative"),
    ],
)
def test_bad_clouds_and_options_are_named(y, options, message):
    with pytest.raises(InputError, match=message):
        sliced_wasserstein(draw(5, 3), y, **options)
