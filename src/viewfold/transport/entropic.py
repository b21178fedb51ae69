"""Entropic optimal transport by Sinkhorn's algorithm, with a closed-form backward pass."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from viewfold.errors import InputError
from viewfold.transport.arrays import Array, as_tensor, library, wide_array, widened
from viewfold.transport.inputs import masses

_DIRECT = 1024  # the shorter side of a plan up to which its linear system is factorised
_ROUND = 10  # iterations between absorptions
_SETTLED = 1e-15  # a relative change of the scalings that is only rounding
_FLOOR = 1e-200  # under the kernel, so that a line without mass divides nothing by zero
_TINY = 1e-300
_RIDGE = 1e-12


class Transport(NamedTuple):
    """The result of `sinkhorn`.

    Attributes
    ----------
    plan
        (..., n, m), summing to 1.
    cost
        The plan's transport cost, without the entropy.
    marginal_error
        The L1 distance of the plan's row and column sums from their targets; 0 at convergence.
    """

    plan: Tensor
    cost: Tensor
    marginal_error: Tensor


def sinkhorn(
    cost: Tensor,
    row_weights: Tensor | None = None,
    column_weights: Tensor | None = None,
    *,
    beta: float = 0.1,
    n_iterations: int = 100,
) -> Transport:
    r"""Solve :math:`\min_W \langle W, D \rangle + \beta \langle W, \log W \rangle` for given marginals.

    The iterations are stabilised in the log domain and never wait for a GPU. The gradient comes from
    the optimality conditions, so its time and memory do not depend on ``n_iterations``. It is exact
    for the marginals that the plan has reached.

    Parameters
    ----------
    cost
        :math:`D`, (..., n, m). An infinite entry forbids its pair.
    row_weights, column_weights
        (..., n) and (..., m): the marginals, which are scaled to sum to 1. Uniform by default.
    beta
        The weight of the entropy, in the units of the cost.
    n_iterations
        How often the columns and then the rows are scaled. Raise it if ``marginal_error`` is large.
    """
    if cost.ndim < 2 or not cost.numel() or not cost.is_floating_point():
        raise InputError(f"cost is {cost.dtype} of shape {tuple(cost.shape)}. Give a matrix of floats.")
    if not beta > 0 or n_iterations < 1:
        raise InputError(f"beta is {beta} and n_iterations is {n_iterations}. Both must be positive.")
    u, v = (
        None if weights is None else masses(weights, size, widened(cost.new_empty(0)), name)
        for weights, size, name in (
            (row_weights, cost.shape[-2], "row_weights"),
            (column_weights, cost.shape[-1], "column_weights"),
        )
    )
    return Transport(*_Sinkhorn.apply(cost, u, v, beta, n_iterations))


class _Sinkhorn(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, cost: Tensor, rows: Tensor | None, columns: Tensor | None, beta: float, n_iterations: int
    ) -> tuple[Tensor, ...]:
        d = wide_array(cost, cost)
        xp = library(d)
        u = xp.full_like(d[..., 0], 1 / d.shape[-2]) if rows is None else wide_array(rows, d)
        v = xp.full_like(d[..., 0, :], 1 / d.shape[-1]) if columns is None else wide_array(columns, d)
        with np.errstate(all="ignore"):
            plan = _scale(d / -beta, u[..., None], v[..., None], n_iterations)
        d = xp.where(d == np.inf, 0.0, d)
        error = abs(plan.sum(-1) - u).sum(-1) + abs(plan.sum(-2) - v).sum(-1)
        ctx.plan, ctx.d, ctx.beta = plan, d, beta
        ctx.set_materialize_grads(False)
        results = tuple(as_tensor(x, cost) for x in (plan, (plan * d).sum((-2, -1)), error))
        ctx.mark_non_differentiable(results[2])
        return results

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, on_plan: Tensor | None, on_cost: Tensor | None, _: None) -> tuple[Any, ...]:
        plan, like = ctx.plan, on_cost if on_plan is None else on_plan
        if like is None:
            return (None,) * 5
        direct = 0.0 if on_cost is None else wide_array(on_cost, plan)[..., None, None]
        g = direct * ctx.d
        if on_plan is not None:
            g = g + library(plan).where(plan > 0, wide_array(on_plan, plan), 0.0)
        with np.errstate(all="ignore"):
            p, q = _multipliers(plan, g)
        on_d = as_tensor(plan * ((p + q - g) / ctx.beta + direct), like)
        on_u = torch.as_tensor(p[..., 0]) if ctx.needs_input_grad[1] else None
        on_v = torch.as_tensor(q[..., 0, :]) if ctx.needs_input_grad[2] else None
        return on_d, on_u, on_v, None, None


def _scale(log_kernel: Array, u: Array, v: Array, n_iterations: int) -> Array:
    """The plan after Sinkhorn's iterations from a = u, for marginals u (n, 1) and v (m, 1).

    The first is in the log domain, where nothing underflows. That leaves a kernel close enough to the
    marginals for plain scalings, which are absorbed into it before they can leave the range of float64.
    """
    xp = library(log_kernel)
    log_u = xp.log(u)
    g = xp.log(v).mT - _logsumexp(log_kernel + log_u, -2)
    f = log_u - _logsumexp(log_kernel + g, -1)
    for left in range(n_iterations - 1, 0, -_ROUND):
        kernel = xp.exp(log_kernel + f + g) + _FLOOR
        transposed, a = kernel.mT, xp.ones_like(f)
        for _ in range(min(left, _ROUND)):
            b = v / (transposed @ a)
            a, previous = u / (kernel @ b), a
        f, g = f + xp.log(a), g + xp.log(b).mT
        if (xp is np or a.is_cpu) and (abs(a - previous) <= _SETTLED * a).all():  # looking would stall a GPU
            break
    return xp.exp(log_kernel + f + g)


def _logsumexp(x: Array, axis: int) -> Array:
    """Finite even along a line of forbidden pairs, which then gets no mass."""
    xp = library(x)
    top = xp.amax(x, axis=axis, keepdims=True)
    top = xp.where(top == -np.inf, 0.0, top)
    return top + xp.log(xp.exp(x - top).sum(axis=axis, keepdims=True) + _TINY)


def _multipliers(plan: Array, g: Array) -> tuple[Array, Array]:
    """p (n, 1) and q (1, m) with [[diag u, W], [W', diag v]] [p; q] = [(W * G) 1; (W * G)' 1].

    u and v are the plan's own sums: with the target marginals, the system of an unconverged plan is
    inconsistent. It is singular, once more for each block of the plan, but every solution gives the
    same gradient, so a slight ridge does for a pseudo-inverse, which would wait for a GPU.
    """
    if plan.shape[-1] > plan.shape[-2]:
        q, p = _multipliers(plan.mT, g.mT)
        return p.mT, q.mT
    u = plan.sum(-1)[..., None] + _TINY
    root_v = (plan.sum(-2)[..., None] + _TINY) ** 0.5
    row_means = (plan * g).sum(-1)[..., None] / u
    # Eliminating p, and scaling q by root_v, leaves (I - A'A) x = right, with eigenvalues in [0, 1].
    right = (plan * (g - row_means)).sum(-2)[..., None] / root_v
    q = _solve(plan / u**0.5 / root_v.mT, right) / root_v
    return row_means - plan @ q / u, q.mT


def _solve(a: Array, right: Array) -> Array:
    """x with ((1 + ridge) I - A'A) x = right."""
    size = a.shape[-1]
    if isinstance(a, np.ndarray):
        return np.linalg.solve((1 + _RIDGE) * np.eye(size) - a.mT @ a, right)
    if size <= _DIRECT:
        identity = torch.eye(size, dtype=a.dtype, device=a.device)
        return torch.linalg.solve_ex((1 + _RIDGE) * identity - a.mT @ a, right).result
    x, residual, direction = torch.zeros_like(right), right, right
    norm = right.mT @ right
    floor = 1e-20 * norm
    for _ in range(size // 2):  # conjugate gradients
        image = (1 + _RIDGE) * direction - a.mT @ (a @ direction)
        step = torch.where(norm > floor, norm / (direction.mT @ image), 0.0)
        x, residual = x + step * direction, residual - step * image
        previous, norm = norm, residual.mT @ residual
        direction = residual + norm / (previous + _TINY) * direction
        if a.is_cpu and (norm <= floor).all():
            break
    return x
