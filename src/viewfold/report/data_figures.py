"""Figures of the data and of a fitted model, which need no labels. Each draws on ``ax`` and returns it."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from viewfold.data.views import Views, as_views
from viewfold.evaluation.assessment import target_of
from viewfold.evaluation.result import Evaluation
from viewfold.report.layout import flat_map
from viewfold.report.style import BLUE, GREY, INK, ORANGE, PALE, axes, heatmap, label, name_rows

_MOST_PATTERNS = 12
_COLOURS = [
    colormaps["tab20"](at) for at in (0, 2, 4, 6, 8, 10, 12, 16, 18, 1, 3, 5, 7, 9, 11, 13, 17, 19, 14)
]


def plot_overlap(X: Any, ax: Axes | None = None) -> Axes:
    """Draw which samples have which views: a block of columns for each common combination."""
    views, ax = as_views(X), axes(ax)
    counts = pd.DataFrame(views.present).value_counts()
    common, rare = counts.iloc[:_MOST_PATTERNS], counts.iloc[_MOST_PATTERNS:]
    blocks = [
        (np.array(pattern, float), size) for pattern, size in common.sort_index(ascending=False).items()
    ]
    if len(rare):
        blocks.append((np.average(rare.index.tolist(), axis=0, weights=rare), rare.sum()))
    sizes = np.array([size for _, size in blocks])
    starts, shares = sizes.cumsum() - sizes, np.array([pattern for pattern, _ in blocks]).T
    for row, share in enumerate(shares):
        colours = [
            BLUE if part == 1 else "#f1f3f6" if part == 0 else (BLUE, 0.15 + 0.5 * part) for part in share
        ]
        ax.broken_barh(
            list(zip(starts, sizes, strict=True)), (row - 0.42, 0.84), color=colours, edgecolor="white"
        )
    for start, size in zip(starts, sizes, strict=True):
        if size > 0.014 * len(f"{size:,}") * len(views):
            ax.text(start + size / 2, -0.5, f"{size:,}", ha="center", va="bottom")
    name_rows(ax, views.names)
    mixed = f" (the pale block mixes {len(rare):,} rarer combinations)" * (len(rare) > 1)
    ax.set(xlim=(0, len(views)), xticks=[], xlabel=f"{len(views):,} samples{mixed}")
    ax.spines["bottom"].set_visible(False)
    return ax


def plot_predictability(result: Evaluation, ax: Axes | None = None) -> Axes:
    """Draw how much of each view each other one predicts, with a frame around each redundant group."""
    ax, order = axes(ax), [name for group in result.view_groups for name in group]
    shares = result.predictability.loc[order, order].to_numpy()
    heatmap(ax, shares, list(order), lambda row, column: f"{shares[row, column]:.0%}")
    for group in result.view_groups:
        if (size := len(group)) > 1:
            corner = order.index(group[0]) - 0.5
            ax.add_patch(
                Rectangle((corner, corner), size, size, fill=False, color=ORANGE, lw=2, clip_on=False)
            )
    ax.set(xlabel="the view that is predicted", ylabel="predicted from")
    return ax


def plot_embedding(
    model: Any, X: Any, y: Any = None, ax: Axes | None = None, *, max_samples: int = 500
) -> Axes:
    """Draw a t-SNE map of the model's embedding, coloured by label or else by number of views.

    At most `max_samples` random samples are drawn. Groups of views that no links connect have nothing
    in common to be compared by, so each gets its own map, side by side.
    """
    views, ax = as_views(X), axes(ax)
    views.check_order(y)
    target = target_of(model, y)
    rng = np.random.default_rng(0)
    # Labelled samples come first, up to half of the room; otherwise a few would vanish among the rest.
    priority = rng.random(len(views))
    if target is not None:
        priority[rng.permutation(np.flatnonzero(target.labelled))[: max_samples // 2]] -= 1
    shown = np.sort(np.argsort(priority)[:max_samples])
    views = views[shown]
    points = _maps(model, views, ax)
    if target is None:
        _scatter_kinds(
            ax,
            points,
            views.present.sum(axis=1),
            {k: f"{k} view{'s' * (k > 1)}" for k in range(1, len(views.names) + 1)},
        )
    else:
        values = np.c_[target[shown].y][:, 0]
        known = ~np.isnan(values)
        if not known.all():
            ax.scatter(points[~known, 0], points[~known, 1], s=14, c=PALE, linewidths=0, label="no label")
        if target.is_classes:
            _scatter_kinds(ax, points, values, dict(enumerate(target.names)))
        else:
            dots = ax.scatter(points[known, 0], points[known, 1], 20, values[known], linewidths=0)
            ax.figure.colorbar(
                dots, cax=ax.inset_axes((1.02, 0.15, 0.025, 0.7)), label=label(target.names[0])
            )
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    return ax


def network_of(model: Any) -> Any:
    """Give the part that was trained: a `JointClassifier` keeps it in ``method_``."""
    return getattr(model, "method_", model)


def _maps(model: Any, views: Views, ax: Axes) -> np.ndarray:
    """Lay each connected group of views out in its own unit square."""
    codes, points = np.asarray(model.transform(views), float), np.full((len(views), 2), 0.5)
    groups = [[name for name in group if name in views] for group in model.connected_]
    for place, group in enumerate(filter(None, groups)):
        inside = views.select(group).present.any(axis=1)
        if inside.sum() > 4 and np.ptp(codes[inside], axis=0).any():
            points[inside] = flat_map(codes[inside])
        points[inside, 0] += 1.2 * place
        if len(groups) > 1:
            ax.text(1.2 * place + 0.5, 1.05, label(", ".join(group)), ha="center", color=INK)
            if place:
                ax.axvline(1.2 * place - 0.1, color=GREY, linewidth=0.8)
    return points


def _scatter_kinds(ax: Axes, points: np.ndarray, kinds: np.ndarray, names: dict[int, Any]) -> None:
    """Colour the commonest kinds, and name them in a legend."""
    counts = pd.Series(kinds).value_counts()
    if len(others := counts.index[len(_COLOURS) :]):
        x, y = points[np.isin(kinds, others)].T
        ax.scatter(x, y, s=6, c=INK, linewidths=0, label="others")
    for at, kind in enumerate(sorted(counts.index[: len(_COLOURS)])):
        name = f" {label(names[int(kind)])}"  # a legend leaves out what starts with an underscore
        x, y = points[kinds == kind].T
        ax.scatter(x, y, 20, color=_COLOURS[at], marker="osD^"[at % 4], linewidths=0, label=name)
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, labelspacing=0.3, handletextpad=0.1)


def plot_training(model: Any, ax: Axes | None = None) -> Axes:
    """Draw a fitted model's loss, and its terms, in each epoch."""
    ax, model = axes(ax), network_of(model)
    epochs = np.arange(1, len(model.loss_curve_) + 1)
    ax.plot(epochs, model.loss_curve_, color=INK, linewidth=2, marker="." * (len(epochs) < 3), label="total")
    terms = pd.DataFrame(model.loss_terms_)
    for name, values in terms.items() if terms.shape[1] > 1 else ():
        ax.plot(epochs, values, linewidth=1.2, label=str(name).replace("_", " "))
    if validation := getattr(model, "validation_curve_", None):
        ax.plot(epochs, validation, "--", color=GREY, label="held out")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="epoch", ylabel="loss")
    ax.legend(frameon=False)
    return ax
