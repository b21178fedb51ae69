"""What the experts see: each view, the views joined, the embedding, and wide views' telling columns."""

import numpy as np

from viewfold.tasks.lens import Lens
from viewfold.tasks.reduction import Reduced, Reducer

JOINED_COMPONENTS = 256
MOST_STEPPED = 40
"""The most columns that a view may have to get step features."""


def joint_sources(n_views: int) -> tuple[int, int]:
    """Give the positions among the sources of the views joined, and of the embedding."""
    return n_views, n_views + 1


def source_views(data: Reduced) -> list[int]:
    """Give the view behind each source, and -1 for the joint ones."""
    return [*range(len(data.rows)), -1, -1, *data.extras]


def with_joint_sources(data: Reduced, embedding: np.ndarray) -> Reduced:
    """Add the views side by side (for samples that have several), the embedding, and the screened columns."""
    several = np.flatnonzero(data.present.sum(axis=1) > 1)
    linked, width = data.take(several), max(4, JOINED_COMPONENTS // len(data.rows))
    joined = np.hstack([linked.spread(view)[:, :width] for view in range(len(data.rows))])
    samples = [
        *data.samples,
        several,
        np.arange(data.n_samples),
        *(data.samples[view] for view in data.extras),
    ]
    return Reduced(data.n_samples, samples, [*data.rows, joined, embedding, *data.extras.values()])


def fit_lenses(
    sources: Reduced, reducers: list[Reducer], labelled: np.ndarray, rng: np.random.Generator
) -> dict[int, Lens]:
    """Make a lens for each source that has rows, with more landmarks where there are more labels."""
    lenses = {}
    for source, (samples, x) in enumerate(zip(sources.samples, sources.rows, strict=True)):
        n_landmarks = int(np.clip(np.count_nonzero(labelled[samples]) // 2, 512, 1024))
        is_narrow = x.shape[1] < 8 or source > len(reducers)
        if len(x):
            lenses[source] = Lens(x, labelled[samples], n_landmarks // (2 if is_narrow else 1), rng)
    for view, reducer in enumerate(reducers):
        if len(reducer.components) <= MOST_STEPPED:
            lenses[view].columns = np.linalg.pinv(reducer.components)
    return lenses
